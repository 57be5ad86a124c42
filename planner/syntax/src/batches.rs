//! Cutting the text of a script at its GO lines, for a client that sends a batch at a time.

use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::Source;
use crate::dialect::{SCRIPT, is_separator, mask_subscripts};

#[derive(Debug, PartialEq, Eq)]
pub struct ScriptPart<'a> {
    pub text: &'a str,
    /// The one that it starts on, from 1.
    pub line: usize,
    /// The count after its GO.
    pub repeats: u64,
}

/// A GO inside a string or a comment cuts nothing. From any text that is no token, the rest of the
/// script is one batch, whose error the server will tell.
pub fn split_batches(text: &str) -> Vec<ScriptPart<'_>> {
    let (source, mut tokens) = (Source::new(text), Vec::<TokenWithSpan>::new());
    let _ = Tokenizer::new(&SCRIPT, &mask_subscripts(text))
        .tokenize_with_location_into_buf(&mut tokens);
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let (mut parts, mut start, mut line) = (Vec::new(), 0, 1);
    for (at, token) in tokens.iter().enumerate() {
        if !is_separator(at.checked_sub(1).map(|before| &tokens[before]), &tokens[at..]) {
            continue;
        }
        let count = tokens.get(at + 1).filter(|next| next.span.start.line == token.span.start.line);
        let (repeats, last) = match count.map(|count| (&count.token, count)) {
            Some((Token::Number(digits, _), count)) => (digits.parse().ok(), count),
            _ => (Some(1), token),
        };
        if let (Some(repeats), Some(range)) = (repeats, source.range(token.span.union(&last.span)))
        {
            parts.push(ScriptPart { text: &text[start..range.start], line, repeats });
            (start, line) = (range.end, token.span.start.line as usize);
        }
    }
    parts.push(ScriptPart { text: &text[start..], line, repeats: 1 });
    parts
}
