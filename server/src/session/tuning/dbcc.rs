//! The DBCC commands for statistics, the result cache and materialized views.

use std::sync::Arc;

use threescore_binder::{NamedRelation, Parameters, QualifiedName, resolve_relation};
use threescore_storage::{Permission, Statistics, Table};
use threescore_syntax::Dbcc;
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};
use threescore_wire::{Client, Formats};

use super::table_of;
use crate::context::StatementContext;
use crate::materialized;
use crate::security::Securable;
use crate::session::Session;
use crate::session::response::{Columns, Response, Tag, typed_columns};
use crate::statistics::{self, Part, ResultSet};

pub(in crate::session) const DBCC_COMMANDS: [&str; 4] = [
    "dropresultsetcache",
    "pdw_showmaterializedviewoverhead",
    "show_statistics",
    "showresultcachespaceused",
];

const CACHE_SPACE: [(&str, SqlType); 4] = [
    ("reserved_space", SqlType::Int8),
    ("data_space", SqlType::Int8),
    ("index_space", SqlType::Int8),
    ("unused_space", SqlType::Int8),
];
const OVERHEAD: [(&str, SqlType); 4] = [
    ("object_id", SqlType::Int4),
    ("base_view_rows", SqlType::Int8),
    ("total_rows", SqlType::Int8),
    ("overhead_ratio", SqlType::Float8),
];

impl Session {
    /// Runs one of [`DBCC_COMMANDS`].
    pub(in crate::session) async fn tuning_dbcc(
        &mut self,
        dbcc: &Dbcc,
        client: &mut Client,
    ) -> Result<Response> {
        let context = &self.statement_context(Parameters::none())?;
        let (cache, database) = (&self.state.server.result_cache, self.state.database_id);
        match dbcc.command.as_str() {
            "show_statistics" => show_statistics(context, dbcc, client).await,
            "dropresultsetcache" => {
                let [] = arguments(dbcc)?;
                cache.clear(database);
                Ok(Response::done("DBCC"))
            }
            "showresultcachespaceused" => {
                let ([], space) = (arguments(dbcc)?, cache.space(database));
                let [data, keys] = [space.data, space.keys].map(|bytes| bytes.div_ceil(1024));
                let reserved = space.reserved.div_ceil(1024).max(data + keys);
                let row =
                    [reserved, data, keys, reserved - data - keys].map(|it| Value::Int(it as i64));
                respond(context, ResultSet { columns: CACHE_SPACE.into(), rows: vec![row.into()] })
            }
            _ => show_overhead(context, dbcc).await,
        }
    }

    pub(in crate::session) fn tuning_dbcc_columns(
        &mut self,
        dbcc: &Dbcc,
    ) -> Result<Option<Columns>> {
        let columns = match dbcc.command.as_str() {
            "dropresultsetcache" => return Ok(None),
            "showresultcachespaceused" => CACHE_SPACE.into(),
            "pdw_showmaterializedviewoverhead" => OVERHEAD.into(),
            _ => {
                let context = &self.statement_context(Parameters::none())?;
                let (table, object) = shown_object(context, dbcc)?;
                let [part] = Part::named(&dbcc.options)?[..] else {
                    return Err(SqlError::unsupported(
                        "more than one result of a prepared statement",
                    )
                    .hint("Add WITH STAT_HEADER, WITH DENSITY_VECTOR or WITH HISTOGRAM."));
                };
                part.of(&object, &table, &context.functions().style.time_zone)?.columns
            }
        };
        Ok(Some(typed_columns(&columns)))
    }
}

fn arguments<const N: usize>(dbcc: &Dbcc) -> Result<&[Vec<String>; N]> {
    let command = dbcc.command.to_uppercase();
    if let Some(option) = dbcc.options.first().filter(|_| dbcc.command != "show_statistics") {
        bail!(SyntaxError, "unrecognized DBCC {command} option \"{option}\"");
    }
    let given = dbcc.arguments.len();
    (dbcc.arguments.as_slice().try_into())
        .map_err(|_| sql_error!(SyntaxError, "DBCC {command} takes {N} arguments, not {given}"))
}

fn relation(context: &StatementContext, name: &[String]) -> Result<NamedRelation> {
    let environment = context.environment();
    resolve_relation(&QualifiedName::from_parts(name, &environment)?, &environment)
}

fn shown_object(context: &StatementContext, dbcc: &Dbcc) -> Result<(Arc<Table>, Statistics)> {
    let [name, target] = arguments(dbcc)?;
    let (relation, target) = (relation(context, name)?, target.join("."));
    let Some(table) = table_of(context, &relation) else {
        bail!(WrongObjectType, "\"{}\" is not a table", name.join("."));
    };
    let rights = context.rights();
    if !(rights.sees_all_of(table.id)
        || rights.has(Permission::Control, Securable::Object(relation.id())))
    {
        return Err(rights.refusal(Permission::Select, Securable::Object(relation.id())).detail(
            "Statistics show values, so they take the right to see every row and column.",
        ));
    }
    let objects = statistics::with_indexes(context, &table)?;
    let column = table.column_named(&target).map(|column| column.id);
    let leading =
        |object: &&Statistics| object.columns.first().map(|it| it.0) == column && column.is_some();
    let object = statistics::named(&objects, &table, &target).or_else(|error| {
        objects.iter().filter(leading).min_by_key(|it| it.conditions.len()).ok_or(error)
    });
    Ok((Arc::clone(&table), object?.clone()))
}

/// Sends all results but the last at once, as a [`Response`] has room for one.
async fn show_statistics(
    context: &StatementContext,
    dbcc: &Dbcc,
    client: &mut Client,
) -> Result<Response> {
    let (parts, (table, mut object)) = (Part::named(&dbcc.options)?, shown_object(context, dbcc)?);
    if object.findings.updated == 0 || (object.findings.is_partial && object.columns.len() > 1) {
        object = Statistics::clone(&*statistics::build(context, &table, object).await?);
    }
    let (zone, formats) = (&context.functions().style.time_zone, Formats::default());
    let mut last = Response::done("DBCC");
    for part in parts {
        if let Some(columns) = last.columns() {
            client.outbox().row_description(columns, &formats);
            last.send(usize::MAX, &formats, client).await?;
            client.outbox().command_complete("DBCC");
        }
        last = respond(context, part.of(&object, &table, zone)?)?;
    }
    Ok(last)
}

async fn show_overhead(context: &StatementContext, dbcc: &Dbcc) -> Result<Response> {
    let [name] = arguments(dbcc)?;
    let view = match relation(context, name)? {
        NamedRelation::View(view) if view.materialized.is_some() => view,
        _ => bail!(WrongObjectType, "\"{}\" is not a materialized view", name.join(".")),
    };
    let (groups, rows) = materialized::overhead(context, &view).await?;
    let mut row = Vec::from([view.id.into(), groups, rows].map(|it| Value::Int(it as i64)));
    row.push(Value::Float(rows as f64 / groups.max(1) as f64));
    respond(context, ResultSet { columns: OVERHEAD.into(), rows: vec![row] })
}

fn respond(context: &StatementContext, ResultSet { columns, rows }: ResultSet) -> Result<Response> {
    let style = context.functions().style.clone();
    Response::values(Tag::Fixed("DBCC".to_owned()), typed_columns(&columns), &rows, style)
}
