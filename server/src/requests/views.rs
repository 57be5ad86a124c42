//! The views of the request log, and `SESSION_ID()`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use threescore_exec::MoveKind;
use threescore_functions::Registry;
use threescore_storage::Oid;
use threescore_types::datetime;

use super::{Activity, ActivityState, Ending, Governed, Request, Status};
use crate::system::sys::{COMPUTE_NODE, CONTROL_NODE};
use crate::system::{NULL, Scope, Views, view};
use crate::workload::{importance_name, percent};

/// The `distribution_id` of work that is not that of one distribution.
const NO_DISTRIBUTION: i32 = -1;
const DMS: &str = "DMS";
/// The characters of a statement that fit `command`.
const COMMAND_CHARS: usize = 4000;

pub fn register_functions(registry: &mut Registry) {
    registry
        .scalar("session_id() -> text", |call| {
            let number = Scope::of(call.context)?.session.activity.number;
            call.map_rows(|_| Ok(session_id(number)))
        })
        .stable();
}

pub fn register_views(views: &mut Views) {
    register_requests(views);
    register_sessions(views);
    register_steps(views);
    register_work(views);
    views.add(view! { sys.dm_pdw_errors = 14603, |scope| for (request, entry) in
        entries(scope).filter(|(_, entry)| entry.error.is_some()) => {
        error_id: sysname = error_id(&request),
        source: sysname = "Engine",
        type: sysname = if entry.status == Status::Cancelled { "Cancellation" } else { "Error" },
        create_time: timestamp = entry.ended.map(|time| scope.local_time(time)).transpose()?,
        pdw_node_id: int4 = NULL,
        session_id: sysname = session_id(request.session),
        request_id: sysname = request_id(request.number),
        spid: int4 = request.process_id,
        details: text = entry.error,
    }});
}

fn register_requests(views: &mut Views) {
    views.add(view! { sys.dm_pdw_exec_requests = 14600, |scope|
        for (request, entry) in entries(scope) => {
        request_id: sysname = request_id(request.number),
        session_id: sysname = session_id(request.session),
        status: sysname = if entry.is_waiting { "Suspended".into() } else { format!("{:?}", entry.status) },
        submit_time: timestamp = scope.local_time(request.submitted)?,
        start_time: timestamp = (entry.governed.as_ref().filter(|it| it.was_queued))
            .map_or(Some(request.submitted), |it| it.start.map(|(time, _)| time))
            .map(|time| scope.local_time(time))
            .transpose()?,
        end_compile_time: timestamp = entry.compiled.map(|it| scope.local_time(it)).transpose()?,
        end_time: timestamp = entry.ended.map(|time| scope.local_time(time)).transpose()?,
        total_elapsed_time: int4 = elapsed_ms(request.submitted, entry.ended),
        label: text = request.label,
        error_id: sysname = entry.error.as_ref().map(|_| error_id(&request)),
        database_id: int4 = request.database,
        command: text = first_chars(&request.command),
        resource_class: sysname = entry.governed.as_ref().map(|it| &it.group),
        importance: sysname = entry.governed.as_ref().map(|it| importance_name(it.importance)),
        group_name: sysname = entry.governed.as_ref().map(|it| &it.group),
        classifier_name: sysname = entry.governed.as_ref().map(|it| &it.classifier),
        resource_allocation_percentage: numeric(5, 2) =
            entry.governed.as_ref().and_then(|it| it.start).map(|(_, grant)| percent(grant)),
        result_cache_hit: int4 = entry.result_cache_hit,
        client_correlation_id: text = request.correlation_id,
        command2: text = Some(&request.command).filter(|it| first_chars(it).len() < it.len()),
        memory_bytes: int8 = entry.memory_bytes,
    }});
}

fn register_sessions(views: &mut Views) {
    views.add(view! { sys.dm_pdw_exec_sessions = 14601, |scope|
        for (session, state) in sessions(scope) => {
        session_id: sysname = session_id(session.number),
        status: sysname = session_status(&state),
        request_id: sysname = state.latest_number.map(request_id),
        security_id: int4 = session.origin.login,
        login_name: sysname = session.origin.login_name,
        login_time: timestamp = scope.local_time(session.origin.started)?,
        query_count: int8 = state.requests,
        is_transactional: int4 = state.in_transaction,
        client_id: sysname = session.origin.address.to_string(),
        app_name: text = state.application,
        sql_spid: int4 = session.origin.process_id,
    }});
}

