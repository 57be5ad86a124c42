//! COPY: joins the protocol's readers and writers to a table or a query.

use std::sync::atomic::Ordering::Relaxed;

use threescore_binder::{NamedRelation, Parameters};
use threescore_syntax::{self as syntax, CopyColumns, CopyDirection, CopyStatement, Source, ast};
use threescore_types::{Result, SqlError, bail, quote_identifier, sql_error};
use threescore_wire::copy::{
    CopyFormat, CopyIn, CopyOptions, CopyOut, Direction, Header, WrittenOptions,
};
use threescore_wire::{Client, Column, Encoding};

use super::Session;
use super::dispatch::{execute, start_query};
use super::response::{Response, ResultTable};
use super::tables::resolve;
use crate::context::StatementContext;
use crate::dml::Inserter;
use crate::materialized::with_upkeep;
use crate::requests::Load;

impl Session {
    pub(super) async fn copy(
        &mut self,
        copy: &CopyStatement,
        source: &Source,
        parameters: Parameters,
        client: &mut Client,
    ) -> Result<Response> {
        let context = &mut self.statement_context(parameters)?;
        let count = match &copy.direction {
            CopyDirection::From { table, columns, filter } => {
                let _admission = context.admit().await?;
                let inserter =
                    Inserter::open(context, table, columns, filter.as_deref(), source).await?;
                with_upkeep(context, load(context, inserter, &copy.options, client)).await?
            }
            CopyDirection::TableTo { table, columns } => {
                unload(read_table(context, table, columns)?, &copy.options, client).await?
            }
            CopyDirection::QueryTo(statement) => {
                unload(execute(context, statement, source).await?, &copy.options, client).await?
            }
        };
        Ok(Response::done(format!("COPY {count}")))
    }
}

async fn load(
    context: &StatementContext,
    mut inserter: Inserter,
    options: &syntax::CopyOptions,
    client: &mut Client,
) -> Result<u64> {
    let table = inserter.table().clone();
    let columns: Vec<_> = inserter
        .columns()
        .iter()
        .map(|column| Column::new(&column.name, column.ty.clone()))
        .collect();
    let options = checked(options, Direction::From, &columns, client)?;
    let (style, threads) = (context.functions().style.clone(), threescore_resources::cpu::cores());
    let mut input = CopyIn::start(client, &table.name, columns, options, style, threads).await?;
    let progress = Load::begin(context, table.id, "PIPE");
    while let Some(batch) = input.next().await? {
        context.check_cancelled()?;
        progress.bytes.store(input.bytes_received, Relaxed);
        progress.rows.fetch_add(batch.rows.num_rows() as u64, Relaxed);
        if let Err(error) = inserter.insert(&batch.rows) {
            let line = inserter.failed_row().map(|row| format!(", line {}", batch.line_of(row)));
            return Err(error.context(format!("COPY {}{}", table.name, line.unwrap_or_default())));
        }
    }
    inserter.finish()
}

fn read_table(
    context: &mut StatementContext,
    name: &ast::ObjectName,
    listed: &[String],
) -> Result<Response> {
    let table = match resolve(context, name)? {
        NamedRelation::Table(table) => table,
        _ => {
            return Err(sql_error!(
                WrongObjectType,
                "cannot copy from \"{name}\", which is not a table"
            )
            .hint("Try the COPY (SELECT ...) TO variant."));
        }
    };
    for (index, name) in listed.iter().enumerate() {
        if table.columns.iter().all(|column| column.name != *name) {
            return Err(SqlError::undefined_column(name, &table.name));
        }
        if listed[..index].contains(name) {
            bail!(DuplicateColumn, "column \"{name}\" specified more than once");
        }
    }
    let stored =
        table.columns.iter().filter(|column| listed.is_empty() && column.generated.is_none());
    let columns: Vec<_> = listed
        .iter()
        .chain(stored.map(|column| &column.name))
        .map(|name| quote_identifier(name))
        .collect();
    let catalog = context.transaction.catalog();
    let schema = catalog.schema(table.schema).filter(|schema| !schema.temporary);
    let schema = quote_identifier(schema.map_or("pg_temp", |schema| &schema.name));
    let text =
        format!("SELECT {} FROM {schema}.{}", columns.join(", "), quote_identifier(&table.name));
    let (query, source) = syntax::parse_query(&text)?;
    start_query(context, &query, &source).map_err(SqlError::without_position)
}

async fn unload(
    response: Response,
    options: &syntax::CopyOptions,
    client: &mut Client,
) -> Result<u64> {
    let Some(ResultTable { columns, mut rows, style }) = response.table else {
        bail!(FeatureNotSupported, "COPY query must have a RETURNING clause");
    };
    let options = checked(options, Direction::To, &columns, client)?;
    let mut output = CopyOut::start(client, &columns, options, &style)?;
    let mut count = 0;
    while let Some(batch) = rows.next(usize::MAX).await? {
        output.send(&batch).await?;
        count += batch.num_rows() as u64;
    }
    output.finish();
    Ok(count)
}

fn checked(
    options: &syntax::CopyOptions,
    direction: Direction,
    columns: &[Column],
    client: &mut Client,
) -> Result<CopyOptions> {
    let force_quote = match &options.force_quote {
        None => Vec::new(),
        Some(CopyColumns::All) => columns.iter().map(|column| column.name.clone()).collect(),
        Some(CopyColumns::Named(names)) => names.clone(),
    };
    let written = WrittenOptions {
        format: match options.format {
            syntax::CopyFormat::Text => CopyFormat::Text,
            syntax::CopyFormat::Csv => CopyFormat::Csv,
            syntax::CopyFormat::Binary => CopyFormat::Binary,
        },
        header: match options.header {
            syntax::CopyHeader::Absent => Header::Absent,
            syntax::CopyHeader::Present => Header::Present,
            syntax::CopyHeader::Match => Header::Match,
        },
        delimiter: options.delimiter.as_deref(),
        null: options.null.as_deref(),
        quote: options.quote.as_deref(),
        escape: options.escape.as_deref(),
        encoding: options
            .encoding
            .as_deref()
            .map_or(Ok(client.outbox().encoding), Encoding::named)?,
        force_quote: &force_quote,
        force_not_null: &options.force_not_null,
        force_null: &options.force_null,
    };
    CopyOptions::new(&written, direction, columns)
}
