//! Visiting plans, and finding which columns they yield and need.

use crate::{ColumnId, ColumnSet, Expr, FrameBound, Join, JoinKind, Node, Plan, SubqueryKind};

/// One body for the shared and the mutable list of inputs.
macro_rules! inputs {
    ($node:expr, $iter:ident) => {
        match $node {
            Node::Scan(_)
            | Node::Files(_)
            | Node::Values { .. }
            | Node::Batches { .. }
            | Node::CteScan { .. } => Vec::new(),
            Node::Filter { input, .. }
            | Node::Project { input, .. }
            | Node::ProjectSet { input, .. }
            | Node::Aggregate { input, .. }
            | Node::Window { input, .. }
            | Node::Sort { input, .. }
            | Node::Barrier { input }
            | Node::Limit { input, .. } => vec![input],
            Node::Join(Join { left: first, right: second, .. })
            | Node::With { definition: first, body: second, .. }
            | Node::Recursive { seed: (first, _), step: (second, _), .. } => vec![first, second],
            Node::UnionAll { inputs, .. } => inputs.$iter().map(|(input, _)| input).collect(),
        }
    };
}

/// One body for the shared and the mutable list of expressions.
macro_rules! exprs {
    ($plan:expr, $iter:ident $(, $mutable:tt)?) => {{
        let mut exprs = Vec::new();
        match &$($mutable)? *$plan.node {
            Node::Batches { .. }
            | Node::Files(_)
            | Node::Barrier { .. }
            | Node::Limit { .. }
            | Node::UnionAll { .. }
            | Node::With { .. }
            | Node::CteScan { .. }
            | Node::Recursive { .. } => {}
            Node::Scan(scan) => exprs.extend(scan.filters.$iter()),
            Node::Values { rows, .. } => exprs.extend(rows.$iter().flatten()),
            Node::Filter { predicates, .. } => exprs.extend(predicates),
            Node::Project { columns, .. } => exprs.extend(columns.$iter().map(|(_, expr)| expr)),
            Node::ProjectSet { calls, .. } => {
                exprs.extend(calls.$iter().flat_map(|call| call.arguments.$iter()));
            }
            Node::Join(join) => {
                exprs.extend(join.conditions.$iter());
                if let JoinKind::Mark { test, .. } = &$($mutable)? join.kind {
                    exprs.extend(test);
                }
            }
            Node::Aggregate { groups, aggregates, .. } => {
                exprs.extend(groups.$iter().map(|(_, expr)| expr));
                for (_, call) in aggregates {
                    exprs.extend(call.arguments.$iter().chain(call.filter.$iter()));
                    exprs.extend(call.order.$iter().map(|key| &$($mutable)? key.expr));
                }
            }
            Node::Window { partition, order, calls, .. } => {
                exprs.extend(partition);
                exprs.extend(order.$iter().map(|key| &$($mutable)? key.expr));
                for (_, call) in calls {
                    exprs.extend(call.arguments.$iter().chain(call.filter.$iter()));
                    for bound in [&$($mutable)? call.frame.start, &$($mutable)? call.frame.end] {
                        if let FrameBound::Value { key, edge } = bound {
                            exprs.extend([key, edge]);
                        }
                    }
                }
            }
            Node::Sort { keys, .. } => exprs.extend(keys.$iter().map(|key| &$($mutable)? key.expr)),
        }
        exprs
    }};
}

