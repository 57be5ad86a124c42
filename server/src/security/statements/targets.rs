//! What GRANT and its kin name, and which permissions each kind of thing has.

use threescore_binder::{Environment, QualifiedName, find_relation, find_routine};
use threescore_storage::Permission::{self, *};
use threescore_storage::{Catalog, ColumnNumber, Object, Oid, Relation};
use threescore_syntax::{GrantTarget, ObjectClass, WrittenPermission, ast};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Administration;
use crate::security::Securable;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Database,
    Principal,
    Object(ObjectClass),
}

const COLUMN_PERMISSIONS: &[Permission] = &[Select, Insert, Update, References];

impl Class {
    pub fn of(catalog: &Catalog, on: Securable) -> Self {
        match on {
            Securable::Database => Self::Database,
            Securable::Principal(_) => Self::Principal,
            Securable::Object(id) | Securable::Column(id, _) => {
                Self::Object(catalog.object(id).and_then(class_of).unwrap_or(ObjectClass::Table))
            }
        }
    }

    /// What ALL stands for, as in PostgreSQL.
    pub fn all(self) -> &'static [Permission] {
        match self {
            Self::Database => &[Create, Temporary, Connect],
            Self::Principal => &[Impersonate],
            Self::Object(ObjectClass::Schema) => &[Usage, Create],
            Self::Object(ObjectClass::Sequence) => &[Select, Update, Usage],
            Self::Object(ObjectClass::Routine) => &[Execute],
            Self::Object(ObjectClass::Table) => {
                &[Insert, Select, Update, Delete, Truncate, References, Trigger]
            }
        }
    }

    fn has(self, permission: Permission) -> bool {
        let further = match self {
            Self::Database => !matches!(permission, Usage | Impersonate | Trigger | Truncate),
            Self::Object(ObjectClass::Schema) => matches!(
                permission,
                Select | Insert | Update | Delete | References | Execute | Unmask
            ),
            Self::Object(ObjectClass::Table) => permission == Unmask,
            Self::Object(ObjectClass::Routine) => matches!(permission, Select | References),
            Self::Object(ObjectClass::Sequence) | Self::Principal => false,
        };
        further
            || self.all().contains(&permission)
            || matches!(permission, Alter | Control | ViewDefinition)
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Database => "database",
            Self::Principal => "role",
            Self::Object(ObjectClass::Schema) => "schema",
            Self::Object(ObjectClass::Sequence) => "sequence",
            Self::Object(ObjectClass::Routine) => "routine",
            Self::Object(ObjectClass::Table) => "relation",
        }
    }

    /// `everything` makes ALL stand for Synapse's permissions too, as it does in REVOKE.
    pub fn permissions(
        self,
        written: &[WrittenPermission],
        relation: Option<&Relation>,
        everything: bool,
    ) -> Result<Vec<(Permission, Option<ColumnNumber>)>> {
        let mut found = Vec::new();
        for WrittenPermission { name, columns } in written {
            let of_column = !columns.is_empty();
            let fits = |permission: &Permission| match of_column {
                true => COLUMN_PERMISSIONS.contains(permission) || *permission == Unmask,
                false => self.has(*permission),
            };
            let permissions = match name {
                Some(name) => {
                    vec![named(name, fits, if of_column { "column" } else { self.noun() })?]
                }
                None if everything => Permission::ALL.iter().copied().filter(fits).collect(),
                None if of_column => COLUMN_PERMISSIONS.to_vec(),
                None => self.all().to_vec(),
            };
            let mut numbers = Vec::from_iter((!of_column).then_some(None));
            for name in columns {
                numbers.push(Some(column_number(relation, name)?));
            }
            found.extend(permissions.iter().flat_map(|it| numbers.iter().map(|at| (*it, *at))));
        }
        Ok(found)
    }
}

fn named(name: &str, fits: impl Fn(&Permission) -> bool, noun: &str) -> Result<Permission> {
    let Some(permission) = Permission::named(name) else {
        bail!(SyntaxError, "unrecognized privilege type \"{}\"", name.to_lowercase());
    };
    (Some(permission).filter(fits)).ok_or_else(|| {
        sql_error!(InvalidGrantOperation, "invalid privilege type {name} for {noun}")
    })
}

