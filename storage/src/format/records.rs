//! The keys and values in a database's RocksDB.
//!
//! Numbers in keys are big-endian, so that keys sort as they do. All that belongs to a partition
//! lies in one range of keys, and goes with one range deletion.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlError, Value, sql_error};

use super::value;
use crate::catalog::{FieldId, Oid, PartitionId};
use crate::rows::{Layout, RowId, RunId, Summary};

/// The first byte of a key.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Space {
    /// Only in `master`.
    Databases = b'b',
    Catalog = b'c',
    /// Only in `master`.
    Logins = b'l',
    Counters = b'n',
    Partitions = b'p',
    Sequences = b's',
}

/// The byte after a partition's id.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Part {
    DeltaRows = b'd',
    Files = b'f',
    Deletions = b'g',
    KeyIndexes = b'k',
}

impl Space {
    pub fn prefix(self) -> Vec<u8> {
        vec![self as u8]
    }

    pub fn key(self, id: Oid) -> Vec<u8> {
        [&[self as u8][..], &id.to_be_bytes()].concat()
    }
}

impl Part {
    pub fn prefix(self, partition: PartitionId) -> Vec<u8> {
        self.key(partition, &[], &[])
    }

    fn key(self, partition: PartitionId, first: &[u8], second: &[u8]) -> Vec<u8> {
        [&[Space::Partitions as u8][..], &partition.to_be_bytes(), &[self as u8], first, second]
            .concat()
    }
}

pub(crate) fn partition_prefix(partition: PartitionId) -> Vec<u8> {
    [&[Space::Partitions as u8][..], &partition.to_be_bytes()].concat()
}

pub(crate) fn delta_key(partition: PartitionId, distribution: usize, row: RowId) -> Vec<u8> {
    Part::DeltaRows.key(partition, &[distribution as u8], &row.to_be_bytes())
}

pub(crate) fn file_key(partition: PartitionId, run: RunId) -> Vec<u8> {
    Part::Files.key(partition, &run.to_be_bytes(), &[])
}

pub(crate) fn deletions_key(partition: PartitionId, run: RunId, group: usize) -> Vec<u8> {
    Part::Deletions.key(partition, &run.to_be_bytes(), &(group as u32).to_be_bytes())
}

pub(crate) fn index_prefix(partition: PartitionId, index: Oid) -> Vec<u8> {
    Part::KeyIndexes.key(partition, &index.to_be_bytes(), &[])
}

/// What the database knows of a Parquet file without opening it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub size_bytes: u64,
    pub footer: Extent,
    /// The field of each Parquet column.
    pub fields: Vec<FieldId>,
    pub groups: Vec<GroupManifest>,
    pub summary: Summary,
}

/// One Parquet row group.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GroupManifest {
    pub layout: Layout,
    pub columns: Vec<(Extent, Option<Bounds>)>,
}

/// Some bytes of a file, and their XXH3.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub offset: u64,
    pub length: u64,
    pub checksum: u64,
}

/// The least and the greatest of some values, NULL aside.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Bounds {
    #[serde(with = "value")]
    pub min: Value,
    #[serde(with = "value")]
    pub max: Value,
}

/// For records of a fixed shape.
pub(crate) fn to_binary(record: &impl Serialize) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(record, bincode::config::standard()).map_err(SqlError::internal)
}

pub(crate) fn from_binary<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let decoded = bincode::serde::decode_from_slice(bytes, bincode::config::standard());
    decoded.map(|(record, _)| record).map_err(|error| damaged(what).detail(error.to_string()))
}

/// For records that grow fields.
pub(crate) fn to_json(record: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(record).map_err(SqlError::internal)
}

pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| damaged(what).detail(error.to_string()))
}

pub(crate) fn damaged(what: &str) -> SqlError {
    sql_error!(DataCorrupted, "a stored {what} cannot be read")
}

/// A deltastore row is its fields, each an id and a value.
pub(crate) fn put_delta_field(field: FieldId, value: &Value, out: &mut Vec<u8>) {
    out.extend_from_slice(&field.to_le_bytes());
    value::encode(value, out);
}

pub(crate) fn take_delta_field(input: &mut &[u8]) -> Option<(FieldId, Value)> {
    Some((FieldId::from_le_bytes(value::take(input)?), value::decode(input)?))
}

/// An index entry's value is a list of row ids.
pub(crate) fn encode_row_ids(ids: impl IntoIterator<Item = RowId>) -> Vec<u8> {
    ids.into_iter().flat_map(RowId::to_le_bytes).collect()
}

pub(crate) fn decode_row_ids(bytes: &[u8]) -> impl Iterator<Item = RowId> {
    bytes.as_chunks().0.iter().map(|id| RowId::from_le_bytes(*id))
}
