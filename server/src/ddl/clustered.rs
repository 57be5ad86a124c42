//! Clustered indexes, which are a table's storage, and REBUILD and REORGANIZE.

use std::ops::Range;
use std::sync::Arc;

use threescore_storage::{NumberedIndex, Relation, Storage, Table};
use threescore_syntax::{IndexOptions, StorageOption, Upkeep, ast};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Editor;
use super::design::storage;
use super::lookup::is_absence;

impl Editor<'_> {
    pub(super) fn cluster(
        &self,
        old: &Arc<Table>,
        name: &str,
        option: &StorageOption,
        options: IndexOptions,
    ) -> Result<()> {
        let owner = &old.name;
        if let Some(existing) = old.clustered_index_name().filter(|_| !options.drop_existing) {
            return Err(sql_error!(
                DuplicateObject,
                "table \"{owner}\" already has a clustered index"
            )
            .detail(format!("It is named \"{existing}\"."))
            .hint("To replace it, add WITH (DROP_EXISTING = ON)."));
        }
        if find_index(old, name).is_ok_and(|index| index.id.is_some()) {
            bail!(DuplicateTable, "table \"{owner}\" already has an index named \"{name}\"");
        }
        let (storage, storage_name) = (storage(old, option)?, Some(name.to_owned()));
        let mut new = Table { storage, storage_name, ..Table::clone(old) };
        set_compression(&mut new, 0..old.partitions.len(), options.archive)?;
        self.convert(old, new)
    }

    fn convert(&self, old: &Table, new: Table) -> Result<()> {
        self.transaction().convert(old, new, &|| self.context.check_cancelled()).map(drop)
    }

    /// Dropping the clustered index leaves a heap.
    pub(super) async fn drop_index_on(
        &self,
        table: &ast::ObjectName,
        name: &str,
        if_exists: bool,
    ) -> Result<()> {
        let found = self.lock_table(table).await.and_then(|it| Ok((find_index(&it, name)?, it)));
        let (index, table) = match found {
            Ok(found) => found,
            Err(error) => return self.skip_or_fail(if_exists && is_absence(&error), error),
        };
        match index.id {
            Some(id) => {
                self.drop_relation(&Relation::Index { table, id, name: name.to_owned() }).await
            }
            None => {
                let heap =
                    Table { storage: Storage::Heap, storage_name: None, ..Table::clone(&table) };
                self.convert(&table, heap)
            }
        }
    }

    pub(super) async fn rebuild(&self, name: &ast::ObjectName, upkeep: &Upkeep) -> Result<()> {
        let mut table = match upkeep.options.archive {
            Some(_) => self.lock_table(name).await?,
            None => self.lock_rows(name).await?,
        };
        let (partitions, is_secondary) = self.upkeep_scope(&table, upkeep)?;
        let interrupt = || self.context.check_cancelled();
        if is_secondary {
            return self.transaction().build_indexes(&table, &interrupt);
        }
        if upkeep.options.archive.is_some() {
            let mut changed = Table::clone(&table);
            set_compression(&mut changed, partitions.clone(), upkeep.options.archive)?;
            table = self.transaction().put_table(changed)?;
        }
        self.transaction().rebuild(&table, partitions, &interrupt)
    }

    pub(super) async fn reorganize(&self, name: &ast::ObjectName, upkeep: &Upkeep) -> Result<()> {
        let table = self.lock_rows(name).await?;
        let (partitions, is_secondary) = self.upkeep_scope(&table, upkeep)?;
        let interrupt = || self.context.check_cancelled();
        if is_secondary {
            return self.transaction().build_indexes(&table, &interrupt);
        }
        self.transaction().reorganize(&table, partitions, upkeep.options.compress_all, &interrupt)
    }

    /// The partitions, and whether the index is a secondary one. Those are always compact, so at
    /// most some of their parts are still to be built.
    fn upkeep_scope(&self, table: &Table, upkeep: &Upkeep) -> Result<(Range<usize>, bool)> {
        let index = upkeep.index.as_ref().map(|name| find_index(table, name)).transpose()?;
        let is_secondary = index.is_some_and(|index| index.id.is_some());
        if is_secondary && upkeep.options.archive.is_some() {
            return Err(not_a_columnstore());
        }
        let place =
            upkeep.partition.as_ref().map(|it| self.partition_place(table, it)).transpose()?;
        Ok((place.map_or(0..table.partitions.len(), |place| place..place + 1), is_secondary))
    }
}

pub(super) fn find_index(table: &Table, name: &str) -> Result<NumberedIndex> {
    let found = table.numbered_indexes().into_iter().find(|it| it.name.as_deref() == Some(name));
    found.ok_or_else(|| {
        sql_error!(UndefinedObject, "index \"{name}\" of table \"{}\" does not exist", table.name)
    })
}

fn set_compression(
    table: &mut Table,
    partitions: Range<usize>,
    archive: Option<bool>,
) -> Result<()> {
    let Some(archive) = archive else { return Ok(()) };
    if !table.storage.is_columnstore() {
        return Err(not_a_columnstore());
    }
    table.partitions[partitions].iter_mut().for_each(|partition| partition.set_archive(archive));
    Ok(())
}

fn not_a_columnstore() -> SqlError {
    sql_error!(WrongObjectType, "DATA_COMPRESSION applies only to a columnstore index")
}
