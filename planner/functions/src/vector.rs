//! The value of an expression over a batch: one for each row, or one for all rows.

use arrow::array::{Array, ArrayRef, Datum, UInt32Array};
use arrow::compute::take;
use threescore_types::Value;

#[derive(Debug, Clone)]
pub struct Vector {
    pub array: ArrayRef,
    /// The array has length 1 and stands for every row.
    pub scalar: bool,
}

impl Vector {
    pub fn array(array: ArrayRef) -> Self {
        Self { array, scalar: false }
    }

    pub fn scalar(array: ArrayRef) -> Self {
        debug_assert_eq!(array.len(), 1);
        Self { array, scalar: true }
    }

    /// One element for each of `rows` rows.
    pub fn into_array(self, rows: usize) -> ArrayRef {
        if !self.scalar || rows == 1 {
            return self.array;
        }
        take(&self.array, &UInt32Array::from(vec![0; rows]), None)
            .expect("a scalar has an element at index 0")
    }

    /// Where in the array the value for `row` is.
    #[inline]
    pub fn index(&self, row: usize) -> usize {
        if self.scalar { 0 } else { row }
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.array.is_null(self.index(row))
    }

    pub fn value(&self, row: usize) -> Value {
        Value::from_array(&self.array, self.index(row))
    }
}

impl Datum for Vector {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array.as_ref(), self.scalar)
    }
}
