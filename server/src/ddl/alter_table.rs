//! ALTER TABLE, VIEW, SEQUENCE and INDEX: one action at a time, each on the result of the last.

use threescore_binder::{RowExpression, default_text};
use threescore_exec::Evaluator;
use threescore_storage::{Column, Oid, Relation, Sequence, Table};
use threescore_syntax::{
    AlterAction, ColumnChange, ColumnDefinition, Constraint, ConstraintKind, RelationKind, ast,
};
use threescore_types::{Result, SqlError, Value, bail, batch_of, sql_error};

use super::Editor;
use super::create_table::in_order;
use super::external::require_stored;
use super::lookup::{is_absence, wrong_kind};

impl Editor<'_> {
    pub(super) async fn alter(
        &self,
        kind: RelationKind,
        name: &ast::ObjectName,
        if_exists: bool,
        actions: &[AlterAction],
    ) -> Result<()> {
        let relation = match self.lock_relation(name, "relation").await {
            Ok(relation) => relation,
            Err(error) => return self.skip_or_fail(if_exists && is_absence(&error), error),
        };
        // ALTER TABLE serves for every kind of relation.
        if kind != RelationKind::Table && kind.noun() != relation.kind() {
            return Err(wrong_kind(&relation, kind));
        }
        let mut actions: Vec<&AlterAction> = actions.iter().collect();
        actions.sort_by_key(|action| pass(action));
        for action in actions {
            let current = self.catalog().relation(relation.id());
            self.apply(current.as_ref().unwrap_or(&relation), action).await?;
        }
        Ok(())
    }

    async fn apply(&self, relation: &Relation, action: &AlterAction) -> Result<()> {
        let table = || match relation {
            Relation::Table(table) => require_stored(table).map(|()| Table::clone(table)),
            other => Err(wrong_kind(other, RelationKind::Table)),
        };
        match action {
            AlterAction::Rename(to) => self.rename(relation, to).await,
            AlterAction::SetSchema(to) => self.set_schema(relation, to).await,
            AlterAction::SetOwner(role) => self.set_owner(relation, self.role(role)?),
            AlterAction::RenameColumn { name, to } => self.rename_column(relation, name, to),
            AlterAction::RenameConstraint { name, to } => {
                self.rename_constraint(table()?, name, to)
            }
            AlterAction::SetSequenceOptions(options) => match relation {
                Relation::Sequence(it) => {
                    self.configure_sequence(Sequence::clone(it), options, false)
                }
                other => Err(wrong_kind(other, RelationKind::Sequence)),
            },
            AlterAction::AddColumn { column, constraints, if_not_exists } => {
                self.add_column(table()?, column, constraints, *if_not_exists).await
            }
            AlterAction::DropColumn { name, if_exists, cascade } => {
                self.drop_column(table()?, name, *if_exists, *cascade).await
            }
            AlterAction::AlterColumn { change: ColumnChange::Default(_), .. }
                if matches!(relation, Relation::View(_)) =>
            {
                Err(SqlError::unsupported("a default for a view's column"))
            }
            AlterAction::AlterColumn { name, change } => {
                self.alter_column(table()?, name, change).await
            }
            AlterAction::AddConstraint(constraint) => self.constrain(table()?.id, constraint).await,
            AlterAction::DropConstraint { name, if_exists, cascade } => {
                self.drop_constraint(table()?, name, *if_exists, *cascade).await
            }
            AlterAction::ValidateConstraint(name) => self.validate_constraint(table()?, name).await,
        }
    }

    /// The rows already there take a constant default from the catalog, without being rewritten.
    async fn add_column(
        &self,
        mut table: Table,
        definition: &ColumnDefinition,
        constraints: &[Constraint],
        if_not_exists: bool,
    ) -> Result<()> {
        let (name, owner) = (&definition.name, &table.name);
        if table.column_named(name).is_some() {
            let error = sql_error!(
                DuplicateColumn,
                "column \"{name}\" of relation \"{owner}\" already exists"
            );
            return self.skip_or_fail(if_not_exists, error);
        }
        let column = self.define_column(&table, definition)?;
        if column.mask.is_some() {
            crate::security::require_uncopied(&self.catalog(), table.id)?;
        }
        let (index, not_null) = (table.columns.len(), column.not_null);
        let (fill, varying) = match self.initial_value(table.id, &column)? {
            Some(value) if value.expr.is_volatile() => (Value::Null, Some(value)),
            Some(value) => (self.evaluate(&value)?, None),
            None => (Value::Null, None),
        };
        let may_be_null = fill.is_null();
        table.add_column(column, fill);
        let mut table = self.transaction().put_table(table)?;
        if let Some(value) = varying.or(self.generated_value(&table, &table.columns[index])?) {
            table = self.rewrite(&table, Table::clone(&table), index, value).await?;
        }
        if not_null && may_be_null {
            self.verify_not_null(&table, index).await?;
        }
        for constraint in in_order(constraints.to_vec()) {
            self.constrain(table.id, &constraint).await?;
        }
        Ok(())
    }

    fn initial_value(&self, table: Oid, column: &Column) -> Result<Option<RowExpression>> {
        let text = default_text(&self.catalog(), table, column);
        text.map(|text| self.bind_stored_default(column, &text)).transpose()
    }

    pub(super) fn evaluate(&self, value: &RowExpression) -> Result<Value> {
        let batch = batch_of(Vec::new(), 1)?;
        let evaluator = Evaluator::new(&value.expr, &[], &value.columns, self.context.functions())?;
        Ok(Value::from_array(&evaluator.evaluate(&batch)?, 0))
    }

    /// Adds a constraint that the rows already there must meet.
    async fn constrain(&self, table: Oid, constraint: &Constraint) -> Result<()> {
        let before = self.table(table)?;
        let mut table = before.clone();
        self.add_constraint(&mut table, constraint)?;
        let table = self.transaction().put_table(table)?;
        for (index, (old, new)) in before.columns.iter().zip(&table.columns).enumerate() {
            if new.not_null && !old.not_null {
                self.verify_not_null(&table, index).await?;
            }
        }
        match (&constraint.kind, table.checks.last()) {
            (ConstraintKind::Check { validate: true, .. }, Some(check)) => {
                self.verify_check(&table, check).await
            }
            _ => Ok(()),
        }
    }

    async fn validate_constraint(&self, mut table: Table, name: &str) -> Result<()> {
        let Some(index) = table.checks.iter().position(|check| check.name == name) else {
            if table.foreign_keys.iter().any(|key| key.name == name) {
                return Err(SqlError::unsupported("validating a foreign key")
                    .detail("Foreign keys are recorded, but never enforced."));
            }
            let constraint = format!("constraint \"{name}\" of relation \"{}\"", table.name);
            if table.keys.iter().any(|key| key.name == name) {
                bail!(WrongObjectType, "{constraint} is not a foreign key or check constraint");
            }
            bail!(UndefinedObject, "{constraint} does not exist");
        };
        table.checks[index].not_valid = false;
        let table = self.transaction().put_table(table)?;
        self.verify_check(&table, &table.checks[index]).await
    }
}

/// As in PostgreSQL, whatever their order: drops, new types, new columns, then the rest.
fn pass(action: &AlterAction) -> u8 {
    match action {
        AlterAction::DropColumn { .. } | AlterAction::DropConstraint { .. } => 0,
        AlterAction::AlterColumn { change, .. } => match change {
            ColumnChange::Default(None)
            | ColumnChange::NotNull(false)
            | ColumnChange::DropIdentity { .. } => 0,
            ColumnChange::Type { .. } | ColumnChange::Redefine { .. } => 1,
            _ => 3,
        },
        AlterAction::AddColumn { .. } => 2,
        _ => 3,
    }
}
