//! Dependent joins that need no domain: nearly all that people write.
//!
//! - What sits on top of the right side and works row by row can sit on top of the join instead.
//! - Correlated predicates rise out of the right side and become the join's conditions.
//! - An aggregate correlated by equalities becomes a GROUP BY on them, and a left join.

use std::collections::HashMap;

use threescore_plan::{AggregateCall, ColumnId, ColumnSet, Expr, JoinKind, Node, Plan};

use super::Unnester;
use crate::construct::{
    filter, join, output_set, pass_also, passing, project, size, split_equality,
};
use crate::safety::{has_exactly_one_row, is_pure, matches_at_most_one, node_has_hazard};

/// The largest join condition, in nodes, into which a projection is still substituted.
const CONDITION_NODES_MAX: usize = 256;

impl Unnester<'_> {
    /// Joins each row of `left` to what `right` yields for that row.
    pub(super) fn dependent_join(
        &mut self,
        mut kind: JoinKind,
        left: Plan,
        mut right: Plan,
        mut conditions: Vec<Expr>,
    ) -> Plan {
        if matches!(kind, JoinKind::Left | JoinKind::Single)
            && conditions.is_empty()
            && has_exactly_one_row(&right)
        {
            kind = JoinKind::Inner;
        }
        if !kind.yields_right() {
            strip_for_existence(&mut kind, &mut right, &mut conditions);
        }
        let mut outer = right.free_columns();
        if outer.is_empty() && conditions.is_empty() && asks_for_any_row(&kind) {
            right = Node::Limit { input: right, offset: 0, fetch: Some(1) }.into();
        }
        if !outer.is_empty() {
            outer = &outer & &output_set(&left);
        }
        if outer.is_empty() {
            return plain_join(kind, left, right, conditions);
        }
        if can_pull_up(&right, &outer) {
            let mut pulled = Vec::new();
            pull_up(&mut right, &outer, &mut pulled);
            pulled.append(&mut conditions);
            return plain_join(kind, left, right, pulled);
        }
        if kind == JoinKind::Inner && is_liftable(&right, &outer) {
            return filter(self.lift(left, right, &outer), conditions);
        }
        self.join_through_domain(kind, left, right, conditions, outer, None)
    }

    /// An inner dependent join, with the top node of `right` moved above it.
    fn lift(&mut self, left: Plan, mut right: Plan, outer: &ColumnSet) -> Plan {
        match &mut *right.node {
            Node::Aggregate { input, aggregates, .. } => {
                return self.grouped_join(left, input.take(), std::mem::take(aggregates), outer);
            }
            Node::Project { columns, .. } => pass_also(columns, left.output()),
            _ => {}
        }
        let input = right.inputs_mut().remove(0);
        *input = match &*input.node {
            Node::Values { columns, rows } if columns.is_empty() && rows.len() == 1 => left,
            _ => self.dependent_join(JoinKind::Inner, left, input.take(), Vec::new()),
        };
        right
    }

    fn grouped_join(
        &mut self,
        left: Plan,
        mut input: Plan,
        mut aggregates: Vec<(ColumnId, AggregateCall)>,
        outer: &ColumnSet,
    ) -> Plan {
        let mut conditions = Vec::new();
        pull_up(&mut input, outer, &mut conditions);
        let mut groups: Vec<(ColumnId, Expr)> = Vec::new();
        for condition in &mut conditions {
            let Expr::Compare(_, a, b) = condition else { continue };
            for operand in [a, b] {
                if operand.columns().is_disjoint(outer) && !operand.columns().is_empty() {
                    let name = operand.as_column().map_or("key", |id| self.columns.name(id));
                    let key = self.columns.add(name.to_owned(), operand.ty(self.columns));
                    groups.push((key, std::mem::replace(operand, Expr::Column(key))));
                }
            }
        }
        let mut columns = passing(left.output());
        columns.extend(self.with_empty_values(&mut aggregates));
        let grouped = Node::Aggregate { input, groups, aggregates }.into();
        project(join(JoinKind::Left, left, grouped, conditions), columns)
    }

    /// The aggregates' columns as seen above a left join to their groups. A row without a group
    /// must get the result over no rows, which for `count` is not NULL.
    pub(super) fn with_empty_values(
        &mut self,
        aggregates: &mut [(ColumnId, AggregateCall)],
    ) -> Vec<(ColumnId, Expr)> {
        let restore = |(id, call): &mut (ColumnId, AggregateCall)| {
            let (result, empty) = (*id, call.function.empty_value());
            if empty.is_null() {
                return (result, Expr::Column(result));
            }
            *id = self.columns.add_like(result);
            let empty = Expr::Constant(empty, self.columns.ty(result).clone());
            (result, Expr::Coalesce(vec![Expr::Column(*id), empty]))
        };
        aggregates.iter_mut().map(restore).collect()
    }
}

