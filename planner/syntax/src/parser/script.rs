//! Scripts: the second reading of a message, for one that is not PostgreSQL's.
//!
//! Here `@x` is a variable, `GO` ends a batch, and a statement ends where its grammar does, since
//! no word that opens a statement can be an alias without AS.

use std::collections::HashSet;
use std::sync::Arc;

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::reader::Reader;
use super::variables::is_variable;
use crate::dialect::BATCH_END;
use crate::limits::BLOCKS_MAX;
use crate::{
    Batch, Parsed, Script, Source, Statement, Step, TransactionModes, TransactionStatement,
    Variable,
};

/// Options whose ON is how Threescore always behaves.
#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "ansi_null_dflt_on", "ansi_nulls", "ansi_padding", "ansi_warnings", "arithabort",
    "concat_null_yields_null", "nocount", "quoted_identifier", "xact_abort",
];

/// Other options, each with the one value that says how Threescore always behaves.
const FIXED_OPTIONS: &[(&str, &str)] = &[
    ("datefirst", "7"),
    ("fmtonly", "off"),
    ("implicit_transactions", "off"),
    ("language", "us_english"),
    ("numeric_roundabort", "off"),
    ("rowcount", "0"),
];

/// What is known of the batch being read.
pub(super) struct BatchState {
    pub source: Arc<Source>,
    pub variables: Vec<Variable>,
    pub names: HashSet<String>,
    depth: usize,
    loops: usize,
}

impl BatchState {
    pub fn new(source: &Arc<Source>) -> Self {
        let (variables, names) = Default::default();
        Self { source: Arc::clone(source), variables, names, depth: 0, loops: 0 }
    }
}

impl Script {
    /// Its statements, if it is no more than a list of them.
    pub(super) fn as_statements(&self) -> Option<Vec<Parsed>> {
        let [(batch, 1)] = self.batches.as_slice() else { return None };
        let plain = |step: &Step| match step {
            Step::At(_, step) if let Step::Statement(parsed) = &**step => Some((**parsed).clone()),
            _ => None,
        };
        batch.steps.iter().map(plain).collect()
    }
}

