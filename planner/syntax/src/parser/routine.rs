//! CREATE, ALTER and DROP of procedures and functions.

use std::sync::Arc;

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError};

use super::reader::Reader;
use super::script::BatchState;
use crate::{Batch, Ddl, RoutineBody, RoutineDefinition, RoutineParameter, Source};

const KINDS: &[(&str, bool)] = &[("procedure", false), ("proc", false), ("function", true)];

/// With whether each may create, and may replace.
const VERBS: &[(&str, (bool, bool))] = &[
    ("create or alter", (true, true)),
    ("create or replace", (true, true)),
    ("create", (true, false)),
    ("alter", (false, true)),
];

impl Reader<'_> {
    pub(super) fn at_routine(&self) -> bool {
        let verb = VERBS.iter().find(|(verb, _)| self.at(verb));
        let length = verb.map(|(verb, _)| verb.split(' ').count());
        length.is_some_and(|length| KINDS.iter().any(|(kind, _)| self.at_nth(length, kind)))
    }

    pub(super) fn routine(&mut self, source: &Arc<Source>) -> Result<RoutineDefinition> {
        let written = self.written(|reader| {
            let (may_create, may_replace) = reader.choice(VERBS)?;
            let is_function = reader.choice(KINDS)?;
            let name = reader.object_name()?;
            let mut state = BatchState::new(source);
            let parameters = reader.parameters(&mut state)?;
            let body = match is_function {
                true => reader.function_body(state)?,
                false => reader.procedure_body(state)?,
            };
            let text = String::new();
            Ok(RoutineDefinition { name, may_create, may_replace, parameters, body, text })
        })?;
        Ok(RoutineDefinition { text: written.text, ..written.tree })
    }

    /// Also the list that `sp_executesql` is given.
    pub(super) fn parameters(&mut self, state: &mut BatchState) -> Result<Vec<RoutineParameter>> {
        let parenthesized = self.eat_token(&Token::LParen);
        let mut parameters = Vec::new();
        if self.at_variable(0) {
            parameters = self.list(|reader| {
                let (variable, _) = reader.variable(state)?;
                let default =
                    reader.eat_token(&Token::Eq).then(|| reader.expression()).transpose()?;
                Ok(RoutineParameter {
                    variable,
                    default,
                    output: reader.eat_any(&["output", "out"]),
                })
            })?;
        }
        if parenthesized && !self.eat_token(&Token::RParen) {
            return Err(if parameters.is_empty() { self.not_tsql() } else { self.unexpected() });
        }
        Ok(parameters)
    }

    fn not_tsql(&self) -> SqlError {
        self.here(
            SqlError::unsupported("a function or procedure in PostgreSQL's languages")
                .hint("Write it in T-SQL, with @parameters and a body that is not a string."),
        )
    }

    /// `[WITH option, ...] AS`. Every call is planned anew, and binds to what exists then.
    fn routine_options(&mut self, needs_as: bool) -> Result<()> {
        if self.eat("with") {
            self.list(|reader| {
                reader.refuse("WITH", &["encryption", "execute as", "returns null"])?;
                reader.choice(&[
                    ("schemabinding", ()),
                    ("recompile", ()),
                    ("called on null input", ()),
                ])
            })?;
        }
        let has_as = self.eat("as");
        let is_string =
            matches!(self.peek(), Token::SingleQuotedString(_) | Token::DollarQuotedString(_));
        if is_string
            || self.at_any(&["language", "begin atomic", "immutable", "stable", "volatile"])
        {
            return Err(self.not_tsql());
        }
        if needs_as && !has_as { Err(self.unexpected()) } else { Ok(()) }
    }

    fn procedure_body(&mut self, mut state: BatchState) -> Result<RoutineBody> {
        self.routine_options(true)?;
        while self.eat_token(&Token::SemiColon) {}
        let first = self.step(&mut state, true)?;
        let mut batch = self.batch(state)?;
        batch.steps.insert(0, first);
        Ok(RoutineBody::Procedure(batch))
    }

    fn function_body(&mut self, mut state: BatchState) -> Result<RoutineBody> {
        self.expect("returns")?;
        if self.at_variable(0) {
            let error = SqlError::unsupported("a table function of several statements");
            return Err(self.here(error.hint("Write RETURNS TABLE AS RETURN and one query.")));
        }
        if self.at("setof") || (self.at("table") && *self.peek_nth(1) == Token::LParen) {
            return Err(self.not_tsql());
        }
        if self.eat("table") {
            self.routine_options(false)?;
            self.expect("return")?;
            return Ok(RoutineBody::Table(self.query()?));
        }
        let returns = self.data_type()?;
        self.routine_options(false)?;
        let steps = match self.eat("begin") {
            true => self.block(&mut state)?,
            false if self.at("return") => vec![self.step(&mut state, true)?],
            false => return Err(self.unexpected()),
        };
        Ok(RoutineBody::Scalar { returns, batch: Batch { variables: state.variables, steps } })
    }

    /// What follows DROP, if that is a procedure or a function.
    pub(super) fn drop_routines(&mut self) -> Result<Option<Ddl>> {
        let Some(functions) = self.eat_choice(KINDS) else { return Ok(None) };
        let (if_exists, names) = (self.eat("if exists"), self.list(Self::object_name)?);
        if self.at_parenthesis() {
            let error =
                SqlError::unsupported("naming a function or procedure by its argument types");
            return Err(self.here(error.hint("Each has a name of its own: give only that.")));
        }
        Ok(Some(Ddl::DropRoutines { functions, names, if_exists }))
    }
}
