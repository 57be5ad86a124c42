//! The SQL files again: under other table designs, and with a disturbance between their statements.
//! No answer may depend on either.

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType};
use threescore_tests::Server;
use tokio_postgres::error::DbError;

use super::EAGER_MOVER;
use crate::sql::{Connection, run_file};

/// The files that keep rows in tables, and do not ask how those are defined.
const FILES: &[&str] = &[
    "aggregates",
    "distinct_on",
    "dml",
    "joins",
    "nulls",
    "setops_ctes",
    "subqueries",
    "transactions",
    "unnesting",
    "windows",
];

/// Compresses what every statement has written, or for a heap moves it into pages.
const COMPRESS: &str =
    "SELECT format('ALTER INDEX ALL ON %s REORGANIZE WITH (COMPRESS_ALL_ROW_GROUPS = ON)',
    oid::regclass) FROM pg_class WHERE relkind = 'r' AND oid >= 16384";

#[derive(Clone, Copy, PartialEq)]
enum Disturbance {
    /// Only what the tuple mover does by itself.
    None,
    Compression,
    /// `kill -9`, and a new connection.
    Restart,
}

struct Rerun<'a> {
    server: &'a mut Server,
    database: &'a str,
    connection: Connection,
    /// Options for each CREATE TABLE that has none, with `{}` for its first column and `...`
    /// for boundaries.
    design: &'a str,
    disturbance: Disturbance,
}

async fn connect(server: &Server, database: &str) -> Connection {
    Connection(
        server.try_connect(server.login().dbname(database)).await.expect("the database is there"),
    )
}

/// Leaves alone a table that has options, or does not begin with a column that can be a key.
fn with_design(sql: &str, design: &str) -> Option<String> {
    let (name, elements) = sql.strip_prefix("CREATE TABLE ")?.split_once('(')?;
    let mut words = elements.split([' ', '\n', ',', ')', '(']).filter(|word| !word.is_empty());
    let (column, ty) = (words.next()?, words.next()?);
    let is_plain =
        sql.ends_with(')') && !name.contains(" AS ") && !sql.contains(';') && !sql.contains("WITH");
    let boundaries = if ty.starts_with("int") { "2, 4" } else { "" };
    (is_plain && !design.is_empty() && column != "LIKE" && ty != "json").then(|| {
        format!("{sql} WITH ({})", design.replace("{}", column).replace("...", boundaries))
    })
}

impl Rerun<'_> {
    async fn disturb(&mut self) {
        let client = &self.connection.0;
        let is_idle = client.ask("SELECT transaction_timestamp() = statement_timestamp()").await;
        if !is_idle.is_ok_and(|answer| answer.rows == [[Some("t".to_owned())]]) {
            return;
        }
        if self.disturbance == Disturbance::Restart {
            self.server.kill();
            self.server.restart();
            self.connection = connect(self.server, self.database).await;
            return;
        }
        for statement in client.rows(COMPRESS).await {
            client.run(&statement).await;
        }
    }
}

#[async_trait]
impl AsyncDB for Rerun<'_> {
    type Error = DbError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DbError> {
        let output =
            self.connection.run(with_design(sql, self.design).as_deref().unwrap_or(sql)).await;
        let may_write = !sql.starts_with("SELECT") && !sql.starts_with("CREATE TABLE");
        if self.disturbance != Disturbance::None && may_write && output.is_ok() {
            self.disturb().await;
        }
        output
    }

    async fn shutdown(&mut self) {}

    fn error_sql_state(error: &DbError) -> Option<String> {
        Connection::error_sql_state(error)
    }
}

async fn rerun(folder: &str, files: &[&str], design: &str, disturbance: Disturbance) {
    let config = if disturbance == Disturbance::None { EAGER_MOVER } else { "" };
    let mut server = Server::with_config(config);
    for database in files {
        server.connect().await.run(&format!("CREATE DATABASE {database}")).await;
        let connection = connect(&server, database).await;
        let rerun = Rerun { server: &mut server, database, connection, design, disturbance };
        run_file(&format!("sql/{folder}/{database}.slt"), rerun).await;
    }
}

macro_rules! designs {
    ($($name:ident: $design:literal, $disturbance:ident;)+) => {$(
        #[tokio::test]
        async fn $name() {
            rerun("postgres", FILES, $design, Disturbance::$disturbance).await;
        }
    )+};
}

designs! {
    columnstore_round_robin: "", Compression;
    columnstore_hashed: "DISTRIBUTION = HASH({}), PARTITION ({} RANGE RIGHT FOR VALUES (...))", Compression;
    columnstore_replicated: "DISTRIBUTION = REPLICATE, CLUSTERED COLUMNSTORE INDEX ORDER ({})", None;
    heap_round_robin: "HEAP, PARTITION ({} RANGE LEFT FOR VALUES (...))", None;
    heap_hashed: "HEAP, DISTRIBUTION = HASH({})", Compression;
    heap_replicated: "HEAP, DISTRIBUTION = REPLICATE", Compression;
    clustered_round_robin: "CLUSTERED INDEX ({} DESC)", Compression;
    clustered_hashed: "CLUSTERED INDEX ({}), DISTRIBUTION = HASH({})", None;
    clustered_replicated: "CLUSTERED INDEX ({}), DISTRIBUTION = REPLICATE", None;
}

#[tokio::test]
async fn changes_survive_a_kill_after_every_statement() {
    rerun("postgres", &["dml"], "DISTRIBUTION = HASH({})", Disturbance::Restart).await;
}

#[tokio::test]
async fn designs_survive_a_kill_after_every_statement() {
    rerun("warehouse", &["indexes", "partitions", "switch"], "", Disturbance::Restart).await;
}
