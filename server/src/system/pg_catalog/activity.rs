//! Sessions, what they have open, and the `pg_stat` views.

use std::sync::Arc;

use threescore_storage::Oid;

use super::keys::indexes;
use crate::requests::{Request, Wait};
use crate::session::{PreparedStatement, SessionState};
use crate::system::{Scope, SystemView, Views, view};

pub fn register(views: &mut Views) {
    views.add(pg_stat_activity());
    views.add(view! { pg_catalog.pg_stat_ssl = 12249, |scope| for session in scope.sessions() => {
        pid: int4 = session.process_id,
        ssl: bool = true,
        version: text, cipher: text, bits: int4, client_dn: text, client_serial: numeric,
        issuer_dn: text,
    }});
    views.add(
        view! { pg_catalog.pg_stat_gssapi = 12253, |scope| for session in scope.sessions() => {
            pid: int4 = session.process_id,
            gss_authenticated: bool = false,
            principal: text,
            encrypted: bool = false,
        }},
    );
    views.add(
        view! { pg_catalog.pg_cursors = 12077, |scope| for cursor in scope.session.cursors() => {
            name: text = cursor.name,
            statement: text = cursor.statement,
            is_holdable: bool = cursor.holdable,
            is_binary: bool = cursor.binary,
            is_scrollable: bool = cursor.scrollable,
            creation_time: timestamptz = cursor.created,
        }},
    );
    views.add(view! { pg_catalog.pg_prepared_statements = 12095, |scope|
        for (name, prepared) in named_statements(scope) => {
            name: text = name,
            statement: text = prepared.parsed.as_ref().map_or("", |parsed| parsed.source.text()),
            prepare_time: timestamptz = prepared.created,
            parameter_types: _regtype =
                prepared.parameter_types.iter().map(|ty| ty.oid()).collect::<Vec<Oid>>(),
            from_sql: bool = prepared.from_sql,
            generic_plans: int8 = 0,
            custom_plans: int8,
        }
    });
    register_statistics(views);
}

fn named_statements(scope: &Scope) -> Vec<(String, Arc<PreparedStatement>)> {
    let prepared = scope.session.prepared.lock().clone();
    prepared.into_iter().filter(|(name, _)| !name.is_empty()).collect()
}

/// What a session is doing, or did last.
struct Work {
    latest: Option<Arc<Request>>,
    state: &'static str,
    changed: i64,
    /// The kind of wait, and the wait.
    wait: Option<(&'static str, &'static str)>,
}

impl Work {
    fn of(session: &SessionState) -> Self {
        let latest = session.activity.latest();
        let ended = latest.as_ref().map_or(Some(session.started), |it| it.progress().ended);
        let state = match ended {
            None => "active",
            Some(_) if session.activity.state().in_transaction => "idle in transaction",
            Some(_) => "idle",
        };
        let submitted = latest.as_ref().map_or(session.started, |request| request.submitted);
        let wait = latest.as_ref().and_then(|it| it.progress().wait).map(|wait| match wait {
            Wait::Lock => ("Lock", "relation"),
            Wait::Resources => ("Resource", "WorkloadGroup"),
        });
        Self { latest, state, changed: ended.unwrap_or(submitted), wait }
    }
}

fn pg_stat_activity() -> SystemView {
    view! { pg_catalog.pg_stat_activity = 12222, |scope|
        for (work, session) in scope.sessions().map(|it| (Work::of(&it), it)) => {
            datid: oid = session.database_id,
            datname: name = session.database,
            pid: int4 = session.process_id,
            leader_pid: int4,
            usesysid: oid = session.login.id,
            usename: name = session.login.name,
            application_name: text = session.settings().get("application_name"),
            client_addr: text = session.address.ip().to_string(),
            client_hostname: text,
            client_port: int4 = session.address.port(),
            backend_start: timestamptz = session.started,
            xact_start: timestamptz,
            query_start: timestamptz = work.latest.as_ref().map(|request| request.submitted),
            state_change: timestamptz = work.changed,
            wait_event_type: text = work.wait.map(|(kind, _)| kind),
            wait_event: text = work.wait.map(|(_, event)| event),
            state: text = work.state,
            backend_xid: oid, backend_xmin: oid, query_id: int8,
            query: text = work.latest.as_ref().map_or("", |request| &request.command),
            backend_type: text = "client backend",
        }
    }
}

