//! What one statement reads.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array};
use arrow::compute::interleave;
use hashbrown::HashMap;
use threescore_types::{Result, SqlError};

use super::staging::Staging;
use crate::catalog::{Catalog, Field, Table};
use crate::rows::{Chunk, Contents, Summary, TableStatistics};

/// A snapshot with the transaction's writes so far. Later ones do not show in it, and the files
/// that it needs stay for as long as it, or one of its chunks, does.
#[derive(Clone)]
pub struct Reader(pub(super) Arc<Staging>);

impl Reader {
    pub fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    fn contents(&self, table: &Table) -> [Arc<Contents>; 2] {
        self.0.contents(table.partition().id)
    }

    pub fn statistics(&self, table: &Table) -> Arc<TableStatistics> {
        let [kept, added] = self.contents(table);
        let mut summary = kept.summary.clone();
        if added.rows > 0 {
            Arc::<Summary>::make_mut(&mut summary).merge(&added.summary);
        }
        let rows = kept.rows + added.rows;
        let columns = table.partition().fields.iter().map(|field| summary.estimate(field, rows));
        Arc::new(TableStatistics { rows, columns: columns.collect() })
    }

    /// Every chunk that has a live row.
    pub fn chunks(&self, table: &Table) -> Result<Vec<Arc<Chunk>>> {
        let fields: Arc<[Field]> = table.partition().fields.clone().into();
        let contents = self.contents(table);
        let pieces = contents.iter().flat_map(|contents| contents.pieces());
        Ok(pieces.map(|piece| Arc::new(Chunk::new(piece, &fields))).collect())
    }

    /// Every column of these rows, in the order given.
    pub fn fetch(&self, table: &Table, row_ids: &[i64]) -> Result<Vec<ArrayRef>> {
        if row_ids.is_empty() {
            return Ok(table.columns.iter().map(|it| new_empty_array(&it.ty.arrow())).collect());
        }
        let fields: Arc<[Field]> = table.partition().fields.clone().into();
        let contents = self.contents(table);
        let mut chunks: Vec<(Chunk, Vec<u32>)> = Vec::new();
        let mut places = HashMap::new();
        let mut sources = Vec::with_capacity(row_ids.len());
        for &row in row_ids {
            let (piece, position) = (contents.iter().find_map(|contents| contents.find(row)))
                .ok_or_else(|| SqlError::internal(format_args!("row {row} is not in its table")))?;
            let place = *places.entry(std::ptr::from_ref(piece)).or_insert_with(|| {
                chunks.push((Chunk::new(piece, &fields), Vec::new()));
                chunks.len() - 1
            });
            sources.push((place, chunks[place].1.len()));
            chunks[place].1.push(position as u32);
        }
        let chunks: Vec<_> =
            chunks.into_iter().map(|(it, rows)| (it, UInt32Array::from(rows))).collect();
        let gather = |column| {
            let parts = chunks.iter().map(|(chunk, positions)| chunk.take(column, positions));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
            Ok(interleave(&parts, &sources)?)
        };
        (0..fields.len()).map(gather).collect()
    }

    /// What the table's files take on disk, and its deltastore in memory.
    pub fn size_bytes(&self, table: &Table) -> u64 {
        let size = |contents: &Arc<Contents>| {
            let files: u64 = contents.files().map(|run| run.file.manifest.size_bytes).sum();
            files + contents.delta_bytes() as u64
        };
        self.contents(table).iter().map(size).sum()
    }
}
