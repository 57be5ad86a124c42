//! Stopping a statement that would compute for ever.

use std::time::Duration;

use threescore_tests::{Client, RawClient, Server};

/// Each draws on a sequence as it works, which lets another session see whether it still does.
const ENDLESS: [&str; 3] = [
    "SELECT max(nextval('pulse')) FROM generate_series(1, 1000000000000000)",
    "WITH RECURSIVE r (n) AS (SELECT 0::bigint UNION ALL SELECT nextval('pulse') FROM r)
     SELECT max(n) FROM r",
    "INSERT INTO t SELECT nextval('pulse') FROM generate_series(1, 1000000000000000)",
];

async fn with_pulse() -> (Server, Client) {
    let server = Server::start();
    let observer = server.connect().await;
    observer.run("CREATE SEQUENCE pulse; CREATE TABLE t (n bigint)").await;
    (server, observer)
}

async fn wait_until_working(observer: &Client, wanted: bool) {
    let draw = async || observer.value("SELECT nextval('pulse')").await.parse::<i64>().unwrap();
    let watch = async {
        loop {
            let before = draw().await;
            tokio::time::sleep(Duration::from_millis(200)).await;
            if (draw().await > before + 1) == wanted {
                break;
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(60), watch).await.expect("the work starts or stops");
}

#[tokio::test]
async fn cancel_stops_the_work_and_keeps_the_session() {
    let (server, observer) = with_pulse().await;
    let client = server.connect().await;
    for sql in ENDLESS {
        let cancel = async {
            wait_until_working(&observer, true).await;
            client.cancel_token().cancel_query(server.tls()).await.unwrap();
        };
        assert_eq!(tokio::join!(client.error_code(sql), cancel).0, "57014");
        wait_until_working(&observer, false).await;
    }
    assert_eq!(client.value("SELECT count(*) FROM t").await, "0");
}

#[tokio::test]
async fn statement_timeout_stops_work_sleep_and_lock_waits() {
    let (server, observer) = with_pulse().await;
    let client = server.connect().await;
    observer.run("CREATE TABLE locked (n int)").await;
    observer.run("BEGIN; LOCK locked").await;
    client.run("SET statement_timeout = '200ms'").await;
    let join = "SELECT count(*) FROM generate_series(1, 1000000) a, generate_series(1, 1000000) b
                WHERE a + b < 0";
    let matches = "SELECT regexp_count(repeat('a', 1000000), 'a|a.*b')";
    let others = [join, matches, "SELECT pg_sleep(1000)", "DELETE FROM locked"];
    for sql in ENDLESS.into_iter().chain(others) {
        assert_eq!(client.error_code(sql).await, "57014", "{sql}");
    }
    wait_until_working(&observer, false).await;
}

#[tokio::test]
async fn work_does_not_outlive_a_timeout_in_an_open_portal() {
    let (server, observer) = with_pulse().await;
    let mut client = RawClient::connect(&server).await;
    client.query("BEGIN; SET statement_timeout = 100").await;
    client.submit(ENDLESS[0]).await;
    assert_eq!(client.sync().await, ["1", "2", "E 57014", "Z E"]);
    wait_until_working(&observer, false).await;
}

#[tokio::test]
async fn calls_that_were_timed_out_give_back_their_threads() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("SET statement_timeout = 20").await;
    for _ in 0..2 * std::thread::available_parallelism().unwrap().get() {
        assert_eq!(client.error_code("SELECT pg_sleep(1000)").await, "57014");
    }
    client.run("SET statement_timeout = '1min'").await;
    assert_eq!(client.value("SELECT count(*) FROM generate_series(1, 3)").await, "3");
}

#[tokio::test]
async fn a_client_that_goes_away_stops_its_work_and_frees_its_locks() {
    let (server, observer) = with_pulse().await;
    for sql in ENDLESS {
        let mut client = RawClient::connect(&server).await;
        client.send(b'Q', format!("BEGIN; LOCK t; {sql}\0").as_bytes()).await;
        wait_until_working(&observer, true).await;
        drop(client);
        wait_until_working(&observer, false).await;
        observer.run("SET lock_timeout = '1min'; TRUNCATE t").await;
    }
}

#[tokio::test]
async fn sigterm_stops_running_statements() {
    let (mut server, observer) = with_pulse().await;
    let mut client = RawClient::connect(&server).await;
    client.send(b'Q', format!("{}\0", ENDLESS[0]).as_bytes()).await;
    wait_until_working(&observer, true).await;
    assert!(server.stop().success());
    assert_eq!(client.answers().await, ["T", "E 57P01"]);
}

#[tokio::test]
async fn idle_sessions_can_be_timed_out() {
    let server = Server::start();
    for (sql, farewell) in [
        ("SET idle_session_timeout = 50", "E 57P05"),
        ("BEGIN; SET idle_in_transaction_session_timeout = 50", "E 25P03"),
    ] {
        let mut client = RawClient::connect(&server).await;
        client.query(sql).await;
        assert_eq!(client.answers().await, [farewell]);
    }
}
