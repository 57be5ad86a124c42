//! A partition's rows as users know them: rowgroups, and the space that each distribution takes.
//!
//! A compressed rowgroup is one distribution's rows of one run, 1,048,576 at a time. Small ones
//! share their Parquet row groups, so their sizes are their shares of those.

use std::ops::Range;

use arrow::datatypes::DataType;
use threescore_types::{DISTRIBUTIONS, Value};

use super::statistics::widen;
use super::{Contents, Piece, Source, StoredRun, encode, indexed_fields, physical};
use crate::catalog::Field;
use crate::format::records::{Bounds, Cause};

pub const ROWGROUP_ROWS_MAX: usize = 1_048_576;

#[derive(Debug, Clone)]
pub struct Rowgroup {
    pub distribution: usize,
    pub state: RowgroupState,
    /// Deleted ones included.
    pub rows: u64,
    pub deleted_rows: u64,
    pub size_bytes: u64,
    /// One for each of the table's columns, if they were asked for and it is compressed.
    pub segments: Vec<SegmentInfo>,
}

#[derive(Debug, Clone, Copy)]
pub enum RowgroupState {
    Open,
    Closed,
    Compressed {
        cause: Cause,
        /// Whether memory ran out before its rows did.
        is_cut: bool,
        /// Rises with the time of writing.
        generation: u64,
        /// Microseconds since 1970.
        created: i64,
    },
}

/// One column of a compressed rowgroup. Its bounds and NULLs are those that a scan goes by, which
/// may be wider than its own.
#[derive(Debug, Clone)]
pub struct SegmentInfo {
    pub bounds: Option<(Value, Value)>,
    pub has_nulls: bool,
    pub has_dictionary: bool,
    pub is_text: bool,
    pub size_bytes: u64,
}

/// Of one distribution.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub rows: u64,
    /// What the live rows take.
    pub used_bytes: u64,
    /// With the deleted ones.
    pub reserved_bytes: u64,
}

/// Some rows of a row group.
type Extent<'a> = (usize, &'a Piece, Range<usize>);

impl Piece {
    fn deleted_in(&self, rows: &Range<usize>) -> u64 {
        let rows = rows.start as u32..rows.end as u32;
        self.deleted.as_ref().map_or(0, |deleted| deleted.range_cardinality(rows))
    }
}

impl Contents {
    pub fn rowgroups(&self, segments_of: Option<&[Field]>) -> Vec<Rowgroup> {
        let mut rowgroups = Vec::new();
        let mut delta = [Usage::default(); DISTRIBUTIONS];
        for source in self.sources() {
            match source {
                Source::Run(run) => rowgroups.extend(run.rowgroups(segments_of)),
                Source::Delta(block, _) => source.count(block.bytes as u64, &mut delta),
            }
        }
        let state =
            if self.is_delta_closed() { RowgroupState::Closed } else { RowgroupState::Open };
        for (distribution, usage) in delta.iter().enumerate().filter(|(_, it)| it.rows > 0) {
            let (rows, size_bytes, segments) = (usage.rows, usage.used_bytes, Vec::new());
            rowgroups.push(Rowgroup {
                distribution,
                state,
                rows,
                deleted_rows: 0,
                size_bytes,
                segments,
            });
        }
        rowgroups
    }

    /// Adds what the rows take, if `with_rows`, and the entries of the index on `indexed`.
    pub fn count_usage(
        &self,
        fields: &[Field],
        with_rows: bool,
        indexed: &[usize],
        usage: &mut [Usage; DISTRIBUTIONS],
    ) {
        let on = indexed_fields(fields, indexed);
        for source in self.sources() {
            let rows = match source {
                _ if !with_rows => 0,
                Source::Run(run) => run.file.manifest.size_bytes,
                Source::Delta(block, _) => block.bytes as u64,
            };
            let entries = source.indexes().get(&on).map_or(0, |index| index.record.size_bytes);
            source.count(rows + entries, usage);
        }
    }
}

impl Source<'_> {
    /// Shares these bytes out among the distributions, by their rows.
    fn count(self, bytes: u64, usage: &mut [Usage; DISTRIBUTIONS]) {
        let total: u64 = self.pieces().iter().map(|piece| piece.layout().rows() as u64).sum();
        for (distribution, usage) in usage.iter_mut().enumerate() {
            let (mut rows, mut deleted) = (0, 0);
            for piece in self.pieces() {
                let range = piece.layout().range(distribution);
                rows += range.len() as u64;
                deleted += piece.deleted_in(&range);
            }
            usage.rows += rows - deleted;
            usage.used_bytes += (bytes * (rows - deleted)).div_ceil(total);
            usage.reserved_bytes += (bytes * rows).div_ceil(total);
        }
    }
}

impl StoredRun {
    pub fn rowgroups(&self, segments_of: Option<&[Field]>) -> Vec<Rowgroup> {
        let mut rowgroups = Vec::new();
        for distribution in 0..DISTRIBUTIONS {
            let (mut extents, mut room) = (Vec::new(), ROWGROUP_ROWS_MAX);
            for (group, piece) in self.pieces.iter().enumerate() {
                let mut rows = piece.layout().range(distribution);
                while !rows.is_empty() {
                    let taken = rows.len().min(room);
                    extents.push((group, piece, rows.start..rows.start + taken));
                    (rows.start, room) = (rows.start + taken, room - taken);
                    if room == 0 {
                        rowgroups.push(self.rowgroup(distribution, &extents, segments_of));
                        (extents, room) = (Vec::new(), ROWGROUP_ROWS_MAX);
                    }
                }
            }
            if !extents.is_empty() {
                rowgroups.push(self.rowgroup(distribution, &extents, segments_of));
            }
        }
        rowgroups
    }

    fn rowgroup(
        &self,
        distribution: usize,
        extents: &[Extent],
        fields: Option<&[Field]>,
    ) -> Rowgroup {
        let manifest = &self.file.manifest;
        let rows: u64 = extents.iter().map(|(.., rows)| rows.len() as u64).sum();
        let origin = manifest.origin;
        Rowgroup {
            distribution,
            state: RowgroupState::Compressed {
                cause: origin.cause,
                is_cut: origin.is_cut,
                generation: self.file.run,
                created: origin.created,
            },
            rows,
            deleted_rows: extents.iter().map(|(_, piece, rows)| piece.deleted_in(rows)).sum(),
            size_bytes: (manifest.size_bytes * rows).div_ceil(self.rows()),
            segments: fields.into_iter().flatten().map(|it| self.segment(it, extents)).collect(),
        }
    }

    fn segment(&self, field: &Field, extents: &[Extent]) -> SegmentInfo {
        let (manifest, stored) = (&self.file.manifest, self.file.column_of(field));
        let (mut bounds, mut size_bytes) = (None, 0);
        for (group, piece, rows) in extents {
            match stored.map(|column| &manifest.groups[*group].columns[column]) {
                Some((extent, known)) => {
                    widen(&mut bounds, known.as_ref());
                    size_bytes += extent.length * rows.len() as u64 / piece.layout().rows() as u64;
                }
                None => bounds = Bounds::of_constant(&field.fill, &field.ty),
            }
        }
        let ty = physical::stored_type(&field.ty);
        SegmentInfo {
            bounds: bounds.map(|it| (it.min, it.max)),
            has_nulls: manifest.summary.has_nulls(field),
            has_dictionary: manifest.summary.distinct(field) <= encode::encodings(&ty).0,
            is_text: matches!(ty, DataType::Utf8View | DataType::BinaryView),
            size_bytes,
        }
    }
}
