//! Removes the columns that nothing reads, and the operators that only made those.
//!
//! Every reader of a column is above its definition, so one walk down the tree with one set of
//! needed columns is enough.

use std::collections::{BTreeSet, HashMap};

use threescore_plan::{ColumnId, CteId, Expr, Join, JoinKind, Node, Plan, Query};

use crate::construct::one_row;
use crate::safety::matches_at_most_one;

pub fn prune(query: &mut Query) {
    let mut pruner = Pruner { needed: vec![false; query.columns.count()], places: HashMap::new() };
    pruner.need_all(&query.output);
    pruner.visit(&mut query.plan);
    if !pruner.places.is_empty() {
        pruner.renumber_places(&mut query.plan);
    }
}

struct Pruner {
    needed: Vec<bool>,
    /// The places in each CTE's output that are read.
    places: HashMap<CteId, BTreeSet<usize>>,
}

impl Pruner {
    fn is_needed(&self, id: ColumnId) -> bool {
        self.needed[id.0 as usize]
    }

    fn need_all(&mut self, columns: &[ColumnId]) {
        columns.iter().for_each(|id| self.needed[id.0 as usize] = true);
    }

    fn need(&mut self, expr: &Expr) {
        match expr {
            Expr::Column(id) => self.needed[id.0 as usize] = true,
            _ => expr.for_each_child(|child| self.need(child)),
        }
    }

    fn visit(&mut self, plan: &mut Plan) {
        if let Some(replacement) = self.trim(plan) {
            *plan = replacement;
            return self.visit(plan);
        }
        plan.exprs().into_iter().for_each(|expr| self.need(expr));
        match &mut *plan.node {
            Node::Scan(scan) => scan.columns.retain(|(id, _)| self.is_needed(*id)),
            Node::With { id, definition, output, body } => {
                self.visit(body);
                let Some(places) = self.places.get(id) else {
                    *plan = body.take();
                    return;
                };
                *output = places.iter().map(|place| output[*place]).collect();
                self.need_all(output);
                self.visit(definition);
            }
            _ => plan.inputs_mut().into_iter().for_each(|input| self.visit(input)),
        }
    }

    /// Drops the node's own unread columns. Returns what replaces it, if it is left with no job.
    fn trim(&mut self, plan: &mut Plan) -> Option<Plan> {
        match &mut *plan.node {
            Node::Values { columns, rows } => {
                let kept: Vec<bool> = columns.iter().map(|id| self.is_needed(*id)).collect();
                rows.iter_mut().for_each(|row| retain_marked(row, &kept));
                retain_marked(columns, &kept);
            }
            Node::Files(scan) => scan.columns.retain(|(id, _)| self.is_needed(*id)),
            Node::Batches { columns, .. } => columns.retain(|(id, _)| self.is_needed(*id)),
            Node::CteScan { id, columns } => {
                columns.retain(|(id, _)| self.is_needed(*id));
                self.places.entry(*id).or_default().extend(columns.iter().map(|(_, at)| at));
            }
            Node::Project { input, columns } => {
                columns.retain(|(id, expr)| self.is_needed(*id) || expr.is_volatile());
                if columns.iter().all(|(id, expr)| expr.as_column() == Some(*id)) {
                    return Some(input.take());
                }
            }
            Node::Aggregate { groups, aggregates, .. } => {
                aggregates.retain(|(id, call)| {
                    self.is_needed(*id) || call.arguments.iter().any(Expr::is_volatile)
                });
                if groups.is_empty() && aggregates.is_empty() {
                    return Some(one_row());
                }
            }
            Node::Window { input, calls, .. } => {
                calls.retain(|(id, _)| self.is_needed(*id));
                if calls.is_empty() {
                    return Some(input.take());
                }
            }
            Node::ProjectSet { ordinality, .. } => {
                *ordinality = ordinality.filter(|id| self.is_needed(*id));
            }
            Node::UnionAll { columns, inputs } => {
                let kept: Vec<bool> = columns.iter().map(|id| self.is_needed(*id)).collect();
                retain_marked(columns, &kept);
                for (_, listed) in inputs {
                    retain_marked(listed, &kept);
                    self.need_all(listed);
                }
            }
            Node::Recursive { id, columns, seed, step, .. } => {
                self.places.insert(*id, (0..columns.len()).collect());
                self.need_all(&seed.1);
                self.need_all(&step.1);
            }
            Node::Join(join) if self.adds_nothing(join) => return Some(join.left.take()),
            _ => {}
        }
        None
    }

    /// Whether the join yields each left row once, with only columns that nothing reads.
    fn adds_nothing(&self, join: &Join) -> bool {
        let unread = || !join.right.output().into_iter().any(|id| self.is_needed(id));
        let idle = match &join.kind {
            JoinKind::Mark { column, .. } => !self.is_needed(*column),
            JoinKind::Single => unread(),
            JoinKind::Left => unread() && matches_at_most_one(&join.right, &join.conditions),
            _ => false,
        };
        idle && !join.right.any_expr(&Expr::is_volatile)
    }

    fn renumber_places(&self, plan: &mut Plan) {
        if let Node::CteScan { id, columns } = &mut *plan.node {
            let places = &self.places[id];
            columns.iter_mut().for_each(|(_, at)| *at = places.range(..*at).count());
        }
        plan.inputs_mut().into_iter().for_each(|input| self.renumber_places(input));
    }
}

fn retain_marked<T>(items: &mut Vec<T>, kept: &[bool]) {
    let mut kept = kept.iter();
    items.retain(|_| kept.next() == Some(&true));
}
