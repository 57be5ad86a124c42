//! The text forms of arrays and records: `{1,NULL,"a b"}` and `(1,,"a b")`.

use std::iter::Peekable;
use std::str::Chars;

use crate::input::{is_space, trim_space};
use crate::{
    RecordField, Result, SqlError, SqlType, TextStyle, Value, parse_text, sql_error, write_text,
};

/// Why a literal is malformed.
type Malformed = &'static str;

const UNEXPECTED_END: Malformed = "Unexpected end of input.";

fn malformed(kind: &str, text: &str, detail: Malformed) -> SqlError {
    sql_error!(InvalidTextRepresentation, "malformed {kind} literal: \"{text}\"").detail(detail)
}

fn skip_space(characters: &mut Peekable<Chars>) {
    while characters.next_if(|next| is_space(*next)).is_some() {}
}

pub(crate) fn parse_array(text: &str, element: &SqlType, style: &TextStyle) -> Result<Value> {
    let fail = |detail| malformed("array", text, detail);
    let (declared_length, body) = split_bounds(text)?;
    let Some(body) = body.strip_prefix('{') else {
        return Err(fail("Array value must start with \"{\" or dimension information."));
    };
    let mut characters = body.chars().peekable();
    let mut values = Vec::new();
    skip_space(&mut characters);
    if characters.peek() == Some(&'{') {
        return Err(SqlError::unsupported("an array of more than one dimension"));
    }
    let mut is_closed = characters.next_if_eq(&'}').is_some();
    let mut texts = Vec::new();
    while !is_closed {
        texts.push(read_element(&mut characters).map_err(fail)?);
        is_closed = characters.next() == Some('}');
    }
    if characters.next().is_some() {
        return Err(fail("Junk after closing right brace."));
    }
    if declared_length.is_some_and(|length| length != texts.len()) {
        return Err(fail("Specified array dimensions do not match array contents."));
    }
    for text in texts {
        values.push(text.map_or(Ok(Value::Null), |text| parse_text(&text, element, style))?);
    }
    Ok(Value::List(values))
}

/// Separates a leading `[1:3]=` from the elements.
fn split_bounds(text: &str) -> Result<(Option<usize>, &str)> {
    let trimmed = trim_space(text);
    let Some(rest) = trimmed.strip_prefix('[') else { return Ok((None, trimmed)) };
    let fail = |detail| malformed("array", text, detail);
    let (bounds, rest) =
        rest.split_once(']').ok_or_else(|| fail("Missing \"]\" after array dimensions."))?;
    let (lower, upper) = bounds.split_once(':').unwrap_or(("1", bounds));
    let (Ok(lower), Ok(upper)) = (lower.parse::<i64>(), upper.parse::<i64>()) else {
        return Err(fail("\"[\" must introduce explicitly-specified array dimensions."));
    };
    if lower != 1 || rest.starts_with('[') {
        return Err(SqlError::unsupported("an array with other bounds than [1:n]"));
    }
    let body = trim_space(rest).strip_prefix('=');
    let body = body.ok_or_else(|| fail("Missing \"=\" after array dimensions."))?;
    Ok((Some(usize::try_from(upper).unwrap_or(usize::MAX)), trim_space(body)))
}

/// Reads up to the comma or brace that ends an element. `None` is NULL.
fn read_element(characters: &mut Peekable<Chars>) -> Result<Option<String>, Malformed> {
    let mut element = String::new();
    skip_space(characters);
    if characters.next_if_eq(&'"').is_some() {
        loop {
            match characters.next().ok_or(UNEXPECTED_END)? {
                '"' => break,
                '\\' => element.push(characters.next().ok_or(UNEXPECTED_END)?),
                other => element.push(other),
            }
        }
        skip_space(characters);
        return match characters.peek().ok_or(UNEXPECTED_END)? {
            ',' | '}' => Ok(Some(element)),
            _ => Err("Unexpected array element."),
        };
    }
    let (mut kept_length, mut has_escape) = (0, false);
    while let Some(next) = characters.next_if(|next| !matches!(next, ',' | '}')) {
        match next {
            '"' => return Err("Unexpected array element."),
            '{' => return Err("Unexpected \"{\" character."),
            '\\' => {
                element.push(characters.next().ok_or(UNEXPECTED_END)?);
                has_escape = true;
            }
            other => element.push(other),
        }
        if !is_space(next) {
            kept_length = element.len();
        }
    }
    element.truncate(kept_length);
    match characters.peek().ok_or(UNEXPECTED_END)? {
        ',' if element.is_empty() => Err("Unexpected \",\" character."),
        _ if element.is_empty() => Err("Unexpected \"}\" character."),
        _ => Ok((has_escape || !element.eq_ignore_ascii_case("null")).then_some(element)),
    }
}

