//! A table's definition.

use serde::{Deserialize, Serialize};
use threescore_types::{SqlType, Value};

use super::{Oid, Partition, Partitioning, Storage, partition};

/// PostgreSQL's `attnum`: counted from 1, and never reused within a table.
pub type ColumnNumber = i16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: Oid,
    pub schema: Oid,
    pub name: String,
    /// Without the dropped ones.
    pub columns: Vec<Column>,
    /// The highest number that a column has had.
    pub last_column: ColumnNumber,
    pub distribution: Distribution,
    pub checks: Vec<Check>,
    pub keys: Vec<Key>,
    pub foreign_keys: Vec<ForeignKey>,
    pub indexes: Vec<Index>,
    pub storage: Storage,
    /// The clustered index's name, if it was given one.
    pub storage_name: Option<String>,
    pub partitioning: Option<Partitioning>,
    /// Kept in step with the columns by `Transaction::put_table`.
    #[serde(with = "partition")]
    pub partitions: Vec<Partition>,
    /// The materialized view whose rows these are.
    #[serde(default)]
    pub stores_view: Option<Oid>,
    #[serde(default)]
    pub external: Option<super::ExternalTable>,
    pub owner: Oid,
    pub comment: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnNumber,
    pub name: String,
    pub ty: SqlType,
    pub not_null: bool,
    /// SQL text.
    pub default: Option<String>,
    /// What `CONSTRAINT name DEFAULT` called it.
    #[serde(default)]
    pub default_name: Option<String>,
    pub identity: Option<Identity>,
    /// SQL text of `GENERATED ALWAYS AS (...) STORED`.
    pub generated: Option<String>,
    pub mask: Option<super::Mask>,
    /// The name that its type was declared by, if that is one of T-SQL's own.
    #[serde(default)]
    pub type_name: Option<String>,
    /// The name of its collation, if it was declared with one of SQL Server's.
    #[serde(default)]
    pub collation: Option<String>,
    pub comment: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Identity {
    Always,
    ByDefault,
    /// Synapse's `IDENTITY`: as `Always`, but an INSERT without a column list passes over it.
    Skipped,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    Hash(Vec<ColumnNumber>),
    RoundRobin,
    /// The rows are all in distribution 0.
    Replicate,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub id: Oid,
    pub name: String,
    /// SQL text.
    pub expression: String,
    pub columns: Vec<ColumnNumber>,
    /// Rows from before it was added may break it.
    #[serde(default)]
    pub not_valid: bool,
    pub comment: Option<String>,
}

/// A primary key, a unique constraint or a unique index.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// The constraint's OID.
    pub id: Oid,
    /// The OID of its index, which has the same name.
    pub index: Oid,
    pub name: String,
    pub kind: KeyKind,
    pub columns: Vec<ColumnNumber>,
    pub enforced: bool,
    /// Whether a key with a NULL in it differs from every other, as it does by default.
    pub nulls_distinct: bool,
    pub comment: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyKind {
    Primary,
    Unique,
    /// Made by CREATE UNIQUE INDEX, so not a constraint.
    UniqueIndex,
}

/// Recorded for tools to read, never enforced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub id: Oid,
    pub name: String,
    pub columns: Vec<ColumnNumber>,
    pub referenced_table: Oid,
    pub referenced_columns: Vec<ColumnNumber>,
    /// The letters of `pg_constraint.confupdtype` and `confdeltype`.
    pub on_update: char,
    pub on_delete: char,
    #[serde(default)]
    pub match_full: bool,
    #[serde(default)]
    pub deferrable: bool,
    #[serde(default)]
    pub initially_deferred: bool,
    pub comment: Option<String>,
}

/// An index that is not unique.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub id: Oid,
    pub name: String,
    pub columns: Vec<IndexColumn>,
    /// SQL text of a partial index's WHERE.
    pub predicate: Option<String>,
    pub comment: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexColumn {
    /// 0 for an expression.
    pub column: ColumnNumber,
    /// SQL text.
    pub expression: Option<String>,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Column {
    /// A nullable column without a default.
    pub fn new(id: ColumnNumber, name: impl Into<String>, ty: SqlType) -> Self {
        Self {
            id,
            name: name.into(),
            ty,
            not_null: false,
            default: None,
            default_name: None,
            identity: None,
            generated: None,
            mask: None,
            type_name: None,
            collation: None,
            comment: None,
        }
    }

    /// To T-SQL a default is a constraint, and so has a name.
    pub fn default_constraint(&self, table: &str) -> Option<String> {
        let made_up = || self.default.as_ref().map(|_| format!("df_{table}_{}", self.name));
        self.default_name.clone().or_else(made_up)
    }
}

impl Table {
    /// A round-robin table with no columns yet.
    pub fn new(id: Oid, schema: Oid, name: impl Into<String>, owner: Oid) -> Self {
        Self {
            id,
            schema,
            name: name.into(),
            columns: Vec::new(),
            last_column: 0,
            distribution: Distribution::RoundRobin,
            checks: Vec::new(),
            keys: Vec::new(),
            foreign_keys: Vec::new(),
            indexes: Vec::new(),
            storage: Storage::default(),
            storage_name: None,
            partitioning: None,
            partitions: Vec::new(),
            stores_view: None,
            external: None,
            owner,
            comment: None,
        }
    }

    /// Appends a column under the next number, which it returns. Existing rows read as `fill`.
    pub fn add_column(&mut self, mut column: Column, fill: Value) -> ColumnNumber {
        self.last_column += 1;
        column.id = self.last_column;
        partition::edit_forms(&mut self.partitions, |form| form.add_field(&column, fill.clone()));
        self.columns.push(column);
        self.last_column
    }

    /// The relation that users know its rows and indexes by.
    pub fn shown_id(&self) -> Oid {
        self.stores_view.unwrap_or(self.id)
    }

    /// The place in `columns` of the column with this number.
    pub fn column_index(&self, id: ColumnNumber) -> Option<usize> {
        self.columns.iter().position(|column| column.id == id)
    }

    pub fn column(&self, id: ColumnNumber) -> Option<&Column> {
        self.columns.iter().find(|column| column.id == id)
    }

    pub fn column_named(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn enforced_keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| key.enforced)
    }

    pub(crate) fn index_names(&self) -> impl Iterator<Item = (Oid, &str)> {
        let keys = self.keys.iter().map(|key| (key.index, key.name.as_str()));
        keys.chain(self.indexes.iter().map(|index| (index.id, index.name.as_str())))
    }
}
