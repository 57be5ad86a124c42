//! Functions and operators of `json` and `jsonb`. Both are held as text (see
//! [`threescore_types::json`]), so most kernels serve the two.

mod access;
mod build;
mod contain;
mod edit;
mod expand;
mod path;
mod print;

pub(crate) use build::{write_key, write_value};
pub use edit::jsonb_assign;
pub use expand::resolve_record_function;

use threescore_types::Value;

use crate::registry::Registry;

const TYPES: [&str; 2] = ["json", "jsonb"];

pub(crate) fn register(registry: &mut Registry) {
    access::register(registry);
    build::register(registry);
    contain::register(registry);
    edit::register(registry);
    expand::register(registry);
    print::register(registry);
    path::register(registry);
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
