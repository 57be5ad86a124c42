//! Which distribution a key belongs to.
//!
//! Values that SQL calls equal hash alike, also across types: 5, 5::bigint and 5.00 meet in one
//! distribution, so tables keyed on any of them join without moving rows.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type, i256};
use threescore_types::{DISTRIBUTIONS, Decimal, SqlType, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::key;

const NULL_HASH: u64 = 0;

/// The distribution of a row whose hash columns have these values.
pub fn distribution_of(key: &[(Value, SqlType)]) -> usize {
    let hash = key.iter().fold(0, |hash, (value, ty)| combine(hash, hash_value(value, ty)));
    usize::from(reduce(hash))
}

/// Whether equal values of the two types always share a distribution.
pub fn distributes_alike(left: &SqlType, right: &SqlType) -> bool {
    use SqlType::*;
    let exact = |ty: &SqlType| matches!(ty.plain(), Int2 | Int4 | Int8 | Numeric(_));
    let float = |ty: &SqlType| matches!(ty, Float4 | Float8);
    let text = |ty: &SqlType| matches!(ty.plain(), Text | Varchar(_) | Char(_));
    (exact(left) && exact(right))
        || (float(left) && float(right))
        || (text(left) && text(right) && left.collation() == right.collation())
        || (left.without_modifier() == right.without_modifier() && left.arrow() == right.arrow())
}

/// [`distribution_of`] for every row of some columns.
pub fn distribute(key: &[(&ArrayRef, &SqlType)], rows: usize, out: &mut Vec<u8>) {
    let mut hashes = vec![0; rows];
    for (array, ty) in key {
        match array.data_type() {
            DataType::Int32 => {
                let values = array.as_primitive::<Int32Type>().values();
                fold(&mut hashes, array, |row| hash_integer(values[row].into()));
            }
            DataType::Int64 => {
                let values = array.as_primitive::<Int64Type>().values();
                fold(&mut hashes, array, |row| hash_integer(values[row]));
            }
            DataType::Utf8View if **ty != SqlType::Jsonb => {
                let strings = array.as_string_view();
                fold(&mut hashes, array, |row| hash_text(&ty.fold(strings.value(row))));
            }
            _ => fold(&mut hashes, array, |row| hash_value(&Value::from_array(array, row), ty)),
        }
    }
    out.extend(hashes.into_iter().map(reduce));
}

fn fold(hashes: &mut [u64], array: &ArrayRef, hash_row: impl Fn(usize) -> u64) {
    let nulls = array.nulls();
    for (row, hash) in hashes.iter_mut().enumerate() {
        let null = nulls.is_some_and(|nulls| nulls.is_null(row));
        *hash = combine(*hash, if null { NULL_HASH } else { hash_row(row) });
    }
}

fn hash_value(value: &Value, ty: &SqlType) -> u64 {
    match value {
        Value::Null => NULL_HASH,
        Value::Int(value) => hash_integer(*value),
        Value::Float(value) => mix(key::canonical_bits(*value)),
        Value::Decimal(digits) => match ty {
            SqlType::Numeric(Some(decimal)) => hash_decimal(*digits, decimal.scale),
            _ => hash_decimal(*digits, Decimal::UNCONSTRAINED_SCALE),
        },
        Value::Text(text) if *ty != SqlType::Jsonb => hash_text(&ty.fold(text)),
        _ => {
            let mut bytes = Vec::new();
            // Only malformed jsonb has no key, and it equals nothing that is stored.
            key::encode(value, ty, &mut bytes).map_or(NULL_HASH, |()| xxh3_64(&bytes))
        }
    }
}

fn hash_integer(value: i64) -> u64 {
    mix(value as u64)
}

/// Trailing zeros go first, so that the scale makes no difference.
fn hash_decimal(mut digits: i256, mut scale: u8) -> u64 {
    for step in [16, 4, 1] {
        let divisor = i256::from(10_i64.pow(step.into()));
        while scale >= step && digits.wrapping_rem(divisor) == i256::ZERO {
            digits = digits.wrapping_div(divisor);
            scale -= step;
        }
    }
    match digits.to_i128().and_then(|digits| i64::try_from(digits).ok()) {
        Some(integer) if scale == 0 => hash_integer(integer),
        _ => xxh3_64_with_seed(&digits.to_le_bytes(), scale.into()),
    }
}

/// Trailing spaces go first, as they do when text meets `char(n)`.
fn hash_text(text: &str) -> u64 {
    xxh3_64(text.trim_end_matches(' ').as_bytes())
}

/// One step of the SplitMix64 generator.
pub(crate) fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

fn combine(hash: u64, column: u64) -> u64 {
    hash.rotate_left(23).wrapping_mul(5).wrapping_add(column)
}

fn reduce(hash: u64) -> u8 {
    (((hash >> 32) * DISTRIBUTIONS as u64) >> 32) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples() -> Vec<(Value, SqlType)> {
        vec![
            (Value::Null, SqlType::Int4),
            (Value::Int(1), SqlType::Int4),
            (Value::Int(-7_000_000_000), SqlType::Int8),
            (Value::Int(9131), SqlType::Date),
            (Value::Float(1.5), SqlType::Float8),
            (Value::Decimal(i256::from(1250_i64)), SqlType::numeric(9, 3)),
            (Value::Text("threescore".into()), SqlType::Text),
            (Value::Text(r#"{"a": [1, "b", null]}"#.into()), SqlType::Jsonb),
            (Value::Bytes(vec![7; 16]), SqlType::Uuid),
            (Value::Bool(true), SqlType::Bool),
        ]
    }

    #[test]
    fn distributions_are_frozen() {
        let each: Vec<_> = samples().chunks(1).map(distribution_of).collect();
        assert_eq!(
            (each, distribution_of(&samples())),
            (vec![0, 33, 17, 26, 50, 36, 35, 9, 11, 1], 45)
        );
    }

    #[test]
    fn columns_hash_as_their_values_do() {
        for (value, ty) in samples() {
            let mut out = Vec::new();
            distribute(&[(&value.to_array(&ty).unwrap(), &ty)], 1, &mut out);
            assert_eq!(usize::from(out[0]), distribution_of(&[(value, ty)]));
        }
    }

    #[test]
    fn equal_numbers_share_a_distribution() {
        for number in -200_i64..200 {
            let scaled = |scale| i256::from(number) * i256::from(10_i64).wrapping_pow(scale);
            let expected = distribution_of(&[(Value::Int(number), SqlType::Int2)]);
            for (digits, ty) in
                [(scaled(2), SqlType::numeric(9, 2)), (scaled(38), SqlType::Numeric(None))]
            {
                assert_eq!(distribution_of(&[(Value::Decimal(digits), ty)]), expected);
            }
        }
    }
}
