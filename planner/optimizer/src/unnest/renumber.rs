//! Gives a copy of a plan its own columns and CTEs, since each may be defined only once.

use std::collections::HashMap;

use threescore_plan::{ColumnId, CteId, Expr, JoinKind, Node, Plan, SubqueryKind};

use super::Unnester;

impl Unnester<'_> {
    /// Returns each column's new id. `kind` says how a subquery reads the plan.
    pub(super) fn renumber(
        &mut self,
        plan: &mut Plan,
        kind: Option<&mut SubqueryKind>,
    ) -> HashMap<ColumnId, ColumnId> {
        let mut outer = plan.free_columns();
        if let Some(SubqueryKind::Any(test)) = &kind {
            let output = plan.output();
            outer.extend(test.columns().into_iter().filter(|id| !output.contains(id)));
        }
        let columns = outer.into_iter().map(|id| (id, id)).collect();
        let mut renumbering = Renumbering { unnester: self, columns, ctes: HashMap::new() };
        renumbering.plan(plan);
        match kind {
            Some(SubqueryKind::Scalar(value)) => {
                *value = *renumbering.columns.get(value).unwrap_or(value);
            }
            Some(SubqueryKind::Any(test)) => renumbering.expr(test),
            _ => {}
        }
        renumbering.columns
    }
}

struct Renumbering<'a, 'b> {
    unnester: &'a mut Unnester<'b>,
    /// Outer references map to themselves.
    columns: HashMap<ColumnId, ColumnId>,
    ctes: HashMap<CteId, CteId>,
}

impl Renumbering<'_, '_> {
    fn columns<'c>(&mut self, ids: impl IntoIterator<Item = &'c mut ColumnId>) {
        for id in ids {
            *id = *self.columns.entry(*id).or_insert_with(|| self.unnester.columns.add_like(*id));
        }
    }

    fn define_cte(&mut self, id: &mut CteId) {
        *id = *self.ctes.entry(*id).or_insert_with(|| self.unnester.new_cte());
    }

    fn expr(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Column(id) | Expr::Let { column: id, .. } => self.columns([id]),
            Expr::Subquery(subquery) => {
                self.columns([&mut subquery.result]);
                if let SubqueryKind::Scalar(value) = &mut subquery.kind {
                    self.columns([value]);
                }
                self.plan(&mut subquery.plan);
            }
            _ => {}
        }
        expr.for_each_child_mut(|child| self.expr(child));
    }

    fn plan(&mut self, plan: &mut Plan) {
        match &mut *plan.node {
            Node::Scan(scan) => self.columns(scan.columns.iter_mut().map(|(id, _)| id)),
            Node::Values { columns, .. } => self.columns(columns),
            Node::Files(scan) => self.columns(scan.columns.iter_mut().map(|(id, _)| id)),
            Node::Batches { columns, .. } => self.columns(columns.iter_mut().map(|(id, _)| id)),
            Node::Project { columns, .. } => self.columns(columns.iter_mut().map(|(id, _)| id)),
            Node::ProjectSet { calls, ordinality, .. } => {
                self.columns(calls.iter_mut().flat_map(|call| &mut call.columns).chain(ordinality));
            }
            Node::Join(join) => {
                if let JoinKind::Mark { column, .. } = &mut join.kind {
                    self.columns([column]);
                }
            }
            Node::Aggregate { groups, aggregates, .. } => {
                self.columns(groups.iter_mut().map(|(id, _)| id));
                self.columns(aggregates.iter_mut().map(|(id, _)| id));
            }
            Node::Window { calls, .. } => self.columns(calls.iter_mut().map(|(id, _)| id)),
            Node::UnionAll { columns, inputs } => {
                self.columns(inputs.iter_mut().flat_map(|(_, listed)| listed).chain(columns));
            }
            Node::With { id, output, .. } => {
                self.define_cte(id);
                self.columns(output);
            }
            Node::CteScan { id, columns } => {
                *id = *self.ctes.get(id).unwrap_or(id);
                self.columns(columns.iter_mut().map(|(id, _)| id));
            }
            Node::Recursive { id, columns, seed, step, .. } => {
                self.define_cte(id);
                self.columns(columns.iter_mut().chain(&mut seed.1).chain(&mut step.1));
            }
            Node::Filter { .. } | Node::Barrier { .. } | Node::Sort { .. } | Node::Limit { .. } => {
            }
        }
        plan.exprs_mut().into_iter().for_each(|expr| self.expr(expr));
        plan.inputs_mut().into_iter().for_each(|input| self.plan(input));
    }
}
