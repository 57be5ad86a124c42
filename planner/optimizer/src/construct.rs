//! Shorthands for making and recognizing plan nodes.

pub use threescore_plan::build::*;
use threescore_plan::{ColumnId, ColumnSet, CompareOp, Expr, Node, Plan};

pub fn is_empty(plan: &Plan) -> bool {
    matches!(&*plan.node, Node::Values { rows, .. } if rows.is_empty())
}

pub fn output_set(plan: &Plan) -> ColumnSet {
    plan.output().into_iter().collect()
}

/// Conditions that pair the columns up, with NULL matching NULL.
pub fn not_distinct(left: &[ColumnId], right: &[ColumnId]) -> Vec<Expr> {
    (left.iter().zip(right))
        .map(|(a, b)| Expr::compare(CompareOp::NotDistinct, Expr::Column(*a), Expr::Column(*b)))
        .collect()
}

/// The operands of an equality that a hash join could use, the one that reads `left` first.
pub fn split_equality<'a>(condition: &'a Expr, left: &ColumnSet) -> Option<(&'a Expr, &'a Expr)> {
    let Expr::Compare(CompareOp::Eq | CompareOp::NotDistinct, a, b) = condition else {
        return None;
    };
    let (in_a, in_b) = (a.columns(), b.columns());
    if in_a.is_empty() || in_b.is_empty() {
        None
    } else if in_a.is_subset(left) && in_b.is_disjoint(left) {
        Some((a, b))
    } else if in_b.is_subset(left) && in_a.is_disjoint(left) {
        Some((b, a))
    } else {
        None
    }
}

/// The number of nodes in an expression.
pub fn size(expr: &Expr) -> usize {
    let mut nodes = 1;
    expr.for_each_child(|child| nodes += size(child));
    nodes
}

/// Visits a node's inputs, then the plans of the subqueries in its expressions.
pub fn for_each_subplan(plan: &mut Plan, visit: &mut dyn FnMut(&mut Plan)) {
    fn in_expr(expr: &mut Expr, visit: &mut dyn FnMut(&mut Plan)) {
        if let Expr::Subquery(subquery) = expr {
            visit(&mut subquery.plan);
        }
        expr.for_each_child_mut(|child| in_expr(child, visit));
    }
    plan.inputs_mut().into_iter().for_each(&mut *visit);
    plan.exprs_mut().into_iter().for_each(|expr| in_expr(expr, visit));
}

/// Replaces the reads of a `Let`'s column in its body, but not where an inner `Let` hides it.
pub fn bind_let(body: &mut Expr, bound: ColumnId, replacement: &Expr) {
    match body {
        Expr::Column(id) if *id == bound => *body = replacement.clone(),
        Expr::Let { column, value, .. } if *column == bound => bind_let(value, bound, replacement),
        _ => body.for_each_child_mut(|child| bind_let(child, bound, replacement)),
    }
}
