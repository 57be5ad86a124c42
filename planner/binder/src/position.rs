//! Places in the statement's text, for errors.
//!
//! Only names and literals know their place. sqlparser's own `span()` walks a whole subtree, so
//! these functions follow the leftmost path, and only once something has failed.

use threescore_syntax::Span;
use threescore_syntax::ast::{self, Expr, SetExpr};
use threescore_types::SqlError;

use crate::binder::Binder;

impl<'a> Binder<'a> {
    pub(crate) fn position(&self, span: Span) -> Option<u32> {
        self.source.position(span)
    }

    /// For `map_err`: places an error at the start of a span.
    pub(crate) fn at(&self, span: Span) -> impl Fn(SqlError) -> SqlError + use<'a> {
        let source = self.source;
        move |error| error.at(source.position(span))
    }

    /// Where an expression starts.
    pub(crate) fn locate(&self, expr: &Expr) -> Option<u32> {
        self.position(first_span(expr))
    }

    pub(crate) fn locate_operator(&self, symbol: &str, right: Span) -> Option<u32> {
        let spelled = match symbol {
            "~~" | "!~~" => "like",
            "~~*" | "!~~*" => "ilike",
            _ => symbol,
        };
        self.locate_before(spelled, right)
    }

    /// Where the operator or keyword spelled `word` stands, just before an operand.
    pub(crate) fn locate_before(&self, word: &str, operand: Span) -> Option<u32> {
        /// Room for brackets and white space between the two.
        const DISTANCE_MAX: usize = 200;
        let position = self.position(operand)?;
        let before = self.source.text().get(..self.source.range(operand)?.start)?;
        let nearby =
            &before[before.ceil_char_boundary(before.len().saturating_sub(DISTANCE_MAX))..];
        let distance = match nearby.to_ascii_lowercase().rfind(word) {
            Some(offset) => nearby[offset..].chars().count() as u32,
            None => 0,
        };
        position.checked_sub(distance)
    }
}

pub(crate) fn name_span(name: &ast::ObjectName) -> Span {
    name.0.first().and_then(ast::ObjectNamePart::as_ident).map_or(Span::empty(), |part| part.span)
}

pub(crate) fn query_span(query: &ast::Query) -> Span {
    query.with.as_ref().map_or_else(|| body_span(&query.body), |with| with.with_token.0.span)
}

pub(crate) fn body_span(mut body: &SetExpr) -> Span {
    loop {
        body = match body {
            SetExpr::Select(select) => return select.select_token.0.span,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Values(values) if !values.rows.is_empty() => {
                return values.rows[0].opening_token.0.span;
            }
            _ => return Span::empty(),
        }
    }
}

pub(crate) fn first_span(mut expr: &Expr) -> Span {
    loop {
        expr = match expr {
            Expr::Identifier(name) | Expr::Prefixed { prefix: name, .. } => return name.span,
            Expr::CompoundIdentifier(parts) => return parts[0].span,
            Expr::Value(value) => return value.span,
            Expr::Function(function) => return name_span(&function.name),
            Expr::QualifiedWildcard(name, _) => return name_span(name),
            Expr::Case { case_token, .. } => return case_token.0.span,
            Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => {
                return query_span(query);
            }
            Expr::Tuple(items) | Expr::Array(ast::Array { elem: items, .. })
                if !items.is_empty() =>
            {
                &items[0]
            }
            Expr::BinaryOp { left: first, .. }
            | Expr::AnyOp { left: first, .. }
            | Expr::AllOp { left: first, .. }
            | Expr::UnaryOp { expr: first, .. }
            | Expr::Cast { expr: first, .. }
            | Expr::Convert { expr: first, .. }
            | Expr::Named { expr: first, .. }
            | Expr::Collate { expr: first, .. }
            | Expr::In { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::CompoundFieldAccess { root: first, .. }
            | Expr::Nested(first)
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::IsTrue(first)
            | Expr::IsNotTrue(first)
            | Expr::IsFalse(first)
            | Expr::IsNotFalse(first)
            | Expr::IsUnknown(first)
            | Expr::IsNotUnknown(first)
            | Expr::IsDistinctFrom(first, _)
            | Expr::IsNotDistinctFrom(first, _) => first,
            _ => return Span::empty(),
        }
    }
}
