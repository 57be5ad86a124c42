//! Whatever writers do, an answer from a materialized view or the cache is that of the base tables.

use std::cell::Cell;

use bytes::Bytes;
use futures::SinkExt;
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use threescore_tests::{Client, Server, describe, eventually};

const TABLES: &str = "
    CREATE TABLE sale (shop int, item int, qty int, price numeric(8, 2), weight float8, wait interval)
        WITH (DISTRIBUTION = HASH(item));
    CREATE TABLE shop (shop int, city text, size int) WITH (HEAP);
    INSERT INTO shop SELECT g, 'city ' || g % 3, g FROM generate_series(0, 4) AS g";

/// Each view's name and query.
const VIEWS: &[(&str, &str)] = &[
    (
        "by_item",
        "SELECT shop, item, count(*) AS n, sum(qty) AS qty, avg(price) AS price FROM sale GROUP BY shop, item",
    ),
    (
        "extremes",
        "SELECT item, min(qty) AS low, max(price) AS high, bool_and(qty > 2) AS all_large FROM sale GROUP BY item",
    ),
    (
        "spreads",
        "SELECT qty % 2 AS odd, var_samp(price) AS v, stddev(qty) AS s, round(var_pop(weight)::numeric, 6) AS w FROM sale GROUP BY qty % 2",
    ),
    (
        "floats",
        "SELECT weight, sum(weight) AS total, avg(weight::real) AS mean, avg(wait) AS wait FROM sale GROUP BY weight",
    ),
    (
        "dear",
        "SELECT sum(nullif(qty + 1, 3) * price) AS total, count(*) FILTER (WHERE qty > 5) AS large FROM sale WHERE price BETWEEN 20 AND 80",
    ),
    (
        "by_city",
        "SELECT city, s.shop, sum(qty * size) AS total, max(qty) AS most FROM sale s JOIN shop h ON h.shop = s.shop GROUP BY city, s.shop",
    ),
    ("pairs", "SELECT size, count(*) AS n FROM sale, shop WHERE item = size GROUP BY size"),
];

/// Queries of the base tables, each with the view that serves it, if any does.
const QUERIES: &[(&str, Option<&str>)] = &[
    ("SELECT shop, avg(qty), sum(price), count(price) FROM sale GROUP BY shop", Some("by_item")),
    ("SELECT count(*), sum(qty) FROM sale WHERE shop = 2 AND item IN (1, 2, 3)", Some("by_item")),
    ("SELECT count(*), sum(qty) FROM sale WHERE shop = 99", Some("by_item")),
    ("SELECT shop + item, count(*) FROM sale GROUP BY 1 HAVING sum(qty) > 9", Some("by_item")),
    ("SELECT shop, count(DISTINCT item), max(item) FROM sale GROUP BY shop", Some("by_item")),
    (
        "SELECT a, sum(b) FROM (SELECT shop AS a, qty AS b FROM sale) AS s GROUP BY a",
        Some("by_item"),
    ),
    ("SELECT size, (SELECT sum(qty) FROM sale WHERE item = size) FROM shop", Some("by_item")),
    ("SELECT min(qty), max(price) FROM sale WHERE item > 1", Some("extremes")),
    ("SELECT var_samp(price), stddev(qty) FROM sale", Some("spreads")),
    ("SELECT sum(weight) FROM sale WHERE weight > 0", Some("floats")),
    (
        "SELECT sum(nullif(qty + 1, 3) * price) FROM sale WHERE price BETWEEN 20 AND 80",
        Some("dear"),
    ),
    (
        "SELECT h.shop, max(qty) FROM shop h, sale s WHERE s.shop = h.shop GROUP BY 1",
        Some("by_city"),
    ),
    (
        "SELECT sum(qty * size) FROM sale JOIN shop USING (shop) WHERE city <> 'city 1'",
        Some("by_city"),
    ),
    ("SELECT shop, sum(qty) FROM sale WHERE qty > 3 GROUP BY shop", None),
    ("SELECT sum(nullif(qty + 1, 3) * price) FROM sale WHERE price BETWEEN 20 AND 81", None),
    ("SELECT shop, min(qty) FROM sale GROUP BY shop", None),
    ("SELECT sum(shop) FROM sale", None),
    ("SELECT city, max(qty) FROM shop LEFT JOIN sale USING (shop) GROUP BY city", None),
];

/// A view serves these only once it is much smaller than its table.
const JOINED_QUERIES: &[&str] = &[
    "SELECT shop, item, sum(qty), count(*) FROM sale GROUP BY ROLLUP (shop, item)",
    "SELECT city, count(*), avg(price) FROM sale JOIN shop ON size > item GROUP BY city",
];

async fn create_views(client: &Client) {
    for (name, query) in VIEWS {
        client
            .run(&format!(
                "CREATE MATERIALIZED VIEW {name} WITH (DISTRIBUTION = ROUND_ROBIN) AS {query}"
            ))
            .await;
    }
}

