//! Reads a table for one statistics object: through the executor, which sorts any number of rows
//! within the memory limit, or straight from a few chunks when a query is waiting.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array};
use arrow::compute::{SortOptions, concat, sort_to_indices, take};
use futures::TryStreamExt;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use threescore_functions::{ScalarFunction, Vector, comparison_key};
use threescore_plan::{
    ColumnId, Columns, CompareOp, Expr, FileScan, FileSource, Node, Query, SortKey,
};
use threescore_storage::{
    Chunk, ColumnNumber, Findings, Reader, Sampling, Statistics, Table, ValueTest,
};
use threescore_types::{Result, SqlError, SqlType, Value, datetime};

use super::tally::Tally;
use crate::background::Runner;
use crate::plans;
use crate::widths::compacted;

pub(super) const DEFAULT_PERCENT: f64 = 20.0;
/// A table with fewer rows is always read in full.
const SAMPLED_TABLE_ROWS_MIN: u64 = 100_000;
/// No sample is smaller, whatever percentage was asked for.
const SAMPLE_ROWS_MIN: f64 = 1_000.0;
const QUICK_SAMPLE_ROWS: f64 = 20_000.0;
/// The rows of the chunks that a waiting query's sample may have to decode.
const QUICK_CHUNK_ROWS_MAX: u64 = 2_000_000;
const QUICK_CHUNKS_MIN: usize = 4;

pub(super) struct Survey<'a> {
    pub runner: &'a Runner<'a>,
    pub reader: &'a Reader,
    pub table: &'a Table,
    /// Taken no later than `reader`.
    pub row_mark: u64,
}

impl Survey<'_> {
    pub async fn findings(&self, object: &Statistics) -> Result<Findings> {
        let percent = match object.sampling {
            Sampling::Quick => return self.quick_findings(object, false),
            Sampling::Percent(percent) => percent,
        };
        let rows = self.reader.rows(self.table);
        let share = match rows < SAMPLED_TABLE_ROWS_MIN {
            true => 1.0,
            false => (percent / 100.0).max(SAMPLE_ROWS_MIN / rows as f64),
        };
        let is_filtered = !object.conditions.is_empty();
        let expected = if is_filtered { 0 } else { (rows as f64 * share) as u64 };
        let mut columns = Columns::default();
        let scan = plans::scan(&Arc::new(self.table.clone()), &mut columns);
        let sampled = (share < 1.0).then(|| is_sampled(scan.row_id, share));
        let plan = plans::filter(scan.plan, Vec::from_iter(sampled));
        let (tally, tallied) =
            self.tally(object, Query { plan, output: scan.columns, columns }, expected).await?;
        let scale = if is_filtered { 1.0 / share } else { rows as f64 / tallied.max(1) as f64 };
        self.finish(object, tally, scale)
    }

    /// For an external table. Its files must be read whole in any case, so no row is left out.
    pub async fn findings_in_files(
        &self,
        object: &Statistics,
        source: FileSource,
    ) -> Result<Findings> {
        let mut columns = Columns::default();
        let output: Vec<_> =
            self.table.columns.iter().map(|it| columns.add(&it.name, it.ty.clone())).collect();
        let read = output.iter().copied().zip(0..).collect();
        let plan =
            Node::Files(FileScan { name: self.table.name.clone(), source, columns: read }).into();
        let rows = Query { plan, output, columns };
        let counted = self.runner.run(Query { output: Vec::new(), ..rows.clone() }, self.reader)?;
        let table_rows =
            counted.try_fold(0, async |rows, it| Ok(rows + it.num_rows() as u64)).await?;
        let expected = if object.conditions.is_empty() { table_rows } else { 0 };
        let (tally, _) = self.tally(object, rows, expected).await?;
        Ok(Findings { updated: datetime::now(), table_rows, ..tally.finish(1.0, None) })
    }

    /// `rows` yields the table's columns. Also gives how many rows passed the object's filter.
    async fn tally(
        &self,
        object: &Statistics,
        rows: Query,
        expected: u64,
    ) -> Result<(Tally, usize)> {
        let (mut tally, mut tallied) = (Tally::new(object.columns.len(), expected), 0);
        let mut batches = self.runner.run(self.sorted(object, rows)?, self.reader)?;
        while let Some(batch) = batches.try_next().await? {
            let (keys, values) = batch.columns().split_at(object.columns.len());
            tally.add(keys, values)?;
            tallied += batch.num_rows();
        }
        Ok((tally, tallied))
    }

    /// Yields the keys of the object's columns and then their values.
    fn sorted(&self, object: &Statistics, rows: Query) -> Result<Query> {
        let Query { plan, output: all, mut columns } = rows;
        let value = |number| self.index_of(number).map(|at| Expr::Column(all[at]));
        let mut predicates = Vec::new();
        for condition in &object.conditions {
            let key = plans::keyed(value(condition.column)?, &columns)?;
            predicates.push(predicate(key, &condition.test, &columns));
        }
        let values = object.columns.iter().map(|(number, _)| value(*number));
        let values = values.collect::<Result<Vec<_>>>()?;
        let keys = values.iter().map(|value| plans::keyed(value.clone(), &columns));
        let listed = [keys.collect::<Result<_>>()?, values].concat();
        let input = plans::filter(plan, predicates);
        let (input, output) = plans::project(input, listed, &mut columns);
        let ascending = |id: &ColumnId| SortKey {
            expr: Expr::Column(*id),
            descending: false,
            nulls_first: true,
        };
        let keys = output[..object.columns.len()].iter().map(ascending).collect();
        Ok(Query { plan: Node::Sort { input, keys }.into(), output, columns })
    }

    /// Of the first column, with no filter. In a hurry, it leaves out chunks of a large table.
    pub fn quick_findings(&self, object: &Statistics, in_a_hurry: bool) -> Result<Findings> {
        let ((number, ty), rows) = (&object.columns[0], self.reader.rows(self.table));
        let all = self.reader.chunks(self.table)?;
        let stride = if in_a_hurry { rows.div_ceil(QUICK_CHUNK_ROWS_MAX) as usize } else { 1 };
        let stride = stride.min(all.len() / QUICK_CHUNKS_MIN).max(1);
        let chunks: Vec<&Chunk> = all.iter().step_by(stride).map(|chunk| &**chunk).collect();
        let offered: usize = chunks.iter().map(|chunk| live_rows(chunk)).sum();
        let is_sampled = rows >= SAMPLED_TABLE_ROWS_MIN;
        let share = if is_sampled { (QUICK_SAMPLE_ROWS / offered as f64).min(1.0) } else { 1.0 };
        let values = self.draw(&chunks, self.index_of(*number)?, ty, share)?;
        let keys = match comparison_key(ty)? {
            Some(key) => {
                key.call(&[Vector::array(values.clone())], values.len(), &self.runner.functions)?
                    .array
            }
            None => values.clone(),
        };
        let options = SortOptions { descending: false, nulls_first: true };
        let order = sort_to_indices(&keys, Some(options), None)?;
        let mut tally = Tally::new(1, values.len() as u64);
        tally.add(&[take(&keys, &order, None)?], &[take(&values, &order, None)?])?;
        let findings = self.finish(object, tally, rows as f64 / values.len().max(1) as f64)?;
        Ok(Findings { is_partial: stride > 1 || object.columns.len() > 1, ..findings })
    }

    /// Each live row with this chance, the same ones each time.
    fn draw(&self, chunks: &[&Chunk], column: usize, ty: &SqlType, share: f64) -> Result<ArrayRef> {
        let (mut random, mut parts) =
            (SmallRng::seed_from_u64(0), vec![new_empty_array(&ty.arrow())]);
        let mut skip = || match share < 1.0 {
            true => ((1.0 - random.random::<f64>()).ln() / (1.0 - share).ln()) as usize,
            false => 0,
        };
        for chunk in chunks {
            self.runner.functions.session.check_cancelled()?;
            let (mut positions, mut row) = (Vec::new(), skip());
            while row < chunk.rows() {
                if chunk.deleted().is_none_or(|deleted| !deleted.contains(row as u32)) {
                    positions.push(row as u32);
                }
                row += 1 + skip();
            }
            if !positions.is_empty() {
                parts
                    .push(compacted(&chunk.segment(column)?.take(&UInt32Array::from(positions))?)?);
            }
        }
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    fn finish(&self, object: &Statistics, tally: Tally, scale: f64) -> Result<Findings> {
        let stored = self.reader.statistics(self.table);
        let first = &stored.columns[self.index_of(object.columns[0].0)?];
        let distinct = object.conditions.is_empty().then_some(first.distinct as f64);
        Ok(Findings {
            updated: datetime::now(),
            table_rows: stored.rows,
            row_mark: self.row_mark,
            ..tally.finish(scale.max(1.0), distinct)
        })
    }

    fn index_of(&self, number: ColumnNumber) -> Result<usize> {
        (self.table.column_index(number))
            .ok_or_else(|| SqlError::internal("statistics describe a column that is gone"))
    }
}

