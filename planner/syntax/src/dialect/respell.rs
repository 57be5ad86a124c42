//! Rare spellings that sqlparser lacks, turned into ones that it has.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use threescore_types::{Result, bail};

use super::traversal::move_traversal;
use super::{is_word, keyword_of};

const RECORD_FUNCTIONS: [&str; 4] =
    ["json_to_record", "json_to_recordset", "jsonb_to_record", "jsonb_to_recordset"];

fn are_words(tokens: &[TokenWithSpan], words: &[&str]) -> bool {
    tokens.len() >= words.len()
        && tokens.iter().zip(words).all(|(it, word)| is_word(&it.token, word))
}

/// The tokens have no whitespace among them.
pub fn respell(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    tokens.windows(2).try_for_each(|pair| check_number(&pair[0], &pair[1]))?;
    let mut output: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let (mut open_parentheses, mut rest) = (Vec::new(), tokens.into_iter());
    while let Some(token) = rest.next() {
        match token.token {
            Token::LParen => open_parentheses.push(output.len()),
            Token::RParen => {
                output.push(token);
                if let Some(open) = open_parentheses.pop() {
                    let taken = after_parenthesis(&mut output, open, rest.as_slice())?;
                    rest.by_ref().take(taken).for_each(drop);
                }
                continue;
            }
            // Locks are on tables, so the weaker ones are the two that sqlparser knows.
            _ if keyword_of(&token.token) == Keyword::FOR => {
                let skipped = [&["no", "key", "update"][..], &["key", "share"]]
                    .into_iter()
                    .find(|words| are_words(rest.as_slice(), words))
                    .map_or(0, |words| words.len() - 1);
                rest.by_ref().take(skipped).for_each(drop);
            }
            // ALL is the default.
            _ if keyword_of(&token.token) == Keyword::ALL
                && are_words(&output[output.len().saturating_sub(2)..], &["group", "by"]) =>
            {
                continue;
            }
            _ => {}
        }
        output.push(token);
    }
    Ok(output)
}

/// `1_000` and `12abc` are mistakes, not numbers with an alias.
fn check_number(number: &TokenWithSpan, next: &TokenWithSpan) -> Result<()> {
    if let (Token::Number(digits, _), Token::Word(word)) = (&number.token, &next.token)
        && word.quote_style.is_none()
        && number.span.end == next.span.start
    {
        bail!(SyntaxError, "trailing junk after numeric literal at or near \"{digits}{word}\"");
    }
    Ok(())
}

/// Looks at what surrounds a pair of parentheses. Returns how many tokens of `rest` it has used.
fn after_parenthesis(
    output: &mut Vec<TokenWithSpan>,
    open: usize,
    rest: &[TokenWithSpan],
) -> Result<usize> {
    let before = &output[open.saturating_sub(2)..open];
    let Some(last) = before.last().cloned() else { return Ok(0) };
    let is_fetch = are_words(before, &["fetch", "first"]) || are_words(before, &["fetch", "next"]);
    // `FETCH FIRST (a + b) ROWS ONLY` is `LIMIT (a + b)`.
    if is_fetch && (are_words(rest, &["rows", "only"]) || are_words(rest, &["row", "only"])) {
        output
            .splice(open - 2..open, [TokenWithSpan::new(Token::make_keyword("LIMIT"), last.span)]);
        return Ok(2);
    }
    // In `json_to_record(a) AS (b int)` the alias is the function's name.
    if RECORD_FUNCTIONS.iter().any(|name| is_word(&last.token, name))
        && let [keyword, TokenWithSpan { token: Token::LParen, .. }, ..] = rest
        && keyword_of(&keyword.token) == Keyword::AS
    {
        output.extend([keyword.clone(), last]);
        return Ok(1);
    }
    if matches!(keyword_of(&last.token), Keyword::AS | Keyword::MATERIALIZED) {
        return move_traversal(output, open, rest);
    }
    Ok(0)
}
