//! Runs each sqllogictest file on one connection to a server of its own.
//!
//! Values are compared as the server's own text, with NULL for null, `(empty)` for the empty string
//! and each run of whitespace read as one space. Of a query's type letters only the number counts.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Normalizer, Record, Runner};
use threescore_tests::{Client, Oracle, Server, describe};
use tokio_postgres::error::DbError;

include!(concat!(env!("OUT_DIR"), "/sql_files.rs"));

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);

async fn run(file: &str) {
    let server = Server::start();
    run_file(file, Connection(server.connect().await)).await;
}

/// Here plans have other steps, rows have no order unless they are given one, and a record after
/// `skipif nodes` is left out.
mod on_three_nodes {
    use threescore_tests::Cluster;

    include!(concat!(env!("OUT_DIR"), "/sql_files.rs"));

    async fn run(file: &str) {
        let cluster = Cluster::start().await;
        super::run_records(file, super::Connection(cluster.server.connect().await), true).await;
    }
}

#[tokio::test]
async fn expected_answers_are_those_of_postgresql() {
    let oracle = Oracle::start();
    for file in include!(concat!(env!("OUT_DIR"), "/sql_paths.rs")) {
        if Path::new(file).starts_with("sql/postgres") {
            run_file(file, Connection(oracle.new_database().await)).await;
        }
    }
}

/// Goes on after a failure, so that one run shows them all.
pub async fn run_file(file: &str, client: impl AsyncDB<Error = DbError> + Send) {
    run_records(file, client, false).await;
}

async fn run_records(file: &str, client: impl AsyncDB<Error = DbError> + Send, is_on_nodes: bool) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let records = sqllogictest::parse_file(path).unwrap_or_else(|error| panic!("{error}"));
    let mut client = Some(client);
    let mut runner = Runner::new(move || {
        let client = client.take().expect("a file has one connection");
        async { Ok(client) }
    });
    if is_on_nodes {
        runner.add_label("nodes");
    }
    runner.with_column_validator(|actual, expected| actual.len() == expected.len());
    let mut failures = 0;
    for record in records {
        let sql = match &record {
            Record::Query { sql, .. } if is_on_nodes => Some(sql.to_lowercase()),
            _ => None,
        };
        runner.with_validator(match sql {
            Some(sql) if sql.starts_with("explain") => |_, actual, _| !actual.is_empty(),
            Some(sql) if !sql.contains("order by") => same_rows_in_any_order,
            _ => same_rows,
        });
        if let Err(error) = runner.run_async(record).await {
            eprintln!("{}", error.display(false));
            failures += 1;
        }
    }
    assert_eq!(failures, 0, "records of {file} failed");
}

fn same_rows(normalize: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    actual.iter().map(|row| normalize(&row.join(" "))).eq(expected.iter().map(normalize))
}

fn same_rows_in_any_order(
    normalize: Normalizer,
    actual: &[Vec<String>],
    expected: &[String],
) -> bool {
    let mut actual: Vec<_> = actual.iter().map(|row| normalize(&row.join(" "))).collect();
    let mut expected: Vec<_> = expected.iter().map(normalize).collect();
    actual.sort();
    expected.sort();
    actual == expected
}

pub struct Connection(pub Client);

#[async_trait]
impl AsyncDB for Connection {
    type Error = DbError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DbError> {
        let answer = tokio::time::timeout(STATEMENT_TIMEOUT, self.0.ask(sql)).await;
        let answer = answer.unwrap_or_else(|_| panic!("no answer in time to\n{sql}"));
        // A lost connection must never count as an expected error.
        let answer = answer.map_err(|error| match error.as_db_error() {
            Some(error) => error.clone(),
            None => panic!("{sql}\nlost its connection: {}", describe(&error)),
        })?;
        let Some(columns) = answer.columns else {
            return Ok(DBOutput::StatementComplete(answer.count));
        };
        let cell = |value: Option<String>| match value {
            None => "NULL".to_owned(),
            Some(text) if text.is_empty() => "(empty)".to_owned(),
            Some(text) => text,
        };
        let rows = answer.rows.into_iter().map(|row| row.into_iter().map(cell).collect());
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; columns.len()],
            rows: rows.collect(),
        })
    }

    async fn shutdown(&mut self) {}

    fn error_sql_state(error: &DbError) -> Option<String> {
        Some(error.code().code().to_owned())
    }
}
