//! The audit log, and the alerts that the same events raise.
//!
//! A database with AUDITING on has a log of its own, and `audit.server` keeps one of them all.

mod files;
mod injection;
mod threats;
pub mod views;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use threescore_config::Config;
use threescore_storage::{DatabaseInfo, Oid};
use threescore_syntax::without_secrets;
use threescore_types::{Result, SqlError, SqlState};
use threescore_wire::Attempt;

use self::files::Files;
use self::threats::Threats;
pub use self::threats::note_sighting;
use super::Actor;
use crate::server::Server;
use crate::session::SessionState;

const SERVER_LOG: &str = "server";
/// A longer statement is cut, and the entry says so.
const STATEMENT_BYTES_MAX: usize = 1 << 20;
/// For the names that a client chooses before it has proved anything.
const NAME_BYTES_MAX: usize = 128;

pub struct Audit {
    files: Files,
    threats: Threats,
}

/// One line of a log, under Synapse's names.
#[derive(Clone, Serialize, Deserialize)]
struct Event {
    event_time: String,
    action_id: Action,
    succeeded: bool,
    session_id: Option<i32>,
    server_principal_name: String,
    database_principal_name: Option<String>,
    database_name: String,
    statement: Option<String>,
    client_ip: IpAddr,
    application_name: String,
    duration_milliseconds: Option<i64>,
    affected_rows: Option<u64>,
    /// Of a failure. Its message could quote data.
    sqlstate: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Action {
    #[serde(rename = "BCM")]
    Statement,
    #[serde(rename = "DBAS")]
    Login,
    #[serde(rename = "DBAF")]
    FailedLogin,
}

/// A running statement, which is recorded when this is dropped, however it has ended.
pub struct Watch {
    session: Arc<SessionState>,
    /// As it was at the start, so that the statement which turns the log off is in it.
    database: DatabaseInfo,
    event: Event,
    /// The text to search for signs of injection.
    sent: Option<String>,
    started: Instant,
}

fn database_log(database: Oid) -> String {
    format!("database-{database}")
}

fn clip(text: &str, bytes_max: usize) -> String {
    match text.split_at(text.floor_char_boundary(bytes_max)) {
        (whole, "") => whole.to_owned(),
        (start, rest) => format!("{start}... ({} more bytes)", rest.len()),
    }
}

impl Audit {
    pub fn new(config: &Config) -> Result<Self> {
        let files = Files::new(config.audit_directory(), config.audit.retention_days);
        if config.audit.server {
            files.require_writable(SERVER_LOG)?;
        }
        Ok(Self { files, threats: Threats::default() })
    }

    /// So that a log which cannot be kept is refused as it is turned on.
    pub fn require_writable(&self, database: Oid) -> Result<()> {
        self.files.require_writable(&database_log(database))
    }

    pub fn expire(&self) -> Result<()> {
        self.files.expire()
    }

    /// What has happened cannot be undone for want of a record, so a failure is only reported.
    fn append(&self, folder: &str, entry: &impl Serialize) {
        if let Err(error) = self.files.append(folder, entry) {
            tracing::error!(%error, "an audit entry is lost");
        }
    }
}

fn record(server: &Server, database: Option<&DatabaseInfo>, event: &Event) {
    if server.config.audit.server {
        server.audit.append(SERVER_LOG, event);
    }
    if let Some(database) = database.filter(|database| database.auditing) {
        server.audit.append(&database_log(database.id), event);
    }
}

/// `outcome` is the user that the client has become. `failures` are those that led up to this.
pub fn record_login(
    server: &Server,
    attempt: &Attempt,
    outcome: Result<&str, &SqlError>,
    failures: u32,
) {
    let database = server.warehouse.database(attempt.database());
    let event = Event {
        event_time: Timestamp::now().to_string(),
        action_id: if outcome.is_ok() { Action::Login } else { Action::FailedLogin },
        succeeded: outcome.is_ok(),
        session_id: None,
        server_principal_name: clip(&attempt.user, NAME_BYTES_MAX),
        database_principal_name: outcome.ok().map(str::to_owned),
        database_name: clip(attempt.database(), NAME_BYTES_MAX),
        statement: None,
        client_ip: attempt.address.ip().to_canonical(),
        application_name: clip(attempt.parameter("application_name").unwrap_or(""), NAME_BYTES_MAX),
        duration_milliseconds: None,
        affected_rows: None,
        sqlstate: outcome.err().map(|error| error.state.code().to_owned()),
    };
    record(server, database.as_ref(), &event);
    if let Some(database) = database.filter(|database| database.threat_detection) {
        threats::examine_login(server, database.id, &event, failures);
    }
}

impl SessionState {
    /// `None` if nothing is recorded of this database's statements.
    pub fn watch(
        self: &Arc<Self>,
        text: &str,
        sent: &str,
        user: impl FnOnce() -> Actor,
    ) -> Option<Watch> {
        let everything = self.server.config.audit.server;
        let database = self.server.warehouse.with_database(self.database_id, |database| {
            (everything || database.auditing || database.threat_detection).then(|| database.clone())
        })??;
        let event = Event {
            event_time: Timestamp::now().to_string(),
            action_id: Action::Statement,
            succeeded: false,
            session_id: Some(self.process_id),
            server_principal_name: self.login.name.clone(),
            database_principal_name: Some(user().user_name().to_owned()),
            database_name: database.name.clone(),
            statement: Some(clip(&without_secrets(text), STATEMENT_BYTES_MAX)),
            client_ip: self.address.ip().to_canonical(),
            application_name: self.settings().get("application_name").to_owned(),
            duration_milliseconds: None,
            affected_rows: None,
            sqlstate: Some(SqlState::QueryCanceled.code().to_owned()),
        };
        let sent = database
            .threat_detection
            .then(|| sent[..sent.floor_char_boundary(STATEMENT_BYTES_MAX)].to_owned());
        Some(Watch { session: Arc::clone(self), database, event, sent, started: Instant::now() })
    }
}

impl Watch {
    /// `failure` is a SQLSTATE.
    pub fn end(mut self, failure: Option<&str>, rows: Option<u64>) {
        (self.event.succeeded, self.event.affected_rows) = (failure.is_none(), rows);
        self.event.sqlstate = failure.map(str::to_owned);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let (server, database) = (&self.session.server, &self.database);
        self.event.duration_milliseconds = Some(self.started.elapsed().as_millis() as i64);
        record(server, Some(database), &self.event);
        if let Some(sent) = &self.sent {
            threats::examine_statement(server, database.id, &self.event, sent);
        }
    }
}
