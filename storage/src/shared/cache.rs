//! A compute node's local copies of columns. Each is encrypted under a key that exists only in memory,
//! as its database may be encrypted later.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use moka::policy::EvictionPolicy;
use threescore_types::Result;

use crate::encryption::{HEADER_BYTES, Key, as_stored};
use crate::format::directory::{self, file_error};

/// What a file takes on disk is a multiple of this, and weights are counted in it.
const BLOCK_BYTES: u64 = 4096;

/// An object's lease and id, and an offset in it.
pub(super) type Place = (u64, u64, u64);

pub(super) struct DiskCache {
    folder: PathBuf,
    copies: moka::sync::Cache<Place, Arc<Copy>>,
    next_name: AtomicU64,
    key: Key,
    _lock: File,
}

struct Copy {
    path: PathBuf,
    blocks: u32,
}

impl DiskCache {
    /// It starts empty.
    pub fn open(root: &Path, bytes_max: u64) -> Result<Self> {
        let folder = root.join("columns");
        let lock = directory::lock_folder(root, "cache directory")?;
        match fs::remove_dir_all(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            other => other.map_err(file_error("empty", &folder))?,
        }
        fs::create_dir(&folder).map_err(file_error("create", &folder))?;
        let copies = moka::sync::Cache::builder()
            .max_capacity(bytes_max / BLOCK_BYTES)
            .weigher(|_, copy: &Arc<Copy>| copy.blocks)
            .eviction_policy(EvictionPolicy::lru())
            // Evicted values are freed late, and the space is wanted now.
            .eviction_listener(|_, copy: Arc<Copy>, _| drop(fs::remove_file(&copy.path)));
        Ok(Self {
            folder,
            copies: copies.build(),
            next_name: AtomicU64::new(0),
            key: Key::random(),
            _lock: lock,
        })
    }

    /// The caller checks the bytes.
    pub fn get(&self, place: Place) -> Option<Vec<u8>> {
        let copy = self.copies.get(&place)?;
        let mut bytes = fs::read(&copy.path).ok()?;
        let (header, contents) = bytes.split_at_mut_checked(HEADER_BYTES)?;
        self.key.open_file(header)?.apply(HEADER_BYTES as u64, contents);
        Some(bytes.split_off(HEADER_BYTES))
    }

    /// A disk that is full or broken only makes the next read slower.
    pub fn put(&self, place: Place, bytes: Vec<u8>) {
        let bytes = as_stored(bytes, Some(&self.key));
        let path = self.folder.join(self.next_name.fetch_add(1, Relaxed).to_string());
        if let Err(error) = fs::write(&path, &bytes) {
            tracing::debug!(%error, "could not cache a column");
            return drop(fs::remove_file(&path));
        }
        let blocks = (bytes.len() as u64).div_ceil(BLOCK_BYTES) as u32;
        self.copies.insert(place, Arc::new(Copy { path, blocks }));
        self.copies.run_pending_tasks();
    }
}
