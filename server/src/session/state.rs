//! The part of a session that other threads read: the executor's, and other sessions'.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use threescore_storage::{Login, Oid};
use threescore_types::{Notice, Result, Severity, SqlError, bail};
use threescore_wire::Interrupt;

use super::PreparedStatement;
use crate::ddl::CommitActions;
use crate::requests::Activity;
use crate::security::SessionSecurity;
use crate::server::Server;
use crate::settings::{Settings, Values};
use crate::workload::Admission;

pub struct SessionState {
    pub server: Arc<Server>,
    pub login: Login,
    pub security: SessionSecurity,
    /// As the client named it.
    pub database: String,
    pub database_id: Oid,
    pub process_id: i32,
    pub address: SocketAddr,
    /// Microseconds since 1970.
    pub started: i64,
    pub interrupt: Arc<Interrupt>,
    pub activity: Arc<Activity>,
    /// Its place among the requests that run or wait, while it has one.
    pub admission: Mutex<Weak<Admission>>,
    pub settings: Mutex<Settings>,
    /// By name; the unnamed statement's is empty.
    pub prepared: Mutex<BTreeMap<String, Arc<PreparedStatement>>>,
    pub drawn: Mutex<DrawnValues>,
    pub random: threescore_functions::RandomSource,
    /// The table for which IDENTITY_INSERT is ON.
    pub identity_insert: Mutex<Option<Oid>>,
    pub commit_actions: Mutex<CommitActions>,
    /// The files that this transaction has written, which only its commit keeps.
    pub exports: Mutex<Vec<threescore_lake::Written>>,
    pub script: Mutex<crate::routine::ScriptState>,
    /// The database's, unless it compares text exactly.
    pub collation: Option<threescore_types::Collation>,
    pub(super) cursors: Mutex<Vec<Weak<CursorListing>>>,
    pub(super) notices: Mutex<Vec<Notice>>,
}

/// What `currval` and `lastval` remember.
#[derive(Default)]
pub struct DrawnValues {
    pub values: HashMap<Oid, i64>,
    pub last_sequence: Option<Oid>,
}

/// A named portal or a cursor, as `pg_cursors` shows it.
pub struct CursorListing {
    pub name: String,
    pub statement: String,
    pub holdable: bool,
    pub binary: bool,
    pub scrollable: bool,
    /// Microseconds since 1970.
    pub created: i64,
}

impl SessionState {
    /// The settings as they are now.
    pub fn settings(&self) -> Arc<Values> {
        self.settings.lock().current()
    }

    pub fn cursors(&self) -> Vec<Arc<CursorListing>> {
        self.cursors.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Queues a notice, if `client_min_messages` lets it through.
    pub fn notify(&self, severity: Severity, report: SqlError) {
        if self.settings().least_severity.is_some_and(|least| severity >= least) {
            self.notices.lock().push(Notice { severity, report });
        }
    }

    pub fn require_writable(&self, command: &str) -> Result<()> {
        if self.settings.lock().modes().read_only {
            bail!(ReadOnlySqlTransaction, "cannot execute {command} in a read-only transaction");
        }
        Ok(())
    }
}
