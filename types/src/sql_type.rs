//! PostgreSQL's types, and the Arrow array that holds each.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::Collation;

/// A type with its modifier. Catalog objects store it as JSON, so variant names are frozen.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SqlType {
    /// A quoted literal, NULL or parameter that has not yet met a context.
    Unknown,
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    /// With `None` the scale is not known: values carry 38 places and print without trailing zeros.
    Numeric(Option<Decimal>),
    Text,
    Varchar(Option<u32>),
    /// Held without trailing spaces, so that it compares natively; padded on output.
    Char(Option<u32>),
    Bytea,
    /// Days since 1970; the extremes of `i32` are the infinities.
    Date,
    /// Microseconds since midnight, with the digits kept of a second.
    Time(Option<u8>),
    /// Microseconds since 1970; the extremes of `i64` are the infinities.
    Timestamp(Option<u8>),
    TimestampTz(Option<u8>),
    /// Arrow's month-day-nano layout, with *micro*seconds in the last field for PostgreSQL's range.
    Interval,
    Uuid,
    Json,
    /// Held as its normalized text.
    Jsonb,
    /// One dimension, counted from 1.
    Array(Arc<SqlType>),
    Record(Arc<[RecordField]>),
    Void,
    Name,
    /// PostgreSQL's one-byte `"char"`.
    CatalogChar,
    Oid,
    /// An OID that reads and prints as the name of its object.
    Reg(Reg),
    /// Arrays counted from 0 that print with spaces, as in `pg_index`.
    Int2Vector,
    OidVector,
    /// This and the next two are T-SQL's: a [plain](Self::plain) type with a further rule.
    /// A smallint from 0 to 255.
    TinyInt,
    /// A boolean that converts to and from numbers.
    Bit,
    /// A string type that compares under a collation.
    Collated(Arc<SqlType>, Collation),
}

/// Digits in all, and digits after the point: `scale <= precision <= 38`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Decimal {
    pub precision: u8,
    pub scale: u8,
}

impl Decimal {
    /// Up to this precision values are 64 bits wide; past it, 128.
    pub const NARROW_PRECISION_MAX: u8 = 18;
    pub const PRECISION_MAX: u8 = 38;
    /// The places that a numeric of unknown scale carries, in 256 bits.
    pub const UNCONSTRAINED_SCALE: u8 = 38;
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordField {
    pub name: String,
    pub ty: SqlType,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reg {
    Class,
    Type,
    Proc,
    Procedure,
    Operator,
    Namespace,
    Role,
}

impl SqlType {
    pub fn numeric(precision: u8, scale: u8) -> Self {
        Self::Numeric(Some(Decimal { precision, scale }))
    }

    pub fn array_of(element: SqlType) -> Self {
        Self::Array(Arc::new(element.plain().clone()))
    }

    /// The PostgreSQL type that holds the values, and that clients are told of.
    pub fn plain(&self) -> &SqlType {
        match self {
            Self::TinyInt => &Self::Int2,
            Self::Bit => &Self::Bool,
            Self::Collated(string, _) => string,
            _ => self,
        }
    }

    /// The type of the elements, if this is an array.
    pub fn element(&self) -> Option<&SqlType> {
        match self {
            Self::Array(element) => Some(element),
            Self::Int2Vector => Some(&Self::Int2),
            Self::OidVector => Some(&Self::Oid),
            _ => None,
        }
    }

    /// The one Arrow type in which values of this type travel.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Bool | Self::Bit => DataType::Boolean,
            Self::Int2 | Self::TinyInt => DataType::Int16,
            Self::Int4 => DataType::Int32,
            Self::Int8 | Self::Oid | Self::Reg(_) => DataType::Int64,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            // The widest precision, so that numerics of one scale and width compare without a cast.
            Self::Numeric(Some(decimal)) if decimal.precision <= Decimal::NARROW_PRECISION_MAX => {
                DataType::Decimal64(Decimal::NARROW_PRECISION_MAX, decimal.scale as i8)
            }
            Self::Numeric(Some(decimal)) => {
                DataType::Decimal128(Decimal::PRECISION_MAX, decimal.scale as i8)
            }
            Self::Numeric(None) => DataType::Decimal256(76, Decimal::UNCONSTRAINED_SCALE as i8),
            Self::Unknown
            | Self::Text
            | Self::Varchar(_)
            | Self::Char(_)
            | Self::Collated(..)
            | Self::Json
            | Self::Jsonb
            | Self::Void
            | Self::Name
            | Self::CatalogChar => DataType::Utf8View,
            Self::Bytea => DataType::BinaryView,
            Self::Date => DataType::Date32,
            Self::Time(_) => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp(_) | Self::TimestampTz(_) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Array(element) => DataType::new_list(element.arrow(), true),
            Self::Int2Vector => DataType::new_list(DataType::Int16, true),
            Self::OidVector => DataType::new_list(DataType::Int64, true),
            // Fields are named by position, so that records differing only in names are one type.
            Self::Record(fields) => DataType::Struct(
                (fields.iter().enumerate())
                    .map(|(index, field)| Field::new(index.to_string(), field.ty.arrow(), true))
                    .collect(),
            ),
        }
    }
}
