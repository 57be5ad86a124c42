//! A pass over the tokens, for the syntax that sqlparser's clause parsers have no hook for.

use sqlparser::ast::{Expr, Value};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};
use threescore_types::Result;

use super::{is_word, keyword_of, keywords};

/// `ROWS FROM (f(), g())` is read as a call of a function with this name.
pub const ROWS_FROM: &str = "ROWS FROM";

/// A window frame's EXCLUDE. The tree has no place for it, so it travels at the head of
/// PARTITION BY, as a placeholder that nobody can write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exclusion {
    CurrentRow,
    Group,
    Ties,
    NoOthers,
}

const EXCLUSIONS: [(&str, Exclusion); 4] = [
    ("EXCLUDE CURRENT ROW", Exclusion::CurrentRow),
    ("EXCLUDE GROUP", Exclusion::Group),
    ("EXCLUDE TIES", Exclusion::Ties),
    ("EXCLUDE NO OTHERS", Exclusion::NoOthers),
];

/// Separates a window's exclusion from its real PARTITION BY.
pub fn split_exclusion(partition: &[Expr]) -> (Exclusion, &[Expr]) {
    if let [Expr::Value(first), rest @ ..] = partition
        && let Value::Placeholder(marker) = &first.value
        && let Some((_, exclusion)) = EXCLUSIONS.iter().find(|(words, _)| words == marker)
    {
        return (*exclusion, rest);
    }
    (Exclusion::NoOthers, partition)
}

/// Drops whitespace, and respells what sqlparser would misread.
pub fn prepare_tokens(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = super::respell::respell(without_whitespace(tokens))?;
    for index in 0..tokens.len() {
        demote_keyword(&mut tokens[index..]);
    }
    let mut output = Vec::with_capacity(tokens.len());
    let mut open_parentheses = Vec::new();
    for token in tokens {
        match token.token {
            Token::LParen => open_parentheses.push(output.len()),
            Token::RParen => {
                if let Some(open) = open_parentheses.pop() {
                    move_exclusion(&mut output, open);
                    if unwrap_fetch_count(&mut output, open) {
                        continue;
                    }
                }
            }
            _ => {}
        }
        output.push(token);
        shorten_lock_strength(&mut output);
        if join_rows_from(&mut output) {
            // Both of the parentheses that matched have moved up by one.
            open_parentheses.iter_mut().rev().take(2).for_each(|open| *open -= 1);
        }
    }
    Ok(output)
}

/// Also joins strings that only a line break separates.
fn without_whitespace(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut output: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len() / 2);
    let mut line_broken = false;
    for token in tokens {
        match (&token.token, output.last_mut()) {
            (Token::Whitespace(space), _) => {
                line_broken |=
                    matches!(space, Whitespace::Newline | Whitespace::SingleLineComment { .. });
                continue;
            }
            (
                Token::SingleQuotedString(more),
                Some(TokenWithSpan { token: Token::SingleQuotedString(text), span }),
            ) if line_broken => {
                text.push_str(more);
                span.end = token.span.end;
            }
            _ => output.push(token),
        }
        line_broken = false;
    }
    output
}

/// Makes a plain name of the first token, if only other databases give it a meaning.
fn demote_keyword(tokens: &mut [TokenWithSpan]) {
    let [TokenWithSpan { token: Token::Word(word), .. }, rest @ ..] = tokens else { return };
    let before_count =
        matches!(rest.first(), Some(next) if matches!(next.token, Token::Number(..)));
    if keywords::is_foreign(word.keyword) || (word.keyword == Keyword::TOP && !before_count) {
        word.keyword = Keyword::NoKeyword;
    }
}

fn ends_with(tokens: &[TokenWithSpan], words: &str) -> bool {
    let mut tokens = tokens.iter().rev();
    words.rsplit(' ').all(|word| tokens.next().is_some_and(|token| is_word(&token.token, word)))
}

/// `(name ... EXCLUDE TIES` becomes `(name PARTITION BY marker ...`.
fn move_exclusion(output: &mut Vec<TokenWithSpan>, open: usize) {
    let Some((words, _)) = EXCLUSIONS.iter().find(|(words, _)| ends_with(output, words)) else {
        return;
    };
    let clause = output.len() - words.split(' ').count();
    let after_frame = matches!(
        keyword_of(&output[clause - 1].token),
        Keyword::PRECEDING | Keyword::FOLLOWING | Keyword::ROW
    );
    if !after_frame {
        return;
    }
    let span = output[clause].span;
    output.truncate(clause);
    let keyword_at = |index: usize| output.get(index).map(|token| keyword_of(&token.token));
    let unnamed = matches!(
        keyword_at(open + 1),
        Some(
            Keyword::PARTITION | Keyword::ORDER | Keyword::ROWS | Keyword::RANGE | Keyword::GROUPS
        )
    );
    let start = if unnamed { open + 1 } else { open + 2 };
    let marker = Token::Placeholder((*words).to_owned());
    let (place, inserted) = match (keyword_at(start), keyword_at(start + 1)) {
        (Some(Keyword::PARTITION), Some(Keyword::BY)) => (start + 2, vec![marker, Token::Comma]),
        _ => (start, vec![Token::make_keyword("PARTITION"), Token::make_keyword("BY"), marker]),
    };
    output.splice(place..place, inserted.into_iter().map(|token| TokenWithSpan::new(token, span)));
}

/// `FETCH FIRST (n` loses its parenthesis, which sqlparser does not expect there.
fn unwrap_fetch_count(output: &mut Vec<TokenWithSpan>, open: usize) -> bool {
    let before = &output[..open];
    let found = output.len() == open + 2
        && (ends_with(before, "FETCH FIRST") || ends_with(before, "FETCH NEXT"));
    if found {
        output.remove(open);
    }
    found
}

/// `ROWS FROM (f(` becomes `"ROWS FROM" (f(`.
fn join_rows_from(output: &mut Vec<TokenWithSpan>) -> bool {
    let [.., rows, from, open, function, last] = output.as_slice() else { return false };
    let found = last.token == Token::LParen
        && open.token == Token::LParen
        && keyword_of(&from.token) == Keyword::FROM
        && keyword_of(&rows.token) == Keyword::ROWS
        && matches!(&function.token, Token::Word(word)
            if !keywords::is_reserved(word.keyword) && word.keyword != Keyword::VALUES);
    if found {
        let place = output.len() - 5;
        output[place].token = Token::make_word(ROWS_FROM, None);
        output.remove(place + 1);
    }
    found
}

/// FOR NO KEY UPDATE and FOR KEY SHARE become FOR UPDATE and FOR SHARE, whose lock is the same.
fn shorten_lock_strength(output: &mut Vec<TokenWithSpan>) {
    let last = output.len() - 1;
    match keyword_of(&output[last].token) {
        Keyword::UPDATE if ends_with(output, "FOR NO KEY UPDATE") => {
            drop(output.drain(last - 2..last))
        }
        Keyword::SHARE if ends_with(output, "FOR KEY SHARE") => drop(output.remove(last - 1)),
        _ => {}
    }
}
