//! Indexes and partitions. A partitioned table has a scheme and a function of its own, which go by
//! its id.

use threescore_storage::{
    ColumnNumber, KeyKind, NumberedIndex, Partition, Partitioning, Storage, Table,
};
use threescore_types::{TextStyle, format_value};

use super::tables;
use crate::system::{Scope, Views, view};

/// Where unpartitioned tables are.
const PRIMARY_DATA_SPACE: u32 = 1;
/// A partition's id leaves this many bits for the number of its index.
const INDEX_BITS: u32 = 16;

/// One partition of one index.
pub(super) struct Part<'a> {
    pub table: &'a Table,
    pub index: NumberedIndex,
    pub partition: &'a Partition,
    /// From 1.
    pub number: usize,
}

impl<'a> Part<'a> {
    /// A key that is not enforced has no entries, and so no partitions.
    pub fn all_of(table: &'a Table) -> impl Iterator<Item = Self> {
        let is_stored =
            |it: &NumberedIndex| it.id.is_none() || !table.indexed_columns(it).is_empty();
        table.numbered_indexes().into_iter().filter(is_stored).flat_map(move |index| {
            let numbered = table.partitions.iter().zip(1..);
            numbered.map(move |(partition, number)| Self {
                table,
                index: index.clone(),
                partition,
                number,
            })
        })
    }

    pub fn id(&self) -> u64 {
        self.partition.id << INDEX_BITS | self.index.number as u64
    }

    pub fn compression(&self) -> &'static str {
        match self.index.id.is_none() && self.table.storage.is_columnstore() {
            true if self.partition.is_archive() => "COLUMNSTORE_ARCHIVE",
            true => "COLUMNSTORE",
            false => "NONE",
        }
    }
}

pub(super) fn indexes<'a>(scope: &'a Scope) -> impl Iterator<Item = (&'a Table, NumberedIndex)> {
    tables(scope)
        .flat_map(|table| table.numbered_indexes().into_iter().map(move |it| (&**table, it)))
}

fn kind(table: &Table, index: &NumberedIndex) -> (i32, &'static str) {
    match &table.storage {
        _ if index.id.is_some() => (2, "NONCLUSTERED"),
        Storage::Heap => (0, "HEAP"),
        Storage::Clustered(_) => (1, "CLUSTERED"),
        Storage::Columnstore { .. } => (5, "CLUSTERED COLUMNSTORE"),
    }
}

/// A row of `sys.index_columns`, less what its table says.
struct IndexColumn {
    column: ColumnNumber,
    /// Places count from 1, and are 0 for a column that has none.
    key_ordinal: usize,
    order_ordinal: usize,
    is_descending: bool,
}

/// A columnstore has every column, and any other index its key and the partition column.
fn index_columns(table: &Table, index: &NumberedIndex) -> Vec<IndexColumn> {
    let is_columnstore = index.id.is_none() && table.storage.is_columnstore();
    let mut columns: Vec<_> = match is_columnstore {
        true => table.columns.iter().map(|column| column.id).collect(),
        false => index.columns.iter().map(|(column, _)| *column).filter(|it| *it != 0).collect(),
    };
    let partitioned = table.partitioning.as_ref().map(|it| it.column);
    columns.extend(partitioned.filter(|column| !columns.contains(column)));
    let describe = |column| {
        let place = index.columns.iter().position(|(it, _)| *it == column);
        let ordinal = place.map_or(0, |place| place + 1);
        let (key_ordinal, order_ordinal) = if is_columnstore { (0, ordinal) } else { (ordinal, 0) };
        let is_descending = place.is_some_and(|place| index.columns[place].1);
        IndexColumn { column, key_ordinal, order_ordinal, is_descending }
    };
    columns.into_iter().map(describe).collect()
}

fn partitioned<'a>(scope: &'a Scope) -> impl Iterator<Item = (&'a Table, &'a Partitioning)> {
    tables(scope).filter_map(|table| Some((&**table, table.partitioning.as_ref()?)))
}

