//! Finding one part of a JSON value, by key, subscript or path.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use threescore_types::json::{Document, JsonKind, unquote};
use threescore_types::{Result, SqlType, Value, bail};

use super::{TYPES, position, texts};
use crate::Call;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    for ty in TYPES {
        for (arrow, suffix, returns) in [(">", "", ty), (">>", "_text", "text")] {
            for (signature, kernel) in [
                (format!("-{arrow}({ty}, text)"), by_key as fn(&Call) -> Result<ArrayRef>),
                (format!("{ty}_object_field{suffix}({ty}, text)"), by_key),
                (format!("-{arrow}({ty}, int4)"), by_subscript),
                (format!("{ty}_array_element{suffix}({ty}, int4)"), by_subscript),
                (format!("#{arrow}({ty}, text[])"), by_path),
                (format!("{ty}_extract_path{suffix}({ty}, text...)"), by_steps),
            ] {
                // Only in json can a string hold an escape that text cannot.
                registry.scalar(&format!("{signature} -> {returns}"), kernel).fallible =
                    ty == "json";
            }
        }
        registry
            .scalar(&format!("{ty}_typeof({ty}) -> text"), |call| {
                call.map1(|json: &str| Ok(Document::new(json).kind().name()))
            })
            .infallible();
        registry
            .scalar(&format!("{ty}_array_length({ty}) -> int4"), |call| call.map1(array_length));
    }
}

fn array_length(json: &str) -> Result<i32> {
    let document = Document::new(json);
    match document.kind() {
        JsonKind::Array => Ok(document.elements().count() as i32),
        JsonKind::Object => bail!(InvalidParameterValue, "cannot get array length of a non-array"),
        _ => bail!(InvalidParameterValue, "cannot get array length of a scalar"),
    }
}

/// Has `find` pick a part of the first argument, which is returned as JSON or as text.
fn extract<'a>(
    call: &Call<'a>,
    find: &mut dyn FnMut(Document<'a>, usize) -> Result<Option<Document<'a>>>,
) -> Result<ArrayRef> {
    let (documents, as_text) = (call.reader::<&str>(0), *call.returns == SqlType::Text);
    call.map_rows(|row| match find(Document::new(documents.get(row)), row)? {
        Some(part) if as_text => part.to_sql_text(),
        part => Ok(part.map(|part| Cow::Borrowed(part.text()))),
    })
}

/// In `json`, keys can repeat, and the last counts.
fn member<'a>(call: &Call, object: Document<'a>, key: &str) -> Result<Option<Document<'a>>> {
    let mut found = None;
    for (quoted, value) in object.members() {
        if unquote(quoted)? == key {
            found = Some(value);
            if call.types[0] == SqlType::Jsonb {
                break;
            }
        }
    }
    Ok(found)
}

fn element(array: Document<'_>, subscript: i32) -> Option<Document<'_>> {
    let length = if subscript < 0 { array.elements().count() } else { usize::MAX };
    array.elements().nth(position(subscript, length)?)
}

fn follow<'a, 'p>(
    call: &Call,
    mut part: Document<'a>,
    path: impl Iterator<Item = Option<&'p str>>,
) -> Result<Option<Document<'a>>> {
    for step in path {
        let next = match (step, part.kind()) {
            (Some(key), JsonKind::Object) => member(call, part, key)?,
            (Some(subscript), JsonKind::Array) => subscript
                .trim_ascii_start()
                .parse()
                .ok()
                .and_then(|subscript| element(part, subscript)),
            _ => None,
        };
        let Some(next) = next else { return Ok(None) };
        part = next;
    }
    Ok(Some(part))
}

fn by_key(call: &Call) -> Result<ArrayRef> {
    let keys = call.reader::<&str>(1);
    extract(call, &mut |object, row| member(call, object, keys.get(row)))
}

fn by_subscript(call: &Call) -> Result<ArrayRef> {
    let subscripts = call.reader::<i32>(1);
    extract(call, &mut |document, row| {
        Ok(match (document.kind(), subscripts.get(row)) {
            (JsonKind::Array | JsonKind::Object, subscript) => element(document, subscript),
            // To PostgreSQL, a jsonb scalar is an array of one element.
            (_, subscript) => {
                (call.types[0] == SqlType::Jsonb && matches!(subscript, 0 | -1)).then_some(document)
            }
        })
    })
}

fn by_path(call: &Call) -> Result<ArrayRef> {
    if let Some(path) = call.constant::<Value>(1) {
        let path = texts(&path);
        return extract(call, &mut |document, _| follow(call, document, path.iter().copied()));
    }
    extract(call, &mut |document, row| {
        follow(call, document, texts(&call.arguments[1].value(row)).into_iter())
    })
}

fn by_steps(call: &Call) -> Result<ArrayRef> {
    let steps: Vec<_> = (1..call.arguments.len()).map(|index| call.reader::<&str>(index)).collect();
    extract(call, &mut |document, row| {
        follow(call, document, steps.iter().map(|step| Some(step.get(row))))
    })
}
