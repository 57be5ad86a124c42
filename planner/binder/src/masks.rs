//! The masking functions: how they are written, and what they show.

use std::sync::Arc;

use threescore_functions::{ScalarFunction, Volatility};
use threescore_plan::Expr;
use threescore_storage::Mask;
use threescore_types::{Result, SqlType, TextStyle, Value, bail, parse_text, sql_error};

/// Of the functions that apply masks. No user can write such a name.
const NAME_START: &str = "mask ";

/// Reads the text of `MASKED WITH (FUNCTION = '...')`, for a column of this type.
pub fn bind_mask(text: &str, ty: &SqlType) -> Result<Mask> {
    let mask = read(text.trim()).ok_or_else(|| {
        sql_error!(InvalidParameterValue, "invalid masking function \"{text}\"").hint(
            "Use default(), email(), partial(prefix, \"padding\", suffix) or random(low, high).",
        )
    })?;
    let fits = match &mask {
        Mask::Default => true,
        Mask::Email | Mask::Partial { .. } => text_width(ty).is_some(),
        Mask::Random { low, high } => {
            ty.is_number() && [low, high].iter().all(|end| !parsed(&end.to_string(), ty).is_null())
        }
    };
    if !fits {
        bail!(DatatypeMismatch, "masking function {} does not fit type {ty}", mask_text(&mask));
    }
    Ok(mask)
}

fn read(text: &str) -> Option<Mask> {
    let (name, arguments) = text.strip_suffix(')')?.split_once('(')?;
    match (name.trim().to_ascii_lowercase().as_str(), arguments.trim()) {
        ("default", "") => Some(Mask::Default),
        ("email", "") => Some(Mask::Email),
        ("partial", arguments) => {
            let (prefix, rest) = arguments.split_once(',')?;
            let (padding, suffix) = rest.rsplit_once(',')?;
            Some(Mask::Partial {
                prefix: prefix.trim().parse::<u16>().ok()?.into(),
                padding: padding.trim().strip_prefix('"')?.strip_suffix('"')?.to_owned(),
                suffix: suffix.trim().parse::<u16>().ok()?.into(),
            })
        }
        ("random", arguments) => {
            let (low, high) = arguments.split_once(',')?;
            let (low, high) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            (low <= high).then_some(Mask::Random { low, high })
        }
        _ => None,
    }
}

pub fn mask_text(mask: &Mask) -> String {
    match mask {
        Mask::Default => "default()".to_owned(),
        Mask::Email => "email()".to_owned(),
        Mask::Partial { prefix, padding, suffix } => {
            format!("partial({prefix}, \"{padding}\", {suffix})")
        }
        Mask::Random { low, high } => format!("random({low}, {high})"),
    }
}

/// The most characters that a type holds, if it is one of text.
fn text_width(ty: &SqlType) -> Option<usize> {
    match ty.plain() {
        SqlType::Varchar(Some(width)) | SqlType::Char(Some(width)) => Some(*width as usize),
        SqlType::Text | SqlType::Name | SqlType::Varchar(None) | SqlType::Char(None) => {
            Some(usize::MAX)
        }
        _ => None,
    }
}

/// NULL if the type has no such value.
fn parsed(text: &str, ty: &SqlType) -> Value {
    parse_text(text, ty, &TextStyle::default()).unwrap_or(Value::Null)
}

fn default_value(ty: &SqlType) -> Value {
    let text = match ty {
        _ if let Some(width) = text_width(ty) => &"xxxx"[..width.min(4)],
        SqlType::Date => "1900-01-01",
        SqlType::Timestamp(_) | SqlType::TimestampTz(_) => "1900-01-01 00:00:00",
        SqlType::Time(_) => "00:00:00",
        SqlType::Bytea => "\\x00",
        SqlType::Uuid => "00000000-0000-0000-0000-000000000000",
        SqlType::Json | SqlType::Jsonb => "\"xxxx\"",
        SqlType::Array(_) => "{}",
        _ => "0",
    };
    parsed(text, ty)
}

fn partial(text: &str, prefix: usize, padding: &str, suffix: usize) -> String {
    let length = text.chars().count();
    if length <= prefix + suffix {
        return padding.to_owned();
    }
    (text.chars().take(prefix).chain(padding.chars()).chain(text.chars().skip(length - suffix)))
        .collect()
}

/// What is shown for `value`. A mask that no longer fits its column's type gives way to the default.
pub(crate) fn masked(value: Expr, ty: &SqlType, mask: &Mask) -> Expr {
    let (own_mask, own_type) = (mask.clone(), ty.clone());
    let (default, width) = (default_value(ty), text_width(ty));
    let show = move |value: &Value| {
        let text = match (&own_mask, value) {
            (Mask::Email, Value::Text(text)) if width.is_some() => {
                text.chars().take(1).chain("XXX@XXXX.com".chars()).collect()
            }
            (Mask::Partial { prefix, padding, suffix }, Value::Text(text)) if width.is_some() => {
                partial(text, *prefix, padding, *suffix)
            }
            (Mask::Random { low, high }, _) if own_type.is_number() => {
                return parsed(&rand::random_range(*low..=*high).to_string(), &own_type);
            }
            _ => return default.clone(),
        };
        Value::Text(text.chars().take(width.unwrap_or(usize::MAX)).collect())
    };
    let name = format!("{NAME_START}{}", mask_text(mask));
    let mut function = ScalarFunction::new(name, vec![ty.clone()], ty.clone(), move |call| {
        call.map_values(|arguments| Ok(show(&arguments[0])))
    });
    function.fallible = false;
    if matches!(mask, Mask::Random { .. }) {
        function.volatility = Volatility::Volatile;
    }
    Expr::Call(Arc::new(function), vec![value])
}

pub fn is_mask(expr: &Expr) -> bool {
    matches!(expr, Expr::Call(function, _) if function.name.starts_with(NAME_START))
}
