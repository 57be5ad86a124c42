//! The window step: sorts one partition of the plan, and hands its runs to the window functions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, Rows, SortField};
use futures::{StreamExt, stream};
use threescore_functions::Sorter;
use threescore_plan::{FrameBound, WindowCall};
use threescore_resources::cpu;
use threescore_types::{Result, SqlType};

use crate::eval::{Evaluator, Projection, Scope};
use crate::keys::KeyIndex;
use crate::lanes::Collected;
use crate::spill::{Buckets, Depth, Stash, read_pile};
use crate::step::{self, BatchStream, Operator, Step};
use crate::window::{self, WindowInput};
use crate::{batch, lanes};

pub struct Window {
    pub input: Step,
    pub partition: Projection,
    /// Whether there are partition keys, and they give the same values each time.
    pub is_divisible: bool,
    pub order: Projection,
    pub directions: Vec<SortOptions>,
    pub calls: Vec<Call>,
    pub schema: SchemaRef,
}

pub struct Call {
    call: WindowCall,
    returns: SqlType,
    arguments: Projection,
    filter: Option<Evaluator>,
    /// The key and the edge of each bound that is a RANGE offset.
    bounds: [Option<Projection>; 2],
}

impl Call {
    pub fn new(call: WindowCall, returns: SqlType, scope: Scope) -> Result<Self> {
        let bound = |bound: &FrameBound| match bound {
            FrameBound::Value { key, edge } => Projection::new([key, edge], scope).map(Some),
            _ => Ok(None),
        };
        Ok(Self {
            arguments: Projection::new(&call.arguments, scope)?,
            filter: call.filter.as_ref().map(|filter| scope.evaluator(filter)).transpose()?,
            bounds: [bound(&call.frame.start)?, bound(&call.frame.end)?],
            returns,
            call,
        })
    }

    fn input(&self, rows: &RecordBatch, order: SortOptions) -> Result<WindowInput> {
        let bound = |bound: &Option<Projection>| {
            bound
                .as_ref()
                .map(|bound| bound.evaluate(rows).map(|both| (both[0].clone(), both[1].clone())))
                .transpose()
        };
        let filter = self.filter.as_ref().map(|filter| filter.evaluate(rows)).transpose()?;
        Ok(WindowInput {
            function: self.call.function.clone(),
            returns: self.returns.clone(),
            arguments: self.arguments.evaluate(rows)?,
            filter: filter.map(|filter| filter.as_boolean().clone()),
            frame: self.call.frame.clone(),
            start_values: bound(&self.bounds[0])?,
            end_values: bound(&self.bounds[1])?,
            order,
        })
    }
}

impl Window {
    fn evaluate(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (mut sorted, partitions) =
            group_rows(&self.partition.evaluate(rows)?, rows.num_rows())?;
        let peers = match self.order_keys(rows)? {
            None => partitions.clone(),
            Some(keys) => {
                let (mut sorter, mut peers) = (Sorter::new(&keys), Vec::new());
                for partition in &partitions {
                    self.input.run.check_wanted()?;
                    let mut start = partition.start;
                    sorter.sort(&mut sorted[partition.clone()], |length| {
                        peers.push(start..start + length);
                        start += length;
                    });
                }
                peers
            }
        };
        let rows = batch::take_rows(rows, &UInt32Array::from(sorted))?;
        let mut columns = rows.columns().to_vec();
        for call in &self.calls {
            let input = call.input(&rows, self.directions.first().copied().unwrap_or_default())?;
            columns.push(window::evaluate(&input, &partitions, &peers, &self.input.run.functions)?);
        }
        batch::assemble(&self.schema, columns, rows.num_rows())
    }

    fn order_keys(&self, rows: &RecordBatch) -> Result<Option<Rows>> {
        if self.directions.is_empty() {
            return Ok(None);
        }
        let keys = self.order.evaluate(rows)?;
        let field = |(key, options): (&ArrayRef, &SortOptions)| {
            SortField::new_with_options(key.data_type().clone(), *options)
        };
        let converter = RowConverter::new(keys.iter().zip(&self.directions).map(field).collect())?;
        Ok(Some(converter.convert_columns(&keys)?))
    }
}

/// Lists the rows so that equal keys are together, and gives each key's run. Needs no comparisons.
fn group_rows(keys: &[ArrayRef], rows: usize) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
    if keys.is_empty() {
        return Ok(((0..rows as u32).collect(), std::iter::once(0..rows).collect()));
    }
    let (mut index, mut ids) =
        (KeyIndex::new(keys.iter().map(|key| key.data_type()), 0)?, Vec::new());
    index.intern(keys, &mut ids)?;
    let mut runs = vec![0..0; index.count()];
    ids.iter().for_each(|&id| runs[id].end += 1);
    let mut start = 0;
    for run in &mut runs {
        let length = run.end;
        *run = start..start;
        start += length;
    }
    let mut grouped = vec![0; rows];
    for (&id, row) in ids.iter().zip(0..) {
        grouped[runs[id].end] = row;
        runs[id].end += 1;
    }
    Ok((grouped, runs))
}

impl Window {
    fn over(self: Arc<Self>, input: BatchStream, depth: Depth) -> BatchStream {
        step::after(async move {
            let run = self.input.run.clone();
            let memory = run.reserve("window");
            // The rows, their sorted copy, and the sort keys.
            let cost = |rows: &RecordBatch| 3 * batch::size_bytes(rows.columns());
            let may_divide = self.is_divisible && depth.may_divide();
            let rows = match lanes::collect(input, &memory, may_divide, cost).await? {
                Collected::Whole(batches) => batch::concat(&self.input.schema, &batches)?,
                Collected::TooLarge(input) => {
                    let buckets = Buckets::new(&Stash::new(&run), depth);
                    buckets.fill(input, &self.partition).await?;
                    let over = move |pile| self.clone().over(read_pile(pile, &run), depth.deeper());
                    return Ok(stream::iter(buckets.take()).flat_map(over).boxed());
                }
            };
            if rows.num_rows() == 0 {
                return Ok(stream::empty().boxed());
            }
            // One long computation: other queries' lanes move to another thread meanwhile.
            let result = if rows.num_rows() > 16 * batch::BATCH_ROWS {
                cpu::step_aside();
                tokio::task::block_in_place(|| self.evaluate(&rows))
            } else {
                self.evaluate(&rows)
            };
            Ok(step::from_iter(batch::split(result?)))
        })
    }
}

impl Operator for Window {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let input = self.input.stream(partition);
            Ok(self.over(input, Depth::default()))
        })
    }
}
