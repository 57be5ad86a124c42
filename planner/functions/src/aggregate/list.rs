//! Aggregates that put their rows side by side: in a string, an array or a JSON document.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::nullif;
use threescore_types::{Result, SqlType, Value, bail, json};

use super::collect::Gathered;
use super::reducer::column;
use crate::json::{write_key, write_value};

pub(super) fn declare(declare: &mut dyn FnMut(&str)) {
    declare("string_agg(text, text) -> text");
    declare("string_agg(bytea, bytea) -> bytea");
    declare("array_agg(anyelement) -> anyarray");
    for ty in ["json", "jsonb"] {
        declare(&format!("{ty}_agg(anyelement) -> {ty}"));
        declare(&format!("{ty}_object_agg(any, any) -> {ty}"));
    }
}

pub(super) fn finish(gathered: &Gathered) -> Result<ArrayRef> {
    let (function, columns) = (gathered.function, &gathered.columns);
    match &function.returns {
        SqlType::Array(_) => {
            let is_empty: BooleanArray =
                gathered.groups().map(|rows| Some(rows.is_empty())).collect();
            let lists: ArrayRef = Arc::new(gathered.lists(0)?);
            Ok(nullif(&lists, &is_empty)?)
        }
        SqlType::Text => column(gathered.groups(), &function.returns, |rows| {
            let parts = joined(columns, rows)
                .map(|(index, row)| columns[index].as_string_view().value(row));
            Ok(parts.fold(None, |text: Option<String>, part| Some(text.unwrap_or_default() + part)))
        }),
        SqlType::Bytea => column(gathered.groups(), &function.returns, |rows| {
            let parts = joined(columns, rows)
                .map(|(index, row)| columns[index].as_binary_view().value(row));
            let parts: Vec<_> = parts.collect();
            Ok((!parts.is_empty()).then(|| parts.concat()))
        }),
        returns => column(gathered.groups(), returns, |rows| {
            let text = match function.arguments.len() {
                _ if rows.is_empty() => return Ok(None),
                1 => json_array(gathered, rows)?,
                _ => json_object(gathered, rows)?,
            };
            Ok(Some(if *returns == SqlType::Jsonb { json::normalize(&text)? } else { text }))
        }),
    }
}

/// The column and row of each part: every value that is not null, after its delimiter unless first.
fn joined(columns: &[ArrayRef], rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    let present = rows.filter(|row| columns[0].is_valid(*row));
    let parts = present.flat_map(|row| [(1, row), (0, row)]).skip(1);
    parts.filter(|(index, row)| columns[*index].is_valid(*row))
}

fn json_array(gathered: &Gathered, rows: Range<usize>) -> Result<String> {
    let ty = &gathered.function.arguments[0];
    let is_nested = ty.element().is_some() || matches!(ty, SqlType::Record(_));
    let mut text = String::from("[");
    for row in rows.clone() {
        let value = Value::from_array(&gathered.columns[0], row);
        if row > rows.start {
            text.push_str(if is_nested && !value.is_null() { ", \n " } else { ", " });
        }
        write_value(&value, ty, &gathered.context.style, &mut text)?;
    }
    Ok(text + "]")
}

fn json_object(gathered: &Gathered, rows: Range<usize>) -> Result<String> {
    let (types, style) = (&gathered.function.arguments, &gathered.context.style);
    let mut text = String::from("{ ");
    for row in rows.clone() {
        let [key, value] = [0, 1].map(|index| Value::from_array(&gathered.columns[index], row));
        if key.is_null() {
            bail!(InvalidParameterValue, "field name must not be null");
        }
        if row > rows.start {
            text.push_str(", ");
        }
        write_key(&key, &types[0], style, &mut text)?;
        text.push_str(" : ");
        write_value(&value, &types[1], style, &mut text)?;
    }
    Ok(text + " }")
}
