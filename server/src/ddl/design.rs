//! A table's physical design: the options of CREATE TABLE, and the way in for what changes them.

use std::sync::Arc;

use threescore_binder::{QualifiedName, RowExpressionUse, bind_row_expression, find_routine};
use threescore_functions::comparison_key;
use threescore_storage::{
    Column, ColumnNumber, Distribution, IndexColumn, LockMode, PARTITIONS_MAX, Partitioning,
    Permission, Relation, Routine, Storage, Table, compare_keys,
};
use threescore_syntax::{
    Design, DesignChange, DistributionOption, PartitionOption, RelationKind, StorageOption,
    TableOptions, ast,
};
use threescore_types::{Result, SqlError, SqlType, Value, bail, format_value, sql_error};

use super::Editor;
use super::constraint::{KEY_COLUMNS_MAX, require_comparable};
use super::external::require_stored;
use super::lookup::{is_absence, wrong_kind};
use crate::security::Securable;

/// As in Synapse.
const HASH_COLUMNS_MAX: usize = 8;

impl Editor<'_> {
    pub(super) async fn change_design(&self, design: &Design) -> Result<()> {
        let table = &design.table;
        match &design.change {
            DesignChange::Cluster { name, storage, options } => {
                self.cluster(&self.lock_table(table).await?, name, storage, *options)
            }
            DesignChange::DropIndex { name, if_exists } => {
                self.drop_index_on(table, name, *if_exists).await
            }
            DesignChange::Rebuild(upkeep) => self.rebuild(table, upkeep).await,
            DesignChange::Reorganize(upkeep) => self.reorganize(table, upkeep).await,
            DesignChange::Split(value) => self.split_range(&*self.lock_table(table).await?, value),
            DesignChange::Merge(value) => self.merge_range(&*self.lock_table(table).await?, value),
            DesignChange::Switch(switch) => self.switch(table, switch).await,
            DesignChange::Distribute(option) => {
                self.redistribute(&self.lock_table(table).await?, option).await
            }
            DesignChange::Rename(to) => self.rename_object(table, to).await,
            DesignChange::Transfer(schema) => self.transfer(table, schema).await,
        }
    }

    async fn transfer(&self, name: &ast::ObjectName, schema: &str) -> Result<()> {
        let missing = match self.lock_relation(name, "relation").await {
            Ok(relation) => return self.set_schema(&relation, schema).await,
            Err(error) if is_absence(&error) => error,
            Err(error) => return Err(error),
        };
        let environment = self.context.environment();
        let routine =
            find_routine(&QualifiedName::new(name, &environment)?, &environment).ok_or(missing)?;
        self.context.rights().require(Permission::Control, Securable::Object(routine.id))?;
        let schema = self.permanent_schema(schema)?.id;
        self.transaction().put_routine(Routine { schema, ..Routine::clone(&routine) })
    }

    /// Locks a table against UPDATE, DELETE and DDL, but not against inserts.
    pub(super) async fn lock_rows(&self, name: &ast::ObjectName) -> Result<Arc<Table>> {
        let mut locked = None;
        // While the lock is awaited, the name may pass to another table.
        loop {
            match self.relation(name, "relation")? {
                Relation::Table(table) if locked.replace(table.id) == Some(table.id) => {
                    return require_stored(&table).map(|()| table);
                }
                Relation::Table(table) => self.context.lock(table.id, LockMode::Write).await?,
                other => return Err(wrong_kind(&other, RelationKind::Table)),
            }
        }
    }

    /// Gives a new table, which has its columns, the design that its options ask for.
    pub(super) fn apply_options(&self, table: &mut Table, options: &TableOptions) -> Result<()> {
        table.distribution = distribution(table, options)?;
        if let Some(option) = &options.storage {
            table.storage = storage(table, option)?;
        }
        if let Some(option) = &options.partition {
            table.partitioning = Some(self.partitioning(table, option)?);
        }
        Ok(())
    }

    fn partitioning(&self, table: &Table, option: &PartitionOption) -> Result<Partitioning> {
        let column = key_column(table, &option.column, "partition key")?;
        require_comparable(column)?;
        require_partition_count(option.boundaries.len() + 1)?;
        // Those from inside a string have no place in the statement.
        let boundaries = option.boundaries.iter().map(|value| self.boundary(value, &column.ty));
        let mut boundaries =
            boundaries.collect::<Result<Vec<_>>>().map_err(SqlError::without_position)?;
        boundaries.sort_by(|left, right| compare_keys(left, right, &column.ty));
        let mut pairs = boundaries.windows(2);
        if let Some(pair) = pairs.find(|pair| compare_keys(&pair[0], &pair[1], &column.ty).is_eq())
        {
            let value = self.value_text(&pair[0], &column.ty);
            bail!(InvalidObjectDefinition, "partition boundary {value} is given twice");
        }
        Ok(Partitioning { column: column.id, right: option.right, boundaries: boundaries.into() })
    }

    pub(super) fn boundary(&self, value: &ast::Expr, ty: &SqlType) -> Result<Value> {
        Some(self.constant(value, ty)?).filter(|value| !value.is_null()).ok_or_else(|| {
            sql_error!(InvalidObjectDefinition, "a partition boundary cannot be NULL")
                .hint("Rows with NULL go to the first partition.")
        })
    }

    /// The place of the partition with this number.
    pub(super) fn partition_place(&self, table: &Table, number: &ast::Expr) -> Result<usize> {
        let (name, count) = (&table.name, table.partitions.len());
        match self.constant(number, &SqlType::Int8)? {
            Value::Int(number) if (1..=count as i64).contains(&number) => Ok(number as usize - 1),
            other => {
                let number = self.value_text(&other, &SqlType::Int8);
                Err(sql_error!(InvalidParameterValue, "table \"{name}\" has no partition {number}")
                    .detail(format!("Its partitions are numbered from 1 to {count}.")))
            }
        }
    }

    fn constant(&self, value: &ast::Expr, ty: &SqlType) -> Result<Value> {
        let (environment, usage) = (self.context.environment(), RowExpressionUse::Argument { ty });
        self.evaluate(&bind_row_expression(value, self.source, &environment, None, usage)?)
    }

    pub(super) fn value_text(&self, value: &Value, ty: &SqlType) -> String {
        match value {
            Value::Null => "NULL".to_owned(),
            value => format_value(value, ty, &self.context.functions().style),
        }
    }
}

