//! Runs INSERT, UPDATE, DELETE and MERGE.
//!
//! The target is locked first, which brings the statement's snapshot. The binder's query reads
//! that snapshot, untouched by what the statement goes on to write, and its rows are handed to
//! storage a batch at a time. An update is a delete and an insert.

mod changes;
mod conflict;
mod inserter;
mod rules;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use threescore_binder::{
    BoundDml, Change, Environment, Field, Parameters, bind_dml, writable_table,
};
use threescore_plan::Query;
use threescore_storage::{LockMode, Permission, Table};
use threescore_syntax::{Dml, DmlAction, Source, TargetPlace, ast};
use threescore_types::{Result, SqlError, bail, sql_error};

use self::changes::Changer;
use self::conflict::Arbiter;
pub use self::inserter::Inserter;
pub use self::rules::compile;
use crate::cluster::Attempts;
use crate::context::{Outcome, StatementContext};
use crate::materialized::{lock_views_over, with_upkeep};

/// The query behind a statement and the columns that it returns, without running anything.
pub fn describe(
    statement: &Dml,
    source: &Source,
    environment: &dyn Environment,
    parameters: &mut Parameters,
) -> Result<(Query, Option<Vec<Field>>)> {
    let bound = bind_dml(statement, source, environment, parameters)?;
    Ok((bound.query, bound.returning.map(|(_, fields)| fields)))
}

pub async fn execute(
    context: &mut StatementContext,
    statement: &Dml,
    source: &Source,
) -> Result<Outcome> {
    let command = statement.command();
    lock(context, statement, source).await?;
    let mut attempts = Attempts::begin(context);
    let (count, rows) = loop {
        let environment = context.environment();
        let bound = bind_dml(statement, source, &environment, &mut context.parameters)?;
        if statement.place == TargetPlace::Repeated {
            context.warning(read_twice(&bound.table));
        }
        match with_upkeep(context, run(context, bound)).await {
            Err(error) if attempts.go_on_after(&error, context).await => {}
            result => break result.map_err(|error| context.security().screen(error))?,
        }
    };
    let tag = match statement.action {
        DmlAction::Insert(_) => format!("{command} 0 {count}"),
        _ => format!("{command} {count}"),
    };
    Ok(Outcome { tag, rows })
}

fn read_twice(table: &Table) -> SqlError {
    sql_error!(Warning, "FROM reads table \"{}\" a second time, apart from the target", table.name)
        .detail("In T-SQL that item would be the target. Here its conditions do not choose the rows to change.")
        .hint("For T-SQL's meaning, write the item's alias after UPDATE.")
}

/// Takes the lock that a statement needs on its target.
pub async fn lock(context: &StatementContext, statement: &Dml, source: &Source) -> Result<()> {
    let mode = match &statement.action {
        DmlAction::Insert(insert) if insert.on_conflict.is_none() => LockMode::Insert,
        _ => LockMode::Write,
    };
    lock_target(context, &statement.table, source, mode, statement.command()).await.map(drop)
}

/// Gives the number of rows changed, and the result of RETURNING.
async fn run(
    context: &StatementContext,
    bound: BoundDml,
) -> Result<(u64, Option<(Vec<Field>, Vec<RecordBatch>)>)> {
    let BoundDml { table, mut query, change, returning } = bound;
    let before = context.reader();
    let (mut count, mut changed) = (0, Vec::new());
    let mut record = |batch: RecordBatch| {
        count += batch.num_rows() as u64;
        changed.extend(returning.is_some().then_some(batch));
    };
    if let Change::Insert { columns, conflict } = change {
        let mut inserter = Inserter::new(context, table, columns)?;
        let is_plain = conflict.is_none() && returning.is_none();
        let consignment = if is_plain { inserter.consign(context, &mut query)? } else { None };
        let (mut batches, query) = context.run_for_table(query, &before, consignment)?;
        let arbiter = conflict.map(|conflict| Arbiter::new(context, &before, conflict));
        while let Some(batch) = batches.try_next().await? {
            let mut rows = inserter.complete(&batch)?;
            if let Some(arbiter) = &arbiter {
                rows = arbiter.settle(&mut inserter, rows).await?;
            }
            inserter.write(&rows)?;
            record(rows);
        }
        count += inserter.adopt(query.take_written())?;
        inserter.finish()?;
    } else {
        let mut batches = context.run_on(query, &before)?;
        let mut changer = Changer::new(context, table, change)?;
        while let Some(batch) = batches.try_next().await? {
            record(changer.apply(&batch)?);
        }
        changer.finish()?;
    }
    let Some((query, fields)) = returning else {
        return Ok((count, None));
    };
    let rows = context.run_on(query.over(changed), &before)?.try_collect().await?;
    Ok((count, Some((fields, rows))))
}

async fn lock_target(
    context: &StatementContext,
    name: &ast::ObjectName,
    source: &Source,
    mode: LockMode,
    command: &str,
) -> Result<Arc<Table>> {
    let mut locked = None;
    // While the lock is awaited, the name may pass to another table.
    loop {
        let environment = context.environment();
        let table = writable_table(name, source, &environment)?;
        if locked.replace(table.id) == Some(table.id) {
            return Ok(table);
        }
        if environment.temporary_schema() != Some(table.schema) {
            context.require_writable(command)?;
            context.transaction.require_writable()?;
        }
        let (rights, changes) =
            (context.rights(), [Permission::Insert, Permission::Update, Permission::Delete]);
        if !rights.is_chained(table.id)
            && !changes.into_iter().any(|change| rights.has_on_any_column(change, table.id))
        {
            bail!(InsufficientPrivilege, "permission denied for table {}", table.name);
        }
        lock_views_over(context, table.id).await?;
        context.lock(table.id, mode).await?;
    }
}
