//! The result cache across sessions, with parameters and at its limits, and who sees the log of it.

use futures::future::join_all;
use threescore_tests::{Client, Server, eventually};

const ON: &str = "[result_cache]\non_for_new_databases = true\n";

/// The `result_cache_hit` of every request with this text, oldest first.
async fn hits(client: &Client, query: &str) -> String {
    let sql =
        "SELECT string_agg(result_cache_hit::text, ',' ORDER BY substr(request_id, 4)::bigint)
               FROM sys.dm_pdw_exec_requests WHERE command = $1::text";
    client.query_one(sql, &[&query]).await.unwrap().get(0)
}

async fn reserved_kilobytes(client: &Client) -> u64 {
    let space = client.run("DBCC SHOWRESULTCACHESPACEUSED").await;
    space.rows[0][0].as_ref().unwrap().parse().unwrap()
}

async fn numbers(config: &str) -> (Server, Client) {
    let server = Server::with_config(&format!("{ON}{config}"));
    let client = server.connect().await;
    client.run("CREATE TABLE t AS SELECT generate_series(1, 2000) AS n").await;
    (server, client)
}

#[tokio::test]
async fn identical_queries_that_arrive_together_run_once() {
    let (server, client) = numbers("").await;
    let query = "SELECT count(*) FROM t AS a, t AS b WHERE a.n + b.n > 2001";
    let sessions = join_all((0..6).map(|_| server.connect())).await;
    assert_eq!(join_all(sessions.iter().map(|it| it.value(query))).await, ["1999000"; 6]);
    let hits = hits(&client, query).await;
    assert_eq!((hits.matches('0').count(), hits.matches('1').count()), (1, 5), "{hits}");
}

#[tokio::test]
async fn a_cancelled_run_leaves_the_query_to_the_next_session() {
    let (server, client) = numbers("").await;
    let query =
        "SELECT count(*) FROM t AS a, t AS b WHERE md5(a.n::text) < b.n::text AND a.n < 100";
    client.run("BEGIN; SET statement_timeout = 5").await;
    assert!(client.query(query, &[]).await.is_err());
    let other = server.connect().await;
    assert_eq!(other.value(query).await, other.value(query).await);
    assert!(hits(&other, query).await.ends_with("0,1"));
}

#[tokio::test]
async fn parameters_are_part_of_the_key() {
    let (_server, client) = numbers("").await;
    let query = "SELECT n, $2::int[]::text FROM t WHERE n > $1 ORDER BY n LIMIT $3";
    let (one, other) = (vec![None, Some(1)], vec![Some(1), None]);
    for (least, list, count, first) in [
        (5, &one, 1_i64, "6 {NULL,1}"),
        (6, &one, 1, "7 {NULL,1}"),
        (5, &other, 1, "6 {1,NULL}"),
        (5, &one, 2, "6 {NULL,1}"),
        (5, &one, 1, "6 {NULL,1}"),
    ] {
        let rows = client.query(query, &[&least, list, &count]).await.unwrap();
        assert_eq!(rows.len() as i64, count);
        assert_eq!(format!("{} {}", rows[0].get::<_, i32>(0), rows[0].get::<_, &str>(1)), first);
    }
    assert_eq!(hits(&client, query).await, "0,0,0,0,1");
}

#[tokio::test]
async fn an_old_snapshot_neither_reads_nor_replaces_a_newer_result() {
    let (server, client) = numbers("").await;
    let (old, query) = (server.connect().await, "SELECT max(n) FROM t");
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    client.run("INSERT INTO t VALUES (9999)").await;
    for (session, expected) in [(&client, "9999"), (&old, "2000"), (&client, "9999")] {
        assert_eq!(session.value(query).await, expected);
    }
    assert_eq!(hits(&client, query).await, "0,0,1");
}

#[tokio::test]
async fn open_sessions_see_the_switch_at_once_and_databases_share_nothing() {
    let (server, client) = numbers("").await;
    let query = "SELECT max(n) FROM t";
    client.run("CREATE DATABASE second").await;
    let second = server.try_connect(server.login().dbname("second")).await.unwrap();
    second.run("CREATE TABLE t AS SELECT 7 AS n").await;
    assert_eq!((client.value(query).await, second.value(query).await), ("2000".into(), "7".into()));
    second.run("ALTER DATABASE warehouse SET RESULT_SET_CACHING OFF").await;
    assert_eq!(reserved_kilobytes(&client).await, 0);
    client.run(query).await;
    second.run(query).await;
    assert_eq!([hits(&client, query).await, hits(&second, query).await], ["0,-1", "0,1"]);
}

#[tokio::test]
async fn the_cache_keeps_within_its_sizes() {
    let (_server, client) = numbers("size = \"256KiB\"\nresult_size_max = \"32KiB\"").await;
    let large = "SELECT a.n FROM t AS a, t AS b WHERE b.n <= 20";
    assert_eq!(client.run(large).await.rows.len(), 40_000);
    assert_eq!(hits(&client, large).await, "-64");
    let numbered = |number: u32| format!("SELECT n + {number} FROM t");
    for number in (0..60).chain([59, 0]) {
        client.run(&numbered(number)).await;
    }
    assert!((128..=257).contains(&reserved_kilobytes(&client).await));
    assert_eq!(
        [hits(&client, &numbered(59)).await, hits(&client, &numbered(0)).await],
        ["0,1", "0,0"]
    );
    client.run("DELETE FROM t WHERE n = 1").await;
    eventually("0", async || reserved_kilobytes(&client).await.to_string()).await;
}

#[tokio::test]
async fn an_unused_result_expires() {
    let (_server, client) = numbers("idle_seconds = 1").await;
    let query = "SELECT max(n) FROM t";
    client.run(query).await;
    eventually("0", async || reserved_kilobytes(&client).await.to_string()).await;
    client.run(query).await;
    assert_eq!(hits(&client, query).await, "0,0");
}

#[tokio::test]
async fn a_login_sees_the_requests_of_others_only_with_view_database_state() {
    let (server, admin) = numbers("").await;
    admin.run("CREATE ROLE visitor LOGIN PASSWORD 'a-long-password'").await;
    let mut login = server.login();
    login.user("visitor").password("a-long-password");
    let earlier = server.try_connect(&login).await.unwrap();
    earlier.run("SELECT 1").await;
    drop(earlier);
    let visitor = server.try_connect(&login).await.unwrap();
    let sessions = "
        SELECT DISTINCT login_name, s.status FROM sys.dm_pdw_exec_sessions s
        JOIN sys.dm_pdw_exec_requests USING (session_id) ORDER BY 1, 2";
    eventually("visitor Active\nvisitor Closed", async || visitor.value(sessions).await).await;
    admin.run("GRANT VIEW DATABASE STATE TO visitor").await;
    assert_eq!(visitor.rows(sessions).await, ["admin Idle", "visitor Active", "visitor Closed"]);
}
