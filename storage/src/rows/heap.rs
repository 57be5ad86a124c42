//! The runs of a heap or clustered index: whole rows in pages, keyed by their position in the run.
//!
//! Fetching a row reads one page. A scan decodes a column of a whole group into the segment cache,
//! as it does from Parquet, but has to read every other column to get at it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use bytes::Bytes;
use threescore_types::{ColumnBuilder, Result, SqlError, SqlType, Value};

use super::pages::{Page, PageSet};
use super::statistics::{FieldSummary, bounds_of};
use super::{Files, RowgroupFile, Run, Summary};
use crate::format::records::{self, Bounds, Extent, GroupManifest, Manifest, Origin};
use crate::format::value;

pub(super) fn write_pages(run: &Run, origin: Origin, files: &Files) -> Result<Arc<RowgroupFile>> {
    let summaries = run.fields.iter().enumerate();
    let summaries = summaries.map(|(column, it)| FieldSummary::count(it.id, run.batches(column)));
    let mut summaries: Vec<_> = summaries.collect();
    let pages = PageSet::new(run.id, &files.store);
    let mut writer = pages.writer();
    let (mut groups, mut record) = (Vec::new(), Vec::new());
    for (positions, layout) in run.groups() {
        let arrays = run.gather(positions.clone()).collect::<Result<Vec<_>>>()?;
        for (row, position) in positions.clone().enumerate() {
            record.clear();
            arrays.iter().for_each(|it| value::encode(&Value::from_array(it, row), &mut record));
            writer.push(
                &(position as u32).to_be_bytes(),
                &record,
                position + 1 == positions.end,
            )?;
        }
        let mut columns = Vec::new();
        for ((array, field), summary) in arrays.iter().zip(&*run.fields).zip(&mut summaries) {
            let bounds = bounds_of(array, &field.ty);
            summary.widen(bounds.as_ref());
            columns.push((Extent::default(), bounds.filter(Bounds::is_small)));
        }
        groups.push(GroupManifest { layout, columns });
    }
    let manifest = Manifest {
        size_bytes: writer.finish()?,
        footer: None,
        fields: run.fields.iter().map(|field| field.id).collect(),
        groups,
        summary: Summary::new(run.rows(), summaries),
        origin,
    };
    Ok(files.assemble(run.id, manifest, Some(pages), false))
}

/// One column of the rows at these positions, which begin and end with a page.
pub(super) fn read_column(
    pages: &PageSet,
    positions: Range<usize>,
    column: usize,
    ty: &SqlType,
) -> Result<ArrayRef> {
    let mut builder = ColumnBuilder::new(ty, positions.len());
    pages.scan(&(positions.start as u32).to_be_bytes(), |_, page| {
        (0..page.count()).try_for_each(|row| push_field(page.entry(row), column, &mut builder))?;
        Ok(builder.len() < positions.len())
    })?;
    if builder.len() == positions.len() { Ok(builder.finish()) } else { Err(damaged()) }
}

/// The records of the rows at these positions, which ascend.
pub(super) fn read_rows(pages: &PageSet, rows: impl Iterator<Item = u32>) -> Result<Vec<Bytes>> {
    let mut current: Option<(u32, Page)> = None;
    let read = |position: u32| {
        let (last, page) = match &mut current {
            Some(covering) if position <= covering.0 => covering,
            stale => {
                let (key, page) = pages.seek(&position.to_be_bytes())?.ok_or_else(damaged)?;
                stale.insert((u32::from_be_bytes(key.try_into().map_err(|_| damaged())?), page))
            }
        };
        let row = page.count().checked_sub((*last - position) as usize + 1).ok_or_else(damaged)?;
        Ok(page.shared_entry(row))
    };
    rows.map(read).collect()
}

pub(super) fn column_of(rows: &[Bytes], column: usize, ty: &SqlType) -> Result<ArrayRef> {
    let mut builder = ColumnBuilder::new(ty, rows.len());
    rows.iter().try_for_each(|record| push_field(record, column, &mut builder))?;
    Ok(builder.finish())
}

fn push_field(mut record: &[u8], column: usize, builder: &mut ColumnBuilder) -> Result<()> {
    (0..column).try_for_each(|_| value::skip(&mut record)).ok_or_else(damaged)?;
    builder.push_value(&value::decode(&mut record).ok_or_else(damaged)?)
}

fn damaged() -> SqlError {
    records::damaged("page of rows")
}
