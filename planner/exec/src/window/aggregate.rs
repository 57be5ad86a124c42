//! Aggregates over frames. The common ones slide over native values; the rest use accumulators.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Float64Builder, Int64Array,
    PrimitiveBuilder, UInt64Builder, make_comparator,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, cast as arrow_cast, filter, take};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal64Type, Decimal128Type, Float64Type, Int64Type,
};
use threescore_functions::{
    AggregateFunction, Coercion, Context, Vector, cast, comparison_key, resolve_operator,
};
use threescore_types::{Decimal, Result, SqlError, SqlType};

use super::frames::Frames;
use super::sliding::slide;
use super::{WindowInput, accumulate};

/// Floats in frames up to this size are added strictly in order, to round as PostgreSQL's do.
const ORDERED_SUM_ROWS_MAX: usize = 64;

/// Aggregates for which a null argument is as good as no row.
const SKIPPING_NULLS: [&str; 8] =
    ["count", "sum", "avg", "min", "max", "bool_and", "every", "bool_or"];

pub(super) fn evaluate(
    function: &AggregateFunction,
    call: &WindowInput,
    mut frames: Frames,
    context: &Arc<Context>,
) -> Result<ArrayRef> {
    let mut arguments = call.arguments.clone();
    if let Some(kept) = kept_rows(function, call) {
        frames.keep_only(&kept);
        let kept = BooleanArray::new(kept, None);
        arguments = arguments.iter().map(|all| filter(all, &kept)).collect::<Result<_, _>>()?;
    }
    let native = match function.name.as_str() {
        "count" => Some(Arc::new(sizes(&frames)) as ArrayRef),
        "min" | "bool_and" | "every" => {
            Some(extreme(function, &arguments[0], false, &frames, context)?)
        }
        "max" | "bool_or" => Some(extreme(function, &arguments[0], true, &frames, context)?),
        "sum" | "avg" if function.arguments[0] == SqlType::Float8 => {
            float_sums(&arguments[0], function.name == "avg", &frames)
        }
        "sum" => exact_sums(&arguments[0], &function.returns.arrow(), &frames)?,
        "avg" => exact_averages(function, &arguments[0], &frames, context)?,
        _ => None,
    };
    native.map_or_else(|| accumulate::evaluate(function, &arguments, &frames, context), Ok)
}

/// The rows that count, unless all do.
fn kept_rows(function: &AggregateFunction, call: &WindowInput) -> Option<BooleanBuffer> {
    let skips_nulls = SKIPPING_NULLS.contains(&function.name.as_str());
    let argument = call.arguments.first().filter(|_| skips_nulls);
    let conditions = [
        call.filter.as_ref().map(BooleanArray::values),
        call.filter.as_ref().and_then(Array::nulls).map(|nulls| nulls.inner()),
        argument.and_then(|argument| argument.nulls()).map(|nulls| nulls.inner()),
    ];
    conditions.into_iter().flatten().cloned().reduce(|left, right| &left & &right)
}

fn sizes(frames: &Frames) -> Int64Array {
    Int64Array::from_iter_values((0..frames.rows()).map(|row| frames.size(row) as i64))
}

fn extreme(
    function: &AggregateFunction,
    values: &ArrayRef,
    greatest: bool,
    frames: &Frames,
    context: &Context,
) -> Result<ArrayRef> {
    let mut keys = values.clone();
    if let Some(key) = comparison_key(&function.arguments[0])? {
        keys = key.call(&[Vector::array(keys)], values.len(), context)?.array;
    }
    let options = SortOptions { descending: greatest, nulls_first: greatest };
    let compare = make_comparator(&keys, &keys, options)?;
    let mut sources = UInt64Builder::with_capacity(frames.rows());
    slide(
        frames,
        |row| row,
        |left, right| if compare(left, right).is_lt() { left } else { right },
        |source| sources.append_option(source.map(|row| row as u64)),
    );
    Ok(take(values, &sources.finish(), None)?)
}

