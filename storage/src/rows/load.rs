//! Gathers batches, and deals their rows out to the partitions and distributions.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::compute::interleave;
use arrow::datatypes::{ByteViewType, DataType};
use threescore_resources::heap;
use threescore_types::{DISTRIBUTIONS, Result, Value};

use super::{KeyColumn, Keys, Layout, ROWGROUP_ROWS_MAX, RUN_ROWS_MAX, RunId};
use crate::catalog::{Distribution, Field, Table};
use crate::format::hash;

/// A load of wide rows bypasses the deltastore at this size, however few they are.
pub(crate) const DELTA_LOAD_BYTES_MAX: usize = 4 << 20;
/// However short of memory, a load is cut no smaller.
const LOAD_BYTES_MIN: usize = 8 << 20;
/// Fewer rows of a large load than this are not worth a partition's file.
pub(crate) const STRAY_ROWS_MAX: usize = 1024;
const RUN_BYTES_MIN: u64 = 16 << 20;
const RUN_BYTES_MAX: u64 = 256 << 20;
/// Round robin keeps a smaller load whole, and moves on after this many rows.
const DEAL_ROWS: usize = 1024;
/// Distributions share a row group until it has this many rows.
const GROUP_ROWS_TARGET: usize = 131_072;
/// A sorted run is cut into this many slabs, so a narrow filter reads 2% of it, or 4% at an edge.
const SLABS: usize = 48;
const SLAB_ROWS_MIN: usize = 4096;
/// A scan reads a hashed slab in up to sixty parts, which must not get too small.
const HASHED_SLAB_ROWS_MIN: usize = 16_384;
/// What an array costs beside its values.
const ARRAY_OVERHEAD_BYTES: usize = 192;

/// The most that one load takes in memory.
pub(crate) fn run_bytes_max(segment_cache_bytes: u64) -> usize {
    (segment_cache_bytes / 8).clamp(RUN_BYTES_MIN, RUN_BYTES_MAX) as usize
}

/// Rows in the order in which they arrived.
#[derive(Default)]
pub(crate) struct Load {
    /// By column, then by batch.
    columns: Vec<Vec<ArrayRef>>,
    batch_rows: Vec<usize>,
    pub rows: usize,
    pub bytes: usize,
}

/// How round robin deals out a load.
#[derive(Clone, Copy)]
pub(crate) enum Deal {
    /// To one distribution.
    Whole(u8),
    /// As the rows from `first` on of a `total` that is cut into sixty consecutive parts, so that
    /// min/max bounds stay as narrow as the order of the rows allows.
    Part { first: usize, total: usize },
}

impl Deal {
    /// For new rows, which join so many others.
    pub fn new(rows: usize, rows_before: u64) -> Self {
        match rows < DEAL_ROWS {
            true => Self::Whole((rows_before as usize / DEAL_ROWS % DISTRIBUTIONS) as u8),
            false => Self::Part { first: 0, total: rows },
        }
    }

    fn distribution(self, row: usize) -> u8 {
        match self {
            Self::Whole(distribution) => distribution,
            Self::Part { first, total } => ((first + row) * DISTRIBUTIONS / total) as u8,
        }
    }
}

/// A load, and the order in which it is stored.
pub(crate) struct Run {
    pub id: RunId,
    pub fields: Arc<[Field]>,
    /// Stretches of rows, each ordered by distribution. Only a sorted run has several: each has its
    /// own range of the sort key, whatever the distributions, and so can be skipped by it.
    pub slabs: Vec<Layout>,
    load: Load,
    /// The batch and row that each position comes from.
    order: Vec<(u32, u32)>,
}

impl Load {
    /// A larger batch is taken in parts, so that a load does not overshoot its size by much.
    pub const PART_ROWS_MAX: usize = 65_536;
    pub const ROWS_MAX: usize = RUN_ROWS_MAX - Self::PART_ROWS_MAX;

    /// A writer has two loads in memory: the one being filled, and the one being stored.
    pub fn bytes_max(allowed_bytes: usize, run_bytes_max: usize) -> usize {
        let allowed = if heap::is_strained() { 0 } else { allowed_bytes / 2 };
        allowed.max(LOAD_BYTES_MIN).min(run_bytes_max)
    }

