//! The views of the request log, and `SESSION_ID()`.

use std::sync::Arc;

use threescore_functions::Registry;
use threescore_storage::Oid;
use threescore_types::datetime;

use super::{Activity, ActivityState, Ending, Governed, Request, Status};
use crate::system::{NULL, Scope, Views, view};
use crate::workload::{importance_name, percent};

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
    super::steps::register_views(views);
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

pub fn session_id(number: u64) -> String {
    format!("SID{number}")
}

pub fn request_id(number: u64) -> String {
    format!("QID{number}")
}

pub(super) fn error_id(request: &Request) -> String {
    format!("EID{}", request.number)
}

pub fn first_chars(command: &str) -> &str {
    command.char_indices().nth(COMMAND_CHARS).map_or(command, |(end, _)| &command[..end])
}

pub(super) fn elapsed_ms(start: i64, end: Option<i64>) -> i32 {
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
