//! What a scan leaves unread, as EXPLAIN tells it.

use threescore_tests::{Client, Server};

async fn assert_plan(client: &Client, query: &str, expected: &str) {
    let plan = client.value(&format!("EXPLAIN ANALYZE {query}")).await;
    assert!(plan.contains(expected), "{query}\nlacks \"{expected}\" in\n{plan}");
}

#[tokio::test]
async fn an_index_is_used_only_where_it_costs_less_than_a_scan() {
    let server = Server::start();
    let client = server.connect().await;
    for storage in ["HEAP", "CLUSTERED INDEX (wide)", "CLUSTERED COLUMNSTORE INDEX"] {
        client.run(&format!(
            "DROP TABLE IF EXISTS t, few;
             CREATE TABLE t WITH ({storage}, DISTRIBUTION = HASH(other))
             AS SELECT g * 7 % 40009 AS id, g % 2 AS wide, g AS other FROM generate_series(1, 40000) AS g;
             ALTER TABLE t REBUILD;
             CREATE TABLE few AS SELECT g * 7000 AS id FROM generate_series(1, 5) AS g;
             CREATE INDEX by_wide ON t (wide);
             CREATE INDEX by_id ON t (id)"
        )).await;
        assert_plan(&client, "SELECT * FROM t WHERE id = 70", "Index Scan using by_id").await;
        assert_plan(&client, "SELECT * FROM t WHERE wide = 0 AND id = 70", "using by_id").await;
        assert_plan(&client, "SELECT * FROM t WHERE id BETWEEN 50 AND 90", "using by_id").await;
        assert_plan(&client, "DELETE FROM t WHERE id IN (7, 14)", "using by_id").await;
        assert_plan(&client, "SELECT * FROM t JOIN few USING (id)", "Looked Up In: by_id").await;
        assert_plan(&client, "SELECT * FROM t WHERE other = 5", "one distribution read").await;
        let broad = client.value("EXPLAIN SELECT * FROM t WHERE wide = 1 AND id > 100").await;
        assert!(!broad.contains("Index Scan"), "{broad}");
    }
}

#[tokio::test]
async fn a_whole_hash_key_reads_one_distribution() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "CREATE TABLE t WITH (DISTRIBUTION = HASH(b, a))
         AS SELECT g::bigint AS a, 'x' || g % 7 AS b FROM generate_series(1, 1000) AS g",
        )
        .await;
    let query = "SELECT a FROM t WHERE a = 9 AND b = 'x2'";
    assert_plan(&client, query, "one distribution read").await;
    assert_eq!(client.value(query).await, "9");
    assert!(
        !client.value("EXPLAIN SELECT a FROM t WHERE a = 9").await.contains("one distribution")
    );
}

#[tokio::test]
async fn filters_skip_partitions() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "CREATE TABLE t (k int) WITH (PARTITION (k RANGE RIGHT FOR VALUES (10, 20, 30)));
         INSERT INTO t SELECT g FROM generate_series(1, 39) AS g",
        )
        .await;
    for (filter, partitions) in [
        ("k = 20", 1),
        ("k >= 10 AND k < 20", 1),
        ("k <= 20", 3),
        ("k > 30", 1),
        ("k IN (1, 2, 35)", 2),
        ("k IS NULL", 1),
        ("k <> 5", 4),
    ] {
        let query = format!("SELECT * FROM t WHERE {filter}");
        assert_plan(&client, &query, &format!("Partitions: {partitions} of 4")).await;
    }
}

#[tokio::test]
async fn an_ordered_columnstore_is_skipped_by_its_order() {
    let server = Server::start();
    let client = server.connect().await;
    for (distribution, skipped) in [("ROUND_ROBIN", 115_904), ("HASH(g)", 103_616)] {
        client.run(&format!(
            "DROP TABLE IF EXISTS t;
             CREATE TABLE t WITH (DISTRIBUTION = {distribution}, CLUSTERED COLUMNSTORE INDEX ORDER (k))
             AS SELECT g, g * 7919 % 120000 AS k FROM generate_series(1, 120000) AS g"
        )).await;
        let query = "SELECT count(*) FROM t WHERE k BETWEEN 50000 AND 51199";
        assert_plan(&client, query, &format!("Skipped by Min/Max: {skipped} of 120000")).await;
        assert_eq!(client.value(query).await, "1200");
    }
}

#[tokio::test]
async fn keys_that_ignore_case_or_are_floats_narrow_a_scan_too() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(
        "CREATE TABLE t (name varchar(20) COLLATE Latin1_General_CI_AS, code varchar(9), f float8)
         WITH (DISTRIBUTION = HASH(name), PARTITION (name RANGE FOR VALUES ('NAME 5')));
         INSERT INTO t SELECT 'Name ' || g, 'c' || g, g - 1 FROM generate_series(1, 20000) AS g;
         CREATE INDEX by_name ON t (name); CREATE INDEX by_code ON t (code); CREATE INDEX by_f ON t (f)",
    ).await;
    for (filter, expected, code) in [
        ("name = 'nAME 77'", "using by_name", "c77"),
        ("name = 'nAME 77'", "one distribution read", "c77"),
        ("name = 'nAME 77'", "Partitions: 1 of 2", "c77"),
        ("name > 'NAME 9998'", "Partitions: 1 of 2", "c9999"),
        ("name COLLATE Latin1_General_BIN2 > 'Name 9998'", "Partitions: 2 of 2", "c9999"),
        ("code = 'c5'", "using by_code", "c5"),
        ("f = '-0'", "using by_f", "c1"),
    ] {
        let query = format!("SELECT code FROM t WHERE {filter}");
        assert_plan(&client, &query, expected).await;
        assert_eq!(client.value(&query).await, code);
    }
}
