//! Operators, by precedence climbing over PostgreSQL's table.

use sqlparser::ast::{BinaryOperator, CastKind, Expr, Ident, InTarget, UnaryOperator, Value};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token};

use super::primary::{opens_query, prefixed, primary};
use super::special_calls::{call, normalized_test};
use super::{Parsed, ahead, is_word, keyword_of, unexpected};

/// The most operators, other than AND and OR, applied one upon another without parentheses.
pub const OPERATOR_CHAIN_MAX: usize = 4000;

/// From the loosest to the tightest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    None,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// BETWEEN, IN, LIKE, ILIKE and SIMILAR.
    Pattern,
    Other,
    Additive,
    Multiplicative,
    Exponent,
    AtTimeZone,
    Collate,
    Sign,
    Cast,
}

pub fn expression(parser: &mut Parser) -> Parsed<Expr> {
    tighter_than(parser, Precedence::None)
}

/// An expression whose operators all bind tighter than `floor`.
pub fn tighter_than(parser: &mut Parser, floor: Precedence) -> Parsed<Expr> {
    climb(parser, floor, 0)
}

fn climb(parser: &mut Parser, floor: Precedence, mut depth: usize) -> Parsed<Expr> {
    if depth > OPERATOR_CHAIN_MAX {
        return Err(ParserError::RecursionLimitExceeded);
    }
    let mut left = prefix(parser, depth + 1)?;
    loop {
        let precedence = next_precedence(parser);
        if precedence <= floor {
            return Ok(left);
        }
        depth += 1;
        if depth > OPERATOR_CHAIN_MAX {
            return Err(ParserError::RecursionLimitExceeded);
        }
        left = infix(parser, left, precedence, depth)?;
    }
}

fn symbol(token: &Token) -> Option<(&'static str, Precedence)> {
    let other = |symbol| Some((symbol, Precedence::Other));
    match token {
        Token::Eq => Some(("=", Precedence::Comparison)),
        Token::Neq => Some(("<>", Precedence::Comparison)),
        Token::Lt => Some(("<", Precedence::Comparison)),
        Token::LtEq => Some(("<=", Precedence::Comparison)),
        Token::Gt => Some((">", Precedence::Comparison)),
        Token::GtEq => Some((">=", Precedence::Comparison)),
        Token::Plus => Some(("+", Precedence::Additive)),
        Token::Minus => Some(("-", Precedence::Additive)),
        Token::Mul => Some(("*", Precedence::Multiplicative)),
        Token::Div => Some(("/", Precedence::Multiplicative)),
        Token::Mod => Some(("%", Precedence::Multiplicative)),
        Token::Caret => Some(("^", Precedence::Exponent)),
        Token::StringConcat => other("||"),
        Token::Ampersand => other("&"),
        Token::Pipe => other("|"),
        Token::Sharp => other("#"),
        Token::ShiftLeft => other("<<"),
        Token::ShiftRight => other(">>"),
        Token::Tilde => other("~"),
        Token::TildeAsterisk => other("~*"),
        Token::ExclamationMarkTilde => other("!~"),
        Token::ExclamationMarkTildeAsterisk => other("!~*"),
        Token::DoubleTilde => other("~~"),
        Token::DoubleTildeAsterisk => other("~~*"),
        Token::ExclamationMarkDoubleTilde => other("!~~"),
        Token::ExclamationMarkDoubleTildeAsterisk => other("!~~*"),
        Token::Overlap => other("&&"),
        Token::CaretAt => other("^@"),
        Token::AtSign => other("@"),
        Token::PGSquareRoot => other("|/"),
        Token::PGCubeRoot => other("||/"),
        Token::Arrow => other("->"),
        Token::LongArrow => other("->>"),
        Token::HashArrow => other("#>"),
        Token::HashLongArrow => other("#>>"),
        Token::HashMinus => other("#-"),
        Token::AtArrow => other("@>"),
        Token::ArrowAt => other("<@"),
        Token::AtQuestion => other("@?"),
        Token::AtAt => other("@@"),
        Token::Question => other("?"),
        Token::QuestionAnd => other("?&"),
        Token::QuestionPipe => other("?|"),
        Token::DoubleEq => other("=="),
        Token::Spaceship => other("<=>"),
        Token::TwoWayArrow => other("<->"),
        Token::CustomBinaryOperator(written) => {
            let known = ["+=", "-=", "*=", "/=", "%="].into_iter().find(|it| it == written)?;
            Some((known, Precedence::Comparison))
        }
        _ => None,
    }
}

