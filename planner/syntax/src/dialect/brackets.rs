//! Square brackets, which enclose a subscript in PostgreSQL and a name in T-SQL.
//!
//! A name may hold anything, as `[Customer's name]` does, so the text is looked over before it is
//! cut into tokens. Brackets that cannot be a name are masked. The rest become words, and one of
//! those that follows an operand is read again as a subscript:
//!
//! | Written | Read as |
//! |---|---|
//! | `ARRAY[a]`, `int[]`, `a[b[1]]`, `j['key']` | brackets, by the mask |
//! | `FROM [t]`, `a + [b]` | a name, as no operand is before it |
//! | `a [Total Sales]` | a name, as it is no expression |
//! | `a[1]`, `a [b]` | a subscript that remembers its name: the binder may find it is an alias |

use std::borrow::Cow;

use sqlparser::ast::{Expr, Subscript};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::primary::subscript;
use super::{SCRIPT, ahead, prepare_tokens, respell};

/// Stands for the `[` of a subscript. No message can hold it.
pub(super) const MASK: char = '\0';
/// Four for each of the 128 characters that SQL Server allows.
const NAME_BYTES_MAX: usize = 512;

#[derive(PartialEq)]
enum Open {
    Constructor,
    Other,
}

/// The text with [`MASK`] for each `[` that does not open a name.
pub fn mask_subscripts(text: &str) -> Cow<'_, str> {
    if !text.contains('[') {
        return text.into();
    }
    let mut masked = String::with_capacity(text.len());
    let mut open = Vec::new();
    // Where the last piece that is not a comment or a space ended.
    let mut significant = 0;
    while let Some(first) = text[masked.len()..].chars().next() {
        let (at, rest) = (masked.len(), &text[masked.len()..]);
        let mut length = piece_length(rest);
        match first {
            '[' => match classify(&text[..significant], significant == at, &rest[1..], &open) {
                Some(kind) => {
                    open.push(kind);
                    masked.push(MASK);
                    significant = at + 1;
                    continue;
                }
                None => length = quoted_length(rest, b']', false),
            },
            '(' if !open.is_empty() => open.push(Open::Other),
            ')' | ']' => drop(open.pop()),
            _ => {}
        }
        masked.push_str(&rest[..length]);
        if !first.is_whitespace() && !rest.starts_with("--") && !rest.starts_with("/*") {
            significant = masked.len();
        }
    }
    masked.into()
}

fn is_word_part(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '$') || !letter.is_ascii()
}

/// What a `[` opens, given the text on both sides; `None` for a name.
fn classify(before: &str, touches: bool, after: &str, open: &[Open]) -> Option<Open> {
    let stem = before.trim_end_matches(is_word_part);
    let is_inner = open.last() == Some(&Open::Constructor) && before.ends_with(['[', ',']);
    if is_inner || before[stem.len()..].eq_ignore_ascii_case("array") {
        return Some(Open::Constructor);
    }
    let Some(end) = after.bytes().take(NAME_BYTES_MAX).position(|byte| byte == b']') else {
        return Some(Open::Other);
    };
    let content = after[..end].trim();
    let closings = after[end..].bytes().take(NAME_BYTES_MAX).take_while(|it| *it == b']').count();
    let follows_operand = stem.len() < before.len() || before.ends_with([')', ']', '"']);
    let is_subscript = content.starts_with(['\'', '"'])
        || (touches && (content.contains(['[', '\'']) || !open.is_empty()))
        || (closings.is_multiple_of(2) && (content.contains('[') || !open.is_empty()));
    (content.is_empty() || (follows_operand && is_subscript)).then_some(Open::Other)
}

/// The bytes of the string, quoted name, comment, word or single character that opens the text.
fn piece_length(text: &str) -> usize {
    let word = || text.find(|letter| !is_word_part(letter)).unwrap_or(text.len());
    match text.as_bytes() {
        [quote @ (b'\'' | b'"'), ..] => quoted_length(text, *quote, false),
        [b'e' | b'E', b'\'', ..] => 1 + quoted_length(&text[1..], b'\'', true),
        [b'-', b'-', ..] => text.find(['\n', '\r']).unwrap_or(text.len()),
        [b'/', b'*', ..] => comment_length(text),
        [b'$', ..] => dollar_quoted_length(text).unwrap_or_else(word),
        _ => word().max(1),
    }
}

/// Up to the closing mark, which stands for itself when doubled.
fn quoted_length(text: &str, close: u8, has_escapes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        if byte == close && bytes.get(at + 1) != Some(&close) {
            return at + 1;
        }
        at += if byte == close || (has_escapes && byte == b'\\') { 2 } else { 1 };
    }
    text.len()
}

fn comment_length(text: &str) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match text.as_bytes()[at..] {
            [] => break,
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

fn dollar_quoted_length(text: &str) -> Option<usize> {
    let end = 1 + text[1..].find(|letter| letter == '$' || !is_word_part(letter))?;
    let tag = text.get(..=end).filter(|tag| tag.ends_with('$'))?;
    Some(text[tag.len()..].find(tag).map_or(text.len(), |length| length + 2 * tag.len()))
}

/// Takes the next token, if it is a bracketed name that also reads as a subscript. An index comes
/// as an [`Expr::Named`] with that name.
pub(super) fn name_as_subscript(parser: &mut Parser) -> Option<Subscript> {
    let Token::Word(word) = ahead(parser, 0) else { return None };
    let name = word.to_ident(parser.peek_token_ref().span);
    if name.quote_style != Some('[') {
        return None;
    }
    let origin = name.span.start;
    let shift = |place: Location| match place.line {
        1 => Location::new(origin.line, origin.column + place.column),
        line => Location::new(origin.line + line - 1, place.column),
    };
    let mut tokens = Tokenizer::new(&SCRIPT, &name.value).tokenize_with_location().ok()?;
    for TokenWithSpan { span, .. } in &mut tokens {
        (span.start, span.end) = (shift(span.start), shift(span.end));
    }
    let mut tokens = respell(prepare_tokens(tokens).ok()?, true).ok()?.tokens;
    tokens.push(TokenWithSpan::wrap(Token::RBracket));
    let mut inner = Parser::new(&SCRIPT).with_tokens_with_locations(tokens);
    let found = subscript(&mut inner).ok()?;
    if (ahead(&inner, 0), ahead(&inner, 1)) != (&Token::RBracket, &Token::EOF) {
        return None;
    }
    parser.advance_token();
    Some(match found {
        Subscript::Index { index } => {
            Subscript::Index { index: Expr::Named { expr: Box::new(index), name } }
        }
        slice => slice,
    })
}
