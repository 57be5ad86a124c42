//! Schemas, stored and built in.
//!
//! `sys` is left out, with its views: tools take every schema but these two for the user's, and
//! `pg_dump` would try to dump it.

use threescore_storage::{FIRST_LOGIN, Oid};
use threescore_types::quote_identifier;

use crate::system::Scope;

pub const PG_CATALOG: Oid = 11;
pub const INFORMATION_SCHEMA: Oid = 13207;
const BUILT_IN: [(Oid, &str); 2] =
    [(PG_CATALOG, "pg_catalog"), (INFORMATION_SCHEMA, "information_schema")];

pub struct Namespace<'a> {
    pub id: Oid,
    pub name: &'a str,
    pub owner: Oid,
}

pub fn built_in(name: &str) -> Option<Oid> {
    BUILT_IN.iter().find(|(_, known)| *known == name).map(|(id, _)| *id)
}

impl Scope<'_> {
    pub(in crate::system) fn namespaces(&self) -> impl Iterator<Item = Namespace<'_>> {
        let built_in = BUILT_IN.map(|(id, name)| Namespace { id, name, owner: FIRST_LOGIN });
        let stored = (self.schemas()).map(|schema| Namespace {
            id: schema.id,
            name: &schema.name,
            owner: schema.owner,
        });
        built_in.into_iter().chain(stored)
    }

    /// Empty if there is no such schema.
    pub fn namespace_name(&self, id: Oid) -> &str {
        match BUILT_IN.iter().find(|(known, _)| *known == id) {
            Some((_, name)) => name,
            None => self.catalog.schema(id).map_or("", |schema| &schema.name),
        }
    }

    pub(in crate::system) fn is_temporary(&self, schema: Oid) -> bool {
        self.catalog.schema(schema).is_some_and(|schema| schema.temporary)
    }

    /// Whether it is the temporary schema of another session.
    pub(in crate::system) fn is_others_temporary(&self, schema: Oid) -> bool {
        self.is_temporary(schema) && self.viewpoint.transaction.temporary_schema() != Some(schema)
    }

    /// `schema.name` as SQL.
    pub(in crate::system) fn qualified(&self, schema: Oid, name: &str) -> String {
        let is_own = self.is_temporary(schema) && !self.is_others_temporary(schema);
        let schema = if is_own { "pg_temp" } else { self.namespace_name(schema) };
        format!("{}.{}", quote_identifier(schema), quote_identifier(name))
    }
}
