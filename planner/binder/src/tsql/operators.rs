//! Operators on types that PostgreSQL has none for: text + text, timestamp + number, and bits.

use threescore_plan::Expr;
use threescore_syntax::ast;
use threescore_types::{Interval, Result, SqlType, Value};

use crate::binder::Binder;
use crate::coerce::Operand;

fn is_text(ty: &SqlType) -> bool {
    ty.is_string() || *ty == SqlType::Unknown
}

fn is_timestamp(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Timestamp(_) | SqlType::TimestampTz(_))
}

impl Binder<'_> {
    pub(crate) fn tsql_operator(
        &mut self,
        symbol: &str,
        mut operands: Vec<Operand>,
    ) -> Result<Option<Expr>> {
        let types: Vec<_> = operands.iter().map(|operand| self.ty(&operand.expr)).collect();
        let mut symbol = symbol;
        match (symbol, &types[..]) {
            ("+", [left, right]) if is_text(left) && is_text(right) => {
                for operand in &mut operands {
                    operand.expr = self.padded(operand.expr.take())?;
                }
                symbol = "||";
            }
            ("+", [SqlType::Bytea, SqlType::Bytea]) => symbol = "||",
            ("+" | "-", [moment, days]) if is_timestamp(moment) && days.is_number() => {
                operands[1] = self.as_days(operands[1].clone())?;
            }
            ("+", [days, moment]) if is_timestamp(moment) && days.is_number() => {
                operands[0] = self.as_days(operands[0].clone())?;
            }
            ("~", [SqlType::Bit]) => {
                return self.convert(operands.remove(0).expr.negate(), &SqlType::Bit).map(Some);
            }
            _ if types.contains(&SqlType::Bit) => return self.on_bits(symbol, operands).map(Some),
            _ => return Ok(None),
        }
        self.operator(symbol, operands).map(Some)
    }

    /// A bit counts as 0 or 1.
    fn on_bits(&mut self, symbol: &str, mut operands: Vec<Operand>) -> Result<Expr> {
        let mut bits = 0;
        for operand in &mut operands {
            if self.ty(&operand.expr) == SqlType::Bit {
                operand.expr = self.convert(operand.expr.take(), &SqlType::Int4)?;
                bits += 1;
            }
        }
        let result = self.operator(symbol, operands)?;
        if bits == 2 && matches!(symbol, "&" | "|" | "#") {
            return self.convert(result, &SqlType::Bit);
        }
        Ok(result)
    }

    /// Text, with the blanks that a `char(n)` is held without.
    pub(super) fn padded(&mut self, expr: Expr) -> Result<Expr> {
        let expr = self.settle(expr)?;
        let SqlType::Char(Some(length)) = *self.ty(&expr).plain() else { return Ok(expr) };
        let length = Expr::Constant(Value::Int(length.into()), SqlType::Int4);
        self.scalar_call("rpad", vec![Operand::new(expr), Operand::new(length)])
    }

    fn as_days(&mut self, count: Operand) -> Result<Operand> {
        let day = Value::Interval(Interval { days: 1, ..Interval::default() });
        let day = Operand::new(Expr::Constant(day, SqlType::Interval));
        Ok(Operand::new(self.operator("*", vec![day, count])?))
    }

    /// An operand of `||` or of a comparison, to which `N'a '` is a `char`, as in PostgreSQL.
    pub(crate) fn bind_without_padding(&mut self, syntax: &ast::Expr) -> Result<Operand> {
        let mut operand = self.bind_operand(syntax)?;
        if let ast::Expr::Value(value) = syntax
            && matches!(&value.value, ast::Value::NationalStringLiteral(text) if text.ends_with(' '))
        {
            operand.expr = self.convert(operand.expr, &SqlType::Char(None))?;
        }
        Ok(operand)
    }
}
