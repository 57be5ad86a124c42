//! A scan's filters, sorted by how cheaply each can be tested.

use std::ops::RangeInclusive;

use threescore_plan::{Bound, ColumnId, CompareOp, Expr};
use threescore_storage::with_integer_type;
use threescore_types::{Result, Value};

use crate::eval::{Predicates, Scope};

/// Conditions that read the same columns.
pub struct Condition {
    /// Places among the scan's columns, in the order that `predicates` expects them.
    pub places: Vec<usize>,
    pub predicates: Predicates,
    /// Set when the conditions say just that an integer column lies in this range.
    pub range: Option<RangeInclusive<i64>>,
    /// Whether it reads one column and cannot fail, so may be tried on values of unselected rows.
    pub is_simple: bool,
}

pub struct Conditions {
    pub list: Vec<Condition>,
    bounds: Vec<Bound>,
}

impl Conditions {
    pub fn new(filters: &[Expr], scope: Scope) -> Result<Self> {
        let place_of = |id: ColumnId| scope.layout.iter().position(|&column| column == id);
        let mut bounds = Vec::new();
        let mut groups: Vec<(Option<RangeInclusive<i64>>, Vec<&Expr>)> = Vec::new();
        let mut range_groups: Vec<(ColumnId, usize)> = Vec::new();
        for filter in filters {
            let Some((column, op, values)) = against_constants(filter) else {
                groups.push((None, vec![filter]));
                continue;
            };
            let is_integer =
                with_integer_type!(scope.columns.ty(column).arrow(), _T => true, _ => false);
            let range = range_of(op, &values).filter(|_| is_integer);
            bounds.extend(place_of(column).map(|place| Bound { place, op, values }));
            let earlier =
                range_groups.iter().find(|(other, _)| *other == column).map(|(_, group)| *group);
            match (range, earlier.map(|group| &mut groups[group])) {
                (Some(range), Some((Some(both), members))) => {
                    *both = *both.start().max(range.start())..=*both.end().min(range.end());
                    members.push(filter);
                }
                (range, _) => {
                    range_groups.extend(range.is_some().then_some((column, groups.len())));
                    groups.push((range, vec![filter]));
                }
            }
        }
        let condition = |(range, members): (_, Vec<&Expr>)| {
            let layout: Vec<ColumnId> = members[0].columns().into_iter().collect();
            Ok(Condition {
                places: layout.iter().filter_map(|&id| place_of(id)).collect(),
                is_simple: layout.len() == 1 && !members[0].can_fail() && !members[0].is_volatile(),
                predicates: Predicates::new(members, Scope { layout: &layout, ..scope })?,
                range,
            })
        };
        Ok(Self { list: groups.into_iter().map(condition).collect::<Result<_>>()?, bounds })
    }

    /// Whether rows whose columns have these minima and maxima could pass.
    pub fn may_match(&self, extremes: impl Fn(usize) -> Option<(Value, Value)>) -> bool {
        let admits =
            |bound: &Bound| extremes(bound.place).is_none_or(|it| bound.admits(&it.0, &it.1));
        self.bounds.iter().all(admits)
    }
}

/// `column op constant` either way round, or an IN list as `Eq`. No value is NULL.
pub fn against_constants(filter: &Expr) -> Option<(ColumnId, CompareOp, Vec<Value>)> {
    match filter {
        Expr::Compare(op, left, right) => match (&**left, &**right) {
            (_, Expr::Constant(Value::Null, _)) | (Expr::Constant(Value::Null, _), _) => None,
            (Expr::Column(column), Expr::Constant(value, _)) => {
                Some((*column, *op, vec![value.clone()]))
            }
            (Expr::Constant(value, _), Expr::Column(column)) => {
                Some((*column, op.flipped(), vec![value.clone()]))
            }
            _ => None,
        },
        Expr::InList(operand, values) => {
            let present = values.iter().filter(|value| !value.is_null()).cloned().collect();
            Some((operand.as_column()?, CompareOp::Eq, present))
        }
        _ => None,
    }
}

pub fn as_integer(value: &Value) -> Option<i64> {
    match value {
        Value::Int(value) => Some(*value),
        Value::Decimal(digits) => digits.to_i128()?.try_into().ok(),
        _ => None,
    }
}

fn range_of(op: CompareOp, values: &[Value]) -> Option<RangeInclusive<i64>> {
    let [value] = values else { return None };
    let value = as_integer(value)?;
    match op {
        CompareOp::Eq => Some(value..=value),
        CompareOp::Lt => Some(i64::MIN..=value.checked_sub(1)?),
        CompareOp::LtEq => Some(i64::MIN..=value),
        CompareOp::Gt => Some(value.checked_add(1)?..=i64::MAX),
        CompareOp::GtEq => Some(value..=i64::MAX),
        CompareOp::NotEq | CompareOp::Distinct | CompareOp::NotDistinct => None,
    }
}
