//! Array constructors and subscripts.

use threescore_functions::{Coercion, array_slice, array_subscript, make_array};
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
        if self.take_as_alias(&value, last) {
            return Ok(value);
        }
        match last {
            AccessExpr::Dot(ast::Expr::Identifier(name)) => self.bind_field(value, name),
            AccessExpr::Dot(_) => {
                bail!(FeatureNotSupported, "row expansion via \"*\" is not supported here")
            }
            AccessExpr::Subscript(subscript) => {
                let ty = self.ty(&value);
                if ty != SqlType::Jsonb && matches!(before.last(), Some(AccessExpr::Subscript(_))) {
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
                let index = self.bind_operand(index)?;
                let index_type = self.ty(&index.expr);
                if !(index_type.is_integer()
                    || index_type.is_string()
                    || index_type == SqlType::Unknown)
                {
                    bail!(
                        DatatypeMismatch,
                        "subscript type {} is not supported",
                        type_name(&index_type)
                    );
                }
                let step = Operand::new(self.explicit_cast(index.expr, &SqlType::Text)?);
                self.scalar_call("jsonb_extract_path", vec![value, step])
            }
            (Subscript::Slice { .. }, SqlType::Jsonb) => {
                bail!(DatatypeMismatch, "jsonb subscript does not support slices")
            }
            // A name is an array of "char", counted from 0.
            (Subscript::Index { index }, SqlType::Name) => {
                let one = || Operand::new(Expr::Constant(Value::Int(1), SqlType::Int4));
                let index = self.bind_index(index)?;
                let place = Operand::new(self.operator("+", vec![index, one()])?);
                let letter = self.scalar_call("substr", vec![value, place, one()])?;
                self.convert(letter, &SqlType::CatalogChar)
            }
            _ if ty.element().is_none() => bail!(
                DatatypeMismatch,
                "cannot subscript type {} because it does not support subscripting",
                type_name(ty)
            ),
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

    fn bind_index(&mut self, index: &ast::Expr) -> Result<Operand> {
        let Operand { expr, span } = self.bind_operand(index)?;
        let at = self.at(span);
        match self.try_cast(expr, &SqlType::Int4, Coercion::Assignment).map_err(&at)? {
            Some(expr) => Ok(Operand { expr, span }),
            None => Err(at(sql_error!(DatatypeMismatch, "array subscript must have type integer"))),
        }
    }
}

pub(super) fn multidimensional() -> SqlError {
    sql_error!(FeatureNotSupported, "multidimensional arrays are not supported")
}
