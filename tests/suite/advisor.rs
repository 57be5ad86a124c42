//! Each kind of advice appears for its cause, runs as it is given, and is then gone.

use threescore_tests::{Client, Server};

/// Each as its kind and its table.
async fn advice(client: &Client) -> Vec<String> {
    client
        .rows("SELECT kind, table_name FROM sys.recommendations WHERE reason <> '' ORDER BY 1, 2")
        .await
}

/// Gives the commands that it ran.
async fn follow_advice(client: &Client) -> Vec<String> {
    let commands =
        client.rows("SELECT command FROM sys.recommendations ORDER BY kind, table_name").await;
    for command in &commands {
        client.run(command).await;
    }
    assert_eq!(advice(client).await, [""; 0]);
    commands
}

async fn started(script: &str) -> (Server, Client) {
    let server = Server::start();
    let client = server.connect().await;
    client.run(script).await;
    (server, client)
}

#[tokio::test]
async fn joins_lead_to_keys_and_to_replication() {
    let script = "
        CREATE TABLE lines AS SELECT g / 2 AS invoice, g % 20 AS shop, g AS id FROM generate_series(1, 40000) AS g;
        CREATE TABLE invoices AS SELECT generate_series(1, 20000) AS invoice;
        CREATE TABLE shops AS SELECT generate_series(1, 20) AS shop;
        CREATE TABLE unread AS SELECT 1 AS n";
    let (_server, client) = started(script).await;
    assert_eq!(advice(&client).await, [""; 0]);
    let query = "SELECT max(id) FROM lines JOIN invoices USING (invoice) JOIN shops USING (shop)";
    let answer = client.value(query).await;
    let expected = [
        "ALTER TABLE public.invoices SET (DISTRIBUTION = HASH(invoice))",
        "ALTER TABLE public.lines SET (DISTRIBUTION = HASH(invoice))",
        "ALTER TABLE public.shops SET (DISTRIBUTION = REPLICATE)",
    ];
    assert_eq!(follow_advice(&client).await, expected);
    assert_eq!(client.value(query).await, answer);
    let plan = client.value(&format!("EXPLAIN {query}")).await;
    assert!(!plan.contains("Move"), "{plan}");
}

#[tokio::test]
async fn skew_and_small_partitions_are_seen_without_any_query() {
    let boundaries: Vec<_> = (1..40).map(|day| format!("'{}'", 100 * day)).collect();
    let script = format!(
        "CREATE TABLE \"Lop sided\" WITH (DISTRIBUTION = HASH(k)) AS
             SELECT least(g, 15000) AS k FROM generate_series(1, 20000) AS g;
         CREATE TABLE even WITH (DISTRIBUTION = HASH(k)) AS SELECT generate_series(1, 20000) AS k;
         CREATE TABLE sliced WITH (PARTITION (k RANGE RIGHT FOR VALUES ({}))) AS
             SELECT g % 4000 AS k FROM generate_series(1, 20000) AS g",
        boundaries.join(", ")
    );
    let (_server, client) = started(&script).await;
    assert_eq!(advice(&client).await, ["PARTITIONS sliced", "SKEW Lop sided"]);
    follow_advice(&client).await;
    let partitions =
        "SELECT count(*), sum(rows) FROM sys.partitions WHERE object_id = OBJECT_ID('sliced')";
    assert_eq!(client.value(partitions).await, "10 20000");
}

