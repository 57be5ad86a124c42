//! T-SQL's functions whose arguments are not all expressions: types and date parts.

use sqlparser::ast::{CastKind, DataType, Expr};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::special_calls::{call, with_more_arguments, word_as_string};
use super::{Parsed, ahead, unexpected};

const WITH_DATE_PART: [&str; 5] = ["dateadd", "datediff", "datediff_big", "datename", "datepart"];

/// With anything else first, `convert` is PostgreSQL's function of encodings.
#[rustfmt::skip]
const TYPE_NAMES: &[&str] = &[
    "bigint", "binary", "bit", "bool", "boolean", "bytea", "char", "character", "date", "datetime",
    "datetime2", "datetimeoffset", "dec", "decimal", "double", "float", "float4", "float8", "int",
    "int2", "int4", "int8", "integer", "interval", "json", "jsonb", "money", "nchar", "ntext",
    "numeric", "nvarchar", "real", "smalldatetime", "smallint", "smallmoney", "sysname", "text",
    "time", "timestamp", "timestamptz", "tinyint", "uniqueidentifier", "uuid", "varbinary",
    "varchar",
];

/// Reads the call that a word and a parenthesis open, if it is one of these.
pub fn tsql_call(parser: &mut Parser) -> Parsed<Option<Expr>> {
    let name = match ahead(parser, 0) {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
        _ => return Ok(None),
    };
    match name.as_str() {
        "convert" if names_type(ahead(parser, 2)) => convert(parser, false).map(Some),
        "try_convert" => convert(parser, true).map(Some),
        "try_cast" => {
            parser.advance_token();
            let Expr::Cast { expr, data_type, format: None, .. } =
                parser.parse_cast_expr(CastKind::TryCast)?
            else {
                return unexpected(parser, "a cast");
            };
            Ok(Some(conversion(true, data_type, expr, Vec::new())))
        }
        name if WITH_DATE_PART.contains(&name) => {
            let span = parser.next_token().span;
            parser.expect_token(&Token::LParen)?;
            let part = word_as_string(parser)?;
            let arguments = with_more_arguments(parser, vec![part])?;
            parser.expect_token(&Token::RParen)?;
            Ok(Some(call(name, span, arguments)))
        }
        _ => Ok(None),
    }
}

fn names_type(token: &Token) -> bool {
    matches!(token, Token::Word(word) if word.quote_style != Some('"')
        && TYPE_NAMES.iter().any(|name| word.value.eq_ignore_ascii_case(name)))
}

fn convert(parser: &mut Parser, is_try: bool) -> Parsed<Expr> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let data_type = super::type_name::type_with_lengths(parser, false)?;
    parser.expect_token(&Token::Comma)?;
    let expr = Box::new(parser.parse_expr()?);
    let style = parser.consume_token(&Token::Comma).then(|| parser.parse_expr()).transpose()?;
    parser.expect_token(&Token::RParen)?;
    Ok(conversion(is_try, data_type, expr, style.into_iter().collect()))
}

fn conversion(is_try: bool, data_type: DataType, expr: Box<Expr>, styles: Vec<Expr>) -> Expr {
    let data_type = Some(data_type);
    Expr::Convert { is_try, expr, data_type, charset: None, target_before_value: true, styles }
}
