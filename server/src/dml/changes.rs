//! Applies the rows of an UPDATE, DELETE or MERGE, laid out as [`Change`] says.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use threescore_binder::Change;
use threescore_storage::{Table, Transaction, Writer};
use threescore_types::{Result, batch_of, sql_error};

use super::rules::RowRules;
use crate::context::StatementContext;

pub(super) struct Changer {
    transaction: Transaction,
    table: Arc<Table>,
    is_merge: bool,
    /// A DELETE has neither.
    writing: Option<(RowRules, Writer)>,
}

impl Changer {
    pub(super) fn new(
        context: &StatementContext,
        table: Arc<Table>,
        change: Change,
    ) -> Result<Self> {
        let transaction = context.transaction.clone();
        let writing = match change {
            Change::Delete => None,
            _ => Some((RowRules::new(context, table.clone())?, transaction.writer(&table)?)),
        };
        Ok(Self { transaction, table, is_merge: matches!(change, Change::Merge), writing })
    }

    /// Gives the rows that took effect, as RETURNING reads them.
    pub(super) fn apply(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let last = batch.num_columns() - 1;
        let ids: Vec<i64> =
            batch.column(last).as_primitive::<Int64Type>().iter().flatten().collect();
        let deleted = self.transaction.delete(&self.table, &ids)?;
        if !self.is_merge {
            // Of the several times that a join may yield a row, the first counts.
            return self.write(filter_record_batch(batch, &BooleanArray::from(deleted))?);
        }
        if deleted.contains(&false) {
            return Err(sql_error!(
                CardinalityViolation,
                "MERGE command cannot affect row a second time"
            )
            .hint("Ensure that not more than one source row matches any one target row."));
        }
        self.write(filter_record_batch(batch, batch.column(last - 1).as_boolean())?)?;
        Ok(batch.clone())
    }

    fn write(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some((rules, writer)) = &mut self.writing else {
            return Ok(batch);
        };
        let (row, rest) = batch.columns().split_at(self.table.columns.len());
        let rows = rules.generate(row.to_vec(), batch.num_rows())?;
        rules.check(&rows)?;
        writer.write(&rows)?;
        batch_of([rows.columns(), rest].concat(), batch.num_rows())
    }

    pub(super) fn finish(self) -> Result<()> {
        self.writing.map_or(Ok(()), |(_, writer)| writer.finish())
    }
}
