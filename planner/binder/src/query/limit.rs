//! LIMIT, OFFSET and FETCH. Counts that are not constants, and WITH TIES, filter numbered rows.

use std::sync::Arc;

use threescore_functions::{ScalarFunction, WindowFunction};
use threescore_plan::{CompareOp, Expr, Node};
use threescore_syntax::ast;
use threescore_types::{Result, SqlError, SqlState, SqlType, Value, bail, sql_error};

use super::order::{bigint, sorted};
use super::{Relation, Tail, filter, foreign_syntax};
use crate::binder::{Binder, Clause};
use crate::coerce::Operand;
use crate::position::first_span;

fn checked(count: i64, clause: Clause) -> Result<i64> {
    let state = match clause {
        _ if count >= 0 => return Ok(count),
        Clause::Limit => SqlState::InvalidRowCountInLimit,
        _ => SqlState::InvalidRowCountInOffset,
    };
    Err(SqlError::new(state, format!("{} must not be negative", clause.place())))
}

/// The value of a count that is known already; `Some(None)` if there is no count.
fn known(count: Option<&Expr>) -> Option<Option<u64>> {
    match count {
        None => Some(None),
        Some(Expr::Constant(Value::Int(count), _)) => Some(Some(count.unsigned_abs())),
        Some(_) => None,
    }
}

/// A NULL fails only when the query runs: a script is described while its variables are still NULL.
fn top_count(count: Option<Expr>) -> Expr {
    let count = count.unwrap_or(Expr::null(SqlType::Int8));
    if known(Some(&count)).is_some() {
        return count;
    }
    let check = ScalarFunction::new("top", vec![SqlType::Int8], SqlType::Int8, |call| {
        call.map1(|count: i64| match count {
            0.. => Ok(count),
            _ => bail!(InvalidRowCountInLimit, "the count of TOP cannot be NULL"),
        })
    });
    let null_mark = Expr::Constant(Value::Int(-1), SqlType::Int8);
    Expr::Call(Arc::new(check), vec![Expr::Coalesce(vec![count, null_mark])])
}

impl Binder<'_> {
    pub(super) fn limit(&mut self, relation: Relation, tail: Tail) -> Result<Relation> {
        let offset = self.bind_count(tail.offset, Clause::Offset)?;
        let count = match tail.fetch {
            Some(ast::Fetch { percent: true, .. }) => return Err(foreign_syntax()),
            Some(ast::Fetch { quantity: None, .. }) => Some(bigint(1)),
            Some(fetch) if tail.is_top => {
                Some(top_count(self.bind_count(fetch.quantity.as_ref(), Clause::Limit)?))
            }
            Some(fetch) => self.bind_count(fetch.quantity.as_ref(), Clause::Limit)?,
            None => self.bind_count(tail.limit, Clause::Limit)?,
        };
        let with_ties = tail.fetch.is_some_and(|fetch| fetch.with_ties);
        if with_ties && tail.order.is_empty() {
            bail!(SyntaxError, "WITH TIES cannot be specified without ORDER BY clause");
        }
        if with_ties && count.is_none() {
            bail!(
                InvalidRowCountInLimit,
                "row count cannot be null in FETCH FIRST ... WITH TIES clause"
            );
        }
        match (known(offset.as_ref()), known(count.as_ref())) {
            (Some(None), Some(None)) => Ok(relation),
            (Some(offset), Some(fetch)) if !with_ties || fetch == Some(0) => {
                let limit =
                    Node::Limit { input: relation.plan, offset: offset.unwrap_or(0), fetch };
                Ok(Relation { plan: limit.into(), ..relation })
            }
            _ => self.limit_by_number(relation, offset, count, with_ties),
        }
    }

    /// `None` when there is no count, or it is NULL.
    fn bind_count(&mut self, count: Option<&ast::Expr>, clause: Clause) -> Result<Option<Expr>> {
        let Some(syntax) = count else { return Ok(None) };
        let references = self.level().references;
        let operand = Operand { expr: self.bind_in(clause, syntax)?, span: first_span(syntax) };
        let place = clause.place();
        if self.level().references != references {
            let error = sql_error!(
                InvalidColumnReference,
                "argument of {place} must not contain variables"
            );
            return Err(error.at(self.locate(syntax)));
        }
        let count = self.require(operand, &SqlType::Int8, place)?;
        Ok(match self.evaluate(&count)? {
            Some(Value::Int(count)) => Some(bigint(checked(count, clause)?.unsigned_abs())),
            Some(_) => None,
            None => {
                let check =
                    ScalarFunction::new(place, vec![SqlType::Int8], SqlType::Int8, move |call| {
                        call.map1(|count: i64| checked(count, clause))
                    });
                Some(Expr::Call(Arc::new(check), vec![count]))
            }
        })
    }

    pub(super) fn limit_by_number(
        &mut self,
        relation: Relation,
        offset: Option<Expr>,
        count: Option<Expr>,
        with_ties: bool,
    ) -> Result<Relation> {
        let Relation { mut plan, outputs, order } = relation;
        let offset = Expr::Coalesce(vec![offset.unwrap_or(bigint(0)), bigint(0)]);
        let count = Expr::Coalesce(vec![count.unwrap_or(bigint(u64::MAX)), bigint(u64::MAX)]);
        let mut positions = Vec::new();
        let last = if with_ties { WindowFunction::Rank } else { WindowFunction::RowNumber };
        for function in [WindowFunction::RowNumber, last] {
            let (numbered, number) = self.number_rows(plan, function, Vec::new(), order.clone());
            let operands = [Expr::Column(number), offset.clone()].map(Operand::new);
            positions.push(self.operator("-", operands.into())?);
            plan = numbered;
        }
        let tests = [(CompareOp::Gt, bigint(0)), (CompareOp::LtEq, count)].into_iter();
        let tests = tests.zip(positions).map(|((op, bound), at)| Expr::compare(op, at, bound));
        let plan = sorted(filter(plan, Expr::And(tests.collect())), &order);
        Ok(Relation { plan, outputs, order })
    }
}
