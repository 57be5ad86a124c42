//! One value outside an array: a constant, a parameter, a minimum.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal64Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type,
    Int16Type, Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimestampMicrosecondType, i256,
};
use serde::{Deserialize, Serialize};

use crate::{ColumnBuilder, Result, SqlType};

/// A value as it is held. Its meaning comes from the [`SqlType`](crate::SqlType) beside it.
///
/// Equality and hashing are of the representation, not SQL's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    /// The integers, OIDs, dates, times and timestamps.
    Int(i64),
    /// Both widths.
    Float(#[serde(with = "float_bits")] f64),
    /// The digits of a numeric of any width, without the point.
    Decimal(#[serde(with = "decimal_digits")] i256),
    Text(String),
    /// bytea and uuid.
    Bytes(Vec<u8>),
    Interval(Interval),
    /// An array's elements or a record's fields.
    List(Vec<Value>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(held: IntervalMonthDayNano) -> Self {
        Self { months: held.months, days: held.days, micros: held.nanoseconds }
    }
}

impl From<Interval> for IntervalMonthDayNano {
    fn from(interval: Interval) -> Self {
        Self::new(interval.months, interval.days, interval.micros)
    }
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// One row of an array whose type is some [`SqlType::arrow`].
    pub fn from_array(array: &dyn Array, row: usize) -> Self {
        macro_rules! at {
            ($type:ty) => {
                array.as_primitive::<$type>().value(row)
            };
        }
        if array.is_null(row) {
            return Self::Null;
        }
        match array.data_type() {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool(array.as_boolean().value(row)),
            DataType::Int16 => Self::Int(at!(Int16Type).into()),
            DataType::Int32 => Self::Int(at!(Int32Type).into()),
            DataType::Int64 => Self::Int(at!(Int64Type)),
            DataType::Date32 => Self::Int(at!(Date32Type).into()),
            DataType::Time64(_) => Self::Int(at!(Time64MicrosecondType)),
            DataType::Timestamp(..) => Self::Int(at!(TimestampMicrosecondType)),
            DataType::Float32 => Self::Float(at!(Float32Type).into()),
            DataType::Float64 => Self::Float(at!(Float64Type)),
            DataType::Decimal64(..) => Self::Decimal(at!(Decimal64Type).into()),
            DataType::Decimal128(..) => Self::Decimal(i256::from_i128(at!(Decimal128Type))),
            DataType::Decimal256(..) => Self::Decimal(at!(Decimal256Type)),
            DataType::Interval(_) => Self::Interval(at!(IntervalMonthDayNanoType).into()),
            DataType::Utf8View => Self::Text(array.as_string_view().value(row).to_string()),
            DataType::BinaryView => Self::Bytes(array.as_binary_view().value(row).to_vec()),
            DataType::FixedSizeBinary(_) => {
                Self::Bytes(array.as_fixed_size_binary().value(row).to_vec())
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                let offsets = list.value_offsets();
                let elements = offsets[row] as usize..offsets[row + 1] as usize;
                Self::List(elements.map(|index| Self::from_array(list.values(), index)).collect())
            }
            DataType::Struct(_) => {
                let fields = array.as_struct().columns().iter();
                Self::List(fields.map(|field| Self::from_array(field, row)).collect())
            }
            other => unreachable!("no SQL type is held as {other}"),
        }
    }

    /// An array of length 1. Fails only if the value is not of this type.
    pub fn to_array(&self, ty: &SqlType) -> Result<ArrayRef> {
        array_of([self], ty)
    }

    /// SQL's order for two values of one type, with NULL last. Not jsonb's, which is held as text.
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => {
                a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Interval(a), Self::Interval(b)) => a.span().cmp(&b.span()),
            (Self::List(a), Self::List(b)) => (a.iter().zip(b))
                .map(|(a, b)| a.compare(b))
                .find(|order| order.is_ne())
                .unwrap_or_else(|| a.len().cmp(&b.len())),
            _ => self.is_null().cmp(&other.is_null()),
        }
    }
}

/// An array of these values, owned or borrowed.
pub fn array_of<V: std::borrow::Borrow<Value>>(
    values: impl IntoIterator<Item = V>,
    ty: &SqlType,
) -> Result<ArrayRef> {
    let values = values.into_iter();
    let mut builder = ColumnBuilder::new(ty, values.size_hint().0);
    for value in values {
        builder.push_value(value.borrow())?;
    }
    Ok(builder.finish())
}

/// Floats are stored as their bits, since JSON has no NaN or infinity.
mod float_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}

/// Decimals are stored as a string of digits, since no format has 256-bit integers.
mod decimal_digits {
    use arrow::datatypes::i256;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &i256, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&value.to_string())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i256, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Decimal(a), Self::Decimal(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::Interval(a), Self::Interval(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => {}
            Self::Bool(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            Self::Float(value) => value.to_bits().hash(state),
            Self::Decimal(value) => value.hash(state),
            Self::Text(value) => value.hash(state),
            Self::Bytes(value) => value.hash(state),
            Self::Interval(value) => value.hash(state),
            Self::List(values) => values.hash(state),
        }
    }
}
