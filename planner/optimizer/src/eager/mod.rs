//! Aggregates below joins, where that leaves the joins and the wide keys far fewer rows.
//!
//! ```text
//! Aggregate by name: sum(price)        Aggregate by name: sum(s)
//!   Join on customer            =>       Join on customer
//!     sales                                Aggregate by customer: s = sum(price)
//!     customers                            customers
//! ```
//!
//! The early aggregate groups by every column of its input that is still read above it. So the rows
//! of one of its groups would all have met the same partners, and need nothing to be unique.
//! Grouping sets gain too: they repeat their input with a join, and now repeat only its groups.

mod calls;
mod place;

use threescore_plan::{AggregateCall, ColumnId, Expr, Node, Plan};

use self::calls::Early;
use self::place::Place;
use crate::construct::{output_set, passing, size};
use crate::estimate::{Estimator, bounded};

/// Fewer rows than this are aggregated in no time anyway.
const ROWS_MIN: f64 = 10_000.0;
/// A projection is copied into the aggregate above it only while expressions stay this small.
const INLINED_SIZE_MAX: usize = 200;

type Groups = Vec<(ColumnId, Expr)>;
type Calls = Vec<(ColumnId, AggregateCall)>;

/// Does nothing unless `plan` is an aggregate, whose input has just been estimated.
pub fn aggregate_below_joins(plan: &mut Plan, estimator: &mut Estimator) {
    push_down(plan, 1.0, estimator);
}

/// `reaching` is the share of the input that the key filters of joins above will let through.
fn push_down(plan: &mut Plan, reaching: f64, estimator: &mut Estimator) {
    let Node::Aggregate { input, groups, aggregates } = &mut *plan.node else { return };
    if groups.is_empty() || input.rows * reaching < ROWS_MIN {
        return;
    }
    let Some((new_groups, mut calls, joins)) = without_projections(groups, aggregates, input)
    else {
        return;
    };
    let Some(place) = place::best(&new_groups, &calls, joins, reaching, estimator) else { return };
    while let Node::Project { input: below, .. } = &mut *input.node {
        *input = below.take();
    }
    let Place { path, keys, rows, groups: group_count, reaching } = place;
    let mut target = input;
    for side in path {
        target.rows = bounded(target.rows * group_count / rows);
        target = target.inputs_mut().swap_remove(side);
    }
    let mut early = Early::new(output_set(target), estimator.columns);
    calls.iter_mut().for_each(|(_, call)| early.split(call));
    let below = early.finish();
    *target =
        Node::Aggregate { input: target.take(), groups: passing(keys), aggregates: below }.into();
    target.rows = group_count;
    push_down(target, reaching, estimator);
    (*groups, *aggregates) = (new_groups, calls);
}

/// The aggregate in terms of what lies below its input's projections, and that plan.
fn without_projections<'a>(
    groups: &Groups,
    calls: &Calls,
    mut input: &'a Plan,
) -> Option<(Groups, Calls, &'a Plan)> {
    let (mut groups, mut calls) = (groups.clone(), calls.clone());
    loop {
        let in_calls =
            calls.iter_mut().flat_map(|(_, it)| it.arguments.iter_mut().chain(&mut it.filter));
        let exprs: Vec<_> = groups.iter_mut().map(|(_, expr)| expr).chain(in_calls).collect();
        if exprs.iter().any(|expr| expr.is_volatile() || size(expr) > INLINED_SIZE_MAX) {
            return None;
        }
        let Node::Project { input: below, columns } = &*input.node else { break };
        if columns.iter().any(|(_, expr)| expr.is_volatile()) {
            return None;
        }
        let definition = |id| columns.iter().find(|(it, _)| *it == id).map(|it| it.1.clone());
        exprs.into_iter().for_each(|expr| expr.substitute(&definition));
        input = below;
    }
    Some((groups, calls, input))
}
