//! Every kind of statement, tried by users who have been granted nothing.

use threescore_tests::Server;

use super::log_in;

const SETUP: &[&str] = &[
    "CREATE SCHEMA s; CREATE SEQUENCE q;
    CREATE TABLE t (a int NOT NULL, b int, n int IDENTITY) WITH (PARTITION (a RANGE FOR VALUES (5)));
    CREATE TABLE keyed (a int PRIMARY KEY); CREATE INDEX i ON t (b); CREATE VIEW v AS SELECT a FROM t;
    CREATE MATERIALIZED VIEW kept AS SELECT 1 AS a; CREATE STATISTICS known ON t (b);
    CREATE ROLE team; CREATE USER other WITHOUT LOGIN; CREATE ROLE own AUTHORIZATION dbo;
    CREATE LOGIN spare WITH PASSWORD = 'spare';
    CREATE LOGIN synapse WITH PASSWORD = 'word'; CREATE USER synapse FOR LOGIN synapse;
    CREATE ROLE postgresql LOGIN PASSWORD 'word'; REVOKE TEMPORARY FROM public",
    "CREATE PROCEDURE p AS SELECT 1",
    "CREATE FUNCTION f() RETURNS int AS BEGIN RETURN 1 END",
    "CREATE FUNCTION rows_of(@a int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS ok",
    "CREATE SECURITY POLICY policy ADD FILTER PREDICATE rows_of(a) ON keyed",
    "CREATE DATABASE elsewhere",
];

/// One to a line.
const STATEMENTS: &str = include_str!("refused.sql");

#[tokio::test]
async fn every_kind_of_statement_is_refused() {
    let server = Server::start();
    let admin = server.connect().await;
    for sql in SETUP {
        admin.run(sql).await;
    }
    let mut users = Vec::new();
    for name in ["synapse", "postgresql"] {
        users.push(log_in(&server, name, "word").await.unwrap());
    }
    admin.run("EXECUTE AS USER = 'synapse'").await;
    let mut wrong = Vec::new();
    for sql in STATEMENTS.lines().filter(|line| !line.is_empty() && !line.starts_with("--")) {
        for user in users.iter().chain([&admin]) {
            let error = user.ask(sql).await.err().map(|error| threescore_tests::describe(&error));
            if !error.as_ref().is_some_and(|it| it.starts_with("(42501) permission denied")) {
                wrong.push(format!("{sql}: {error:?}"));
            }
            user.run("ROLLBACK").await;
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn the_extended_protocol_is_checked_at_each_execution() {
    let server = Server::start();
    let admin = server.connect().await;
    admin
        .run("CREATE TABLE t (a int); CREATE USER u PASSWORD 'word'; GRANT SELECT ON t TO u")
        .await;
    let user = log_in(&server, "u", "word").await.unwrap();
    let statement = user.prepare("SELECT a FROM t WHERE a > $1").await.unwrap();
    assert!(user.query(&statement, &[&0]).await.unwrap().is_empty());
    admin.run("REVOKE SELECT ON t FROM u").await;
    let refusal = user.query(&statement, &[&0]).await.unwrap_err();
    assert_eq!(refusal.code().unwrap().code(), "42501");
}

#[tokio::test]
async fn copy_shows_no_more_than_a_query() {
    use futures::TryStreamExt;

    let server = Server::start();
    let admin = server.connect().await;
    for sql in [
        "CREATE TABLE t (rep text, mail text MASKED WITH (FUNCTION = 'email()'));
        INSERT INTO t VALUES ('u', 'kim@corp.example'), ('v', 'lee@corp.example');
        CREATE USER u PASSWORD 'word'; GRANT SELECT ON t TO u",
        "CREATE FUNCTION own(@rep text) RETURNS TABLE AS RETURN SELECT 1 AS ok WHERE @rep = USER_NAME()",
        "CREATE SECURITY POLICY p ADD FILTER PREDICATE own(rep) ON t",
    ] {
        admin.run(sql).await;
    }
    let user = log_in(&server, "u", "word").await.unwrap();
    for sql in ["COPY t TO STDOUT", "COPY (SELECT * FROM t) TO STDOUT"] {
        let pieces: Vec<_> = user.copy_out(sql).await.unwrap().try_collect().await.unwrap();
        assert_eq!(pieces.concat(), b"u\tkXXX@XXXX.com\n");
    }
}
