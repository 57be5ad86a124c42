//! Printing values as text, as PostgreSQL's output functions do.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal64Type, Int32Type, Int64Type,
};

use crate::{Reg, SqlType, TextStyle, Value, datetime, decimal, float, nested};

/// Appends one row of a column.
pub(crate) type WriteRow = Box<dyn Fn(usize, &mut Vec<u8>) + Send + Sync>;

/// Prints the rows of one column, having chosen the way once.
pub struct TextWriter(WriteRow);

impl TextWriter {
    pub fn new(array: &ArrayRef, ty: &SqlType, style: &TextStyle) -> Self {
        Self(match (ty, array.data_type()) {
            (SqlType::Int4, _) => each::<Int32Type>(array, write_integer),
            (SqlType::Int8, _) => each::<Int64Type>(array, write_integer),
            (SqlType::Date, _) => each::<Date32Type>(array, datetime::format_date),
            (_, &DataType::Decimal64(_, scale)) => {
                each::<Decimal64Type>(array, move |digits, out| {
                    decimal::write_narrow(digits, scale as usize, out);
                })
            }
            (_, DataType::Utf8View) => {
                let (strings, width) = (array.as_string_view().clone(), padded_width(ty));
                Box::new(move |row, out| write_padded(strings.value(row), width, out))
            }
            _ => {
                let (array, ty, style) = (array.clone(), ty.clone(), style.clone());
                Box::new(move |row, out| {
                    write_text(&Value::from_array(&array, row), &ty, &style, out);
                })
            }
        })
    }

    /// Appends a row that is not null.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        (self.0)(row, out);
    }
}

fn each<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    write: impl Fn(T::Native, &mut Vec<u8>) + Send + Sync + 'static,
) -> WriteRow {
    let values = array.as_primitive::<T>().values().clone();
    Box::new(move |row, out| write(values[row], out))
}

/// The value's text form; `NULL` for a null.
pub fn format_value(value: &Value, ty: &SqlType, style: &TextStyle) -> String {
    let mut text = Vec::new();
    write_text(value, ty, style, &mut text);
    String::from_utf8(text).expect("every text form is UTF-8")
}

/// Appends what [`format_value`] gives.
pub fn write_text(value: &Value, ty: &SqlType, style: &TextStyle, out: &mut Vec<u8>) {
    match (value, ty) {
        (Value::Null, _) => out.extend_from_slice(b"NULL"),
        (Value::Bool(truth), _) => out.push(if *truth { b't' } else { b'f' }),
        (Value::Int(days), SqlType::Date) => datetime::format_date(*days as i32, out),
        (Value::Int(micros), SqlType::Time(_)) => datetime::format_time(*micros, out),
        (Value::Int(micros), SqlType::Timestamp(_)) => datetime::format_timestamp(*micros, out),
        (Value::Int(micros), SqlType::TimestampTz(_)) => {
            datetime::format_timestamptz(*micros, &style.time_zone, out);
        }
        (Value::Int(oid), SqlType::Reg(kind)) => write_object_name(*oid as u32, *kind, style, out),
        (Value::Int(number), _) => write_integer(*number, out),
        (Value::Float(number), SqlType::Float4) => {
            float::write_float4(*number as f32, style.extra_float_digits, out);
        }
        (Value::Float(number), _) => float::write_float8(*number, style.extra_float_digits, out),
        (Value::Decimal(digits), SqlType::Numeric(target)) => {
            let (digits, scale) = decimal::displayed(*digits, *target);
            decimal::write(digits, scale, out);
        }
        (Value::Decimal(digits), _) => decimal::write(*digits, 0, out),
        (Value::Text(text), _) => write_padded(text, padded_width(ty), out),
        (Value::Bytes(bytes), _) => match uuid::Uuid::from_slice(bytes) {
            Ok(uuid) if *ty == SqlType::Uuid => {
                out.extend_from_slice(uuid.hyphenated().encode_lower(&mut [0; 36]).as_bytes());
            }
            _ => {
                out.extend_from_slice(b"\\x");
                out.extend_from_slice(hex::encode(bytes).as_bytes());
            }
        },
        (Value::Interval(interval), _) if style.iso_intervals => {
            datetime::format_iso_interval(*interval, out)
        }
        (Value::Interval(interval), _) => datetime::format_interval(*interval, out),
        (Value::List(values), SqlType::Record(fields)) => {
            nested::write_record(values, fields, style, out);
        }
        (Value::List(values), SqlType::Array(element)) => {
            nested::write_array(values, element, style, out);
        }
        (Value::List(values), _) => {
            for (index, value) in values.iter().enumerate() {
                if index > 0 {
                    out.push(b' ');
                }
                write_text(value, &SqlType::Int8, style, out);
            }
        }
    }
}

fn write_integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// The length to which output is filled with spaces.
pub(crate) fn padded_width(ty: &SqlType) -> usize {
    match ty.plain() {
        SqlType::Char(Some(length)) => *length as usize,
        _ => 0,
    }
}

#[inline]
pub(crate) fn write_padded(text: &str, width: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(text.as_bytes());
    if width > 0 {
        out.resize(out.len() + width.saturating_sub(text.chars().count()), b' ');
    }
}

fn write_object_name(oid: u32, kind: Reg, style: &TextStyle, out: &mut Vec<u8>) {
    if oid == 0 && kind != Reg::Operator {
        return out.push(b'-');
    }
    match style.names.as_ref().and_then(|names| names.name(kind, oid)) {
        Some(name) => out.extend_from_slice(name.as_bytes()),
        None => write_integer(oid, out),
    }
}
