//! A query that does not fit in its grant gives the answer of one that does.

use threescore_tests::{Client, Server, eventually};

use super::create_group;

const TABLES: &str = "
    CREATE TABLE a WITH (DISTRIBUTION = ROUND_ROBIN) AS
    SELECT n AS id, nullif(n % 50000, 7) AS k, n % 3 AS few, lpad(n::text, 60, 'abc') AS words,
        ARRAY[lpad(n::text, 20, 'x')] AS list
    FROM generate_series(1, 120000) n;
    CREATE TABLE b WITH (DISTRIBUTION = HASH(id)) AS
    SELECT n::bigint AS id, nullif(n % 70000, 9)::bigint AS k, lpad(n::text, 60, 'abc') AS words
    FROM generate_series(30001, 150000) n";

/// Each yields a column `x`, of which a digest is compared.
const QUERIES: &[&str] = &[
    "SELECT a.words || b.words || list::text AS x FROM a JOIN b ON a.k = b.k",
    "SELECT concat(a.words, '/', b.words) AS x FROM a FULL JOIN b ON a.k = b.k AND a.id < b.id",
    "SELECT concat(b.id, count(a.words), max(a.words)) AS x FROM b LEFT JOIN a ON a.k = b.k GROUP BY b.id",
    "SELECT concat(a.words, b.words) AS x FROM a FULL JOIN b ON (CASE WHEN a.k < 9 THEN a.id END) = (CASE WHEN b.k < 9 THEN b.id END)",
    "SELECT words AS x FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.words = a.words)",
    "SELECT concat(id, words IN (SELECT CASE WHEN k > 0 THEN words END FROM b)) AS x FROM a",
    "SELECT concat(id, CASE WHEN few > 0 THEN words END IN (SELECT words FROM b)) AS x FROM a",
    "SELECT concat(words, sum(id), avg(k), min(list)) AS x FROM a GROUP BY words",
    "SELECT concat(k, count(DISTINCT few), string_agg(words, ',' ORDER BY id)) AS x FROM a GROUP BY k",
    "SELECT DISTINCT lpad(k::text, 90, 'k') || few AS x FROM a",
    "SELECT words || sum(id) OVER (PARTITION BY k ORDER BY id) AS x FROM (SELECT * FROM a LIMIT 200000) s",
    "WITH w AS MATERIALIZED (SELECT words, list FROM a) SELECT words AS x FROM w UNION ALL SELECT list[1] FROM w",
];

/// The group `tight` has 8 MiB for each request, and may not borrow.
async fn prepare(server: &Server) -> Client {
    let admin = server.connect().await;
    admin.run(TABLES).await;
    admin.run("ALTER DATABASE CURRENT MODIFY (SERVICE_OBJECTIVE = 'DW6000c')").await;
    create_group(&admin, "tight", [0.0, 100.0, 0.75]).await;
    admin
}

#[tokio::test]
async fn joins_aggregates_and_windows_spill() {
    let server = Server::with_config("memory.limit = '2GiB'");
    let admin = prepare(&server).await;
    for query in QUERIES {
        let digest = format!(
            "SELECT count(*), sum(ascii(md5(x)) * length(x)), max(md5(x)) FROM ({query}) q"
        );
        let tight = format!("{digest} OPTION (LABEL = 'tight')");
        assert_eq!(admin.value(&tight).await, admin.value(&digest).await, "{query}");
        let plan = admin.value(&format!("EXPLAIN ANALYZE {tight}")).await;
        assert!(plan.contains("Spilled: "), "{query}\n{plan}");
    }
    let sorted = "SELECT id, words FROM a ORDER BY words DESC";
    let tight = format!("{sorted} OPTION (LABEL = 'tight')");
    assert!(admin.rows(&tight).await == admin.rows(sorted).await);

    let left =
        "SELECT sum(used_bytes) FROM sys.dm_memory_usage WHERE name IN ('queries', 'spill_files')";
    eventually("0", async || admin.value(left).await).await;
    assert_eq!(std::fs::read_dir(server.data_dir().join("spill")).unwrap().count(), 0);
}

#[tokio::test]
async fn what_cannot_be_divided_or_spilled_fails() {
    let server = Server::with_config("memory.limit = '2GiB'\nmemory.spill_limit = '1MiB'");
    let admin = prepare(&server).await;
    for (query, code) in [
        ("SELECT length(string_agg(words || words, '')) FROM a", "53200"),
        ("SELECT words, rank() OVER (ORDER BY words) FROM a", "53200"),
        (QUERIES[0], "53400"),
        ("SELECT words, words || id FROM a ORDER BY words DESC", "53400"),
    ] {
        let tight = format!("{query} OPTION (LABEL = 'tight')");
        assert_eq!(admin.error_code(&tight).await, code, "{query}");
    }
    assert_eq!(admin.value("SELECT count(*) FROM a OPTION (LABEL = 'tight')").await, "120000");
}
