//! Writing values in their binary forms.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, i256};

use super::{
    GROUP_DIGITS, JSONB_VERSION, NUMERIC_NEGATIVE, NUMERIC_POSITIVE, is_infinite_date,
    is_infinite_timestamp,
};
use crate::datetime::{POSTGRES_EPOCH_DAYS, POSTGRES_EPOCH_MICROS};
use crate::output::{WriteRow, padded_width, write_padded};
use crate::{Decimal, SqlType, TextStyle, Value, decimal};

/// Encodes the rows of one column.
pub struct BinaryWriter(WriteRow);

impl BinaryWriter {
    /// The style is taken for symmetry with text; no binary form depends on it.
    pub fn new(array: &ArrayRef, ty: &SqlType, _style: &TextStyle) -> Self {
        if *array.data_type() == DataType::Utf8View && ty.is_string() {
            let (strings, width) = (array.as_string_view().clone(), padded_width(ty));
            return Self(Box::new(move |row, out| write_padded(strings.value(row), width, out)));
        }
        let (array, ty) = (array.clone(), ty.clone());
        Self(Box::new(move |row, out| write_binary(&Value::from_array(&array, row), &ty, out)))
    }

    /// Appends a row that is not null, without its length.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        (self.0)(row, out);
    }
}

fn write_binary(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    match (value, ty) {
        (Value::Null, _) => {}
        (Value::Bool(truth), _) => out.push(u8::from(*truth)),
        (Value::Int(number), _) => write_integer(*number, ty, out),
        (Value::Float(number), SqlType::Float4) => out.extend((*number as f32).to_be_bytes()),
        (Value::Float(number), _) => out.extend(number.to_be_bytes()),
        (Value::Decimal(digits), SqlType::Numeric(target)) => write_numeric(*digits, *target, out),
        (Value::Decimal(digits), _) => write_numeric(*digits, None, out),
        (Value::Text(text), SqlType::CatalogChar) => out.push(text.bytes().next().unwrap_or(0)),
        (Value::Text(text), _) => {
            if *ty == SqlType::Jsonb {
                out.push(JSONB_VERSION);
            }
            write_padded(text, padded_width(ty), out);
        }
        (Value::Bytes(bytes), _) => out.extend_from_slice(bytes),
        (Value::Interval(interval), _) => {
            out.extend(interval.micros.to_be_bytes());
            out.extend(interval.days.to_be_bytes());
            out.extend(interval.months.to_be_bytes());
        }
        (Value::List(values), SqlType::Record(fields)) => {
            out.extend((fields.len() as i32).to_be_bytes());
            for (value, field) in values.iter().zip(fields.iter()) {
                out.extend(field.ty.oid().to_be_bytes());
                write_with_length(value, &field.ty, out);
            }
        }
        (Value::List(values), _) => write_array(values, ty, out),
    }
}

fn write_integer(number: i64, ty: &SqlType, out: &mut Vec<u8>) {
    let number = match ty {
        SqlType::Date if !is_infinite_date(number) => number - i64::from(POSTGRES_EPOCH_DAYS),
        SqlType::Timestamp(_) | SqlType::TimestampTz(_) if !is_infinite_timestamp(number) => {
            number.saturating_sub(POSTGRES_EPOCH_MICROS)
        }
        _ => number,
    };
    let size = ty.size().clamp(1, 8) as usize;
    out.extend_from_slice(&number.to_be_bytes()[8 - size..]);
}

fn write_with_length(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    out.extend((-1i32).to_be_bytes());
    if !value.is_null() {
        let start = out.len();
        write_binary(value, ty, out);
        let length = (out.len() - start) as i32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

fn write_array(values: &[Value], ty: &SqlType, out: &mut Vec<u8>) {
    let element = ty.element().unwrap_or(ty);
    out.extend(i32::from(!values.is_empty()).to_be_bytes());
    out.extend(i32::from(values.iter().any(Value::is_null)).to_be_bytes());
    out.extend(element.oid().to_be_bytes());
    if !values.is_empty() {
        let lower_bound = i32::from(matches!(ty, SqlType::Array(_)));
        out.extend((values.len() as i32).to_be_bytes());
        out.extend(lower_bound.to_be_bytes());
    }
    values.iter().for_each(|value| write_with_length(value, element, out));
}

fn write_numeric(digits: i256, target: Option<Decimal>, out: &mut Vec<u8>) {
    let (digits, scale) = decimal::displayed(digits, target);
    let fraction_groups = (scale as usize).div_ceil(GROUP_DIGITS);
    let mut text = Vec::new();
    decimal::write(digits.wrapping_abs(), 0, &mut text);
    text.resize(text.len() + fraction_groups * GROUP_DIGITS - scale as usize, b'0');
    let group = |chunk: &[u8]| chunk.iter().fold(0, |sum, byte| sum * 10 + u16::from(byte - b'0'));
    let mut groups: Vec<u16> = text.rchunks(GROUP_DIGITS).rev().map(group).collect();
    let weight = groups.len() as i16 - fraction_groups as i16 - 1;
    while groups.pop_if(|last| *last == 0).is_some() {}
    let weight = if groups.is_empty() { 0 } else { weight };
    let sign = if digits.is_negative() { NUMERIC_NEGATIVE } else { NUMERIC_POSITIVE };
    let header = [groups.len() as u16, weight.cast_unsigned(), sign, scale as u16];
    out.extend(header.into_iter().chain(groups).flat_map(u16::to_be_bytes));
}
