//! The definitions in one database at one moment.
//!
//! A [`Catalog`] is built of persistent maps: a copy costs nothing and a change costs a few nodes,
//! so each snapshot and each savepoint simply keeps its own.

mod design;
mod external;
mod objects;
mod partition;
mod permission;
mod routine;
mod security;
mod table;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

pub use design::{NumberedIndex, PARTITIONS_MAX, Partitioning, Storage};
pub use external::{External, ExternalDefinition, ExternalTable};
pub use objects::{
    Materialized, Object, Relation, Schema, Sequence, View, ViewBinding, ViewLiteral,
};
pub(crate) use partition::{Field, FieldId, Form, edit_forms};
pub use partition::{Partition, PartitionId};
pub use permission::Permission;
pub use routine::{Routine, RoutineKind};
pub use security::*;
pub use table::{
    Check, Column, ColumnNumber, Distribution, ForeignKey, Identity, Index, IndexColumn, Key,
    KeyKind, Table,
};

pub type Oid = u32;

/// Lower OIDs belong to what is built in.
pub const FIRST_USER_OID: Oid = 16384;
/// The `public` schema that a new database has, under PostgreSQL's OID for it.
pub const PUBLIC_SCHEMA: Oid = 2200;
/// T-SQL's name for the `public` schema.
pub const DBO: &str = "dbo";
/// The first login, under the OID of PostgreSQL's first role.
pub const FIRST_LOGIN: Oid = 10;

#[derive(Debug, Clone, Default)]
pub struct Catalog {
    objects: OrdMap<Oid, Object>,
    schema_names: OrdMap<String, Oid>,
    /// By schema, then by name.
    relation_names: OrdMap<Oid, OrdMap<String, Oid>>,
    /// The schema, name and OID of each index that is no key's. Tables may repeat these names.
    index_names: OrdSet<(Oid, String, Oid)>,
    /// By schema and name.
    routine_names: OrdMap<(Oid, String), Oid>,
    /// The table of each index.
    index_tables: OrdMap<Oid, Oid>,
    /// Pairs of a relation and an object that refers to it.
    dependencies: OrdSet<(Oid, Oid)>,
    maintained_views: OrdSet<Oid>,
    times: OrdMap<Oid, Times>,
}

/// When an object was made and last altered, in microseconds since 1970.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Times {
    pub created: i64,
    pub modified: i64,
}

impl Catalog {
    pub fn object(&self, id: Oid) -> Option<&Object> {
        self.objects.get(&id)
    }

    /// Every object, in the order of creation.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    /// `None` for what a database has from its start.
    pub fn times(&self, id: Oid) -> Option<Times> {
        self.times.get(&id).copied()
    }

    pub(crate) fn set_times(&mut self, id: Oid, times: Option<Times>) {
        match times {
            Some(times) => self.times.insert(id, times),
            None => self.times.remove(&id),
        };
    }

    /// Whether the two are copies of one version, so that what was derived from one fits the other.
    pub fn same_version(&self, other: &Catalog) -> bool {
        self.objects.ptr_eq(&other.objects)
    }

    pub fn schema(&self, id: Oid) -> Option<&Arc<Schema>> {
        match self.object(id)? {
            Object::Schema(schema) => Some(schema),
            _ => None,
        }
    }

    /// Never a temporary schema: only its own connection can reach that, by its OID.
    pub fn schema_named(&self, name: &str) -> Option<&Arc<Schema>> {
        self.schema(*self.schema_names.get(if name == DBO { "public" } else { name })?)
    }

    pub fn table(&self, id: Oid) -> Option<&Arc<Table>> {
        match self.object(id)? {
            Object::Table(table) => Some(table),
            _ => None,
        }
    }

    pub fn view(&self, id: Oid) -> Option<&Arc<View>> {
        match self.object(id)? {
            Object::View(view) => Some(view),
            _ => None,
        }
    }

    pub fn sequence(&self, id: Oid) -> Option<&Arc<Sequence>> {
        match self.object(id)? {
            Object::Sequence(sequence) => Some(sequence),
            _ => None,
        }
    }

