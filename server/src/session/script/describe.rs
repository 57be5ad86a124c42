//! What a prepared script takes and returns, as far as can be told without running it.

use std::collections::HashSet;

use threescore_binder::{Parameters, bind_script_expression};
use threescore_storage::Oid;
use threescore_syntax::{Batch, RoutineBody, Script, Source, Step, Variable, ast, parse_routine};
use threescore_types::Result;

use super::call::{Procedure, columns_of_system, written_name};
use crate::routine::Frame;
use crate::session::Session;
use crate::session::response::Columns;

struct Description<'a> {
    session: &'a mut Session,
    /// Those of the first statement that binds and has any.
    columns: Option<Columns>,
    /// The procedures that have been looked into.
    seen: HashSet<Oid>,
}

/// The expressions in which a `$n` may stand.
fn expressions(step: &Step) -> Vec<&ast::Expr> {
    match step {
        Step::Set(_, value) | Step::While(value, _) | Step::Print(value) | Step::Dynamic(value) => {
            vec![value]
        }
        Step::If(branches, _) => branches.iter().map(|(condition, _)| condition).collect(),
        Step::Throw(values) | Step::RaiseError(values) => values.iter().collect(),
        Step::Call(call) => call.arguments.iter().filter_map(|it| it.value.as_ref()).collect(),
        _ => Vec::new(),
    }
}

impl Session {
    pub(in crate::session) fn describe_script(
        &mut self,
        script: &Script,
        parameters: &mut Parameters,
    ) -> Result<Option<Columns>> {
        let mut description = Description { session: self, columns: None, seen: HashSet::new() };
        for (batch, _) in &script.batches {
            description.batch(Frame::default(), &[], batch, &script.source, parameters)?;
        }
        Ok(description.columns)
    }
}

impl Description<'_> {
    fn batch(
        &mut self,
        mut frame: Frame,
        declared: &[&Variable],
        batch: &Batch,
        source: &Source,
        parameters: &mut Parameters,
    ) -> Result<()> {
        self.session.add_variables(&mut frame, declared.iter().copied().chain(&batch.variables))?;
        let _frame = self.session.state.enter(frame)?;
        let mut pending: Vec<_> = batch.steps.iter().rev().collect();
        while let Some(step) = pending.pop() {
            // What does not bind now may do so when it is reached, after the steps before it.
            let mut inferred = parameters.clone();
            if self.step(step, source, &mut inferred).is_ok() {
                *parameters = inferred;
            }
            pending.extend(step.children().into_iter().rev());
        }
        Ok(())
    }

    fn step(&mut self, step: &Step, source: &Source, parameters: &mut Parameters) -> Result<()> {
        for expr in expressions(step) {
            let environment = self.session.script_context(Parameters::none())?.environment();
            bind_script_expression(expr, false, source, &environment, parameters)?;
        }
        match step {
            Step::Statement(parsed) | Step::Select(_, parsed) => {
                let columns =
                    self.session.describe_statement(&parsed.statement, source, parameters)?;
                self.found(columns.filter(|_| matches!(step, Step::Statement(_))));
            }
            Step::Call(call) if let Some(name) = written_name(&call.procedure) => {
                self.call(&name)?
            }
            _ => {}
        }
        Ok(())
    }

    fn found(&mut self, columns: Option<Columns>) {
        self.columns = self.columns.take().or(columns);
    }

    fn call(&mut self, name: &[String]) -> Result<()> {
        match self.session.find_procedure(name)? {
            Some(Procedure::System(procedure)) => self.found(columns_of_system(procedure)),
            Some(Procedure::Stored(routine)) if self.seen.insert(routine.id) => {
                let (definition, source) = parse_routine(&routine.sql)?;
                let declared: Vec<_> =
                    definition.parameters.iter().map(|it| &it.variable).collect();
                if let RoutineBody::Procedure(batch) = &definition.body {
                    let frame = Frame { procedure: Some(routine), ..Frame::default() };
                    self.batch(frame, &declared, batch, &source, &mut Parameters::none())?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
