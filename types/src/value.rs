//! One value outside an array: a constant, a parameter, a minimum.

use std::hash::{Hash, Hasher};

use arrow::datatypes::i256;

/// A value as it is held. Its meaning comes from the [`SqlType`](crate::SqlType) beside it.
///
/// Equality and hashing are of the representation, not SQL's.
#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Bool(bool),
    /// The integers, OIDs, dates, times and timestamps.
    Int(i64),
    /// Both widths.
    Float(f64),
    /// The digits of a numeric of any width, without the point.
    Decimal(i256),
    Text(String),
    /// bytea and uuid.
    Bytes(Vec<u8>),
    Interval(Interval),
    /// An array's elements or a record's fields.
    List(Vec<Value>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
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
