//! A node of a running plan, and what all the nodes of one plan share.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_execution::TaskContext;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use threescore_functions::Context;
use threescore_types::{Result, datetime};

use crate::explain::Report;
use crate::memory::Reservation;

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// How long a lane keeps its thread before others have a turn.
const TIME_SLICE: Duration = Duration::from_millis(5);

thread_local! {
    /// A slice begins with its first batch, or a deep plan could spend each one reaching its leaves.
    static SLICE_START: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// One execution of one query.
pub struct Run {
    pub functions: Arc<Context>,
    pub task: Arc<TaskContext>,
    pub runtime: tokio::runtime::Handle,
    pub threads: usize,
    /// What its scans are left to read, after indexes and skipping.
    pub scanned_rows: AtomicUsize,
}

impl Run {
    pub fn reserve(&self, purpose: &'static str) -> Reservation {
        Reservation::new(purpose, self.task.memory_pool())
    }

    /// Fails once nobody wants the result.
    pub fn check_wanted(&self) -> Result<()> {
        self.functions.check_wanted()
    }
}

pub trait Operator: Send + Sync + 'static {
    /// The rows of one partition, each of which is asked for at most once. Work that yields no rows
    /// for long must yield empty batches, as that is where a query pauses and stops.
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream;
}

#[derive(Clone)]
pub struct Step {
    pub operator: Arc<dyn Operator>,
    pub schema: SchemaRef,
    pub partitions: usize,
    pub run: Arc<Run>,
    pub report: Arc<Report>,
}

/// What a step did, for EXPLAIN ANALYZE.
#[derive(Default)]
pub struct Metrics {
    pub started: AtomicBool,
    pub rows: AtomicU64,
    /// Summed over lanes, and including inputs that run in the same lane.
    pub busy_nanos: AtomicU64,
    /// Microseconds since 1970: when the first partition started, and the last so far ended.
    pub started_at: OnceLock<i64>,
    pub ended_at: AtomicI64,
}

impl Step {
    /// The operator's stream without its empty batches: measured, stoppable and fair to others.
    pub fn stream(&self, partition: usize) -> BatchStream {
        let (run, report) = (self.run.clone(), self.report.clone());
        report.metrics.started.store(true, Relaxed);
        report.metrics.started_at.get_or_init(datetime::now);
        let mut batches = self.operator.clone().stream(partition);
        stream::poll_fn(move |context| {
            loop {
                run.check_wanted()?;
                let start = Instant::now();
                if SLICE_START.get().is_some_and(|since| start.duration_since(since) > TIME_SLICE) {
                    SLICE_START.set(None);
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                let polled = batches.poll_next_unpin(context);
                report.metrics.busy_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
                if polled.is_ready() && SLICE_START.get().is_none() {
                    SLICE_START.set(Some(Instant::now()));
                }
                match &polled {
                    Poll::Ready(Some(Ok(batch))) if batch.num_rows() == 0 => continue,
                    Poll::Ready(Some(Ok(batch))) => {
                        report.metrics.rows.fetch_add(batch.num_rows() as u64, Relaxed);
                    }
                    Poll::Ready(None) => report.metrics.ended_at.store(datetime::now(), Relaxed),
                    _ => {}
                }
                return polled;
            }
        })
        .boxed()
    }
}

/// A stream that begins once `start` has finished.
pub fn after(start: impl Future<Output = Result<BatchStream>> + Send + 'static) -> BatchStream {
    stream::once(start).try_flatten().boxed()
}

pub fn from_iter(
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> BatchStream {
    stream::iter(batches).boxed()
}

/// Replaces each batch with what `transform` makes of it.
pub fn map_batches(
    input: BatchStream,
    mut transform: impl FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'static,
) -> BatchStream {
    input.map(move |batch| transform(batch?)).boxed()
}

/// Replaces each batch with the several that `expand` makes of it, lazily.
pub fn expand_batches<I: Iterator<Item = Result<RecordBatch>> + Send + 'static>(
    input: BatchStream,
    mut expand: impl FnMut(RecordBatch) -> Result<I> + Send + 'static,
) -> BatchStream {
    input.map(move |batch| expand(batch?).map(stream::iter)).try_flatten().boxed()
}
