//! A statement that would take more than the server has fails, and nothing else does.

use threescore_tests::Server;

const LIMIT_KIB: u64 = 512 << 10;

const GREEDY: &[&str] = &[
    "SELECT repeat('x', 200000000)",
    "SELECT cardinality(string_to_array(repeat(',', 12000000), ','))",
    "SELECT max(repeat(n::text, 100000)) FROM generate_series(1, 100000) n",
    "SELECT array_agg(a.words || b.words) FROM t a, t b",
    "SELECT count(*) FROM (SELECT a.words || b.words AS w FROM t a, t b) x,
        (SELECT b.words || a.words AS w FROM t a, t b) y WHERE x.w < y.w",
    "INSERT INTO sink SELECT a.words || b.words FROM t a, t b RETURNING *",
];

#[tokio::test]
async fn a_greedy_statement_fails_alone() {
    let server = Server::with_config("memory.limit = '512MiB'");
    let (greedy, modest) = (server.connect().await, server.connect().await);
    greedy
        .run("CREATE TABLE t AS SELECT lpad(n::text, 500, 'ab') AS words FROM generate_series(1, 5000) n;
            CREATE TABLE sink (words text)")
        .await;
    for sql in GREEDY {
        let carry_on = async {
            loop {
                assert_eq!(modest.value("SELECT count(DISTINCT words) FROM t").await, "5000");
            }
        };
        tokio::select! {
            code = greedy.error_code(sql) => assert_eq!(code, "53200", "{sql}"),
            () = carry_on => {}
        }
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process_id())).unwrap();
    let kibibytes = |field: &str| -> u64 {
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    };
    // Without the code, which is large in a debug build.
    let peak = kibibytes("VmHWM:") - kibibytes("RssFile:");
    assert!(peak < LIMIT_KIB * 5 / 4, "the peak was {peak} KiB");
}
