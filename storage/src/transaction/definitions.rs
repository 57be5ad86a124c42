//! Changes to the catalog.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use threescore_types::{Result, SqlError, Value, bail};

use super::{LockMode, Transaction, conflicts};
use crate::catalog::{
    Distribution, Field, Form, Object, Oid, Partition, Schema, Security, Sequence, Table, View,
    edit_forms, grants_id,
};
use crate::warehouse::MASTER_ID;

impl Transaction {
    pub fn new_oid(&self) -> Result<Oid> {
        self.database().new_oid()
    }

    /// This connection's temporary schema, if it has one.
    pub fn temporary_schema(&self) -> Option<Oid> {
        let id = self.0.temporary_schema.load(Ordering::Relaxed);
        self.0.state.lock().staging.catalog.schema(id).map(|schema| schema.id)
    }

    /// As `temporary_schema`, creating it if need be.
    pub fn create_temporary_schema(&self, owner: Oid) -> Result<Oid> {
        if let Some(id) = self.temporary_schema() {
            return Ok(id);
        }
        let id = self.new_oid()?;
        let name = format!("pg_temp_{id}");
        self.put_schema(Schema { id, name, owner, comment: None, temporary: true })?;
        self.0.temporary_schema.store(id, Ordering::Relaxed);
        Ok(id)
    }

    /// Creates or replaces, by OID, as the other `put` methods do.
    pub fn put_schema(&self, schema: Schema) -> Result<()> {
        self.put(Object::Schema(Arc::new(schema)))
    }

    pub fn put_view(&self, view: View) -> Result<()> {
        self.put(Object::View(Arc::new(view)))
    }

    pub fn put_security(&self, record: Security) -> Result<()> {
        self.put(record.into())
    }

    pub fn put_routine(&self, routine: crate::Routine) -> Result<()> {
        self.put(Object::Routine(Arc::new(routine)))
    }

    pub fn put_external(&self, external: crate::External) -> Result<()> {
        self.put(Object::External(Arc::new(external)))
    }

    pub fn put_sequence(&self, sequence: Sequence) -> Result<()> {
        self.put(Object::Sequence(Arc::new(sequence)))
    }

    /// Also gives a new table its partitions, forgets columns that are gone, and checks each new
    /// enforced key against the existing rows. A column's type may change only to one with
    /// the same Arrow type and values; otherwise use `truncate` and write the rows again.
    pub fn put_table(&self, mut table: Table) -> Result<Arc<Table>> {
        let highest = table.columns.iter().map(|column| column.id).max().unwrap_or(0);
        table.last_column = table.last_column.max(highest);
        if table.partitions.is_empty() {
            table.partitions = self.new_partitions(&table)?;
        }
        map_columns(&mut table)?;
        let table = Arc::new(table);
        let previous = self.catalog().table(table.id).cloned();
        if let Some(previous) = previous.filter(|it| it.partitions[0].id == table.partitions[0].id)
        {
            if ![&previous.distribution, &Distribution::RoundRobin].contains(&&table.distribution) {
                return Err(SqlError::internal("a table's rows are not in their distributions"));
            }
            for key in table.enforced_keys() {
                if previous.enforced_keys().all(|old| old.index != key.index) {
                    self.0.state.lock().require_lock(&previous, LockMode::Exclusive)?;
                    self.verify_key(&table, key)?;
                }
            }
        }
        self.put(Object::Table(table.clone()))?;
        Ok(table)
    }

    /// As `put_table`, but the table ends empty. An earlier `Reader` still reads the old rows.
    pub fn truncate(&self, mut table: Table) -> Result<Arc<Table>> {
        let mut partitions = self.new_partitions(&table)?;
        for (new, old) in partitions.iter_mut().zip(&table.partitions) {
            new.set_archive(old.is_archive() && table.storage.is_columnstore());
        }
        table.partitions = partitions;
        self.put_table(table)
    }

    fn new_partitions(&self, table: &Table) -> Result<Vec<Partition>> {
        let (form, files) = (Form::of(&table.columns), &self.database().files);
        let partition = |_| Ok(Partition { id: files.new_id()?, form: form.clone() });
        (0..table.partition_count()).map(partition).collect()
    }

    /// Drops just this object; what depends on it must be dropped too before the commit.
    pub fn drop_object(&self, id: Oid) -> Result<()> {
        let mut state = self.0.state.lock();
        let catalog = &state.staging.catalog;
        if let Some(object) = catalog.object(id) {
            state.require_writable(catalog.is_temporary(object))?;
            let has_grants = catalog.object(grants_id(id)).is_some();
            state.staging.change_object(id, None);
            if has_grants {
                state.staging.change_object(grants_id(id), None);
            }
        }
        Ok(())
    }

    fn put(&self, object: Object) -> Result<()> {
        let mut state = self.0.state.lock();
        let temporary = state.staging.catalog.is_temporary(&object);
        state.require_writable(temporary)?;
        if self.database().id() == MASTER_ID && matches!(object, Object::Table(_)) && !temporary {
            return Err(SqlError::unsupported("a table in the master database")
                .hint("Connect to another database, or make one with CREATE DATABASE."));
        }
        conflicts::require_free_names(&state.staging.catalog, &object)?;
        state.staging.change_object(object.id(), Some(object));
        Ok(())
    }
}

/// Leaves each partition with one field for each column.
fn map_columns(table: &mut Table) -> Result<()> {
    let mut misfit = None;
    edit_forms(&mut table.partitions, |form| {
        let kept = form.fields.iter().filter_map(|field| {
            let column = table.columns.iter().find(|column| column.id == field.column)?;
            if field.ty.arrow() != column.ty.arrow() {
                misfit = Some(column);
            }
            Some(Field { ty: column.ty.clone(), ..field.clone() })
        });
        form.fields = kept.collect();
        let added = table.columns.iter().skip(form.fields.len());
        added.for_each(|column| form.add_field(column, Value::Null));
    });
    match misfit {
        Some(it) => bail!(InternalError, "column \"{}\" does not match its stored rows", it.name),
        None => Ok(()),
    }
}
