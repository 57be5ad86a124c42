//! What a Parquet file says of itself, and the way to its rows.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, Stream, StreamExt};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{Type, TypePtr};
use threescore_types::{Result, SqlError, SqlType, TextStyle, Value, sql_error};

use super::convert::{Faults, convert};
use super::natural_type;
use crate::Column;
use crate::listing::File;

const BATCH_ROWS: usize = 8192;
const REQUESTS_AT_ONCE: usize = 16;
/// Enough for most footers to come with the first request.
const FOOTER_GUESS_BYTES: usize = 64 << 10;

pub(crate) struct Footer {
    pub file: Arc<File>,
    metadata: ArrowReaderMetadata,
}

impl Footer {
    pub async fn read(file: Arc<File>) -> Result<Self> {
        let load = async {
            let mut ranges = Ranges(file.clone());
            let stored = ranges.get_metadata(None).await?;
            let plain = ArrowReaderMetadata::try_new(stored.clone(), ArrowReaderOptions::new())?;
            let roots = stored.file_metadata().schema_descr().root_schema().get_fields();
            let fields =
                plain.schema().fields().iter().zip(roots).map(|(it, root)| as_wanted(it, root));
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            ArrowReaderMetadata::try_new(stored, ArrowReaderOptions::new().with_schema(schema))
        };
        let metadata =
            AssertUnwindSafe(load).catch_unwind().await.unwrap_or_else(|_| Err(broken()));
        Ok(Self { metadata: metadata.map_err(|error| unreadable(&file, error))?, file })
    }

    fn root(&self, field: usize) -> &TypePtr {
        &self.metadata.parquet_schema().root_schema().get_fields()[field]
    }

    pub fn names(&self) -> Vec<String> {
        self.metadata.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    pub fn type_of(&self, field: usize) -> SqlType {
        match self.root(field).get_basic_info().logical_type_ref() {
            Some(LogicalType::Uuid) => SqlType::Uuid,
            _ => natural_type(self.metadata.schema().field(field).data_type()),
        }
    }

    pub fn columns(&self) -> Vec<(String, SqlType)> {
        self.names()
            .into_iter()
            .enumerate()
            .map(|(field, name)| (name, self.type_of(field)))
            .collect()
    }

    pub fn require_readable(&self, field: usize) -> Result<()> {
        let schema = self.metadata.parquet_schema();
        let mut leaves =
            (0..schema.num_columns()).filter(|it| schema.get_column_root_idx(*it) == field);
        // The library would drop the months.
        if leaves.any(|leaf| schema.column(leaf).converted_type() == ConvertedType::INTERVAL) {
            let (name, url) = (self.root(field).name(), self.file.url());
            return Err(SqlError::unsupported("Parquet's INTERVAL type")
                .detail(format!("Column \"{name}\" of file \"{url}\" has it.")));
        }
        Ok(())
    }

    pub fn group_rows(&self) -> Vec<u64> {
        self.metadata
            .metadata()
            .row_groups()
            .iter()
            .map(|it| it.num_rows().unsigned_abs())
            .collect()
    }

    /// The share of the file's size that so many rows have.
    pub fn bytes_before(&self, rows: u64) -> u64 {
        let all = self.metadata.metadata().file_metadata().num_rows().unsigned_abs().max(1);
        (u128::from(self.file.meta.size) * u128::from(rows.min(all)) / u128::from(all)) as u64
    }

    /// A column's bounds within a row group, if they keep their order as values of `ty`.
    pub fn extremes(&self, group: usize, field: usize, ty: &SqlType) -> Option<(Value, Value)> {
        let (natural, schema) = (self.type_of(field), self.metadata.schema());
        let keeps_order = match ty {
            SqlType::Int2 | SqlType::Int4 | SqlType::Int8 | SqlType::Numeric(_) => {
                natural.is_integer() || matches!(natural, SqlType::Numeric(_))
            }
            SqlType::Text | SqlType::Varchar(_) => {
                schema.field(field).data_type() == &DataType::Utf8View
            }
            SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
                natural.arrow() == ty.arrow()
            }
            _ => false,
        };
        let name = schema.field(field).name();
        let converter =
            StatisticsConverter::try_new(name, schema, self.metadata.parquet_schema()).ok()?;
        let group = self.metadata.metadata().row_group(group);
        let chunk = group.column(converter.parquet_column_index()?);
        // Old writers ordered bytes as if they had signs, and INT96 never had an order.
        let is_ordered = match chunk.column_type() {
            Physical::INT96 => false,
            Physical::INT32 | Physical::INT64
                if !schema.field(field).data_type().is_unsigned_integer() =>
            {
                true
            }
            _ => !chunk.statistics()?.is_min_max_deprecated(),
        };
        if !keeps_order || !is_ordered || schema.index_of(name).ok()? != field {
            return None;
        }
        let value = |stored| {
            let (column, faults) = (Column::new(name, ty.clone()), &mut Faults::new());
            let array = convert(&stored, &natural, &column, &TextStyle::default(), faults).ok()?;
            Some(Value::from_array(&array, 0)).filter(|value| !value.is_null() && faults.is_empty())
        };
        value(converter.row_group_mins([group]).ok()?)
            .zip(value(converter.row_group_maxes([group]).ok()?))
    }

