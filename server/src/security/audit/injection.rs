//! The marks that SQL injection leaves on a statement.
//!
//! These are guesses. Each looks for something that no application writes on purpose, and leaves
//! alone its innocent neighbours, such as `WHERE 1 = 1 AND ...` and a comment after a string.

use threescore_syntax::dialect::is_word;
use threescore_syntax::{Keyword, Token, tokens_of};

pub enum Finding {
    /// An application has let a value break its statement.
    Vulnerability(&'static str),
    Injection(&'static str),
}

pub fn examine(text: &str, is_malformed: bool) -> Option<Finding> {
    let (all, is_whole) = tokens_of(text);
    let tokens: Vec<&Token> = all.iter().filter(|it| !matches!(it, Token::Whitespace(_))).collect();
    let tails = || (0..tokens.len()).map(|at| &tokens[at..]);
    if tails().any(is_tautology) {
        Some(Finding::Injection("a condition that is always true"))
    } else if tails().any(is_union_probe) {
        Some(Finding::Injection("a UNION that probes for the number of columns"))
    } else if ends_in_discarded_quote(&all) {
        Some(Finding::Injection("a statement whose closing quote is commented out"))
    } else if is_malformed && (!is_whole || tails().any(is_broken_string)) {
        Some(Finding::Vulnerability("a statement with a stray quote"))
    } else {
        None
    }
}

fn is_constant(token: &Token) -> bool {
    matches!(token, Token::Number(..) | Token::SingleQuotedString(_))
}

/// `OR 1 = 1`.
fn is_tautology(tokens: &[&Token]) -> bool {
    matches!(tokens, [or, left, Token::Eq, right, ..] if is_word(or, "or") && is_constant(left) && left == right)
}

/// `= 'x' UNION SELECT NULL, NULL`, with nothing else selected.
fn is_union_probe(tokens: &[&Token]) -> bool {
    let [Token::Eq, value, union, rest @ ..] = tokens else { return false };
    if !is_constant(value) || !is_word(union, "union") {
        return false;
    }
    let is_filler = |token: &&Token| {
        matches!(token, Token::Comma | Token::SemiColon)
            || ["all", "select", "null"].iter().any(|word| is_word(token, word))
    };
    rest.iter().all(is_filler) && rest.iter().any(|token| is_word(token, "null"))
}

/// `name = 'x'; DROP TABLE t --' AND ...`: the comment starts with the application's own quote.
fn ends_in_discarded_quote(tokens: &[Token]) -> bool {
    let Some(comment @ Token::Whitespace(_)) = tokens.last() else { return false };
    let comment = comment.to_string();
    let rest = comment.strip_prefix("--").unwrap_or_default().trim_start_matches([' ', '-', '%']);
    rest.starts_with('\'') && rest.matches('\'').count() % 2 == 1
}

/// `'O'Brien`.
fn is_broken_string(tokens: &[&Token]) -> bool {
    matches!(tokens, [Token::SingleQuotedString(_), Token::Word(word), Token::SingleQuotedString(_), ..]
        if word.keyword == Keyword::NoKeyword)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn injections_are_told_from_ordinary_statements() {
        for text in [
            "SELECT * FROM t WHERE name = '' OR '1'='1'",
            "SELECT * FROM t WHERE id = 1 or 7=7",
            "SELECT * FROM t WHERE name = 'admin' --' AND word = 'x'",
            "SELECT * FROM t WHERE name = 'x'; DROP TABLE t; --'",
            "SELECT a, b FROM t WHERE id = 1 UNION ALL SELECT NULL, NULL",
        ] {
            assert!(matches!(examine(text, false), Some(Finding::Injection(_))), "{text}");
        }
        for text in [
            "SELECT * FROM t WHERE 1 = 1 AND name = 'a OR 1=1' OR 1 = 0",
            "SELECT 'a' -- it's a letter",
            "SELECT 'a' -- 'b'",
            "SELECT a, b FROM t WHERE c = 'x' UNION ALL SELECT NULL, b FROM u",
        ] {
            assert!(examine(text, false).is_none(), "{text}");
        }
    }

    #[test]
    fn a_stray_quote_is_told_from_a_typing_error() {
        for text in
            ["SELECT 1 WHERE name = 'O'Brien'", "SELECT 1 WHERE a = 'O'Brien' AND b = 'd'Arc'"]
        {
            assert!(matches!(examine(text, true), Some(Finding::Vulnerability(_))), "{text}");
        }
        assert!(examine("SELEC 1 WHERE a = 'x' AND 'y' = b", true).is_none());
    }
}
