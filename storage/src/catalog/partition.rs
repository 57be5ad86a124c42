//! A partition's identity, and the map from the table's columns to its stored fields.
//!
//! Rows belong to partitions, not to the table, and are stored as numbered fields, not columns. So
//! TRUNCATE is a new partition id, SWITCH hands one to another table, DROP COLUMN forgets a field,
//! and ADD COLUMN names a field that older rows lack and a value for them.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use threescore_types::{SqlType, Value};

use super::{Column, ColumnNumber};

pub type PartitionId = u64;
pub(crate) type FieldId = u16;

#[derive(Debug, Clone, PartialEq)]
pub struct Partition {
    pub id: PartitionId,
    pub(crate) form: Form,
}

/// How a partition's rows are stored. Neighbours nearly always agree on it, and then share it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Form {
    /// One for each of the table's columns, in their order, which is also that of the ids.
    pub fields: Arc<[Field]>,
    /// The id that the next new field gets.
    pub next_field: FieldId,
    pub archive: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Field {
    pub id: FieldId,
    pub column: ColumnNumber,
    pub ty: SqlType,
    /// The value of rows that were written before the field existed.
    #[serde(with = "crate::format::value")]
    pub fill: Value,
}

impl Partition {
    /// Whether it has COLUMNSTORE_ARCHIVE compression.
    pub fn is_archive(&self) -> bool {
        self.form.archive
    }

    /// Takes effect as rowgroups are written.
    pub fn set_archive(&mut self, archive: bool) {
        self.form.archive = archive;
    }

    pub(crate) fn fields(&self) -> &Arc<[Field]> {
        &self.form.fields
    }
}

impl Form {
    pub fn of(columns: &[Column]) -> Self {
        let field = |(column, id): (&Column, _)| Field::new(id, column, Value::Null);
        let fields = columns.iter().zip(0..).map(field).collect();
        Self { fields, next_field: columns.len() as FieldId, archive: false }
    }

    /// For a new partition, none of whose rows is older than a field.
    pub fn without_history(&self) -> Self {
        let fields = self.fields.iter().map(|field| Field { fill: Value::Null, ..field.clone() });
        Self { fields: fields.collect(), ..self.clone() }
    }

    pub fn add_field(&mut self, column: &Column, fill: Value) {
        let added = Field::new(self.next_field, column, fill);
        self.fields = self.fields.iter().cloned().chain([added]).collect();
        self.next_field += 1;
    }
}

impl Field {
    fn new(id: FieldId, column: &Column, fill: Value) -> Self {
        Self { id, column: column.id, ty: column.ty.clone(), fill }
    }
}

/// Changes the form of every partition, once for each stretch of partitions that share one.
pub(crate) fn edit_forms(partitions: &mut [Partition], mut edit: impl FnMut(&mut Form)) {
    for alike in partitions.chunk_by_mut(|left, right| left.form == right.form) {
        let mut form = alike[0].form.clone();
        edit(&mut form);
        alike.iter_mut().for_each(|partition| partition.form = form.clone());
    }
}

/// For `#[serde(with)]`: each form is written once, with the ids that share it.
pub(super) fn serialize<S: Serializer>(all: &[Partition], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(all.chunk_by(|left, right| left.form == right.form).map(|alike| {
        (&alike[0].form, alike.iter().map(|partition| partition.id).collect::<Vec<_>>())
    }))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Partition>, D::Error> {
    let stretches = Vec::<(Form, Vec<PartitionId>)>::deserialize(from)?.into_iter();
    let expand = |(form, ids): (Form, Vec<PartitionId>)| {
        ids.into_iter().map(move |id| Partition { id, form: form.clone() })
    };
    Ok(stretches.flat_map(expand).collect())
}
