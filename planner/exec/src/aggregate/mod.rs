//! GROUP BY, in one of three ways.
//!
//! - Where no group spans partitions, each partition is aggregated alone.
//! - With few groups, each lane aggregates what it reads, and one merges the results. Several
//!   hosts each do so, and then the first merges their states.
//! - With many, rows are shuffled on the keys, after [`Absorb`] has made them fewer.

mod absorb;
mod groups;
mod table;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use threescore_functions::AggregateFunction;
use threescore_types::{Result, SqlType};

use crate::distributed::Exchange;
use crate::eval::{Evaluator, Projection};
use crate::lanes;
use crate::spill::{Buckets, Depth, Stash};
use crate::step::{self, BatchStream, Operator, Run, Step};
pub use absorb::Absorb;
use groups::Groups;
use table::Table;

/// What is to be computed.
pub struct Grouping {
    /// The group keys, then the inputs of the calls that have no filter.
    pub inputs: Projection,
    pub keys: usize,
    pub calls: Vec<Call>,
    /// Of the result.
    pub schema: SchemaRef,
    pub run: Arc<Run>,
}

pub struct Call {
    pub function: Arc<AggregateFunction>,
    pub distinct: bool,
    pub order: Vec<(SqlType, SortOptions)>,
    pub inputs: CallInputs,
}

pub enum CallInputs {
    /// Places among the grouping's inputs.
    Shared(Range<usize>),
    /// Evaluated only for the rows that pass the filter, as they may fail for others.
    Filtered(Evaluator, Projection),
}

impl Grouping {
    /// Whether a group's state is smaller than its rows.
    pub fn reduces(&self) -> bool {
        let reduces =
            |call: &Call| !call.distinct && call.order.is_empty() && call.function.reduces();
        self.calls.iter().all(reduces)
    }
}

pub struct Aggregate {
    pub input: Step,
    pub is_partitioned: bool,
    /// The states of the rows that never reached the shuffle below.
    pub absorbed: Option<Arc<Exchange>>,
    /// Whether it is one host's part, for [`MergeStates`].
    pub yields_states: bool,
    pub grouping: Arc<Grouping>,
}

impl Operator for Aggregate {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let inputs = if self.is_partitioned {
                vec![self.input.stream(partition)]
            } else {
                lanes::lanes(&self.input)
            };
            let (run, depth) = (&self.grouping.run, Depth::default());
            let overflow = Arc::new(Buckets::new(&Stash::new(run), depth));
            let table = || Table::new(&self.grouping, &overflow, depth);
            let jobs = inputs.into_iter().map(|input| Ok(table()?.add_all(input)));
            let mut parts = lanes::in_parallel(run, jobs.collect::<Result<_>>()?).await?;
            parts.sort_by_key(Table::count);
            let mut whole = parts.pop().map_or_else(table, Ok)?;
            for part in parts {
                whole.take_in(part)?;
            }
            if let Some(absorbed) = &self.absorbed {
                let mut absorbed = Arc::clone(absorbed).stream(partition);
                while let Some(states) = absorbed.try_next().await? {
                    self.input.report.metrics.rows.fetch_add(states.num_rows() as u64, Relaxed);
                    whole.merge(&states)?;
                }
            }
            if self.yields_states { whole.into_states() } else { whole.finish() }
        })
    }
}

pub struct MergeStates {
    pub states: Arc<Exchange>,
    pub grouping: Arc<Grouping>,
}

impl Operator for MergeStates {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        let states = self.grouping.run.paced(Arc::clone(&self.states).stream(0));
        table::merged(Arc::clone(&self.grouping), states, Depth::default())
    }
}
