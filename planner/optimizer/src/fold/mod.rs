//! Constant folding, and the normal forms that later passes and the scans recognize.
//!
//! A call that fails while being folded is left as it is. It raises its error later if a row
//! reaches it, and never if none does: `CASE WHEN x > 0 THEN x ELSE 1 / 0 END` is a valid query.

mod compare;
mod logic;

use threescore_functions::{Context, Volatility};
use threescore_plan::{Columns, Expr, Join, Node, Plan};
use threescore_types::{SqlType, Value};

use crate::construct::bind_let;

pub fn fold_plan(plan: &mut Plan, columns: &Columns, context: &Context) {
    Folder { columns, context }.fold_plan(plan);
}

#[derive(Clone, Copy)]
pub struct Folder<'a> {
    pub columns: &'a Columns,
    pub context: &'a Context,
}

impl Folder<'_> {
    fn fold_plan(self, plan: &mut Plan) {
        plan.inputs_mut().into_iter().for_each(|input| self.fold_plan(input));
        plan.exprs_mut().into_iter().for_each(|expr| self.fold(expr));
        if let Node::Filter { predicates, .. } | Node::Join(Join { conditions: predicates, .. }) =
            &mut *plan.node
        {
            *predicates = Expr::And(std::mem::take(predicates)).conjuncts();
        }
    }

    pub fn fold(self, expr: &mut Expr) {
        if matches!(expr, Expr::Column(_) | Expr::Constant(..)) {
            return;
        }
        expr.for_each_child_mut(|child| self.fold(child));
        *expr = match expr.take() {
            call @ Expr::Call(..) => self.call(&call).unwrap_or(call),
            Expr::Compare(op, left, right) => self.compare(op, *left, *right),
            Expr::InList(operand, values) => self.in_list(*operand, values),
            Expr::And(operands) => logic::and(operands),
            Expr::Or(operands) => logic::or(operands),
            Expr::Not(operand) => logic::not(*operand),
            Expr::IsNull(operand) => match constant(&operand) {
                Some(value) => Expr::boolean(value.is_null()),
                None => Expr::IsNull(operand),
            },
            Expr::Case(branches, otherwise) => case(branches, *otherwise),
            Expr::Coalesce(operands) => coalesce(operands),
            Expr::Let { column, value, mut body }
                if matches!(*value, Expr::Column(_) | Expr::Constant(..)) =>
            {
                bind_let(&mut body, column, &value);
                self.fold(&mut body);
                *body
            }
            Expr::Subquery(mut subquery) => {
                self.fold_plan(&mut subquery.plan);
                Expr::Subquery(subquery)
            }
            other => other,
        };
    }

    fn call(self, call: &Expr) -> Option<Expr> {
        let Expr::Call(function, arguments) = call else { return None };
        if function.strict && arguments.iter().any(is_null) {
            return Some(Expr::null(function.returns.clone()));
        }
        if function.volatility == Volatility::Volatile {
            return None;
        }
        let values: Vec<Value> =
            arguments.iter().map(|argument| constant(argument).cloned()).collect::<Option<_>>()?;
        let value = function.call_values(&values, self.context).ok()?;
        Some(Expr::Constant(value, function.returns.clone()))
    }
}

pub fn constant(expr: &Expr) -> Option<&Value> {
    match expr {
        Expr::Constant(value, _) => Some(value),
        _ => None,
    }
}

fn is_null(expr: &Expr) -> bool {
    constant(expr).is_some_and(Value::is_null)
}

fn unknown() -> Expr {
    Expr::null(SqlType::Bool)
}

fn case(branches: Vec<(Expr, Expr)>, mut otherwise: Expr) -> Expr {
    let mut open = Vec::with_capacity(branches.len());
    for (condition, result) in branches {
        match constant(&condition) {
            None => open.push((condition, result)),
            Some(Value::Bool(true)) => {
                otherwise = result;
                break;
            }
            Some(_) => {}
        }
    }
    if open.is_empty() { otherwise } else { Expr::Case(open, Box::new(otherwise)) }
}

fn coalesce(operands: Vec<Expr>) -> Expr {
    let last = operands.len() - 1;
    let mut open = Vec::with_capacity(operands.len());
    for (index, operand) in operands.into_iter().enumerate() {
        if is_null(&operand) && (index < last || !open.is_empty()) {
            continue;
        }
        let decides = constant(&operand).is_some();
        open.push(operand);
        if decides {
            break;
        }
    }
    if open.len() == 1 { open.remove(0) } else { Expr::Coalesce(open) }
}
