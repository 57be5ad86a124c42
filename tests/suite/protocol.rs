//! The simple and extended protocols, message by message.

use threescore_tests::{RawClient, Server};
use tokio_postgres::types::Type;

async fn with_table() -> (Server, RawClient) {
    let server = Server::start();
    let mut client = RawClient::connect(&server).await;
    client.query("CREATE TABLE t (n int PRIMARY KEY, label text)").await;
    (server, client)
}

#[tokio::test]
async fn simple_queries_report_tags_notices_positions_and_status() {
    let (_server, mut client) = with_table().await;
    assert_eq!(client.query(" ; ").await, ["I", "Z I"]);
    assert_eq!(client.query("DROP TABLE IF EXISTS u").await, ["N 00000", "C DROP TABLE", "Z I"]);
    assert_eq!(client.query("SELECT 'é', nope FROM t").await, ["E 42703 13", "Z I"]);
    assert_eq!(
        client.query("BEGIN; INSERT INTO t VALUES (1), (2); UPDATE t SET label = 'x'").await,
        ["C BEGIN", "C INSERT 0 2", "C UPDATE 2", "Z T"]
    );
    assert_eq!(client.query("SELEC 1").await, ["E 42601 1", "Z E"]);
    assert_eq!(client.query("COMMIT").await, ["C ROLLBACK", "Z I"]);
    assert_eq!(client.query("COMMIT").await, ["N 25P01", "C COMMIT", "Z I"]);
}

#[tokio::test]
async fn changed_settings_are_reported() {
    let (_server, mut client) = with_table().await;
    assert_eq!(
        client.query("BEGIN; SET TIME ZONE 'Asia/Tokyo'").await,
        ["C BEGIN", "C SET", "S TimeZone Asia/Tokyo", "Z T"]
    );
    assert_eq!(client.query("ROLLBACK").await, ["C ROLLBACK", "S TimeZone UTC", "Z I"]);
}

#[tokio::test]
async fn text_is_converted_to_and_from_the_client_encoding() {
    let (server, mut client) = with_table().await;
    assert_eq!(client.query(b"SELECT '\xe9'").await, ["E 22021", "Z I"]);
    client.query("SET client_encoding = 'windows-1252'").await;
    let inserted = client.query(b"INSERT INTO t VALUES (1, 'caf\xe9 \x80') RETURNING label").await;
    assert_eq!(inserted[1], r"D caf\xe9 \x80");
    assert_eq!(server.connect().await.value("SELECT label FROM t").await, "café €");
    client.query("SET client_encoding = LATIN1").await;
    assert_eq!(client.query("SELECT label FROM t").await, ["T", "E 22P05", "Z I"]);
}

#[tokio::test]
async fn named_statements_are_described_reused_and_closed() {
    let (_server, mut client) = with_table().await;
    client.parse("add", "INSERT INTO t VALUES ($1, $2) RETURNING n * 2").await;
    client.send(b'D', b"Sadd\0").await;
    assert_eq!(client.sync().await, ["1", "t 23 25", "T", "Z I"]);
    for (n, twice) in [("1", "D 2"), ("4", "D 8")] {
        client.bind("", "add", &[n, "x"]).await;
        client.execute("", 0).await;
        assert_eq!(client.sync().await, ["2", twice, "C INSERT 0 1", "Z I"]);
    }
    client.bind("", "add", &["1"]).await;
    assert_eq!(client.sync().await, ["E 08P01", "Z I"]);
    client.bind("", "add", &["one", "x"]).await;
    assert_eq!(client.sync().await, ["E 22P02", "Z I"]);
    client.parse("add", "SELECT 1").await;
    assert_eq!(client.sync().await, ["E 42P05", "Z I"]);
    client.send(b'C', b"Sadd\0").await;
    client.bind("", "add", &["5", "x"]).await;
    assert_eq!(client.sync().await, ["3", "E 26000", "Z I"]);
}

