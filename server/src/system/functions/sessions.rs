//! Functions about the server and its sessions.

use std::net::SocketAddr;

use threescore_functions::Registry;
use threescore_types::{Result, Severity, SqlError, sql_error};
use threescore_wire::Interrupt;

use super::{Arguments, declare};
use crate::system::Scope;

pub fn register(registry: &mut Registry) {
    declare(registry, "pg_is_in_recovery() -> bool", |_, _| Ok(false));
    declare(registry, "pg_postmaster_start_time() -> timestamptz", |scope, _| {
        Ok(scope.session.server.started)
    });
    declare(registry, "inet_client_addr() -> text", |scope, _| {
        Ok(scope.session.address.ip().to_string())
    });
    declare(registry, "inet_client_port() -> int4", |scope, _| Ok(scope.session.address.port()));
    declare(registry, "inet_server_addr() -> text", |scope, _| {
        let address = scope.session.server.address.get().map(SocketAddr::ip);
        Ok(address.filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string()))
    });
    declare(registry, "inet_server_port() -> int4", |scope, _| {
        Ok(scope.session.server.address.get().map(SocketAddr::port))
    });
    declare(registry, "pg_export_snapshot() -> text", |_, _| -> Result<String> {
        Err(SqlError::unsupported("sharing a snapshot").hint("Run pg_dump without --jobs."))
    })
    .volatile();
    // Pools call this to reset a session, which cannot hold an advisory lock.
    declare(registry, "pg_advisory_unlock_all() -> void", |_, _| Ok(""));
    declare(registry, "pg_cancel_backend(int4) -> bool", |scope, arguments| {
        signal(scope, arguments, Interrupt::cancel)
    })
    .volatile();
    declare(registry, "pg_terminate_backend(int4) -> bool", |scope, arguments| {
        signal(scope, arguments, Interrupt::terminate)
    })
    .volatile();
}

/// Reaches only the sessions that `pg_stat_activity` shows the caller.
fn signal(scope: &Scope, arguments: Arguments, send: fn(&Interrupt)) -> Result<bool> {
    let wanted = arguments.integer(0).unwrap_or_default();
    let session = scope.sessions().find(|session| i64::from(session.process_id) == wanted);
    match &session {
        Some(session) => send(&session.interrupt),
        None => {
            let warning = sql_error!(Warning, "PID {wanted} is not a session that you may signal");
            scope.session.notify(Severity::Warning, warning);
        }
    }
    Ok(session.is_some())
}
