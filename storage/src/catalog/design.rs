//! A table's physical design: how its rows are kept, ordered, indexed and partitioned.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use threescore_types::{SqlType, Value};

use super::{ColumnNumber, IndexColumn, Oid, Table};
use crate::format::key;

/// As in Synapse.
pub const PARTITIONS_MAX: usize = 15_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Storage {
    /// Compressed rowgroups. Each load is first sorted on `order`.
    Columnstore { order: Vec<ColumnNumber> },
    /// Rows, in the order of their arrival.
    Heap,
    /// Rows, sorted and indexed on these columns.
    Clustered(Vec<IndexColumn>),
}

/// With n boundaries a table has n + 1 partitions, which this crate counts from 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Partitioning {
    pub column: ColumnNumber,
    /// Whether a value equal to a boundary belongs to the partition above it.
    pub right: bool,
    /// Ascending, and never NULL.
    pub boundaries: Arc<[Value]>,
}

/// An index as the `sys` views number it.
#[derive(Debug, Clone)]
pub struct NumberedIndex {
    /// 0 for a heap, 1 for a clustered index of either kind, and from 2 for the others.
    pub number: i32,
    /// The OID of a secondary index.
    pub id: Option<Oid>,
    /// A heap has none.
    pub name: Option<String>,
    /// Each with whether it is descending. An expression is column 0.
    pub columns: Vec<(ColumnNumber, bool)>,
}

impl Default for Storage {
    fn default() -> Self {
        Self::Columnstore { order: Vec::new() }
    }
}

impl Storage {
    pub fn is_columnstore(&self) -> bool {
        matches!(self, Self::Columnstore { .. })
    }

    /// The columns that rows are sorted on, each with whether it is descending.
    pub fn order(&self) -> Vec<(ColumnNumber, bool)> {
        match self {
            Self::Columnstore { order } => order.iter().map(|column| (*column, false)).collect(),
            Self::Heap => Vec::new(),
            Self::Clustered(key) => key.iter().map(|it| (it.column, it.descending)).collect(),
        }
    }
}

impl Partitioning {
    /// The partition of a value of the column, whose type is `ty`.
    pub fn partition_of(&self, value: &Value, ty: &SqlType) -> usize {
        if value.is_null() {
            return 0;
        }
        self.boundaries.partition_point(|boundary| match key::compare(boundary, value, ty) {
            Ordering::Equal => self.right,
            order => order.is_lt(),
        })
    }

    /// The value's place among the boundaries, or else where it would go.
    pub fn find_boundary(&self, value: &Value, ty: &SqlType) -> Result<usize, usize> {
        self.boundaries.binary_search_by(|boundary| key::compare(boundary, value, ty))
    }

    /// The boundaries below and above a partition.
    pub fn range(&self, partition: usize) -> (Option<&Value>, Option<&Value>) {
        let below = partition.checked_sub(1).and_then(|it| self.boundaries.get(it));
        (below, self.boundaries.get(partition))
    }
}

impl Table {
    pub(crate) fn partition_count(&self) -> usize {
        self.partitioning.as_ref().map_or(0, |it| it.boundaries.len()) + 1
    }

    /// The partitioning, with the place of its column.
    pub fn partitioned_on(&self) -> Option<(&Partitioning, usize)> {
        let partitioning = self.partitioning.as_ref()?;
        Some((partitioning, self.column_index(partitioning.column)?))
    }

    /// The name of the clustered index, of either kind.
    pub fn clustered_index_name(&self) -> Option<String> {
        let name = self.storage_name.clone();
        (self.storage != Storage::Heap)
            .then(|| name.unwrap_or_else(|| format!("clusteredindex_{}", self.id)))
    }

    /// The table's own storage, then its secondary indexes and keys from the oldest.
    pub fn numbered_indexes(&self) -> Vec<NumberedIndex> {
        let keys = self.keys.iter().map(|key| {
            (key.index, &key.name, key.columns.iter().map(|column| (*column, false)).collect())
        });
        let indexes = self.indexes.iter().map(|index| {
            let columns = index.columns.iter().map(|part| (part.column, part.descending));
            (index.id, &index.name, columns.collect::<Vec<_>>())
        });
        let mut secondary: Vec<_> = indexes.chain(keys).collect();
        secondary.sort_by_key(|(id, ..)| *id);
        let own = NumberedIndex {
            number: i32::from(self.storage != Storage::Heap),
            id: None,
            name: self.clustered_index_name(),
            columns: self.storage.order(),
        };
        let secondary = secondary.into_iter().zip(2..).map(|((id, name, columns), number)| {
            NumberedIndex { number, id: Some(id), name: Some(name.clone()), columns }
        });
        std::iter::once(own).chain(secondary).collect()
    }

    /// The places of the columns on which an index has entries: none for a columnstore or a key
    /// that is not enforced, and only those before its first expression.
    pub fn indexed_columns(&self, index: &NumberedIndex) -> Vec<usize> {
        let has_entries = match index.id {
            None => !self.storage.is_columnstore(),
            Some(id) => self.keys.iter().all(|key| key.index != id || key.enforced),
        };
        let columns = index.columns.iter().filter(|_| has_entries);
        columns.map_while(|(column, _)| self.column_index(*column)).collect()
    }

    /// The name and `indexed_columns` of each index in which rows can be looked up.
    pub fn lookup_indexes(&self) -> Vec<(String, Vec<usize>)> {
        let is_clustered = matches!(self.storage, Storage::Clustered(_));
        if !is_clustered && self.keys.is_empty() && self.indexes.is_empty() {
            return Vec::new();
        }
        let usable = self.numbered_indexes().into_iter().filter_map(|index| {
            let columns = Some(self.indexed_columns(&index)).filter(|it| !it.is_empty())?;
            Some((index.name?, columns))
        });
        usable.collect()
    }
}
