//! The log, the metrics, the health check and the dashboard.

use serde_json::Value as Json;
use threescore_tests::Server;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

async fn exchange(server: &Server, request: &str) -> String {
    let log = server.log();
    let address = log.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let (mut stream, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn metrics_and_health_are_served() {
    let server = Server::with_config("monitoring.listen = '127.0.0.1:0'");
    let admin = server.connect().await;
    admin.run("CREATE TABLE t (v int); SELECT v FROM t").await;
    admin.error_code("SELECT 1 / 0").await;
    admin.run("CREATE DATABASE \"a\"\"b\nc\"").await;
    let metrics = exchange(&server, "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n").await;
    for line in [
        r#"threescore_sessions{database="warehouse"} 1"#,
        r#"threescore_requests_total{status="failed"} 1"#,
        r#"threescore_group_requests_total{database="warehouse",group="smallrc"} 1"#,
        r#"threescore_group_queued_requests{database="a\"b\nc",group="smallrc"} 0"#,
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in\n{metrics}");
    }
    for (request, status) in [
        ("GET /health HTTP/1.0\r\n\r\n", "200"),
        ("GET /other HTTP/1.1\r\n\r\n", "404"),
        ("POST /health HTTP/1.1\r\n\r\n", "405"),
        ("\0\0\0\r\n\r\n", "400"),
    ] {
        assert_eq!(exchange(&server, request).await.split(' ').nth(1), Some(status));
    }
}

#[tokio::test]
async fn slow_statements_are_logged_without_secrets() {
    let server = Server::with_config("[log]\nformat = 'json'\nslow_query_milliseconds = 1");
    let admin = server.connect().await;
    let slow = "SELECT pg_sleep(0.05), 'two\n\"lines\"' FROM t";
    admin.run("CREATE TABLE t AS SELECT 1 AS v; CREATE LOGIN l WITH PASSWORD = 'hunter2'").await;
    admin.run(slow).await;
    let log = server.log();
    let mut entries = log.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
    let entry = entries.find(|entry| entry["statement"] == slow).expect("it was logged");
    assert_eq!(
        [&entry["login"], &entry["group"], &entry["status"]],
        ["admin", "smallrc", "Completed"]
    );
    assert!(entry["milliseconds"].as_i64().unwrap() >= 50);
    assert!(log.contains("CREATE LOGIN") && !log.contains("hunter2"));
}

#[tokio::test]
async fn the_dashboard_has_rows_for_every_panel() {
    let server = Server::start();
    let (admin, holder, waiter) =
        (server.connect().await, server.connect().await, server.connect().await);
    admin
        .run("CREATE TABLE t WITH (DISTRIBUTION = HASH(v)) AS SELECT generate_series(1, 1000) AS v")
        .await;
    holder.run("BEGIN; DELETE FROM t").await;
    tokio::spawn(async move { waiter.ask("DELETE FROM t").await });
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    threescore_tests::eventually("1", async || admin.value(waiting).await).await;

    let dashboard = include_str!("../../../config/grafana-dashboard.json");
    let dashboard: Json = serde_json::from_str(dashboard).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let rows = admin.rows(panel["targets"][0]["rawSql"].as_str().unwrap()).await;
        assert!(!rows.is_empty(), "{}", panel["title"]);
    }
}
