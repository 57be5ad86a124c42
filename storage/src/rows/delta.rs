//! The deltastore: rows too few to compress.
//!
//! RocksDB has one record for each, and memory has them all again as Arrow arrays, so a scan never
//! decodes a row. The tuple mover keeps that small.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use threescore_types::{DISTRIBUTIONS, Result, SqlType, Value, array_of};

use super::index::Indexes;
use super::statistics::{FieldSummary, bounds_of};
use super::{Layout, Piece, RUN_ROWS_MAX, RowId, Run, RunId, Summary, row_id};
use crate::catalog::{Field, FieldId};
use crate::format::records::{self, Bounds};
use crate::segment::Segment;

pub(crate) struct DeltaBlock {
    /// Unique in this process.
    pub serial: u64,
    pub layout: Layout,
    pub ids: Vec<RowId>,
    pub bytes: usize,
    pub indexes: Indexes,
    /// Positions, in the order of their rows' ids.
    by_id: Vec<u32>,
    columns: Vec<DeltaColumn>,
}

struct DeltaColumn {
    field: FieldId,
    array: ArrayRef,
    segment: OnceLock<Arc<Segment>>,
    bounds: OnceLock<Option<Bounds>>,
}

impl DeltaBlock {
    pub fn new(layout: Layout, ids: Vec<RowId>, fields: &[Field], arrays: Vec<ArrayRef>) -> Self {
        let mut by_id: Vec<u32> = (0..ids.len() as u32).collect();
        by_id.sort_by_key(|&position| ids[position as usize]);
        let bytes = arrays.iter().map(|array| array.get_buffer_memory_size()).sum();
        let columns = fields.iter().zip(arrays).map(|(field, array)| DeltaColumn {
            field: field.id,
            array,
            segment: OnceLock::new(),
            bounds: OnceLock::new(),
        });
        Self {
            serial: super::file::new_serial(),
            layout,
            ids,
            bytes,
            indexes: Indexes::default(),
            by_id,
            columns: columns.collect(),
        }
    }

    /// The run must not be sorted.
    pub fn from_run(run: &Run) -> Result<Self> {
        let rows = run.rows();
        let arrays = run.gather(0..rows).zip(run.fields.iter());
        let arrays =
            arrays.map(|(array, field)| detach(array?, &field.ty)).collect::<Result<_>>()?;
        let ids = (0..rows as u32).map(|position| row_id(run.id, position)).collect();
        Ok(Self::new(run.slabs[0].clone(), ids, &run.fields, arrays))
    }

    /// One block of the live rows of several, with exactly these fields.
    pub fn merge(pieces: &[(&DeltaBlock, &Piece)], fields: &[Field]) -> Result<Self> {
        let mut counts = [0; DISTRIBUTIONS];
        let mut sources = Vec::new();
        for (distribution, count) in counts.iter_mut().enumerate() {
            let before = sources.len();
            for (index, (block, piece)) in pieces.iter().enumerate() {
                let live = block.layout.range(distribution).filter(|&row| piece.is_live(row));
                sources.extend(live.map(|row| (index, row)));
            }
            *count = (sources.len() - before) as u32;
        }
        let mut arrays = Vec::new();
        for field in fields {
            let parts = pieces.iter().map(|(block, _)| match block.column(field.id) {
                Some(column) => Ok(column.array.clone()),
                None => field.filled(block.ids.len()),
            });
            let parts = parts.collect::<Result<Vec<_>>>()?;
            let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
            arrays.push(detach(interleave(&parts, &sources)?, &field.ty)?);
        }
        let ids = sources.iter().map(|&(index, row)| pieces[index].0.ids[row]).collect();
        Ok(Self::new(Layout::from_counts(&counts), ids, fields, arrays))
    }

    /// The same rows under new ids.
    pub fn renumbered(mut self, mut new_run: impl FnMut() -> Result<RunId>) -> Result<Self> {
        for ids in self.ids.chunks_mut(RUN_ROWS_MAX) {
            let run = new_run()?;
            ids.iter_mut().zip(0..).for_each(|(id, position)| *id = row_id(run, position));
        }
        self.by_id = (0..self.ids.len() as u32).collect();
        Ok(self)
    }

    pub fn has(&self, field: &Field) -> bool {
        self.column(field.id).is_some()
    }

    pub fn position(&self, row: RowId) -> Option<usize> {
        let index = self.by_id.binary_search_by_key(&row, |&it| self.ids[it as usize]).ok()?;
        Some(self.by_id[index] as usize)
    }

    fn column(&self, field: FieldId) -> Option<&DeltaColumn> {
        let index = self.columns.binary_search_by_key(&field, |column| column.field).ok()?;
        Some(&self.columns[index])
    }

    /// `None` if the rows are older than the field.
    pub fn segment(&self, field: &Field) -> Option<Arc<Segment>> {
        let column = self.column(field.id)?;
        Some(column.segment.get_or_init(|| Arc::new(Segment::encode(&column.array))).clone())
    }

    /// `None` if the rows are older than the field.
    pub fn bounds(&self, field: &Field) -> Option<&Option<Bounds>> {
        let column = self.column(field.id)?;
        Some(column.bounds.get_or_init(|| bounds_of(&column.array, &field.ty)))
    }

    pub fn summary(&self, fields: &[Field]) -> Summary {
        let summaries = fields.iter().filter_map(|field| {
            let arrays = std::slice::from_ref(&self.column(field.id)?.array);
            let mut summary = FieldSummary::count(field.id, arrays);
            summary.widen(self.bounds(field)?.as_ref());
            Some(summary)
        });
        Summary::new(self.ids.len(), summaries.collect())
    }

    /// Appends one row's record.
    pub fn encode_row(&self, position: usize, out: &mut Vec<u8>) {
        for column in &self.columns {
            records::put_delta_field(
                column.field,
                &Value::from_array(&column.array, position),
                out,
            );
        }
    }
}

/// Copies strings out of the buffers that they came in, which may be many and mostly dead.
fn detach(array: ArrayRef, ty: &SqlType) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        nested if nested.is_nested() => {
            array_of((0..array.len()).map(|row| Value::from_array(&array, row)), ty)?
        }
        _ => array,
    })
}
