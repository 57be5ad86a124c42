//! A connection, with shorthands for the simple query protocol.

use std::ops::Deref;

use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Config, Error, SimpleQueryMessage, Socket};

/// Dereferences to the driver's client, for prepared statements, COPY and cancelling.
pub struct Client(tokio_postgres::Client);

/// What the last statement of a query returned.
#[derive(Debug, Default)]
pub struct Answer {
    /// `None` for a statement that returns no rows at all.
    pub columns: Option<Vec<String>>,
    pub rows: Vec<Vec<Option<String>>>,
    /// The number in the command tag.
    pub count: u64,
}

impl Client {
    pub async fn connect<T>(config: &Config, tls: T) -> Result<Self, Error>
    where
        T: MakeTlsConnect<Socket>,
        T::Stream: Send + 'static,
    {
        let (client, connection) = config.connect(tls).await?;
        tokio::spawn(connection);
        Ok(Self(client))
    }

    pub async fn ask(&self, sql: &str) -> Result<Answer, Error> {
        let (mut last, mut next) = (Answer::default(), Answer::default());
        for message in self.0.simple_query(sql).await? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    next.columns =
                        Some(columns.iter().map(|column| column.name().into()).collect());
                }
                SimpleQueryMessage::Row(row) => {
                    next.rows
                        .push((0..row.len()).map(|at| row.get(at).map(String::from)).collect());
                }
                SimpleQueryMessage::CommandComplete(count) => {
                    last = Answer { count, ..std::mem::take(&mut next) };
                }
                _ => {}
            }
        }
        Ok(last)
    }

    /// Runs statements that must succeed.
    pub async fn run(&self, sql: &str) -> Answer {
        self.ask(sql).await.unwrap_or_else(|error| panic!("{sql}\nfailed: {}", describe(&error)))
    }

    /// Each row as its values between spaces, with NULL spelled out.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        let line = |row: &Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join(" ")
        };
        self.run(sql).await.rows.iter().map(line).collect()
    }

    /// The rows, one to a line: for most queries, the only value.
    pub async fn value(&self, sql: &str) -> String {
        self.rows(sql).await.join("\n")
    }

    /// The SQLSTATE of a statement that must fail.
    pub async fn error_code(&self, sql: &str) -> String {
        match self.ask(sql).await {
            Ok(_) => panic!("{sql}\nsucceeded, but should have failed"),
            Err(error) => match error.code() {
                Some(state) => state.code().to_owned(),
                None => panic!("{sql}\nlost its connection: {error}"),
            },
        }
    }
}

impl Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The SQLSTATE and message, which the driver's own text leaves out.
pub fn describe(error: &Error) -> String {
    match error.as_db_error() {
        Some(error) => format!("({}) {}", error.code().code(), error.message()),
        None => format!("{error:?}"),
    }
}