fn register_statistics(views: &mut Views) {
    views.add(view! { pg_catalog.pg_stat_user_tables = 12161, |scope| for table in scope.tables() => {
        relid: oid = table.id,
        schemaname: name = scope.namespace_name(table.schema),
        relname: name = table.name,
        seq_scan: int8, seq_tup_read: int8, idx_scan: int8, idx_tup_fetch: int8,
        n_tup_ins: int8, n_tup_upd: int8, n_tup_del: int8, n_tup_hot_upd: int8,
        n_live_tup: int8 = scope.row_count(table),
        n_dead_tup: int8, n_mod_since_analyze: int8, n_ins_since_vacuum: int8,
        last_vacuum: timestamptz, last_autovacuum: timestamptz,
        last_analyze: timestamptz, last_autoanalyze: timestamptz,
        vacuum_count: int8, autovacuum_count: int8, analyze_count: int8, autoanalyze_count: int8,
    }});
    views.add(
        view! { pg_catalog.pg_stat_user_indexes = 12192, |scope| for index in indexes(scope) => {
            relid: oid = index.table.shown_id(),
            indexrelid: oid = index.id,
            schemaname: name = scope.namespace_name(index.table.schema),
            relname: name = index.table.name,
            indexrelname: name = index.name,
            idx_scan: int8, idx_tup_read: int8, idx_tup_fetch: int8,
        }},
    );
    views.add(
        view! { pg_catalog.pg_statio_user_tables = 12179, |scope| for table in scope.tables() => {
            relid: oid = table.id,
            schemaname: name = scope.namespace_name(table.schema),
            relname: name = table.name,
            heap_blks_read: int8, heap_blks_hit: int8, idx_blks_read: int8, idx_blks_hit: int8,
            toast_blks_read: int8, toast_blks_hit: int8, tidx_blks_read: int8, tidx_blks_hit: int8,
        }},
    );
    let tables = "SELECT * FROM pg_catalog.pg_stat_user_tables";
    views.add(SystemView::sql("pg_catalog.pg_stat_all_tables", 12142, tables));
    let indexes = "SELECT * FROM pg_catalog.pg_stat_user_indexes";
    views.add(SystemView::sql("pg_catalog.pg_stat_all_indexes", 12183, indexes));
    views.add(view! { pg_catalog.pg_stat_database = 12266, |scope| for database in scope.databases() => {
        datid: oid = database.id,
        datname: name = database.name,
        numbackends: int4 = scope.sessions().filter(|it| it.database_id == database.id).count(),
        xact_commit: int8, xact_rollback: int8, blks_read: int8, blks_hit: int8,
        tup_returned: int8, tup_fetched: int8, tup_inserted: int8, tup_updated: int8,
        tup_deleted: int8, conflicts: int8, temp_files: int8, temp_bytes: int8, deadlocks: int8,
        checksum_failures: int8, checksum_last_failure: timestamptz,
        blk_read_time: float8, blk_write_time: float8, session_time: float8, active_time: float8,
        idle_in_transaction_time: float8, sessions: int8, sessions_abandoned: int8,
        sessions_fatal: int8, sessions_killed: int8, stats_reset: timestamptz,
    }});
}

impl Scope<'_> {
    /// A superuser's are everyone's; another login's are its own.
    pub(in crate::system) fn sessions(&self) -> impl Iterator<Item = Arc<SessionState>> + use<> {
        let (all, own) = (self.access.rights.actor.powers.superuser, &self.session);
        let (login, process) = (self.access.rights.actor.powers.login, own.process_id);
        (own.server.sessions().into_iter())
            .filter(move |it| all || Some(it.login.id) == login || it.process_id == process)
    }
}
