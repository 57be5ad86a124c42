//! Stored runs, in Parquet files or in pages: their lifetime, and reading a column through the segment cache.
//!
//! Every version that has rows in a file holds it by an `Arc`. When the last one lets go, and the
//! latest commit no longer names the file, it is removed. No byte is decoded before its checksum,
//! which is in the manifest, has been checked.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use threescore_types::{Result, SqlError, SqlType};

use super::index::Indexes;
use super::{PageSet, RunId, Window, damaged_file, heap, physical};
use crate::FailPoint;
use crate::catalog::Field;
use crate::encryption::Encryption;
use crate::format::directory::{self, file_error};
use crate::format::records::{self, Extent, Manifest};
use crate::segment::Segment;
use crate::shared::{Pointer, SharedFile};
use crate::store::{Counter, Store};

/// Decoded columns of all databases, bounded in bytes. The key is a file's serial number, a row
/// group and a column.
#[derive(Clone)]
pub(crate) struct SegmentCache(moka::sync::Cache<(u64, usize, usize), Arc<Segment>>);

impl SegmentCache {
    pub fn new(bytes: u64) -> Self {
        let weigh = |_: &_, it: &Arc<Segment>| u32::try_from(it.size_bytes()).unwrap_or(u32::MAX);
        Self(moka::sync::Cache::builder().max_capacity(bytes).weigher(weigh).build())
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.0.policy().max_capacity().unwrap_or(u64::MAX)
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.run_pending_tasks();
        self.0.weighted_size()
    }

    pub fn get_or_load(
        &self,
        key: (u64, usize, usize),
        load: impl FnOnce() -> Result<Segment>,
    ) -> Result<Arc<Segment>> {
        let mut was_absent = false;
        let segment = self.0.try_get_with(key, || {
            was_absent = true;
            threescore_resources::heap::unowned(load).map(Arc::new)
        });
        // Left to itself, it evicts only after many more loads.
        if was_absent {
            self.0.run_pending_tasks();
        }
        segment.map_err(Arc::unwrap_or_clone)
    }

    pub fn clear(&self) {
        self.0.invalidate_all();
    }
}

const RUN_COUNTER: u32 = 1;

pub(super) fn new_serial() -> u64 {
    static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
    NEXT_SERIAL.fetch_add(1, Ordering::Relaxed)
}

/// Where one database's stored runs are: a folder of files, and pages in its RocksDB.
#[derive(Clone)]
pub(crate) struct Files {
    pub folder: PathBuf,
    pub store: Arc<Store>,
    pub cache: SegmentCache,
    pub encryption: Arc<Encryption>,
    ids: Arc<Counter>,
    serial: u64,
}

impl Files {
    pub fn new(
        folder: PathBuf,
        store: &Arc<Store>,
        cache: &SegmentCache,
        encryption: Encryption,
    ) -> Result<Self> {
        let encryption = Arc::new(encryption);
        let ids = Arc::new(Counter::open(store, RUN_COUNTER, 1)?);
        Ok(Self {
            folder,
            store: store.clone(),
            cache: cache.clone(),
            encryption,
            ids,
            serial: new_serial(),
        })
    }

    /// What `new_id` would give.
    pub fn next_id(&self) -> u64 {
        self.ids.peek()
    }

    /// For a run, a set of pages or a partition.
    pub fn new_id(&self) -> Result<u64> {
        self.ids.next(&self.store)
    }

    /// Keeps in the cache something that is computed from a set of pages.
    pub(super) fn derived(
        &self,
        pages: u64,
        compute: impl FnOnce() -> Result<Segment>,
    ) -> Result<Arc<Segment>> {
        self.cache.get_or_load((self.serial, pages as usize, 0), compute)
    }

    /// A run that a commit has named.
    pub fn open(&self, run: RunId, manifest: Manifest) -> Arc<RowgroupFile> {
        let pages = manifest.footer.is_none().then(|| PageSet::new(run, &self.store));
        self.assemble(run, manifest, pages, true)
    }

    pub(super) fn assemble(
        &self,
        run: RunId,
        manifest: Manifest,
        pages: Option<PageSet>,
        named: bool,
    ) -> Arc<RowgroupFile> {
        let file = Arc::new(RowgroupFile {
            run,
            manifest,
            pages,
            indexes: Indexes::default(),
            path: self.folder.join(format!("{run}.parquet")),
            serial: new_serial(),
            named: AtomicBool::new(named),
            footer: OnceLock::new(),
            cache: self.cache.clone(),
            encryption: Arc::clone(&self.encryption),
        });
        file.set_named(named);
        file
    }

    pub(super) fn create(
        &self,
        run: RunId,
        manifest: Manifest,
        bytes: Vec<u8>,
    ) -> Result<Arc<RowgroupFile>> {
        let file = self.assemble(run, manifest, None, false);
        self.encryption.write_file(&file.path, bytes)?;
        Ok(file)
    }

    /// As `create`, for a file that a compute node has written.
    pub fn adopt(&self, manifest: Manifest, pointer: &Pointer) -> Result<Arc<RowgroupFile>> {
        let file = self.assemble(self.new_id()?, manifest, None, false);
        self.encryption.adopt_file(&file.path, pointer)?;
        Ok(file)
    }

    /// Removes what a crash left behind.
    pub fn sweep(&self, named: &HashSet<RunId>) -> Result<()> {
        for name in directory::list(&self.folder)? {
            let run = name.strip_suffix(".parquet").and_then(|run| run.parse().ok());
            if run.is_some_and(|run| !named.contains(&run)) {
                let path = self.folder.join(name);
                fs::remove_file(&path).map_err(file_error("remove", &path))?;
            }
        }
        Ok(())
    }
}

