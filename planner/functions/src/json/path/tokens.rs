//! The words, numbers, strings and symbols of a path.

use threescore_types::json::Json;
use threescore_types::{Result, SqlError, bail, sql_error};

/// Parsing and evaluating recurse at most once for each token.
const TOKENS_MAX: usize = 2000;

/// Longer ones first.
const SYMBOLS: [&str; 27] = [
    "**", "==", "!=", "<>", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "/", "%", "(",
    ")", "[", "]", "{", "}", ",", ".", "?", "@", "$",
];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token {
    Word(String),
    String(String),
    /// As `jsonb` spells it.
    Number(String),
    Variable(String),
    Symbol(&'static str),
}

pub(super) fn syntax_error(near: Option<&str>) -> SqlError {
    match near {
        Some(text) => {
            sql_error!(SyntaxError, "syntax error at or near \"{text}\" of jsonpath input")
        }
        None => sql_error!(SyntaxError, "syntax error at end of jsonpath input"),
    }
}

fn is_word_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub(super) fn tokens(text: &str) -> Result<Vec<Token>> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        if tokens.len() == TOKENS_MAX {
            bail!(StatementTooComplex, "a jsonpath has at most {TOKENS_MAX} tokens");
        }
        let (token, length) = token(rest)?;
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// The first token, and its length.
fn token(text: &str) -> Result<(Token, usize)> {
    if let Some(name) = text.strip_prefix('$')
        && name.starts_with(|first| first == '"' || is_word_part(first))
    {
        let (name, length) = if name.starts_with('"') { string(name)? } else { word(name) };
        return Ok((Token::Variable(name), length + 1));
    }
    match text.as_bytes() {
        [b'"', ..] => string(text).map(|(text, length)| (Token::String(text), length)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text),
        _ if text.starts_with(is_word_part) => {
            let (word, length) = word(text);
            Ok((Token::Word(word), length))
        }
        _ => match SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => Err(syntax_error(Some(&text[..text.ceil_char_boundary(1)]))),
        },
    }
}

fn word(text: &str) -> (String, usize) {
    let length = text.find(|next| !is_word_part(next)).unwrap_or(text.len());
    (text[..length].to_owned(), length)
}

fn string(text: &str) -> Result<(String, usize)> {
    let (mut json, mut characters) = (String::from('"'), text.char_indices().skip(1));
    while let Some((at, character)) = characters.next() {
        match character {
            '"' => {
                let value = serde_json::from_str(&(json + "\""));
                return Ok((value.map_err(|_| syntax_error(Some(&text[..=at])))?, at + 1));
            }
            // Unlike in JSON, any other character may be escaped, and stands for itself.
            '\\' => match characters.next() {
                Some((_, known)) if "\"\\bfnrtu".contains(known) => json.extend(['\\', known]),
                other => json.extend(other.map(|(_, itself)| itself)),
            },
            _ => json.push(character),
        }
    }
    Err(syntax_error(None))
}

fn number(text: &str) -> Result<(Token, usize)> {
    let digits_from =
        |start: usize| start + text[start..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits_from(0);
    if let [b'.', b'0'..=b'9', ..] = text.as_bytes()[end..] {
        end = digits_from(end + 1);
    }
    match text.as_bytes()[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => end = digits_from(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end = digits_from(end + 2),
        _ => {}
    }
    let written = format!("{}{}", if text.starts_with('.') { "0" } else { "" }, &text[..end]);
    let number = Json::parse(&written).map_err(|_| syntax_error(Some(&text[..end])))?;
    Ok((Token::Number(number.to_text()), end))
}
