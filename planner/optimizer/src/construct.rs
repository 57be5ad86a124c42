//! Shorthands for making and recognizing plan nodes.

use threescore_plan::{ColumnId, ColumnSet, CompareOp, Expr, Join, JoinKind, Node, Plan};

pub fn filter(input: Plan, predicates: Vec<Expr>) -> Plan {
    if predicates.is_empty() { input } else { Node::Filter { input, predicates }.into() }
}

pub fn join(kind: JoinKind, left: Plan, right: Plan, conditions: Vec<Expr>) -> Plan {
    Node::Join(Join { kind, left, right, conditions, lateral: false }).into()
}

pub fn project(input: Plan, columns: Vec<(ColumnId, Expr)>) -> Plan {
    Node::Project { input, columns }.into()
}

/// Entries of a `Project` or a GROUP BY that hand these columns on unchanged.
pub fn passing(columns: impl IntoIterator<Item = ColumnId>) -> Vec<(ColumnId, Expr)> {
    columns.into_iter().map(|id| (id, Expr::Column(id))).collect()
}

/// The input's columns, then these.
pub fn extend(input: Plan, added: Vec<(ColumnId, Expr)>) -> Plan {
    let mut columns = passing(input.output());
    columns.extend(added);
    project(input, columns)
}

/// Makes a `Project` hand on these columns of its input too.
pub fn pass_also(columns: &mut Vec<(ColumnId, Expr)>, more: impl IntoIterator<Item = ColumnId>) {
    let mut listed: ColumnSet = columns.iter().map(|(id, _)| *id).collect();
    columns.extend(passing(more.into_iter().filter(|id| listed.insert(*id))));
}

/// One row of no columns.
pub fn one_row() -> Plan {
    Node::Values { columns: Vec::new(), rows: vec![Vec::new()] }.into()
}

pub fn no_rows(columns: Vec<ColumnId>) -> Plan {
    Node::Values { columns, rows: Vec::new() }.into()
}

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
