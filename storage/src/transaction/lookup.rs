//! Finding rows through an index.

use std::sync::Arc;

use threescore_types::Result;

use super::Reader;
use crate::catalog::{Partition, Table};
use crate::rows::{Chunk, Index, KeyRange, Source, indexed_fields};

/// A seek costs about as much as this many entries, with their rows.
const SEEK_ENTRIES: usize = 8;

type EncodedRange = (Vec<u8>, Vec<u8>);

impl Reader {
    /// Chunks with all the rows of these partitions whose `columns` lie in one of the ranges, and
    /// perhaps others. `None` as soon as that has cost more than reading `budget` index entries.
    pub fn lookup(
        &self,
        table: &Table,
        partitions: &[Partition],
        columns: &[usize],
        ranges: &[KeyRange],
        mut budget: usize,
    ) -> Result<Option<Vec<Arc<Chunk>>>> {
        let types: Vec<_> = columns.iter().map(|&column| &table.columns[column].ty).collect();
        let mut ranges = ranges.iter().map(|it| it.encode(&types)).collect::<Result<Vec<_>>>()?;
        ranges.sort_unstable();
        let mut chunks = Vec::new();
        for partition in partitions {
            let fields = partition.fields();
            let on = indexed_fields(fields, columns);
            for source in self.staging.contents(partition).flat_map(|rows| rows.sources()) {
                let index = match source {
                    Source::Run(_) => source.indexes().get(&on),
                    Source::Delta(..) => {
                        Some(source.index(fields, columns, &self.database.files)?)
                    }
                };
                let pieces = source.pieces();
                let Some(index) = index else {
                    chunks.extend(pieces.iter().map(|piece| Arc::new(Chunk::new(piece, fields))));
                    continue;
                };
                let Some(positions) = search(&index, &ranges, &mut budget)? else {
                    return Ok(None);
                };
                let live: Vec<_> = positions.into_iter().filter_map(|it| source.live(it)).collect();
                for rows in live.chunk_by(|left, right| left.0 == right.0) {
                    let positions = rows.iter().map(|(_, row)| *row).collect();
                    chunks.push(Arc::new(Chunk::picked(&pieces[rows[0].0], fields, positions)));
                }
            }
        }
        Ok(Some(chunks))
    }
}

/// The positions of the entries in these ranges, ascending, unless the budget runs out.
fn search(index: &Index, ranges: &[EncodedRange], budget: &mut usize) -> Result<Option<Vec<u32>>> {
    let mut spend = |cost: usize| budget.checked_sub(cost).map(|left| *budget = left).is_some();
    let (mut cursor, mut positions) = (index.cursor(), Vec::new());
    for (start, end) in ranges.iter().filter(|(start, end)| index.overlaps(start, end)) {
        if !spend(SEEK_ENTRIES) {
            return Ok(None);
        }
        cursor.seek(start)?;
        while let Some(position) = cursor.position_before(end) {
            if !spend(1) {
                return Ok(None);
            }
            positions.push(position);
            cursor.advance()?;
        }
    }
    positions.sort_unstable();
    positions.dedup();
    Ok(Some(positions))
}