#[tokio::test]
async fn portals_are_suspended_and_keep_their_snapshot() {
    let (_server, mut client) = with_table().await;
    client.query("INSERT INTO t VALUES (1), (2), (3)").await;
    client.query("BEGIN").await;
    client.parse("", "SELECT n FROM t ORDER BY n").await;
    client.bind("rows", "", &[]).await;
    client.execute("rows", 2).await;
    assert_eq!(client.sync().await, ["1", "2", "D 1", "D 2", "s", "Z T"]);
    client.query("DELETE FROM t").await;
    client.execute("rows", 2).await;
    assert_eq!(client.sync().await, ["D 3", "C SELECT 1", "Z T"]);
    client.query("COMMIT").await;
    client.execute("rows", 2).await;
    assert_eq!(client.sync().await, ["E 34000", "Z I"]);
}

#[tokio::test]
async fn an_endless_result_is_computed_only_as_it_is_taken() {
    let (_server, mut client) = with_table().await;
    client.parse("", "SELECT * FROM generate_series(1, 1000000000000000)").await;
    client.bind("", "", &[]).await;
    client.execute("", 1).await;
    assert_eq!(client.sync().await, ["1", "2", "D 1", "s", "Z I"]);
}

#[tokio::test]
async fn a_pipeline_is_one_transaction_that_an_error_ends() {
    let (_server, mut client) = with_table().await;
    for n in [1, 1, 2] {
        client.submit(&format!("INSERT INTO t VALUES ({n})")).await;
    }
    client.send(b'S', &[]).await;
    client.submit("SELECT count(*) FROM t").await;
    assert_eq!(client.sync().await, ["1", "2", "C INSERT 0 1", "1", "2", "E 23505", "Z I"]);
    assert_eq!(client.answers().await, ["1", "2", "D 0", "C SELECT 1", "Z I"]);
}

#[tokio::test]
async fn malformed_messages_are_errors() {
    let (_server, mut client) = with_table().await;
    for (tag, body) in
        [(b'P', &b"no end"[..]), (b'B', b"\0\0\xff\xff"), (b'D', b"X\0"), (b'E', b"\0")]
    {
        client.send(tag, body).await;
        assert_eq!(client.sync().await, ["E 08P01", "Z I"]);
    }
    client.send(b'?', &[]).await;
    assert_eq!(client.answers().await, ["E 08P01"]);
}

#[tokio::test]
async fn parameters_take_their_types_from_each_kind_of_statement() {
    let (server, _) = with_table().await;
    let client = server.connect().await;
    for (sql, types) in [
        ("SELECT * FROM t WHERE n = ANY ($1) LIMIT $2", [Type::INT4_ARRAY, Type::INT8]),
        ("UPDATE t SET label = $2 WHERE n > $1", [Type::INT4, Type::TEXT]),
        ("INSERT INTO t SELECT $1, $2", [Type::INT4, Type::TEXT]),
        (
            "INSERT INTO t VALUES ($1) ON CONFLICT (n) DO UPDATE SET label = $2",
            [Type::INT4, Type::TEXT],
        ),
        ("CREATE TABLE u AS SELECT $1::date AS day FROM t WHERE $2", [Type::DATE, Type::BOOL]),
        (
            "WITH old AS (DELETE FROM t WHERE n = $1 RETURNING *) SELECT n FROM old WHERE label = $2",
            [Type::INT4, Type::TEXT],
        ),
    ] {
        assert_eq!(client.prepare(sql).await.expect(sql).params(), types, "{sql}");
    }
}

#[tokio::test]
async fn a_prepared_statement_follows_its_table_but_keeps_its_result_type() {
    let (server, _) = with_table().await;
    let client = server.connect().await;
    let statement = client.prepare("SELECT * FROM t WHERE n = $1").await.unwrap();
    client.run("DROP TABLE t; CREATE TABLE t AS SELECT 7 AS n, 'new' AS label").await;
    assert_eq!(client.query_one(&statement, &[&7]).await.unwrap().get::<_, &str>(1), "new");
    client.run("ALTER TABLE t ALTER label TYPE bytea USING NULL").await;
    let error = client.query(&statement, &[&7]).await.unwrap_err();
    assert_eq!(error.code().unwrap().code(), "0A000");
}
