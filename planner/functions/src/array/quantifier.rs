//! `x op ANY (array)` and `x op ALL (array)`.
//!
//! One element can decide a row: a true for ANY, a false for ALL. If none does, the answer is null
//! when some test was null, and otherwise the opposite.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::compute::{and_kleene, or_kleene, take};
use threescore_types::{Result, SqlType};

use super::lists::Lists;
use crate::key::keys;
use crate::{Call, Recipe, ScalarFunction, Vector};

/// A function of the operator's left operand and an array of its right ones.
pub fn array_quantifier(operator: Arc<ScalarFunction>, all: bool) -> Arc<ScalarFunction> {
    let name = format!("{} {}", operator.name, if all { "ALL" } else { "ANY" });
    let arguments =
        vec![operator.arguments[0].clone(), SqlType::array_of(operator.arguments[1].clone())];
    let (volatility, fallible) = (operator.volatility, operator.fallible);
    let is_membership = matches!((operator.name.as_str(), all), ("=", false) | ("<>" | "!=", true));
    let recipe = Recipe::Quantifier { operator: operator.clone(), all };
    let function = ScalarFunction::new(name, arguments, SqlType::Bool, move |call: &Call| {
        let is_constant = call.arguments[1].scalar && !call.arguments[1].is_null(0);
        match is_constant {
            true if is_membership => look_up(call, all),
            true => test_each_element(call, &operator, all),
            false => test_each_pair(call, &operator, all),
        }
    });
    ScalarFunction { strict: false, volatility, fallible, ..function }.made_by(recipe)
}

fn look_up(call: &Call, all: bool) -> Result<ArrayRef> {
    let elements = Lists::new(&call.arguments[1]).elements;
    let (count, has_null) = (elements.len(), elements.null_count() > 0);
    let elements = keys(&Vector::array(elements), &call.types[0], call.context)?;
    let members: HashSet<_> = (0..count).map(|position| elements.value(position)).collect();
    let sought = keys(&call.arguments[0], &call.types[0], call.context)?;
    call.map_rows(|row| {
        Ok(match sought.value(row) {
            _ if count == 0 => Some(all),
            key if key.is_null() => None,
            key if members.contains(&key) => Some(!all),
            _ => (!has_null).then_some(all),
        })
    })
}

/// Each element is a constant to the operator, so a pattern is compiled once.
fn test_each_element(call: &Call, operator: &ScalarFunction, all: bool) -> Result<ArrayRef> {
    let elements = Lists::new(&call.arguments[1]).elements;
    let mut answers = BooleanArray::from(vec![all; call.rows]);
    for position in 0..elements.len() {
        call.context.check_cancelled()?;
        let operands = [call.arguments[0].clone(), Vector::scalar(elements.slice(position, 1))];
        let tests = operator.call(&operands, call.rows, call.context)?.into_array(call.rows);
        answers = if all { and_kleene } else { or_kleene }(&answers, tests.as_boolean())?;
    }
    Ok(Arc::new(answers))
}

fn test_each_pair(call: &Call, operator: &ScalarFunction, all: bool) -> Result<ArrayRef> {
    let (left, lists) = (&call.arguments[0], Lists::new(&call.arguments[1]));
    let pairs = (0..call.rows)
        .flat_map(|row| lists.range(row).map(move |position| (row as u32, position as u32)));
    let (rows, positions): (Vec<_>, Vec<_>) = pairs.unzip();
    let count = rows.len();
    let operands = [
        if left.scalar {
            left.clone()
        } else {
            Vector::array(take(&left.array, &UInt32Array::from(rows), None)?)
        },
        Vector::array(take(&lists.elements, &UInt32Array::from(positions), None)?),
    ];
    let tests = operator.call(&operands, count, call.context)?.into_array(count);
    let mut tests = tests.as_boolean().iter();
    call.map_rows(|row| {
        let undecided = (!call.arguments[1].is_null(row)).then_some(all);
        Ok(tests.by_ref().take(lists.range(row).len()).fold(undecided, |answer, test| {
            if answer == Some(!all) || test == Some(all) { answer } else { test }
        }))
    })
}
