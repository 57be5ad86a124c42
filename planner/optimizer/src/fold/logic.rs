//! AND, OR and NOT. Every rewrite here holds in three-valued logic and keeps the operands' order.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use threescore_plan::{CompareOp, Expr};
use threescore_types::Value;

use super::{constant, unknown};
use crate::safety::is_pure;

pub fn not(operand: Expr) -> Expr {
    match operand {
        Expr::Constant(Value::Bool(value), _) => Expr::boolean(!value),
        Expr::Constant(..) => unknown(),
        Expr::Not(inner) => *inner,
        Expr::Compare(op, left, right) => Expr::Compare(op.negated(), left, right),
        Expr::And(operands) => or(operands.into_iter().map(not).collect()),
        Expr::Or(operands) => and(operands.into_iter().map(not).collect()),
        other => other.negate(),
    }
}

pub fn and(operands: Vec<Expr>) -> Expr {
    let operands = Expr::And(operands).conjuncts();
    if operands.contains(&Expr::boolean(false)) {
        Expr::boolean(false)
    } else if !operands.is_empty() && operands.iter().all(|operand| constant(operand).is_some()) {
        unknown()
    } else {
        Expr::and(operands)
    }
}

pub fn or(operands: Vec<Expr>) -> Expr {
    let mut open = Vec::with_capacity(operands.len());
    for operand in operands {
        match operand {
            Expr::Constant(Value::Bool(true), _) => return operand,
            Expr::Constant(Value::Bool(false), _) => {}
            Expr::Or(nested) => open.extend(nested),
            other => open.push(other),
        }
    }
    if !open.is_empty() && open.iter().all(|operand| constant(operand).is_some()) {
        return unknown();
    }
    let mut common = common_conjuncts(&open);
    if common.is_empty() {
        return Expr::or(merge_equalities(open));
    }
    let factored: HashSet<&Expr> = common.iter().collect();
    let rest = open.into_iter().map(|operand| {
        Expr::and(operand.conjuncts().into_iter().filter(|expr| !factored.contains(expr)).collect())
    });
    let rest = or(rest.collect());
    common.push(rest);
    and(common)
}

fn conjuncts_of(expr: &Expr) -> &[Expr] {
    match expr {
        Expr::And(operands) => operands,
        other => std::slice::from_ref(other),
    }
}

/// What `(a AND b) OR (a AND c)` has in every branch. Often it is a join's only key.
fn common_conjuncts(branches: &[Expr]) -> Vec<Expr> {
    let [first, others @ ..] = branches else { return Vec::new() };
    if others.is_empty() {
        return Vec::new();
    }
    let mut common: Vec<&Expr> = conjuncts_of(first).iter().collect();
    for branch in others {
        let present: HashSet<&Expr> = conjuncts_of(branch).iter().collect();
        common.retain(|expr| present.contains(expr));
        if common.is_empty() {
            break;
        }
    }
    common.into_iter().filter(|expr| is_pure(expr)).cloned().collect()
}

/// The operand and the constants of `x = 1` or `x IN (1, 2)`.
fn membership(expr: &Expr) -> Option<(&Expr, &[Value])> {
    let (operand, values) = match expr {
        Expr::Compare(CompareOp::Eq, left, right) => (left, std::slice::from_ref(constant(right)?)),
        Expr::InList(operand, values) => (operand, &values[..]),
        _ => return None,
    };
    is_pure(operand).then_some((operand, values))
}

/// Turns `x = 1 OR y OR x = 2` into `x IN (1, 2) OR y`.
fn merge_equalities(branches: Vec<Expr>) -> Vec<Expr> {
    let mut groups: HashMap<&Expr, Vec<(usize, &[Value])>> = HashMap::new();
    for (index, branch) in branches.iter().enumerate() {
        if let Some((operand, values)) = membership(branch) {
            groups.entry(operand).or_default().push((index, values));
        }
    }
    // What takes a branch's place: the whole list for the first of a group, nothing for the rest.
    let mut replaced: HashMap<usize, Option<Expr>> = HashMap::new();
    for (operand, members) in groups.into_iter().filter(|(_, members)| members.len() > 1) {
        let values = members.iter().flat_map(|(_, values)| *values).unique().cloned().collect();
        replaced.extend(members.iter().map(|(index, _)| (*index, None)));
        replaced.insert(members[0].0, Some(Expr::InList(Box::new(operand.clone()), values)));
    }
    (branches.into_iter().enumerate())
        .filter_map(|(index, branch)| replaced.remove(&index).unwrap_or(Some(branch)))
        .collect()
}
