//! SEARCH and CYCLE after a recursive WITH query.
//!
//! The tree has no place for them, so they travel in front of the query, as rows that begin with
//! a placeholder that nobody can write: `(q) SEARCH DEPTH FIRST BY a SET o` is read as
//! `(VALUES (marker, a, o) UNION (q))`.

use sqlparser::ast::{Expr, Ident, Query, SetExpr, Value};
use sqlparser::tokenizer::{Token, TokenWithSpan};
use threescore_types::{Result, SqlError, sql_error};

use super::is_word;

const DEPTH: &str = "SEARCH DEPTH FIRST BY";
const BREADTH: &str = "SEARCH BREADTH FIRST BY";
const CYCLE: &str = "CYCLE";

/// `SEARCH DEPTH FIRST BY columns SET sequence`, or `BREADTH`.
pub struct Search<'a> {
    pub is_depth_first: bool,
    pub columns: Vec<&'a Ident>,
    pub sequence: &'a Ident,
}

/// `CYCLE columns SET mark TO marked DEFAULT unmarked USING path`.
pub struct Cycle<'a> {
    pub columns: Vec<&'a Ident>,
    pub mark: &'a Ident,
    pub marked: &'a Expr,
    pub unmarked: &'a Expr,
    pub path: &'a Ident,
}

#[derive(Default)]
pub struct Traversal<'a> {
    pub search: Option<Search<'a>>,
    pub cycle: Option<Cycle<'a>>,
}

impl Traversal<'_> {
    pub fn is_empty(&self) -> bool {
        self.search.is_none() && self.cycle.is_none()
    }
}

/// Separates a WITH query's SEARCH and CYCLE from the query as it was written.
pub fn split_traversal(query: &Query) -> Result<(Traversal<'_>, &Query)> {
    let mut traversal = Traversal::default();
    let SetExpr::SetOperation { left, right, .. } = &*query.body else {
        return Ok((traversal, query));
    };
    let (SetExpr::Values(clauses), SetExpr::Query(written)) = (&**left, &**right) else {
        return Ok((traversal, query));
    };
    for clause in &clauses.rows {
        let [Expr::Value(first), items @ ..] = &clause[..] else { break };
        let Value::Placeholder(marker) = &first.value else { break };
        let names = |items| <[Expr]>::iter(items).map(name).collect::<Result<Vec<_>>>();
        match (marker.as_str(), items) {
            (DEPTH | BREADTH, [columns @ .., sequence]) => {
                let (columns, sequence) = (names(columns)?, name(sequence)?);
                traversal.search =
                    Some(Search { is_depth_first: marker == DEPTH, columns, sequence });
            }
            (CYCLE, [columns @ .., mark, marked, unmarked, path]) => {
                let (columns, mark, path) = (names(columns)?, name(mark)?, name(path)?);
                traversal.cycle = Some(Cycle { columns, mark, marked, unmarked, path });
            }
            _ => break,
        }
    }
    let query = if traversal.is_empty() { query } else { written };
    Ok((traversal, query))
}

fn name(item: &Expr) -> Result<&Ident> {
    match item {
        Expr::Identifier(name) => Ok(name),
        _ => Err(sql_error!(SyntaxError, "SEARCH and CYCLE take the names of columns")),
    }
}

/// Moves the clauses that begin `rest` into the query that ends `output`, whose parenthesis is at
/// `open`. Returns how many tokens they were.
pub(super) fn move_traversal(
    output: &mut Vec<TokenWithSpan>,
    open: usize,
    rest: &[TokenWithSpan],
) -> Result<usize> {
    let mut clauses = Clauses { rest, rows: Vec::new() };
    if let Some(search) = [DEPTH, BREADTH].into_iter().find(|words| clauses.eat(words)) {
        clauses.open_row(search)?;
        clauses.rows.push(Token::RParen);
    }
    if clauses.eat(CYCLE) {
        clauses.open_row(CYCLE)?;
        if clauses.eat("TO") {
            clauses.constant_before("DEFAULT")?;
            clauses.constant_before("USING")?;
        } else {
            let [marked, unmarked] = ["TRUE", "FALSE"].map(Token::make_keyword);
            clauses.rows.extend([Token::Comma, marked, Token::Comma, unmarked]);
            clauses.expect("USING")?;
        }
        clauses.name()?;
        clauses.rows.push(Token::RParen);
    }
    let taken = rest.len() - clauses.rest.len();
    if taken > 0 {
        let (first, last) = (output[open].span, output[output.len() - 1].span);
        let added = [Token::LParen].into_iter().chain(clauses.rows);
        let added = added.chain([Token::make_keyword("UNION")]);
        output.splice(open..open, added.map(|token| TokenWithSpan::new(token, first)));
        output.push(TokenWithSpan::new(Token::RParen, last));
    }
    Ok(taken)
}

struct Clauses<'a> {
    rest: &'a [TokenWithSpan],
    rows: Vec<Token>,
}

impl Clauses<'_> {
    fn eat(&mut self, words: &str) -> bool {
        let mut rest = self.rest.iter();
        let found =
            words.split(' ').all(|word| rest.next().is_some_and(|it| is_word(&it.token, word)));
        if found {
            self.rest = rest.as_slice();
        }
        found
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.eat(word) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> SqlError {
        match self.rest.first() {
            Some(next) => sql_error!(SyntaxError, "syntax error at or near \"{}\"", next.token),
            None => sql_error!(SyntaxError, "syntax error at end of input"),
        }
    }

    fn name(&mut self) -> Result<()> {
        let [TokenWithSpan { token: name @ Token::Word(_), .. }, rest @ ..] = self.rest else {
            return Err(self.unexpected());
        };
        self.rows.extend([Token::Comma, name.clone()]);
        self.rest = rest;
        Ok(())
    }

    /// Reads `a, b SET c`.
    fn open_row(&mut self, marker: &str) -> Result<()> {
        let before =
            if self.rows.is_empty() { Token::make_keyword("VALUES") } else { Token::Comma };
        self.rows.extend([before, Token::LParen, Token::Placeholder(marker.to_owned())]);
        self.name()?;
        while let [TokenWithSpan { token: Token::Comma, .. }, rest @ ..] = self.rest {
            self.rest = rest;
            self.name()?;
        }
        self.expect("SET")?;
        self.name()
    }

    fn constant_before(&mut self, word: &str) -> Result<()> {
        self.rows.push(Token::Comma);
        while !self.eat(word) {
            match self.rest.first().map(|next| &next.token) {
                Some(
                    token @ (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_)),
                ) => self.rows.push(token.clone()),
                _ => return Err(self.unexpected()),
            }
            self.rest = &self.rest[1..];
        }
        Ok(())
    }
}
