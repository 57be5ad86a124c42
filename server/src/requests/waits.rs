//! The locks and the grants that requests hold or wait for.

use std::collections::HashMap;

use threescore_storage::{Importance, LockListing, LockMode, Object};

use super::views::{request_id, requests, session_id, sessions};
use super::{Status, Wait};
use crate::system::{NULL, Scope, Views, view};
use crate::workload::WHOLE;

/// Times are microseconds since 1970.
struct Claim {
    session: u64,
    request: u64,
    kind: &'static str,
    /// `None` for a grant.
    object: Option<String>,
    asked: i64,
    acquired: Option<i64>,
    importance: Importance,
    /// A grant's group, and its size in slots.
    group: Option<(String, Option<u32>)>,
}

macro_rules! waits {
    ($name:ident = $oid:literal, $claims:expr, |$it:ident| { $($more:tt)* }) => {
        view! { sys.$name = $oid, |scope| for (id, $it) in $claims(scope).into_iter().enumerate() => {
            wait_id: int8 = id,
            session_id: sysname = session_id($it.session),
            type: sysname = $it.kind,
            object_type: sysname = if $it.object.is_some() { "OBJECT" } else { "SYSTEM" },
            object_name: text = $it.object,
            request_id: sysname = request_id($it.request),
            request_time: timestamp = scope.local_time($it.asked)?,
            acquire_time: timestamp = $it.acquired.map(|time| scope.local_time(time)).transpose()?,
            state: sysname = if $it.acquired.is_some() { "Granted" } else { "Queued" },
            priority: int4 = $it.importance as i32,
            $($more)*
        }}
    };
}

pub fn register_views(views: &mut Views) {
    views.add(waits!(
        dm_pdw_waits = 15006,
        |scope| locks(scope).into_iter().chain(grants(scope)),
        |it| {}
    ));
    views.add(waits!(dm_pdw_resource_waits = 15007, grants, |it| {
        concurrency_slots_used: int4 = it.group.as_ref().and_then(|(_, slots)| *slots),
        resource_class: sysname = it.group.as_ref().map(|(name, _)| name),
    }));
    views.add(
        view! { pg_catalog.pg_locks = 12073, |scope| for (lock, process) in listed_locks(scope) => {
            locktype: text = "relation",
            database: oid = scope.session.database_id,
            relation: oid = lock.relation,
            page: int4, tuple: int2, virtualxid: text, transactionid: oid, classid: oid, objid: oid,
            objsubid: int2,
            virtualtransaction: text = NULL,
            pid: int4 = process,
            mode: text = match lock.mode {
                LockMode::Insert => "RowExclusiveLock",
                LockMode::Write => "ShareUpdateExclusiveLock",
                LockMode::Exclusive => "ExclusiveLock",
            },
            granted: bool = lock.acquired.is_some(),
            fastpath: bool = false,
            waitstart: timestamptz = lock.acquired.is_none().then_some(lock.asked),
        }},
    );
}

/// Those of the sessions that the caller may see, each with its process id.
fn listed_locks(scope: &Scope) -> Vec<(LockListing, i32)> {
    let open = sessions(scope).into_iter().filter(|(_, state)| state.ending.is_none());
    let processes: HashMap<_, _> = open.map(|(it, _)| (it.number, it.origin.process_id)).collect();
    let with_process = |lock: LockListing| processes.get(&lock.asker.session).map(|id| (lock, *id));
    scope.viewpoint.transaction.database().locks().into_iter().filter_map(with_process).collect()
}

fn locks(scope: &Scope) -> Vec<Claim> {
    let name = |object: &Object| match object.schema() {
        Some(schema) => format!("{}.{}", scope.namespace_name(schema), object.name()),
        None => object.name().to_owned(),
    };
    let claim = |lock: LockListing| Claim {
        session: lock.asker.session,
        request: lock.asker.request,
        kind: match lock.mode {
            LockMode::Insert => "SharedUpdate",
            LockMode::Write => "ExclusiveUpdate",
            LockMode::Exclusive => "Exclusive",
        },
        object: Some(match scope.catalog.object(lock.relation) {
            Some(object) if scope.can_see(lock.relation) => name(object),
            _ => lock.relation.to_string(),
        }),
        asked: lock.asked,
        acquired: lock.acquired,
        importance: lock.asker.importance,
        group: None,
    };
    listed_locks(scope).into_iter().map(|(lock, _)| claim(lock)).collect()
}

fn grants(scope: &Scope) -> Vec<Claim> {
    let claim = |request: std::sync::Arc<super::Request>| {
        let progress = request.progress();
        let holds_or_waits =
            progress.status == Status::Running && progress.wait != Some(Wait::Lock);
        let governed = progress.governed.as_ref().filter(|_| holds_or_waits)?;
        let start = governed.start.filter(|_| progress.wait.is_none());
        let slots = start.map(|(_, share)| (share * governed.slots / WHOLE).max(1));
        Some(Claim {
            session: request.session,
            request: request.number,
            kind: "UserConcurrencyResourceType",
            object: None,
            asked: governed.asked,
            acquired: start.map(|(time, _)| time),
            importance: governed.importance,
            group: Some((governed.group.clone(), slots)),
        })
    };
    requests(scope).filter_map(claim).collect()
}
