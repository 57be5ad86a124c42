//! Checks a statement's [`Need`]s before it runs.
//!
//! A name that stands for nothing passes, so that the statement itself can say so.

use std::borrow::Borrow;

use threescore_binder::{Environment, QualifiedName, find_relation, find_routine};
use threescore_storage::Permission::{self, *};
use threescore_storage::{Oid, PUBLIC, Relation};
use threescore_syntax::{Role, RoutineDefinition, Statement, ast};
use threescore_types::{Result, bail, sql_error};

use super::fixed::fixed_role;
use super::needs::{Need, needs};
use super::{Rights, Securable};
use crate::context::StatementContext;

const TEMPORARY_SCHEMA: &str = "pg_temp";

/// `context` is asked for only if the statement needs anything.
pub fn authorize<C: Borrow<StatementContext>>(
    statement: &Statement,
    context: impl FnOnce() -> Result<C>,
) -> Result<()> {
    let needs = needs(statement);
    if needs.is_empty() {
        return Ok(());
    }
    let context = context()?;
    let context = context.borrow();
    let checker = Checker { context, rights: context.rights() };
    if checker.rights.actor.powers.superuser {
        return Ok(());
    }
    needs.into_iter().try_for_each(|need| checker.check(need))
}

struct Checker<'a> {
    context: &'a StatementContext,
    rights: Rights,
}

impl Checker<'_> {
    fn check(&self, need: Need) -> Result<()> {
        let rights = &self.rights;
        match need {
            Need::Database(permission) => rights.require(permission, Securable::Database),
            Need::Temporary => rights.require(Temporary, Securable::Database),
            Need::Schema(name, permission) => {
                self.on_schema(name, |id| rights.require(permission, Securable::Object(id)))
            }
            Need::Relation(name, Alter) => self.on_relation(name, |id| rights.require_alter(id)),
            Need::Relation(name, wanted) => self.on_relation(name, |id| self.any(&[wanted], id)),
            Need::RelationAny(name, wanted) => self.on_relation(name, |id| self.any(wanted, id)),
            Need::RowsOf(name) => self.on_relation(name, |id| match rights.sees_all_of(id) {
                true => Ok(()),
                false => Err(rights.refusal(Permission::Select, Securable::Object(id))),
            }),
            Need::Create(name, kind) => self.create(name, kind),
            Need::CreateIn(schema, kind) => self.create_in(schema, kind),
            Need::Drop(name) => match self.relation(name)? {
                Some(Relation::Index { table, .. }) => self.any(&[Alter], table.shown_id()),
                Some(relation) => rights.require_drop(relation.id()),
                None => Ok(()),
            },
            Need::DropRoutine(name) => {
                self.routine(name)?.map_or(Ok(()), |id| rights.require_drop(id))
            }
            Need::DefineRoutine(definition, kind) => match self.replaced_routine(definition)? {
                Some(id) => rights.require(Alter, Securable::Object(id)),
                None => self.create(&definition.name, kind),
            },
            Need::DropSchema(_) if rights.has(AlterAnySchema, Securable::Database) => Ok(()),
            Need::DropSchema(name) => self.check(Need::Schema(name, Control)),
            Need::Masks(_) if rights.has(AlterAnyMask, Securable::Database) => Ok(()),
            Need::Masks(name) => {
                self.on_relation(name, |id| match rights.owns(Securable::Object(id)) {
                    true => Ok(()),
                    false => Err(rights.refusal(AlterAnyMask, Securable::Database)),
                })
            }
            Need::ActAs(role) => rights.require_acting_as(rights.new_owner(role)?),
            // PostgreSQL has no such permission, so its roles lack it only when it is denied.
            Need::Showplan
                if !rights.actor.is_local
                    && rights.verdict(Showplan, Securable::Database).is_none() =>
            {
                Ok(())
            }
            Need::Showplan => rights.require(Showplan, Securable::Database),
            Need::CreateDatabase(owner) => self.create_database(owner),
            Need::AlterDatabase(name) if name == self.context.transaction.database().name() => {
                self.check(Need::Database(Alter))
            }
            Need::AlterDatabase(name) => self.check(Need::DropDatabase(name)),
            Need::DropDatabase(_) if rights.actor.powers.manages_databases => Ok(()),
            Need::DropDatabase(name) => self.own_database(name),
        }
    }

    fn relation(&self, name: &ast::ObjectName) -> Result<Option<Relation>> {
        let environment = self.context.environment();
        let found = find_relation(&QualifiedName::new(name, &environment)?, &environment)?;
        Ok(found.and_then(|found| environment.catalog().relation(found.id())))
    }

    fn on_relation(&self, name: &ast::ObjectName, check: impl Fn(Oid) -> Result<()>) -> Result<()> {
        match self.relation(name)? {
            Some(Relation::Index { table, .. }) => check(table.shown_id()),
            Some(relation) => check(relation.id()),
            None => Ok(()),
        }
    }

    fn on_schema(&self, name: &str, check: impl Fn(Oid) -> Result<()>) -> Result<()> {
        self.rights.catalog().schema_named(name).map_or(Ok(()), |schema| check(schema.id))
    }

    fn any(&self, wanted: &[Permission], relation: Oid) -> Result<()> {
        match wanted.iter().any(|it| self.rights.has_on_any_column(*it, relation)) {
            true => Ok(()),
            false => Err(self.rights.refusal(wanted[0], Securable::Object(relation))),
        }
    }

    fn routine(&self, name: &ast::ObjectName) -> Result<Option<Oid>> {
        let environment = self.context.environment();
        Ok(find_routine(&QualifiedName::new(name, &environment)?, &environment).map(|it| it.id))
    }

    fn replaced_routine(&self, definition: &RoutineDefinition) -> Result<Option<Oid>> {
        let (QualifiedName { schema, name }, catalog) =
            (self.placement(&definition.name)?, self.rights.catalog());
        let schema = schema.and_then(|schema| catalog.schema_named(&schema));
        let existing = schema.and_then(|schema| catalog.routine_named(schema.id, &name));
        Ok(existing.filter(|_| definition.may_replace).map(|routine| routine.id))
    }

    /// The name of something new, with the schema that it would go into.
    fn placement(&self, name: &ast::ObjectName) -> Result<QualifiedName> {
        let environment = self.context.environment();
        let exists = |schema: &&String| {
            *schema == TEMPORARY_SCHEMA || environment.catalog().schema_named(schema).is_some()
        };
        let QualifiedName { schema, name } = QualifiedName::new(name, &environment)?;
        let schema = schema.or_else(|| environment.search_path().iter().find(exists).cloned());
        Ok(QualifiedName { schema, name })
    }

    fn create(&self, name: &ast::ObjectName, kind: Permission) -> Result<()> {
        self.placement(name)?.schema.map_or(Ok(()), |schema| self.create_in(&schema, kind))
    }

    fn create_in(&self, schema: &str, kind: Permission) -> Result<()> {
        if schema.starts_with(TEMPORARY_SCHEMA) {
            return self.check(Need::Temporary);
        }
        self.on_schema(schema, |id| self.rights.require_create(kind, id))
    }

    fn create_database(&self, owner: Option<&Role>) -> Result<()> {
        let Rights { actor, directory, .. } = &self.rights;
        let Some(login) = actor.powers.login.filter(|_| actor.powers.creates_databases) else {
            bail!(InsufficientPrivilege, "permission denied to create database");
        };
        match owner {
            Some(Role::Named(name)) => match directory.logins.named(name) {
                Some(owner) if directory.reachable_on_server(login).contains(&owner.id) => Ok(()),
                _ => bail!(InsufficientPrivilege, "permission denied to act as role \"{name}\""),
            },
            Some(Role::Current) | None => Ok(()),
        }
    }

    fn own_database(&self, name: &str) -> Result<()> {
        let database = self.context.warehouse().database(name);
        database.map_or(Ok(()), |it| self.rights.require_database_owner(name, it.owner))
    }
}

