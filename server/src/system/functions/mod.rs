//! PostgreSQL's functions that read the catalog. Given an OID that names nothing, they return NULL.

mod definitions;
mod lookup;
mod privileges;
mod sessions;
mod sets;
mod sizes;

use threescore_functions::{Entry, Registry};
use threescore_storage::Oid;
use threescore_types::{Result, Value};

use super::{Cell, Scope};

pub fn register(registry: &mut Registry) {
    definitions::register(registry);
    lookup::register(registry);
    privileges::register(registry);
    sessions::register(registry);
    sets::register(registry);
    sizes::register(registry);
}

/// The arguments of one call. One that is NULL, or left out, reads as zero, empty or false.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a>(&'a [Value]);

impl<'a> Arguments<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn integer(&self, index: usize) -> Option<i64> {
        match self.0.get(index) {
            Some(Value::Int(number)) => Some(*number),
            _ => None,
        }
    }

    pub fn oid(&self, index: usize) -> Oid {
        self.integer(index).unwrap_or(0) as Oid
    }

    pub fn text(&self, index: usize) -> &'a str {
        match self.0.get(index) {
            Some(Value::Text(text)) => text,
            _ => "",
        }
    }

    fn is_true(&self, index: usize) -> bool {
        self.0.get(index) == Some(&Value::Bool(true))
    }

    /// An object given by its OID, or by a name that `find` resolves.
    fn object(&self, index: usize, find: impl FnOnce(&str) -> Result<Oid>) -> Result<Oid> {
        match self.integer(index) {
            Some(id) => Ok(id as Oid),
            None => find(self.text(index)),
        }
    }
}

/// Declares a stable function that is computed row by row.
pub(super) fn declare<'r, T: Cell>(
    registry: &'r mut Registry,
    signature: &str,
    compute: impl Fn(&Scope, Arguments) -> Result<T> + Send + Sync + 'static,
) -> &'r mut Entry {
    let entry = registry.scalar(signature, move |call| {
        let scope = Scope::of(call.context)?;
        call.map_values(|values| Ok(compute(&scope, Arguments(values))?.value()))
    });
    entry.stable()
}
