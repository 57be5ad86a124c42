//! Removes columns that only rename another, so that a view or a derived table does not hide its
//! joins from the join order, nor its keys from the executor.

use std::collections::HashMap;

use threescore_plan::{ColumnId, Expr, Node, Plan, Query};

use crate::construct::pass_also;

pub fn remove(query: &mut Query) {
    let mut aliases = Aliases::default();
    aliases.rewrite(&mut query.plan);
    aliases.resolve(&mut query.output);
}

/// Each alias that has gone, with the column that it named.
#[derive(Default)]
struct Aliases(HashMap<ColumnId, ColumnId>);

impl Aliases {
    fn resolve(&self, columns: &mut [ColumnId]) {
        columns.iter_mut().for_each(|id| *id = *self.0.get(id).unwrap_or(id));
    }

    fn rewrite_listed(&mut self, (plan, columns): &mut (Plan, Vec<ColumnId>)) {
        self.rewrite(plan);
        self.resolve(columns);
    }

    fn rewrite(&mut self, plan: &mut Plan) {
        match &mut *plan.node {
            Node::UnionAll { inputs, .. } => {
                inputs.iter_mut().for_each(|input| self.rewrite_listed(input));
            }
            Node::Recursive { seed, step, .. } => {
                self.rewrite_listed(seed);
                self.rewrite_listed(step);
            }
            Node::With { definition, output, body, .. } => {
                self.rewrite(definition);
                self.resolve(output);
                self.rewrite(body);
            }
            _ => plan.inputs_mut().into_iter().for_each(|input| self.rewrite(input)),
        }
        if !self.0.is_empty() {
            for expr in plan.exprs_mut() {
                expr.substitute(&|id| self.0.get(&id).map(|source| Expr::Column(*source)));
            }
        }
        match &mut *plan.node {
            Node::Project { columns, .. } => {
                let mut sources = Vec::new();
                columns.retain(|(id, expr)| {
                    let Some(source) = expr.as_column() else { return true };
                    if source != *id {
                        self.0.insert(*id, source);
                    }
                    sources.push(source);
                    false
                });
                pass_also(columns, sources);
            }
            // These define afresh an id that may have been an alias below them.
            Node::Aggregate { groups, .. } => self.forget(groups.iter().map(|(id, _)| id)),
            Node::CteScan { columns, .. } => self.forget(columns.iter().map(|(id, _)| id)),
            Node::UnionAll { columns, .. } => self.forget(columns.iter()),
            _ => {}
        }
    }

    fn forget<'a>(&mut self, columns: impl Iterator<Item = &'a ColumnId>) {
        for id in columns {
            self.0.remove(id);
        }
    }
}
