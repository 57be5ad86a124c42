//! Runs a step on every core. A *lane* is one core's stream: it takes whichever partition is next.
//!
//! Lanes pause by the clock, in their turns, so Tokio's own budget is turned off for them.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use arrow::array::RecordBatch;
use futures::future::{self, BoxFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use threescore_types::{Result, SqlError};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, unconstrained};

use crate::batch;
use crate::memory::Reservation;
use crate::step::{BatchStream, Run, Step};

/// For each lane, the partitions that it will take.
pub fn partition_queues(step: &Step) -> Vec<impl Iterator<Item = usize> + Send + use<>> {
    let (next, partitions) = (Arc::new(AtomicUsize::new(0)), step.own_partitions());
    let queue = |_| {
        let (next, partitions) = (next.clone(), partitions.clone());
        std::iter::from_fn(move || partitions.get(next.fetch_add(1, Relaxed)).copied())
    };
    (0..step.run.threads.min(partitions.len())).map(queue).collect()
}

pub fn lanes(step: &Step) -> Vec<BatchStream> {
    let lane = |queue| {
        let step = step.clone();
        stream::iter(queue).flat_map(move |partition| step.stream(partition)).boxed()
    };
    partition_queues(step).into_iter().map(lane).collect()
}

/// Runs the jobs side by side. The first failure stops the rest.
pub async fn in_parallel<T: Send + 'static>(
    run: &Run,
    mut jobs: Vec<impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    if jobs.len() == 1
        && let Some(only) = jobs.pop()
    {
        return Ok(vec![only.await?]);
    }
    let mut tasks: JoinSet<_> =
        jobs.into_iter().map(|job| run.account.clone().govern(unconstrained(job))).collect();
    let mut results = Vec::new();
    while let Some(result) = tasks.join_next().await {
        results.push(result.map_err(SqlError::internal)??);
    }
    Ok(results)
}

/// All the rows of a step's own partitions as one stream, which any thread may poll. Dropping it ends the lanes.
pub fn gather(step: &Step) -> BatchStream {
    spawn_all(&step.run, lanes(step))
}

/// Runs each stream as a task of its own, and gives their batches as they come.
pub fn spawn_all<T: Send + 'static>(
    run: &Run,
    lanes: Vec<BoxStream<'static, Result<T>>>,
) -> BoxStream<'static, Result<T>> {
    let (sender, mut receiver) = mpsc::channel(2 * lanes.len().max(1));
    let mut tasks = JoinSet::new();
    for lane in lanes {
        let sender = sender.clone();
        let mut lane = AssertUnwindSafe(lane).catch_unwind();
        let forward = async move {
            while let Some(batch) = lane.next().await {
                let batch = batch.unwrap_or_else(|_| Err(SqlError::internal("the query panicked")));
                let failed = batch.is_err();
                if sender.send(batch).await.is_err() || failed {
                    break;
                }
            }
        };
        tasks.spawn_on(run.account.clone().govern(unconstrained(forward)), &run.runtime);
    }
    stream::poll_fn(move |context| {
        let _owned_by_the_stream = &tasks;
        receiver.poll_recv(context)
    })
    .boxed()
}

/// What `consume` makes of each of a step's own partitions, in their order.
pub async fn map_partitions<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
    step: &Step,
    consume: impl Fn(BatchStream) -> F + Clone + Send + 'static,
) -> Result<Vec<T>> {
    let lane = |queue| {
        let (step, consume) = (step.clone(), consume.clone());
        async move {
            let mut done = Vec::new();
            for partition in queue {
                let consumed = consume(step.stream(partition));
                done.push((partition, consumed.await?));
            }
            Ok(done)
        }
    };
    let jobs = partition_queues(step).into_iter().map(lane).collect();
    let mut done: Vec<(usize, T)> =
        in_parallel(&step.run, jobs).await?.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(partition, _)| *partition);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

pub enum Collected {
    Whole(Vec<RecordBatch>),
    /// All the rows again, those read so far included.
    TooLarge(BatchStream),
}

/// Reads all the rows, if `cost` in bytes for each batch fits.
pub async fn collect(
    mut input: BatchStream,
    memory: &Reservation,
    may_divide: bool,
    cost: impl Fn(&RecordBatch) -> usize,
) -> Result<Collected> {
    let mut batches = Vec::new();
    while let Some(batch) = input.try_next().await? {
        let fits = memory.grow_or_divide(cost(&batch), may_divide)?;
        batches.push(batch::to_keep(batch)?);
        if !fits {
            return Ok(Collected::TooLarge(stream::iter(batches).map(Ok).chain(input).boxed()));
        }
    }
    Ok(Collected::Whole(batches))
}

/// A result that is computed when first wanted, once, however many lanes wait for it.
pub struct Once<T>(future::Shared<BoxFuture<'static, Result<Arc<T>>>>);

impl<T: Send + Sync + 'static> Once<T> {
    pub fn new(compute: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(compute.map(|result| result.map(Arc::new)).boxed().shared())
    }

    pub async fn get(&self) -> Result<Arc<T>> {
        if let Some(ready) = self.0.peek() {
            return ready.clone();
        }
        let result = self.0.clone().await;
        // Tokio parks a woken task behind the one that woke it, where idle threads do not look.
        // Stepping aside once lets the other waiters start.
        let mut stepped_aside = false;
        future::poll_fn(|context| {
            if std::mem::replace(&mut stepped_aside, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        result
    }
}