fn next_precedence(parser: &Parser) -> Precedence {
    use Keyword::*;
    let token = ahead(parser, 0);
    match (keyword_of(token), keyword_of(ahead(parser, 1))) {
        (OR, _) => Precedence::Or,
        (AND, _) => Precedence::And,
        (IS | NOTNULL, _) => Precedence::Is,
        (BETWEEN | IN | LIKE | ILIKE | OVERLAPS, _)
        | (SIMILAR, TO)
        | (NOT, BETWEEN | IN | LIKE | ILIKE | SIMILAR) => Precedence::Pattern,
        (OPERATOR, _) if *ahead(parser, 1) == Token::LParen => Precedence::Other,
        (AT, TIME) => Precedence::AtTimeZone,
        (COLLATE, _) => Precedence::Collate,
        _ if *token == Token::DoubleColon => Precedence::Cast,
        _ if is_word(token, "isnull") => Precedence::Is,
        _ => symbol(token).map_or(Precedence::None, |(_, precedence)| precedence),
    }
}

fn prefix(parser: &mut Parser, depth: usize) -> Parsed<Expr> {
    let span = parser.peek_token_ref().span;
    let (op, floor) = match ahead(parser, 0) {
        Token::Minus => (UnaryOperator::Minus, Precedence::Sign),
        Token::Plus => (UnaryOperator::Plus, Precedence::Sign),
        Token::Tilde => (UnaryOperator::BitwiseNot, Precedence::Other),
        Token::AtSign => (UnaryOperator::PGAbs, Precedence::Other),
        Token::PGSquareRoot => (UnaryOperator::PGSquareRoot, Precedence::Other),
        Token::PGCubeRoot => (UnaryOperator::PGCubeRoot, Precedence::Other),
        token if keyword_of(token) == Keyword::NOT => (UnaryOperator::Not, Precedence::Not),
        _ => return primary(parser),
    };
    parser.advance_token();
    let operand = climb(parser, floor, depth)?;
    // The sign is part of a number, so that the least integer is an integer.
    if op == UnaryOperator::Minus
        && let Expr::Value(value) = &operand
        && let Value::Number(digits, _) = &value.value
    {
        let negated = digits.strip_prefix('-').map_or_else(|| format!("-{digits}"), str::to_owned);
        return Ok(Expr::Value(Value::Number(negated, false).with_span(span.union(&value.span))));
    }
    Ok(Expr::UnaryOp { op, expr: Box::new(operand) })
}

fn infix(parser: &mut Parser, left: Expr, precedence: Precedence, depth: usize) -> Parsed<Expr> {
    let span = parser.peek_token_ref().span;
    match precedence {
        Precedence::Or => chain(parser, left, Keyword::OR, precedence, depth),
        Precedence::And => chain(parser, left, Keyword::AND, precedence, depth),
        Precedence::Is => test(parser, left, depth),
        Precedence::Pattern => pattern(parser, left, depth),
        Precedence::AtTimeZone => {
            parser.expect_keywords(&[Keyword::AT, Keyword::TIME, Keyword::ZONE])?;
            Ok(call("timezone", span, vec![climb(parser, precedence, depth)?, left]))
        }
        Precedence::Collate => {
            parser.advance_token();
            Ok(Expr::Collate { expr: Box::new(left), collation: parser.parse_object_name(false)? })
        }
        Precedence::Cast => {
            parser.advance_token();
            let data_type = parser.parse_data_type()?;
            let expr = Box::new(left);
            Ok(Expr::Cast { kind: CastKind::DoubleColon, expr, data_type, format: None })
        }
        _ => {
            let symbol = operator_symbol(parser)?;
            if is_quantifier(parser) {
                return quantified(parser, left, symbol);
            }
            let right = climb(parser, precedence, depth)?;
            if precedence == Precedence::Comparison && next_precedence(parser) == precedence {
                return unexpected(parser, "parentheses around the comparison");
            }
            Ok(binary(left, symbol, right))
        }
    }
}

