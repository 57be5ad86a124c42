//! Recognizes T-SQL's hints for queries, tables and joins, so that the token pass can drop them.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use threescore_types::{Result, SqlError};

use super::tsql_tokens::{is_any, opens_statement};
use super::{is_word, keyword_of};

#[rustfmt::skip]
const QUERY_HINTS: &[&str] = &[
    "concat", "disable", "expand", "fast", "force", "hash", "keep", "keepfixed", "loop", "maxdop",
    "maxrecursion", "merge", "optimize", "order", "querytraceon", "recompile", "robust", "use",
];

#[rustfmt::skip]
const TABLE_HINTS: &[&str] = &[
    "forcescan", "forceseek", "holdlock", "index", "noexpand", "nolock", "nowait", "paglock",
    "readcommitted", "readcommittedlock", "readpast", "readuncommitted", "repeatableread",
    "rowlock", "serializable", "tablock", "tablockx", "updlock", "xlock",
];

const LOCKING_HINTS: &[&str] =
    &["holdlock", "repeatableread", "serializable", "tablockx", "updlock", "xlock"];

/// An `OPTION (...)`.
#[derive(Debug, Clone)]
pub struct Hint {
    pub span: Span,
    pub label: Option<String>,
}

/// The tokens of `word (...)`, where the parentheses hold no more than hints may.
fn call_length(tokens: &[TokenWithSpan]) -> Option<usize> {
    const HINT_TOKENS_MAX: usize = 256;
    let mut depth = 0;
    let closes = |token: &TokenWithSpan| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth == 0
    };
    Some(tokens[1..].iter().take(HINT_TOKENS_MAX).position(closes)? + 2)
}

pub(super) fn is_join_hint(before: &[TokenWithSpan], rest: &[TokenWithSpan]) -> bool {
    matches!((before, rest), ([.., kind], [hint, join, ..]) if keyword_of(&join.token) == Keyword::JOIN
        && is_any(&hint.token, &["hash", "loop", "merge", "redistribute", "reduce", "replicate"])
        && is_any(&kind.token, &["inner", "outer", "left", "right", "full"]))
}

pub(super) fn table_hint_length(rest: &[TokenWithSpan]) -> Option<usize> {
    let [with, open, hint, ..] = rest else { return None };
    let found = keyword_of(&with.token) == Keyword::WITH
        && open.token == Token::LParen
        && is_any(&hint.token, TABLE_HINTS);
    found.then(|| call_length(rest))?
}

/// A query takes no locks, so a script that relies on one must fail. The target of a write is
/// locked in any case.
pub(super) fn refuse_locking(before: &[TokenWithSpan], hints: &[TokenWithSpan]) -> Result<()> {
    const READS: &[&str] = &["from", "join", "using"];
    const WRITES: &[&str] = &["delete", "insert", "merge", "update"];
    let Some(hint) = hints.iter().find(|it| is_any(&it.token, LOCKING_HINTS)) else {
        return Ok(());
    };
    let earlier = before.iter().rev().take(ALIAS_TOKENS_MAX).map(|it| &it.token);
    let mut clause = earlier.skip_while(|it| !is_any(it, READS) && !is_any(it, WRITES));
    let is_target = clause.next().is_some_and(|it| is_any(it, WRITES))
        || clause.next().is_some_and(|it| is_word(it, "delete"));
    if is_target {
        return Ok(());
    }
    let name = hint.token.to_string().to_uppercase();
    Err(SqlError::unsupported(format!("the hint {name} on a table that is read"))
        .hint("Use LOCK TABLE, or FOR UPDATE."))
}

/// `t (NOLOCK)` or `t a (NOLOCK)` in FROM, unless the statement has used a column of that name.
pub(super) fn is_bare_nolock(before: &[TokenWithSpan], rest: &[TokenWithSpan]) -> bool {
    /// `db.schema.t AS a`.
    const ITEM_TOKENS_MAX: usize = 7;
    let [open, hint, close, ..] = rest else { return false };
    if (&open.token, &close.token) != (&Token::LParen, &Token::RParen)
        || !is_word(&hint.token, "nolock")
    {
        return false;
    }
    let earlier =
        || before.iter().rev().map(|it| &it.token).take_while(|it| **it != Token::SemiColon);
    let item = earlier().take(ITEM_TOKENS_MAX + 1);
    let mut item = item.take_while(|it| matches!(it, Token::Word(_) | Token::Period));
    item.position(|it| is_any(it, &["from", "join"])).is_some_and(|length| length > 0)
        && !earlier().take(ALIAS_TOKENS_MAX).any(|it| is_word(it, "nolock"))
}

pub(super) fn query_hint_length(
    before: &[TokenWithSpan],
    rest: &[TokenWithSpan],
    script: bool,
) -> Option<usize> {
    let [option, open, first, second, ..] = rest else { return None };
    if keyword_of(&option.token) != Keyword::OPTION || open.token != Token::LParen {
        return None;
    }
    let length = call_length(rest)?;
    let is_last = rest.get(length).is_none_or(|next| {
        let opens_next = opens_statement(&next.token) || is_any(&next.token, &["go", "with"]);
        next.token == Token::SemiColon || (script && opens_next)
    });
    let is_hint = is_any(&first.token, QUERY_HINTS)
        || (is_word(&first.token, "label") && second.token == Token::Eq);
    // After one of these, `option` names a table; and `t option (a)` may rename a column to a.
    let is_name = is_any(&before.last()?.token, &["table", "exists", "as", "on", "from", "join"]);
    let is_read = || {
        let statement = before.iter().rev().take_while(|it| it.token != Token::SemiColon);
        let name = first.token.to_string();
        statement.take(ALIAS_TOKENS_MAX).any(|it| is_any(&it.token, &[&name, "option"]))
    };
    let is_alias = matches!(second.token, Token::RParen) && is_read();
    (is_last && is_hint && !is_name && !is_alias).then_some(length)
}

/// How far back a statement is searched for a use of what may be an alias.
const ALIAS_TOKENS_MAX: usize = 4096;

pub(super) fn label_in(hint: &[TokenWithSpan]) -> Option<String> {
    hint.array_windows().find_map(|[name, equals, value]| match &value.token {
        Token::SingleQuotedString(label) | Token::NationalStringLiteral(label)
            if is_word(&name.token, "label") && equals.token == Token::Eq =>
        {
            Some(label.clone())
        }
        _ => None,
    })
}
