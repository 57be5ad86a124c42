//! One column of a chunk, as the segment cache holds it.
//!
//! A segment is compact, and a scan can test it without widening it:
//!
//! ```text
//! dates 9131, 9135, 9132     Offsets     base 9131, one byte each: 0, 4, 1
//! 'AIR', 'RAIL', 'AIR'       Dictionary  ['AIR', 'RAIL'], one byte each: 0, 1, 0
//! anything else              Plain       the Arrow array
//! ```
//!
//! Nothing here reaches disk.

mod codes;
mod dictionary;
mod offsets;

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array};
use threescore_types::Result;

pub use dictionary::Dictionary;
pub use offsets::Offsets;

/// Below this, encoding costs more than it saves.
const ENCODED_ROWS_MIN: usize = 256;

#[derive(Debug)]
pub enum Segment {
    Offsets(Offsets),
    Dictionary(Dictionary),
    Plain(ArrayRef),
}

impl Segment {
    pub fn encode(array: &ArrayRef) -> Self {
        if array.len() < ENCODED_ROWS_MIN {
            return Self::Plain(array.clone());
        }
        Offsets::encode(array)
            .map(Self::Offsets)
            .or_else(|| Dictionary::encode(array).map(Self::Dictionary))
            .unwrap_or_else(|| Self::Plain(array.clone()))
    }

    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Offsets(offsets) => offsets.size_bytes(),
            Self::Dictionary(dictionary) => dictionary.size_bytes(),
            Self::Plain(array) => array.get_array_memory_size(),
        }
    }

    /// Widens a run of rows.
    pub fn decode(&self, rows: Range<usize>) -> ArrayRef {
        match self {
            Self::Offsets(offsets) => offsets.decode(&Rows::Run(rows)),
            Self::Dictionary(dictionary) => dictionary.decode(&Rows::Run(rows)),
            Self::Plain(array) => array.slice(rows.start, rows.len()),
        }
    }

    /// Widens only the rows at these positions.
    pub fn take(&self, positions: &UInt32Array) -> Result<ArrayRef> {
        let rows = Rows::At(positions.values());
        Ok(match self {
            Self::Offsets(offsets) => offsets.decode(&rows),
            Self::Dictionary(dictionary) => dictionary.decode(&rows),
            Self::Plain(array) => arrow::compute::take(array, positions, None)?,
        })
    }
}

/// Some of a segment's rows.
pub enum Rows<'a> {
    Run(Range<usize>),
    At(&'a [u32]),
}

impl Rows<'_> {
    /// Where in the segment the row at this index is.
    pub fn position(&self, index: usize) -> u32 {
        match self {
            Self::Run(run) => (run.start + index) as u32,
            Self::At(positions) => positions[index],
        }
    }
}
