//! The views of a request's steps, and of the processes that ran each.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use threescore_exec::{HostWork, MoveKind, MovementRecord};

use super::views::{elapsed_ms, error_id, first_chars, request_id, requests};
use super::{Request, Status};
use crate::system::sys::{COMPUTE_NODE, CONTROL_NODE};
use crate::system::{Scope, Views, view};

/// The `distribution_id` of work that is not that of one distribution.
const NO_DISTRIBUTION: i32 = -1;
const DMS: &str = "DMS";

pub fn register_views(views: &mut Views) {
    views.add(view! { sys.dm_pdw_request_steps = 14602, |scope| for (request, index, step) in
        all_steps(scope) => {
        request_id: sysname = request_id(request.number),
        step_index: int4 = index,
        operation_type: sysname = step.operation,
        distribution_type: sysname = step.distribution,
        location_type: sysname = step.location,
        status: sysname = step.status,
        error_id: sysname = step.error_id(&request),
        start_time: timestamp = step.work.started.map(|time| scope.local_time(time)).transpose()?,
        end_time: timestamp = step.work.ended.map(|time| scope.local_time(time)).transpose()?,
        total_elapsed_time: int4 = step.work.elapsed_ms(),
        row_count: int8 = step.work.rows.map_or(-1, |rows| rows as i64),
        estimated_rows: int8 = step.estimated_rows.map(|rows| rows as i64),
        command: text = step.command,
    }});
    views.add(view! { sys.dm_pdw_sql_requests = 14608, |scope| for (request, index, step, work) in
        all_work(scope).filter(|(_, _, step, _)| step.location != DMS) => {
        request_id: sysname = request_id(request.number),
        step_index: int4 = index,
        pdw_node_id: int4 = work.node,
        distribution_id: int4 = NO_DISTRIBUTION,
        status: sysname = step.status,
        error_id: sysname = step.error_id(&request),
        start_time: timestamp = work.started.map(|time| scope.local_time(time)).transpose()?,
        end_time: timestamp = work.ended.map(|time| scope.local_time(time)).transpose()?,
        total_elapsed_time: int4 = work.elapsed_ms(),
        row_count: int8 = work.rows.map_or(-1, |rows| rows as i64),
        spid: int4 = request.process_id,
        command: text = step.command,
        address: text = work.address(scope),
    }});
    views.add(view! { sys.dm_pdw_dms_workers = 14609, |scope| for (request, index, step, work) in
        all_work(scope).filter(|(_, _, step, work)| step.location == DMS || work.is_load) => {
        request_id: sysname = request_id(request.number),
        step_index: int4 = index,
        dms_step_index: int4 = 0,
        pdw_node_id: int4 = work.node,
        distribution_id: int4 = NO_DISTRIBUTION,
        type: sysname = "WRITER",
        status: sysname = format!("Step{}", step.status),
        bytes_per_sec: int8 =
            work.bytes.zip(work.elapsed_ms()).map(|(bytes, ms)| bytes as i64 * 1000 / i64::from(ms).max(1)),
        bytes_processed: int8 = work.bytes,
        rows_processed: int8 = work.rows.map(|rows| rows as i64),
        start_time: timestamp = work.started.map(|time| scope.local_time(time)).transpose()?,
        end_time: timestamp = work.ended.map(|time| scope.local_time(time)).transpose()?,
        total_elapsed_time: int4 = work.elapsed_ms(),
        address: text = work.address(scope),
    }});
}

struct Step {
    operation: &'static str,
    distribution: &'static str,
    location: &'static str,
    status: &'static str,
    estimated_rows: Option<f64>,
    command: String,
    /// All of it, as the server's own.
    work: Work,
    /// The parts of compute processes, if they ran it.
    hosts: Vec<Work>,
}

#[derive(Clone)]
struct Work {
    node: i32,
    /// `None` for the server.
    address: Option<String>,
    started: Option<i64>,
    ended: Option<i64>,
    rows: Option<u64>,
    /// What a load has read, or a compute process has sent.
    bytes: Option<u64>,
    is_load: bool,
}

impl Step {
    fn error_id(&self, request: &Request) -> Option<String> {
        ["Failed", "Cancelled"].contains(&self.status).then(|| error_id(request))
    }
}

