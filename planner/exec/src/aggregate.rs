//! GROUP BY. Keys are numbered by a [`KeyIndex`], and DataFusion's accumulators do the sums.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use datafusion_expr::{AggregateUDF, EmitTo, GroupsAccumulator};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_expr::expressions::Column;
use datafusion_physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr};
use futures::TryStreamExt;
use threescore_functions::from_datafusion;
use threescore_types::Result;

use crate::batch;
use crate::eval::{Evaluator, Projection};
use crate::keys::KeyIndex;
use crate::lanes;
use crate::memory::Reservation;
use crate::step::{self, BatchStream, Operator, Step};

pub struct Aggregate {
    pub input: Step,
    /// Whether no group spans partitions, so that each is aggregated alone.
    pub is_partitioned: bool,
    /// The group keys, then the inputs of the calls that have no filter.
    pub inputs: Projection,
    pub keys: usize,
    pub calls: Vec<Call>,
    pub schema: SchemaRef,
}

pub struct Call {
    function: Arc<AggregateFunctionExpr>,
    inputs: CallInputs,
}

pub enum CallInputs {
    /// Places among the aggregate's inputs.
    Shared(Range<usize>),
    /// Evaluated only for the rows that pass the filter, as they may fail for others.
    Filtered(Evaluator, Projection),
}

impl Call {
    /// `input_schema` describes the call's own inputs.
    pub fn new(
        function: Arc<AggregateUDF>,
        input_schema: SchemaRef,
        inputs: CallInputs,
    ) -> Result<Self> {
        let column = |index| Arc::new(Column::new("", index)) as Arc<dyn PhysicalExpr>;
        let arguments = (0..input_schema.fields().len()).map(column).collect();
        let function = AggregateExprBuilder::new(function, arguments)
            .schema(input_schema)
            .alias("aggregate")
            .build();
        Ok(Self { function: Arc::new(function.map_err(from_datafusion)?), inputs })
    }

    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        let function = self.function.clone();
        if function.groups_accumulator_supported() {
            return function.create_groups_accumulator().map_err(from_datafusion);
        }
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
    }
}

impl Operator for Aggregate {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let inputs = if self.is_partitioned {
                vec![self.input.stream(partition)]
            } else {
                lanes::lanes(&self.input)
            };
            let jobs = inputs.into_iter().map(|input| Groups::of(self.clone(), input)).collect();
            let mut parts = lanes::in_parallel(jobs).await?;
            parts.sort_by_key(Groups::count);
            let mut groups = parts.pop().map_or_else(|| Groups::new(self.clone()), Ok)?;
            for part in parts {
                groups.merge(part)?;
            }
            Ok(step::from_iter(batch::split(groups.finish()?)))
        })
    }
}

/// The groups seen so far.
struct Groups {
    aggregate: Arc<Aggregate>,
    /// `None` without keys, when there is always one group.
    index: Option<KeyIndex>,
    /// The keys in order of group: for each batch that brought new ones, an array for each key.
    keys: Vec<Vec<ArrayRef>>,
    keys_bytes: usize,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each row in hand.
    ids: Vec<usize>,
    memory: Reservation,
}

impl Groups {
    fn new(aggregate: Arc<Aggregate>) -> Result<Self> {
        let key_types =
            aggregate.schema.fields()[..aggregate.keys].iter().map(|field| field.data_type());
        Ok(Self {
            index: (aggregate.keys > 0).then(|| KeyIndex::new(key_types, 0)).transpose()?,
            keys: Vec::new(),
            keys_bytes: 0,
            accumulators: aggregate.calls.iter().map(Call::accumulator).collect::<Result<_>>()?,
            ids: Vec::new(),
            memory: aggregate.input.run.reserve("aggregate"),
            aggregate,
        })
    }

    async fn of(aggregate: Arc<Aggregate>, mut input: BatchStream) -> Result<Self> {
        let mut groups = Self::new(aggregate.clone())?;
        let mut is_empty = true;
        while let Some(batch) = input.try_next().await? {
            groups.add(&batch)?;
            is_empty = false;
        }
        if is_empty && aggregate.keys == 0 {
            // Tells the accumulators that there is a group.
            groups.add(&RecordBatch::new_empty(aggregate.input.schema.clone()))?;
        }
        Ok(groups)
    }

    fn count(&self) -> usize {
        self.index.as_ref().map_or(1, KeyIndex::count)
    }

    /// Finds or makes the group of each row, into `ids`.
    fn assign(&mut self, keys: &[ArrayRef], rows: usize) -> Result<()> {
        let Some(index) = &mut self.index else {
            self.ids.resize(rows, 0);
            return Ok(());
        };
        let new_rows = UInt32Array::from(index.intern(keys, &mut self.ids)?);
        if !new_rows.is_empty() {
            let new_keys = batch::take_all(keys, &new_rows)?;
            self.keys_bytes += batch::size_bytes(&new_keys);
            self.keys.push(new_keys);
        }
        Ok(())
    }

    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let inputs = self.aggregate.inputs.evaluate(rows)?;
        self.assign(&inputs[..self.aggregate.keys], rows.num_rows())?;
        let count = self.count();
        for (call, accumulator) in self.aggregate.calls.iter().zip(&mut self.accumulators) {
            match &call.inputs {
                CallInputs::Shared(places) => {
                    accumulator.update_batch(&inputs[places.clone()], &self.ids, None, count)
                }
                CallInputs::Filtered(filter, arguments) => {
                    let passes: BooleanArray = filter.evaluate(rows)?.as_boolean().clone();
                    let passing = batch::positions(&batch::is_true(&passes));
                    let ids: Vec<usize> =
                        passing.values().iter().map(|&row| self.ids[row as usize]).collect();
                    accumulator.update_batch(
                        &arguments.evaluate(&batch::take_rows(rows, &passing)?)?,
                        &ids,
                        None,
                        count,
                    )
                }
            }
            .map_err(from_datafusion)?;
        }
        self.account()
    }

    fn account(&self) -> Result<()> {
        let states: usize = self.accumulators.iter().map(|accumulator| accumulator.size()).sum();
        self.memory
            .resize(states + self.keys_bytes + self.index.as_ref().map_or(0, KeyIndex::size_bytes))
    }

    fn key_columns(&self) -> Result<Vec<ArrayRef>> {
        (0..self.aggregate.keys)
            .map(|key| batch::concat_arrays(self.keys.iter().map(|keys| &keys[key])))
            .collect()
    }

    /// Takes in the groups that another lane made.
    fn merge(&mut self, mut other: Self) -> Result<()> {
        let rows = other.count();
        if rows == 0 {
            return Ok(());
        }
        self.assign(&other.key_columns()?, rows)?;
        let count = self.count();
        for (accumulator, other) in self.accumulators.iter_mut().zip(&mut other.accumulators) {
            let state = other.state(EmitTo::All).map_err(from_datafusion)?;
            accumulator.merge_batch(&state, &self.ids, count).map_err(from_datafusion)?;
        }
        self.account()
    }

    fn finish(mut self) -> Result<RecordBatch> {
        if self.count() == 0 {
            return Ok(RecordBatch::new_empty(self.aggregate.schema.clone()));
        }
        let mut columns = self.key_columns()?;
        for accumulator in &mut self.accumulators {
            columns.push(accumulator.evaluate(EmitTo::All).map_err(from_datafusion)?);
        }
        batch::assemble(&self.aggregate.schema, columns, self.count())
    }
}
