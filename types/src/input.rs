//! Reading values from text, as PostgreSQL's input functions do.

use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use crate::datetime::{self, round_micros};
use crate::{
    Reg, Result, SqlError, SqlType, TextStyle, Value, bail, decimal, json, nested, sql_error,
};

/// A `name` is cut to this length.
pub const NAME_BYTES_MAX: usize = 63;

/// Reads one value, applying the type's modifier as an assignment does.
pub fn parse_text(text: &str, ty: &SqlType, style: &TextStyle) -> Result<Value> {
    Ok(match ty {
        SqlType::Bool | SqlType::Bit => Value::Bool(parse_bool(text)?),
        SqlType::TinyInt => Value::Int(fit_tinyint(parse_integer(text, ty)?)?.into()),
        SqlType::Int2 => Value::Int(parse_integer::<i16>(text, ty)?.into()),
        SqlType::Int4 => Value::Int(parse_integer::<i32>(text, ty)?.into()),
        SqlType::Int8 => Value::Int(parse_integer(text, ty)?),
        SqlType::Float4 => Value::Float(parse_float::<f32>(text, ty)?.into()),
        SqlType::Float8 => Value::Float(parse_float8(text)?),
        SqlType::Numeric(target) => Value::Decimal(decimal::parse(text, *target)?),
        SqlType::Unknown
        | SqlType::Text
        | SqlType::Varchar(_)
        | SqlType::Char(_)
        | SqlType::Collated(..)
        | SqlType::Name
        | SqlType::CatalogChar
        | SqlType::Void => Value::Text(fit_text(text, ty)?.to_string()),
        SqlType::Bytea => Value::Bytes(parse_bytea(text)?),
        SqlType::Date => Value::Int(datetime::parse_date(text, style)?.into()),
        SqlType::Time(digits) => {
            Value::Int(round_micros(datetime::parse_time(text, style)?, *digits))
        }
        SqlType::Timestamp(digits) => {
            Value::Int(round_micros(datetime::parse_timestamp(text, style)?, *digits))
        }
        SqlType::TimestampTz(digits) => {
            Value::Int(round_micros(datetime::parse_timestamptz(text, style)?, *digits))
        }
        SqlType::Interval => Value::Interval(datetime::parse_interval(text)?),
        SqlType::Uuid => Value::Bytes(parse_uuid(text)?),
        SqlType::Json => {
            json::validate(text)?;
            Value::Text(text.to_string())
        }
        SqlType::Jsonb => Value::Text(json::normalize(text)?),
        SqlType::Array(element) => nested::parse_array(text, element, style)?,
        SqlType::Record(fields) => nested::parse_record(text, fields, style)?,
        SqlType::Oid => Value::Int(parse_oid(text)?.into()),
        SqlType::Reg(kind) => Value::Int(parse_object_name(text, *kind, style)?.into()),
        SqlType::Int2Vector => parse_vector(text, &SqlType::Int2, style)?,
        SqlType::OidVector => parse_vector(text, &SqlType::Oid, style)?,
    })
}

#[cold]
pub(crate) fn invalid_syntax(ty: impl std::fmt::Display, text: &str) -> SqlError {
    sql_error!(InvalidTextRepresentation, "invalid input syntax for type {ty}: \"{text}\"")
}

/// C's `isspace`.
pub(crate) fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t'..='\r')
}

pub(crate) fn trim_space(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// The text as a string type holds it. Only spaces may be cut to meet a declared length.
#[inline]
pub fn fit_text<'a>(text: &'a str, ty: &SqlType) -> Result<&'a str> {
    let kept = truncate_text(text, ty);
    if kept.len() < text.len()
        && matches!(ty.plain(), SqlType::Varchar(_) | SqlType::Char(_))
        && text.as_bytes()[kept.len()..].iter().any(|byte| *byte != b' ')
    {
        bail!(StringDataRightTruncation, "value too long for type {ty}");
    }
    Ok(kept)
}

/// The text as an explicit cast to a string type leaves it.
#[inline]
pub fn truncate_text<'a>(text: &'a str, ty: &SqlType) -> &'a str {
    let prefix = |length: &Option<u32>| match *length {
        Some(length) if text.len() > length as usize => {
            text.char_indices().nth(length as usize).map_or(text, |(end, _)| &text[..end])
        }
        _ => text,
    };
    match ty.plain() {
        SqlType::Varchar(length) => prefix(length),
        SqlType::Char(length) => prefix(length).trim_end_matches(' '),
        SqlType::Name => &text[..text.floor_char_boundary(NAME_BYTES_MAX)],
        SqlType::CatalogChar => prefix(&Some(1)),
        SqlType::Void => "",
        _ => text,
    }
}

#[inline]
pub fn fit_tinyint(value: i16) -> Result<i16> {
    if u8::try_from(value).is_err() {
        bail!(NumericValueOutOfRange, "value \"{value}\" is out of range for type tinyint");
    }
    Ok(value)
}

