//! One column of a chunk, as the segment cache holds it.

use std::ops::Range;

use arrow::array::ArrayRef;

#[derive(Debug)]
pub struct Segment(ArrayRef);

impl Segment {
    pub fn encode(array: &ArrayRef) -> Self {
        Self(array.clone())
    }

    pub fn size_bytes(&self) -> usize {
        self.0.get_array_memory_size()
    }

    pub fn decode(&self, rows: Range<usize>) -> ArrayRef {
        self.0.slice(rows.start, rows.len())
    }
}
