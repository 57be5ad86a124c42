//! Pages in RocksDB: the rows of a heap or clustered index, and the entries of any index.
//!
//! A page is a few KB of byte strings, stored under a key that its last string decides, so one seek
//! finds the page of a row or of a key. A *set* of pages is written once, under an id of its own,
//! and like a Parquet file is removed with its last reader unless something names it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use rocksdb::WriteBatch;
use threescore_types::Result;

use crate::FailPoint;
use crate::format::records::{self, Space};
use crate::store::Store;

const PAGE_BYTES: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;
const OFFSET_BYTES: usize = size_of::<u32>();

/// The strings, then where each ends, then how many they are.
#[derive(Clone)]
pub(crate) struct Page {
    bytes: Bytes,
    count: usize,
}

impl Page {
    fn read(bytes: Vec<u8>) -> Result<Self> {
        let count = bytes.last_chunk().map(|count| u32::from_le_bytes(*count) as usize);
        let count = count.filter(|count| *count > 0 && (count + 1) * OFFSET_BYTES <= bytes.len());
        Ok(Self { count: count.ok_or_else(|| records::damaged("page"))?, bytes: bytes.into() })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn entry(&self, index: usize) -> &[u8] {
        let ends = &self.bytes[self.bytes.len() - (self.count + 1) * OFFSET_BYTES..];
        let end = |index: usize| u32::from_le_bytes(ends.as_chunks().0[index]) as usize;
        &self.bytes[index.checked_sub(1).map_or(0, end)..end(index)]
    }

    pub fn shared_entry(&self, index: usize) -> Bytes {
        self.bytes.slice_ref(self.entry(index))
    }

    /// The first entry of a sorted page that is not less than `key`, or `count` if none is.
    pub fn search(&self, key: &[u8]) -> usize {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            if self.entry(middle) < key { low = middle + 1 } else { high = middle }
        }
        low
    }
}

#[derive(Default)]
pub(crate) struct PageBuilder {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl PageBuilder {
    pub fn push(&mut self, entry: &[u8]) {
        self.bytes.extend_from_slice(entry);
        self.ends.push(self.bytes.len() as u32);
    }

    fn size_bytes(&self) -> usize {
        self.bytes.len() + self.ends.len() * OFFSET_BYTES
    }

    pub fn finish(self) -> Page {
        let Self { mut bytes, ends } = self;
        bytes.extend(ends.iter().chain([&(ends.len() as u32)]).flat_map(|it| it.to_le_bytes()));
        Page { bytes: bytes.into(), count: ends.len() }
    }
}

pub(crate) struct PageSet {
    pub id: u64,
    store: Arc<Store>,
    named: AtomicBool,
}

impl PageSet {
    /// Not yet named.
    pub fn new(id: u64, store: &Arc<Store>) -> Self {
        Self { id, store: store.clone(), named: AtomicBool::new(false) }
    }

    /// Says whether the pages must outlive their last reader.
    pub fn set_named(&self, named: bool) {
        self.named.store(named, Ordering::Release);
    }

    pub fn writer(&self) -> PageWriter<'_> {
        PageWriter {
            set: self,
            page: PageBuilder::default(),
            batch: WriteBatch::default(),
            size_bytes: 0,
        }
    }

    /// The first page whose key is not less than `from`, with that key.
    pub fn seek(&self, from: &[u8]) -> Result<Option<(Vec<u8>, Page)>> {
        let mut found = None;
        self.scan(from, |key, page| {
            found = Some((key.to_vec(), page));
            Ok(false)
        })?;
        Ok(found)
    }

    /// Visits that page and those after it, for as long as `visit` says so.
    pub fn scan(
        &self,
        from: &[u8],
        mut visit: impl FnMut(&[u8], Page) -> Result<bool>,
    ) -> Result<()> {
        let prefix = Space::Pages.wide_key(self.id);
        self.store.scan_from(&prefix, from, |key, page| visit(key, Page::read(page.to_vec())?))
    }

    fn remove(&self) -> Result<()> {
        FailPoint::PagesRemove.hit()?;
        let mut batch = WriteBatch::default();
        batch.delete(Space::Indexes.wide_key(self.id));
        self.store.remove_prefix(&Space::Pages.wide_key(self.id), batch)
    }
}

impl Drop for PageSet {
    fn drop(&mut self) {
        if !*self.named.get_mut()
            && let Err(error) = self.remove()
        {
            tracing::warn!("unused pages stay until the next start: {error}");
        }
    }
}

/// What it writes is durable after the log's next sync, so with the commit that names it.
pub(crate) struct PageWriter<'a> {
    set: &'a PageSet,
    page: PageBuilder,
    batch: WriteBatch,
    size_bytes: u64,
}

impl PageWriter<'_> {
    /// Entries come in the order of their keys. The last one must have `ends_page`.
    pub fn push(&mut self, key: &[u8], entry: &[u8], ends_page: bool) -> Result<()> {
        self.page.push(entry);
        if !ends_page && self.page.size_bytes() < PAGE_BYTES {
            return Ok(());
        }
        let page = std::mem::take(&mut self.page).finish();
        self.push_page(key, &page)
    }

    pub fn push_page(&mut self, key: &[u8], page: &Page) -> Result<()> {
        self.size_bytes += page.bytes.len() as u64;
        self.batch.put([&Space::Pages.wide_key(self.set.id), key].concat(), &page.bytes);
        if self.batch.size_in_bytes() < BATCH_BYTES {
            return Ok(());
        }
        self.set.store.write(std::mem::take(&mut self.batch))
    }

    /// Gives the size of all the pages.
    pub fn finish(self) -> Result<u64> {
        FailPoint::PagesWrite.hit()?;
        self.set.store.write(self.batch)?;
        Ok(self.size_bytes)
    }
}
