//! A compute process: it lowers each order that it is given, and serves that fragment's ports.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bytes::Bytes;
use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use threescore_cluster::{Frames, Mesh, Peer, Service, TaskId, Worker, decode, encode};
use threescore_functions::Context;
use threescore_resources::budget::Budget;
use threescore_resources::cpu;
use threescore_storage::{Depot, Pull, Shipment};
use threescore_types::{Result, SqlError};

use super::grants::{Admission, Grants};
use super::protocol::{ColumnRequest, Order, Request, Summary};
use super::{Blueprint, Network, Port};
use crate::engine::Engine;
use crate::explain::Report;
use crate::lower::{self, Received};
use crate::step::Run;
use crate::{batch, lanes};

pub struct ComputeNode {
    engine: Engine,
    mesh: Arc<Mesh>,
    depot: Arc<Depot>,
    grants: Arc<Grants>,
    /// Has no session. Each order brings the settings and the clock.
    functions: Arc<Context>,
    buffers_dropped: AtomicI64,
}

impl ComputeNode {
    /// From now on it takes orders.
    pub fn start(
        engine: Engine,
        mesh: &Arc<Mesh>,
        depot: Arc<Depot>,
        budget: Arc<Budget>,
        functions: Arc<Context>,
    ) {
        let (grants, buffers_dropped) = (Grants::new(budget), AtomicI64::new(0));
        let node =
            Self { engine, mesh: Arc::clone(mesh), depot, grants, functions, buffers_dropped };
        mesh.employ(Arc::new(node));
    }

    fn puller(&self, control: &Peer, task: TaskId, scan: usize) -> Pull {
        let (mesh, control) = (Arc::clone(&self.mesh), control.clone());
        Arc::new(move |chunk, column| {
            cpu::step_aside();
            let request = encode(&ColumnRequest { scan, chunk, column })?;
            let rows = batch::from_bytes(&mesh.fetch_now(control.clone(), task, request)?)?;
            Ok(Arc::clone(rows.column(0)))
        })
    }

    fn lower(&self, order: &[u8], control: &Peer) -> Result<Task> {
        let (blueprint, order): (Blueprint, Order) = decode(order)?;
        if self.buffers_dropped.fetch_max(order.buffers_dropped, Relaxed) < order.buffers_dropped {
            self.depot.drop_clean_buffers();
        }
        let admission = self.grants.admit(&order.grant);
        let Order { style, transaction_start, statement_start, task, host, .. } = order;
        let functions = Context {
            style,
            transaction_start,
            statement_start,
            ..Context::clone(&self.functions)
        };
        let run = self.engine.new_run(&functions, &admission.account);
        let unpack = |(scan, (shipment, only_distribution)): (usize, (Shipment, _))| {
            let chunks = shipment.unpack(&self.depot, self.puller(control, task, scan))?;
            Ok(Received { chunks, only_distribution })
        };
        let scans = order.scans.into_iter().enumerate().map(unpack).collect::<Result<_>>()?;
        let (mesh, addresses) = (Arc::clone(&self.mesh), blueprint.hosts.addresses.clone());
        let network = Network { mesh, task, addresses, host: Some(host) };
        let (ports, report) = lower::lower_on_host(blueprint, network, scans, &self.depot, &run)?;
        if ports.len() != order.ports {
            return Err(SqlError::internal("a compute node made other steps of the same plan"));
        }
        Ok(Task { run, steps: Some(Steps { ports, report, _admission: admission }) })
    }
}

impl Worker for ComputeNode {
    fn check(&self) -> Result<()> {
        self.depot.check()
    }

    fn start(
        self: Arc<Self>,
        order: Bytes,
        control: Peer,
    ) -> BoxFuture<'static, Result<Arc<dyn Service>>> {
        // Only the engine's threads have the stack that a deep plan needs.
        let runtime = self.engine.runtime().clone();
        let lowered = runtime.spawn_blocking(move || self.lower(&order, &control));
        async { Ok(Arc::new(lowered.await.map_err(SqlError::internal)??) as Arc<dyn Service>) }
            .boxed()
    }
}

struct Task {
    run: Arc<Run>,
    /// Present until it is dropped.
    steps: Option<Steps>,
}

struct Steps {
    ports: Vec<Port>,
    report: Arc<Report>,
    _admission: Arc<Admission>,
}

impl Task {
    fn rows(&self, port: &Port, partition: usize) -> Frames {
        let (operator, report) = (Arc::clone(&port.operator), port.report.get().cloned());
        let rows = stream::once(async move { operator.stream(partition) }).flatten().boxed();
        let rows = self.run.paced(rows).try_filter(|rows| future::ready(rows.num_rows() > 0));
        let frames = rows.map(move |rows| {
            let bytes = batch::to_bytes(&rows?)?;
            report.iter().for_each(|it| it.metrics.count_sent(bytes.len()));
            Ok(Bytes::from(bytes))
        });
        lanes::spawn_all(&self.run, vec![frames.boxed()])
    }

    fn summary(&self, report: &Report) -> Result<Frames> {
        let summary = encode(&Summary {
            steps: report.with_all_inputs().iter().map(|it| it.metrics.measured()).collect(),
            spilled_bytes: self.run.spilled_bytes.load(Relaxed),
            written: std::mem::take(&mut self.run.written.lock()),
        })?;
        Ok(stream::iter([Ok(summary.into())]).boxed())
    }
}

impl Service for Task {
    fn serve(&self, request: &[u8]) -> Result<Frames> {
        let unknown = || SqlError::internal("a node asked for unknown rows");
        let Steps { ports, report, .. } = self.steps.as_ref().ok_or_else(unknown)?;
        match decode(request)? {
            Request::Rows { port, partition } => {
                Ok(self.rows(ports.get(port).ok_or_else(unknown)?, partition))
            }
            Request::Summary => self.summary(report),
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.run.functions.abandoned.store(true, Relaxed);
        let steps = self.steps.take();
        self.run.runtime.spawn_blocking(|| drop(steps));
    }
}
