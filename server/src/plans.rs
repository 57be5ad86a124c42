//! Building and inspecting plans by hand, for the queries that the server runs on its own account.

use std::sync::Arc;

use arrow::array::RecordBatch;
use threescore_functions::{
    Argument, Coercion, ScalarFunction, Volatility, cast, comparison_key, resolve_aggregate,
    resolve_operator,
};
pub use threescore_plan::build::{filter, join};
use threescore_plan::{AggregateCall, ColumnId, Columns, Expr, Node, Plan, Scan, ScanColumn};
use threescore_storage::Table;
use threescore_types::{Result, SqlError, SqlType, Value};

/// Stable functions that read no more of the session than how values print and parse.
#[rustfmt::skip]
const STYLED_FUNCTIONS: &[&str] = &[
    "+", "-", "||", "array_to_json", "array_to_string", "cast", "concat", "concat_ws", "convert",
    "date_part", "date_trunc", "dateadd", "extract", "format", "isdate",
    "json_build_array", "json_build_object", "jsonb_build_array", "jsonb_build_object",
    "make_timestamptz", "overlaps", "quote_literal", "quote_nullable", "row_to_json", "to_char",
    "to_date", "to_json", "to_jsonb", "to_number", "to_timestamp",
];
const MOVING_DATES: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];

/// What a call's result depends on besides its arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    Nothing,
    /// The time zone, or the digits of floats.
    Settings,
    /// The clock, the user, the catalog or chance.
    Circumstances,
}

/// Of the call at the top of the expression.
pub fn dependence(expr: &Expr) -> Dependence {
    let Expr::Call(function, arguments) = expr else { return Dependence::Nothing };
    let is_moving = |expr: &Expr| {
        matches!(expr, Expr::Constant(Value::Text(text), _)
            if MOVING_DATES.iter().any(|word| text.trim().eq_ignore_ascii_case(word)))
    };
    match function.volatility {
        Volatility::Immutable => Dependence::Nothing,
        Volatility::Stable
            if STYLED_FUNCTIONS.contains(&function.name.as_str())
                && !arguments.iter().any(|argument| argument.any(&is_moving)) =>
        {
            styled_dependence(function)
        }
        _ => Dependence::Circumstances,
    }
}

fn styled_dependence(function: &ScalarFunction) -> Dependence {
    fn of_type(ty: &SqlType) -> Dependence {
        match ty {
            SqlType::Reg(_) => Dependence::Circumstances,
            SqlType::TimestampTz(_) | SqlType::Float4 | SqlType::Float8 => Dependence::Settings,
            SqlType::Array(element) => of_type(element),
            SqlType::Record(fields) => {
                fields.iter().map(|field| of_type(&field.ty)).fold(Dependence::Nothing, Ord::max)
            }
            _ => Dependence::Nothing,
        }
    }
    function.arguments.iter().map(of_type).fold(of_type(&function.returns), Ord::max)
}

/// Visits an expression and all those inside it, parents first.
pub fn each_expr<'a>(expr: &'a Expr, visit: &mut impl FnMut(&'a Expr)) {
    visit(expr);
    expr.for_each_child(|child| each_expr(child, visit));
}

/// Visits every node, parents first, those of subqueries too.
pub fn each_node<'a>(plan: &'a Plan, visit: &mut impl FnMut(&'a Plan)) {
    visit(plan);
    let mut below = plan.inputs();
    for expr in plan.exprs() {
        each_expr(expr, &mut |expr| {
            if let Expr::Subquery(subquery) = expr {
                below.push(&subquery.plan);
            }
        });
    }
    below.into_iter().for_each(|plan| each_node(plan, visit));
}

pub struct TableRows {
    pub plan: Plan,
    /// One for each of the table's columns.
    pub columns: Vec<ColumnId>,
    pub row_id: ColumnId,
}

pub fn scan(table: &Arc<Table>, columns: &mut Columns) -> TableRows {
    let ids: Vec<_> = table.columns.iter().map(|it| columns.add(&it.name, it.ty.clone())).collect();
    let row_id = columns.add("row id", SqlType::Int8);
    let read = ids.iter().copied().zip((0..).map(ScanColumn::Stored));
    let columns = read.chain([(row_id, ScanColumn::RowId)]).collect();
    let scan = Scan { table: table.clone(), alias: table.name.clone(), columns, filters: vec![] };
    TableRows { plan: Node::Scan(scan).into(), columns: ids, row_id }
}

pub fn batches(name: &str, columns: &[ColumnId], batches: Vec<RecordBatch>) -> Plan {
    let columns = columns.iter().copied().zip(0..).collect();
    Node::Batches { name: name.to_owned(), columns, batches: batches.into() }.into()
}

/// Yields a new column for each value.
pub fn project(input: Plan, values: Vec<Expr>, columns: &mut Columns) -> (Plan, Vec<ColumnId>) {
    let define = |value: Expr| match value {
        Expr::Column(id) => (columns.add_like(id), value),
        _ => (columns.add("value", value.ty(columns)), value),
    };
    let defined: Vec<_> = values.into_iter().map(define).collect();
    let ids = defined.iter().map(|(id, _)| *id).collect();
    (Node::Project { input, columns: defined }.into(), ids)
}

pub fn cast_to(value: Expr, ty: &SqlType, columns: &Columns) -> Result<Expr> {
    let from = value.ty(columns);
    if from == *ty {
        return Ok(value);
    }
    let function = cast(&from, ty, Coercion::Explicit)
        .ok_or_else(|| SqlError::internal(format!("no cast from {from} to {ty}")))?;
    Ok(Expr::Call(function, vec![value]))
}

/// What stands for the value where it is compared, grouped or sorted.
pub fn keyed(value: Expr, columns: &Columns) -> Result<Expr> {
    Ok(match comparison_key(&value.ty(columns))? {
        Some(key) => Expr::Call(key, vec![value]),
        None => value,
    })
}

fn types_of(values: &[Expr], columns: &Columns) -> Vec<Argument> {
    values.iter().map(|value| value.ty(columns).into()).collect()
}

fn cast_each(values: Vec<Expr>, types: &[SqlType], columns: &Columns) -> Result<Vec<Expr>> {
    values.into_iter().zip(types).map(|(value, ty)| cast_to(value, ty, columns)).collect()
}

pub fn operator(symbol: &str, operands: Vec<Expr>, columns: &Columns) -> Result<Expr> {
    let function = resolve_operator(symbol, &types_of(&operands, columns))?;
    let operands = cast_each(operands, &function.arguments, columns)?;
    Ok(Expr::Call(function, operands))
}

pub fn aggregate(name: &str, arguments: Vec<Expr>, columns: &Columns) -> Result<AggregateCall> {
    let function = resolve_aggregate(name, &types_of(&arguments, columns))?;
    let arguments = cast_each(arguments, &function.arguments, columns)?;
    Ok(AggregateCall { function, arguments, distinct: false, filter: None, order: Vec::new() })
}
