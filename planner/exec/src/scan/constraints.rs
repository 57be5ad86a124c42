//! What a scan's filters say of the table's columns, and so of its distributions, partitions and
//! index keys.

use std::borrow::Cow;
use std::ops::Bound;

use itertools::Itertools;
use threescore_plan::{CompareOp, Expr};
use threescore_storage::{Distribution, KeyRange, Partition, Table, distribution_of};
use threescore_types::{SqlType, Value};

use super::Request;
use super::conditions::against_constants;

/// Of the IN lists on an index's columns, multiplied.
const RANGES_MAX: usize = 4096;

/// A column of the table, compared with constants, one of which must satisfy it.
pub struct Constraint {
    column: usize,
    op: CompareOp,
    values: Vec<Value>,
}

pub fn constraints(request: &Request) -> Vec<Constraint> {
    request.filters.iter().filter_map(|filter| constraint(request, filter)).collect()
}

fn constraint(request: &Request, filter: &Expr) -> Option<Constraint> {
    let (filter, keyed_as) = without_key(filter);
    let (id, op, values) = match &*filter {
        Expr::IsNull(operand) => (operand.as_column()?, CompareOp::Eq, vec![Value::Null]),
        other => against_constants(other)?,
    };
    let column = request.stored(request.ids.iter().position(|it| *it == id)?)?;
    let ty = &request.table.columns[column].ty;
    let overlooks = |ty: &SqlType| {
        ty.collation().map_or((false, false), |it| (it.ignores_case, it.ignores_accents))
    };
    // Storage goes by the column's own collation, and folds the values once more.
    let is_folded = |value: &Value| !matches!(value, Value::Text(it) if ty.fold(it) != **it);
    let is_usable = match keyed_as {
        Some(keyed) => {
            overlooks(keyed) == overlooks(ty)
                && keyed.arrow() == ty.arrow()
                && values.iter().all(is_folded)
        }
        None => op == CompareOp::Eq || overlooks(ty) == (false, false),
    };
    is_usable.then_some(Constraint { column, op, values })
}

/// A comparison of a column's canonical key as one of the column, with the type of that key.
fn without_key(filter: &Expr) -> (Cow<'_, Expr>, Option<&SqlType>) {
    let plain = match filter {
        Expr::Compare(op, left, right) => match (keyed_column(left), keyed_column(right)) {
            (Some((column, ty)), _) => Some((Expr::compare(*op, column, (**right).clone()), ty)),
            (_, right) => {
                right.map(|(column, ty)| (Expr::compare(*op, (**left).clone(), column), ty))
            }
        },
        Expr::InList(operand, values) => keyed_column(operand)
            .map(|(column, ty)| (Expr::InList(Box::new(column), values.clone()), ty)),
        _ => None,
    };
    plain.map_or((Cow::Borrowed(filter), None), |(plain, ty)| (Cow::Owned(plain), Some(ty)))
}

/// Only for collated text and floats, whose keys are values of their own kind.
fn keyed_column(expr: &Expr) -> Option<(Expr, &SqlType)> {
    let Expr::Call(function, arguments) = expr else { return None };
    let ty = function.arguments.first().filter(|_| function.name == "comparison_key")?;
    let mut operand = &arguments[0];
    while let Expr::Call(cast, inner) = operand
        && cast.preserves_values()
    {
        operand = &inner[0];
    }
    (ty.collation().is_some() || ty.arrow().is_floating())
        .then_some((Expr::Column(operand.as_column()?), ty))
}

/// The distribution of the only value that the constraints allow the hash key.
pub fn only_distribution(table: &Table, constraints: &[Constraint]) -> Option<usize> {
    let Distribution::Hash(key) = &table.distribution else { return None };
    let fixed = |id: &_| {
        let column = table.column_index(*id)?;
        let fixes = |it: &&Constraint| {
            it.column == column && it.op == CompareOp::Eq && it.values.len() == 1
        };
        Some((constraints.iter().find(fixes)?.values[0].clone(), table.columns[column].ty.clone()))
    };
    Some(distribution_of(&key.iter().map(fixed).collect::<Option<Vec<_>>>()?))
}

pub fn partitions_left<'a>(table: &'a Table, constraints: &[Constraint]) -> Cow<'a, [Partition]> {
    let Some((partitioning, column)) = table.partitioned_on() else {
        return Cow::Borrowed(&table.partitions);
    };
    let ty = &table.columns[column].ty;
    let mut numbers: Option<Vec<usize>> = None;
    let (mut start, mut end) = (0, table.partitions.len());
    for Constraint { op, values, .. } in constraints.iter().filter(|it| it.column == column) {
        let places = || values.iter().map(|value| partitioning.partition_of(value, ty));
        let boundary = || partitioning.find_boundary(&values[0], ty);
        match op {
            CompareOp::Eq => numbers = Some(places().sorted_unstable().dedup().collect()),
            CompareOp::GtEq => start = places().fold(start, usize::max),
            CompareOp::LtEq => end = places().fold(end, |end, place| end.min(place + 1)),
            // Nothing beyond a boundary lies on this side of it, whichever side has the boundary.
            CompareOp::Gt => start = start.max(boundary().map_or_else(|at| at, |at| at + 1)),
            CompareOp::Lt => end = end.min(boundary().unwrap_or_else(|at| at) + 1),
            CompareOp::NotEq | CompareOp::Distinct | CompareOp::NotDistinct => {}
        }
    }
    numbers.map_or(Cow::Borrowed(&table.partitions[start.min(end)..end]), |numbers| {
        let within = numbers.into_iter().filter(|number| (start..end).contains(number));
        within.map(|number| table.partitions[number].clone()).collect()
    })
}

/// Equalities on an index's first columns and bounds on the next, unless there are neither.
pub fn ranges(columns: &[usize], constraints: &[Constraint]) -> Option<Vec<KeyRange>> {
    let on = |column: usize| constraints.iter().filter(move |it| it.column == column);
    let (mut prefixes, mut fixed) = (vec![Vec::new()], 0);
    for &column in columns {
        let equal = on(column).filter(|it| it.op == CompareOp::Eq).min_by_key(|it| it.values.len());
        let Some(equal) = equal.filter(|it| it.values.len() * prefixes.len() <= RANGES_MAX) else {
            break;
        };
        let pairs = prefixes.iter().cartesian_product(&equal.values);
        prefixes = pairs
            .map(|(prefix, value)| [&prefix[..], std::slice::from_ref(value)].concat())
            .collect();
        fixed += 1;
    }
    let next = || columns.get(fixed).into_iter().flat_map(|&column| on(column));
    let by_value =
        |left: &&Constraint, right: &&Constraint| left.values[0].compare(&right.values[0]);
    let low = next().filter(|it| matches!(it.op, CompareOp::Gt | CompareOp::GtEq)).max_by(by_value);
    let high =
        next().filter(|it| matches!(it.op, CompareOp::Lt | CompareOp::LtEq)).min_by(by_value);
    let bound = |constraint: Option<&Constraint>| match constraint {
        Some(Constraint { op: CompareOp::Lt | CompareOp::Gt, values, .. }) => {
            Bound::Excluded(values[0].clone())
        }
        Some(Constraint { values, .. }) => Bound::Included(values[0].clone()),
        None => Bound::Unbounded,
    };
    let range = |equal| KeyRange { equal, low: bound(low), high: bound(high) };
    (fixed > 0 || low.or(high).is_some()).then(|| prefixes.into_iter().map(range).collect())
}
