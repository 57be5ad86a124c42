//! The same tables in PostgreSQL and in one schema of ours for each layout, and how answers compare.

use std::fmt;

use threescore_tests::{Answer, Client, Oracle, Server, describe};
use tokio::sync::Mutex;
use tokio_postgres::Error;

use super::data::{self, LAYOUTS, SmallRows};
use super::generator::Statement;

const ROWS_SHOWN: usize = 6;

/// Without these, PostgreSQL would give up on most statements over large tables.
const POSTGRES_SETUP: &str = "CREATE INDEX ON large (id); CREATE INDEX ON medium (id); ANALYZE;
    SET work_mem = '256MB'; SET max_parallel_workers_per_gather = 0; SET statement_timeout = '2s'";

pub struct Rig {
    postgres: Client,
    /// One for each layout, held for a statement at a time so that no other sees its changes.
    schemas: Vec<Mutex<Schema>>,
}

struct Schema {
    optimized: Client,
    unoptimized: Client,
}

pub struct Difference {
    pub sql: String,
    faults: Vec<String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{};\n-- {}\n", self.sql, self.faults.join("\n-- "))
    }
}

impl Rig {
    pub async fn new(oracle: &Oracle, server: &Server) -> Self {
        let postgres = oracle.new_database().await;
        postgres.run(&data::tables(None)).await;
        postgres.run(POSTGRES_SETUP).await;
        let mut schemas = Vec::new();
        for layout in &LAYOUTS {
            let enter =
                format!("SET search_path = {}; SET statement_timeout = '300s'", layout.name);
            let (on, off) = (server.connect().await, server.connect().await);
            on.run(&format!("CREATE SCHEMA {}; {enter}", layout.name)).await;
            run_each(&on, &data::tables(Some(layout))).await;
            off.run(&format!("{enter}; SET threescore.optimizer = off")).await;
            schemas.push(Mutex::new(Schema { optimized: on, unoptimized: off }));
        }
        Self { postgres, schemas }
    }

    pub async fn load(&self, rows: &SmallRows) {
        run_each(&self.postgres, &rows.script(None)).await;
        for (schema, layout) in self.schemas.iter().zip(&LAYOUTS) {
            run_each(&schema.lock().await.optimized, &rows.script(Some(layout))).await;
        }
    }

    /// PostgreSQL's answer, or the SQLSTATE with which it refuses.
    pub async fn expected(&self, statement: &Statement) -> Result<Vec<String>, String> {
        answer(&self.postgres, statement).await.map_err(|error| match error.code() {
            Some(state) => state.code().to_owned(),
            None => panic!("lost the connection to PostgreSQL: {}", describe(&error)),
        })
    }

    /// Runs the statement in two layouts, which take turns, and every other time unoptimized in one.
    pub async fn difference(
        &self,
        statement: Statement,
        expected: Vec<String>,
        turn: usize,
    ) -> Option<Difference> {
        let (sql, may_run_unoptimized) = match &statement {
            Statement::Query { sql, .. } => (sql, true),
            Statement::LargeQuery(sql) => (sql, false),
            Statement::Change { sql, is_large, .. } => (sql, !is_large),
        };
        let second_is_unoptimized = may_run_unoptimized && (turn / LAYOUTS.len()).is_multiple_of(2);
        let mut faults = Vec::new();
        for (offset, is_unoptimized) in [false, second_is_unoptimized].into_iter().enumerate() {
            let layout = (turn + offset) % LAYOUTS.len();
            let schema = self.schemas[layout].lock().await;
            let (optimizer, client) = match is_unoptimized {
                true => ("off", &schema.unoptimized),
                false => ("on", &schema.optimized),
            };
            let fault = match answer(client, &statement).await {
                Ok(actual) if actual == expected => continue,
                Ok(actual) => contrast(expected.clone(), actual),
                Err(error) if error.as_db_error().is_some() => describe(&error),
                Err(error) => panic!("{sql}\nlost its connection: {}", describe(&error)),
            };
            faults.push(format!("{}, optimizer {optimizer}: {fault}", LAYOUTS[layout].name));
        }
        (!faults.is_empty()).then(|| Difference { sql: sql.clone(), faults })
    }
}

/// Commits each statement on its own, so that later ones change rows that are already stored.
async fn run_each(client: &Client, script: &str) {
    for statement in script.split_terminator(";\n") {
        client.run(statement).await;
    }
}

async fn answer(client: &Client, statement: &Statement) -> Result<Vec<String>, Error> {
    match statement {
        Statement::Query { sql, is_ordered: true } => Ok(lines(&client.ask(sql).await?)),
        Statement::Query { sql, .. } | Statement::LargeQuery(sql) => {
            Ok(sorted(lines(&client.ask(sql).await?)))
        }
        Statement::Change { sql, check, .. } => {
            let effect = async {
                let returned = client.ask(&format!("BEGIN; {sql}")).await?;
                let left = lines(&client.ask(check).await?);
                let count = vec![format!("{} changed", returned.count)];
                Ok([count, sorted(lines(&returned)), sorted(left)].concat())
            };
            let effect = effect.await;
            client.ask("ROLLBACK").await?;
            effect
        }
    }
}

/// Numbers lose their trailing zeros, zero its sign and text its padding: which of several equal
/// values stands for a group is not defined, and here scale and padding belong to the column.
fn lines(answer: &Answer) -> Vec<String> {
    let cell = |value: &Option<String>| match value.as_deref() {
        None => "NULL".to_owned(),
        Some("-0") => "0".to_owned(),
        Some(text) if text.contains('.') && text.parse::<f64>().is_ok() => {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        Some(text) => text.trim_end().to_owned(),
    };
    answer.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join("|")).collect()
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

fn contrast(expected: Vec<String>, actual: Vec<String>) -> String {
    let (expected, actual) = (sorted(expected), sorted(actual));
    if expected == actual {
        return "the right rows in the wrong order".to_owned();
    }
    format!("lacks {:?}, has extra {:?}", surplus(&expected, &actual), surplus(&actual, &expected))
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
