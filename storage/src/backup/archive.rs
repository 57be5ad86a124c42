//! What a backup is made of: pieces, and one index that names them.
//!
//! A piece is named by its own checksum and never changes, so a backup adds the pieces that the
//! last one lacks, replaces the index in one step, and only then removes the pieces that are left
//! over. Cut short anywhere, it leaves a whole backup. Stored as JSON, so names are frozen.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlError, sql_error};

use super::principals::SavedLogin;
use crate::catalog::Oid;
use crate::encryption::BackupKey;
use crate::format::records;
use crate::rows::RunId;
use crate::warehouse::DatabaseInfo;

pub(super) const INDEX: &str = "backup.index";
pub(super) const PIECES: &str = "pieces";
const MAGIC: &str = "threescore-backup";
const VERSION: u32 = 1;
const CHECKSUM_BYTES: usize = 16;
const COMPRESSION_LEVEL: i32 = 1;

/// A folder outside the warehouse. Names are paths below it.
pub trait BackupPlace {
    /// For messages.
    fn url(&self, name: &str) -> String;

    /// The names and sizes of the files in a folder.
    fn list(&mut self, folder: &str) -> Result<Vec<(String, u64)>>;

    /// Hands over each file in turn. A missing one is 58P01.
    fn read(&mut self, names: &[String], take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// Replaces a file, whole or not at all. May return before it is written.
    fn write(&mut self, name: &str, bytes: Vec<u8>) -> Result<()>;

    /// Once all earlier writes are durable, replaces this file durably, whole or not at all.
    fn commit(&mut self, name: &str, bytes: Vec<u8>) -> Result<()>;

    fn remove(&mut self, names: &[String]) -> Result<()>;

    /// Fails when the work is no longer wanted.
    fn check_cancelled(&self) -> Result<()>;
}

/// How far a backup or a restore has come, in bytes.
#[derive(Default)]
pub struct Transfer {
    /// An estimate.
    pub(super) total: AtomicU64,
    pub(super) done: AtomicU64,
    pub(super) moved: AtomicU64,
}

impl Transfer {
    pub fn percent(&self) -> u64 {
        (self.done.load(Relaxed) * 100 / self.total.load(Relaxed).max(1)).min(100)
    }

    /// What has been written to the place, or read from it.
    pub fn moved_bytes(&self) -> u64 {
        self.moved.load(Relaxed)
    }
}

/// The part of the index that is never encrypted.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    /// The database's id and when it was made, which no other database on any server has.
    pub source: (Oid, Option<i64>),
    /// Microseconds since 1970.
    pub taken: i64,
    /// An encrypted database's key, under its server's.
    pub key: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Body {
    pub database: DatabaseInfo,
    pub logins: Vec<SavedLogin>,
    /// The keys and values of its RocksDB.
    pub records: Vec<Item>,
    pub rowgroups: BTreeMap<RunId, Item>,
}

/// A chunk of records, or a rowgroup file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Item {
    /// By which the next backup knows it: the checksum of the clear records, or of the manifest.
    pub fingerprint: String,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Piece {
    pub checksum: String,
    pub bytes: u64,
}

impl Piece {
    pub fn name(&self) -> String {
        format!("{PIECES}/{}", self.checksum)
    }
}

impl Body {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.records.iter().chain(self.rowgroups.values())
    }
}

/// The start of the SHA-256, in hexadecimal. Users choose the data, so it must resist collisions.
pub(super) fn checksum(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..CHECKSUM_BYTES])
}

/// Also the draft of one, `<checksum>.<anything>`, which a crash may leave in a local folder.
pub(super) fn is_piece(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    stem.len() == 2 * CHECKSUM_BYTES && stem.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn damaged_file(name: &str, cause: &str) -> SqlError {
    sql_error!(DataCorrupted, "file \"{name}\" is damaged").detail(cause)
}

/// Puts a line before the contents: what they are, the format's version, and their checksum.
pub(super) fn with_checksum(magic: &str, contents: &[u8]) -> Vec<u8> {
    [format!("{magic} {VERSION} {}\n", checksum(contents)).as_bytes(), contents].concat()
}

pub(super) fn checked<'a>(magic: &str, file: &'a [u8], name: &str) -> Result<&'a [u8]> {
    let (line, contents) = first_line(file);
    match String::from_utf8_lossy(line).split(' ').collect::<Vec<_>>()[..] {
        [found, version, _]
            if found == magic && version.parse().is_ok_and(|it: u32| it > VERSION) =>
        {
            Err(sql_error!(
                ObjectNotInPrerequisiteState,
                "file \"{name}\" has format version {version}, but this server reads {VERSION}"
            )
            .hint("Use the release of Threescore that wrote it, or a newer one."))
        }
        _ if with_checksum(magic, contents) == file => Ok(contents),
        _ => Err(damaged_file(name, "It fails its checksum.")),
    }
}

fn first_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Compresses, and with a key encrypts.
pub(super) fn pack(clear: &[u8], key: Option<&BackupKey>) -> Result<Vec<u8>> {
    let compressed = zstd::bulk::compress(clear, COMPRESSION_LEVEL)?;
    Ok(key.map(|key| key.seal(&compressed)).unwrap_or(compressed))
}

pub(super) fn unpack(packed: &[u8], key: Option<&BackupKey>) -> Option<Vec<u8>> {
    match key {
        Some(key) => zstd::decode_all(&key.unseal(packed)?[..]).ok(),
        None => zstd::decode_all(packed).ok(),
    }
}

pub(super) struct Index {
    pub header: Header,
    packed_body: Vec<u8>,
}

impl Index {
    pub fn encode(header: &Header, body: &Body, key: Option<&BackupKey>) -> Result<Vec<u8>> {
        let parts = [records::to_json(header)?, pack(&records::to_json(body)?, key)?];
        Ok(with_checksum(MAGIC, &parts.join(&b'\n')))
    }

    /// `None` if the place holds no backup.
    pub fn read(place: &mut dyn BackupPlace) -> Result<Option<Self>> {
        let (url, mut index) = (place.url(INDEX), None);
        let read = place.read(&[INDEX.into()], &mut |file| {
            let (header, body) = first_line(checked(MAGIC, file, &url)?);
            let header = records::from_json(header, "backup index")?;
            index = Some(Self { header, packed_body: body.to_vec() });
            Ok(())
        });
        match read {
            Err(error) if error.state != threescore_types::SqlState::UndefinedFile => Err(error),
            _ => Ok(index),
        }
    }

    /// `None` unless it is under this key.
    pub fn body(&self, key: Option<&BackupKey>) -> Option<Body> {
        serde_json::from_slice(&unpack(&self.packed_body, key)?).ok()
    }
}
