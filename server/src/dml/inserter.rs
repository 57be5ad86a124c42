//! Adds rows to a table, for INSERT and COPY. All work is per column: a table without defaults or
//! checks costs nothing per row.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use threescore_binder::{RowExpressionUse, bind_row_expression, default_text};
use threescore_exec::Evaluator;
use threescore_plan::{Expr, Node, Query};
use threescore_storage::{
    Column, ConsignedRun, Consignment, Key, KeyHolder, LockMode, Permission, Table, Writer,
};
use threescore_syntax::{Source, ast};
use threescore_types::{Result, SqlError, bail, batch_of, sql_error};

use super::lock_target;
use super::rules::{RowRules, compile};
use crate::context::StatementContext;
use crate::security::Securable;

/// Where a column's values come from.
enum Origin {
    /// The column at this place in the batches given.
    Given(usize),
    Default(Evaluator),
    Null,
}

pub struct Inserter {
    pub(super) rules: RowRules,
    given: Vec<usize>,
    origins: Vec<Origin>,
    /// COPY's WHERE.
    filter: Option<Evaluator>,
    /// The rows of the last batch that passed it.
    passed: Option<BooleanArray>,
    writer: Writer,
    rows: u64,
}

impl Inserter {
    /// Locks a table for COPY into the columns named, or with none named into all.
    pub async fn open(
        context: &StatementContext,
        name: &ast::ObjectName,
        columns: &[String],
        filter: Option<&ast::Expr>,
        source: &Source,
    ) -> Result<Self> {
        let table = lock_target(context, name, source, LockMode::Insert, "COPY FROM").await?;
        let mut inserter = Self::new(context, table.clone(), copied_columns(&table, columns)?)?;
        let rights = context.rights();
        for column in inserter.columns() {
            rights.require(Permission::Insert, Securable::Column(table.id, column.id))?;
        }
        if !rights.may_use_schema(table.schema) {
            return Err(rights.refusal(Permission::Usage, Securable::Object(table.schema)));
        }
        if let Some(filter) = filter {
            let (environment, usage) = (context.environment(), RowExpressionUse::Check);
            let bound = bind_row_expression(filter, source, &environment, Some(&table), usage)?;
            let test =
                Evaluator::new(&bound.expr, &bound.layout, &bound.columns, context.functions());
            inserter.filter = Some(test?);
        }
        Ok(inserter)
    }

    /// For batches that hold the columns at the places `given`, of a table that is locked.
    pub(super) fn new(
        context: &StatementContext,
        table: Arc<Table>,
        given: Vec<usize>,
    ) -> Result<Self> {
        let catalog = context.transaction.catalog();
        let mut origins = Vec::new();
        for (place, column) in table.columns.iter().enumerate() {
            let usage = RowExpressionUse::Default { column: &column.name, ty: &column.ty };
            origins.push(match given.iter().position(|given| *given == place) {
                Some(at) => Origin::Given(at),
                None => match default_text(&catalog, table.id, column) {
                    Some(text) => Origin::Default(compile(context, &text, None, usage)?),
                    None => Origin::Null,
                },
            });
        }
        let writer = context.transaction.writer(&table)?;
        Ok(Self {
            rules: RowRules::new(context, table)?,
            given,
            origins,
            filter: None,
            passed: None,
            writer,
            rows: 0,
        })
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.rules.table
    }

    /// What each batch must hold.
    pub fn columns(&self) -> Vec<&Column> {
        self.given.iter().map(|place| &self.table().columns[*place]).collect()
    }

    pub fn insert(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = self.complete(batch)?;
        self.write(&rows)
    }

    /// The row of the last batch that broke a constraint.
    pub fn failed_row(&self) -> Option<usize> {
        let row = self.rules.failed_row.or(self.writer.duplicate_row())?;
        let Some(passed) = &self.passed else { return Some(row) };
        passed.iter().enumerate().filter(|(_, kept)| *kept == Some(true)).nth(row).map(|(at, _)| at)
    }

    /// Gives the number of rows written.
    pub fn finish(self) -> Result<u64> {
        self.writer.finish()?;
        Ok(self.rows)
    }

    /// Makes whole, checked rows of a batch.
    pub(super) fn complete(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let count = batch.num_rows();
        let no_columns = batch_of(Vec::new(), count)?;
        let columns = self.origins.iter().zip(&self.table().columns).map(|pair| match pair {
            (Origin::Given(at), _) => Ok(batch.column(*at).clone()),
            (Origin::Default(value), _) => value.evaluate(&no_columns),
            (Origin::Null, column) => Ok(new_null_array(&column.ty.arrow(), count)),
        });
        let mut rows = self.rules.generate(columns.collect::<Result<_>>()?, count)?;
        if let Some(filter) = &self.filter {
            let passed = self.passed.insert(filter.evaluate(&rows)?.as_boolean().clone());
            rows = filter_record_batch(&rows, passed)?;
        }
        self.rules.check(&rows)?;
        Ok(rows)
    }

    /// Lets compute nodes store the query's rows, unless each needs the control node's attention. If
    /// so, the query is made to yield whole rows.
    pub(super) fn consign(
        &mut self,
        context: &StatementContext,
        query: &mut Query,
    ) -> Result<Option<Consignment>> {
        let has_default = self.origins.iter().any(|origin| matches!(origin, Origin::Default(_)));
        if has_default || self.rules.has_expressions() {
            return Ok(None);
        }
        let Some(consignment) = context.consign(query, &mut self.writer)? else { return Ok(None) };
        let mut columns = Vec::new();
        for (place, column) in self.rules.table.columns.iter().enumerate() {
            let value = match std::mem::replace(&mut self.origins[place], Origin::Given(place)) {
                Origin::Given(at) => Expr::Column(query.output[at]),
                _ => Expr::null(column.ty.clone()),
            };
            columns.push((query.columns.add(&column.name, column.ty.clone()), value));
        }
        query.output = columns.iter().map(|(id, _)| *id).collect();
        query.plan = Node::Project { input: query.plan.take(), columns }.into();
        Ok(Some(consignment))
    }

    /// Takes the files that the nodes have stored, and counts their rows.
    pub(super) fn adopt(&mut self, runs: Vec<ConsignedRun>) -> Result<u64> {
        self.writer.adopt(runs)
    }

    pub(super) fn holders(&mut self, key: &Key, rows: &RecordBatch) -> Result<Vec<KeyHolder>> {
        self.writer.find(key, rows)
    }

    pub(super) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.rows += rows.num_rows() as u64;
        self.writer.write(rows)
    }
}

fn copied_columns(table: &Table, names: &[String]) -> Result<Vec<usize>> {
    let is_generated = |place: &usize| table.columns[*place].generated.is_some();
    if names.is_empty() {
        return Ok((0..table.columns.len()).filter(|place| !is_generated(place)).collect());
    }
    let mut places = Vec::new();
    for name in names {
        let Some(place) = table.columns.iter().position(|column| column.name == *name) else {
            return Err(SqlError::undefined_column(name, &table.name));
        };
        if is_generated(&place) {
            return Err(sql_error!(
                InvalidColumnReference,
                "column \"{name}\" is a generated column"
            )
            .detail("Generated columns cannot be used in COPY."));
        }
        if places.contains(&place) {
            bail!(DuplicateColumn, "column \"{name}\" specified more than once");
        }
        places.push(place);
    }
    Ok(places)
}
