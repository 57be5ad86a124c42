//! A pass over the tokens for T-SQL's spellings, so that the grammar meets few of them.
//!
//! | Written | Becomes |
//! |---|---|
//! | `#t` where a name is due | one word |
//! | `@@x`, and in a script `@x` | a placeholder |
//! | `db..t` | `db.dbo.t` |
//! | `!<`, `!>`, `+=` and the like | one operator |
//! | `0x1F` | a number |
//! | `TOP 0.5` | `TOP (0.5)` |
//! | `[WITH] (NOLOCK)`, the HASH of `INNER HASH JOIN` | nothing |
//! | `OPTION (...)` | nothing, and a [`Hint`] beside the tokens |
//! | `GO` on a line of its own, in a script | [`BATCH_END`] |

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};
use threescore_types::{Result, sql_error};

use super::brackets::MASK;
use super::hints::{
    Hint, is_bare_nolock, is_join_hint, label_in, query_hint_length, refuse_locking,
    table_hint_length,
};
use super::{is_word, keyword_of, keywords};

/// White space to the tokenizer, so no text gives it.
pub const BATCH_END: Token = Token::Char('\x0c');

/// How far PIVOT's FOR may lie from its parenthesis.
const PIVOT_TOKENS_MAX: usize = 256;

/// The words that end a statement without a semicolon, by opening the next or closing a block.
#[rustfmt::skip]
const STATEMENT_WORDS: &[&str] = &[
    "alter", "begin", "break", "commit", "continue", "copy", "create", "dbcc", "declare", "delete",
    "deny", "drop", "else", "end", "exec", "execute", "explain", "goto", "grant", "if", "insert",
    "kill", "merge", "print", "raiserror", "rename", "return", "revert", "revoke", "rollback",
    "save", "select", "set", "throw", "truncate", "update", "use", "waitfor", "while",
];

/// Words that are not reserved, yet are followed by a name rather than by an operator.
#[rustfmt::skip]
const NAME_OPENERS: &[&str] = &[
    "apply", "between", "by", "copy", "delete", "exists", "identity_insert", "insert", "like",
    "lock", "merge", "object", "percent", "set", "statistics", "ties", "truncate", "update",
    "vacuum",
];

pub struct Respelled {
    pub tokens: Vec<TokenWithSpan>,
    /// In the order written.
    pub hints: Vec<Hint>,
}

pub(super) fn is_any(token: &Token, words: &[&str]) -> bool {
    words.iter().any(|word| is_word(token, word))
}

pub fn opens_statement(token: &Token) -> bool {
    is_any(token, STATEMENT_WORDS)
}

pub fn respell(mut tokens: Vec<TokenWithSpan>, script: bool) -> Result<Respelled> {
    let (mut output, mut hints) = (Vec::with_capacity(tokens.len()), Vec::new());
    let mut at = 0;
    while at < tokens.len() {
        let rest = &tokens[at..];
        if let Some(length) = query_hint_length(&output, rest, script) {
            let span = rest[0].span.union(&rest[length - 1].span);
            hints.push(Hint { span, label: label_in(&rest[..length]) });
            at += length;
        } else if let Some(length) = table_hint_length(rest) {
            refuse_locking(&output, &rest[..length])?;
            at += length;
        } else if is_bare_nolock(&output, rest) {
            at += 3;
        } else if is_join_hint(&output, rest) {
            at += 1;
        } else if let Some(joined) = join_pair(&output, rest, script)? {
            let span = rest[0].span.union(&rest[1].span);
            output.extend(joined.into_iter().map(|token| TokenWithSpan::new(token, span)));
            at += 2;
        } else {
            let replacement = replace_one(&output, rest, script);
            let mut token = std::mem::replace(&mut tokens[at], TokenWithSpan::new_eof());
            token.token = replacement.unwrap_or(token.token);
            if keyword_of(&token.token) == Keyword::PIVOT {
                enclose_pivot_column(&mut tokens[at..]);
            }
            push(&mut output, token);
            at += 1;
        }
    }
    Ok(Respelled { tokens: output, hints })
}

/// sqlparser would read PIVOT's `k IN (...)` as one expression, unless `k` is in parentheses.
const PIVOT_FOR: Token = Token::Char('\x0b');

fn enclose_pivot_column(tokens: &mut [TokenWithSpan]) {
    if let Some(place) = pivot_for(tokens) {
        tokens[place].token = PIVOT_FOR;
    }
}

fn push(output: &mut Vec<TokenWithSpan>, token: TokenWithSpan) {
    let spelled = |made| TokenWithSpan::new(made, token.span);
    if token.token == Token::Period && output.last().is_some_and(|last| last.token == Token::Period)
    {
        output.push(spelled(Token::make_word("dbo", None)));
    }
    if keyword_of(&token.token) == Keyword::IN
        && let Some(back) = output.iter().rev().take(4).position(|it| it.token == PIVOT_FOR)
    {
        let place = output.len() - 1 - back;
        output.splice(place..=place, [Token::make_keyword("FOR"), Token::LParen].map(spelled));
        output.push(spelled(Token::RParen));
    }
    if matches!(&token.token, Token::Number(digits, _) if digits.contains('.'))
        && output.last().is_some_and(|last| keyword_of(&last.token) == Keyword::TOP)
    {
        return output.extend([spelled(Token::LParen), token.clone(), spelled(Token::RParen)]);
    }
    output.push(token);
}

