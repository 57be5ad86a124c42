//! Aggregate calls and GROUPING().
//!
//! A call belongs to the innermost query whose columns it reads, which may be an outer one.

use std::collections::HashMap;

use threescore_functions::resolve_aggregate;
use threescore_plan::{AggregateCall, ColumnId, Expr, SortKey};
use threescore_syntax::{Span, ast};
use threescore_types::{Result, SqlType, bail};

use super::function::CallSyntax;
use crate::binder::{Binder, Clause};
use crate::coerce::Operand;

/// GROUPING() returns a bit for each argument, in an integer.
const GROUPING_ARGUMENTS_MAX: usize = 31;

/// Aggregates whose result depends on the order of their input.
#[rustfmt::skip]
const ORDER_SENSITIVE: [&str; 6] = [
    "array_agg", "string_agg", "json_agg", "jsonb_agg", "json_object_agg", "jsonb_object_agg",
];

/// The calls that belong to one query.
#[derive(Default)]
pub(crate) struct Aggregates {
    pub calls: Vec<(ColumnId, AggregateCall)>,
    pub groupings: Vec<GroupingCall>,
    known: HashMap<AggregateCall, ColumnId>,
    /// How many have been written, counting repeats.
    count: usize,
    /// How many have their arguments being bound.
    open: usize,
}

pub(crate) struct GroupingCall {
    pub result: ColumnId,
    pub arguments: Vec<Expr>,
    pub span: Span,
}

impl Aggregates {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn is_binding_call(&self) -> bool {
        self.open > 0
    }

    pub fn yields(&self, id: ColumnId) -> bool {
        self.calls.iter().any(|(result, _)| *result == id)
            || self.groupings.iter().any(|grouping| grouping.result == id)
    }
}