pub(crate) struct RowgroupFile {
    pub run: RunId,
    pub manifest: Manifest,
    /// The rows of a heap or clustered index, which has no file.
    pub pages: Option<PageSet>,
    pub indexes: Indexes,
    path: PathBuf,
    /// Unlike the run, unique over all databases.
    pub serial: u64,
    named: AtomicBool,
    footer: OnceLock<ArrowReaderMetadata>,
    cache: SegmentCache,
    encryption: Arc<Encryption>,
}

impl RowgroupFile {
    /// Says whether the file must outlive its last reader.
    pub fn set_named(&self, named: bool) {
        self.named.store(named, Ordering::Release);
        self.pages.iter().for_each(|pages| pages.set_named(named));
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads all of a Parquet file that has a checksum.
    pub fn verify_extents(&self) -> Result<()> {
        let columns = self.manifest.groups.iter().flat_map(|group| &group.columns);
        columns
            .map(|it| it.0)
            .chain(self.manifest.footer)
            .try_for_each(|it| self.read(it).map(drop))
    }

    /// `None` if the rows are older than the field.
    pub fn column_of(&self, field: &Field) -> Option<usize> {
        self.manifest.fields.binary_search(&field.id).ok()
    }

    pub fn is_cached(&self, group: usize, column: usize) -> bool {
        self.cache.0.contains_key(&(self.serial, group, column))
    }

    pub fn segment(&self, group: usize, column: usize, ty: &SqlType) -> Result<Arc<Segment>> {
        let decode = || {
            let array = match &self.pages {
                None => physical::unwrap(self.read_column(group, column)?, ty)?,
                Some(pages) => {
                    let rows = |group: usize| self.manifest.groups[group].layout.rows();
                    let first = (0..group).map(rows).sum();
                    heap::read_column(pages, first..first + rows(group), column, ty)?
                }
            };
            Ok(Segment::encode(&array))
        };
        self.cache.get_or_load((self.serial, group, column), decode)
    }

    /// Checks the checksum of every column, also of those that have been dropped.
    pub fn verify_checksums(&self, group: usize) -> Result<()> {
        let columns = self.manifest.groups[group].columns.iter().filter(|_| self.pages.is_none());
        columns.map(|(extent, _)| self.read(*extent)).try_for_each(|read| read.map(drop))
    }

    /// Its file, or for pages the store, as an error names it.
    pub fn place(&self) -> String {
        match self.pages {
            None => format!("rowgroup file \"{}\"", self.path.display()),
            Some(_) => format!("run {} of the store", self.run),
        }
    }

    /// Its bytes as they are stored, in parts: for an encrypted database, a header and ciphertext.
    pub fn stored(&self, part_bytes: usize) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        let file = self.encryption.stored(&self.path).map_err(file_error("read", &self.path))?;
        let length = file.length().map_err(file_error("read", &self.path))? as usize;
        Ok((0..length).step_by(part_bytes).map(move |offset| {
            let mut bytes = vec![0; part_bytes.min(length - offset)];
            file.read_exact_at(&mut bytes, offset as u64)
                .map_err(file_error("read", &self.path))?;
            Ok(bytes)
        }))
    }

    /// `None` unless it is on shared storage.
    pub fn shared(&self) -> Result<Option<SharedFile>> {
        let Some(footer) = self.manifest.footer else { return Ok(None) };
        let located = self.encryption.locate(&self.path).map_err(file_error("read", &self.path))?;
        Ok(located.map(|(pointer, key)| SharedFile { pointer, key, footer }))
    }

    /// Moves it to shared storage, unless it is there.
    pub fn share(&self) -> Result<()> {
        if self.pages.is_some() { Ok(()) } else { self.encryption.share_file(&self.path) }
    }

    fn read_column(&self, group: usize, column: usize) -> Result<ArrayRef> {
        let (footer, manifest) = (self.footer()?, &self.manifest.groups[group]);
        let bytes = self.read(manifest.columns[column].0)?;
        bytes.column(footer, group, column, manifest.layout.rows()).map_err(|it| self.damaged(it))
    }

    fn footer(&self) -> Result<&ArrowReaderMetadata> {
        if let Some(footer) = self.footer.get() {
            return Ok(footer);
        }
        let extent = self.manifest.footer.ok_or_else(|| records::damaged("rowgroup manifest"))?;
        let footer = self.read(extent)?.footer().map_err(|error| self.damaged(error))?;
        Ok(self.footer.get_or_init(|| footer))
    }

    fn read(&self, extent: Extent) -> Result<Window> {
        let mut bytes = vec![0; extent.length as usize];
        match self.encryption.read_file(&self.path, extent.offset, &mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                return Err(self.damaged("The file is shorter than it was written."));
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidData) => {
                return Err(self.damaged(format_args!("It cannot be read: {error}.")));
            }
            other => other.map_err(file_error("read", &self.path))?,
        }
        Window::checked(extent, bytes).map_err(|cause| self.damaged(cause))
    }

    fn damaged(&self, cause: impl Display) -> SqlError {
        damaged_file(self.path.display(), cause)
    }
}

impl Drop for RowgroupFile {
    fn drop(&mut self) {
        if self.footer.get().is_some() || self.pages.is_some() {
            for group in 0..self.manifest.groups.len() {
                for column in 0..self.manifest.fields.len() {
                    self.cache.0.invalidate(&(self.serial, group, column));
                }
            }
        }
        if *self.named.get_mut() {
            return;
        }
        FailPoint::RowgroupRemove.pass();
        self.indexes.keep(&[]);
        if self.pages.is_none()
            && let Err(error) = fs::remove_file(&self.path)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("could not remove {}: {error}", self.path.display());
        }
    }
}
