//! `to_char`, `to_date`, `to_timestamp` and `to_number`: text laid out by a template.
//!
//! There are two template languages, one for times and one for numbers. Each is parsed once into
//! a list of pieces, which then drives both writing and reading.

mod number_read;
mod number_template;
mod number_write;
mod time_read;
mod time_template;
mod time_write;

use arrow::array::ArrayRef;
use arrow::datatypes::i256;
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use threescore_types::datetime::{Zone, is_finite_timestamp};
use threescore_types::{Decimal, Result, SqlType, TextStyle, Value, parse_text};

use self::number_template::NumberTemplate;
use self::number_write::Number;
use self::time_template::TimeTemplate;
use self::time_write::Moment;
use crate::datetime::Remembered;
use crate::registry::Registry;
use crate::{Argument, Call, Input, ScalarFunction};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .scalar("to_char(timestamp, text) -> text", |call| {
            write_times(call, |at| Ok(is_finite_timestamp(at).then(|| Moment::local(at))))
        })
        .stable();
    registry
        .scalar("to_char(timestamptz, text) -> text", |call| {
            let zone = &call.context.style.time_zone;
            write_times(call, |at| {
                is_finite_timestamp(at).then(|| Moment::instant(at, zone)).transpose()
            })
        })
        .stable();
    registry
        .scalar("to_char(interval, text) -> text", |call| {
            write_times(call, |interval| Ok(Some(Moment::interval(interval))))
        })
        .stable();
    registry
        .scalar("to_date(text, text) -> date", |call| {
            let mut templates = Remembered::new(TimeTemplate::parse);
            call.map2(|text, template| time_read::date(text, templates.get(template)?))
        })
        .stable();
    registry
        .scalar("to_timestamp(text, text) -> timestamptz", |call| {
            let mut templates = Remembered::new(TimeTemplate::parse);
            let zone = &call.context.style.time_zone;
            call.map2(|text, template| time_read::timestamp(text, templates.get(template)?, zone))
        })
        .stable();
    for ty in ["int4", "int8", "float4", "float8", "numeric"] {
        registry.scalar(&format!("to_char({ty}, text) -> text"), write_numbers).stable();
    }
    registry.scalar("to_number(text, text) -> numeric", read_numbers).stable().refine(exact_scale);
}

/// `to_char` of one instant.
pub(crate) fn format_instant(instant: i64, template: &str, zone: &Zone) -> Result<String> {
    time_write::write(&Moment::instant(instant, zone)?, &TimeTemplate::parse(template)?)
}

fn write_times<'a, T: Input<'a>>(
    call: &Call<'a>,
    moment: impl Fn(T) -> Result<Option<Moment<'a>>>,
) -> Result<ArrayRef> {
    let mut templates = Remembered::new(TimeTemplate::parse);
    call.map2(|value, template: &str| match moment(value)? {
        Some(moment) if !template.is_empty() => {
            time_write::write(&moment, templates.get(template)?).map(Some)
        }
        _ => Ok(None),
    })
}

fn write_numbers(call: &Call) -> Result<ArrayRef> {
    let decimal = |digits: i256, scale: u8| {
        let digits = BigInt::from_signed_bytes_le(&digits.to_le_bytes());
        Number::Exact(BigDecimal::new(digits, scale.into()))
    };
    let mut templates = Remembered::new(NumberTemplate::parse);
    call.map2(|value: Value, template| {
        let number = match (value, &call.types[0]) {
            (Value::Float(value), SqlType::Float4) => Number::Float(value, f32::DIGITS as usize),
            (Value::Float(value), _) => Number::Float(value, f64::DIGITS as usize),
            (Value::Decimal(digits), SqlType::Numeric(Some(ty))) => decimal(digits, ty.scale),
            (Value::Decimal(digits), _) => decimal(digits, Decimal::UNCONSTRAINED_SCALE),
            (Value::Int(value), _) => Number::Exact(value.into()),
            _ => return Ok(None),
        };
        Ok(Some(number_write::write(&number, templates.get(template)?)))
    })
}

fn read_numbers(call: &Call) -> Result<ArrayRef> {
    let mut templates = Remembered::new(NumberTemplate::parse);
    call.map2(|text, template: &str| {
        if template.is_empty() {
            return Ok(Value::Null);
        }
        let number = number_read::read(text, templates.get(template)?)?;
        parse_text(&number, call.returns, &call.context.style)
    })
}

/// With constant arguments the scale is known, so the result keeps its trailing zeros.
fn exact_scale(function: &mut ScalarFunction, arguments: &[Argument]) -> Result<()> {
    if let (Some(Value::Text(text)), Some(Value::Text(template))) =
        (&arguments[0].constant, &arguments[1].constant)
        && let Ok(number) =
            NumberTemplate::parse(template).and_then(|t| number_read::read(text, &t))
    {
        let places = number.split_once('.').map_or(0, |(_, places)| places.len());
        let ty = SqlType::numeric(
            Decimal::PRECISION_MAX,
            places.min(Decimal::PRECISION_MAX.into()) as u8,
        );
        if parse_text(&number, &ty, &TextStyle::default()).is_ok() {
            function.returns = ty;
        }
    }
    Ok(())
}

/// Takes the next literal off a template: what is in double quotes, or else one character.
fn take_literal(rest: &mut &str) -> String {
    let mut characters = rest.chars();
    let mut literal = String::new();
    match characters.next() {
        Some('"') => {
            while let Some(character) = characters.next().filter(|&character| character != '"') {
                let escaped = if character == '\\' { characters.next() } else { None };
                literal.push(escaped.unwrap_or(character));
            }
        }
        Some('\\') if characters.as_str().starts_with('"') => literal.extend(characters.next()),
        other => literal.extend(other),
    }
    *rest = characters.as_str();
    literal
}

/// Takes a keyword off a template, if it is next, all in capitals or all in small letters.
fn take_keyword(rest: &mut &str, keyword: &str) -> Option<Case> {
    let (head, tail) = rest.split_at_checked(keyword.len())?;
    let is_lower = head.eq_ignore_ascii_case(keyword) && !head.contains(char::is_uppercase);
    let case = if head == keyword { Case::Upper } else { is_lower.then_some(Case::Lower)? };
    *rest = tail;
    Some(case)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Case {
    Upper,
    Lower,
    /// As names are kept: with a capital.
    Capitalized,
}

impl Case {
    fn apply(self, text: &str) -> String {
        match self {
            Self::Upper => text.to_ascii_uppercase(),
            Self::Lower => text.to_ascii_lowercase(),
            Self::Capitalized => text.to_owned(),
        }
    }
}

/// The English ordinal suffix of a number that ends with these digits.
fn ordinal_suffix(digits: &str) -> &'static str {
    match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}

/// Roman numerals, which run from 1 to 3999.
fn roman(mut value: i64) -> Option<String> {
    const NUMERALS: [&str; 13] =
        ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"];
    const WORTH: [i64; 13] = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    (1..4000).contains(&value).then(|| {
        let mut text = String::new();
        for (numeral, worth) in NUMERALS.into_iter().zip(WORTH) {
            text += &numeral.repeat((value / worth) as usize);
            value %= worth;
        }
        text
    })
}
