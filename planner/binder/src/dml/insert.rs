//! INSERT. A VALUES list of constants skips the plan's expressions and becomes arrays at once.

use std::sync::Arc;

use arrow::array::RecordBatch;
use threescore_plan::{ColumnId, Expr, Node, Plan};
use threescore_storage::{Column, Identity, Permission, Table};
use threescore_syntax::{Dml, Insert, Overriding, ast, identifier};
use threescore_types::{Result, SqlType, Value, array_of, parse_text, sql_error};

use super::assignments::{generation, is_default};
use super::{Change, Stage, Stages, one_row};
use crate::binder::{Binder, Clause};

const BATCH_ROWS: usize = 8192;

impl Binder<'_> {
    pub(super) fn bind_insert(
        &mut self,
        statement: &Dml,
        table: &Arc<Table>,
        insert: &Insert,
    ) -> Result<Stages> {
        self.require_on_any(Permission::Insert, table.id, &table.columns)?;
        let (main, columns) = match insert.source.as_deref() {
            None => ((one_row(), Vec::new()), Vec::new()),
            Some(query) => match plain_values(query) {
                Some(values) => self.insert_values(table, insert, values)?,
                None => self.insert_query(table, insert, query)?,
            },
        };
        let target = self.scan_target(statement, table)?;
        self.add_to_scope(target.item)?;
        let conflict = (insert.on_conflict.as_ref())
            .map(|clause| self.bind_conflict(table, &target.columns, clause))
            .transpose()?;
        let returning = self.bind_returning(statement, &target.columns, &mut Vec::new())?;
        Ok(Stages { main, change: Change::Insert { columns, conflict }, returning })
    }

    /// The places of the columns that so many values go to. `extra` finds the first value too many.
    pub(super) fn insert_columns(
        &self,
        table: &Table,
        names: &[ast::Ident],
        count: usize,
        extra: impl FnOnce(usize) -> Option<u32>,
    ) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        for name in names {
            let place = self.target_column(table, name)?;
            if places.contains(&place) {
                let error = sql_error!(
                    DuplicateColumn,
                    "column \"{}\" specified more than once",
                    identifier(name)
                );
                return Err(error.at(self.position(name.span)));
            }
            places.push(place);
        }
        if names.is_empty() {
            let is_listed =
                |place: &usize| table.columns[*place].identity != Some(Identity::Skipped);
            places.extend((0..table.columns.len()).filter(is_listed).take(count));
        }
        if count > places.len() {
            let error = sql_error!(SyntaxError, "INSERT has more expressions than target columns");
            return Err(error.at(extra(places.len())));
        }
        if let Some(unfilled) = names.get(count) {
            let error = sql_error!(SyntaxError, "INSERT has more target columns than expressions");
            return Err(error.at(self.position(unfilled.span)));
        }
        self.require_on_any(Permission::Insert, table.id, &table.columns)?;
        for place in &places {
            self.require_permission(Permission::Insert, table.id, Some(table.columns[*place].id))?;
        }
        Ok(places)
    }

    /// SET IDENTITY_INSERT acts as OVERRIDING SYSTEM VALUE.
    pub(super) fn overriding(
        &self,
        table: &Table,
        written: Option<Overriding>,
    ) -> Option<Overriding> {
        let is_set = self.environment.identity_insert() == Some(table.id);
        written.or(is_set.then_some(Overriding::System))
    }

    fn insert_query(
        &mut self,
        table: &Table,
        insert: &Insert,
        query: &ast::Query,
    ) -> Result<(Stage, Vec<usize>)> {
        let relation = self.bind_query(query)?;
        let places =
            self.insert_columns(table, &insert.columns, relation.outputs.len(), |_| None)?;
        let (mut values, mut given) = (Vec::new(), Vec::new());
        for (place, output) in places.into_iter().zip(&relation.outputs) {
            let column = &table.columns[place];
            let value = self.store(output.value(), &column.ty, &column.name)?;
            if takes_value(column, self.overriding(table, insert.overriding))? {
                values.push(value);
                given.push(place);
            }
        }
        Ok((self.yielding(relation.plan, values), given))
    }

    fn insert_values(
        &mut self,
        table: &Table,
        insert: &Insert,
        values: &ast::Values,
    ) -> Result<(Stage, Vec<usize>)> {
        let first = &values.rows[0].content;
        if let Some(row) = values.rows.iter().find(|row| row.content.len() != first.len()) {
            let error = sql_error!(SyntaxError, "VALUES lists must all be the same length");
            return Err(error.at(self.locate(&row.content[0])));
        }
        let extra = |place: usize| self.locate(&first[place]);
        let places = self.insert_columns(table, &insert.columns, first.len(), extra)?;
        let mut given = Vec::new();
        for (cell, place) in places.into_iter().enumerate() {
            let has_value = values.rows.iter().any(|row| !is_default(&row.content[cell]));
            if has_value
                && takes_value(&table.columns[place], self.overriding(table, insert.overriding))?
            {
                given.push((cell, place));
            }
        }
        let clause = if values.rows.len() == 1 { Clause::OnlyRow } else { Clause::Values };
        let mut rows = Vec::with_capacity(values.rows.len());
        for row in &values.rows {
            let bind = |&(cell, place): &(usize, usize)| {
                let (column, value) = (&table.columns[place], &row.content[cell]);
                match self.literal(value, &column.ty) {
                    Some(constant) => Ok(Expr::Constant(constant, column.ty.clone())),
                    None => self.column_value(clause, table, column, value),
                }
            };
            rows.push(given.iter().map(bind).collect::<Result<Vec<_>>>()?);
        }
        let places: Vec<usize> = given.into_iter().map(|(_, place)| place).collect();
        if !self.level().set_calls.is_empty() {
            let input = self.level_mut().set_calls.compute_all(one_row());
            return Ok((self.yielding(input, rows.swap_remove(0)), places));
        }
        let columns = places.iter().map(|place| &table.columns[*place]);
        let ids: Vec<_> = columns.map(|it| self.columns.add(&it.name, it.ty.clone())).collect();
        Ok(((self.rows_plan(&ids, rows)?, ids), places))
    }

    /// A literal that its column's input function reads to the value that a cast would give.
    /// Anything else, bad input included, is left to the general path and its errors.
    fn literal(&self, value: &ast::Expr, ty: &SqlType) -> Option<Value> {
        let ast::Expr::Value(value) = value else { return None };
        let text = match &value.value {
            ast::Value::Null => return Some(Value::Null),
            ast::Value::SingleQuotedString(text) => text,
            ast::Value::Number(digits, _) if ty.is_number() => digits,
            _ => return None,
        };
        parse_text(text, ty, &self.environment.context().style).ok()
    }

    fn rows_plan(&self, ids: &[ColumnId], rows: Vec<Vec<Expr>>) -> Result<Plan> {
        if ids.is_empty() || rows.iter().flatten().any(|cell| constant(cell).is_none()) {
            return Ok(Node::Values { columns: ids.to_vec(), rows }.into());
        }
        let batch = |rows: &[Vec<Expr>]| {
            let arrays = ids.iter().enumerate().map(|(cell, id)| {
                let values = rows.iter().filter_map(|row| constant(&row[cell]));
                Ok((self.columns.name(*id), array_of(values, self.columns.ty(*id))?, true))
            });
            Ok(RecordBatch::try_from_iter_with_nullable(arrays.collect::<Result<Vec<_>>>()?)?)
        };
        let batches = rows.chunks(BATCH_ROWS).map(batch).collect::<Result<_>>()?;
        let columns = ids.iter().copied().zip(0..).collect();
        Ok(Node::Batches { name: "VALUES".into(), columns, batches }.into())
    }
}

