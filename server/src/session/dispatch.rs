//! Sends each kind of statement to the code that runs it.

use futures::stream::{self, StreamExt};
use threescore_binder::{BoundQuery, Environment, Parameters, bind_query};
use threescore_syntax::{Parsed, Source, Statement, WorkloadStatement, ast};
use threescore_types::Result;
use threescore_wire::Client;

use super::response::{Response, Tag, columns_of};
use super::{Session, changing_with, row_locks, tracking, tuning};
use crate::cluster::Attempts;
use crate::context::{Outcome, StatementContext};
use crate::{backup, ddl, dml, external, result_cache, security, workload};

impl Session {
    pub(super) async fn run(
        &mut self,
        parsed: &Parsed,
        parameters: Parameters,
        client: &mut Client,
    ) -> Result<Response> {
        let tracker = self.begin_request(parsed);
        let result = self.dispatch(parsed, parameters, client).await;
        tracking::settle(tracker, result)
    }

    async fn dispatch(
        &mut self,
        parsed: &Parsed,
        parameters: Parameters,
        client: &mut Client,
    ) -> Result<Response> {
        let Parsed { statement, source, text, .. } = parsed;
        self.block();
        self.require_usable(Some(statement))?;
        security::authorize(statement, || match statement {
            // It must not settle the snapshot that its locks are to come before.
            Statement::Lock(_) => Ok(self.context_without_snapshot(Parameters::none())),
            // A session may resume the database that it has paused.
            Statement::Database(_) => Ok(self.context_without_snapshot(Parameters::none())),
            _ => self.statement_context(Parameters::none()),
        })?;
        match statement {
            Statement::Query(_)
            | Statement::Dml(_)
            | Statement::ChangingWith(_)
            | Statement::CopyInto(_)
            | Statement::Ddl(_) => {
                execute(&mut self.statement_context(parameters)?, statement, source).await
            }
            Statement::Database(statement) => self.change_database(statement),
            Statement::Backup(statement) => {
                self.require_no_block(statement.command())?;
                backup::execute(&self.statement_context(parameters)?, statement)?;
                Ok(Response::done(statement.command()))
            }
            Statement::Security(statement) => {
                security::execute(&self.statement_context(parameters)?, statement).await?;
                Ok(Response::done(statement.command()))
            }
            Statement::Workload(statement) => {
                if !matches!(statement, WorkloadStatement::Kill(_)) {
                    self.require_no_explicit_block(statement.command())?;
                }
                workload::execute(&self.statement_context(parameters)?, statement)?;
                Ok(Response::done(statement.command()))
            }
            Statement::Copy(copy) => self.copy(copy, source, parameters, client).await,
            Statement::Transaction(statement) => self.control(statement).map(Response::done),
            Statement::Lock(lock) => self.lock_tables(lock).await,
            Statement::Set { name, values, local } => self.set(name, values.as_deref(), *local),
            Statement::Reset(name) => self.reset(name.as_deref()),
            Statement::Show(name) => self.show(name.as_deref()),
            Statement::Prepare { name, types, statement } => self.prepare_command(
                name,
                types,
                Parsed { statement: (**statement).clone(), ..parsed.clone() },
            ),
            Statement::Execute { name, arguments } => {
                self.execute_command(name, arguments, source, parameters).await
            }
            Statement::Deallocate(name) => self.deallocate(name.as_deref()),
            Statement::Declare(declare) => self.declare(declare, source, text, parameters).await,
            Statement::Fetch(fetch) => self.fetch(fetch).await,
            Statement::Close(name) => self.close_cursor(name.as_deref()),
            Statement::Discard(what) => self.discard(*what),
            Statement::Dbcc(dbcc) if tuning::DBCC_COMMANDS.contains(&dbcc.command.as_str()) => {
                self.tuning_dbcc(dbcc, client).await
            }
            Statement::Dbcc(dbcc) => self.dbcc(dbcc),
            Statement::IdentityInsert { table, on } => self.set_identity_insert(table, *on),
            Statement::Script(_) => {
                Err(threescore_types::SqlError::unsupported("a script in this place"))
            }
            Statement::SetOption => Ok(Response::done("SET")),
            Statement::Unlisten => Ok(Response::done("UNLISTEN")),
            Statement::Explain(explain) => self.explain(explain, source, parameters).await,
            Statement::Recommend(statement) => self.recommend(statement, source, parameters),
            Statement::Analyze(targets) => {
                self.analyze(targets).await.map(|()| Response::done("ANALYZE"))
            }
            Statement::Vacuum { full, analyze, targets } => {
                let response = self.vacuum(*full, targets)?;
                if *analyze {
                    self.analyze(targets).await?;
                }
                Ok(response)
            }
        }
    }
}

/// Runs DML or DDL, or starts a query: the statements that need no more of the session.
pub(super) async fn execute(
    context: &mut StatementContext,
    statement: &Statement,
    source: &Source,
) -> Result<Response> {
    let _admission = match workload::is_governed(statement) {
        true => Some(context.admit().await?),
        false => None,
    };
    let Outcome { tag, rows } = match statement {
        Statement::Query(query) => {
            row_locks::take(context, query, source).await?;
            return start_query(context, query, source);
        }
        Statement::ChangingWith(with) => return changing_with::run(context, with, source).await,
        Statement::Dml(statement) => dml::execute(context, statement, source).await?,
        Statement::CopyInto(copy) => external::copy_into(context, copy, source).await?,
        Statement::Ddl(statement) => {
            let (before, mut attempts) = (context.environment(), Attempts::begin(context));
            let outcome = loop {
                match ddl::execute(context, statement, source).await {
                    Err(error) if attempts.go_on_after(&error, context).await => {}
                    result => break result?,
                }
            };
            security::require_filters_whole(context, &before)?;
            security::grant_defaults(context, before.catalog()).map(|()| outcome)?
        }
        _ => return Err(threescore_types::SqlError::unsupported("this statement in this place")),
    };
    let Some((fields, batches)) = rows else { return Ok(Response::done(tag)) };
    let batches = stream::iter(batches).map(Ok).boxed_local();
    Ok(Response::rows(
        Tag::Fixed(tag),
        columns_of(fields),
        batches,
        context.functions().style.clone(),
    ))
}

pub(super) fn bind(
    context: &mut StatementContext,
    query: &ast::Query,
    source: &Source,
) -> Result<BoundQuery> {
    bind_query(query, source, &context.environment(), &mut context.parameters)
}

/// Plans a query on the statement's snapshot. It runs as its rows are taken.
pub(super) fn start_query(
    context: &mut StatementContext,
    query: &ast::Query,
    source: &Source,
) -> Result<Response> {
    let mut bound = bind(context, query, source)?;
    let columns = columns_of(std::mem::take(&mut bound.fields));
    let batches = result_cache::rows(context, bound)?;
    let style = context.functions().style.clone();
    Ok(Response::rows(Tag::Counting("SELECT"), columns, batches, style))
}
