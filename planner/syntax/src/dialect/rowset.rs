//! Turns OPENROWSET, which sqlparser cannot read, into forms that it can.
//!
//! | Written | Becomes |
//! |---|---|
//! | `OPENROWSET(BULK ...) WITH (...)` | a call of [`OPENROWSET`] on that text, for `parse_rowset` |
//! | `r.filename()`, `r.filepath(1)` | the columns `r."filename()"`, `r."filepath(1)"` |

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::is_word;
use crate::Source;

/// No name without quotes has a space.
pub const OPENROWSET: &str = "OPEN ROWSET";

fn opens_rowset(tokens: &[TokenWithSpan]) -> bool {
    matches!(tokens, [name, open, bulk, ..]
        if open.token == Token::LParen && is_word(&name.token, "openrowset") && is_word(&bulk.token, "bulk"))
}

/// The place of the parenthesis that closes the one at `open`.
fn closing(tokens: &[TokenWithSpan], open: usize) -> Option<usize> {
    let mut depth = 0;
    let closes = |it: &TokenWithSpan| {
        depth += i32::from(it.token == Token::LParen) - i32::from(it.token == Token::RParen);
        depth == 0
    };
    Some(open + tokens[open..].iter().position(closes)?)
}

fn last_of_rowset(tokens: &[TokenWithSpan]) -> Option<usize> {
    let close = closing(tokens, 1)?;
    match &tokens[close + 1..] {
        [with, open, ..] if is_word(&with.token, "with") && open.token == Token::LParen => {
            closing(tokens, close + 2)
        }
        _ => Some(close),
    }
}

/// The column that `.filename()` or `.filepath(n)` stands for, and how many tokens follow the dot.
fn path_column(tokens: &[TokenWithSpan]) -> Option<(String, usize)> {
    let [dot, name, open, rest @ ..] = tokens else { return None };
    let name = ["filename", "filepath"].into_iter().find(|it| is_word(&name.token, it))?;
    if dot.token != Token::Period || open.token != Token::LParen {
        return None;
    }
    match (&rest.first()?.token, rest.get(1).map(|it| &it.token)) {
        (Token::RParen, _) => Some((format!("{name}()"), 3)),
        (Token::Number(number, _), Some(Token::RParen)) => Some((format!("{name}({number})"), 4)),
        _ => None,
    }
}

/// The tokens have no whitespace among them.
pub fn fold_rowsets(tokens: Vec<TokenWithSpan>, source: &Source) -> Vec<TokenWithSpan> {
    if !(0..tokens.len()).any(|at| opens_rowset(&tokens[at..])) {
        return tokens;
    }
    let (mut output, mut rest) = (Vec::with_capacity(tokens.len()), &tokens[..]);
    while let Some(first) = rest.first() {
        let taken = if opens_rowset(rest) {
            // What is never closed is left for the parser to refuse.
            let Some(last) = last_of_rowset(rest) else { break };
            let span = rest[1].span.union(&rest[last].span);
            let text = Token::SingleQuotedString(source.slice(span).unwrap_or_default().to_owned());
            output.extend([
                TokenWithSpan::new(Token::make_word(OPENROWSET, None), first.span),
                rest[1].clone(),
                TokenWithSpan::new(text, span),
                rest[last].clone(),
            ]);
            last + 1
        } else if let Some((name, length)) = path_column(rest) {
            let span = rest[1].span.union(&rest[length].span);
            output.extend([
                first.clone(),
                TokenWithSpan::new(Token::make_word(&name, Some('"')), span),
            ]);
            length + 1
        } else {
            output.push(first.clone());
            1
        };
        rest = &rest[taken..];
    }
    output.extend_from_slice(rest);
    output
}
