//! Prepared statements, from the protocol's Parse and from SQL's PREPARE.
//!
//! Preparing only learns the types of the parameters and of the result. Each execution plans again,
//! with the parameters as constants, so no plan can go stale.

use std::sync::Arc;

use threescore_binder::{Parameters, RowExpressionUse, bind_row_expression, bind_type};
use threescore_exec::Evaluator;
use threescore_storage::Oid;
use threescore_syntax::{Ddl, Parsed, Source, Statement, ast, parse};
use threescore_types::{Result, SqlError, SqlType, Value, bail, batch_of, datetime, sql_error};

use super::dispatch::{bind, execute};
use super::response::{Columns, Response, columns_of};
use super::{Session, changing_with, explain, tuning};
use crate::context::StatementContext;
use crate::{dml, security};

pub struct PreparedStatement {
    /// `None` when the text was empty.
    pub parsed: Option<Parsed>,
    pub parameter_types: Vec<SqlType>,
    /// Whether PREPARE made it.
    pub from_sql: bool,
    /// Microseconds since 1970.
    pub created: i64,
    columns: Option<Columns>,
    /// The procedure whose own text prepared it.
    procedure: Option<Oid>,
}

impl PreparedStatement {
    pub(super) fn statement(&self) -> Option<&Statement> {
        self.parsed.as_ref().map(|parsed| &parsed.statement)
    }
}

impl Session {
    pub(super) fn prepare_message(&mut self, name: &str, text: &str, oids: &[u32]) -> Result<()> {
        if name.is_empty() {
            self.state.prepared.lock().remove(name);
        }
        let mut statements = parse(text)?;
        if statements.len() > 1 {
            bail!(SyntaxError, "cannot insert multiple commands into a prepared statement");
        }
        let types = oids.iter().map(|&oid| match oid {
            0 => Ok(SqlType::Unknown),
            _ => SqlType::from_oid(oid)
                .ok_or_else(|| SqlError::unsupported(format_args!("the type with OID {oid}"))),
        });
        self.prepare(name, statements.pop(), types.collect::<Result<_>>()?, false)
    }

    pub(super) fn prepare_command(
        &mut self,
        name: &str,
        types: &[ast::DataType],
        parsed: Parsed,
    ) -> Result<Response> {
        let types = types.iter().map(|ty| Ok(bind_type(ty)?.without_modifier()));
        self.prepare(name, Some(parsed), types.collect::<Result<_>>()?, true)?;
        Ok(Response::done("PREPARE"))
    }

    fn prepare(
        &mut self,
        name: &str,
        parsed: Option<Parsed>,
        types: Vec<SqlType>,
        from_sql: bool,
    ) -> Result<()> {
        let mut parameters = Parameters::declared(types);
        let mut columns = None;
        if let Some(script) = parsed.as_ref().and_then(|parsed| self.script_of(parsed)) {
            columns = self.describe_script(&script, &mut parameters)?;
        } else if let Some(Parsed { statement, source, .. }) = &parsed {
            self.require_usable(Some(statement))?;
            columns = self.describe_statement(statement, source, &mut parameters)?;
        }
        let parameter_types = parameters.types()?;
        let procedure = self.state.procedure().map(|procedure| procedure.id);
        let mut prepared = self.state.prepared.lock();
        if prepared.contains_key(name) {
            bail!(DuplicatePreparedStatement, "prepared statement \"{name}\" already exists");
        }
        let created = datetime::now();
        let statement =
            PreparedStatement { parsed, parameter_types, from_sql, created, columns, procedure };
        prepared.insert(name.to_owned(), Arc::new(statement));
        Ok(())
    }

    /// Infers a statement's parameters and gives its result's columns, without running it.
    pub(super) fn describe_statement(
        &mut self,
        statement: &Statement,
        source: &Source,
        parameters: &mut Parameters,
    ) -> Result<Option<Columns>> {
        let (query, returns_rows) = match statement {
            Statement::Query(query) => (query, true),
            Statement::Declare(declare) => (&declare.query, false),
            Statement::Ddl(ddl) => match &**ddl {
                Ddl::CreateTableAs(create) => (&create.query, false),
                _ => return Ok(None),
            },
            Statement::Dml(statement) => {
                let environment = self.statement_context(Parameters::none())?.environment();
                let (_, fields) = dml::describe(statement, source, &environment, parameters)?;
                return Ok(fields.map(columns_of));
            }
            Statement::ChangingWith(with) => {
                let mut context = self.statement_context(std::mem::take(parameters))?;
                let fields = changing_with::describe(&mut context, with, source)?;
                *parameters = context.parameters;
                return Ok(fields.map(columns_of));
            }
            Statement::Explain(explain) => {
                self.describe_statement(&explain.statement, source, parameters)?;
                return Ok(Some(explain::columns(explain.format)));
            }
            Statement::Recommend(statement) => {
                self.describe_statement(&statement.tree, source, parameters)?;
                return Ok(Some(tuning::recommendation_columns()));
            }
            Statement::Dbcc(dbcc) if tuning::DBCC_COMMANDS.contains(&dbcc.command.as_str()) => {
                return self.tuning_dbcc_columns(dbcc);
            }
            Statement::Dbcc(dbcc) => return self.dbcc_columns(dbcc),
            Statement::Show(name) => return self.show_columns(name.as_deref()).map(Some),
            _ => return Ok(None),
        };
        let mut context = self.statement_context(std::mem::take(parameters))?;
        let bound = bind(&mut context, query, source)?;
        *parameters = context.parameters;
        Ok(returns_rows.then(|| columns_of(bound.fields)))
    }

