//! Enforced unique keys.
//!
//! A key is taken while a live row has it, and the indexes of the table's runs say which rows might.
//! So neither a delete nor a rollback has anything to undo here. The table's writer lock makes one
//! transaction at a time the only one to add keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use hashbrown::HashSet;
use threescore_types::{
    Result, SqlError, TextStyle, Value, format_value, quote_identifier, sql_error,
};

use super::{Reader, Transaction};
use crate::catalog::{Key, Table};
use crate::rows::{KeyColumn, Keys, RowId};

/// What a pending key costs in memory beside its bytes.
const ENTRY_OVERHEAD_BYTES: usize = 48;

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

/// One key of one writer, with its values in the rows that the transaction has not been given yet.
pub(super) struct KeyGuard {
    pub key: Key,
    table: Arc<Table>,
    /// The key's places among the table's columns.
    columns: Vec<usize>,
    pending: HashSet<Box<[u8]>>,
    pub pending_bytes: usize,
}

impl KeyGuard {
    pub fn new(table: &Arc<Table>, key: &Key) -> Result<Self> {
        let columns = key.columns.iter().map(|id| table.column_index(*id)).collect::<Option<_>>();
        Ok(Self {
            key: key.clone(),
            table: table.clone(),
            columns: columns.ok_or_else(|| SqlError::internal("a key's column is missing"))?,
            pending: HashSet::new(),
            pending_bytes: 0,
        })
    }

    /// Whether a NULL frees the row from the constraint.
    fn is_exempt(&self, arrays: &[ArrayRef], row: usize) -> bool {
        self.key.nulls_distinct && self.columns.iter().any(|&column| arrays[column].is_null(row))
    }

    /// The key of each of these whole rows, and its holder.
    pub fn find(&self, reader: &Reader, arrays: &[ArrayRef]) -> Result<(Keys, Vec<KeyHolder>)> {
        let mut keys = Keys::default();
        let parts = self.columns.iter().map(|&column| KeyColumn {
            values: &arrays[column],
            ty: &self.table.columns[column].ty,
            descending: false,
        });
        keys.extend(&parts.collect::<Vec<_>>())?;
        let mut order: Vec<usize> = keys.order().into_iter().map(|row| row as usize).collect();
        order.retain(|&row| !self.is_exempt(arrays, row));
        let mut holders = vec![KeyHolder::Nobody; keys.count()];
        self.find_stored(reader, &keys, &order, &mut holders)?;
        for equal in order.chunk_by(|left, right| keys.get(*left) == keys.get(*right)) {
            if self.pending.contains(keys.get(equal[0])) {
                equal.iter().for_each(|&row| holders[row] = KeyHolder::Written);
            } else if holders[equal[0]] == KeyHolder::Nobody {
                equal[1..].iter().for_each(|&row| holders[row] = KeyHolder::Earlier(equal[0]));
            }
        }
        Ok((keys, holders))
    }

