//! Bounds on the size and depth of a statement.
//!
//! The parser's own counter stops nesting, but a chain such as `a + b + c` is read by a loop and
//! still makes a tree as deep as it is long. Merely dropping such a tree can overflow the stack,
//! so chains are measured on the tokens, before any tree exists. AND and OR are allowed to run much
//! longer than other operators, because their trees are balanced afterwards.

use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, Value, VisitMut, VisitorMut};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use threescore_types::{Result, SqlError, sql_error};

/// The text of one message.
pub const STATEMENT_BYTES_MAX: usize = 32 << 20;
/// Parentheses, calls and subqueries inside each other. A subquery counts twice.
pub const NESTING_MAX: usize = 1_000;
/// Operators, joins and set operations that each take the result of the one before.
pub const CHAIN_MAX: usize = 4_000;
/// Terms joined by AND and OR.
pub const LOGICAL_TERMS_MAX: usize = 100_000;

/// Runs of AND or OR up to this length are left as they are.
const UNBALANCED_TERMS_MAX: usize = 32;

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

/// An upper bound on the depth of a tree, in the two kinds of chain.
#[derive(Clone, Copy, Default)]
struct Depth {
    chain: usize,
    logical: usize,
}

impl Depth {
    fn max(self, other: Self) -> Self {
        Self { chain: self.chain.max(other.chain), logical: self.logical.max(other.logical) }
    }
}

/// What has been seen so far inside one pair of brackets, or one CASE.
#[derive(Default)]
struct Level {
    is_case: bool,
    /// Set operations and joins, which reach across commas.
    relational: usize,
    /// The ANDs and ORs of the current list item.
    connectives: usize,
    /// The operators of the current term, and its deepest bracket.
    operators: usize,
    inner: Depth,
    /// The next AND belongs to a BETWEEN.
    in_between: bool,
    deepest_term: Depth,
    deepest_item: Depth,
}

impl Level {
    fn end_term(&mut self) {
        let term = Depth { chain: self.operators + self.inner.chain, ..self.inner };
        self.deepest_term = self.deepest_term.max(term);
        (self.operators, self.inner) = (0, Depth::default());
    }

    fn end_item(&mut self) {
        self.end_term();
        let logical = self.deepest_term.logical + self.connectives;
        self.deepest_item = self.deepest_item.max(Depth { logical, ..self.deepest_term });
        (self.connectives, self.deepest_term) = (0, Depth::default());
    }

    fn finish(mut self) -> Depth {
        self.end_item();
        Depth { chain: self.deepest_item.chain + self.relational, ..self.deepest_item }
    }

    fn see_keyword(&mut self, keyword: Keyword) {
        match keyword {
            Keyword::NoKeyword => {}
            Keyword::AND if self.in_between => self.in_between = false,
            Keyword::AND | Keyword::OR => {
                self.end_term();
                self.connectives += 1;
            }
            Keyword::UNION
            | Keyword::EXCEPT
            | Keyword::INTERSECT
            | Keyword::MINUS
            | Keyword::JOIN => {
                self.end_item();
                self.relational += 1;
            }
            Keyword::WHEN | Keyword::THEN | Keyword::ELSE if self.is_case => self.end_item(),
            // Any keyword may be an operator.
            _ => {
                self.in_between |= keyword == Keyword::BETWEEN;
                self.operators += 1;
            }
        }
    }
}

/// Refuses chains past the limits, and says whether any needs [`balance`].
pub(crate) fn check_chains(tokens: &[TokenWithSpan]) -> Result<bool> {
    let mut enclosing = Vec::new();
    let mut level = Level::default();
    let close = |level: &mut Level, enclosing: &mut Vec<Level>| {
        if let Some(outer) = enclosing.pop() {
            let depth = std::mem::replace(level, outer).finish();
            level.inner = level.inner.max(depth);
        }
    };
    for token in tokens {
        match &token.token {
            Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Period | Token::Placeholder(_) => {}
            Token::Comma => level.end_item(),
            Token::SemiColon => {
                let depth = std::mem::take(&mut level).finish();
                level.deepest_item = depth;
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
            Token::Word(word) => level.see_keyword(word.keyword),
            _ => level.operators += 1,
        }
        if enclosing.len() > NESTING_MAX {
            return Err(nested_too_deeply());
        }
    }
    while !enclosing.is_empty() {
        close(&mut level, &mut enclosing);
    }
    check_depth(level.finish())
}

fn check_depth(depth: Depth) -> Result<bool> {
    if depth.chain > CHAIN_MAX {
        return Err(too_complex(format!(
            "At most {CHAIN_MAX} operators, joins or set operations can be chained."
        )));
    }
    if depth.logical >= LOGICAL_TERMS_MAX {
        let detail = format!("At most {LOGICAL_TERMS_MAX} terms can be joined by AND and OR.");
        return Err(too_complex(detail).hint("Use IN, or join to a table of the values."));
    }
    Ok(depth.logical > UNBALANCED_TERMS_MAX)
}

/// Regroups long runs of AND or OR into trees of logarithmic depth, keeping the terms' order.
pub(crate) fn balance(tree: &mut impl VisitMut) {
    struct Balancer;
    impl VisitorMut for Balancer {
        type Break = ();

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            balance_run(expr);
            ControlFlow::Continue(())
        }
    }
    let _: ControlFlow<()> = tree.visit(&mut Balancer);
}

fn balance_run(expr: &mut Expr) {
    let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = &*expr else {
        return;
    };
    let connective = op.clone();
    let spine = std::iter::successors(Some(&*expr), |expr| match expr {
        Expr::BinaryOp { left, op, .. } if *op == connective => Some(left),
        _ => None,
    });
    if spine.count() <= UNBALANCED_TERMS_MAX {
        return;
    }
    let mut terms = Vec::new();
    let mut rest = Box::new(std::mem::replace(expr, Expr::value(Value::Null)));
    while matches!(&*rest, Expr::BinaryOp { op, .. } if *op == connective) {
        if let Expr::BinaryOp { left, right, .. } = *rest {
            terms.push(right);
            rest = left;
        }
    }
    terms.push(rest);
    terms.reverse();
    while terms.len() > 1 {
        let mut unpaired = std::mem::take(&mut terms).into_iter();
        while let Some(left) = unpaired.next() {
            terms.push(match unpaired.next() {
                Some(right) => Box::new(Expr::BinaryOp { left, op: connective.clone(), right }),
                None => left,
            });
        }
    }
    *expr = *terms.swap_remove(0);
}
