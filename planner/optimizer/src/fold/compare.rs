//! Comparisons, brought to the form `column op constant` so that scans can skip by min and max.
//!
//! The binder casts both sides to one type, which may leave the cast on the column. Where the cast
//! keeps values and their order, the constant goes the other way instead:
//! `day::timestamp < '2024-01-02 12:00'` becomes `day <= '2024-01-02'`.

use std::cmp::Ordering;
use std::sync::Arc;

use threescore_functions::{Coercion, ScalarFunction, cast};
use threescore_plan::{CompareOp, Expr};
use threescore_types::{SqlType, Value};

use super::{Folder, constant, is_null, unknown};

impl Folder<'_> {
    pub(super) fn compare(self, op: CompareOp, left: Expr, right: Expr) -> Expr {
        if constant(&left).is_some() && constant(&right).is_none() {
            return self.compare(op.flipped(), right, left);
        }
        if is_null(&left) || is_null(&right) {
            let other = if is_null(&right) { left } else { right };
            let mut test = match op {
                CompareOp::NotDistinct => other.is_null(),
                CompareOp::Distinct => other.is_null().negate(),
                _ => return unknown(),
            };
            self.fold(&mut test);
            return test;
        }
        let (left, right) = (without_relabeling(left), without_relabeling(right));
        match (&left, &right) {
            (Expr::Constant(Value::List(_), _), _) => {}
            (Expr::Constant(a, _), Expr::Constant(b, _)) => {
                return Expr::boolean(holds(op, a.compare(b)));
            }
            (_, Expr::Constant(value, _)) => {
                if let Some((function, operand)) = widening(&left)
                    && let Some((narrow, order)) = self.narrow(value, function)
                    && let Some(op) = adjusted(op, order)
                {
                    let narrow = Expr::Constant(narrow, function.arguments[0].clone());
                    return self.compare(op, operand.clone(), narrow);
                }
            }
            _ => {
                if let (Some((_, a)), Some((_, b))) = (widening(&left), widening(&right))
                    && a.ty(self.columns).arrow() == b.ty(self.columns).arrow()
                {
                    return self.compare(op, a.clone(), b.clone());
                }
            }
        }
        Expr::compare(op, left, right)
    }

    pub(super) fn in_list(self, operand: Expr, values: Arc<[Value]>) -> Expr {
        let operand = without_relabeling(operand);
        if let [value] = &values[..] {
            let value = Expr::Constant(value.clone(), operand.ty(self.columns));
            return self.compare(CompareOp::Eq, operand, value);
        }
        if let Some(wanted) = constant(&operand)
            && !matches!(wanted, Value::Null | Value::List(_))
        {
            let found =
                values.iter().any(|value| !value.is_null() && value.compare(wanted).is_eq());
            let undecided = !found && values.iter().any(Value::is_null);
            return if undecided { unknown() } else { Expr::boolean(found) };
        }
        if let Some((function, narrower)) = widening(&operand) {
            let exact = |value| self.narrow(value, function).filter(|(_, order)| order.is_eq());
            let narrowed = values.iter().map(|value| Some(exact(value)?.0)).collect();
            if let Some(narrowed) = narrowed {
                return self.in_list(narrower.clone(), narrowed);
            }
        }
        Expr::InList(Box::new(operand), values)
    }

    /// The nearest value that the cast could have come from, and how it compares with `value`.
    fn narrow(self, value: &Value, widening: &ScalarFunction) -> Option<(Value, Ordering)> {
        if !matches!(value, Value::Int(_) | Value::Decimal(_)) {
            return None;
        }
        let back = cast(&widening.returns, &widening.arguments[0], Coercion::Explicit)?;
        let narrow = back.call_values(std::slice::from_ref(value), self.context).ok()?;
        let restored = widening.call_values(std::slice::from_ref(&narrow), self.context).ok()?;
        Some((narrow, restored.compare(value)))
    }
}

/// The cast and its operand, if the expression is a cast that keeps values and their order.
fn widening(expr: &Expr) -> Option<(&ScalarFunction, &Expr)> {
    let Expr::Call(function, arguments) = expr else { return None };
    let from_date = function.name == "cast"
        && function.arguments == [SqlType::Date]
        && matches!(function.returns, SqlType::Timestamp(_));
    (function.preserves_values() || from_date).then(|| (&**function, &arguments[0]))
}

/// Strips casts that change nothing but the type's name, such as varchar to text.
fn without_relabeling(expr: Expr) -> Expr {
    match expr {
        Expr::Call(function, mut arguments)
            if function.preserves_values()
                && function.arguments[0].arrow() == function.returns.arrow() =>
        {
            without_relabeling(arguments.remove(0))
        }
        other => other,
    }
}

/// The operator to use once the constant has moved to its neighbour, which lies on this side of it.
fn adjusted(op: CompareOp, neighbour: Ordering) -> Option<CompareOp> {
    match (op, neighbour) {
        (_, Ordering::Equal) => Some(op),
        (CompareOp::Lt | CompareOp::LtEq, Ordering::Less) => Some(CompareOp::LtEq),
        (CompareOp::Lt | CompareOp::LtEq, Ordering::Greater) => Some(CompareOp::Lt),
        (CompareOp::Gt | CompareOp::GtEq, Ordering::Less) => Some(CompareOp::Gt),
        (CompareOp::Gt | CompareOp::GtEq, Ordering::Greater) => Some(CompareOp::GtEq),
        _ => None,
    }
}

fn holds(op: CompareOp, order: Ordering) -> bool {
    match op {
        CompareOp::Eq | CompareOp::NotDistinct => order.is_eq(),
        CompareOp::NotEq | CompareOp::Distinct => order.is_ne(),
        CompareOp::Lt => order.is_lt(),
        CompareOp::LtEq => order.is_le(),
        CompareOp::Gt => order.is_gt(),
        CompareOp::GtEq => order.is_ge(),
    }
}
