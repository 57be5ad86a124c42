//! Who gets in, and what a client can do before it has.

use threescore_tests::{RawClient, Server, describe, startup_packet};
use tokio::io::AsyncReadExt;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Config, NoTls};

async fn refusal(server: &Server, login: &Config) -> String {
    describe(&server.try_connect(login).await.err().expect("the login is refused"))
}

#[tokio::test]
async fn plaintext_is_refused() {
    let server = Server::start();
    let error = server.login().ssl_mode(SslMode::Disable).connect(NoTls).await.err().unwrap();
    assert_eq!(describe(&error), "(28000) connections must use TLS");
}

#[tokio::test]
async fn wrong_password_and_unknown_user_are_refused_alike() {
    let server = Server::start();
    let failed = "(28P01) password authentication failed for user";
    assert_eq!(
        refusal(&server, server.login().password("no")).await,
        format!("{failed} \"admin\"")
    );
    assert_eq!(
        refusal(&server, server.login().user("nobody")).await,
        format!("{failed} \"nobody\"")
    );
    assert!(refusal(&server, server.login().dbname("absent")).await.starts_with("(3D000)"));
}

#[tokio::test]
async fn no_message_before_login_runs_a_query() {
    const CREATE: &str = "CREATE TABLE too_early (n int)";
    let server = Server::start();

    let mut client = RawClient::open(&server).await;
    assert_eq!(client.query(CREATE).await, ["E 08P01"]);

    let mut client = RawClient::open(&server).await;
    client.write(&startup_packet("admin")).await;
    assert_eq!(client.query(CREATE).await, ["R", "E 08P01"]);

    let mut client = RawClient::open(&server).await;
    client.write(&startup_packet("admin")).await;
    client.parse("", CREATE).await;
    assert_eq!(client.answers().await, ["R", "E 08P01"]);

    let mut client = RawClient::open(&server).await;
    assert_eq!(client.log_in("wrong").await, ["E 28P01"]);
    assert_eq!(client.query(CREATE).await, [""; 0]);

    assert_eq!(server.connect().await.error_code("TABLE too_early").await, "42P01");
}

#[tokio::test]
async fn startup_options_become_the_session_defaults() {
    let server = Server::start();
    let mut login = server.login();
    login.application_name("report").options("-c TimeZone=Asia/Tokyo --search-path=a,b");
    let client = server.try_connect(&login).await.unwrap();
    client.run("SET TIME ZONE 'UTC'; RESET ALL").await;
    for (name, value) in
        [("application_name", "report"), ("timezone", "Asia/Tokyo"), ("search_path", "a,b")]
    {
        assert_eq!(client.value(&format!("SHOW {name}")).await, value);
    }
    assert!(refusal(&server, server.login().options("-c nonsense=1")).await.starts_with("(42704)"));
}

#[tokio::test]
async fn connections_are_limited() {
    let server = Server::with_config("[server]\nmax_connections = 2");
    let (_first, mut second) = (server.connect().await, RawClient::connect(&server).await);
    assert!(refusal(&server, &server.login()).await.starts_with("(53300)"));
    second.send(b'X', &[]).await;
    second.answers().await;
    server.connect().await;
}

#[tokio::test]
async fn message_size_is_limited_and_small_before_login() {
    let server = Server::start();
    let header = |tag: u8, bytes: u32| [&[tag][..], &bytes.to_be_bytes()].concat();

    let mut client = RawClient::open(&server).await;
    client.write(&20_000_u32.to_be_bytes()).await;
    assert_eq!(client.answers().await, ["E 08P01"]);

    let mut client = RawClient::open(&server).await;
    client.write(&startup_packet("admin")).await;
    client.write(&header(b'p', 20_000)).await;
    assert_eq!(client.answers().await, ["R", "E 54000"]);

    let mut client = RawClient::connect(&server).await;
    let long = format!("SELECT length('{}')", "x".repeat(1 << 20));
    assert_eq!(client.query(long).await[1], "D 1048576");
    client.write(&header(b'Q', 1 << 30)).await;
    assert_eq!(client.answers().await, ["E 54000"]);
}

#[tokio::test]
async fn a_client_that_does_not_log_in_is_dropped() {
    let server = Server::with_config("[server]\nlogin_timeout_seconds = 1");
    assert_eq!(server.socket().await.read(&mut [0]).await.unwrap(), 0);
}
