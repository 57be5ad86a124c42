//! CASE, COALESCE and NULLIF.

use threescore_plan::{CompareOp, Expr};
use threescore_syntax::ast;
use threescore_types::{Result, SqlType, bail, sql_error};

use super::Lets;
use crate::binder::Binder;
use crate::coerce::Operand;

impl Binder<'_> {
    pub(super) fn bind_case(
        &mut self,
        subject: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let sets_before = self.level().set_calls.count;
        let mut lets = Lets::default();
        let mut shared = None;
        if let Some(subject) = subject {
            let Operand { expr, span } = self.bind_operand(subject)?;
            let expr = self.settle(expr)?;
            shared = Some(Operand { expr: self.share(expr, &mut lets), span });
        }
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for branch in branches {
            conditions.push(match &shared {
                Some(subject) => {
                    let value = self.bind_operand(&branch.condition)?;
                    self.compare(CompareOp::Eq, subject.clone(), value)?
                }
                None => self.bind_boolean(&branch.condition, "CASE/WHEN")?,
            });
            results.push(self.bind_operand(&branch.result)?);
        }
        // ELSE comes first, as in PostgreSQL, where that decides between equally preferred types.
        let otherwise = match otherwise {
            Some(otherwise) => self.bind_operand(otherwise)?,
            None => Operand::new(Expr::null(SqlType::Unknown)),
        };
        results.insert(0, otherwise);
        self.forbid_sets_since(sets_before, "CASE")?;
        let (mut results, _) = self.unify(results, "CASE")?;
        let otherwise = Box::new(results.remove(0));
        Ok(lets.around(Expr::Case(conditions.into_iter().zip(results).collect(), otherwise)))
    }

    pub(super) fn forbid_sets_since(&self, count: usize, what: &str) -> Result<()> {
        if self.level().set_calls.count == count {
            return Ok(());
        }
        Err(sql_error!(FeatureNotSupported, "set-returning functions are not allowed in {what}")
            .hint("You might be able to move the set-returning function into a LATERAL FROM item."))
    }

    pub(super) fn coalesce(&mut self, operands: Vec<Operand>) -> Result<Expr> {
        if operands.is_empty() {
            bail!(SyntaxError, "COALESCE needs at least one argument");
        }
        Ok(Expr::Coalesce(self.unify(operands, "COALESCE")?.0))
    }

    pub(crate) fn null_if(&mut self, operands: Vec<Operand>) -> Result<Expr> {
        let Ok([value, other]) = <[Operand; 2]>::try_from(operands) else {
            bail!(SyntaxError, "NULLIF needs two arguments");
        };
        // The result has the type that the `=` operator would take on its left.
        let other_type = self.ty(&other.expr);
        let expr = self.settle_beside(value.expr, &other_type).map_err(self.at(value.span))?;
        let expr = match (self.ty(&expr), &other_type) {
            (SqlType::Varchar(_), _) => self.convert(expr, &SqlType::Text)?,
            (ty, SqlType::Numeric(_)) if ty.is_integer() => {
                self.explicit_cast(expr, &SqlType::Numeric(None))?
            }
            (ty, float) if ty.is_number() && !ty.is_float() && float.is_float() => {
                self.convert(expr, &SqlType::Float8)?
            }
            _ => expr,
        };
        let mut lets = Lets::default();
        let expr = self.share(expr, &mut lets);
        let null = Expr::null(self.ty(&expr));
        let equal = self.compare(CompareOp::Eq, Operand { expr: expr.clone(), ..value }, other)?;
        Ok(lets.around(Expr::Case(vec![(equal, null)], Box::new(expr))))
    }
}
