//! Writing text into SQL, and reading a qualified name back.

use arrow::array::ArrayRef;
use threescore_types::{Result, Value, quote_identifier, quote_literal, sql_error};

use super::format::{cast_to_text, text_at};
use crate::Call;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry
        .scalar("quote_ident(text) -> text", |call| {
            call.map1(|name: &str| Ok(quote_identifier(name)))
        })
        .infallible();
    registry.scalar("quote_literal(text) -> text", quote_value).infallible();
    registry.scalar("quote_literal(anyelement) -> text", quote_value).stable();
    registry.scalar("quote_nullable(text) -> text", quote_value).not_strict().infallible();
    registry.scalar("quote_nullable(anyelement) -> text", quote_value).not_strict().stable();
    registry.scalar("parse_ident(str text, strict bool?) -> text[]", |call| {
        let (texts, strict) = (call.reader::<&str>(0), call.optional::<bool>(1));
        call.map_rows(|row| {
            parse_identifiers(texts.get(row), strict.as_ref().is_none_or(|strict| strict.get(row)))
        })
    });
}

fn quote_value(call: &Call) -> Result<ArrayRef> {
    let texts = cast_to_text(call, 0)?;
    call.map_rows(|row| Ok(text_at(&texts, row).map_or("NULL".to_owned(), quote_literal)))
}

fn parse_identifiers(text: &str, strict: bool) -> Result<Value> {
    let invalid =
        || sql_error!(InvalidParameterValue, "string is not a valid identifier: \"{text}\"");
    let mut names = Vec::new();
    let mut rest = text.trim_ascii_start();
    loop {
        let (name, after) = match rest.strip_prefix('"') {
            Some(quoted) => quoted_name(quoted)
                .ok_or_else(|| invalid().detail("String has unclosed double quotes."))?,
            None => bare_name(rest),
        };
        if name.is_empty() {
            return Err(match rest.chars().next() {
                Some('"') => invalid().detail("Quoted identifier must not be empty."),
                Some('.') => invalid().detail("No valid identifier before \".\"."),
                _ if !names.is_empty() => invalid().detail("No valid identifier after \".\"."),
                _ => invalid(),
            });
        }
        names.push(Value::Text(name));
        rest = after.trim_ascii_start();
        match rest.strip_prefix('.') {
            Some(next) => rest = next.trim_ascii_start(),
            None if strict && !rest.is_empty() => return Err(invalid()),
            None => return Ok(Value::List(names)),
        }
    }
}

/// The name up to its closing quote, and what follows.
fn quoted_name(mut rest: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        name.push_str(part);
        let Some(after_doubled) = after.strip_prefix('"') else { return Some((name, after)) };
        name.push('"');
        rest = after_doubled;
    }
}

fn bare_name(text: &str) -> (String, &str) {
    let starts = |character: char| {
        character.is_ascii_alphabetic() || character == '_' || !character.is_ascii()
    };
    let continues =
        |character: char| starts(character) || character.is_ascii_digit() || character == '$';
    let rest = if text.starts_with(starts) { text.trim_start_matches(continues) } else { text };
    (text[..text.len() - rest.len()].to_ascii_lowercase(), rest)
}
