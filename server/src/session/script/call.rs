//! EXEC: of a user's procedure, of a built-in one, and of text.

use std::sync::Arc;

use threescore_binder::{QualifiedName, find_routine};
use threescore_storage::{Permission, Routine, RoutineKind};
use threescore_syntax::{
    Batch, CallArgument, Callee, ProcedureCall, RoutineBody, RoutineParameter, Source, identifier,
    parse_name, parse_parameters, parse_routine, parse_script,
};
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use super::Run;
use crate::routine::{Action, Arguments, Fault, Frame, SystemProcedure, Typed, system_procedure};
use crate::security::{self, Securable};
use crate::session::Session;
use crate::session::response::{Columns, Response, Tag, typed_columns};

pub(super) enum Procedure {
    Stored(Arc<Routine>),
    System(&'static SystemProcedure),
    ExecuteSql,
}

/// A batch with parameters.
struct Callable<'a> {
    /// What messages call it.
    title: String,
    routine: Option<Arc<Routine>>,
    parameters: &'a [RoutineParameter],
    /// The texts of the parameters and of the batch.
    sources: [&'a Source; 2],
    batch: &'a Batch,
}

pub(super) fn columns_of_system(procedure: &SystemProcedure) -> Option<Columns> {
    (!procedure.columns.is_empty()).then(|| typed_columns(procedure.columns))
}

pub(super) fn written_name(callee: &Callee) -> Option<Vec<String>> {
    let (Callee::Named(name) | Callee::NotPrepared(name)) = callee else { return None };
    Some(name.0.iter().filter_map(|part| part.as_ident()).map(identifier).collect())
}

/// Puts each argument in the place of its parameter.
fn placed<'c>(
    title: &str,
    parameters: &[&str],
    arguments: &'c [CallArgument],
) -> Result<Vec<Option<&'c CallArgument>>> {
    let mut places = vec![None; parameters.len()];
    for (position, argument) in arguments.iter().enumerate() {
        let place = match &argument.name {
            Some(name) => (parameters.iter().position(|parameter| *parameter == &name[1..]))
                .ok_or_else(|| sql_error!(UndefinedFunction, "{title} has no parameter {name}"))?,
            None if position > 0 && arguments[position - 1].name.is_some() => {
                bail!(SyntaxError, "positional argument cannot follow named argument")
            }
            None if position < parameters.len() => position,
            None => bail!(UndefinedFunction, "{title} takes only {} arguments", parameters.len()),
        };
        if places[place].replace(argument).is_some() {
            bail!(SyntaxError, "{title} is given @{} twice", parameters[place]);
        }
    }
    Ok(places)
}

fn missing(title: &str, parameter: &str) -> SqlError {
    sql_error!(UndefinedFunction, "{title} needs a value for @{parameter}")
}

/// Turns a place in text that the client did not send into a line of context.
fn within(title: &str, text: &str, error: SqlError) -> SqlError {
    let line = error.position.map(|position| {
        text.chars().take(position as usize - 1).filter(|letter| *letter == '\n').count() + 1
    });
    let own = line.map_or(title.to_owned(), |line| format!("{title}, line {line}"));
    let context = error.context.iter().chain([&own]).cloned().collect::<Vec<_>>().join("\n");
    error.without_position().context(context)
}

impl Session {
    pub(super) fn find_procedure(&mut self, parts: &[String]) -> Result<Option<Procedure>> {
        let Some((last, qualifiers)) = parts.split_last() else { return Ok(None) };
        if qualifiers.last().is_none_or(|schema| schema == "sys" || schema == "dbo") {
            if last == "sp_executesql" {
                return Ok(Some(Procedure::ExecuteSql));
            }
            if let Some(procedure) = system_procedure(last) {
                return Ok(Some(Procedure::System(procedure)));
            }
        }
        let context = self.script_context(Default::default())?;
        let (environment, rights) = (context.environment(), context.rights());
        match find_routine(&QualifiedName::from_parts(parts, &environment)?, &environment) {
            Some(routine) if routine.kind != RoutineKind::Procedure => {
                bail!(WrongObjectType, "\"{last}\" is a function, not a procedure")
            }
            Some(routine) if !rights.is_chained(routine.id) => {
                rights.require(Permission::Execute, Securable::Object(routine.id))?;
                Ok(Some(Procedure::Stored(routine)))
            }
            found => Ok(found.map(Procedure::Stored)),
        }
    }
}

