//! Scalar expressions.
//!
//! An aggregate, window or set-returning call does not stay in the expression. It joins a list in
//! its query's [`Level`](crate::binder::Level) and leaves a column behind, which the query later
//! makes an operator compute.

mod aggregate;
mod array;
mod column;
mod compare;
mod conditional;
mod frame;
mod function;
mod literal;
mod membership;
mod set_call;
mod subquery;
mod window;

use threescore_functions::resolve_operator;
use threescore_plan::{ColumnId, CompareOp, Expr};
use threescore_syntax::ast::{self, BinaryOperator, UnaryOperator};
use threescore_syntax::parse_expression;
use threescore_types::{Result, SqlError, SqlType, sql_error};

pub(crate) use aggregate::{Aggregates, GroupingCall};
pub(crate) use function::function_name;
pub(crate) use literal::element_type;
pub(crate) use set_call::SetCalls;
pub(crate) use window::Windows;

use crate::binder::{Binder, Clause};
use crate::coerce::Operand;
use crate::position::first_span;

/// Values that an expression reads more than once, to be computed once around it.
#[derive(Default)]
pub(crate) struct Lets(Vec<(ColumnId, Expr)>);

impl Lets {
    pub fn around(self, body: Expr) -> Expr {
        self.0.into_iter().rev().fold(body, |body, (column, value)| Expr::Let {
            column,
            value: Box::new(value),
            body: Box::new(body),
        })
    }
}

