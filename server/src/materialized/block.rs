//! An aggregate with its input flattened: the relations that it joins, the predicates on them, and
//! every expression in terms of their columns.
//!
//! Two queries that differ only in aliases, derived tables, the order of their joins or where they
//! write a condition have blocks that can be compared expression by expression.

use std::collections::HashMap;

use threescore_functions::{Context, Volatility};
use threescore_plan::{AggregateCall, ColumnId, Expr, JoinKind, Node, Plan, Scan};

use crate::plans::each_expr;

/// Writing out the columns of derived tables can double an expression at each level.
const EXPRESSION_NODES_MAX: usize = 10_000;

pub(super) struct Block<'a> {
    /// Scans, and whatever is not a filter, a projection or an inner join.
    pub relations: Vec<&'a Plan>,
    pub predicates: Vec<Expr>,
    pub groups: Vec<(ColumnId, Expr)>,
    pub aggregates: Vec<(ColumnId, AggregateCall)>,
}

impl<'a> Block<'a> {
    /// `None` unless the plan is an aggregate that gives the same answer on whatever rows and
    /// however often its expressions are evaluated.
    pub fn of(plan: &'a Plan, context: &Context) -> Option<Self> {
        let Node::Aggregate { input, groups, aggregates } = &*plan.node else { return None };
        let mut block =
            Self { relations: vec![], predicates: vec![], groups: vec![], aggregates: vec![] };
        let mut values = Values::new(context);
        block.add(input, &mut values)?;
        for (id, key) in groups {
            block.groups.push((*id, values.written_out(key)?));
        }
        for (id, call) in aggregates {
            let mut call = call.clone();
            let keys = call.order.iter_mut().map(|key| &mut key.expr);
            for expr in call.arguments.iter_mut().chain(&mut call.filter).chain(keys) {
                *expr = values.written_out(expr)?;
            }
            block.aggregates.push((*id, call));
        }
        Some(block)
    }

    fn add(&mut self, plan: &'a Plan, values: &mut Values) -> Option<()> {
        let predicates = match &*plan.node {
            Node::Filter { input, predicates } => {
                self.add(input, values)?;
                predicates
            }
            Node::Join(join) if join.kind == JoinKind::Inner && !join.lateral => {
                self.add(&join.left, values)?;
                self.add(&join.right, values)?;
                &join.conditions
            }
            Node::Project { input, columns } if !columns.iter().any(|it| it.1.has_subquery()) => {
                self.add(input, values)?;
                return values.define(columns);
            }
            _ => {
                self.relations.push(plan);
                return Some(());
            }
        };
        for predicate in predicates {
            self.predicates.extend(values.written_out(predicate)?.conjuncts());
        }
        Some(())
    }

    /// Each scan, with its place among the relations.
    pub fn scans(&self) -> impl Iterator<Item = (usize, &'a Scan)> {
        self.relations.iter().enumerate().filter_map(|(place, plan)| match &*plan.node {
            Node::Scan(scan) => Some((place, scan)),
            _ => None,
        })
    }
}

/// What the columns that projections define stand for.
pub(super) struct Values<'a> {
    /// Each with its count of nodes.
    defined: HashMap<ColumnId, (Expr, usize)>,
    context: &'a Context,
}

impl<'a> Values<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { defined: HashMap::new(), context }
    }

    pub fn define(&mut self, columns: &[(ColumnId, Expr)]) -> Option<()> {
        for (id, expr) in columns.iter().filter(|(id, expr)| expr.as_column() != Some(*id)) {
            let value = (self.written_out(expr)?, self.nodes(expr));
            self.defined.insert(*id, value);
        }
        Some(())
    }

    fn nodes(&self, expr: &Expr) -> usize {
        let mut nodes = 0;
        each_expr(expr, &mut |expr| {
            nodes += expr.as_column().and_then(|id| self.defined.get(&id)).map_or(1, |it| it.1);
        });
        nodes
    }

    pub fn written_out(&self, expr: &Expr) -> Option<Expr> {
        if expr.is_volatile() || self.nodes(expr) > EXPRESSION_NODES_MAX {
            return None;
        }
        let mut expr = expr.clone();
        expr.substitute(&|id| self.defined.get(&id).map(|(value, _)| value.clone()));
        self.fold_constants(&mut expr);
        Some(expr)
    }

    /// So that a literal, a cast of one and a parameter compare equal.
    fn fold_constants(&self, expr: &mut Expr) {
        expr.for_each_child_mut(|child| self.fold_constants(child));
        let Expr::Call(function, arguments) = expr else { return };
        let constant = |argument: &Expr| match argument {
            Expr::Constant(value, _) => Some(value.clone()),
            _ => None,
        };
        if function.volatility == Volatility::Immutable
            && let Some(values) = arguments.iter().map(constant).collect::<Option<Vec<_>>>()
            && let Ok(value) = function.call_values(&values, self.context)
        {
            *expr = Expr::Constant(value, function.returns.clone());
        }
    }
}

/// A form for comparing, in which each `Let` is numbered by how many are inside it, whatever
/// statement it came from. It cannot be evaluated.
pub(super) fn comparable(expr: &Expr) -> Expr {
    fn renumber(expr: &mut Expr) -> u32 {
        let mut height = 0;
        expr.for_each_child_mut(|child| height = height.max(renumber(child)));
        let Expr::Let { column, body, .. } = expr else { return height };
        let old = std::mem::replace(column, ColumnId(u32::MAX - height));
        body.substitute(&|id| (id == old).then_some(Expr::Column(*column)));
        height + 1
    }
    let mut expr = expr.clone();
    renumber(&mut expr);
    expr
}
