//! TOP, which is FETCH FIRST written at the head of its SELECT.

use std::sync::Arc;

use threescore_functions::{ScalarFunction, resolve_window};
use threescore_plan::Expr;
use threescore_syntax::ast::{self, TopQuantity};
use threescore_types::{Result, SqlType, Value, bail};

use super::{Relation, Tail};
use crate::binder::{Binder, Clause};
use crate::coerce::Operand;

impl Binder<'_> {
    pub(super) fn bind_top(
        &mut self,
        select: &ast::Select,
        top: &ast::Top,
        tail: Tail,
    ) -> Result<Relation> {
        if tail.is_limited() || tail.offset.is_some() {
            bail!(SyntaxError, "TOP cannot be used with LIMIT, OFFSET or FETCH");
        }
        let quantity = match &top.quantity {
            Some(TopQuantity::Expr(count)) => count.clone(),
            Some(TopQuantity::Constant(count)) => {
                ast::Expr::Value(ast::Value::Number(count.to_string(), false).with_empty_span())
            }
            None => bail!(SyntaxError, "TOP needs a count"),
        };
        if !top.percent {
            let fetch =
                ast::Fetch { with_ties: top.with_ties, percent: false, quantity: Some(quantity) };
            return self.bind_select(select, Tail { fetch: Some(&fetch), is_top: true, ..tail });
        }
        if top.with_ties && tail.order.is_empty() {
            bail!(SyntaxError, "WITH TIES cannot be specified without ORDER BY clause");
        }
        let percent = Operand::new(self.bind_in(Clause::Limit, &quantity)?);
        let percent = self.require(percent, &SqlType::Float8, "TOP")?;
        let Some(Value::Float(percent @ 0.0..=100.0)) = self.evaluate(&percent)? else {
            bail!(InvalidRowCountInLimit, "the percentage of TOP must be a constant from 0 to 100");
        };
        let relation = self.bind_select(select, tail)?;
        if percent == 100.0 {
            Ok(relation)
        } else {
            self.first_share(relation, percent, top.with_ties)
        }
    }

    fn first_share(
        &mut self,
        relation: Relation,
        percent: f64,
        with_ties: bool,
    ) -> Result<Relation> {
        let (count, ..) = resolve_window("count", &[])?;
        let (plan, total) = self.number_rows(relation.plan, count, Vec::new(), Vec::new());
        let name = format!("top_{percent}_percent");
        let share = ScalarFunction::new(name, vec![SqlType::Int8], SqlType::Int8, move |call| {
            call.map1(|total: i64| Ok((total as f64 * percent / 100.0).ceil() as i64))
        });
        let kept = Expr::Call(Arc::new(share), vec![Expr::Column(total)]);
        self.limit_by_number(Relation { plan, ..relation }, None, Some(kept), with_ties)
    }
}
