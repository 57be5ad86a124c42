//! ORDER BY, through DataFusion's sort, which spills, and its top-k: one for each lane, then a merge.

use std::fmt;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use datafusion_execution::runtime_env::RuntimeEnv;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_expr::expressions::Column;
use datafusion_physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion_physical_plan::ExecutionPlan;
use datafusion_physical_plan::sorts::sort::SortExec;
use datafusion_physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use threescore_functions::{from_datafusion, to_datafusion};
use threescore_types::{Result, SqlError};
use tokio::task::unconstrained;

use crate::distributed::Exchange;
use crate::memory::SortPool;
use crate::step::{self, BatchStream, Operator, Run, Step};
use crate::{batch, lanes};

/// Past this, keeping a heap of the best rows costs more than sorting all, and cannot spill.
const TOP_ROWS_MAX: u64 = 20_000;

pub struct Sort {
    pub input: Step,
    /// Places among the input's columns.
    pub keys: Vec<(usize, SortOptions)>,
    /// How many of the first rows will be read, if that is known.
    pub wanted: Option<u64>,
}

impl Sort {
    fn order(&self) -> Result<LexOrdering> {
        let key = |&(place, options): &(usize, SortOptions)| {
            PhysicalSortExpr::new(Arc::new(Column::new("", place)), options)
        };
        LexOrdering::new(self.keys.iter().map(key))
            .ok_or_else(|| SqlError::internal("a sort has no keys"))
    }

    fn fetch(&self) -> Option<usize> {
        self.wanted.filter(|rows| (1..=TOP_ROWS_MAX).contains(rows)).map(|rows| rows as usize)
    }

    fn execute(&self, plan: &dyn ExecutionPlan, lane: usize) -> Result<BatchStream> {
        let run = &self.input.run;
        let sorted = plan.execute(lane, sorting_context(run)).map_err(from_datafusion)?;
        Ok(run.paced(sorted.map_err(from_datafusion).boxed()))
    }

    fn start(&self) -> Result<BatchStream> {
        // The sort would count in full each buffer that a batch shares.
        let own = |lane| step::map_batches(lane, |rows| batch::own_text(&rows));
        let inputs: Vec<_> = lanes::lanes(&self.input).into_iter().map(own).collect();
        let count = inputs.len();
        let sort = SortExec::new(self.order()?, source(&self.input.schema, inputs)?)
            .with_preserve_partitioning(true)
            .with_fetch(self.fetch());
        if count == 1 {
            return self.execute(&sort, 0);
        }
        let spawn = |lane| Ok(lanes::spawn_all(&self.input.run, vec![self.execute(&sort, lane)?]));
        self.merge((0..count).map(spawn).collect::<Result<_>>()?)
    }

    fn merge(&self, sorted: Vec<BatchStream>) -> Result<BatchStream> {
        let merge =
            SortPreservingMergeExec::new(self.order()?, source(&self.input.schema, sorted)?);
        self.execute(&merge.with_fetch(self.fetch()), 0)
    }
}

/// Merges what each host has sorted.
pub struct MergeSorted {
    pub sort: Arc<Sort>,
    pub parts: Exchange,
}

impl Operator for MergeSorted {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::after(async move { self.sort.merge(self.parts.streams(0)) })
    }
}

fn sorting_context(run: &Run) -> Arc<TaskContext> {
    let memory_pool = Arc::new(SortPool(Arc::clone(&run.account)));
    let environment = RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&run.task.runtime_env()) };
    let config = run.task.session_config().clone();
    let (scalars, higher, aggregates, windows) = Default::default();
    let (session, environment) = (String::new(), Arc::new(environment));
    Arc::new(TaskContext::new(
        None,
        session,
        config,
        scalars,
        higher,
        aggregates,
        windows,
        environment,
    ))
}

fn source(schema: &SchemaRef, lanes: Vec<BatchStream>) -> Result<Arc<dyn ExecutionPlan>> {
    let lane = |batches| {
        let batches = Mutex::new(Some(batches));
        Arc::new(Lane { schema: schema.clone(), batches }) as Arc<dyn PartitionStream>
    };
    let lanes = lanes.into_iter().map(lane).collect();
    let source = StreamingTableExec::try_new(schema.clone(), lanes, None, [], false, None);
    Ok(Arc::new(source.map_err(from_datafusion)?))
}

impl Operator for Sort {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::after(async move { self.start() })
    }
}

/// One lane, as a source for DataFusion.
struct Lane {
    schema: SchemaRef,
    batches: Mutex<Option<BatchStream>>,
}

impl fmt::Debug for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lane")
    }
}

impl PartitionStream for Lane {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let read_twice =
            || stream::iter([Err(SqlError::internal("a lane was read twice"))]).boxed();
        let mut lane = self.batches.lock().take().unwrap_or_else(read_twice);
        // Each sort spends some of Tokio's budget on the way down, so over 128 nested ones would
        // never reach their input. Steps take turns by the clock instead.
        let batches =
            stream::poll_fn(move |context| unconstrained(lane.next()).poll_unpin(context));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.map_err(to_datafusion)))
    }
}