fn column_number(relation: Option<&Relation>, name: &str) -> Result<ColumnNumber> {
    let Some(relation @ (Relation::Table(_) | Relation::View(_))) = relation else {
        bail!(InvalidGrantOperation, "column privileges are only valid for tables and views");
    };
    let column = relation.columns().iter().find(|column| column.name == name);
    column.map(|column| column.id).ok_or_else(|| SqlError::undefined_column(name, relation.name()))
}

pub(super) fn class_of(object: &Object) -> Option<ObjectClass> {
    match object {
        Object::Schema(_) => Some(ObjectClass::Schema),
        Object::Table(_) | Object::View(_) => Some(ObjectClass::Table),
        Object::Sequence(_) => Some(ObjectClass::Sequence),
        Object::Routine(_) => Some(ObjectClass::Routine),
        Object::Security(_) | Object::External(_) => None,
    }
}

/// The relation, routine or policy of this name.
pub fn object_in(catalog: &Catalog, schema: Oid, name: &str) -> Option<Oid> {
    (catalog.relation_named(schema, name).map(|relation| relation.id()))
        .or_else(|| Some(catalog.routine_named(schema, name)?.id))
        .or_else(|| Some(catalog.policies().find(|it| it.schema == schema && it.name == name)?.id))
}

impl Administration<'_> {
    pub(super) fn schema(&self, name: &str) -> Result<Oid> {
        let schema = self.transaction.catalog().schema_named(name).map(|schema| schema.id);
        schema.ok_or_else(|| match name {
            "pg_catalog" | "information_schema" | "sys" => system_object(name),
            _ => sql_error!(InvalidSchemaName, "schema \"{name}\" does not exist"),
        })
    }

    /// Any database stands for the one that this transaction is in.
    pub(super) fn securables(&self, target: &GrantTarget) -> Result<Vec<Securable>> {
        let catalog = self.transaction.catalog();
        let schemas = |names: &[String]| -> Result<Vec<Oid>> {
            names.iter().map(|name| self.schema(name)).collect()
        };
        let objects = match target {
            GrantTarget::Databases(_) => return Ok(vec![Securable::Database]),
            GrantTarget::Principal(name) => {
                return Ok(vec![Securable::Principal(self.rights().directory.resolve(name)?)]);
            }
            GrantTarget::Schemas(names) => schemas(names)?,
            GrantTarget::Objects { class, names } => {
                names.iter().map(|name| self.object(name, *class)).collect::<Result<_>>()?
            }
            GrantTarget::AllInSchemas { class, schemas: names } => {
                let schemas = schemas(names)?;
                let objects = catalog.objects().filter(|object| {
                    class_of(object) == Some(*class)
                        && object.schema().is_some_and(|schema| schemas.contains(&schema))
                });
                objects.map(Object::id).collect()
            }
        };
        Ok(objects.into_iter().map(Securable::Object).collect())
    }

    pub(super) fn object(&self, name: &ast::ObjectName, class: Option<ObjectClass>) -> Result<Oid> {
        let environment = self.context.environment();
        let (name, catalog) = (QualifiedName::new(name, &environment)?, environment.catalog());
        let routine = || find_routine(&name, &environment).map(|routine| routine.id);
        let relation = find_relation(&name, &environment)?.map(|found| found.id());
        let id = match (class, relation.or_else(|| routine().filter(|_| class.is_none()))) {
            (Some(ObjectClass::Routine), _) => routine().ok_or_else(|| {
                sql_error!(UndefinedFunction, "routine \"{name}\" does not exist")
            })?,
            (_, Some(id)) => id,
            (_, None) => bail!(UndefinedTable, "relation \"{name}\" does not exist"),
        };
        match (catalog.object(id), catalog.relation(id)) {
            (Some(object), _) if catalog.is_temporary(object) => {
                Err(SqlError::unsupported("a permission on a temporary object"))
            }
            (Some(object), _)
                if class == Some(ObjectClass::Sequence) && class_of(object) != class =>
            {
                bail!(WrongObjectType, "\"{}\" is not a sequence", name.name)
            }
            (Some(_), _) => Ok(id),
            (None, Some(_)) => bail!(WrongObjectType, "\"{}\" is an index", name.name),
            (None, None) => Err(system_object(&name.name)),
        }
    }
}

fn system_object(name: &str) -> SqlError {
    SqlError::unsupported(format!("a permission on system object \"{name}\""))
        .hint("Grant VIEW DEFINITION or VIEW DATABASE STATE instead.")
}
