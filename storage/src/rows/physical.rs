//! The column types that Parquet cannot hold as they are.
//!
//! Intervals, arrays and records go into binary columns, in our stored form of a value. Every field
//! is then exactly one Parquet column.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder};
use arrow::datatypes::DataType;
use threescore_types::{Result, SqlType, Value, array_of};

use crate::format::{records, value};

fn is_wrapped(ty: &DataType) -> bool {
    matches!(ty, DataType::Interval(_) | DataType::List(_) | DataType::Struct(_))
}

pub(super) fn stored_type(ty: &SqlType) -> DataType {
    Some(ty.arrow()).filter(|it| !is_wrapped(it)).unwrap_or(DataType::BinaryView)
}

pub(super) fn wrap(array: ArrayRef) -> ArrayRef {
    if !is_wrapped(array.data_type()) {
        return array;
    }
    let mut builder = BinaryViewBuilder::with_capacity(array.len());
    let mut bytes = Vec::new();
    for row in 0..array.len() {
        bytes.clear();
        value::encode(&Value::from_array(&array, row), &mut bytes);
        builder.append_value(&bytes);
    }
    Arc::new(builder.finish())
}

pub(crate) fn unwrap(array: ArrayRef, ty: &SqlType) -> Result<ArrayRef> {
    if !is_wrapped(&ty.arrow()) {
        return Ok(array);
    }
    let values = array.as_binary_view().iter().map(|bytes| value::decode(&mut bytes?));
    let values = values.collect::<Option<Vec<_>>>().ok_or_else(|| records::damaged("value"))?;
    array_of(values, ty)
}
