//! Generated queries must get PostgreSQL's answer: optimized or not, however tables are distributed.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `THREESCORE_SEED` | Chooses the data and the queries. One seed always makes the same ones |
//! | `THREESCORE_QUERIES` | How many queries to compare |
//! | `THREESCORE_BINARY` | The server to test, such as a release build |
//!
//! A query that PostgreSQL refuses or is slow on is not counted: which of two plans meets an error
//! is not defined. On failure the shortest differing queries are shown, with their data's script.

mod data;
mod expression;
mod generator;
mod query;

use std::path::Path;

use threescore_tests::{Answer, Client, Oracle, Server, describe};

use self::data::LAYOUTS;
use self::generator::Generator;

const DEFAULT_SEED: u64 = 60;
const DEFAULT_QUERIES: u64 = 500;
const QUERIES_PER_DATA_SET: u64 = 1000;
const DIFFERENCES_MAX: usize = 40;
const DIFFERENCES_SHOWN: usize = 8;
const ROWS_SHOWN: usize = 6;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is a number")))
}

#[tokio::test]
async fn generated_queries_get_the_answers_of_postgresql() {
    let seed = setting("THREESCORE_SEED", DEFAULT_SEED);
    let wanted = setting("THREESCORE_QUERIES", DEFAULT_QUERIES);
    let (oracle, server) = (Oracle::start(), Server::start());
    let rig = Rig::new(&oracle, &server).await;
    let mut generator = Generator::new(seed);
    let (mut generated, mut compared, mut differences) = (0, 0, Vec::new());
    while compared < wanted && differences.is_empty() {
        let rows = data::small_rows(&mut generator);
        rig.load(&rows).await;
        let end = wanted.min(compared + QUERIES_PER_DATA_SET);
        while compared < end && differences.len() < DIFFERENCES_MAX {
            let sql = generator.statement();
            generated += 1;
            assert!(
                generated < 2 * compared + 100,
                "PostgreSQL refuses most queries, such as {sql}"
            );
            if let Ok(expected) = rig.postgres.ask(&sql).await {
                compared += 1;
                differences
                    .extend(rig.difference(&sql, canonical(expected), compared as usize).await);
            }
        }
        if !differences.is_empty() {
            let script =
                Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("differential-{seed}.sql"));
            std::fs::write(&script, data::tables(None) + &rows).expect("a file for the data");
            eprintln!("The data is in {}", script.display());
        }
    }
    differences.sort_by_key(|(sql, _)| sql.len());
    for (sql, report) in differences.iter().take(DIFFERENCES_SHOWN) {
        eprintln!("{sql};\n{report}\n");
    }
    println!("seed {seed}: {compared} queries compared, of {generated} generated");
    assert_eq!(differences.len(), 0, "queries differ from PostgreSQL with THREESCORE_SEED={seed}");
}

/// The same tables in PostgreSQL, and in one schema of ours for each layout.
struct Rig {
    postgres: Client,
    optimized: Vec<Client>,
    unoptimized: Vec<Client>,
}

impl Rig {
    async fn new(oracle: &Oracle, server: &Server) -> Self {
        let postgres = oracle.new_database().await;
        postgres.run(&data::tables(None)).await;
        postgres.run("CREATE INDEX ON large (id); ANALYZE; SET statement_timeout = '500ms'").await;
        let (mut optimized, mut unoptimized) = (Vec::new(), Vec::new());
        for layout in &LAYOUTS {
            let enter = format!("SET search_path = {}; SET statement_timeout = '60s'", layout.name);
            let (on, off) = (server.connect().await, server.connect().await);
            on.run(&format!("CREATE SCHEMA {}; {enter}", layout.name)).await;
            on.run(&data::tables(Some(layout))).await;
            off.run(&format!("{enter}; SET threescore.optimizer = off")).await;
            optimized.push(on);
            unoptimized.push(off);
        }
        Self { postgres, optimized, unoptimized }
    }

    async fn load(&self, rows: &str) {
        for client in self.optimized.iter().chain([&self.postgres]) {
            client.run(rows).await;
        }
    }

    /// Runs the query in two layouts, and unoptimized in a third. Each takes its turn.
    async fn difference(
        &self,
        sql: &str,
        expected: Vec<String>,
        turn: usize,
    ) -> Option<(String, String)> {
        let mut reports = Vec::new();
        let runs = [("on", &self.optimized), ("on", &self.optimized), ("off", &self.unoptimized)];
        for (offset, (optimizer, clients)) in runs.into_iter().enumerate() {
            let layout = (turn + offset) % LAYOUTS.len();
            let fault = match clients[layout].ask(sql).await.map(canonical) {
                Ok(actual) if actual == expected => continue,
                Ok(actual) => {
                    format!(
                        "lacks {:?}, has extra {:?}",
                        surplus(&expected, &actual),
                        surplus(&actual, &expected)
                    )
                }
                Err(error) if error.as_db_error().is_some() => describe(&error),
                Err(error) => panic!("{sql}\nlost its connection: {}", describe(&error)),
            };
            reports.push(format!("  {}, optimizer {optimizer}: {fault}", LAYOUTS[layout].name));
        }
        (!reports.is_empty()).then(|| (sql.to_owned(), reports.join("\n")))
    }
}

/// Sorted rows. Numbers lose their trailing zeros and zero its sign: which of several equal values
/// stands for a group is not defined, and here a numeric's scale belongs to its column.
fn canonical(answer: Answer) -> Vec<String> {
    let cell = |value: &Option<String>| match value.as_deref() {
        None => "NULL".to_owned(),
        Some("-0") => "0".to_owned(),
        Some(text) if text.contains('.') && text.parse::<f64>().is_ok() => {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        Some(text) => text.to_owned(),
    };
    let line = |row: &Vec<_>| row.iter().map(cell).collect::<Vec<_>>().join("|");
    let mut rows: Vec<String> = answer.rows.iter().map(line).collect();
    rows.sort();
    rows
}

/// The first few rows that `rows` has more often than `other`. Both are sorted.
fn surplus<'a>(rows: &'a [String], other: &[String]) -> Vec<&'a String> {
    let mut other = other.iter().peekable();
    let unmatched = rows.iter().filter(|row| {
        while other.next_if(|next| next < row).is_some() {}
        other.next_if_eq(row).is_none()
    });
    unmatched.take(ROWS_SHOWN).collect()
}
