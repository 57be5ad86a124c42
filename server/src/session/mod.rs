//! One client's session: its transaction, prepared statements and portals.
//!
//! Both protocols end in [`Session::run`], which turns a statement into a [`Response`]: a command
//! tag, perhaps with rows that are still to be computed. The simple protocol sends them all at
//! once; the extended protocol keeps them in a portal, from which the client may take a few at a
//! time.

mod audited;
mod changing_with;
mod copy;
mod cursor;
mod database;
mod dbcc;
mod dispatch;
mod explain;
mod identity_insert;
mod portal;
mod prepared;
mod response;
mod row_locks;
mod rows;
mod script;
mod space_used;
mod state;
mod tables;
mod tracking;
mod transaction;
mod tuning;
mod variables;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use threescore_binder::Parameters;
use threescore_storage::Connection;
use threescore_syntax::parse;
use threescore_types::{Result, SqlError, datetime, sql_error};
use threescore_wire::{Bind, Client, Formats, Login, Outbox, Target, TransactionStatus};

pub use prepared::PreparedStatement;
pub use space_used::SPACE_PROCEDURES;
pub use state::SessionState;

use crate::requests::Origin;
use crate::security::{Admitted, Watch, admit};
use crate::server::Server;
use crate::settings::{REPORTED, Settings, Values, on_or_off};
use portal::Portal;
use script::Delivery;
use transaction::Block;

pub struct Session {
    state: Arc<SessionState>,
    /// By name; the unnamed portal's is empty. Cursors are portals too.
    portals: HashMap<String, Portal>,
    portals_opened: u64,
    block: Option<Block>,
    /// The running statement, if it is to be audited.
    watch: Option<Watch>,
    /// The settings as the client last heard them.
    reported: Option<Arc<Values>>,
    connection: Connection,
}

impl Session {
    pub fn start(server: Arc<Server>, client: Login) -> Result<Self> {
        let Admitted { login, security, connection, .. } = admit(&server, &client)?;
        let database = client.attempt.database().to_owned();
        let parameters: Vec<_> =
            login.settings.clone().into_iter().chain(client.attempt.parameters).collect();
        let connections_max = server.config.server.max_connections.to_string();
        let facts = [
            ("is_superuser", on_or_off(login.superuser)),
            ("max_connections", &connections_max),
            ("session_authorization", &login.name),
        ];
        let collation = server.collation_of(&database);
        let activity = server.requests.open_session(Origin {
            login: login.id,
            login_name: login.name.clone(),
            database: connection.database().id(),
            address: client.attempt.address,
            process_id: client.process_id,
            started: datetime::now(),
        });
        let state = Arc::new(SessionState {
            settings: Mutex::new(Settings::new(&login.name, &facts, &parameters)?),
            server,
            login,
            security,
            database,
            database_id: connection.database().id(),
            process_id: client.process_id,
            address: client.attempt.address,
            started: datetime::now(),
            interrupt: client.interrupt,
            activity,
            admission: Mutex::default(),
            prepared: Mutex::default(),
            drawn: Mutex::default(),
            random: Default::default(),
            commit_actions: Mutex::default(),
            exports: Mutex::default(),
            identity_insert: Mutex::default(),
            script: Mutex::default(),
            collation,
            cursors: Mutex::default(),
            notices: Mutex::default(),
        });
        for name in ["role", "session_authorization"] {
            crate::security::check_setting(
                &state,
                &connection.begin(),
                name,
                Some(state.settings().get(name)),
            )?;
        }
        state.server.register(&state);
        let portals = HashMap::new();
        let session = Self {
            state,
            portals,
            portals_opened: 0,
            block: None,
            watch: None,
            reported: None,
            connection,
        };
        // Only now that a PAUSE would find it.
        session.require_online().map(|()| session)
    }

    fn start_clock(&self) {
        self.state.interrupt.set_timeout(self.state.settings().statement_timeout);
    }

    fn complete(&mut self, tag: &str, outbox: &mut Outbox) {
        self.end_watch(None, tag.rsplit(' ').next().and_then(|count| count.parse().ok()));
        threescore_wire::Session::report_notices(self, outbox);
        self.state.script.lock().note_tag(tag);
        outbox.command_complete(tag);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.portals.clear();
        self.roll_back();
        self.end_activity();
    }
}

