//! Set-returning functions in a select list.
//!
//! Calls run side by side, except that one whose arguments read another's result runs after it.

use std::sync::Arc;

use threescore_functions::{Kind, SetFunction, has_function, resolve_set_function};
use threescore_plan::{ColumnSet, Expr, Node, Plan, SetCall};
use threescore_types::{Result, bail};

use crate::binder::Binder;
use crate::coerce::Operand;
use crate::scope::ScopeColumn;

/// The calls of one query that no operator computes yet.
#[derive(Default)]
pub(crate) struct SetCalls {
    /// Each with how many calls must run before it. A call comes after those it reads.
    calls: Vec<(SetCall, usize)>,
    /// How many have been written, counting repeats.
    pub count: usize,
}

impl SetCalls {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn is_read_by(&self, expr: &Expr) -> bool {
        !self.is_empty() && {
            let read = expr.columns();
            self.calls.iter().any(|(call, _)| yields_any(call, &read))
        }
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.calls.iter_mut().flat_map(|(call, _)| &mut call.arguments)
    }

    /// Computes, above `plan`, the calls that these expressions need.
    pub fn compute_for<'a>(&mut self, plan: Plan, exprs: impl Iterator<Item = &'a Expr>) -> Plan {
        if self.is_empty() {
            return plan;
        }
        let mut needed: ColumnSet = exprs.flat_map(Expr::columns).collect();
        let (mut taken, mut kept) = (Vec::new(), Vec::new());
        for (call, depth) in self.calls.drain(..).rev() {
            if yields_any(&call, &needed) {
                needed.extend(call.arguments.iter().flat_map(Expr::columns));
                taken.push((call, depth));
            } else {
                kept.push((call, depth));
            }
        }
        kept.reverse();
        taken.reverse();
        self.calls = kept;
        stack(plan, taken)
    }

    pub fn compute_all(&mut self, plan: Plan) -> Plan {
        stack(plan, std::mem::take(&mut self.calls))
    }
}

fn yields_any(call: &SetCall, columns: &ColumnSet) -> bool {
    call.columns.iter().any(|column| columns.contains(column))
}

fn stack(mut plan: Plan, mut calls: Vec<(SetCall, usize)>) -> Plan {
    calls.sort_by_key(|(_, depth)| *depth);
    for layer in calls.chunk_by(|(_, first), (_, second)| first == second) {
        let calls = layer.iter().map(|(call, _)| call.clone()).collect();
        plan = Node::ProjectSet { input: plan, calls, ordinality: None }.into();
    }
    plan
}

impl Binder<'_> {
    pub(crate) fn find_set_function(
        &self,
        name: &str,
        operands: &[Operand],
    ) -> Result<Option<Arc<SetFunction>>> {
        let resolve = || resolve_set_function(name, &self.arguments(operands));
        has_function(name, Kind::Set).then(resolve).transpose()
    }

    /// A call with new columns for its results.
    pub(crate) fn set_call(
        &mut self,
        function: Arc<SetFunction>,
        operands: Vec<Operand>,
    ) -> Result<SetCall> {
        let collation = self.collation_of(&operands);
        let arguments = self.convert_all(operands, &function.arguments)?;
        let columns = function.columns.iter().map(|column| {
            let name = if column.name.is_empty() { &function.name } else { &column.name };
            self.columns.add(name, column.ty.with_collation(column.ty.collation().or(collation)))
        });
        Ok(SetCall { columns: columns.collect(), function, arguments })
    }

    pub(super) fn add_set_call(
        &mut self,
        function: Arc<SetFunction>,
        operands: Vec<Operand>,
    ) -> Result<Expr> {
        let clause = self.level().clause;
        if !clause.allows_sets() {
            let place = clause.place();
            bail!(FeatureNotSupported, "set-returning functions are not allowed in {place}");
        }
        self.count_relation()?;
        let call = self.set_call(function, operands)?;
        let pending = &mut self.level_mut().set_calls;
        pending.count += 1;
        let repeated = pending.calls.iter().position(|(other, _)| {
            other.function == call.function
                && other.arguments == call.arguments
                && !call.arguments.iter().any(Expr::is_volatile)
        });
        let index = repeated.unwrap_or_else(|| {
            let read: ColumnSet = call.arguments.iter().flat_map(Expr::columns).collect();
            let inputs = pending.calls.iter().filter(|(other, _)| yields_any(other, &read));
            let depth = inputs.map(|(_, depth)| depth + 1).max().unwrap_or(0);
            pending.calls.push((call, depth));
            pending.calls.len() - 1
        });
        match pending.calls[index].0.columns.clone().as_slice() {
            [only] => Ok(Expr::Column(*only)),
            several => {
                let field = |id: &_| ScopeColumn::new(self.columns.name(*id), Expr::Column(*id));
                self.record(several.iter().map(field).collect())
            }
        }
    }
}
