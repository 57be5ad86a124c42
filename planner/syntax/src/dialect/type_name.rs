//! Type names. The standard's spellings become the names that `pg_type` has.

use sqlparser::ast::{
    ArrayElemTypeDef, DataType, Expr, Ident, IntervalFields, ObjectName, TypeModifier,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::primary::{cast, is_string, string};
use super::{Parsed, ahead, keyword_of, keywords, unexpected};

/// The most bits of mantissa for which `float(p)` is a `real`, and for which it exists at all.
const REAL_BITS_MAX: u64 = 24;
const DOUBLE_BITS_MAX: u64 = 53;

pub fn type_name(parser: &mut Parser) -> Parsed<DataType> {
    type_with_lengths(parser, true)
}

/// Without `default_length`, `char` alone has no length.
pub fn type_with_lengths(parser: &mut Parser, default_length: bool) -> Parsed<DataType> {
    let mut element = match standard_type(parser, default_length)? {
        Some(standard) => standard,
        None => generic_type(parser)?,
    };
    if let DataType::Interval { fields, precision: precision @ None } = &mut element {
        (*fields, *precision) = interval_fields(parser)?;
    }
    // Declared bounds and dimensions mean nothing in PostgreSQL.
    let mut is_array = parser.parse_keyword(Keyword::ARRAY);
    while array_bound(parser)? {
        is_array = true;
    }
    Ok(match is_array {
        true => DataType::Array(ArrayElemTypeDef::SquareBracket(Box::new(element), None)),
        false => element,
    })
}

/// Takes `[]` or `[n]`. The latter may have been cut out as a name.
fn array_bound(parser: &mut Parser) -> Parsed<bool> {
    if matches!(ahead(parser, 0), Token::Word(word)
        if word.quote_style == Some('[') && word.value.trim().parse::<u64>().is_ok())
    {
        parser.advance_token();
        return Ok(true);
    }
    let found = parser.consume_token(&Token::LBracket);
    if found && !parser.consume_token(&Token::RBracket) {
        parser.parse_literal_uint()?;
        parser.expect_token(&Token::RBracket)?;
    }
    Ok(found)
}

/// The tree has no place for a column's collation, so it travels as a modifier that nobody can write.
pub fn add_collation(data_type: &mut DataType, name: String) {
    match data_type {
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => {
            add_collation(element, name)
        }
        DataType::Custom(_, modifiers) => {
            modifiers.push(TypeModifier::String(name));
        }
        _ => {}
    }
}

/// Separates the name of a type's collation from its real modifiers.
pub fn split_collation(modifiers: &[TypeModifier]) -> (Option<&str>, &[TypeModifier]) {
    match modifiers {
        [rest @ .., TypeModifier::String(name)] => (Some(name), rest),
        _ => (None, modifiers),
    }
}

/// Reads a literal such as `timestamp with time zone '...'`, if one of a standard type is next.
pub fn typed_literal(parser: &mut Parser) -> Parsed<Option<Expr>> {
    let start = parser.index();
    match standard_type(parser, false) {
        Ok(Some(mut data_type)) if is_string(ahead(parser, 0)) => {
            let text = string(parser)?;
            if let DataType::Interval { fields, precision: precision @ None } = &mut data_type {
                (*fields, *precision) = interval_fields(parser)?;
            }
            Ok(Some(cast(text, data_type)))
        }
        // The word names a column or a function instead.
        _ => {
            while parser.index() > start {
                parser.prev_token();
            }
            Ok(None)
        }
    }
}

fn generic_type(parser: &mut Parser) -> Parsed<DataType> {
    match ahead(parser, 0) {
        Token::Word(word) if !keywords::is_reserved(word.keyword) => {}
        _ => return unexpected(parser, "a type"),
    }
    Ok(DataType::Custom(parser.parse_object_name(false)?, modifiers(parser)?))
}

/// A type that is spelled with keywords. `char` alone has length 1, except before a literal.
fn standard_type(parser: &mut Parser, default_length: bool) -> Parsed<Option<DataType>> {
    let span = parser.peek_token_ref().span;
    let keyword = match ahead(parser, 0) {
        Token::Word(word) if word.quote_style == Some('[') => {
            keyword_of(&Token::make_word(&word.value, None))
        }
        token => keyword_of(token),
    };
    let mut name = match keyword {
        Keyword::SMALLINT => "int2",
        Keyword::INT | Keyword::INTEGER => "int4",
        Keyword::BIGINT => "int8",
        Keyword::REAL => "float4",
        Keyword::FLOAT => "float8",
        Keyword::DOUBLE if keyword_of(ahead(parser, 1)) == Keyword::PRECISION => "float8",
        Keyword::NUMERIC | Keyword::DECIMAL | Keyword::DEC => "numeric",
        Keyword::BOOLEAN => "bool",
        Keyword::VARCHAR => "varchar",
        Keyword::CHAR | Keyword::CHARACTER | Keyword::NCHAR | Keyword::NATIONAL => "bpchar",
        Keyword::BIT => "bit",
        Keyword::TIME => "time",
        Keyword::TIMESTAMP => "timestamp",
        Keyword::INTERVAL => "interval",
        _ => return Ok(None),
    };
    parser.advance_token();
    match keyword {
        Keyword::DOUBLE => parser.advance_token(),
        Keyword::NATIONAL => {
            parser.expect_one_of_keywords(&[Keyword::CHAR, Keyword::CHARACTER])?;
        }
        Keyword::FLOAT => match parser.parse_optional_precision()? {
            Some(1..=REAL_BITS_MAX) => name = "float4",
            None | Some(1..=DOUBLE_BITS_MAX) => {}
            Some(_) => return unexpected(parser, "a precision of 1 to 53 bits"),
        },
        Keyword::INTERVAL => {
            return Ok(Some(DataType::Interval {
                fields: None,
                precision: parser.parse_optional_precision()?,
            }));
        }
        _ => {}
    }
    if matches!(name, "bpchar" | "bit") && parser.parse_keyword(Keyword::VARYING) {
        name = if name == "bit" { "varbit" } else { "varchar" };
    }
    let mut modifiers = modifiers(parser)?;
    if name == "bpchar" && default_length && modifiers.is_empty() {
        modifiers.push(TypeModifier::Number("1".to_owned(), false));
    }
    if matches!(name, "time" | "timestamp")
        && !parser.parse_keywords(&[Keyword::WITHOUT, Keyword::TIME, Keyword::ZONE])
        && parser.parse_keywords(&[Keyword::WITH, Keyword::TIME, Keyword::ZONE])
    {
        name = if name == "time" { "timetz" } else { "timestamptz" };
    }
    Ok(Some(DataType::Custom(ObjectName::from(vec![Ident::with_span(span, name)]), modifiers)))
}

fn modifiers(parser: &mut Parser) -> Parsed<Vec<TypeModifier>> {
    if !parser.consume_token(&Token::LParen) {
        return Ok(Vec::new());
    }
    let modifiers = parser.parse_comma_separated(|parser| {
        let sign = if parser.consume_token(&Token::Minus) { "-" } else { "" };
        let token = parser.next_token();
        match &token.token {
            Token::Number(digits, _) => Ok(TypeModifier::Number(format!("{sign}{digits}"), false)),
            Token::Word(word) => Ok(TypeModifier::Identifier(word.to_ident(token.span))),
            _ => parser.expected("a type modifier", token),
        }
    })?;
    parser.expect_token(&Token::RParen)?;
    Ok(modifiers)
}

fn interval_fields(parser: &mut Parser) -> Parsed<(Option<IntervalFields>, Option<u64>)> {
    use Keyword::{DAY, HOUR, MINUTE, MONTH, SECOND, TO, YEAR};
    let units = [YEAR, MONTH, DAY, HOUR, MINUTE, SECOND];
    let Some(leading) = parser.parse_one_of_keywords(&units) else { return Ok((None, None)) };
    let trailing =
        parser.parse_keyword(TO).then(|| parser.expect_one_of_keywords(&units)).transpose()?;
    let fields = match (leading, trailing) {
        (YEAR, None) => IntervalFields::Year,
        (MONTH, None) => IntervalFields::Month,
        (DAY, None) => IntervalFields::Day,
        (HOUR, None) => IntervalFields::Hour,
        (MINUTE, None) => IntervalFields::Minute,
        (SECOND, None) => IntervalFields::Second,
        (YEAR, Some(MONTH)) => IntervalFields::YearToMonth,
        (DAY, Some(HOUR)) => IntervalFields::DayToHour,
        (DAY, Some(MINUTE)) => IntervalFields::DayToMinute,
        (DAY, Some(SECOND)) => IntervalFields::DayToSecond,
        (HOUR, Some(MINUTE)) => IntervalFields::HourToMinute,
        (HOUR, Some(SECOND)) => IntervalFields::HourToSecond,
        (MINUTE, Some(SECOND)) => IntervalFields::MinuteToSecond,
        _ => return parser.expected_ref("a smaller unit", parser.get_current_token()),
    };
    let ends_in_seconds = trailing.unwrap_or(leading) == SECOND;
    Ok((Some(fields), if ends_in_seconds { parser.parse_optional_precision()? } else { None }))
}
