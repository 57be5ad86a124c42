//! Statements whose WITH holds INSERT, UPDATE or DELETE.
//!
//! The parts run in order, all reading one snapshot. What a part returns is kept in memory, and for
//! the parts after it the WITH holds a query of those rows in its place.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use threescore_binder::{Field, SystemRelation, SystemRows};
use threescore_plan::Expr;
use threescore_syntax::ast::helpers::attached_token::AttachedToken;
use threescore_syntax::{
    ChangingWith, Dml, Source, Statement, WithPart, ast, identifier, parse_query,
};
use threescore_types::{RecordField, Result, SqlError, SqlState, quote_identifier, sql_error};

use super::dispatch::{bind, execute};
use super::response::Response;
use crate::context::StatementContext;
use crate::dml;
use crate::environment::KEPT_ROWS_SCHEMA;

pub(super) async fn run(
    context: &mut StatementContext,
    statement: &ChangingWith,
    source: &Source,
) -> Result<Response> {
    for part in &statement.parts {
        if let WithPart::Change(_, change) = part {
            dml::lock(context, change, source).await?;
        }
    }
    if let Statement::Dml(change) = &statement.body {
        dml::lock(context, change, source).await?;
    }
    context.pin_snapshot();
    let mut with = With::new(statement);
    let work = async {
        for part in &statement.parts {
            match part {
                WithPart::Query(query) => with.add_query(context, query, source).await?,
                WithPart::Change(alias, change) => {
                    let outcome = dml::execute(context, &with.over_change(change), source).await?;
                    with.add_rows(context, alias, outcome.rows)?;
                }
            }
        }
        Box::pin(execute(context, &with.over(&statement.body), source)).await
    };
    work.await.map_err(|error| explain_missing(error, statement))
}

/// The columns that the statement returns, without running anything.
pub(super) fn describe(
    context: &mut StatementContext,
    statement: &ChangingWith,
    source: &Source,
) -> Result<Option<Vec<Field>>> {
    let fields_of = |context: &mut StatementContext, change: &Dml| {
        dml::describe(change, source, &context.environment(), &mut context.parameters)
            .map(|(_, fields)| fields)
            .map_err(|error| explain_missing(error, statement))
    };
    let mut with = With::new(statement);
    for part in &statement.parts {
        match part {
            WithPart::Query(query) => with.0.cte_tables.push(ast::Cte::clone(query)),
            WithPart::Change(alias, change) => {
                let fields = fields_of(context, &with.over_change(change))?;
                with.add_rows(context, alias, fields.map(|fields| (fields, Vec::new())))?;
            }
        }
    }
    match with.over(&statement.body) {
        Statement::Query(query) => (bind(context, &query, source).map(|bound| Some(bound.fields)))
            .map_err(|error| explain_missing(error, statement)),
        Statement::Dml(change) => fields_of(context, &change),
        _ => Ok(None),
    }
}

/// The parts so far, as queries.
struct With(ast::With);

impl With {
    fn new(statement: &ChangingWith) -> Self {
        let (with_token, recursive) = (AttachedToken::empty(), statement.recursive);
        Self(ast::With { with_token, recursive, cte_tables: Vec::new() })
    }

    fn over(&self, body: &Statement) -> Statement {
        match body {
            Statement::Query(query) => Statement::Query(Box::new(self.over_query(query))),
            Statement::Dml(change) => Statement::Dml(Box::new(self.over_change(change))),
            other => other.clone(),
        }
    }

    fn over_query(&self, query: &ast::Query) -> ast::Query {
        ast::Query { with: Some(self.0.clone()), ..query.clone() }
    }

    fn over_change(&self, change: &Dml) -> Dml {
        Dml { with: Some(self.0.clone()), ..change.clone() }
    }

    /// A query that could give each part other rows, as with `nextval`, is run once, now.
    async fn add_query(
        &mut self,
        context: &mut StatementContext,
        query: &ast::Cte,
        source: &Source,
    ) -> Result<()> {
        self.0.cte_tables.push(query.clone());
        let name = identifier(&query.alias.name);
        let (reading, _) = parse_query(&format!("SELECT * FROM {}", quote_identifier(&name)))?;
        let bound = bind(context, &self.over_query(&reading), source)?;
        if !bound.query.plan.any_expr(&Expr::is_volatile) {
            return Ok(());
        }
        let batches = context.run(bound.query)?.try_collect().await?;
        self.0.cte_tables.pop();
        self.add_rows(context, &query.alias, Some((bound.fields, batches)))
    }

    fn add_rows(
        &mut self,
        context: &mut StatementContext,
        alias: &ast::TableAlias,
        rows: Option<(Vec<Field>, Vec<RecordBatch>)>,
    ) -> Result<()> {
        let Some((fields, batches)) = rows else { return Ok(()) };
        let columns = fields.into_iter().map(|Field { name, ty, .. }| RecordField { name, ty });
        let rows = SystemRows::Batches { columns: columns.collect(), batches: batches.into() };
        let number = context.keep_rows(SystemRelation { oid: 0, rows });
        let (query, _) = parse_query(&format!("SELECT * FROM {KEPT_ROWS_SCHEMA}.\"{number}\""))?;
        self.0.cte_tables.push(ast::Cte {
            alias: alias.clone(),
            query,
            from: None,
            materialized: None,
            closing_paren_token: AttachedToken::empty(),
        });
        Ok(())
    }
}

/// A part that returns nothing is left out of the WITH, so the binder does not know its name.
fn explain_missing(error: SqlError, statement: &ChangingWith) -> SqlError {
    let silent = statement.parts.iter().filter_map(|part| match part {
        WithPart::Change(alias, change) if change.returning.is_empty() => {
            Some(identifier(&alias.name))
        }
        _ => None,
    });
    let mut names = silent.filter(|_| error.state == SqlState::UndefinedTable);
    match names.find(|name| error.message == format!("relation \"{name}\" does not exist")) {
        Some(name) => sql_error!(
            FeatureNotSupported,
            "WITH query \"{name}\" does not have a RETURNING clause"
        )
        .at(error.position),
        None => error,
    }
}
