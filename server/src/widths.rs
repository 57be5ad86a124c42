//! How many bytes values take as data, whatever the arrays around them hold on to.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use threescore_types::Result;

/// NULL takes none.
pub fn value_bytes(array: &dyn Array, row: usize) -> usize {
    if array.is_null(row) {
        return 0;
    }
    match array.data_type() {
        DataType::Utf8View => array.as_string_view().value(row).len(),
        DataType::BinaryView => array.as_binary_view().value(row).len(),
        DataType::FixedSizeBinary(bytes) => *bytes as usize,
        DataType::List(_) => total_bytes(&array.as_list::<i32>().value(row)),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|field| value_bytes(field, row)).sum()
        }
        other => other.primitive_width().unwrap_or(1),
    }
}

pub fn total_bytes(array: &dyn Array) -> usize {
    match array.data_type().primitive_width() {
        Some(width) => width * (array.len() - array.null_count()),
        None => (0..array.len()).map(|row| value_bytes(array, row)).sum(),
    }
}

/// A copy that does not keep alive the larger array from which its values came.
pub fn compacted(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => take(array, &UInt32Array::from_iter_values(0..array.len() as u32), None)?,
    })
}
