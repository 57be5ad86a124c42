//! Gathers batches, and deals their rows out to the distributions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::compute::interleave;
use arrow::datatypes::{ByteViewType, DataType};
use threescore_types::{DISTRIBUTIONS, Result};

use super::{Layout, RunId};
use crate::catalog::{Distribution, Field, Table};
use crate::format::hash;

/// Round robin keeps a smaller load whole, and moves on after this many rows.
const DEAL_ROWS: usize = 1024;
/// What an array costs beside its values.
const ARRAY_OVERHEAD_BYTES: usize = 192;

/// Rows in the order in which they arrived.
#[derive(Default)]
pub(crate) struct Load {
    /// By column, then by batch.
    columns: Vec<Vec<ArrayRef>>,
    batch_rows: Vec<usize>,
    pub rows: usize,
    pub bytes: usize,
}

/// A load, and the order in which it is stored.
pub(crate) struct Run {
    pub id: RunId,
    pub fields: Arc<[Field]>,
    pub layout: Layout,
    load: Load,
    /// The batch and row that each position comes from.
    order: Vec<(u32, u32)>,
}

impl Load {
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

    /// Orders the rows by distribution, keeping their order within each. Round robin cuts the load
    /// into sixty consecutive parts, so min/max bounds stay as narrow as the load's order allows.
    pub fn arrange(self, id: RunId, table: &Table, rows_before: u64) -> Run {
        let distributions = match &table.distribution {
            Distribution::Replicate => vec![0; self.rows],
            Distribution::RoundRobin if self.rows < DEAL_ROWS => {
                vec![(rows_before as usize / DEAL_ROWS % DISTRIBUTIONS) as u8; self.rows]
            }
            Distribution::RoundRobin => {
                (0..self.rows).map(|row| (row * DISTRIBUTIONS / self.rows) as u8).collect()
            }
            Distribution::Hash(key) => {
                let key: Vec<usize> = key.iter().filter_map(|id| table.column_index(*id)).collect();
                self.hash(table, &key)
            }
        };
        let mut counts = [0; DISTRIBUTIONS];
        distributions.iter().for_each(|&distribution| counts[usize::from(distribution)] += 1);
        let layout = Layout::from_counts(&counts);
        let mut next: [usize; DISTRIBUTIONS] = std::array::from_fn(|it| layout.range(it).start);
        let mut order = vec![(0, 0); self.rows];
        let mut distributions = distributions.into_iter();
        for (batch, &rows) in self.batch_rows.iter().enumerate() {
            for (row, distribution) in (0..rows).zip(&mut distributions) {
                let position = &mut next[usize::from(distribution)];
                order[*position] = (batch as u32, row as u32);
                *position += 1;
            }
        }
        Run { id, fields: table.partition().fields.clone().into(), layout, load: self, order }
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
        let sources: Vec<_> = sources.map(|&(batch, row)| (batch as usize, row as usize)).collect();
        self.load.columns.iter().map(move |batches| {
            let batches: Vec<&dyn Array> = batches.iter().map(AsRef::as_ref).collect();
            Ok(interleave(&batches, &sources)?)
        })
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
