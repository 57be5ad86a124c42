//! The control node's part in a fragment: it sends the orders, supplies what is not on shared storage,
//! and reads the result.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use threescore_cluster::{Frames, Service, decode, encode};
use threescore_storage::{Chunk, Scannable, Shipment};
use threescore_types::{DISTRIBUTIONS, Result, SqlError, batch_of};
use tokio::runtime::Handle;

use super::protocol::{ColumnRequest, Grant, Order, Request, Summary};
use super::{Cluster, Network};
use crate::batch;
use crate::explain::Report;
use crate::metrics::Measured;
use crate::scan::partition_of;
use crate::step::{self, BatchStream, Operator, Run};
use crate::trace::HostWork;

/// What one scan of a fragment reads.
pub struct Supply {
    pub chunks: Vec<Arc<Chunk>>,
    pub columns: Vec<usize>,
    pub only_distribution: Option<usize>,
    /// Whether every host needs all of it.
    pub is_replicated: bool,
}

/// Yields the rows of a fragment.
pub struct Remote {
    pub cluster: Arc<Cluster>,
    pub network: Arc<Network>,
    pub run: Arc<Run>,
    pub blueprint: Vec<u8>,
    /// The host of each logical node.
    pub of_node: Vec<usize>,
    pub supplies: Arc<[Supply]>,
    /// The last one has the result,
    pub ports: usize,
    /// on these hosts.
    pub result_hosts: Arc<[usize]>,
    pub report: Arc<Report>,
    pub is_writing: bool,
}

impl Remote {
    fn orders(&self) -> Result<Vec<Vec<u8>>> {
        let shipments = self.supplies.iter().map(|it| Shipment::of(&it.chunks, &it.columns));
        let shipments: Vec<Shipment> = shipments.collect::<Result<_>>()?;
        let (functions, share) = (&self.run.functions, self.run.account.share());
        let (memory_share, may_borrow) = self.run.account.memory.terms();
        let (group, weight) = (Arc::as_ptr(&share) as usize, share.weight());
        let request = (Arc::as_ptr(&self.run.account) as usize, functions.statement_start);
        let order = |host: usize| {
            let part = |(supply, shipment): (&Supply, &Shipment)| {
                let is_hosted = |it| self.of_node[partition_of(it, self.of_node.len())] == host;
                let wanted: Vec<_> = (0..DISTRIBUTIONS)
                    .filter(|it| supply.is_replicated || is_hosted(*it))
                    .collect();
                (shipment.within(&wanted), supply.only_distribution)
            };
            let order = Order {
                task: self.network.task,
                host,
                scans: self.supplies.iter().zip(&shipments).map(part).collect(),
                ports: self.ports,
                style: functions.style.clone(),
                transaction_start: functions.transaction_start,
                statement_start: functions.statement_start,
                grant: Grant { request, memory_share, may_borrow, group, weight },
                buffers_dropped: self.cluster.buffers_dropped.load(Relaxed),
            };
            Ok([self.blueprint.as_slice(), &encode(&order)?].concat())
        };
        (0..self.network.addresses.len()).map(order).collect()
    }

    fn work_of(&self, host: usize, measured: Measured) -> HostWork {
        let node = self.of_node.iter().position(|it| *it == host).unwrap_or_default();
        HostWork { node, address: self.network.addresses[host].clone(), measured }
    }

    async fn summary(&self, host: usize) -> Result<Summary> {
        let (peer, task) = (self.network.peer(host), self.network.task_of(host));
        let mut frames = self.network.mesh.fetch(peer, task, encode(&Request::Summary)?);
        let frame = frames.try_next().await?;
        // Reading to the end lets the connection be used again.
        frames.try_next().await?;
        decode(&frame.ok_or_else(|| SqlError::internal("a node gave no summary"))?)
    }

    /// A query that has all its rows does not fail for lack of statistics.
    async fn take_summaries(&self) -> Result<()> {
        let (hosts, reports) = (0..self.network.addresses.len(), self.report.with_all_inputs());
        let summaries = join_all(hosts.map(|host| self.summary(host))).await;
        self.report.hosts.lock().clear();
        for (host, summary) in summaries.into_iter().enumerate() {
            let Summary { steps, spilled_bytes, written } = match summary {
                Err(_) if !self.is_writing => continue,
                summary => summary?,
            };
            self.run.written.lock().extend(written);
            self.run.spilled_bytes.fetch_add(spilled_bytes, Relaxed);
            for (place, (report, measured)) in reports.iter().zip(steps).enumerate() {
                report.metrics.add(&measured);
                if place == 0 || measured.started.is_some() || measured.sent_bytes > 0 {
                    report.hosts.lock().push(self.work_of(host, measured));
                }
            }
        }
        Ok(())
    }
}

impl Operator for Remote {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::after(async move {
            let Network { mesh, task, addresses, .. } = &*self.network;
            self.report.metrics.begin();
            let begun = |host| self.work_of(host, self.report.metrics.measured());
            *self.report.hosts.lock() = (0..addresses.len()).map(begun).collect();

            let supplier = Supplier(Arc::clone(&self.supplies), mesh.runtime().clone());
            let offer = mesh.offer(*task, Arc::new(supplier));
            let assign = |(host, order)| {
                mesh.assign(self.network.peer(host), self.network.task_of(host), order)
            };
            let assignments = try_join_all(self.orders()?.into_iter().enumerate().map(assign));
            let assignments = assignments.await?;

            let pull = |&host| self.network.pull(host, self.ports - 1, 0);
            let rows = stream::select_all(self.result_hosts.iter().map(pull));
            let end = step::after(async move {
                let _held_to_the_end = (offer, assignments);
                self.take_summaries().await.map(|()| stream::empty().boxed())
            });
            Ok(rows.chain(end).boxed())
        })
    }
}

struct Supplier(Arc<[Supply]>, Handle);

impl Service for Supplier {
    fn serve(&self, request: &[u8]) -> Result<Frames> {
        let ColumnRequest { scan, chunk, column } = decode(request)?;
        let chunk = self.0.get(scan).and_then(|supply| supply.chunks.get(chunk)).cloned();
        let chunk = chunk.ok_or_else(|| SqlError::internal("a node asked for unknown rows"))?;
        let read = self.1.spawn_blocking(move || {
            let array = match column {
                Some(column) => chunk.segment(column)?.decode(0..chunk.rows()),
                None => chunk.all_row_ids()?,
            };
            Ok(batch::to_bytes(&batch_of(vec![array], chunk.rows())?)?.into())
        });
        Ok(stream::once(async { read.await.map_err(SqlError::internal)? }).boxed())
    }
}
