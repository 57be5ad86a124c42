//! ON CONFLICT: turns each batch of proposed rows into the rows to write.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::{filter_record_batch, interleave_record_batch, take_record_batch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use threescore_binder::{Conflict, RowQuery};
use threescore_storage::{Key, KeyHolder, Reader};
use threescore_types::{Result, SqlError, batch_of, sql_error};

use super::Inserter;
use crate::context::StatementContext;

pub(super) struct Arbiter<'a> {
    context: &'a StatementContext,
    /// The table as the statement found it.
    before: &'a Reader,
    conflict: Conflict,
}

impl<'a> Arbiter<'a> {
    pub(super) fn new(
        context: &'a StatementContext,
        before: &'a Reader,
        conflict: Conflict,
    ) -> Self {
        Self { context, before, conflict }
    }

    pub(super) async fn settle(
        &self,
        inserter: &mut Inserter,
        rows: RecordBatch,
    ) -> Result<RecordBatch> {
        match &self.conflict {
            Conflict::Skip(keys) => skip(inserter, keys, &rows),
            Conflict::Update(key, update) => self.upsert(inserter, key, update, rows).await,
        }
    }

    /// Deletes the stored rows that are updated. Their new versions take the proposed rows' places.
    async fn upsert(
        &self,
        inserter: &mut Inserter,
        key: &Key,
        update: &RowQuery,
        rows: RecordBatch,
    ) -> Result<RecordBatch> {
        let table = inserter.table().clone();
        // For each proposed row: the stored row that it meets, and the batch and row to write.
        let (mut stored_ids, mut outcomes) = (Vec::new(), Vec::new());
        for (place, holder) in inserter.holders(key, &rows)?.into_iter().enumerate() {
            let stored = match holder {
                KeyHolder::Nobody => None,
                KeyHolder::Row(id) => Some(id),
                KeyHolder::Written | KeyHolder::Earlier(_) => return Err(affected_twice()),
            };
            stored_ids.push(stored);
            outcomes.push(stored.is_none().then_some((0, place)));
        }
        let ids: Vec<i64> = stored_ids.iter().flatten().copied().collect();
        if ids.is_empty() {
            return Ok(rows);
        }
        let places = (0..).zip(&stored_ids).filter_map(|(place, id)| id.and(Some(place)));
        let places = Int64Array::from_iter_values(places);
        // An earlier part of the statement's WITH may have written them.
        let mut input = self.context.transaction.reader().fetch(&table, &ids)?;
        input.extend_from_slice(take_record_batch(&rows, &places)?.columns());
        input.push(Arc::new(places));
        let query = update.over(vec![batch_of(input, ids.len())?]);

        let mut updates = self.context.run_on(query, self.before)?;
        let (mut sources, mut replaced) = (vec![rows], Vec::new());
        while let Some(batch) = updates.try_next().await? {
            let (row, places) = batch.columns().split_at(table.columns.len());
            for (at, place) in places[0].as_primitive::<Int64Type>().values().iter().enumerate() {
                outcomes[*place as usize] = Some((sources.len(), at));
                replaced.extend(stored_ids[*place as usize]);
            }
            let updated = inserter.rules.generate(row.to_vec(), batch.num_rows())?;
            inserter.rules.check(&updated)?;
            sources.push(updated);
        }
        if self.context.transaction.delete(&table, &replaced)?.contains(&false) {
            return Err(affected_twice());
        }
        let picks: Vec<(usize, usize)> = outcomes.into_iter().flatten().collect();
        Ok(interleave_record_batch(&sources.iter().collect::<Vec<_>>(), &picks)?)
    }
}

/// Keeps the rows whose keys are all free. A row that is left out takes none of its keys, so a
/// later row of the batch may still have them.
fn skip(inserter: &mut Inserter, keys: &[Key], rows: &RecordBatch) -> Result<RecordBatch> {
    // For each key and row: the first row of the batch with that value, unless it is stored.
    let mut firsts: Vec<Vec<Option<usize>>> = Vec::new();
    for key in keys {
        let mut first = Vec::with_capacity(rows.num_rows());
        for (place, holder) in inserter.holders(key, rows)?.into_iter().enumerate() {
            first.push(match holder {
                KeyHolder::Nobody => Some(place),
                KeyHolder::Earlier(earlier) => first[earlier],
                KeyHolder::Row(_) | KeyHolder::Written => None,
            });
        }
        firsts.push(first);
    }
    let mut taken = HashSet::new();
    let kept = (0..rows.num_rows()).map(|place| {
        let values = || firsts.iter().map(|first| first[place]).enumerate();
        let is_free = values().all(|value| value.1.is_some() && !taken.contains(&value));
        taken.extend(values().filter(|_| is_free));
        is_free
    });
    Ok(filter_record_batch(rows, &BooleanArray::from(kept.collect::<Vec<_>>()))?)
}

fn affected_twice() -> SqlError {
    sql_error!(
        CardinalityViolation,
        "ON CONFLICT DO UPDATE command cannot affect row a second time"
    )
    .hint(
        "Ensure that no rows proposed for insertion within the same command have duplicate \
             constrained values.",
    )
}
