//! Tries a scan's filters on its own rows, where formulas would only guess.
//!
//! A small table, typically a dimension, is read whole. That also gives the range of the keys that
//! survive, which decides a join's size: one year of a calendar is 0.5% of its days, but may be a
//! fifth of the sales. Of a large table, a few short runs are read.

use std::ops;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat, filter, max, min};
use arrow::datatypes::{DataType, Int64Type};
use threescore_exec::Evaluator;
use threescore_plan::{ColumnId, Expr, Scan, ScanColumn};
use threescore_storage::Chunk;
use threescore_types::{Result, SqlError, batch_of};

use super::Estimator;
use super::profile::Range;

pub const WHOLE_TABLE_ROWS_MAX: f64 = 100_000.0;
const SAMPLE_CHUNKS: usize = 2;
const RUNS_PER_CHUNK: usize = 32;
const RUN_ROWS: usize = 32;

#[derive(Default)]
pub struct Sample {
    tried: usize,
    passed: usize,
    /// For a whole table, the range of each integer column among the rows that passed.
    pub ranges: Vec<(ColumnId, Range)>,
}

impl Sample {
    /// When nothing passed, all that is known is an upper bound on the guess.
    pub fn share(&self, guess: f64) -> f64 {
        let tried = self.tried.max(1) as f64;
        if self.passed == 0 { guess.min(0.5 / tried) } else { self.passed as f64 / tried }
    }

    fn widen(&mut self, column: ColumnId, values: &ArrayRef) -> Result<()> {
        let values = cast(values, &DataType::Int64)?;
        let values = values.as_primitive::<Int64Type>();
        let Some((low, high)) = min(values).zip(max(values)) else { return Ok(()) };
        let range = Range { low: low as f64, high: high as f64 };
        match self.ranges.iter_mut().find(|(id, _)| *id == column) {
            Some((_, known)) => *known = known.union(range),
            None => self.ranges.push((column, range)),
        }
        Ok(())
    }
}

impl Estimator<'_> {
    /// Deleted rows are counted too, so an error here says nothing about the query.
    pub(super) fn sample(&self, scan: &Scan, whole: bool) -> Result<Sample> {
        let predicate = Expr::and(scan.filters.clone());
        let read = predicate.columns();
        let stored = scan.columns.iter().filter_map(|(id, source)| match source {
            ScanColumn::Stored(index) => Some((*id, *index)),
            ScanColumn::RowId => None,
        });
        let (layout, indexes): (Vec<_>, Vec<_>) =
            stored.clone().filter(|(id, _)| read.contains(id)).unzip();
        if layout.len() < read.len() || predicate.is_volatile() {
            return Err(SqlError::internal("these filters cannot be sampled"));
        }
        let evaluator =
            Evaluator::new(&predicate, &layout, self.columns, &Arc::new(self.context.clone()))?;
        let chunks = self.reader.chunks(&scan.table)?;
        let step = if whole { 1 } else { chunks.len().div_ceil(SAMPLE_CHUNKS).max(1) };
        let mut sample = Sample::default();
        for chunk in chunks.iter().step_by(step).filter(|chunk| chunk.rows() > 0) {
            let batch = read_runs(chunk, &indexes, &runs(chunk.rows(), whole))?;
            let passed = evaluator.evaluate(&batch)?;
            let passed = passed.as_boolean();
            sample.tried += batch.num_rows();
            sample.passed += passed.true_count();
            for (id, index) in stored.clone() {
                if whole && self.columns.ty(id).arrow().is_integer() && passed.true_count() > 0 {
                    let values = chunk.segment(index)?.decode(0..chunk.rows());
                    sample.widen(id, &filter(&values, passed)?)?;
                }
            }
        }
        Ok(sample)
    }
}

fn runs(rows: usize, whole: bool) -> Vec<ops::Range<usize>> {
    if whole || rows <= RUNS_PER_CHUNK * RUN_ROWS {
        return std::iter::once(0..rows).collect();
    }
    let starts = (0..RUNS_PER_CHUNK).map(|run| run * (rows / RUNS_PER_CHUNK));
    starts.map(|start| start..start + RUN_ROWS).collect()
}

fn read_runs(chunk: &Chunk, columns: &[usize], runs: &[ops::Range<usize>]) -> Result<RecordBatch> {
    let mut arrays = Vec::new();
    for column in columns {
        let segment = chunk.segment(*column)?;
        let pieces: Vec<ArrayRef> = runs.iter().map(|run| segment.decode(run.clone())).collect();
        arrays.push(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
    }
    batch_of(arrays, runs.iter().map(|run| run.len()).sum())
}
