//! What a `.slt` file cannot say of T-SQL: several results, prepared scripts, cancelling, restarts.

use std::time::Duration;

use threescore_tests::Server;
use tokio_postgres::SimpleQueryMessage;

#[tokio::test]
async fn every_select_of_a_procedure_reaches_the_client() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "CREATE PROC count_to @n int AS DECLARE @i int = 1
             WHILE @i <= @n BEGIN SELECT @i * 10 SET @i += 1 END",
        )
        .await;
    let messages = client.simple_query("EXEC count_to 3").await.unwrap();
    let values = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    assert_eq!(values.collect::<Vec<_>>(), ["10", "20", "30"]);
}

#[tokio::test]
async fn a_prepared_script_takes_parameters_and_returns_one_result() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "CREATE TABLE t (n int)\nGO
             CREATE PROC put @n int AS INSERT t VALUES (@n)\nGO
             CREATE PROC total @scale int = 1 AS SELECT CAST(SUM(n) * @scale AS int) AS total FROM t\nGO
             CREATE PROC twice AS EXEC total EXEC total",
        )
        .await;
    client.execute("EXEC put $1", &[&"4"]).await.unwrap();
    client.execute("DECLARE @n int = $1::int + 1 EXEC put @n", &[&2]).await.unwrap();
    for (sql, expected) in [("EXEC total 10", 70), ("EXECUTE total", 7)] {
        assert_eq!(client.query_one(sql, &[]).await.unwrap().get::<_, i32>("total"), expected);
    }
    let top =
        client.query_one("SELECT TOP ($1) ISNULL(n, $2) FROM t ORDER BY n", &[&1_i64, &0]).await;
    assert_eq!(top.unwrap().get::<_, i32>(0), 3);
    let refusal = client.query("EXEC twice", &[]).await.unwrap_err();
    assert_eq!(refusal.code().unwrap().code(), "0A000");
}

#[tokio::test]
async fn endless_loops_can_be_cancelled_and_timed_out_but_not_caught() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "CREATE FUNCTION spin(@n int) RETURNS int AS BEGIN WHILE 1 = 1 SET @n = 0 RETURN 1 END",
        )
        .await;
    let endless = [
        "WHILE 1 = 1 CONTINUE",
        "DECLARE @n int WHILE 1 = 1 BEGIN TRY WHILE 1 = 1 SET @n = 1 END TRY BEGIN CATCH END CATCH",
        "SELECT dbo.spin(1)",
    ];
    for sql in endless {
        let cancel = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                client.cancel_token().cancel_query(server.tls()).await.unwrap();
            }
        };
        let code =
            tokio::select! { code = client.error_code(sql) => code, () = cancel => unreachable!() };
        assert_eq!(code, "57014");
    }
    let client = server.connect().await;
    client.run("SET statement_timeout = 200").await;
    for sql in endless {
        assert_eq!(client.error_code(sql).await, "57014");
    }
    client.run("RESET statement_timeout").await;
    assert_eq!(client.error_code("SELECT @n").await, "42703");
}

#[tokio::test]
async fn routines_and_collations_outlast_a_restart() {
    let mut server = Server::start();
    let setup = "CREATE TABLE t (k varchar(5) COLLATE Latin1_General_CI_AS PRIMARY KEY, n tinyint)
        WITH (DISTRIBUTION = HASH(k))
        INSERT t VALUES ('Ab', 7)\nGO
        CREATE FUNCTION half(@n int) RETURNS int AS BEGIN RETURN @n / 2 END\nGO
        CREATE PROC find @k varchar(5) AS SELECT dbo.half(n) FROM t WHERE k = @k";
    server.connect().await.run(setup).await;
    server.kill();
    server.restart();
    let client = server.connect().await;
    assert_eq!(client.value("EXEC find 'aB'").await, "3");
    assert_eq!(client.error_code("INSERT t VALUES ('AB', 1)").await, "23505");
}

#[tokio::test]
async fn temporary_tables_and_context_belong_to_their_session() {
    let server = Server::start();
    let (first, second) = (server.connect().await, server.connect().await);
    first.run("SELECT 1 AS n INTO #mine EXEC sp_set_session_context 'k', 'v'").await;
    assert_eq!(second.error_code("SELECT n FROM #mine").await, "42P01");
    assert_eq!(second.value("SELECT SESSION_CONTEXT('k')").await, "NULL");
    assert_eq!(first.value("SELECT n, SESSION_CONTEXT('k') FROM #mine").await, "1 v");
}

#[tokio::test]
async fn a_database_gives_its_collation_to_all_text_that_has_none() {
    let server = Server::start();
    let admin = server.connect().await;
    admin.run("CREATE DATABASE moved COLLATE SQL_Latin1_General_CP1_CI_AS").await;
    assert_eq!(admin.error_code("CREATE DATABASE odd COLLATE klingon").await, "42704");
    let name = "SELECT collation_name FROM sys.databases WHERE name = 'Moved'";
    assert_eq!(admin.value(name).await, "SQL_Latin1_General_CP1_CI_AS");
    let client = server.try_connect(server.login().dbname("moved")).await.unwrap();
    client
        .run(
            "CREATE TABLE t (a varchar(5), b text COLLATE Latin1_General_CS_AS, c char(3) COLLATE DATABASE_DEFAULT)
             INSERT t VALUES ('x', 'x', 'x'), ('X', 'X', 'X')",
        )
        .await;
    let counts = "SELECT COUNT(DISTINCT a), COUNT(DISTINCT b), COUNT(DISTINCT c), COUNT(*) FILTER (WHERE a = 'x'),
        COUNT(*) FILTER (WHERE b = 'x'), COUNT(*) FILTER (WHERE b + '' LIKE 'x') FROM t";
    assert_eq!(client.value(counts).await, "1 2 1 2 1 1");
    let literals =
        "DECLARE @v varchar(3) = 'ab' SELECT 'a' = 'A', @v IN ('AB', 'z'), 'a' = 'A' COLLATE \"C\"";
    assert_eq!(client.value(literals).await, "t t f");
    let computed = "DECLARE @v varchar(3) = 'x' SELECT 'x' AS word INTO copied
        SELECT 'a' IN ('A', 'b'), (SELECT count(*) FROM t WHERE b = @v),
            (SELECT count(*) FROM STRING_SPLIT('a,A', ',') WHERE value = 'a'),
            (SELECT count(*) FROM copied WHERE word = 'X')";
    assert_eq!(client.value(computed).await, "t 1 2 1");
    assert_eq!(client.value("SELECT count(*) FROM pg_class WHERE relname = 't'").await, "1");
}