impl Binder<'_> {
    /// The result may still be of unknown type.
    pub(crate) fn bind_in(&mut self, clause: Clause, expr: &ast::Expr) -> Result<Expr> {
        self.in_clause(clause, |binder| binder.bind_expr(expr))
    }

    pub(crate) fn bind_condition(&mut self, clause: Clause, expr: &ast::Expr) -> Result<Expr> {
        self.in_clause(clause, |binder| binder.bind_boolean(expr, clause.keyword()))
    }

    /// Binds a DEFAULT or a CHECK that the catalog keeps as text, in the current scope.
    pub(crate) fn bind_stored(&mut self, sql: &str, clause: Clause) -> Result<Expr> {
        self.in_stored_text(Vec::new(), |binder| binder.bind_in(clause, &parse_expression(sql)?.0))
    }

    pub(crate) fn bind_expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let bound =
            self.descend(|binder| binder.dispatch(expr)).map_err(|error| match error.position {
                Some(_) => error,
                None => error.at(self.locate(expr)),
            })?;
        Ok(self.as_written_before(expr, bound))
    }

    pub(crate) fn bind_operand(&mut self, expr: &ast::Expr) -> Result<Operand> {
        Ok(Operand { expr: self.bind_expr(expr)?, span: first_span(expr) })
    }

    fn bind_boolean(&mut self, expr: &ast::Expr, what: &str) -> Result<Expr> {
        let operand = self.bind_operand(expr)?;
        self.require(operand, &SqlType::Bool, what)
    }

    fn dispatch(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr as Syntax;
        match expr {
            Syntax::Identifier(name) => self.bind_column(std::slice::from_ref(name)),
            Syntax::CompoundIdentifier(parts) => self.bind_column(parts),
            Syntax::QualifiedWildcard(name, _) => self.bind_whole_row(name),
            Syntax::CompoundFieldAccess { root, access_chain } => {
                self.bind_access(root, access_chain)
            }
            Syntax::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), span })
                if name.starts_with('@') =>
            {
                self.bind_variable(name, *span)
            }
            Syntax::Value(value) => self.bind_value(&value.value),
            Syntax::Convert { is_try, expr, data_type: Some(data_type), styles, .. } => {
                self.bind_convert(expr, data_type, styles.first(), *is_try)
            }
            Syntax::Nested(inner) | Syntax::Named { expr: inner, .. } => self.bind_expr(inner),
            Syntax::Cast { expr, data_type, format: None, .. } => self.bind_cast(expr, data_type),
            Syntax::Collate { expr, collation } => self.bind_collate(expr, collation),
            Syntax::UnaryOp { op, expr } => self.bind_prefix(op, expr),
            Syntax::BinaryOp { left, op: BinaryOperator::Custom(symbol), right } => {
                self.bind_operator(symbol, left, right)
            }
            Syntax::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                self.bind_connective(op, expr)
            }
            Syntax::IsNull(operand) => self.bind_null_test(operand, false),
            Syntax::IsNotNull(operand) => self.bind_null_test(operand, true),
            Syntax::IsTrue(operand) => self.bind_truth_test(operand, Some(true), "IS TRUE"),
            Syntax::IsNotTrue(operand) => self.bind_truth_test(operand, Some(true), "IS NOT TRUE"),
            Syntax::IsFalse(operand) => self.bind_truth_test(operand, Some(false), "IS FALSE"),
            Syntax::IsNotFalse(operand) => {
                self.bind_truth_test(operand, Some(false), "IS NOT FALSE")
            }
            Syntax::IsUnknown(operand) => self.bind_truth_test(operand, None, "IS UNKNOWN"),
            Syntax::IsNotUnknown(operand) => self.bind_truth_test(operand, None, "IS NOT UNKNOWN"),
            Syntax::IsDistinctFrom(left, right) => {
                self.bind_comparison(CompareOp::Distinct, left, right)
            }
            Syntax::IsNotDistinctFrom(left, right) => {
                self.bind_comparison(CompareOp::NotDistinct, left, right)
            }
            Syntax::Between { expr, negated, low, high } => {
                self.bind_between(expr, *negated, low, high)
            }
            Syntax::In { expr, target, negated, .. } => {
                self.bind_membership(expr, target, *negated)
            }
            Syntax::AnyOp { left, compare_op: BinaryOperator::Custom(symbol), right, .. } => {
                self.bind_quantified(left, symbol, right, false)
            }
            Syntax::AllOp { left, compare_op: BinaryOperator::Custom(symbol), right } => {
                self.bind_quantified(left, symbol, right, true)
            }
            Syntax::Case { operand, conditions, else_result, .. } => {
                self.bind_case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Syntax::Function(function) => self.bind_function(function),
            Syntax::Subquery(query) => self.bind_scalar_subquery(query),
            Syntax::Exists { subquery, negated: false } => self.bind_exists(subquery),
            Syntax::Array(array) => self.bind_array(&array.elem, None),
            Syntax::Tuple(fields) => self.bind_row(fields),
            Syntax::Prefixed { prefix, .. } => Err(misplaced(&prefix.value)),
            Syntax::GroupingSets(_) => Err(misplaced("SETS")),
            _ => Err(SqlError::unsupported("this kind of expression")),
        }
    }

    /// A whole chain of AND or of OR.
    fn bind_connective(&mut self, connective: &BinaryOperator, chain: &ast::Expr) -> Result<Expr> {
        let is_and = *connective == BinaryOperator::And;
        let (mut pending, mut operands) = (vec![chain], Vec::new());
        while let Some(next) = pending.pop() {
            match next {
                ast::Expr::BinaryOp { left, op, right } if op == connective => {
                    pending.extend([&**right, &**left]);
                }
                _ => operands.push(self.bind_boolean(next, if is_and { "AND" } else { "OR" })?),
            }
        }
        Ok(if is_and { Expr::And(operands) } else { Expr::Or(operands) })
    }

    fn bind_prefix(&mut self, op: &UnaryOperator, operand: &ast::Expr) -> Result<Expr> {
        if *op == UnaryOperator::Not {
            return Ok(self.bind_boolean(operand, "NOT")?.negate());
        }
        let operand = self.bind_operand(operand)?;
        self.operator(&op.to_string(), vec![operand])
    }

    fn bind_operator(&mut self, symbol: &str, left: &ast::Expr, right: &ast::Expr) -> Result<Expr> {
        if let Some(op) = compare::comparison_of(symbol) {
            return self.bind_comparison(op, left, right);
        }
        let bind = if symbol == "||" { Self::bind_without_padding } else { Self::bind_operand };
        let operands = vec![bind(self, left)?, bind(self, right)?];
        self.operator(symbol, operands)
    }

    /// Applies a prefix or infix operator that is not a comparison.
    pub(crate) fn operator(&mut self, symbol: &str, operands: Vec<Operand>) -> Result<Expr> {
        let error = match resolve_operator(symbol, &self.arguments(&operands)) {
            Ok(function) => return self.call_written(function, operands),
            Err(error) => error,
        };
        let position = operands.last().and_then(|last| self.locate_operator(symbol, last.span));
        self.tsql_operator(symbol, operands)?.ok_or_else(|| error.at(position))
    }

    fn bind_truth_test(
        &mut self,
        operand: &ast::Expr,
        value: Option<bool>,
        what: &str,
    ) -> Result<Expr> {
        let operand = self.bind_boolean(operand, what)?;
        let test = match value {
            Some(value) => Expr::compare(CompareOp::NotDistinct, operand, Expr::boolean(value)),
            None => operand.is_null(),
        };
        Ok(if what.starts_with("IS NOT") { test.negate() } else { test })
    }

    /// Returns an expression that reads `value` and may be copied freely.
    pub(crate) fn share(&mut self, value: Expr, lets: &mut Lets) -> Expr {
        if is_cheap(&value) {
            return value;
        }
        let repeatable = !value.has_subquery() && !value.is_volatile();
        let known = self.let_columns.get(&value).filter(|_| repeatable).copied();
        let column = known.unwrap_or_else(|| self.columns.add("value", self.ty(&value)));
        if repeatable && known.is_none() {
            self.let_columns.insert(value.clone(), column);
        }
        if !lets.0.iter().any(|(shared, _)| *shared == column) {
            lets.0.push((column, value));
        }
        Expr::Column(column)
    }

    pub(crate) fn share_operand(&mut self, operand: Operand, lets: &mut Lets) -> Operand {
        Operand { expr: self.share(operand.expr, lets), span: operand.span }
    }
}

fn is_cheap(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_) | Expr::Constant(..) => true,
        Expr::Call(function, arguments) => {
            function.preserves_values() && matches!(arguments.as_slice(), [Expr::Column(_)])
        }
        _ => false,
    }
}

fn misplaced(word: &str) -> SqlError {
    sql_error!(SyntaxError, "syntax error at or near \"{word}\"")
}

pub(crate) fn without_parentheses(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
