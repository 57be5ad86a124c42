//! Transparent data encryption.
//!
//! An encrypted database has a key, which it keeps wrapped in the server's key. Its RocksDB files
//! and its rowgroup files are encrypted whole, so turning encryption on or off, or changing the
//! key, is the same job: each file is copied into the new form and renamed over the old one.
//!
//! The new key is recorded before the first file changes and the old one is forgotten after the
//! last, and each file says which it is under. So after a crash the job is simply done again.

mod cipher;
mod copies;
mod env;
mod key_file;
mod sharing;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use threescore_types::Result;

pub use self::cipher::FileKey;
pub(crate) use self::cipher::{HEADER_BYTES, Key};
pub(crate) use self::copies::BackupKey;
use self::env::encrypted_env;
pub(crate) use self::key_file::{KeyFile, RECORD, is_encrypted};
pub(crate) use self::sharing::as_stored;
use crate::FailPoint;
use crate::format::directory::{self, file_error};
use crate::shared::{Pointer, SharedStorage, StoredFile};
use crate::store::Store;

const DRAFT_SUFFIX: &str = ".converting";
const COPY_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EncryptionChange {
    On,
    Off,
    NewKey,
}

#[derive(Clone, Default)]
pub(crate) struct Keys {
    /// What new files are written under.
    current: Option<Key>,
    /// While converting, what the other files are under.
    previous: Option<Key>,
    converting: bool,
}

/// One database's.
pub(crate) struct Encryption {
    folder: PathBuf,
    key_file: Arc<KeyFile>,
    /// Read for as long as a file is read or written, so that no conversion overlooks one.
    keys: RwLock<Keys>,
    turn: Mutex<()>,
    shared: Option<Arc<SharedStorage>>,
}

impl Keys {
    fn is_clear(&self) -> bool {
        self.current.is_none() && self.previous.is_none()
    }

    /// The key of a file, unless it is clear, and whether it is as new files would be.
    fn of(&self, header: &[u8]) -> io::Result<(Option<FileKey>, bool)> {
        let open = |key: &Option<Key>| key.as_ref()?.open_file(header);
        match (open(&self.current), open(&self.previous)) {
            (Some(key), _) => Ok((Some(key), true)),
            (None, Some(key)) => Ok((Some(key), false)),
            _ if cipher::is_encrypted(header) => {
                Err(io::Error::new(ErrorKind::InvalidData, "it is under another key"))
            }
            _ => Ok((None, self.current.is_none())),
        }
    }

    /// Writes a file durably, in the form that new files have.
    fn write(
        &self,
        path: &Path,
        mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        let (mut file, mut buffer) = (File::create(path)?, vec![0; COPY_BYTES]);
        let (header, key) = self.current.as_ref().map(Key::new_file).unzip();
        FailPoint::FileWrite.hit()?;
        header.map_or(Ok(()), |header| file.write_all(&header))?;
        let mut offset = HEADER_BYTES as u64;
        while let length @ 1.. = read(&mut buffer)? {
            key.iter().for_each(|key| key.apply(offset, &mut buffer[..length]));
            file.write_all(&buffer[..length])?;
            offset += length as u64;
        }
        FailPoint::FileSync.hit()?;
        file.sync_all()
    }

    fn convert_file(
        &self,
        path: &Path,
        draft: &Path,
        shared: Option<&SharedStorage>,
    ) -> io::Result<()> {
        let file = StoredFile::open(path, shared)?;
        let (key, false) = self.of(&file.header()?)? else { return Ok(()) };
        let (mut offset, end) =
            (if key.is_some() { HEADER_BYTES as u64 } else { 0 }, file.length()?);
        self.write(draft, |buffer| {
            let length = buffer.len().min((end - offset) as usize);
            file.read_exact_at(&mut buffer[..length], offset)?;
            key.iter().for_each(|key| key.apply(offset, &mut buffer[..length]));
            offset += length as u64;
            Ok(length)
        })?;
        FailPoint::ConvertRename.hit()?;
        fs::rename(draft, path)
    }

    fn convert_folder(
        &self,
        folder: &Path,
        names: Vec<String>,
        shared: Option<&SharedStorage>,
    ) -> Result<()> {
        for name in names {
            let path = folder.join(&name);
            let converted = match name.as_str() {
                "LOCK" => Ok(()),
                // RocksDB writes its diagnostics past the environment.
                _ if name.starts_with("LOG") || name.ends_with(DRAFT_SUFFIX) => {
                    fs::remove_file(&path)
                }
                _ => self.convert_file(&path, &folder.join(name + DRAFT_SUFFIX), shared),
            };
            match converted {
                // Its last reader has just let it go.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => other.map_err(file_error("convert", &path))?,
            }
        }
        directory::sync_folder(folder)
    }
}