fn register_steps(views: &mut Views) {
    views.add(view! { sys.dm_pdw_request_steps = 14602, |scope| for (request, index, step) in
        all_steps(scope) => {
        request_id: sysname = request_id(request.number),
        step_index: int4 = index,
        operation_type: sysname = step.operation,
        distribution_type: sysname = step.distribution,
        location_type: sysname = step.location,
        status: sysname = step.status,
        error_id: sysname = ["Failed", "Cancelled"].contains(&step.status).then(|| error_id(&request)),
        start_time: timestamp = step.started.map(|time| scope.local_time(time)).transpose()?,
        end_time: timestamp = step.ended.map(|time| scope.local_time(time)).transpose()?,
        total_elapsed_time: int4 = step.started.map(|start| elapsed_ms(start, step.ended)),
        row_count: int8 = step.rows.map_or(-1, |rows| rows as i64),
        estimated_rows: int8 = step.estimated_rows.map(|rows| rows as i64),
        command: text = step.command,
    }});
}

/// Work is counted by step, not by distribution, so each step is one row of one of these.
fn register_work(views: &mut Views) {
    views.add(view! { sys.dm_pdw_sql_requests = 14608, |scope| for (request, index, step) in
        all_steps(scope).filter(|(.., step)| step.location != DMS) => {
        request_id: sysname = request_id(request.number),
        step_index: int4 = index,
        pdw_node_id: int4 = if step.location == "Control" { CONTROL_NODE } else { COMPUTE_NODE },
        distribution_id: int4 = NO_DISTRIBUTION,
        status: sysname = step.status,
        error_id: sysname = ["Failed", "Cancelled"].contains(&step.status).then(|| error_id(&request)),
        start_time: timestamp = step.started.map(|time| scope.local_time(time)).transpose()?,
        end_time: timestamp = step.ended.map(|time| scope.local_time(time)).transpose()?,
        total_elapsed_time: int4 = step.started.map(|start| elapsed_ms(start, step.ended)),
        row_count: int8 = step.rows.map_or(-1, |rows| rows as i64),
        spid: int4 = request.process_id,
        command: text = step.command,
    }});
    views.add(view! { sys.dm_pdw_dms_workers = 14609, |scope| for (request, index, step) in
        all_steps(scope).filter(|(.., step)| step.location == DMS || step.bytes.is_some()) => {
        request_id: sysname = request_id(request.number),
        step_index: int4 = index,
        dms_step_index: int4 = 0,
        pdw_node_id: int4 = COMPUTE_NODE,
        distribution_id: int4 = NO_DISTRIBUTION,
        type: sysname = "WRITER",
        status: sysname = format!("Step{}", step.status),
        bytes_per_sec: int8 = step.bytes.zip(step.started).map(|(bytes, start)| {
            bytes as i64 * 1000 / i64::from(elapsed_ms(start, step.ended)).max(1)
        }),
        bytes_processed: int8 = step.bytes,
        rows_processed: int8 = step.rows.map(|rows| rows as i64),
        start_time: timestamp = step.started.map(|time| scope.local_time(time)).transpose()?,
        end_time: timestamp = step.ended.map(|time| scope.local_time(time)).transpose()?,
        total_elapsed_time: int4 = step.started.map(|start| elapsed_ms(start, step.ended)),
    }});
}

fn all_steps(scope: &Scope) -> impl Iterator<Item = (Arc<Request>, usize, Step)> + use<> {
    requests(scope).flat_map(|request| {
        steps(&request).into_iter().enumerate().map(move |(at, it)| (request.clone(), at, it))
    })
}

pub fn session_id(number: u64) -> String {
    format!("SID{number}")
}

pub fn request_id(number: u64) -> String {
    format!("QID{number}")
}

fn error_id(request: &Request) -> String {
    format!("EID{}", request.number)
}

pub fn first_chars(command: &str) -> &str {
    command.char_indices().nth(COMMAND_CHARS).map_or(command, |(end, _)| &command[..end])
}

fn elapsed_ms(start: i64, end: Option<i64>) -> i32 {
    i32::try_from((end.unwrap_or_else(datetime::now) - start).max(0) / 1000).unwrap_or(i32::MAX)
}