/// `None` if a sum is infinite: the accumulator knows whether that is an overflow.
fn float_sums(values: &ArrayRef, average: bool, frames: &Frames) -> Option<ArrayRef> {
    let values = values.as_primitive::<Float64Type>().values();
    let mut sums = Float64Builder::with_capacity(frames.rows());
    let mut row = 0;
    let emit = |mut sum: Option<f64>| {
        let size = frames.size(row);
        if size <= ORDERED_SUM_ROWS_MAX {
            let in_order = frames.pieces(row).into_iter().flatten().map(|row| values[row]);
            sum = in_order.reduce(|left, right| left + right);
        }
        sums.append_option(if average { sum.map(|sum| sum / size as f64) } else { sum });
        row += 1;
    };
    slide(frames, |row| values[row], |left, right| left + right, emit);
    let sums: Float64Array = sums.finish();
    (!sums.values().iter().any(|sum| sum.is_infinite())).then(|| Arc::new(sums) as ArrayRef)
}

/// Sums of integers and numerics of a known scale, as `wanted`, which has that scale.
/// `None` for other types, and when the sums do not fit.
fn exact_sums(values: &ArrayRef, wanted: &DataType, frames: &Frames) -> Result<Option<ArrayRef>> {
    /// Small enough that any number of them add up within 128 bits.
    const ADDEND_MAX: u128 = 1 << 90;
    let digits: Vec<i128> = match values.data_type() {
        DataType::Int16 | DataType::Int32 | DataType::Int64 => {
            let wide = arrow_cast(values, &DataType::Int64)?;
            wide.as_primitive::<Int64Type>().values().iter().map(|&value| value.into()).collect()
        }
        DataType::Decimal64(..) => {
            values.as_primitive::<Decimal64Type>().values().iter().map(|&v| v.into()).collect()
        }
        DataType::Decimal128(..) => values.as_primitive::<Decimal128Type>().values().to_vec(),
        _ => return Ok(None),
    };
    if digits.iter().any(|value| value.unsigned_abs() > ADDEND_MAX) {
        return Ok(None);
    }
    Ok(match wanted {
        DataType::Int64 => narrowed_sums::<Int64Type>(&digits, i64::MAX as u128, wanted, frames),
        DataType::Decimal64(precision, _) => {
            let limit = 10_u128.pow((*precision).into());
            narrowed_sums::<Decimal64Type>(&digits, limit, wanted, frames)
        }
        DataType::Decimal128(precision, _) => {
            let limit = 10_u128.pow((*precision).into());
            narrowed_sums::<Decimal128Type>(&digits, limit, wanted, frames)
        }
        _ => None,
    })
}

fn narrowed_sums<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
    digits: &[i128],
    limit: u128,
    wanted: &DataType,
    frames: &Frames,
) -> Option<ArrayRef> {
    let mut sums =
        PrimitiveBuilder::<T>::with_capacity(frames.rows()).with_data_type(wanted.clone());
    let mut fit = true;
    let emit = |sum: Option<i128>| {
        fit &= sum.is_none_or(|sum| sum.unsigned_abs() < limit);
        sums.append_option(sum.and_then(|sum| sum.try_into().ok()));
    };
    slide(frames, |row| digits[row], |left, right| left + right, emit);
    fit.then(|| Arc::new(sums.finish()) as ArrayRef)
}

/// The sums divided by the counts, with SQL's own division.
fn exact_averages(
    function: &AggregateFunction,
    values: &ArrayRef,
    frames: &Frames,
    context: &Context,
) -> Result<Option<ArrayRef>> {
    let scale = match function.arguments[0] {
        SqlType::Numeric(Some(decimal)) => decimal.scale,
        _ => 0,
    };
    let sum_type = SqlType::numeric(Decimal::PRECISION_MAX, scale);
    let Some(sums) = exact_sums(values, &sum_type.arrow(), frames)? else { return Ok(None) };
    let convert = |array: ArrayRef, from: &SqlType, to: &SqlType| -> Result<Vector> {
        if from.arrow() == to.arrow() {
            return Ok(Vector::array(array));
        }
        let cast = cast(from, to, Coercion::Explicit);
        let cast =
            cast.ok_or_else(|| SqlError::internal(format!("no cast from {from} to {to}")))?;
        cast.call(&[Vector::array(array)], frames.rows(), context)
    };
    let divide = resolve_operator("/", &[sum_type.clone().into(), SqlType::Int8.into()])?;
    let operands = [
        convert(sums, &sum_type, &divide.arguments[0])?,
        convert(Arc::new(sizes(frames)), &SqlType::Int8, &divide.arguments[1])?,
    ];
    let quotients = divide.call(&operands, frames.rows(), context)?.array;
    Ok(Some(convert(quotients, &divide.returns, &function.returns)?.array))
}
