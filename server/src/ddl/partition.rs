//! ALTER TABLE ... SPLIT RANGE, MERGE RANGE and SWITCH.

use std::cmp::Ordering;
use std::sync::Arc;

use threescore_storage::{
    Column, ColumnNumber, Distribution, Key, Partitioning, Storage, Table, compare_keys,
};
use threescore_syntax::{Switch, ast};
use threescore_types::{Result, SqlError, SqlState, SqlType, Value, bail, sql_error};

use super::Editor;
use super::design::require_partition_count;

/// One partition of one table.
#[derive(Clone, Copy)]
struct Side<'a> {
    table: &'a Table,
    place: usize,
}

impl Editor<'_> {
    pub(super) fn split_range(&self, table: &Table, value: &ast::Expr) -> Result<()> {
        let (partitioning, ty) = partitioning_of(table)?;
        let value = self.boundary(value, ty)?;
        let Err(place) = partitioning.find_boundary(&value, ty) else {
            let (name, value) = (&table.name, self.value_text(&value, ty));
            bail!(DuplicateObject, "table \"{name}\" already has the partition boundary {value}");
        };
        require_partition_count(table.partitions.len() + 1)?;
        self.transaction().split(table, place, value, &|| self.context.check_cancelled())
    }

    pub(super) fn merge_range(&self, table: &Table, value: &ast::Expr) -> Result<()> {
        let (partitioning, ty) = partitioning_of(table)?;
        let value = self.boundary(value, ty)?;
        let Ok(place) = partitioning.find_boundary(&value, ty) else {
            let (name, value) = (&table.name, self.value_text(&value, ty));
            bail!(UndefinedObject, "table \"{name}\" has no partition boundary {value}");
        };
        self.transaction().merge(table, place, &|| self.context.check_cancelled())
    }

    pub(super) async fn switch(&self, name: &ast::ObjectName, switch: &Switch) -> Result<()> {
        // The older table first, so that switches in opposite directions cannot deadlock.
        let [first, second] = [name, &switch.target].map(|name| self.relation(name, "relation"));
        if second?.id() < first?.id() {
            self.lock_table(&switch.target).await?;
        }
        let (source, target) =
            (self.lock_table(name).await?, self.lock_table(&switch.target).await?);
        let from = self.side(&source, switch.partition.as_ref())?;
        let to = self.side(&target, switch.target_partition.as_ref())?;
        if let Some(difference) = difference(&source, &target) {
            return Err(refusal(SqlState::InvalidObjectDefinition, from, to)
                .detail(difference)
                .hint("Give both tables the same columns, DISTRIBUTION and storage."));
        }
        self.require_fit(from, to)?;
        let reader = self.transaction().reader();
        reader.require_sound(&source.partitions[from.place..=from.place])?;
        if !switch.truncate_target {
            reader.require_sound(&target.partitions[to.place..=to.place])?;
        }
        if !switch.truncate_target && reader.rows_in(&target.partitions[to.place]) > 0 {
            return Err(refusal(SqlState::ObjectNotInPrerequisiteState, from, to)
                .detail("The target is not empty.")
                .hint("To discard its rows, add WITH (TRUNCATE_TARGET = ON)."));
        }
        self.transaction().switch(&source, from.place, &target, to.place)?;
        if reader.rows_in(&source.partitions[from.place]) == 0 {
            return Ok(());
        }
        self.verify_switched(&source, &Arc::new(self.table(target.id)?)).await
    }

    fn side<'a>(&self, table: &'a Table, number: Option<&ast::Expr>) -> Result<Side<'a>> {
        if number.is_none() && table.partitioning.is_some() {
            let name = &table.name;
            return Err(sql_error!(InvalidParameterValue, "table \"{name}\" is partitioned")
                .hint("Say which partition, with PARTITION and its number."));
        }
        let place = number.map(|number| self.partition_place(table, number)).transpose()?;
        Ok(Side { table, place: place.unwrap_or(0) })
    }

    /// Checks that every row that the source may hold belongs in the target's partition.
    fn require_fit(&self, from: Side, to: Side) -> Result<()> {
        let Some((outer, column)) = to.table.partitioned_on() else { return Ok(()) };
        let Some((inner, source_column)) = from.table.partitioned_on() else {
            let reader = self.transaction().reader();
            if reader.belongs_in(&from.table.partitions[0], to.table, to.place)? {
                return Ok(());
            }
            return Err(refusal(SqlState::CheckViolation, from, to)
                .detail("Some rows lie outside the range of the target partition."));
        };
        if source_column != column {
            return Err(refusal(SqlState::InvalidObjectDefinition, from, to)
                .detail("The two tables are partitioned on different columns."));
        }
        let ty = &to.table.columns[column].ty;
        let ((low, high), (least, greatest)) = (inner.range(from.place), outer.range(to.place));
        let within =
            |edge: Option<&Value>, limit: Option<&Value>, inward: Ordering, may_touch: bool| {
                let Some(limit) = limit else { return true };
                let order = edge.map(|edge| compare_keys(edge, limit, ty));
                order.is_some_and(|order| order == inward || (order.is_eq() && may_touch))
            };
        if within(low, least, Ordering::Greater, outer.right || !inner.right)
            && within(high, greatest, Ordering::Less, inner.right || !outer.right)
        {
            return Ok(());
        }
        Err(refusal(SqlState::InvalidObjectDefinition, from, to)
            .detail("The source's range does not lie inside the target's."))
    }

    /// Checks the target's constraints, except those that the source's definition vouches for.
    async fn verify_switched(&self, source: &Table, target: &Arc<Table>) -> Result<()> {
        for check in target.checks.iter().filter(|check| !check.not_valid) {
            if !source.checks.iter().any(|it| it.expression == check.expression && !it.not_valid) {
                self.verify_check(target, check).await?;
            }
        }
        for key in target.enforced_keys() {
            let is_same = |other: &Key| {
                places(source, &other.columns) == places(target, &key.columns)
                    && other.nulls_distinct == key.nulls_distinct
            };
            let is_local =
                target.partitioning.as_ref().is_none_or(|it| key.columns.contains(&it.column));
            if !(is_local && source.enforced_keys().any(is_same)) {
                self.transaction().verify_key(target, key)?;
            }
        }
        Ok(())
    }
}