impl Run<'_> {
    pub(super) async fn call(&mut self, call: &ProcedureCall, source: &Source) -> Result<()> {
        let parts = match &call.procedure {
            Callee::Variable(name) => {
                parse_name(&self.text(name, source).await?.unwrap_or_default())?
            }
            written => written_name(written).unwrap_or_default(),
        };
        let status = match (self.session.find_procedure(&parts)?, &call.procedure) {
            (Some(Procedure::Stored(routine)), _) => {
                self.call_stored(routine, &call.arguments, source).await?
            }
            (Some(Procedure::System(procedure)), _) => {
                self.call_system(procedure, &call.arguments, source).await?
            }
            (Some(Procedure::ExecuteSql), _) => self.execute_sql(&call.arguments, source).await?,
            (None, Callee::NotPrepared(_)) => {
                self.session.require_usable(None)?;
                return self.session.prepared_statement(&parts[0]).map(drop);
            }
            (None, _) => {
                bail!(UndefinedFunction, "procedure \"{}\" does not exist", parts.join("."))
            }
        };
        call.status
            .iter()
            .try_for_each(|to| self.assign(to, (status.clone(), SqlType::Int4), source))
    }

    async fn call_stored(
        &mut self,
        routine: Arc<Routine>,
        arguments: &[CallArgument],
        source: &Source,
    ) -> Result<Value> {
        let (definition, own) = parse_routine(&routine.sql)?;
        let RoutineBody::Procedure(batch) = &definition.body else {
            return Err(SqlError::internal("a procedure has the text of a function"));
        };
        let (title, parameters) = (format!("procedure {}", routine.name), &definition.parameters);
        let callable =
            Callable { title, routine: Some(routine), parameters, sources: [&own, &own], batch };
        self.invoke(&callable, arguments, source).await
    }

    pub(super) async fn dynamic(&mut self, text: &str) -> Result<()> {
        self.call_text(text, "", &[], &Source::default()).await.map(drop)
    }

    async fn execute_sql(&mut self, arguments: &[CallArgument], source: &Source) -> Result<Value> {
        let (texts, arguments) = arguments.split_at(arguments.len().min(2));
        let mut given = Vec::new();
        for value in texts.iter().filter_map(|argument| argument.value.as_ref()) {
            given.push(self.text(value, source).await?.unwrap_or_default());
        }
        let text = given.first().ok_or_else(|| missing("sp_executesql", "stmt"))?;
        self.call_text(text, given.get(1).map_or("", String::as_str), arguments, source).await
    }

    /// Audited by itself, as the text of its caller need not show it.
    async fn call_text(
        &mut self,
        text: &str,
        declared: &str,
        arguments: &[CallArgument],
        source: &Source,
    ) -> Result<Value> {
        let watch = self.session.new_watch(text, text);
        let result = self.run_text(text, declared, arguments, source).await;
        if let Some(watch) = watch {
            watch.end(result.as_ref().err().map(|error| error.state.code()), None);
        }
        result
    }

    async fn run_text(
        &mut self,
        text: &str,
        declared: &str,
        arguments: &[CallArgument],
        source: &Source,
    ) -> Result<Value> {
        let title = "dynamic SQL";
        let (parameters, of_parameters) = parse_parameters(declared)
            .map_err(|error| within("parameters of dynamic SQL", declared, error))?;
        let script = parse_script(text).map_err(|error| within(title, text, error))?;
        let [(batch, _)] = &script.batches[..] else {
            bail!(SyntaxError, "dynamic SQL is one batch, so it cannot hold GO");
        };
        let sources = [&*of_parameters, &*script.source];
        let callable = Callable {
            title: title.to_owned(),
            routine: None,
            parameters: &parameters,
            sources,
            batch,
        };
        self.invoke(&callable, arguments, source).await
    }

    async fn invoke(
        &mut self,
        callable: &Callable<'_>,
        arguments: &[CallArgument],
        source: &Source,
    ) -> Result<Value> {
        let names: Vec<_> = callable.parameters.iter().map(|it| &it.variable.name[1..]).collect();
        let arguments = placed(&callable.title, &names, arguments)?;
        let frame = self.frame_for(callable, &arguments, source).await?;
        let entered = self.session.state.enter(frame)?;
        let _call = self.session.state.begin_call();
        let parameters = std::mem::take(&mut self.parameters);
        self.nesting += 1;
        let status = self.batch(callable.batch, callable.sources[1]).await;
        (self.nesting, self.parameters) = (self.nesting - 1, parameters);
        let status = status.map_err(|error| self.leaving(callable, error))?;
        let last_value = |it: &RoutineParameter| self.session.state.variable(&it.variable.name);
        let values: Vec<Option<Typed>> = callable.parameters.iter().map(last_value).collect();
        drop(entered);
        for (argument, value) in arguments.into_iter().zip(values) {
            if let (Some(CallArgument { output: Some(assignee), .. }), Some(value)) =
                (argument, value)
            {
                self.assign(assignee, value, source)?;
            }
        }
        Ok(status)
    }

    async fn frame_for(
        &mut self,
        callable: &Callable<'_>,
        arguments: &[Option<&CallArgument>],
        source: &Source,
    ) -> Result<Frame> {
        let Callable { title, parameters, batch, .. } = callable;
        let mut frame = Frame { procedure: callable.routine.clone(), ..Frame::default() };
        self.declare(&mut frame, parameters.iter().map(|it| &it.variable).chain(&batch.variables))?;
        for (parameter, argument) in parameters.iter().zip(arguments) {
            let name = &parameter.variable.name;
            if argument.is_some_and(|argument| argument.output.is_some()) && !parameter.output {
                bail!(InvalidParameterValue, "{name} of {title} is not an OUTPUT parameter");
            }
            let ty = frame.variables[name].1.clone();
            let value =
                match (argument.and_then(|argument| argument.value.as_ref()), &parameter.default) {
                    (Some(value), _) => self.value_as(value, &ty, source).await?,
                    (None, Some(default)) => self
                        .value_as(default, &ty, callable.sources[0])
                        .await
                        .map_err(SqlError::without_position)?,
                    (None, None) => return Err(missing(title, &name[1..])),
                };
            frame.variables.insert(name.clone(), (value, ty));
        }
        Ok(frame)
    }

    /// Notes where an error happened, as it leaves a call.
    fn leaving(&self, callable: &Callable, error: SqlError) -> SqlError {
        let mut script = self.session.state.script.lock();
        let mut fault = Fault::of(&error, script.last_fault.take());
        fault.procedure = fault.procedure.or(callable.routine.as_ref().map(|it| it.name.clone()));
        script.last_fault = Some(fault);
        within(&callable.title, callable.sources[1].text(), error)
    }

    async fn call_system(
        &mut self,
        procedure: &'static SystemProcedure,
        arguments: &[CallArgument],
        source: &Source,
    ) -> Result<Value> {
        let SystemProcedure { name, parameters, required, run, .. } = procedure;
        let mut values = Vec::new();
        for (place, argument) in placed(name, parameters, arguments)?.into_iter().enumerate() {
            values.push(match argument.and_then(|argument| argument.value.as_ref()) {
                Some(value) => self.text(value, source).await?,
                None if place < *required => return Err(missing(name, parameters[place])),
                None => None,
            });
        }
        self.session.require_usable(None)?;
        let context = self.session.statement_context(Default::default())?;
        let arguments = &Arguments { procedure, values };
        let rows = match run {
            Action::Rows(run) => run(&context, arguments)?,
            Action::Sql(text) => {
                return self.spelled_out(&text(arguments)?).await.map(|()| Value::Int(0));
            }
            Action::Security(statement) => {
                security::execute(&context, &statement(arguments)?).await.map(|()| Vec::new())?
            }
        };
        let style = context.functions().style.clone();
        let response = match columns_of_system(procedure) {
            Some(columns) => Response::values(Tag::Counting("SELECT"), columns, &rows, style)?,
            None => Response::done("EXECUTE"),
        };
        self.deliver(response).await.map(|()| Value::Int(0))
    }
}
