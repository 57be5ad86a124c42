//! Indexes. Each belongs to one run, or to one block of the deltastore, and is as immutable as that.
//!
//! An entry is a row's key and its position, and entries are sorted. Whether the row still counts is
//! for the reader's delete bitmap to say, so an index serves every snapshot, no write ever updates
//! one, and it follows its rows through a SWITCH. A lookup asks each run whose keys span the value.
//!
//! ```text
//! WHERE k = 7     run 3: keys 1..5      skipped
//!                 run 8: keys 2..90     one seek: (7, position 41), (7, position 977)
//!                 deltastore            the same, in memory
//! ```
//!
//! An index is known by the fields that it is on, not by a name. A run that lacks one is scanned.

use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, UInt64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::UInt64Type;
use parking_lot::{Mutex, RwLock};
use threescore_types::{Result, SqlType, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::pages::{Page, PageBuilder, PageSet};
use super::{Files, Keys};
use crate::FailPoint;
use crate::catalog::{Field, FieldId};
use crate::format::key;
use crate::format::records::{self, IndexRecord, Space};
use crate::rows::RunId;
use crate::segment::Segment;

const POSITION_BYTES: usize = size_of::<u32>();
/// No part of a key, and no position, begins with this byte.
const AFTER_ALL: u8 = u8::MAX;
/// Reading this many entries into a filter costs about as much as one seek.
const ENTRIES_PER_SEEK: u64 = 64;
const FILTER_KEYS_PER_WORD: u64 = 4;

/// What an index is on. A type is part of it, because it decides how keys are encoded.
pub(crate) type IndexedFields = Vec<(FieldId, SqlType)>;

pub(crate) fn indexed_fields(fields: &[Field], columns: &[usize]) -> IndexedFields {
    columns.iter().map(|&column| (fields[column].id, fields[column].ty.clone())).collect()
}

/// The keys that begin with `equal`, and whose next column lies between the bounds.
#[derive(Debug, Clone)]
pub struct KeyRange {
    pub equal: Vec<Value>,
    pub low: Bound<Value>,
    pub high: Bound<Value>,
}

impl KeyRange {
    /// The least entry in the range, and the least beyond it.
    pub(crate) fn encode(&self, types: &[&SqlType]) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut prefix = Vec::new();
        for (value, ty) in self.equal.iter().zip(types) {
            key::encode(value, ty, &mut prefix)?;
        }
        let edge = |value: Option<&Value>, after: bool| -> Result<Vec<u8>> {
            let mut bytes = prefix.clone();
            if let Some(value) = value {
                key::encode(value, types[self.equal.len()], &mut bytes)?;
            }
            bytes.extend(after.then_some(AFTER_ALL));
            Ok(bytes)
        };
        let start = match &self.low {
            Bound::Included(value) => edge(Some(value), false),
            Bound::Excluded(value) => edge(Some(value), true),
            Bound::Unbounded => edge(None, false),
        };
        let end = match (&self.low, &self.high) {
            (_, Bound::Included(value)) => edge(Some(value), true),
            (_, Bound::Excluded(value)) => edge(Some(value), false),
            (Bound::Unbounded, _) => edge(None, true),
            _ => edge(Some(&Value::Null), false),
        };
        Ok((start?, end?))
    }
}

pub(crate) struct Index {
    pub record: IndexRecord,
    pages: Pages,
    /// The searches for a single key, of which enough pay for a filter.
    probes: AtomicU64,
}

enum Pages {
    Stored(PageSet),
    Memory(Page),
}

impl Index {
    fn new(record: IndexRecord, pages: Pages) -> Self {
        Self { record, pages, probes: AtomicU64::new(0) }
    }

    pub fn open(record: IndexRecord, pages: PageSet) -> Self {
        pages.set_named(true);
        Self::new(record, Pages::Stored(pages))
    }

    /// Writes the index of a run, or keeps that of a delta block in memory. It has a row or more.
    pub fn build(on: IndexedFields, keys: &Keys, run: Option<(RunId, &Files)>) -> Result<Self> {
        let order = keys.order();
        let (first, last) = (order[0], order[order.len() - 1]);
        let mut record = IndexRecord {
            run: run.map_or(0, |(run, _)| run),
            on,
            entries: order.len() as u64,
            size_bytes: 0,
            first: keys.get(first as usize).to_vec(),
            last: keys.get(last as usize).to_vec(),
        };
        let mut entry = Vec::new();
        let mut each_entry = |take: &mut dyn FnMut(&[u8], bool) -> Result<()>| {
            order.iter().try_for_each(|&position| {
                entry.clear();
                entry.extend_from_slice(keys.get(position as usize));
                entry.extend_from_slice(&position.to_be_bytes());
                take(&entry, position == last)
            })
        };
        let Some((_, files)) = run else {
            let mut page = PageBuilder::default();
            each_entry(&mut |entry, _| {
                page.push(entry);
                Ok(())
            })?;
            return Ok(Self::new(record, Pages::Memory(page.finish())));
        };
        let pages = PageSet::new(files.new_id()?, &files.store);
        let mut writer = pages.writer();
        each_entry(&mut |entry, is_last| writer.push(entry, entry, is_last))?;
        record.size_bytes = writer.finish()?;
        FailPoint::IndexRecord.hit()?;
        // Last in the log, so that a crash cannot keep it and lose a page.
        files.store.put(&Space::Indexes.wide_key(pages.id), &records::to_json(&record)?)?;
        Ok(Self::open(record, pages))
    }

