//! Statistics of large tables, the estimates that they lead to, and their refresh.

use threescore_tests::{Client, Server, eventually};
use tokio_postgres::SimpleQueryMessage;

/// A row of DBCC SHOW_STATISTICS or the like, as numbers. What is not one is NaN.
async fn numbers(client: &Client, sql: &str) -> Vec<Vec<f64>> {
    let number =
        |it: &Option<String>| it.as_ref().and_then(|it| it.parse().ok()).unwrap_or(f64::NAN);
    client.run(sql).await.rows.iter().map(|row| row.iter().map(number).collect()).collect()
}

/// The rows and the rows sampled.
async fn header(client: &Client, target: &str) -> (f64, f64) {
    let rows = numbers(client, &format!("DBCC SHOW_STATISTICS ({target}) WITH STAT_HEADER")).await;
    (rows[0][2], rows[0][3])
}

async fn estimate(client: &Client, query: &str) -> f64 {
    let plan = client.rows(&format!("EXPLAIN {query}")).await;
    let (_, rest) = plan[0].split_once("(rows=").expect("a plan begins with its estimate");
    rest.trim_end_matches(')').parse().expect("an estimate is a number")
}

/// The greater of the estimate over the truth and its inverse.
async fn error(client: &Client, query: &str) -> f64 {
    let actual: f64 =
        client.value(&format!("SELECT count(*) FROM ({query}) AS q")).await.parse().unwrap();
    let ratio = estimate(client, query).await / actual;
    ratio.max(ratio.recip())
}

/// `lopsided` is 0 in half the rows and rare otherwise; `city` decides `country`.
const FACTS: &str = "
    CREATE TABLE facts AS
    SELECT g AS id, CASE WHEN g % 2 = 0 THEN 0 ELSE g % 5000 END AS lopsided,
        (g % 1000) * (g % 1000) AS squared, g % 100 AS city, g % 100 / 5 AS country,
        CASE WHEN g % 50 = 0 THEN 'rare' ELSE 'usual' END AS kind,
        date '2020-01-01' + g / 200 AS day
    FROM generate_series(1, 120000) AS g";

#[tokio::test]
async fn a_large_table_is_sampled_at_the_rate_asked_for() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(FACTS).await;
    for (command, percent) in [
        ("CREATE STATISTICS s ON facts (lopsided)", 20.0),
        ("UPDATE STATISTICS facts WITH SAMPLE 5 PERCENT", 5.0),
        ("UPDATE STATISTICS facts (s) WITH RESAMPLE", 5.0),
        ("UPDATE STATISTICS facts s WITH FULLSCAN", 100.0),
        ("ANALYZE facts", 20.0),
    ] {
        client.run(command).await;
        let (rows, sampled) = header(&client, "facts, s").await;
        assert_eq!(rows, 120_000.0);
        assert!((sampled / 1200.0 - percent).abs() < 0.5, "{command} read {sampled} rows");
        let steps = numbers(&client, "DBCC SHOW_STATISTICS (facts, s) WITH HISTOGRAM").await;
        assert_eq!(steps.len(), 200);
        assert!(steps.is_sorted_by(|a, b| a[0] < b[0]));
        assert!((steps.iter().map(|step| step[1] + step[2]).sum::<f64>() - rows).abs() < 1.0);
        assert!(
            steps[0][0] == 0.0 && (steps[0][2] / 60_000.0 - 1.0).abs() < 0.05,
            "{:?}",
            steps[0]
        );
    }
}

#[tokio::test]
async fn a_full_scan_counts_every_step_exactly() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(FACTS).await;
    client.run("CREATE STATISTICS s ON facts (squared, kind) WITH FULLSCAN").await;
    let mut previous = -1.0;
    for step in numbers(&client, "DBCC SHOW_STATISTICS (facts, s) WITH HISTOGRAM").await {
        let between =
            (0..1000).map(|n| f64::from(n * n)).filter(|it| previous < *it && *it < step[0]);
        let values = between.count() as f64;
        let average = if values > 0.0 { 120.0 } else { 1.0 };
        assert_eq!(step[1..], [values * 120.0, 120.0, values, average]);
        previous = step[0];
    }
    assert_eq!(previous, 999.0 * 999.0);
    let densities = client.rows("DBCC SHOW_STATISTICS (facts, s) WITH DENSITY_VECTOR").await;
    assert_eq!(densities, ["0.001 4 squared", "0.001 8.98 squared, kind"]);
}