impl Plan {
    /// The plans that this node reads, not counting subqueries in its expressions.
    pub fn inputs(&self) -> Vec<&Plan> {
        inputs!(&*self.node, iter)
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Plan> {
        inputs!(&mut *self.node, iter_mut)
    }

    /// This node's own expressions.
    pub fn exprs(&self) -> Vec<&Expr> {
        exprs!(self, iter)
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        exprs!(self, iter_mut, mut)
    }

    /// Whether an expression of any node in the tree passes the test.
    pub fn any_expr(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        self.exprs().into_iter().any(test)
            || self.inputs().into_iter().any(|input| input.any_expr(test))
    }

    /// Moves the plan out, leaving a placeholder to be overwritten.
    pub fn take(&mut self) -> Plan {
        std::mem::replace(self, Node::Values { columns: Vec::new(), rows: Vec::new() }.into())
    }

    /// As [`Expr::substitute`], for every expression in the tree.
    pub fn substitute(&mut self, replacement: &impl Fn(ColumnId) -> Option<Expr>) {
        self.exprs_mut().into_iter().for_each(|expr| expr.substitute(replacement));
        self.inputs_mut().into_iter().for_each(|input| input.substitute(replacement));
    }

    /// The columns that it yields, in order.
    pub fn output(&self) -> Vec<ColumnId> {
        let mut output = Vec::new();
        self.add_output(&mut output);
        output
    }

    fn add_output(&self, output: &mut Vec<ColumnId>) {
        match &*self.node {
            Node::Filter { input, .. }
            | Node::ProjectSet { input, .. }
            | Node::Window { input, .. }
            | Node::Sort { input, .. }
            | Node::Barrier { input }
            | Node::Limit { input, .. }
            | Node::With { body: input, .. } => input.add_output(output),
            Node::Join(join) => {
                join.left.add_output(output);
                if join.kind.yields_right() {
                    join.right.add_output(output);
                }
            }
            _ => {}
        }
        self.for_each_own_column(|id, _| output.push(id));
    }

    /// Visits the columns that this node lists itself, saying of each whether it is new here.
    fn for_each_own_column(&self, mut visit: impl FnMut(ColumnId, bool)) {
        if let Node::Project { columns: listed, .. } | Node::Aggregate { groups: listed, .. } =
            &*self.node
        {
            listed.iter().for_each(|(id, expr)| visit(*id, expr.as_column() != Some(*id)));
        }
        let mut define = |id: &ColumnId| visit(*id, true);
        match &*self.node {
            Node::Scan(scan) => scan.columns.iter().for_each(|(id, _)| define(id)),
            Node::Values { columns, .. }
            | Node::UnionAll { columns, .. }
            | Node::Recursive { columns, .. } => columns.iter().for_each(define),
            Node::Files(crate::FileScan { columns, .. })
            | Node::Batches { columns, .. }
            | Node::CteScan { columns, .. } => {
                columns.iter().for_each(|(id, _)| define(id));
            }
            Node::ProjectSet { calls, ordinality, .. } => {
                calls.iter().flat_map(|call| &call.columns).chain(ordinality).for_each(define);
            }
            Node::Join(Join { kind: JoinKind::Mark { column, .. }, .. }) => define(column),
            Node::Aggregate { aggregates, .. } => aggregates.iter().for_each(|(id, _)| define(id)),
            Node::Window { calls, .. } => calls.iter().for_each(|(id, _)| define(id)),
            _ => {}
        }
    }

    /// The columns that it reads but does not define: its correlated references.
    pub fn free_columns(&self) -> ColumnSet {
        let mut usage = Usage::default();
        usage.add_plan(self);
        usage.free()
    }
}

impl JoinKind {
    /// Whether the right side's columns are among the join's.
    pub fn yields_right(&self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Full | Self::Single)
    }
}

/// The columns read and defined in a tree. As each has one definition, scopes do not matter.
#[derive(Default)]
pub(crate) struct Usage {
    read: ColumnSet,
    defined: ColumnSet,
}

impl Usage {
    pub(crate) fn add_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Column(id) => {
                self.read.insert(*id);
            }
            Expr::Let { column, .. } => {
                self.defined.insert(*column);
            }
            Expr::Subquery(subquery) => {
                if let SubqueryKind::Scalar(id) = subquery.kind {
                    self.read.insert(id);
                }
                self.add_plan(&subquery.plan);
            }
            _ => {}
        }
        expr.for_each_child(|child| self.add_expr(child));
    }

    fn add_plan(&mut self, plan: &Plan) {
        plan.for_each_own_column(|id, new| self.defined.extend(new.then_some(id)));
        plan.exprs().into_iter().for_each(|expr| self.add_expr(expr));
        plan.inputs().into_iter().for_each(|input| self.add_plan(input));
    }

    pub(crate) fn free(mut self) -> ColumnSet {
        if !self.defined.is_empty() {
            self.read.retain(|id| !self.defined.contains(id));
        }
        self.read
    }
}
