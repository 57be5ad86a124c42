//! Statistics objects: what a scan or a sample found in some columns of a table.
//!
//! They are kept beside the catalog, not in it, so that a query can add one and a background
//! thread refresh it without changing the table or taking a lock. A statement that defines one
//! stages it in its transaction. An object ceases to exist when its table or a column does, or
//! when a column changes type. Objects are stored as JSON, so field names are frozen.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use imbl::OrdMap;
use parking_lot::RwLock;
use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlType, Value};

use crate::Database;
use crate::FailPoint;
use crate::catalog::{ColumnNumber, NumberedIndex, Oid, Table};
use crate::format::records::{self, Space};
use crate::store::Store;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Statistics {
    /// Orders a table's objects by their creation.
    pub id: Oid,
    pub table: Oid,
    pub name: String,
    pub origin: StatisticsOrigin,
    pub columns: Vec<(ColumnNumber, SqlType)>,
    /// The filter as it was written.
    pub filter: Option<String>,
    /// The rows described are those that meet all of these.
    pub conditions: Vec<ColumnCondition>,
    pub sampling: Sampling,
    pub findings: Findings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StatisticsOrigin {
    User,
    Automatic,
    /// Describes the key of the index that has its name.
    Index,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Sampling {
    /// A few rows of a few chunks, as a query is waiting.
    Quick,
    Percent(f64),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnCondition {
    pub column: ColumnNumber,
    pub ty: SqlType,
    pub test: ValueTest,
}

/// A test of a column's comparison key. Only `IsNull` lets NULL pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ValueTest {
    IsNull,
    Among(Vec<Value>),
    NotAmong(Vec<Value>),
    Above { bound: Value, inclusive: bool },
    Below { bound: Value, inclusive: bool },
}

/// Counts are scaled from the sample to the table.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    /// Microseconds since 1970.
    pub updated: i64,
    pub rows: f64,
    pub rows_sampled: u64,
    /// The table's, filter aside.
    pub table_rows: u64,
    /// See [`Database::row_mark`].
    pub row_mark: u64,
    /// Whether the sample left out whole chunks.
    pub is_partial: bool,
    /// For the first column, the first two, and so on.
    pub prefixes: Vec<Prefix>,
    /// Of the first column, as the steps are.
    pub nulls: f64,
    pub steps: Vec<HistogramStep>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prefix {
    pub distinct: f64,
    pub average_bytes: f64,
}

/// The rows on a bound, and those strictly between the bound before and this one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HistogramStep {
    pub bound: Value,
    pub equal_rows: f64,
    pub range_rows: f64,
    pub range_distinct: f64,
}

impl Statistics {
    /// Whether the table still has what the object describes.
    pub fn fits(&self, table: &Table) -> bool {
        let tested = self.conditions.iter().map(|it| (it.column, &it.ty));
        let mut columns = self.columns.iter().map(|(id, ty)| (*id, ty)).chain(tested);
        let described = || self.columns.iter().map(|(id, _)| *id);
        let is_its_index = |index: &NumberedIndex| {
            index.name.as_ref() == Some(&self.name)
                && index.described_columns().into_iter().eq(described())
        };
        columns.all(|(id, ty)| table.column(id).is_some_and(|column| column.ty == *ty))
            && (self.origin != StatisticsOrigin::Index
                || table.numbered_indexes().iter().any(is_its_index))
    }
}

impl NumberedIndex {
    /// What its statistics describe: its columns, up to the first that is an expression.
    pub fn described_columns(&self) -> Vec<ColumnNumber> {
        self.columns.iter().map(|(column, _)| *column).take_while(|column| *column != 0).collect()
    }
}

/// By table and name. `None` drops the object.
pub(crate) type StatisticsChanges = OrdMap<(Oid, String), Option<Arc<Statistics>>>;

type ByName = BTreeMap<String, Arc<Statistics>>;

pub(crate) struct StatisticsObjects(RwLock<HashMap<Oid, ByName>>);

impl StatisticsObjects {
    pub fn load(store: &Store) -> Result<Self> {
        let mut tables: HashMap<Oid, ByName> = HashMap::new();
        let read = store.scan(&Space::Statistics.prefix(), |_, record| {
            let object: Arc<Statistics> = records::from_json(record, "statistics object")?;
            tables.entry(object.table).or_default().insert(object.name.clone(), object);
            Ok(())
        });
        // They only steer plans, so no table need be unreadable for their sake.
        crate::recovery::unless_damaged(read)?;
        Ok(Self(RwLock::new(tables)))
    }

    /// A table's objects as a transaction with these changes sees them, oldest first.
    pub fn of(&self, table: &Table, changes: &StatisticsChanges) -> Vec<Arc<Statistics>> {
        let staged = changes.range((table.id, String::new())..(table.id + 1, String::new()));
        let mut objects: Vec<_> =
            self.0.read().get(&table.id).into_iter().flat_map(ByName::values).cloned().collect();
        for ((_, name), change) in staged {
            objects.retain(|object| object.name != *name);
            objects.extend(change.clone());
        }
        objects.retain(|object| object.fits(table));
        objects.sort_by_key(|object| object.id);
        objects
    }

    /// After the commit whose batch has them. They are written once more, behind whatever a
    /// background refresh has written meanwhile.
    pub fn apply(&self, store: &Store, changes: &StatisticsChanges) -> Result<()> {
        changes.iter().try_for_each(|((table, name), change)| {
            self.change(store, *table, name, change.clone(), |_| true)
        })
    }

    /// Changes an object if its present state is the one expected. Neither waits for the disk nor
    /// fails with it, as a query that adds one must work on a full disk.
    fn change(
        &self,
        store: &Store,
        table: Oid,
        name: &str,
        new: Option<Arc<Statistics>>,
        is_expected: impl FnOnce(Option<&Arc<Statistics>>) -> bool,
    ) -> Result<()> {
        let mut batch = WriteBatch::default();
        record_statistics(table, name, new.as_deref(), &mut batch)?;
        let mut tables = self.0.write();
        if !is_expected(tables.get(&table).and_then(|objects| objects.get(name))) {
            return Ok(());
        }
        FailPoint::StatisticsWrite.pass();
        drop(store.write(batch));
        let objects = tables.entry(table).or_default();
        match new {
            Some(object) => objects.insert(name.to_owned(), object),
            None => objects.remove(name),
        };
        if objects.is_empty() {
            tables.remove(&table);
        }
        Ok(())
    }
}

pub(crate) fn record_statistics(
    table: Oid,
    name: &str,
    object: Option<&Statistics>,
    batch: &mut WriteBatch,
) -> Result<()> {
    let key = [&Space::Statistics.key(table), name.as_bytes()].concat();
    match object {
        Some(object) => batch.put(key, records::to_json(object)?),
        None => batch.delete(key),
    }
    Ok(())
}

impl Database {
    /// Rows that are written from now on can be told from older ones by this.
    pub fn row_mark(&self) -> u64 {
        self.files.next_id()
    }

    /// Also those that have ceased to exist but are not yet removed.
    pub fn all_statistics(&self) -> Vec<Arc<Statistics>> {
        self.statistics_objects.0.read().values().flat_map(ByName::values).cloned().collect()
    }

    pub fn has_partial_statistics(&self) -> bool {
        self.statistics_objects
            .0
            .read()
            .values()
            .flat_map(ByName::values)
            .any(|it| it.findings.is_partial)
    }

    /// Outside any transaction. A crash may lose it.
    pub fn publish_statistics(&self, object: Arc<Statistics>) -> Result<()> {
        self.statistics_objects.change(
            &self.store,
            object.table,
            &object.name,
            Some(object.clone()),
            |_| true,
        )
    }

    /// As `publish_statistics`, unless `old` has been changed or dropped meanwhile.
    pub fn replace_statistics(&self, old: &Arc<Statistics>, new: Option<Statistics>) -> Result<()> {
        let is_old = |now: Option<&Arc<Statistics>>| now.is_some_and(|now| Arc::ptr_eq(now, old));
        self.statistics_objects.change(&self.store, old.table, &old.name, new.map(Arc::new), is_old)
    }
}