    pub fn into_batches(self) -> Vec<Vec<ArrayRef>> {
        let batch = |batch: usize| self.columns.iter().map(|it| it[batch].clone()).collect();
        (0..self.batch_rows.len()).map(batch).collect()
    }

    pub fn is_full(&self, bytes_max: usize) -> bool {
        self.rows > Self::ROWS_MAX || (self.rows > 0 && self.bytes >= bytes_max)
    }

    pub fn push(&mut self, columns: &[ArrayRef], rows: usize) {
        self.columns.resize(columns.len(), Vec::new());
        for (batches, array) in self.columns.iter_mut().zip(columns) {
            let (array, bytes) = match array.data_type() {
                DataType::Utf8View => unpin(array.as_string_view()),
                DataType::BinaryView => unpin(array.as_binary_view()),
                other => {
                    let sliced = other.primitive_width().map(|width| width * rows);
                    (array.clone(), sliced.unwrap_or_else(|| array.get_buffer_memory_size()))
                }
            };
            self.bytes += bytes + ARRAY_OVERHEAD_BYTES;
            batches.push(array);
        }
        self.batch_rows.push(rows);
        self.rows += rows;
    }

    /// The batch and row of each row, in the order of arrival.
    fn places(&self) -> Vec<(u32, u32)> {
        let batches = self.batch_rows.iter().zip(0..);
        batches.flat_map(|(&rows, batch)| (0..rows as u32).map(move |row| (batch, row))).collect()
    }

    /// The rows of each partition that has any, copied out as they are asked for.
    pub fn split(self, table: &Table) -> impl Iterator<Item = Result<(usize, Load)>> + use<> {
        let mut places: BTreeMap<usize, Vec<(usize, usize)>> = BTreeMap::new();
        if let Some((partitioning, column)) = table.partitioned_on() {
            let ty = &table.columns[column].ty;
            for (batch, values) in self.columns[column].iter().enumerate() {
                for row in 0..values.len() {
                    let partition = partitioning.partition_of(&Value::from_array(values, row), ty);
                    places.entry(partition).or_default().push((batch, row));
                }
            }
        } else {
            places.insert(0, Vec::new());
        }
        let (is_whole, mut all) = (places.len() == 1, self);
        places.into_iter().map(move |(partition, places)| {
            if is_whole {
                return Ok((partition, std::mem::take(&mut all)));
            }
            let mut part = Load::default();
            let rows = places.len();
            part.push(&all.gather(places).collect::<Result<Vec<_>>>()?, rows);
            Ok((partition, part))
        })
    }

    fn gather(&self, places: Vec<(usize, usize)>) -> impl Iterator<Item = Result<ArrayRef>> {
        self.columns.iter().map(move |batches| {
            let batches: Vec<&dyn Array> = batches.iter().map(AsRef::as_ref).collect();
            Ok(interleave(&batches, &places)?)
        })
    }

    /// The rows in the table's order, if it has one.
    pub fn sorted(&self, table: &Table) -> Result<Option<Vec<u32>>> {
        let order = table.storage.order().into_iter();
        let order =
            order.filter_map(|(id, descending)| Some((table.column_index(id)?, descending)));
        let order: Vec<_> = order.collect();
        if order.is_empty() {
            return Ok(None);
        }
        let mut keys = Keys::default();
        for batch in 0..self.batch_rows.len() {
            let columns = order.iter().map(|&(column, descending)| KeyColumn {
                values: &self.columns[column][batch],
                ty: &table.columns[column].ty,
                descending,
            });
            keys.extend(&columns.collect::<Vec<_>>())?;
        }
        Ok(Some(keys.order()))
    }