    pub fn schemas(&self) -> impl Iterator<Item = &Arc<Schema>> {
        self.objects.keys().filter_map(|id| self.schema(*id))
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.objects.keys().filter_map(|id| self.table(*id))
    }

    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.objects.keys().filter_map(|id| self.view(*id))
    }

    /// The materialized views that writers keep current.
    pub fn maintained_views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.maintained_views.iter().filter_map(|id| self.view(*id))
    }

    /// The table of a materialized view.
    pub fn stored_rows(&self, view: &View) -> Option<&Arc<Table>> {
        self.table(view.materialized.as_ref()?.table)
    }

    /// The table of a materialized view that is a snapshot, which has the view's own columns.
    pub fn snapshot_rows(&self, view: Oid) -> Option<&Arc<Table>> {
        let materialized = self.view(view)?.materialized.as_ref()?;
        self.table(materialized.table).filter(|_| materialized.distribution.is_none())
    }

    pub fn sequences(&self) -> impl Iterator<Item = &Arc<Sequence>> {
        self.objects.keys().filter_map(|id| self.sequence(*id))
    }

    pub fn relation(&self, id: Oid) -> Option<Relation> {
        match self.object(id) {
            Some(Object::Table(table)) => Some(Relation::Table(table.clone())),
            Some(Object::View(view)) => Some(Relation::View(view.clone())),
            Some(Object::Sequence(sequence)) => Some(Relation::Sequence(sequence.clone())),
            Some(
                Object::Schema(_) | Object::Security(_) | Object::Routine(_) | Object::External(_),
            ) => None,
            None => {
                let table = self.table(*self.index_tables.get(&id)?)?;
                let (_, name) = table.index_names().find(|(index, _)| *index == id)?;
                Some(Relation::Index { table: table.clone(), id, name: name.to_owned() })
            }
        }
    }

    pub fn relation_named(&self, schema: Oid, name: &str) -> Option<Relation> {
        match self.relation_names.get(&schema)?.get(name) {
            Some(id) => self.relation(*id),
            None => self.indexes_named(schema, name).next(),
        }
    }

    /// The indexes of this name, other than those of keys, on all the schema's tables.
    pub fn indexes_named(&self, schema: Oid, name: &str) -> impl Iterator<Item = Relation> {
        let named = (schema, name.to_owned(), Oid::MIN)..=(schema, name.to_owned(), Oid::MAX);
        self.index_names.range(named).filter_map(|(.., id)| self.relation(*id))
    }

    /// The relations of one schema, by name, and then its indexes.
    pub fn relations_in(&self, schema: Oid) -> impl Iterator<Item = Relation> {
        let names = self.relation_names.get(&schema).into_iter().flat_map(OrdMap::values);
        let indexes = self.index_names.range((schema, String::new(), Oid::MIN)..);
        let indexes = indexes.take_while(move |it| it.0 == schema).map(|(.., id)| id);
        names.chain(indexes).filter_map(|id| self.relation(*id))
    }

    /// The views that read this relation, the other tables with a foreign key to it, and the
    /// sequences that it owns.
    pub fn dependents(&self, id: Oid) -> impl Iterator<Item = &Object> {
        let pairs = self.dependencies.range((id, Oid::MIN)..=(id, Oid::MAX));
        pairs.filter_map(|(_, dependent)| self.object(*dependent))
    }

    /// Whether the object is a temporary schema or lives in one.
    pub fn is_temporary(&self, object: &Object) -> bool {
        match object {
            Object::Schema(schema) => schema.temporary,
            _ => object.schema().and_then(|id| self.schema(id)).is_some_and(|it| it.temporary),
        }
    }

    /// Adds the object, or replaces the one with its OID. It takes its names from any holder.
    pub(crate) fn put(&mut self, object: Object) {
        let id = object.id();
        self.remove(id);
        if let Object::Schema(schema) = &object
            && !schema.temporary
        {
            self.schema_names.insert(schema.name.clone(), id);
        }
        if let Object::Routine(routine) = &object {
            self.routine_names.insert((routine.schema, routine.name.clone()), id);
        }
        if let Some(schema) = object.schema() {
            let names = self.relation_names.entry(schema).or_default();
            for (relation, name) in object.relation_names() {
                if object.has_plain_index(relation) {
                    self.index_names.insert((schema, name.to_owned(), relation));
                } else {
                    names.insert(name.to_owned(), relation);
                }
                if relation != id {
                    self.index_tables.insert(relation, id);
                }
            }
        }
        for (referenced, _) in object.references() {
            self.dependencies.insert((referenced, id));
        }
        if matches!(&object, Object::View(view) if view.is_maintained()) {
            self.maintained_views.insert(id);
        }
        self.objects.insert(id, object);
    }

    pub(crate) fn remove(&mut self, id: Oid) {
        let Some(object) = self.objects.remove(&id) else { return };
        self.maintained_views.remove(&id);
        if self.schema_names.get(object.name()) == Some(&id) {
            self.schema_names.remove(object.name());
        }
        if let Object::Routine(routine) = &object {
            self.routine_names.remove(&(routine.schema, routine.name.clone()));
        }
        if let Some(schema) = object.schema()
            && let Some(names) = self.relation_names.get_mut(&schema)
        {
            for (relation, name) in object.relation_names() {
                if names.get(name) == Some(&relation) {
                    names.remove(name);
                }
                self.index_names.remove(&(schema, name.to_owned(), relation));
                self.index_tables.remove(&relation);
            }
            if names.is_empty() {
                self.relation_names.remove(&schema);
            }
        }
        for (referenced, _) in object.references() {
            self.dependencies.remove(&(referenced, id));
        }
    }
}
