//! A partition's rows.
//!
//! Rows arrive in *runs*: a small insert is one, and a load is cut into several. A row's id is its
//! run and its place there, and is never used again. A small run joins the deltastore; a large one
//! is *stored*, as a Parquet file or, for a heap or clustered index, as pages in RocksDB. Either way
//! it is held as immutable blocks, each ordered by distribution and paired with a bitmap of its
//! deleted rows.
//!
//! ```text
//! run 7   file 7.parquet   block: distributions 0..29   block: distributions 30..59
//! run 8 ┐
//! run 9 ┴ deltastore       block: both runs' rows, merged
//! ```

mod build;
mod chunk;
mod consignment;
mod contents;
mod delta;
mod encode;
mod file;
mod heap;
mod index;
mod keys;
mod load;
mod pages;
pub(crate) mod physical;
mod rowgroups;
mod share;
mod shipment;
mod source;
mod statistics;
mod verify;
mod window;

use std::ops::Range;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use threescore_types::DISTRIBUTIONS;

pub(crate) use build::Destination;
pub(crate) use chunk::{Block, Piece};
pub use chunk::{Chunk, Scannable};
pub use consignment::{ConsignedRun, Consignment, Delivery, NodeWriter};
pub(crate) use contents::{Contents, StoredRun};
pub(crate) use delta::DeltaBlock;
pub(crate) use file::{Files, RowgroupFile, SegmentCache};
pub use index::KeyRange;
pub(crate) use index::{Index, IndexedFields, indexed_fields};
pub(crate) use keys::{KeyColumn, Keys};
pub(crate) use load::{DELTA_LOAD_BYTES_MAX, Deal, Load, Run, STRAY_ROWS_MAX, run_bytes_max};
pub(crate) use pages::PageSet;
pub use rowgroups::{ROWGROUP_ROWS_MAX, Rowgroup, RowgroupState, SegmentInfo, Usage};
pub use shipment::{Pull, Shipment};
pub(crate) use source::Source;
pub(crate) use statistics::Summary;
pub use statistics::{ColumnStatistics, TableStatistics};
pub(crate) use window::{Window, damaged_file};

pub(crate) use verify::Verifier;

pub(crate) type RunId = u64;
pub(crate) type RowId = i64;

const POSITION_BITS: u32 = 22;
pub(crate) const RUN_ROWS_MAX: usize = 1 << POSITION_BITS;
/// A load of this many rows bypasses the deltastore, and a deltastore of this many is compressed.
pub(crate) const DELTA_ROWS_MAX: usize = 102_400;

pub(crate) fn row_id(run: RunId, position: u32) -> RowId {
    (run << POSITION_BITS | u64::from(position)) as RowId
}

pub(crate) fn run_of(row: RowId) -> RunId {
    row as u64 >> POSITION_BITS
}

pub(crate) fn position_of(row: RowId) -> u32 {
    row as u32 & (RUN_ROWS_MAX as u32 - 1)
}

/// The positions of these rows in each of their runs.
pub(crate) fn by_run(rows: &[RowId]) -> Vec<(RunId, RoaringBitmap)> {
    let mut sorted = rows.to_vec();
    sorted.sort_unstable();
    let runs = sorted.chunk_by(|left, right| run_of(*left) == run_of(*right));
    runs.map(|rows| (run_of(rows[0]), rows.iter().map(|row| position_of(*row)).collect())).collect()
}

/// Where each distribution's rows end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Layout(Vec<u32>);

impl Layout {
    pub fn from_counts(counts: &[u32; DISTRIBUTIONS]) -> Self {
        let ends = counts.iter().scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        Self(ends.collect())
    }

    pub fn is_consistent(&self) -> bool {
        self.0.len() == DISTRIBUTIONS && self.0.is_sorted() && self.rows() > 0
    }

    pub fn rows(&self) -> usize {
        self.0[DISTRIBUTIONS - 1] as usize
    }

    pub fn range(&self, distribution: usize) -> Range<usize> {
        let start = distribution.checked_sub(1).map_or(0, |previous| self.0[previous]);
        start as usize..self.0[distribution] as usize
    }

    pub fn distribution_at(&self, position: usize) -> usize {
        self.0.partition_point(|&end| end as usize <= position)
    }

    /// The layout of just the rows at these positions, which ascend.
    pub fn pick(&self, positions: &[u32]) -> Self {
        Self(self.0.iter().map(|&end| positions.partition_point(|&it| it < end) as u32).collect())
    }

    /// The layout of just these rows.
    pub fn slice(&self, rows: &Range<usize>) -> Self {
        let (start, end) = (rows.start as u32, rows.end as u32);
        Self(self.0.iter().map(|&it| it.clamp(start, end) - start).collect())
    }
}
