//! A compute node's way to rowgroups: its memory, then its disk, then shared storage.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use serde::{Deserialize, Serialize};
use threescore_resources::cpu;
use threescore_types::{Result, SqlError, SqlType, sql_error};

use super::cache::DiskCache;
use super::claim::claim_name;
use super::{Objects, Pointer};
use crate::encryption::{HEADER_BYTES, Key};
use crate::format::records::Extent;
use crate::rows::{SegmentCache, Window, physical};
use crate::segment::Segment;

/// Footers take this part of the memory that segments do.
const FOOTER_SHARE: u64 = 16;

pub struct Depot {
    pub(crate) objects: Arc<dyn Objects>,
    pub(crate) segments: SegmentCache,
    footers: moka::sync::Cache<(u64, u64), ArrowReaderMetadata>,
    disk: DiskCache,
    /// The file that must be read before it is trusted again, after shared storage has failed it.
    unread: Mutex<Option<String>>,
}

/// All that a node needs to read a file, but for the places of its columns.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SharedFile {
    pub pointer: Pointer,
    pub key: Option<Key>,
    pub footer: Extent,
}

impl Depot {
    pub fn open(
        objects: Arc<dyn Objects>,
        memory_bytes: u64,
        cache_folder: &Path,
        disk_bytes: u64,
    ) -> Result<Arc<Self>> {
        let footers = moka::sync::Cache::builder()
            .max_capacity(memory_bytes / FOOTER_SHARE)
            .weigher(|_, footer: &ArrowReaderMetadata| footer.metadata().memory_size() as u32);
        Ok(Arc::new(Self {
            objects,
            segments: SegmentCache::new(memory_bytes - memory_bytes / FOOTER_SHARE),
            footers: footers.build(),
            disk: DiskCache::open(cache_folder, disk_bytes)?,
            unread: Mutex::default(),
        }))
    }

    /// Fails while shared storage is known to be out of reach.
    pub fn check(&self) -> Result<()> {
        let Some(name) = self.unread.lock().clone() else { return Ok(()) };
        self.objects.read(&name, 0..1).map_err(|error| {
            sql_error!(SystemError, "a compute node cannot read shared storage: {error}")
        })?;
        *self.unread.lock() = None;
        Ok(())
    }

    /// If not even the folder's claim can be read, the fault is this node's and not the file's.
    fn blame(&self, file: &SharedFile, error: SqlError) -> SqlError {
        *self.unread.lock() = Some(claim_name(file.pointer.prefix.owner));
        self.check().err().unwrap_or(error)
    }

    pub fn drop_clean_buffers(&self) {
        self.segments.clear();
    }

    pub(crate) fn segment(
        &self,
        file: &SharedFile,
        (group, rows): (usize, usize),
        (column, extent): (usize, Extent),
        ty: &SqlType,
    ) -> Result<Arc<Segment>> {
        let (lease, id) = (file.pointer.prefix.lease, file.pointer.id);
        self.segments.get_or_load((lease, id as usize, group << 16 | column), || {
            let damaged = |cause| self.damaged(file, cause);
            let footer = || self.read(file, file.footer)?.footer().map_err(damaged);
            let footer = self.footers.try_get_with((lease, id), footer);
            let footer = footer.map_err(Arc::unwrap_or_clone)?;
            let array = self.read(file, extent)?.column(&footer, group, column, rows);
            Ok(Segment::encode(&physical::unwrap(array.map_err(damaged)?, ty)?))
        })
    }

    fn read(&self, file: &SharedFile, extent: Extent) -> Result<Window> {
        let key = file.key.as_ref().and_then(|key| key.open_file(&file.pointer.header));
        let offset = extent.offset + if key.is_some() { HEADER_BYTES as u64 } else { 0 };
        let checked = |mut bytes: Vec<u8>| {
            key.iter().for_each(|key| key.apply(offset, &mut bytes));
            Window::checked(extent, bytes)
        };
        let place = (file.pointer.prefix.lease, file.pointer.id, offset);
        if let Some(Ok(window)) = self.disk.get(place).map(checked) {
            return Ok(window);
        }
        cpu::step_aside();
        let stored = self.objects.read(&file.pointer.name(), offset..offset + extent.length);
        let stored = stored.map_err(|error| self.blame(file, error))?;
        let window = checked(stored.to_vec()).map_err(|cause| self.damaged(file, cause))?;
        self.disk.put(place, stored.into());
        Ok(window)
    }

    fn damaged(&self, file: &SharedFile, cause: String) -> SqlError {
        crate::rows::damaged_file(self.objects.url(&file.pointer.name()), cause)
    }
}