    /// Orders the rows of each slab by distribution, keeping their order within each.
    pub fn arrange(
        self,
        id: RunId,
        table: &Table,
        fields: &Arc<[Field]>,
        deal: Deal,
        sorted: Option<Vec<u32>>,
    ) -> Run {
        let (mut places, mut slab_rows) = (self.places(), self.rows);
        let mut distributions = match &table.distribution {
            Distribution::Replicate => vec![0; self.rows],
            Distribution::RoundRobin => (0..self.rows).map(|row| deal.distribution(row)).collect(),
            Distribution::Hash(key) => {
                let key: Vec<usize> = key.iter().filter_map(|id| table.column_index(*id)).collect();
                self.hash(table, &key)
            }
        };
        if let Some(sorted) = sorted {
            places = sorted.iter().map(|&row| places[row as usize]).collect();
            let mut least = SLAB_ROWS_MIN;
            if matches!(table.distribution, Distribution::Hash(_)) {
                distributions = sorted.iter().map(|&row| distributions[row as usize]).collect();
                least = HASHED_SLAB_ROWS_MIN;
            }
            slab_rows = self.rows.div_ceil(SLABS).max(least);
        }
        let (mut order, mut slabs) = (vec![(0, 0); self.rows], Vec::new());
        let inputs = places.chunks(slab_rows).zip(distributions.chunks(slab_rows));
        for (order, (places, distributions)) in order.chunks_mut(slab_rows).zip(inputs) {
            let mut counts = [0; DISTRIBUTIONS];
            distributions.iter().for_each(|&distribution| counts[usize::from(distribution)] += 1);
            let layout = Layout::from_counts(&counts);
            let mut next: [usize; DISTRIBUTIONS] = std::array::from_fn(|it| layout.range(it).start);
            for (place, &distribution) in places.iter().zip(distributions) {
                let position = &mut next[usize::from(distribution)];
                order[*position] = *place;
                *position += 1;
            }
            slabs.push(layout);
        }
        Run { id, fields: fields.clone(), slabs, load: self, order }
    }

    fn hash(&self, table: &Table, key: &[usize]) -> Vec<u8> {
        let mut distributions = Vec::with_capacity(self.rows);
        for (batch, &rows) in self.batch_rows.iter().enumerate() {
            let key = key.iter().map(|&it| (&self.columns[it][batch], &table.columns[it].ty));
            hash::distribute(&key.collect::<Vec<_>>(), rows, &mut distributions);
        }
        distributions
    }
}

/// A few strings picked from a large buffer would keep all of it alive, so they are copied.
fn unpin<T: ByteViewType>(array: &GenericByteViewArray<T>) -> (ArrayRef, usize) {
    let used = array.total_buffer_bytes_used();
    let held: usize = array.data_buffers().iter().map(|buffer| buffer.len()).sum();
    let array = if held > 2 * used { array.gc() } else { array.clone() };
    let bytes = used + size_of_val::<[u128]>(array.views());
    (Arc::new(array), bytes)
}

impl Run {
    /// One column as it arrived.
    pub fn batches(&self, column: usize) -> &[ArrayRef] {
        &self.load.columns[column]
    }

    /// Each column's values at these positions, made as they are asked for.
    pub fn gather(&self, positions: Range<usize>) -> impl Iterator<Item = Result<ArrayRef>> {
        let sources = self.order[positions].iter();
        self.load.gather(sources.map(|&(batch, row)| (batch as usize, row as usize)).collect())
    }

    pub fn rows(&self) -> usize {
        self.order.len()
    }

    /// The positions and layout of each row group. One covers whole distributions where it can.
    pub fn groups(&self) -> Vec<(Range<usize>, Layout)> {
        let (mut groups, mut first) = (Vec::new(), 0);
        for slab in &self.slabs {
            let mut start = 0;
            for end in (0..DISTRIBUTIONS).map(|distribution| slab.range(distribution).end) {
                let rest = slab.rows() - end;
                // A short tail joins the group before it.
                if rest == 0 || (end - start >= GROUP_ROWS_TARGET && rest >= GROUP_ROWS_TARGET / 2)
                {
                    for start in (start..end).step_by(ROWGROUP_ROWS_MAX) {
                        let end = end.min(start + ROWGROUP_ROWS_MAX);
                        groups.push((first + start..first + end, slab.slice(&(start..end))));
                    }
                    start = end;
                }
            }
            first += slab.rows();
        }
        groups
    }

    /// The position of each row, in the order of arrival.
    pub fn positions(&self) -> Vec<u32> {
        let starts = self.load.batch_rows.iter().scan(0, |end, rows| {
            *end += rows;
            Some(*end - rows)
        });
        let starts: Vec<usize> = starts.collect();
        let mut positions = vec![0; self.order.len()];
        for (position, &(batch, row)) in self.order.iter().enumerate() {
            positions[starts[batch as usize] + row as usize] = position as u32;
        }
        positions
    }
}