fn partitioning_of(table: &Table) -> Result<(&Partitioning, &SqlType)> {
    let Some((partitioning, column)) = table.partitioned_on() else {
        return Err(sql_error!(WrongObjectType, "table \"{}\" is not partitioned", table.name)
            .hint("Copy it with CREATE TABLE AS and a PARTITION option, which may have no boundaries yet."));
    };
    Ok((partitioning, &table.columns[column].ty))
}

fn refusal(state: SqlState, from: Side, to: Side) -> SqlError {
    let [from, to] = [from, to].map(|Side { table, place }| match table.partitioning {
        Some(_) => format!("partition {} of table \"{}\"", place + 1, table.name),
        None => format!("table \"{}\"", table.name),
    });
    SqlError::new(state, format!("cannot switch {from} into {to}"))
}

fn places(table: &Table, columns: &[ColumnNumber]) -> Vec<Option<usize>> {
    columns.iter().map(|column| table.column_index(*column)).collect()
}

/// Why the rows of one table cannot become another's as they are stored.
fn difference(source: &Table, target: &Table) -> Option<String> {
    if source.id == target.id {
        return Some("They are the same table.".to_owned());
    }
    if source.columns.len() != target.columns.len() {
        return Some("The two tables have different numbers of columns.".to_owned());
    }
    let columns = source.columns.iter().zip(&target.columns).find_map(column_difference);
    let is_distributed_alike = match (&source.distribution, &target.distribution) {
        (Distribution::Hash(from), Distribution::Hash(to)) => {
            places(source, from) == places(target, to)
        }
        (from, to) => from == to,
    };
    let order = |table: &Table| -> Vec<_> {
        let order = table.storage.order().into_iter();
        order.map(|(column, descending)| (table.column_index(column), descending)).collect()
    };
    let is_stored_alike = match (&source.storage, &target.storage) {
        (Storage::Clustered(_), Storage::Clustered(_)) => order(source) == order(target),
        (from, to) => std::mem::discriminant(from) == std::mem::discriminant(to),
    };
    columns
        .or((!is_distributed_alike)
            .then(|| "The two tables are distributed differently.".to_owned()))
        .or((!is_stored_alike).then(|| "The two tables have different storage.".to_owned()))
}

fn column_difference((from, to): (&Column, &Column)) -> Option<String> {
    let name = &from.name;
    if *name != to.name {
        Some(format!("Column \"{name}\" is in the place of column \"{}\".", to.name))
    } else if from.ty != to.ty {
        Some(format!(
            "Column \"{name}\" has type {} in the source, and {} in the target.",
            from.ty, to.ty
        ))
    } else if from.not_null != to.not_null {
        Some(format!("Column \"{name}\" is NOT NULL in only one of the tables."))
    } else {
        (to.generated.is_some() && from.generated != to.generated)
            .then(|| format!("Column \"{name}\" is not generated as it is in the target."))
    }
}
