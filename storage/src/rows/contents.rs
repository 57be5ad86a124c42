//! One version of a partition's rows. A copy shares all but a few pointers with the original.

use std::sync::Arc;

use imbl::OrdMap;
use roaring::RoaringBitmap;
use threescore_types::Result;

use super::{
    Block, DELTA_ROWS_MAX, DeltaBlock, Piece, RowId, RowgroupFile, RunId, Source, Summary,
    position_of, row_id, run_of,
};
use crate::catalog::Field;

/// A delta block with no more rows than this takes in the next one, however small that is.
const SMALL_BLOCK_ROWS: usize = 256;
const DELTA_BYTES_MAX: usize = 16 << 20;

#[derive(Clone, Default)]
pub(crate) struct Contents {
    files: OrdMap<RunId, Arc<StoredRun>>,
    /// Each has over twice the rows of the next, so there are few, and a row is seldom copied.
    deltas: Vec<Piece>,
    /// Without the deleted ones.
    pub rows: u64,
    pub summary: Arc<Summary>,
}

#[derive(Clone)]
pub(crate) struct StoredRun {
    pub file: Arc<RowgroupFile>,
    /// One for each row group.
    pub pieces: Vec<Piece>,
    /// The position in the run at which each begins.
    starts: Vec<u32>,
}

impl StoredRun {
    /// `deleted` gives each row group's deleted rows.
    pub fn new(
        file: Arc<RowgroupFile>,
        mut deleted: impl FnMut(usize) -> Option<RoaringBitmap>,
    ) -> Self {
        let mut run = Self { file: file.clone(), pieces: Vec::new(), starts: Vec::new() };
        let mut first = 0;
        for (group, manifest) in file.manifest.groups.iter().enumerate() {
            let block = Block::Stored { file: file.clone(), group, first };
            run.pieces.push(Piece { block, deleted: deleted(group).map(Arc::new) });
            run.starts.push(first);
            first += manifest.layout.rows() as u32;
        }
        run
    }

    /// The row group of a position, and its place there.
    pub fn locate(&self, position: u32) -> (usize, usize) {
        let group = self.starts.partition_point(|&start| start <= position) - 1;
        (group, (position - self.starts[group]) as usize)
    }

    /// Deleted ones included.
    pub fn rows(&self) -> u64 {
        self.file.manifest.summary.rows
    }

    pub fn live_rows(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.live_rows() as u64).sum()
    }

    /// What its live rows would take as arrays.
    pub fn live_bytes(&self) -> u64 {
        self.file.manifest.origin.memory_bytes * self.live_rows() / self.rows()
    }

    fn delete(&mut self, positions: &RoaringBitmap) -> RoaringBitmap {
        let mut found = RoaringBitmap::new();
        for (piece, &start) in self.pieces.iter_mut().zip(&self.starts) {
            let within = positions.range(start..start + piece.layout().rows() as u32);
            let mut fresh: RoaringBitmap = within.map(|position| position - start).collect();
            if let Some(deleted) = &piece.deleted {
                fresh -= &**deleted;
            }
            if !fresh.is_empty() {
                found.extend(fresh.iter().map(|row| row + start));
                *Arc::make_mut(piece.deleted.get_or_insert_default()) |= fresh;
            }
        }
        found
    }
}

impl Contents {
    pub fn files(&self) -> impl Iterator<Item = &StoredRun> {
        self.files.values().map(Arc::as_ref)
    }

    pub fn file(&self, run: RunId) -> Option<&StoredRun> {
        self.files.get(&run).map(Arc::as_ref)
    }

    pub fn deltas(&self) -> impl Iterator<Item = (&DeltaBlock, &Piece)> {
        self.deltas.iter().filter_map(|piece| Some((piece.delta()?, piece)))
    }

    pub fn delta_bytes(&self) -> usize {
        self.deltas().map(|(block, _)| block.bytes).sum()
    }

    pub fn delta_rows(&self) -> usize {
        self.deltas.iter().map(Piece::live_rows).sum()
    }

    /// Whether the deltastore is full, and waits for the tuple mover.
    pub fn is_delta_closed(&self) -> bool {
        self.delta_rows() >= DELTA_ROWS_MAX || self.delta_bytes() >= DELTA_BYTES_MAX
    }

