//! Giving values to a table's columns: the SET list, and one value of an INSERT.

use threescore_plan::{ColumnId, Expr, Join, JoinKind, Node, Plan};
use threescore_storage::{Column, Identity, Permission, Table};
use threescore_syntax::{Assignment, ast, identifier};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::default_text;
use crate::binder::{Binder, Clause};

pub(crate) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// Why a column takes no value but DEFAULT, if so.
pub(super) fn generation(column: &Column) -> Option<String> {
    let name = &column.name;
    if column.generated.is_some() {
        return Some(format!("Column \"{name}\" is a generated column."));
    }
    if column.identity == Some(Identity::Skipped) {
        return Some(format!("Column \"{name}\" is an IDENTITY column."));
    }
    (column.identity == Some(Identity::Always))
        .then(|| format!("Column \"{name}\" is an identity column defined as GENERATED ALWAYS."))
}

impl Binder<'_> {
    /// The place of a column that a statement gives a value to.
    pub(super) fn target_column(&self, table: &Table, column: &ast::Ident) -> Result<usize> {
        let name = identifier(column);
        table.columns.iter().position(|column| column.name == name).ok_or_else(|| {
            SqlError::undefined_column(&name, &table.name).at(self.position(column.span))
        })
    }

    pub(super) fn column_default(&mut self, table: &Table, column: &Column) -> Result<Expr> {
        let Some(text) = default_text(self.environment.catalog(), table.id, column) else {
            return Ok(Expr::null(column.ty.clone()));
        };
        let value = self.bind_stored(&text, Clause::Default)?;
        self.store(value, &column.ty, &column.name)
    }

    /// A value, or DEFAULT, in its column's type.
    pub(super) fn column_value(
        &mut self,
        clause: Clause,
        table: &Table,
        column: &Column,
        value: &ast::Expr,
    ) -> Result<Expr> {
        if is_default(value) {
            return self.column_default(table, column);
        }
        let bound = self.bind_in(clause, value)?;
        self.store(bound, &column.ty, &column.name).map_err(|error| error.at(self.locate(value)))
    }

    /// The row that a SET list makes of `old`. A subquery that sets several columns joins `plan`.
    pub(super) fn updated_row(
        &mut self,
        table: &Table,
        old: &[ColumnId],
        assignments: &[Assignment],
        plan: &mut Plan,
    ) -> Result<Vec<Expr>> {
        let mut row: Vec<Option<Expr>> = vec![None; old.len()];
        let mut is_whole = vec![false; old.len()];
        for assignment in assignments {
            let places = assignment.columns.iter().map(|column| self.target_column(table, column));
            let places = places.collect::<Result<Vec<_>>>()?;
            let columns: Vec<&Column> = places.iter().map(|place| &table.columns[*place]).collect();
            let is_part = !assignment.subscripts.is_empty();
            let values = if is_part {
                refuse_generated(columns[0])?;
                let before = row[places[0]].take().unwrap_or(Expr::Column(old[places[0]]));
                let bind = |binder: &mut Self| binder.with_part(columns[0], before, assignment);
                vec![self.in_clause(Clause::Update, bind)?]
            } else {
                self.assigned_values(table, &columns, assignment, plan)?
            };
            for (place, value) in places.into_iter().zip(values) {
                self.require_permission(
                    Permission::Update,
                    table.id,
                    Some(table.columns[place].id),
                )?;
                let was_whole = std::mem::replace(&mut is_whole[place], !is_part);
                if row[place].replace(value).is_some() || was_whole {
                    let name = &table.columns[place].name;
                    bail!(SyntaxError, "multiple assignments to same column \"{name}\"");
                }
            }
        }
        Ok(row.into_iter().zip(old).map(|(new, old)| new.unwrap_or(Expr::Column(*old))).collect())
    }

    /// The value `before`, with the part that the assignment's subscripts name replaced.
    fn with_part(
        &mut self,
        column: &Column,
        before: Expr,
        assignment: &Assignment,
    ) -> Result<Expr> {
        if is_default(&assignment.value) {
            bail!(FeatureNotSupported, "cannot set an array element to DEFAULT");
        }
        let value = self.bind_expr(&assignment.value)?;
        let value = self.store(value, column.ty.element().unwrap_or(&column.ty), &column.name)?;
        self.bind_replacement(before, &assignment.subscripts, value)
    }

    fn assigned_values(
        &mut self,
        table: &Table,
        columns: &[&Column],
        assignment: &Assignment,
        plan: &mut Plan,
    ) -> Result<Vec<Expr>> {
        let position = self.locate(&assignment.value);
        let values = match &assignment.value {
            value if !assignment.parenthesized => std::slice::from_ref(value),
            ast::Expr::Tuple(values) => values,
            ast::Expr::Subquery(query) => return self.subquery_values(columns, query, plan),
            _ => {
                let rule = "must be a sub-SELECT or ROW() expression";
                let error = sql_error!(
                    FeatureNotSupported,
                    "source for a multiple-column UPDATE item {rule}"
                );
                return Err(error.at(position));
            }
        };
        if values.len() != columns.len() {
            return Err(count_mismatch().at(position));
        }
        let bind = |(column, value): (&&Column, &ast::Expr)| {
            if !is_default(value) {
                refuse_generated(column)?;
            }
            self.column_value(Clause::Update, table, column, value)
        };
        columns.iter().zip(values).map(bind).collect()
    }

    fn subquery_values(
        &mut self,
        columns: &[&Column],
        query: &ast::Query,
        plan: &mut Plan,
    ) -> Result<Vec<Expr>> {
        let relation = self.in_clause(Clause::Update, |binder| binder.bind_query(query))?;
        let ids = relation.ids();
        if ids.len() != columns.len() {
            return Err(count_mismatch());
        }
        self.fields(&relation)?;
        let (left, right, conditions) = (plan.take(), relation.plan, Vec::new());
        *plan = Node::Join(Join { kind: JoinKind::Single, left, right, conditions, lateral: true })
            .into();
        let assign = |(column, id): (&&Column, ColumnId)| {
            refuse_generated(column)?;
            self.store(Expr::Column(id), &column.ty, &column.name)
        };
        columns.iter().zip(ids).map(assign).collect()
    }
}

fn refuse_generated(column: &Column) -> Result<()> {
    let Some(reason) = generation(column) else { return Ok(()) };
    let name = &column.name;
    Err(sql_error!(GeneratedAlways, "column \"{name}\" can only be updated to DEFAULT")
        .detail(reason))
}

fn count_mismatch() -> SqlError {
    sql_error!(SyntaxError, "number of columns does not match number of values")
}
