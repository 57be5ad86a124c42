//! What happens to a table that is left alone.

use threescore_tests::Server;

use super::{EAGER_MOVER, eventually, eventually_answers, rowgroup_files};

const ROWGROUPS: &str =
    "SELECT state_desc, count(DISTINCT generation), sum(total_rows), sum(deleted_rows)
    FROM sys.dm_db_column_store_row_group_physical_stats GROUP BY 1 ORDER BY 1";

async fn eventually_has_files(server: &Server, count: usize) {
    eventually(&count.to_string(), async || rowgroup_files(server).to_string()).await;
}

#[tokio::test]
async fn the_mover_compresses_merges_purges_and_sweeps() {
    let server = Server::with_config(EAGER_MOVER);
    let client = server.connect().await;
    client.run("CREATE TABLE t (id int) WITH (DISTRIBUTION = HASH(id))").await;
    for batch in 1..=3 {
        client
            .run(&format!("INSERT INTO t SELECT {batch} * 1000 + g FROM generate_series(1, 100) g"))
            .await;
        eventually_answers(&client, ROWGROUPS, &format!("COMPRESSED 1 {batch}00 0")).await;
    }
    client.run("DELETE FROM t WHERE id % 2 = 0").await;
    eventually_answers(&client, ROWGROUPS, "COMPRESSED 1 150 0").await;
    eventually_has_files(&server, 1).await;
    client.run("DROP TABLE t").await;
    eventually_has_files(&server, 0).await;
}

#[tokio::test]
async fn a_full_deltastore_closes_and_is_compressed_without_waiting_for_quiet() {
    let server = Server::with_config("[upkeep]\nquiet_milliseconds = 3600000\n");
    let client = server.connect().await;
    let insert = "INSERT INTO t SELECT g FROM generate_series(1, 60000) g";
    client.run(&format!("BEGIN; CREATE TABLE t (id int); {insert}")).await;
    assert_eq!(client.value(ROWGROUPS).await, "OPEN 0 60000 0");
    client.run(insert).await;
    assert_eq!(client.value(ROWGROUPS).await, "CLOSED 0 120000 0");
    client.run("COMMIT").await;
    eventually_answers(&client, ROWGROUPS, "COMPRESSED 1 120000 0").await;
}

#[tokio::test]
async fn a_start_takes_up_the_work_that_the_last_one_left() {
    let mut server = Server::with_config("[upkeep]\nquiet_milliseconds = 1500\n");
    server.connect().await.run("CREATE TABLE t AS SELECT 1 AS id").await;
    server.kill();
    server.restart();
    eventually_answers(&server.connect().await, ROWGROUPS, "COMPRESSED 1 1 0").await;
}

#[tokio::test]
async fn an_old_snapshot_keeps_its_files_and_indexes_and_may_still_write() {
    let server = Server::start();
    let (reader, writer) = (server.connect().await, server.connect().await);
    writer
        .run(
            "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 5000) g;
         CREATE TABLE h WITH (HEAP) AS SELECT * FROM t;
         CREATE INDEX by_id ON h (id); ALTER TABLE t REBUILD; ALTER TABLE h REBUILD",
        )
        .await;
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    writer.run("ALTER TABLE t REBUILD; DROP TABLE h").await;
    writer.run("DBCC DROPCLEANBUFFERS").await;
    assert_eq!(rowgroup_files(&server), 2);
    assert_eq!(reader.value("SELECT id FROM h WHERE id = 77").await, "77");
    assert_eq!(reader.value("SELECT count(*) FROM t").await, "5000");
    // A rebuild changes no row, so it is no conflict.
    reader.run("DELETE FROM t WHERE id <= 10; COMMIT").await;
    assert_eq!(writer.value("SELECT count(*) FROM t").await, "4990");
    eventually_has_files(&server, 1).await;
}

#[tokio::test]
async fn reads_and_inserts_go_on_during_a_rebuild() {
    let server = Server::start();
    let (builder, other) = (server.connect().await, server.connect().await);
    builder.run("CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 100) g").await;
    builder.run("BEGIN; ALTER INDEX ALL ON t REBUILD").await;
    other.run("INSERT INTO t VALUES (0)").await;
    assert_eq!(other.value("SELECT count(*) FROM t").await, "101");
    builder.run("COMMIT").await;
    assert_eq!(other.value("SELECT count(*), sum(id) FROM t").await, "101 5050");
}

#[tokio::test]
async fn a_replicated_table_is_ready_after_a_read_until_it_changes() {
    let server = Server::start();
    let client = server.connect().await;
    let state = "SELECT state FROM sys.pdw_replicated_table_cache_state";
    client.run("CREATE TABLE t WITH (DISTRIBUTION = REPLICATE) AS SELECT 1 AS id").await;
    for change in [
        "INSERT INTO t VALUES (2)",
        "DELETE FROM t WHERE id = 1",
        "ALTER TABLE t ADD c int",
        "ALTER TABLE t REBUILD",
    ] {
        assert_eq!(client.value(state).await, "NotReady");
        client.run("SELECT * FROM t").await;
        eventually_answers(&client, state, "Ready").await;
        client.run(change).await;
    }
    assert_eq!(client.value(state).await, "NotReady");
}

#[tokio::test]
async fn an_index_is_built_for_rows_that_are_switched_in() {
    let server = Server::with_config(EAGER_MOVER);
    let client = server.connect().await;
    client.run(
        "CREATE TABLE stage AS SELECT g AS id FROM generate_series(1, 5000) g; ALTER TABLE stage REBUILD;
         CREATE TABLE t (id int); CREATE INDEX by_id ON t (id); ALTER TABLE stage SWITCH TO t",
    ).await;
    assert_eq!(client.value("SELECT id FROM t WHERE id = 77").await, "77");
    let pages = "SELECT sum(used_page_count) > 0 FROM sys.dm_pdw_nodes_db_partition_stats WHERE index_id = 2";
    eventually_answers(&client, pages, "t").await;
    assert_eq!(client.value("SELECT id FROM t WHERE id = 77").await, "77");
}