pub(super) fn plain_join(kind: JoinKind, left: Plan, right: Plan, conditions: Vec<Expr>) -> Plan {
    let needs_no_check = kind == JoinKind::Single && matches_at_most_one(&right, &conditions);
    join(if needs_no_check { JoinKind::Left } else { kind }, left, right, conditions)
}

fn asks_for_any_row(kind: &JoinKind) -> bool {
    matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark { test: None, .. })
}

/// Drops from the top of `right` what cannot change whether a row has a match.
fn strip_for_existence(kind: &mut JoinKind, right: &mut Plan, conditions: &mut [Expr]) {
    let mut readers: Vec<&mut Expr> = conditions.iter_mut().collect();
    if let JoinKind::Mark { test: Some(test), .. } = kind {
        readers.push(test);
    }
    loop {
        *right = match &mut *right.node {
            Node::Sort { input, .. } => input.take(),
            Node::Limit { input, offset: 0, fetch } if readers.is_empty() && *fetch != Some(0) => {
                input.take()
            }
            Node::Project { input, columns }
                if readers.is_empty() || can_inline(columns, &readers) =>
            {
                let values: HashMap<ColumnId, Expr> = columns.drain(..).collect();
                readers.iter_mut().for_each(|expr| expr.substitute(&|id| values.get(&id).cloned()));
                input.take()
            }
            _ => return,
        };
    }
}

fn can_inline(columns: &[(ColumnId, Expr)], readers: &[&mut Expr]) -> bool {
    // A constant would leave an equality that no longer looks like a join's key.
    columns.iter().all(|(_, expr)| is_pure(expr) && !expr.columns().is_empty())
        && readers.iter().all(|expr| size(expr) <= CONDITION_NODES_MAX)
}

pub(super) fn reads(expr: &Expr, outer: &ColumnSet) -> bool {
    expr.any(&|expr| expr.as_column().is_some_and(|id| outer.contains(&id)))
}

fn is_correlated(plan: &Plan, outer: &ColumnSet) -> bool {
    plan.any_expr(&|expr| reads(expr, outer))
}

fn is_liftable(right: &Plan, outer: &ColumnSet) -> bool {
    match &*right.node {
        Node::Project { .. } | Node::ProjectSet { .. } | Node::Filter { .. } => true,
        Node::Aggregate { input, groups, .. } => {
            groups.is_empty()
                && !node_has_hazard(right)
                && !right.exprs().into_iter().any(|expr| reads(expr, outer))
                && can_pull_up(input, outer)
                && !input.any_expr(&|expr| reads(expr, outer) && !is_group_condition(expr, outer))
        }
        _ => false,
    }
}

/// Whether a correlated predicate is true for all the rows of a group or for none.
fn is_group_condition(predicate: &Expr, outer: &ColumnSet) -> bool {
    split_equality(predicate, outer).is_some() || predicate.columns().is_subset(outer)
}

/// Whether the plan is an uncorrelated one under a filter, and safe to run without that filter.
fn can_pull_up(plan: &Plan, outer: &ColumnSet) -> bool {
    if !is_correlated(plan, outer) {
        return true;
    }
    let exprs = plan.exprs();
    if node_has_hazard(plan) || exprs.iter().any(|expr| expr.is_volatile()) {
        return false;
    }
    let is_plain = || !exprs.iter().any(|expr| reads(expr, outer));
    match &*plan.node {
        Node::Filter { input, .. } => can_pull_up(input, outer),
        Node::Project { input, .. } => is_plain() && can_pull_up(input, outer),
        Node::Join(join) if join.kind == JoinKind::Inner => {
            can_pull_up(&join.left, outer) && can_pull_up(&join.right, outer)
        }
        Node::Join(join) if join.kind != JoinKind::Full => {
            is_plain() && !is_correlated(&join.right, outer) && can_pull_up(&join.left, outer)
        }
        _ => false,
    }
}

/// Moves the correlated predicates to `pulled`, and keeps the columns that they read in view.
fn pull_up(plan: &mut Plan, outer: &ColumnSet, pulled: &mut Vec<Expr>) {
    let first = pulled.len();
    match &mut *plan.node {
        Node::Filter { input, predicates } => {
            pull_up(input, outer, pulled);
            pulled.extend(predicates.extract_if(.., |predicate| reads(predicate, outer)));
            if predicates.is_empty() {
                *plan = input.take();
            }
        }
        Node::Project { input, columns } => {
            pull_up(input, outer, pulled);
            let read: ColumnSet = pulled[first..].iter().flat_map(Expr::columns).collect();
            if !read.is_empty() {
                pass_also(columns, &read & &output_set(input));
            }
        }
        Node::Join(join) => {
            pull_up(&mut join.left, outer, pulled);
            pull_up(&mut join.right, outer, pulled);
            pulled.extend(join.conditions.extract_if(.., |condition| reads(condition, outer)));
        }
        _ => {}
    }
}
