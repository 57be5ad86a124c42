//! What a scan reads: a block of rows, its deleted rows, and the table's columns over it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, Int64Array, UInt32Array};
use bytes::Bytes;
use roaring::RoaringBitmap;
use threescore_types::{Result, Value};

use super::{DeltaBlock, Layout, RowId, RowgroupFile, heap, row_id};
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

    pub fn row_id(&self, position: u32) -> RowId {
        match &self.block {
            Block::Stored { file, first, .. } => row_id(file.run, first + position),
            Block::Delta(block) => block.ids[position as usize],
        }
    }

    pub fn live_positions(&self, rows: Range<usize>) -> UInt32Array {
        rows.filter(|&row| self.is_live(row)).map(|row| row as u32).collect::<Vec<_>>().into()
    }

    pub fn is_live(&self, position: usize) -> bool {
        self.deleted.as_ref().is_none_or(|deleted| !deleted.contains(position as u32))
    }
}

/// One row group, some of the deltastore, or the rows of either that an index has found. Its rows
/// are ordered by distribution.
pub struct Chunk {
    piece: Piece,
    /// One for each of the table's columns.
    fields: Arc<[Field]>,
    picked: Option<Box<Picked>>,
}

/// Some live rows of a piece.
struct Picked {
    positions: UInt32Array,
    layout: Layout,
    /// Rows in pages are read once for all their columns.
    records: OnceLock<Result<Vec<Bytes>>>,
    segments: Vec<OnceLock<Result<Arc<Segment>>>>,
}

impl Chunk {
    pub(crate) fn new(piece: &Piece, fields: &Arc<[Field]>) -> Self {
        Self { piece: piece.clone(), fields: fields.clone(), picked: None }
    }

    /// Just the rows at these positions, which ascend.
    pub(crate) fn picked(piece: &Piece, fields: &Arc<[Field]>, positions: Vec<u32>) -> Self {
        let picked = Picked {
            layout: piece.layout().pick(&positions),
            positions: positions.into(),
            records: OnceLock::new(),
            segments: vec![OnceLock::new(); fields.len()],
        };
        Self { picked: Some(Box::new(picked)), ..Self::new(piece, fields) }
    }

    /// `None` if only some of its rows are picked.
    pub(super) fn whole_block(&self) -> Option<&Block> {
        self.picked.is_none().then_some(&self.piece.block)
    }

    pub(super) fn field(&self, column: usize) -> &Field {
        &self.fields[column]
    }

    /// Whether the rows are older than the field.
    pub(super) fn lacks(&self, field: &Field) -> bool {
        match &self.piece.block {
            Block::Stored { file, .. } => file.column_of(field).is_none(),
            Block::Delta(block) => !block.has(field),
        }
    }

    pub(super) fn layout(&self) -> &Layout {
        self.picked.as_ref().map_or_else(|| self.piece.layout(), |picked| &picked.layout)
    }

    /// Deleted ones included.
    pub fn rows(&self) -> usize {
        self.layout().rows()
    }

    pub fn range(&self, distribution: usize) -> Range<usize> {
        self.layout().range(distribution)
    }

    /// Positions in this chunk.
    pub fn deleted(&self) -> Option<&RoaringBitmap> {
        self.piece.deleted.as_deref().filter(|_| self.picked.is_none())
    }

    /// No value of the column lies outside these, though it may be NULL.
    pub fn bounds(&self, column: usize) -> Option<(Value, Value)> {
        let field = &self.fields[column];
        let stored = match &self.piece.block {
            Block::Stored { file, group, .. } => {
                file.column_of(field).map(|column| &file.manifest.groups[*group].columns[column].1)
            }
            Block::Delta(block) => block.bounds(field),
        };
        let bounds =
            stored.cloned().unwrap_or_else(|| Bounds::of_constant(&field.fill, &field.ty))?;
        Some((bounds.min, bounds.max))
    }

    pub fn segment(&self, column: usize) -> Result<Arc<Segment>> {
        let Some(picked) = &self.picked else { return self.whole_segment(column) };
        let read = || Ok(Arc::new(Segment::Plain(self.picked_values(picked, column)?)));
        picked.segments[column].get_or_init(read).clone()
    }

    fn whole_segment(&self, column: usize) -> Result<Arc<Segment>> {
        let field = &self.fields[column];
        let stored = match &self.piece.block {
            Block::Stored { file, group, .. } => {
                file.column_of(field).map(|it| file.segment(*group, it, &field.ty)).transpose()?
            }
            Block::Delta(block) => block.segment(field),
        };
        let filled = || Ok(Arc::new(Segment::Plain(field.filled(self.piece.layout().rows())?)));
        stored.map_or_else(filled, Ok)
    }

    fn picked_values(&self, picked: &Picked, column: usize) -> Result<ArrayRef> {
        let field = &self.fields[column];
        if let Block::Stored { file, group, first } = &self.piece.block {
            let Some(stored) = file.column_of(field) else { return field.filled(self.rows()) };
            if let Some(pages) = file.pages.as_ref().filter(|_| !file.is_cached(*group, stored)) {
                let positions = picked.positions.values().iter().map(|row| first + row);
                let records = picked.records.get_or_init(|| heap::read_rows(pages, positions));
                return heap::column_of(records.as_ref().map_err(Clone::clone)?, stored, &field.ty);
            }
        }
        self.whole_segment(column)?.take(&picked.positions)
    }

    pub fn row_ids(&self, rows: Range<usize>) -> Int64Array {
        let ids = rows.map(|row| match &self.picked {
            Some(picked) => self.piece.row_id(picked.positions.value(row)),
            None => self.piece.row_id(row as u32),
        });
        Int64Array::from_iter_values(ids)
    }
}

/// A [`Chunk`] as a scan sees it, on the control node or on a compute node.
pub trait Scannable: Send + Sync {
    fn rows(&self) -> usize;

    fn range(&self, distribution: usize) -> Range<usize>;

    fn deleted(&self) -> Option<&RoaringBitmap>;

    fn bounds(&self, column: usize) -> Option<(Value, Value)>;

    fn segment(&self, column: usize) -> Result<Arc<Segment>>;

    fn all_row_ids(&self) -> Result<ArrayRef>;
}

impl Scannable for Chunk {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn range(&self, distribution: usize) -> Range<usize> {
        self.range(distribution)
    }

    fn deleted(&self) -> Option<&RoaringBitmap> {
        self.deleted()
    }

    fn bounds(&self, column: usize) -> Option<(Value, Value)> {
        self.bounds(column)
    }

    fn segment(&self, column: usize) -> Result<Arc<Segment>> {
        self.segment(column)
    }

    fn all_row_ids(&self) -> Result<ArrayRef> {
        Ok(Arc::new(self.row_ids(0..self.rows())))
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