fn constant(expr: &Expr) -> Option<&Value> {
    match expr {
        Expr::Constant(value, _) => Some(value),
        _ => None,
    }
}

/// Whether a value given for a column is used. If it is not, the default is.
pub(super) fn takes_value(column: &Column, overriding: Option<Overriding>) -> Result<bool> {
    match (overriding.filter(|_| column.identity.is_some()), generation(column)) {
        (Some(overriding), _) => Ok(overriding == Overriding::System),
        (None, None) => Ok(true),
        (None, Some(reason)) => {
            let name = &column.name;
            let error = sql_error!(
                GeneratedAlways,
                "cannot insert a non-DEFAULT value into column \"{name}\""
            )
            .detail(reason);
            Err(match column.identity {
                Some(Identity::Skipped) => {
                    error.hint("Use SET IDENTITY_INSERT to give values of your own.")
                }
                Some(_) => error.hint("Use OVERRIDING SYSTEM VALUE to override."),
                None => error,
            })
        }
    }
}

/// The rows of a query that is nothing but VALUES. Only there does each value meet its column
/// directly, and may be DEFAULT.
fn plain_values(query: &ast::Query) -> Option<&ast::Values> {
    let ast::Query {
        with: None,
        body,
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks,
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators,
    } = query
    else {
        return None;
    };
    match &**body {
        _ if !locks.is_empty() || !pipe_operators.is_empty() => None,
        ast::SetExpr::Values(values) if !values.explicit_row => Some(values),
        ast::SetExpr::Query(inner) => plain_values(inner),
        _ => None,
    }
}
