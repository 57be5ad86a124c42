//! One LIKE pattern against a whole array, rejecting most rows before the pattern is tried on them.
//!
//! A pattern that starts with a literal is held against the four bytes that each string view
//! carries. Otherwise its longest literal is sought across the bytes of many neighbouring rows at
//! once, which keeps the search in its vectorized loop.

use arrow::array::{Array, StringViewArray};
use arrow::buffer::{BooleanBuffer, Buffer};
use memchr::memmem::Finder;

use super::like::LikePattern;

/// A string up to this long is held in its view.
const INLINE_BYTES_MAX: u32 = 12;
/// Rows this close are neighbours. Parquet's pages put a length of four bytes between strings.
const NEIGHBOUR_GAP_BYTES_MAX: usize = 8;
/// How far past a row's end the search runs, on the bet that the next rows are neighbours too.
const LOOKAHEAD_BYTES: usize = 2048;

/// The result is arbitrary for null rows.
pub(super) fn matching_rows(pattern: &LikePattern, texts: &StringViewArray) -> BooleanBuffer {
    let views = texts.views();
    let matches = |row| pattern.matches(texts.value(row).as_bytes());
    let prefix = &pattern.runs[0].pieces[0];
    if !prefix.is_empty() {
        let (mut head, mut mask) = ([0; 4], [0; 4]);
        for (index, &byte) in prefix.iter().take(4).enumerate() {
            (head[index], mask[index]) = (byte, 0xff);
        }
        let (head, mask) = (u32::from_le_bytes(head), u32::from_le_bytes(mask));
        return BooleanBuffer::collect_bool(texts.len(), |row| {
            (views[row] >> 32) as u32 & mask == head && matches(row)
        });
    }
    let inner_runs = pattern.runs[..pattern.runs.len() - 1].iter();
    let longest = inner_runs.map(|run| &run.finder).max_by_key(|finder| finder.needle().len());
    let Some(finder) = longest.filter(|finder| !finder.needle().is_empty()) else {
        return BooleanBuffer::collect_bool(texts.len(), matches);
    };
    let mut search = Search {
        finder,
        buffers: texts.data_buffers(),
        buffer: 0,
        previous_end: 0,
        clear_until: 0,
    };
    BooleanBuffer::collect_bool(texts.len(), |row| search.may_contain(views[row]) && matches(row))
}

struct Search<'a> {
    finder: &'a Finder<'static>,
    buffers: &'a [Buffer],
    /// Where the previous row's bytes were.
    buffer: usize,
    previous_end: usize,
    /// No occurrence that starts at the previous row or later ends at or before this offset.
    clear_until: usize,
}

impl Search<'_> {
    #[inline]
    fn may_contain(&mut self, view: u128) -> bool {
        let needle_bytes = self.finder.needle().len();
        let length = view as u32;
        if length <= INLINE_BYTES_MAX {
            return length as usize >= needle_bytes;
        }
        let (buffer, start) = ((view >> 64) as u32 as usize, (view >> 96) as usize);
        let end = start + length as usize;
        let gap = start.checked_sub(self.previous_end).filter(|_| buffer == self.buffer);
        (self.buffer, self.previous_end) = (buffer, end);
        if gap.is_some() && end <= self.clear_until {
            return false;
        }
        let bytes = &self.buffers[buffer];
        let stop = match gap {
            Some(..=NEIGHBOUR_GAP_BYTES_MAX) => bytes.len().min(end + LOOKAHEAD_BYTES),
            _ => end,
        };
        self.clear_until = self
            .finder
            .find(&bytes[start..stop])
            .map_or(stop, |found| start + found + needle_bytes - 1);
        self.clear_until < end
    }
}
