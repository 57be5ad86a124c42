//! Dynamic data masking.
//!
//! Filters, joins and sorts work on real values, so a mask is applied only where a value leaves the
//! query. A walk over the bound plan finds every column that draws on a masked one: a plain copy
//! keeps its source's mask, and anything computed gets the default mask.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use threescore_functions::Volatility;
use threescore_plan::{ColumnId, Columns, CteId, Expr, Node, Plan, SubqueryKind};
use threescore_storage::{Column, ColumnNumber, Mask, Oid, Table};
use threescore_syntax::rewrite_columns;
use threescore_types::SqlType;

use crate::masks::masked;

/// What is known of a column that draws on masked ones.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Taint {
    pub mask: Mask,
    /// The masked column that it draws on, if that is just one.
    pub source: Option<(Oid, ColumnNumber)>,
}

pub(crate) type Taints = HashMap<ColumnId, Taint>;

/// A generated column is masked if a column that it is made from is.
pub(crate) fn mask_of(table: &Table, column: &Column) -> Option<Mask> {
    let derived = || {
        let read = RefCell::new(HashSet::new());
        let parsed = rewrite_columns(column.generated.as_ref()?, |name| {
            read.borrow_mut().insert(name.clone());
            name
        });
        let mut masked = table.columns.iter().filter(|column| column.mask.is_some());
        masked
            .any(|it| parsed.is_err() || read.borrow().contains(&it.name))
            .then_some(Mask::Default)
    };
    column.mask.clone().or_else(derived)
}

/// Replaces each output that draws on a masked column. `stored_in` gives the column that an output
/// is written to: a value that goes back to the masked column it came from stays real.
pub(crate) fn mask_outputs(
    (mut plan, mut output): (Plan, Vec<ColumnId>),
    columns: &mut Columns,
    taints: &mut Taints,
    stored_in: impl Fn(usize) -> Destination,
) -> (Plan, Vec<ColumnId>) {
    if taints.is_empty() {
        return (plan, output);
    }
    let mut tracer = Tracer { taints, ctes: HashMap::new(), columns };
    tracer.plan(&mut plan);
    let mut projected = Vec::new();
    for (place, id) in output.iter_mut().enumerate() {
        let value = match (taints.get(id), stored_in(place)) {
            (None, _) | (_, Destination::Internal) => Expr::Column(*id),
            (Some(taint), Destination::Column(to)) if taint.source == Some(to) => Expr::Column(*id),
            (Some(taint), _) => masked(Expr::Column(*id), columns.ty(*id), &taint.mask),
        };
        *id = columns.add_like(*id);
        projected.push((*id, value));
    }
    (Node::Project { input: plan, columns: projected }.into(), output)
}

#[derive(Clone, Copy)]
pub(crate) enum Destination {
    /// The client, or another table.
    Outside,
    Column((Oid, ColumnNumber)),
    /// A later stage of the statement, which masks what it shows.
    Internal,
}

struct Tracer<'a> {
    taints: &'a mut Taints,
    ctes: HashMap<CteId, Vec<ColumnId>>,
    columns: &'a Columns,
}

/// The taint of a column that holds now one's values, now the other's.
fn either(first: Option<Taint>, second: Option<Taint>) -> Option<Taint> {
    match (first, second) {
        (Some(first), Some(second)) => Some(Taint {
            source: first.source.filter(|_| first.source == second.source),
            mask: if first.mask == second.mask { first.mask } else { Mask::Default },
        }),
        (first, second) => first.or(second),
    }
}

/// An aggregate takes collated text as plain text.
fn uncollated(expr: &Expr) -> &Expr {
    match expr {
        Expr::Call(cast, operands)
            if cast.name == "cast"
                && cast.arguments[0].collation().is_some()
                && (matches!(cast.returns, SqlType::Text | SqlType::Varchar(None))
                    || cast.returns == *cast.arguments[0].plain()) =>
        {
            &operands[0]
        }
        other => other,
    }
}

/// The taint of what is computed from a value.
fn computed(taint: Option<Taint>) -> Option<Taint> {
    taint.map(|taint| Taint { mask: Mask::Default, ..taint })
}

