//! Turns every subquery and lateral join into plain joins, innermost first.
//!
//! 1. `extract` replaces a subquery in an expression by a column, which a *dependent join* adds to
//!    the node's input: a join whose right side reads the columns of its left.
//! 2. `dependent` removes the dependency. Common shapes take a short cut; `domain` is the general
//!    method (Neumann and Kemper, "Unnesting Arbitrary Queries", 2015).
//!
//! This file decides where in each kind of node the joins go.

mod dependent;
mod domain;
mod extract;
mod guards;
mod renumber;

use std::collections::HashSet;

use threescore_functions::Context;
use threescore_plan::{
    ColumnId, ColumnSet, Columns, CteId, Expr, Join, JoinKind, Node, Plan, Query, SortKey,
};
use threescore_storage::Reader;
use threescore_types::{Result, SqlType, Value};

use self::extract::Extraction;
use crate::construct::{extend, filter, join, one_row, output_set, project};
use crate::safety::is_pure;

/// A join with a table of this many rows is taken to be worth planning around its subqueries.
const LARGE_TABLE_ROWS: u64 = 10_000;

pub fn unnest(
    query: &mut Query,
    next_cte: CteId,
    reader: &Reader,
    context: &Context,
) -> Result<()> {
    let columns = &mut query.columns;
    Unnester { columns, next_cte, seen: HashSet::new(), reader, context }.visit(&mut query.plan)
}

struct Unnester<'a> {
    columns: &'a mut Columns,
    next_cte: CteId,
    /// The results of the subqueries met so far. A second copy of one needs columns of its own.
    seen: HashSet<ColumnId>,
    reader: &'a Reader,
    context: &'a Context,
}