pub(super) fn require_partition_count(count: usize) -> Result<()> {
    if count > PARTITIONS_MAX {
        bail!(ProgramLimitExceeded, "a table can have at most {PARTITIONS_MAX} partitions");
    }
    Ok(())
}

pub(super) fn storage(table: &Table, option: &StorageOption) -> Result<Storage> {
    Ok(match option {
        StorageOption::Heap => Storage::Heap,
        StorageOption::Columnstore { order } => {
            Storage::Columnstore { order: key_columns(table, order.iter(), "ORDER")? }
        }
        StorageOption::Clustered(key) => {
            let columns = key_columns(table, key.iter().map(|(name, _)| name), "clustered index")?;
            columns.iter().filter_map(|id| table.column(*id)).try_for_each(require_comparable)?;
            let parts = columns.into_iter().zip(key).map(|(column, &(_, descending))| {
                IndexColumn { column, expression: None, descending, nulls_first: descending }
            });
            Storage::Clustered(parts.collect())
        }
    })
}

fn key_column<'a>(table: &'a Table, name: &str, role: &str) -> Result<&'a Column> {
    (table.column_named(name)).ok_or_else(|| {
        sql_error!(UndefinedColumn, "column \"{name}\" named in {role} does not exist")
    })
}

fn key_columns<'a>(
    table: &Table,
    names: impl Iterator<Item = &'a String>,
    role: &str,
) -> Result<Vec<ColumnNumber>> {
    let mut columns = Vec::new();
    for name in names {
        let column = key_column(table, name, role)?.id;
        if columns.contains(&column) {
            bail!(DuplicateColumn, "column \"{name}\" appears twice in {role}");
        }
        if columns.len() == KEY_COLUMNS_MAX {
            bail!(TooManyColumns, "cannot use more than {KEY_COLUMNS_MAX} columns in an index");
        }
        columns.push(column);
    }
    Ok(columns)
}

/// Fails if the table's rows are partitioned or sorted on a column that is to be dropped.
pub(super) fn require_droppable(table: &Table, column: &Column) -> Result<()> {
    require_unpartitioned_on(table, column, "drop")?;
    if table.storage.order().iter().all(|(sorted, _)| *sorted != column.id) {
        return Ok(());
    }
    let (name, owner) = (&column.name, &table.name);
    Err(sql_error!(
        InvalidTableDefinition,
        "cannot drop column \"{name}\" because table \"{owner}\" is sorted on it"
    )
    .hint("Replace the clustered index first, with DROP_EXISTING = ON."))
}

pub(super) fn require_unpartitioned_on(table: &Table, column: &Column, verb: &str) -> Result<()> {
    if table.partitioning.as_ref().is_none_or(|it| it.column != column.id) {
        return Ok(());
    }
    let (name, owner) = (&column.name, &table.name);
    Err(sql_error!(
        InvalidTableDefinition,
        "cannot {verb} column \"{name}\" because table \"{owner}\" is partitioned on it"
    )
    .hint("Copy the table with CREATE TABLE AS under another PARTITION option."))
}

pub(super) fn distribution(table: &Table, options: &TableOptions) -> Result<Distribution> {
    let names = match &options.distribution {
        None | Some(DistributionOption::RoundRobin) => return Ok(Distribution::RoundRobin),
        Some(DistributionOption::Replicate) => return Ok(Distribution::Replicate),
        Some(DistributionOption::Hash(names)) => names,
    };
    if names.len() > HASH_COLUMNS_MAX {
        bail!(TooManyColumns, "a table can be distributed on at most {HASH_COLUMNS_MAX} columns");
    }
    let mut columns = Vec::new();
    for name in names {
        let Some(column) = table.column_named(name) else {
            bail!(UndefinedColumn, "column \"{name}\" named in distribution key does not exist");
        };
        if columns.contains(&column.id) {
            bail!(DuplicateColumn, "column \"{name}\" appears twice in distribution key");
        }
        require_hashable(column)?;
        columns.push(column.id);
    }
    Ok(Distribution::Hash(columns))
}

pub(super) fn require_hashable(column: &Column) -> Result<()> {
    comparison_key(&column.ty).map(drop).map_err(|_| {
        sql_error!(DatatypeMismatch, "cannot distribute on column \"{}\"", column.name)
            .detail(format!("Values of type {} cannot be compared for equality.", column.ty))
    })
}