    /// The columns that a statement would return now.
    pub(super) fn result_columns(&self, prepared: &PreparedStatement) -> Result<Option<Columns>> {
        Ok(match prepared.statement() {
            Some(Statement::Execute { name, .. })
                if let Ok(named) = self.prepared_statement(name) =>
            {
                named.columns.clone()
            }
            Some(Statement::Fetch(fetch)) if !fetch.move_only => {
                self.portals.get(&fetch.cursor).and_then(|portal| portal.columns.clone())
            }
            _ => prepared.columns.clone(),
        })
    }

    /// A procedure finds only its own, as its caller's text must not run with the owner's objects.
    pub(super) fn prepared_statement(&self, name: &str) -> Result<Arc<PreparedStatement>> {
        let running = self.state.procedure().map(|procedure| procedure.id);
        let found = self.state.prepared.lock().get(name).cloned();
        found.filter(|it| running.is_none() || it.procedure == running).ok_or_else(|| match name {
            "" => sql_error!(InvalidSqlStatementName, "unnamed prepared statement does not exist"),
            _ => {
                sql_error!(InvalidSqlStatementName, "prepared statement \"{name}\" does not exist")
            }
        })
    }

    pub(super) async fn execute_command(
        &mut self,
        name: &str,
        arguments: &[ast::Expr],
        source: &Source,
        parameters: Parameters,
    ) -> Result<Response> {
        let mut context = self.statement_context(parameters)?;
        let prepared = self.supply_arguments(&mut context, name, arguments, source)?;
        let Some(parsed) = &prepared.parsed else { return Ok(Response::done("EXECUTE")) };
        let response = (execute(&mut context, &parsed.statement, &parsed.source).await)
            .map_err(SqlError::without_position)?;
        check_result_type(prepared.columns.as_ref(), &response)?;
        Ok(response)
    }

    /// Finds and authorizes EXECUTE's statement, and makes its arguments the context's parameters.
    pub(super) fn supply_arguments(
        &self,
        context: &mut StatementContext,
        name: &str,
        arguments: &[ast::Expr],
        source: &Source,
    ) -> Result<Arc<PreparedStatement>> {
        let prepared = self.prepared_statement(name)?;
        if let Some(statement) = prepared.statement() {
            security::authorize(statement, || Ok(&*context))?;
        }
        let types = &prepared.parameter_types;
        if arguments.len() != types.len() {
            let counts =
                format!("Expected {} parameters but got {}.", types.len(), arguments.len());
            return Err(sql_error!(
                SyntaxError,
                "wrong number of parameters for prepared statement \"{name}\""
            )
            .detail(counts));
        }
        let environment = context.environment();
        let row = batch_of(Vec::new(), 1)?;
        let values = arguments.iter().zip(types).map(|(argument, ty)| {
            let usage = RowExpressionUse::Argument { ty };
            let bound = bind_row_expression(argument, source, &environment, None, usage)?;
            let evaluator = Evaluator::new(&bound.expr, &[], &bound.columns, context.functions())?;
            Ok(Value::from_array(&evaluator.evaluate(&row)?, 0))
        });
        context.parameters = Parameters::with_values(types.clone(), values.collect::<Result<_>>()?);
        Ok(prepared)
    }

    pub(super) fn deallocate(&mut self, name: Option<&str>) -> Result<Response> {
        let Some(name) = name else {
            self.state.prepared.lock().retain(|name, _| name.is_empty());
            return Ok(Response::done("DEALLOCATE ALL"));
        };
        self.prepared_statement(name)?;
        self.state.prepared.lock().remove(name);
        Ok(Response::done("DEALLOCATE"))
    }
}

/// A client decodes rows by the description that it was given, so that must still hold.
pub(super) fn check_result_type(described: Option<&Columns>, response: &Response) -> Result<()> {
    let shape = |columns: &Columns| -> Vec<_> {
        columns.iter().map(|column| (column.name.clone(), column.ty.oid())).collect()
    };
    if described.map(shape) != response.columns().map(shape) {
        return Err(sql_error!(FeatureNotSupported, "cached plan must not change result type")
            .hint("Prepare the statement again."));
    }
    Ok(())
}
