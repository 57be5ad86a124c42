//! Casts that the binder inserts, and the typing of literals and parameters by their context.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use threescore_functions::{
    Argument, Coercion, ScalarFunction, Volatility, cast, common_type, comparison_key,
};
use threescore_plan::Expr;
use threescore_syntax::Span;
use threescore_types::{Reg, Result, SqlError, SqlType, Value, decimal, parse_text, sql_error};

use crate::binder::Binder;

/// A bound expression with the place where it was written.
#[derive(Debug, Clone)]
pub(crate) struct Operand {
    pub expr: Expr,
    pub span: Span,
}

impl Operand {
    /// One that the binder made up.
    pub fn new(expr: Expr) -> Self {
        Self { expr, span: Span::empty() }
    }
}

/// A type as messages name it: without its modifier.
pub(crate) fn type_name(ty: &SqlType) -> String {
    ty.without_modifier().to_string()
}

impl Binder<'_> {
    pub(crate) fn ty(&self, expr: &Expr) -> SqlType {
        expr.ty(&self.columns)
    }

    /// `None` when there is no such cast.
    pub(crate) fn try_cast(
        &mut self,
        expr: Expr,
        to: &SqlType,
        coercion: Coercion,
    ) -> Result<Option<Expr>> {
        let from = self.ty(&expr);
        if from == *to {
            return Ok(Some(expr));
        }
        if from == SqlType::Unknown {
            let typed = self.give_type(expr, to, coercion)?;
            return self.try_cast(typed, to, coercion);
        }
        let Some(function) = cast(&from, to, coercion) else { return Ok(None) };
        Ok(Some(self.fold(function, vec![expr], Volatility::Stable)))
    }

    /// Reads a literal as the type, or settles a parameter on it. A modifier may remain to apply.
    fn give_type(&mut self, expr: Expr, ty: &SqlType, coercion: Coercion) -> Result<Expr> {
        let text = match expr {
            Expr::Constant(Value::Text(text), _) => text,
            Expr::Column(id) if self.parameter_numbers.contains_key(&id) => {
                let number = self.parameter_numbers[&id];
                self.parameters.infer(number, ty.with_collation(None).without_modifier())?;
                return self.parameter(number);
            }
            Expr::Constant(..) => return Ok(Expr::null(ty.clone())),
            _ => return Err(SqlError::internal("an expression has no type")),
        };
        if *ty == SqlType::Reg(Reg::Class) {
            return Ok(Expr::Constant(self.relation_constant(&text)?, ty.clone()));
        }
        // An explicit cast cuts a string that input would refuse as too long.
        let cuts = coercion == Coercion::Explicit && ty.element().unwrap_or(ty).is_string();
        let ty = if cuts { ty.without_modifier() } else { ty.clone() };
        Ok(Expr::Constant(self.read_literal(text, &ty)?, ty))
    }

    /// A date or time depends on the session that reads it, so a view keeps its author's reading.
    fn read_literal(&mut self, text: String, ty: &SqlType) -> Result<Value> {
        use SqlType::{Date, Time, Timestamp, TimestampTz};
        let style = &self.environment.context().style;
        if !matches!(ty.element().unwrap_or(ty), Date | Time(_) | Timestamp(_) | TimestampTz(_)) {
            return parse_text(&text, ty, style);
        }
        match self.literals.entry((text, ty.clone())) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(unread) => {
                let value = parse_text(&unread.key().0, ty, style)?;
                Ok(unread.insert(value).clone())
            }
        }
    }

    /// Casts to a type that resolution has already chosen.
    pub(crate) fn convert(&mut self, expr: Expr, to: &SqlType) -> Result<Expr> {
        let from = self.ty(&expr);
        let implicit = from == SqlType::Unknown || cast(&from, to, Coercion::Implicit).is_some();
        let coercion = if implicit { Coercion::Implicit } else { Coercion::Explicit };
        self.try_cast(expr, to, coercion)?.ok_or_else(|| cannot_cast(&from, to))
    }

    pub(crate) fn convert_operand(&mut self, operand: Operand, to: &SqlType) -> Result<Expr> {
        self.convert(operand.expr, to).map_err(self.at(operand.span))
    }

    /// Casts a value that is stored into a column.
    pub(crate) fn assign(&mut self, expr: Expr, to: &SqlType, column: &str) -> Result<Expr> {
        let from = self.ty(&expr);
        self.try_cast(expr, to, Coercion::Assignment)?.ok_or_else(|| {
            let (to, from) = (type_name(to), type_name(&from));
            sql_error!(
                DatatypeMismatch,
                "column \"{column}\" is of type {to} but expression is of type {from}"
            )
            .hint("You will need to rewrite or cast the expression.")
        })
    }

    /// Casts the argument of a construct, such as WHERE or LIMIT, that needs one type.
    pub(crate) fn require(&mut self, operand: Operand, to: &SqlType, what: &str) -> Result<Expr> {
        let from = self.ty(&operand.expr);
        let at = self.at(operand.span);
        self.try_cast(operand.expr, to, Coercion::Assignment).map_err(&at)?.ok_or_else(|| {
            let from = type_name(&from);
            at(sql_error!(
                DatatypeMismatch,
                "argument of {what} must be type {to}, not type {from}"
            ))
        })
    }

    /// Makes text of what has no type yet.
    pub(crate) fn settle(&mut self, expr: Expr) -> Result<Expr> {
        self.settle_like(expr, &SqlType::Unknown)
    }

    /// Gives what has no type yet the type of a neighbour, but not its length or scale.
    pub(crate) fn settle_like(&mut self, expr: Expr, neighbour: &SqlType) -> Result<Expr> {
        match (&expr, neighbour) {
            _ if self.ty(&expr) != SqlType::Unknown => Ok(expr),
            (_, SqlType::Unknown) => self.convert(expr, &self.text_type()),
            (Expr::Constant(Value::Null, _), _) => Ok(Expr::null(neighbour.clone())),
            (Expr::Constant(Value::Text(text), _), SqlType::Numeric(_)) => {
                match decimal::literal(text.trim()) {
                    Ok((value, ty @ SqlType::Numeric(_))) => Ok(Expr::Constant(value, ty)),
                    _ => self.convert(expr, &SqlType::Numeric(None)),
                }
            }
            _ => self.convert(expr, &neighbour.without_modifier()),
        }
    }

    /// Casts the branches of a CASE, a UNION and the like to their common type.
    pub(crate) fn unify(
        &mut self,
        operands: Vec<Operand>,
        what: &str,
    ) -> Result<(Vec<Expr>, SqlType)> {
        let known = self.common_type(&operands, what)?;
        let mut settled = Vec::with_capacity(operands.len());
        for Operand { expr, span } in operands {
            settled.push(Operand {
                expr: self.settle_like(expr, &known).map_err(self.at(span))?,
                span,
            });
        }
        let ty = self.common_type(&settled, what)?;
        let exprs = settled.into_iter().map(|operand| self.convert_operand(operand, &ty));
        Ok((exprs.collect::<Result<_>>()?, ty))
    }

    /// Of the operands that have a type; text if none has.
    fn common_type(&self, operands: &[Operand], what: &str) -> Result<SqlType> {
        let mut common: Option<SqlType> = None;
        for operand in operands {
            let ty = self.ty(&operand.expr);
            common = match common {
                _ if ty == SqlType::Unknown => continue,
                Some(so_far) if so_far != ty => {
                    Some(common_type(&[so_far.clone(), ty.clone()]).ok_or_else(|| {
                        let (first, second) = (type_name(&so_far), type_name(&ty));
                        sql_error!(
                            DatatypeMismatch,
                            "{what} types {first} and {second} cannot be matched"
                        )
                        .at(self.position(operand.span))
                    })?)
                }
                _ => Some(ty),
            };
        }
        Ok(common.unwrap_or_else(|| self.text_type()))
    }

    /// The form of a value in which Arrow's equality and order are SQL's.
    pub(crate) fn key(&mut self, expr: Expr) -> Result<Expr> {
        let expr = self.settle(expr)?;
        match comparison_key(&self.ty(&expr))? {
            Some(function) => self.call(function, vec![Operand::new(expr)]),
            None => Ok(expr),
        }
    }

    pub(crate) fn arguments(&self, operands: &[Operand]) -> Vec<Argument> {
        let describe = |operand: &Operand| Argument {
            ty: self.ty(&operand.expr),
            constant: match &operand.expr {
                Expr::Constant(value, _) => Some(value.clone()),
                _ => None,
            },
        };
        operands.iter().map(describe).collect()
    }

    pub(crate) fn convert_all(
        &mut self,
        operands: Vec<Operand>,
        types: &[SqlType],
    ) -> Result<Vec<Expr>> {
        operands
            .into_iter()
            .zip(types)
            .map(|(operand, ty)| self.convert_operand(operand, ty))
            .collect()
    }

    /// Calls a resolved function, casting the operands to what it takes.
    pub(crate) fn call(
        &mut self,
        function: Arc<ScalarFunction>,
        operands: Vec<Operand>,
    ) -> Result<Expr> {
        let arguments = self.convert_all(operands, &function.arguments)?;
        Ok(self.fold(function, arguments, Volatility::Immutable))
    }

    /// A call on constants becomes a constant. If it fails it stays a call, as it may never run.
    pub(crate) fn fold(
        &self,
        function: Arc<ScalarFunction>,
        arguments: Vec<Expr>,
        up_to: Volatility,
    ) -> Expr {
        let constant = |argument: &Expr| match argument {
            Expr::Constant(value, _) => Some(value.clone()),
            _ => None,
        };
        if function.volatility <= up_to
            && let Some(values) = arguments.iter().map(constant).collect::<Option<Vec<_>>>()
            && let Ok(value) = function.call_values(&values, self.environment.context())
        {
            return Expr::Constant(value, function.returns.clone());
        }
        Expr::Call(function, arguments)
    }

    /// The value of an expression made only of constants and calls.
    pub(crate) fn evaluate(&self, expr: &Expr) -> Result<Option<Value>> {
        match expr {
            Expr::Constant(value, _) => Ok(Some(value.clone())),
            Expr::Call(function, arguments) => {
                let values = arguments.iter().map(|argument| self.evaluate(argument));
                let Some(values) = values.collect::<Result<Option<Vec<_>>>>()? else {
                    return Ok(None);
                };
                function.call_values(&values, self.environment.context()).map(Some)
            }
            _ => Ok(None),
        }
    }
}

pub(crate) fn cannot_cast(from: &SqlType, to: &SqlType) -> SqlError {
    sql_error!(CannotCoerce, "cannot cast type {} to {}", type_name(from), type_name(to))
}
