//! SET IDENTITY_INSERT, which lets a session give its own values to one table's identity column.

use threescore_binder::{NamedRelation, Parameters};
use threescore_syntax::ast;
use threescore_types::{Result, bail, sql_error};

use super::Session;
use super::response::Response;
use super::tables::resolve;

impl Session {
    pub(super) fn set_identity_insert(
        &mut self,
        name: &ast::ObjectName,
        on: bool,
    ) -> Result<Response> {
        let context = self.statement_context(Parameters::none())?;
        let NamedRelation::Table(table) = resolve(&context, name)? else {
            bail!(WrongObjectType, "\"{name}\" is not a table");
        };
        if table.columns.iter().all(|column| column.identity.is_none()) {
            bail!(ObjectNotInPrerequisiteState, "table \"{}\" has no identity column", table.name);
        }
        let (catalog, mut current) =
            (context.transaction.catalog(), self.state.identity_insert.lock());
        match current.and_then(|id| catalog.table(id)).filter(|other| other.id != table.id) {
            Some(other) if on => {
                let name = &other.name;
                return Err(sql_error!(
                    ObjectNotInPrerequisiteState,
                    "IDENTITY_INSERT is already ON for table \"{name}\""
                )
                .hint("Set it OFF for that table first."));
            }
            Some(_) => {}
            None => *current = on.then_some(table.id),
        }
        Ok(Response::done("SET"))
    }
}
