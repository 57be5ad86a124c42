//! What has happened to a table's rows: between two points of one transaction, or since a mark.

use std::sync::Arc;

use arrow::array::ArrayRef;
use hashbrown::{HashMap, HashSet};
use roaring::RoaringBitmap;
use threescore_types::{Result, SqlError};

use super::Reader;
use crate::catalog::{ColumnNumber, Field, Oid, Table};
use crate::rows::{Block, Chunk, Piece, RowId, run_of};

/// A row that has only moved may be among both.
#[derive(Default)]
pub struct RowChanges {
    pub added: Vec<ChangedRows>,
    pub removed: Vec<ChangedRows>,
}

/// Some rows of one chunk.
pub struct ChangedRows {
    piece: Piece,
    fields: Arc<[Field]>,
    positions: RoaringBitmap,
}

impl RowChanges {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }
}

impl ChangedRows {
    /// All the live rows of a piece.
    fn new(piece: &Piece, fields: &Arc<[Field]>) -> Self {
        let mut positions = RoaringBitmap::new();
        positions.insert_range(0..piece.layout().rows() as u32);
        if let Some(deleted) = &piece.deleted {
            positions -= &**deleted;
        }
        Self { piece: piece.clone(), fields: fields.clone(), positions }
    }

    pub fn rows(&self) -> usize {
        self.positions.len() as usize
    }

    pub fn read(&self, columns: &[ColumnNumber]) -> Result<Vec<ArrayRef>> {
        let chunk = match self.rows() == self.piece.layout().rows() {
            true => Chunk::new(&self.piece, &self.fields),
            false => Chunk::picked(&self.piece, &self.fields, self.positions.iter().collect()),
        };
        let read = |number: &ColumnNumber| {
            let place = self.fields.iter().position(|field| field.column == *number);
            let place = place.ok_or_else(|| SqlError::internal("changed rows lack a column"))?;
            Ok(chunk.segment(place)?.decode(0..chunk.rows()))
        };
        columns.iter().map(read).collect()
    }

    fn delta_ids(&self) -> impl Iterator<Item = (u32, RowId)> {
        let positions = self.piece.delta().map(|_| self.positions.iter()).into_iter().flatten();
        positions.map(|position| (position, self.piece.row_id(position)))
    }
}

/// The same for a block in every version that has it.
fn identity(piece: &Piece) -> (usize, usize) {
    match &piece.block {
        Block::Stored { file, group, .. } => (Arc::as_ptr(file).addr(), *group),
        Block::Delta(block) => (Arc::as_ptr(block).addr(), 0),
    }
}

impl Reader {
    /// This reader's own changes over the snapshot of a later one of the same transaction, so that
    /// the two differ only by what the transaction did in between.
    pub fn with_snapshot_of(&self, later: &Self) -> Self {
        let mut reader = self.clone();
        if !Arc::ptr_eq(&self.staging.base, &later.staging.base) {
            Arc::make_mut(&mut reader.staging).rebase(later.staging.base.clone());
        }
        reader
    }

    /// Costs a step for each chunk of the partitions that differ, whatever rows those hold.
    pub fn changes_since(&self, earlier: &Self, table: Oid) -> RowChanges {
        let mut changes = RowChanges {
            added: self.rows_not_in(earlier, table),
            removed: earlier.rows_not_in(self, table),
        };
        // Small blocks of the deltastore are merged as they pile up, and their rows keep their ids.
        let ids = |rows: &[ChangedRows]| -> HashSet<RowId> {
            rows.iter().flat_map(ChangedRows::delta_ids).map(|(_, id)| id).collect()
        };
        if !changes.added.is_empty() && !changes.removed.is_empty() {
            let kept = &ids(&changes.added) & &ids(&changes.removed);
            for rows in changes.added.iter_mut().chain(&mut changes.removed) {
                let unchanged = rows.delta_ids().filter(|(_, id)| kept.contains(id));
                let unchanged: RoaringBitmap = unchanged.map(|(position, _)| position).collect();
                rows.positions -= unchanged;
            }
            changes.added.retain(|rows| rows.rows() > 0);
            changes.removed.retain(|rows| rows.rows() > 0);
        }
        changes
    }

    /// The table's live rows that in the other reader are deleted, or in no block of the table.
    fn rows_not_in(&self, other: &Self, table: Oid) -> Vec<ChangedRows> {
        let [own, others] = [self, other].map(|reader| {
            let table = reader.catalog().table(table).into_iter();
            table.flat_map(|table| reader.contents(table)).collect::<Vec<_>>()
        });
        let [own_places, other_places] = [&own, &others].map(|contents| {
            contents.iter().map(|(_, it)| std::ptr::from_ref(*it)).collect::<HashSet<_>>()
        });
        let changed =
            others.iter().filter(|(_, it)| !own_places.contains(&std::ptr::from_ref(*it)));
        let twins: HashMap<_, _> =
            changed.flat_map(|(_, it)| it.pieces()).map(|piece| (identity(piece), piece)).collect();
        let mut found = Vec::new();
        for (partition, contents) in own {
            if other_places.contains(&std::ptr::from_ref(contents)) {
                continue;
            }
            for piece in contents.pieces() {
                let deletions = |piece: &Piece| piece.deleted.as_ref().map(Arc::as_ptr);
                let twin = twins.get(&identity(piece));
                if twin.is_some_and(|twin| deletions(twin) == deletions(piece)) {
                    continue;
                }
                let mut rows = ChangedRows::new(piece, partition.fields());
                if let Some(twin) = twin {
                    rows.positions &= twin.deleted.as_deref().unwrap_or(&RoaringBitmap::new());
                }
                found.extend(Some(rows).filter(|rows| rows.rows() > 0));
            }
        }
        found
    }

    /// The live rows that were written, or moved, after [`crate::Database::row_mark`] gave this.
    pub fn rows_since(&self, table: &Table, mark: u64) -> u64 {
        let count = |piece: &Piece| match &piece.block {
            Block::Stored { file, .. } if file.run >= mark => piece.live_rows(),
            Block::Stored { .. } => 0,
            Block::Delta(block) => (block.ids.iter().enumerate())
                .filter(|(position, id)| run_of(**id) >= mark && piece.is_live(*position))
                .count(),
        };
        self.contents(table).flat_map(|(_, it)| it.pieces()).map(count).sum::<usize>() as u64
    }
}
