//! Fits a file's values to a column.
//!
//! Where the types agree the array passes as it is. Otherwise each value is read from its text, as
//! it would be from a CSV file: so 1.0 is an integer, and 1.5 is a bad row.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Scalar, StringViewArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_null};
use serde_json::value::RawValue;
use threescore_types::{
    ColumnBuilder, Result, SqlError, SqlType, TextStyle, TextWriter, Value, fit_text, parse_text,
    sql_error,
};

use super::natural::naturalize;
use crate::Column;

/// The rows whose values do not fit, and why. A row may be there twice.
pub(super) type Faults = Vec<(usize, SqlError)>;

pub(super) fn convert(
    stored: &ArrayRef,
    natural: &SqlType,
    column: &Column,
    style: &TextStyle,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    let (mut array, mut from, to) = (naturalize(stored, natural, faults)?, natural, &column.ty);
    if let path @ [_, ..] = column.origin.path() {
        (array, from) = (part_at(&array, path), &SqlType::Text);
    }
    let array = match as_it_is(&array, from, to) {
        Some(array) => array,
        None => through_text(&array, from, to, style, faults),
    };
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(_) if !column.default.is_null() => {
            Ok(zip(&is_null(&array)?, &Scalar::new(column.default.to_array(to)?), &array)?)
        }
        Some(nulls) if column.not_null => {
            let error = sql_error!(NotNullViolation, "the value may not be NULL");
            faults.extend((!nulls.inner()).set_indices().map(|row| (row, error.clone())));
            Ok(array)
        }
        _ => Ok(array),
    }
}

/// `None` unless every value fits unchanged.
fn as_it_is(array: &ArrayRef, from: &SqlType, to: &SqlType) -> Option<ArrayRef> {
    use SqlType::*;
    let lossless =
        || cast(array, &to.arrow()).ok().filter(|it| it.null_count() == array.null_count());
    match (from, to) {
        (Text, _) if to.is_string() => {
            let fits = |text: &str| {
                memchr::memchr(0, text.as_bytes()).is_none()
                    && fit_text(text, to).is_ok_and(|fitted| fitted.len() == text.len())
            };
            array.as_string_view().iter().flatten().all(fits).then(|| array.clone())
        }
        _ if from == to => Some(array.clone()),
        // Both are taken to be in UTC, so that a file means the same to every session.
        (
            Timestamp(_) | TimestampTz(_),
            Timestamp(None | Some(6..)) | TimestampTz(None | Some(6..)),
        )
        | (Time(_), Time(None | Some(6..)))
        | (Bool, Bit) => Some(array.clone()),
        (Int2 | Int4 | Int8, Int2 | Int4 | Int8 | Float8) => lossless(),
        (Numeric(Some(from)), Numeric(Some(to)))
            if from.scale == to.scale && from.precision <= to.precision =>
        {
            lossless()
        }
        _ => None,
    }
}

fn through_text(
    array: &ArrayRef,
    from: &SqlType,
    to: &SqlType,
    session: &TextStyle,
    faults: &mut Faults,
) -> ArrayRef {
    let utc = TextStyle::default();
    let style = if *from == SqlType::Text { session } else { &utc };
    let (writer, mut text) = (TextWriter::new(array, from, &utc), Vec::new());
    let mut builder = ColumnBuilder::new(to, array.len());
    for row in 0..array.len() {
        if array.is_null(row) {
            builder.push_null();
            continue;
        }
        text.clear();
        match array.as_binary_view_opt() {
            // Some writers do not mark their strings as text.
            Some(bytes) if to.is_string() => text.extend(bytes.value(row)),
            _ => writer.write(row, &mut text),
        }
        let pushed = match std::str::from_utf8(&text) {
            Ok(text) if !text.contains('\0') => push(&mut builder, text, from, to, style),
            _ => Err(sql_error!(CharacterNotInRepertoire, "the value is not valid text")),
        };
        if let Err(error) = pushed {
            faults.push((row, error));
            builder.push_null();
        }
    }
    builder.finish()
}

fn push(
    builder: &mut ColumnBuilder,
    text: &str,
    from: &SqlType,
    to: &SqlType,
    style: &TextStyle,
) -> Result<()> {
    match (to.element(), from) {
        (Some(element), _)
            if text.starts_with('[')
                && let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) =>
        {
            let item = |item| {
                plain_text(item).map_or(Ok(Value::Null), |it| parse_text(&it, element, style))
            };
            builder.push_value(&Value::List(
                items.iter().map(|it| it.get()).map(item).collect::<Result<_>>()?,
            ))
        }
        (_, SqlType::Numeric(_)) if to.is_integer() && text.contains('.') => {
            builder.push_text(text.trim_end_matches('0').trim_end_matches('.'), style)
        }
        (_, SqlType::Bool) if to.is_number() => {
            builder.push_text(if text == "t" { "1" } else { "0" }, style)
        }
        _ => builder.push_text(text, style),
    }
}

/// Of a JSON value. A number keeps all its digits.
fn plain_text(json: &str) -> Option<String> {
    serde_json::from_str(json).unwrap_or_else(|_| Some(json.to_owned()))
}

/// NULL where a value has no such part.
fn part_at(array: &ArrayRef, path: &[String]) -> ArrayRef {
    fn step<'a>(json: &'a str, key: &str) -> Option<&'a str> {
        let inner = match json.trim_start().starts_with('[') {
            true => *serde_json::from_str::<Vec<&RawValue>>(json)
                .ok()?
                .get(key.parse::<usize>().ok()?)?,
            false => *serde_json::from_str::<HashMap<String, &RawValue>>(json).ok()?.get(key)?,
        };
        Some(inner.get())
    }
    let part = |row: usize| {
        let json = array.as_string_view_opt().filter(|it| it.is_valid(row))?.value(row);
        plain_text(path.iter().try_fold(json, |json, key| step(json, key))?)
    };
    Arc::new((0..array.len()).map(part).collect::<StringViewArray>())
}
