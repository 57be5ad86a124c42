//! CREATE TABLE ... CLONE: a table with another's definition and rows, and none of its grants.
//!
//! What hides the original's rows and values hides the clone's: masks, row filters and denials.

use std::collections::HashMap;
use std::sync::Arc;

use threescore_binder::{Environment, QualifiedName};
use threescore_storage::{
    Catalog, GrantState, Index, Oid, Permission, Policy, Relation, RowFilter, Security, Sequence,
    Statistics, StatisticsOrigin, Table, Transaction,
};
use threescore_syntax::{CloneTable, RelationKind, TableOptions, ast, rewrite_sequences};
use threescore_types::{Result, SqlError, quote_literal, sql_error};

use super::external::require_stored;
use super::lookup::wrong_kind;
use super::sequence::{owned_sequences, sequence_name};
use super::{Editor, names};
use crate::backup::find_point;
use crate::security::Securable;

impl Editor<'_> {
    pub(super) async fn clone_table(&self, statement: &CloneTable) -> Result<()> {
        let Some(blank) = self.new_table(&statement.target, &TableOptions::default())? else {
            return Ok(());
        };
        let (clone, original, catalog) = match &statement.point {
            None => {
                let original = stored_table(self.relation(&statement.source, "relation")?)?;
                self.require_sight_of(&original)?;
                let catalog = self.catalog();
                (self.fill_clone(blank, &original, self.transaction())?, original.id, catalog)
            }
            Some(point) => {
                let warehouse = self.context.warehouse();
                let point = find_point(warehouse, self.context.session().database_id, point)?;
                let snapshot = warehouse.open_restore_point(&point)?;
                let source = snapshot.begin();
                let original = self.former_table(&statement.source, &source.catalog())?;
                (self.fill_clone(blank, &original, &source)?, original.id, source.catalog())
            }
        };
        self.guard_clone(&clone, original, &catalog).await
    }

    /// The clone's owner could take its guards off, so the caller must be able to on the original.
    fn require_sight_of(&self, table: &Table) -> Result<()> {
        let (rights, on) = (self.context.rights(), Securable::Object(table.id));
        for column in &table.columns {
            rights.require(Permission::Select, Securable::Column(table.id, column.id))?;
        }
        if table.columns.iter().any(|column| column.mask.is_some()) {
            rights.require(Permission::Unmask, on)?;
        }
        if rights.catalog().row_filters(table.id).next().is_some() {
            rights.require(Permission::AlterAnySecurityPolicy, Securable::Database)?;
        }
        Ok(())
    }

    /// What a name meant at a restore point.
    fn former_table(&self, name: &ast::ObjectName, catalog: &Catalog) -> Result<Arc<Table>> {
        let environment = self.context.environment();
        let name = QualifiedName::new(name, &environment)?;
        let schemas = name.schema.as_ref().map_or(environment.search_path(), std::slice::from_ref);
        let mut schemas = schemas.iter().filter_map(|schema| catalog.schema_named(schema));
        let found = schemas.find_map(|schema| catalog.relation_named(schema.id, &name.name));
        stored_table(found.ok_or_else(|| {
            sql_error!(UndefinedTable, "relation \"{name}\" did not exist at that restore point")
        })?)
    }

    fn fill_clone(
        &self,
        blank: Table,
        original: &Table,
        source: &Transaction,
    ) -> Result<Arc<Table>> {
        let transaction = self.transaction();
        let mut clone = Table {
            columns: original.columns.clone(),
            last_column: original.last_column,
            distribution: original.distribution.clone(),
            checks: original.checks.clone(),
            storage: original.storage.clone(),
            storage_name: original.storage_name.clone(),
            partitioning: original.partitioning.clone(),
            comment: original.comment.clone(),
            ..blank
        };
        for check in &mut clone.checks {
            check.id = transaction.new_oid()?;
        }
        let index_names = self.clone_indexes(&mut clone, original)?;
        self.clone_sequences(&mut clone, original, source)?;
        let interrupt = || self.context.check_cancelled();
        let clone = transaction.put_clone(clone, (original, source), &interrupt)?;
        for object in source.statistics(original) {
            let renamed = index_names.get(&object.name);
            let name = renamed.filter(|_| object.origin == StatisticsOrigin::Index);
            let (id, name) = (transaction.new_oid()?, name.unwrap_or(&object.name).clone());
            let mut copy = Statistics { id, name, table: clone.id, ..Statistics::clone(&object) };
            copy.findings.row_mark = transaction.database().row_mark();
            transaction.put_statistics(Arc::new(copy));
        }
        Ok(clone)
    }

    /// Gives the new name of each index that has one.
    fn clone_indexes(
        &self,
        clone: &mut Table,
        original: &Table,
    ) -> Result<HashMap<String, String>> {
        let clustered = original.clustered_index_name().zip(clone.clustered_index_name());
        let mut names = HashMap::from_iter(clustered);
        for key in &original.keys {
            let copy =
                self.add_key(clone, None, key.kind, key.columns.clone(), key.nulls_distinct)?;
            (copy.enforced, copy.comment) = (key.enforced, key.comment.clone());
            names.insert(key.name.clone(), copy.name.clone());
        }
        for index in &original.indexes {
            clone.indexes.push(Index { id: self.transaction().new_oid()?, ..index.clone() });
        }
        Ok(names)
    }

    /// Each sequence that the original owns goes on from where that one is.
    fn clone_sequences(
        &self,
        clone: &mut Table,
        original: &Table,
        source: &Transaction,
    ) -> Result<()> {
        let (transaction, former) = (self.transaction(), source.catalog());
        for sequence in owned_sequences(&former, original.id, None) {
            let Some(column) = sequence.owned_by.and_then(|(_, id)| original.column(id)) else {
                continue;
            };
            let catalog = self.catalog();
            let taken = |name: &str| names::is_relation(&catalog, clone, name);
            let copy = Sequence {
                id: transaction.new_oid()?,
                schema: clone.schema,
                name: names::generate(&clone.name, &[&column.name], "seq", taken),
                owned_by: Some((clone.id, column.id)),
                restarted_as: None,
                owner: clone.owner,
                ..sequence.clone()
            };
            let (last, called) = source.database().sequence_position(&sequence)?;
            transaction.database().set_value(&copy, last, called)?;
            let (old, new) = (sequence_name(&former, &sequence), sequence_name(&catalog, &copy));
            for default in clone.columns.iter_mut().filter_map(|column| column.default.as_mut()) {
                *default =
                    rewrite_sequences(default, |it| (it == old).then(|| quote_literal(&new)))?;
            }
            transaction.put_sequence(copy)?;
        }
        Ok(())
    }

    /// `former` is the catalog that the original is in.
    async fn guard_clone(&self, clone: &Table, original: Oid, former: &Catalog) -> Result<()> {
        let is_temporary = self.transaction().temporary_schema() == Some(clone.schema);
        for (policy, filter) in former.row_filters(original) {
            if is_temporary {
                return Err(SqlError::unsupported(
                    "a temporary clone of a table with a row filter",
                ));
            }
            self.lock(policy.id).await?;
            let catalog = self.catalog();
            let is_same = catalog.routine(filter.function) == former.routine(filter.function);
            let Some(current) = catalog.policy(policy.id).filter(|_| is_same) else {
                let (table, policy) = (&clone.name, &policy.name);
                self.context.warning(
                    sql_error!(Warning, "table \"{table}\" lacks the row filter of its original")
                        .detail(format!("Policy \"{policy}\" or its function is no longer there.")),
                );
                continue;
            };
            let mut policy = Policy::clone(current);
            policy.filters.push(RowFilter { table: clone.id, ..filter.clone() });
            self.transaction().put_security(Security::Policy(policy))?;
        }
        let mut grants = former.grants(original).to_vec();
        grants.retain(|grant| grant.state == GrantState::Denied && !is_temporary);
        if grants.is_empty() {
            return Ok(());
        }
        self.transaction().put_security(Security::Grants { on: clone.id, grants })
    }
}

fn stored_table(relation: Relation) -> Result<Arc<Table>> {
    match relation {
        Relation::Table(table) => require_stored(&table).map(|()| table),
        other => Err(wrong_kind(&other, RelationKind::Table)),
    }
}
