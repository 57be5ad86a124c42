//! Decodes a Parquet file's footer, or one column, from just those bytes. Errors are the cause, in words.

use std::fmt::Display;

use arrow::array::ArrayRef;
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use threescore_types::{SqlError, sql_error};
use xxhash_rust::xxh3::xxh3_64;

use crate::format::records::Extent;

/// Checked bytes of a file, addressed as in the whole file.
pub(crate) struct Window {
    offset: u64,
    bytes: Bytes,
}

pub(crate) fn damaged_file(name: impl Display, cause: impl Display) -> SqlError {
    sql_error!(DataCorrupted, "rowgroup file \"{name}\" is damaged")
        .detail(cause.to_string())
        .hint("Restore the file from a backup, or truncate the table and load it again.")
}

impl Window {
    pub fn checked(extent: Extent, bytes: Vec<u8>) -> Result<Self, String> {
        let Extent { offset, length, checksum } = extent;
        if xxh3_64(&bytes) != checksum {
            return Err(format!("The {length} bytes at offset {offset} fail their checksum."));
        }
        Ok(Self { offset, bytes: bytes.into() })
    }

    pub fn footer(self) -> Result<ArrowReaderMetadata, String> {
        ArrowReaderMetadata::load(&self, Default::default()).map_err(|error| error.to_string())
    }

    pub fn column(
        self,
        footer: &ArrowReaderMetadata,
        group: usize,
        column: usize,
        rows: usize,
    ) -> Result<ArrayRef, String> {
        let mut batches = ParquetRecordBatchReaderBuilder::new_with_metadata(self, footer.clone())
            .with_row_groups(vec![group])
            .with_projection(ProjectionMask::leaves(footer.parquet_schema(), [column]))
            .with_batch_size(rows)
            .build()
            .map_err(|error| error.to_string())?;
        match batches.next().transpose().map_err(|error| error.to_string())? {
            Some(batch) if batch.num_rows() == rows => Ok(batch.column(0).clone()),
            _ => Err("A column has fewer rows than were written.".to_owned()),
        }
    }

    fn tail(&self, start: u64, length_min: usize) -> Result<Bytes, ParquetError> {
        match start.checked_sub(self.offset).map(|start| start as usize) {
            Some(start) if start + length_min <= self.bytes.len() => Ok(self.bytes.slice(start..)),
            _ => Err(ParquetError::EOF("a page lies outside its column".into())),
        }
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.tail(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.tail(start, length)?.slice(..length))
    }
}
