//! ALTER TABLE ... ALTER COLUMN.

use std::sync::Arc;

use threescore_binder::{
    RowExpression, RowExpressionUse, bind_mask, bind_row_expression, column_type,
    declared_collation, declared_name,
};
use threescore_functions::{Coercion, can_cast};
use threescore_plan::Expr;
use threescore_storage::{Column, Distribution, KeyKind, Object, Sequence, Table};
use threescore_syntax::{ColumnChange, IdentityDefinition, SequenceOptions, ast, parse_expression};
use threescore_types::{Result, SqlError, SqlType, bail, quote_identifier, sql_error};

use super::Editor;
use super::column::{identity_kind, require_storable, unlimited};
use super::constraint::{require_comparable, require_matching_columns};
use super::design::{require_hashable, require_unpartitioned_on};
use super::generated::computed_from;
use super::lookup::column_index;
use super::sequence::{owned_sequences, retype, type_range};

impl Editor<'_> {
    pub(super) async fn alter_column(
        &self,
        mut table: Table,
        name: &str,
        change: &ColumnChange,
    ) -> Result<()> {
        let index = column_index(&table.columns, &table.name, name)?;
        let mut column = table.columns[index].clone();
        let subject = format!("column \"{name}\" of relation \"{}\"", table.name);
        let not_identity =
            || sql_error!(ObjectNotInPrerequisiteState, "{subject} is not an identity column");
        match (change, column.identity.is_some()) {
            (ColumnChange::Type { ty, using }, _) => {
                let ty = self.declare_type(&mut table.columns[index], ty)?;
                return self.change_type(table, index, ty, using.as_deref()).await;
            }
            (
                ColumnChange::Default(_)
                | ColumnChange::AddDefault { .. }
                | ColumnChange::NotNull(false),
                true,
            ) => {
                bail!(SyntaxError, "{subject} is an identity column")
            }
            (ColumnChange::Default(_) | ColumnChange::AddDefault { .. }, _)
                if column.generated.is_some() =>
            {
                bail!(SyntaxError, "{subject} is a generated column")
            }
            (ColumnChange::DropExpression { if_exists }, _) => {
                if column.generated.take().is_none() {
                    let problem = "is not a stored generated column";
                    let error = sql_error!(ObjectNotInPrerequisiteState, "{subject} {problem}");
                    return self.skip_or_fail(*if_exists, error);
                }
            }
            (ColumnChange::Redefine { ty, not_null }, _) => {
                return self.redefine_column(table, index, ty, *not_null).await;
            }
            (ColumnChange::AddDefault { .. }, _) if column.default.is_some() => {
                bail!(DuplicateObject, "{subject} already has a default")
            }
            (ColumnChange::AddDefault { name, value }, _) => {
                (column.default, column.default_name) =
                    (self.default_text(&column, value)?, name.clone());
            }
            (ColumnChange::Default(None), _) => {
                (column.default, column.default_name) = (None, None)
            }
            (ColumnChange::Default(Some(default)), _) => {
                column.default = self.default_text(&column, default)?;
            }
            (ColumnChange::Mask(None), _) if column.mask.is_none() => {
                bail!(ObjectNotInPrerequisiteState, "{subject} is not masked")
            }
            (ColumnChange::Mask(text), _) => {
                crate::security::require_uncopied(&self.catalog(), table.id)?;
                column.mask = text.as_ref().map(|text| bind_mask(text, &column.ty)).transpose()?;
            }
            (ColumnChange::NotNull(true), _) => {
                if !std::mem::replace(&mut column.not_null, true) {
                    self.verify_not_null(&Arc::new(table.clone()), index).await?;
                }
            }
            (ColumnChange::NotNull(false), _) => {
                let mut primary = table.keys.iter().filter(|key| key.kind == KeyKind::Primary);
                if primary.any(|key| key.columns.contains(&column.id)) {
                    bail!(InvalidTableDefinition, "column \"{name}\" is in a primary key");
                }
                column.not_null = false;
            }
            (ColumnChange::AddIdentity(identity), _) => {
                self.add_identity(&table, &mut column, identity, &subject)?;
            }
            (ColumnChange::SetIdentity { always, options }, true) => {
                column.identity = always.map(identity_kind).or(column.identity);
                self.configure_sequence(self.identity_sequence(&table, &column)?, options, false)?;
            }
            (ColumnChange::DropIdentity { .. }, true) => {
                self.transaction().drop_object(self.identity_sequence(&table, &column)?.id)?;
                column.identity = None;
            }
            (ColumnChange::SetIdentity { .. }, false) => return Err(not_identity()),
            (ColumnChange::DropIdentity { if_exists }, false) => {
                return self.skip_or_fail(*if_exists, not_identity());
            }
        }
        table.columns[index] = column;
        self.transaction().put_table(table).map(drop)
    }

    /// Notes how a column's next type is spelled, and gives that type.
    fn declare_type(&self, column: &mut Column, written: &ast::DataType) -> Result<SqlType> {
        (column.type_name, column.collation) =
            (declared_name(written, self.source), declared_collation(written));
        column_type(written, &self.context.environment())
    }

    /// Synapse has no USING, and converts whatever can be cast.
    async fn redefine_column(
        &self,
        mut table: Table,
        index: usize,
        written: &ast::DataType,
        not_null: Option<bool>,
    ) -> Result<()> {
        let (id, Column { name, ty: old, .. }) = (table.id, table.columns[index].clone());
        let ty = self.declare_type(&mut table.columns[index], written)?;
        if ty == old {
            self.transaction().put_table(table)?;
        } else {
            let cast = (!can_cast(&old, &ty, Coercion::Assignment))
                .then(|| parse_expression(&format!("CAST({} AS {ty})", quote_identifier(&name))));
            let using = cast.transpose()?.map(|(cast, _)| cast);
            let changed = self.change_type(table, index, ty, using.as_ref()).await;
            changed.map_err(SqlError::without_position)?;
        }
        let Some(not_null) = not_null else { return Ok(()) };
        Box::pin(self.alter_column(self.table(id)?, &name, &ColumnChange::NotNull(not_null))).await
    }

    fn add_identity(
        &self,
        table: &Table,
        column: &mut Column,
        identity: &IdentityDefinition,
        subject: &str,
    ) -> Result<()> {
        let obstacle = if !column.not_null {
            "must be declared NOT NULL before identity can be added"
        } else if column.identity.is_some() {
            "is already an identity column"
        } else if column.default.is_some() || column.generated.is_some() {
            "already has a default value"
        } else if !owned_sequences(&self.catalog(), table.id, Some(column.id)).is_empty() {
            "already owns a sequence"
        } else {
            column.identity = Some(identity_kind(identity.always));
            return self.create_column_sequence(table, column, &identity.options).map(drop);
        };
        bail!(ObjectNotInPrerequisiteState, "{subject} {obstacle}")
    }

    fn identity_sequence(&self, table: &Table, column: &Column) -> Result<Sequence> {
        (owned_sequences(&self.catalog(), table.id, Some(column.id)).into_iter().next())
            .ok_or_else(|| SqlError::internal("an identity column has no sequence"))
    }

    async fn change_type(
        &self,
        mut table: Table,
        index: usize,
        ty: SqlType,
        using: Option<&ast::Expr>,
    ) -> Result<()> {
        let old = Arc::new(table.clone());
        let value = self.converted_value(&old, index, &ty, using)?;
        // Under another collation rows have other distributions, and other keys.
        let keeps_values = old.columns[index].ty.arrow() == ty.arrow()
            && old.columns[index].ty.collation() == ty.collation()
            && is_unchanged(&value.expr, &Expr::Column(value.layout[index]));
        if !keeps_values {
            require_unpartitioned_on(&table, &table.columns[index], "change the type of")?;
        }
        table.columns[index].ty = ty;
        self.admit_type(&table, &table.columns[index])?;
        let table = match keeps_values {
            true => self.transaction().put_table(table)?,
            false => self.rewrite(&old, table, index, value).await?,
        };
        let column = &table.columns[index];
        if column.not_null && using.is_some() {
            self.verify_not_null(&table, index).await?;
        }
        for check in table.checks.iter().filter(|check| check.columns.contains(&column.id)) {
            match check.not_valid {
                true => self.bind_stored_condition(&table, &check.expression).map(drop)?,
                false => self.verify_check(&table, check).await?,
            }
        }
        Ok(())
    }

    fn converted_value(
        &self,
        table: &Arc<Table>,
        index: usize,
        ty: &SqlType,
        using: Option<&ast::Expr>,
    ) -> Result<RowExpression> {
        let Column { name, ty: old, .. } = &table.columns[index];
        require_storable(name, ty)?;
        if using.is_none() && !can_cast(old, ty, Coercion::Assignment) {
            let ty = ty.without_modifier();
            return Err(sql_error!(
                DatatypeMismatch,
                "column \"{name}\" cannot be cast automatically to type {ty}"
            )
            .hint(format!(
                "You might need to specify \"USING {}::{ty}\".",
                quote_identifier(name)
            )));
        }
        let itself = ast::Expr::Identifier(ast::Ident::with_quote('"', name));
        let usage = RowExpressionUse::Using { column: name, ty };
        let environment = self.context.environment();
        bind_row_expression(using.unwrap_or(&itself), self.source, &environment, Some(table), usage)
    }

    /// Checks that all that relies on a column can do with its new type.
    fn admit_type(&self, table: &Table, column: &Column) -> Result<()> {
        let (catalog, Column { id, name, ty, .. }) = (self.catalog(), column);
        if let Some(generated) = computed_from(table, name).next() {
            let what = "cannot alter type of a column used by a generated column";
            let user = &generated.name;
            return Err(sql_error!(FeatureNotSupported, "{what}")
                .detail(format!("Column \"{name}\" is used by generated column \"{user}\".")));
        }
        self.verify_generated(table)?;
        crate::security::require_unbound(&catalog, table.id, Some(*id))?;
        for dependent in catalog.dependents(table.id) {
            match dependent {
                Object::View(view)
                    if view
                        .bindings
                        .iter()
                        .any(|it| it.relation == table.id && it.used.contains(id)) =>
                {
                    let what = "cannot alter type of a column used by a view or rule";
                    return Err(sql_error!(FeatureNotSupported, "{what}")
                        .detail(format!("View {} depends on column \"{name}\".", view.name)));
                }
                Object::Table(other) => (other.foreign_keys.iter())
                    .filter(|key| key.referenced_table == table.id)
                    .try_for_each(|key| require_matching_columns(other, key, table))?,
                _ => {}
            }
        }
        for key in table.foreign_keys.iter().filter(|key| key.referenced_table != table.id) {
            require_matching_columns(table, key, &self.table(key.referenced_table)?)?;
        }
        if table.keys.iter().any(|key| key.columns.contains(id)) {
            require_comparable(column)?;
        }
        if matches!(&table.distribution, Distribution::Hash(columns) if columns.contains(id)) {
            require_hashable(column)?;
        }
        if column
            .default
            .as_ref()
            .is_some_and(|text| self.bind_stored_default(&unlimited(column), text).is_err())
        {
            let ty = ty.without_modifier();
            bail!(
                DatatypeMismatch,
                "default for column \"{name}\" cannot be cast automatically to type {ty}"
            );
        }
        if column.identity.is_some() {
            if type_range(ty).is_none() {
                bail!(
                    InvalidParameterValue,
                    "identity column type must be smallint, integer, or bigint"
                );
            }
            let mut sequence = self.identity_sequence(table, column)?;
            retype(&mut sequence, ty.clone())?;
            self.configure_sequence(sequence, &SequenceOptions::default(), false)?;
        }
        Ok(())
    }
}

/// Whether `value` is `column`, perhaps under casts that change no value.
fn is_unchanged(value: &Expr, column: &Expr) -> bool {
    match value {
        Expr::Call(cast, operand) if cast.preserves_values() => is_unchanged(&operand[0], column),
        other => other == column,
    }
}
