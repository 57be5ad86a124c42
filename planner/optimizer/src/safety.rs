//! What may be moved, and what can be proved about rows and NULLs.
//!
//! Nearly every function can fail somehow, so "never evaluate it early" would forbid most useful
//! plans. A *hazard* is a failure that queries guard against: dividing by a column, casting text,
//! a logarithm. Hazards see only the rows that the query hands them. Other failures are overflow,
//! or faults of a constant argument that any row would raise; those expressions move as they do in
//! PostgreSQL, though still after the predicates that cannot fail at all.

use arrow::datatypes::{DataType, i256};
use threescore_functions::ScalarFunction;
use threescore_plan::{ColumnId, ColumnSet, CompareOp, Expr, JoinKind, Node, Plan, ScanColumn};
use threescore_types::Value;

use crate::construct::{output_set, split_equality};

/// Functions that fail only at the edge of their type's range.
const ONLY_OVERFLOW: &[&str] = &["+", "-", "*", "||", "abs", "ceil", "floor", "round", "trunc"];

/// Functions that accept any first argument, given acceptable others.
const TOTAL_IN_FIRST_ARGUMENT: &[&str] =
    &["~~", "!~~", "~~*", "!~~*", "~", "!~", "~*", "!~*", "substring", "substr", "split_part"];

/// Functions that accept any last argument, given an acceptable unit.
const TOTAL_IN_LAST_ARGUMENT: &[&str] = &["extract", "date_part", "date_trunc"];

pub fn is_hazard(expr: &Expr) -> bool {
    is_hazard_after_testing(expr, &ColumnSet::new())
}

/// `tested` holds the columns that an enclosing CASE has looked at, and so may divide by.
fn is_hazard_after_testing(expr: &Expr, tested: &ColumnSet) -> bool {
    match expr {
        Expr::Subquery(_) => true,
        Expr::Call(function, arguments) if call_is_hazard(function, arguments, tested) => true,
        Expr::Case(branches, otherwise) => {
            let mut tested = tested.clone();
            branches.iter().any(|(condition, result)| {
                let hazard = is_hazard_after_testing(condition, &tested);
                tested.extend(condition.columns());
                hazard || is_hazard_after_testing(result, &tested)
            }) || is_hazard_after_testing(otherwise, &tested)
        }
        _ => {
            let mut found = false;
            expr.for_each_child(|child| found = found || is_hazard_after_testing(child, tested));
            found
        }
    }
}

fn call_is_hazard(function: &ScalarFunction, arguments: &[Expr], tested: &ColumnSet) -> bool {
    if !function.fallible {
        return false;
    }
    let name = function.name.as_str();
    let constant = |expr: &Expr| matches!(expr, Expr::Constant(..));
    match arguments {
        // Folding leaves a call of constants only when it fails.
        _ if arguments.iter().all(constant) => true,
        [_, Expr::Constant(divisor, _)] if matches!(name, "/" | "%") => is_zero(divisor),
        [_, divisor] if matches!(name, "/" | "%") => {
            let columns = divisor.columns();
            columns.is_empty() || !columns.is_subset(tested)
        }
        [_] if name == "cast" => {
            matches!(function.arguments[0].arrow(), DataType::Utf8View | DataType::List(_))
        }
        [_, rest @ ..] if TOTAL_IN_FIRST_ARGUMENT.contains(&name) => !rest.iter().all(constant),
        [unit, _] if TOTAL_IN_LAST_ARGUMENT.contains(&name) => !constant(unit),
        _ => !ONLY_OVERFLOW.contains(&name),
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Int(value) => *value == 0,
        Value::Float(value) => *value == 0.0,
        Value::Decimal(value) => *value == i256::ZERO,
        _ => false,
    }
}

/// Whether a predicate may be tried before a join that it was written after. An equality that
/// could be the join's key always may: the alternative is a cross product.
pub fn is_movable(predicate: &Expr) -> bool {
    let is_key = || match predicate {
        Expr::Compare(_, left, _) => split_equality(predicate, &left.columns()).is_some(),
        _ => false,
    };
    !predicate.is_volatile() && (!is_hazard(predicate) || is_key())
}

/// Whether evaluating it again, or anywhere, is harmless.
pub fn is_pure(expr: &Expr) -> bool {
    !expr.is_volatile() && !is_hazard(expr)
}

/// Whether this node itself, not counting its inputs, holds a hazard.
pub fn node_has_hazard(plan: &Plan) -> bool {
    matches!(&*plan.node, Node::Join(join) if join.kind == JoinKind::Single)
        || plan.exprs().into_iter().any(is_hazard)
}

pub fn has_hazard(plan: &Plan) -> bool {
    node_has_hazard(plan) || plan.inputs().into_iter().any(has_hazard)
}

