//! Adding checks, keys and foreign keys to a table's definition.

use std::sync::Arc;

use threescore_binder::{RowExpression, RowExpressionUse, bind_row_expression};
use threescore_functions::{comparison_key, comparison_type};
use threescore_storage::{Check, Column, ColumnNumber, ForeignKey, Key, KeyKind, Relation, Table};
use threescore_syntax::{
    Constraint, ConstraintKind, ForeignKeyDefinition, ReferentialAction, Source, Written, ast,
    parse_expression, rewrite_columns,
};
use threescore_types::{Result, bail, sql_error};

use super::{Editor, names};

/// As in PostgreSQL.
pub(super) const KEY_COLUMNS_MAX: usize = 32;

impl Editor<'_> {
    /// Adds a constraint to a definition, without looking at any rows.
    pub(super) fn add_constraint(&self, table: &mut Table, constraint: &Constraint) -> Result<()> {
        let name = constraint.name.clone();
        match &constraint.kind {
            ConstraintKind::Check { condition, validate } => {
                self.add_check(table, name, condition, !validate)
            }
            ConstraintKind::Key { columns, primary, nulls_distinct, enforced } => {
                let kind = if *primary { KeyKind::Primary } else { KeyKind::Unique };
                let columns = key_columns(table, columns, kind)?;
                self.add_key(table, name, kind, columns, *nulls_distinct)?.enforced = *enforced;
                Ok(())
            }
            ConstraintKind::ForeignKey(definition) => self.add_foreign_key(table, name, definition),
        }
    }

    pub(super) fn bind_condition(
        &self,
        table: &Arc<Table>,
        condition: &ast::Expr,
        source: &Source,
    ) -> Result<RowExpression> {
        let environment = self.context.environment();
        bind_row_expression(condition, source, &environment, Some(table), RowExpressionUse::Check)
    }

    pub(super) fn bind_stored_condition(
        &self,
        table: &Arc<Table>,
        text: &str,
    ) -> Result<RowExpression> {
        let (condition, source) = parse_expression(text)?;
        self.bind_condition(table, &condition, &source).map_err(|error| error.without_position())
    }

    fn add_check(
        &self,
        table: &mut Table,
        name: Option<String>,
        condition: &Written<ast::Expr>,
        not_valid: bool,
    ) -> Result<()> {
        let checked = Arc::new(table.clone());
        let columns = self.bind_condition(&checked, &condition.tree, self.source)?.used;
        let named_after = if columns.len() == 1 { columns.as_slice() } else { &[] };
        let name = constraint_name(table, name, named_after, "check")?;
        // Without the table's name in it, the text outlives a rename of the table.
        let expression = rewrite_columns(&condition.text, |column| column)?;
        let expression =
            self.spell_out_times(&expression, |text| self.bind_stored_condition(&checked, text))?;
        let id = self.transaction().new_oid()?;
        table.checks.push(Check { id, name, expression, columns, not_valid, comment: None });
        Ok(())
    }

    pub(super) fn add_key<'t>(
        &self,
        table: &'t mut Table,
        name: Option<String>,
        kind: KeyKind,
        columns: Vec<ColumnNumber>,
        nulls_distinct: bool,
    ) -> Result<&'t mut Key> {
        if kind == KeyKind::Primary && table.keys.iter().any(|key| key.kind == KeyKind::Primary) {
            let name = &table.name;
            bail!(
                InvalidTableDefinition,
                "multiple primary keys for table \"{name}\" are not allowed"
            );
        }
        if columns.len() > KEY_COLUMNS_MAX {
            bail!(TooManyColumns, "cannot use more than {KEY_COLUMNS_MAX} columns in an index");
        }
        for column in table.columns.iter_mut().filter(|column| columns.contains(&column.id)) {
            require_comparable(column)?;
            column.not_null |= kind == KeyKind::Primary;
        }
        let catalog = self.catalog();
        let name = match name {
            Some(name) if names::is_relation(&catalog, table, &name) => {
                bail!(DuplicateTable, "relation \"{name}\" already exists")
            }
            Some(name) if kind == KeyKind::UniqueIndex => name,
            Some(name) => require_free_constraint(table, &name).map(|()| name)?,
            None => {
                let (named_after, label) = match kind {
                    KeyKind::Primary => (Vec::new(), "pkey"),
                    KeyKind::Unique => (column_names(table, &columns), "key"),
                    KeyKind::UniqueIndex => (column_names(table, &columns), "idx"),
                };
                names::generate(&table.name, &named_after, label, |name| {
                    names::is_relation(&catalog, table, name) || names::has_constraint(table, name)
                })
            }
        };
        let (index, id) = (self.transaction().new_oid()?, self.transaction().new_oid()?);
        let comment = None;
        Ok(table.keys.push_mut(Key {
            id,
            index,
            name,
            kind,
            columns,
            enforced: true,
            nulls_distinct,
            comment,
        }))
    }

    fn add_foreign_key(
        &self,
        table: &mut Table,
        name: Option<String>,
        definition: &ForeignKeyDefinition,
    ) -> Result<()> {
        let stored = match self.relation(&definition.table, "relation")? {
            Relation::Table(stored) => stored,
            other => {
                bail!(WrongObjectType, "referenced relation \"{}\" is not a table", other.name())
            }
        };
        let referenced: &Table = if stored.id == table.id { table } else { &stored };
        let catalog = self.catalog();
        let lifetime = |table: &Table| match catalog.schema(table.schema) {
            Some(schema) if schema.temporary => "temporary",
            _ => "permanent",
        };
        let own = lifetime(table);
        if own != lifetime(referenced) {
            bail!(
                InvalidTableDefinition,
                "constraints on {own} tables may reference only {own} tables"
            );
        }
        let columns = foreign_key_columns(table, &definition.columns)?;
        let key = ForeignKey {
            id: self.transaction().new_oid()?,
            name: constraint_name(table, name, &columns, "fkey")?,
            columns,
            referenced_table: referenced.id,
            referenced_columns: referenced_columns(referenced, &definition.referenced)?,
            on_update: action_letter(definition.on_update),
            on_delete: action_letter(definition.on_delete),
            match_full: definition.match_full,
            deferrable: definition.deferrable,
            initially_deferred: definition.initially_deferred,
            comment: None,
        };
        require_matching_columns(table, &key, referenced)?;
        self.context.warning(
            sql_error!(Warning, "foreign key \"{}\" is recorded but not enforced", key.name)
                .detail("Rows are not checked against it, and its actions are never taken."),
        );
        table.foreign_keys.push(key);
        Ok(())
    }
}

