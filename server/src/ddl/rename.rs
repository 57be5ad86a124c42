//! RENAME, SET SCHEMA and OWNER TO. Views hold OIDs and column numbers, so they follow by
//! themselves; checks, indexes and defaults are text, and are rewritten.

use threescore_storage::{Column, KeyKind, Oid, Relation, Sequence, Table, View};
use threescore_syntax::rewrite_columns;
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Editor;
use super::column::refuse_system_name;
use super::constraint::require_free_constraint;
use super::index::expressions_mut;
use super::lookup::TEMPORARY_SCHEMA;
use super::sequence::{owned_sequences, sequence_name};

/// The name and comment of a constraint or index.
type Labels<'a> = (&'a mut String, &'a mut Option<String>);

impl Editor<'_> {
    pub(super) async fn rename(&self, relation: &Relation, to: &str) -> Result<()> {
        if relation.name().starts_with('#') || to.starts_with('#') {
            bail!(FeatureNotSupported, "a #temporary name cannot be changed, or given by renaming");
        }
        self.require_free(relation.schema(), to)?;
        self.place(relation, relation.schema(), to.to_owned()).await
    }

    async fn place(&self, relation: &Relation, schema: Oid, name: String) -> Result<()> {
        match relation {
            Relation::Table(table) => self
                .transaction()
                .put_table(Table { schema, name, ..self.table(table.id)? })
                .map(drop),
            Relation::View(view) => {
                self.transaction().put_view(View { schema, name, ..View::clone(view) })?;
                self.follow_view(view.id)
            }
            Relation::Sequence(sequence) => {
                let old_name = sequence_name(&self.catalog(), sequence);
                self.transaction().put_sequence(Sequence {
                    schema,
                    name,
                    ..Sequence::clone(sequence)
                })?;
                self.follow_sequence(&old_name, sequence.id).await
            }
            Relation::Index { table, id, .. } => {
                let mut table = Table::clone(table);
                *index_labels(&mut table, *id)?.0 = name;
                self.transaction().put_table(table).map(drop)
            }
        }
    }

    /// A table takes its indexes and sequences along.
    pub(super) async fn set_schema(&self, relation: &Relation, to: &str) -> Result<()> {
        let catalog = self.catalog();
        match relation {
            Relation::Index { name, .. } => {
                return Err(sql_error!(
                    WrongObjectType,
                    "cannot change schema of index \"{name}\""
                )
                .hint("Change the schema of the table instead."));
            }
            Relation::Sequence(sequence) if sequence.owned_by.is_some() => {
                bail!(FeatureNotSupported, "cannot move an owned sequence into another schema")
            }
            _ => {}
        }
        let is_temporary = catalog.schema(relation.schema()).is_some_and(|it| it.temporary);
        if is_temporary || to == TEMPORARY_SCHEMA || self.schema(to)?.temporary {
            bail!(FeatureNotSupported, "cannot move objects into or out of temporary schemas");
        }
        let schema = self.schema(to)?.id;
        if schema == relation.schema() {
            return Ok(());
        }
        let sequences = owned_sequences(&catalog, relation.id(), None);
        let sequences = sequences.into_iter().map(|sequence| Relation::Sequence(sequence.into()));
        for moved in std::iter::once(relation.clone()).chain(sequences) {
            let name = moved.name();
            if catalog.relation_named(schema, name).is_some() {
                bail!(DuplicateTable, "relation \"{name}\" already exists in schema \"{to}\"");
            }
            self.place(&moved, schema, name.to_owned()).await?;
        }
        Ok(())
    }

    pub(super) fn set_owner(&self, relation: &Relation, owner: Oid) -> Result<()> {
        let transaction = self.transaction();
        match relation {
            Relation::Table(table) => {
                transaction.put_table(Table { owner, ..Table::clone(table) })?;
                (owned_sequences(&self.catalog(), table.id, None).into_iter()).try_for_each(
                    |sequence| transaction.put_sequence(Sequence { owner, ..sequence }),
                )
            }
            Relation::View(view) => transaction.put_view(View { owner, ..View::clone(view) }),
            Relation::Sequence(sequence)
                if sequence.owned_by.is_some() && sequence.owner != owner =>
            {
                bail!(FeatureNotSupported, "cannot change owner of sequence \"{}\"", sequence.name)
            }
            Relation::Sequence(sequence) => {
                transaction.put_sequence(Sequence { owner, ..Sequence::clone(sequence) })
            }
            Relation::Index { name, .. } => {
                self.context.warning(
                    sql_error!(WrongObjectType, "cannot change owner of index \"{name}\"")
                        .hint("Change the ownership of the index's table, instead."),
                );
                Ok(())
            }
        }
    }

    pub(super) fn rename_column(&self, relation: &Relation, name: &str, to: &str) -> Result<()> {
        let (columns, owner) = (relation.columns(), relation.name());
        if !matches!(relation, Relation::Table(_) | Relation::View(_)) {
            bail!(WrongObjectType, "cannot rename columns of relation \"{owner}\"");
        }
        let Some(index) = columns.iter().position(|column| column.name == name) else {
            bail!(UndefinedColumn, "column \"{name}\" does not exist");
        };
        if columns.iter().any(|column| column.name == to) {
            bail!(DuplicateColumn, "column \"{to}\" of relation \"{owner}\" already exists");
        }
        let Relation::Table(table) = relation else {
            self.edit_columns(relation, |columns| columns[index].name = to.to_owned())?;
            return self.follow_view(relation.id());
        };
        refuse_system_name(to)?;
        let mut table = Table::clone(table);
        table.columns[index].name = to.to_owned();
        let checks = table.checks.iter_mut().map(|check| &mut check.expression);
        let generated = table.columns.iter_mut().filter_map(|column| column.generated.as_mut());
        for text in
            checks.chain(generated).chain(table.indexes.iter_mut().flat_map(expressions_mut))
        {
            *text = rewrite_columns(text, |used| if used == name { to.to_owned() } else { used })?;
        }
        self.transaction().put_table(table).map(drop)
    }

    /// Changes the columns of a table or view.
    pub(super) fn edit_columns(
        &self,
        relation: &Relation,
        edit: impl FnOnce(&mut [Column]),
    ) -> Result<()> {
        if let Relation::View(view) = relation {
            let mut view = View::clone(view);
            edit(&mut view.columns);
            return self.transaction().put_view(view);
        }
        let mut table = self.table(relation.id())?;
        edit(&mut table.columns);
        self.transaction().put_table(table).map(drop)
    }

    pub(super) fn rename_constraint(&self, mut table: Table, name: &str, to: &str) -> Result<()> {
        if table.keys.iter().any(|key| key.name == name) {
            self.require_free(table.schema, to)?;
        }
        require_free_constraint(&table, to)?;
        let owner = table.name.clone();
        let Some((label, _)) = constraint_labels(&mut table, name) else {
            bail!(UndefinedObject, "constraint \"{name}\" for table \"{owner}\" does not exist");
        };
        *label = to.to_owned();
        self.transaction().put_table(table).map(drop)
    }
}

pub(super) fn constraint_labels<'a>(table: &'a mut Table, name: &str) -> Option<Labels<'a>> {
    let checks = table.checks.iter_mut().map(|check| (&mut check.name, &mut check.comment));
    let keys = (table.keys.iter_mut())
        .filter(|key| key.kind != KeyKind::UniqueIndex)
        .map(|key| (&mut key.name, &mut key.comment));
    let foreign_keys = table.foreign_keys.iter_mut().map(|key| (&mut key.name, &mut key.comment));
    checks.chain(keys).chain(foreign_keys).find(|(label, _)| *label == name)
}

pub(super) fn index_labels(table: &mut Table, id: Oid) -> Result<Labels<'_>> {
    let key = table.keys.iter_mut().find(|key| key.index == id);
    let index = table.indexes.iter_mut().find(|index| index.id == id);
    (key.map(|key| (&mut key.name, &mut key.comment)))
        .or(index.map(|index| (&mut index.name, &mut index.comment)))
        .ok_or_else(|| SqlError::internal("an index is missing from its table"))
}
