//! Copies live rows into new runs, and swaps those for the originals.
//!
//! Copying needs no lock. The swap does, and comes last: it deletes the originals, and where one has
//! been deleted meanwhile, its copy too. One commit does both, so no snapshot sees a row twice or
//! misses it.

use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringBitmap;
use threescore_types::{DISTRIBUTIONS, Result};

use super::{LockMode, Transaction};
use crate::catalog::{Distribution, Field, Table};
use crate::format::records::Cause;
use crate::rows::{
    Block, Chunk, Deal, Destination, Load, Piece, RowId, RowgroupFile, RunId, StoredRun, by_run,
    position_of, run_of,
};

/// Fails when long work is no longer wanted.
pub type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

/// Rows to copy, all of one partition, and the partition that they are for.
pub(crate) struct Rewrite<'a> {
    pub pieces: Vec<Piece>,
    pub fields: &'a Arc<[Field]>,
    pub table: &'a Table,
    pub partition: usize,
    pub cause: Cause,
}

/// A new run, and where its rows came from.
pub(crate) struct Copied {
    file: Arc<RowgroupFile>,
    /// Each row's old id, and its new position.
    rows: Vec<(RowId, u32)>,
    originals: Vec<(RunId, RoaringBitmap)>,
}

impl Rewrite<'_> {
    /// The distributions to read in each pass. A build of more rows than one run holds takes only as
    /// many at a time as fill one, which makes their rowgroups as large as can be.
    fn passes(&self, rows: usize, run_bytes_max: usize) -> Vec<Range<usize>> {
        let row_bytes = |piece: &Piece| match &piece.block {
            Block::Stored { file, .. } => {
                (file.manifest.origin.memory_bytes / file.manifest.summary.rows) as usize
            }
            Block::Delta(block) => block.bytes / block.ids.len(),
        };
        let bytes: usize = self.pieces.iter().map(|it| row_bytes(it) * it.live_rows()).sum();
        let runs = (bytes as f64 / run_bytes_max as f64).max(rows as f64 / Load::ROWS_MAX as f64);
        let is_hashed = matches!(self.table.distribution, Distribution::Hash(_));
        let width = match is_hashed && self.cause == Cause::Build {
            true => ((DISTRIBUTIONS as f64 * 0.9 / runs) as usize).clamp(1, DISTRIBUTIONS),
            false => DISTRIBUTIONS,
        };
        (0..DISTRIBUTIONS).step_by(width).map(|it| it..DISTRIBUTIONS.min(it + width)).collect()
    }
}

impl Transaction {
    /// Hands each new run to `take` as it is made.
    pub(crate) fn copy(
        &self,
        rewrite: &Rewrite,
        interrupt: Interrupt,
        mut take: impl FnMut(Copied) -> Result<()>,
    ) -> Result<()> {
        let Rewrite { ref pieces, fields, table, partition, cause } = *rewrite;
        let (files, bytes_max) = (&self.database().files, self.database().run_bytes_max);
        let total = pieces.iter().map(Piece::live_rows).sum();
        let mut first = 0;
        let mut store = |(load, ids): (Load, Vec<RowId>), is_cut: bool| {
            let deal = Deal::Part { first, total };
            first += load.rows;
            let (file, run) =
                Destination { table, partition, cause, files }.store(load, deal, is_cut)?;
            let originals = by_run(&ids);
            take(Copied { file, rows: ids.into_iter().zip(run.positions()).collect(), originals })
        };
        for pass in rewrite.passes(total, bytes_max) {
            let mut gathered = (Load::default(), Vec::new());
            for piece in pieces {
                let (chunk, layout) = (Chunk::new(piece, fields), piece.layout());
                let rows = layout.range(pass.start).start..layout.range(pass.end - 1).end;
                for start in rows.clone().step_by(Load::PART_ROWS_MAX) {
                    interrupt()?;
                    let live =
                        piece.live_positions(start..rows.end.min(start + Load::PART_ROWS_MAX));
                    if live.is_empty() {
                        continue;
                    }
                    if gathered.0.is_full(bytes_max) {
                        store(std::mem::take(&mut gathered), true)?;
                    }
                    let arrays = (0..fields.len()).map(|column| chunk.segment(column)?.take(&live));
                    gathered.0.push(&arrays.collect::<Result<Vec<_>>>()?, live.len());
                    gathered.1.extend(live.values().iter().map(|&row| piece.row_id(row)));
                }
            }
            if gathered.0.rows > 0 {
                store(gathered, false)?;
            }
        }
        Ok(())
    }

    /// Adds the copies to partition `to`, and deletes their originals from `from`, if there is one.
    pub(crate) fn swap(
        &self,
        table: &Table,
        from: Option<usize>,
        to: usize,
        copied: Copied,
    ) -> Result<()> {
        let mut state = self.0.state.lock();
        state.require_lock(table, LockMode::Write)?;
        let Copied { file, rows, mut originals } = copied;
        let mut outdated = RoaringBitmap::new();
        if let Some(from) = from {
            let change = state.staging.change_rows(table, from);
            for (run, positions) in &mut originals {
                *positions -= change.delete(*run, positions);
            }
            originals.retain(|(_, missing)| !missing.is_empty());
            let is_missing = |row: RowId| {
                let run = originals.binary_search_by_key(&run_of(row), |(run, _)| *run);
                run.is_ok_and(|run| originals[run].1.contains(position_of(row)))
            };
            outdated.extend(rows.iter().filter(|it| is_missing(it.0)).map(|it| it.1));
        }
        let (run, added) = (file.run, &mut state.staging.change_rows(table, to).added);
        Arc::make_mut(added).add_run(StoredRun::new(file, |_| None));
        Arc::make_mut(added).delete(run, &outdated);
        Ok(())
    }

    /// Copies and swaps under the transaction's lock.
    pub(super) fn rewrite(
        &self,
        rewrite: &Rewrite,
        from: Option<usize>,
        interrupt: Interrupt,
    ) -> Result<()> {
        self.copy(rewrite, interrupt, |copied| {
            self.swap(rewrite.table, from, rewrite.partition, copied)
        })
    }
}