impl Reader<'_> {
    pub(super) fn script(&mut self, source: &Arc<Source>) -> Result<Script> {
        let mut batches = Vec::new();
        loop {
            let batch = self.batch(BatchState::new(source))?;
            if !self.eat_token(&BATCH_END) {
                batches.push((batch, 1));
                return Ok(Script { batches, source: Arc::clone(source) });
            }
            let repeats = match self.peek() {
                Token::Number(..) => self.integer()?.unsigned_abs(),
                _ => 1,
            };
            batches.push((batch, repeats));
        }
    }

    pub(super) fn batch(&mut self, mut state: BatchState) -> Result<Batch> {
        let mut steps = Vec::new();
        while self.skip_semicolons() {
            steps.push(self.step(&mut state, false)?);
        }
        Ok(Batch { variables: state.variables, steps })
    }

    /// Says whether the batch goes on.
    fn skip_semicolons(&mut self) -> bool {
        while self.eat_token(&Token::SemiColon) {}
        *self.peek() != Token::EOF && *self.peek() != BATCH_END
    }

    /// The steps up to an END, which it takes.
    pub(super) fn block(&mut self, state: &mut BatchState) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while self.skip_semicolons() && !self.at("end") {
            steps.push(self.step(state, false)?);
        }
        self.expect("end")?;
        Ok(steps)
    }

    /// `governed` is set after IF, ELSE, WHILE and AS, where `BEGIN;` opens a block.
    pub(super) fn step(&mut self, state: &mut BatchState, governed: bool) -> Result<Step> {
        if state.depth >= BLOCKS_MAX {
            return Err(self.here(
                sql_error!(StatementTooComplex, "statement is too complex").detail(format!(
                    "IF, WHILE, TRY and BEGIN nest at most {BLOCKS_MAX} levels deep."
                )),
            ));
        }
        state.depth += 1;
        let start = self.mark();
        let step = match self.control_step(state, governed)? {
            Some(step) => step,
            None => self.simple_step(state)?,
        };
        state.depth -= 1;
        if !self.at_end() && !self.at("with") {
            return Err(self.unexpected());
        }
        Ok(Step::At(start, Box::new(step)))
    }

    fn control_step(&mut self, state: &mut BatchState, governed: bool) -> Result<Option<Step>> {
        Ok(Some(if self.eat("begin try") {
            let body = self.block(state)?;
            self.expect("try")?;
            self.skip_semicolons();
            self.expect("begin catch")?;
            let handler = self.block(state)?;
            self.expect("catch")?;
            Step::Try { body, handler }
        } else if self.at_block(governed) {
            self.advance();
            Step::Block(self.block(state)?)
        } else if self.eat("if") {
            self.conditional(state)?
        } else if self.eat("while") {
            let condition = Box::new(self.expression()?);
            state.loops += 1;
            let body = self.step(state, true)?;
            state.loops -= 1;
            Step::While(condition, Box::new(body))
        } else if self.at_any(&["break", "continue"]) && state.loops == 0 {
            return Err(self.here(sql_error!(SyntaxError, "BREAK and CONTINUE belong in a WHILE")));
        } else if self.eat("return") {
            Step::Return((!self.at_end()).then(|| self.expression().map(Box::new)).transpose()?)
        } else {
            return Ok(self.eat_choice(&[("break", Step::Break), ("continue", Step::Continue)]));
        }))
    }

    fn at_block(&self, governed: bool) -> bool {
        let transaction_words =
            ["tran", "transaction", "work", "isolation", "read", "deferrable", "not"];
        let stands_alone = matches!(self.peek_nth(1), Token::SemiColon | Token::EOF);
        self.at("begin")
            && (governed || !(stands_alone || *self.peek_nth(1) == BATCH_END))
            && !transaction_words.iter().any(|word| self.at_nth(1, word))
    }

    fn conditional(&mut self, state: &mut BatchState) -> Result<Step> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.expression()?, self.step(state, true)?));
            let semicolons = (0..).take_while(|at| *self.peek_nth(*at) == Token::SemiColon).count();
            if !self.at_nth(semicolons, "else") {
                return Ok(Step::If(branches, None));
            }
            (0..=semicolons).for_each(|_| self.advance());
            if !self.eat("if") {
                return Ok(Step::If(branches, Some(Box::new(self.step(state, true)?))));
            }
        }
    }

    fn simple_step(&mut self, state: &mut BatchState) -> Result<Step> {
        self.refuse("", &["goto", "waitfor", "save tran", "save transaction"])?;
        if self.at_variable(1) && self.eat("declare") {
            self.declaration(state)
        } else if self.at_variable(1) && self.eat("set") {
            self.assignment()
        } else if self.at_variable(4) && (self.eat("execute as user") || self.eat("exec as user")) {
            self.expect_token(&Token::Eq)?;
            let user = Box::new(self.expression()?);
            Ok(Step::ExecuteAs { user, no_revert: self.eat("with no revert") })
        } else if self.at_call() {
            self.advance();
            self.call()
        } else if self.at_system_procedure() {
            self.call()
        } else if self.eat("print") {
            Ok(Step::Print(Box::new(self.expression()?)))
        } else if self.eat("throw") {
            let arguments = if self.at_end() { Vec::new() } else { self.list(Self::expression)? };
            if matches!(arguments.len(), 0 | 3) {
                Ok(Step::Throw(arguments))
            } else {
                Err(self.unexpected())
            }
        } else if self.eat("raiserror") {
            self.raise_error()
        } else if self.eat("use") {
            self.name().map(Step::Use)
        } else {
            let source = Arc::clone(&state.source);
            let parsed = self.parsed(&source, |reader| reader.script_statement(&source))?;
            self.with_assignments(parsed)
        }
    }

    fn raise_error(&mut self) -> Result<Step> {
        let arguments = self.tuple(Self::expression)?;
        if arguments.len() < 3 {
            let message = "RAISERROR takes a message, a severity and a state";
            return Err(self.here(sql_error!(SyntaxError, "{message}")));
        }
        self.refuse("RAISERROR", &["with log", "with seterror"])?;
        // Every notice is sent at once.
        self.eat("with nowait");
        Ok(Step::RaiseError(arguments))
    }

    /// A statement, in PostgreSQL's spelling or in one that only scripts have.
    fn script_statement(&mut self, source: &Arc<Source>) -> Result<Statement> {
        if self.at_routine() {
            return Ok(crate::Ddl::CreateRoutine(Box::new(self.routine(source)?)).into());
        }
        if self.at("set") && OPTIONS.iter().any(|option| self.at_nth(1, option)) {
            return self.options();
        }
        if *self.peek_nth(2) != Token::Eq && !self.at_nth(2, "to") && self.eat("set dateformat") {
            self.refuse("SET DATEFORMAT", &["ydm", "myd", "dym"])?;
            let values = Some(vec![self.simple_value()?]);
            return Ok(Statement::Set { name: "datestyle".to_owned(), values, local: false });
        }
        let fixed = FIXED_OPTIONS.iter().find(|(option, _)| self.at_nth(1, option));
        if let Some((option, value)) = fixed
            && *self.peek_nth(2) != Token::Eq
            && !self.at_nth(2, "to")
            && self.eat(&format!("set {option}"))
        {
            let what = format!("SET {option} other than {value}").to_uppercase();
            let refusal = self.here(SqlError::unsupported(what));
            let is_same = self.simple_value()?.eq_ignore_ascii_case(value);
            return if is_same { Ok(Statement::SetOption) } else { Err(refusal) };
        }
        let names_transaction = self.at_nth(1, "tran")
            || (self.at_nth(1, "transaction")
                && !["isolation", "read", "deferrable", "not", "and", "to"]
                    .iter()
                    .any(|word| self.at_nth(2, word)));
        let statements = [
            (
                "begin",
                TransactionStatement::Begin { modes: TransactionModes::default(), start: false },
            ),
            ("commit", TransactionStatement::Commit { chain: false }),
            ("rollback", TransactionStatement::Rollback { chain: false }),
        ];
        if names_transaction && let Some(statement) = self.eat_choice(&statements) {
            self.advance();
            // A transaction's name is only a comment.
            if !self.at_end() && self.at_name() {
                self.advance();
            }
            return Ok(statement.into());
        }
        let (start, is_view) =
            (self.index(), self.at("create") && (1..4).any(|at| self.at_nth(at, "view")));
        let statement = self.statement()?;
        let is_variable =
            |index| matches!(self.token_at(index), Token::Placeholder(name) if is_variable(name));
        if is_view && (start..self.index()).any(is_variable) {
            return Err(sql_error!(InvalidObjectDefinition, "a view cannot read a variable"));
        }
        Ok(statement)
    }

    fn options(&mut self) -> Result<Statement> {
        self.expect("set")?;
        let known: Vec<_> = OPTIONS.iter().map(|option| (*option, *option)).collect();
        let options = self.list(|reader| reader.choice(&known))?;
        if self.at("off")
            && let Some(option) = options.iter().find(|option| **option != "nocount")
        {
            let what = format!("SET {} OFF", option.to_uppercase());
            return Err(self.here(SqlError::unsupported(what)));
        }
        self.choice(&[("on", Statement::SetOption), ("off", Statement::SetOption)])
    }
}
