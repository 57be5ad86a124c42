//! Takes the subqueries out of an expression, joining each to the input that it is evaluated on.
//!
//! A join runs for every row, but a subquery under CASE, COALESCE, AND or OR runs only for the rows
//! that get that far, and may fail for the others. Such a subquery gets a *guard*: a boolean column
//! that is true for those rows, and one more condition of its join.

use std::collections::HashMap;

use threescore_plan::{
    ColumnId, Columns, CompareOp, Expr, JoinKind, Node, Plan, Subquery, SubqueryKind,
};
use threescore_types::{Result, SqlType};

use super::Unnester;
use crate::construct::{bind_let, extend, join, one_row, output_set};
use crate::safety::{has_hazard, is_hazard, is_unique_on};

type Guard = Option<ColumnId>;

pub struct Extraction {
    pub input: Plan,
    /// Whether an uncorrelated scalar subquery may be checked for its one row even if the input
    /// turns out empty. That frees it to filter a table before the table is joined.
    pub eager: bool,
    /// The columns that already hold a subquery's result for every row.
    results: HashMap<ColumnId, ColumnId>,
}

impl Extraction {
    pub fn new(input: Plan) -> Self {
        Self { input, eager: false, results: HashMap::new() }
    }

    pub fn extract(
        &mut self,
        unnester: &mut Unnester,
        expr: &mut Expr,
        guard: Guard,
    ) -> Result<()> {
        match expr {
            Expr::Subquery(subquery) => {
                let result = subquery.result;
                let column = match self.results.get(&result) {
                    Some(column) => *column,
                    None => self.attach(unnester, subquery, guard)?,
                };
                if guard.is_none() {
                    self.results.insert(result, column);
                }
                *expr = Expr::Column(column);
            }
            Expr::Let { column, value, body } if body.has_subquery() => {
                self.compute(unnester, value, guard)?;
                bind_let(body, *column, value);
                *expr = body.take();
                self.extract(unnester, expr, guard)?;
            }
            Expr::Case(branches, otherwise) => {
                self.extract_case(unnester, branches, otherwise, guard)?;
            }
            Expr::And(operands) => {
                self.extract_until(unnester, operands, guard, |value| is_not(value, false))?;
            }
            Expr::Or(operands) => {
                self.extract_until(unnester, operands, guard, |value| is_not(value, true))?;
            }
            Expr::Coalesce(operands) => {
                self.extract_until(unnester, operands, guard, Expr::is_null)?;
            }
            _ => {
                for child in expr.children_mut() {
                    self.extract(unnester, child, guard)?;
                }
            }
        }
        Ok(())
    }

    /// For operands that are evaluated in turn for as long as each `continues`.
    fn extract_until(
        &mut self,
        unnester: &mut Unnester,
        operands: &mut [Expr],
        mut guard: Guard,
        continues: fn(Expr) -> Expr,
    ) -> Result<()> {
        let last_guarded = operands.iter().rposition(needs_guard).unwrap_or(0);
        for (index, operand) in operands.iter_mut().enumerate() {
            if index < last_guarded {
                self.compute(unnester, operand, guard)?;
                guard = Some(self.narrow(unnester, guard, continues(operand.clone())));
            } else {
                self.extract(unnester, operand, guard)?;
            }
        }
        Ok(())
    }

    fn extract_case(
        &mut self,
        unnester: &mut Unnester,
        branches: &mut [(Expr, Expr)],
        otherwise: &mut Expr,
        mut guard: Guard,
    ) -> Result<()> {
        let guarded =
            |(condition, result): &(Expr, Expr)| needs_guard(condition) || needs_guard(result);
        let computed = match needs_guard(otherwise) {
            true => branches.len(),
            false => branches.iter().rposition(guarded).map_or(0, |last| last + 1),
        };
        for (index, (condition, result)) in branches.iter_mut().enumerate() {
            if index < computed {
                self.compute(unnester, condition, guard)?;
                self.extract(unnester, result, condition.as_column())?;
                guard = Some(self.narrow(unnester, guard, is_not(condition.clone(), true)));
            } else {
                self.extract(unnester, condition, guard)?;
                self.extract(unnester, result, guard)?;
            }
        }
        self.extract(unnester, otherwise, guard)
    }

    /// Replaces the expression by a new column, which is NULL in the rows that do not reach it.
    fn compute(&mut self, unnester: &mut Unnester, expr: &mut Expr, guard: Guard) -> Result<()> {
        self.extract(unnester, expr, guard)?;
        let ty = expr.ty(unnester.columns);
        let column = unnester.columns.add("operand", ty.clone());
        let mut value = std::mem::replace(expr, Expr::Column(column));
        if let Some(guard) = guard {
            value = Expr::Case(vec![(Expr::Column(guard), value)], Box::new(Expr::null(ty)));
        }
        self.input = extend(self.input.take(), vec![(column, value)]);
        Ok(())
    }

