//! Operands: literals, names, calls and whatever is bracketed, with their subscripts and fields.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    AccessExpr, Array, CastKind, DataType, Expr, FunctionArguments, Ident, ObjectName, Subscript,
    Value,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::special_calls::{call_with, special_call};
use super::type_name::typed_literal;
use super::{Parsed, ahead, keyword_of, keywords, unexpected};

pub fn primary(parser: &mut Parser) -> Parsed<Expr> {
    match ahead(parser, 0) {
        Token::Word(_) => word(parser),
        Token::LParen => {
            let inner = parenthesized(parser)?;
            accessed(parser, inner)
        }
        Token::Placeholder(_) => {
            let parameter = Expr::Value(parser.parse_value()?);
            accessed(parser, parameter)
        }
        Token::Number(_, false)
        | Token::NationalStringLiteral(_)
        | Token::HexStringLiteral(_)
        | Token::SingleQuotedByteStringLiteral(_) => Ok(Expr::Value(parser.parse_value()?)),
        _ => string(parser),
    }
}

pub fn is_string(token: &Token) -> bool {
    matches!(
        token,
        Token::SingleQuotedString(_)
            | Token::EscapedStringLiteral(_)
            | Token::UnicodeStringLiteral(_)
            | Token::NationalStringLiteral(_)
            | Token::DollarQuotedString(_)
    )
}

/// A string, however it was quoted, as a `Value::SingleQuotedString`.
pub fn string(parser: &mut Parser) -> Parsed<Expr> {
    let token = parser.next_token();
    let text = match token.token {
        Token::SingleQuotedString(text)
        | Token::EscapedStringLiteral(text)
        | Token::UnicodeStringLiteral(text)
        | Token::NationalStringLiteral(text) => text,
        Token::DollarQuotedString(quoted) => quoted.value,
        _ => return parser.expected("an expression", token),
    };
    Ok(Expr::Value(Value::SingleQuotedString(text).with_span(token.span)))
}

pub fn prefixed(prefix: Ident, value: Expr) -> Expr {
    Expr::Prefixed { prefix, value: Box::new(value) }
}

pub fn cast(operand: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(operand), data_type, format: None }
}