impl Tracer<'_> {
    /// Says whether that changed anything.
    fn taint(&mut self, column: ColumnId, taint: Option<Taint>) -> bool {
        let Some(taint) = either(self.taints.get(&column).cloned(), taint) else { return false };
        self.taints.insert(column, taint.clone()) != Some(taint)
    }

    fn copy(&mut self, to: &[ColumnId], from: &[ColumnId]) -> bool {
        let mut changed = false;
        for (to, from) in to.iter().zip(from) {
            changed |= self.taint(*to, self.taints.get(from).cloned());
        }
        changed
    }

    fn plan(&mut self, plan: &mut Plan) {
        match &mut *plan.node {
            Node::With { id, definition, output, body } => {
                self.plan(definition);
                self.ctes.insert(*id, output.clone());
                self.plan(body);
            }
            Node::Recursive { id, columns, seed, step, .. } => {
                self.plan(&mut seed.0);
                self.copy(columns, &seed.1);
                self.ctes.insert(*id, columns.clone());
                self.plan(&mut step.0);
                while self.copy(columns, &step.1) {
                    self.plan(&mut step.0);
                }
            }
            _ => plan.inputs_mut().into_iter().for_each(|input| self.plan(input)),
        }
        plan.exprs_mut().into_iter().for_each(|expr| self.inside(expr));
        self.define(&plan.node);
    }

    /// Traces an expression's subqueries, and masks what it gives to functions with effects, such
    /// as `set_config`, which could keep a value for later.
    fn inside(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Subquery(subquery) => self.plan(&mut subquery.plan),
            Expr::Let { column, value, body } => {
                self.inside(value);
                self.taint(*column, self.of(value));
                return self.inside(body);
            }
            _ => {}
        }
        expr.for_each_child_mut(|child| self.inside(child));
        if let Expr::Call(function, arguments) = expr
            && function.volatility == Volatility::Volatile
        {
            for argument in arguments {
                if let Some(taint) = self.of(argument) {
                    let ty = argument.ty(self.columns);
                    *argument = masked(argument.take(), &ty, &taint.mask);
                }
            }
        }
    }

    fn of(&self, expr: &Expr) -> Option<Taint> {
        match expr {
            Expr::Column(id) => self.taints.get(id).cloned(),
            Expr::Call(function, arguments) if function.preserves_values() => {
                self.of(&arguments[0])
            }
            Expr::Subquery(subquery) => match &subquery.kind {
                SubqueryKind::Scalar(id) => self.taints.get(id).cloned(),
                SubqueryKind::Exists => None,
                SubqueryKind::Any(test) => self.of_all([test]),
            },
            _ => self.of_all(expr.children()),
        }
    }

    fn of_all<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<Taint> {
        computed(exprs.into_iter().fold(None, |all, expr| either(all, self.of(expr))))
    }

    fn assign(&mut self, columns: &[(ColumnId, Expr)]) {
        for (id, expr) in columns {
            self.taint(*id, self.of(expr));
        }
    }

    /// Taints the columns that a node defines.
    fn define(&mut self, node: &Node) {
        match node {
            Node::Project { columns, .. } => self.assign(columns),
            Node::Aggregate { groups, aggregates, .. } => {
                self.assign(groups);
                // A count tells no more than a filter does.
                for (id, call) in aggregates.iter().filter(|(_, it)| it.function.name != "count") {
                    let ordered = call.order.iter().map(|key| &key.expr);
                    let taint = match (call.function.name.as_str(), &call.arguments[..]) {
                        // How a group shows a key whose equal values may differ.
                        ("any_value", [key]) if call.order.is_empty() => self.of(uncollated(key)),
                        _ => self.of_all(call.arguments.iter().chain(ordered)),
                    };
                    self.taint(*id, taint);
                }
            }
            Node::Window { calls, .. } => {
                for (id, call) in calls {
                    self.taint(*id, self.of_all(&call.arguments));
                }
            }
            Node::ProjectSet { calls, .. } => {
                for call in calls {
                    let taint = self.of_all(&call.arguments);
                    for id in &call.columns {
                        self.taint(*id, taint.clone());
                    }
                }
            }
            Node::Values { columns, rows } => {
                for (id, expr) in rows.iter().flat_map(|row| columns.iter().zip(row)) {
                    self.taint(*id, self.of(expr));
                }
            }
            Node::UnionAll { columns, inputs } => {
                for (_, listed) in inputs {
                    self.copy(columns, listed);
                }
            }
            Node::CteScan { id, columns } => {
                for (column, place) in columns {
                    let source = self.ctes.get(id).map(|output| output[*place]);
                    self.copy(&[*column], source.as_slice());
                }
            }
            Node::Scan(_)
            | Node::Files(_)
            | Node::Batches { .. }
            | Node::Filter { .. }
            | Node::Barrier { .. }
            | Node::Join(_)
            | Node::Sort { .. }
            | Node::Limit { .. }
            | Node::With { .. }
            | Node::Recursive { .. } => {}
        }
    }
}
