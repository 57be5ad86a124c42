//! Divides aggregate calls between an early aggregate and the final one.
//!
//! A CASE may choose by columns of other tables, as pivot reports do. Its results are aggregated
//! early, and the choice is made late: `sum(CASE WHEN c THEN x END)` is `sum(CASE WHEN c THEN s END)`.

use std::sync::Arc;

use threescore_functions::AggregateFunction;
use threescore_plan::{AggregateCall, ColumnSet, Columns, Expr};
use threescore_types::{SqlType, Value};

use super::Calls;
use crate::safety::{add_strict_columns, is_pure};

/// Whether it can be computed from these columns, also for rows that a join would have dropped.
/// Integers overflow in real queries, and numerics, with 38 digits, do not.
fn is_early(expr: &Expr, available: &ColumnSet) -> bool {
    let may_overflow = |expr: &Expr| {
        matches!(expr, Expr::Call(function, _) if function.fallible
            && (function.name == "cast" || !matches!(function.returns, SqlType::Numeric(_))))
    };
    expr.columns().is_subset(available) && is_pure(expr) && !expr.any(&may_overflow)
}

/// Whether the call is left as it is, to read the rows that remain.
fn stays(call: &AggregateCall, available: &ColumnSet) -> bool {
    call.function.ignores_duplicates() && !call.arguments.iter().all(|it| is_early(it, available))
}

/// What aggregating a plan with these columns early would mean. `None` if it cannot be done.
pub fn examine<'a>(calls: &'a Calls, available: &ColumnSet) -> Option<Division<'a>> {
    let mut division = Division::default();
    for (_, call) in calls {
        if call.distinct || !call.order.is_empty() || call.function.split().is_none() {
            return None;
        }
        if stays(call, available) {
            division.late.extend(call.arguments.iter().chain(&call.filter).flat_map(Expr::columns));
            continue;
        }
        let late_filter = call.filter.iter().filter(|filter| !is_early(filter, available));
        division.late.extend(late_filter.flat_map(Expr::columns));
        division.counts_rows |= call.arguments.is_empty();
        call.arguments.iter().try_for_each(|argument| division.add(argument, available))?;
    }
    Some(division)
}

#[derive(Default)]
pub struct Division<'a> {
    /// What is aggregated early.
    pub measures: Vec<&'a Expr>,
    counts_rows: bool,
    /// The columns that the final calls still read.
    pub late: ColumnSet,
}

impl<'a> Division<'a> {
    fn add(&mut self, expr: &'a Expr, available: &ColumnSet) -> Option<()> {
        match expr {
            Expr::Constant(Value::Null, _) => {}
            _ if is_early(expr, available) => self.measures.push(expr),
            Expr::Case(branches, otherwise) => {
                for (condition, result) in branches {
                    self.late.extend(condition.columns());
                    self.add(result, available)?;
                }
                self.add(otherwise, available)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Whether a row of NULLs, which an outer join adds, counts for nothing.
    pub fn ignores_padding(&self) -> bool {
        let is_strict = |measure: &&Expr| {
            let mut columns = ColumnSet::new();
            add_strict_columns(measure, &mut columns);
            !columns.is_empty()
        };
        !self.counts_rows && self.measures.iter().all(is_strict)
    }
}

/// The calls of an early aggregate, as they are found.
pub struct Early<'a> {
    available: ColumnSet,
    columns: &'a mut Columns,
    calls: Calls,
}

impl<'a> Early<'a> {
    pub fn new(available: ColumnSet, columns: &'a mut Columns) -> Self {
        Self { available, columns, calls: Vec::new() }
    }

    pub fn finish(self) -> Calls {
        self.calls
    }

    /// Makes a call that [`examine`] accepted merge the results of early ones.
    pub fn split(&mut self, call: &mut AggregateCall) {
        let Some(split) = call.function.split().filter(|_| !stays(call, &self.available)) else {
            return;
        };
        let filter = call.filter.take_if(|filter| is_early(filter, &self.available));
        let parts = split.parts.iter().map(|(function, argument)| {
            self.part(function, argument.map(|place| &call.arguments[place]), &filter)
        });
        call.arguments = parts.collect();
        call.function = split.merge;
    }

    fn part(
        &mut self,
        function: &Arc<AggregateFunction>,
        argument: Option<&Expr>,
        filter: &Option<Expr>,
    ) -> Expr {
        match argument {
            Some(Expr::Constant(Value::Null, _)) => return Expr::null(function.returns.clone()),
            Some(case @ Expr::Case(branches, otherwise)) if !is_early(case, &self.available) => {
                let mut part = |result| self.part(function, Some(result), filter);
                let branches = branches.iter().map(|(when, then)| (when.clone(), part(then)));
                let branches = branches.collect();
                return Expr::Case(branches, Box::new(part(otherwise)));
            }
            _ => {}
        }
        let call = AggregateCall {
            function: function.clone(),
            arguments: argument.into_iter().cloned().collect(),
            distinct: false,
            filter: filter.clone(),
            order: Vec::new(),
        };
        if let Some((id, _)) = self.calls.iter().find(|(_, known)| *known == call) {
            return Expr::Column(*id);
        }
        let id = self.columns.add(function.name.as_str(), function.returns.clone());
        self.calls.push((id, call));
        Expr::Column(id)
    }
}
