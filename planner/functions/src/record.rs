//! Making records, and taking them apart.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::DataType;
use threescore_types::{RecordField, SqlError, SqlType};

use crate::{Call, Recipe, ScalarFunction};

/// `ROW(a, b, ...)`: a function of one argument for each field.
pub fn make_record(fields: impl Into<Arc<[RecordField]>>) -> Arc<ScalarFunction> {
    let fields = fields.into();
    let arguments = fields.iter().map(|field| field.ty.clone()).collect();
    let function = ScalarFunction::new("row", arguments, SqlType::Record(fields), |call: &Call| {
        let DataType::Struct(fields) = call.returns.arrow() else {
            return Err(SqlError::internal("a record is not held as a struct"));
        };
        let columns = call.arguments.iter().map(|argument| argument.clone().into_array(call.rows));
        Ok(Arc::new(StructArray::try_new_with_length(fields, columns.collect(), None, call.rows)?)
            as ArrayRef)
    });
    ScalarFunction { strict: false, fallible: false, ..function }.made_by(Recipe::Record)
}

/// `(record).name`, for the field at `index`, which must exist.
pub fn record_field(record: &SqlType, index: usize) -> Arc<ScalarFunction> {
    let SqlType::Record(fields) = record else { panic!("{record} has no fields") };
    let name = format!("field_{}", index + 1);
    let function = ScalarFunction::new(
        name,
        vec![record.clone()],
        fields[index].ty.clone(),
        move |call: &Call| {
            let records = call.arguments[0].array.as_struct();
            match records.null_count() {
                0 => Ok(records.column(index).clone()),
                _ => Ok(nullif(records.column(index), &is_null(records)?)?),
            }
        },
    );
    ScalarFunction { fallible: false, ..function }.made_by(Recipe::Field(index))
}
