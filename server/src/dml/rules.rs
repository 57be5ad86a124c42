//! What holds for every row of a table: generated columns, NOT NULL and CHECK. Storage sees to keys.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use threescore_binder::{RowExpressionUse, bind_row_expression};
use threescore_exec::Evaluator;
use threescore_functions::Context;
use threescore_storage::Table;
use threescore_syntax::parse_expression;
use threescore_types::{Result, SqlError, Value, batch_of, format_value, sql_error};

use crate::context::StatementContext;

/// How much of each value an error shows.
const SHOWN_BYTES_MAX: usize = 64;

pub(super) struct RowRules {
    pub(super) table: Arc<Table>,
    schema: Option<String>,
    functions: Arc<Context>,
    generated: Vec<(usize, Evaluator)>,
    /// By name, the order in which PostgreSQL tries them.
    checks: Vec<(String, Evaluator)>,
    /// The row of the last batch that broke a rule.
    pub(super) failed_row: Option<usize>,
}

impl RowRules {
    pub(super) fn new(context: &StatementContext, table: Arc<Table>) -> Result<Self> {
        let mut generated = Vec::new();
        for (place, column) in table.columns.iter().enumerate() {
            if let Some(text) = &column.generated {
                let usage = RowExpressionUse::Generated { column: &column.name, ty: &column.ty };
                generated.push((place, compile(context, text, Some(&table), usage)?));
            }
        }
        let mut checks = Vec::new();
        for check in &table.checks {
            let test = compile(context, &check.expression, Some(&table), RowExpressionUse::Check)?;
            checks.push((check.name.clone(), test));
        }
        checks.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok(Self {
            schema: context.transaction.catalog().schema(table.schema).map(|it| it.name.clone()),
            table,
            functions: context.functions().clone(),
            generated,
            checks,
            failed_row: None,
        })
    }

    pub(super) fn has_expressions(&self) -> bool {
        !self.generated.is_empty() || !self.checks.is_empty()
    }

    /// Fills in the generated columns of whole rows.
    pub(super) fn generate(&self, mut columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let given = batch_of(columns.clone(), rows)?;
        if self.generated.is_empty() {
            return Ok(given);
        }
        for (place, value) in &self.generated {
            columns[*place] = value.evaluate(&given)?;
        }
        batch_of(columns, rows)
    }

    /// Fails on the first row that breaks a rule.
    pub(super) fn check(&mut self, batch: &RecordBatch) -> Result<()> {
        let table = &self.table.name;
        let mut broken = Vec::new();
        for (column, array) in self.table.columns.iter().zip(batch.columns()) {
            if column.not_null
                && array.null_count() > 0
                && let Some(row) = (0..array.len()).find(|row| array.is_null(*row))
            {
                let (name, rule) = (&column.name, "violates not-null constraint");
                let message =
                    format!("null value in column \"{name}\" of relation \"{table}\" {rule}");
                broken.push((row, sql_error!(NotNullViolation, "{message}").column(name)));
            }
        }
        for (name, test) in &self.checks {
            let results = test.evaluate(batch)?;
            let results = results.as_boolean();
            if results.false_count() > 0
                && let Some(row) = results.iter().position(|result| result == Some(false))
            {
                let message = format!(
                    "new row for relation \"{table}\" violates check constraint \"{name}\""
                );
                broken.push((row, sql_error!(CheckViolation, "{message}").constraint(name)));
            }
        }
        let Some((row, error)) = broken.into_iter().min_by_key(|(row, _)| *row) else {
            return Ok(());
        };
        self.failed_row = Some(row);
        Err(error
            .schema(self.schema.as_ref())
            .table(table)
            .detail(format!("Failing row contains ({}).", self.show(batch, row))))
    }

    fn show(&self, batch: &RecordBatch, row: usize) -> String {
        let values = self.table.columns.iter().zip(batch.columns()).map(|(column, array)| {
            let text = match Value::from_array(array, row) {
                Value::Null => "null".to_owned(),
                value => format_value(&value, &column.ty, &self.functions.style),
            };
            match text.split_at(text.floor_char_boundary(SHOWN_BYTES_MAX)) {
                (_, "") => text,
                (shown, _) => format!("{shown}..."),
            }
        });
        values.collect::<Vec<_>>().join(", ")
    }
}

/// Readies an expression from the catalog to run over a table's rows, or over rows of no columns.
pub fn compile(
    context: &StatementContext,
    text: &str,
    table: Option<&Arc<Table>>,
    usage: RowExpressionUse,
) -> Result<Evaluator> {
    let bound = parse_expression(text)
        .and_then(|(tree, source)| {
            bind_row_expression(&tree, &source, &context.environment(), table, usage)
        })
        .map_err(SqlError::without_position)?;
    Evaluator::new(&bound.expr, &bound.layout, &bound.columns, context.functions())
}
