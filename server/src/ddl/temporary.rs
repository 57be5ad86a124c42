//! The ends of temporary objects: ON COMMIT, and DISCARD TEMPORARY.

use threescore_storage::{Object, Oid, Relation, Table, Transaction};
use threescore_syntax::OnCommit;
use threescore_types::Result;

/// What each commit of a session does to its temporary tables.
#[derive(Debug, Default)]
pub struct CommitActions {
    tables: Vec<(Oid, OnCommit)>,
}

impl CommitActions {
    pub(super) fn add(&mut self, table: Oid, action: OnCommit) {
        self.tables.push((table, action));
    }

    /// Called just before a commit.
    pub fn run(&mut self, transaction: &Transaction) -> Result<()> {
        if self.tables.is_empty() {
            return Ok(());
        }
        // OIDs are never reused, so a table that is missing now was dropped or rolled back.
        let catalog = transaction.catalog();
        self.tables.retain(|(id, _)| catalog.table(*id).is_some());
        for (id, action) in &self.tables {
            match (action, transaction.catalog().table(*id)) {
                (OnCommit::Drop, _) => drop_with_dependents(transaction, *id)?,
                (OnCommit::DeleteRows, Some(table)) if transaction.has_changes() => {
                    transaction.truncate(Table::clone(table))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Only temporary objects can depend on a temporary table, so nothing needs locking.
fn drop_with_dependents(transaction: &Transaction, id: Oid) -> Result<()> {
    let mut doomed = vec![id];
    while let Some(id) = doomed.pop() {
        let catalog = transaction.catalog();
        if catalog.object(id).is_none() {
            continue;
        }
        for dependent in catalog.dependents(id) {
            if let Object::Table(table) = dependent {
                let mut table = Table::clone(table);
                table.foreign_keys.retain(|key| key.referenced_table != id);
                transaction.put_table(table)?;
            } else {
                doomed.push(dependent.id());
            }
        }
        transaction.drop_object(id)?;
    }
    Ok(())
}

pub fn drop_temporary_objects(transaction: &Transaction) -> Result<()> {
    let Some(schema) = transaction.temporary_schema() else {
        return Ok(());
    };
    (transaction.catalog().relations_in(schema))
        .filter(|relation| !matches!(relation, Relation::Index { .. }))
        .try_for_each(|relation| transaction.drop_object(relation.id()))
}
