//! A cursor over the tokens, with the small pieces that all statements are made of.
//!
//! Words are matched by their spelling, in phrases: `eat("if not exists")` takes all three or none.

use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};
use threescore_types::{Result, SqlError, sql_error};

use super::errors;
use crate::dialect::{
    BATCH_END, Hint, Respelled, SCRIPT, SQL, Threescore, fold_rowsets, is_column_name,
    mask_subscripts, opens_statement, prepare_tokens, respell,
};
use crate::{Role, Source, Written, ast, identifier, limits};

pub(super) struct Reader<'a> {
    parser: Parser<'static>,
    pub(super) source: &'a Source,
    is_script: bool,
    hints: Vec<Hint>,
    /// What the statement being read calls its target, then the `t` of each `SET t.c`.
    pub(super) target_qualifiers: Vec<ast::Ident>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(source: &'a Source) -> Result<Self> {
        Self::with_dialect(source, &SQL)
    }

    pub(super) fn for_script(source: &'a Source) -> Result<Self> {
        Self::with_dialect(source, &SCRIPT)
    }

    fn with_dialect(source: &'a Source, dialect: &'static Threescore) -> Result<Self> {
        let mut tokens: Vec<TokenWithSpan> = Vec::new();
        let text = mask_subscripts(source.text());
        let mut tokenizer = Tokenizer::new(dialect, &text);
        if let Err(error) = tokenizer.tokenize_with_location_into_buf(&mut tokens) {
            let start = tokens.last().map_or(Location::new(1, 1), |token| token.span.end);
            return Err(errors::from_tokenizer(source, &error, start));
        }
        let is_empty_name = |token: &&TokenWithSpan| matches!(&token.token, Token::Word(word) if word.value.is_empty());
        if let Some(token) = tokens.iter().find(is_empty_name) {
            let message = r#"zero-length delimited identifier at or near """""#;
            return Err(sql_error!(SyntaxError, "{message}").at(source.position(token.span)));
        }
        let Respelled { tokens, hints } =
            respell(fold_rowsets(prepare_tokens(tokens)?, source), dialect.is_script)?;
        limits::check_chains(&tokens)?;
        let parser = Parser::new(dialect)
            .with_recursion_limit(limits::NESTING_MAX)
            .with_tokens_with_locations(tokens);
        let is_script = dialect.is_script;
        Ok(Self { parser, source, is_script, hints, target_qualifiers: Vec::new() })
    }

    /// How many tokens have been read.
    pub(super) fn index(&self) -> usize {
        self.parser.index()
    }

    pub(super) fn token_at(&self, index: usize) -> &Token {
        &self.parser.token_at(index).token
    }

    /// The `OPTION (...)` between the last token and the next.
    pub(super) fn hint_here(&self) -> Option<&Hint> {
        let end = self.parser.get_current_token().span.end;
        let hint = self.hints.get(self.hints.partition_point(|hint| hint.span.start < end))?;
        (*self.peek() == Token::EOF || hint.span.end <= self.mark().start).then_some(hint)
    }

    pub(super) fn peek(&self) -> &Token {
        self.peek_nth(0)
    }

    pub(super) fn peek_nth(&self, ahead: usize) -> &Token {
        &self.parser.token_at(self.parser.index() + ahead).token
    }

    pub(super) fn advance(&mut self) {
        self.parser.advance_token();
    }

    /// The place of the next token.
    pub(super) fn mark(&self) -> Span {
        self.parser.peek_token_ref().span
    }

    pub(super) fn at_end(&self) -> bool {
        self.ends_at(0)
    }

    /// Whether the statement is over by the token so many ahead.
    pub(super) fn ends_at(&self, ahead: usize) -> bool {
        let token = self.peek_nth(ahead);
        matches!(token, Token::EOF | Token::SemiColon)
            || (self.is_script && (*token == BATCH_END || opens_statement(token)))
    }

    /// Whether a phrase starts so many tokens ahead.
    pub(super) fn at_nth(&self, ahead: usize, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(index, expected)| {
            matches!(self.peek_nth(ahead + index), Token::Word(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
        })
    }

    pub(super) fn at(&self, phrase: &str) -> bool {
        self.at_nth(0, phrase)
    }

    pub(super) fn at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.at(phrase))
    }

    pub(super) fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            phrase.split(' ').for_each(|_| self.advance());
        }
        found
    }

    pub(super) fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Takes the first phrase that is there, and gives what it stands for.
    pub(super) fn eat_choice<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, value)| value.clone())
    }

    pub(super) fn choice<T: Clone>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.eat_choice(choices).ok_or_else(|| self.unexpected())
    }

    pub(super) fn expect(&mut self, phrase: &str) -> Result<()> {
        if phrase.split(' ').all(|word| self.eat(word)) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub(super) fn eat_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    pub(super) fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    /// The syntax error for the next token.
    pub(super) fn unexpected(&self) -> SqlError {
        errors::unexpected(self.source, self.mark())
    }

    /// Places an error at the next token.
    pub(super) fn here(&self, error: SqlError) -> SqlError {
        error.at(self.source.position(self.mark()))
    }

    /// Fails with 0A000 if one of the phrases is next. `context` opens the message.
    pub(super) fn refuse(&self, context: &str, phrases: &[&str]) -> Result<()> {
        match phrases.iter().find(|phrase| self.at(phrase)) {
            Some(phrase) => {
                let what = format!("{context} {}", phrase.to_uppercase());
                Err(self.here(SqlError::unsupported(what.trim_start())))
            }
            None => Ok(()),
        }
    }

    /// Reads a piece and keeps its text.
    pub(super) fn written<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Written<T>> {
        let start = self.mark().start;
        let tree = read(self)?;
        let end = self.hint_here().map_or(self.parser.get_current_token().span, |it| it.span).end;
        let text = self.source.slice(Span::new(start, end));
        Ok(Written { tree, text: text.unwrap_or_default().to_owned() })
    }

    /// Lets sqlparser read a piece.
    pub(super) fn delegate<T>(
        &mut self,
        read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Result<T> {
        read(&mut self.parser).map_err(|error| self.translate(error))
    }

    fn translate(&self, error: ParserError) -> SqlError {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error
        else {
            return limits::nested_too_deeply();
        };
        let span = match errors::location(&message) {
            Some(location) => (0..)
                .map(|index| self.parser.token_at(index))
                .find(|token| token.span.start >= location || token.token == Token::EOF)
                .map_or(Span::empty(), |token| token.span),
            None if message.ends_with("found: EOF") => Span::empty(),
            None => self.mark(),
        };
        errors::unexpected(self.source, span)
    }

    pub(super) fn query(&mut self) -> Result<Box<ast::Query>> {
        self.delegate(Parser::parse_query)
    }

    pub(super) fn expression(&mut self) -> Result<ast::Expr> {
        self.delegate(Parser::parse_expr)
    }

    pub(super) fn data_type(&mut self) -> Result<ast::DataType> {
        self.delegate(Parser::parse_data_type)
    }

    pub(super) fn at_name(&self) -> bool {
        matches!(self.peek(), Token::Word(word) if is_column_name(word.keyword))
    }

    /// Any word, reserved or not.
    pub(super) fn label(&mut self) -> Result<ast::Ident> {
        let Token::Word(word) = self.peek() else {
            return Err(self.unexpected());
        };
        let ident = word.clone().into_ident(self.mark());
        self.advance();
        Ok(ident)
    }

    pub(super) fn ident(&mut self) -> Result<ast::Ident> {
        if self.at_name() { self.label() } else { Err(self.unexpected()) }
    }

    pub(super) fn name(&mut self) -> Result<String> {
        Ok(identifier(&self.ident()?))
    }

    pub(super) fn name_or_all(&mut self) -> Result<Option<String>> {
        if self.eat("all") { Ok(None) } else { self.name().map(Some) }
    }

    pub(super) fn dotted_name(&mut self) -> Result<Vec<ast::Ident>> {
        let mut parts = vec![self.ident()?];
        while self.eat_token(&Token::Period) {
            parts.push(self.label()?);
        }
        Ok(parts)
    }

    pub(super) fn object_name(&mut self) -> Result<ast::ObjectName> {
        Ok(self.dotted_name()?.into())
    }

    /// `[ONLY] name [*]`. No table inherits from another, so all three forms mean the same.
    pub(super) fn table_name(&mut self) -> Result<ast::ObjectName> {
        if !self.eat("only") {
            let name = self.object_name()?;
            self.eat_token(&Token::Mul);
            Ok(name)
        } else if self.at_parenthesis() {
            self.parenthesized(Self::object_name)
        } else {
            self.object_name()
        }
    }

    /// `relation.column`.
    pub(super) fn column_name(&mut self) -> Result<(ast::ObjectName, String)> {
        match self.dotted_name()?.split_last() {
            Some((column, relation)) if !relation.is_empty() => {
                Ok((relation.to_vec().into(), identifier(column)))
            }
            _ => Err(sql_error!(SyntaxError, "column name must be qualified")),
        }
    }

    pub(super) fn role(&mut self) -> Result<Role> {
        if self.eat_any(&["current_user", "current_role", "session_user"]) {
            return Ok(Role::Current);
        }
        self.name().map(Role::Named)
    }

    pub(super) fn eat_string(&mut self) -> Option<String> {
        let text = match self.peek() {
            Token::SingleQuotedString(text)
            | Token::EscapedStringLiteral(text)
            | Token::NationalStringLiteral(text)
            | Token::UnicodeStringLiteral(text) => text.clone(),
            Token::DollarQuotedString(quoted) => quoted.value.clone(),
            _ => return None,
        };
        self.advance();
        Some(text)
    }

    pub(super) fn string(&mut self) -> Result<String> {
        self.eat_string().ok_or_else(|| self.unexpected())
    }

    pub(super) fn at_number(&self) -> bool {
        matches!(self.peek(), Token::Number(..) | Token::Minus | Token::Plus)
    }

    /// A number with its sign, as written.
    pub(super) fn number(&mut self) -> Result<String> {
        let negative = !self.eat_token(&Token::Plus) && self.eat_token(&Token::Minus);
        let Token::Number(digits, _) = self.peek() else {
            return Err(self.unexpected());
        };
        let number = if negative { format!("-{digits}") } else { digits.clone() };
        self.advance();
        Ok(number)
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        let number = self.number()?;
        number.parse().map_err(|_| {
            if number.contains(['.', 'e', 'E']) {
                let message = "invalid input syntax for type bigint";
                sql_error!(InvalidTextRepresentation, "{message}: \"{number}\"")
            } else {
                let message = "is out of range for type bigint";
                sql_error!(NumericValueOutOfRange, "value \"{number}\" {message}")
            }
        })
    }

    /// A string, a number or a folded word: the value of a setting or an option.
    pub(super) fn simple_value(&mut self) -> Result<String> {
        if let Some(text) = self.eat_string() {
            Ok(text)
        } else if self.at_number() {
            self.number()
        } else {
            Ok(identifier(&self.label()?))
        }
    }

    pub(super) fn at_parenthesis(&self) -> bool {
        *self.peek() == Token::LParen
    }

    pub(super) fn parenthesized<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect_token(&Token::LParen)?;
        let inner = read(self)?;
        self.expect_token(&Token::RParen)?;
        Ok(inner)
    }

    pub(super) fn list<T>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![read(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// `(item, ...)`.
    pub(super) fn tuple<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|reader| reader.list(read))
    }

    /// `[(item, ...)]`.
    pub(super) fn optional_tuple<T>(
        &mut self,
        read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.at_parenthesis() { self.tuple(read) } else { Ok(Vec::new()) }
    }

    /// Reads a piece if a phrase introduces it.
    pub(super) fn after<T>(
        &mut self,
        phrase: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(phrase).then(|| read(self)).transpose()
    }

    /// `[CASCADE | RESTRICT]`.
    pub(super) fn cascade(&mut self) -> bool {
        self.eat_choice(&[("cascade", true), ("restrict", false)]).unwrap_or(false)
    }
}
