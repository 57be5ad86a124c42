//! Brings the views over a table up to date with what a statement did to it.
//!
//! It does not matter how the statement changed the rows: storage tells which came and which went.
//!
//! What must stay true: at every commit, a view's rows add up to its query. Tracking rows commit
//! with the change that they stand for, so writers of a single table need not know of each other.
//! Under a join they do: if two add the matching rows of two tables, neither sees the pair. So
//! writers under a join view take turns by the view's lock, and each sees the commits before it.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use threescore_plan::{ColumnId, Columns, CompareOp, Expr, JoinKind, Query};
use threescore_storage::{ChangedRows, Isolation, LockMode, Oid, Reader, RowChanges, View};
use threescore_types::{Result, batch_of};

use super::definition::{Definition, Maintained, among_groups, same_keys};
use super::folding::delete_rows;
use super::parts::Deletion;
use crate::background::Runner;
use crate::context::StatementContext;
use crate::plans;

/// Changed rows are held in memory about this much at a time.
const SLICE_BYTES: usize = 64 << 20;

/// Runs work that may change the rows of tables. Every statement that can must go through here.
pub async fn with_upkeep<T>(
    context: &StatementContext,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let before = context.transaction.reader();
    let result = work.await?;
    let after = context.transaction.reader();
    if after.catalog().maintained_views().next().is_none() {
        return Ok(result);
    }
    let rebased = before.with_snapshot_of(&after);
    for view in after.catalog().maintained_views() {
        // One that the statement itself built is current already.
        if rebased.catalog().view(view.id).is_some_and(|earlier| earlier.is_maintained()) {
            let changes = changes_under(view, &rebased, &after);
            if !changes.is_empty() {
                let context_text =
                    || format!("keeping materialized view \"{}\" current", view.name);
                let work = Box::pin(follow(context, view, changes));
                work.await.map_err(|error| error.without_position().context(context_text()))?;
            }
        }
    }
    Ok(result)
}

/// For a writer to call before it locks the table. Taking these locks only afterwards would be
/// just as right, but could deadlock with the writers of the views' other tables.
pub async fn lock_views_over(context: &StatementContext, table: Oid) -> Result<()> {
    let catalog = context.transaction.catalog();
    for view in catalog.maintained_views().filter(|view| is_join(view) && view.reads(table)) {
        context.lock(view.id, LockMode::Write).await?;
    }
    Ok(())
}

fn is_join(view: &View) -> bool {
    view.bindings.len() > 1
}

fn changes_under(view: &View, before: &Reader, after: &Reader) -> Vec<(Oid, RowChanges)> {
    let tables = view.bindings.iter().map(|binding| binding.relation);
    let changes = tables.map(|table| (table, after.changes_since(before, table)));
    changes.filter(|(_, changes)| !changes.is_empty()).collect()
}

async fn follow(
    context: &StatementContext,
    view: &View,
    changes: Vec<(Oid, RowChanges)>,
) -> Result<()> {
    if is_join(view) {
        context.lock(view.id, LockMode::Write).await?;
        if context.transaction.isolation() != Isolation::ReadCommitted {
            // Fails if the snapshot has missed rows that the changed ones would join.
            for other in
                view.bindings.iter().filter(|it| changes.iter().all(|own| own.0 != it.relation))
            {
                context.lock(other.relation, LockMode::Write).await?;
            }
        }
    }
    let Some(follower) = Follower::locking(context, view.id, LockMode::Insert).await? else {
        return Ok(());
    };
    let (table, changed) = &changes[0];
    let removed: usize = changed.removed.iter().map(ChangedRows::rows).sum();
    let reader = context.transaction.reader();
    let remaining = reader.catalog().table(*table).map_or(0, |table| reader.rows(table));
    if changes.len() > 1 || removed as u64 > remaining {
        return follower.recompute(None).await;
    }
    let parts = &follower.view.definition.parts;
    if removed > 0 && parts.iter().any(|part| part.deletion != Deletion::Subtract) {
        // No fold may replace the rows by which it is judged whether a group lost its extreme.
        context.lock(follower.view.table.id, LockMode::Write).await?;
    }
    follower.apply(*table, changed).await
}

struct Follower<'a> {
    context: &'a StatementContext,
    runner: Runner<'a>,
    view: Maintained,
}

impl<'a> Follower<'a> {
    /// `None` if the view was dropped or disabled while its locks were awaited.
    async fn locking(
        context: &'a StatementContext,
        view: Oid,
        mode: LockMode,
    ) -> Result<Option<Self>> {
        let catalog = context.transaction.catalog();
        if let Some(table) = catalog.view(view).and_then(|view| catalog.stored_rows(view)) {
            context.lock(table.id, mode).await?;
        }
        let catalog = context.transaction.catalog();
        let Some(view) = catalog.view(view).filter(|view| view.is_maintained()) else {
            return Ok(None);
        };
        let server = &context.session().server;
        let view = Maintained::of(server, context.transaction.database(), &catalog, view)?;
        Ok(Some(Self { context, runner: Runner::of(context), view }))
    }

    async fn append(&self, query: Query) -> Result<()> {
        let transaction = &self.context.transaction;
        self.runner
            .append(query, &transaction.reader(), transaction, &self.view.table)
            .await
            .map(drop)
    }

