//! Moves predicates down the tree, as far as the scans if it can.
//!
//! Predicates travel as a list in the order that they must be tried. One that stops somewhere holds
//! back the hazards after it, since it may be what guards them.

mod implied;
mod join;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use threescore_functions::Context;
use threescore_plan::{ColumnId, ColumnSet, CteId, Expr, Node, Plan, Query};

pub use self::implied::implied_by_disjunction;
use crate::construct::{filter, is_empty, no_rows, output_set, project, size};
use crate::fold::{Folder, constant};
use crate::safety::{is_hazard, is_pure};

/// How many nodes a predicate may gain by passing one projection, or have when it is copied.
const PREDICATE_NODES_MAX: usize = 256;
/// A deeper predicate grows no further, or a chain of projections would take cubic time.
const GROWING_DEPTH_MAX: usize = 12;

pub fn push_down(query: &mut Query, context: &Context) {
    let folder = Folder { columns: &query.columns, context };
    Pushdown { folder, wanted: HashMap::new() }.push(&mut query.plan, Vec::new());
}

struct Pushdown<'a> {
    folder: Folder<'a>,
    /// What each reader of a CTE keeps of it.
    wanted: HashMap<CteId, Vec<Reading>>,
}

struct Reading {
    columns: Vec<(ColumnId, usize)>,
    predicates: Vec<Expr>,
}

impl Pushdown<'_> {
    /// Makes `plan` yield only the rows that pass the predicates.
    fn push(&mut self, plan: &mut Plan, mut predicates: Vec<Expr>) {
        if predicates.iter().any(|predicate| constant(predicate).is_some()) {
            // Conjuncts are never TRUE, so this one is FALSE or NULL.
            *plan = no_rows(plan.output());
            return;
        }
        let kept = match &mut *plan.node {
            Node::Scan(scan) => {
                scan.filters = in_trial_order(predicates);
                return;
            }
            Node::Filter { input, predicates: own } => {
                let mut all = Expr::And(std::mem::take(own)).conjuncts();
                all.append(&mut predicates);
                *plan = input.take();
                return self.push(plan, all);
            }
            Node::Join(_) => return self.push_join(plan, predicates),
            Node::UnionAll { .. } => self.push_union(plan, predicates),
            Node::Barrier { input } => {
                let (passed, kept) = divide(predicates, |predicate| !predicate.can_fail());
                self.push(input, passed);
                kept
            }
            Node::Sort { input, .. } => return self.push(input, predicates),
            Node::With { id, definition, output, body } => {
                self.push(body, predicates);
                let wanted = self.wanted_by_any_reader(*id, output);
                return self.push(definition, wanted);
            }
            Node::CteScan { id, columns } => {
                let copied = predicates.iter().filter(|expr| is_worth_copying(expr)).cloned();
                let reading = Reading { columns: columns.clone(), predicates: copied.collect() };
                self.wanted.entry(*id).or_default().push(reading);
                predicates
            }
            Node::Project { input, columns } => self.push_through(input, columns, predicates),
            Node::Aggregate { input, groups, .. } if !groups.is_empty() => {
                self.push_through(input, groups, predicates)
            }
            Node::Window { input, partition, .. } => {
                let keys = partition.iter().filter_map(Expr::as_column).collect();
                self.push_reading(input, &keys, predicates)
            }
            Node::ProjectSet { input, .. } => {
                // A row whose set is empty never reached the predicates.
                let (movable, hazards) = predicates.into_iter().partition(is_pure);
                let columns = output_set(input);
                [self.push_reading(input, &columns, movable), hazards].concat()
            }
            _ => {
                plan.inputs_mut().into_iter().for_each(|input| self.push(input, Vec::new()));
                predicates
            }
        };
        *plan = filter(plan.take(), in_trial_order(kept));
    }

    /// Pushes the predicates that read only these columns, and returns the rest.
    fn push_reading(
        &mut self,
        input: &mut Plan,
        columns: &ColumnSet,
        predicates: Vec<Expr>,
    ) -> Vec<Expr> {
        let (passed, kept) = divide(predicates, |expr| expr.columns().is_subset(columns));
        self.push(input, passed);
        kept
    }

    /// Pushes the predicates that can be written in terms of the input, and returns the rest.
    fn push_through(
        &mut self,
        input: &mut Plan,
        columns: &[(ColumnId, Expr)],
        predicates: Vec<Expr>,
    ) -> Vec<Expr> {
        if predicates.is_empty() {
            self.push(input, predicates);
            return Vec::new();
        }
        let values: HashMap<ColumnId, &Expr> = (columns.iter())
            .filter(|(_, value)| !value.is_volatile())
            .map(|(id, value)| (*id, value))
            .collect();
        let (passed, kept) = divide(predicates, |predicate| {
            predicate.columns().iter().all(|id| values.contains_key(id))
                && match growth(predicate, &values) {
                    0 => true,
                    nodes => nodes <= PREDICATE_NODES_MAX && depth(predicate) <= GROWING_DEPTH_MAX,
                }
        });
        let passed = self.rewritten(passed, &|id| values.get(&id).map(|value| (*value).clone()));
        self.push(input, passed);
        kept
    }

    fn rewritten(
        &self,
        predicates: Vec<Expr>,
        value: &impl Fn(ColumnId) -> Option<Expr>,
    ) -> Vec<Expr> {
        let rewrite = |mut predicate: Expr| {
            predicate.substitute(value);
            self.folder.fold(&mut predicate);
            predicate.conjuncts()
        };
        predicates.into_iter().flat_map(rewrite).collect()
    }

    fn push_union(&mut self, plan: &mut Plan, predicates: Vec<Expr>) -> Vec<Expr> {
        let Node::UnionAll { columns, inputs } = &mut *plan.node else { return predicates };
        let (passed, kept) = divide(predicates, |expr| size(expr) <= PREDICATE_NODES_MAX);
        let places: HashMap<ColumnId, usize> = columns.iter().copied().zip(0..).collect();
        for (input, listed) in inputs.iter_mut() {
            let own = |id| places.get(&id).map(|place| Expr::Column(listed[*place]));
            let passed = self.rewritten(passed.clone(), &own);
            self.push(input, passed);
        }
        inputs.retain(|(input, _)| !yields_nothing(input));
        if inputs.len() <= 1 {
            *plan = match inputs.pop() {
                None => no_rows(std::mem::take(columns)),
                Some((input, listed)) => {
                    let renamed = columns.iter().copied().zip(listed.into_iter().map(Expr::Column));
                    project(input, renamed.collect())
                }
            };
        }
        kept
    }

    /// Predicates on a CTE's definition that every row which some reader keeps must pass.
    fn wanted_by_any_reader(&mut self, id: CteId, output: &[ColumnId]) -> Vec<Expr> {
        let readings = self.wanted.remove(&id).unwrap_or_default();
        let branches = readings.into_iter().map(|Reading { columns, predicates }| {
            let places: HashMap<ColumnId, usize> = columns.into_iter().collect();
            let mut kept = Expr::and(predicates);
            kept.substitute(&|id| places.get(&id).map(|place| Expr::Column(output[*place])));
            kept
        });
        let mut any = Expr::or(branches.unique().collect());
        self.folder.fold(&mut any);
        let mut wanted = any.conjuncts();
        // Only a part may get below the definition's aggregate, so offer each column's on its own.
        let by_column: Vec<Expr> = (wanted.iter().cartesian_product(output))
            .filter_map(|(expr, id)| implied_by_disjunction(expr, &ColumnSet::from([*id])))
            .collect();
        wanted.extend(self.rewritten(by_column, &|_| None));
        wanted.retain(is_worth_copying);
        wanted
    }
}

