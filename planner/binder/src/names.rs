//! Finding a relation by its name, through the temporary schema, `pg_catalog` and the search path.

use std::fmt;
use std::sync::Arc;

use threescore_storage::{DBO, Oid, Relation, Sequence, Table, View};
use threescore_syntax::{ast, identifier};
use threescore_types::{Result, SqlError, bail, sql_error};

use crate::{Environment, SystemRelation};

pub(crate) const SYSTEM_SCHEMA: &str = "pg_catalog";
const TEMPORARY_SCHEMA: &str = "pg_temp";

/// A name of up to three parts, less the database, which must be the current one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QualifiedName {
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone)]
pub enum NamedRelation {
    Table(Arc<Table>),
    View(Arc<View>),
    Sequence(Arc<Sequence>),
    Index { table: Arc<Table>, id: Oid, name: String },
    System(SystemRelation),
}

impl QualifiedName {
    pub fn new(name: &ast::ObjectName, environment: &dyn Environment) -> Result<Self> {
        Self::from_parts(&name_parts(name), environment)
    }

    pub fn from_parts(parts: &[String], environment: &dyn Environment) -> Result<Self> {
        let (schema, name) = match parts {
            [.., name]
                if name.starts_with('#') && parts.iter().any(|it| it == "tempdb" || it == DBO) =>
            {
                (Some(TEMPORARY_SCHEMA.to_owned()), name)
            }
            [name] => (None, name),
            [schema, name] => (Some(schema.clone()), name),
            [database, schema, name] if database == environment.database() => {
                (Some(schema.clone()), name)
            }
            [_, _, _] => bail!(
                FeatureNotSupported,
                "cross-database references are not implemented: \"{}\"",
                parts.join(".")
            ),
            _ => bail!(
                SyntaxError,
                "improper qualified name (too many dotted names): {}",
                parts.join(".")
            ),
        };
        Ok(Self { schema, name: name.clone() })
    }

    pub(crate) fn undefined(&self) -> SqlError {
        sql_error!(UndefinedTable, "relation \"{self}\" does not exist")
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl From<Relation> for NamedRelation {
    fn from(relation: Relation) -> Self {
        match relation {
            Relation::Table(table) => Self::Table(table),
            Relation::View(view) => Self::View(view),
            Relation::Sequence(sequence) => Self::Sequence(sequence),
            Relation::Index { table, id, name } => Self::Index { table, id, name },
        }
    }
}

impl NamedRelation {
    pub fn id(&self) -> Oid {
        match self {
            Self::Table(table) => table.id,
            Self::View(view) => view.id,
            Self::Sequence(sequence) => sequence.id,
            Self::Index { id, .. } => *id,
            Self::System(relation) => relation.oid,
        }
    }
}

pub(crate) fn name_parts(name: &ast::ObjectName) -> Vec<String> {
    name.0.iter().filter_map(ast::ObjectNamePart::as_ident).map(identifier).collect()
}

/// As [`find_relation`], with 42P01 when there is none.
pub fn resolve_relation(
    name: &QualifiedName,
    environment: &dyn Environment,
) -> Result<NamedRelation> {
    find_relation(name, environment)?.ok_or_else(|| name.undefined())
}

pub fn find_relation(
    name: &QualifiedName,
    environment: &dyn Environment,
) -> Result<Option<NamedRelation>> {
    if let Some(schema) = &name.schema {
        return find_in_schema(schema, &name.name, environment);
    }
    let own = environment.routine_schema();
    if let Some(relation) =
        own.and_then(|own| environment.catalog().relation_named(own, &name.name))
    {
        return Ok(Some(relation.into()));
    }
    // These two come first, unless the path gives them a place.
    let path = environment.search_path();
    let implicit = [TEMPORARY_SCHEMA, SYSTEM_SCHEMA]
        .into_iter()
        .filter(|schema| !path.iter().any(|listed| listed == schema));
    for schema in implicit.chain(path.iter().map(String::as_str)) {
        if let Some(relation) = find_in_schema(schema, &name.name, environment)? {
            return Ok(Some(relation));
        }
    }
    Ok(None)
}

fn find_in_schema(
    schema: &str,
    name: &str,
    environment: &dyn Environment,
) -> Result<Option<NamedRelation>> {
    let catalog = environment.catalog();
    let temporary = environment.temporary_schema().and_then(|id| catalog.schema(id));
    let stored = temporary
        .filter(|temporary| schema == TEMPORARY_SCHEMA || schema == temporary.name)
        .or_else(|| catalog.schema_named(schema));
    match stored.and_then(|stored| catalog.relation_named(stored.id, name)) {
        Some(relation) => Ok(Some(relation.into())),
        None => Ok(environment.system_relation(schema, name)?.map(NamedRelation::System)),
    }
}