impl Encryption {
    /// Finishes a conversion that a crash cut short, so the store must not be open yet.
    pub fn open(
        folder: &Path,
        key_file: &Arc<KeyFile>,
        shared: Option<Arc<SharedStorage>>,
    ) -> Result<Self> {
        let encryption = Self::load(folder, key_file, shared)?;
        if encryption.is_converting() {
            encryption.convert_store()?;
            encryption.finish()?;
        }
        Ok(encryption)
    }

    /// Changes nothing.
    pub fn load(
        folder: &Path,
        key_file: &Arc<KeyFile>,
        shared: Option<Arc<SharedStorage>>,
    ) -> Result<Self> {
        let keys = RwLock::new(key_file.load(folder)?);
        let (folder, key_file) = (folder.to_owned(), Arc::clone(key_file));
        Ok(Self { folder, key_file, keys, turn: Mutex::default(), shared })
    }

    pub fn is_converting(&self) -> bool {
        self.keys.read().converting
    }

    /// Runs `read` on what the folder records now, while no change can begin.
    pub fn with_recorded<T>(&self, read: impl FnOnce(Result<Self>) -> T) -> T {
        let _turn = self.turn.lock();
        read(Self::load(&self.folder, &self.key_file, self.shared.clone()))
    }

    /// What RocksDB must be opened in, unless it is the default.
    pub fn env(&self) -> Option<rocksdb::Env> {
        self.keys.read().current.as_ref().map(encrypted_env)
    }

    pub fn change(&self, change: EncryptionChange, store: &Store) -> Result<()> {
        let _turn = self.turn.lock();
        self.convert(store)?;
        let previous = self.keys.read().current.clone();
        let current = match (change, previous.is_some()) {
            (EncryptionChange::On, false) | (EncryptionChange::NewKey, true) => Some(Key::random()),
            (EncryptionChange::Off, true) => None,
            _ => return Ok(()),
        };
        let keys = Keys { current, previous, converting: true };
        self.key_file.save(&self.folder, &keys)?;
        *self.keys.write() = keys;
        self.convert(store)
    }

    fn convert(&self, store: &Store) -> Result<()> {
        if !self.keys.read().converting {
            return Ok(());
        }
        store.reopen(|| self.convert_store().map(|()| self.env()))?;
        self.finish()
    }

    fn convert_store(&self) -> Result<()> {
        let (keys, folder) = (self.keys.read().clone(), self.folder.join("store"));
        keys.convert_folder(&folder, directory::list(&folder)?, None)
    }

    /// Converts the rowgroups, beside the statements that use them.
    fn finish(&self) -> Result<()> {
        let folder = self.folder.join("rowgroups");
        // While the lock is held no file is half written.
        let held = self.keys.write();
        let (keys, names) = (held.clone(), directory::list(&folder)?);
        drop(held);
        keys.convert_folder(&folder, names, self.shared.as_deref())?;
        FailPoint::ConvertFinish.hit()?;
        let keys = Keys { current: keys.current, ..Keys::default() };
        self.key_file.save(&self.folder, &keys)?;
        *self.keys.write() = keys;
        Ok(())
    }

    /// Returns once the file and its name would survive a power cut.
    pub fn write_file(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        let keys = self.keys.read();
        let stored = as_stored(bytes, keys.current.as_ref());
        let Some(shared) = &self.shared else { return directory::write_durably(path, &stored) };
        let lease = shared.lease()?;
        let pointer = Pointer::store(&*shared.objects, lease.prefix, stored)?;
        directory::write_durably(path, &pointer.to_bytes())
    }

    /// A file's bytes as they are kept, in the data directory or on shared storage.
    pub fn stored(&self, path: &Path) -> io::Result<StoredFile<'_>> {
        StoredFile::open(path, self.shared.as_deref())
    }

    /// Reads at an offset in the clear file.
    pub fn read_file(&self, path: &Path, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let keys = self.keys.read();
        let file = self.stored(path)?;
        let key = if keys.is_clear() { None } else { keys.of(&file.header()?)?.0 };
        let Some(key) = key else { return file.read_exact_at(bytes, offset) };
        let offset = offset + HEADER_BYTES as u64;
        file.read_exact_at(bytes, offset).map(|()| key.apply(offset, bytes))
    }
}
