//! The shape of a result, and the encoding of its rows and of parameters.

use arrow::array::{Array, RecordBatch};
use arrow::buffer::NullBuffer;
use bytes::BufMut;
use threescore_types::{
    BinaryWriter, Result, SqlType, TextStyle, TextWriter, Value, parse_binary, parse_text,
};

use crate::Encoding;
use crate::inbound::utf8;

/// A column of a result, or of a COPY.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub ty: SqlType,
    /// The modifier that the client is told.
    pub typmod: i32,
    /// The table's OID and the column's number there, or zeros if the values are computed.
    pub origin: (u32, i16),
}

impl Column {
    pub fn new(name: impl Into<String>, ty: SqlType) -> Self {
        Self { name: name.into(), typmod: ty.typmod(), ty, origin: (0, 0) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

impl Format {
    /// Reads a parameter.
    pub fn parse(self, bytes: &[u8], ty: &SqlType, style: &TextStyle) -> Result<Value> {
        match self {
            Self::Text => parse_text(utf8(bytes)?, ty, style),
            Self::Binary => parse_binary(bytes, ty),
        }
    }
}

/// The formats of some values: none for all text, one for all alike, or one each.
#[derive(Debug, Clone, Default)]
pub struct Formats(pub(crate) Vec<Format>);

impl Formats {
    pub fn all(format: Format) -> Self {
        Self(vec![format])
    }

    pub fn of(&self, index: usize) -> Format {
        self.0.get(index).or(self.0.first()).copied().unwrap_or(Format::Text)
    }

    /// How many formats there are, if that is wrong for so many values.
    pub fn mismatch(&self, values: usize) -> Option<usize> {
        Some(self.0.len()).filter(|count| *count > 1 && *count != values)
    }
}

enum ValueWriter {
    Text(TextWriter),
    Binary(BinaryWriter),
}

pub(crate) struct ColumnWriter {
    nulls: Option<NullBuffer>,
    values: ValueWriter,
    /// UTF-8 for a binary value, which is left as it is.
    encoding: Encoding,
}

impl ColumnWriter {
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            ValueWriter::Text(writer) => writer.write(row, out),
            ValueWriter::Binary(writer) => writer.write(row, out),
        }
    }
}

pub(crate) fn column_writers(
    batch: &RecordBatch,
    columns: &[Column],
    formats: &Formats,
    style: &TextStyle,
    encoding: Encoding,
) -> Result<Vec<ColumnWriter>> {
    let mut writers = Vec::with_capacity(columns.len());
    for (index, (array, Column { ty, .. })) in batch.columns().iter().zip(columns).enumerate() {
        let (values, encoding) = match formats.of(index) {
            Format::Text => (ValueWriter::Text(TextWriter::new(array, ty, style)), encoding),
            Format::Binary => {
                encoding.admit_binary(ty)?;
                (ValueWriter::Binary(BinaryWriter::new(array, ty, style)), Encoding::Utf8)
            }
        };
        writers.push(ColumnWriter { nulls: array.logical_nulls(), values, encoding });
    }
    Ok(writers)
}

/// A count, then each value behind its length: the body of a DataRow, and a row of binary COPY.
#[inline]
pub(crate) fn write_counted_row(
    writers: &[ColumnWriter],
    row: usize,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.put_u16(writers.len() as u16);
    for writer in writers {
        out.extend_from_slice(&(-1i32).to_be_bytes());
        if !writer.is_null(row) {
            let start = out.len();
            writer.write(row, out);
            writer.encoding.encode_tail(out, start)?;
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }
    Ok(())
}
