//! The standard's description of a type.

use threescore_storage::Oid;
use threescore_types::SqlType;

use crate::system::Scope;

const CHARACTER_BYTES_MAX: u32 = 4;
const TEXT_BYTES_MAX: u32 = 1 << 30;
const SECOND_DIGITS_MAX: u8 = 6;

pub fn data_type(scope: &Scope, ty: Oid) -> Option<String> {
    match SqlType::from_oid(ty) {
        Some(ty) if ty.element().is_some() => Some("ARRAY".to_owned()),
        _ => scope.type_name(ty, None),
    }
}

pub fn character_length(ty: &SqlType) -> Option<u32> {
    match *ty.plain() {
        SqlType::Varchar(length) | SqlType::Char(length) => length,
        _ => None,
    }
}

pub fn octet_length(ty: &SqlType) -> Option<u32> {
    matches!(ty.plain(), SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_))
        .then(|| character_length(ty).map_or(TEXT_BYTES_MAX, |length| length * CHARACTER_BYTES_MAX))
}

#[derive(Default)]
pub struct NumericShape {
    pub precision: Option<u8>,
    pub radix: Option<u8>,
    pub scale: Option<u8>,
}

pub fn numeric_shape(ty: &SqlType) -> NumericShape {
    let (precision, radix, scale) = match *ty.plain() {
        SqlType::Int2 => (Some(16), 2, Some(0)),
        SqlType::Int4 => (Some(32), 2, Some(0)),
        SqlType::Int8 => (Some(64), 2, Some(0)),
        SqlType::Float4 => (Some(24), 2, None),
        SqlType::Float8 => (Some(53), 2, None),
        SqlType::Numeric(digits) => (digits.map(|it| it.precision), 10, digits.map(|it| it.scale)),
        _ => return NumericShape::default(),
    };
    NumericShape { precision, radix: Some(radix), scale }
}

pub fn datetime_precision(ty: &SqlType) -> Option<u8> {
    match *ty.plain() {
        SqlType::Date => Some(0),
        SqlType::Interval => Some(SECOND_DIGITS_MAX),
        SqlType::Time(digits) | SqlType::Timestamp(digits) | SqlType::TimestampTz(digits) => {
            Some(digits.unwrap_or(SECOND_DIGITS_MAX))
        }
        _ => None,
    }
}
