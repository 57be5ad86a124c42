//! Schemas, views and sequences. Like tables, they are stored as JSON, so field names are frozen
//! and a new field needs a default.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use threescore_types::{SqlType, Value};

use super::{Column, ColumnNumber, Distribution, External, Oid, Routine, Security, Table};

/// One record of the catalog.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Object {
    Schema(Arc<Schema>),
    Table(Arc<Table>),
    View(Arc<View>),
    Sequence(Arc<Sequence>),
    Security(Arc<Security>),
    Routine(Arc<Routine>),
    External(Arc<External>),
}

/// What a name in a schema stands for.
#[derive(Debug, Clone, PartialEq)]
pub enum Relation {
    Table(Arc<Table>),
    View(Arc<View>),
    Sequence(Arc<Sequence>),
    /// One of the table's `indexes`, or the index of one of its `keys`.
    Index {
        table: Arc<Table>,
        id: Oid,
        name: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub id: Oid,
    pub name: String,
    pub owner: Oid,
    pub comment: Option<String>,
    /// Belongs to one connection, and goes when that ends.
    pub temporary: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub id: Oid,
    pub schema: Oid,
    pub name: String,
    pub columns: Vec<Column>,
    /// The query as it was written.
    pub sql: String,
    /// What the query calls its columns, which the view may call otherwise.
    #[serde(default)]
    pub query_names: Vec<String>,
    pub bindings: Vec<ViewBinding>,
    /// The query's dates and times, as the zone, date order and clock of its author read them.
    #[serde(default)]
    pub literals: Vec<ViewLiteral>,
    pub owner: Oid,
    pub comment: Option<String>,
    #[serde(default)]
    pub materialized: Option<Materialized>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ViewLiteral {
    pub text: String,
    pub ty: SqlType,
    pub value: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Materialized {
    /// Holds the rows. It has no name of its own in any schema.
    pub table: Oid,
    /// Over the view's columns. With one, writers keep the view current; without, it is a snapshot.
    pub distribution: Option<Distribution>,
    /// False after DISABLE or WITH NO DATA.
    pub populated: bool,
}

impl View {
    pub fn is_maintained(&self) -> bool {
        self.materialized.as_ref().is_some_and(|it| it.populated && it.distribution.is_some())
    }

    /// Whether its query names the relation.
    pub fn reads(&self, relation: Oid) -> bool {
        self.bindings.iter().any(|binding| binding.relation == relation)
    }

    fn kind(&self) -> &'static str {
        if self.materialized.is_some() { "materialized view" } else { "view" }
    }
}

/// What a name in a view's query meant when the view was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ViewBinding {
    /// The parts of the name as written.
    pub name: Vec<String>,
    pub relation: Oid,
    /// The relation's columns at that time.
    pub columns: Vec<(ColumnNumber, String)>,
    /// Those that the query reads.
    pub used: Vec<ColumnNumber>,
    /// The schema and name that it reads by, since RENAME OBJECT took its relation away. Then
    /// `relation` is 0.
    #[serde(default)]
    pub awaited: Option<(Oid, String)>,
}

/// A sequence's definition. Its position lives outside transactions, in the database.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    pub id: Oid,
    pub schema: Oid,
    pub name: String,
    pub ty: SqlType,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cache: i64,
    pub cycle: bool,
    /// The table and column with which it is dropped.
    pub owned_by: Option<(Oid, ColumnNumber)>,
    /// The id under which its position is kept since its last RESTART. Each RESTART takes a new one,
    /// so that a rollback returns to the old position.
    #[serde(default)]
    pub restarted_as: Option<Oid>,
    pub owner: Oid,
    pub comment: Option<String>,
}

impl Sequence {
    pub(crate) fn position_id(&self) -> Oid {
        self.restarted_as.unwrap_or(self.id)
    }
}

impl Object {
    pub fn id(&self) -> Oid {
        match self {
            Self::Schema(schema) => schema.id,
            Self::Table(table) => table.id,
            Self::View(view) => view.id,
            Self::Sequence(sequence) => sequence.id,
            Self::Security(record) => record.id(),
            Self::Routine(routine) => routine.id,
            Self::External(external) => external.id,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Schema(schema) => &schema.name,
            Self::Table(table) => &table.name,
            Self::View(view) => &view.name,
            Self::Sequence(sequence) => &sequence.name,
            Self::Security(record) => record.name(),
            Self::Routine(routine) => &routine.name,
            Self::External(external) => &external.name,
        }
    }

