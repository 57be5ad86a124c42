//! Set-returning functions: repeats each input row for the rows that they return.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow::datatypes::SchemaRef;
use threescore_functions::SetFunction;
use threescore_types::{Result, Value};

use crate::batch::{self, BATCH_ROWS};
use crate::eval::Projection;
use crate::step::{self, BatchStream, Operator, Step};

pub struct ProjectSet {
    pub input: Step,
    /// The input's columns that are repeated.
    pub kept: Vec<usize>,
    pub calls: Vec<(Arc<SetFunction>, Projection)>,
    pub has_ordinality: bool,
    pub schema: SchemaRef,
}

impl Operator for ProjectSet {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::expand_batches(self.input.stream(partition), move |rows| {
            let arguments = self
                .calls
                .iter()
                .map(|(_, arguments)| arguments.evaluate(&rows))
                .collect::<Result<_>>()?;
            let mut expansion = Expansion {
                step: self.clone(),
                rows,
                arguments,
                row: 0,
                running: Vec::new(),
                ordinal: 0,
            };
            Ok(std::iter::from_fn(move || expansion.next().transpose()))
        })
    }
}

/// One call for one input row.
struct Running {
    batches: std::iter::Fuse<Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>>,
    /// Results not yet used; empty when more must be asked for.
    held: Vec<ArrayRef>,
}

impl Running {
    /// How many results are at hand; none once the call has ended.
    fn available(&mut self) -> Result<Option<usize>> {
        while self.held.first().is_none_or(|array| array.is_empty()) {
            let Some(next) = self.batches.next() else { return Ok(None) };
            self.held = next?;
        }
        Ok(Some(self.held[0].len()))
    }

    /// The next `count` results, which are NULL once the call has ended.
    fn take(&mut self, count: usize, function: &SetFunction) -> Vec<ArrayRef> {
        if self.held.first().is_none_or(|array| array.is_empty()) {
            return function
                .columns
                .iter()
                .map(|column| new_null_array(&column.ty.arrow(), count))
                .collect();
        }
        let split = |held: &mut ArrayRef| {
            let first = held.slice(0, count);
            *held = held.slice(count, held.len() - count);
            first
        };
        self.held.iter_mut().map(split).collect()
    }
}

struct Expansion {
    step: Arc<ProjectSet>,
    rows: RecordBatch,
    arguments: Vec<Vec<ArrayRef>>,
    /// The input row being expanded, with its calls and how many rows they have given.
    row: usize,
    running: Vec<Running>,
    ordinal: i64,
}

impl Expansion {
    fn start_row(&mut self) -> Result<()> {
        for ((function, _), arguments) in self.step.calls.iter().zip(&self.arguments) {
            let arguments: Vec<Value> =
                arguments.iter().map(|array| Value::from_array(array, self.row)).collect();
            let batches = function.call(&arguments, &self.step.input.run.functions)?.fuse();
            self.running.push(Running { batches, held: Vec::new() });
        }
        self.ordinal = 0;
        Ok(())
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut repeats, mut ordinals, mut results) =
            (Vec::new(), Vec::new(), Vec::<Vec<ArrayRef>>::new());
        while self.row < self.rows.num_rows() && repeats.len() < BATCH_ROWS {
            if self.running.is_empty() {
                self.start_row()?;
            }
            let available: Vec<_> =
                self.running.iter_mut().map(Running::available).collect::<Result<_>>()?;
            let Some(count) = available.into_iter().flatten().min() else {
                self.running.clear();
                self.row += 1;
                continue;
            };
            let calls = self.running.iter_mut().zip(&self.step.calls);
            results.push(
                calls.flat_map(|(running, (function, _))| running.take(count, function)).collect(),
            );
            repeats.extend(std::iter::repeat_n(self.row as u32, count));
            ordinals.extend(self.ordinal + 1..=self.ordinal + count as i64);
            self.ordinal += count as i64;
        }
        let Some(first) = results.first() else { return Ok(None) };
        let repeats = UInt32Array::from(repeats);
        let mut columns = batch::take_all(&batch::select(&self.rows, &self.step.kept), &repeats)?;
        for column in 0..first.len() {
            columns.push(batch::concat_arrays(results.iter().map(|result| &result[column]))?);
        }
        if self.step.has_ordinality {
            columns.push(Arc::new(Int64Array::from(ordinals)));
        }
        batch::assemble(&self.step.schema, columns, repeats.len()).map(Some)
    }
}