impl Rights {
    pub fn principal(&self, role: &Role) -> Result<Oid> {
        match role {
            Role::Current => Ok(self.actor.id),
            Role::Named(name) => self.directory.resolve(name),
        }
    }

    /// A principal that can own things.
    pub fn new_owner(&self, role: &Role) -> Result<Oid> {
        let id = self.principal(role)?;
        match self.directory.name(id) {
            Some(name) if id == PUBLIC || fixed_role(id).is_some() => {
                bail!(InvalidGrantOperation, "role \"{name}\" cannot own objects")
            }
            _ => Ok(id),
        }
    }

    /// A view reads with its owner's rights, so nobody may pass one off as another's.
    pub fn require_acting_as(&self, principal: Oid) -> Result<()> {
        match self.may_act_as(principal) {
            true => Ok(()),
            false => Err(self.refusal(Impersonate, Securable::Principal(principal))),
        }
    }

    /// ALTER can copy a column, test its values or move rows away, so on a table with masks or a
    /// row filter it takes the right to undo those too.
    pub fn require_alter(&self, relation: Oid) -> Result<()> {
        let on = Securable::Object(relation);
        self.require(Alter, on)?;
        let Some(table) = self.catalog().table(relation).filter(|_| !self.owns(on)) else {
            return Ok(());
        };
        if table.columns.iter().any(|column| column.mask.is_some()) && !self.has(Unmask, on) {
            self.require(AlterAnyMask, Securable::Database)?;
        }
        if self.catalog().row_filters(relation).next().is_some() {
            self.require(AlterAnySecurityPolicy, Securable::Database)?;
        }
        Ok(())
    }

    pub fn require_drop(&self, object: Oid) -> Result<()> {
        let schema = self.catalog().object(object).and_then(|object| object.schema());
        match schema.is_some_and(|schema| self.has(Alter, Securable::Object(schema))) {
            true => Ok(()),
            false => self.require(Control, Securable::Object(object)),
        }
    }

    pub fn require_create(&self, kind: Permission, schema: Oid) -> Result<()> {
        if self.may_create(kind, schema) {
            return Ok(());
        }
        let kind = kind.name();
        Err(self.refusal(Create, Securable::Object(schema)).detail(format!(
            "It takes CREATE on the schema, or {kind} together with ALTER on the schema."
        )))
    }

    pub fn require_database_owner(&self, name: &str, owner: Oid) -> Result<()> {
        let powers = &self.actor.powers;
        let owns = |login| self.directory.reachable_on_server(login).contains(&owner);
        if powers.superuser || powers.login.is_some_and(owns) {
            return Ok(());
        }
        Err(sql_error!(InsufficientPrivilege, "permission denied for database {name}")
            .detail("Only its owner may do this."))
    }
}