#[tokio::test]
async fn all_three_parts_are_shown_unless_some_are_named() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t AS SELECT generate_series(1, 9) AS n; CREATE STATISTICS s ON t (n) WHERE n > 5").await;
    let first_columns = async |options: &str| {
        let messages = client.simple_query(&format!("DBCC SHOW_STATISTICS (t, s) {options}")).await;
        let names = messages.unwrap().into_iter().filter_map(|message| match message {
            SimpleQueryMessage::RowDescription(columns) => Some(columns[0].name().to_owned()),
            _ => None,
        });
        names.collect::<Vec<_>>()
    };
    assert_eq!(first_columns("").await, ["name", "all density", "range_hi_key"]);
    assert_eq!(first_columns("WITH HISTOGRAM, STAT_HEADER").await, ["name", "range_hi_key"]);
    let header = client.value("DBCC SHOW_STATISTICS (t, s) WITH STAT_HEADER").await;
    assert!(header.starts_with("s 2") && header.ends_with(" 4 4 4 0 4 NO n > 5 9"), "{header}");
    let steps = client.query("DBCC SHOW_STATISTICS (t, s) WITH HISTOGRAM", &[]).await.unwrap();
    assert_eq!((steps[0].get(0), steps[0].get(2), steps[0].get(3)), (6_i32, 1_f32, 0_i64));
}

#[tokio::test]
async fn objects_correct_the_estimates_that_formulas_get_wrong() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("ALTER DATABASE CURRENT SET AUTO_CREATE_STATISTICS OFF").await;
    client.run(FACTS).await;
    for (object, query) in [
        ("(lopsided)", "* FROM facts WHERE lopsided = 0"),
        ("(squared)", "* FROM facts WHERE squared BETWEEN 0 AND 10000"),
        ("(kind)", "* FROM facts WHERE kind IN ('rare', 'absent')"),
        ("(city, country)", "* FROM facts WHERE country = 3 AND city = 17"),
        ("(country, city)", "country, city FROM facts GROUP BY 1, 2"),
        ("(city) WHERE kind = 'rare'", "* FROM facts WHERE kind = 'rare' AND city < 10"),
    ] {
        let query = format!("SELECT {query}");
        assert!(error(&client, &query).await > 4.0, "{query} needs no statistics");
        client.run(&format!("CREATE STATISTICS s ON facts {object}")).await;
        let error = error(&client, &query).await;
        assert!(error < 1.3, "{query} is off by {error}");
        client.run("DROP STATISTICS facts.s").await;
    }
    let outside = "SELECT * FROM facts WHERE kind = 'usual' AND city < 10";
    let unaided = estimate(&client, outside).await;
    client.run("CREATE STATISTICS s ON facts (city) WHERE kind = 'rare'").await;
    assert_eq!(estimate(&client, outside).await, unaided);
}

#[tokio::test]
async fn a_frequent_value_decides_the_hashed_side_and_the_use_of_an_index() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(FACTS).await;
    client.run("CREATE INDEX by_lopsided ON facts (lopsided)").await;
    client.run("CREATE TABLE few AS SELECT generate_series(1, 2000) AS id").await;
    let plan = async |value: u32| {
        let query =
            format!("EXPLAIN SELECT * FROM facts JOIN few USING (id) WHERE lopsided = {value}");
        client.rows(&query).await
    };
    let hashed =
        |plan: &[String]| plan.iter().skip_while(|it| !it.contains("Move")).nth(1).cloned();
    let (rare, frequent) = (plan(7).await, plan(0).await);
    assert!(hashed(&rare).is_some_and(|it| it.contains("facts")), "{rare:#?}");
    assert!(hashed(&frequent).is_some_and(|it| it.contains("few")), "{frequent:#?}");
    assert!(rare.concat().contains("by_lopsided"), "{rare:#?}");
    assert!(!frequent.concat().contains("by_lopsided"), "{frequent:#?}");
}

#[tokio::test]
async fn dates_newer_than_the_histogram_are_expected() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(FACTS).await;
    client.run("CREATE STATISTICS s ON facts (day) WITH FULLSCAN").await;
    let load = "INSERT INTO facts (day) SELECT date '2022-01-01' + g % 10 FROM generate_series(1, 5000) AS g";
    client.run(load).await;
    assert_eq!(header(&client, "facts, s").await.0, 120_000.0);
    for condition in [">= '2021-09-01'", "= '2022-01-10'", "> '2021-08-01'"] {
        let error = error(&client, &format!("SELECT * FROM facts WHERE day {condition}")).await;
        assert!(error < 3.0, "day {condition} is off by {error}");
    }
}

#[tokio::test]
async fn objects_outlive_a_restart_and_follow_substantial_change() {
    let mut server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t AS SELECT generate_series(1, 2000) AS n, 0 AS m; CREATE STATISTICS s ON t (m)").await;
    client.run("SELECT * FROM t WHERE n = 1").await;
    client.run("ALTER DATABASE CURRENT SET AUTO_CREATE_STATISTICS OFF").await;
    server.stop();
    server.restart();
    let client = server.connect().await;
    assert_eq!(header(&client, "t, n").await, (2000.0, 2000.0));
    let switch = "SELECT is_auto_create_stats_on FROM sys.databases WHERE name = DB_NAME()";
    assert_eq!(client.value(switch).await, "0");

    client.run("UPDATE t SET m = 1").await;
    let histogram = "DBCC SHOW_STATISTICS (t, s) WITH HISTOGRAM";
    eventually("1 0 2000 0 1", async || client.value(histogram).await).await;
    client.run("DELETE FROM t WHERE n > 1000").await;
    eventually("1000", async || header(&client, "t, n").await.0.to_string()).await;
}