    /// Those of the deltastore come once for each of their rows.
    pub fn runs(&self) -> impl Iterator<Item = RunId> {
        let rows = self.deltas().flat_map(|(block, _)| &block.ids);
        self.files.keys().copied().chain(rows.map(|row| run_of(*row)))
    }

    pub fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        let deltas = self.deltas().map(|(block, piece)| Source::Delta(block, piece));
        self.files().map(Source::Run).chain(deltas)
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        let pieces = self.files().flat_map(|run| &run.pieces).chain(&self.deltas);
        pieces.filter(|piece| piece.live_rows() > 0)
    }

    /// The piece that holds this row, and its position there, unless it is deleted.
    pub fn find(&self, row: RowId) -> Option<(&Piece, usize)> {
        let (piece, position) = match self.files.get(&run_of(row)) {
            Some(run) => {
                let (group, position) = run.locate(position_of(row));
                (&run.pieces[group], position)
            }
            None => self.deltas().find_map(|(block, piece)| Some((piece, block.position(row)?)))?,
        };
        (position < piece.layout().rows() && piece.is_live(position)).then_some((piece, position))
    }

    pub fn add_run(&mut self, run: StoredRun) {
        self.rows += run.live_rows();
        Arc::make_mut(&mut self.summary).merge(&run.file.manifest.summary);
        self.files.insert(run.file.run, Arc::new(run));
    }

    pub fn add_delta(&mut self, block: DeltaBlock, fields: &[Field]) -> Result<()> {
        self.rows += block.ids.len() as u64;
        Arc::make_mut(&mut self.summary).merge(&block.summary(fields));
        self.push_delta(Piece::new(Block::Delta(Arc::new(block))), fields)
    }

    /// Takes in all the rows of `other`.
    pub fn absorb(&mut self, other: &Contents, fields: &[Field]) -> Result<()> {
        if other.rows == 0 {
            return Ok(());
        }
        self.rows += other.rows;
        Arc::make_mut(&mut self.summary).merge(&other.summary);
        self.files.extend(other.files.clone());
        other.deltas.iter().try_for_each(|piece| self.push_delta(piece.clone(), fields))
    }

    fn push_delta(&mut self, piece: Piece, fields: &[Field]) -> Result<()> {
        let mut rows = piece.live_rows();
        let mut first = self.deltas.len();
        while first > 0 && self.deltas[first - 1].live_rows() <= SMALL_BLOCK_ROWS.max(2 * rows) {
            first -= 1;
            rows += self.deltas[first].live_rows();
        }
        self.deltas.push(piece);
        if first + 1 < self.deltas.len() {
            let merged = DeltaBlock::merge(&self.deltas().skip(first).collect::<Vec<_>>(), fields)?;
            self.deltas.truncate(first);
            self.deltas.push(Piece::new(Block::Delta(Arc::new(merged))));
        }
        Ok(())
    }

    /// Deletes the rows at these positions of a run, and returns those that were there. A file or
    /// block goes with its last row.
    pub fn delete(&mut self, run: RunId, positions: &RoaringBitmap) -> RoaringBitmap {
        let mut found = RoaringBitmap::new();
        if let Some(stored) = self.files.get_mut(&run) {
            let stored = Arc::make_mut(stored);
            found = stored.delete(positions);
            if stored.live_rows() == 0 {
                self.files.remove(&run);
            }
        } else {
            for position in positions {
                let row = row_id(run, position);
                let mut pieces = self.deltas.iter_mut();
                let holder = pieces.find_map(|piece| Some((piece.delta()?.position(row)?, piece)));
                if holder.is_some_and(|(row, piece)| mark_deleted(piece, row)) {
                    found.insert(position);
                }
            }
            self.deltas.retain(|piece| piece.live_rows() > 0);
        }
        self.rows -= found.len();
        found
    }

    /// Makes the summary forget files and blocks that are gone.
    pub fn summarize(&mut self, fields: &[Field]) {
        let mut summary = Summary::default();
        self.files().for_each(|run| summary.merge(&run.file.manifest.summary));
        self.deltas().for_each(|(block, _)| summary.merge(&block.summary(fields)));
        self.summary = Arc::new(summary);
    }
}

fn mark_deleted(piece: &mut Piece, position: usize) -> bool {
    Arc::make_mut(piece.deleted.get_or_insert_default()).insert(position as u32)
}
