//! Literals, parameters and written casts.

use std::sync::Arc;

use threescore_functions::{Coercion, ScalarFunction, can_cast};
use threescore_plan::Expr;
use threescore_syntax::ast;
use threescore_types::datetime::{IntervalQualifier, parse_qualified_interval};
use threescore_types::{Interval, RecordField, Result, SqlError, SqlType, Value, bail, decimal};

use super::without_parentheses;
use crate::binder::Binder;
use crate::coerce::{Operand, cannot_cast, type_name};
use crate::names::{NamedRelation, QualifiedName, name_parts};
use crate::position::name_span;
use crate::tsql::is_tsql_type;
use crate::type_names::{bind_type, interval_qualifier};

impl Binder<'_> {
    pub(super) fn bind_value(&mut self, value: &ast::Value) -> Result<Expr> {
        match value {
            ast::Value::Null => Ok(Expr::null(SqlType::Unknown)),
            ast::Value::Boolean(value) => Ok(Expr::boolean(*value)),
            ast::Value::SingleQuotedString(text) | ast::Value::NationalStringLiteral(text) => {
                Ok(Expr::Constant(Value::Text(text.clone()), SqlType::Unknown))
            }
            ast::Value::Number(digits, _) => number(digits),
            ast::Value::Placeholder(name) => match name.strip_prefix('$').map(str::parse) {
                Some(Ok(number)) => self.parameter(number),
                _ => Err(super::misplaced(name)),
            },
            _ => Err(SqlError::unsupported("type bit")),
        }
    }

    /// `$number`: its value when executing, and a column that stands for it when describing.
    pub(crate) fn parameter(&mut self, number: usize) -> Result<Expr> {
        let (ty, value) = self.parameters.get(number)?;
        if let Some(value) = value {
            return Ok(Expr::Constant(value, ty));
        }
        if let Some(id) = self.parameter_columns.get(&number)
            && *self.columns.ty(*id) == ty
        {
            return Ok(Expr::Column(*id));
        }
        let id = self.columns.add(format!("${number}"), ty);
        self.parameter_columns.insert(number, id);
        self.parameter_numbers.insert(id, number);
        Ok(Expr::Column(id))
    }

    pub(crate) fn bind_type(&self, data_type: &ast::DataType) -> Result<SqlType> {
        let (bound, element) = (bind_type(data_type), element_type(data_type));
        let (Err(error), ast::DataType::Custom(name, _)) = (&bound, element) else { return bound };
        match self.row_type(name)? {
            Some(row) if element == data_type => Ok(row),
            Some(row) => Ok(SqlType::array_of(row)),
            None => Err(error.clone().at(self.position(name_span(name)))),
        }
    }

    /// The name of a table or view is also the type of its rows.
    fn row_type(&self, name: &ast::ObjectName) -> Result<Option<SqlType>> {
        let found = self.find_named_relation(&QualifiedName::new(name, self.environment)?)?;
        let columns = match &found {
            Some(NamedRelation::Table(table)) => &table.columns,
            Some(NamedRelation::View(view)) => &view.columns,
            _ => return Ok(None),
        };
        let fields =
            columns.iter().map(|it| RecordField { name: it.name.clone(), ty: it.ty.clone() });
        Ok(Some(SqlType::Record(fields.collect())))
    }

    pub(super) fn bind_cast(
        &mut self,
        operand: &ast::Expr,
        target: &ast::DataType,
    ) -> Result<Expr> {
        if let Some(qualifier) = interval_qualifier(target) {
            return self.bind_interval_cast(operand, qualifier);
        }
        let to = self.bind_type(target)?;
        let operand = match (without_parentheses(operand), &to) {
            (ast::Expr::Array(array), SqlType::Array(element)) => {
                self.bind_array(&array.elem, Some(element))?
            }
            _ => self.bind_expr(operand)?,
        };
        let collation = self.ty(&operand).collation();
        // To a type of its own, T-SQL also has casts that PostgreSQL lacks.
        let is_tsql =
            is_tsql_type(target) && !can_cast(&self.ty(&operand), &to, Coercion::Explicit);
        let result =
            if is_tsql { self.tsql_cast(operand, &to) } else { self.explicit_cast(operand, &to) }?;
        self.inherit(result, collation)
    }

    pub(crate) fn explicit_cast(&mut self, mut operand: Expr, to: &SqlType) -> Result<Expr> {
        let mut to = to.clone();
        // Plain `numeric` keeps a value's own scale, which is known for these.
        if to == SqlType::Numeric(None) {
            operand = self.settle_like(operand, &to)?;
            to = own_numeric_type(&self.ty(&operand)).unwrap_or(to);
        }
        let from = self.ty(&operand);
        if matches!((&from, &to), (SqlType::Record(_), SqlType::Record(fields)) if fields.is_empty())
        {
            return Ok(operand);
        }
        self.try_cast(operand, &to, Coercion::Explicit)?.ok_or_else(|| cannot_cast(&from, &to))
    }

    /// The fields decide what a bare number in a literal means, and what any interval keeps.
    fn bind_interval_cast(
        &mut self,
        operand: &ast::Expr,
        qualifier: IntervalQualifier,
    ) -> Result<Expr> {
        let operand = self.bind_expr(operand)?;
        if let Expr::Constant(Value::Text(text), SqlType::Unknown) = &operand {
            let interval = parse_qualified_interval(text, qualifier)?;
            return Ok(Expr::Constant(Value::Interval(interval), SqlType::Interval));
        }
        let IntervalQualifier { trailing, precision, .. } = qualifier;
        let name = format!("interval_to_{trailing:?}_{}", precision.unwrap_or(6)).to_lowercase();
        let truncate =
            ScalarFunction::new(name, vec![SqlType::Interval], SqlType::Interval, move |call| {
                call.map1(|interval: Interval| Ok(qualifier.truncate(interval)))
            });
        let interval = self.explicit_cast(operand, &SqlType::Interval)?;
        self.call(Arc::new(truncate), vec![Operand::new(interval)])
    }

    pub(super) fn bind_collate(
        &mut self,
        operand: &ast::Expr,
        collation: &ast::ObjectName,
    ) -> Result<Expr> {
        let operand = self.bind_expr(operand)?;
        let ty = self.ty(&operand);
        if ty != SqlType::Unknown && !ty.element().unwrap_or(&ty).is_string() {
            bail!(DatatypeMismatch, "collations are not supported by type {}", type_name(&ty));
        }
        let name = name_parts(collation).pop().unwrap_or_default();
        let collated = self.collate(operand, &name);
        collated.map_err(|error| error.at(self.locate_before("collate", name_span(collation))))
    }
}

/// The narrowest of integer, bigint and numeric that holds it.
fn number(digits: &str) -> Result<Expr> {
    if let Ok(integer) = digits.parse::<i64>() {
        let ty = if i32::try_from(integer).is_ok() { SqlType::Int4 } else { SqlType::Int8 };
        return Ok(Expr::Constant(Value::Int(integer), ty));
    }
    let (value, ty) = decimal::literal(digits)?;
    Ok(Expr::Constant(value, ty))
}

/// The numeric type that holds every value of an exact type, at its own scale.
pub(super) fn own_numeric_type(ty: &SqlType) -> Option<SqlType> {
    match ty.plain() {
        SqlType::Int2 => Some(SqlType::numeric(5, 0)),
        SqlType::Int4 => Some(SqlType::numeric(10, 0)),
        SqlType::Int8 => Some(SqlType::numeric(19, 0)),
        SqlType::Numeric(_) => Some(ty.clone()),
        _ => None,
    }
}

pub(crate) fn element_type(data_type: &ast::DataType) -> &ast::DataType {
    match data_type {
        ast::DataType::Array(ast::ArrayElemTypeDef::SquareBracket(element, _)) => element,
        other => other,
    }
}
