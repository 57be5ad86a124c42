//! The views of groups, classifiers, service objectives and operations.

use std::sync::atomic::Ordering::Relaxed;

use threescore_storage::WorkloadClassifier;
use threescore_types::Result;

use super::operations::Operation;
use super::{GroupStatus, Level, WHOLE, importance_name, percent};
use crate::requests::views::session_id;
use crate::system::{NULL, Scope, Views, view};

const PERCENT: u32 = WHOLE / 100;

pub fn register_views(views: &mut Views) {
    register_groups(views);
    register_classifiers(views);
    views.add(view! { sys.database_service_objectives = 15004, |scope| for database in scope.databases() => {
        database_id: int4 = database.id,
        edition: sysname = "DataWarehouse",
        service_objective: sysname = Level::of(&database.workload).name,
        elastic_pool_name: sysname = NULL,
    }});
    views.add(view! { sys.dm_operation_status = 15005, |scope| for it in operations(scope) => {
        session_activity_id: sysname = session_id(it.session),
        resource_type: int4 = 0,
        resource_type_desc: text = "Database",
        major_resource_id: text = it.database,
        minor_resource_id: text = NULL,
        operation: text = it.command,
        state: int2 = if it.error.is_some() { 3 } else { 2 },
        state_desc: text = if it.error.is_some() { "FAILED" } else { "COMPLETED" },
        percent_complete: int4 = if it.error.is_some() { 0 } else { 100 },
        error_code: text = it.error.as_ref().map(|error| error.state.code()),
        error_desc: text = it.error.as_ref().map(|error| &error.message),
        error_severity: int4 = NULL,
        error_state: int4 = NULL,
        start_time: timestamp = scope.local_time(it.started)?,
        last_modify_time: timestamp = scope.local_time(it.ended)?,
    }});
}

fn register_groups(views: &mut Views) {
    views.add(view! { sys.workload_management_workload_groups = 15000, |scope|
        for it in groups(scope).map(|status| status.group.declared.clone()) => {
        group_id: int4 = it.id,
        name: sysname = it.name,
        importance: sysname = importance_name(it.importance),
        min_percentage_resource: int2 = it.min / PERCENT,
        cap_percentage_resource: int2 = it.cap / PERCENT,
        request_min_resource_grant_percent: numeric(5, 2) = percent(it.request_min),
        request_max_resource_grant_percent: numeric(5, 2) =
            percent(it.request_max.unwrap_or(it.request_min)),
        query_execution_timeout_sec: int4 = it.timeout_seconds,
        // A request waits for as long as it takes.
        query_wait_timeout_sec: int4 = 0,
        create_time: timestamp = local_time(scope, it.created)?,
        modify_time: timestamp = local_time(scope, it.modified)?,
    }});
    views.add(view! { sys.dm_workload_management_workload_groups_stats = 15001, |scope|
        for GroupStatus { group, ledger, running, queued, granted, .. } in groups(scope) => {
        group_id: int4 = group.declared.id,
        name: sysname = group.declared.name,
        statistics_start_time: timestamp = scope.local_time(ledger.since)?,
        total_request_count: int8 = ledger.requests.load(Relaxed),
        total_shared_resource_requests: int8 = ledger.shared_requests.load(Relaxed),
        total_queued_request_count: int8 = ledger.queued_requests.load(Relaxed),
        total_request_execution_timeouts: int8 = ledger.timeouts.load(Relaxed),
        total_resource_grant_timeouts: int8 = 0,
        effective_min_percentage_resource: int2 = group.min / PERCENT,
        effective_cap_percentage_resource: int2 = group.cap / PERCENT,
        effective_request_min_resource_grant_percent: numeric(5, 2) = percent(group.request_min),
        effective_request_max_resource_grant_percent: numeric(5, 2) = percent(group.request_max),
        running_request_count: int4 = running,
        queued_request_count: int4 = queued,
        granted_percent: numeric(5, 2) = percent(granted),
        total_cpu_milliseconds: int8 = ledger.share.used().as_millis() as u64,
    }});
}

fn register_classifiers(views: &mut Views) {
    views.add(view! { sys.workload_management_workload_classifiers = 15002, |scope|
        for it in &scope.session.server.governor.policy(scope.session.database_id)?.classifiers => {
        classifier_id: int4 = it.declared.id,
        name: sysname = it.declared.name,
        group_name: sysname = it.declared.group,
        importance: sysname = importance_name(it.importance()),
        create_time: timestamp = local_time(scope, it.declared.created)?,
        modify_time: timestamp = local_time(scope, it.declared.created)?,
        is_enabled: int4 = true,
    }});
    views.add(view! { sys.workload_management_workload_classifier_details = 15003, |scope|
        for (id, kind, value) in conditions(scope)? => {
        classifier_id: int4 = id,
        classifier_type: sysname = kind,
        classifier_value: text = value,
    }});
}

fn groups(scope: &Scope) -> impl Iterator<Item = GroupStatus> + use<> {
    let database = scope.session.database_id;
    scope.session.server.governor.groups().into_iter().filter(move |it| it.database == database)
}

/// Of the classifiers whose members the caller may know of.
fn conditions(scope: &Scope) -> Result<Vec<(u32, &'static str, String)>> {
    let policy = scope.session.server.governor.policy(scope.session.database_id)?;
    let rights = &scope.access.rights;
    let clock = |minute: u16| format!("{:02}:{:02}", minute / 60, minute % 60);
    let mut conditions = Vec::new();
    for classifier in &policy.classifiers {
        let WorkloadClassifier { id, member, member_name, label, context, window, .. } =
            classifier.declared.clone();
        let known = member.or_else(|| rights.directory.find(&member_name));
        if !known.map_or(classifier.source.is_built_in() || rights.oversees(), |it| {
            rights.may_know_of(it)
        }) {
            continue;
        }
        let current = member.and_then(|member| rights.directory.user_name(member));
        let given = [
            ("membername", Some(current.map_or(member_name, String::from))),
            ("wlm_label", label),
            ("wlm_context", context),
            ("start_time", window.map(|(start, _)| clock(start))),
            ("end_time", window.map(|(_, end)| clock(end))),
        ];
        conditions.extend(given.into_iter().filter_map(|(kind, value)| Some((id, kind, value?))));
    }
    Ok(conditions)
}

/// A superuser sees all; others see their own, and those on this database.
fn operations(scope: &Scope) -> Vec<Operation> {
    let powers = &scope.access.rights.actor.powers;
    let mut operations = scope.session.server.operations.recent();
    operations.retain(|it| {
        powers.superuser || powers.login == Some(it.login) || it.database == scope.session.database
    });
    operations
}

fn local_time(scope: &Scope, time: Option<i64>) -> Result<Option<i64>> {
    time.map(|time| scope.local_time(time)).transpose()
}
