//! CREATE, ALTER and DROP DATABASE, which take effect at once and outside any transaction.

use threescore_syntax::{DatabaseStatement, Role};
use threescore_types::{Collation, CollationOrigin, Result, Severity, bail, sql_error};
use threescore_wire::TransactionStatus;

use super::Session;
use super::response::Response;
use crate::security::Rights;

impl Session {
    pub(super) fn change_database(&mut self, statement: &DatabaseStatement) -> Result<Response> {
        let command = match statement {
            DatabaseStatement::Create { .. } => "CREATE DATABASE",
            DatabaseStatement::Drop { .. } => "DROP DATABASE",
            DatabaseStatement::Switch { .. } => "ALTER DATABASE",
        };
        // A switch needs no snapshot, so it may share a message with other statements.
        let is_switch = matches!(statement, DatabaseStatement::Switch { .. });
        if !is_switch || self.status() != TransactionStatus::Idle {
            self.require_no_block(command)?;
        }
        self.state.require_writable(command)?;
        match statement {
            DatabaseStatement::Create { name, owner, collation } => {
                self.create_database(name, owner.as_ref(), collation.clone())?
            }
            DatabaseStatement::Switch { name, switch, on } => {
                self.switch_database(name.as_deref(), *switch, *on)?
            }
            DatabaseStatement::Drop { name, if_exists, force } => {
                self.drop_database(name, *if_exists, *force)?;
            }
        }
        Ok(Response::done(command))
    }

    fn create_database(
        &mut self,
        name: &str,
        owner: Option<&Role>,
        collation: Option<String>,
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
        self.state.server.warehouse.create_database(name, owner, collation)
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
            Some(database) if force && database.name != threescore_storage::MASTER => {
                let users =
                    server.sessions().into_iter().filter(|it| it.database_id == database.id);
                users.for_each(|session| session.interrupt.terminate());
            }
            _ => {}
        }
        let id = server.warehouse.database(name).map(|database| database.id);
        server.recall.request();
        server.warehouse.drop_database(name)?;
        id.inspect(|id| server.result_cache.clear(*id));
        Ok(())
    }
}
