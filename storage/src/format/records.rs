//! The keys and values in a database's RocksDB.
//!
//! Numbers in keys are big-endian, so that keys sort as they do. All that belongs to a partition
//! lies in one range of keys, and goes with one range deletion.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlError, Value, sql_error};

use super::value;
use crate::catalog::{FieldId, Oid, PartitionId};
use crate::rows::{IndexedFields, Layout, RowId, RunId, Summary};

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
    /// Only in `master`.
    ServerRecords = b'v',
    /// By the id of their set.
    Pages = b'r',
    Sequences = b's',
    /// By table and name.
    Statistics = b'h',
    Times = b't',
    /// One for each of RocksDB's logs, numbered from 1.
    Generations = b'w',
    /// By the id of their pages.
    Indexes = b'x',
}

/// The byte after a partition's id.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Part {
    DeltaRows = b'd',
    Files = b'f',
    Deletions = b'g',
}

impl Space {
    pub fn prefix(self) -> Vec<u8> {
        vec![self as u8]
    }

    pub fn key(self, id: Oid) -> Vec<u8> {
        [&[self as u8][..], &id.to_be_bytes()].concat()
    }

    pub fn wide_key(self, id: u64) -> Vec<u8> {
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
    Space::Partitions.wide_key(partition)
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

/// What the database knows of a stored run without reading it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub size_bytes: u64,
    /// `None` when the rows are in pages, not in a Parquet file.
    pub footer: Option<Extent>,
    /// The field of each Parquet column.
    pub fields: Vec<FieldId>,
    pub groups: Vec<GroupManifest>,
    pub summary: Summary,
    pub origin: Origin,
}

impl Manifest {
    /// Whether its parts agree with each other.
    pub fn is_consistent(&self) -> bool {
        let is_whole =
            |it: &GroupManifest| it.layout.is_consistent() && it.columns.len() == self.fields.len();
        let rows = || self.groups.iter().map(|it| it.layout.rows() as u64).sum::<u64>();
        self.fields.is_sorted() && self.groups.iter().all(is_whole) && rows() == self.summary.rows
    }
}

/// How a run came to be.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub cause: Cause,
    /// Whether more rows were coming, and did not fit in memory.
    pub is_cut: bool,
    /// Microseconds since 1970.
    pub created: i64,
    /// What its rows took as arrays.
    pub memory_bytes: u64,
}

/// What wrote a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Load,
    /// REBUILD, or a change of the table's design.
    Build,
    /// The tuple mover, from a deltastore.
    Mover,
    /// The tuple mover, from other runs.
    Merge,
    Reorganize,
    /// REORGANIZE, from a deltastore that was still open.
    Forced,
}

/// One complete index of one run.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct IndexRecord {
    pub run: RunId,
    pub on: IndexedFields,
    pub entries: u64,
    pub size_bytes: u64,
    /// The least and the greatest key.
    pub first: Vec<u8>,
    pub last: Vec<u8>,
}

/// One Parquet row group.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct GroupManifest {
    pub layout: Layout,
    pub columns: Vec<(Extent, Option<Bounds>)>,
}

/// Some bytes of a file, and their XXH3.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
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

/// For records of a fixed shape. One can grow only by a second record after it, which `from_binary`
/// ignores, and an enum only by variants at its end.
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