    /// Looks up the keys of the rows in `order`, which ascend.
    fn find_stored(
        &self,
        reader: &Reader,
        keys: &Keys,
        order: &[usize],
        holders: &mut [KeyHolder],
    ) -> Result<()> {
        let files = &reader.database.files;
        for (partition, contents) in reader.contents(&self.table) {
            for source in contents.sources() {
                let index = source.index(partition.fields(), &self.columns, files)?;
                let start = order.partition_point(|&row| keys.get(row) < &index.record.first[..]);
                let end = order.partition_point(|&row| keys.get(row) <= &index.record.last[..]);
                if start == end {
                    continue;
                }
                let (filter, mut cursor) = (index.filter(end - start, files)?, index.cursor());
                for &row in &order[start..end] {
                    let key = keys.get(row);
                    if filter.as_ref().is_some_and(|filter| !filter.may_contain(key)) {
                        continue;
                    }
                    cursor.seek(key)?;
                    while let Some((_, position)) = cursor.current().filter(|it| it.0 == key) {
                        if source.live(position).is_some() {
                            holders[row] = KeyHolder::Row(source.row_id(position));
                            break;
                        }
                        cursor.advance()?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes the keys of these rows. If one is not free, gives the first such row.
    pub fn claim(&mut self, reader: &Reader, arrays: &[ArrayRef]) -> Result<Option<usize>> {
        let (keys, holders) = self.find(reader, arrays)?;
        for row in 0..keys.count() {
            if !self.is_exempt(arrays, row) {
                self.pending_bytes += keys.get(row).len() + ENTRY_OVERHEAD_BYTES;
                self.pending.insert(keys.get(row).into());
            }
        }
        Ok(holders.iter().position(|holder| *holder != KeyHolder::Nobody))
    }

    /// For when the transaction has the rows.
    pub fn forget(&mut self) {
        self.pending.clear();
        self.pending_bytes = 0;
    }

    pub fn violation(&self, arrays: &[ArrayRef], row: usize) -> SqlError {
        let name = &self.key.name;
        sql_error!(UniqueViolation, "duplicate key value violates unique constraint \"{name}\"")
            .detail(format!("Key {} already exists.", self.describe(arrays, row)))
            .table(&self.table.name)
            .constraint(name)
    }

    fn describe(&self, arrays: &[ArrayRef], row: usize) -> String {
        let columns = self.columns.iter().map(|&column| (&self.table.columns[column], column));
        let names: Vec<_> = columns.clone().map(|(it, _)| quote_identifier(&it.name)).collect();
        let values = columns.map(|(column, place)| match Value::from_array(&arrays[place], row) {
            Value::Null => "null".to_owned(),
            value => format_value(&value, &column.ty, &TextStyle::default()),
        });
        format!("({})=({})", names.join(", "), values.collect::<Vec<_>>().join(", "))
    }

    /// Fails unless NULLs excuse this row for having the key of another.
    fn admit_repeat(&self, reader: &Reader, row: RowId) -> Result<()> {
        let arrays = reader.fetch(&self.table, &[row])?;
        if self.is_exempt(&arrays, 0) {
            return Ok(());
        }
        let name = &self.key.name;
        Err(sql_error!(UniqueViolation, "could not create unique index \"{name}\"")
            .detail(format!("Key {} is duplicated.", self.describe(&arrays, 0)))
            .table(&self.table.name)
            .constraint(name))
    }
}

impl Transaction {
    /// Checks that no two of the table's rows have this key, by merging the indexes of its runs.
    pub fn verify_key(&self, table: &Arc<Table>, key: &Key) -> Result<()> {
        let (guard, reader) = (KeyGuard::new(table, key)?, self.reader());
        reader.require_sound(&table.partitions)?;
        let mut indexes = Vec::new();
        for (partition, contents) in reader.contents(table) {
            for source in contents.sources() {
                let files = &self.database().files;
                indexes.push((source, source.index(partition.fields(), &guard.columns, files)?));
            }
        }
        let mut cursors: Vec<_> = indexes.iter().map(|(_, index)| index.cursor()).collect();
        let mut next = BinaryHeap::new();
        for (place, cursor) in cursors.iter_mut().enumerate() {
            cursor.seek(&[])?;
            next.extend(cursor.current().map(|(key, row)| Reverse((key.to_vec(), row, place))));
        }
        let (mut last_key, mut repeats) = (Vec::new(), 0);
        while let Some(Reverse((mut key, position, place))) = next.pop() {
            let (source, cursor) = (indexes[place].0, &mut cursors[place]);
            if source.live(position).is_some() {
                repeats = if key == last_key { repeats + 1 } else { 0 };
                if repeats == 1 {
                    guard.admit_repeat(&reader, source.row_id(position))?;
                }
                std::mem::swap(&mut key, &mut last_key);
            }
            cursor.advance()?;
            if let Some((following, position)) = cursor.current() {
                following.clone_into(&mut key);
                next.push(Reverse((key, position, place)));
            }
        }
        Ok(())
    }
}