#[tokio::test]
async fn narrow_filters_lead_to_an_order_unless_the_rows_have_it() {
    let mut script = "CREATE TABLE t (arrival int, scattered int)".to_owned();
    for load in 0..4 {
        script += &format!(
            "; INSERT INTO t SELECT {load} * 200000 + g, g % 1000 FROM generate_series(1, 102400) AS g"
        );
    }
    let (_server, client) = started(&script).await;
    for value in 1..=3 {
        client
            .run(&format!(
                "SELECT * FROM t WHERE scattered = {value}; SELECT * FROM t WHERE arrival = {value}"
            ))
            .await;
    }
    let orders = "SELECT count(*) FROM sys.recommendations WHERE kind = 'ORDER'";
    assert_eq!(client.value(orders).await, "1");
    // The order would scatter the key that more queries join on.
    for _ in 0..4 {
        client.run("SELECT count(*) FROM t a JOIN t b USING (arrival)").await;
    }
    assert_eq!(client.value(orders).await, "0");
    client.run("SELECT * FROM t WHERE scattered = 4").await;
    let commands = follow_advice(&client).await;
    assert!(commands.iter().any(|it| it.contains("ORDER (scattered)")), "{commands:?}");
}

const SALES: &str = "
    CREATE TABLE sale AS
    SELECT g % 5 AS shop, g % 7 AS day, (g % 100)::numeric(6, 2) AS price, 'kind ' || g % 3 AS kind
    FROM generate_series(1, 20000) AS g";

#[tokio::test]
async fn a_repeated_aggregate_leads_to_a_view_that_serves_other_constants_too() {
    let (_server, client) = started(SALES).await;
    let query = |day: u32| {
        format!(
            "SELECT shop, sum(price * (1 - 0.05)) FROM sale WHERE day = {day} GROUP BY shop ORDER BY 1"
        )
    };
    let answer = client.value(&query(0)).await;
    client.run(&query(1)).await;
    assert_eq!(advice(&client).await, [""; 0]);
    client.run(&query(2)).await;
    assert_eq!(advice(&client).await, ["MATERIALIZED_VIEW sale"]);
    follow_advice(&client).await;
    let plan = client.value(&format!("EXPLAIN {}", query(6))).await;
    assert!(plan.contains("Scan on sale_summary_"), "{plan}");
    assert_eq!(client.value(&query(0)).await, answer);
}

#[tokio::test]
async fn explain_recommends_a_view_and_lists_the_moves_without_running_anything() {
    let (_server, client) =
        started(&format!("{SALES}; CREATE TABLE shop AS SELECT 1 AS shop, 'oslo' AS city")).await;
    let query = "SELECT city, avg(price), count(*) FROM sale JOIN shop USING (shop) WHERE kind < 'kind 2' GROUP BY city";
    let xml = client.value(&format!("EXPLAIN WITH_RECOMMENDATIONS {query}")).await;
    assert!(
        xml.starts_with("<dsql_query>") && xml.contains("kind &lt; 'kind 2' GROUP BY city</sql>"),
        "{xml}"
    );
    for expected in
        ["total_cost=\"2\" total_number_operations=\"3\"", "\"BROADCAST_MOVE\"", "\"RETURN\""]
    {
        assert!(xml.contains(expected), "{xml}");
    }
    let (_, rest) = xml.split_once("<materialized_view_candidate>").expect(&xml);
    client.run(rest.split_once('<').unwrap().0).await;
    let xml = client.value(&format!("EXPLAIN WITH_RECOMMENDATIONS {query}")).await;
    assert!(!xml.contains("CREATE") && !xml.contains("BROADCAST_MOVE"), "{xml}");

    let xml = client.value("EXPLAIN WITH_RECOMMENDATIONS DELETE FROM sale").await;
    assert!(xml.contains("operation_type=\"ON\""), "{xml}");
    assert_eq!(client.value("SELECT count(day) FROM sale").await, "20000");
}

#[tokio::test]
async fn reads_go_on_while_a_table_is_redistributed() {
    let (server, client) = started(SALES).await;
    let other = server.connect().await;
    client.run("BEGIN; ALTER TABLE sale SET (DISTRIBUTION = HASH(price))").await;
    other.run("SET lock_timeout = 20").await;
    assert_eq!(other.value("SELECT count(*) FROM sale").await, "20000");
    assert_eq!(other.error_code("INSERT INTO sale VALUES (1)").await, "55P03");
    client.run("COMMIT").await;
    assert_eq!(other.value("SELECT count(*) FROM sale WHERE price = 7").await, "200");
}
