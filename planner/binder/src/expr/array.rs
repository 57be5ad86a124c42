//! Array constructors and subscripts.

use threescore_functions::{
    Coercion, array_assign, array_slice, array_subscript, jsonb_assign, make_array,
};
use threescore_plan::Expr;
use threescore_syntax::ast::{self, AccessExpr, Subscript};
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use crate::binder::Binder;
use crate::coerce::{Operand, type_name};

impl Binder<'_> {
    /// `ARRAY[...]`. Under a cast, each element is cast to `target`.
    pub(super) fn bind_array(
        &mut self,
        elements: &[ast::Expr],
        target: Option<&SqlType>,
    ) -> Result<Expr> {
        let mut operands = Vec::with_capacity(elements.len());
        for element in elements {
            let Operand { mut expr, span } = self.bind_operand(element)?;
            if self.ty(&expr).element().is_some() {
                return Err(multidimensional());
            }
            if let Some(target) = target {
                expr = self.explicit_cast(expr, target).map_err(self.at(span))?;
            }
            operands.push(Operand { expr, span });
        }
        if operands.is_empty() {
            let Some(target) = target else {
                return Err(sql_error!(
                    IndeterminateDatatype,
                    "cannot determine type of empty array"
                )
                .hint("Explicitly cast to the desired type, for example ARRAY[]::integer[]."));
            };
            return Ok(Expr::Constant(Value::List(Vec::new()), SqlType::array_of(target.clone())));
        }
        let (elements, ty) = self.unify(operands, "ARRAY")?;
        let constant = |element: &Expr| match element {
            Expr::Constant(value, _) => Some(value.clone()),
            _ => None,
        };
        Ok(match elements.iter().map(constant).collect() {
            Some(values) => Expr::Constant(Value::List(values), SqlType::array_of(ty)),
            None => Expr::Call(make_array(&ty, elements.len()), elements),
        })
    }

    /// A value with subscripts and field names after it.
    pub(super) fn bind_access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Expr> {
        let Some((last, before)) = chain.split_last() else { return self.bind_expr(root) };
        let value = self.descend(|binder| binder.bind_access(root, before))?;
        // In `a[1][2]` the second pair of brackets is no alias.
        let is_repeated = matches!(before.last(), Some(AccessExpr::Subscript(_)));
        if !(is_repeated && is_number(last)) && self.take_as_alias(&value, last) {
            return Ok(value);
        }
        match last {
            AccessExpr::Dot(ast::Expr::Identifier(name)) => self.bind_field(value, name),
            AccessExpr::Dot(_) => {
                bail!(FeatureNotSupported, "row expansion via \"*\" is not supported here")
            }
            AccessExpr::Subscript(subscript) => {
                let ty = self.ty(&value);
                if ty != SqlType::Jsonb && is_repeated {
                    return Err(multidimensional());
                }
                self.bind_subscript(value, &ty, subscript)
            }
        }
    }

    fn bind_subscript(&mut self, value: Expr, ty: &SqlType, subscript: &Subscript) -> Result<Expr> {
        let value = Operand::new(value);
        match (subscript, ty) {
            (Subscript::Index { index }, SqlType::Jsonb) => {
                let step = Operand::new(self.bind_json_step(index)?.0);
                self.scalar_call("jsonb_extract_path", vec![value, step])
            }
            (Subscript::Slice { .. }, SqlType::Jsonb) => Err(no_json_slices()),
            // A name is an array of "char", counted from 0.
            (Subscript::Index { index }, SqlType::Name) => {
                let one = || Operand::new(Expr::Constant(Value::Int(1), SqlType::Int4));
                let index = self.bind_index(index)?;
                let place = Operand::new(self.operator("+", vec![index, one()])?);
                let letter = self.scalar_call("substr", vec![value, place, one()])?;
                self.convert(letter, &SqlType::CatalogChar)
            }
            _ if ty.element().is_none() => Err(no_subscripts(ty)),
            (Subscript::Index { index }, _) => {
                let index = self.bind_index(index)?;
                self.call(array_subscript(ty), vec![value, index])
            }
            (Subscript::Slice { lower_bound, upper_bound, .. }, _) => {
                let mut operands = vec![value];
                for (bound, omitted) in [(lower_bound, i32::MIN), (upper_bound, i32::MAX)] {
                    operands.push(match bound {
                        Some(bound) => self.bind_index(bound)?,
                        None => {
                            Operand::new(Expr::Constant(Value::Int(omitted.into()), SqlType::Int4))
                        }
                    });
                }
                self.call(array_slice(ty), operands)
            }
        }
    }

    /// `whole`, with `value` in the place that the subscripts name.
    pub(crate) fn bind_replacement(
        &mut self,
        whole: Expr,
        subscripts: &[Subscript],
        value: Expr,
    ) -> Result<Expr> {
        match (self.ty(&whole), subscripts) {
            (SqlType::Jsonb, _) => {
                let (mut steps, mut empty) = (Vec::new(), None);
                for subscript in subscripts {
                    let Subscript::Index { index } = subscript else {
                        return Err(no_json_slices());
                    };
                    let (step, is_position) = self.bind_json_step(index)?;
                    let container = Value::Text(if is_position { "[]" } else { "{}" }.to_owned());
                    empty.get_or_insert(Expr::Constant(container, SqlType::Jsonb));
                    steps.push(step);
                }
                let whole = Expr::Coalesce([whole].into_iter().chain(empty).collect());
                let path = Expr::Call(make_array(&SqlType::Text, steps.len()), steps);
                Ok(Expr::Call(jsonb_assign(), vec![whole, path, value]))
            }
            (SqlType::Array(element), [Subscript::Index { index }]) => {
                let operands =
                    vec![Operand::new(whole), self.bind_index(index)?, Operand::new(value)];
                self.call(array_assign(&element), operands)
            }
            (SqlType::Array(_), [_]) => Err(SqlError::unsupported("assigning to a slice")),
            (SqlType::Array(_), _) => Err(multidimensional()),
            (other, _) => Err(no_subscripts(&other)),
        }
    }

    /// A subscript of jsonb as text, and whether it was a number.
    fn bind_json_step(&mut self, index: &ast::Expr) -> Result<(Expr, bool)> {
        let index = self.bind_expr(index)?;
        let ty = self.ty(&index);
        if !(ty.is_integer() || ty.is_string() || ty == SqlType::Unknown) {
            bail!(DatatypeMismatch, "subscript type {} is not supported", type_name(&ty));
        }
        Ok((self.explicit_cast(index, &SqlType::Text)?, ty.is_integer()))
    }

    fn bind_index(&mut self, index: &ast::Expr) -> Result<Operand> {
        let Operand { expr, span } = self.bind_operand(index)?;
        let at = self.at(span);
        match self.try_cast(expr, &SqlType::Int4, Coercion::Assignment).map_err(&at)? {
            Some(expr) => Ok(Operand { expr, span }),
            None => Err(at(sql_error!(DatatypeMismatch, "array subscript must have type integer"))),
        }
    }
}

fn is_number(access: &AccessExpr) -> bool {
    matches!(access, AccessExpr::Subscript(Subscript::Index { index: ast::Expr::Named { expr, .. } })
        if matches!(**expr, ast::Expr::Value(_)))
}

fn no_json_slices() -> SqlError {
    sql_error!(DatatypeMismatch, "jsonb subscript does not support slices")
}

fn no_subscripts(ty: &SqlType) -> SqlError {
    let ty = type_name(ty);
    sql_error!(
        DatatypeMismatch,
        "cannot subscript type {ty} because it does not support subscripting"
    )
}

pub(super) fn multidimensional() -> SqlError {
    sql_error!(FeatureNotSupported, "multidimensional arrays are not supported")
}
