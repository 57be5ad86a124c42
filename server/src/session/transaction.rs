//! Transaction blocks and savepoints.
//!
//! Every statement runs in a [`Block`]. It is implicit, and ends with the client's query or at its
//! Sync, unless BEGIN makes it explicit. An error undoes an implicit block. An explicit one goes back
//! to its last savepoint at once, which frees its locks, and then accepts only a way out.

use std::sync::Arc;

use threescore_binder::Parameters;
use threescore_functions::Context;
use threescore_lake::Written;
use threescore_storage::{Isolation, LoginChanges, Savepoint, Transaction};
use threescore_syntax::{IsolationLevel, Statement, TransactionModes, TransactionStatement};
use threescore_types::{Result, Severity, SqlError, TextStyle, bail, datetime, sql_error};
use threescore_wire::TransactionStatus;

use super::Session;
use crate::context::StatementContext;
use crate::environment::Viewpoint;
use crate::settings::{SettingsMark, isolation_name, on_or_off};

pub(super) struct Block {
    pub transaction: Transaction,
    explicit: bool,
    failed: bool,
    /// Whether more than one statement shares the block, even if it is implicit.
    pub has_company: bool,
    /// Microseconds since 1970.
    started: i64,
    start: Mark,
    savepoints: Vec<(String, Savepoint, Mark)>,
}

/// What a rollback restores in the session.
#[derive(Clone)]
struct Mark {
    settings: SettingsMark,
    logins: LoginChanges,
    /// Portals opened later are closed.
    portals_opened: u64,
    exports: usize,
}

impl Session {
    /// The current block, begun if there is none.
    pub(super) fn block(&mut self) -> &mut Block {
        self.block.get_or_insert_with(|| Block {
            transaction: self.connection.begin(),
            explicit: false,
            failed: false,
            has_company: false,
            started: datetime::now(),
            start: Mark {
                settings: self.state.settings.lock().begin(),
                logins: LoginChanges::default(),
                portals_opened: self.portals_opened,
                exports: 0,
            },
            savepoints: Vec::new(),
        })
    }

    pub(super) fn status(&self) -> TransactionStatus {
        match &self.block {
            Some(block) if block.failed => TransactionStatus::Failed,
            Some(block) if block.explicit => TransactionStatus::Open,
            _ => TransactionStatus::Idle,
        }
    }

    /// Takes a statement's snapshot, and gives what the statement runs with.
    pub(super) fn statement_context(&mut self, parameters: Parameters) -> Result<StatementContext> {
        self.require_online()?;
        let transaction = self.block().transaction.clone();
        if let Some(modes) = self.state.settings.lock().settle_modes() {
            transaction.set_isolation(match modes.isolation {
                IsolationLevel::RepeatableRead => Isolation::RepeatableRead,
                IsolationLevel::Serializable => Isolation::Serializable,
                _ => Isolation::ReadCommitted,
            })?;
        }
        transaction.start_statement();
        Ok(self.context_without_snapshot(parameters))
    }

    pub(super) fn context_without_snapshot(&mut self, parameters: Parameters) -> StatementContext {
        let session = Arc::clone(&self.state);
        let settings = session.settings();
        session.script.lock().status = Some(self.status());
        let block = self.block();
        let viewpoint = Arc::new(Viewpoint {
            session,
            transaction: block.transaction.clone(),
            security: Arc::default(),
        });
        let functions = Context {
            style: TextStyle {
                time_zone: settings.time_zone.clone(),
                date_order: settings.date_order,
                iso_intervals: settings.iso_intervals,
                extra_float_digits: settings.extra_float_digits,
                now: block.started,
                names: Some(viewpoint.clone()),
            },
            abandoned: Arc::default(),
            transaction_start: block.started,
            statement_start: if block.is_shared() { datetime::now() } else { block.started },
            session: viewpoint.clone(),
        };
        StatementContext::new(viewpoint, functions, parameters)
    }