fn maybe(random: &mut StdRng, values: u32) -> String {
    if random.random_bool(0.1) { "NULL".into() } else { random.random_range(0..values).to_string() }
}

/// Weights are quarters, so that their sums do not depend on the order of adding.
fn sale(random: &mut StdRng) -> String {
    let [shop, item, qty, cents, weight, wait] =
        [5, 5, 10, 10_000, 6, 100].map(|it| maybe(random, it));
    format!(
        "({shop}, {item}, {qty}, {cents}::int / 100.0, {weight}::int / 4.0, {wait}::int * interval '1 minute')"
    )
}

fn change(random: &mut StdRng) -> String {
    let (key, value) = (random.random_range(0..5), maybe(random, 5));
    match random.random_range(0..10) {
        0..=3 => format!("INSERT INTO sale VALUES {}", [(); 6].map(|()| sale(random)).join(", ")),
        4 => format!("DELETE FROM sale WHERE item = {key} AND qty > {}", random.random_range(0..9)),
        5 => {
            format!("UPDATE sale SET shop = {value}, qty = qty + 1 WHERE item = {key} AND qty < 5")
        }
        6 => format!("UPDATE sale SET price = price / 2, weight = -weight WHERE shop = {key}"),
        7 => format!("INSERT INTO shop VALUES ({value}, 'city {key}', {key})"),
        8 => format!("UPDATE shop SET city = 'city {value}', size = {value} WHERE shop = {key}"),
        _ => format!("DELETE FROM shop WHERE shop = {key} AND size <> {key}"),
    }
}

async fn sorted(client: &Client, query: &str) -> Vec<String> {
    let mut rows = client.rows(query).await;
    // A group of floats may be shown by either of its zeros.
    rows.iter_mut()
        .for_each(|row| *row = format!(" {row} ").replace(" -0 ", " 0 ").replace(" -0 ", " 0 "));
    rows.sort();
    rows
}

/// Within one snapshot, compares the query, and its repeat, with the same query run as written.
async fn check(client: &Client, query: &str, occasion: &str) {
    let answers = [sorted(client, query).await, sorted(client, query).await];
    client.run("SET threescore.optimizer = off; SET RESULT_SET_CACHING OFF").await;
    let computed = sorted(client, query).await;
    client.run("RESET threescore.optimizer; SET RESULT_SET_CACHING ON").await;
    assert_eq!(answers, [computed.clone(), computed], "{query}\n{occasion}");
}

fn all_queries() -> Vec<String> {
    let views = VIEWS.iter().map(|(name, _)| format!("SELECT * FROM {name}"));
    let queries = QUERIES.iter().map(|it| it.0).chain(JOINED_QUERIES.iter().copied());
    views.chain(queries.map(String::from)).collect()
}

async fn view_used(client: &Client, query: &str) -> Option<&'static str> {
    let plan = client.value(&format!("EXPLAIN {query}")).await;
    let used = VIEWS.iter().map(|it| it.0).find(|name| plan.contains(&format!("Scan on {name}")));
    assert_eq!(used.is_none(), plan.contains("Scan on sale"), "{plan}");
    used
}

async fn loaded(rows: usize) -> (Server, Client) {
    let server = Server::start();
    let (client, mut random) = (server.connect().await, StdRng::seed_from_u64(1));
    let sales: Vec<_> = (0..rows).map(|_| sale(&mut random)).collect();
    client.run(&format!("{TABLES}; INSERT INTO sale VALUES {}", sales.join(", "))).await;
    create_views(&client).await;
    (server, client)
}

#[tokio::test]
async fn views_serve_the_queries_that_they_hold_enough_for() {
    let (_server, client) = loaded(200).await;
    for (name, _) in VIEWS {
        assert!(view_used(&client, &format!("SELECT * FROM {name}")).await.is_some(), "{name}");
    }
    for (query, view) in QUERIES {
        assert_eq!(view_used(&client, query).await, *view, "{query}");
    }
    for query in JOINED_QUERIES {
        assert_eq!(view_used(&client, query).await, Some("by_item"), "{query}");
    }
    for query in all_queries() {
        check(&client, &query, "as built").await;
    }
    client.run("ALTER MATERIALIZED VIEW by_item DISABLE").await;
    assert_eq!(view_used(&client, "SELECT * FROM by_item").await, None);
}

#[tokio::test]
async fn views_equal_their_queries_after_each_change() {
    let (mut server, client) = loaded(60).await;
    let (mut random, queries) = (StdRng::seed_from_u64(2), all_queries());
    for round in 0..30 {
        let changes = [(); 2].map(|()| change(&mut random)).join(";\n");
        client.run(&format!("BEGIN; {changes}")).await;
        for query in queries.iter().skip(round % 3).step_by(3) {
            check(&client, query, &changes).await;
        }
        client.run(if round % 5 == 4 { "ROLLBACK" } else { "COMMIT" }).await;
    }
    let copy = client.copy_in("COPY sale (shop, item, qty) FROM STDIN").await.unwrap();
    let mut copy = Box::pin(copy);
    copy.send(Bytes::from("1\t2\t3\n4\t4\t99\n")).await.unwrap();
    copy.as_mut().finish().await.unwrap();
    server.kill();
    server.restart();
    let client = server.connect().await;
    for query in &queries {
        check(&client, query, "after COPY and a crash").await;
    }
}

