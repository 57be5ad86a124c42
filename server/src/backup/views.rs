//! `sys.restore_points` and `sys.pdw_loader_backup_runs`.

use std::sync::Arc;

use threescore_storage::{Oid, Permission, RestorePoint, RestorePointKind};
use threescore_types::{SqlState, datetime};

use super::runs::Run;
use crate::requests::views::{request_id, session_id};
use crate::security::Securable;
use crate::system::{Scope, Views, view};

/// Whether the caller owns the database, or may back up or watch the one that it is in.
fn oversees(scope: &Scope, database: Oid, owner: Oid) -> bool {
    let rights = &scope.access.rights;
    let any = [Permission::BackupDatabase, Permission::ViewDatabaseState];
    rights.require_database_owner("", owner).is_ok()
        || (database == scope.session.database_id
            && any.into_iter().any(|it| rights.has(it, Securable::Database)))
}

/// Each with its database's name, and when that was dropped.
fn points(scope: &Scope) -> Vec<(String, RestorePoint, Option<i64>)> {
    let mut rows = Vec::new();
    for (database, points) in scope.warehouse().restore_points() {
        let last = points.last().filter(|it| it.kind == RestorePointKind::Last);
        let dropped = last.map(|point| point.created);
        if oversees(scope, database.id, database.owner) {
            rows.extend(points.into_iter().map(|point| (database.name.clone(), point, dropped)));
        }
    }
    rows
}

fn runs(scope: &Scope) -> impl Iterator<Item = Arc<Run>> {
    let powers = &scope.access.rights.actor.powers;
    scope.session.server.backup_runs.recent().into_iter().filter(move |run| {
        let owner = |id| scope.warehouse().database_owner(id);
        powers.superuser
            || run.job.request.as_ref().is_some_and(|(it, _)| Some(it.login) == powers.login)
            || run.job.source.is_some_and(|id| oversees(scope, id, owner(id)))
    })
}

fn status(run: &Run) -> &'static str {
    match run.end.get().map(|(_, error)| error.as_ref().map(|error| error.state)) {
        None => "RUNNING",
        Some(None) => "COMPLETED",
        Some(Some(SqlState::QueryCanceled | SqlState::AdminShutdown)) => "CANCELLED",
        Some(Some(_)) => "FAILED",
    }
}

pub fn register_views(views: &mut Views) {
    views.add(view! { sys.restore_points = 15200, |scope| for (database, point, dropped) in points(scope) => {
        database_name: sysname = database,
        name: sysname = point.name,
        type_desc: text = if point.kind == RestorePointKind::UserDefined { "USER_DEFINED" } else { "AUTOMATIC" },
        create_time: timestamp = scope.local_time(point.created)?,
        database_id: int4 = point.database.id,
        database_drop_time: timestamp = dropped.map(|time| scope.local_time(time)).transpose()?,
    }});
    views.add(view! { sys.pdw_loader_backup_runs = 15201, |scope| for run in runs(scope) => {
        run_id: int4 = run.number,
        name: text = run.job.name,
        submit_time: timestamp =
            scope.local_time(run.job.request.as_ref().map_or(run.started, |(it, _)| it.submitted))?,
        start_time: timestamp = scope.local_time(run.started)?,
        end_time: timestamp = run.end.get().map(|(time, _)| scope.local_time(*time)).transpose()?,
        total_elapsed_time: int4 =
            (run.end.get().map_or_else(datetime::now, |(time, _)| *time) - run.started) / 1000,
        operation_type: sysname = run.job.operation,
        mode: sysname = run.job.mode,
        database_name: sysname = run.job.database,
        table_name: sysname,
        // A login in `master` may have no user there.
        principal_id: int4 = run.job.request.as_ref().and_then(|(_, user)| i32::try_from(*user).ok()),
        session_id: sysname = run.job.request.as_ref().map(|(it, _)| session_id(it.session)),
        request_id: sysname = run.job.request.as_ref().map(|(it, _)| request_id(it.number)),
        status: sysname = status(&run),
        progress: int4 = if status(&run) == "COMPLETED" { 100 } else { run.transfer.percent().min(99) },
        command: text = run.job.request.as_ref().map(|(it, _)| &it.command),
        rows_processed: int8,
        rows_rejected: int8,
        rows_inserted: int8,
        bytes_transferred: int8 = run.transfer.moved_bytes(),
        error: text = run.end.get().and_then(|(_, error)| Some(&error.as_ref()?.message)),
    }});
}