/// The place of the FOR in `word (... FOR`.
fn pivot_for(tokens: &[TokenWithSpan]) -> Option<usize> {
    let mut depth = 0;
    for (place, token) in tokens.iter().enumerate().take(PIVOT_TOKENS_MAX).skip(1) {
        match &token.token {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            other if depth == 1 && keyword_of(other) == Keyword::FOR => return Some(place),
            _ => {}
        }
        if depth <= 0 {
            break;
        }
    }
    None
}

/// What the first of `rest` becomes, if it changes.
fn replace_one(before: &[TokenWithSpan], rest: &[TokenWithSpan], script: bool) -> Option<Token> {
    let TokenWithSpan { token, span } = &rest[0];
    let promoted = |word: &Word| Token::make_word(&word.value, None);
    match token {
        Token::Char(MASK) => Some(Token::LBracket),
        // `X'1F'` is longer by one.
        Token::HexStringLiteral(digits)
            if span.end.column == span.start.column + digits.len() as u64 + 2 =>
        {
            Some(Token::Number(u128::from_str_radix(digits, 16).ok()?.to_string(), false))
        }
        Token::Word(word) if is_word(token, "top") => {
            let opens_list = is_any(&before.last()?.token, &["select", "distinct", "all"]);
            (opens_list && rest.get(1)?.token == Token::LParen).then(|| promoted(word))
        }
        Token::Word(word) if is_any(token, &["pivot", "unpivot"]) => {
            pivot_for(rest).map(|_| promoted(word))
        }
        Token::Word(_) if script && is_separator(before.last(), rest) => Some(BATCH_END),
        _ => None,
    }
}

/// Whether the first of `rest` is a GO with nothing on its line but a count.
pub fn is_separator(previous: Option<&TokenWithSpan>, rest: &[TokenWithSpan]) -> bool {
    let line = rest[0].span.start.line;
    let mut beside = rest[1..].iter().take_while(|next| next.span.start.line == line).take(3);
    is_word(&rest[0].token, "go")
        && previous.is_none_or(|previous| previous.span.end.line < line)
        && beside.all(|next| matches!(next.token, Token::Number(..) | Token::SemiColon))
}

/// What the first two of `rest` become, if they touch and belong together.
fn join_pair(
    before: &[TokenWithSpan],
    rest: &[TokenWithSpan],
    script: bool,
) -> Result<Option<Vec<Token>>> {
    let [first, second, ..] = rest else { return Ok(None) };
    if first.span.end != second.span.start {
        return Ok(None);
    }
    let name = match &second.token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    };
    let variable = |sign: &str, name: &str| Token::Placeholder(format!("{sign}{name}"));
    Ok(Some(match (&first.token, &second.token, name) {
        (Token::Sharp, _, Some(name)) if expects_name(before) => {
            vec![Token::make_word(&format!("#{name}"), None)]
        }
        (Token::DoubleSharp, _, Some(_)) => {
            return Err(sql_error!(
                FeatureNotSupported,
                "global temporary tables are not supported"
            )
            .hint("Use a #table, or an ordinary one."));
        }
        (Token::AtAt, _, Some(name)) if script || expects_name(before) => {
            vec![variable("@@", name)]
        }
        (Token::AtSign, _, Some(name)) if script => vec![variable("@", name)],
        (Token::ArrowAt, _, Some(name)) if script => vec![Token::Lt, variable("@", name)],
        (Token::CaretAt, _, Some(name)) if script => vec![Token::Caret, variable("@", name)],
        (Token::ExclamationMark, Token::Lt, _) => vec![Token::GtEq],
        (Token::ExclamationMark, Token::Gt, _) => vec![Token::LtEq],
        (
            sign @ (Token::Plus | Token::Minus | Token::Mul | Token::Div | Token::Mod),
            Token::Eq,
            _,
        ) => {
            vec![Token::CustomBinaryOperator(format!("{sign}="))]
        }
        _ => return Ok(None),
    }))
}

/// Whether what has been read leaves room for a name, rather than for XOR.
fn expects_name(before: &[TokenWithSpan]) -> bool {
    let after_top = before.iter().rev().take(4).any(|it| keyword_of(&it.token) == Keyword::TOP);
    match before.last().map(|last| &last.token) {
        Some(token @ Token::Word(word)) => {
            let ends_operand = matches!(word.keyword, Keyword::END | Keyword::NULL);
            is_any(token, NAME_OPENERS) || !(ends_operand || keywords::is_column_name(word.keyword))
        }
        Some(Token::Number(..) | Token::RParen) => after_top,
        Some(Token::RBracket | Token::Placeholder(_) | Token::SingleQuotedString(_)) => false,
        _ => true,
    }
}
