//! Where work runs, what crosses the network, and what reaches the nodes with it.

use threescore_tests::{Client, Cluster, eventually};

use super::{SALES_TOTALS, addresses, hosts_in_use, logged, totals, with_sales};

const MOVES: &str =
    "sys.dm_pdw_dms_workers JOIN sys.dm_pdw_request_steps USING (request_id, step_index)";

/// The answer, the kinds of move, and the bytes that they sent.
async fn traced(client: &Client, sql: &str) -> (String, Vec<String>, u64) {
    let answer = client.value(&format!("{sql} OPTION (LABEL = 'traced')")).await;
    let kinds = logged(client, "traced", "DISTINCT operation_type", MOVES).await;
    let bytes = logged(client, "traced", "sum(bytes_processed)", MOVES).await;
    (answer, kinds, bytes[0].parse().unwrap())
}

#[tokio::test]
async fn rows_cross_the_network_only_where_they_are_not_together() {
    let cluster = Cluster::start().await;
    let client = with_sales(&cluster).await;
    client
        .run(
            "
        CREATE TABLE refunds WITH (DISTRIBUTION = HASH(id)) AS SELECT id, id + 1 AS next FROM sales;
        CREATE TABLE shops WITH (DISTRIBUTION = REPLICATE) AS SELECT DISTINCT shop FROM sales;
        CREATE TABLE towns WITH (DISTRIBUTION = ROUND_ROBIN) AS SELECT DISTINCT shop FROM sales",
        )
        .await;
    let (gather, join) = ("PartitionMoveOperation", "SELECT count(*) FROM sales s JOIN");
    for joined in ["refunds USING (id)", "shops USING (shop)"] {
        let (answer, kinds, bytes) = traced(&client, &format!("{join} {joined}")).await;
        assert_eq!((&*answer, kinds), ("330000", vec![gather.to_owned()]), "{joined}");
        assert!((1..10_000).contains(&bytes), "{joined} sent {bytes} bytes");
    }
    let converting = "SELECT sum(TRY_CAST(substr(note, 13) AS int) - TRY_CONVERT(int, CONVERT(varbinary, id))) FROM sales";
    let (answer, _, bytes) = traced(&client, converting).await;
    assert!(answer == "0" && (1..10_000).contains(&bytes), "{answer} from {bytes} bytes");
    let (answer, kinds, _) = traced(&client, &format!("{join} towns USING (shop)")).await;
    assert_eq!([answer, kinds.join(" ")], ["330000", &format!("BroadcastMoveOperation {gather}")]);
    let (answer, kinds, bytes) =
        traced(&client, &format!("{join} refunds r ON r.next = s.id")).await;
    assert_eq!([answer, kinds.join(" ")], ["329999", &format!("{gather} ShuffleMoveOperation")]);
    assert!(bytes > 330_000 * 2, "the shuffle sent {bytes} bytes");

    let plan = client.value("EXPLAIN ANALYZE SELECT shop, count(*) FROM sales GROUP BY shop").await;
    for part in ["Gather from compute nodes", &cluster.nodes[2].address(), "Sent: ", "rows=330000 "]
    {
        assert!(plan.contains(part), "{plan}");
    }
}

#[tokio::test]
async fn the_keys_of_a_small_side_filter_the_scans_below_a_shuffle() {
    let cluster = Cluster::start().await;
    let client = with_sales(&cluster).await;
    client
        .run(
            "
        CREATE TABLE lines WITH (DISTRIBUTION = HASH(id)) AS SELECT id, id / 2 AS pair FROM sales;
        CREATE TABLE hashed WITH (DISTRIBUTION = HASH(pair)) AS SELECT generate_series(1, 400001, 1000) pair;
        CREATE TABLE whole WITH (DISTRIBUTION = REPLICATE) AS SELECT * FROM hashed",
        )
        .await;
    // A group that had lost one of its two rows would divide by zero.
    let pairs = "(SELECT pair, 1 / (count(*) - 1) AS one FROM lines
        WHERE id BETWEEN 2 AND 329999 GROUP BY pair) AS pairs";
    for few in ["hashed", "whole"] {
        let unmatched = "NOT EXISTS (SELECT FROM lines WHERE pair = few.pair)";
        for (sql, expected) in [
            (format!("SELECT sum(one) FROM {pairs} JOIN {few} USING (pair)"), "165"),
            (format!("SELECT count(*) FROM {few} few WHERE {unmatched}"), "236"),
        ] {
            let (answer, _, bytes) = traced(&client, &sql).await;
            assert!(answer == expected && bytes < 100_000, "{answer} from {bytes} bytes: {sql}");
        }
    }
}

