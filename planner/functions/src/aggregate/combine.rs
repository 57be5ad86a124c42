//! Aggregates whose state is one value of the input's type: min, max, any_value, bool_and, bit_or...

use std::cmp::Ordering;
use std::marker::PhantomData;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, i256};
use threescore_types::{Interval, Result, SqlType, Value, array_of};

use super::AggregateFunction;
use super::fold::{Fold, Rows};
use super::reducer::{Reducer, boxed, column};
use crate::key::key_bytes;
use crate::{Input, Output, comparison_key};

pub(super) fn declare(declare: &mut dyn FnMut(&str)) {
    for name in ["min", "max"] {
        for ty in ["anyelement", "text", "bpchar"] {
            declare(&format!("{name}({ty}) -> {ty}"));
        }
    }
    declare("any_value(anyelement) -> anyelement");
    for name in ["bool_and", "bool_or", "every"] {
        declare(&format!("{name}(bool) -> bool"));
    }
    for name in ["bit_and", "bit_or", "bit_xor"] {
        for ty in ["int2", "int4", "int8"] {
            declare(&format!("{name}({ty}) -> {ty}"));
        }
    }
}

/// The result is one of the inputs, so it has their modifier.
pub(super) fn refine_extreme(function: &mut AggregateFunction) -> Result<()> {
    comparison_key(&function.arguments[0])?;
    function.returns = function.arguments[0].clone();
    Ok(())
}

pub(super) fn fold(function: &AggregateFunction) -> Option<Box<dyn Fold>> {
    let ty = &function.returns;
    let operation: fn(i64, i64) -> i64 = match function.name.as_str() {
        "min" | "bool_and" | "every" => return Some(extreme(ty, Ordering::Less)),
        "max" | "bool_or" => return Some(extreme(ty, Ordering::Greater)),
        "any_value" => return Some(boxed(Chosen { ty: ty.clone(), wanted: None })),
        "bit_and" => |a, b| a & b,
        "bit_or" => |a, b| a | b,
        "bit_xor" => |a, b| a ^ b,
        _ => return None,
    };
    Some(match ty {
        SqlType::Int2 => combining(ty, move |a: i16, b| operation(a.into(), b.into()) as i16),
        SqlType::Int4 => combining(ty, move |a: i32, b| operation(a.into(), b.into()) as i32),
        _ => combining(ty, operation),
    })
}

/// Keeps whichever value compares as `wanted` with the rest.
fn extreme(ty: &SqlType, wanted: Ordering) -> Box<dyn Fold> {
    fn by<T: Plain, K: PartialOrd>(
        ty: &SqlType,
        wanted: Ordering,
        key: impl Fn(T) -> K + Send + Sync + 'static,
    ) -> Box<dyn Fold> {
        let wants_less = wanted.is_lt();
        combining(
            ty,
            move |best: T, next: T| if (key(next) < key(best)) == wants_less { next } else { best },
        )
    }
    match ty.arrow() {
        DataType::Boolean => by(ty, wanted, |value: bool| value),
        DataType::Int16 => by(ty, wanted, |value: i16| value),
        DataType::Int32 | DataType::Date32 => by(ty, wanted, |value: i32| value),
        DataType::Int64
        | DataType::Decimal64(..)
        | DataType::Time64(_)
        | DataType::Timestamp(..) => by(ty, wanted, |value: i64| value),
        DataType::Decimal128(..) => by(ty, wanted, |value: i128| value),
        DataType::Decimal256(..) => by(ty, wanted, |value: i256| value),
        DataType::Float32 => by(ty, wanted, |value: f32| (value.is_nan(), value)),
        DataType::Float64 => by(ty, wanted, |value: f64| (value.is_nan(), value)),
        DataType::Interval(_) => by(ty, wanted, Interval::span),
        _ if ty.is_string() => boxed(ExtremeText { wanted }),
        _ => boxed(Chosen { ty: ty.clone(), wanted: Some(wanted) }),
    }
}

