//! CREATE, ALTER and DROP DATABASE, which take effect at once and outside any transaction.

use std::sync::Arc;

use threescore_storage::{MASTER, Oid, WorkloadSettings};
use threescore_syntax::{DatabaseChange, DatabaseStatement, Role};
use threescore_types::{Collation, CollationOrigin, Result, Severity, SqlError, bail, sql_error};

use super::Session;
use super::response::Response;
use crate::backup;
use crate::security::Rights;
use crate::workload::Level;

impl Session {
    pub(super) fn change_database(&mut self, statement: &DatabaseStatement) -> Result<Response> {
        let state = Arc::clone(&self.state);
        let (command, name) = match statement {
            DatabaseStatement::Create { name, .. } => ("CREATE DATABASE", name),
            DatabaseStatement::Drop { name, .. } => ("DROP DATABASE", name),
            DatabaseStatement::Change { name, .. } => {
                ("ALTER DATABASE", name.as_ref().unwrap_or(&state.database))
            }
        };
        match statement {
            DatabaseStatement::Change { .. } => self.require_no_explicit_block(command)?,
            _ => self.require_no_block(command)?,
        }
        state.require_writable(command)?;
        let server = &state.server;
        server.operations.record(&state, command, name, || match statement {
            DatabaseStatement::Create { owner, collation, service_objective, .. } => {
                let service_objective = objective_named(service_objective.as_deref())?;
                let workload = WorkloadSettings { service_objective, ..Default::default() };
                self.create_database(name, owner.as_ref(), collation.clone(), workload)?;
                server.governor.reload(&server.warehouse)
            }
            DatabaseStatement::Change { change, .. } => self.alter_database(name, change),
            DatabaseStatement::Drop { if_exists, force, .. } => {
                self.drop_database(name, *if_exists, *force)?;
                server.governor.reload(&server.warehouse)
            }
        })?;
        Ok(Response::done(command))
    }

    fn alter_database(&self, name: &str, change: &DatabaseChange) -> Result<()> {
        let server = &self.state.server;
        match change {
            DatabaseChange::Switch(switch, on) => self.switch_database(name, *switch, *on),
            DatabaseChange::Scale(objective) => {
                server.governor.change(&server.warehouse, name, |settings, _| {
                    let objective = objective_named(objective.as_deref())?;
                    settings.service_objective = objective.or(settings.service_objective.take());
                    Ok(())
                })
            }
            DatabaseChange::Rename(to) => self.rename_database(name, to),
            DatabaseChange::Pause(is_paused) => {
                server.governor.change(&server.warehouse, name, |settings, policy| {
                    if policy.database == MASTER {
                        bail!(WrongObjectType, "cannot pause or resume the master database");
                    }
                    settings.is_paused = *is_paused;
                    Ok(())
                })?;
                if let Some(database) = server.warehouse.database(name).filter(|_| *is_paused) {
                    self.end_other_sessions(database.id);
                    server.result_cache.clear(database.id);
                }
                Ok(())
            }
        }
    }

    fn rename_database(&self, name: &str, to: &str) -> Result<()> {
        let server = &self.state.server;
        let Some(database) = server.warehouse.database(name) else {
            bail!(InvalidCatalogName, "database \"{name}\" does not exist");
        };
        if database.id == self.state.database_id {
            return Err(sql_error!(FeatureNotSupported, "current database cannot be renamed")
                .hint("Connect to master."));
        }
        server.governor.require_sound(to, &database.workload)?;
        server.recall.request();
        server.warehouse.rename_database(name, to)?;
        server.result_cache.clear(database.id);
        server.governor.reload(&server.warehouse)
    }

    fn end_other_sessions(&self, database: Oid) {
        let sessions = self.state.server.sessions().into_iter();
        let others =
            sessions.filter(|it| it.database_id == database && !Arc::ptr_eq(it, &self.state));
        others.for_each(|session| session.interrupt.terminate());
    }

    pub(super) fn require_online(&self) -> Result<()> {
        let policy = self.state.server.governor.policy(self.state.database_id)?;
        if policy.is_paused { Err(paused(&policy.database)) } else { Ok(()) }
    }

    fn create_database(
        &mut self,
        name: &str,
        owner: Option<&Role>,
        collation: Option<String>,
        workload: WorkloadSettings,
    ) -> Result<()> {
        if let Some(name) = &collation
            && Collation::named(name, CollationOrigin::Database).is_none()
        {
            bail!(UndefinedObject, "collation \"{name}\" does not exist");
        }
        let transaction = self.block().transaction.clone();
        let Rights { actor, directory, .. } = Rights::new(&self.state, &transaction);
        let owner = match owner {
            Some(Role::Named(role)) => (directory.logins.named(role).map(|login| login.id))
                .ok_or_else(|| sql_error!(UndefinedObject, "role \"{role}\" does not exist"))?,
            Some(Role::Current) | None => actor.powers.login.unwrap_or(actor.id),
        };
        self.state.server.warehouse.create_database(name, owner, collation, workload)
    }

    fn drop_database(&self, name: &str, if_exists: bool, force: bool) -> Result<()> {
        let server = &self.state.server;
        match server.warehouse.database(name) {
            None if if_exists => {
                let notice = sql_error!(
                    SuccessfulCompletion,
                    "database \"{name}\" does not exist, skipping"
                );
                self.state.notify(Severity::Notice, notice);
                return Ok(());
            }
            Some(database) if database.id == self.state.database_id => {
                bail!(ObjectInUse, "cannot drop the currently open database");
            }
            Some(database) if force && database.name != MASTER => {
                self.end_other_sessions(database.id)
            }
            _ => {}
        }
        let id = server.warehouse.database(name).map(|database| database.id);
        server.recall.request();
        server.warehouse.drop_database(name, &backup::timed_name("dropped"))?;
        id.inspect(|id| server.result_cache.clear(*id));
        Ok(())
    }
}

/// In its usual spelling.
fn objective_named(name: Option<&str>) -> Result<Option<String>> {
    name.map(|name| Ok(Level::named(name)?.name.to_owned())).transpose()
}

fn paused(name: &str) -> SqlError {
    sql_error!(CannotConnectNow, "database \"{name}\" is paused")
        .hint("Connect to master, and resume it with ALTER DATABASE ... RESUME.")
}