impl threescore_wire::Session for Session {
    async fn query(&mut self, text: &str, client: &mut Client) -> Result<()> {
        self.state.prepared.lock().remove("");
        self.portals.remove("");
        let statements = parse(text).inspect_err(|_| self.begin_watch(text, text))?;
        if statements.is_empty() {
            self.sync()?;
            client.outbox().empty_query();
        }
        for (index, parsed) in statements.iter().enumerate() {
            self.start_clock();
            self.begin_watch(&parsed.text, if index == 0 { text } else { "" });
            if let Some(script) = self.script_of(parsed) {
                self.run_script(&script, Parameters::none(), Delivery::Simple, client).await?;
                continue;
            }
            self.block().has_company |= statements.len() > 1;
            let mut response = self.run(parsed, Parameters::none(), client).await?;
            let formats = Formats::all(response.format);
            if let Some(columns) = response.columns() {
                self.report_notices(client.outbox());
                client.outbox().row_description(columns, &formats);
            }
            let rows = response.send(usize::MAX, &formats, client).await?;
            // The last tag must not promise what the commit could still refuse.
            if index + 1 == statements.len() {
                self.sync()?;
            }
            self.complete(&response.tag(rows), client.outbox());
        }
        Ok(())
    }

    fn parse(&mut self, name: &str, text: &str, parameter_types: &[u32]) -> Result<()> {
        self.start_clock();
        self.prepare_message(name, text, parameter_types)
            .inspect_err(|_| self.begin_watch(text, text))
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        self.start_clock();
        self.bind_portal(bind)
    }

    fn describe(&mut self, target: Target, name: &str, outbox: &mut Outbox) -> Result<()> {
        let (columns, formats) = match target {
            Target::Statement => {
                let statement = self.prepared_statement(name)?;
                let columns = self.result_columns(&statement)?;
                outbox.parameter_description(&statement.parameter_types);
                (columns, Formats::default())
            }
            Target::Portal => self.portal_description(name)?,
        };
        match columns {
            Some(columns) => outbox.row_description(&columns, &formats),
            None => outbox.no_data(),
        }
        Ok(())
    }

    async fn execute(
        &mut self,
        name: &str,
        rows_max: Option<usize>,
        client: &mut Client,
    ) -> Result<()> {
        self.start_clock();
        self.execute_portal(name, rows_max.unwrap_or(usize::MAX), client).await
    }

    fn close(&mut self, target: Target, name: &str) {
        match target {
            Target::Statement => drop(self.state.prepared.lock().remove(name)),
            Target::Portal => drop(self.portals.remove(name)),
        }
    }

    fn sync(&mut self) -> Result<()> {
        if self.status() == TransactionStatus::Idle { self.commit() } else { Ok(()) }
    }

    fn fail(&mut self, error: &SqlError) {
        self.end_watch(Some(error.state.code()), None);
        self.state.activity.latest().inspect(|request| request.abandon(&self.state.interrupt));
        self.fail_block();
    }

    fn report_notices(&mut self, outbox: &mut Outbox) {
        self.state.notices.lock().drain(..).for_each(|notice| outbox.notice(&notice));
    }

    fn report_ready(&mut self, outbox: &mut Outbox) -> TransactionStatus {
        self.note_activity();
        self.end_watch(None, None);
        let current = self.state.settings();
        outbox.encoding = current.client_encoding;
        let before = self.reported.replace(Arc::clone(&current));
        if !before.as_ref().is_some_and(|before| Arc::ptr_eq(before, &current)) {
            for name in REPORTED {
                if before.as_ref().is_none_or(|before| before.get(name) != current.get(name)) {
                    outbox.parameter_status(name, current.get(name));
                }
            }
        }
        self.status()
    }

    fn idle_limit(&self) -> Option<(Duration, SqlError)> {
        let settings = self.state.settings();
        Some(match self.block {
            Some(_) => (
                settings.idle_in_transaction_timeout?,
                sql_error!(
                    IdleInTransactionSessionTimeout,
                    "terminating connection due to idle-in-transaction timeout"
                ),
            ),
            None => (
                settings.idle_timeout?,
                sql_error!(
                    IdleSessionTimeout,
                    "terminating connection due to idle-session timeout"
                ),
            ),
        })
    }
}