    /// In a failed block, refuses all but the statements that end the failure.
    pub(super) fn require_usable(&self, statement: Option<&Statement>) -> Result<()> {
        use TransactionStatement::{Commit, Rollback, RollbackTo};
        let is_way_out = matches!(
            statement,
            Some(
                Statement::Transaction(Commit { .. } | Rollback { .. } | RollbackTo(_))
                    | Statement::Script(_)
            )
        );
        if self.status() == TransactionStatus::Failed && !is_way_out {
            bail!(
                InFailedSqlTransaction,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    pub(super) fn require_block(&mut self, command: &str) -> Result<()> {
        if self.block().is_shared() { Ok(()) } else { Err(outside_block(command)) }
    }

    /// Warns of a command whose effect would end at once.
    pub(super) fn expect_block(&mut self, command: &str) {
        if let Err(error) = self.require_block(command) {
            self.state.notify(Severity::Warning, error);
        }
    }

    /// For a command that no rollback could undo.
    pub(super) fn require_no_block(&mut self, command: &str) -> Result<()> {
        if self.block().is_shared() {
            bail!(ActiveSqlTransaction, "{command} cannot run inside a transaction block");
        }
        Ok(())
    }

    /// For a command that takes effect at once, but may share a message with other statements.
    pub(super) fn require_no_explicit_block(&mut self, command: &str) -> Result<()> {
        if self.status() == TransactionStatus::Idle {
            Ok(())
        } else {
            self.require_no_block(command)
        }
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        let Some(transaction) = self.block.as_ref().map(|block| block.transaction.clone()) else {
            return Ok(());
        };
        let logins = std::mem::take(&mut *self.state.security.login_changes.lock());
        let result = self.state.server.warehouse.change_logins(&logins, || {
            self.state.commit_actions.lock().run(&transaction).and_then(|()| transaction.commit())
        });
        if result.is_ok() {
            self.block = None;
            self.state.exports.lock().drain(..).for_each(Written::keep);
            self.portals.retain(|_, portal| portal.is_holdable());
            self.state.settings.lock().commit();
        }
        result.inspect_err(|error| {
            self.state.activity.latest().inspect(|request| request.fail(error));
            self.roll_back();
        })
    }

    pub(super) fn roll_back(&mut self) {
        if let Some(block) = self.block.take() {
            self.restore(&block.start);
            block.transaction.rollback();
        }
    }

    pub(super) fn fail_block(&mut self) {
        let Some(block) = self.block.as_mut().filter(|block| block.explicit) else {
            return self.roll_back();
        };
        if std::mem::replace(&mut block.failed, true) {
            return;
        }
        match block.savepoints.last() {
            Some((_, savepoint, mark)) => {
                block.transaction.rollback_to(savepoint);
                self.state.settings.lock().rollback_to(&mark.settings);
            }
            None => block.transaction.rollback(),
        }
    }

    fn restore(&mut self, mark: &Mark) {
        self.state.exports.lock().truncate(mark.exports);
        *self.state.security.login_changes.lock() = mark.logins.clone();
        self.portals.retain(|_, portal| portal.number < mark.portals_opened);
        self.state.settings.lock().rollback_to(&mark.settings);
    }

    /// Runs a transaction statement and gives its tag.
    pub(super) fn control(&mut self, statement: &TransactionStatement) -> Result<&'static str> {
        match statement {
            TransactionStatement::Begin { modes, start } => {
                if std::mem::replace(&mut self.block().explicit, true) {
                    let warning = sql_error!(
                        ActiveSqlTransaction,
                        "there is already a transaction in progress"
                    );
                    self.state.notify(Severity::Warning, warning);
                }
                self.state.settings.lock().set_modes(*modes)?;
                Ok(if *start { "START TRANSACTION" } else { "BEGIN" })
            }
            TransactionStatement::Commit { chain } => self.end_block("COMMIT", *chain),
            TransactionStatement::Rollback { chain } => self.end_block("ROLLBACK", *chain),
            TransactionStatement::Savepoint(name) => {
                let settings = self.state.settings.lock().mark();
                let logins = self.state.security.login_changes.lock().clone();
                let exports = self.state.exports.lock().len();
                let mark = Mark { settings, logins, portals_opened: self.portals_opened, exports };
                let block = self.explicit_block("SAVEPOINT")?;
                block.savepoints.push((name.clone(), block.transaction.savepoint(), mark));
                Ok("SAVEPOINT")
            }
            TransactionStatement::Release(name) => {
                let block = self.explicit_block("RELEASE SAVEPOINT")?;
                block.savepoints.truncate(block.savepoint_named(name)?);
                Ok("RELEASE")
            }
            TransactionStatement::RollbackTo(name) => {
                let block = self.explicit_block("ROLLBACK TO SAVEPOINT")?;
                let index = block.savepoint_named(name)?;
                block.savepoints.truncate(index + 1);
                block.transaction.rollback_to(&block.savepoints[index].1);
                block.failed = false;
                let mark = block.savepoints[index].2.clone();
                self.restore(&mark);
                Ok("ROLLBACK")
            }
            TransactionStatement::SetModes(modes) => {
                self.expect_block("SET TRANSACTION");
                let isolation = self.state.settings.lock().modes().isolation;
                let is_new = modes.isolation.is_some_and(|wanted| wanted != isolation);
                if is_new && !self.block().savepoints.is_empty() {
                    let command = "SET TRANSACTION ISOLATION LEVEL";
                    bail!(ActiveSqlTransaction, "{command} must not be called in a subtransaction");
                }
                self.state.settings.lock().set_modes(*modes).map(|()| "SET")
            }
            TransactionStatement::SetDefaultModes(modes) => {
                self.set_default_modes(modes).map(|()| "SET")
            }
            TransactionStatement::SetConstraints => {
                self.expect_block("SET CONSTRAINTS");
                Ok("SET CONSTRAINTS")
            }
        }
    }

    fn end_block(&mut self, command: &'static str, chain: bool) -> Result<&'static str> {
        if chain {
            self.explicit_block(&format!("{command} AND CHAIN"))?;
        } else if !self.block().explicit {
            let warning = sql_error!(NoActiveSqlTransaction, "there is no transaction in progress");
            self.state.notify(Severity::Warning, warning);
        }
        let modes = self.state.settings.lock().modes();
        let tag = if self.block().failed { "ROLLBACK" } else { command };
        match tag {
            "COMMIT" => self.commit()?,
            _ => self.roll_back(),
        }
        if chain {
            self.block().explicit = true;
            self.state.settings.lock().change_modes(modes)?;
        }
        Ok(tag)
    }

    fn explicit_block(&mut self, command: &str) -> Result<&mut Block> {
        Some(self.block()).filter(|block| block.explicit).ok_or_else(|| outside_block(command))
    }

    fn set_default_modes(&self, modes: &TransactionModes) -> Result<()> {
        let mut settings = self.state.settings.lock();
        for (name, value) in [
            ("default_transaction_isolation", modes.isolation.map(isolation_name)),
            ("default_transaction_read_only", modes.read_only.map(on_or_off)),
            ("default_transaction_deferrable", modes.deferrable.map(on_or_off)),
        ] {
            if value.is_some() {
                settings.set(name, value, false)?;
            }
        }
        Ok(())
    }
}

impl Block {
    fn is_shared(&self) -> bool {
        self.explicit || self.has_company
    }

    fn savepoint_named(&self, name: &str) -> Result<usize> {
        self.savepoints.iter().rposition(|(known, ..)| known == name).ok_or_else(|| {
            sql_error!(InvalidSavepointSpecification, "savepoint \"{name}\" does not exist")
        })
    }
}

fn outside_block(command: &str) -> SqlError {
    sql_error!(NoActiveSqlTransaction, "{command} can only be used in transaction blocks")
}
