//! CREATE TABLE AS: a table with a query's columns and rows.

use futures::TryStreamExt;
use threescore_binder::{Field, bind_query, declared_name};
use threescore_functions::{Coercion, cast};
use threescore_plan::{Expr, Node, Query};
use threescore_storage::{Relation, Table};
use threescore_syntax::{CreateTableAs, TableOptions, ast};
use threescore_types::{Decimal, Result, SqlError, SqlType, Value, bail};

use super::Editor;
use super::column::{new_column, result_columns};
use super::query_columns::{not_null_columns, written_columns, written_type};

impl Editor<'_> {
    /// Gives a new table the columns of a result, the first of them under `names`.
    pub(super) fn add_result_columns(
        &self,
        table: &mut Table,
        query: &ast::Query,
        fields: &[Field],
        names: &[String],
    ) -> Result<()> {
        if names.len() > fields.len() {
            bail!(SyntaxError, "too many column names were specified");
        }
        let written = written_columns(query, fields);
        let columns = result_columns(fields, names)?;
        for ((column, field), expr) in columns.iter().zip(fields).zip(&written) {
            let mut column = new_column(table, &column.name, stored_type(field))?;
            column.type_name =
                expr.and_then(written_type).and_then(|ty| declared_name(ty, self.source));
            let origin = self.catalog().relation(field.table_oid);
            let mut originals = origin.iter().flat_map(Relation::columns);
            if let Some(original) =
                originals.find(|it| it.id == field.column_number && it.ty == column.ty)
            {
                (column.type_name, column.collation) =
                    (original.type_name.clone(), original.collation.clone());
            }
            table.add_column(column, Value::Null);
        }
        Ok(())
    }

    /// Gives the number of rows stored, unless none were asked for.
    pub(super) async fn create_table_as(&self, definition: &CreateTableAs) -> Result<Option<u64>> {
        let environment = self.context.environment();
        let parameters = &mut self.context.parameters.clone();
        let bound = bind_query(&definition.query, self.source, &environment, parameters)?;
        let Some(mut table) = self.new_table(&definition.target, &definition.options)? else {
            return Ok(None);
        };
        self.add_result_columns(&mut table, &definition.query, &bound.fields, &definition.columns)?;
        let TableOptions { distribution, storage, partition, .. } = &definition.options;
        let written = written_columns(&definition.query, &bound.fields);
        if distribution.is_some() || storage.is_some() || partition.is_some() {
            let not_null = not_null_columns(&bound.query, &written);
            table.columns.iter_mut().zip(not_null).for_each(|(column, it)| column.not_null = it);
        } else {
            // As in PostgreSQL, a placeholder such as 0.0 must not round what is stored later.
            for (column, expr) in table.columns.iter_mut().zip(written) {
                if matches!((&column.ty, expr), (SqlType::Numeric(_), Some(ast::Expr::Value(it))) if matches!(it.value, ast::Value::Number(..)))
                {
                    column.ty = SqlType::Numeric(None);
                }
            }
        }
        self.apply_options(&mut table, &definition.options)?;
        let table = self.transaction().put_table(table)?;
        if !definition.with_data {
            return Ok(None);
        }
        let (query, reader) = (cast_output(bound.query, &table)?, self.context.reader());
        let mut writer = self.transaction().writer(&table)?;
        let consignment = self.context.consign(&query, &mut writer)?;
        let (mut batches, query) = self.context.run_for_table(query, &reader, consignment)?;
        let mut rows = 0;
        while let Some(batch) = batches.try_next().await? {
            self.context.check_cancelled()?;
            writer.write(&batch)?;
            rows += batch.num_rows() as u64;
        }
        rows += writer.adopt(query.take_written())?;
        writer.finish()?;
        Ok(Some(rows))
    }
}

/// A result's type, less any limit that was only inferred: later rows need not obey that.
fn stored_type(field: &Field) -> SqlType {
    match &field.ty {
        declared if field.typmod >= 0 => declared.clone(),
        SqlType::Numeric(Some(decimal)) => SqlType::numeric(Decimal::PRECISION_MAX, decimal.scale),
        array @ SqlType::Array(_) => array.clone(),
        other => other.without_modifier(),
    }
}

/// Makes a query yield the arrays that the table's columns are stored in.
pub(super) fn cast_output(query: Query, table: &Table) -> Result<Query> {
    let Query { plan, output, mut columns } = query;
    let mut projected = Vec::new();
    for (id, column) in output.into_iter().zip(&table.columns) {
        let (mut value, from) = (Expr::Column(id), columns.ty(id));
        if from.arrow() != column.ty.arrow() {
            let function = cast(from, &column.ty, Coercion::Assignment)
                .ok_or_else(|| SqlError::internal(format!("no cast from {from}")))?;
            value = Expr::Call(function, vec![value]);
        }
        projected.push((columns.add(&column.name, column.ty.clone()), value));
    }
    let output = projected.iter().map(|(id, _)| *id).collect();
    Ok(Query { plan: Node::Project { input: plan, columns: projected }.into(), output, columns })
}
