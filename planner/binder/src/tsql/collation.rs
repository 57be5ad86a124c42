//! Collations, which travel in the type of a text and pass to the text computed from it.

use std::sync::Arc;

use threescore_functions::ScalarFunction;
use threescore_plan::Expr;
use threescore_syntax::ast;
use threescore_types::{Collation, CollationOrigin, Result, SqlType, sql_error};

use crate::binder::Binder;
use crate::coerce::Operand;
use crate::expr::Lets;
use crate::scope::ScopeColumn;
use crate::{Environment, bind_type};

/// PostgreSQL's collations that order by code point, as text without a collation does here.
const BY_CODE_POINT: [&str; 4] = ["c", "posix", "ucs_basic", "c.utf8"];

/// No user can write this name.
const KEY_FIELD: &str = "";

/// `None` is the database's.
pub(crate) fn named_collation(name: &str, origin: CollationOrigin) -> Result<Option<Collation>> {
    match name.to_ascii_lowercase().replace('-', "").as_str() {
        "default" | "database_default" => Ok(None),
        known if BY_CODE_POINT.contains(&known) => Ok(Some(Collation::exact(origin))),
        _ => Collation::named(name, origin).map(Some).ok_or_else(|| {
            sql_error!(UndefinedObject, "collation \"{name}\" for encoding \"UTF8\" does not exist")
                .hint("There are \"C\" and SQL Server's names, such as Latin1_General_CI_AS.")
        }),
    }
}

/// The type of a column, under the database's collation unless it has its own.
pub fn column_type(data_type: &ast::DataType, environment: &dyn Environment) -> Result<SqlType> {
    Ok(variable_type(data_type, environment)?.for_column(environment.default_collation()))
}

/// Like a literal, a variable has the database's collation only until it meets a column's.
pub fn variable_type(data_type: &ast::DataType, environment: &dyn Environment) -> Result<SqlType> {
    let ty = bind_type(data_type)?;
    Ok(ty.with_collation(ty.collation().or(environment.default_collation())))
}

impl Binder<'_> {
    /// What a literal becomes when nothing gives it a type.
    pub(crate) fn text_type(&self) -> SqlType {
        SqlType::Text.with_collation(self.environment.default_collation())
    }

    pub(crate) fn collation_of(&self, operands: &[Operand]) -> Option<Collation> {
        let each = operands.iter().map(|operand| self.ty(&operand.expr).collation());
        each.fold(self.environment.default_collation(), Collation::meet)
    }

    /// Puts a result that is text under the collation of what it came from.
    pub(crate) fn inherit(&mut self, result: Expr, collation: Option<Collation>) -> Result<Expr> {
        let Some(collation) = Collation::meet(collation, self.environment.default_collation())
        else {
            return Ok(result);
        };
        let ty = self.ty(&result);
        self.convert(result, &ty.with_collation(Collation::meet(ty.collation(), Some(collation))))
    }

    /// As `call`, for a function or operator that the user wrote.
    pub(crate) fn call_written(
        &mut self,
        function: Arc<ScalarFunction>,
        mut operands: Vec<Operand>,
    ) -> Result<Expr> {
        let collation = self.collation_of(&operands);
        let searches = matches!(
            function.name.as_str(),
            "~~" | "!~~" | "~~*" | "!~~*" | "charindex" | "patindex" | "strpos" | "position"
        );
        if searches && collation.is_some_and(|collation| !collation.is_exact()) {
            for (operand, ty) in operands.iter_mut().zip(&function.arguments) {
                if ty.is_string() {
                    let collated =
                        self.convert(operand.expr.take(), &ty.with_collation(collation))?;
                    operand.expr = self.key(collated)?;
                }
            }
        }
        let result = self.call(function, operands)?;
        self.inherit(result, collation)
    }

    /// `min` and `max` go by bytes, so collated text is given to them in a row behind its key.
    pub(crate) fn rank_by_collation(
        &mut self,
        function: &str,
        operands: &mut [Operand],
    ) -> Result<()> {
        let ("min" | "max", [operand]) = (function, operands) else { return Ok(()) };
        if self.ty(&operand.expr).collation().is_none_or(Collation::is_exact) {
            return Ok(());
        }
        let mut lets = Lets::default();
        let text = self.share(operand.expr.take(), &mut lets);
        let key = ScopeColumn::new(KEY_FIELD, self.key(text.clone())?);
        let row = self.record(vec![key, ScopeColumn::new("text", text.clone())])?;
        let absent = (text.is_null(), Expr::null(self.ty(&row)));
        operand.expr = lets.around(Expr::Case(vec![absent], Box::new(row)));
        Ok(())
    }

    /// An aggregate's result, out of any row that `rank_by_collation` put it in.
    pub(crate) fn without_rank(&self, result: Expr) -> Expr {
        match &self.fields_of(&result)[..] {
            [key, text] if key.name == KEY_FIELD => text.expr.clone(),
            _ => result,
        }
    }

    /// `operand COLLATE name`.
    pub(crate) fn collate(&mut self, operand: Expr, name: &str) -> Result<Expr> {
        let origin = CollationOrigin::Clause;
        let default = self.environment.default_collation();
        let named = named_collation(name, origin)?.or(default);
        // psql's queries are full of COLLATE "default", which changes nothing for them.
        if name == "default" && default.is_none() && self.ty(&operand).collation().is_none() {
            return Ok(operand);
        }
        let collation = Collation { origin, ..named.unwrap_or(Collation::exact(origin)) };
        let operand = self.settle(operand)?;
        let ty = self.ty(&operand).with_collation(Some(collation));
        self.convert(operand, &ty)
    }
}
