//! Parquet that other tools read. A type that Parquet lacks is written as its text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewBuilder};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use threescore_types::{Result, SqlError, SqlType, TextStyle, TextWriter};

use super::{Encoder, RUN_ROWS};
use crate::{Codec, Column};

const ROW_GROUP_BYTES_MAX: usize = 64 << 20;

pub(super) struct ParquetEncoder {
    columns: Arc<[Column]>,
    schema: SchemaRef,
    writer: ArrowWriter<Vec<u8>>,
}

fn stored_type(ty: &SqlType) -> DataType {
    use SqlType::*;
    match ty.plain() {
        Numeric(Some(it)) => DataType::Decimal128(it.precision, it.scale as i8),
        TimestampTz(_) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Bool | Int2 | Int4 | Int8 | Float4 | Float8 | Numeric(None) | Bytea | Date | Time(_)
        | Timestamp(_) => ty.arrow(),
        _ => DataType::Utf8View,
    }
}

impl ParquetEncoder {
    pub fn new(codec: Codec, columns: &Arc<[Column]>) -> Result<Self> {
        let fields = columns.iter().map(|it| Field::new(&it.name, stored_type(&it.ty), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(RUN_ROWS))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES_MAX))
            .set_compression(match codec {
                Codec::None => Compression::UNCOMPRESSED,
                Codec::Gzip => Compression::GZIP(Default::default()),
                Codec::Snappy => Compression::SNAPPY,
            });
        // Older readers do not know Arrow's view types.
        let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
        let options = options.with_properties(properties.build());
        let writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options);
        Ok(Self { columns: columns.clone(), schema, writer: writer.map_err(SqlError::internal)? })
    }
}

fn stored(array: &ArrayRef, ty: &SqlType, to: &DataType) -> Result<ArrayRef> {
    Ok(match to {
        _ if array.data_type() == to => array.clone(),
        DataType::Timestamp(..) => Arc::new(
            array.as_primitive::<TimestampMicrosecondType>().clone().with_data_type(to.clone()),
        ),
        DataType::Utf8View => {
            let writer = TextWriter::new(array, ty, &TextStyle::default());
            let (mut texts, mut text) = (StringViewBuilder::with_capacity(array.len()), Vec::new());
            for row in 0..array.len() {
                text.clear();
                let is_valid = array.is_valid(row);
                is_valid.then(|| writer.write(row, &mut text));
                texts.append_option(is_valid.then(|| String::from_utf8_lossy(&text)));
            }
            Arc::new(texts.finish())
        }
        _ => cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })?,
    })
}

impl Encoder for ParquetEncoder {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let columns = itertools::izip!(batch.columns(), &*self.columns, self.schema.fields());
        let arrays =
            columns.map(|(array, column, field)| stored(array, &column.ty, field.data_type()));
        let batch = RecordBatch::try_new(self.schema.clone(), arrays.collect::<Result<_>>()?)?;
        self.writer.write(&batch).map_err(SqlError::internal)?;
        Ok(std::mem::take(self.writer.inner_mut()))
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        self.writer.into_inner().map_err(SqlError::internal)
    }
}
