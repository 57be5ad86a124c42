//! What a session does to whole tables: LOCK and VACUUM.

use threescore_binder::{NamedRelation, Parameters, QualifiedName, resolve_relation};
use threescore_storage::LockMode;
use threescore_syntax::IsolationLevel::{RepeatableRead, Serializable};
use threescore_syntax::{Lock, MaintenanceTarget, TableLockMode, ast};
use threescore_types::{Result, SqlError, bail};

use super::Session;
use super::response::Response;
use crate::context::StatementContext;

impl Session {
    pub(super) async fn lock_tables(&mut self, lock: &Lock) -> Result<Response> {
        self.require_block("LOCK TABLE")?;
        let mode = match lock.mode {
            // A snapshot already keeps what these protect.
            TableLockMode::AccessShare | TableLockMode::RowShare => None,
            TableLockMode::RowExclusive | TableLockMode::ShareUpdateExclusive => {
                Some(LockMode::Insert)
            }
            _ => Some(LockMode::Exclusive),
        };
        // A snapshot that lasts for the transaction should come after its locks, not before.
        let isolation = self.state.settings.lock().modes().isolation;
        let context = match isolation {
            RepeatableRead | Serializable => self.context_without_snapshot(Parameters::none()),
            _ => self.statement_context(Parameters::none())?,
        };
        for name in &lock.tables {
            let relation = resolve(&context, name)?;
            if matches!(relation, NamedRelation::Sequence(_) | NamedRelation::Index { .. }) {
                bail!(WrongObjectType, "cannot lock relation \"{name}\"");
            }
            let Some(mode) = mode else { continue };
            match lock.nowait {
                true => context.lock_now(relation.id(), mode)?,
                false => context.lock(relation.id(), mode).await?,
            }
            // It may have been dropped during the wait.
            resolve(&context, name)?;
        }
        Ok(Response::done("LOCK TABLE"))
    }

    /// Space is reclaimed unasked, so all that is left for VACUUM is to check its names.
    fn check_targets(&mut self, targets: &[MaintenanceTarget]) -> Result<()> {
        let context = self.statement_context(Parameters::none())?;
        for target in targets {
            let NamedRelation::Table(table) = resolve(&context, &target.table)? else { continue };
            for name in &target.columns {
                if table.columns.iter().all(|column| column.name != *name) {
                    return Err(SqlError::undefined_column(name, &table.name));
                }
            }
        }
        Ok(())
    }

    pub(super) fn vacuum(&mut self, full: bool, targets: &[MaintenanceTarget]) -> Result<Response> {
        self.require_no_block("VACUUM")?;
        if full {
            return Err(SqlError::unsupported("VACUUM FULL")
                .hint("To rewrite a table, use ALTER TABLE ... REBUILD."));
        }
        self.check_targets(targets).map(|()| Response::done("VACUUM"))
    }
}

pub(super) fn resolve(context: &StatementContext, name: &ast::ObjectName) -> Result<NamedRelation> {
    let environment = context.environment();
    resolve_relation(&QualifiedName::new(name, &environment)?, &environment)
}
