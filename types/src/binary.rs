//! The binary forms of values, as PostgreSQL's send and receive functions have them.
//!
//! Numbers are big-endian, and dates and timestamps count from the year 2000.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, i256};

use crate::datetime::{self, MICROS_PER_DAY, POSTGRES_EPOCH_DAYS, POSTGRES_EPOCH_MICROS};
use crate::output::{WriteRow, padded_width, write_padded};
use crate::{
    Decimal, Interval, RecordField, Result, SqlError, SqlType, TextStyle, Value, bail, decimal,
    fit_text, json, sql_error,
};

const JSONB_VERSION: u8 = 1;

/// A numeric is sent as groups of this many decimal digits, aligned on the point.
const GROUP_DIGITS: usize = 4;
const NUMERIC_POSITIVE: u16 = 0;
const NUMERIC_NEGATIVE: u16 = 0x4000;
const NUMERIC_NOT_FINITE: [u16; 3] = [0xC000, 0xD000, 0xF000];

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

fn is_infinite_date(days: i64) -> bool {
    days == i64::from(i32::MIN) || days == i64::from(i32::MAX)
}

fn is_infinite_timestamp(micros: i64) -> bool {
    micros == i64::MIN || micros == i64::MAX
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

/// Reads one value, applying the type's modifier as an assignment does.
pub fn parse_binary(bytes: &[u8], ty: &SqlType) -> Result<Value> {
    let mut input = Input(bytes);
    let value = input.value(ty)?;
    if !input.0.is_empty() {
        bail!(InvalidBinaryRepresentation, "incorrect binary data format");
    }
    Ok(value)
}

/// The bytes not yet read.
struct Input<'a>(&'a [u8]);

#[cold]
fn too_short() -> SqlError {
    sql_error!(ProtocolViolation, "insufficient data left in message")
}

