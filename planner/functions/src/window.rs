//! The functions that need OVER. Any aggregate may have it too. The executor computes them.

use std::sync::Arc;

use threescore_types::{Result, SqlType, bail};

use crate::registry::Registry;
use crate::resolve::resolve;
use crate::{AggregateFunction, Argument, Kind, function_kind, resolve_aggregate};

#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
    Aggregate(Arc<AggregateFunction>),
}

const BUILT_IN: [(WindowFunction, &[&str]); 11] = [
    (WindowFunction::RowNumber, &["() -> int8"]),
    (WindowFunction::Rank, &["() -> int8"]),
    (WindowFunction::DenseRank, &["() -> int8"]),
    (WindowFunction::PercentRank, &["() -> float8"]),
    (WindowFunction::CumeDist, &["() -> float8"]),
    (WindowFunction::Ntile, &["(int4) -> int4"]),
    (WindowFunction::Lag, SHIFT_SIGNATURES),
    (WindowFunction::Lead, SHIFT_SIGNATURES),
    (WindowFunction::FirstValue, &["(anyelement) -> anyelement"]),
    (WindowFunction::LastValue, &["(anyelement) -> anyelement"]),
    (WindowFunction::NthValue, &["(anyelement, int4) -> anyelement"]),
];

const SHIFT_SIGNATURES: &[&str] =
    &["(anyelement, int4?) -> anyelement", "(anycompatible, int4, anycompatible) -> anycompatible"];

impl WindowFunction {
    pub fn name(&self) -> &str {
        match self {
            Self::RowNumber => "row_number",
            Self::Rank => "rank",
            Self::DenseRank => "dense_rank",
            Self::PercentRank => "percent_rank",
            Self::CumeDist => "cume_dist",
            Self::Ntile => "ntile",
            Self::Lag => "lag",
            Self::Lead => "lead",
            Self::FirstValue => "first_value",
            Self::LastValue => "last_value",
            Self::NthValue => "nth_value",
            Self::Aggregate(aggregate) => &aggregate.name,
        }
    }
}

pub(crate) fn register(registry: &mut Registry) {
    for (function, signatures) in BUILT_IN {
        for signature in signatures {
            registry.declare(Kind::Window, &format!("{}{signature}", function.name())).not_strict();
        }
    }
}

/// The function, the types that its arguments must be cast to, and its return type.
pub fn resolve_window(
    name: &str,
    arguments: &[Argument],
) -> Result<(WindowFunction, Vec<SqlType>, SqlType)> {
    if let Some((function, _)) = BUILT_IN.into_iter().find(|(function, _)| function.name() == name)
    {
        let mut resolved = resolve(Kind::Window, name, arguments)?;
        return Ok((function, resolved.arguments, resolved.results.remove(0)));
    }
    if let Some(kind @ (Kind::Scalar | Kind::Set)) = function_kind(name) {
        resolve(kind, name, arguments)?;
        bail!(
            WrongObjectType,
            "OVER specified, but {name} is not a window function nor an aggregate function"
        );
    }
    let aggregate = resolve_aggregate(name, arguments)?;
    let (arguments, returns) = (aggregate.arguments.clone(), aggregate.returns.clone());
    Ok((WindowFunction::Aggregate(aggregate), arguments, returns))
}
