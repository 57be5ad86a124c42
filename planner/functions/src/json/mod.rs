//! Functions and operators of `json` and `jsonb`. Both are held as text (see
//! [`threescore_types::json`]), so most kernels serve the two.

mod access;
mod build;
mod contain;
mod edit;
mod expand;
mod print;

pub(crate) use build::{write_key, write_value};
pub use expand::resolve_record_function;

use threescore_types::{SqlError, Value};

use crate::registry::Registry;

const TYPES: [&str; 2] = ["json", "jsonb"];

pub(crate) fn register(registry: &mut Registry) {
    access::register(registry);
    build::register(registry);
    contain::register(registry);
    edit::register(registry);
    expand::register(registry);
    print::register(registry);
    refuse_jsonpath(registry);
}

/// Declared so that the error says what is missing.
fn refuse_jsonpath(registry: &mut Registry) {
    let refusal = || {
        SqlError::unsupported("jsonpath")
            .hint("Use the operators ->, #> and @>, or jsonb_array_elements.")
    };
    let functions = ["exists", "match", "query", "query_array", "query_first"];
    let names = functions
        .iter()
        .flat_map(|name| [format!("jsonb_path_{name}"), format!("jsonb_path_{name}_tz")]);
    for name in names.chain(["@?".to_owned(), "@@".to_owned()]) {
        registry
            .scalar(
                &format!("{name}(jsonb, text, jsonb?, bool?) -> jsonb"),
                move |_| Err(refusal()),
            )
            .refine(move |_, _| Err(refusal()));
    }
}

/// The elements of a `text[]`.
fn texts(array: &Value) -> Vec<Option<&str>> {
    match array {
        Value::List(elements) => elements.iter().map(text).collect(),
        _ => Vec::new(),
    }
}

fn text(value: &Value) -> Option<&str> {
    match value {
        Value::Text(text) => Some(text),
        _ => None,
    }
}

/// The position that a subscript means in an array of this length; negative ones count from the end.
fn position(subscript: i32, length: usize) -> Option<usize> {
    match usize::try_from(subscript) {
        Ok(position) => (position < length).then_some(position),
        Err(_) => length.checked_sub(subscript.unsigned_abs() as usize),
    }
}
