//! Runs each sqllogictest file on one connection to a server of its own.
//!
//! Values are compared as the server's own text, with NULL for null, `(empty)` for the empty string
//! and each run of whitespace read as one space. Of a query's type letters only the number counts.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Normalizer, Runner};
use threescore_tests::{Client, Oracle, Server, describe};
use tokio_postgres::error::DbError;

include!(concat!(env!("OUT_DIR"), "/sql_files.rs"));

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);

async fn run_on_threescore(file: &str) {
    let server = Server::start();
    run_file(file, Connection(server.connect().await)).await;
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
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let records = sqllogictest::parse_file(path).unwrap_or_else(|error| panic!("{error}"));
    let mut client = Some(client);
    let mut runner = Runner::new(move || {
        let client = client.take().expect("a file has one connection");
        async { Ok(client) }
    });
    runner.with_validator(same_rows);
    runner.with_column_validator(|actual, expected| actual.len() == expected.len());
    let mut failures = 0;
    for record in records {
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
