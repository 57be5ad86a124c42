//! Starting, stopping and restarting the server.

use std::process::Command;

use threescore_tests::{ADMIN_PASSWORD, RawClient, Server};

/// Runs the command that the first start printed, as a shell would if it were pasted.
fn paste_printed_command(server: &Server) -> String {
    let log = server.log();
    let command = log.lines().find(|line| line.contains("psql")).expect("a psql command");
    let output = Command::new("sh")
        .args(["-c", &format!("{command} -XAtc 'SELECT current_user, current_database()'")])
        .env("THREESCORE_ADMIN_PASSWORD", ADMIN_PASSWORD)
        .output()
        .expect("a shell");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()
}

/// What a server that must not start says.
fn refusal(mut command: Command) -> String {
    let output = command.output().expect("the binary runs");
    assert!(!output.status.success());
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn first_start_prints_a_random_password_once() {
    let mut server = Server::unstarted("");
    let mut command = server.command();
    command.env_remove("THREESCORE_ADMIN_PASSWORD");
    server.restart_with(command);
    assert_eq!(paste_printed_command(&server), "admin|warehouse\n");
    server.restart();
    assert!(!server.log().contains("PGPASSWORD"));
}

#[test]
fn first_start_does_not_print_a_password_that_it_was_given() {
    let server = Server::start();
    assert_eq!(paste_printed_command(&server), "admin|warehouse\n");
    assert!(!server.log().contains(ADMIN_PASSWORD));
}

#[tokio::test]
async fn second_server_on_a_directory_is_refused() {
    let server = Server::start();
    let message = refusal(server.command());
    assert!(message.contains("in use"), "{message}");
    assert_eq!(server.connect().await.value("SELECT 1").await, "1");
}

#[test]
fn mistakes_in_the_configuration_are_named() {
    for (toml, named) in [
        ("[server]\nlisten_on = 'x'", "listen_on"),
        ("[memory]\nlimit = '1MiB'", "memory.limit"),
        ("[tls]\ncertificate = 'absent.pem'\nkey = 'absent.key'", "absent.pem"),
    ] {
        let server = Server::unstarted(toml);
        let message = refusal(server.command());
        assert!(message.contains(named), "{message}");
    }
}

#[tokio::test]
async fn example_configuration_is_valid() {
    let server = Server::with_config(include_str!("../../config/threescore.toml"));
    assert_eq!(server.connect().await.value("SHOW max_connections").await, "1024");
}

#[tokio::test]
async fn sigterm_tells_sessions_and_undoes_their_work() {
    let mut server = Server::start();
    let mut client = RawClient::connect(&server).await;
    client.query("CREATE TABLE t AS SELECT 1 AS n").await;
    client.query("BEGIN; INSERT INTO t VALUES (2)").await;
    assert!(server.stop().success());
    assert_eq!(client.answers().await, ["E 57P01"]);
    server.restart();
    assert_eq!(server.connect().await.rows("SELECT n FROM t").await, ["1"]);
}

#[tokio::test]
async fn commits_survive_a_stop_and_a_kill() {
    let mut server = Server::start();
    let script = "
        CREATE SCHEMA mart;
        CREATE TABLE mart.sales (id serial PRIMARY KEY, amount numeric(8, 2) CHECK (amount >= 0))
            WITH (DISTRIBUTION = HASH(id));
        INSERT INTO mart.sales (amount) SELECT n % 10 FROM generate_series(1, 120000) AS n;
        INSERT INTO mart.sales (amount) VALUES (0.5);
        DELETE FROM mart.sales WHERE id <= 10;
        ALTER TABLE mart.sales ADD COLUMN region text DEFAULT 'north';
        CREATE VIEW totals AS SELECT region, count(*), sum(amount) FROM mart.sales GROUP BY 1;
        CREATE SEQUENCE tickets;
        ALTER SEQUENCE tickets RESTART WITH 100;
        CREATE TEMPORARY TABLE scratch (n int)";
    server.connect().await.run(script).await;
    server.restart();

    let client = server.connect().await;
    assert_eq!(client.value("SELECT * FROM totals").await, "north 119991 539955.50");
    assert_eq!(client.error_code("SELECT * FROM scratch").await, "42P01");
    assert_eq!(client.value("SELECT nextval('tickets')").await, "100");
    client.run("UPDATE mart.sales SET amount = 1.5 WHERE id = 120001").await;
    server.kill();
    server.restart();

    let client = server.connect().await;
    assert_eq!(client.value("SELECT * FROM totals").await, "north 119991 539956.50");
    assert_eq!(client.value("SELECT nextval('tickets') > 100").await, "t");
    assert_eq!(client.error_code("INSERT INTO mart.sales VALUES (11, 1)").await, "23505");
    assert_eq!(client.error_code("INSERT INTO mart.sales VALUES (1, -1)").await, "23514");
}

#[tokio::test]
async fn databases_are_separate_and_can_be_dropped_once_idle() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE DATABASE other").await;
    let visitor = server.try_connect(server.login().dbname("other")).await.unwrap();
    visitor.run("CREATE TABLE t (n int)").await;
    assert_eq!(client.error_code("SELECT * FROM t").await, "42P01");
    assert_eq!(visitor.error_code("DROP DATABASE other").await, "55006");
    client.run("DROP DATABASE other WITH (FORCE)").await;
    assert!(visitor.ask("SELECT 1").await.is_err());
    assert!(server.try_connect(server.login().dbname("other")).await.is_err());
}
