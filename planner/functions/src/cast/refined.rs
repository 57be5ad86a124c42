//! Casts of tinyint, bit and collated text: those of their plain types, with one more rule each.

use std::sync::Arc;

use threescore_types::{Collation, SqlType, fit_tinyint};

use super::{Coercion, Conversion, cast};
use crate::{ScalarFunction, Vector, Volatility};

pub(super) fn least_coercion(from: &SqlType, to: &SqlType) -> Option<Coercion> {
    match (from, to) {
        _ if from == to => Some(Coercion::Implicit),
        (SqlType::Bit, other) | (other, SqlType::Bit) if other.is_number() => {
            Some(Coercion::Assignment)
        }
        (SqlType::Int2, SqlType::TinyInt) => Some(Coercion::Assignment),
        _ => super::least_coercion(from.plain(), to.plain()),
    }
}

/// The type in which two meet, given how plain types do. A bit beside a number is a number.
pub(super) fn meet(
    first: &SqlType,
    second: &SqlType,
    plainly: fn(&SqlType, &SqlType) -> Option<SqlType>,
) -> Option<SqlType> {
    match (first, second) {
        (SqlType::Bit, other) | (other, SqlType::Bit) if other.is_number() => Some(other.clone()),
        _ => {
            let collation = Collation::meet(first.collation(), second.collation());
            Some(plainly(first.plain(), second.plain())?.with_collation(collation))
        }
    }
}

pub(super) fn conversion(from: &SqlType, to: &SqlType, coercion: Coercion) -> Option<Conversion> {
    use SqlType::{Bit, Bool, Float8, Int2, Int4, TinyInt};
    let mut steps = match (from, to) {
        (Bit, _) if to.is_number() || to.is_string() => {
            vec![cast(&Bool, &Int4, Coercion::Explicit)?, cast(&Int4, to.plain(), coercion)?]
        }
        (_, Bit) if from.is_number() => {
            let is_set = ScalarFunction::new("cast", vec![Float8], Bool, |call| {
                call.map1(|number: f64| Ok(number != 0.0))
            });
            vec![cast(from.plain(), &Float8, coercion)?, Arc::new(is_set)]
        }
        _ => vec![cast(from.plain(), to.plain(), coercion)?],
    };
    if *to == TinyInt {
        let check = ScalarFunction::new("cast", vec![Int2], Int2, |call| call.map1(fit_tinyint));
        steps.push(Arc::new(check));
    }
    // Under another collation the same bytes are other values: they order and distribute otherwise.
    let lossless = from.collation() == to.collation() && steps.iter().all(|step| step.lossless);
    let fallible = steps.iter().any(|step| step.fallible);
    let is_stable = steps.iter().any(|step| step.volatility == Volatility::Stable);
    let conversion = Conversion::checked(move |call| {
        let mut array = call.arguments[0].array.clone();
        for step in &steps {
            let result = step.call(&[Vector::array(array)], call.rows, call.context)?;
            array = result.into_array(call.rows);
        }
        Ok(array)
    });
    Some(Conversion { lossless, fallible, ..conversion.stable_if(is_stable) })
}
