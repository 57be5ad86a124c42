//! Compute nodes. `sql::on_three_nodes` and `differential` check their answers, and `lake/` their use
//! of S3 and Azure.

mod failures;
mod placement;
mod storage;
mod trust;

use threescore_tests::{Client, Cluster, eventually};

/// Enough for each of three nodes to write a file.
const SALES: &str = "
    CREATE TABLE sales WITH (DISTRIBUTION = HASH(id)) AS
    SELECT n AS id, n % 1000 AS shop, 'note number ' || n AS note FROM generate_series(1, 330000) n";
const TOTALS: &str = "count(*), sum(id), sum(shop), max(note)";
const SALES_TOTALS: &str = "330000 54450165000 164835000 note number 99999";

async fn with_sales(cluster: &Cluster) -> Client {
    let client = cluster.server.connect().await;
    client.run(SALES).await;
    client
}

async fn totals(client: &Client, table: &str) -> String {
    client.value(&format!("SELECT {TOTALS} FROM {table}")).await
}

/// Columns of a view's rows for the latest request that has this label.
async fn logged(client: &Client, label: &str, columns: &str, rest: &str) -> Vec<String> {
    let latest = format!(
        "SELECT TOP 1 request_id FROM sys.dm_pdw_exec_requests WHERE label = '{label}' ORDER BY submit_time DESC"
    );
    let (from, condition) = rest.split_once(" WHERE ").unwrap_or((rest, "true"));
    let sql = format!("SELECT {columns} FROM {from} WHERE request_id = ({latest}) AND {condition}");
    let mut rows = client.rows(&sql).await;
    rows.sort();
    rows
}

/// The processes that run a query of all the sales.
async fn hosts_in_use(client: &Client) -> Vec<String> {
    let sql = format!("SELECT {TOTALS} FROM sales OPTION (LABEL = 'probe')");
    assert_eq!(client.value(&sql).await, SALES_TOTALS);
    logged(client, "probe", "address", "sys.dm_pdw_sql_requests").await
}

fn addresses(cluster: &Cluster, nodes: &[usize]) -> Vec<String> {
    let mut addresses: Vec<_> = nodes.iter().map(|it| cluster.nodes[*it].address()).collect();
    addresses.sort();
    addresses
}

async fn wait_until_up(client: &Client, count: usize) {
    let sql = "SELECT count(*) FROM sys.dm_pdw_compute_processes WHERE status = 'Up'";
    eventually(&count.to_string(), async || client.value(sql).await).await;
}
