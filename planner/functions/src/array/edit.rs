//! Making arrays: from elements, and from other arrays.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array, new_null_array};
use threescore_types::{Result, SqlError, SqlType, Value, bail};

use super::lists::{Lists, check_element_count, gather};
use crate::registry::Registry;
use crate::{Call, Recipe, ScalarFunction};

pub(super) fn register(registry: &mut Registry) {
    for (name, parameters) in [
        ("array_append", "anycompatiblearray, anycompatible"),
        ("array_prepend", "anycompatible, anycompatiblearray"),
        ("array_cat", "anycompatiblearray, anycompatiblearray"),
    ] {
        for name in [name, "||"] {
            registry
                .scalar(&format!("{name}({parameters}) -> anycompatiblearray"), concatenate)
                .not_strict();
        }
    }
    registry.scalar("trim_array(anyarray, int4) -> anyarray", trim);
    registry.scalar("array_fill(anyelement, int4[], int4[]?) -> anyarray", fill).not_strict();
}

/// `ARRAY[a, b, ...]`: a function of `count` elements.
pub fn make_array(element: &SqlType, count: usize) -> Arc<ScalarFunction> {
    let (returns, no_elements) =
        (SqlType::array_of(element.clone()), new_empty_array(&element.arrow()));
    let function =
        ScalarFunction::new("array", vec![element.clone(); count], returns, move |call: &Call| {
            let arguments = call.arguments.iter().map(|argument| &argument.array);
            let sources: Vec<_> = arguments.chain([&no_elements]).map(AsRef::as_ref).collect();
            gather(call, &sources, &mut |row, picks| {
                picks.extend(call.arguments.iter().map(|argument| argument.index(row)).enumerate());
                Ok(true)
            })
        });
    ScalarFunction { strict: false, fallible: false, ..function }.made_by(Recipe::Array)
}

/// What `SET a[i] = e` makes of `a`, `i` and `e`. A gap that it leaves holds nulls.
pub fn array_assign(element: &SqlType) -> Arc<ScalarFunction> {
    let (array, null) = (SqlType::array_of(element.clone()), new_null_array(&element.arrow(), 1));
    let arguments = vec![array.clone(), SqlType::Int4, element.clone()];
    let function = ScalarFunction::new("array_assign", arguments, array, move |call: &Call| {
        let (lists, subscripts) = (Lists::new(&call.arguments[0]), call.reader::<i32>(1));
        let value = &call.arguments[2];
        gather(call, &[&lists.elements, &value.array, &null], &mut |row, picks| {
            if call.arguments[1].is_null(row) {
                bail!(NullValueNotAllowed, "array subscript in assignment must not be null");
            }
            let (start, range, subscript) = (picks.len(), lists.range(row), subscripts.get(row));
            if subscript < 1 || (subscript > 1 && range.is_empty()) {
                return Err(SqlError::unsupported("an array whose lower bound is not 1"));
            }
            let length = range.len().max(subscript as usize);
            check_element_count(length)?;
            picks.extend(range.map(|position| (0, position)));
            picks.resize(start + length, (2, 0));
            picks[start + subscript as usize - 1] = (1, value.index(row));
            Ok(true)
        })
    });
    Arc::new(ScalarFunction { strict: false, ..function })
}

/// Each side is an array or an element. A null array counts as empty, unless both sides are.
fn concatenate(call: &Call) -> Result<ArrayRef> {
    let lists =
        [0, 1].map(|side| call.types[side].element().map(|_| Lists::new(&call.arguments[side])));
    let sources = [0, 1].map(|side| -> &dyn Array {
        lists[side].as_ref().map_or(&call.arguments[side].array, |lists| &lists.elements)
    });
    gather(call, &sources, &mut |row, picks| {
        for (side, (lists, argument)) in lists.iter().zip(call.arguments).enumerate() {
            match lists {
                Some(lists) => picks.extend(lists.range(row).map(|position| (side, position))),
                None => picks.push((side, argument.index(row))),
            }
        }
        Ok((0..2).any(|side| lists[side].is_none() || !call.arguments[side].is_null(row)))
    })
}

fn trim(call: &Call) -> Result<ArrayRef> {
    let (lists, counts) = (Lists::new(&call.arguments[0]), call.reader::<i32>(1));
    gather(call, &[&lists.elements], &mut |row, picks| {
        let range = lists.range(row);
        let Some(kept) =
            usize::try_from(counts.get(row)).ok().and_then(|count| range.len().checked_sub(count))
        else {
            bail!(
                ArraySubscriptError,
                "number of elements to trim must be between 0 and {}",
                range.len()
            );
        };
        picks.extend(range.take(kept).map(|position| (0, position)));
        Ok(true)
    })
}

fn fill(call: &Call) -> Result<ArrayRef> {
    let element = &call.arguments[0];
    gather(call, &[&element.array], &mut |row, picks| {
        let count = only_dimension(call.arguments[1].value(row))?.unwrap_or(0);
        if let Some(lower_bounds) = call.arguments.get(2)
            && only_dimension(lower_bounds.value(row))?.is_some_and(|lower| lower != 1)
        {
            return Err(SqlError::unsupported("an array whose lower bound is not 1"));
        }
        let count = usize::try_from(count).unwrap_or(usize::MAX);
        check_element_count(count)?;
        picks.extend(std::iter::repeat_n((0, element.index(row)), count));
        Ok(true)
    })
}

fn only_dimension(dimensions: Value) -> Result<Option<i64>> {
    let Value::List(dimensions) = dimensions else {
        bail!(NullValueNotAllowed, "dimension array or low bound array cannot be null");
    };
    match dimensions[..] {
        [] => Ok(None),
        [Value::Int(number)] => Ok(Some(number)),
        [_] => bail!(NullValueNotAllowed, "dimension values cannot be null"),
        _ => Err(SqlError::unsupported("an array of more than one dimension")),
    }
}
