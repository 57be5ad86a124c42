//! CREATE TABLE, with LIKE.

use threescore_storage::{Check, Column, Index, Permission, Relation, Table};
use threescore_syntax::{
    Constraint, ConstraintKind, CreateTable, LikeOptions, NewRelation, SequenceOptions, Source,
    TableElement, TableOptions, ast,
};
use threescore_types::{Result, SqlType, Value, bail};

use super::Editor;
use super::column::new_column;
use super::constraint::require_free_constraint;
use super::sequence::owned_sequences;
use crate::context::StatementContext;
use crate::security::Securable;

/// Makes a table of the default design, for a load.
pub fn create_table_of(
    context: &StatementContext,
    name: &ast::ObjectName,
    columns: impl Iterator<Item = (String, SqlType)>,
) -> Result<()> {
    context.require_writable("CREATE TABLE")?;
    let (editor, options) =
        (Editor { context, source: &Source::default() }, TableOptions::default());
    let target = NewRelation::new(name.clone(), false, false);
    let Some(mut table) = editor.new_table(&target, &options)? else { return Ok(()) };
    match editor.transaction().temporary_schema() == Some(table.schema) {
        true => context.rights().require(Permission::Temporary, Securable::Database)?,
        false => context.rights().require_create(Permission::CreateTable, table.schema)?,
    }
    let collation = context.session().collation;
    for (name, ty) in columns {
        let column = new_column(&table, &name, ty.with_collation(collation).for_column(collation))?;
        table.add_column(column, Value::Null);
    }
    editor.apply_options(&mut table, &options)?;
    editor.transaction().put_table(table).map(drop)
}

