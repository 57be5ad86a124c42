//! A node of a running plan, and what all the nodes of one plan share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{self, Poll};
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_execution::TaskContext;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use threescore_functions::Context;
use threescore_resources::{Account, cpu};
use threescore_storage::ConsignedRun;
use threescore_types::{Result, datetime};

use crate::batch::{self, BATCH_ROWS};
use crate::distributed::Residence;
use crate::explain::Report;
use crate::memory::Reservation;
use crate::spill::SpillDirectory;

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// Rows are dealt out this many at a time, so that each share is worth a batch.
const DEAL_ROWS: usize = 16 * BATCH_ROWS;
const DEAL_BYTES: usize = 4 << 20;

/// One execution of one query.
pub struct Run {
    pub functions: Arc<Context>,
    pub account: Arc<Account>,
    /// For DataFusion. Its pool of memory is a stand-in for the account's.
    pub task: Arc<TaskContext>,
    pub runtime: tokio::runtime::Handle,
    pub spills: Arc<SpillDirectory>,
    pub threads: usize,
    /// Whether it reads a table or files.
    pub reads_data: AtomicBool,
    /// What its scans are left to read, after indexes and skipping.
    pub scanned_rows: AtomicUsize,
    pub spilled_bytes: AtomicU64,
    /// Whether a part of it goes to compute nodes.
    pub is_delegated: AtomicBool,
    /// The files that those have stored.
    pub written: Mutex<Vec<ConsignedRun>>,
}

impl Run {
    pub fn new(
        functions: &Context,
        account: &Arc<Account>,
        task: &Arc<TaskContext>,
        runtime: &tokio::runtime::Handle,
        spills: &Arc<SpillDirectory>,
    ) -> Arc<Self> {
        Arc::new(Self {
            functions: Arc::new(Context { abandoned: Arc::default(), ..functions.clone() }),
            account: Arc::clone(account),
            task: Arc::clone(task),
            runtime: runtime.clone(),
            spills: Arc::clone(spills),
            threads: cpu::cores(),
            reads_data: Default::default(),
            scanned_rows: Default::default(),
            spilled_bytes: Default::default(),
            is_delegated: Default::default(),
            written: Default::default(),
        })
    }

    /// For another attempt at the same query.
    pub fn anew(&self) -> Arc<Self> {
        Self::new(&self.functions, &self.account, &self.task, &self.runtime, &self.spills)
    }

    pub fn reserve(&self, purpose: &'static str) -> Reservation {
        Reservation::new(purpose, &self.account)
    }

    /// Fails once nobody wants the result, or if the query has to give up its memory.
    pub fn check_wanted(&self) -> Result<()> {
        self.functions.check_wanted()
    }

    /// Polls for a batch, unless the query should stop, or let others have a turn.
    fn poll_in_turn(
        &self,
        batches: &mut BatchStream,
        now: Instant,
        context: &mut task::Context,
    ) -> Poll<Option<Result<RecordBatch>>> {
        self.check_wanted()?;
        if cpu::should_yield(now) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let polled = batches.poll_next_unpin(context);
        if polled.is_ready() {
            cpu::note_progress();
        }
        polled
    }

    /// Makes a stream that is no step's stoppable, and fair to others.
    pub fn paced(self: &Arc<Self>, mut batches: BatchStream) -> BatchStream {
        let run = Arc::clone(self);
        stream::poll_fn(move |context| run.poll_in_turn(&mut batches, Instant::now(), context))
            .boxed()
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
    pub residence: Option<Residence>,
    pub run: Arc<Run>,
    pub report: Arc<Report>,
}

impl Step {
    /// Those that this process computes, in order.
    pub fn own_partitions(&self) -> Arc<[usize]> {
        let all = || (0..self.partitions).collect();
        self.residence.as_ref().map_or_else(all, |it| Arc::clone(&it.partitions))
    }

    /// The operator's stream without its empty batches: measured, stoppable and fair to others.
    pub fn stream(&self, partition: usize) -> BatchStream {
        let (run, report) = (self.run.clone(), self.report.clone());
        report.metrics.begin();
        let mut batches = self.operator.clone().stream(partition);
        stream::poll_fn(move |context| {
            loop {
                let start = Instant::now();
                let polled = run.poll_in_turn(&mut batches, start, context);
                report.metrics.busy_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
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

/// Joins batches into ones that are large enough to be dealt out.
pub fn coalesce(input: BatchStream) -> BatchStream {
    let next = |mut input: stream::Fuse<BatchStream>| async move {
        let (mut waiting, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < DEAL_ROWS
            && bytes < DEAL_BYTES
            && let Some(batch) = input.try_next().await?
        {
            rows += batch.num_rows();
            bytes += batch::size_bytes(batch.columns());
            waiting.push(batch);
        }
        let Some(first) = waiting.first() else { return Ok(None) };
        Ok(Some((batch::concat(first.schema_ref(), &waiting)?, input)))
    };
    stream::try_unfold(input.fuse(), next).boxed()
}
