//! Index keys: bytes that are equal, and ordered, exactly as the SQL values are.
//!
//! Each value is a marker and a payload that says where it ends, so keys of several columns are
//! simply joined.

use std::cmp::Ordering;

use threescore_types::{Decimal, Result, SqlType, Value, json};

const END_OF_LIST: u8 = 0;
const PRESENT: u8 = 1;
/// After every value, where PostgreSQL sorts it.
const NULL: u8 = 2;

pub(crate) fn encode(value: &Value, ty: &SqlType, out: &mut Vec<u8>) -> Result<()> {
    out.push(if value.is_null() { NULL } else { PRESENT });
    match value {
        Value::Null => {}
        Value::Bool(value) => out.push(u8::from(*value)),
        Value::Int(value) => put_signed(&value.to_be_bytes(), out),
        Value::Float(value) => {
            let bits = canonical_bits(*value);
            let ordered = if bits >> 63 == 0 { bits | 1 << 63 } else { !bits };
            out.extend_from_slice(&ordered.to_be_bytes());
        }
        Value::Decimal(digits) => {
            let width = match ty {
                SqlType::Numeric(Some(it)) if it.precision <= Decimal::NARROW_PRECISION_MAX => 8,
                SqlType::Numeric(Some(_)) => 16,
                _ => 32,
            };
            put_signed(&digits.to_be_bytes()[32 - width..], out);
        }
        Value::Text(text) if *ty == SqlType::Jsonb => put_escaped(&json::sort_key(text)?, out),
        Value::Text(text) => put_escaped(ty.fold(text).as_bytes(), out),
        Value::Bytes(bytes) => put_escaped(bytes, out),
        Value::Interval(interval) => put_signed(&interval.span().to_be_bytes(), out),
        Value::List(values) => {
            for (index, value) in values.iter().enumerate() {
                let inner = match ty {
                    SqlType::Record(fields) => &fields[index].ty,
                    _ => ty.element().unwrap_or(ty),
                };
                encode(value, inner, out)?;
            }
            out.push(END_OF_LIST);
        }
    }
    Ok(())
}

/// The order of two values' keys.
pub fn compare(left: &Value, right: &Value, ty: &SqlType) -> Ordering {
    if !matches!(left, Value::Text(_) | Value::List(_)) {
        return left.compare(right);
    }
    let key = |value| {
        let mut bytes = Vec::new();
        encode(value, ty, &mut bytes).map(|()| bytes).ok()
    };
    key(left).cmp(&key(right))
}

/// SQL has one zero and one NaN.
pub(super) fn canonical_bits(value: f64) -> u64 {
    const NAN: u64 = 0x7ff8_0000_0000_0000;
    if value.is_nan() { NAN } else { (value + 0.0).to_bits() }
}

fn put_signed(big_endian: &[u8], out: &mut Vec<u8>) {
    out.push(big_endian[0] ^ 0x80);
    out.extend_from_slice(&big_endian[1..]);
}

/// A zero byte becomes `00 ff`, and `00 00` ends the string.
fn put_escaped(bytes: &[u8], out: &mut Vec<u8>) {
    for &byte in bytes {
        out.push(byte);
        if byte == 0 {
            out.push(0xff);
        }
    }
    out.extend_from_slice(&[0, 0]);
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::i256;
    use threescore_types::Interval;

    use super::*;

    fn hex(value: Value, ty: SqlType) -> String {
        let mut bytes = Vec::new();
        encode(&value, &ty, &mut bytes).unwrap();
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    #[test]
    fn keys_are_frozen() {
        assert_eq!(hex(Value::Null, SqlType::Int4), "02");
        assert_eq!(hex(Value::Bool(true), SqlType::Bool), "0101");
        assert_eq!(hex(Value::Int(-1), SqlType::Int4), "017fffffffffffffff");
        assert_eq!(hex(Value::Float(-0.0), SqlType::Float8), "018000000000000000");
        assert_eq!(hex(Value::Float(-1.0), SqlType::Float8), "01400fffffffffffff");
        let digits = Value::Decimal(i256::from(258_i64));
        assert_eq!(hex(digits, SqlType::numeric(9, 2)), "018000000000000102");
        assert_eq!(hex(Value::Text("ab".into()), SqlType::Text), "0161620000");
        assert_eq!(hex(Value::Bytes(vec![0, 1]), SqlType::Bytea), "0100ff010000");
        let day = Value::Interval(Interval { months: 0, days: 1, micros: 0 });
        assert_eq!(hex(day, SqlType::Interval), "018000000000000000000000141dd76000");
        let list = Value::List(vec![Value::Bool(false), Value::Null]);
        assert_eq!(hex(list, SqlType::array_of(SqlType::Bool)), "0101000200");
    }
}