fn binary(left: Expr, symbol: &str, right: Expr) -> Expr {
    let op = BinaryOperator::Custom(symbol.to_owned());
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// A symbol, bare or as `OPERATOR(pg_catalog.symbol)`.
fn operator_symbol(parser: &mut Parser) -> Parsed<&'static str> {
    let wrapped = parser.parse_keyword(Keyword::OPERATOR) && parser.consume_token(&Token::LParen);
    if wrapped && is_word(ahead(parser, 0), "pg_catalog") {
        parser.advance_token();
        parser.expect_token(&Token::Period)?;
    }
    let Some((symbol, _)) = symbol(ahead(parser, 0)) else {
        return unexpected(parser, "an operator");
    };
    parser.advance_token();
    if wrapped {
        parser.expect_token(&Token::RParen)?;
    }
    Ok(symbol)
}

fn chain(
    parser: &mut Parser,
    first: Expr,
    keyword: Keyword,
    precedence: Precedence,
    depth: usize,
) -> Parsed<Expr> {
    let mut operands = vec![first];
    while parser.parse_keyword(keyword) {
        operands.push(climb(parser, precedence, depth)?);
    }
    let op = if keyword == Keyword::AND { BinaryOperator::And } else { BinaryOperator::Or };
    Ok(balanced(operands, &op))
}

fn balanced(mut operands: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if operands.len() == 1 {
        return operands.remove(0);
    }
    let right = Box::new(balanced(operands.split_off(operands.len() / 2), op));
    Expr::BinaryOp { left: Box::new(balanced(operands, op)), op: op.clone(), right }
}

fn is_quantifier(parser: &Parser) -> bool {
    matches!(keyword_of(ahead(parser, 0)), Keyword::ANY | Keyword::SOME | Keyword::ALL)
}

/// `left symbol ANY (...)`. The right side is an `Expr::Subquery` or an array.
fn quantified(parser: &mut Parser, left: Expr, symbol: &str) -> Parsed<Expr> {
    let all = keyword_of(&parser.next_token().token) == Keyword::ALL;
    let query = opens_query(parser);
    parser.expect_token(&Token::LParen)?;
    let right = if query { Expr::Subquery(parser.parse_query()?) } else { parser.parse_expr()? };
    parser.expect_token(&Token::RParen)?;
    let (left, right) = (Box::new(left), Box::new(right));
    let compare_op = BinaryOperator::Custom(symbol.to_owned());
    Ok(match all {
        true => Expr::AllOp { left, compare_op, right },
        false => Expr::AnyOp { left, compare_op, right, is_some: false },
    })
}