    /// The id of its pages, unless they are in memory.
    pub fn page_set(&self) -> Option<u64> {
        if let Pages::Stored(pages) = &self.pages { Some(pages.id) } else { None }
    }

    /// Has the pages removed after their last reader.
    pub fn discard(&self) {
        if let Pages::Stored(pages) = &self.pages {
            pages.set_named(false);
        }
    }

    /// Whether an entry might lie from `start` up to `end`.
    pub fn overlaps(&self, start: &[u8], end: &[u8]) -> bool {
        let IndexRecord { first, last, .. } = &self.record;
        start <= last.as_slice() && first.as_slice() <= end
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { index: self, page: None, at: 0 }
    }

    /// A filter of the keys, once so many searches have been made that reading them all is cheaper.
    pub fn filter(&self, probes: usize, files: &Files) -> Result<Option<KeyFilter>> {
        let Pages::Stored(pages) = &self.pages else { return Ok(None) };
        let probes = self.probes.fetch_add(probes as u64, Ordering::Relaxed) + probes as u64;
        if probes * ENTRIES_PER_SEEK < self.record.entries {
            return Ok(None);
        }
        let filter = files.derived(pages.id, || {
            let mut words = vec![0; self.record.entries.div_ceil(FILTER_KEYS_PER_WORD) as usize];
            pages.scan(&[], |_, page| {
                for entry in (0..page.count()).map(|index| page.entry(index)) {
                    let (word, bits) = filter_bits(split(entry).0, words.len());
                    words[word] |= bits;
                }
                Ok(true)
            })?;
            Ok(Segment::Plain(Arc::new(UInt64Array::from(words))))
        })?;
        let words = filter.decode(0..self.record.entries.div_ceil(FILTER_KEYS_PER_WORD) as usize);
        Ok(Some(KeyFilter(words.as_primitive::<UInt64Type>().values().clone())))
    }
}

/// A Bloom filter whose bits for a key are all in one word.
pub(crate) struct KeyFilter(ScalarBuffer<u64>);

impl KeyFilter {
    pub fn may_contain(&self, key: &[u8]) -> bool {
        let (word, bits) = filter_bits(key, self.0.len());
        self.0[word] & bits == bits
    }
}

fn filter_bits(key: &[u8], words: usize) -> (usize, u64) {
    let hash = xxh3_64(key);
    let bits = (0..5).fold(0, |bits, part| bits | 1 << (hash >> (6 * part) & 63));
    ((((hash >> 32) * words as u64) >> 32) as usize, bits)
}

fn split(entry: &[u8]) -> (&[u8], u32) {
    let (key, position) = entry.split_last_chunk::<POSITION_BYTES>().unwrap_or((&[], &[0; 4]));
    (key, u32::from_be_bytes(*position))
}

pub(crate) struct Cursor<'a> {
    index: &'a Index,
    page: Option<Page>,
    at: usize,
}

impl Cursor<'_> {
    /// Goes to the first entry that is not less than `from`. Ascending seeks share their pages.
    pub fn seek(&mut self, from: &[u8]) -> Result<()> {
        let covers = |page: &Page| page.entry(0) < from && from <= page.entry(page.count() - 1);
        if !self.page.as_ref().is_some_and(covers) {
            self.page = match &self.index.pages {
                Pages::Stored(pages) => pages.seek(from)?.map(|(_, page)| page),
                Pages::Memory(page) => Some(page.clone()),
            };
        }
        self.at = self.page.as_ref().map_or(0, |page| page.search(from));
        Ok(())
    }

    fn entry(&self) -> Option<&[u8]> {
        self.page.as_ref().filter(|page| self.at < page.count()).map(|page| page.entry(self.at))
    }

    /// The key and position here, unless the entries have ended.
    pub fn current(&self) -> Option<(&[u8], u32)> {
        self.entry().map(split)
    }

    /// The position here, if the entry is less than `end`.
    pub fn position_before(&self, end: &[u8]) -> Option<u32> {
        self.entry().filter(|entry| *entry < end).map(|entry| split(entry).1)
    }

    pub fn advance(&mut self) -> Result<()> {
        match &self.page {
            Some(page) if self.at + 1 == page.count() => {
                let next = [page.entry(self.at), &[0]].concat();
                self.seek(&next)
            }
            _ => {
                self.at += 1;
                Ok(())
            }
        }
    }
}

/// The indexes that one run or block has.
#[derive(Default)]
pub(crate) struct Indexes {
    built: RwLock<Vec<Arc<Index>>>,
    building: Mutex<()>,
}

impl Indexes {
    pub fn all(&self) -> Vec<Arc<Index>> {
        self.built.read().clone()
    }

    pub fn get(&self, on: &IndexedFields) -> Option<Arc<Index>> {
        self.built.read().iter().find(|index| index.record.on == *on).cloned()
    }

    pub fn get_or_build(
        &self,
        on: &IndexedFields,
        build: impl FnOnce() -> Result<Index>,
    ) -> Result<Arc<Index>> {
        if let Some(index) = self.get(on) {
            return Ok(index);
        }
        let _turn = self.building.lock();
        self.get(on).map_or_else(|| Ok(self.add(build()?)), Ok)
    }

    pub fn add(&self, index: Index) -> Arc<Index> {
        let index = Arc::new(index);
        self.built.write().push(index.clone());
        index
    }

    /// Discards all but these.
    pub fn keep(&self, wanted: &[IndexedFields]) {
        let unwanted = |index: &mut Arc<Index>| !wanted.contains(&index.record.on);
        let discarded: Vec<_> = self.built.write().extract_if(.., unwanted).collect();
        discarded.iter().for_each(|index| index.discard());
    }
}