/// Whether the next token is a parenthesis around a query. Of `((SELECT 1) UNION ...)` it is, and
/// of `((SELECT 1) + 1)` it is not.
pub fn opens_query(parser: &Parser) -> bool {
    let opened = (0..).take_while(|&place| *ahead(parser, place) == Token::LParen).count();
    let starts_query = match keyword_of(ahead(parser, opened)) {
        Keyword::SELECT | Keyword::WITH | Keyword::TABLE => true,
        Keyword::VALUES => *ahead(parser, opened + 1) == Token::LParen,
        _ => false,
    };
    if opened == 0 || !starts_query {
        return false;
    }
    // Each of the inner parentheses must close into more of a query.
    let (mut depth, mut unchecked, mut place) = (opened, opened, opened);
    while unchecked > 1 {
        match ahead(parser, place) {
            Token::EOF => return false,
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
        place += 1;
        if depth < unchecked {
            if !continues_query(ahead(parser, place)) {
                return false;
            }
            unchecked = depth;
        }
    }
    true
}

fn continues_query(token: &Token) -> bool {
    use Keyword::*;
    *token == Token::RParen
        || matches!(keyword_of(token), UNION | INTERSECT | EXCEPT | ORDER | LIMIT | OFFSET | FETCH)
}

fn parenthesized(parser: &mut Parser) -> Parsed<Expr> {
    let query = opens_query(parser);
    parser.expect_token(&Token::LParen)?;
    let inner = if query {
        Expr::Subquery(parser.parse_query()?)
    } else {
        let mut items = parser.parse_comma_separated0(Parser::parse_expr, Token::RParen)?;
        if items.len() == 1 { Expr::Nested(Box::new(items.remove(0))) } else { Expr::Tuple(items) }
    };
    parser.expect_token(&Token::RParen)?;
    Ok(inner)
}

fn word(parser: &mut Parser) -> Parsed<Expr> {
    let keyword = keyword_of(ahead(parser, 0));
    let opens = *ahead(parser, 1) == Token::LParen;
    match keyword {
        Keyword::TRUE | Keyword::FALSE | Keyword::NULL => Ok(Expr::Value(parser.parse_value()?)),
        Keyword::DEFAULT => Ok(Expr::Identifier(parser.parse_identifier()?)),
        Keyword::VARIADIC | Keyword::DISTINCT => {
            Ok(prefixed(parser.parse_identifier()?, parser.parse_expr()?))
        }
        Keyword::CASE => {
            parser.advance_token();
            parser.parse_case_expr()
        }
        Keyword::CAST => {
            parser.advance_token();
            parser.parse_cast_expr(CastKind::Cast)
        }
        Keyword::EXISTS if opens => {
            parser.advance_token();
            parser.parse_exists_expr(false)
        }
        // In `TOP (SELECT ...)` the parentheses serve both.
        Keyword::SELECT
            if keyword_of(&parser.token_at(parser.index().saturating_sub(2)).token)
                == Keyword::TOP =>
        {
            Ok(Expr::Subquery(parser.parse_query()?))
        }
        Keyword::ARRAY => array(parser),
        Keyword::ROW if opens => {
            parser.advance_token();
            Ok(Expr::Tuple(list(parser)?))
        }
        Keyword::GROUPING if keyword_of(ahead(parser, 1)) == Keyword::SETS => {
            parser.expect_keywords(&[Keyword::GROUPING, Keyword::SETS])?;
            Ok(Expr::GroupingSets(vec![list(parser)?]))
        }
        _ if keywords::is_call_without_parentheses(keyword) => {
            let name = parser.parse_identifier()?;
            match opens {
                true => parser.parse_function(ObjectName::from(vec![name])),
                false => Ok(call_with(name, FunctionArguments::None)),
            }
        }
        _ if keywords::is_reserved(keyword) || !(opens || keywords::is_column_name(keyword)) => {
            unexpected(parser, "an expression")
        }
        _ => {
            if opens && let Some(call) = special_call(parser, keyword)? {
                return Ok(call);
            }
            match typed_literal(parser)? {
                Some(literal) => Ok(literal),
                None => named(parser),
            }
        }
    }
}

fn list(parser: &mut Parser) -> Parsed<Vec<Expr>> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated0(Parser::parse_expr, Token::RParen)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

/// A column, `table.*`, a call, or a literal of a named type.
fn named(parser: &mut Parser) -> Parsed<Expr> {
    let mut parts = vec![parser.parse_identifier()?];
    while parser.consume_token(&Token::Period) {
        if *ahead(parser, 0) == Token::Mul {
            let star = AttachedToken(parser.next_token());
            return Ok(Expr::QualifiedWildcard(ObjectName::from(parts), star));
        }
        parts.push(label(parser)?);
    }
    if *ahead(parser, 0) == Token::LParen {
        return parser.parse_function(ObjectName::from(parts));
    }
    if is_string(ahead(parser, 0)) {
        return Ok(cast(string(parser)?, DataType::Custom(ObjectName::from(parts), Vec::new())));
    }
    let column = match parts.len() {
        1 => Expr::Identifier(parts.remove(0)),
        _ => Expr::CompoundIdentifier(parts),
    };
    accessed(parser, column)
}

fn label(parser: &mut Parser) -> Parsed<Ident> {
    match ahead(parser, 0) {
        Token::Word(_) => parser.parse_identifier(),
        _ => unexpected(parser, "a name"),
    }
}

fn array(parser: &mut Parser) -> Parsed<Expr> {
    let name = parser.parse_identifier()?;
    if parser.consume_token(&Token::LParen) {
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen)?;
        return Ok(call_with(name, FunctionArguments::Subquery(query)));
    }
    parser.expect_token(&Token::LBracket)?;
    let elements = parser.parse_comma_separated0(array_element, Token::RBracket)?;
    parser.expect_token(&Token::RBracket)?;
    Ok(Expr::Array(Array { elem: elements, named: true }))
}

/// An inner `[...]` is read so that the binder can say why it is refused.
fn array_element(parser: &mut Parser) -> Parsed<Expr> {
    match parser.consume_token(&Token::LBracket) {
        true => parser.parse_array_expr(false),
        false => parser.parse_expr(),
    }
}

/// Any subscripts and fields after `root`.
fn accessed(parser: &mut Parser, root: Expr) -> Parsed<Expr> {
    let mut access_chain = Vec::new();
    loop {
        if let Some(subscript) = next_subscript(parser)? {
            access_chain.push(AccessExpr::Subscript(subscript));
        } else if parser.consume_token(&Token::Period) {
            access_chain.push(AccessExpr::Dot(match ahead(parser, 0) {
                Token::Mul => Expr::Wildcard(AttachedToken(parser.next_token())),
                _ => Expr::Identifier(label(parser)?),
            }));
        } else if access_chain.is_empty() {
            return Ok(root);
        } else {
            return Ok(Expr::CompoundFieldAccess { root: Box::new(root), access_chain });
        }
    }
}

/// A subscript with its brackets, if one is next.
pub fn next_subscript(parser: &mut Parser) -> Parsed<Option<Subscript>> {
    if !parser.consume_token(&Token::LBracket) {
        return Ok(super::brackets::name_as_subscript(parser));
    }
    let subscript = subscript(parser)?;
    parser.expect_token(&Token::RBracket)?;
    Ok(Some(subscript))
}

pub(super) fn subscript(parser: &mut Parser) -> Parsed<Subscript> {
    let mut lower_bound = None;
    if !parser.consume_token(&Token::Colon) {
        let index = parser.parse_expr()?;
        if !parser.consume_token(&Token::Colon) {
            return Ok(Subscript::Index { index });
        }
        lower_bound = Some(index);
    }
    let upper_bound = match ahead(parser, 0) {
        Token::RBracket => None,
        _ => Some(parser.parse_expr()?),
    };
    Ok(Subscript::Slice { lower_bound, upper_bound, stride: None })
}
