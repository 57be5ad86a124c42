//! Cuts a database's records into chunks that come out the same next time, unless they have changed.
//!
//! RocksDB's own files would not do, as a compaction rewrites them all. A set of pages never
//! changes, so it is cut by size from its start. Other records come and go, so a chunk of those ends
//! after a record whose key has a certain hash: a change then spoils only the chunk that it is in.

use rocksdb::WriteBatch;
use threescore_types::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::format::records::{Part, Space};
use crate::store::Store;

pub(super) const PIECE_BYTES: usize = 4 << 20;
const CHANGING_CHUNK_BYTES_MEAN: u64 = 32 << 10;
/// A space, then the id of a set of pages or of a partition.
const OWNER_BYTES: usize = 1 + size_of::<u64>();

struct Chunker<F> {
    chunk: Vec<u8>,
    /// The start of the keys of the set of pages in `chunk`, if that is what it holds.
    pages: Vec<u8>,
    take: F,
}

impl<F: FnMut(&[u8]) -> Result<()>> Chunker<F> {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let is_page = key.first() == Some(&(Space::Pages as u8));
        let pages = key.get(..OWNER_BYTES).filter(|_| is_page).unwrap_or_default();
        if pages != self.pages {
            self.cut()?;
            self.pages = pages.to_vec();
        }
        for part in [key, value] {
            self.chunk.extend((part.len() as u32).to_le_bytes());
            self.chunk.extend(part);
        }
        let bytes = (key.len() + value.len()) as u64;
        let is_boundary = !is_page && xxh3_64(key) % CHANGING_CHUNK_BYTES_MEAN < bytes;
        if is_boundary || self.chunk.len() >= PIECE_BYTES { self.cut() } else { Ok(()) }
    }

    fn cut(&mut self) -> Result<()> {
        if !self.chunk.is_empty() {
            (self.take)(&self.chunk)?;
            self.chunk.clear();
        }
        Ok(())
    }

    /// One partition's deltastore, oldest row first. By key, an insert would touch sixty chunks.
    fn push_delta_rows(&mut self, rows: &mut Vec<(Vec<u8>, Vec<u8>)>) -> Result<()> {
        rows.sort_unstable_by_key(|(key, _)| key.last_chunk::<8>().copied());
        rows.drain(..).try_for_each(|(key, value)| self.push(&key, &value))
    }
}

pub(super) fn cut(store: &Store, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut chunker = Chunker { chunk: Vec::new(), pages: Vec::new(), take };
    let mut delta_rows: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
    // A restored store numbers its own logs.
    for space in (0..u8::MAX).filter(|space| *space != Space::Generations as u8) {
        store.scan(&[space], |rest, value| {
            let key = [&[space], rest].concat();
            let is_delta_row = space == Space::Partitions as u8
                && key.get(OWNER_BYTES) == Some(&(Part::DeltaRows as u8));
            if delta_rows.last().is_some_and(|(last, _)| !key.starts_with(&last[..=OWNER_BYTES])) {
                chunker.push_delta_rows(&mut delta_rows)?;
            }
            if is_delta_row {
                delta_rows.push((key, value.to_vec()));
                return Ok(());
            }
            chunker.push(&key, value)
        })?;
    }
    chunker.push_delta_rows(&mut delta_rows)?;
    chunker.cut()
}

/// `None` unless the bytes are a chunk.
pub(super) fn to_batch(mut chunk: &[u8]) -> Option<WriteBatch> {
    fn part<'a>(chunk: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(chunk.split_off(..4)?.try_into().ok()?);
        chunk.split_off(..length as usize)
    }
    let mut batch = WriteBatch::default();
    while !chunk.is_empty() {
        batch.put(part(&mut chunk)?, part(&mut chunk)?);
    }
    Some(batch)
}
