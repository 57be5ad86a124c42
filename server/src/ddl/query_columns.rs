//! What CREATE TABLE AS takes from its query besides names and types.
//!
//! With Synapse's options a bare NOT NULL column and `ISNULL(x, constant)` are NOT NULL. Other
//! expressions are nullable, even those that can never be NULL.

use threescore_binder::Field;
use threescore_plan::{ColumnId, JoinKind, Node, Plan, Query, ScanColumn};
use threescore_syntax::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr};
use threescore_syntax::identifier;
use threescore_types::SqlType;

/// The expression of each column, where it is written out.
pub(super) fn written_columns<'a>(
    query: &'a ast::Query,
    fields: &[Field],
) -> Vec<Option<&'a ast::Expr>> {
    let mut columns = vec![None; fields.len()];
    let select = match &*query.body {
        ast::SetExpr::Select(select) => select,
        ast::SetExpr::Query(inner) => return written_columns(inner, fields),
        _ => return columns,
    };
    let expression = |item: &'a ast::SelectItem| match item {
        ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. } => {
            Some(expr)
        }
        _ => None,
    };
    // A star stands for any number of columns, so items are counted from both ends.
    let from_first = (0..fields.len()).zip(select.projection.iter().map_while(expression));
    let from_last =
        (0..fields.len()).rev().zip(select.projection.iter().rev().map_while(expression));
    for (place, expr) in from_first.chain(from_last) {
        // `name = value` is an alias, as a comparison would be a boolean.
        columns[place] = Some(match expr {
            ast::Expr::BinaryOp { left, op: BinaryOperator::Custom(symbol), right }
                if symbol == "="
                    && fields[place].ty != SqlType::Bool
                    && matches!(**left, ast::Expr::Identifier(_)) =>
            {
                &**right
            }
            other => other,
        });
    }
    columns
}

/// The type that a column is cast to.
pub(super) fn written_type(expr: &ast::Expr) -> Option<&ast::DataType> {
    match expr {
        ast::Expr::Nested(inner) => written_type(inner),
        ast::Expr::Cast { data_type, .. } => Some(data_type),
        ast::Expr::Convert { data_type, .. } => data_type.as_ref(),
        _ => written_type(isnull_arguments(expr)?.0),
    }
}

/// One for each of the query's columns.
pub(super) fn not_null_columns(query: &Query, written: &[Option<&ast::Expr>]) -> Vec<bool> {
    let columns = query.output.iter().zip(written);
    columns
        .map(|(id, expr)| {
            is_not_null(&query.plan, *id)
                || expr
                    .and_then(isnull_arguments)
                    .is_some_and(|(_, fallback)| is_constant(fallback))
        })
        .collect()
}

/// Whether the column repeats a table's NOT NULL column, and no outer join has padded it.
fn is_not_null(plan: &Plan, id: ColumnId) -> bool {
    match &*plan.node {
        Node::Scan(scan) => scan.columns.iter().any(|(column, source)| {
            *column == id
                && matches!(source, ScanColumn::Stored(it) if scan.table.columns[*it].not_null)
        }),
        Node::Project { input, columns } | Node::Aggregate { input, groups: columns, .. } => {
            let source =
                columns.iter().find(|(column, _)| *column == id).and_then(|it| it.1.as_column());
            source.is_some_and(|source| is_not_null(input, source))
        }
        Node::Join(join) => match join.kind {
            JoinKind::Full => false,
            JoinKind::Inner => is_not_null(&join.left, id) || is_not_null(&join.right, id),
            _ => is_not_null(&join.left, id),
        },
        Node::UnionAll { columns, inputs } => (columns.iter().position(|column| *column == id))
            .is_some_and(|place| inputs.iter().all(|(input, ids)| is_not_null(input, ids[place]))),
        Node::With { body, .. } => is_not_null(body, id),
        Node::Recursive { .. } => false,
        _ => plan.inputs().into_iter().any(|input| is_not_null(input, id)),
    }
}

fn isnull_arguments(expr: &ast::Expr) -> Option<(&ast::Expr, &ast::Expr)> {
    let call = match expr {
        ast::Expr::Nested(inner) => return isnull_arguments(inner),
        ast::Expr::Function(call) => call,
        _ => return None,
    };
    let (ast::FunctionArguments::List(list), [name]) = (&call.args, call.name.0.as_slice()) else {
        return None;
    };
    match list.args.as_slice() {
        [
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(fallback)),
        ] if identifier(name.as_ident()?) == "isnull" => Some((value, fallback)),
        _ => None,
    }
}

fn is_constant(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::Value(it) => !matches!(it.value, ast::Value::Null | ast::Value::Placeholder(_)),
        ast::Expr::TypedString(_) => true,
        ast::Expr::Nested(expr)
        | ast::Expr::UnaryOp { expr, .. }
        | ast::Expr::Cast {
            expr, kind: ast::CastKind::Cast | ast::CastKind::DoubleColon, ..
        }
        | ast::Expr::Convert { expr, is_try: false, .. } => is_constant(expr),
        _ => false,
    }
}
