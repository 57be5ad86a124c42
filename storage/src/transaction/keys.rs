//! Enforced unique keys.
//!
//! An index maps a key to the ids of rows that have had it, and an id counts only while its row is
//! live for whoever asks. So entries go straight to RocksDB, long before the commit and in any
//! number, and neither a delete nor a rollback has to touch them. The table's writer lock makes one
//! transaction at a time the index's only user.
//!
//! ```text
//! UPDATE of the row with key 5       5 -> [old id, new id]
//! after COMMIT the old id is dead, after ROLLBACK the new; the next write of 5 drops it
//! ```

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use rocksdb::WriteBatch;
use threescore_types::{
    Result, SqlError, TextStyle, Value, format_value, quote_identifier, sql_error,
};

use super::Transaction;
use crate::catalog::{Field, Key, Oid, PartitionId, Table};
use crate::database::{Database, Version};
use crate::format::{key, records};
use crate::rows::{Contents, RowId, RunId, run_of};
use crate::store::Store;

/// What an entry costs in memory beside its key.
const ENTRY_OVERHEAD_BYTES: usize = 96;
const BATCH_KEYS_MAX: usize = 65_536;

type KeyBytes = Box<[u8]>;

/// Who holds a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyHolder {
    Nobody,
    /// A row that was there before this writer, by its id.
    Row(i64),
    /// A row that this writer has written.
    Written,
    /// An earlier row of the same batch, by its place; no stored row has the key.
    Earlier(usize),
}

/// Which rows of a partition a transaction sees, and which it might see again.
pub(super) struct Visibility {
    committed: Arc<Contents>,
    visible: [Arc<Contents>; 2],
    revivable_runs: Range<RunId>,
}

impl Visibility {
    pub fn of(transaction: &Transaction, table: &Table) -> Self {
        let state = transaction.0.state.lock();
        Self {
            committed: state.staging.base.contents(table.partition().id),
            visible: state.staging.contents(table.partition().id),
            revivable_runs: state.revivable_runs.clone(),
        }
    }

    fn is_live(&self, row: RowId) -> bool {
        self.visible.iter().any(|contents| contents.find(row).is_some())
    }

    fn may_revive(&self, row: RowId) -> bool {
        self.revivable_runs.contains(&run_of(row)) || self.committed.find(row).is_some()
    }

    /// Saves the lookup of a key beyond all that are there, as a serial column's always is.
    fn may_have(&self, field: &Field, value: &Value) -> bool {
        [&self.committed, &self.visible[1]].iter().any(|it| it.summary.may_contain(field, value))
    }
}

/// One key's index, with the entries of rows that have no id yet.
pub(super) struct KeyIndex {
    pub key: Key,
    table: Arc<Table>,
    /// The key's places among the table's columns.
    columns: Vec<usize>,
    prefix: Vec<u8>,
    pending: HashMap<KeyBytes, Pending>,
    pub pending_bytes: usize,
}

struct Pending {
    /// The row's place among those that the caller is gathering.
    ordinal: usize,
    /// Earlier holders, which a rollback would bring back.
    retained: Vec<RowId>,
}

impl KeyIndex {
    pub fn open(transaction: &Transaction, table: &Arc<Table>, key: &Key) -> Result<Self> {
        let columns = key.columns.iter().map(|id| table.column_index(*id)).collect::<Option<_>>();
        let columns = columns.ok_or_else(|| SqlError::internal("a key's column is missing"))?;
        let partition = table.partition().id;
        transaction.0.state.lock().indexes.insert((table.id, partition, key.index));
        Ok(Self {
            key: key.clone(),
            table: table.clone(),
            columns,
            prefix: records::index_prefix(partition, key.index),
            pending: HashMap::new(),
            pending_bytes: 0,
        })
    }

    /// The key's columns, out of all the table's.
    pub fn select(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        self.columns.iter().map(|&column| columns[column].clone()).collect()
    }

    /// A row's RocksDB key, unless a NULL frees it from the constraint, and the ids under it.
    fn lookup(
        &self,
        store: &Store,
        visibility: &Visibility,
        columns: &[ArrayRef],
        row: usize,
    ) -> Result<Option<(KeyBytes, Vec<RowId>)>> {
        let mut bytes = Vec::with_capacity(self.prefix.len() + 9 * columns.len());
        bytes.extend_from_slice(&self.prefix);
        let mut may_exist = true;
        for (array, &column) in columns.iter().zip(&self.columns) {
            let (value, field) =
                (Value::from_array(array, row), &self.table.partition().fields[column]);
            if value.is_null() && self.key.nulls_distinct {
                return Ok(None);
            }
            key::encode(&value, &field.ty, &mut bytes)?;
            may_exist = may_exist && visibility.may_have(field, &value);
        }
        let stored = if may_exist { store.get(&bytes)? } else { None };
        let ids = stored.iter().flat_map(|ids| records::decode_row_ids(ids)).collect();
        Ok(Some((bytes.into(), ids)))
    }

