//! The server's key file, and the record in which each database keeps its own key under that one.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlError, sql_error};

use super::Keys;
use super::cipher::Key;
use crate::format::directory::{file_error, replace_privately};
use crate::format::records;

pub(crate) const RECORD: &str = "encryption";

/// One key to a line, in hexadecimal. The first is in use; the others open older copies of the data.
pub(crate) struct KeyFile {
    path: PathBuf,
    /// Held while the file or a database's record changes.
    turn: Mutex<()>,
}

/// A database's [`Keys`], wrapped and in hexadecimal.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    current: Option<String>,
    previous: Option<String>,
    converting: bool,
}

fn read_record(folder: &Path) -> Result<Record> {
    let path = folder.join(RECORD);
    match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Record::default()),
        read => serde_json::from_slice(&read.map_err(file_error("read", &path))?)
            .map_err(|_| damaged_record(folder)),
    }
}

fn damaged_record(folder: &Path) -> SqlError {
    sql_error!(DataCorrupted, "file \"{}\" is damaged", folder.join(RECORD).display())
}

/// Whether the database in this folder is encrypted, or on its way to being so.
pub(crate) fn is_encrypted(folder: &Path) -> Result<bool> {
    Ok(read_record(folder)?.current.is_some())
}

impl KeyFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, turn: Mutex::default() }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// How long ago it was written.
    pub fn age(&self) -> Option<Duration> {
        self.path
            .metadata()
            .and_then(|file| file.modified())
            .ok()
            .map(|it| it.elapsed().unwrap_or_default())
    }

    fn unusable(&self, why: impl std::fmt::Display) -> SqlError {
        sql_error!(ConfigFileError, "the key file \"{}\" {why}", self.path.display())
            .hint("Restore it from your copy, or name the right one in encryption.key_file.")
    }

    /// There is at least one.
    fn read(&self) -> Result<Vec<Key>> {
        let text = fs::read_to_string(&self.path)
            .map_err(|error| self.unusable(format_args!("cannot be read: {error}")))?;
        let key = |line| Some(Key(hex::decode(line).ok()?.try_into().ok()?));
        let keys = text.trim_start_matches('\u{feff}').split_whitespace().map(key);
        (keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty()))
            .ok_or_else(|| self.unusable("must hold keys of 64 hexadecimal digits, one to a line"))
    }

    /// Gives hexadecimal.
    pub fn seal(&self, secret: &str) -> Result<String> {
        Ok(hex::encode(self.read()?[0].seal(secret.as_bytes())))
    }

    pub fn unseal(&self, sealed: &str) -> Result<String> {
        let sealed = hex::decode(sealed).map_err(|_| records::damaged("secret"))?;
        let opened =
            self.read()?.iter().find_map(|key| String::from_utf8(key.unseal(&sealed)?).ok());
        opened.ok_or_else(|| self.unusable("does not hold the key of this credential's secret"))
    }

    pub fn load(&self, folder: &Path) -> Result<Keys> {
        let Record { current, previous, converting } = read_record(folder)?;
        let open = |wrapped: String| {
            let wrapped = hex::decode(wrapped).map_err(|_| damaged_record(folder))?;
            (self.read()?.iter().find_map(|key| key.unwrap(&wrapped))).ok_or_else(|| {
                self.unusable("does not hold the key of this encrypted database")
                    .detail(format!("Or else {}.", damaged_record(folder).message))
            })
        };
        let (current, previous) = (current.map(open).transpose()?, previous.map(open).transpose()?);
        Ok(Keys { current, previous, converting })
    }

    pub fn save(&self, folder: &Path, keys: &Keys) -> Result<()> {
        let _turn = self.turn.lock();
        self.write_record(folder, keys)
    }

    fn write_record(&self, folder: &Path, keys: &Keys) -> Result<()> {
        let wrap = |key: &Option<Key>| -> Result<_> {
            key.as_ref().map(|key| Ok(hex::encode(self.read()?[0].wrap(key)))).transpose()
        };
        let (current, previous) = (wrap(&keys.current)?, wrap(&keys.previous)?);
        let record = Record { current, previous, converting: keys.converting };
        replace_privately(&folder.join(RECORD), &records::to_json(&record)?)
    }

    /// Puts a new key first, making the file if need be, and wraps these databases' keys anew.
    /// It is durable before anything depends on it, and a key that is missing changes nothing.
    pub fn rotate(&self, folders: &[PathBuf]) -> Result<()> {
        let _turn = self.turn.lock();
        let loaded = folders.iter().map(|folder| self.load(folder)).collect::<Result<Vec<_>>>()?;
        let old = if self.exists() { self.read()? } else { Vec::new() };
        let lines = [Key::random()].into_iter().chain(old).map(|key| hex::encode(key.0) + "\n");
        replace_privately(&self.path, lines.collect::<String>().as_bytes()).map_err(|error| {
            error.hint("Set encryption.key_file to a place that the server can write to.")
        })?;
        let mut keyed = folders.iter().zip(&loaded).filter(|(_, keys)| !keys.is_clear());
        keyed.try_for_each(|(folder, keys)| self.write_record(folder, keys))
    }
}
