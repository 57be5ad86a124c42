//! Runs T-SQL's scripts and procedures, step by step.
//!
//! Each SQL statement goes through [`Session::run`] as if a client had sent it alone: it is bound
//! when it is reached, with the variables as constants, and commits unless BEGIN has been given.

mod call;
mod delivery;
mod describe;
mod raise;
mod values;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use threescore_binder::Parameters;
use threescore_syntax::{
    Batch, Callee, Parsed, ProcedureCall, Script, Source, Statement, Step, TransactionStatement,
    ast, parse,
};
use threescore_types::{Result, SqlError, SqlState, SqlType, Value, bail, quote_literal};
use threescore_wire::Client;

pub(super) use delivery::Delivery;

use super::Session;
use crate::routine::{Fault, Frame};

/// A script on its way through a session.
struct Run<'a> {
    session: &'a mut Session,
    client: &'a mut Client,
    /// The client's `$n`.
    parameters: Parameters,
    delivery: Delivery,
    /// The loops and calls around the step. In them, only statements with rows are reported.
    nesting: usize,
    /// The tag of the last statement that was reported.
    last_tag: Option<String>,
    /// Whether expressions are being worked out between the rows of a statement.
    is_reading: bool,
}

/// Where a step leads.
enum Flow {
    Next,
    Break,
    Continue,
    /// With the status of a procedure.
    Return(Value),
}

impl Session {
    /// The script that a statement is. EXECUTE of a name that was not prepared calls a procedure.
    pub(super) fn script_of(&self, parsed: &Parsed) -> Option<Arc<Script>> {
        let name = match &parsed.statement {
            Statement::Script(script) => return Some(Arc::clone(script)),
            Statement::Execute { name, arguments } if arguments.is_empty() => name,
            _ => return None,
        };
        if self.prepared_statement(name).is_ok() {
            return None;
        }
        let procedure = Callee::NotPrepared(vec![ast::Ident::with_quote('"', name)].into());
        let call = ProcedureCall { status: None, procedure, arguments: Vec::new() };
        let batch = Batch { variables: Vec::new(), steps: vec![Step::Call(Box::new(call))] };
        Some(Arc::new(Script { batches: vec![(batch, 1)], source: Arc::clone(&parsed.source) }))
    }

    pub(super) async fn run_script(
        &mut self,
        script: &Script,
        parameters: Parameters,
        delivery: Delivery,
        client: &mut Client,
    ) -> Result<()> {
        // The script is one entry of the audit log, which its own statements must not end.
        let watch = self.watch.take();
        let mut run = Run {
            session: self,
            client,
            parameters,
            delivery,
            nesting: 0,
            last_tag: None,
            is_reading: false,
        };
        let result = run.script(script).await.and_then(|()| run.finish());
        self.watch = watch;
        result
    }
}

