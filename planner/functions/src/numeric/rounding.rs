//! Rounding numerics, asking about their scale, and sorting numbers into buckets.

use arrow::datatypes::i256;
use threescore_types::decimal::{divide, divide_rounding};
use threescore_types::{Decimal, Result, SqlType, Value, bail, sql_error};

use super::number::{Number, SCALE_MAX, Untrimmed};
use super::{Shape, out_of_range};
use crate::key::key_bytes;
use crate::registry::Registry;
use crate::{Argument, ScalarFunction};

/// Divides by a power of ten and settles what becomes of the remainder.
type Rule = fn(i256, i256) -> i256;

pub(super) fn register(registry: &mut Registry) {
    let rules: [(&str, Rule); 5] = [
        ("round(numeric, int4?)", divide_rounding),
        ("trunc(numeric, int4?)", |digits, unit| divide(digits, unit).0),
        ("floor(numeric)", floor),
        ("ceil(numeric)", ceiling),
        ("ceiling(numeric)", ceiling),
    ];
    for (signature, rule) in rules {
        let entry = registry.scalar(&format!("{signature} -> numeric"), move |call| {
            let (numbers, places) = (call.reader::<Untrimmed>(0), call.optional::<i32>(1));
            call.map_rows(|row| {
                numbers
                    .get(row)
                    .0
                    .to_places(places.as_ref().map_or(0, |places| places.get(row)), rule)
            })
        });
        entry.refine(derive_rounded_type);
    }
    registry
        .scalar("sign(numeric) -> numeric", |call| {
            call.map1(|Untrimmed(number)| Ok(number.digits.signum().as_i128() as i64))
        })
        .infallible()
        .refine(|function, _| {
            function.returns = SqlType::numeric(1, 0);
            Ok(())
        });
    registry.scalar("scale(numeric) -> int4", |call| call.map1(|number: Number| Ok(number.scale)));
    registry.scalar("min_scale(numeric) -> int4", |call| {
        call.map1(|number: Number| Ok(number.trimmed().scale))
    });
    registry
        .scalar("trim_scale(numeric) -> numeric", |call| call.map1(|Untrimmed(number)| Ok(number)));

    registry.scalar("width_bucket(numeric, numeric, numeric, int4) -> int4", |call| {
        let (numbers, count) = ([0, 1, 2].map(|index| call.reader(index)), call.reader(3));
        call.map_rows(|row| {
            numeric_bucket(numbers.each_ref().map(|each| each.get(row)), count.get(row))
        })
    });
    registry.scalar("width_bucket(float8, float8, float8, int4) -> int4", |call| {
        let (numbers, count) = ([0, 1, 2].map(|index| call.reader(index)), call.reader(3));
        call.map_rows(|row| {
            float_bucket(numbers.each_ref().map(|each| each.get(row)), count.get(row))
        })
    });
    registry.scalar("width_bucket(anycompatible, anycompatiblearray) -> int4", |call| {
        call.map_values(|values| threshold_bucket(&values[0], &values[1], &call.types[0]))
    });
}

fn floor(digits: i256, unit: i256) -> i256 {
    let (quotient, remainder) = divide(digits, unit);
    if remainder.is_negative() { quotient.wrapping_sub(i256::ONE) } else { quotient }
}

fn ceiling(digits: i256, unit: i256) -> i256 {
    floor(digits.wrapping_neg(), unit).wrapping_neg()
}

/// With a constant number of places the result has a known scale, whatever the operand's.
fn derive_rounded_type(function: &mut ScalarFunction, arguments: &[Argument]) -> Result<()> {
    let places = match arguments.get(1).map(|places| &places.constant) {
        None => 0,
        Some(Some(Value::Int(places))) => *places,
        Some(Some(Value::Text(places))) => places.trim().parse().unwrap_or(i64::MAX),
        Some(_) => return Ok(()),
    };
    if places <= SCALE_MAX.into() {
        let whole =
            Shape::of(&function.arguments[0]).map_or(Decimal::PRECISION_MAX, |own| own.whole);
        let shape = Shape { whole: whole + 1, scale: places.max(0) as u8 };
        (function.returns, function.fallible) = (shape.to_type(), !shape.fits());
    }
    Ok(())
}

/// `inside` gives the bucket, counted from 0, of an operand that is neither before nor past them.
fn bucket(
    count: i32,
    is_empty: bool,
    [is_before, is_past]: [bool; 2],
    inside: impl FnOnce() -> Result<i32>,
) -> Result<i32> {
    if count <= 0 {
        bail!(InvalidArgumentForWidthBucket, "count must be greater than zero");
    }
    if is_empty {
        bail!(InvalidArgumentForWidthBucket, "lower bound cannot equal upper bound");
    }
    if is_before {
        return Ok(0);
    }
    let last = if is_past { count } else { inside()?.min(count - 1) };
    last.checked_add(1).ok_or_else(|| out_of_range(&SqlType::Int4))
}

fn numeric_bucket([operand, start, end]: [Number; 3], count: i32) -> Result<i32> {
    let (mut offset, mut width) = (operand.minus(start)?, end.minus(start)?);
    if width.is_negative() {
        (offset, width) = (offset.negated(), width.negated());
    }
    bucket(count, width.is_zero(), [offset.is_negative(), offset.compare(width)?.is_ge()], || {
        let (index, _) = offset.times(i128::from(count).into())?.divide_whole(width)?;
        Ok(index.digits.as_i128() as i32)
    })
}

fn float_bucket(numbers: [f64; 3], count: i32) -> Result<i32> {
    if numbers.iter().any(|number| number.is_nan()) {
        bail!(InvalidArgumentForWidthBucket, "operand, lower bound, and upper bound cannot be NaN");
    }
    if numbers[1].is_infinite() || numbers[2].is_infinite() {
        bail!(InvalidArgumentForWidthBucket, "lower and upper bounds must be finite");
    }
    let direction = if numbers[1] < numbers[2] { 1.0 } else { -1.0 };
    let [operand, start, end] = numbers.map(|number| number * direction);
    bucket(count, start == end, [operand < start, operand >= end], || {
        Ok((f64::from(count) * (operand - start) / (end - start)) as i32)
    })
}

fn threshold_bucket(operand: &Value, thresholds: &Value, ty: &SqlType) -> Result<Value> {
    let Value::List(thresholds) = thresholds else { return Ok(Value::Null) };
    if thresholds.iter().any(Value::is_null) {
        return Err(sql_error!(NullValueNotAllowed, "thresholds array must not contain NULLs"));
    }
    let keys = thresholds.iter().map(|value| key_bytes(value, ty)).collect::<Result<Vec<_>>>()?;
    let operand = key_bytes(operand, ty)?;
    Ok(Value::Int(keys.partition_point(|threshold| *threshold <= operand) as i64))
}
