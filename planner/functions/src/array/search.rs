//! Functions that look for elements in an array. Elements are compared by their canonical keys.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use threescore_types::{Result, SqlType, Value, bail};

use super::lists::{Lists, gather};
use crate::key::keys;
use crate::registry::Registry;
use crate::{Call, Vector};

/// Up to this many elements, comparing with each beats hashing.
const SCANNED_ELEMENTS_MAX: usize = 16;

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("@>(anyarray, anyarray) -> bool", |call| contains(call, 0, true));
    registry.scalar("<@(anyarray, anyarray) -> bool", |call| contains(call, 1, true));
    registry.scalar("&&(anyarray, anyarray) -> bool", |call| contains(call, 1, false));
    registry
        .scalar("array_position(anycompatiblearray, anycompatible, int4?) -> int4", position)
        .not_strict();
    registry
        .scalar("array_positions(anycompatiblearray, anycompatible) -> int4[]", positions)
        .not_strict();
    registry
        .scalar("array_remove(anycompatiblearray, anycompatible) -> anycompatiblearray", replace)
        .not_strict();
    registry
        .scalar(
            "array_replace(anycompatiblearray, anycompatible, anycompatible) -> anycompatiblearray",
            replace,
        )
        .not_strict();
}

fn key_values(values: &ArrayRef, ty: &SqlType, call: &Call) -> Result<Vec<Value>> {
    let keys = keys(&Vector::array(values.clone()), ty, call.context)?;
    Ok((0..values.len()).map(|position| keys.value(position)).collect())
}

/// An array argument, with the key of each element.
struct Keyed<'a> {
    lists: Lists<'a>,
    keys: Vec<Value>,
}

impl<'a> Keyed<'a> {
    fn new(call: &Call<'a>, index: usize) -> Result<Self> {
        let lists = Lists::new(&call.arguments[index]);
        let keys = key_values(
            &lists.elements,
            call.types[index].element().unwrap_or(&SqlType::Unknown),
            call,
        )?;
        Ok(Self { lists, keys })
    }

    fn row(&self, row: usize) -> &[Value] {
        &self.keys[self.lists.range(row)]
    }
}

/// Whether the argument at `outer` has all, or any, of the other's elements. A null is never had.
fn contains(call: &Call, outer: usize, all: bool) -> Result<ArrayRef> {
    let (holders, sought) = (Keyed::new(call, outer)?, Keyed::new(call, 1 - outer)?);
    let mut hashed = HashSet::new();
    call.map_rows(|row| {
        let held = holders.row(row);
        let is_long = held.len() > SCANNED_ELEMENTS_MAX;
        if is_long && (hashed.is_empty() || !call.arguments[outer].scalar) {
            hashed = held.iter().collect();
        }
        let is_held = |key: &Value| {
            !key.is_null() && if is_long { hashed.contains(key) } else { held.contains(key) }
        };
        Ok(if all {
            sought.row(row).iter().all(is_held)
        } else {
            sought.row(row).iter().any(is_held)
        })
    })
}

/// Looks for the second argument in the first. Here a null equals a null.
struct Search<'a> {
    array: Keyed<'a>,
    sought: &'a Vector,
    sought_keys: Vec<Value>,
}

impl<'a> Search<'a> {
    fn new(call: &Call<'a>) -> Result<Self> {
        let sought = &call.arguments[1];
        Ok(Self {
            array: Keyed::new(call, 0)?,
            sought,
            sought_keys: key_values(&sought.array, &call.types[1], call)?,
        })
    }

    /// For each of the row's elements, whether it is the one sought.
    fn hits(&self, row: usize) -> impl Iterator<Item = bool> {
        let sought = &self.sought_keys[self.sought.index(row)];
        self.array.row(row).iter().map(move |key| key == sought)
    }

    fn subscripts(&self, row: usize) -> impl Iterator<Item = i32> {
        self.hits(row).zip(1..).filter_map(|(hit, subscript)| hit.then_some(subscript))
    }
}

fn position(call: &Call) -> Result<ArrayRef> {
    let (search, starts) = (Search::new(call)?, call.optional::<Option<i32>>(2));
    call.map_rows(|row| match starts.as_ref().map_or(Some(1), |starts| starts.get(row)) {
        _ if call.arguments[0].is_null(row) => Ok(None),
        Some(start) => Ok(search.subscripts(row).find(|&subscript| subscript >= start)),
        None => bail!(NullValueNotAllowed, "initial position must not be null"),
    })
}

fn positions(call: &Call) -> Result<ArrayRef> {
    let search = Search::new(call)?;
    call.map_rows(|row| {
        let subscripts = search.subscripts(row).map(|subscript| Value::Int(subscript.into()));
        Ok((!call.arguments[0].is_null(row)).then(|| Value::List(subscripts.collect())))
    })
}

/// Replaces each occurrence with the third argument or, without one, drops it.
fn replace(call: &Call) -> Result<ArrayRef> {
    let (search, replacement) = (Search::new(call)?, call.arguments.get(2));
    let lists = &search.array.lists;
    let sources = [lists.elements.as_ref(), replacement.unwrap_or(search.sought).array.as_ref()];
    gather(call, &sources, &mut |row, picks| {
        let replaced = replacement.map(|replacement| (1, replacement.index(row)));
        let elements = lists.range(row).zip(search.hits(row));
        picks.extend(
            elements.filter_map(|(position, hit)| if hit { replaced } else { Some((0, position)) }),
        );
        Ok(!call.arguments[0].is_null(row))
    })
}
