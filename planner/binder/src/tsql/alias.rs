//! Column aliases that PostgreSQL would read as part of the expression: `name = a` and `a [name]`.

use std::ops::ControlFlow;

use threescore_plan::Expr;
use threescore_syntax::ast::{self, AccessExpr, BinaryOperator, Subscript};
use threescore_syntax::identifier;
use threescore_types::{Result, SqlType};

use crate::QualifiedName;
use crate::binder::{Binder, Clause};

/// The index and the name that one pair of brackets may stand for.
fn readings(access: &AccessExpr) -> Option<(&ast::Expr, &ast::Ident)> {
    match access {
        AccessExpr::Subscript(Subscript::Index { index: ast::Expr::Named { expr, name } }) => {
            Some((expr, name))
        }
        _ => None,
    }
}

/// The name in the brackets that an expression ends with.
fn trailing_name(mut expr: &ast::Expr) -> Option<&ast::Ident> {
    loop {
        expr = match expr {
            ast::Expr::BinaryOp { right: last, .. }
            | ast::Expr::UnaryOp { expr: last, .. }
            | ast::Expr::Between { high: last, .. }
            | ast::Expr::IsDistinctFrom(_, last)
            | ast::Expr::IsNotDistinctFrom(_, last) => last,
            ast::Expr::CompoundFieldAccess { access_chain, .. } => {
                return readings(access_chain.last()?).map(|(_, name)| name);
            }
            _ => return None,
        }
    }
}

impl Binder<'_> {
    /// Splits `name = value`, unless the name is that of something to compare.
    pub(crate) fn leading_alias<'s>(&self, item: &'s ast::Expr) -> (&'s ast::Expr, Option<String>) {
        if let ast::Expr::BinaryOp { left, op: BinaryOperator::Custom(symbol), right } = item
            && let (ast::Expr::Identifier(name), "=") = (&**left, symbol.as_str())
            && self.level().clause == Clause::Select
            && (name.quote_style == Some('[') || !self.resolves(name))
        {
            return (right, Some(identifier(name)));
        }
        (item, None)
    }

    fn resolves(&self, name: &ast::Ident) -> bool {
        let name = QualifiedName { schema: None, name: identifier(name) };
        !matches!((self.find_column(&name.name), self.find_item(&name)), (Ok(None), Ok(None)))
    }

    /// Binds an item that has no alias, unless its last subscript turns out to be one.
    pub(crate) fn bind_with_trailing_alias(
        &mut self,
        item: &ast::Expr,
    ) -> Result<(Expr, Option<String>)> {
        let name = trailing_name(item);
        self.level_mut().possible_alias = name.map(|name| name.span);
        let expr = self.bind_expr(item)?;
        let is_taken = self.level_mut().possible_alias.take().is_none();
        Ok((expr, name.filter(|_| is_taken).map(identifier)))
    }

    /// Takes brackets after a value as the item's alias, if they may be and are no good as a subscript.
    pub(crate) fn take_as_alias(&mut self, value: &Expr, access: &AccessExpr) -> bool {
        let Some((index, name)) = readings(access) else { return false };
        if self.level().possible_alias != Some(name.span) {
            return false;
        }
        let ty = self.ty(value);
        let unresolved = ast::visit_expressions(index, |part| match part {
            ast::Expr::Identifier(name) if !self.resolves(name) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        let is_alias = unresolved.is_break()
            || !(matches!(ty, SqlType::Jsonb | SqlType::Name) || ty.element().is_some());
        if is_alias {
            self.level_mut().possible_alias = None;
        }
        is_alias
    }
}
