//! The stored form of a value: in deltastore rows, in min/max bounds and in the catalog.
//!
//! A tag byte, then the payload, little-endian. Lengths are four bytes.

use arrow::datatypes::i256;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use threescore_types::{Interval, Value};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const NARROW_DECIMAL: u8 = 5;
const WIDE_DECIMAL: u8 = 6;
const TEXT: u8 = 7;
const BYTES: u8 = 8;
const INTERVAL: u8 = 9;
const LIST: u8 = 10;

pub(crate) fn encode(value: &Value, out: &mut Vec<u8>) {
    let mut put = |tag: u8, parts: &[&[u8]]| {
        out.push(tag);
        parts.iter().for_each(|part| out.extend_from_slice(part));
    };
    let length = |length: usize| (length as u32).to_le_bytes();
    match value {
        Value::Null => put(NULL, &[]),
        Value::Bool(value) => put(if *value { TRUE } else { FALSE }, &[]),
        Value::Int(value) => put(INT, &[&value.to_le_bytes()]),
        Value::Float(value) => put(FLOAT, &[&value.to_le_bytes()]),
        Value::Decimal(digits) => match digits.to_i128().and_then(|it| i64::try_from(it).ok()) {
            Some(narrow) => put(NARROW_DECIMAL, &[&narrow.to_le_bytes()]),
            None => put(WIDE_DECIMAL, &[&digits.to_le_bytes()]),
        },
        Value::Text(text) => put(TEXT, &[&length(text.len()), text.as_bytes()]),
        Value::Bytes(bytes) => put(BYTES, &[&length(bytes.len()), bytes]),
        Value::Interval(Interval { months, days, micros }) => {
            put(INTERVAL, &[&months.to_le_bytes(), &days.to_le_bytes(), &micros.to_le_bytes()]);
        }
        Value::List(values) => {
            put(LIST, &[&length(values.len())]);
            values.iter().for_each(|value| encode(value, out));
        }
    }
}

/// Takes one value off the front of `input`. `None` means that the bytes are damaged.
pub(crate) fn decode(input: &mut &[u8]) -> Option<Value> {
    let [tag] = take(input)?;
    Some(match tag {
        NULL => Value::Null,
        FALSE => Value::Bool(false),
        TRUE => Value::Bool(true),
        INT => Value::Int(i64::from_le_bytes(take(input)?)),
        FLOAT => Value::Float(f64::from_le_bytes(take(input)?)),
        NARROW_DECIMAL => Value::Decimal(i256::from(i64::from_le_bytes(take(input)?))),
        WIDE_DECIMAL => Value::Decimal(i256::from_le_bytes(take(input)?)),
        TEXT => Value::Text(String::from_utf8(take_counted(input)?).ok()?),
        BYTES => Value::Bytes(take_counted(input)?),
        INTERVAL => Value::Interval(Interval {
            months: i32::from_le_bytes(take(input)?),
            days: i32::from_le_bytes(take(input)?),
            micros: i64::from_le_bytes(take(input)?),
        }),
        LIST => {
            let count = u32::from_le_bytes(take(input)?);
            Value::List((0..count).map(|_| decode(input)).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// As `decode`, without copying text.
pub(crate) fn skip(input: &mut &[u8]) -> Option<()> {
    match *input.first()? {
        INT | FLOAT | NARROW_DECIMAL => take::<9>(input).map(drop),
        TEXT | BYTES => {
            let [_, length @ ..] = take::<5>(input)?;
            input.split_off(..u32::from_le_bytes(length) as usize).map(drop)
        }
        _ => decode(input).map(drop),
    }
}

pub(crate) fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

fn take_counted(input: &mut &[u8]) -> Option<Vec<u8>> {
    let length = u32::from_le_bytes(take(input)?) as usize;
    input.split_off(..length).map(<[u8]>::to_vec)
}

/// For `#[serde(with)]`.
pub(crate) fn serialize<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes);
    bytes.serialize(serializer)
}

/// For `#[serde(with)]`.
pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    let bytes = Vec::<u8>::deserialize(deserializer)?;
    decode(&mut bytes.as_slice()).ok_or_else(|| serde::de::Error::custom("invalid stored value"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_values_are_frozen() {
        let value = Value::List(vec![
            Value::Null,
            Value::Bool(true),
            Value::Int(-2),
            Value::Float(1.0),
            Value::Decimal(i256::from(258_i64)),
            Value::Text("é".into()),
            Value::Bytes(vec![255]),
            Value::Interval(Interval { months: 1, days: 2, micros: 3 }),
        ]);
        let mut bytes = Vec::new();
        encode(&value, &mut bytes);
        let expected: &[&[u8]] = &[
            &[10, 8, 0, 0, 0],
            &[0],
            &[2],
            &[3, 254, 255, 255, 255, 255, 255, 255, 255],
            &[4, 0, 0, 0, 0, 0, 0, 240, 63],
            &[5, 2, 1, 0, 0, 0, 0, 0, 0],
            &[7, 2, 0, 0, 0, 195, 169],
            &[8, 1, 0, 0, 0, 255],
            &[9, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0],
        ];
        assert_eq!(bytes, expected.concat());
        assert_eq!(decode(&mut bytes.as_slice()), Some(value));
        assert_eq!(decode(&mut &bytes[..bytes.len() - 1]), None);
    }
}
