//! Predicates that compare one column with constants, in the form that statistics understand.

use threescore_functions::Context;
use threescore_plan::{ColumnId, Columns, CompareOp, Expr};
use threescore_storage::ValueTest;
use threescore_types::Value;

use crate::fold::Folder;

/// The column that a folded expression is, or whose comparison key it is.
pub fn tested_column(operand: &Expr) -> Option<ColumnId> {
    match operand {
        Expr::Call(function, arguments) if function.name == "comparison_key" => {
            arguments[0].as_column()
        }
        other => other.as_column(),
    }
}

/// A folded predicate as a test of one column, if it is one.
pub fn value_test(predicate: &Expr) -> Option<(ColumnId, ValueTest)> {
    let (operand, test) = match predicate {
        Expr::Compare(op, operand, value) => {
            let Expr::Constant(value, _) = &**value else { return None };
            let bound = Some(value).filter(|value| !value.is_null())?.clone();
            let inclusive = matches!(op, CompareOp::LtEq | CompareOp::GtEq);
            let test = match op {
                CompareOp::Eq | CompareOp::NotDistinct => ValueTest::Among(vec![bound]),
                CompareOp::NotEq => ValueTest::NotAmong(vec![bound]),
                CompareOp::Lt | CompareOp::LtEq => ValueTest::Below { bound, inclusive },
                CompareOp::Gt | CompareOp::GtEq => ValueTest::Above { bound, inclusive },
                CompareOp::Distinct => return None,
            };
            (operand, test)
        }
        Expr::InList(operand, values) if !values.iter().any(Value::is_null) => {
            (operand, ValueTest::Among(values.to_vec()))
        }
        Expr::IsNull(operand) => (operand, ValueTest::IsNull),
        Expr::Not(negated) => {
            return match value_test(negated)? {
                (column, ValueTest::IsNull) => Some((column, ValueTest::NotAmong(Vec::new()))),
                (column, ValueTest::Among(values)) if matches!(**negated, Expr::InList(..)) => {
                    Some((column, ValueTest::NotAmong(values)))
                }
                _ => None,
            };
        }
        Expr::Or(operands) => return among_any(operands),
        _ => return None,
    };
    Some((tested_column(operand)?, test))
}

fn among_any(operands: &[Expr]) -> Option<(ColumnId, ValueTest)> {
    let (mut shared, mut all) = (None, Vec::new());
    for operand in operands {
        let (column, ValueTest::Among(values)) = value_test(operand)? else { return None };
        if *shared.get_or_insert(column) != column {
            return None;
        }
        all.extend(values);
    }
    Some((shared?, ValueTest::Among(all)))
}

/// A condition as tests of columns that must all pass, if it can be put so.
pub fn value_tests(
    mut condition: Expr,
    columns: &Columns,
    context: &Context,
) -> Option<Vec<(ColumnId, ValueTest)>> {
    Folder { columns, context }.fold(&mut condition);
    condition.conjuncts().iter().map(value_test).collect()
}

pub fn passes(test: &ValueTest, value: &Value) -> bool {
    let is_among = |values: &[Value]| values.iter().any(|it| it.compare(value).is_eq());
    match test {
        ValueTest::IsNull => value.is_null(),
        _ if value.is_null() => false,
        ValueTest::Among(values) => is_among(values),
        ValueTest::NotAmong(values) => !is_among(values),
        ValueTest::Above { bound, inclusive } => {
            value.compare(bound).is_gt() || *inclusive && value.compare(bound).is_eq()
        }
        ValueTest::Below { bound, inclusive } => {
            value.compare(bound).is_lt() || *inclusive && value.compare(bound).is_eq()
        }
    }
}

/// Whether every value that passes `narrow` passes `wide`, as far as can be told.
pub fn implies(narrow: &ValueTest, wide: &ValueTest) -> bool {
    use ValueTest::{Above, Among, Below, IsNull, NotAmong};
    match (narrow, wide) {
        (IsNull, _) | (_, IsNull) => narrow == wide,
        (Among(values), _) => values.iter().all(|value| passes(wide, value)),
        (_, NotAmong(values)) => !values.iter().any(|value| passes(narrow, value)),
        (Above { bound, .. }, Above { .. }) | (Below { bound, .. }, Below { .. }) => {
            narrow == wide || passes(wide, bound)
        }
        _ => false,
    }
}