/// Splits predicates into those that move on and those that stay, each in their order.
fn divide(predicates: Vec<Expr>, can_pass: impl Fn(&Expr) -> bool) -> (Vec<Expr>, Vec<Expr>) {
    let mut held = false;
    predicates.into_iter().partition(|predicate| {
        let passes =
            !(predicate.is_volatile() || held && is_hazard(predicate)) && can_pass(predicate);
        held |= !passes;
        passes
    })
}

/// Without repeats, and with those that cannot fail first.
fn in_trial_order(mut predicates: Vec<Expr>) -> Vec<Expr> {
    if predicates.len() > 1 {
        let mut seen = HashSet::new();
        let first: Vec<bool> =
            predicates.iter().map(|expr| seen.insert(expr) || expr.is_volatile()).collect();
        predicates = predicates
            .into_iter()
            .zip(first)
            .filter_map(|(expr, first)| first.then_some(expr))
            .collect();
        predicates.sort_by_cached_key(|expr| expr.can_fail() || expr.is_volatile());
    }
    predicates
}

fn is_worth_copying(predicate: &Expr) -> bool {
    size(predicate) <= PREDICATE_NODES_MAX && is_pure(predicate)
}

/// The nodes that substituting these values would add.
fn growth(expr: &Expr, values: &HashMap<ColumnId, &Expr>) -> usize {
    let mut nodes =
        expr.as_column().and_then(|id| values.get(&id)).map_or(0, |value| size(value) - 1);
    expr.for_each_child(|child| nodes += growth(child, values));
    nodes
}

fn depth(expr: &Expr) -> usize {
    let mut deepest = 0;
    expr.for_each_child(|child| deepest = deepest.max(depth(child)));
    deepest + 1
}

fn yields_nothing(plan: &Plan) -> bool {
    match &*plan.node {
        Node::Project { input, .. } | Node::Filter { input, .. } => yields_nothing(input),
        Node::Aggregate { input, groups, .. } => !groups.is_empty() && yields_nothing(input),
        _ => is_empty(plan),
    }
}
