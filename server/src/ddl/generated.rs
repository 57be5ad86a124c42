//! Stored generated columns. Like checks, they are kept as text that names columns.

use std::sync::Arc;

use threescore_binder::{RowExpression, RowExpressionUse, bind_row_expression};
use threescore_storage::{Column, Table};
use threescore_syntax::{parse_expression, rewrite_columns};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Editor;
use super::index::is_immutable;

impl Editor<'_> {
    /// Checks the expression of each generated column.
    pub(super) fn verify_generated(&self, table: &Table) -> Result<()> {
        if table.columns.iter().all(|column| column.generated.is_none()) {
            return Ok(());
        }
        let table = Arc::new(table.clone());
        table.columns.iter().try_for_each(|column| self.generated_value(&table, column).map(drop))
    }

    pub(super) fn generated_value(
        &self,
        table: &Arc<Table>,
        column: &Column,
    ) -> Result<Option<RowExpression>> {
        let Some(text) = &column.generated else { return Ok(None) };
        let (tree, source) = parse_expression(text)?;
        let usage = RowExpressionUse::Generated { column: &column.name, ty: &column.ty };
        let value =
            bind_row_expression(&tree, &source, &self.context.environment(), Some(table), usage)
                .map_err(SqlError::without_position)?;
        let mut read = value.used.iter().filter_map(|id| table.column(*id));
        if let Some(other) = read.find(|other| other.generated.is_some()) {
            return Err(sql_error!(
                InvalidObjectDefinition,
                "cannot use generated column \"{}\" in column generation expression",
                other.name
            )
            .detail("A generated column cannot reference another generated column."));
        }
        if !is_immutable(&value) {
            bail!(InvalidObjectDefinition, "generation expression is not immutable");
        }
        Ok(Some(value))
    }
}

/// The generated columns that read the column of this name.
pub(super) fn computed_from<'a>(
    table: &'a Table,
    name: &'a str,
) -> impl Iterator<Item = &'a Column> {
    let reads = move |text: &str| mentions(text, name);
    table.columns.iter().filter(move |column| column.generated.as_deref().is_some_and(reads))
}

/// Whether a stored expression reads the column of this name.
pub(super) fn mentions(expression: &str, name: &str) -> bool {
    rewrite_columns(expression, |used| if used == name { String::new() } else { used })
        .is_ok_and(|without| without != expression)
}