impl Binder<'_> {
    pub(super) fn bind_aggregate(&mut self, syntax: &CallSyntax) -> Result<Expr> {
        let bind = |binder: &mut Self| binder.bind_aggregate_call(syntax);
        let (depth, mut call) = self.bind_aggregated("aggregate functions", bind)?;
        if call.order.is_empty() && !call.distinct && ORDER_SENSITIVE.contains(&&*syntax.name) {
            call.order = self.levels[depth].input_order.clone();
        }
        if let Some(id) = self.levels[depth].aggregates.known.get(&call) {
            return Ok(Expr::Column(*id));
        }
        let id = self.columns.add(&syntax.name, call.function.returns.clone());
        let aggregates = &mut self.levels[depth].aggregates;
        if !call.arguments.iter().any(Expr::is_volatile) {
            aggregates.known.insert(call.clone(), id);
        }
        aggregates.calls.push((id, call));
        Ok(Expr::Column(id))
    }

    pub(super) fn bind_grouping(&mut self, syntax: &CallSyntax, span: Span) -> Result<Expr> {
        if syntax.arguments.is_empty() || syntax.aggregate_decoration().is_some() {
            bail!(SyntaxError, "GROUPING takes a list of grouping expressions");
        }
        if syntax.arguments.len() > GROUPING_ARGUMENTS_MAX {
            bail!(TooManyArguments, "GROUPING must have fewer than 32 arguments");
        }
        let bind = |binder: &mut Self| binder.bind_arguments("grouping", syntax.arguments);
        let (depth, operands) = self.bind_aggregated("grouping operations", bind)?;
        let arguments: Vec<_> = operands.into_iter().map(|operand| operand.expr).collect();
        let groupings = &mut self.levels[depth].aggregates.groupings;
        if let Some(repeated) = groupings.iter().find(|other| other.arguments == arguments) {
            return Ok(Expr::Column(repeated.result));
        }
        let result = self.columns.add("grouping", SqlType::Int4);
        groupings.push(GroupingCall { result, arguments, span });
        Ok(Expr::Column(result))
    }

    /// Binds a call's arguments, finds the level that it belongs to, and checks that it may.
    fn bind_aggregated<T>(
        &mut self,
        what: &str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(usize, T)> {
        let before: Vec<_> =
            self.levels.iter().map(|level| (level.references, level.aggregates.count)).collect();
        let (windows, sets) = (self.level().windows.count, self.level().set_calls.count);
        self.level_mut().aggregates.open += 1;
        let bound = bind(self)?;
        self.level_mut().aggregates.open -= 1;
        if self.level().set_calls.count != sets {
            bail!(
                FeatureNotSupported,
                "aggregate function calls cannot contain set-returning function calls"
            );
        }
        if self.level().windows.count != windows {
            bail!(GroupingError, "aggregate function calls cannot contain window function calls");
        }
        let is_read = |depth: &usize| self.levels[*depth].references != before[*depth].0;
        let depth = (0..before.len()).rfind(is_read).unwrap_or(before.len() - 1);
        let level = &mut self.levels[depth];
        if level.aggregates.count != before[depth].1 {
            bail!(GroupingError, "aggregate function calls cannot be nested");
        }
        if !level.clause.allows_aggregates() {
            bail!(GroupingError, "{what} are not allowed in {}", level.clause.place());
        }
        level.aggregates.count += 1;
        level.references += 1;
        Ok((depth, bound))
    }

    fn bind_aggregate_call(&mut self, syntax: &CallSyntax) -> Result<AggregateCall> {
        let name = &syntax.name;
        let mut operands = self.bind_arguments(name, syntax.arguments)?;
        let direct = operands.len();
        for item in syntax.within_group {
            operands.push(self.bind_operand(&item.expr)?);
        }
        self.rank_by_collation(name, &mut operands)?;
        if name == "string_agg" && direct == 2 {
            self.as_text(&mut operands[0])?;
        }
        if syntax.distinct && name == "count" && operands.len() == 1 {
            operands[0].expr = self.key(operands[0].expr.take())?;
        }
        let function = resolve_aggregate(name, &self.arguments(&operands))?;
        check_form(syntax, function.ordered_set)?;
        let written: Vec<_> = operands.iter().map(|operand| operand.expr.clone()).collect();
        let arguments = self.convert_all(operands, &function.arguments)?;
        let mut order = Vec::new();
        for (item, value) in syntax.within_group.iter().zip(&arguments[direct..]) {
            order.push(self.sort_key(value.clone(), item)?);
        }
        for item in syntax.order {
            let value = self.bind_expr(&item.expr)?;
            if syntax.distinct && !written.contains(&value) {
                bail!(
                    InvalidColumnReference,
                    "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
                );
            }
            order.push(self.sort_key(value, item)?);
        }
        if syntax.distinct {
            for argument in &arguments {
                self.key(argument.clone())?;
            }
            if order.is_empty() && ORDER_SENSITIVE.contains(&name.as_str()) {
                // PostgreSQL finds the distinct values by sorting, and users have come to rely on it.
                let expr = self.key(arguments[0].clone())?;
                order.push(SortKey { expr, descending: false, nulls_first: false });
            }
        }
        let filter = self.bind_filter(syntax.filter)?;
        Ok(AggregateCall { function, arguments, distinct: syntax.distinct, filter, order })
    }

    pub(super) fn bind_filter(&mut self, filter: Option<&ast::Expr>) -> Result<Option<Expr>> {
        filter.map(|filter| self.bind_condition(Clause::Filter, filter)).transpose()
    }

    /// A plain call that the binder itself needs.
    pub(crate) fn aggregate_call(&mut self, name: &str, argument: Expr) -> Result<AggregateCall> {
        let operands = vec![Operand::new(argument)];
        let function = resolve_aggregate(name, &self.arguments(&operands))?;
        let arguments = self.convert_all(operands, &function.arguments)?;
        Ok(AggregateCall { function, arguments, distinct: false, filter: None, order: Vec::new() })
    }
}

pub(super) fn check_form(syntax: &CallSyntax, ordered_set: bool) -> Result<()> {
    let name = &syntax.name;
    let within_group = !syntax.within_group.is_empty();
    if within_group && (syntax.distinct || !syntax.order.is_empty()) {
        bail!(SyntaxError, "cannot use DISTINCT or ORDER BY with WITHIN GROUP");
    }
    if ordered_set && !within_group {
        bail!(WrongObjectType, "WITHIN GROUP is required for ordered-set aggregate {name}");
    }
    if within_group && !ordered_set {
        bail!(
            WrongObjectType,
            "{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"
        );
    }
    if syntax.arguments.is_empty() && !syntax.star && !within_group {
        bail!(WrongObjectType, "{name}(*) must be used to call a parameterless aggregate function");
    }
    Ok(())
}