    pub fn find(
        &self,
        store: &Store,
        visibility: &Visibility,
        columns: &[ArrayRef],
    ) -> Result<Vec<KeyHolder>> {
        let mut earlier = HashMap::new();
        let holder = |row| {
            let Some((key, ids)) = self.lookup(store, visibility, columns, row)? else {
                return Ok(KeyHolder::Nobody);
            };
            if self.pending.contains_key(&key) {
                return Ok(KeyHolder::Written);
            }
            if let Some(id) = ids.into_iter().find(|id| visibility.is_live(*id)) {
                return Ok(KeyHolder::Row(id));
            }
            let first = *earlier.entry(key).or_insert(row);
            Ok(if first == row { KeyHolder::Nobody } else { KeyHolder::Earlier(first) })
        };
        (0..columns[0].len()).map(holder).collect()
    }

    /// Takes the key of one row, and says whether it was free.
    pub fn claim(
        &mut self,
        store: &Store,
        visibility: &Visibility,
        columns: &[ArrayRef],
        row: usize,
        ordinal: usize,
    ) -> Result<bool> {
        let Some((key, mut retained)) = self.lookup(store, visibility, columns, row)? else {
            return Ok(true);
        };
        self.pending_bytes += key.len() + ENTRY_OVERHEAD_BYTES;
        match self.pending.entry(key) {
            Entry::Vacant(entry) if !retained.iter().any(|id| visibility.is_live(*id)) => {
                retained.retain(|id| visibility.may_revive(*id));
                entry.insert(Pending { ordinal, retained });
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// Writes the claimed keys, now that their rows have ids.
    pub fn flush(&mut self, store: &Store, id_of: impl Fn(usize) -> RowId) -> Result<()> {
        let mut entries: Vec<_> = self.pending.drain().collect();
        self.pending_bytes = 0;
        // RocksDB takes sorted keys several times faster.
        entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        for entries in entries.chunks(BATCH_KEYS_MAX) {
            let mut batch = WriteBatch::default();
            for (key, Pending { ordinal, retained }) in entries {
                let ids = retained.iter().copied().chain([id_of(*ordinal)]);
                batch.put(key, records::encode_row_ids(ids));
            }
            store.write(batch)?;
        }
        Ok(())
    }

    pub fn violation(&self, columns: &[ArrayRef], row: usize) -> SqlError {
        let name = &self.key.name;
        sql_error!(UniqueViolation, "duplicate key value violates unique constraint \"{name}\"")
            .detail(format!("Key {} already exists.", self.describe(columns, row)))
            .table(&self.table.name)
            .constraint(name)
    }

    fn describe(&self, arrays: &[ArrayRef], row: usize) -> String {
        let columns = self.columns.iter().map(|&column| &self.table.columns[column]);
        let names: Vec<_> = columns.clone().map(|column| quote_identifier(&column.name)).collect();
        let values =
            columns.zip(arrays).map(|(column, array)| match Value::from_array(array, row) {
                Value::Null => "null".to_owned(),
                value => format_value(&value, &column.ty, &TextStyle::default()),
            });
        format!("({})=({})", names.join(", "), values.collect::<Vec<_>>().join(", "))
    }
}

/// Indexes the rows that the table already has.
pub(super) fn build(transaction: &Transaction, table: &Arc<Table>, key: &Key) -> Result<()> {
    let store = &transaction.database().store;
    let mut index = KeyIndex::open(transaction, table, key)?;
    let visibility = Visibility::of(transaction, table);
    for chunk in transaction.reader().chunks(table)? {
        let live = chunk.live_positions();
        let columns = index.columns.iter().map(|&column| chunk.take(column, &live));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for (row, &position) in live.values().iter().enumerate() {
            if !index.claim(store, &visibility, &columns, row, position as usize)? {
                let name = &key.name;
                return Err(sql_error!(
                    UniqueViolation,
                    "could not create unique index \"{name}\""
                )
                .detail(format!("Key {} is duplicated.", index.describe(&columns, row)))
                .table(&table.name)
                .constraint(name));
            }
        }
        let ids = chunk.row_ids(0..chunk.rows());
        index.flush(store, |position| ids.value(position))?;
    }
    Ok(())
}

impl Transaction {
    /// Removes the entries of deleted rows. The transaction must hold the writer lock, and must not
    /// have changed the table yet.
    pub(crate) fn sweep_keys(&self, table: &Table) -> Result<()> {
        let store = &self.database().store;
        let visibility = Visibility::of(self, table);
        let prefix = records::Part::KeyIndexes.prefix(table.partition().id);
        let mut batch = WriteBatch::default();
        store.scan(&prefix, |key, ids| {
            if !records::decode_row_ids(ids).any(|id| visibility.is_live(id)) {
                batch.delete([&prefix, key].concat());
            }
            match batch.len() {
                BATCH_KEYS_MAX => store.write(std::mem::take(&mut batch)),
                _ => Ok(()),
            }
        })?;
        // An empty change, so that the commit records the sweep.
        self.0.state.lock().staging.change_rows(table);
        store.write(batch)
    }
}

/// Removes those of these indexes, each a table, a partition and an OID, that `version` lacks.
pub(super) fn remove_unnamed(
    database: &Database,
    version: &Version,
    indexes: impl Iterator<Item = (Oid, PartitionId, Oid)>,
) -> Result<()> {
    let mut batch = WriteBatch::default();
    for (table, partition, index) in indexes {
        if !version.catalog.table(table).is_some_and(|table| table.has_index(partition, index)) {
            database.store.delete_prefix(&records::index_prefix(partition, index), &mut batch)?;
        }
    }
    if batch.is_empty() { Ok(()) } else { database.store.write(batch) }
}