fn live_rows(chunk: &Chunk) -> usize {
    chunk.rows() - chunk.deleted().map_or(0, |deleted| deleted.len() as usize)
}

fn predicate(key: Expr, test: &ValueTest, columns: &Columns) -> Expr {
    let compared = |op, bound: &Value| {
        Expr::compare(op, key.clone(), Expr::Constant(bound.clone(), key.ty(columns)))
    };
    match test {
        ValueTest::IsNull => key.is_null(),
        ValueTest::NotAmong(values) if values.is_empty() => key.is_null().negate(),
        ValueTest::Among(values) => Expr::InList(Box::new(key), values.as_slice().into()),
        ValueTest::NotAmong(values) => {
            Expr::InList(Box::new(key), values.as_slice().into()).negate()
        }
        ValueTest::Above { bound, inclusive: true } => compared(CompareOp::GtEq, bound),
        ValueTest::Above { bound, inclusive: false } => compared(CompareOp::Gt, bound),
        ValueTest::Below { bound, inclusive: true } => compared(CompareOp::LtEq, bound),
        ValueTest::Below { bound, inclusive: false } => compared(CompareOp::Lt, bound),
    }
}

/// True of each row with this chance.
fn is_sampled(row_id: ColumnId, share: f64) -> Expr {
    let function =
        ScalarFunction::new("is_sampled", vec![SqlType::Int8], SqlType::Bool, move |call| {
            call.map1(|id: i64| Ok(SmallRng::seed_from_u64(id as u64).random_bool(share)))
        });
    let function = ScalarFunction { fallible: false, ..function };
    Expr::Call(Arc::new(function), vec![Expr::Column(row_id)])
}