/// Adds the columns of which any one being NULL makes the expression NULL.
pub fn add_strict_columns(expr: &Expr, columns: &mut ColumnSet) {
    let strict = match expr {
        Expr::Column(id) => {
            columns.insert(*id);
            false
        }
        Expr::Call(function, _) => function.strict,
        Expr::Compare(op, ..) => !matches!(op, CompareOp::Distinct | CompareOp::NotDistinct),
        Expr::InList(_, values) => !values.is_empty(),
        Expr::Not(_) => true,
        _ => false,
    };
    if strict {
        expr.for_each_child(|child| add_strict_columns(child, columns));
    }
}

/// Adds the columns that are never NULL in a row for which the predicate is true.
pub fn add_required_columns(predicate: &Expr, columns: &mut ColumnSet) {
    match predicate {
        Expr::And(operands) => operands.iter().for_each(|expr| add_required_columns(expr, columns)),
        Expr::Or(operands) => {
            let each = operands.iter().map(|operand| required_columns([operand]));
            columns.extend(each.reduce(|a, b| &a & &b).unwrap_or_default());
        }
        Expr::Not(negated) => match &**negated {
            Expr::IsNull(operand) => add_strict_columns(operand, columns),
            other => add_strict_columns(other, columns),
        },
        other => add_strict_columns(other, columns),
    }
}

pub fn required_columns<'a>(predicates: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    let mut columns = ColumnSet::new();
    predicates.into_iter().for_each(|predicate| add_required_columns(predicate, &mut columns));
    columns
}

/// Whether declarations and filters show that the expression is not NULL in any row of the plan.
pub fn is_never_null(expr: &Expr, plan: &Plan) -> bool {
    match expr {
        Expr::Column(id) => column_is_never_null(*id, plan),
        Expr::Constant(value, _) => !value.is_null(),
        Expr::Call(function, arguments) if function.preserves_values() => {
            is_never_null(&arguments[0], plan)
        }
        _ => false,
    }
}

fn column_is_never_null(column: ColumnId, plan: &Plan) -> bool {
    match &*plan.node {
        Node::Scan(scan) => {
            let declared = |source: &ScanColumn| match source {
                ScanColumn::Stored(index) => scan.table.columns[*index].not_null,
                ScanColumn::RowId => true,
            };
            scan.columns.iter().any(|(id, source)| *id == column && declared(source))
                || required_columns(&scan.filters).contains(&column)
        }
        Node::Filter { input, predicates } => {
            required_columns(predicates).contains(&column) || column_is_never_null(column, input)
        }
        Node::Project { input, columns } | Node::Aggregate { input, groups: columns, .. } => {
            columns.iter().any(|(id, expr)| *id == column && is_never_null(expr, input))
        }
        Node::Sort { input, .. } | Node::Limit { input, .. } | Node::Window { input, .. } => {
            column_is_never_null(column, input)
        }
        Node::Join(join) => {
            (join.kind != JoinKind::Full && column_is_never_null(column, &join.left))
                || (join.kind == JoinKind::Inner && column_is_never_null(column, &join.right))
        }
        _ => false,
    }
}

pub fn has_exactly_one_row(plan: &Plan) -> bool {
    match &*plan.node {
        Node::Values { rows, .. } => rows.len() == 1,
        Node::Aggregate { groups, .. } => groups.is_empty(),
        Node::Project { input, .. }
        | Node::Sort { input, .. }
        | Node::Window { input, .. }
        | Node::With { body: input, .. } => has_exactly_one_row(input),
        Node::Join(join) => match join.kind {
            JoinKind::Single | JoinKind::Mark { .. } => has_exactly_one_row(&join.left),
            JoinKind::Inner if join.conditions.is_empty() => {
                has_exactly_one_row(&join.left) && has_exactly_one_row(&join.right)
            }
            _ => false,
        },
        _ => false,
    }
}

/// Whether no two rows of the plan agree in all these columns. With none: at most one row.
pub fn is_unique_on(plan: &Plan, key: &ColumnSet) -> bool {
    match &*plan.node {
        Node::Aggregate { groups, .. } => groups.iter().all(|(id, _)| key.contains(id)),
        Node::Limit { fetch: Some(0 | 1), .. } => true,
        Node::Project { input, columns } => {
            let below = columns.iter().filter(|(id, _)| key.contains(id));
            is_unique_on(input, &below.filter_map(|(_, expr)| expr.as_column()).collect())
        }
        Node::Filter { input, .. }
        | Node::Sort { input, .. }
        | Node::Limit { input, .. }
        | Node::Window { input, .. }
        | Node::With { body: input, .. } => is_unique_on(input, key),
        _ => has_exactly_one_row(plan),
    }
}

/// Whether these join conditions can pair a row with only one row of `right`.
pub fn matches_at_most_one(right: &Plan, conditions: &[Expr]) -> bool {
    let columns = output_set(right);
    let key = conditions.iter().filter_map(|expr| split_equality(expr, &columns)?.0.as_column());
    is_unique_on(right, &key.collect())
}
