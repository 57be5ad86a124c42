//! `threescore sql`: runs a script a batch at a time, as SQL Server's tools do.
//!
//! psql cuts a script at its semicolons, and so cuts procedures apart. This cuts it at GO lines.

mod connect;
mod load;

use std::io::{BufWriter, Read, Write};
use std::path::PathBuf;
use std::pin::pin;

use clap::Args;
use encoding_rs::{Encoding, UTF_8};
use futures::StreamExt;
use threescore_syntax::{ScriptPart, split_batches};
use threescore_types::{Result, SqlError, sql_error};
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::error::ErrorPosition;

use self::connect::Connection;
pub use self::load::{Load, run as load};

/// Goes before each batch, to make it a script: one whose errors say where they happened.
const PREAMBLE: &str = "GO\n";

#[derive(Args)]
pub struct Input {
    /// A script in UTF-8, or in UTF-16 with a byte-order mark [default: standard input]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The text of a script
    #[arg(short, long, value_name = "TEXT", conflicts_with = "file", allow_hyphen_values = true)]
    command: Option<String>,
}

impl Input {
    /// What to call the script, and its text.
    fn read(self) -> Result<(String, String)> {
        let (name, bytes) = match (self.command, self.file) {
            (Some(text), _) => ("command".to_owned(), Ok(text.into_bytes())),
            (None, Some(path)) => (path.display().to_string(), std::fs::read(path)),
            (None, None) => {
                let mut bytes = Vec::new();
                ("input".to_owned(), std::io::stdin().read_to_end(&mut bytes).map(|_| bytes))
            }
        };
        let bytes = bytes.map_err(|error| sql_error!(IoError, "cannot read {name}: {error}"))?;
        let (encoding, mark_length) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
        match encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_length..]) {
            // A string that spans lines must not depend on where the file was saved.
            Some(text) if !text.contains('\0') => {
                Ok((name, text.replace("\r\n", "\n").replace('\r', "\n")))
            }
            _ => Err(sql_error!(
                CharacterNotInRepertoire,
                "{name} is not valid {} text",
                encoding.name()
            )
            .hint("Save it as UTF-8, or as UTF-16 with a byte-order mark.")),
        }
    }
}

pub fn run(input: Input) -> Result<()> {
    let (name, text) = input.read()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let connection = Connection::open("threescore sql").await?;
        for part in split_batches(&text) {
            for _ in 0..part.repeats {
                send(&connection, &name, &part).await?;
            }
        }
        if is_in_transaction(&connection).await {
            eprintln!("WARNING: {name} ends without COMMIT, so its transaction is rolled back");
        }
        Ok(())
    })
}

/// The driver keeps this to itself, so the server is asked.
async fn is_in_transaction(connection: &Connection) -> bool {
    let messages = connection.client.simple_query("SELECT @@TRANCOUNT").await.unwrap_or_default();
    messages.iter().any(|it| matches!(it, SimpleQueryMessage::Row(row) if row.get(0) != Some("0")))
}

/// Prints each result as a line of names and a line for each row, with tabs between the values.
async fn send(connection: &Connection, name: &str, part: &ScriptPart<'_>) -> Result<()> {
    let failed = |error| located(&error, name, part);
    let messages = connection.client.simple_query_raw(&format!("{PREAMBLE}{}", part.text)).await;
    let mut messages = pin!(messages.map_err(failed)?);
    let mut interrupt = pin!(tokio::signal::ctrl_c());
    let mut out = BufWriter::new(std::io::stdout());
    loop {
        let message = tokio::select! {
            message = messages.next() => message,
            _ = &mut interrupt => return Err(connection.cancel().await),
        };
        match message.transpose().map_err(failed)? {
            Some(SimpleQueryMessage::RowDescription(columns)) => {
                write_line(columns.iter().map(|column| column.name()), &mut out)?;
            }
            Some(SimpleQueryMessage::Row(row)) => {
                write_line((0..row.len()).map(|at| row.get(at).unwrap_or("NULL")), &mut out)?;
            }
            Some(_) => out.flush()?,
            None => return Ok(()),
        }
    }
}

fn write_line<'a>(values: impl Iterator<Item = &'a str>, out: &mut impl Write) -> Result<()> {
    Ok(writeln!(out, "{}", values.collect::<Vec<_>>().join("\t"))?)
}

/// The server's error, after the name of the script and the line.
fn located(error: &tokio_postgres::Error, name: &str, part: &ScriptPart) -> SqlError {
    let Some(report) = error.as_db_error() else {
        return sql_error!(ConnectionFailure, "{name}:{}: {}", part.line, connect::describe(error));
    };
    let before = match report.position() {
        Some(ErrorPosition::Original(position)) => {
            (*position as usize).saturating_sub(PREAMBLE.len() + 1)
        }
        _ => 0,
    };
    let lines = part.text.trim_end().chars().take(before).filter(|letter| *letter == '\n').count();
    let first =
        format!("{name}:{}: {} ({})", part.line + lines, report.message(), report.code().code());
    let message = [Some(&*first), report.detail(), report.hint(), report.where_()];
    let message = message.into_iter().flatten().collect::<Vec<_>>().join("\n");
    sql_error!(RaiseException, "{message}")
}
