//! Writes a bound expression back as SQL, where that is simple.

use std::collections::HashMap;

use threescore_functions::{Coercion, can_cast};
use threescore_plan::{AggregateCall, ColumnId, Columns, Expr};
use threescore_types::{SqlType, TextStyle, Value, format_value, quote_literal};

pub(super) struct SqlWriter<'a> {
    pub names: &'a HashMap<ColumnId, String>,
    pub columns: &'a Columns,
    pub style: &'a TextStyle,
    /// Whether to leave out the casts that binding would probably put back.
    pub terse: bool,
}

impl SqlWriter<'_> {
    pub fn aggregate(&self, call: &AggregateCall) -> Option<String> {
        let arguments = match call.arguments.is_empty() {
            true => "*".to_owned(),
            false => self.list(&call.arguments, ", ")?,
        };
        let filter = match &call.filter {
            Some(filter) => format!(" FILTER (WHERE {})", self.expr(filter)?),
            None => String::new(),
        };
        Some(format!("{}({arguments}){filter}", call.function.name))
    }

    fn list(&self, exprs: &[Expr], separator: &str) -> Option<String> {
        let written: Option<Vec<_>> = exprs.iter().map(|expr| self.expr(expr)).collect();
        Some(written?.join(separator))
    }

    pub fn expr(&self, expr: &Expr) -> Option<String> {
        Some(match expr {
            Expr::Column(id) => self.names.get(id)?.clone(),
            Expr::Constant(value, ty) => self.constant(value, ty),
            Expr::Call(function, arguments) => {
                self.call(&function.name, arguments, &function.returns)?
            }
            Expr::Compare(op, a, b) => {
                format!("({} {} {})", self.expr(a)?, op.symbol(), self.expr(b)?)
            }
            Expr::And(operands) => format!("({})", self.list(operands, " AND ")?),
            Expr::Or(operands) => format!("({})", self.list(operands, " OR ")?),
            Expr::Not(operand) => format!("(NOT {})", self.expr(operand)?),
            Expr::IsNull(operand) => format!("({} IS NULL)", self.expr(operand)?),
            Expr::InList(operand, values) => {
                let ty = operand.ty(self.columns);
                let values: Vec<_> = values.iter().map(|value| self.constant(value, &ty)).collect();
                format!("({} IN ({}))", self.expr(operand)?, values.join(", "))
            }
            Expr::Case(branches, otherwise) => {
                let mut text = "CASE".to_owned();
                for (condition, result) in branches {
                    text += &format!(" WHEN {} THEN {}", self.expr(condition)?, self.expr(result)?);
                }
                format!("{text} ELSE {} END", self.expr(otherwise)?)
            }
            Expr::Coalesce(operands) => format!("COALESCE({})", self.list(operands, ", ")?),
            Expr::Let { .. } | Expr::Subquery(_) => return None,
        })
    }

    fn call(&self, name: &str, arguments: &[Expr], returns: &SqlType) -> Option<String> {
        let is_implicit =
            |from: &Expr| can_cast(&from.ty(self.columns), returns, Coercion::Implicit);
        Some(match (name, arguments) {
            ("comparison_key", [operand]) => self.expr(operand)?,
            ("cast", [operand]) if self.terse && is_implicit(operand) => self.expr(operand)?,
            ("cast", [operand]) => format!("CAST({} AS {returns})", self.expr(operand)?),
            ("extract", [Expr::Constant(Value::Text(unit), _), source]) => {
                format!("extract({} FROM {})", quote_literal(unit), self.expr(source)?)
            }
            _ if name.starts_with(char::is_alphabetic) => {
                format!("{name}({})", self.list(arguments, ", ")?)
            }
            (_, [operand]) => format!("({name} {})", self.expr(operand)?),
            _ => format!("({})", self.list(arguments, &format!(" {name} "))?),
        })
    }

    fn constant(&self, value: &Value, ty: &SqlType) -> String {
        let text = (!value.is_null()).then(|| format_value(value, ty, self.style));
        match text {
            None => "NULL".to_owned(),
            Some(text) if self.terse && ty.is_number() && !ty.is_float() => text,
            Some(text) if self.terse && ty.is_string() => quote_literal(&text),
            Some(text) => format!("CAST({} AS {ty})", quote_literal(&text)),
        }
    }
}
