//! What a scan reads: a block of rows, its deleted rows, and the table's columns over it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, UInt32Array};
use roaring::RoaringBitmap;
use threescore_types::{Result, Value};

use super::{DeltaBlock, Layout, RowgroupFile, row_id};
use crate::catalog::Field;
use crate::format::records::Bounds;
use crate::segment::Segment;

/// Immutable rows, ordered by distribution.
#[derive(Clone)]
pub(crate) enum Block {
    /// A row group, which begins at position `first` of the file's run.
    Stored {
        file: Arc<RowgroupFile>,
        group: usize,
        first: u32,
    },
    Delta(Arc<DeltaBlock>),
}

/// A block as one version has it.
#[derive(Clone)]
pub(crate) struct Piece {
    pub block: Block,
    /// Never empty.
    pub deleted: Option<Arc<RoaringBitmap>>,
}

impl Piece {
    pub fn new(block: Block) -> Self {
        Self { block, deleted: None }
    }

    pub fn layout(&self) -> &Layout {
        match &self.block {
            Block::Stored { file, group, .. } => &file.manifest.groups[*group].layout,
            Block::Delta(block) => &block.layout,
        }
    }

    pub fn delta(&self) -> Option<&DeltaBlock> {
        match &self.block {
            Block::Stored { .. } => None,
            Block::Delta(block) => Some(block),
        }
    }

    pub fn live_rows(&self) -> usize {
        self.layout().rows() - self.deleted.as_ref().map_or(0, |deleted| deleted.len() as usize)
    }

    pub fn is_live(&self, position: usize) -> bool {
        self.deleted.as_ref().is_none_or(|deleted| !deleted.contains(position as u32))
    }
}

/// One Parquet row group, or some of the deltastore. Its rows are ordered by distribution.
pub struct Chunk {
    piece: Piece,
    /// One for each of the table's columns.
    fields: Arc<[Field]>,
}

impl Chunk {
    pub(crate) fn new(piece: &Piece, fields: &Arc<[Field]>) -> Self {
        Self { piece: piece.clone(), fields: fields.clone() }
    }

    /// Deleted ones included.
    pub fn rows(&self) -> usize {
        self.piece.layout().rows()
    }

    pub fn range(&self, distribution: usize) -> Range<usize> {
        self.piece.layout().range(distribution)
    }

    /// Positions in this chunk.
    pub fn deleted(&self) -> Option<&RoaringBitmap> {
        self.piece.deleted.as_deref()
    }

    /// No value of the column lies outside these, though it may be NULL.
    pub fn bounds(&self, column: usize) -> Option<(Value, Value)> {
        let field = &self.fields[column];
        let stored = match &self.piece.block {
            Block::Stored { file, group, .. } => {
                (file.manifest.fields.binary_search(&field.id).ok())
                    .map(|column| &file.manifest.groups[*group].columns[column].1)
            }
            Block::Delta(block) => block.bounds(field),
        };
        let bounds =
            stored.cloned().unwrap_or_else(|| Bounds::of_constant(&field.fill, &field.ty))?;
        Some((bounds.min, bounds.max))
    }

    pub fn segment(&self, column: usize) -> Result<Arc<Segment>> {
        let field = &self.fields[column];
        let stored = match &self.piece.block {
            Block::Stored { file, group, .. } => {
                (file.manifest.fields.binary_search(&field.id).ok())
                    .map(|column| file.segment(*group, column, &field.ty))
                    .transpose()?
            }
            Block::Delta(block) => block.segment(field),
        };
        stored.map_or_else(|| Ok(Arc::new(Segment::Plain(field.filled(self.rows())?))), Ok)
    }

    pub fn row_ids(&self, rows: Range<usize>) -> Int64Array {
        match &self.piece.block {
            Block::Stored { file, first, .. } => {
                Int64Array::from_iter_values(rows.map(|row| row_id(file.run, first + row as u32)))
            }
            Block::Delta(block) => block.ids[rows].to_vec().into(),
        }
    }

    pub(crate) fn live_positions(&self) -> UInt32Array {
        let live = (0..self.rows()).filter(|&row| self.piece.is_live(row));
        UInt32Array::from_iter_values(live.map(|row| row as u32))
    }

    pub(crate) fn take(&self, column: usize, positions: &UInt32Array) -> Result<ArrayRef> {
        self.segment(column)?.take(positions)
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunk").field("rows", &self.rows()).finish_non_exhaustive()
    }
}

impl Field {
    /// The column of rows that are older than the field.
    pub(super) fn filled(&self, rows: usize) -> Result<ArrayRef> {
        let first = UInt32Array::from_value(0, rows);
        Ok(arrow::compute::take(&self.fill.to_array(&self.ty)?, &first, None)?)
    }
}
