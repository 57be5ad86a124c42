//! Casts among integers, numerics and floats.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, i256};
use threescore_types::decimal::{self, pow10, scale_of};
use threescore_types::{Result, SqlType};

use super::Conversion;
use crate::Call;
use crate::numeric::lanes::{Lane, convert};
use crate::numeric::number::{Number, Untrimmed, target_of};
use crate::numeric::{Shape, check_float, out_of_range};

pub(super) fn conversion(from: &SqlType, to: &SqlType) -> Conversion {
    use SqlType::{Float4, Float8, Int2, Int4, Int8, Numeric};
    match (from, to) {
        (Int2, Int4) => Conversion::lossless(|call| convert::<i16, i32>(call, i32::from)),
        (Int2, Int8) => Conversion::lossless(|call| convert::<i16, i64>(call, i64::from)),
        (Int4, Int8) => Conversion::lossless(|call| convert::<i32, i64>(call, i64::from)),
        (Int2, Float4) => Conversion::lossless(|call| convert::<i16, f32>(call, f32::from)),
        (Int2, Float8) => Conversion::lossless(|call| convert::<i16, f64>(call, f64::from)),
        (Int4, Float8) => Conversion::lossless(|call| convert::<i32, f64>(call, f64::from)),
        (Float4, Float8) => Conversion::lossless(|call| convert::<f32, f64>(call, f64::from)),
        (Int4, Float4) => Conversion::infallible(|call| convert(call, |value: i32| value as f32)),
        (Int8, Float4) => Conversion::infallible(|call| convert(call, |value: i64| value as f32)),
        (Int8, Float8) => Conversion::infallible(|call| convert(call, |value: i64| value as f64)),
        (Int8, Int4) => Conversion::checked(|call| {
            call.map1(|value: i64| i32::try_from(value).map_err(|_| out_of_range(&Int4)))
        }),
        (Float8, Float4) => Conversion::checked(|call| {
            call.map1(|value: f64| {
                let narrow = value as f32;
                check_float(narrow.into(), value.is_infinite(), value == 0.0).map(|_| narrow)
            })
        }),
        (Float4 | Float8, Numeric(_)) => Conversion::checked(float_to_numeric),
        (_, Float8) => Conversion::infallible(|call| call.map1(|value: Number| Ok(value.to_f64()))),
        (_, Float4) => {
            Conversion::infallible(|call| call.map1(|value: Number| Ok(value.to_f64() as f32)))
        }
        (_, Int2) => Conversion::checked(to_integer::<i16>),
        (_, Int4) => Conversion::checked(to_integer::<i32>),
        (_, Int8) => Conversion::checked(to_integer::<i64>),
        _ => match (Shape::of(from), Shape::of(to)) {
            (Some(narrow), wide) if wide.is_none_or(|wide| wide.union(narrow) == wide) => {
                let is_held_alike = from.arrow() == to.arrow();
                if is_held_alike { Conversion::relabel() } else { Conversion::lossless(widen) }
            }
            _ => Conversion::checked(|call| call.map1(|Untrimmed(value)| Ok(value))),
        },
    }
}

/// To a numeric that holds every value of the source.
fn widen(call: &Call) -> Result<ArrayRef> {
    fn from<A: Lane + Into<i128>>(call: &Call) -> Result<ArrayRef> {
        let factor = pow10((scale_of(call.returns) - scale_of(&call.types[0])).into());
        let wide = factor.as_i128();
        match call.returns.arrow() {
            DataType::Decimal64(..) => {
                convert(call, |value: A| (value.into() as i64).wrapping_mul(wide as i64))
            }
            DataType::Decimal128(..) => convert(call, |value: A| value.into().wrapping_mul(wide)),
            _ => convert(call, |value: A| i256::from_i128(value.into()).wrapping_mul(factor)),
        }
    }
    match call.types[0].arrow() {
        DataType::Int16 => from::<i16>(call),
        DataType::Int32 => from::<i32>(call),
        DataType::Decimal128(..) => from::<i128>(call),
        _ => from::<i64>(call),
    }
}

/// Floats round halves to even, and numerics away from zero.
fn to_integer<T: Lane + TryFrom<i128>>(call: &Call) -> Result<ArrayRef> {
    let from_float = |value: f64| {
        let rounded = (!value.is_nan()).then(|| value.round_ties_even() as i128);
        rounded.and_then(|whole| T::try_from(whole).ok()).ok_or_else(|| out_of_range(call.returns))
    };
    match call.types[0] {
        SqlType::Float4 => call.map1(|value: f32| from_float(value.into())),
        SqlType::Float8 => call.map1(from_float),
        _ => call.map1(|Untrimmed(value)| {
            value.to_integer::<T>().ok_or_else(|| out_of_range(call.returns))
        }),
    }
}

/// Keeps only the digits that the float is sure of, so that 0.1 stays 0.1.
fn float_to_numeric(call: &Call) -> Result<ArrayRef> {
    let (target, scale) = (target_of(call.returns), scale_of(call.returns).into());
    let read = |value: f64, digits: u32| {
        let text = format!("{value:.*e}", digits as usize - 1);
        Ok(Number { digits: decimal::parse(&text, target)?, scale })
    };
    match call.types[0] {
        SqlType::Float4 => call.map1(|value: f32| read(value.into(), f32::DIGITS)),
        _ => call.map1(|value: f64| read(value, f64::DIGITS)),
    }
}
