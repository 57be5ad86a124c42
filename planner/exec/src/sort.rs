//! ORDER BY, through DataFusion's sort, which spills, and its top-k: one for each lane, then a merge.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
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

use crate::step::{self, BatchStream, Operator, Step};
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
    fn start(&self) -> Result<BatchStream> {
        let schema = &self.input.schema;
        let key = |&(place, options): &(usize, SortOptions)| {
            PhysicalSortExpr::new(Arc::new(Column::new("", place)), options)
        };
        let order = LexOrdering::new(self.keys.iter().map(key))
            .ok_or_else(|| SqlError::internal("a sort has no keys"))?;
        let lane = |batches| {
            let batches = Mutex::new(Some(step::map_batches(batches, own_text)));
            Arc::new(Lane { schema: schema.clone(), batches }) as Arc<dyn PartitionStream>
        };
        let lanes: Vec<_> = lanes::lanes(&self.input).into_iter().map(lane).collect();
        let needs_merge = lanes.len() > 1;
        let fetch =
            self.wanted.filter(|rows| (1..=TOP_ROWS_MAX).contains(rows)).map(|rows| rows as usize);
        let source = StreamingTableExec::try_new(schema.clone(), lanes, None, [], false, None)
            .map_err(from_datafusion)?;
        let sort = SortExec::new(order.clone(), Arc::new(source))
            .with_preserve_partitioning(true)
            .with_fetch(fetch);
        let mut plan: Arc<dyn ExecutionPlan> = Arc::new(sort);
        if needs_merge {
            plan = Arc::new(SortPreservingMergeExec::new(order, plan).with_fetch(fetch));
        }
        let sorted = plan.execute(0, self.input.run.task.clone()).map_err(from_datafusion)?;
        Ok(sorted.map_err(from_datafusion).boxed())
    }
}

impl Operator for Sort {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::after(async move { self.start() })
    }
}

/// Copies text out of the large buffers that it shares, each of which the sort would count in full.
fn own_text(rows: RecordBatch) -> Result<RecordBatch> {
    let own = |array: &ArrayRef| match array.as_string_view_opt() {
        Some(text) if !text.data_buffers().is_empty() => Arc::new(text.gc()),
        _ => array.clone(),
    };
    batch::assemble(rows.schema_ref(), rows.columns().iter().map(own).collect(), rows.num_rows())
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
