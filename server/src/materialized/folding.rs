//! Merges a view's tracking rows in the background, so that reading it stays cheap.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::{FutureExt, TryStreamExt};
use threescore_plan::{Columns, Query};
use threescore_storage::{Connection, LockMode, Oid, Reader, Table, Transaction, View};
use threescore_types::Result;

use super::definition::Maintained;
use crate::background::Runner;
use crate::context::StatementContext;
use crate::plans;

/// A view is folded when it has this many rows for each group, and at least so many to lose.
const OVERHEAD_MAX: f64 = 1.5;
const TRACKING_ROWS_MIN: u64 = 100;

/// For each view of a database, the rows that it may have before its groups are counted again.
#[derive(Default)]
pub struct FoldHistory(HashMap<Oid, u64>);

fn rows_allowed(groups: u64) -> u64 {
    ((groups as f64 * OVERHEAD_MAX) as u64).max(groups + TRACKING_ROWS_MIN)
}

impl FoldHistory {
    /// Says whether it could fold all that have grown.
    pub async fn fold_grown(
        &mut self,
        runner: &Runner<'_>,
        connection: &Connection,
    ) -> Result<bool> {
        let reader = connection.begin().reader();
        let catalog = reader.catalog();
        self.0.retain(|view, _| catalog.view(*view).is_some());
        let mut is_done = true;
        for view in catalog.maintained_views() {
            let rows = catalog.stored_rows(view).map_or(0, |table| reader.rows(table));
            let allowed = self.0.entry(view.id).or_insert(TRACKING_ROWS_MIN);
            *allowed = rows_allowed(rows).min(*allowed);
            if rows <= *allowed {
                continue;
            }
            let maintained = Maintained::of(runner.server, connection.database(), catalog, view)?;
            let groups = count_groups(runner, &maintained, &reader).await?;
            if rows <= rows_allowed(groups) || fold(runner, &maintained, connection).await? {
                *allowed = rows_allowed(groups);
            } else {
                is_done = false;
            }
        }
        Ok(is_done)
    }
}

/// Gives up rather than wait for a writer. Rows that are appended meanwhile simply stay.
async fn fold(runner: &Runner<'_>, view: &Maintained, connection: &Connection) -> Result<bool> {
    let (transaction, table) = (connection.begin(), &view.table);
    let is_locked = transaction.lock(table.id, LockMode::Write).now_or_never() == Some(Ok(()));
    let reader = transaction.reader();
    if !is_locked || reader.catalog().table(table.id) != Some(table) {
        return Ok(false);
    }
    let mut columns = Columns::default();
    let stored = plans::scan(table, &mut columns);
    let all = Query { plan: stored.plan, output: vec![stored.row_id], columns };
    delete_rows(runner, all, &transaction, table).await?;
    runner.append(view.definition.folded_rows(table)?, &reader, &transaction, table).await?;
    transaction.commit().map(|()| true)
}

/// Deletes the rows whose ids a query yields.
pub(super) async fn delete_rows(
    runner: &Runner<'_>,
    query: Query,
    transaction: &Transaction,
    table: &Arc<Table>,
) -> Result<()> {
    let mut batches = runner.run(query, &transaction.reader())?;
    while let Some(batch) = batches.try_next().await? {
        transaction.delete(table, batch.column(0).as_primitive::<Int64Type>().values())?;
    }
    Ok(())
}

async fn count_groups(runner: &Runner<'_>, view: &Maintained, reader: &Reader) -> Result<u64> {
    let query = Query { output: Vec::new(), ..view.definition.folded_rows(&view.table)? };
    let batches = runner.run(query, reader)?;
    batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as u64)).await
}

/// The rows that a view would have once folded, and those that it has.
pub async fn overhead(context: &StatementContext, view: &View) -> Result<(u64, u64)> {
    let reader = context.reader();
    let rows = reader.catalog().stored_rows(view).map_or(0, |table| reader.rows(table));
    if !view.is_maintained() {
        return Ok((rows, rows));
    }
    let server = &context.session().server;
    let maintained =
        Maintained::of(server, context.transaction.database(), reader.catalog(), view)?;
    Ok((count_groups(&Runner::of(context), &maintained, &reader).await?, rows))
}