    async fn collect(&self, query: Query, reader: &Reader) -> Result<Vec<RecordBatch>> {
        self.runner.run(query, reader)?.try_collect().await
    }

    async fn apply(&self, table: Oid, changes: &RowChanges) -> Result<()> {
        let (definition, before) = (&self.view.definition, self.context.transaction.reader());
        let mut outdated = Vec::new();
        let mut removed = changes.removed.iter();
        while let Some(rows) = next_slice(&mut removed, definition, table)? {
            let gone = self.collect(definition.rows_for(table, rows), &before).await?;
            if let Some(query) = self.outdated_groups(gone.clone())? {
                outdated.extend(self.collect(query, &before).await?);
            }
            self.append(self.withdrawal(gone)?).await?;
        }
        let mut added = changes.added.iter();
        while let Some(rows) = next_slice(&mut added, definition, table)? {
            self.append(definition.rows_for(table, rows)).await?;
        }
        if outdated.iter().any(|batch| batch.num_rows() > 0) {
            self.recompute(Some(outdated)).await?;
        }
        Ok(())
    }

    /// New columns like those of the view's table.
    fn stored_columns(&self, columns: &mut Columns) -> Vec<ColumnId> {
        self.view.table.columns.iter().map(|it| columns.add(&it.name, it.ty.clone())).collect()
    }

    /// Yields the tracking rows that take these rows of the view's table away.
    fn withdrawal(&self, gone: Vec<RecordBatch>) -> Result<Query> {
        let (definition, mut columns) = (&self.view.definition, Columns::default());
        let ids = self.stored_columns(&mut columns);
        let (keys, parts) = ids.split_at(definition.keys.len());
        let withdrawn =
            definition.parts.iter().zip(parts).map(|(it, id)| it.withdrawn(*id, &columns));
        let values = keys.iter().map(|id| Ok(Expr::Column(*id))).chain(withdrawn);
        let values = values.collect::<Result<_>>()?;
        let (plan, output) =
            plans::project(plans::batches("gone", &ids, gone), values, &mut columns);
        Ok(Query { plan, output, columns })
    }

    /// Yields those of these rows that tracking rows cannot take away. `None` if they always can.
    fn outdated_groups(&self, gone: Vec<RecordBatch>) -> Result<Option<Query>> {
        let (definition, mut columns) = (&self.view.definition, Columns::default());
        let has = |deletion| definition.parts.iter().any(|part| part.deletion == deletion);
        let output = self.stored_columns(&mut columns);
        let gone = plans::batches("gone", &output, gone);
        if has(Deletion::Recompute) || !has(Deletion::CheckExtreme) {
            return Ok(has(Deletion::Recompute).then_some(Query { plan: gone, output, columns }));
        }
        let stored = plans::scan(&self.view.table, &mut columns);
        let (groups, folded) = definition.folded(stored.plan, &stored.columns, &mut columns)?;
        let keys = definition.keys.len();
        let mut conditions = same_keys(output[..keys].iter().map(|id| Expr::Column(*id)), &folded);
        let mut lost_extremes = Vec::new();
        for (part, place) in definition.parts.iter().zip(keys..) {
            if part.deletion == Deletion::CheckExtreme {
                let [a, b] =
                    [&output, &folded].map(|it| plans::keyed(Expr::Column(it[place]), &columns));
                lost_extremes.push(Expr::compare(CompareOp::Eq, a?, b?));
            }
        }
        conditions.push(Expr::or(lost_extremes));
        let plan = plans::join(JoinKind::Semi, gone, groups, conditions);
        Ok(Some(Query { plan, output, columns }))
    }

    /// Replaces the rows of these groups, or of all, with what the base tables say.
    async fn recompute(&self, groups: Option<Vec<RecordBatch>>) -> Result<()> {
        let Maintained { definition, table } = &self.view;
        self.context.lock(table.id, LockMode::Write).await?;
        let mut columns = Columns::default();
        let plans::TableRows { mut plan, columns: stored, row_id } =
            plans::scan(table, &mut columns);
        if let Some(groups) = groups.clone() {
            let keys = stored[..definition.keys.len()].iter().map(|id| Expr::Column(*id));
            plan = among_groups(plan, &Vec::from_iter(keys), groups, &mut columns);
        }
        let old = Query { plan, output: vec![row_id], columns };
        delete_rows(&self.runner, old, &self.context.transaction, table).await?;
        let new = groups.map_or_else(|| definition.all_rows(), |it| definition.rows_of_groups(it));
        self.append(new).await
    }
}

fn next_slice<'a>(
    changed: &mut impl Iterator<Item = &'a ChangedRows>,
    definition: &Definition,
    table: Oid,
) -> Result<Option<Vec<RecordBatch>>> {
    let read: Vec<_> = definition.columns_read(table).into_iter().map(|it| it.1).collect();
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while bytes < SLICE_BYTES
        && let Some(rows) = changed.next()
    {
        let batch = batch_of(rows.read(&read)?, rows.rows())?;
        bytes += batch.get_array_memory_size();
        batches.push(batch);
    }
    Ok(Some(batches).filter(|batches| !batches.is_empty()))
}
