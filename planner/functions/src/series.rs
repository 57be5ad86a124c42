//! `generate_series` over integers and numerics. Rows are made as they are read.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array};
use threescore_types::{Decimal, Result, SqlError, SqlType, Value, bail, decimal};

use crate::registry::Registry;
use crate::{Batches, SET_BATCH_ROWS_MAX, SetCall};

pub(crate) fn register(registry: &mut Registry) {
    registry.set("generate_series(int4, int4, int4?) -> int4", integers);
    registry.set("generate_series(int8, int8, int8?) -> int8", integers);
    registry
        .set("generate_series(numeric, numeric, numeric?) -> numeric", numerics)
        .refine_results(|types| vec![series_type(types)]);
}

fn integers(call: &SetCall) -> Result<Batches> {
    let [start, stop, step] = [0, 1, 2].map(|index| match call.arguments.get(index) {
        Some(&Value::Int(number)) => number,
        _ => 1,
    });
    if step == 0 {
        bail!(InvalidParameterValue, "step size cannot equal zero");
    }
    let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
    let count = span.div_euclid(i128::from(step).abs()) + 1;
    let is_narrow = call.columns[0].ty == SqlType::Int4;
    Ok(Box::new((0..count).step_by(SET_BATCH_ROWS_MAX).map(move |done| {
        let first = (i128::from(start) + done * i128::from(step)) as i64;
        let rows = (count - done).min(SET_BATCH_ROWS_MAX as i128) as i64;
        let values = (0..rows).map(|row| first.wrapping_add(row.wrapping_mul(step)));
        let array: ArrayRef = match is_narrow {
            true => Arc::new(Int32Array::from_iter_values(values.map(|value| value as i32))),
            false => Arc::new(Int64Array::from_iter_values(values)),
        };
        Ok(vec![array])
    })))
}

/// Has the places of the start and the step, and the whole digits of both ends.
fn series_type(types: &[SqlType]) -> SqlType {
    let (mut whole, mut scale) = (0, 0);
    for (index, ty) in types.iter().enumerate() {
        let SqlType::Numeric(Some(decimal)) = ty else { return SqlType::Numeric(None) };
        whole = whole.max(decimal.precision - decimal.scale);
        scale = scale.max(if index == 1 { 0 } else { decimal.scale });
    }
    match (whole + scale).max(1) {
        precision @ ..=Decimal::PRECISION_MAX => SqlType::numeric(precision, scale),
        _ => SqlType::Numeric(None),
    }
}

fn numerics(call: &SetCall) -> Result<Batches> {
    let widened = |index: usize| match call.arguments.get(index) {
        Some(&Value::Decimal(digits)) => {
            decimal::fit(digits, decimal::scale_of(&call.types[index]).into(), None)
        }
        _ => Ok(decimal::pow10(Decimal::UNCONSTRAINED_SCALE.into())),
    };
    let (start, stop, step) = (widened(0)?, widened(1)?, widened(2)?);
    if !step.is_positive() && !step.is_negative() {
        bail!(InvalidParameterValue, "step size cannot equal zero");
    }
    let SqlType::Numeric(target) = call.columns[0].ty else {
        return Err(SqlError::internal("a series of numerics has another type"));
    };
    let values = std::iter::successors(Some(start), move |value| value.checked_add(step))
        .take_while(move |&value| if step.is_negative() { value >= stop } else { value <= stop })
        .map(move |value| {
            decimal::fit(value, Decimal::UNCONSTRAINED_SCALE.into(), target).map(Value::Decimal)
        });
    Ok(call.batches(values))
}
