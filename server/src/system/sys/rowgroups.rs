//! The rowgroups and segments of columnstores.

use itertools::izip;
use threescore_storage::{Cause, ROWGROUP_ROWS_MAX, Rowgroup, RowgroupState, SegmentInfo, Table};
use threescore_types::{DISTRIBUTIONS, Value};

use super::indexes::Part;
use super::{physical_id, tables};
use crate::system::{NULL, Scope, SystemView, Views, view};

/// A number, and its description.
type Code = (i32, &'static str);

struct Listed<'a> {
    table: &'a Table,
    partition: usize,
    partition_id: u64,
    /// From 0 in each partition and distribution.
    id: usize,
    rowgroup: Rowgroup,
}

fn rowgroups<'a>(scope: &'a Scope, with_segments: bool) -> impl Iterator<Item = Listed<'a>> {
    let columnstores = tables(scope).filter(|table| table.storage.is_columnstore());
    let columnstores = columnstores.filter(|it| !scope.access.rights.hides_rows_of(it.id));
    let parts = columnstores.flat_map(|it| Part::all_of(it).take(it.partitions.len()));
    parts.flat_map(move |part| {
        let mut counts = [0; DISTRIBUTIONS];
        scope.reader.rowgroups(part.partition, with_segments).into_iter().map(move |rowgroup| {
            let id = counts[rowgroup.distribution];
            counts[rowgroup.distribution] += 1;
            Listed {
                table: part.table,
                partition: part.number,
                partition_id: part.id(),
                id,
                rowgroup,
            }
        })
    })
}

fn state(rowgroup: &Rowgroup) -> Code {
    match rowgroup.state {
        RowgroupState::Open => (1, "OPEN"),
        RowgroupState::Closed => (2, "CLOSED"),
        RowgroupState::Compressed { .. } => (3, "COMPRESSED"),
    }
}

/// What only a compressed rowgroup has.
struct Compression {
    trim_reason: Code,
    transition: Code,
    generation: u64,
    created: i64,
}

fn compression(rowgroup: &Rowgroup) -> Option<Compression> {
    let RowgroupState::Compressed { cause, is_cut, generation, created } = rowgroup.state else {
        return None;
    };
    let (trim_reason, transition) = match cause {
        Cause::Load => ((2, "BULKLOAD"), (6, "BULKLOAD")),
        Cause::Build => ((6, "RESIDUAL_ROW_GROUP"), (2, "INDEX_BUILD")),
        Cause::Mover => ((9, "AUTO_MERGE"), (3, "TUPLE_MOVER")),
        Cause::Merge => ((9, "AUTO_MERGE"), (7, "MERGE")),
        Cause::Reorganize => ((3, "REORG"), (4, "REORG_NORMAL")),
        Cause::Forced => ((3, "REORG"), (5, "REORG_FORCED")),
    };
    let trim_reason = match is_cut {
        _ if rowgroup.rows == ROWGROUP_ROWS_MAX as u64 => (1, "NO_TRIM"),
        true => (5, "MEMORY_LIMITATION"),
        false => trim_reason,
    };
    Some(Compression { trim_reason, transition, generation, created })
}

/// SQL Server's numbers for values alone or in a dictionary, and for text likewise.
fn encoding_type(segment: &SegmentInfo) -> i32 {
    match (segment.is_text, segment.has_dictionary) {
        (false, false) => 1,
        (false, true) => 2,
        (true, true) => 3,
        (true, false) => 5,
    }
}

/// The integer that a value is held as, if it is.
fn data_id(value: &Value) -> Option<i64> {
    match value {
        Value::Int(value) => Some(*value),
        Value::Bool(value) => Some((*value).into()),
        Value::Decimal(digits) => digits.to_i128()?.try_into().ok(),
        _ => None,
    }
}

/// The same view under two names, which differ in their ids for a table.
macro_rules! physical_stats {
    ($name:ident = $oid:literal, $object_id:expr) => {
        view! { sys.$name = $oid, |scope|
            for (compressed, it) in rowgroups(scope, false).map(|it| (compression(&it.rowgroup), it)) => {
                object_id: int4 = $object_id(it.table.id),
                index_id: int4 = 1,
                partition_number: int4 = it.partition,
                row_group_id: int4 = it.id,
                delta_store_hobt_id: int8 = compressed.is_none().then_some(it.partition_id),
                state: int4 = state(&it.rowgroup).0,
                state_desc: text = state(&it.rowgroup).1,
                total_rows: int8 = it.rowgroup.rows,
                deleted_rows: int8 = it.rowgroup.deleted_rows,
                size_in_bytes: int8 = it.rowgroup.size_bytes,
                trim_reason: int4 = compressed.as_ref().map(|it| it.trim_reason.0),
                trim_reason_desc: text = compressed.as_ref().map(|it| it.trim_reason.1),
                transition_to_compressed_state: int4 = compressed.as_ref().map(|it| it.transition.0),
                transition_to_compressed_state_desc: text = compressed.as_ref().map(|it| it.transition.1),
                has_vertipaq_optimization: int4 = compressed.as_ref().map(|_| false),
                generation: int8 = compressed.as_ref().map(|it| it.generation),
                created_time: timestamp = compressed.as_ref().map(|it| it.created),
                closed_time: timestamp = NULL,
                pdw_node_id: int4 = scope.nodes()?.owner_of(it.rowgroup.distribution + 1),
                distribution_id: int4 = it.rowgroup.distribution + 1,
            }
        }
    };
}

pub(super) fn register(views: &mut Views) {
    views.add(physical_stats!(
        dm_pdw_nodes_db_column_store_row_group_physical_stats = 14050,
        physical_id
    ));
    views.add(physical_stats!(
        dm_db_column_store_row_group_physical_stats = 14051,
        std::convert::identity
    ));
    views.add(SystemView::sql(
        "sys.pdw_nodes_column_store_row_groups",
        14052,
        "SELECT object_id, index_id, partition_number, row_group_id, delta_store_hobt_id, state,
                state_desc AS state_description, total_rows, deleted_rows, size_in_bytes,
                pdw_node_id, distribution_id
         FROM sys.dm_pdw_nodes_db_column_store_row_group_physical_stats",
    ));
    views.add(view! { sys.pdw_nodes_column_store_segments = 14053, |scope|
        for ((partition, id, rows, distribution), column, segment) in rowgroups(scope, true)
            .filter(|it| scope.access.rights.sees_all_of(it.table.id))
            .flat_map(|it| {
            let rowgroup = (it.partition_id, it.id, it.rowgroup.rows, it.rowgroup.distribution);
            izip!(std::iter::repeat(rowgroup), &it.table.columns, it.rowgroup.segments)
        }) => {
            partition_id: int8 = partition,
            hobt_id: int8 = partition,
            column_id: int4 = column.id,
            segment_id: int4 = id,
            encoding_type: int4 = encoding_type(&segment),
            row_count: int4 = rows,
            has_nulls: int4 = segment.has_nulls,
            min_data_id: int8 = segment.bounds.as_ref().and_then(|(min, _)| data_id(min)),
            max_data_id: int8 = segment.bounds.as_ref().and_then(|(_, max)| data_id(max)),
            on_disk_size: int8 = segment.size_bytes,
            pdw_node_id: int4 = scope.nodes()?.owner_of(distribution + 1),
            distribution_id: int4 = distribution + 1,
        }
    });
}
