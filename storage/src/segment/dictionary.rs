//! Repetitive text as codes into its distinct values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::NullBuffer;
use hashbrown::HashMap;

use super::Rows;
use super::codes::{Codes, nulls_of};

const ENTRIES_MAX: usize = 1 << 16;
/// A dictionary must be this many times shorter than the column.
const REPEATS_MIN: usize = 8;

#[derive(Debug)]
pub struct Dictionary {
    /// NULL is an entry like any other, so that a predicate over the entries decides every row.
    entries: StringViewArray,
    codes: Codes,
    nulls: Option<NullBuffer>,
}

impl Dictionary {
    /// `None` for other types, and for text that seldom repeats.
    pub(super) fn encode(array: &ArrayRef) -> Option<Self> {
        let strings = array.as_string_view_opt()?;
        let entries_max = ENTRIES_MAX.min(strings.len() / REPEATS_MIN);
        let mut entries: Vec<Option<&str>> = Vec::new();
        // A view read from a Parquet dictionary page is the same for every repeat.
        let mut by_view: HashMap<Option<u128>, u32> = HashMap::new();
        let mut by_text: HashMap<Option<&str>, u32> = HashMap::new();
        let mut codes = Vec::with_capacity(strings.len());
        for (row, &view) in strings.views().iter().enumerate() {
            let view = strings.is_valid(row).then_some(view);
            if let Some(&code) = by_view.get(&view) {
                codes.push(code);
                continue;
            }
            let text = view.map(|_| strings.value(row));
            let code = *by_text.entry(text).or_insert_with(|| {
                entries.push(text);
                entries.len() as u32 - 1
            });
            if entries.len() > entries_max {
                return None;
            }
            if by_view.len() < ENTRIES_MAX {
                by_view.insert(view, code);
            }
            codes.push(code);
        }
        Some(Self {
            codes: Codes::collect(entries.len() as u32 - 1, codes.into_iter()),
            entries: StringViewArray::from(entries).gc(),
            nulls: strings.nulls().filter(|nulls| nulls.null_count() > 0).cloned(),
        })
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.codes.size_bytes()
            + self.entries.get_array_memory_size()
            + self.nulls.as_ref().map_or(0, |nulls| nulls.buffer().len())
    }

    pub(super) fn decode(&self, rows: &Rows) -> ArrayRef {
        let entries: &[u128] = self.entries.views();
        let views = self.codes.map(rows, |code| entries[code as usize]);
        let nulls = nulls_of(self.nulls.as_ref(), rows);
        let (_, buffers, _) = self.entries.clone().into_parts();
        // SAFETY: every view is a copy of a valid view into these same buffers.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) })
    }

    /// The distinct values, in the order of their codes.
    pub fn entries(&self) -> ArrayRef {
        Arc::new(self.entries.clone())
    }

    /// Clears `keep[i]` unless the entry of row `start + i` is among those that `pass`.
    pub fn mask(&self, start: usize, pass: &[bool], keep: &mut [u8]) {
        let (Some(first), Some(last)) =
            (pass.iter().position(|&p| p), pass.iter().rposition(|&p| p))
        else {
            return keep.fill(0);
        };
        if pass[first..=last].iter().all(|&p| p) {
            self.codes.mask_range(start, first as u32..=last as u32, keep);
        } else {
            self.codes.mask(start, keep, |code| pass[code as usize]);
        }
    }
}
