//! Defaults, checks and the expressions of indexes.
//!
//! The catalog keeps them as they were written. Simple ones are shown as PostgreSQL would show
//! them: `Qty>0 and note<>''` as `((qty > 0) AND (note <> ''::text))`. Others are shown as kept.

use threescore_binder::bind_type;
use threescore_storage::{Column, Table};
use threescore_syntax::ast::{
    BinaryOperator, CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    UnaryOperator, Value,
};
use threescore_syntax::{identifier, parse_expression, rewrite_sequences};
use threescore_types::{Reg, SqlType, quote_identifier, quote_literal};

use crate::system::Scope;
use crate::system::model::types::written_type;

/// A column's default or generation expression.
pub fn default_expression(scope: &Scope, table: &Table, column: &Column) -> Option<String> {
    let text = column.default.as_ref().or(column.generated.as_ref())?;
    Some(write(scope, text, Writer { table: Some(table), pretty: false }, Some(&column.ty)))
}

/// Unless `pretty`, every operation is in parentheses.
pub fn expression(scope: &Scope, text: &str, table: Option<&Table>, pretty: bool) -> String {
    write(scope, text, Writer { table, pretty }, None)
}

fn write(scope: &Scope, text: &str, writer: Writer, ty: Option<&SqlType>) -> String {
    let on_path = |name: &str| {
        let id = scope.object_id(Reg::Class, name).ok()?;
        Some(quote_literal(&scope.object_name(Reg::Class, id)?))
    };
    let text = rewrite_sequences(text, on_path).unwrap_or_else(|_| text.to_owned());
    let Ok((tree, _)) = parse_expression(&text) else { return text };
    match writer.write(&tree, ty) {
        Some((written, binding)) => writer.operand((written, binding), Binding::Or),
        None if writer.pretty || is_whole(&tree) => text,
        None => format!("({text})"),
    }
}

fn is_whole(expr: &Expr) -> bool {
    matches!(expr, Expr::Nested(_) | Expr::Function(_) | Expr::Cast { .. } | Expr::Value(_))
}

/// How tightly written text holds together, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Not,
    Operator,
    Whole,
}

type Written = (String, Binding);

#[derive(Clone, Copy)]
struct Writer<'a> {
    table: Option<&'a Table>,
    pretty: bool,
}

impl Writer<'_> {
    /// `ty` is what a string would be read as. `None` if the expression is not a simple one.
    fn write(&self, expr: &Expr, ty: Option<&SqlType>) -> Option<Written> {
        let part = |expr, ty, least| Some(self.operand(self.write(expr, ty)?, least));
        let whole = |expr| part(expr, None, Binding::Whole);
        Some(match expr {
            Expr::Nested(inner) => self.write(inner, ty)?,
            Expr::Identifier(name) => (quote_identifier(&identifier(name)), Binding::Whole),
            Expr::Value(value) => (literal(&value.value, ty)?, Binding::Whole),
            Expr::Function(call) => (self.call(call)?, Binding::Whole),
            Expr::Cast { kind: CastKind::DoubleColon, expr, data_type, .. } => {
                let ty = bind_type(data_type).ok().filter(is_postgresql_type)?;
                let operand = whole(expr).filter(|text| !text.starts_with('-'))?;
                (format!("{operand}::{}", written_type(&ty)), Binding::Whole)
            }
            Expr::IsNull(operand) => (format!("{} IS NULL", whole(operand)?), Binding::Operator),
            Expr::IsNotNull(it) => (format!("{} IS NOT NULL", whole(it)?), Binding::Operator),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                (format!("NOT {}", part(expr, None, Binding::Operator)?), Binding::Not)
            }
            Expr::BinaryOp { op: BinaryOperator::And, .. } => self.chain(expr, Binding::And)?,
            Expr::BinaryOp { op: BinaryOperator::Or, .. } => self.chain(expr, Binding::Or)?,
            Expr::BinaryOp { left, op: BinaryOperator::Custom(symbol), right } => {
                let compares = ["=", "<>", "<", "<=", ">", ">="].contains(&symbol.as_str());
                let ty = self.column_type(left).filter(|_| compares);
                let right = part(right, ty, Binding::Whole)?;
                (format!("{} {symbol} {right}", whole(left)?), Binding::Operator)
            }
            _ => return None,
        })
    }

    fn operand(&self, (text, binding): Written, least: Binding) -> String {
        let least = if self.pretty { least } else { Binding::Whole };
        if binding < least { format!("({text})") } else { text }
    }

    fn chain(&self, expr: &Expr, binding: Binding) -> Option<Written> {
        let Expr::BinaryOp { op: connective, .. } = expr else { return None };
        let (mut pending, mut operands) = (vec![expr], Vec::new());
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::BinaryOp { left, op, right } if op == connective => {
                    pending.extend([&**right, &**left]);
                }
                _ => operands.push(self.operand(self.write(expr, None)?, binding)),
            }
        }
        Some((operands.join(&format!(" {connective} ")), binding))
    }

    fn call(&self, call: &Function) -> Option<String> {
        let [name] = &call.name.0[..] else { return None };
        let name = identifier(name.as_ident()?);
        let list = match &call.args {
            FunctionArguments::None => return Some(name.to_uppercase()),
            // A keyword's arguments have a syntax of their own.
            FunctionArguments::List(list) if quote_identifier(&name) == name => list,
            _ => return None,
        };
        let arguments = list.args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
                Some(self.operand(self.write(expr, None)?, Binding::Or))
            }
            _ => None,
        });
        Some(format!("{name}({})", arguments.collect::<Option<Vec<_>>>()?.join(", ")))
    }

    fn column_type(&self, expr: &Expr) -> Option<&SqlType> {
        let Expr::Identifier(name) = expr else { return None };
        Some(&self.table?.column_named(&identifier(name))?.ty)
    }
}

fn literal(value: &Value, ty: Option<&SqlType>) -> Option<String> {
    Some(match value {
        // A bit is described as a boolean, which takes no number.
        Value::Number(digits, _)
            if ty == Some(&SqlType::Bit) && ["0", "1"].contains(&&**digits) =>
        {
            (digits == "1").to_string()
        }
        Value::Number(digits, _) => digits.to_string(),
        Value::Boolean(truth) => truth.to_string(),
        Value::Null => "NULL".to_owned(),
        Value::SingleQuotedString(text) => {
            let quoted = format!("'{}'", text.replace('\'', "''"));
            match ty.map(SqlType::without_modifier).filter(is_postgresql_type) {
                Some(ty) => format!("{quoted}::{}", written_type(&ty)),
                None => quoted,
            }
        }
        _ => return None,
    })
}

/// Whether the type's PostgreSQL name says all there is to it.
fn is_postgresql_type(ty: &SqlType) -> bool {
    ty.plain() == ty
}
