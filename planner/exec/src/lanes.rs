//! Runs a step on every core. A *lane* is one core's stream: it takes whichever partition is next.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use arrow::array::RecordBatch;
use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use threescore_types::{Result, SqlError};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::batch;
use crate::memory::Reservation;
use crate::step::{BatchStream, Step};

/// For each lane, the partitions that it will take.
pub fn partition_queues(step: &Step) -> Vec<impl Iterator<Item = usize> + Send + use<>> {
    let (next, partitions) = (Arc::new(AtomicUsize::new(0)), step.partitions);
    let queue = |_| {
        let next = next.clone();
        std::iter::from_fn(move || Some(next.fetch_add(1, Relaxed)).filter(|&p| p < partitions))
    };
    (0..step.run.threads.min(partitions)).map(queue).collect()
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
    mut jobs: Vec<impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    if jobs.len() == 1
        && let Some(only) = jobs.pop()
    {
        return Ok(vec![only.await?]);
    }
    let mut tasks: JoinSet<_> = jobs.into_iter().collect();
    let mut results = Vec::new();
    while let Some(result) = tasks.join_next().await {
        results.push(result.map_err(SqlError::internal)??);
    }
    Ok(results)
}

/// All of a step's rows as one stream, which any thread may poll. Dropping it ends the lanes.
pub fn gather(step: &Step) -> BatchStream {
    let (sender, mut receiver) = mpsc::channel(2 * step.run.threads);
    let mut tasks = JoinSet::new();
    for lane in lanes(step) {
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
        tasks.spawn_on(forward, &step.run.runtime);
    }
    stream::poll_fn(move |context| {
        let _owned_by_the_stream = &tasks;
        receiver.poll_recv(context)
    })
    .boxed()
}

pub async fn collect(batches: BatchStream, memory: &Reservation) -> Result<Vec<RecordBatch>> {
    let count = |batch: RecordBatch| {
        future::ready(memory.grow(batch::size_bytes(batch.columns())).map(|()| batch))
    };
    batches.and_then(count).try_collect().await
}

/// Every partition's batches, in partition order.
pub async fn collect_partitions(
    step: &Step,
    memory: &Arc<Reservation>,
) -> Result<Vec<Vec<RecordBatch>>> {
    let lane = |queue| {
        let (step, memory) = (step.clone(), memory.clone());
        async move {
            let mut done = Vec::new();
            for partition in queue {
                done.push((partition, collect(step.stream(partition), &memory).await?));
            }
            Ok(done)
        }
    };
    let done = in_parallel(partition_queues(step).into_iter().map(lane).collect()).await?;
    let mut done: Vec<(usize, _)> = done.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(partition, _)| *partition);
    Ok(done.into_iter().map(|(_, batches)| batches).collect())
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
