//! Which columns of a CREATE TABLE AS with Synapse's options are NOT NULL: a bare NOT NULL column,
//! and `ISNULL(x, constant)`. Other expressions are nullable, even those that can never be NULL.

use threescore_plan::{ColumnId, JoinKind, Node, Plan, Query, ScanColumn};
use threescore_syntax::{ast, identifier};

/// One for each of the query's columns.
pub(super) fn not_null_columns(query: &Query, written: &ast::Query) -> Vec<bool> {
    let mut columns: Vec<bool> =
        query.output.iter().map(|id| is_not_null(&query.plan, *id)).collect();
    let ast::SetExpr::Select(select) = &*written.body else { return columns };
    let expression = |item: &ast::SelectItem| match item {
        ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. } => {
            Some(is_isnull_of_constant(expr))
        }
        _ => None,
    };
    // A star stands for any number of columns, so items are counted from both ends.
    for (column, found) in columns.iter_mut().zip(select.projection.iter().map_while(expression)) {
        *column |= found;
    }
    let from_last = select.projection.iter().rev().map_while(expression);
    columns.iter_mut().rev().zip(from_last).for_each(|(column, found)| *column |= found);
    columns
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

fn is_isnull_of_constant(expr: &ast::Expr) -> bool {
    let call = match expr {
        ast::Expr::Nested(inner) => return is_isnull_of_constant(inner),
        ast::Expr::Function(call) => call,
        _ => return false,
    };
    let (ast::FunctionArguments::List(list), [name]) = (&call.args, call.name.0.as_slice()) else {
        return false;
    };
    name.as_ident().is_some_and(|name| identifier(name) == "isnull")
        && matches!(list.args.as_slice(),
            [_, ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(it))] if is_constant(it))
}

fn is_constant(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::Value(it) => !matches!(it.value, ast::Value::Null | ast::Value::Placeholder(_)),
        ast::Expr::TypedString(_) => true,
        ast::Expr::Nested(expr)
        | ast::Expr::UnaryOp { expr, .. }
        | ast::Expr::Cast {
            expr, kind: ast::CastKind::Cast | ast::CastKind::DoubleColon, ..
        } => is_constant(expr),
        _ => false,
    }
}
