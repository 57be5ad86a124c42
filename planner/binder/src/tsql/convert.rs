//! CONVERT, and the conversions that T-SQL makes unasked.

use threescore_functions::Volatility;
use threescore_functions::tsql::{conversion_steps, if_it_has_digits, or_null};
use threescore_plan::Expr;
use threescore_syntax::ast;
use threescore_types::{Result, SqlError, SqlType, Value};

use crate::binder::Binder;
use crate::coerce::{Operand, cannot_cast};
use crate::position::first_span;

/// Of `varchar` or `char` in a CONVERT that gives none.
const DEFAULT_LENGTH: u32 = 30;

/// Whether T-SQL reads text as this type wherever one is needed.
fn is_read_from_text(ty: &SqlType) -> bool {
    use SqlType::{Bit, Date, Time, Timestamp, TimestampTz, Uuid};
    ty.is_number() || matches!(ty, Date | Time(_) | Timestamp(_) | TimestampTz(_) | Uuid | Bit)
}

impl Binder<'_> {
    pub(crate) fn bind_convert(
        &mut self,
        operand: &ast::Expr,
        target: &ast::DataType,
        style: Option<&ast::Expr>,
        is_try: bool,
    ) -> Result<Expr> {
        let to = match self.bind_type(target)? {
            SqlType::Varchar(None) => SqlType::Varchar(Some(DEFAULT_LENGTH)),
            SqlType::Char(None) => SqlType::Char(Some(DEFAULT_LENGTH)),
            other => other,
        };
        self.tsql.convertible.insert(first_span(operand));
        let operand = self.bind_expr(operand)?;
        let style = match style {
            None => None,
            Some(style) => {
                let style = self.bind_expr(style)?;
                let style = self.tsql_cast(style, &SqlType::Int8)?;
                match self.evaluate(&style)? {
                    Some(Value::Int(style)) => Some(style),
                    Some(_) => return Ok(Expr::null(to)),
                    None => return Err(SqlError::unsupported("a style that is not a constant")),
                }
            }
        };
        let collation = self.ty(&operand).collation();
        // A parameter is text here, or there would be nothing for a style or TRY to act on.
        let operand = self.settle_unless_null(operand)?;
        let result = self.converted(operand, &to, style, is_try)?;
        self.inherit(result, collation)
    }

    fn settle_unless_null(&mut self, expr: Expr) -> Result<Expr> {
        if expr == Expr::null(SqlType::Unknown) { Ok(expr) } else { self.settle(expr) }
    }

    /// Converts as CONVERT does without a style.
    pub(crate) fn tsql_cast(&mut self, expr: Expr, to: &SqlType) -> Result<Expr> {
        self.converted(expr, to, None, false)
    }

    fn converted(
        &mut self,
        expr: Expr,
        to: &SqlType,
        style: Option<i64>,
        is_try: bool,
    ) -> Result<Expr> {
        let mut expr = match expr {
            Expr::Constant(text @ Value::Text(_), SqlType::Unknown) => {
                Expr::Constant(text, SqlType::Text)
            }
            _ if self.ty(&expr) == SqlType::Unknown => return self.convert(expr, to),
            typed => typed,
        };
        let needs_digits = is_read_from_text(to) && !matches!(to, SqlType::Bit | SqlType::Uuid);
        if is_try && needs_digits && self.ty(&expr).is_string() {
            let text = self.convert(expr, &SqlType::Text)?;
            expr = self.fold(if_it_has_digits(), vec![text], Volatility::Stable);
        }
        let from = self.ty(&expr);
        for step in conversion_steps(&from, to, style)?.ok_or_else(|| cannot_cast(&from, to))? {
            let step = if is_try { or_null(step) } else { step };
            expr = self.fold(step, vec![expr], Volatility::Stable);
        }
        Ok(expr)
    }

    /// As `assign`, except that text is read as a number or a date.
    pub(crate) fn store(&mut self, mut value: Expr, to: &SqlType, column: &str) -> Result<Expr> {
        if self.ty(&value).is_string() && is_read_from_text(to) {
            value = self.tsql_cast(value, to)?;
        }
        self.assign(value, to, column)
    }

    /// One side of a comparison. Text from a variable or a CONVERT takes the other side's type.
    pub(crate) fn convert_beside(&mut self, side: Operand, other: &SqlType) -> Result<Operand> {
        let converts = is_read_from_text(other)
            && self.tsql.convertible.contains(&side.span)
            && self.ty(&side.expr).is_string();
        if !converts {
            return Ok(side);
        }
        Ok(Operand { expr: self.tsql_cast(side.expr, &other.without_modifier())?, ..side })
    }
}
