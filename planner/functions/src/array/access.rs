//! Reading arrays: subscripts, slices, bounds, and their elements as rows or as text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use threescore_types::{Result, SqlType, Value};

use super::lists::{Lists, gather, lower_bound};
use crate::registry::Registry;
use crate::text::{check_length, map_texts, output_text};
use crate::{Batches, Call, Recipe, ScalarFunction, SetCall, Vector};

pub(super) fn register(registry: &mut Registry) {
    registry
        .scalar("cardinality(anyarray) -> int4", |call| {
            let lists = Lists::new(&call.arguments[0]);
            call.map_rows(|row| Ok(lists.range(row).len() as i32))
        })
        .infallible();
    registry
        .scalar("array_length(anyarray, int4) -> int4", |call| dimension(call, |_, length| length))
        .infallible();
    registry
        .scalar("array_lower(anyarray, int4) -> int4", |call| dimension(call, |lower, _| lower))
        .infallible();
    registry
        .scalar("array_upper(anyarray, int4) -> int4", |call| {
            dimension(call, |lower, length| lower + length - 1)
        })
        .infallible();
    registry.scalar("array_ndims(anyarray) -> int4", |call| dimension(call, |_, _| 1)).infallible();
    registry.scalar("array_dims(anyarray) -> text", |call| {
        let (lists, lower) = (Lists::new(&call.arguments[0]), lower_bound(&call.types[0]));
        call.map_rows(|row| {
            let length = lists.range(row).len() as i32;
            Ok((length > 0).then(|| format!("[{lower}:{}]", lower + length - 1)))
        })
    });
    registry
        .scalar("array_to_string(anyarray, text, text?) -> text", to_string)
        .not_strict()
        .stable();
    registry.set("unnest(anyarray) -> anyelement", |call| {
        Ok(call.batches(elements(call).to_vec().into_iter().map(Ok)))
    });
    registry.set("generate_subscripts(anyarray, int4, bool?) -> int4", generate_subscripts);
}

fn element_type(array: &SqlType) -> SqlType {
    array.element().cloned().unwrap_or(SqlType::Unknown)
}

/// `array[subscript]`, which is null outside the bounds.
pub fn array_subscript(array: &SqlType) -> Arc<ScalarFunction> {
    let arguments = vec![array.clone(), SqlType::Int4];
    let function =
        ScalarFunction::new("array_subscript", arguments, element_type(array), |call: &Call| {
            let (lists, subscripts) =
                (Lists::new(&call.arguments[0]), call.reader::<Option<i32>>(1));
            let position = |row| {
                let offset = subscripts.get(row)?.checked_sub(lower_bound(&call.types[0]))?;
                Some(lists.range(row).nth(usize::try_from(offset).ok()?)? as u32)
            };
            Ok(take(&lists.elements, &(0..call.rows).map(position).collect::<UInt32Array>(), None)?)
        });
    ScalarFunction { fallible: false, ..function }.made_by(Recipe::Subscript)
}

/// `array[first:last]`, cut to the bounds.
pub fn array_slice(array: &SqlType) -> Arc<ScalarFunction> {
    let arguments = vec![array.clone(), SqlType::Int4, SqlType::Int4];
    let returns = SqlType::array_of(element_type(array));
    let function = ScalarFunction::new("array_slice", arguments, returns, |call: &Call| {
        let (lists, firsts, lasts) =
            (Lists::new(&call.arguments[0]), call.reader::<i32>(1), call.reader::<i32>(2));
        let offset =
            |subscript: i64| (subscript - i64::from(lower_bound(&call.types[0]))).max(0) as usize;
        gather(call, &[&lists.elements], &mut |row, picks| {
            let (start, end) =
                (offset(firsts.get(row).into()), offset(i64::from(lasts.get(row)) + 1));
            picks.extend(lists.range(row).take(end).skip(start).map(|position| (0, position)));
            Ok(true)
        })
    });
    ScalarFunction { fallible: false, ..function }.made_by(Recipe::Slice)
}

/// A fact about the first dimension, from its lower bound and length. An empty array has none.
fn dimension(call: &Call, fact: fn(i32, i32) -> i32) -> Result<ArrayRef> {
    let (lists, dimensions) = (Lists::new(&call.arguments[0]), call.optional::<i32>(1));
    call.map_rows(|row| {
        let length = lists.range(row).len() as i32;
        let exists =
            length > 0 && dimensions.as_ref().is_none_or(|dimensions| dimensions.get(row) == 1);
        Ok(exists.then(|| fact(lower_bound(&call.types[0]), length)))
    })
}

fn to_string(call: &Call) -> Result<ArrayRef> {
    let lists = Lists::new(&call.arguments[0]);
    let (arguments, types) =
        ([Vector::array(lists.elements.clone())], [element_type(&call.types[0])]);
    let texts = output_text(&Call { arguments: &arguments, types: &types, ..*call }, 0)?;
    let texts = texts.array.as_string_view();
    let (separators, null_texts) =
        (call.reader::<Option<&str>>(1), call.optional::<Option<&str>>(2));
    map_texts(call, &mut |row, out| {
        let Some(separator) = separators.get(row) else { return Ok(false) };
        let null_text = null_texts.as_ref().and_then(|null_texts| null_texts.get(row));
        let text_at = |position| {
            if texts.is_null(position) { null_text } else { Some(texts.value(position)) }
        };
        for (index, text) in lists.range(row).filter_map(text_at).enumerate() {
            out.extend([if index > 0 { separator } else { "" }, text]);
            check_length(out.len())?;
        }
        Ok(!call.arguments[0].is_null(row))
    })
}

fn elements<'a>(call: &SetCall<'a>) -> &'a [Value] {
    match &call.arguments[0] {
        Value::List(elements) => elements,
        _ => &[],
    }
}

fn generate_subscripts(call: &SetCall) -> Result<Batches> {
    let count = if call.arguments[1] == Value::Int(1) { elements(call).len() as i64 } else { 0 };
    let lower = i64::from(lower_bound(&call.types[0]));
    let is_reversed = call.arguments.get(2) == Some(&Value::Bool(true));
    let subscript = move |index| lower + if is_reversed { count - 1 - index } else { index };
    Ok(call.batches((0..count).map(move |index| Ok(Value::Int(subscript(index))))))
}
