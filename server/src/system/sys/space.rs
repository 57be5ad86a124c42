//! The rows and space of each distribution, for the views and for DBCC.
//!
//! Stored rows and index entries count with their bytes on disk, and the deltastore with its bytes
//! in memory. The space of deleted rows is reserved but unused.

use std::ops::AddAssign;

use threescore_storage::{Reader, Table};
use threescore_types::DISTRIBUTIONS;

use super::indexes::Part;
use super::{physical_id, physical_tables};
use crate::system::{Scope, Views, view};

const PAGE_BYTES: u64 = 8192;

/// Sizes are in pages.
#[derive(Debug, Clone, Copy, Default)]
pub struct Space {
    pub rows: u64,
    pub reserved: u64,
    pub data: u64,
    pub index: u64,
}

impl Space {
    pub fn used(&self) -> u64 {
        self.data + self.index
    }

    /// What is reserved, data, index and unused.
    pub fn kilobytes(&self) -> [u64; 4] {
        [self.reserved, self.data, self.index, self.reserved - self.used()]
            .map(|it| it * PAGE_BYTES / 1024)
    }
}

impl AddAssign for Space {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.reserved += other.reserved;
        self.data += other.data;
        self.index += other.index;
    }
}

fn space_of(reader: &Reader, part: &Part) -> [Space; DISTRIBUTIONS] {
    reader.usage(part.table, part.partition, &part.index).map(|usage| {
        let used = usage.used_bytes.div_ceil(PAGE_BYTES);
        let (data, index) = if part.index.id.is_none() { (used, 0) } else { (0, used) };
        Space { rows: usage.rows, reserved: usage.reserved_bytes.div_ceil(PAGE_BYTES), data, index }
    })
}

/// Over all indexes, with each row counted once.
pub fn space_by_partition(reader: &Reader, table: &Table) -> Vec<[Space; DISTRIBUTIONS]> {
    let mut totals = vec![[Space::default(); DISTRIBUTIONS]; table.partitions.len()];
    for part in Part::all_of(table) {
        for (total, space) in totals[part.number - 1].iter_mut().zip(space_of(reader, &part)) {
            *total += Space { rows: if part.index.id.is_none() { space.rows } else { 0 }, ..space };
        }
    }
    totals
}

pub fn space_by_distribution(reader: &Reader, table: &Table) -> [Space; DISTRIBUTIONS] {
    let mut totals = [Space::default(); DISTRIBUTIONS];
    for partition in space_by_partition(reader, table) {
        totals.iter_mut().zip(partition).for_each(|(total, space)| *total += space);
    }
    totals
}

/// One partition of one index in one distribution.
struct Share {
    id: u64,
    table: i32,
    index: i32,
    partition: usize,
    compression: &'static str,
    distribution: usize,
    space: Space,
}

fn shares<'a>(scope: &'a Scope) -> impl Iterator<Item = Share> + 'a {
    let counted =
        physical_tables(scope).filter(|table| !scope.access.rights.hides_rows_of(table.id));
    counted.flat_map(|table| Part::all_of(table)).flat_map(|part| {
        space_of(&scope.reader, &part).into_iter().zip(1..).map(move |(space, distribution)| {
            Share {
                id: part.id(),
                table: physical_id(part.table.id),
                index: part.index.number,
                partition: part.number,
                compression: part.compression(),
                distribution,
                space,
            }
        })
    })
}

pub(super) fn register(views: &mut Views) {
    views.add(view! { sys.pdw_nodes_partitions = 14040, |scope| for share in shares(scope) => {
        partition_id: int8 = share.id,
        object_id: int4 = share.table,
        index_id: int4 = share.index,
        partition_number: int4 = share.partition,
        hobt_id: int8 = share.id,
        rows: int8 = share.space.rows,
        data_compression_desc: text = share.compression,
        pdw_node_id: int4 = scope.nodes()?.owner_of(share.distribution),
        distribution_id: int4 = share.distribution,
    }});
    views.add(
        view! { sys.dm_pdw_nodes_db_partition_stats = 14041, |scope| for share in shares(scope) => {
            partition_id: int8 = share.id,
            object_id: int4 = share.table,
            index_id: int4 = share.index,
            partition_number: int4 = share.partition,
            row_count: int8 = share.space.rows,
            in_row_data_page_count: int8 = share.space.data,
            in_row_used_page_count: int8 = share.space.used(),
            // No value is stored apart from its row or column.
            lob_used_page_count: int8 = 0,
            row_overflow_used_page_count: int8 = 0,
            used_page_count: int8 = share.space.used(),
            reserved_page_count: int8 = share.space.reserved,
            pdw_node_id: int4 = scope.nodes()?.owner_of(share.distribution),
            distribution_id: int4 = share.distribution,
        }},
    );
}