    /// A guard for the rows that pass both `guard` and `condition`.
    fn narrow(&mut self, unnester: &mut Unnester, guard: Guard, condition: Expr) -> ColumnId {
        let column = unnester.columns.add("reached", SqlType::Bool);
        let value = Expr::and(guard.map(Expr::Column).into_iter().chain([condition]).collect());
        self.input = extend(self.input.take(), vec![(column, value)]);
        column
    }

    /// Joins the subquery to the input, and returns the column that holds its result.
    fn attach(
        &mut self,
        unnester: &mut Unnester,
        subquery: &mut Subquery,
        guard: Guard,
    ) -> Result<ColumnId> {
        let mut kind = std::mem::replace(&mut subquery.kind, SubqueryKind::Exists);
        let (mut plan, mut result) = (subquery.plan.take(), subquery.result);
        if !unnester.seen.insert(result) {
            unnester.renumber(&mut plan, Some(&mut kind));
            result = unnester.columns.add_like(result);
        }
        unnester.visit(&mut plan)?;
        let mut hazard = has_hazard(&plan);
        let (mut kind, column) = match kind {
            SubqueryKind::Scalar(value) if output_set(&plan).contains(&value) => {
                (JoinKind::Single, value)
            }
            SubqueryKind::Scalar(outer) => {
                plan = extend(plan, vec![(result, Expr::Column(outer))]);
                (JoinKind::Single, result)
            }
            SubqueryKind::Exists => (JoinKind::Mark { column: result, test: None }, result),
            SubqueryKind::Any(mut test) => {
                plan = self.extract_from_test(unnester, &mut test, plan, guard)?;
                hazard |= is_hazard(&test);
                (JoinKind::Mark { column: result, test: Some(test) }, result)
            }
        };
        let may_be_several = kind == JoinKind::Single && !is_unique_on(&plan, &Default::default());
        if let Some(guard) = guard.filter(|_| hazard) {
            self.input = unnester.guarded_join(kind, self.input.take(), plan, guard);
            return Ok(column);
        }
        if self.eager && may_be_several && guard.is_none() && plan.free_columns().is_empty() {
            plan = join(JoinKind::Single, one_row(), plan, Vec::new());
            kind = JoinKind::Inner;
        }
        let conditions = guard.filter(|_| may_be_several).map(Expr::Column).into_iter().collect();
        self.input = unnester.dependent_join(kind, self.input.take(), plan, conditions);
        Ok(column)
    }

    /// The operand of `x IN (...)` may hold subqueries too. What reads only the outer row goes
    /// with the input; the rest goes with the subquery's rows, which are returned.
    fn extract_from_test(
        &mut self,
        unnester: &mut Unnester,
        test: &mut Expr,
        mut rows: Plan,
        guard: Guard,
    ) -> Result<Plan> {
        if !test.has_subquery() {
            return Ok(rows);
        }
        if test.columns().is_disjoint(&output_set(&rows)) {
            self.extract(unnester, test, guard)?;
        } else if matches!(test, Expr::Subquery(_) | Expr::Let { .. }) {
            rows = unnester.extract_onto(rows, test)?;
        } else {
            for child in test.children_mut() {
                rows = self.extract_from_test(unnester, child, rows, guard)?;
            }
        }
        Ok(rows)
    }
}

/// Puts under a CASE whatever would be computed, and could fail, for the rows that a FILTER drops:
/// a window's arguments, and the subqueries in an aggregate's.
pub fn guard_filtered_arguments(plan: &mut Plan, columns: &Columns) {
    let guard = |argument: &mut Expr, filter: &Option<Expr>| {
        if let Some(filter) = filter.as_ref().filter(|filter| !filter.is_volatile()) {
            let otherwise = Box::new(Expr::null(argument.ty(columns)));
            *argument = Expr::Case(vec![(filter.clone(), argument.take())], otherwise);
        }
    };
    match &mut *plan.node {
        Node::Window { calls, .. } => {
            for (_, call) in calls {
                let risky = call.arguments.iter_mut().filter(|argument| argument.can_fail());
                risky.for_each(|argument| guard(argument, &call.filter));
            }
        }
        Node::Aggregate { aggregates, .. } => {
            for (_, call) in aggregates {
                let keys = call.order.iter_mut().map(|key| &mut key.expr);
                let risky = call.arguments.iter_mut().chain(keys).filter(|expr| needs_guard(expr));
                risky.for_each(|argument| guard(argument, &call.filter));
            }
        }
        _ => {}
    }
}

fn is_not(value: Expr, truth: bool) -> Expr {
    Expr::compare(CompareOp::Distinct, value, Expr::boolean(truth))
}

/// Whether the expression has a subquery that could fail for a row that never reaches it.
pub fn needs_guard(expr: &Expr) -> bool {
    expr.any(&|expr| {
        let Expr::Subquery(subquery) = expr else { return false };
        has_hazard(&subquery.plan)
            || match &subquery.kind {
                SubqueryKind::Scalar(_) => !is_unique_on(&subquery.plan, &Default::default()),
                SubqueryKind::Exists => false,
                SubqueryKind::Any(test) => is_hazard(test),
            }
    })
}
