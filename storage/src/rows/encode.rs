//! Writes a run as a Parquet file, on all cores.
//!
//! A first pass counts each column's distinct values, which picks its encoding. Then the row groups
//! are encoded side by side, each covering whole distributions where it can.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use arrow::datatypes::{DataType, Field as ArrowField, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use threescore_resources::cpu::{self, Niceness, Share};
use threescore_types::{Result, SqlError};
use xxhash_rust::xxh3::xxh3_64;

use super::statistics::{FieldSummary, bounds_of};
use super::{Files, ROWGROUP_ROWS_MAX, RowgroupFile, Run, Summary, physical};
use crate::format::records::{Bounds, Extent, GroupManifest, Manifest, Origin};

/// Zstandard's level for COLUMNSTORE_ARCHIVE.
const ARCHIVE_LEVEL: i32 = 15;
/// Past this many distinct integers, bit-packed differences are as small as a dictionary.
const INTEGER_DICTIONARY_MAX: u64 = 256;
const DICTIONARY_MAX: u64 = 16_384;

struct EncodedGroup {
    chunks: Vec<ArrowColumnChunk>,
    bounds: Vec<Option<Bounds>>,
}

/// Returns once the file is durable. It goes again unless a commit names it.
pub(super) fn write_file(
    run: &Run,
    origin: Origin,
    archive: bool,
    files: &Files,
) -> Result<Arc<RowgroupFile>> {
    let (manifest, bytes) = encode_file(run, origin, archive)?;
    files.create(run.id, manifest, bytes)
}

pub(super) fn encode_file(run: &Run, origin: Origin, archive: bool) -> Result<(Manifest, Vec<u8>)> {
    let mut summaries = in_parallel(run.fields.len(), |column| {
        Ok(FieldSummary::count(run.fields[column].id, run.batches(column)))
    })?;
    let fields = run.fields.iter();
    let fields =
        fields.map(|it| ArrowField::new(it.id.to_string(), physical::stored_type(&it.ty), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let mut bytes = Vec::new();
    let (mut writer, factory) = ArrowWriter::try_new(
        &mut bytes,
        schema.clone(),
        Some(properties(&schema, &summaries, archive)),
    )
    .and_then(ArrowWriter::into_serialized_writer)
    .map_err(encoding_error)?;

    let (ranges, layouts): (Vec<_>, Vec<_>) = run.groups().into_iter().unzip();
    let encoded = in_parallel(ranges.len(), |group| {
        encode_group(run, ranges[group].clone(), &schema, &factory, group)
    })?;
    let mut bounds = Vec::new();
    for group in encoded {
        let mut group_writer = writer.next_row_group().map_err(encoding_error)?;
        for chunk in group.chunks {
            chunk.append_to_row_group(&mut group_writer).map_err(encoding_error)?;
        }
        group_writer.close().map_err(encoding_error)?;
        bounds.push(group.bounds);
    }
    let footer_start = writer.bytes_written() as u64;
    let metadata = writer.close().map_err(encoding_error)?;

    let extent = |(offset, length): (u64, u64)| {
        let checksum = xxh3_64(&bytes[offset as usize..][..length as usize]);
        Extent { offset, length, checksum }
    };
    let mut groups = Vec::new();
    for ((layout, bounds), group) in layouts.into_iter().zip(bounds).zip(metadata.row_groups()) {
        summaries.iter_mut().zip(&bounds).for_each(|(summary, it)| summary.widen(it.as_ref()));
        let extents = group.columns().iter().map(ColumnChunkMetaData::byte_range).map(extent);
        let columns = extents.zip(bounds.into_iter().map(|it| it.filter(Bounds::is_small)));
        groups.push(GroupManifest { layout, columns: columns.collect() });
    }
    let size_bytes = bytes.len() as u64;
    let manifest = Manifest {
        size_bytes,
        footer: Some(extent((footer_start, size_bytes - footer_start))),
        fields: run.fields.iter().map(|field| field.id).collect(),
        groups,
        summary: Summary::new(run.rows(), summaries),
        origin,
    };
    Ok((manifest, bytes))
}

fn properties(schema: &Schema, summaries: &[FieldSummary], archive: bool) -> WriterProperties {
    let level = ZstdLevel::try_new(ARCHIVE_LEVEL).ok().filter(|_| archive).unwrap_or_default();
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(level))
        // The manifest has the bounds, and a column is always read whole.
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_data_page_row_count_limit(ROWGROUP_ROWS_MAX)
        .set_write_batch_size(8192);
    for (field, summary) in schema.fields().iter().zip(summaries) {
        let path = || ColumnPath::from(field.name().as_str());
        let (dictionary_max, otherwise) = encodings(field.data_type());
        builder = builder
            .set_column_dictionary_enabled(path(), summary.distinct() <= dictionary_max)
            .set_column_encoding(path(), otherwise);
    }
    builder.build()
}

/// Up to how many distinct values a column has a dictionary, and its encoding past that.
pub(super) fn encodings(ty: &DataType) -> (u64, Encoding) {
    match ty {
        DataType::Utf8View | DataType::BinaryView => {
            (DICTIONARY_MAX, Encoding::DELTA_LENGTH_BYTE_ARRAY)
        }
        other if other.is_integer() || other.is_temporal() => {
            (INTEGER_DICTIONARY_MAX, Encoding::DELTA_BINARY_PACKED)
        }
        DataType::Decimal64(..) => (INTEGER_DICTIONARY_MAX, Encoding::DELTA_BINARY_PACKED),
        _ => (DICTIONARY_MAX, Encoding::PLAIN),
    }
}

fn encode_group(
    run: &Run,
    positions: Range<usize>,
    schema: &Schema,
    factory: &ArrowRowGroupWriterFactory,
    group: usize,
) -> Result<EncodedGroup> {
    let writers = factory.create_column_writers(group).map_err(encoding_error)?;
    let mut encoded = EncodedGroup { chunks: Vec::new(), bounds: Vec::new() };
    for (column, (array, mut writer)) in run.gather(positions).zip(writers).enumerate() {
        let array = array?;
        encoded.bounds.push(bounds_of(&array, &run.fields[column].ty));
        let leaves = compute_leaves(schema.field(column), &physical::wrap(array));
        for leaf in leaves.map_err(encoding_error)? {
            writer.write(&leaf).map_err(encoding_error)?;
        }
        encoded.chunks.push(writer.close().map_err(encoding_error)?);
    }
    Ok(encoded)
}

/// The results of `work` for each number below `count`, in order.
fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let (next, share) = (AtomicUsize::new(0), Share::current());
    let worker = || -> Vec<(usize, Result<T>)> {
        Niceness::Encoding.apply_to_thread();
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|item| *item < count);
        std::iter::from_fn(claim).map(|item| (item, share.run(|| work(item)))).collect()
    };
    let threads = cpu::cores().min(count);
    let mut results = thread::scope(|scope| {
        let helpers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        let mut results = Vec::new();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(item, _)| *item);
    results.into_iter().map(|(_, result)| result).collect()
}

fn encoding_error(error: ParquetError) -> SqlError {
    SqlError::internal(format_args!("could not encode a rowgroup: {error}"))
}
