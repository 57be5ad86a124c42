//! Reading values from their binary forms.

use arrow::datatypes::i256;

use super::{
    GROUP_DIGITS, JSONB_VERSION, NUMERIC_NEGATIVE, NUMERIC_NOT_FINITE, NUMERIC_POSITIVE,
    is_infinite_date, is_infinite_timestamp,
};
use crate::datetime::{self, MICROS_PER_DAY, POSTGRES_EPOCH_DAYS, POSTGRES_EPOCH_MICROS};
use crate::{
    Decimal, Interval, RecordField, Result, SqlError, SqlType, Value, bail, decimal, fit_text,
    json, sql_error,
};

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
