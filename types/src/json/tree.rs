//! A `jsonb` value as a tree. Numbers stay exact, as digits.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;

use super::{Token, Tokens, check_depth, unquote, validate};
use crate::{Result, SqlError, sql_error};

/// The digits that PostgreSQL's numeric can hold before and after the point.
const WHOLE_DIGITS_MAX: i64 = 131_072;
const FRACTION_DIGITS_MAX: i64 = 16_383;

#[derive(Debug, Clone)]
pub enum Json {
    Null,
    Bool(bool),
    /// Without an exponent, and with the trailing zeros it was given.
    Number(String),
    String(String),
    Array(Vec<Json>),
    Object(Object),
}

/// Members with unique keys, shorter keys first.
#[derive(Debug, Clone, Default)]
pub struct Object(Vec<(String, Json)>);

fn key_order(a: &str, b: &str) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

impl Object {
    /// Of members with one key, the last is kept.
    pub fn new(mut members: Vec<(String, Json)>) -> Self {
        members.reverse();
        members.sort_by(|(a, _), (b, _)| key_order(a, b));
        members.dedup_by(|(a, _), (b, _)| a == b);
        Self(members)
    }

    pub fn members(&self) -> &[(String, Json)] {
        &self.0
    }

    pub fn into_members(self) -> Vec<(String, Json)> {
        self.0
    }

    fn find(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| key_order(other, key))
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        self.find(key).ok().map(|index| &self.0[index].1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Json> {
        self.find(key).ok().map(|index| &mut self.0[index].1)
    }

    pub fn insert(&mut self, key: &str, value: Json) {
        match self.find(key) {
            Ok(index) => self.0[index].1 = value,
            Err(index) => self.0.insert(index, (key.to_owned(), value)),
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Ok(index) = self.find(key) {
            self.0.remove(index);
        }
    }
}

impl Json {
    /// Reads text that may not be JSON.
    pub fn parse(text: &str) -> Result<Self> {
        validate(text)?;
        Self::from_valid(text)
    }

    /// Reads the text of a `json` or `jsonb` value.
    pub fn from_valid(text: &str) -> Result<Self> {
        Self::read(&mut Tokens::new(text), 1)?.ok_or_else(|| SqlError::internal("empty JSON value"))
    }

    /// The next value, or `None` at the end of the enclosing one.
    fn read(tokens: &mut Tokens, depth: usize) -> Result<Option<Self>> {
        Ok(Some(match tokens.next() {
            None | Some(Token::End) => return Ok(None),
            Some(Token::Literal("null")) => Self::Null,
            Some(Token::Literal("true")) => Self::Bool(true),
            Some(Token::Literal("false")) => Self::Bool(false),
            Some(Token::Literal(number)) => Self::Number(plain_number(number)?),
            Some(Token::String(quoted)) => Self::String(unquote(quoted)?.into_owned()),
            Some(Token::ArrayStart) => Self::read_array(tokens, depth)?,
            Some(Token::ObjectStart) => Self::read_object(tokens, depth)?,
        }))
    }

    fn read_array(tokens: &mut Tokens, depth: usize) -> Result<Self> {
        check_depth(depth)?;
        let mut elements = Vec::new();
        while let Some(element) = Self::read(tokens, depth + 1)? {
            elements.push(element);
        }
        Ok(Self::Array(elements))
    }

    fn read_object(tokens: &mut Tokens, depth: usize) -> Result<Self> {
        check_depth(depth)?;
        let mut members = Vec::new();
        while let Some(Token::String(key)) = tokens.next()
            && let Some(value) = Self::read(tokens, depth + 1)?
        {
            members.push((unquote(key)?.into_owned(), value));
        }
        Ok(Self::Object(Object::new(members)))
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    /// The normalized text.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        self.write(&mut text);
        text
    }

    pub fn write(&self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(digits) => out.push_str(digits),
            Self::String(text) => write_string(text, out),
            Self::Array(elements) => {
                out.push('[');
                for (index, element) in elements.iter().enumerate() {
                    out.push_str(if index > 0 { ", " } else { "" });
                    element.write(out);
                }
                out.push(']');
            }
            Self::Object(object) => {
                out.push('{');
                for (index, (key, value)) in object.0.iter().enumerate() {
                    out.push_str(if index > 0 { ", " } else { "" });
                    write_string(key, out);
                    out.push_str(": ");
                    value.write(out);
                }
                out.push('}');
            }
        }
    }
}

/// Writes `text` as a JSON string.
pub fn write_string(text: &str, out: &mut String) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.push('"');
        out.push_str(text);
        out.push('"');
    }
}

/// A JSON number as numeric prints it.
fn plain_number(number: &str) -> Result<String> {
    let overflow = || sql_error!(NumericValueOutOfRange, "value overflows numeric format");
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let exponent = i64::from(exponent.parse::<i32>().map_err(|_| overflow())?);
    let unsigned = mantissa.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let places = fraction.len() as i64 - exponent;
    let is_zero = unsigned.bytes().all(|byte| byte == b'0' || byte == b'.');
    if is_zero && places <= 0 {
        return Ok("0".to_owned());
    }
    if whole.len() as i64 + exponent > WHOLE_DIGITS_MAX || places > FRACTION_DIGITS_MAX {
        return Err(overflow());
    }
    if exponent == 0 {
        return Ok(if is_zero { unsigned } else { mantissa }.to_owned());
    }
    Ok(number.parse::<BigDecimal>().map_err(|_| overflow())?.to_plain_string())
}
