//! Drops each `With` that nothing reads, and moves one that is read once to its reader, where
//! filters and the join order can reach it.

use std::collections::HashMap;

use threescore_plan::{ColumnId, CteId, Expr, Node, Plan};

use crate::construct::{for_each_subplan, project};

/// Returns an id above all those still in use.
pub fn inline(plan: &mut Plan) -> CteId {
    let mut inliner = Inliner::default();
    inliner.count_reads(plan);
    if inliner.found {
        inliner.rewrite(plan);
    }
    CteId(inliner.reads.keys().map(|id| id.0 + 1).max().unwrap_or(0))
}

#[derive(Default)]
struct Inliner {
    found: bool,
    reads: HashMap<CteId, usize>,
    /// Definitions on their way to their only reader.
    moving: HashMap<CteId, (Plan, Vec<ColumnId>)>,
}

impl Inliner {
    fn count_reads(&mut self, plan: &mut Plan) {
        match &mut *plan.node {
            Node::CteScan { id, .. } => *self.reads.entry(*id).or_default() += 1,
            Node::With { id, definition, body, .. } => {
                self.found = true;
                self.count_reads(body);
                if self.reads.contains_key(id) {
                    self.count_reads(definition);
                }
            }
            node => {
                if let Node::Recursive { id, .. } = node {
                    self.reads.entry(*id).or_default();
                }
                for_each_subplan(plan, &mut |input| self.count_reads(input));
            }
        }
    }

    fn rewrite(&mut self, plan: &mut Plan) {
        match &mut *plan.node {
            Node::With { id, definition, output, body } => {
                let reads = self.reads.get(id).copied().unwrap_or(0);
                // A volatile one stays, because its reader may run more than once.
                let stays = reads > 1 || (reads == 1 && definition.any_expr(&Expr::is_volatile));
                if reads > 0 {
                    self.rewrite(definition);
                }
                if reads > 0 && !stays {
                    self.moving.insert(*id, (definition.take(), std::mem::take(output)));
                }
                self.rewrite(body);
                if !stays {
                    *plan = body.take();
                }
            }
            Node::CteScan { id, columns } => {
                if let Some((definition, output)) = self.moving.remove(id) {
                    let renamed = columns.iter().map(|(id, at)| (*id, Expr::Column(output[*at])));
                    *plan = project(definition, renamed.collect());
                }
            }
            _ => for_each_subplan(plan, &mut |input| self.rewrite(input)),
        }
    }
}