impl Run<'_> {
    async fn script(&mut self, script: &Script) -> Result<()> {
        for (batch, repeats) in &script.batches {
            for repeat in 0..*repeats {
                let mut frame = Frame::default();
                self.declare(&mut frame, &batch.variables)?;
                let _frame = self.session.state.enter(frame)?;
                self.batch(batch, &script.source).await?;
                if repeat > 0 {
                    self.session.state.interrupt.check()?;
                    self.client.flush().await?;
                }
            }
        }
        Ok(())
    }

    /// Runs in the frame that has been entered, and gives the status of its RETURN.
    async fn batch(&mut self, batch: &Batch, source: &Source) -> Result<Value> {
        for step in &batch.steps {
            // A loop or a call is one statement to `statement_timeout`.
            if self.nesting == 0 {
                self.session.start_clock();
            }
            if let Flow::Return(status) = self.step(step, source).await? {
                return Ok(status);
            }
        }
        Ok(Value::Int(0))
    }

    async fn steps(&mut self, steps: &[Step], source: &Source) -> Result<Flow> {
        for step in steps {
            match self.step(step, source).await? {
                Flow::Next => {}
                jump => return Ok(jump),
            }
        }
        Ok(Flow::Next)
    }

    fn step<'s>(
        &'s mut self,
        step: &'s Step,
        source: &'s Source,
    ) -> LocalBoxFuture<'s, Result<Flow>> {
        let work = async move {
            match step {
                Step::At(start, step) => {
                    self.session.state.interrupt.check()?;
                    self.step(step, source).await.map_err(|error| error.at(source.position(*start)))
                }
                Step::Block(steps) => self.steps(steps, source).await,
                Step::If(branches, otherwise) => {
                    self.choose(branches, otherwise.as_deref(), source).await
                }
                Step::While(condition, body) => {
                    self.nesting += 1;
                    let flow = self.repeat(condition, body, source).await;
                    self.nesting -= 1;
                    flow
                }
                Step::Break => Ok(Flow::Break),
                Step::Continue => Ok(Flow::Continue),
                Step::Return(None) => Ok(Flow::Return(Value::Int(0))),
                Step::Return(Some(status)) => {
                    self.value_as(status, &SqlType::Int4, source).await.map(Flow::Return)
                }
                Step::Try { body, handler } => self.attempt(body, handler, source).await,
                _ => self.act(step, source).boxed_local().await.map(|()| Flow::Next),
            }
        };
        work.boxed_local()
    }

    /// Runs a step that always leads to the next.
    async fn act(&mut self, step: &Step, source: &Source) -> Result<()> {
        match step {
            Step::Statement(parsed) => self.statement(parsed).await,
            Step::Set(assignee, value) => {
                let value = self.value(value, false, source).await?;
                self.assign(assignee, value, source)
            }
            Step::Select(assignees, parsed) => self.select_into(assignees, parsed).await,
            Step::Print(text) => {
                let text = self.text(text, source).await?;
                self.print(text.unwrap_or_default()).await
            }
            Step::Throw(arguments) => self.throw(arguments, source).await,
            Step::RaiseError(arguments) => self.raise_error(arguments, source).await,
            Step::Call(call) => self.call(call, source).await,
            Step::Dynamic(text) => {
                let text = self.text(text, source).await?;
                self.dynamic(text.as_deref().unwrap_or_default()).await
            }
            Step::ExecuteAs { user, no_revert } => self.execute_as(user, *no_revert, source).await,
            Step::Use(database) if *database == self.session.state.database => Ok(()),
            Step::Use(_) => Err(SqlError::unsupported("USE of another database")
                .hint("Connect to that database instead.")),
            _ => Err(SqlError::internal("a step of control was taken for an action")),
        }
    }

    async fn statement(&mut self, parsed: &Parsed) -> Result<()> {
        if let Some(script) = self.session.script_of(parsed) {
            return self.steps(&script.batches[0].0.steps, &parsed.source).await.map(drop);
        }
        // A client sees from the tag that its COMMIT rolled back; a script would go on unaware.
        if let Statement::Transaction(TransactionStatement::Commit { .. }) = parsed.statement {
            self.session.require_usable(None)?;
        }
        let response = self.session.run(parsed, self.parameters.clone(), self.client).await?;
        self.deliver(response).await
    }

    async fn execute_as(
        &mut self,
        user: &ast::Expr,
        no_revert: bool,
        source: &Source,
    ) -> Result<()> {
        let Some(user) = self.text(user, source).await? else {
            bail!(NullValueNotAllowed, "the user of EXECUTE AS cannot be NULL");
        };
        let option = if no_revert { " WITH NO REVERT" } else { "" };
        self.spelled_out(&format!("EXECUTE AS USER = {}{option}", quote_literal(&user))).await
    }

    /// Runs the statement that a step stands for, with the checks that it would have if written.
    async fn spelled_out(&mut self, text: &str) -> Result<()> {
        for parsed in parse(text).map_err(SqlError::without_position)? {
            self.statement(&parsed).await.map_err(SqlError::without_position)?;
        }
        Ok(())
    }

    async fn choose(
        &mut self,
        branches: &[(ast::Expr, Step)],
        otherwise: Option<&Step>,
        source: &Source,
    ) -> Result<Flow> {
        for (condition, step) in branches {
            if self.holds(condition, source).await? {
                return self.step(step, source).await;
            }
        }
        match otherwise {
            Some(step) => self.step(step, source).await,
            None => Ok(Flow::Next),
        }
    }

    async fn repeat(
        &mut self,
        condition: &ast::Expr,
        body: &Step,
        source: &Source,
    ) -> Result<Flow> {
        while self.holds(condition, source).await? {
            match self.step(body, source).await? {
                Flow::Next | Flow::Continue => {}
                Flow::Break => break,
                leave @ Flow::Return(_) => return Ok(leave),
            }
        }
        Ok(Flow::Next)
    }

    async fn attempt(&mut self, body: &[Step], handler: &[Step], source: &Source) -> Result<Flow> {
        use SqlState::{AdminShutdown, ConnectionFailure, ProtocolViolation, QueryCanceled};
        let error = match self.steps(body, source).await {
            Err(error)
                if !matches!(
                    error.state,
                    QueryCanceled | AdminShutdown | ConnectionFailure | ProtocolViolation
                ) =>
            {
                error
            }
            other => return other,
        };
        self.session.fail_block();
        let mut fault = Fault::of(&error, self.session.state.script.lock().last_fault.take());
        let own = self.session.state.procedure().map(|procedure| procedure.name.clone());
        fault.procedure = fault.procedure.or(own);
        let _caught = self.session.state.catch(fault);
        self.steps(handler, source).await
    }
}
