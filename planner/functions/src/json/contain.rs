//! Whether a `jsonb` value contains another (`@>`), or has a key (`?`).

use std::collections::HashSet;

use arrow::array::ArrayRef;
use threescore_types::json::{Document, Json, JsonKind, unquote};
use threescore_types::{Result, Value};

use super::texts;
use crate::Call;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    for (names, outer) in [(["@>", "jsonb_contains"], 0), (["<@", "jsonb_contained"], 1)] {
        for name in names {
            registry
                .scalar(&format!("{name}(jsonb, jsonb) -> bool"), move |call| {
                    containment(call, outer)
                })
                .infallible();
        }
    }
    for name in ["?", "jsonb_exists"] {
        let kernel =
            |call: &Call| call.map2(|json: &str, key: &str| has_key(Document::new(json), key));
        registry.scalar(&format!("{name}(jsonb, text) -> bool"), kernel).infallible();
    }
    for (names, all) in [(["?|", "jsonb_exists_any"], false), (["?&", "jsonb_exists_all"], true)] {
        for name in names {
            let kernel =
                move |call: &Call| call.map2(|json: &str, keys: Value| has_keys(json, &keys, all));
            registry.scalar(&format!("{name}(jsonb, text[]) -> bool"), kernel).infallible();
        }
    }
}

/// As a key of an object, a string in an array, or the value itself.
fn has_key(document: Document, key: &str) -> Result<bool> {
    let strings =
        document.elements().chain([document]).filter(|part| part.kind() == JsonKind::String);
    for quoted in document.members().map(|(quoted, _)| quoted).chain(strings.map(Document::text)) {
        if unquote(quoted)? == key {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_keys(json: &str, keys: &Value, all: bool) -> Result<bool> {
    for key in texts(keys).into_iter().flatten() {
        if has_key(Document::new(json), key)? != all {
            return Ok(!all);
        }
    }
    Ok(all)
}

fn containment(call: &Call, outer: usize) -> Result<ArrayRef> {
    let (outers, inners) = (call.reader::<&str>(outer), call.reader::<&str>(1 - outer));
    let constant = call.constant::<&str>(1 - outer).map(Json::from_valid).transpose()?;
    call.map_rows(|row| {
        let inner = match &constant {
            Some(constant) => constant,
            None => &Json::from_valid(inners.get(row))?,
        };
        Ok(match Json::from_valid(outers.get(row))? {
            // Only at the top does an array contain a bare scalar.
            Json::Array(elements) if inner.is_scalar() => {
                elements.iter().any(|element| contains(element, inner))
            }
            outer => contains(&outer, inner),
        })
    })
}

/// A scalar in a form that is equal when the values are.
#[derive(PartialEq, Eq, Hash)]
enum Scalar<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(&'a str),
}

fn scalar(value: &Json) -> Option<Scalar<'_>> {
    Some(match value {
        Json::Null => Scalar::Null,
        Json::Bool(truth) => Scalar::Bool(*truth),
        Json::Number(digits) if digits.contains('.') => {
            Scalar::Number(digits.trim_end_matches('0').trim_end_matches('.'))
        }
        Json::Number(digits) => Scalar::Number(digits),
        Json::String(text) => Scalar::String(text),
        Json::Array(_) | Json::Object(_) => return None,
    })
}

fn contains(outer: &Json, inner: &Json) -> bool {
    match (outer, inner) {
        (Json::Object(outer), Json::Object(inner)) => inner
            .members()
            .iter()
            .all(|(key, value)| outer.get(key).is_some_and(|held| contains(held, value))),
        (Json::Array(outer), Json::Array(inner)) => {
            let scalars: HashSet<_> = outer.iter().filter_map(scalar).collect();
            inner.iter().all(|element| match scalar(element) {
                Some(scalar) => scalars.contains(&scalar),
                None => outer.iter().any(|held| contains(held, element)),
            })
        }
        _ => inner.is_scalar() && scalar(outer) == scalar(inner),
    }
}
