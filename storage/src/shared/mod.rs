//! Rowgroup files on storage that the compute nodes share.
//!
//! Such a file is an object under a name that is never used again. In its place in the data directory
//! stands a small *pointer*, which is linked and removed just as the file would be. So commit,
//! recovery, restore points and clones need not know, and [`sweep`] removes what nothing points to.

mod cache;
mod claim;
mod depot;
mod pointer;
mod sweep;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use threescore_types::Result;

pub use depot::Depot;
pub(crate) use depot::SharedFile;
pub(crate) use pointer::{Pointer, StoredFile};

use self::claim::Claim;

/// A folder of objects. Names are relative to it, and calls block.
pub trait Objects: std::fmt::Debug + Send + Sync {
    fn url(&self, name: &str) -> String;

    fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes>;

    /// Returns once the object is durable.
    fn write(&self, name: &str, bytes: Vec<u8>) -> Result<()>;

    /// The last parts of the names in a folder.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    fn remove(&self, name: &str) -> Result<()>;
}

/// The control node's side.
pub(crate) struct SharedStorage {
    pub objects: Arc<dyn Objects>,
    root: PathBuf,
    claim: Mutex<Claim>,
    leases: Mutex<HashSet<u64>>,
}

/// What the names of some new objects begin with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Prefix {
    owner: u64,
    lease: u64,
}

/// While it lasts, objects with its prefix are not swept, although nothing points to them yet.
pub(crate) struct Lease {
    storage: Arc<SharedStorage>,
    pub prefix: Prefix,
}

impl SharedStorage {
    pub fn open(root: &Path, objects: Arc<dyn Objects>) -> Result<Arc<Self>> {
        let claim = Mutex::new(Claim::recorded(root)?);
        Ok(Arc::new(Self { objects, root: root.to_owned(), claim, leases: Mutex::default() }))
    }

    pub fn lease(self: &Arc<Self>) -> Result<Lease> {
        let mut claim = self.claim.lock();
        if !claim.is_made() {
            claim.renew(&self.root, &*self.objects)?;
        }
        let prefix = Prefix { owner: claim.owner, lease: rand::random() };
        self.leases.lock().insert(prefix.lease);
        Ok(Lease { storage: Arc::clone(self), prefix })
    }

    /// Whether the file is in this data directory's own folder.
    pub fn owns(&self, pointer: &Pointer) -> bool {
        self.claim.lock().owner == pointer.prefix.owner
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.storage.leases.lock().remove(&self.prefix.lease);
    }
}
