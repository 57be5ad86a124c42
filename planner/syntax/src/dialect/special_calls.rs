//! The standard's functions with keywords among their arguments, read as plain calls.

use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    ObjectName, UnaryOperator, Value,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token};

use super::operators::{Precedence, tighter_than};
use super::primary::string;
use super::{Parsed, ahead, is_word, keyword_of, unexpected};

pub fn call(name: &str, span: Span, arguments: Vec<Expr>) -> Expr {
    let unnamed = |argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument));
    let args = arguments.into_iter().map(unnamed).collect();
    let list = FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    call_with(Ident::with_span(span, name), FunctionArguments::List(list))
}

pub fn call_with(name: Ident, args: FunctionArguments) -> Expr {
    Expr::Function(Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args,
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

/// Gives the name of the function that the call stands for, and its arguments.
type ReadCall = fn(&mut Parser) -> Parsed<(&'static str, Vec<Expr>)>;

/// Reads the call that `keyword` and a parenthesis open, if it is a special one.
pub fn special_call(parser: &mut Parser, keyword: Keyword) -> Parsed<Option<Expr>> {
    let read: ReadCall = match keyword {
        Keyword::EXTRACT => extract,
        Keyword::POSITION => position,
        Keyword::SUBSTRING => substring,
        Keyword::OVERLAY => overlay,
        Keyword::TRIM => trim,
        Keyword::NORMALIZE => normalize,
        _ => return super::tsql_calls::tsql_call(parser),
    };
    let span = parser.next_token().span;
    parser.expect_token(&Token::LParen)?;
    let (name, arguments) = read(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Some(call(name, span, arguments)))
}

pub fn word_as_string(parser: &mut Parser) -> Parsed<Expr> {
    let Token::Word(word) = ahead(parser, 0) else { return string(parser) };
    let text = word.value.to_ascii_lowercase();
    Ok(Expr::Value(Value::SingleQuotedString(text).with_span(parser.next_token().span)))
}

fn after(parser: &mut Parser, keyword: Keyword) -> Parsed<Option<Expr>> {
    parser.parse_keyword(keyword).then(|| parser.parse_expr()).transpose()
}

pub fn with_more_arguments(parser: &mut Parser, mut arguments: Vec<Expr>) -> Parsed<Vec<Expr>> {
    while parser.consume_token(&Token::Comma) {
        arguments.push(parser.parse_expr()?);
    }
    Ok(arguments)
}

fn extract(parser: &mut Parser) -> Parsed<(&'static str, Vec<Expr>)> {
    let field = word_as_string(parser)?;
    parser.expect_keyword_is(Keyword::FROM)?;
    Ok(("extract", vec![field, parser.parse_expr()?]))
}

fn position(parser: &mut Parser) -> Parsed<(&'static str, Vec<Expr>)> {
    let sought = tighter_than(parser, Precedence::Pattern)?;
    parser.expect_keyword_is(Keyword::IN)?;
    Ok(("position", vec![parser.parse_expr()?, sought]))
}

fn substring(parser: &mut Parser) -> Parsed<(&'static str, Vec<Expr>)> {
    let mut arguments = vec![parser.parse_expr()?];
    if let Some(pattern) = after(parser, Keyword::SIMILAR)? {
        parser.expect_keyword_is(Keyword::ESCAPE)?;
        arguments.extend([pattern, parser.parse_expr()?]);
    } else if let Some(start) = after(parser, Keyword::FROM)? {
        arguments.push(start);
        arguments.extend(after(parser, Keyword::FOR)?);
    } else if let Some(length) = after(parser, Keyword::FOR)? {
        let first = || Expr::Value(Value::Number("1".to_owned(), false).with_empty_span());
        arguments.extend([after(parser, Keyword::FROM)?.unwrap_or_else(first), length]);
    } else {
        arguments = with_more_arguments(parser, arguments)?;
    }
    Ok(("substring", arguments))
}

fn overlay(parser: &mut Parser) -> Parsed<(&'static str, Vec<Expr>)> {
    let mut arguments = vec![parser.parse_expr()?];
    let Some(replacement) = after(parser, Keyword::PLACING)? else {
        return Ok(("overlay", with_more_arguments(parser, arguments)?));
    };
    parser.expect_keyword_is(Keyword::FROM)?;
    arguments.extend([replacement, parser.parse_expr()?]);
    arguments.extend(after(parser, Keyword::FOR)?);
    Ok(("overlay", arguments))
}

fn trim(parser: &mut Parser) -> Parsed<(&'static str, Vec<Expr>)> {
    let name =
        match parser.parse_one_of_keywords(&[Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING]) {
            Some(Keyword::LEADING) => "ltrim",
            Some(Keyword::TRAILING) => "rtrim",
            _ => "btrim",
        };
    let only_text_follows = parser.parse_keyword(Keyword::FROM);
    let first = parser.parse_expr()?;
    if !only_text_follows && let Some(text) = after(parser, Keyword::FROM)? {
        return Ok((name, vec![text, first]));
    }
    Ok((name, with_more_arguments(parser, vec![first])?))
}

fn normal_form(parser: &mut Parser) -> Option<Expr> {
    let forms = ["NFC", "NFD", "NFKC", "NFKD"];
    let form = forms.into_iter().find(|form| is_word(ahead(parser, 0), form))?;
    let span = parser.next_token().span;
    Some(Expr::Value(Value::SingleQuotedString(form.to_owned()).with_span(span)))
}

fn normalize(parser: &mut Parser) -> Parsed<(&'static str, Vec<Expr>)> {
    let mut arguments = vec![parser.parse_expr()?];
    if parser.consume_token(&Token::Comma) {
        let Some(form) = normal_form(parser) else { return unexpected(parser, "a normal form") };
        arguments.push(form);
    }
    Ok(("normalize", arguments))
}

/// The rest of `operand IS [NOT] [form] NORMALIZED`.
pub fn normalized_test(parser: &mut Parser, operand: Expr, negated: bool) -> Parsed<Expr> {
    let mut arguments = vec![operand];
    arguments.extend(normal_form(parser));
    if keyword_of(ahead(parser, 0)) != Keyword::NORMALIZED {
        return unexpected(parser, "NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM");
    }
    let test = call("is_normalized", parser.next_token().span, arguments);
    Ok(if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(test) } } else { test })
}
