//! Applies WHERE to the left side of a lateral join before the right side is computed for it.
//!
//! ```text
//! FROM t LEFT JOIN LATERAL jsonb_array_elements(j) ON true WHERE jsonb_typeof(j) = 'array'
//! ```
//!
//! It has to come first: unnesting shares the left side, and no predicate gets into it afterwards.

use std::collections::HashMap;

use threescore_plan::{ColumnSet, Expr, JoinKind, Node, Plan};

use crate::construct::{filter, output_set};
use crate::safety::is_pure;

pub(super) fn apply_before_lateral_joins(plan: &mut Plan) {
    if let Node::Filter { input, predicates } = &mut *plan.node
        && has_lateral_join(input)
    {
        predicates.retain(|predicate| !(is_pure(predicate) && sink(input, predicate)));
    }
}

fn has_lateral_join(plan: &Plan) -> bool {
    match &*plan.node {
        Node::Join(join) => {
            join.lateral || has_lateral_join(&join.left) || has_lateral_join(&join.right)
        }
        Node::Project { input, .. } | Node::Filter { input, .. } => has_lateral_join(input),
        _ => false,
    }
}

/// Whether it found a lateral join to put the predicate under.
fn sink(plan: &mut Plan, predicate: &Expr) -> bool {
    match &mut *plan.node {
        Node::Filter { input, .. } => sink(input, predicate),
        Node::Project { input, columns } => {
            let copies = columns.iter().filter(|(_, value)| value.as_column().is_some());
            let copies: HashMap<_, _> = copies.cloned().collect();
            let mut below = predicate.clone();
            below.substitute(&|id| copies.get(&id).cloned());
            sink(input, &below)
        }
        Node::Join(join) if join.kind != JoinKind::Full => {
            if sink(&mut join.left, predicate) {
                return true;
            }
            let reads_left =
                |read: ColumnSet| !read.is_empty() && read.is_subset(&output_set(&join.left));
            if join.lateral && reads_left(predicate.columns()) {
                join.left = filter(join.left.take(), vec![predicate.clone()]);
                return true;
            }
            join.kind == JoinKind::Inner && sink(&mut join.right, predicate)
        }
        _ => false,
    }
}