#[tokio::test]
async fn under_concurrent_writers_cached_and_rewritten_answers_equal_computed_ones() {
    let (server, client) = loaded(60).await;
    client.run("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON").await;
    let (queries, writing) = (all_queries(), Cell::new(true));
    let writer = async |seed: u64| {
        let (client, mut random) = (server.connect().await, StdRng::seed_from_u64(seed));
        let isolation = if seed.is_multiple_of(3) { "REPEATABLE READ" } else { "READ COMMITTED" };
        for _ in 0..15 {
            client.run(&format!("BEGIN ISOLATION LEVEL {isolation}; SELECT 1")).await;
            let changes = [(); 2].map(|()| change(&mut random)).join(";\n");
            if let Err(error) = client.ask(&changes).await {
                let error = describe(&error);
                assert!(
                    seed.is_multiple_of(3) && error.starts_with("(40001)"),
                    "{changes}\n{error}"
                );
            }
            client.run(if random.random_bool(0.8) { "COMMIT" } else { "ROLLBACK" }).await;
        }
    };
    let reader = async |seed: u64| {
        let (client, mut random) = (server.connect().await, StdRng::seed_from_u64(seed));
        while writing.get() {
            client.run("BEGIN ISOLATION LEVEL REPEATABLE READ").await;
            check(&client, &queries[random.random_range(0..queries.len())], "amid writers").await;
            client.run("COMMIT").await;
        }
    };
    let writers = async {
        join_all((1..=4).map(writer)).await;
        writing.set(false);
    };
    tokio::join!(writers, reader(5), reader(6));
    for query in &queries {
        check(&client, query, "after the writers").await;
    }
    let hits = "SELECT count(*) > 0 FROM sys.dm_pdw_exec_requests WHERE result_cache_hit = 1";
    assert_eq!(client.value(hits).await, "t");
}

#[tokio::test]
async fn writers_under_a_view_of_one_table_do_not_wait_for_each_other() {
    let (server, first) = loaded(60).await;
    first.run("DROP VIEW by_city, pairs").await;
    let second = server.connect().await;
    second.run("SET lock_timeout = '10s'").await;
    first.run("BEGIN; INSERT INTO sale VALUES (1, 1, -5, 1, 1, NULL)").await;
    second
        .run("INSERT INTO sale VALUES (1, 1, -3, 1, 1, NULL); DELETE FROM sale WHERE qty < 2")
        .await;
    first.run("COMMIT").await;
    assert_eq!(second.value("SELECT low FROM extremes WHERE item = 1").await, "-5");
    check(&second, "SELECT * FROM spreads", "after both").await;
}

#[tokio::test]
async fn an_old_snapshot_cannot_write_past_a_view() {
    let server = Server::start();
    let (old, client) = (server.connect().await, server.connect().await);
    client.run(TABLES).await;
    let (begin, insert) =
        ("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1", "INSERT INTO sale VALUES (77, 77)");
    old.run(begin).await;
    create_views(&client).await;
    assert_eq!(old.error_code(insert).await, "40001");
    old.run("ROLLBACK").await;
    // This adds nothing to any view, until the other row meets it.
    old.run(begin).await;
    client.run("INSERT INTO shop VALUES (77, 'far', 77)").await;
    assert_eq!(old.error_code(insert).await, "40001");
}

#[tokio::test]
async fn tracking_rows_are_folded_on_request_and_in_the_background() {
    let server = Server::start();
    let client = server.connect().await;
    let script = "
        CREATE TABLE t AS SELECT generate_series(1, 50) AS k;
        CREATE MATERIALIZED VIEW v WITH (DISTRIBUTION = HASH(k)) AS SELECT k, count(*) AS n FROM t GROUP BY k;
        INSERT INTO t SELECT generate_series(1, 25)";
    client.run(script).await;
    let overhead = async || {
        let row = client.value("DBCC PDW_SHOWMATERIALIZEDVIEWOVERHEAD ('dbo.v')").await;
        row.split_once(' ').unwrap().1.to_owned()
    };
    assert_eq!(overhead().await, "50 75 1.5");
    client.run("ALTER MATERIALIZED VIEW v REBUILD").await;
    assert_eq!(overhead().await, "50 50 1");
    client.run(&"INSERT INTO t SELECT generate_series(1, 50);".repeat(4)).await;
    eventually("50 50 1", async || overhead().await).await;
    assert_eq!(client.value("SELECT sum(n), max(n) FROM v").await, "275 6");
}