pub(super) fn require_free_constraint(table: &Table, name: &str) -> Result<()> {
    if names::has_constraint(table, name) {
        let table = &table.name;
        bail!(DuplicateObject, "constraint \"{name}\" for relation \"{table}\" already exists");
    }
    Ok(())
}

fn constraint_name(
    table: &Table,
    given: Option<String>,
    columns: &[ColumnNumber],
    label: &str,
) -> Result<String> {
    let taken = |name: &str| names::has_constraint(table, name);
    match given {
        Some(name) => require_free_constraint(table, &name).map(|()| name),
        None => Ok(names::generate(&table.name, &column_names(table, columns), label, taken)),
    }
}

fn column_names<'a>(table: &'a Table, columns: &[ColumnNumber]) -> Vec<&'a str> {
    columns.iter().filter_map(|id| table.column(*id)).map(|column| column.name.as_str()).collect()
}

pub(super) fn require_comparable(column: &Column) -> Result<()> {
    comparison_key(&column.ty).map(drop).map_err(|_| {
        let problem = "has no default operator class for access method \"btree\"";
        sql_error!(UndefinedObject, "data type {} {problem}", column.ty)
    })
}

fn key_columns(table: &Table, names: &[String], kind: KeyKind) -> Result<Vec<ColumnNumber>> {
    let mut columns = Vec::new();
    for name in names {
        let Some(column) = table.column_named(name) else {
            bail!(UndefinedColumn, "column \"{name}\" named in key does not exist");
        };
        if columns.contains(&column.id) {
            let noun = if kind == KeyKind::Primary { "primary key" } else { "unique" };
            bail!(DuplicateColumn, "column \"{name}\" appears twice in {noun} constraint");
        }
        columns.push(column.id);
    }
    Ok(columns)
}

fn foreign_key_columns(table: &Table, names: &[String]) -> Result<Vec<ColumnNumber>> {
    let find = |name: &String| {
        table.column_named(name).map(|column| column.id).ok_or_else(|| {
            let role = "referenced in foreign key constraint";
            sql_error!(UndefinedColumn, "column \"{name}\" {role} does not exist")
        })
    };
    names.iter().map(find).collect()
}

fn referenced_columns(referenced: &Table, names: &[String]) -> Result<Vec<ColumnNumber>> {
    let table = &referenced.name;
    if names.is_empty() {
        let primary = referenced.keys.iter().find(|key| key.kind == KeyKind::Primary);
        return primary.map(|key| key.columns.clone()).ok_or_else(|| {
            sql_error!(UndefinedObject, "there is no primary key for referenced table \"{table}\"")
        });
    }
    let columns = foreign_key_columns(referenced, names)?;
    if !referenced.keys.iter().any(|key| same_columns(&key.columns, &columns)) {
        let problem = "there is no unique constraint matching given keys";
        bail!(InvalidForeignKey, "{problem} for referenced table \"{table}\"");
    }
    Ok(columns)
}

pub(super) fn same_columns(left: &[ColumnNumber], right: &[ColumnNumber]) -> bool {
    left.len() == right.len() && left.iter().all(|column| right.contains(column))
}

pub(super) fn require_matching_columns(
    table: &Table,
    key: &ForeignKey,
    referenced: &Table,
) -> Result<()> {
    if key.columns.len() != key.referenced_columns.len() {
        bail!(
            InvalidForeignKey,
            "number of referencing and referenced columns for foreign key disagree"
        );
    }
    for (own, other) in key.columns.iter().zip(&key.referenced_columns) {
        if let (Some(own), Some(other)) = (table.column(*own), referenced.column(*other))
            && comparison_type(&own.ty, &other.ty).is_none()
        {
            let name = &key.name;
            return Err(sql_error!(
                DatatypeMismatch,
                "foreign key constraint \"{name}\" cannot be implemented"
            )
            .detail(format!(
                "Key columns \"{}\" and \"{}\" are of incompatible types: {} and {}.",
                own.name, other.name, own.ty, other.ty
            )));
        }
    }
    Ok(())
}

fn action_letter(action: ReferentialAction) -> char {
    match action {
        ReferentialAction::NoAction => 'a',
        ReferentialAction::Restrict => 'r',
        ReferentialAction::Cascade => 'c',
        ReferentialAction::SetNull => 'n',
        ReferentialAction::SetDefault => 'd',
    }
}
