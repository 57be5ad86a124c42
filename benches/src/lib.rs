//! The tables, rows and queries of TPC-H and TPC-DS.

pub mod tpcds;
pub mod tpch;

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Table {
    pub name: &'static str,
    /// As in CREATE TABLE.
    pub columns: String,
    /// The column to hash it on.
    pub key: &'static str,
    /// Whether a warehouse would replicate it instead.
    pub replicated: bool,
}

#[derive(Debug, Serialize)]
pub struct Query {
    pub number: i32,
    pub sql: String,
    /// The specification's answer, if it has one at this scale: a header, then rows, split by `|`.
    pub answer: Option<&'static str>,
}

fn write_lines(rows: impl Iterator<Item = impl Display>, out: &mut dyn Write) -> io::Result<()> {
    rows.into_iter().try_for_each(|row| writeln!(out, "{row}"))
}

fn unknown_table(name: &str) -> io::Error {
    io::Error::other(format!("there is no table {name}"))
}
