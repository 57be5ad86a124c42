//! Finding what a statement names, and the schema for what it creates.

use std::sync::Arc;

use threescore_binder::{Environment, NamedRelation, QualifiedName, find_relation};
use threescore_storage::{
    Catalog, Column, LockMode, MASTER, Oid, Permission, Relation, Schema, Table,
};
use threescore_syntax::{NewRelation, RelationKind, Role, ast};
use threescore_types::{Result, SqlError, bail, quote_identifier, sql_error};

use super::external::require_stored;
use super::{Editor, names};
use crate::security::Securable;

/// Stands for the session's own temporary schema.
pub(super) const TEMPORARY_SCHEMA: &str = "pg_temp";
pub(super) const SYSTEM_SCHEMAS: [&str; 2] = ["pg_catalog", "information_schema"];

impl Editor<'_> {
    pub(super) fn schema(&self, name: &str) -> Result<Arc<Schema>> {
        if SYSTEM_SCHEMAS.contains(&name) {
            return Err(sql_error!(InsufficientPrivilege, "permission denied for schema {name}")
                .detail("System schemas cannot be changed."));
        }
        self.find_schema(name)
            .ok_or_else(|| sql_error!(InvalidSchemaName, "schema \"{name}\" does not exist"))
    }

    fn find_schema(&self, name: &str) -> Option<Arc<Schema>> {
        let catalog = self.catalog();
        let temporary = self.transaction().temporary_schema().and_then(|id| catalog.schema(id));
        match temporary {
            Some(schema) if name == TEMPORARY_SCHEMA || name == schema.name => Some(schema.clone()),
            _ => catalog.schema_named(name).cloned(),
        }
    }

    /// The relation of this name. `noun` is what to call it if there is none.
    pub(super) fn relation(&self, name: &ast::ObjectName, noun: &str) -> Result<Relation> {
        let environment = self.context.environment();
        let qualified = QualifiedName::new(name, &environment)?;
        let name = &qualified.name;
        if let Some(found) = find_relation(&qualified, &environment)? {
            if let NamedRelation::Index { table, .. } = &found
                && environment.catalog().indexes_named(table.schema, name).count() > 1
            {
                return Err(sql_error!(
                    AmbiguousAlias,
                    "more than one table has an index named \"{name}\""
                )
                .hint("Name the table too, as in DROP INDEX name ON table."));
            }
            return environment.catalog().relation(found.id()).ok_or_else(|| {
                sql_error!(
                    InsufficientPrivilege,
                    "permission denied: \"{name}\" is a system catalog"
                )
            });
        }
        let always_there =
            |schema: &&str| *schema == TEMPORARY_SCHEMA || SYSTEM_SCHEMAS.contains(schema);
        if let Some(schema) = qualified.schema.as_deref().filter(|schema| !always_there(schema)) {
            self.schema(schema)?;
        }
        match noun {
            "index" => bail!(UndefinedObject, "index \"{name}\" does not exist"),
            "relation" => bail!(UndefinedTable, "relation \"{qualified}\" does not exist"),
            _ => bail!(UndefinedTable, "{noun} \"{name}\" does not exist"),
        }
    }

    /// As [`Self::relation`], locked against all other writers. An index locks its table.
    pub(super) async fn lock_relation(
        &self,
        name: &ast::ObjectName,
        noun: &str,
    ) -> Result<Relation> {
        let mut locked = None;
        // While the lock is awaited, the name may pass to another relation.
        loop {
            let relation = self.relation(name, noun)?;
            let id = match &relation {
                Relation::Index { table, .. } => table.id,
                other => other.id(),
            };
            if locked.replace(id) == Some(id) {
                return Ok(relation);
            }
            // Permissions were checked by name, and the name may have passed on since.
            let (rights, on) = (self.context.rights(), Securable::Object(id));
            if !rights.has(Permission::Truncate, on) && rights.require_drop(id).is_err() {
                rights.require(Permission::Alter, on)?;
            }
            self.lock(id).await?;
        }
    }

    pub(super) async fn lock_table(&self, name: &ast::ObjectName) -> Result<Arc<Table>> {
        match self.lock_relation(name, "relation").await? {
            Relation::Table(table) => require_stored(&table).map(|()| table),
            other => Err(wrong_kind(&other, RelationKind::Table)),
        }
    }

    pub(super) async fn lock(&self, relation: Oid) -> Result<()> {
        self.context.lock(relation, LockMode::Exclusive).await
    }

    /// A copy of a table's present definition, to edit.
    pub(super) fn table(&self, id: Oid) -> Result<Table> {
        match self.catalog().table(id) {
            Some(table) => Ok(Table::clone(table)),
            None => bail!(UndefinedTable, "relation with OID {id} does not exist"),
        }
    }

    /// The schema and name of a relation to be made, whether or not the name is free.
    pub(super) fn placement(&self, target: &NewRelation) -> Result<(Arc<Schema>, String)> {
        let environment = self.context.environment();
        let QualifiedName { schema, name } = QualifiedName::new(&target.name, &environment)?;
        if name.starts_with("##") && target.temporary {
            return Err(SqlError::unsupported("a global temporary table").hint("Use a single #."));
        }
        let mut path = environment.search_path().iter().map(String::as_str);
        let schema = match schema.as_deref() {
            Some(schema) => schema,
            None if target.temporary => TEMPORARY_SCHEMA,
            None => path
                .find(|schema| *schema == TEMPORARY_SCHEMA || self.find_schema(schema).is_some())
                .ok_or_else(|| {
                    sql_error!(InvalidSchemaName, "no schema has been selected to create in")
                })?,
        };
        if schema == TEMPORARY_SCHEMA {
            self.transaction().create_temporary_schema(self.context.user().id)?;
        }
        let schema = self.schema(schema)?;
        if !schema.temporary {
            if target.temporary {
                bail!(
                    InvalidTableDefinition,
                    "cannot create temporary relation in non-temporary schema"
                );
            }
            self.refuse_in_master()?;
        }
        Ok((schema, name))
    }

    pub(super) fn refuse_in_master(&self) -> Result<()> {
        if self.transaction().database().name() != MASTER {
            return Ok(());
        }
        Err(sql_error!(InsufficientPrivilege, "database \"{MASTER}\" holds no user objects")
            .hint("Connect to another database, or make one with CREATE DATABASE."))
    }

    /// As [`Self::placement`], for a name that must be free. `None` means there is nothing to do.
    pub(super) fn free_placement(
        &self,
        target: &NewRelation,
    ) -> Result<Option<(Arc<Schema>, String)>> {
        let (schema, name) = self.placement(target)?;
        match self.require_free(schema.id, &name) {
            Ok(()) => Ok(Some((schema, name))),
            Err(error) => self.skip_or_fail(target.if_not_exists, error).map(|()| None),
        }
    }

    pub(super) fn require_free(&self, schema: Oid, name: &str) -> Result<()> {
        match self.catalog().relation_named(schema, name) {
            Some(_) => bail!(DuplicateTable, "relation \"{name}\" already exists"),
            None => Ok(()),
        }
    }

    pub(super) fn role(&self, role: &Role) -> Result<Oid> {
        self.context.rights().new_owner(role)
    }

    /// A relation's name as messages give it: with its schema only if that is needed to find it.
    pub(super) fn display_name(&self, catalog: &Catalog, schema: Oid, name: &str) -> String {
        let environment = self.context.environment();
        let bare = QualifiedName { schema: None, name: name.to_owned() };
        let found = find_relation(&bare, &environment).ok().flatten();
        match found.and_then(|found| catalog.relation(found.id())) {
            Some(found) if found.schema() == schema => quote_identifier(name),
            _ => names::qualified(catalog, schema, name),
        }
    }
}

/// Whether the error says only that the thing named is not there.
pub(super) fn is_absence(error: &SqlError) -> bool {
    use threescore_types::SqlState::*;
    matches!(error.state, UndefinedTable | UndefinedObject | InvalidSchemaName)
}

pub(super) fn wrong_kind(relation: &Relation, wanted: RelationKind) -> SqlError {
    sql_error!(WrongObjectType, "\"{}\" is not {}", relation.name(), with_article(wanted.noun()))
}

pub(super) fn with_article(noun: &str) -> String {
    format!("{} {noun}", if noun == "index" { "an" } else { "a" })
}

/// The place of a relation's column.
pub(super) fn column_index(columns: &[Column], relation: &str, name: &str) -> Result<usize> {
    columns
        .iter()
        .position(|column| column.name == name)
        .ok_or_else(|| SqlError::undefined_column(name, relation))
}
