//! Comparisons of values and of rows, BETWEEN, and IS NULL.
//!
//! Both sides are brought to one Arrow type. Where that would mean casting a column to suit a
//! constant, and the constant has an exact equal in the column's type, the constant is converted
//! instead: the scan can then filter on stored values and skip by their minimum and maximum.

use threescore_functions::{Coercion, cast, comparison_key, comparison_type};
use threescore_plan::{CompareOp, Expr};
use threescore_syntax::ast;
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use super::literal::own_numeric_type;
use super::{Lets, without_parentheses};
use crate::binder::Binder;
use crate::coerce::{Operand, type_name};
use crate::position::first_span;

pub(super) fn comparison_of(symbol: &str) -> Option<CompareOp> {
    use CompareOp::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    [Eq, NotEq, Lt, LtEq, Gt, GtEq].into_iter().find(|op| op.symbol() == symbol)
}

impl Binder<'_> {
    pub(super) fn bind_comparison(
        &mut self,
        op: CompareOp,
        left: &ast::Expr,
        right: &ast::Expr,
    ) -> Result<Expr> {
        let mut lets = Lets::default();
        let (left, right) = match (without_parentheses(left), without_parentheses(right)) {
            (ast::Expr::Tuple(left), ast::Expr::Tuple(right)) => {
                (self.bind_fields(left)?, self.bind_fields(right)?)
            }
            (ast::Expr::Tuple(left), ast::Expr::Subquery(query)) => {
                (self.bind_fields(left)?, self.bind_row_subquery(query, &mut lets)?)
            }
            _ => (vec![self.bind_without_padding(left)?], vec![self.bind_without_padding(right)?]),
        };
        Ok(lets.around(self.compare_rows(op, left, right)?))
    }

    /// One operand, or the fields of a written row.
    pub(super) fn bind_side(&mut self, side: &ast::Expr) -> Result<Vec<Operand>> {
        match without_parentheses(side) {
            ast::Expr::Tuple(fields) => self.bind_fields(fields),
            _ => Ok(vec![self.bind_operand(side)?]),
        }
    }

    /// Compares field by field; an ordering is decided by the first pair that is not equal.
    pub(super) fn compare_rows(
        &mut self,
        op: CompareOp,
        left: Vec<Operand>,
        right: Vec<Operand>,
    ) -> Result<Expr> {
        if left.len() != right.len() {
            bail!(SyntaxError, "unequal number of entries in row expressions");
        }
        let pairs = left.into_iter().zip(right);
        let strict = match op {
            CompareOp::Lt | CompareOp::LtEq => CompareOp::Lt,
            CompareOp::Gt | CompareOp::GtEq => CompareOp::Gt,
            _ => {
                let tests = pairs.map(|(left, right)| self.compare(op, left, right));
                let tests = tests.collect::<Result<_>>()?;
                let all = matches!(op, CompareOp::Eq | CompareOp::NotDistinct);
                return Ok(if all { Expr::and(tests) } else { Expr::or(tests) });
            }
        };
        let mut pairs = pairs.rev();
        let Some((left, right)) = pairs.next() else {
            bail!(FeatureNotSupported, "cannot compare rows of zero length");
        };
        let mut result = self.compare(op, left, right)?;
        let mut lets = Lets::default();
        for (left, right) in pairs {
            let left = self.share_operand(left, &mut lets);
            let right = self.share_operand(right, &mut lets);
            let decided = self.compare(strict, left.clone(), right.clone())?;
            let tied = self.compare(CompareOp::Eq, left, right)?;
            result = Expr::Or(vec![decided, Expr::And(vec![tied, result])]);
        }
        Ok(lets.around(result))
    }

    pub(crate) fn compare(&mut self, op: CompareOp, left: Operand, right: Operand) -> Result<Expr> {
        let null_safe = matches!(op, CompareOp::Distinct | CompareOp::NotDistinct);
        let is_null = |side: &Operand| side.expr == Expr::null(SqlType::Unknown);
        if null_safe && (is_null(&left) || is_null(&right)) {
            let test = if is_null(&right) { left.expr.is_null() } else { right.expr.is_null() };
            return Ok(if op == CompareOp::Distinct { test.negate() } else { test });
        }
        let (left, right) =
            self.comparable(if null_safe { "=" } else { op.symbol() }, left, right)?;
        Ok(Expr::compare(op, left, right))
    }

    /// The two sides in a form that compares natively.
    pub(super) fn comparable(
        &mut self,
        symbol: &str,
        left: Operand,
        right: Operand,
    ) -> Result<(Expr, Expr)> {
        let left = self.convert_beside(left, &self.ty(&right.expr))?;
        let right = self.convert_beside(right, &self.ty(&left.expr))?;
        let (left_type, right_type) = (self.ty(&left.expr), self.ty(&right.expr));
        let missing = |binder: &Self| {
            no_operator(&left_type, symbol, &right_type)
                .at(binder.locate_operator(symbol, right.span))
        };
        let mut first = self.settle_beside(left.expr, &right_type).map_err(self.at(left.span))?;
        let mut second = self.settle_beside(right.expr, &left_type).map_err(self.at(right.span))?;
        let (first_type, second_type) = (self.ty(&first), self.ty(&second));
        let mut common = comparison_type(&first_type, &second_type).ok_or_else(|| missing(self))?;
        if let Some(value) = self.exactly_as(&second, &first_type, &common) {
            (second, common) = (Expr::Constant(value, first_type.clone()), first_type);
        } else if let Some(value) = self.exactly_as(&first, &second_type, &common) {
            (first, common) = (Expr::Constant(value, second_type.clone()), second_type);
        }
        if comparison_key(&common).map_err(|_| missing(self))?.is_some() {
            let (first, second) = (self.convert(first, &common)?, self.convert(second, &common)?);
            return Ok((self.key(first)?, self.key(second)?));
        }
        Ok((self.widen(first, &common)?, self.widen(second, &common)?))
    }

    /// Types an operand by the other side of its comparison.
    pub(super) fn settle_beside(&mut self, expr: Expr, other: &SqlType) -> Result<Expr> {
        match other {
            SqlType::Varchar(_) => self.settle(expr),
            _ => self.settle_like(expr, other),
        }
    }

    /// Converts, unless that would change neither the values nor how they are held.
    fn widen(&mut self, expr: Expr, to: &SqlType) -> Result<Expr> {
        if is_held_alike(&self.ty(&expr), to) { Ok(expr) } else { self.convert(expr, to) }
    }

    /// A constant as a value of `target`, if comparing there gives the answers that `common` would.
    pub(super) fn exactly_as(
        &self,
        constant: &Expr,
        target: &SqlType,
        common: &SqlType,
    ) -> Option<Value> {
        let Expr::Constant(value, ty) = constant else { return None };
        if ty == target || value.is_null() {
            return Some(value.clone());
        }
        let recast = |value: &Value, from: &SqlType, to: &SqlType| match from == to {
            true => Some(value.clone()),
            false => cast(from, to, Coercion::Explicit)?
                .call_values(std::slice::from_ref(value), self.environment.context())
                .ok(),
        };
        if is_held_alike(target, common) {
            return recast(value, ty, common);
        }
        let keeps_order = match (target, common) {
            (SqlType::Date, SqlType::Timestamp(_)) | (SqlType::Float4, SqlType::Float8) => true,
            (SqlType::Bit, _) => common.is_number(),
            _ => own_numeric_type(target).is_some() && own_numeric_type(common).is_some(),
        };
        let narrowed = recast(value, ty, target).filter(|_| keeps_order)?;
        (recast(&narrowed, target, common)? == recast(value, ty, common)?).then_some(narrowed)
    }

    pub(super) fn bind_between(
        &mut self,
        operand: &ast::Expr,
        negated: bool,
        low: &ast::Expr,
        high: &ast::Expr,
    ) -> Result<Expr> {
        let (symmetric, low) = match low {
            ast::Expr::Prefixed { prefix, value } if prefix.value == "SYMMETRIC" => {
                (true, &**value)
            }
            _ => (false, low),
        };
        let mut lets = Lets::default();
        let mut side = |syntax, repeated: bool| -> Result<Vec<Operand>> {
            let mut fields = self.bind_side(syntax)?;
            if repeated {
                fields =
                    fields.into_iter().map(|field| self.share_operand(field, &mut lets)).collect();
            }
            Ok(fields)
        };
        let (value, low, high) =
            (side(operand, true)?, side(low, symmetric)?, side(high, symmetric)?);
        let mut ranges = Vec::new();
        if symmetric {
            ranges.push((high.clone(), low.clone()));
        }
        ranges.push((low, high));
        let mut tests = Vec::new();
        for (low, high) in ranges {
            tests.push(Expr::And(vec![
                self.compare_rows(CompareOp::GtEq, value.clone(), low)?,
                self.compare_rows(CompareOp::LtEq, value.clone(), high)?,
            ]));
        }
        let test = Expr::or(tests);
        Ok(lets.around(if negated { test.negate() } else { test }))
    }

    /// A row is null when all its fields are, and not null when none is.
    pub(super) fn bind_null_test(&mut self, operand: &ast::Expr, negated: bool) -> Result<Expr> {
        let mut lets = Lets::default();
        let mut fields = self.bind_side(operand)?;
        if !matches!(without_parentheses(operand), ast::Expr::Tuple(_))
            && matches!(self.ty(&fields[0].expr), SqlType::Record(_))
        {
            let record = self.share(fields.remove(0).expr, &mut lets);
            let span = first_span(operand);
            let columns = self.fields_of(&record).into_iter();
            fields = columns.map(|column| Operand { expr: column.expr, span }).collect();
        }
        let test = |field: Operand| match negated {
            true => field.expr.is_null().negate(),
            false => field.expr.is_null(),
        };
        Ok(lets.around(Expr::and(fields.into_iter().map(test).collect())))
    }
}

/// Whether values of `from` already are, bit for bit, their equals in `to`.
fn is_held_alike(from: &SqlType, to: &SqlType) -> bool {
    from == to
        || (from.arrow() == to.arrow()
            && cast(from, to, Coercion::Explicit).is_some_and(|cast| cast.preserves_values()))
}

pub(super) fn no_operator(left: &SqlType, symbol: &str, right: &SqlType) -> SqlError {
    let (left, right) = (type_name(left), type_name(right));
    sql_error!(UndefinedFunction, "operator does not exist: {left} {symbol} {right}").hint(
        "No operator matches the given name and argument types. \
         You might need to add explicit type casts.",
    )
}