pub(crate) fn parse_record(text: &str, fields: &[RecordField], style: &TextStyle) -> Result<Value> {
    if fields.is_empty() {
        return Err(SqlError::unsupported("input of anonymous composite types"));
    }
    let fail = |detail| malformed("record", text, detail);
    let body = trim_space(text).strip_prefix('(');
    let mut characters = body.ok_or_else(|| fail("Missing left parenthesis."))?.chars().peekable();
    let mut values = Vec::with_capacity(fields.len());
    for (index, field) in fields.iter().enumerate() {
        if index > 0 && characters.next() != Some(',') {
            return Err(fail("Too few columns."));
        }
        let text = read_field(&mut characters).map_err(fail)?;
        values.push(text.map_or(Ok(Value::Null), |text| parse_text(&text, &field.ty, style))?);
    }
    match (characters.next(), characters.next()) {
        (Some(')'), None) => Ok(Value::List(values)),
        (Some(')'), Some(_)) => Err(fail("Junk after right parenthesis.")),
        _ => Err(fail("Too many columns.")),
    }
}

/// Reads up to the comma or parenthesis that ends a field. Nothing at all is NULL.
fn read_field(characters: &mut Peekable<Chars>) -> Result<Option<String>, Malformed> {
    let mut field: Option<String> = None;
    let mut is_quoted = false;
    while let Some(next) = characters.next_if(|next| is_quoted || !matches!(next, ',' | ')')) {
        let field = field.get_or_insert_default();
        match next {
            '\\' => field.push(characters.next().ok_or(UNEXPECTED_END)?),
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => field.push('"'),
            '"' => is_quoted = !is_quoted,
            other => field.push(other),
        }
    }
    characters.peek().ok_or(UNEXPECTED_END)?;
    Ok(field)
}

pub(crate) fn write_array(values: &[Value], ty: &SqlType, style: &TextStyle, out: &mut Vec<u8>) {
    out.push(b'{');
    for (index, value) in values.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        if value.is_null() {
            out.extend_from_slice(b"NULL");
            continue;
        }
        let start = out.len();
        write_text(value, ty, style, out);
        let written = &out[start..];
        let is_ambiguous = needs_quotes(written, b"{}") || written.eq_ignore_ascii_case(b"null");
        if is_ambiguous && !matches!(ty, SqlType::Array(_)) {
            quote_from(start, |_| b'\\', out);
        }
    }
    out.push(b'}');
}

pub(crate) fn write_record(
    values: &[Value],
    fields: &[RecordField],
    style: &TextStyle,
    out: &mut Vec<u8>,
) {
    out.push(b'(');
    for (index, (value, field)) in values.iter().zip(fields).enumerate() {
        if index > 0 {
            out.push(b',');
        }
        if !value.is_null() {
            let start = out.len();
            write_text(value, &field.ty, style, out);
            if needs_quotes(&out[start..], b"()") {
                quote_from(start, |special| special, out);
            }
        }
    }
    out.push(b')');
}

fn needs_quotes(text: &[u8], brackets: &[u8; 2]) -> bool {
    let is_special = |byte: &u8| {
        matches!(byte, b'"' | b'\\' | b',')
            || brackets.contains(byte)
            || is_space(char::from(*byte))
    };
    text.is_empty() || text.iter().any(is_special)
}

/// Puts what was written since `start` in quotes, with an escape before each quote and backslash.
fn quote_from(start: usize, escape: fn(u8) -> u8, out: &mut Vec<u8>) {
    let text = out.split_off(start);
    out.push(b'"');
    for byte in text {
        if matches!(byte, b'"' | b'\\') {
            out.push(escape(byte));
        }
        out.push(byte);
    }
    out.push(b'"');
}