/// `IS ...`, `ISNULL` and `NOTNULL`.
fn test(parser: &mut Parser, operand: Expr, depth: usize) -> Parsed<Expr> {
    let operand = Box::new(operand);
    match keyword_of(&parser.next_token().token) {
        Keyword::IS => {}
        Keyword::NOTNULL => return Ok(Expr::IsNotNull(operand)),
        _ => return Ok(Expr::IsNull(operand)),
    }
    let negated = parser.parse_keyword(Keyword::NOT);
    if parser.parse_keywords(&[Keyword::DISTINCT, Keyword::FROM]) {
        let other = Box::new(climb(parser, Precedence::Is, depth)?);
        let build = if negated { Expr::IsNotDistinctFrom } else { Expr::IsDistinctFrom };
        return Ok(build(operand, other));
    }
    let values = [Keyword::NULL, Keyword::TRUE, Keyword::FALSE, Keyword::UNKNOWN];
    Ok(match (parser.parse_one_of_keywords(&values), negated) {
        (Some(Keyword::NULL), false) => Expr::IsNull(operand),
        (Some(Keyword::NULL), true) => Expr::IsNotNull(operand),
        (Some(Keyword::TRUE), false) => Expr::IsTrue(operand),
        (Some(Keyword::TRUE), true) => Expr::IsNotTrue(operand),
        (Some(Keyword::FALSE), false) => Expr::IsFalse(operand),
        (Some(Keyword::FALSE), true) => Expr::IsNotFalse(operand),
        (Some(_), false) => Expr::IsUnknown(operand),
        (Some(_), true) => Expr::IsNotUnknown(operand),
        (None, _) => normalized_test(parser, *operand, negated)?,
    })
}

fn pattern(parser: &mut Parser, left: Expr, depth: usize) -> Parsed<Expr> {
    let span = parser.peek_token_ref().span;
    let negated = parser.parse_keyword(Keyword::NOT);
    let keyword = keyword_of(&parser.next_token().token);
    let symbol = match (keyword, negated) {
        (Keyword::IN, _) => return membership(parser, left, negated),
        (Keyword::BETWEEN, _) => return between(parser, left, negated, depth),
        (Keyword::OVERLAPS, _) => return overlaps(parser, left, span),
        (Keyword::LIKE, false) => "~~",
        (Keyword::LIKE, true) => "!~~",
        (Keyword::ILIKE, false) => "~~*",
        (Keyword::ILIKE, true) => "!~~*",
        (_, false) => "~",
        (_, true) => "!~",
    };
    let similar = keyword == Keyword::SIMILAR;
    if similar {
        parser.expect_keyword_is(Keyword::TO)?;
    } else if is_quantifier(parser) {
        return quantified(parser, left, symbol);
    }
    let mut arguments = vec![climb(parser, Precedence::Pattern, depth)?];
    if parser.parse_keyword(Keyword::ESCAPE) {
        arguments.push(climb(parser, Precedence::Pattern, depth)?);
    }
    let right = match arguments.len() {
        _ if similar => call("similar_to_escape", span, arguments),
        1 => arguments.remove(0),
        _ => call("like_escape", span, arguments),
    };
    Ok(binary(left, symbol, right))
}

fn membership(parser: &mut Parser, left: Expr, negated: bool) -> Parsed<Expr> {
    let query = opens_query(parser);
    parser.expect_token(&Token::LParen)?;
    let target = match query {
        true => InTarget::Subquery(parser.parse_query()?),
        false => InTarget::List(parser.parse_comma_separated(Parser::parse_expr)?),
    };
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::In { expr: Box::new(left), target, negated, global: false })
}

fn between(parser: &mut Parser, left: Expr, negated: bool, depth: usize) -> Parsed<Expr> {
    let span = parser.peek_token_ref().span;
    let mode = parser.parse_one_of_keywords(&[Keyword::SYMMETRIC, Keyword::ASYMMETRIC]);
    let mut low = climb(parser, Precedence::Not, depth)?;
    if mode == Some(Keyword::SYMMETRIC) {
        low = prefixed(Ident::with_span(span, "SYMMETRIC"), low);
    }
    parser.expect_keyword_is(Keyword::AND)?;
    let high = climb(parser, Precedence::Pattern, depth)?;
    Ok(Expr::Between { expr: Box::new(left), negated, low: Box::new(low), high: Box::new(high) })
}

fn overlaps(parser: &mut Parser, left: Expr, span: Span) -> Parsed<Expr> {
    match (left, primary(parser)?) {
        (Expr::Tuple(mut first), Expr::Tuple(second)) if first.len() == 2 && second.len() == 2 => {
            first.extend(second);
            Ok(call("overlaps", span, first))
        }
        _ => unexpected(parser, "two values in parentheses on each side of OVERLAPS"),
    }
}