/// Whether the caller may see what a login did in a session of a database. Acting as somebody
/// else, it does not see its login's other sessions.
fn visibility(scope: &Scope) -> impl Fn(Oid, Oid, u64) -> bool + use<> {
    let (own_database, own_session) = (scope.session.database_id, scope.session.activity.number);
    let own_login =
        scope.access.rights.actor.powers.login.filter(|it| *it == scope.session.login.id);
    let sees_others = scope.sees_database_state();
    move |database, login, session| {
        database == own_database
            && (sees_others || Some(login) == own_login || session == own_session)
    }
}

pub(super) fn requests(scope: &Scope) -> impl Iterator<Item = Arc<Request>> + use<> {
    let is_visible = visibility(scope);
    let requests = scope.session.server.requests.requests().into_iter();
    requests.filter(move |request| is_visible(request.database, request.login, request.session))
}

/// A request's progress at one moment.
struct Entry {
    status: Status,
    is_waiting: bool,
    governed: Option<Governed>,
    memory_bytes: Option<usize>,
    compiled: Option<i64>,
    ended: Option<i64>,
    error: Option<String>,
    result_cache_hit: Option<i32>,
}

fn entries(scope: &Scope) -> impl Iterator<Item = (Arc<Request>, Entry)> + use<> {
    requests(scope).map(|request| {
        let progress = request.progress();
        let entry = Entry {
            status: progress.status,
            is_waiting: progress.wait.is_some(),
            governed: progress.governed.clone(),
            memory_bytes: progress.account.as_ref().map(|it| it.allocated_bytes()),
            compiled: progress.compiled.or(progress.ended),
            ended: progress.ended,
            error: progress.error.clone(),
            result_cache_hit: progress.result_cache_hit,
        };
        drop(progress);
        (request, entry)
    })
}

pub(super) fn sessions(scope: &Scope) -> Vec<(Arc<Activity>, ActivityState)> {
    let (server, is_visible) = (&scope.session.server, visibility(scope));
    let mut sessions: Vec<_> = server.sessions().iter().map(|it| it.activity.clone()).collect();
    sessions.extend(server.requests.closed_sessions.lock().iter().cloned());
    sessions.retain(|session| {
        is_visible(session.origin.database, session.origin.login, session.number)
    });
    sessions.sort_by_key(|session| session.number);
    sessions.dedup_by_key(|session| session.number);
    sessions.iter().map(|session| (session.clone(), session.state().clone())).collect()
}

fn session_status(state: &ActivityState) -> &'static str {
    let is_running = |request: &Arc<Request>| request.progress().status == Status::Running;
    match state.ending {
        Some(Ending::Closed) => "Closed",
        Some(Ending::Terminated) => "Terminated",
        None if state.latest.as_ref().is_some_and(is_running) => "Active",
        None => "Idle",
    }
}

struct Step {
    operation: &'static str,
    distribution: &'static str,
    location: &'static str,
    status: &'static str,
    started: Option<i64>,
    ended: Option<i64>,
    rows: Option<u64>,
    estimated_rows: Option<f64>,
    /// What a load has read.
    bytes: Option<u64>,
    command: String,
}

/// The request's moves, each after those that feed it, and then the statement itself.
fn steps(request: &Request) -> Vec<Step> {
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
    let is_running = progress.status == Status::Running;
    let moves = progress.moves().into_iter().filter(|it| is_running || it.started.is_some());
    let moves = moves.map(|it| Step {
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
        status: match (it.started, it.ended) {
            (None, _) => "Pending",
            (_, Some(_)) => "Complete",
            (_, None) => status,
        },
        started: it.started,
        ended: it.ended.or(progress.ended),
        rows: it.started.map(|_| it.rows),
        estimated_rows: Some(it.estimated_rows),
        bytes: None,
        command: it.description,
    });
    let on_compute = progress.compiled.is_some() && progress.result_cache_hit != Some(1);
    let load = progress.load.as_ref().map(|load| &load.progress);
    let last = Step {
        operation: if progress.returns_rows { "ReturnOperation" } else { "OnOperation" },
        distribution: if on_compute { "AllDistributions" } else { "Unspecified" },
        location: if on_compute { "Compute" } else { "Control" },
        status,
        started: Some(progress.compiled.unwrap_or(request.submitted)),
        ended: progress.ended,
        rows: progress.rows.or(load.map(|it| it.rows.load(Relaxed))),
        estimated_rows: None,
        bytes: load.map(|it| it.bytes.load(Relaxed)),
        command: first_chars(&request.command).to_owned(),
    };
    moves.chain([last]).collect()
}