/// Accepts any prefix that tells the words apart.
pub(crate) fn parse_bool(text: &str) -> Result<bool> {
    let word = trim_space(text);
    let abbreviates = |whole: &str, shortest: usize| {
        word.len() >= shortest
            && whole.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    if abbreviates("true", 1) || abbreviates("yes", 1) || abbreviates("on", 2) || word == "1" {
        Ok(true)
    } else if abbreviates("false", 1)
        || abbreviates("no", 1)
        || abbreviates("off", 2)
        || word == "0"
    {
        Ok(false)
    } else {
        Err(invalid_syntax("boolean", text))
    }
}

#[inline]
pub(crate) fn parse_integer<T: FromStr<Err = ParseIntError>>(
    text: &str,
    ty: &SqlType,
) -> Result<T> {
    text.parse().or_else(|_| trim_space(text).parse()).map_err(|error: ParseIntError| {
        match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => out_of_range(text, ty),
            _ => invalid_syntax(ty, text),
        }
    })
}

#[cold]
fn out_of_range(text: &str, ty: &SqlType) -> SqlError {
    sql_error!(NumericValueOutOfRange, "value \"{text}\" is out of range for type {ty}")
}

pub(crate) fn parse_float8(text: &str) -> Result<f64> {
    parse_float(text, &SqlType::Float8)
}

#[inline]
pub(crate) fn parse_float<T: FromStr + Into<f64> + Copy>(text: &str, ty: &SqlType) -> Result<T> {
    let number = trim_space(text);
    let value: T = number.parse().map_err(|_| invalid_syntax(ty, text))?;
    let has_nonzero_digit = || {
        let mut mantissa = number.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
        mantissa.any(|byte| matches!(byte, b'1'..=b'9'))
    };
    if (value.into().is_infinite() || value.into() == 0.0) && has_nonzero_digit() {
        bail!(NumericValueOutOfRange, "\"{number}\" is out of range for type {ty}");
    }
    Ok(value)
}

/// Negative numbers are accepted, as the signed view of the same 32 bits.
fn parse_oid(text: &str) -> Result<u32> {
    let number: i64 = parse_integer(text, &SqlType::Oid)?;
    u32::try_from(number)
        .or_else(|_| i32::try_from(number).map(i32::cast_unsigned))
        .map_err(|_| out_of_range(text, &SqlType::Oid))
}

fn parse_object_name(text: &str, kind: Reg, style: &TextStyle) -> Result<u32> {
    if text == "-" {
        return Ok(0);
    }
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return parse_oid(text);
    }
    match &style.names {
        Some(names) => names.oid(kind, text),
        None => Err(SqlError::unsupported(format!("a {} given by name here", SqlType::Reg(kind)))),
    }
}

fn parse_vector(text: &str, element: &SqlType, style: &TextStyle) -> Result<Value> {
    let elements = text.split_ascii_whitespace().map(|word| parse_text(word, element, style));
    elements.collect::<Result<_>>().map(Value::List)
}

fn parse_bytea(text: &str) -> Result<Vec<u8>> {
    match text.strip_prefix("\\x") {
        Some(digits) => parse_hex(digits),
        None => parse_escaped_bytes(text),
    }
}

/// Pairs of hexadecimal digits, with any white space between the pairs.
pub fn parse_hex(text: &str) -> Result<Vec<u8>> {
    let digit = |character: char| {
        character.to_digit(16).map(|digit| digit as u8).ok_or_else(|| {
            sql_error!(InvalidParameterValue, "invalid hexadecimal digit: \"{character}\"")
        })
    };
    let mut bytes = Vec::with_capacity(text.len() / 2);
    let mut characters = text.chars();
    while let Some(high) = characters.find(|next| !matches!(next, ' ' | '\n' | '\t' | '\r')) {
        let high = digit(high)?;
        let Some(low) = characters.next() else {
            bail!(InvalidParameterValue, "invalid hexadecimal data: odd number of digits");
        };
        bytes.push(high << 4 | digit(low)?);
    }
    Ok(bytes)
}

/// bytea's escape format: `\\` and `\ooo` among plain bytes.
pub fn parse_escaped_bytes(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    loop {
        let byte;
        (byte, rest) = match rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), rest)
            }
            [b'\\', ..] => bail!(InvalidTextRepresentation, "invalid input syntax for type bytea"),
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
    }
}

/// Thirty-two digits, perhaps in braces, with a hyphen allowed after any group of four.
fn parse_uuid(text: &str) -> Result<Vec<u8>> {
    let inner = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    let is_grouped = inner.split('-').all(|group| !group.is_empty() && group.len() % 4 == 0);
    match hex::decode(inner.replace('-', "")) {
        Ok(bytes) if is_grouped && bytes.len() == 16 => Ok(bytes),
        _ => Err(invalid_syntax("uuid", text)),
    }
}
