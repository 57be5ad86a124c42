//! Canonical keys: stand-ins on which Arrow's equality, order and hashing are SQL's.
//!
//! Most types are their own key. Floats are not (-0 equals 0, and every NaN equals every other), nor
//! intervals ('1 day' equals '24 hours'), jsonb (1.0 equals 1), collated text, arrays or records.

use std::sync::Arc;

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::cmp;
use arrow::error::ArrowError;
use threescore_types::{Decimal, Interval, Result, SqlType, Value, bail, json};

use crate::numeric::lanes::convert;
use crate::{Call, Context, Recipe, ScalarFunction, Vector};

/// In the key of an array or a record: the end sorts before any element, and null after all.
const END: u8 = 0;
const PRESENT: u8 = 1;
const NULL: u8 = 2;

/// The function that gives a type's key; `None` if its values serve as they are.
pub fn comparison_key(ty: &SqlType) -> Result<Option<Arc<ScalarFunction>>> {
    check_comparable(ty)?;
    let (returns, kernel): (_, fn(&Call) -> Result<ArrayRef>) = match ty {
        SqlType::Float4 => (ty.clone(), |call| {
            convert(call, |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 })
        }),
        SqlType::Float8 => (ty.clone(), |call| convert(call, canonical_float)),
        SqlType::Interval => (SqlType::numeric(Decimal::PRECISION_MAX, 0), |call| {
            call.map1(|interval: Interval| Ok(interval.span()))
        }),
        SqlType::Collated(_, collation) if !collation.is_exact() => {
            (SqlType::Text, |call| call.map1(|text| Ok(call.types[0].fold(text))))
        }
        SqlType::Jsonb => (SqlType::Bytea, |call| call.map1(json::sort_key)),
        SqlType::Array(_) | SqlType::Int2Vector | SqlType::OidVector | SqlType::Record(_) => {
            (SqlType::Bytea, |call| call.map1(|value: Value| key_bytes(&value, &call.types[0])))
        }
        _ => return Ok(None),
    };
    let function = ScalarFunction::new("comparison_key", vec![ty.clone()], returns, kernel);
    Ok(Some(ScalarFunction { fallible: false, ..function }.made_by(Recipe::ComparisonKey)))
}

/// The keys of these values.
pub(crate) fn keys(values: &Vector, ty: &SqlType, context: &Context) -> Result<Vector> {
    match comparison_key(ty)? {
        Some(key) => key.call(std::slice::from_ref(values), values.array.len(), context),
        None => Ok(values.clone()),
    }
}

fn check_comparable(ty: &SqlType) -> Result<()> {
    match ty {
        SqlType::Json | SqlType::Void => {
            bail!(UndefinedFunction, "could not identify an equality operator for type {ty}")
        }
        SqlType::Array(element) => check_comparable(element),
        SqlType::Record(fields) => fields.iter().try_for_each(|field| check_comparable(&field.ty)),
        _ => Ok(()),
    }
}

fn canonical_float(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }
}

/// Bytes whose order is that of the values, with null last.
pub(crate) fn key_bytes(value: &Value, ty: &SqlType) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    encode(value, ty, &mut key)?;
    Ok(key)
}

fn encode(value: &Value, ty: &SqlType, key: &mut Vec<u8>) -> Result<()> {
    key.push(if value.is_null() { NULL } else { PRESENT });
    match (value, ty) {
        (Value::Null, _) => {}
        (Value::Bool(truth), _) => key.push(u8::from(*truth)),
        (Value::Int(number), _) => encode_signed(number.to_be_bytes(), key),
        (Value::Float(number), _) => {
            let bits = canonical_float(*number).to_bits().cast_signed();
            encode_signed(if bits < 0 { bits ^ i64::MAX } else { bits }.to_be_bytes(), key);
        }
        (Value::Decimal(digits), _) => encode_signed(digits.to_be_bytes(), key),
        (Value::Interval(interval), _) => encode_signed(interval.span().to_be_bytes(), key),
        (Value::Text(text), SqlType::Jsonb) => encode_bytes(&json::sort_key(text)?, key),
        (Value::Text(text), _) => encode_bytes(ty.fold(text).as_bytes(), key),
        (Value::Bytes(bytes), _) => encode_bytes(bytes, key),
        (Value::List(values), SqlType::Record(fields)) => {
            for (value, field) in values.iter().zip(fields.iter()) {
                encode(value, &field.ty, key)?;
            }
        }
        (Value::List(values), _) => {
            values.iter().try_for_each(|value| encode(value, ty.element().unwrap_or(ty), key))?;
            key.push(END);
        }
    }
    Ok(())
}

fn encode_signed<const N: usize>(mut big_endian: [u8; N], key: &mut Vec<u8>) {
    big_endian[0] ^= 0x80;
    key.extend(big_endian);
}

/// Ends with two zeros; a zero within is followed by 0xff, so a prefix sorts first.
fn encode_bytes(bytes: &[u8], key: &mut Vec<u8>) {
    for &byte in bytes {
        key.push(byte);
        if byte == 0 {
            key.push(0xff);
        }
    }
    key.extend([0, 0]);
}

/// One of the six comparisons of two values of this type, as a function.
pub fn comparison(symbol: &str, ty: &SqlType) -> Result<Arc<ScalarFunction>> {
    let compare: fn(&dyn Datum, &dyn Datum) -> Result<_, ArrowError> = match symbol {
        "=" => cmp::eq,
        "<>" | "!=" => cmp::neq,
        "<" => cmp::lt,
        "<=" => cmp::lt_eq,
        ">" => cmp::gt,
        ">=" => cmp::gt_eq,
        _ => bail!(UndefinedFunction, "operator does not exist: {ty} {symbol} {ty}"),
    };
    let key = comparison_key(ty)?;
    let function = ScalarFunction::new(symbol, vec![ty.clone(); 2], SqlType::Bool, move |call| {
        let operand = |index: usize| match &key {
            Some(key) => key.call(&call.arguments[index..=index], call.rows, call.context),
            None => Ok(call.arguments[index].clone()),
        };
        Ok(Arc::new(compare(&operand(0)?, &operand(1)?)?))
    });
    Ok(ScalarFunction { fallible: false, ..function }.made_by(Recipe::Comparison))
}
