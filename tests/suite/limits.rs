//! Generated statements: large ones are answered, and those past a limit are refused.

use threescore_tests::{Client, Server};

/// `start`, wrapped so many times.
fn nested(start: &str, depth: usize, wrap: impl Fn(&str) -> String) -> String {
    (0..depth).fold(start.to_owned(), |inner, _| wrap(&inner))
}

fn listed(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

/// So many WITH queries, each of which is `body` over the one before.
fn chained(count: usize, body: impl Fn(&str) -> String) -> String {
    let queries = listed(count, ", ", |n| format!("c{} AS ({})", n + 1, body(&format!("c{n}"))));
    format!("WITH c0 AS (SELECT x FROM t), {queries} SELECT max(x) FROM c{count}")
}

async fn connect_with_table(server: &Server) -> Client {
    let client = server.connect().await;
    client.run("CREATE TABLE t (x int); INSERT INTO t VALUES (1)").await;
    client
}

#[tokio::test]
async fn deep_statements_are_answered() {
    let server = Server::start();
    let client = connect_with_table(&server).await;
    let statements = [
        (format!("SELECT {} FROM t", listed(3900, " + ", |_| "x".into())), "3900"),
        (format!("SELECT {} FROM t", nested("x", 300, |inner| format!("nullif({inner}, 0)"))), "1"),
        (
            nested("SELECT x FROM t", 100, |it| {
                format!("SELECT x + x - x AS x FROM ({it}) s WHERE x > 0")
            }),
            "1",
        ),
        (nested("SELECT 1", 100, |it| format!("SELECT x FROM t WHERE x IN ({it})")), "1"),
        (chained(1000, |before| format!("SELECT x + 1 AS x FROM {before} WHERE x > 0")), "1001"),
        (chained(100, |it| format!("SELECT x FROM {it} a JOIN {it} b USING (x)")), "1"),
        (chained(500, |it| format!("SELECT DISTINCT x FROM {it} ORDER BY x LIMIT 5")), "1"),
    ];
    for (statement, answer) in statements {
        assert_eq!(client.value(&statement).await, answer);
    }
}

#[tokio::test]
async fn statements_past_a_limit_are_refused() {
    let server = Server::start();
    let client = connect_with_table(&server).await;
    let sums = |count| listed(count, ", ", |n| format!("x + {n}"));
    let statements = [
        (format!("SELECT '{}'", "a".repeat(33 << 20)), "54000"),
        (format!("SELECT {}1{}", "(".repeat(50_000), ")".repeat(50_000)), "54001"),
        (format!("SELECT {}", listed(50_000, " + ", |_| "1".into())), "54001"),
        (listed(5000, " UNION ALL ", |_| "SELECT 1".into()), "54001"),
        (format!("SELECT 1 FROM {}", listed(5000, ", ", |n| format!("t t{n}"))), "54001"),
        (chained(5000, |before| format!("SELECT x FROM {before}")), "54001"),
        (format!("SELECT {}", listed(6000, " OR ", |_| "EXISTS (SELECT FROM t)".into())), "54001"),
        (format!("SELECT {} FROM t", sums(1700)), "54011"),
        (format!("SELECT 1 FROM t ORDER BY {}", sums(1700)), "54011"),
        (format!("SELECT 1 FROM t GROUP BY {}", sums(1700)), "54011"),
        (format!("SELECT 1 FROM t GROUP BY CUBE ({})", sums(13)), "54011"),
        (format!("SELECT 1 FROM t GROUP BY CUBE ({0}), CUBE ({0})", sums(7)), "54001"),
        (
            nested("SELECT 1", 30, |inner| format!("SELECT s AS a, s AS b FROM ({inner}) s")),
            "54000",
        ),
        (format!("SELECT '1'::jsonb @? '{}$'", "- ".repeat(3000)), "54001"),
    ];
    for (statement, code) in statements {
        assert_eq!(client.error_code(&statement).await, code, "{}", &statement[..60]);
    }
}

#[tokio::test]
async fn views_that_double_are_refused_before_they_fill_memory() {
    let server = Server::start();
    let client = connect_with_table(&server).await;
    client.run("CREATE VIEW v0 AS SELECT x FROM t").await;
    let doubling =
        |n| format!("CREATE VIEW v{} AS SELECT x FROM v{n} a JOIN v{n} b USING (x)", n + 1);
    assert_eq!(client.error_code(&listed(40, "; ", doubling)).await, "54001");
}