    /// Nothing is fetched until it is polled.
    pub fn batches(
        &self,
        group: usize,
        fields: &[usize],
    ) -> Result<impl Stream<Item = Result<RecordBatch>> + Send + use<>> {
        let file = self.file.clone();
        let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(
            Ranges(file.clone()),
            self.metadata.clone(),
        )
        .with_row_groups(vec![group])
        .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), fields.to_vec()))
        .with_batch_size(BATCH_ROWS)
        .build()
        .map_err(|error| unreadable(&file, error))?;
        Ok(AssertUnwindSafe(batches).catch_unwind().map(move |batch| {
            batch.unwrap_or_else(|_| Err(broken())).map_err(|error| unreadable(&file, error))
        }))
    }
}

/// The Arrow type to decode a column into, where the library's own choice costs a copy or a range.
fn as_wanted(field: &FieldRef, root: &Type) -> FieldRef {
    let plain = match field.data_type() {
        DataType::Dictionary(_, values) => values,
        other => other,
    };
    let wanted = match plain {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Decimal128(digits @ ..=18, scale)
            if root.get_physical_type() == Physical::INT64 =>
        {
            DataType::Decimal64(*digits, *scale)
        }
        // Nanoseconds end in 2262.
        DataType::Timestamp(_, zone) if root.get_physical_type() == Physical::INT96 => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(wanted))
}

/// The library panics on some damage.
fn broken() -> ParquetError {
    ParquetError::General("its contents are damaged".to_owned())
}

fn unreadable(file: &File, error: ParquetError) -> SqlError {
    if let ParquetError::External(cause) = &error
        && let Some(ours) = cause.downcast_ref::<SqlError>()
    {
        return ours.clone();
    }
    sql_error!(BadCopyFileFormat, "file \"{}\" cannot be read as Parquet: {error}", file.url())
}

struct Ranges(Arc<File>);

impl Ranges {
    fn fetch(&self, range: Range<u64>) -> BoxFuture<'static, Result<Bytes, ParquetError>> {
        let file = self.0.clone();
        Box::pin(async move {
            if range.end > file.meta.size {
                return Err(ParquetError::EOF("the file is shorter than its footer says".into()));
            }
            if range.is_empty() {
                return Ok(Bytes::new());
            }
            let bytes = file.store.read(&file.meta, range).await;
            bytes.map_err(|error| ParquetError::External(Box::new(error)))
        })
    }
}

impl AsyncFileReader for Ranges {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.fetch(range)
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        Box::pin(async move {
            let mut all = Vec::new();
            for some in ranges.chunks(REQUESTS_AT_ONCE) {
                all.extend(try_join_all(some.iter().map(|range| self.fetch(range.clone()))).await?);
            }
            Ok(all)
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let (reader, size) = (ParquetMetaDataReader::new(), self.0.meta.size);
        let reader = reader.with_prefetch_hint(Some(FOOTER_GUESS_BYTES));
        Box::pin(async move { reader.load_and_finish(self, size).await.map(Arc::new) })
    }
}
