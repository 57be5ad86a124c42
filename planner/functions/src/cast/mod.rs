//! Casts: which are allowed where, and how each converts.
//!
//! A pair of types with no cast of its own can still go through text, if one is a string type.

mod common;
mod number;
mod other;
mod refined;

use std::sync::Arc;

use arrow::array::ArrayRef;
use threescore_types::{Reg, Result, SqlType};

pub use common::{common_type, common_type_of, comparison_type};

use crate::numeric::Shape;
use crate::{Call, Kernel, Recipe, ScalarFunction, Volatility};

/// Where a cast is wanted. Each allows all that the one before does.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Coercion {
    /// In any expression.
    Implicit,
    /// When storing into a column.
    Assignment,
    /// Written as a cast.
    Explicit,
}

/// A kernel, and what the planner may assume about it.
struct Conversion {
    kernel: Kernel,
    lossless: bool,
    fallible: bool,
    volatility: Volatility,
}

impl Conversion {
    fn checked(kernel: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static) -> Self {
        let volatility = Volatility::Immutable;
        Self { kernel: Arc::new(kernel), lossless: false, fallible: true, volatility }
    }

    fn infallible(kernel: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static) -> Self {
        Self { fallible: false, ..Self::checked(kernel) }
    }

    fn lossless(kernel: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static) -> Self {
        Self { lossless: true, ..Self::infallible(kernel) }
    }

    /// Both types hold the value alike.
    fn relabel() -> Self {
        Self::lossless(|call| Ok(call.arguments[0].array.clone()))
    }

    fn stable_if(self, reads_session: bool) -> Self {
        Self {
            volatility: if reads_session { Volatility::Stable } else { self.volatility },
            ..self
        }
    }
}

pub fn can_cast(from: &SqlType, to: &SqlType, coercion: Coercion) -> bool {
    least_coercion(from, to).is_some_and(|least| least <= coercion)
}

/// The function that converts to exactly `to`, if the cast is allowed.
pub fn cast(from: &SqlType, to: &SqlType, coercion: Coercion) -> Option<Arc<ScalarFunction>> {
    if !can_cast(from, to, coercion) {
        return None;
    }
    let Conversion { kernel, lossless, fallible, volatility } = match (from, to) {
        _ if from == to => Conversion::relabel(),
        _ if from.plain() != from || to.plain() != to => refined::conversion(from, to, coercion)?,
        _ if from.is_number() && to.is_number() => number::conversion(from, to),
        _ => other::conversion(from, to, coercion)?,
    };
    let function =
        ScalarFunction::with_kernel("cast".into(), vec![from.clone()], to.clone(), kernel);
    Some(
        ScalarFunction { lossless, fallible, volatility, ..function }
            .made_by(Recipe::Cast(coercion)),
    )
}

/// The type of `x::to`. A cast to a bare `numeric` or `bpchar` keeps the scale or length it finds.
pub fn cast_result_type(from: &SqlType, to: &SqlType) -> SqlType {
    match (from, to) {
        (_, SqlType::Numeric(None)) => Shape::of(from).map_or_else(|| to.clone(), Shape::to_type),
        (SqlType::Char(_), SqlType::Char(None)) => from.clone(),
        (SqlType::Array(from), SqlType::Array(to)) => SqlType::array_of(cast_result_type(from, to)),
        _ => to.clone(),
    }
}

/// Each number casts implicitly to those after it.
fn number_rank(ty: &SqlType) -> Option<u8> {
    Some(match ty {
        SqlType::Int2 => 0,
        SqlType::Int4 => 1,
        SqlType::Int8 => 2,
        SqlType::Numeric(_) => 3,
        SqlType::Float4 => 4,
        SqlType::Float8 => 5,
        _ => return None,
    })
}

/// PostgreSQL's `pg_cast`, and its rules for the pairs not listed there.
fn least_coercion(from: &SqlType, to: &SqlType) -> Option<Coercion> {
    use Coercion::{Assignment, Explicit, Implicit};
    use SqlType as T;
    if from.plain() != from || to.plain() != to {
        return refined::least_coercion(from, to);
    }
    if let (Some(from), Some(to)) = (number_rank(from), number_rank(to)) {
        return Some(if from <= to { Implicit } else { Assignment });
    }
    Some(match (from, to) {
        (T::Unknown, _) => Implicit,
        (T::Array(_) | T::Int2Vector | T::OidVector, T::Array(element)) => {
            least_coercion(from.element()?, element)?
        }
        (T::Record(from), T::Record(to)) if from.len() == to.len() => (from.iter().zip(to.iter()))
            .try_fold(Implicit, |most, (from, to)| {
                Some(most.max(least_coercion(&from.ty, &to.ty)?))
            })?,
        (T::Record(_), T::Record(_)) => return None,
        (T::Reg(Reg::Proc | Reg::Procedure), T::Reg(Reg::Proc | Reg::Procedure)) => Implicit,
        _ if from.without_modifier() == to.without_modifier() => Implicit,

        (T::Int2 | T::Int4 | T::Int8 | T::Oid, T::Oid | T::Reg(_))
        | (T::Reg(_), T::Oid)
        | (T::Text | T::Varchar(_), T::Reg(Reg::Class))
        | (T::Text | T::Varchar(_) | T::Char(_), T::Text | T::Varchar(_) | T::Char(_) | T::Name)
        | (T::Name | T::CatalogChar, T::Text)
        | (T::Date, T::Timestamp(_))
        | (T::Date | T::Timestamp(_), T::TimestampTz(_))
        | (T::Time(_), T::Interval) => Implicit,

        (T::Oid | T::Reg(_), T::Int4 | T::Int8)
        | (T::Text | T::Varchar(_) | T::Char(_), T::CatalogChar)
        | (T::Timestamp(_) | T::TimestampTz(_), T::Date | T::Time(_) | T::Timestamp(_))
        | (T::Interval, T::Time(_))
        | (T::Json, T::Jsonb)
        | (T::Jsonb, T::Json) => Assignment,
        _ if to.is_string() => Assignment,

        (T::Bool | T::CatalogChar, T::Int4)
        | (T::Int4, T::Bool | T::CatalogChar)
        | (T::Jsonb, T::Bool) => Explicit,
        (T::Jsonb, _) if to.is_number() => Explicit,
        _ if from.is_string() => Explicit,
        _ => return None,
    })
}
