//! IN, and ANY and ALL over lists and arrays.

use threescore_functions::{
    Argument, array_quantifier, comparison, comparison_key, comparison_type, resolve_operator,
};
use threescore_plan::{CompareOp, Expr};
use threescore_syntax::ast::{self, InTarget};
use threescore_types::{Result, SqlError, SqlType, Value, bail};

use super::compare::{comparison_of, no_operator};
use super::{Lets, without_parentheses};
use crate::binder::Binder;
use crate::coerce::Operand;

impl Binder<'_> {
    pub(super) fn bind_membership(
        &mut self,
        operand: &ast::Expr,
        target: &InTarget,
        negated: bool,
    ) -> Result<Expr> {
        let test = match (target, without_parentheses(operand)) {
            (InTarget::Subquery(query), _) => self.bind_any_subquery(operand, "=", query, false)?,
            (InTarget::List(rows), ast::Expr::Tuple(_)) => self.bind_row_in_list(operand, rows)?,
            (InTarget::List(items), _) => {
                let operand = self.bind_operand(operand)?;
                let items = items.iter().map(|item| self.bind_operand(item));
                let items = items.collect::<Result<_>>()?;
                self.in_list(operand, items)?
            }
            _ => return Err(SqlError::unsupported("this kind of IN")),
        };
        Ok(if negated { test.negate() } else { test })
    }

    fn bind_row_in_list(&mut self, row: &ast::Expr, rows: &[ast::Expr]) -> Result<Expr> {
        let mut lets = Lets::default();
        let fields = self.bind_side(row)?.into_iter();
        let fields: Vec<_> = fields.map(|field| self.share_operand(field, &mut lets)).collect();
        let mut tests = Vec::with_capacity(rows.len());
        for other in rows {
            let other = self.bind_side(other)?;
            tests.push(self.compare_rows(CompareOp::Eq, fields.clone(), other)?);
        }
        Ok(lets.around(Expr::or(tests)))
    }

    /// Constants of the operand's own type go into one set; the rest are compared one by one.
    fn in_list(&mut self, mut operand: Operand, mut items: Vec<Operand>) -> Result<Expr> {
        if items.len() == 1 {
            return self.compare(CompareOp::Eq, operand, items.remove(0));
        }
        let known = items.iter().map(|item| self.ty(&item.expr)).find(|ty| *ty != SqlType::Unknown);
        operand.expr = self.settle_beside(operand.expr, &known.unwrap_or(self.text_type()))?;
        let ty = self.ty(&operand.expr);
        let key = comparison_key(&ty).map_err(|_| no_operator(&ty, "=", &ty))?;
        let types = items.iter().map(|item| self.ty(&item.expr));
        let mut wider =
            types.filter(|other| ty.is_integer() && other.is_number() && !other.is_integer());
        let literals_as = wider.next().unwrap_or_else(|| ty.clone());
        let (mut constants, mut others) = (Vec::new(), Vec::new());
        for Operand { expr, span } in items {
            let expr = self.settle_beside(expr, &literals_as).map_err(self.at(span))?;
            // The items of a list meet the operand in their common type, which here is the narrower.
            let narrows = ty == SqlType::Float4
                && matches!(&expr, Expr::Constant(_, own) if own.is_number() && !own.is_float());
            let expr = if narrows { self.convert(expr, &ty)? } else { expr };
            let common = comparison_type(&ty, &self.ty(&expr));
            match (common.and_then(|common| self.exactly_as(&expr, &ty, &common)), &key) {
                (Some(value), None) => constants.push(value),
                (Some(value), Some(key)) => {
                    constants.push(key.call_values(&[value], self.environment.context())?);
                }
                (None, _) => others.push(Operand { expr, span }),
            }
        }
        if others.is_empty() {
            return Ok(Expr::InList(Box::new(self.key(operand.expr)?), constants.into()));
        }
        let mut lets = Lets::default();
        let operand = self.share_operand(operand, &mut lets);
        let mut tests = Vec::new();
        if !constants.is_empty() {
            tests.push(Expr::InList(Box::new(self.key(operand.expr.clone())?), constants.into()));
        }
        for item in others {
            tests.push(self.compare(CompareOp::Eq, operand.clone(), item)?);
        }
        Ok(lets.around(Expr::or(tests)))
    }

    /// `left symbol ANY (right)`, or `ALL`.
    pub(super) fn bind_quantified(
        &mut self,
        left: &ast::Expr,
        symbol: &str,
        right: &ast::Expr,
        all: bool,
    ) -> Result<Expr> {
        if let ast::Expr::Subquery(query) = right {
            return self.bind_any_subquery(left, symbol, query, all);
        }
        let (mut left, mut array) = (self.bind_operand(left)?, self.bind_operand(right)?);
        let element = match self.ty(&array.expr) {
            SqlType::Unknown => SqlType::Unknown,
            ref ty if let Some(element) = ty.element() => element.clone(),
            _ => bail!(WrongObjectType, "op ANY/ALL (array) requires array on right side"),
        };
        let operator = if comparison_of(symbol).is_some() {
            left.expr = self.settle_beside(left.expr, &element).map_err(self.at(left.span))?;
            let ty = self.ty(&left.expr);
            let like = if matches!(ty, SqlType::Varchar(_)) { SqlType::Text } else { ty.clone() };
            let settled = self.settle_like(array.expr, &SqlType::array_of(like));
            array.expr = settled.map_err(self.at(array.span))?;
            let element = self.ty(&array.expr).element().cloned().unwrap_or(element);
            if matches!((symbol, all), ("=", false) | ("<>", true))
                && let Expr::Constant(Value::List(values), _) = &array.expr
                && !values.is_empty()
            {
                let item = |value: &Value| Operand {
                    expr: Expr::Constant(value.clone(), element.clone()),
                    span: array.span,
                };
                let test = self.in_list(left, values.iter().map(item).collect())?;
                return Ok(if all { test.negate() } else { test });
            }
            let common = comparison_type(&ty, &element);
            comparison(symbol, &common.ok_or_else(|| no_operator(&ty, symbol, &element))?)?
        } else {
            let mut arguments = self.arguments(std::slice::from_ref(&left));
            arguments.push(Argument { ty: element, constant: None });
            resolve_operator(symbol, &arguments)?
        };
        if operator.returns != SqlType::Bool {
            bail!(WrongObjectType, "op ANY/ALL (array) requires operator to yield boolean");
        }
        self.call(array_quantifier(operator, all), vec![left, array])
    }
}