impl Unnester<'_> {
    fn new_cte(&mut self) -> CteId {
        self.next_cte.0 += 1;
        CteId(self.next_cte.0 - 1)
    }

    fn visit(&mut self, plan: &mut Plan) -> Result<()> {
        guards::apply_before_lateral_joins(plan);
        extract::guard_filtered_arguments(plan, self.columns);
        plan.inputs_mut().into_iter().try_for_each(|input| self.visit(input))?;
        let has_subquery = plan.exprs().into_iter().any(Expr::has_subquery);
        let is_lateral = matches!(&*plan.node, Node::Join(join) if join.lateral);
        if !has_subquery && !is_lateral {
            return Ok(());
        }
        self.context.check_cancelled()?;
        *plan = match *plan.take().node {
            Node::Filter { input, predicates } => self.filter(input, predicates)?,
            Node::Join(join) => self.join(join)?,
            Node::Values { columns, rows } => {
                let mut union = self.values_as_union(columns, rows);
                self.visit(&mut union)?;
                union
            }
            other => self.above_one_input(other.into())?,
        };
        Ok(())
    }

    fn above_one_input(&mut self, mut plan: Plan) -> Result<Plan> {
        let input = plan.inputs_mut().remove(0).take();
        let keeps_order = matches!(*plan.node, Node::Project { .. } | Node::ProjectSet { .. });
        let order = ordering(&input).filter(|_| keeps_order);
        let mut extraction = Extraction::new(input);
        for expr in plan.exprs_mut() {
            extraction.extract(self, expr, None)?;
        }
        *plan.inputs_mut()[0] = sorted(extraction.input, order);
        Ok(plan)
    }

    /// Each subquery sees only the rows that the plain predicates and earlier subqueries keep.
    fn filter(&mut self, input: Plan, predicates: Vec<Expr>) -> Result<Plan> {
        let order = ordering(&input);
        let eager = matches!(*input.node, Node::Join(_)) && self.reads_large_table(&input);
        let mut passed_subquery = false;
        let (early, late): (Vec<_>, Vec<_>) =
            Expr::And(predicates).conjuncts().into_iter().partition(|predicate| {
                passed_subquery |= predicate.has_subquery();
                !passed_subquery || is_pure(predicate)
            });
        let mut extraction = Extraction::new(filter(input, early));
        extraction.eager = eager;
        for mut predicate in late {
            extraction.extract(self, &mut predicate, None)?;
            extraction.input = filter(extraction.input.take(), vec![predicate]);
        }
        Ok(sorted(extraction.input, order))
    }

    fn reads_large_table(&self, plan: &Plan) -> bool {
        match &*plan.node {
            Node::Scan(scan) => self.reader.statistics(&scan.table).rows >= LARGE_TABLE_ROWS,
            _ => plan.inputs().into_iter().any(|input| self.reads_large_table(input)),
        }
    }

    fn join(&mut self, node: Join) -> Result<Plan> {
        let Join { kind, mut left, mut right, conditions, mut lateral } = node;
        let (on_left, on_right) = (output_set(&left), output_set(&right));
        let (mut conditions, mut nested): (Vec<_>, Vec<_>) =
            Expr::And(conditions).conjuncts().into_iter().partition(|expr| !expr.has_subquery());
        if kind == JoinKind::Inner {
            let joined = self.dependent_join(kind, left, right, conditions);
            return if nested.is_empty() { Ok(joined) } else { self.filter(joined, nested) };
        }
        let reads_only = |expr: &Expr, other: &ColumnSet| expr.columns().is_disjoint(other);
        let one_sided = |expr: &Expr| reads_only(expr, &on_left) || reads_only(expr, &on_right);
        if kind == JoinKind::Full && !nested.iter().all(one_sided) {
            conditions.append(&mut nested);
            return self.full_join_as_union(left, right, conditions);
        }
        let plain = conditions.len();
        for mut condition in nested {
            let goes_left = reads_only(&condition, &on_right);
            let is_lateral = !goes_left && !reads_only(&condition, &on_left);
            if extract::needs_guard(&condition) {
                let other = if goes_left { &on_right } else { &on_left };
                let guards = (conditions[..plain].iter())
                    .filter(|guard| is_pure(guard) && (is_lateral || reads_only(guard, other)));
                condition = Expr::and(guards.cloned().chain([condition]).collect());
            }
            let side = if goes_left { &mut left } else { &mut right };
            *side = self.extract_onto(side.take(), &mut condition)?;
            lateral |= is_lateral;
            conditions.push(condition);
        }
        Ok(match lateral {
            true => self.dependent_join(kind, left, right, conditions),
            false => join(kind, left, right, conditions),
        })
    }

    fn extract_onto(&mut self, input: Plan, expr: &mut Expr) -> Result<Plan> {
        let mut extraction = Extraction::new(input);
        extraction.extract(self, expr, None)?;
        Ok(extraction.input)
    }

    /// A full join is a left join, and the right rows that have no match.
    fn full_join_as_union(&mut self, left: Plan, right: Plan, on: Vec<Expr>) -> Result<Plan> {
        let (on_left, on_right) = (left.output(), right.output());
        let columns: Vec<ColumnId> = on_left.iter().chain(&on_right).copied().collect();
        let (left, share_left) = self.share(left);
        let (right, share_right) = self.share(right);
        let matched = join(JoinKind::Left, left.clone(), right.clone(), on.clone());
        let unmatched = join(JoinKind::Anti, right, left, on);
        let mut inputs = Vec::new();
        for (mut branch, padded) in [(matched, &[][..]), (unmatched, &on_left[..])] {
            let renamed = self.renumber(&mut branch, None);
            let mut listed: Vec<ColumnId> = columns.iter().map(|id| renamed[id]).collect();
            let mut nulls = Vec::new();
            for id in &mut listed[..padded.len()] {
                *id = self.columns.add_like(*id);
                nulls.push((*id, Expr::null(self.columns.ty(*id).clone())));
            }
            self.visit(&mut branch)?;
            inputs.push((extend(branch, nulls), listed));
        }
        Ok(share_left.around(share_right.around(Node::UnionAll { columns, inputs }.into())))
    }

    /// VALUES as one projection for each row, so that its expressions have an input to join to.
    fn values_as_union(&mut self, mut columns: Vec<ColumnId>, mut rows: Vec<Vec<Expr>>) -> Plan {
        if rows.len() == 1 {
            return project(one_row(), columns.into_iter().zip(rows.remove(0)).collect());
        }
        let position = self.columns.add("position", SqlType::Int8);
        columns.push(position);
        let inputs = (0..).zip(rows).map(|(index, mut row)| {
            row.push(Expr::Constant(Value::Int(index), SqlType::Int8));
            let own: Vec<ColumnId> = columns.iter().map(|id| self.columns.add_like(*id)).collect();
            (project(one_row(), own.iter().copied().zip(row).collect()), own)
        });
        let union = Node::UnionAll { inputs: inputs.collect(), columns };
        let key = SortKey { expr: Expr::Column(position), descending: false, nulls_first: false };
        sorted(union.into(), Some(vec![key]))
    }
}

/// The order of the plan's rows, if its own columns can restore that after a join has lost it.
fn ordering(plan: &Plan) -> Option<Vec<SortKey>> {
    let keys = sort_keys(plan)?;
    let output = output_set(plan);
    let usable = |key: &SortKey| is_pure(&key.expr) && key.expr.columns().is_subset(&output);
    keys.iter().all(usable).then(|| keys.to_vec())
}

fn sort_keys(plan: &Plan) -> Option<&[SortKey]> {
    match &*plan.node {
        Node::Sort { keys, .. } => Some(keys),
        Node::Project { input, .. }
        | Node::Filter { input, .. }
        | Node::Limit { input, .. }
        | Node::With { body: input, .. } => sort_keys(input),
        _ => None,
    }
}

fn sorted(input: Plan, order: Option<Vec<SortKey>>) -> Plan {
    match order {
        Some(keys) => Node::Sort { input, keys }.into(),
        None => input,
    }
}
