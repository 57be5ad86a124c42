//! A client's message: PostgreSQL's statements if it reads as such, and otherwise a script.

use std::sync::Arc;

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, SqlState};

use super::reader::Reader;
use super::script::BatchState;
use crate::{Parsed, RoutineDefinition, RoutineParameter, Script, Source, Statement, limits};

/// Reads every statement of a message. Empty statements are left out, and a script is one.
pub fn parse(text: &str) -> Result<Vec<Parsed>> {
    limits::check_size(text)?;
    let source = Arc::new(Source::new(text));
    let mut reader = Reader::new(&source)?;
    let plain = reader.statements(&source);
    let may_be_script = match &plain {
        Ok(_) => reader.ends_with_separator(),
        Err(error) => matches!(error.state, SqlState::SyntaxError | SqlState::FeatureNotSupported),
    };
    if !may_be_script {
        return plain;
    }
    drop(reader);
    match Reader::for_script(&source).and_then(|mut reader| reader.script(&source)) {
        Ok(script) => Ok(script.as_statements().unwrap_or_else(|| {
            let (statement, text) = (Statement::Script(Arc::new(script)), text.to_owned());
            vec![Parsed { statement, source, text, label: None }]
        })),
        Err(second) => plain.map_err(|first| further(first, second)),
    }
}

/// The error of the reading that got further, which is likelier the one meant.
fn further(first: SqlError, second: SqlError) -> SqlError {
    let reach = |error: &SqlError| {
        (error.position.unwrap_or(u32::MAX), error.state != SqlState::SyntaxError)
    };
    if reach(&second) > reach(&first) { second } else { first }
}

/// Reads text that is known to be a script: that of EXEC or `sp_executesql`.
pub fn parse_script(text: &str) -> Result<Script> {
    read_as_script(text, |reader, source| reader.script(source)).map(|(script, _)| script)
}

/// Reads a procedure or function that the catalog keeps as text.
pub fn parse_routine(text: &str) -> Result<(RoutineDefinition, Arc<Source>)> {
    read_as_script(text, |reader, source| reader.routine(source))
}

/// Reads a list such as `@a int, @b date OUTPUT`.
pub fn parse_parameters(text: &str) -> Result<(Vec<RoutineParameter>, Arc<Source>)> {
    read_as_script(text, |reader, source| reader.parameters(&mut BatchState::new(source)))
}

fn read_as_script<T>(
    text: &str,
    read: impl FnOnce(&mut Reader, &Arc<Source>) -> Result<T>,
) -> Result<(T, Arc<Source>)> {
    limits::check_size(text)?;
    let source = Arc::new(Source::new(text));
    let mut reader = Reader::for_script(&source)?;
    let tree = read(&mut reader, &source)?;
    if *reader.peek() != Token::EOF {
        return Err(reader.unexpected());
    }
    Ok((tree, source))
}

impl Reader<'_> {
    fn statements(&mut self, source: &Arc<Source>) -> Result<Vec<Parsed>> {
        let mut statements = Vec::new();
        loop {
            while self.eat_token(&Token::SemiColon) {}
            if *self.peek() == Token::EOF {
                return Ok(statements);
            }
            statements.push(self.parsed(source, Self::statement)?);
            if !self.at_end() {
                return Err(self.unexpected());
            }
        }
    }

    /// Reads a statement, with its text and its label.
    pub(super) fn parsed(
        &mut self,
        source: &Arc<Source>,
        read: impl FnOnce(&mut Self) -> Result<Statement>,
    ) -> Result<Parsed> {
        let written = self.written(read)?;
        let label = self.hint_here().and_then(|hint| hint.label.clone());
        Ok(Parsed {
            statement: written.tree,
            source: Arc::clone(source),
            text: written.text,
            label,
        })
    }

    /// Whether a final GO was read as the alias of a table, which nothing then uses.
    fn ends_with_separator(&self) -> bool {
        let is_word = |index: usize, text: &str| matches!(self.token_at(index), Token::Word(word) if word.value.eq_ignore_ascii_case(text));
        let Some(last) = self.index().checked_sub(1).filter(|last| is_word(*last, "go")) else {
            return false;
        };
        let is_column = is_word(0, "select") && !(0..last).any(|index| is_word(index, "from"));
        !is_column && !(0..last).any(|index| is_word(index, "go"))
    }
}