#[tokio::test]
async fn many_groups_and_sorts_meet_from_all_nodes_in_little_memory() {
    let settings = "min_rows = 0\ntimeout_seconds = 60\n[memory]\nlimit = '96MiB'";
    let cluster = Cluster::with_config(settings).await;
    let client = with_sales(&cluster).await;
    for (sql, expected) in [
        (
            "SELECT count(*), sum(n) FROM (SELECT note, count(*) n FROM sales GROUP BY 1) g",
            "330000 330000",
        ),
        ("SELECT count(DISTINCT shop), count(DISTINCT id / 2) FROM sales", "1000 165001"),
        ("SELECT id FROM sales ORDER BY note DESC OFFSET 329999", "1"),
        (
            "SELECT count(*), count(a.id), count(b.id) FROM sales a FULL JOIN sales b ON a.note = b.note || '0'",
            "627000 330000 330000",
        ),
        (
            "SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY shop ORDER BY note) r FROM sales) w",
            "330",
        ),
    ] {
        assert_eq!(client.value(sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn small_work_stays_on_the_control_node() {
    let cluster = Cluster::with_config("min_rows = 100000\ntimeout_seconds = 60").await;
    let client = with_sales(&cluster).await;
    assert_eq!(hosts_in_use(&client).await, addresses(&cluster, &[0, 1, 2]));
    client.run("SELECT note FROM sales WHERE id = 7 OPTION (LABEL = 'small')").await;
    let place = logged(&client, "small", "pdw_node_id, address", "sys.dm_pdw_sql_requests").await;
    assert_eq!(place, [format!("1 127.0.0.1:{}", cluster.server.port())]);
}

#[tokio::test]
async fn scaling_changes_the_hosts_online_and_copies_nothing() {
    let cluster = Cluster::start().await;
    let client = with_sales(&cluster).await;
    client.run("BEGIN; DECLARE open CURSOR FOR SELECT id FROM sales; FETCH 10 FROM open").await;
    let (files, other) = (cluster.shared_files(), cluster.server.connect().await);
    for (objective, nodes, hosts) in [("DW100c", 1, 1), ("DW1000c", 2, 2), ("DW5000c", 10, 3)] {
        cluster.scale("warehouse", objective).await;
        let listed = "FROM sys.dm_pdw_nodes WHERE type = 'COMPUTE'";
        assert_eq!(other.value(&format!("SELECT count(*) {listed}")).await, nodes.to_string());
        let used = hosts_in_use(&other).await;
        assert_eq!(used.len(), hosts);
        assert_eq!(used, other.rows(&format!("SELECT DISTINCT address {listed} ORDER BY 1")).await);
    }
    assert_eq!(client.run("MOVE ALL IN open").await.count, 329_990);
    assert_eq!(cluster.shared_files(), files);
}

#[tokio::test]
async fn nodes_read_the_snapshot_with_the_settings_and_the_row_filters() {
    let cluster = Cluster::start().await;
    let (client, other) = (with_sales(&cluster).await, cluster.server.connect().await);
    client.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM sales").await;
    other.run("BEGIN; DELETE FROM sales WHERE id > 2; INSERT INTO sales VALUES (0, 5, 'z')").await;
    assert_eq!(totals(&other, "sales").await, "3 3 8 z");
    other.run("COMMIT").await;
    assert_eq!(totals(&client, "sales").await, SALES_TOTALS);

    client.run("COMMIT; SET TimeZone = 'Asia/Tokyo'").await;
    let local = "SELECT max(to_timestamp(id)::text), bool_and(now() + id * interval '0' = now()) FROM sales";
    assert_eq!(client.value(local).await, "1970-01-01 09:00:02+09 t");
    assert_eq!(client.error_code("SELECT sum(1 / id) FROM sales").await, "22012");
}

#[tokio::test]
async fn cancelling_stops_the_nodes() {
    let cluster = Cluster::start().await;
    let (client, observer) = (with_sales(&cluster).await, cluster.server.connect().await);
    let endless =
        "SELECT count(*) FROM sales a, sales b WHERE a.id + b.id < 0 OPTION (LABEL = 'endless')";
    let is_busy = async |node: &threescore_tests::Node| {
        let before = node.processor_ticks();
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        (node.processor_ticks() > before + 2).to_string()
    };
    let cancel = async {
        eventually("true", async || is_busy(&cluster.nodes[1]).await).await;
        let running = "sys.dm_pdw_sql_requests WHERE status = 'Running'";
        assert_eq!(logged(&observer, "endless", "address", running).await.len(), 3);
        client.cancel_token().cancel_query(cluster.server.tls()).await.unwrap();
    };
    assert_eq!(tokio::join!(client.error_code(endless), cancel).0, "57014");
    for node in &cluster.nodes {
        eventually("false", async || is_busy(node).await).await;
    }
}
