//! A path's tree, and its grammar.

use std::iter::Peekable;
use std::vec::IntoIter;

use threescore_types::json::Json;
use threescore_types::{Result, SqlError, bail};

use super::tokens::{Token, syntax_error, tokens};
use crate::pattern::Regexes;

pub(super) struct Path {
    /// A missing key or a wrong type is an error, and arrays are not unwrapped.
    pub strict: bool,
    pub root: Term,
}

/// Yields a sequence of values.
pub(super) enum Term {
    Root,
    Current,
    Last,
    Variable(String),
    Literal(Json),
    Access(Box<Term>, Accessor),
    Sign(&'static str, Box<Term>),
    Arithmetic(&'static str, Box<Term>, Box<Term>),
    Test(Box<Predicate>),
}

pub(super) enum Accessor {
    Key(String),
    AnyKey,
    AnyElement,
    /// Each a subscript, or the first and last of a range.
    Elements(Vec<(Term, Option<Term>)>),
    /// `.**`, between these depths. `last` is `usize::MAX`.
    Descendants(usize, usize),
    Filter(Box<Predicate>),
    Method(&'static str),
}

pub(super) enum Predicate {
    /// AND when the deciding value is false, OR when it is true.
    Logic(bool, Box<Predicate>, Box<Predicate>),
    Not(Box<Predicate>),
    IsUnknown(Box<Predicate>),
    Exists(Term),
    Compare(&'static str, Term, Term),
    StartsWith(Term, Term),
    Matches {
        text: Term,
        pattern: String,
        flags: String,
    },
}

const METHODS: [&str; 7] = ["type", "size", "double", "ceiling", "floor", "abs", "keyvalue"];
const COMPARISONS: [&str; 7] = ["==", "!=", "<>", "<", "<=", ">", ">="];

pub(super) fn parse(text: &str) -> Result<Path> {
    let tokens = tokens(text)?;
    if tokens.is_empty() {
        bail!(InvalidTextRepresentation, "invalid input syntax for type jsonpath: \"{text}\"");
    }
    let mut parser = Parser { tokens: tokens.into_iter().peekable(), filters: 0, subscripts: 0 };
    let strict = parser.eat(&["strict", "lax"]) == Some("strict");
    let root = parser.logic(true)?;
    match parser.tokens.peek() {
        None => Ok(Path { strict, root }),
        Some(_) => Err(parser.unexpected()),
    }
}

struct Parser {
    tokens: Peekable<IntoIter<Token>>,
    /// How many are open.
    filters: usize,
    subscripts: usize,
}

impl From<Predicate> for Term {
    fn from(predicate: Predicate) -> Self {
        Self::Test(Box::new(predicate))
    }
}

impl Parser {
    /// Takes the next token if it is one of these symbols or keywords.
    fn eat(&mut self, wanted: &[&'static str]) -> Option<&'static str> {
        let found = match self.tokens.peek()? {
            Token::Symbol(symbol) => wanted.iter().find(|it| *it == symbol),
            Token::Word(word) => wanted.iter().find(|it| it.eq_ignore_ascii_case(word)),
            _ => None,
        }?;
        self.tokens.next();
        Some(found)
    }

    fn expect(&mut self, wanted: &'static str) -> Result<()> {
        self.eat(&[wanted]).map(drop).ok_or_else(|| self.unexpected())
    }

    fn unexpected(&mut self) -> SqlError {
        syntax_error(self.tokens.peek().map(|token| match token {
            Token::Symbol(symbol) => *symbol,
            Token::Word(it) | Token::String(it) | Token::Number(it) | Token::Variable(it) => it,
        }))
    }

    fn predicate(&mut self, term: Term) -> Result<Box<Predicate>> {
        match term {
            Term::Test(predicate) => Ok(predicate),
            _ => Err(self.unexpected()),
        }
    }

    fn parenthesized(&mut self) -> Result<Term> {
        self.expect("(")?;
        let inner = self.logic(true)?;
        self.expect(")")?;
        Ok(inner)
    }

    fn logic(&mut self, is_or: bool) -> Result<Term> {
        let operand = |parser: &mut Self| if is_or { parser.logic(false) } else { parser.test() };
        let mut left = operand(self)?;
        while self.eat(&[if is_or { "||" } else { "&&" }]).is_some() {
            let right = operand(self)?;
            left = Predicate::Logic(is_or, self.predicate(left)?, self.predicate(right)?).into();
        }
        Ok(left)
    }

    fn test(&mut self) -> Result<Term> {
        if self.eat(&["!"]).is_some() {
            let operand = self.primary()?;
            return Ok(Predicate::Not(self.predicate(operand)?).into());
        }
        let left = self.arithmetic(true)?;
        if let Some(symbol) = self.eat(&COMPARISONS) {
            return Ok(Predicate::Compare(symbol, left, self.arithmetic(true)?).into());
        }
        Ok(match self.eat(&["is", "starts", "like_regex"]) {
            None => left,
            Some("is") => {
                self.expect("unknown")?;
                Predicate::IsUnknown(self.predicate(left)?).into()
            }
            Some("starts") => {
                self.expect("with")?;
                Predicate::StartsWith(left, self.primary()?).into()
            }
            Some(_) => self.like_regex(left)?.into(),
        })
    }

    fn string(&mut self) -> Result<String> {
        match self.tokens.next_if(|token| matches!(token, Token::String(_))) {
            Some(Token::String(text)) => Ok(text),
            _ => Err(self.unexpected()),
        }
    }

    /// XQuery's flags become those of the `regexp_` functions.
    fn like_regex(&mut self, text: Term) -> Result<Predicate> {
        let pattern = self.string()?;
        let written = if self.eat(&["flag"]).is_some() { self.string()? } else { String::new() };
        if let Some(unknown) = written.chars().find(|flag| !"ismq".contains(*flag)) {
            bail!(SyntaxError, "unrecognized flag character \"{unknown}\" in like_regex");
        }
        let mut flags = String::from(match (written.contains('s'), written.contains('m')) {
            _ if written.contains('q') => "q",
            (true, true) => "w",
            (true, false) => "s",
            (false, true) => "n",
            (false, false) => "p",
        });
        flags.extend(written.contains('i').then_some('i'));
        Regexes::new("like_regex").get(&pattern, &flags)?;
        Ok(Predicate::Matches { text, pattern, flags })
    }

    fn arithmetic(&mut self, is_sum: bool) -> Result<Term> {
        let operand = |it: &mut Self| if is_sum { it.arithmetic(false) } else { it.signed() };
        let symbols: &[&str] = if is_sum { &["+", "-"] } else { &["*", "/", "%"] };
        let mut left = operand(self)?;
        while let Some(symbol) = self.eat(symbols) {
            left = Term::Arithmetic(symbol, Box::new(left), Box::new(operand(self)?));
        }
        Ok(left)
    }

    fn signed(&mut self) -> Result<Term> {
        if let Some(sign) = self.eat(&["+", "-"]) {
            return Ok(Term::Sign(sign, Box::new(self.signed()?)));
        }
        let mut term = self.primary()?;
        while let Some(symbol) = self.eat(&[".", "[", "?"]) {
            let accessor = match symbol {
                "." => self.member()?,
                "[" => self.elements()?,
                _ => {
                    self.filters += 1;
                    let condition = self.parenthesized()?;
                    self.filters -= 1;
                    Accessor::Filter(self.predicate(condition)?)
                }
            };
            term = Term::Access(Box::new(term), accessor);
        }
        Ok(term)
    }

    fn primary(&mut self) -> Result<Term> {
        Ok(match self.eat(&["$", "@", "last", "null", "true", "false", "exists"]) {
            Some("$") => Term::Root,
            Some("@") if self.filters > 0 => Term::Current,
            Some("@") => bail!(SyntaxError, "@ is not allowed in root expressions"),
            Some("last") if self.subscripts > 0 => Term::Last,
            Some("last") => bail!(SyntaxError, "LAST is allowed only in array subscripts"),
            Some("null") => Term::Literal(Json::Null),
            Some("exists") => Predicate::Exists(self.parenthesized()?).into(),
            Some(truth) => Term::Literal(Json::Bool(truth == "true")),
            None => {
                match self.tokens.next_if(|it| !matches!(it, Token::Symbol(_) | Token::Word(_))) {
                    Some(Token::String(text)) => Term::Literal(Json::String(text)),
                    Some(Token::Number(digits)) => Term::Literal(Json::Number(digits)),
                    Some(Token::Variable(name)) => Term::Variable(name),
                    _ => self.parenthesized()?,
                }
            }
        })
    }

    /// What follows a dot.
    fn member(&mut self) -> Result<Accessor> {
        match self.eat(&["*", "**"]) {
            Some("*") => return Ok(Accessor::AnyKey),
            Some(_) => return self.descendants(),
            None => {}
        }
        let Some(Token::Word(name)) = self.tokens.next_if(|it| matches!(it, Token::Word(_))) else {
            return self.string().map(Accessor::Key);
        };
        if self.eat(&["("]).is_none() {
            return Ok(Accessor::Key(name));
        }
        match METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(&name)) {
            Some(method) => self.expect(")").map(|()| Accessor::Method(method)),
            None if name == "datetime" => {
                Err(SqlError::unsupported("the jsonpath method datetime"))
            }
            None => Err(syntax_error(Some("("))),
        }
    }

    fn descendants(&mut self) -> Result<Accessor> {
        if self.eat(&["{"]).is_none() {
            return Ok(Accessor::Descendants(0, usize::MAX));
        }
        let first = self.depth()?;
        let last = if self.eat(&["to"]).is_some() { self.depth()? } else { first };
        self.expect("}")?;
        Ok(Accessor::Descendants(first, last))
    }

    fn depth(&mut self) -> Result<usize> {
        if self.eat(&["last"]).is_some() {
            return Ok(usize::MAX);
        }
        match self.tokens.next_if(|token| matches!(token, Token::Number(_))) {
            Some(Token::Number(digits)) => digits.parse().map_err(|_| syntax_error(Some(&digits))),
            _ => Err(self.unexpected()),
        }
    }

    /// What follows a bracket.
    fn elements(&mut self) -> Result<Accessor> {
        if self.eat(&["*"]).is_some() {
            return self.expect("]").map(|()| Accessor::AnyElement);
        }
        self.subscripts += 1;
        let mut ranges = Vec::new();
        while ranges.is_empty() || self.eat(&[","]).is_some() {
            let first = self.arithmetic(true)?;
            ranges.push((first, self.eat(&["to"]).map(|_| self.arithmetic(true)).transpose()?));
        }
        self.subscripts -= 1;
        self.expect("]").map(|()| Accessor::Elements(ranges))
    }
}
