//! CREATE, ALTER and DROP of procedures and functions.
//!
//! A function is bound at once, to show its mistakes. A procedure is not: it may well name tables
//! that it goes on to make.

use std::sync::Arc;

use threescore_binder::{QualifiedName, check_function, column_type, find_routine};
use threescore_storage::{Routine, RoutineKind};
use threescore_syntax::{NewRelation, RoutineBody, RoutineDefinition, ast};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Editor;
use crate::security::require_unbound;

impl Editor<'_> {
    pub(super) fn create_routine(&self, definition: &RoutineDefinition) -> Result<()> {
        let kind = match definition.body {
            RoutineBody::Procedure(_) => RoutineKind::Procedure,
            RoutineBody::Scalar { .. } => RoutineKind::Scalar,
            RoutineBody::Table(_) => RoutineKind::Table,
        };
        let (schema, name) =
            self.placement(&NewRelation::new(definition.name.clone(), false, false))?;
        if schema.temporary {
            return Err(SqlError::unsupported(format!("a temporary {}", kind.noun())));
        }
        let sql = match definition.may_create {
            true => definition.text.clone(),
            false => format!("CREATE{}", &definition.text["ALTER".len()..]),
        };
        let routine = match self.catalog().routine_named(schema.id, &name) {
            Some(old) if !definition.may_replace => {
                bail!(DuplicateFunction, "{} \"{name}\" already exists", old.kind.noun())
            }
            Some(old) if old.kind != kind => {
                return Err(sql_error!(
                    WrongObjectType,
                    "cannot change the kind of {} \"{name}\"",
                    old.kind.noun()
                )
                .hint("Drop it first."));
            }
            Some(old) => {
                require_unbound(&self.catalog(), old.id, None)?;
                Routine { sql, ..Routine::clone(old) }
            }
            None if definition.may_create => {
                let (id, owner) = (self.transaction().new_oid()?, self.context.user().id);
                Routine { id, schema: schema.id, name, kind, sql, owner }
            }
            None => bail!(UndefinedFunction, "{} \"{name}\" does not exist", kind.noun()),
        };
        self.transaction().put_routine(routine.clone())?;
        let environment = self.context.environment();
        let RoutineBody::Procedure(batch) = &definition.body else {
            return check_function(&Arc::new(routine), &environment);
        };
        let mut variables =
            definition.parameters.iter().map(|it| &it.variable).chain(&batch.variables);
        variables.try_for_each(|variable| column_type(&variable.ty, &environment).map(drop))
    }

    pub(super) fn drop_routines(
        &self,
        functions: bool,
        names: &[ast::ObjectName],
        if_exists: bool,
    ) -> Result<()> {
        let noun = if functions { "function" } else { "procedure" };
        for name in names {
            let environment = self.context.environment();
            let name = QualifiedName::new(name, &environment)?;
            match find_routine(&name, &environment) {
                Some(routine) if routine.kind.noun() == noun => {
                    require_unbound(&self.catalog(), routine.id, None)?;
                    self.transaction().drop_object(routine.id)?
                }
                Some(_) => bail!(WrongObjectType, "\"{name}\" is not a {noun}"),
                None => {
                    let error = sql_error!(UndefinedFunction, "{noun} \"{name}\" does not exist");
                    self.skip_or_fail(if_exists, error)?;
                }
            }
        }
        Ok(())
    }
}
