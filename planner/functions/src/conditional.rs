//! Choosing among and counting arguments: `greatest`, `least` and `num_nulls`.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::{SortOptions, interleave};
use threescore_types::{Result, SqlType, bail, sql_error};

use crate::key::keys;
use crate::registry::Registry;
use crate::{Argument, Call, ScalarFunction, Vector, common_type, common_type_of, comparison_key};

pub(crate) fn register(registry: &mut Registry) {
    for (name, wanted) in [("greatest", Ordering::Greater), ("least", Ordering::Less)] {
        registry
            .scalar(&format!("{name}(any...) -> any"), move |call| extreme(call, wanted))
            .not_strict()
            .infallible()
            .refine(unify_arguments);
    }
    for (name, nulls) in [("num_nulls", true), ("num_nonnulls", false)] {
        let count = move |call: &Call| {
            call.map_rows(|row| {
                Ok(call.arguments.iter().filter(|argument| argument.is_null(row) == nulls).count()
                    as i32)
            })
        };
        registry.scalar(&format!("{name}(any...) -> int4"), count).not_strict().infallible();
    }
}

fn unify_arguments(function: &mut ScalarFunction, arguments: &[Argument]) -> Result<()> {
    let Some(common) = common_type_of(arguments) else {
        let types = arguments.iter().map(|argument| &argument.ty);
        let mut known = types.filter(|ty| **ty != SqlType::Unknown).map(SqlType::without_modifier);
        let first = known.next().unwrap_or(SqlType::Text);
        let other = known
            .find(|ty| common_type(&[first.clone(), ty.clone()]).is_none())
            .unwrap_or(SqlType::Text);
        bail!(
            DatatypeMismatch,
            "{} types {first} and {other} cannot be matched",
            function.name.to_uppercase()
        );
    };
    comparison_key(&common).map_err(|_| {
        sql_error!(UndefinedFunction, "could not identify a comparison function for type {common}")
    })?;
    function.arguments = vec![common.clone(); arguments.len()];
    function.returns = common;
    Ok(())
}

/// The greatest or least argument that is not null.
fn extreme(call: &Call, wanted: Ordering) -> Result<ArrayRef> {
    let mut best = call.arguments[0].clone();
    for other in &call.arguments[1..] {
        let key = |values| keys(values, call.returns, call.context);
        let compare =
            make_comparator(&key(other)?.array, &key(&best)?.array, SortOptions::default())?;
        let pick = |row| match !other.is_null(row)
            && (best.is_null(row) || compare(other.index(row), best.index(row)) == wanted)
        {
            true => (1, other.index(row)),
            false => (0, best.index(row)),
        };
        let picks: Vec<_> = (0..call.rows).map(pick).collect();
        let sources: [&dyn Array; 2] = [&best.array, &other.array];
        best = Vector::array(interleave(&sources, &picks)?);
    }
    Ok(best.into_array(call.rows))
}
