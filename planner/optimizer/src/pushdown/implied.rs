//! Predicates that the query does not state but implies, and that can go lower than its own.

use std::collections::HashMap;

use threescore_plan::{ColumnId, ColumnSet, CompareOp, Expr, JoinKind, Node, Plan};

use crate::construct::split_equality;
use crate::fold::constant;
use crate::safety::is_pure;

/// The most restrictions of one column that are copied to the columns equal to it.
const RESTRICTIONS_MAX: usize = 8;

/// What an OR demands of these columns alone, if it also reads others:
/// `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` implies `a = 1 OR a = 3`.
pub fn implied_by_disjunction(predicate: &Expr, columns: &ColumnSet) -> Option<Expr> {
    if !matches!(predicate, Expr::Or(_)) || predicate.columns().is_subset(columns) {
        return None;
    }
    weakened(predicate, columns)
}

fn weakened(predicate: &Expr, columns: &ColumnSet) -> Option<Expr> {
    match predicate {
        Expr::Or(branches) => {
            let each = branches.iter().map(|branch| weakened(branch, columns));
            Some(Expr::or(each.collect::<Option<_>>()?))
        }
        Expr::And(operands) => {
            let some: Vec<Expr> =
                operands.iter().filter_map(|expr| weakened(expr, columns)).collect();
            (!some.is_empty()).then(|| Expr::and(some))
        }
        other => (other.columns().is_subset(columns) && is_pure(other)).then(|| other.clone()),
    }
}

/// The column that the predicate compares with constants.
fn restricted_column(predicate: &Expr) -> Option<ColumnId> {
    match predicate {
        Expr::Compare(_, operand, value) => constant(value).and(operand.as_column()),
        Expr::InList(operand, _) => operand.as_column(),
        _ => None,
    }
}

fn restated(restriction: &Expr, column: ColumnId) -> Expr {
    let mut restated = restriction.clone();
    restated.substitute(&|_| Some(Expr::Column(column)));
    restated
}

/// From `a = b AND a < 5`, `b < 5`.
pub fn across_equalities(predicates: &[Expr]) -> Vec<Expr> {
    let mut equal: HashMap<ColumnId, Vec<ColumnId>> = HashMap::new();
    for predicate in predicates {
        if let Expr::Compare(CompareOp::Eq, a, b) = predicate
            && let (Some(a), Some(b)) = (a.as_column(), b.as_column())
        {
            equal.entry(a).or_default().push(b);
            equal.entry(b).or_default().push(a);
        }
    }
    let mut received: HashMap<ColumnId, usize> = HashMap::new();
    let mut implied = Vec::new();
    for predicate in predicates {
        let Some(start) = restricted_column(predicate) else { continue };
        let (mut reached, mut pending) = (ColumnSet::from([start]), vec![start]);
        while let Some(column) = pending.pop() {
            for other in equal.get(&column).into_iter().flatten() {
                let count = received.entry(*other).or_default();
                if *count < RESTRICTIONS_MAX && reached.insert(*other) {
                    *count += 1;
                    implied.push(restated(predicate, *other));
                    pending.push(*other);
                }
            }
        }
    }
    implied
}

/// The restrictions that `left` puts on its join keys, restated for the other side's.
pub fn across_join(left: &Plan, columns: &ColumnSet, conditions: &[Expr]) -> Vec<Expr> {
    let mut implied = Vec::new();
    for condition in conditions {
        if let Some((Expr::Column(own), Expr::Column(other))) = split_equality(condition, columns) {
            let mut found = Vec::new();
            find_restrictions(left, *own, &mut found);
            implied.extend(found.iter().take(RESTRICTIONS_MAX).map(|expr| restated(expr, *other)));
        }
    }
    implied
}

/// Finds comparisons with constants that hold for the column in every row of the plan.
fn find_restrictions<'a>(plan: &'a Plan, column: ColumnId, found: &mut Vec<&'a Expr>) {
    let restricts = |predicate: &&Expr| restricted_column(predicate) == Some(column);
    match &*plan.node {
        Node::Scan(scan) => found.extend(scan.filters.iter().filter(restricts)),
        Node::Filter { input, predicates } => {
            found.extend(predicates.iter().filter(restricts));
            find_restrictions(input, column, found);
        }
        Node::Project { input, columns } | Node::Aggregate { input, groups: columns, .. } => {
            if let Some((_, Expr::Column(source))) = columns.iter().find(|(id, _)| *id == column) {
                find_restrictions(input, *source, found);
            }
        }
        Node::Join(join) if join.kind != JoinKind::Full => {
            find_restrictions(&join.left, column, found);
            if join.kind == JoinKind::Inner {
                find_restrictions(&join.right, column, found);
            }
        }
        _ => {}
    }
}
