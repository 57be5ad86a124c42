//! sqlparser's errors in PostgreSQL's words.

use sqlparser::tokenizer::{Location, Span, TokenizerError};
use threescore_types::{SqlError, sql_error};

use crate::Source;

/// How much of an unterminated token an error quotes.
const QUOTED_BYTES_MAX: usize = 200;

/// The syntax error for the token at `span`, which is empty at the end of the text.
pub(super) fn unexpected(source: &Source, span: Span) -> SqlError {
    match source.slice(span) {
        Some(token) => sql_error!(SyntaxError, "syntax error at or near \"{}\"", clip(token))
            .at(source.position(span)),
        None => sql_error!(SyntaxError, "syntax error at end of input")
            .at(u32::try_from(source.text().chars().count() + 1).ok()),
    }
}

/// Splits off the place that sqlparser appends to a message.
pub(super) fn location(message: &str) -> Option<Location> {
    let (_, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some(Location::new(line.parse().ok()?, column.parse().ok()?))
}

/// The error for text that is no token, which starts where the last token ended.
pub(super) fn from_tokenizer(source: &Source, error: &TokenizerError, start: Location) -> SqlError {
    let span = Span::new(start, start);
    let rest = source.range(span).map_or("", |range| &source.text()[range.start..]);
    let message = &error.message;
    let problem = if rest.starts_with("/*") {
        "unterminated /* comment"
    } else if rest.starts_with('"') {
        "unterminated quoted identifier"
    } else if message.contains("dollar-quoted") {
        "unterminated dollar-quoted string"
    } else if message.starts_with("Unterminated") {
        "unterminated quoted string"
    } else if message.contains("unicode") {
        "invalid Unicode escape"
    } else {
        "syntax error"
    };
    sql_error!(SyntaxError, "{problem} at or near \"{}\"", clip(rest)).at(source.position(span))
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(QUOTED_BYTES_MAX)]
}