fn scheme_name(table: &Table) -> String {
    format!("PartitionScheme_{}", table.id)
}

pub(super) fn register(views: &mut Views) {
    views.add(view! { sys.indexes = 14020, |scope|
        for (key, table, index) in indexes(scope).map(|(table, index)| {
            (table.keys.iter().find(|key| Some(key.index) == index.id), table, index)
        }) => {
            object_id: int4 = table.id,
            name: sysname = index.name,
            index_id: int4 = index.number,
            type: int4 = kind(table, &index).0,
            type_desc: text = kind(table, &index).1,
            data_space_id: int4 = table.partitioning.as_ref().map_or(PRIMARY_DATA_SPACE, |_| table.id),
            is_unique: int4 = key.is_some(),
            is_primary_key: int4 = key.is_some_and(|key| key.kind == KeyKind::Primary),
            // That of a key that is not enforced is neither kept up nor read.
            is_disabled: int4 = key.is_some_and(|key| !key.enforced),
        }
    });
    views.add(view! { sys.index_columns = 14021, |scope|
        for (table, index, (it, place)) in indexes(scope).flat_map(|(table, index)| {
            let columns = index_columns(table, &index).into_iter().zip(1..);
            columns.map(move |column| (table, index.number, column))
        }) => {
            object_id: int4 = table.id,
            index_id: int4 = index,
            index_column_id: int4 = place,
            column_id: int4 = it.column,
            key_ordinal: int4 = it.key_ordinal,
            is_descending_key: int4 = it.is_descending,
            partition_ordinal: int4 = table.partitioning.as_ref().is_some_and(|on| on.column == it.column),
            column_store_order_ordinal: int4 = it.order_ordinal,
        }
    });
    views.add(view! { sys.partitions = 14022, |scope|
        for part in tables(scope).flat_map(|table| Part::all_of(table)) => {
            partition_id: int8 = part.id(),
            object_id: int4 = part.table.id,
            index_id: int4 = part.index.number,
            partition_number: int4 = part.number,
            hobt_id: int8 = part.id(),
            rows: int8 = (!scope.access.rights.hides_rows_of(part.table.id))
                .then(|| scope.reader.rows_in(part.partition)),
            data_compression_desc: text = part.compression(),
        }
    });
    register_ranges(views);
}

fn register_ranges(views: &mut Views) {
    views.add(view! { sys.data_spaces = 14023, |scope|
        for table in [None].into_iter().chain(partitioned(scope).map(|it| Some(it.0))) => {
            data_space_id: int4 = table.map_or(PRIMARY_DATA_SPACE, |table| table.id),
            name: sysname = table.map_or("PRIMARY".to_owned(), scheme_name),
            type: text = if table.is_some() { "PS" } else { "FG" },
        }
    });
    views.add(
        view! { sys.partition_schemes = 14024, |scope| for (table, _) in partitioned(scope) => {
            data_space_id: int4 = table.id,
            name: sysname = scheme_name(table),
            function_id: int4 = table.id,
        }},
    );
    views.add(view! { sys.partition_functions = 14025, |scope|
        for (table, partitioning) in partitioned(scope) => {
            function_id: int4 = table.id,
            name: sysname = format!("PartitionFunction_{}", table.id),
            type_desc: text = "RANGE",
            fanout: int4 = table.partitions.len(),
            boundary_value_on_right: int4 = partitioning.right,
        }
    });
    views.add(view! { sys.partition_range_values = 14026, |scope|
        for (table, column, (value, number)) in partitioned(scope).flat_map(|(table, on)| {
            on.boundaries.iter().zip(1..).map(move |it| (table, table.column(on.column), it))
        }) => {
            function_id: int4 = table.id,
            boundary_id: int4 = number,
            parameter_id: int4 = 1,
            value: text = column.map(|it| format_value(value, &it.ty, &TextStyle::default())),
        }
    });
}