impl Editor<'_> {
    pub(super) fn create_table(&self, definition: &CreateTable) -> Result<()> {
        let Some(mut table) = self.new_table(&definition.target, &definition.options)? else {
            return Ok(());
        };
        let (mut constraints, mut models) = (Vec::new(), Vec::new());
        for element in &definition.elements {
            match element {
                TableElement::Column(column) => {
                    let column = self.define_column(&table, column)?;
                    table.add_column(column, Value::Null);
                }
                TableElement::Constraint(constraint) => {
                    constraints.push(Constraint::clone(constraint))
                }
                TableElement::Like { table: model, including } => {
                    models.push((self.copy_columns(&mut table, model, *including)?, *including));
                }
            }
        }
        self.verify_generated(&table)?;
        self.apply_options(&mut table, &definition.options)?;
        // Stored first, so that a foreign key can refer to the table itself.
        let mut table = Table::clone(&*self.transaction().put_table(table)?);
        if constraints.is_empty() && models.is_empty() {
            return Ok(());
        }
        for constraint in in_order(constraints) {
            self.add_constraint(&mut table, &constraint)?;
        }
        for (model, including) in models {
            if let Relation::Table(model) = model {
                self.copy_constraints(&mut table, &model, including)?;
            }
        }
        self.transaction().put_table(table).map(drop)
    }

    /// A table without columns, or `None` if IF NOT EXISTS leaves nothing to do.
    pub(super) fn new_table(
        &self,
        target: &NewRelation,
        options: &TableOptions,
    ) -> Result<Option<Table>> {
        let Some((schema, name)) = self.free_placement(target)? else {
            return Ok(None);
        };
        let id = self.transaction().new_oid()?;
        if let Some(action) = options.on_commit {
            if !schema.temporary {
                bail!(InvalidTableDefinition, "ON COMMIT can only be used on temporary tables");
            }
            self.context.session().commit_actions.lock().add(id, action);
        }
        Ok(Some(Table::new(id, schema.id, name, self.context.user().id)))
    }

    fn copy_columns(
        &self,
        table: &mut Table,
        model: &ast::ObjectName,
        including: LikeOptions,
    ) -> Result<Relation> {
        let model = self.relation(model, "relation")?;
        if !matches!(model, Relation::Table(_) | Relation::View(_)) {
            bail!(WrongObjectType, "relation \"{}\" is invalid in LIKE clause", model.name());
        }
        for original in model.columns() {
            let column = Column {
                not_null: original.not_null,
                default: original.default.clone().filter(|_| including.defaults),
                generated: original.generated.clone().filter(|_| including.generated),
                identity: original.identity.filter(|_| including.identity),
                comment: original.comment.clone().filter(|_| including.comments),
                type_name: original.type_name.clone(),
                collation: original.collation.clone(),
                ..new_column(table, &original.name, original.ty.clone())?
            };
            if column.identity.is_some()
                && let [sequence, ..] =
                    owned_sequences(&self.catalog(), model.id(), Some(original.id)).as_slice()
            {
                let options = SequenceOptions {
                    increment: Some(sequence.increment),
                    min: Some(Some(sequence.min)),
                    max: Some(Some(sequence.max)),
                    start: Some(sequence.start),
                    cache: Some(sequence.cache),
                    cycle: Some(sequence.cycle),
                    ..SequenceOptions::default()
                };
                self.create_column_sequence(table, &column, &options)?;
            }
            table.add_column(column, Value::Null);
        }
        Ok(model)
    }

    fn copy_constraints(
        &self,
        table: &mut Table,
        model: &Table,
        including: LikeOptions,
    ) -> Result<()> {
        let copies = table.clone();
        let renumber = |id: &_| {
            let copy = model.column(*id).and_then(|column| copies.column_named(&column.name));
            copy.map_or(0, |column| column.id)
        };
        let comment = |comment: &Option<String>| comment.clone().filter(|_| including.comments);
        for check in model.checks.iter().filter(|_| including.constraints) {
            require_free_constraint(table, &check.name)?;
            table.checks.push(Check {
                id: self.transaction().new_oid()?,
                columns: check.columns.iter().map(renumber).collect(),
                comment: comment(&check.comment),
                ..check.clone()
            });
        }
        for key in model.keys.iter().filter(|_| including.indexes) {
            let columns = key.columns.iter().map(renumber).collect();
            self.add_key(table, None, key.kind, columns, key.nulls_distinct)?.enforced =
                key.enforced;
        }
        for index in model.indexes.iter().filter(|_| including.indexes) {
            let mut columns = index.columns.clone();
            columns.iter_mut().for_each(|part| part.column = renumber(&part.column));
            let (id, name) = (self.transaction().new_oid()?, self.index_name(table, &columns));
            let (predicate, comment) = (index.predicate.clone(), comment(&index.comment));
            table.indexes.push(Index { id, name, columns, predicate, comment });
        }
        Ok(())
    }
}

/// Checks, the primary key, other keys, then foreign keys: the order in which PostgreSQL names
/// them. A key that repeats an earlier one only lends it its name.
pub(super) fn in_order(mut constraints: Vec<Constraint>) -> Vec<Constraint> {
    constraints.sort_by_key(|constraint| match constraint.kind {
        ConstraintKind::Check { .. } => 0,
        ConstraintKind::Key { primary: true, .. } => 1,
        ConstraintKind::Key { .. } => 2,
        ConstraintKind::ForeignKey(_) => 3,
    });
    let mut ordered: Vec<Constraint> = Vec::new();
    for constraint in constraints {
        let repeated = ordered.iter_mut().find(|earlier| match (&earlier.kind, &constraint.kind) {
            (
                ConstraintKind::Key {
                    columns: first,
                    nulls_distinct: first_nulls,
                    enforced: true,
                    ..
                },
                ConstraintKind::Key { columns, nulls_distinct, primary: false, enforced: true },
            ) => first == columns && first_nulls == nulls_distinct,
            _ => false,
        });
        match repeated {
            Some(earlier) => earlier.name = earlier.name.take().or(constraint.name),
            None => ordered.push(constraint),
        }
    }
    ordered
}
