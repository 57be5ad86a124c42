//! Reading the audit log and the alerts from SQL.

use jiff::Timestamp;
use threescore_functions::{Batches, Registry, SetCall};
use threescore_storage::Permission;
use threescore_types::{Result, Value, bail};

use super::threats::{Alert, alerts_log};
use super::{Event, SERVER_LOG, database_log};
use crate::security::Securable;
use crate::system::{Cell, Scope, Views, view};

pub fn register_views(views: &mut Views) {
    views.add(view! { sys.threat_alerts = 14420, |scope| for alert in alerts(scope)? => {
        alert_time: timestamp = microseconds(&alert.alert_time),
        alert_type: text = alert.alert_type,
        severity: text = alert.severity,
        login_name: sysname = alert.login_name,
        client_ip: text = alert.client_ip.to_string(),
        details: text = alert.details,
    }});
}

pub fn register_functions(registry: &mut Registry) {
    let signature = "fn_get_audit_file(text?, text?, int8?) -> event_time timestamp, \
        action_id text, succeeded int4, session_id int4, server_principal_name text, \
        database_principal_name text, database_name text, statement text, client_ip text, \
        application_name text, duration_milliseconds int8, affected_rows int8, sqlstate text, \
        file_name text";
    registry.set(signature, read_log).not_strict().volatile();
}

fn microseconds(time: &str) -> Option<i64> {
    time.parse().ok().map(Timestamp::as_microsecond)
}

/// They quote other users' statements.
fn alerts(scope: &Scope) -> Result<Vec<Alert>> {
    scope.access.rights.require(Permission::Control, Securable::Database)?;
    let files = &scope.session.server.audit.files;
    files.read(&alerts_log(scope.session.database_id), "")?.map(|it| Ok(it?.1)).collect()
}

/// The path only chooses among the log's own files, by the start of their names.
fn read_log(call: &SetCall) -> Result<Batches> {
    let scope = Scope::of(call.context)?;
    let text = |at: usize| match call.arguments.get(at) {
        Some(Value::Text(text)) => text.clone(),
        _ => String::new(),
    };
    let (path, first_file, rights) = (text(0), text(1), &scope.access.rights);
    let (folder, pattern) = path.rsplit_once('/').unwrap_or(("", path.as_str()));
    let folder = match folder.rsplit('/').next() {
        Some(SERVER_LOG) if rights.actor.powers.superuser => SERVER_LOG.to_owned(),
        Some(SERVER_LOG) => bail!(InsufficientPrivilege, "permission denied for the server's log"),
        _ => database_log(scope.session.database_id),
    };
    rights.require(Permission::Control, Securable::Database)?;
    if call.arguments.get(2).is_some_and(|offset| !offset.is_null()) {
        bail!(FeatureNotSupported, "an offset into an audit file is not supported");
    }
    let prefix = pattern.split('*').next().unwrap_or_default();
    let entries = scope.session.server.audit.files.read(&folder, prefix)?;
    let wanted = entries.filter(move |entry| !matches!(entry, Ok((file, _)) if *file < first_file));
    Ok(call.batches(wanted.flat_map(|entry| match entry {
        Ok((file, event)) => row(&event, &file).into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })))
}

fn row(event: &Event, file: &str) -> [Value; 14] {
    [
        microseconds(&event.event_time).value(),
        serde_json::json!(event.action_id).as_str().value(),
        i32::from(event.succeeded).value(),
        event.session_id.value(),
        event.server_principal_name.value(),
        event.database_principal_name.value(),
        event.database_name.value(),
        event.statement.value(),
        event.client_ip.to_string().value(),
        event.application_name.value(),
        event.duration_milliseconds.value(),
        event.affected_rows.value(),
        event.sqlstate.value(),
        file.value(),
    ]
}
