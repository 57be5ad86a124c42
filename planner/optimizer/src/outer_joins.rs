//! Turns outer joins into inner ones where the rows that they pad with NULL are dropped above.

use threescore_plan::{ColumnSet, Join, JoinKind, Node, Plan};

use crate::construct::output_set;
use crate::safety::{add_required_columns, add_strict_columns, required_columns};

pub fn simplify(plan: &mut Plan) {
    visit(plan, ColumnSet::new());
}

/// A row of `plan` with NULL in a `required` column makes no difference to the result.
fn visit(plan: &mut Plan, mut required: ColumnSet) {
    match &mut *plan.node {
        Node::Filter { input, predicates } => {
            predicates.iter().for_each(|predicate| add_required_columns(predicate, &mut required));
            visit(input, required);
        }
        Node::Project { input, columns } | Node::Aggregate { input, groups: columns, .. } => {
            let mut below = ColumnSet::new();
            for (_, expr) in columns.iter().filter(|(id, _)| required.contains(id)) {
                add_strict_columns(expr, &mut below);
            }
            visit(input, below);
        }
        Node::Sort { input, .. } => visit(input, required),
        Node::With { definition, body, .. } => {
            simplify(definition);
            visit(body, required);
        }
        Node::Join(join) => visit_join(join, required),
        _ => plan.inputs_mut().into_iter().for_each(simplify),
    }
}

fn visit_join(join: &mut Join, mut required: ColumnSet) {
    let is_required =
        |side: &Plan| !required.is_empty() && !required.is_disjoint(&output_set(side));
    if join.kind == JoinKind::Full {
        if is_required(&join.left) {
            join.kind = JoinKind::Left;
        } else if is_required(&join.right) {
            std::mem::swap(&mut join.left, &mut join.right);
            join.kind = JoinKind::Left;
        }
    }
    if join.kind == JoinKind::Left && is_required(&join.right) {
        join.kind = JoinKind::Inner;
    }
    let matched = required_columns(&join.conditions);
    match join.kind {
        JoinKind::Full => {
            simplify(&mut join.left);
            simplify(&mut join.right);
        }
        JoinKind::Inner | JoinKind::Semi => {
            required.extend(matched);
            let on_right = &required & &output_set(&join.right);
            visit(&mut join.right, on_right);
            visit(&mut join.left, required);
        }
        _ => {
            visit(&mut join.right, matched);
            visit(&mut join.left, required);
        }
    }
}