impl<'a> Input<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(*taken)
    }

    fn int2(&mut self) -> Result<i16> {
        self.take().map(i16::from_be_bytes)
    }

    fn int4(&mut self) -> Result<i32> {
        self.take().map(i32::from_be_bytes)
    }

    fn int8(&mut self) -> Result<i64> {
        self.take().map(i64::from_be_bytes)
    }

    /// All that is left, as text.
    fn text(&mut self) -> Result<&'a str> {
        let bytes = std::mem::take(&mut self.0);
        let bad_byte = match str::from_utf8(bytes) {
            Ok(text) if !bytes.contains(&0) => return Ok(text),
            Ok(_) => 0,
            Err(error) => bytes[error.valid_up_to()],
        };
        bail!(
            CharacterNotInRepertoire,
            "invalid byte sequence for encoding \"UTF8\": {bad_byte:#04x}"
        )
    }

    fn value(&mut self, ty: &SqlType) -> Result<Value> {
        Ok(match ty {
            SqlType::Bool | SqlType::Bit => Value::Bool(self.take()? != [0]),
            SqlType::TinyInt => Value::Int(crate::fit_tinyint(self.int2()?)?.into()),
            SqlType::Int2 => Value::Int(self.int2()?.into()),
            SqlType::Int4 => Value::Int(self.int4()?.into()),
            SqlType::Int8 => Value::Int(self.int8()?),
            SqlType::Oid | SqlType::Reg(_) => Value::Int(self.int4()?.cast_unsigned().into()),
            SqlType::Float4 => Value::Float(f32::from_be_bytes(self.take()?).into()),
            SqlType::Float8 => Value::Float(f64::from_be_bytes(self.take()?)),
            SqlType::Numeric(target) => Value::Decimal(self.numeric(*target)?),
            SqlType::CatalogChar => {
                let byte = self.take::<1>()?.into_iter().filter(|byte| *byte != 0);
                Value::Text(byte.map(char::from).collect())
            }
            SqlType::Unknown
            | SqlType::Text
            | SqlType::Varchar(_)
            | SqlType::Char(_)
            | SqlType::Collated(..)
            | SqlType::Name
            | SqlType::Void => Value::Text(fit_text(self.text()?, ty)?.to_string()),
            SqlType::Json => {
                let text = self.text()?;
                json::validate(text)?;
                Value::Text(text.to_string())
            }
            SqlType::Jsonb => match self.take()? {
                [JSONB_VERSION] => Value::Text(json::normalize(self.text()?)?),
                [other] => {
                    bail!(InvalidBinaryRepresentation, "unsupported jsonb version number {other}")
                }
            },
            SqlType::Bytea => Value::Bytes(std::mem::take(&mut self.0).to_vec()),
            SqlType::Uuid => Value::Bytes(self.take::<16>()?.to_vec()),
            SqlType::Date => Value::Int(self.date()?),
            SqlType::Time(digits) => match self.int8()? {
                micros @ 0..=MICROS_PER_DAY => Value::Int(datetime::round_micros(micros, *digits)),
                _ => bail!(DatetimeFieldOverflow, "time out of range"),
            },
            SqlType::Timestamp(digits) | SqlType::TimestampTz(digits) => {
                Value::Int(datetime::round_micros(self.timestamp()?, *digits))
            }
            SqlType::Interval => {
                let (micros, days, months) = (self.int8()?, self.int4()?, self.int4()?);
                Value::Interval(Interval { months, days, micros })
            }
            SqlType::Array(element) => self.array(element)?,
            SqlType::Int2Vector => self.array(&SqlType::Int2)?,
            SqlType::OidVector => self.array(&SqlType::Oid)?,
            SqlType::Record(fields) => self.record(fields)?,
        })
    }

    fn date(&mut self) -> Result<i64> {
        match i64::from(self.int4()?) {
            days if is_infinite_date(days) => Ok(days),
            days => datetime::check_date(days + i64::from(POSTGRES_EPOCH_DAYS)).map(i64::from),
        }
    }

    fn timestamp(&mut self) -> Result<i64> {
        match self.int8()? {
            micros if is_infinite_timestamp(micros) => Ok(micros),
            micros => {
                datetime::check_timestamp(i128::from(micros) + i128::from(POSTGRES_EPOCH_MICROS))
            }
        }
    }

    fn numeric(&mut self, target: Option<Decimal>) -> Result<i256> {
        let invalid = |part| {
            sql_error!(InvalidBinaryRepresentation, "invalid {part} in external \"numeric\" value")
        };
        let count = self.int2()?.cast_unsigned();
        let (weight, sign, _displayed_scale) = (self.int2()?, self.int2()?, self.int2()?);
        let mut text = match sign.cast_unsigned() {
            NUMERIC_POSITIVE => "0".to_string(),
            NUMERIC_NEGATIVE => "-0".to_string(),
            sign if NUMERIC_NOT_FINITE.contains(&sign) => return Err(decimal::not_finite()),
            _ => return Err(invalid("sign")),
        };
        for _ in 0..count {
            match self.int2()? {
                group @ 0..=9999 => text.push_str(&format!("{group:04}")),
                _ => return Err(invalid("digit")),
            }
        }
        let exponent = (i64::from(weight) + 1 - i64::from(count)) * GROUP_DIGITS as i64;
        decimal::parse(&format!("{text}e{exponent}"), target)
    }

    /// An element or field, after its length.
    fn nested(&mut self, ty: &SqlType) -> Result<Value> {
        let length = self.int4()?;
        if length == -1 {
            return Ok(Value::Null);
        }
        let parts = usize::try_from(length).ok().and_then(|length| self.0.split_at_checked(length));
        let (bytes, rest) = parts.ok_or_else(too_short)?;
        self.0 = rest;
        parse_binary(bytes, ty)
    }

    fn expect_type(&mut self, ty: &SqlType) -> Result<()> {
        let (sent, expected) = (self.int4()?.cast_unsigned(), ty.oid());
        if sent != expected {
            let name = ty.without_modifier();
            bail!(
                DatatypeMismatch,
                "binary data has type {sent} instead of expected {expected} ({name})"
            );
        }
        Ok(())
    }

    fn array(&mut self, element: &SqlType) -> Result<Value> {
        let (dimensions, _has_nulls) = (self.int4()?, self.int4()?);
        self.expect_type(element)?;
        let (length, first) = match dimensions {
            0 => (0, 1),
            1 => (self.int4()?, self.int4()?),
            2.. => return Err(SqlError::unsupported("an array of more than one dimension")),
            _ => bail!(InvalidBinaryRepresentation, "invalid number of dimensions: {dimensions}"),
        };
        // Some drivers count every array from 0; the elements are all that they mean to send.
        if !(0..=1).contains(&first) {
            return Err(SqlError::unsupported("an array with other bounds than [1:n]"));
        }
        if length < 0 {
            bail!(InvalidBinaryRepresentation, "invalid array length: {length}");
        }
        (0..length).map(|_| self.nested(element)).collect::<Result<_>>().map(Value::List)
    }

    fn record(&mut self, fields: &[RecordField]) -> Result<Value> {
        let count = self.int4()?;
        if usize::try_from(count) != Ok(fields.len()) {
            bail!(DatatypeMismatch, "wrong number of columns: {count}, expected {}", fields.len());
        }
        let values = fields.iter().map(|field| {
            self.expect_type(&field.ty)?;
            self.nested(&field.ty)
        });
        values.collect::<Result<_>>().map(Value::List)
    }
}
