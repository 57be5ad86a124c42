//! Bounds on the size and depth of a statement.
//!
//! The parser's own counter stops nesting, but a chain such as `a + b + c` is read by a loop and
//! still makes a tree as deep as it is long. Merely dropping such a tree can overflow the stack,
//! so chains are measured on the tokens, before any tree exists, and across parentheses. AND and
//! OR do not count, as the dialect builds balanced trees of them.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};
use threescore_types::{Result, SqlError, sql_error};

use crate::dialect::opens_statement;

/// The text of one message.
pub const STATEMENT_BYTES_MAX: usize = 32 << 20;
/// Parentheses, calls and subqueries inside each other. A subquery counts twice.
pub const NESTING_MAX: usize = 1_000;
/// Operators, joins and set operations that each take the result of the one before.
pub const CHAIN_MAX: usize = 4_000;
/// IF, WHILE, TRY and BEGIN inside each other. ELSE IF does not count.
pub const BLOCKS_MAX: usize = 128;

pub(crate) fn check_size(text: &str) -> Result<()> {
    if text.len() <= STATEMENT_BYTES_MAX {
        return Ok(());
    }
    Err(sql_error!(ProgramLimitExceeded, "statement is too long")
        .detail(format!("It has {} bytes; the limit is {STATEMENT_BYTES_MAX}.", text.len()))
        .hint("Load data with COPY, and pass large values as parameters."))
}

pub(crate) fn nested_too_deeply() -> SqlError {
    too_complex(format!("Expressions and subqueries nest at most {NESTING_MAX} levels deep."))
}

fn too_complex(detail: String) -> SqlError {
    sql_error!(StatementTooComplex, "statement is too complex").detail(detail)
}

/// What has been seen so far inside one pair of brackets, or one CASE.
#[derive(Default)]
struct Level {
    is_case: bool,
    /// Set operations and joins, which reach across commas.
    relational: usize,
    /// The operators of the current term, and the depth of its deepest bracket.
    operators: usize,
    inner: usize,
    /// The next AND belongs to a BETWEEN.
    in_between: bool,
    deepest_term: usize,
}

impl Level {
    fn end_term(&mut self) {
        self.deepest_term = self.deepest_term.max(self.operators + self.inner);
        (self.operators, self.inner) = (0, 0);
    }

    /// An upper bound on the longest chain.
    fn finish(mut self) -> usize {
        self.end_term();
        self.deepest_term + self.relational
    }

    fn see_word(&mut self, word: &Word) {
        use Keyword::*;
        match word.keyword {
            AND if self.in_between => self.in_between = false,
            AND | OR | WHEN | THEN | ELSE => self.end_term(),
            UNION | EXCEPT | INTERSECT | MINUS | JOIN => {
                self.end_term();
                self.relational += 1;
            }
            BETWEEN | IS | NOT | NOTNULL | IN | LIKE | ILIKE | SIMILAR | OVERLAPS | OPERATOR
            | AT | COLLATE => {
                self.in_between |= word.keyword == BETWEEN;
                self.operators += 1;
            }
            _ => self.operators += usize::from(word.value.eq_ignore_ascii_case("isnull")),
        }
    }
}

pub(crate) fn check_chains(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut enclosing = Vec::new();
    let mut level = Level::default();
    let close = |level: &mut Level, enclosing: &mut Vec<Level>| {
        if let Some(outer) = enclosing.pop() {
            let depth = std::mem::replace(level, outer).finish();
            level.inner = level.inner.max(depth);
        }
    };
    let mut after_operand = false;
    for token in tokens {
        // In a script one statement may follow another without a semicolon.
        if after_operand && opens_statement(&token.token) {
            level.end_term();
        }
        after_operand = matches!(
            token.token,
            Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Placeholder(_)
                | Token::RParen
        );
        match &token.token {
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Period | Token::Placeholder(_) => {}
            Token::Comma => level.end_term(),
            Token::Char(_) | Token::SemiColon => {
                level.deepest_term = std::mem::take(&mut level).finish()
            }
            Token::LParen => enclosing.push(std::mem::take(&mut level)),
            Token::LBracket => {
                level.operators += 1;
                enclosing.push(std::mem::take(&mut level));
            }
            Token::RParen | Token::RBracket => {
                while level.is_case {
                    close(&mut level, &mut enclosing);
                }
                close(&mut level, &mut enclosing);
            }
            Token::Word(word) if word.keyword == Keyword::CASE => {
                let case = Level { is_case: true, ..Level::default() };
                enclosing.push(std::mem::replace(&mut level, case));
            }
            Token::Word(word) if word.keyword == Keyword::END && level.is_case => {
                close(&mut level, &mut enclosing);
            }
            Token::Word(word) => level.see_word(word),
            _ => level.operators += 1,
        }
        if enclosing.len() > NESTING_MAX {
            return Err(nested_too_deeply());
        }
    }
    while !enclosing.is_empty() {
        close(&mut level, &mut enclosing);
    }
    check_chain(level.finish())
}

/// Also for the lists that make a plan as deep as they are long: FROM and WITH.
pub fn check_chain(length: usize) -> Result<()> {
    if length <= CHAIN_MAX {
        return Ok(());
    }
    Err(too_complex(format!(
        "At most {CHAIN_MAX} operators, joins, set operations or WITH queries can be chained."
    )))
}
