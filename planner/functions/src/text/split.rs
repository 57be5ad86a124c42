//! Cutting a string at a delimiter.

use arrow::array::ArrayRef;
use threescore_types::{Result, Value, bail};

use super::map_slices;
use crate::Call;
use crate::array::check_element_count;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("split_part(text, text, int4) -> text", split_part);
    registry
        .scalar("string_to_array(text, text, text?) -> text[]", |call| {
            call.map_values(|arguments| Ok(split(arguments)?.map_or(Value::Null, Value::List)))
        })
        .not_strict();
    registry
        .set("string_to_table(text, text, text?) -> text", |call| {
            Ok(call.batches(split(call.arguments)?.into_iter().flatten().map(Ok)))
        })
        .not_strict();
}

fn split_part(call: &Call) -> Result<ArrayRef> {
    let (delimiters, numbers) = (call.reader::<&str>(1), call.reader::<i32>(2));
    map_slices(call, |text, row| {
        let (delimiter, number) = (delimiters.get(row), numbers.get(row));
        Ok(match number {
            0 => bail!(InvalidParameterValue, "field position must not be zero"),
            1 | -1 if delimiter.is_empty() => text,
            _ if delimiter.is_empty() => "",
            1.. => text.split(delimiter).nth(number as usize - 1).unwrap_or(""),
            // Delimiters can overlap, so fields are always found from the start.
            _ => (text.split(delimiter).count().checked_sub(number.unsigned_abs() as usize))
                .and_then(|index| text.split(delimiter).nth(index))
                .unwrap_or(""),
        })
    })
}

/// The fields of a string, given a delimiter (null: each character) and the text that means null.
fn split(arguments: &[Value]) -> Result<Option<Vec<Value>>> {
    let Value::Text(text) = &arguments[0] else { return Ok(None) };
    let fields: Box<dyn Iterator<Item = &str>> = match &arguments[1] {
        _ if text.is_empty() => Box::new(std::iter::empty()),
        Value::Text(delimiter) if delimiter.is_empty() => Box::new(std::iter::once(text.as_str())),
        Value::Text(delimiter) => Box::new(text.split(delimiter.as_str())),
        _ => Box::new(text.split_inclusive(|_| true)),
    };
    let mut values = Vec::new();
    for field in fields {
        check_element_count(values.len() + 1)?;
        values.push(match arguments.get(2) {
            Some(Value::Text(null)) if null == field => Value::Null,
            _ => Value::Text(field.to_owned()),
        });
    }
    Ok(Some(values))
}