    /// The word for this kind of object in messages.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Schema(_) => "schema",
            Self::Table(_) => "table",
            Self::View(view) => view.kind(),
            Self::Sequence(_) => "sequence",
            Self::Security(record) => record.kind(),
            Self::Routine(routine) => routine.kind.noun(),
            Self::External(external) => external.kind(),
        }
    }

    /// The schema that holds it, if one does.
    pub fn schema(&self) -> Option<Oid> {
        match self {
            Self::Schema(_) | Self::External(_) => None,
            Self::Table(table) => Some(table.schema),
            Self::View(view) => Some(view.schema),
            Self::Sequence(sequence) => Some(sequence.schema),
            Self::Security(record) => record.policy().map(|policy| policy.schema),
            Self::Routine(routine) => Some(routine.schema),
        }
    }

    /// The names that it takes in its schema: its own and its indexes'.
    pub(crate) fn relation_names(&self) -> Vec<(Oid, &str)> {
        match self {
            Self::Schema(_) | Self::Security(_) | Self::Routine(_) | Self::External(_) => {
                Vec::new()
            }
            Self::Table(table) => std::iter::once((table.id, table.name.as_str()))
                .filter(|_| table.stores_view.is_none())
                .chain(table.index_names())
                .collect(),
            Self::View(_) | Self::Sequence(_) => vec![(self.id(), self.name())],
        }
    }

    /// Whether it is a table with this index, which is no key's.
    pub(crate) fn has_plain_index(&self, id: Oid) -> bool {
        matches!(self, Self::Table(table) if table.indexes.iter().any(|index| index.id == id))
    }

    /// The other relations that it cannot exist without, each with the columns it needs.
    pub(crate) fn references(&self) -> Vec<(Oid, &[ColumnNumber])> {
        let mut references: Vec<(Oid, &[ColumnNumber])> = match self {
            Self::Security(record) => record.references(),
            Self::Schema(_) | Self::Routine(_) => Vec::new(),
            Self::External(it) => Vec::from_iter(it.credential().map(|id| (id, &[][..]))),
            Self::Table(table) => (table.foreign_keys.iter())
                .map(|key| (key.referenced_table, key.referenced_columns.as_slice()))
                .chain(table.stores_view.map(|view| (view, &[][..])))
                .chain(
                    table
                        .external
                        .iter()
                        .flat_map(|it| [(it.data_source, &[][..]), (it.file_format, &[])]),
                )
                .collect(),
            Self::View(view) => (view.bindings.iter())
                .map(|binding| (binding.relation, binding.used.as_slice()))
                .collect(),
            Self::Sequence(sequence) => (sequence.owned_by.iter())
                .map(|(table, column)| (*table, std::slice::from_ref(column)))
                .collect(),
        };
        references.retain(|(id, _)| *id >= super::FIRST_USER_OID && *id != self.id());
        references
    }
}

impl Relation {
    pub fn id(&self) -> Oid {
        match self {
            Self::Table(table) => table.id,
            Self::View(view) => view.id,
            Self::Sequence(sequence) => sequence.id,
            Self::Index { id, .. } => *id,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Table(table) => &table.name,
            Self::View(view) => &view.name,
            Self::Sequence(sequence) => &sequence.name,
            Self::Index { name, .. } => name,
        }
    }

    pub fn schema(&self) -> Oid {
        match self {
            Self::Table(table) | Self::Index { table, .. } => table.schema,
            Self::View(view) => view.schema,
            Self::Sequence(sequence) => sequence.schema,
        }
    }

    /// The word for this kind of relation in messages.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Table(_) => "table",
            Self::View(view) => view.kind(),
            Self::Sequence(_) => "sequence",
            Self::Index { .. } => "index",
        }
    }

    /// The columns of a table or view.
    pub fn columns(&self) -> &[Column] {
        match self {
            Self::Table(table) => &table.columns,
            Self::View(view) => &view.columns,
            Self::Sequence(_) | Self::Index { .. } => &[],
        }
    }
}