impl Work {
    fn of_host(HostWork { node, address, measured }: &HostWork, request_end: Option<i64>) -> Self {
        Self {
            node: COMPUTE_NODE + *node as i32,
            address: Some(address.clone()),
            started: measured.started,
            ended: measured.ended.or(request_end),
            rows: Some(measured.rows),
            bytes: Some(measured.sent_bytes),
            is_load: false,
        }
    }

    fn elapsed_ms(&self) -> Option<i32> {
        self.started.map(|start| elapsed_ms(start, self.ended))
    }

    fn address(&self, scope: &Scope) -> String {
        self.address.clone().unwrap_or_else(|| scope.session.server.own_address())
    }
}

fn all_steps(scope: &Scope) -> impl Iterator<Item = (Arc<Request>, usize, Step)> + use<> {
    // Without compute processes, the server is the compute nodes too.
    let own_node = if scope.session.server.cluster.is_some() { CONTROL_NODE } else { COMPUTE_NODE };
    requests(scope).flat_map(move |request| {
        let steps = steps(&request, own_node).into_iter().enumerate();
        steps.map(move |(index, step)| (request.clone(), index, step))
    })
}

/// Work is counted by process, not by distribution.
fn all_work(scope: &Scope) -> impl Iterator<Item = (Arc<Request>, usize, Arc<Step>, Work)> + use<> {
    all_steps(scope).flat_map(|(request, index, step)| {
        let parts =
            if step.hosts.is_empty() { vec![step.work.clone()] } else { step.hosts.clone() };
        let step = Arc::new(step);
        parts.into_iter().map(move |work| (request.clone(), index, step.clone(), work))
    })
}

/// The request's moves, each after those that feed it, and then the statement itself.
fn steps(request: &Request, own_node: i32) -> Vec<Step> {
    let progress = request.progress();
    if progress.steps_forgotten {
        return Vec::new();
    }
    let status = match progress.status {
        Status::Running => "Running",
        Status::Completed => "Complete",
        Status::Cancelled => "Cancelled",
        Status::Failed => "Failed",
    };
    let mut moves = progress.moves();
    moves.retain(|it| progress.status == Status::Running || it.measured.started.is_some());
    let hosts_of = |it: &MovementRecord| -> Vec<Work> {
        it.hosts.iter().map(|host| Work::of_host(host, progress.ended)).collect()
    };
    let hosts: Vec<_> = moves.iter().filter(|it| it.is_from_nodes).flat_map(hosts_of).collect();
    let has_run = progress.compiled.is_some() && progress.result_cache_hit != Some(1);
    let on_compute = !hosts.is_empty() || has_run && own_node == COMPUTE_NODE;
    let load = progress.load.as_ref().map(|load| &load.progress);
    let last = Step {
        operation: if progress.returns_rows { "ReturnOperation" } else { "OnOperation" },
        distribution: if on_compute { "AllDistributions" } else { "Unspecified" },
        location: if on_compute { "Compute" } else { "Control" },
        status,
        estimated_rows: None,
        command: first_chars(&request.command).to_owned(),
        work: Work {
            node: if on_compute { own_node } else { CONTROL_NODE },
            address: None,
            started: Some(progress.compiled.unwrap_or(request.submitted)),
            ended: progress.ended,
            rows: progress.rows.or(load.map(|it| it.rows.load(Relaxed))),
            bytes: load.map(|it| it.bytes.load(Relaxed)),
            is_load: load.is_some(),
        },
        hosts,
    };
    let step = |it: MovementRecord| Step {
        operation: match it.kind {
            MoveKind::Shuffle => "ShuffleMoveOperation",
            MoveKind::Broadcast => "BroadcastMoveOperation",
            MoveKind::Gather => "PartitionMoveOperation",
        },
        distribution: match it.kind {
            MoveKind::Shuffle => "AllDistributions",
            MoveKind::Broadcast => "AllComputeNodes",
            MoveKind::Gather => "Unspecified",
        },
        location: DMS,
        status: match (it.measured.started, it.measured.ended) {
            (None, _) => "Pending",
            (_, Some(_)) => "Complete",
            (_, None) => status,
        },
        estimated_rows: Some(it.estimated_rows),
        work: Work {
            node: own_node,
            address: None,
            started: it.measured.started,
            ended: it.measured.ended.or(progress.ended),
            rows: it.measured.started.map(|_| it.measured.rows),
            bytes: None,
            is_load: false,
        },
        hosts: hosts_of(&it),
        command: it.description,
    };
    moves.into_iter().map(step).chain([last]).collect()
}
