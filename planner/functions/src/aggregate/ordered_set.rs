//! Aggregates called with WITHIN GROUP: percentiles, the mode, and the rank of a hypothetical row.
//!
//! The direct arguments are the same in every row of a group, so they are read from its first.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use threescore_types::{Result, SqlType, Value, bail, format_value, sql_error};

use super::AggregateFunction;
use super::collect::Gathered;
use super::reducer::column;
use crate::{Argument, common_type_of};

pub(super) const NAMES: [&str; 7] = [
    "percentile_cont",
    "percentile_disc",
    "mode",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
];

pub(super) fn declare(declare: &mut dyn FnMut(&str)) {
    for ty in ["float8", "interval"] {
        declare(&format!("percentile_cont(float8, {ty}) -> {ty}"));
        declare(&format!("percentile_cont(float8[], {ty}) -> {ty}[]"));
    }
    declare("percentile_disc(float8, anyelement) -> anyelement");
    declare("percentile_disc(float8[], anyelement) -> anyarray");
    declare("mode(anyelement) -> anyelement");
    declare("rank(any...) -> int8");
    declare("dense_rank(any...) -> int8");
    declare("percent_rank(any...) -> float8");
    declare("cume_dist(any...) -> float8");
}

/// Gives each field of a hypothetical row the type of the column that it is ranked in.
pub(super) fn refine(function: &mut AggregateFunction, arguments: &[Argument]) -> Result<()> {
    if hypothetical_rank(&function.name, Standing::default()).is_none() {
        return Ok(());
    }
    let (direct, ordered) = arguments.split_at(arguments.len() / 2);
    if direct.len() != ordered.len() {
        return Err(sql_error!(UndefinedFunction, "function {} does not exist", function.name)
            .hint("A hypothetical row needs one direct argument for each ordering column."));
    }
    for (index, (field, column)) in direct.iter().zip(ordered).enumerate() {
        let Some(common) = common_type_of(&[column.clone(), field.clone()]) else {
            let [first, second] = [column, field].map(|argument| argument.ty.without_modifier());
            bail!(DatatypeMismatch, "WITHIN GROUP types {first} and {second} cannot be matched");
        };
        function.arguments[index] = common.clone();
        function.arguments[direct.len() + index] = common;
    }
    Ok(())
}

pub(super) fn finish(gathered: &Gathered) -> Result<ArrayRef> {
    let function = gathered.function;
    match function.name.as_str() {
        "mode" => modes(gathered),
        "percentile_cont" | "percentile_disc" => {
            column(gathered.groups(), &function.returns, |rows| percentiles(gathered, rows))
        }
        _ => ranks(gathered),
    }
}

/// The rows whose value is not null. Being sorted, the nulls are at one end.
fn without_nulls(values: &ArrayRef, mut rows: Range<usize>) -> Range<usize> {
    let Some(first) = rows.find(|row| values.is_valid(*row)) else { return 0..0 };
    first..rows.rfind(|row| values.is_valid(*row)).unwrap_or(first) + 1
}

fn modes(gathered: &Gathered) -> Result<ArrayRef> {
    let values = &gathered.columns[0];
    let keys = gathered.order.encode(&gathered.columns[..1], gathered.context)?;
    column(gathered.groups(), &gathered.function.returns, |rows| {
        let rows: Vec<_> = without_nulls(values, rows).collect();
        let runs = rows.chunk_by(|a, b| keys.row(*a) == keys.row(*b));
        let longest = runs.min_by_key(|run| std::cmp::Reverse(run.len()));
        Ok(longest.map_or(Value::Null, |run| Value::from_array(values, run[0])))
    })
}

fn percentiles(gathered: &Gathered, rows: Range<usize>) -> Result<Value> {
    if rows.is_empty() {
        return Ok(Value::Null);
    }
    let present = without_nulls(&gathered.columns[1], rows.clone());
    match Value::from_array(&gathered.columns[0], rows.start) {
        Value::List(_) if present.is_empty() => Ok(Value::Null),
        Value::List(fractions) => (fractions.iter())
            .map(|fraction| percentile(gathered, fraction, &present))
            .collect::<Result<_>>()
            .map(Value::List),
        fraction => percentile(gathered, &fraction, &present),
    }
}

fn percentile(gathered: &Gathered, given: &Value, rows: &Range<usize>) -> Result<Value> {
    let Value::Float(fraction) = *given else { return Ok(Value::Null) };
    if !(0.0..=1.0).contains(&fraction) {
        let shown = format_value(given, &SqlType::Float8, &gathered.context.style);
        bail!(NumericValueOutOfRange, "percentile value {shown} is not between 0 and 1");
    }
    if rows.is_empty() {
        return Ok(Value::Null);
    }
    let at = |index: f64| Value::from_array(&gathered.columns[1], rows.start + index as usize);
    if gathered.function.name == "percentile_disc" {
        return Ok(at((fraction * rows.len() as f64).ceil().max(1.0) - 1.0));
    }
    let position = fraction * (rows.len() - 1) as f64;
    let part = position.fract();
    Ok(match (at(position.floor()), at(position.ceil())) {
        (Value::Float(low), Value::Float(high)) if part > 0.0 => {
            Value::Float(low + part * (high - low))
        }
        (Value::Interval(low), Value::Interval(high)) => {
            Value::Interval(high.checked_sub(low)?.multiply(part)?.checked_add(low)?)
        }
        (low, _) => low,
    })
}

/// Where a hypothetical row would fall among the rows of a group.
#[derive(Default, Clone, Copy)]
pub(super) struct Standing {
    rows: i64,
    before: i64,
    distinct_before: i64,
    peers: i64,
}

/// `None` unless the name is of the rank family.
pub(super) fn hypothetical_rank(name: &str, standing: Standing) -> Option<Value> {
    let Standing { rows, before, distinct_before, peers } = standing;
    Some(match name {
        "rank" => Value::Int(before + 1),
        "dense_rank" => Value::Int(distinct_before + 1),
        "percent_rank" => Value::Float(before as f64 / rows.max(1) as f64),
        "cume_dist" => Value::Float((before + peers + 1) as f64 / (rows + 1) as f64),
        _ => return None,
    })
}

fn ranks(gathered: &Gathered) -> Result<ArrayRef> {
    let function = gathered.function;
    let (direct, ordered) =
        gathered.columns[..function.arguments.len()].split_at(function.arguments.len() / 2);
    let hypothetical = gathered.order.encode(direct, gathered.context)?;
    let keys = gathered.order.encode(ordered, gathered.context)?;
    column(gathered.groups(), &function.returns, |rows| {
        let mut standing = Standing { rows: rows.len() as i64, ..Standing::default() };
        for row in rows.clone() {
            let order = keys.row(row).cmp(&hypothetical.row(rows.start));
            let is_new = row == rows.start || keys.row(row) != keys.row(row - 1);
            standing.before += i64::from(order.is_lt());
            standing.distinct_before += i64::from(order.is_lt() && is_new);
            standing.peers += i64::from(order.is_eq());
        }
        Ok(hypothetical_rank(&function.name, standing))
    })
}
