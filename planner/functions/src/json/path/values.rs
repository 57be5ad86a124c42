//! What a path computes from single values: arithmetic, comparisons and methods.

use std::borrow::Cow;
use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use threescore_types::json::{Json, Object};
use threescore_types::{Result, SqlError, bail, sql_error};

use crate::numeric::number::{Number, division_by_zero};

/// A value of the document, or one made from it.
pub(super) type Item<'a> = Cow<'a, Json>;

pub(super) fn number_of(value: &Json) -> Option<BigDecimal> {
    match value {
        Json::Number(digits) => digits.parse().ok(),
        _ => None,
    }
}

pub(super) fn from_number<'a>(number: impl Into<BigDecimal>) -> Item<'a> {
    Cow::Owned(Json::Number(number.into().to_plain_string()))
}

/// The number that is all of an operand.
fn only_number(operand: &[Item], side: &str, symbol: &str) -> Result<BigDecimal> {
    let number = if let [only] = operand { number_of(only) } else { None };
    number.ok_or_else(|| {
        let problem = "is not a single numeric value";
        sql_error!(
            SingletonJsonItemRequired,
            "{side} operand of jsonpath operator {symbol} {problem}"
        )
    })
}

pub(super) fn arithmetic<'a>(symbol: &str, left: &[Item], right: &[Item]) -> Result<Item<'a>> {
    let (left, right) = (only_number(left, "left", symbol)?, only_number(right, "right", symbol)?);
    let scales = [left.fractional_digit_count(), right.fractional_digit_count()];
    Ok(from_number(match symbol {
        "+" => (left + right).with_scale(scales[0].max(scales[1])),
        "-" => (left - right).with_scale(scales[0].max(scales[1])),
        "*" => (left * right).with_scale(scales[0] + scales[1]),
        _ if right.is_zero() => return Err(division_by_zero()),
        "%" => left % right,
        _ => Number::from_big(&left)?.divided_by(Number::from_big(&right)?)?.to_big(),
    }))
}

pub(super) fn signed<'a>(sign: &str, operand: &Json) -> Result<Item<'a>> {
    match number_of(operand) {
        Some(number) => Ok(from_number(if sign == "-" { -number } else { number })),
        None => bail!(
            JsonNumberNotFound,
            "operand of unary jsonpath operator {sign} is not a numeric value"
        ),
    }
}

pub(super) fn subscript(operand: &[Item]) -> Result<i64> {
    let number = if let [only] = operand { number_of(only) } else { None };
    match number.and_then(|number| number.to_i32()) {
        Some(subscript) => Ok(subscript.into()),
        None => bail!(InvalidJsonSubscript, "jsonpath array subscript is not a single integer"),
    }
}

/// `None` for values that do not compare.
pub(super) fn compare(symbol: &str, left: &Json, right: &Json) -> Option<bool> {
    let order = match (left, right) {
        (Json::Null, Json::Null) => Ordering::Equal,
        (Json::Null, _) | (_, Json::Null) => return Some(matches!(symbol, "!=" | "<>")),
        (Json::Bool(left), Json::Bool(right)) => left.cmp(right),
        (Json::String(left), Json::String(right)) => left.cmp(right),
        _ => number_of(left)?.cmp(&number_of(right)?),
    };
    Some(match symbol {
        "==" => order.is_eq(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        _ => order.is_ne(),
    })
}

pub(super) fn type_name<'a>(value: &Json) -> Item<'a> {
    let name = match value {
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Number(_) => "number",
        Json::String(_) => "string",
        Json::Array(_) => "array",
        Json::Object(_) => "object",
    };
    Cow::Owned(Json::String(name.to_owned()))
}

/// `double`, `abs`, `floor` or `ceiling`.
pub(super) fn numeric_method<'a>(method: &str, value: &Json) -> Result<Item<'a>> {
    let not_numeric = || -> SqlError {
        let problem = "can only be applied to a numeric value";
        sql_error!(NonNumericJsonItem, "jsonpath item method .{method}() {problem}")
    };
    let number = match value {
        Json::String(text) if method == "double" => {
            let float = text.trim().parse::<f64>().ok().filter(|float| float.is_finite());
            float
                .and_then(|float| format!("{float:.14e}").parse().ok())
                .map(|it: BigDecimal| it.normalized())
        }
        _ => number_of(value),
    };
    let number = number.ok_or_else(not_numeric)?;
    Ok(from_number(match method {
        "abs" => number.abs(),
        "floor" => number.with_scale_round(0, RoundingMode::Floor),
        "ceiling" => number.with_scale_round(0, RoundingMode::Ceiling),
        _ => number,
    }))
}

/// An object for each member. `id` tells apart the objects that they came from.
pub(super) fn key_values<'a>(value: &Json, id: usize) -> Result<Vec<Item<'a>>> {
    let Json::Object(object) = value else {
        bail!(
            JsonObjectNotFound,
            "jsonpath item method .keyvalue() can only be applied to an object"
        );
    };
    let pair = |(key, value): &(String, Json)| {
        Cow::Owned(Json::Object(Object::new(vec![
            ("id".to_owned(), Json::Number(id.to_string())),
            ("key".to_owned(), Json::String(key.clone())),
            ("value".to_owned(), value.clone()),
        ])))
    };
    Ok(object.members().iter().map(pair).collect())
}
