//! The SQL type that holds each Arrow type without loss, and the values in it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, PrimitiveArray, StringViewBuilder};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal64Type, Decimal128Type, Field, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType,
};
use arrow::json::writer::{EncoderOptions, make_encoder};
use threescore_types::datetime::{MICROS_PER_DAY, check_date, check_timestamp};
use threescore_types::{Decimal, Result, SqlType, sql_error};

use super::convert::Faults;

pub(crate) fn natural_type(stored: &DataType) -> SqlType {
    use DataType::*;
    match stored {
        Boolean => SqlType::Bool,
        Int8 | UInt8 | Int16 => SqlType::Int2,
        UInt16 | Int32 => SqlType::Int4,
        UInt32 | Int64 => SqlType::Int8,
        UInt64 => SqlType::numeric(20, 0),
        Float16 | Float32 => SqlType::Float4,
        Float64 => SqlType::Float8,
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => match u8::try_from(*scale) {
            Ok(scale) if *digits <= Decimal::PRECISION_MAX => SqlType::numeric(*digits, scale),
            Ok(..=Decimal::UNCONSTRAINED_SCALE) => SqlType::Numeric(None),
            _ => SqlType::Text,
        },
        Date32 | Date64 => SqlType::Date,
        Time32(_) | Time64(_) => SqlType::Time(None),
        Timestamp(_, None) => SqlType::Timestamp(None),
        Timestamp(_, Some(_)) => SqlType::TimestampTz(None),
        Duration(_) => SqlType::Interval,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => SqlType::Bytea,
        Dictionary(_, values) => natural_type(values),
        _ => SqlType::Text,
    }
}

/// The array that `ty`, the natural type, has for these values. One out of range is a fault.
pub(super) fn naturalize(stored: &ArrayRef, ty: &SqlType, faults: &mut Faults) -> Result<ArrayRef> {
    use DataType::*;
    let strict = CastOptions { safe: false, ..Default::default() };
    let micros = |unit: &TimeUnit, value: i64| match unit {
        TimeUnit::Second => i128::from(value) * 1_000_000,
        TimeUnit::Millisecond => i128::from(value) * 1000,
        TimeUnit::Microsecond => i128::from(value),
        TimeUnit::Nanosecond => i128::from(value.div_euclid(1000)),
    };
    Ok(match (stored.data_type(), ty.arrow()) {
        (Dictionary(_, values), _) => return naturalize(&cast(stored, values)?, ty, faults),
        (nested, _) if nested.is_nested() => as_json(stored)?,
        (Decimal64(..), to @ Decimal64(..)) => {
            Arc::new(stored.as_primitive::<Decimal64Type>().clone().with_data_type(to))
        }
        (Decimal128(..), to @ Decimal128(..)) => {
            Arc::new(stored.as_primitive::<Decimal128Type>().clone().with_data_type(to))
        }
        // DuckDB's infinities are the greatest value and its negative.
        (Date32 | Date64, _) => {
            each::<Date32Type>(&cast(stored, &Date32)?, faults, |days| match days {
                _ if days.abs() < i32::MAX.into() => check_date(days),
                _ => Ok(if days > 0 { i32::MAX } else { i32::MIN }),
            })?
        }
        (Timestamp(unit, _), _) => {
            each::<TimestampMicrosecondType>(stored, faults, |value| match value {
                i64::MAX => Ok(i64::MAX),
                _ if value <= -i64::MAX => Ok(i64::MIN),
                _ => check_timestamp(micros(unit, value)),
            })?
        }
        (Time32(unit) | Time64(unit), _) => {
            each::<Time64MicrosecondType>(stored, faults, |value| {
                let time = i64::try_from(micros(unit, value))
                    .ok()
                    .filter(|it| (0..=MICROS_PER_DAY).contains(it));
                time.ok_or_else(|| sql_error!(DatetimeFieldOverflow, "time out of range"))
            })?
        }
        (Duration(unit), _) => each::<IntervalMonthDayNanoType>(stored, faults, |value| {
            let span =
                i64::try_from(micros(unit, value)).map(|it| IntervalMonthDayNano::new(0, 0, it));
            span.map_err(|_| sql_error!(DatetimeFieldOverflow, "interval out of range"))
        })?,
        (FixedSizeBinary(_), BinaryView) => cast(&cast(stored, &Binary)?, &BinaryView)?,
        (_, to) => cast_with_options(stored, &to, &strict)
            .map_err(|error| sql_error!(DataException, "{error}"))?,
    })
}

/// Maps the integers that an array is stored as.
fn each<T: ArrowPrimitiveType>(
    stored: &ArrayRef,
    faults: &mut Faults,
    map: impl Fn(i64) -> Result<T::Native>,
) -> Result<ArrayRef> {
    let narrow = matches!(stored.data_type(), DataType::Date32 | DataType::Time32(_));
    let integers = cast(stored, if narrow { &DataType::Int32 } else { &DataType::Int64 })?;
    let integers = cast(&integers, &DataType::Int64)?;
    let integers: &Int64Array = integers.as_primitive::<Int64Type>();
    let values = integers.values().iter().enumerate().map(|(row, value)| {
        map(*value).unwrap_or_else(|error| {
            faults.extend(integers.is_valid(row).then_some((row, error)));
            T::Native::default()
        })
    });
    Ok(Arc::new(PrimitiveArray::<T>::new(values.collect(), integers.nulls().cloned())))
}

fn as_json(stored: &ArrayRef) -> Result<ArrayRef> {
    let stored = &cast(stored, &with_text_keys(stored.data_type()))?;
    let field = Arc::new(Field::new("", stored.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, stored, &options)
        .map_err(|error| sql_error!(FeatureNotSupported, "it has no form in JSON: {error}"))?;
    let (mut texts, mut text) = (StringViewBuilder::with_capacity(stored.len()), Vec::new());
    for row in 0..stored.len() {
        text.clear();
        if encoder.is_null(row) {
            texts.append_null();
        } else {
            encoder.encode(row, &mut text);
            texts.append_value(String::from_utf8_lossy(&text));
        }
    }
    Ok(Arc::new(texts.finish()))
}

/// The keys of a JSON object are text.
fn with_text_keys(ty: &DataType) -> DataType {
    let retyped = |field: &Field, ty| Arc::new(field.clone().with_data_type(ty));
    let inner = |field: &Arc<Field>| retyped(field, with_text_keys(field.data_type()));
    match ty {
        DataType::List(element) => DataType::List(inner(element)),
        DataType::LargeList(element) => DataType::LargeList(inner(element)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::Map(entries, is_sorted) if let DataType::Struct(pair) = entries.data_type() => {
            let pair = vec![retyped(&pair[0], DataType::Utf8), inner(&pair[1])];
            DataType::Map(retyped(entries, DataType::Struct(pair.into())), *is_sorted)
        }
        other => other.clone(),
    }
}
