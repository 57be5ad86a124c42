//! What one statement reads.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::interleave;
use hashbrown::HashMap;
use threescore_types::{DISTRIBUTIONS, Result, SqlError};

use super::staging::Staging;
use crate::catalog::{Catalog, NumberedIndex, Partition, Table};
use crate::database::Database;
use crate::rows::{Chunk, Contents, Piece, Rowgroup, Summary, TableStatistics, Usage};

/// A snapshot with the transaction's writes so far. Later ones do not show in it, and the files
/// that it needs stay for as long as it, or one of its chunks, does.
#[derive(Clone)]
pub struct Reader {
    pub(super) staging: Arc<Staging>,
    pub(super) database: Arc<Database>,
}

/// The statistics of a table with many partitions, and what they were merged from.
#[derive(Clone)]
pub(crate) struct MergedStatistics {
    partitions: Arc<[Partition]>,
    summaries: Arc<[Weak<Summary>]>,
    statistics: Arc<TableStatistics>,
}

impl Reader {
    pub fn catalog(&self) -> &Catalog {
        &self.staging.catalog
    }

    /// The committed and the transaction's own rows of each partition, where there are any.
    pub(super) fn contents<'a>(
        &'a self,
        table: &'a Table,
    ) -> impl Iterator<Item = (&'a Partition, &'a Contents)> {
        table.partitions.iter().flat_map(|it| self.staging.contents(it).map(move |rows| (it, rows)))
    }

    pub(crate) fn pieces<'a>(
        &'a self,
        partition: &Partition,
    ) -> impl Iterator<Item = &'a Piece> + use<'a> {
        self.staging.contents(partition).flat_map(Contents::pieces)
    }

    /// Rises with each commit that changes the table's rows or definition, but not when rows only
    /// move. `None` once this transaction has written to the table. Each start counts anew.
    pub fn data_version(&self, table: &Table) -> Option<u64> {
        let Staging { base, objects, partitions, .. } = &*self.staging;
        let is_changed =
            objects.contains_key(&table.id) || partitions.values().any(|it| it.table == table.id);
        (!is_changed).then(|| base.data_version(table.id))
    }

    pub fn rows(&self, table: &Table) -> u64 {
        self.contents(table).map(|(_, contents)| contents.rows).sum()
    }

    pub fn rows_in(&self, partition: &Partition) -> u64 {
        self.staging.contents(partition).map(|contents| contents.rows).sum()
    }

    pub fn statistics(&self, table: &Table) -> Arc<TableStatistics> {
        let parts: Vec<_> = self.contents(table).collect();
        let rows = parts.iter().map(|(_, contents)| contents.rows).sum();
        let merge = || {
            let estimate = |column: usize| {
                let parts = parts.iter().map(|(it, rows)| (&*rows.summary, &it.fields()[column]));
                Summary::estimate(&parts.collect::<Vec<_>>(), rows)
            };
            let columns = (0..table.columns.len()).map(estimate).collect();
            Arc::new(TableStatistics { rows, columns })
        };
        if parts.len() <= 1 {
            return merge();
        }
        let summaries = || parts.iter().map(|(_, contents)| &contents.summary);
        let is_current = |known: &MergedStatistics| {
            known.statistics.rows == rows
                && known.summaries.iter().map(Weak::as_ptr).eq(summaries().map(Arc::as_ptr))
                && *known.partitions == *table.partitions
        };
        let cache = &self.database.statistics;
        cache.get(&table.id).filter(is_current).map(|known| known.statistics).unwrap_or_else(|| {
            let merged = MergedStatistics {
                partitions: table.partitions.as_slice().into(),
                summaries: summaries().map(Arc::downgrade).collect(),
                statistics: merge(),
            };
            cache.insert(table.id, merged.clone());
            merged.statistics
        })
    }

    /// Fails if the records of one of these are damaged. It must precede any reading of their rows.
    pub fn require_sound(&self, partitions: &[Partition]) -> Result<()> {
        self.staging.base.require_sound(partitions)
    }

    /// Every chunk that has a live row.
    pub fn chunks(&self, table: &Table) -> Result<Vec<Arc<Chunk>>> {
        self.require_sound(&table.partitions)?;
        Ok(self.chunks_in(&table.partitions))
    }

    pub fn chunks_in(&self, partitions: &[Partition]) -> Vec<Arc<Chunk>> {
        let mut chunks = Vec::new();
        for partition in partitions {
            let chunk = |piece| Arc::new(Chunk::new(piece, partition.fields()));
            chunks.extend(self.pieces(partition).map(chunk));
        }
        chunks
    }

    /// Every column of these rows, in the order given.
    pub fn fetch(&self, table: &Table, row_ids: &[i64]) -> Result<Vec<ArrayRef>> {
        if row_ids.is_empty() {
            return Ok(table.columns.iter().map(|it| new_empty_array(&it.ty.arrow())).collect());
        }
        let mut wanted: Vec<(usize, &Piece, BTreeSet<u32>)> = Vec::new();
        let (mut places, mut sources, mut partition) = (HashMap::new(), Vec::new(), 0);
        for &row in row_ids {
            let (piece, position) = (self.staging.find(table, row, &mut partition))
                .ok_or_else(|| SqlError::internal(format_args!("row {row} is not in its table")))?;
            let place = *places.entry(std::ptr::from_ref(piece)).or_insert_with(|| {
                wanted.push((partition, piece, BTreeSet::new()));
                wanted.len() - 1
            });
            wanted[place].2.insert(position as u32);
            sources.push((place, position));
        }
        let wanted: Vec<(_, _, Vec<u32>)> =
            wanted.into_iter().map(|(at, piece, rows)| (at, piece, Vec::from_iter(rows))).collect();
        for (place, row) in &mut sources {
            *row = wanted[*place].2.partition_point(|&position| (position as usize) < *row);
        }
        let chunks = wanted.into_iter();
        let chunks = chunks
            .map(|(at, piece, rows)| Chunk::picked(piece, table.partitions[at].fields(), rows));
        let chunks: Vec<_> = chunks.collect();
        let gather = |column| {
            let parts = chunks.iter().map(|it| Ok(it.segment(column)?.decode(0..it.rows())));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
            Ok(interleave(&parts, &sources)?)
        };
        (0..table.columns.len()).map(gather).collect()
    }

    /// What the table's stored runs take on disk, and its deltastore in memory.
    pub fn size_bytes(&self, table: &Table) -> u64 {
        let size = |(_, contents): (_, &Contents)| {
            let files: u64 = contents.files().map(|run| run.file.manifest.size_bytes).sum();
            files + contents.delta_bytes() as u64
        };
        self.contents(table).map(size).sum()
    }

    /// Of a partition of a columnstore.
    pub fn rowgroups(&self, partition: &Partition, with_segments: bool) -> Vec<Rowgroup> {
        let fields = with_segments.then_some(&**partition.fields());
        self.staging.contents(partition).flat_map(|contents| contents.rowgroups(fields)).collect()
    }

    /// What one index takes in each distribution of a partition. The first includes the rows.
    pub fn usage(
        &self,
        table: &Table,
        partition: &Partition,
        index: &NumberedIndex,
    ) -> [Usage; DISTRIBUTIONS] {
        let mut usage = [Usage::default(); DISTRIBUTIONS];
        let indexed = table.indexed_columns(index);
        for contents in self.staging.contents(partition) {
            contents.count_usage(partition.fields(), index.id.is_none(), &indexed, &mut usage);
        }
        usage
    }
}