/// A value that is held in place.
trait Plain: Copy + Send + Sync + 'static + for<'a> Input<'a> + Output {}

impl<T: Copy + Send + Sync + 'static + for<'a> Input<'a> + Output> Plain for T {}

/// The part of a [`Reducer`] that follows from its state being a result, and so an input.
macro_rules! state_is_result {
    () => {
        fn export(&self, states: &[Self::State]) -> Result<Vec<ArrayRef>> {
            Ok(vec![self.results(states)?])
        }

        fn merge(
            &self,
            states: &mut [Self::State],
            partial: &[ArrayRef],
            rows: &Rows,
        ) -> Result<()> {
            self.update(states, partial, rows)
        }
    };
}

struct Combine<T, F> {
    ty: SqlType,
    combine: F,
    value: PhantomData<T>,
}

fn combining<T: Plain>(
    ty: &SqlType,
    combine: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Box<dyn Fold> {
    boxed(Combine { ty: ty.clone(), combine, value: PhantomData })
}

impl<T: Plain, F: Fn(T, T) -> T + Send + Sync + 'static> Reducer for Combine<T, F> {
    type State = Option<T>;

    state_is_result!();

    fn update(&self, states: &mut [Option<T>], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        let values = T::source(&inputs[0]);
        rows.each(states, inputs[0].nulls(), |state, row| {
            let value = T::read(&values, row);
            *state = Some(state.map_or(value, |so_far| (self.combine)(so_far, value)));
            Ok(())
        })
    }

    fn results(&self, states: &[Option<T>]) -> Result<ArrayRef> {
        column(states, &self.ty, |state| Ok(*state))
    }
}

struct ExtremeText {
    wanted: Ordering,
}

impl Reducer for ExtremeText {
    type State = Option<String>;

    state_is_result!();

    fn update(&self, states: &mut [Self::State], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        let texts = <&str>::source(&inputs[0]);
        rows.each(states, texts.nulls(), |state, row| {
            let text = texts.value(row);
            if state.as_deref().is_none_or(|best| text.cmp(best) == self.wanted) {
                text.clone_into(state.get_or_insert_default());
            }
            Ok(())
        })
    }

    fn results(&self, states: &[Self::State]) -> Result<ArrayRef> {
        column(states, &SqlType::Text, |state| Ok(state.as_deref()))
    }

    fn heap_bytes(&self, state: &Self::State) -> usize {
        state.as_ref().map_or(0, String::capacity)
    }
}

/// For any type: the value whose key compares as `wanted` with the rest, or else the first.
struct Chosen {
    ty: SqlType,
    wanted: Option<Ordering>,
}

impl Reducer for Chosen {
    type State = Option<(Value, Vec<u8>)>;

    state_is_result!();

    fn update(&self, states: &mut [Self::State], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        rows.each(states, inputs[0].nulls(), |state, row| {
            let read = || Value::from_array(&inputs[0], row);
            let Some(wanted) = self.wanted else {
                state.get_or_insert_with(|| (read(), Vec::new()));
                return Ok(());
            };
            let value = read();
            let key = key_bytes(&value, &self.ty)?;
            if state.as_ref().is_none_or(|(_, best)| key.cmp(best) == wanted) {
                *state = Some((value, key));
            }
            Ok(())
        })
    }

    fn results(&self, states: &[Self::State]) -> Result<ArrayRef> {
        let values =
            states.iter().map(|state| state.as_ref().map_or(&Value::Null, |(value, _)| value));
        array_of(values, &self.ty)
    }

    fn heap_bytes(&self, state: &Self::State) -> usize {
        state.as_ref().map_or(0, |(value, key)| value_bytes(value) + key.capacity())
    }
}

fn value_bytes(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.capacity(),
        Value::Bytes(bytes) => bytes.capacity(),
        Value::List(values) => {
            values.iter().map(|value| size_of::<Value>() + value_bytes(value)).sum()
        }
        _ => 0,
    }
}
