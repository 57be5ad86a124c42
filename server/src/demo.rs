//! `threescore serve --demo`: the star schema of `examples/retail`, in a database of its own.
//!
//! It only ever creates that database. One that has the name already is never changed or dropped,
//! not even if it is the remains of an interrupted load, as somebody may have used it since.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use threescore_storage::{FIRST_LOGIN, MASTER};
use threescore_types::{Result, sql_error};
use threescore_wire::{Attempt, run_unattended};

use crate::server::Server;

const DATABASE: &str = "retail";

/// The database's comment, which is set last.
const LOADED: &str = "The example of threescore serve --demo";

const SCRIPTS: &[&str] = &[
    include_str!("../../examples/retail/1_schema.sql"),
    include_str!("../../examples/retail/2_procedures.sql"),
    include_str!("../../examples/retail/3_load.sql"),
];

const QUERIES: &str = "    \\dt
    SELECT storename, sum(amount) FROM factsales JOIN dimstore USING (storekey) GROUP BY 1 ORDER BY 2 DESC;
    SELECT TOP 3 productname, revenue FROM dbo.SalesOf(1) ORDER BY revenue DESC;
    EXPLAIN SELECT sku, sum(quantity) FROM factsales WHERE soldon >= '2024-04-01' GROUP BY sku;
    SELECT partition_number, rows FROM sys.partitions WHERE object_id = OBJECT_ID('factsales') ORDER BY 1;
";

/// Loads the example unless that has been done, and says what to try.
pub fn offer(server: &Arc<Server>, address: SocketAddr) -> Result<()> {
    match server.warehouse.database(DATABASE) {
        None => load(server, address)?,
        Some(database) if database.comment.as_deref() == Some(LOADED) => {}
        Some(_) => {
            tracing::warn!("the example was not loaded: a database named {DATABASE} is in its way");
            return Ok(());
        }
    }
    let text = format!("The database \"{DATABASE}\" holds an example. In psql, try:");
    Ok(writeln!(std::io::stdout(), "{text}\n\n    \\c {DATABASE}\n{QUERIES}")?)
}

fn load(server: &Arc<Server>, address: SocketAddr) -> Result<()> {
    let admin = server.warehouse.logins().get(FIRST_LOGIN).map(|login| login.name.clone());
    let admin = admin.ok_or_else(|| sql_error!(UndefinedObject, "the first login is gone"))?;
    let run = |database: &str, queries: &[&str]| {
        let parameters = [("database", database), ("application_name", "threescore demo")];
        let parameters = parameters.map(|(name, value)| (name.into(), value.into())).into();
        run_unattended(server, Attempt { user: admin.clone(), parameters, address }, queries)
    };
    run(MASTER, &[&format!("CREATE DATABASE {DATABASE}")])?;
    run(DATABASE, SCRIPTS).map_err(|error| {
        error.hint(format!("Start without --demo, and DROP DATABASE {DATABASE} to try again."))
    })?;
    server.warehouse.comment_on_database(DATABASE, Some(LOADED.to_owned()))
}
