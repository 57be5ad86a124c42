//! The name of a result column that has no alias.

use threescore_syntax::ast::{self, AccessExpr, DataType, Expr, SelectItem, SetExpr};
use threescore_syntax::identifier;

use crate::expr::{element_type, function_name};

pub(super) const UNNAMED: &str = "?column?";

enum Name {
    /// A column's or a function's.
    Own(String),
    /// A type's or a keyword's, which a cast or a CASE around it replaces.
    Fallback(String),
}

pub(super) fn column_name(expr: &Expr) -> String {
    match name_of(expr) {
        Some(Name::Own(name) | Name::Fallback(name)) => name,
        None => UNNAMED.to_owned(),
    }
}

fn name_of(expr: &Expr) -> Option<Name> {
    let own_or = |inner: Option<&Expr>, fallback: String| match inner.and_then(name_of) {
        Some(own @ Name::Own(_)) => Some(own),
        _ => Some(Name::Fallback(fallback)),
    };
    Some(Name::Own(match expr {
        Expr::Identifier(name) => identifier(name),
        Expr::CompoundIdentifier(parts) => identifier(parts.last()?),
        Expr::QualifiedWildcard(name, _) => function_name(name),
        Expr::Function(function) => function_name(&function.name),
        Expr::Array(_) => "array".to_owned(),
        Expr::Tuple(_) => "row".to_owned(),
        Expr::Exists { .. } => "exists".to_owned(),
        Expr::Subquery(query) => first_column_name(query),
        Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => return name_of(inner),
        Expr::Cast { expr, data_type, .. } => return own_or(Some(expr), type_name(data_type)),
        Expr::Case { else_result, .. } => return own_or(else_result.as_deref(), "case".to_owned()),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = access_chain.iter().rev().find_map(|access| match access {
                AccessExpr::Dot(field) => name_of(field),
                AccessExpr::Subscript(_) => None,
            });
            return field.or_else(|| name_of(root));
        }
        _ => return None,
    }))
}

fn type_name(data_type: &DataType) -> String {
    match element_type(data_type) {
        DataType::Custom(name, _) => function_name(name),
        _ => "interval".to_owned(),
    }
}

fn first_column_name(query: &ast::Query) -> String {
    let mut body = &*query.body;
    loop {
        body = match body {
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Select(select) => {
                return match select.projection.first() {
                    Some(SelectItem::UnnamedExpr(expr)) => column_name(expr),
                    Some(SelectItem::ExprWithAlias { alias, .. }) => identifier(alias),
                    _ => UNNAMED.to_owned(),
                };
            }
            _ => return "column1".to_owned(),
        }
    }
}
