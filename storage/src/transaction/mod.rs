//! Transactions: a snapshot, private changes, and locks.
//!
//! Nothing that a transaction does is shared before it commits, so there is nothing to undo: a
//! rollback forgets the changes, and their files go with the last reference.

mod clone;
mod commit;
mod commit_queue;
mod conflicts;
mod definitions;
mod history;
mod keys;
mod locks;
mod lookup;
mod partitions;
mod reader;
mod replicas;
mod rewrite;
mod staging;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use parking_lot::Mutex;
use threescore_types::{Result, SqlError, bail, sql_error};

pub(crate) use commit_queue::CommitQueue;
pub use history::{ChangedRows, RowChanges};
pub use keys::KeyHolder;
pub use locks::{Asker, LockListing, LockMode};
pub(crate) use locks::{Locks, TransactionId};
pub(crate) use reader::MergedStatistics;
pub use reader::Reader;
pub(crate) use replicas::Replicas;
pub use rewrite::Interrupt;
pub(crate) use rewrite::Rewrite;
use staging::{Homes, Staging};
pub use writer::Writer;

use crate::catalog::{Catalog, Object, Oid, Table};
use crate::database::{Database, Version};
use crate::statistics_objects::Statistics;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Isolation {
    /// Each statement has its own snapshot.
    #[default]
    ReadCommitted,
    /// One snapshot, and no changes to a table that has changed since.
    RepeatableRead,
    /// One snapshot, and no changes.
    Serializable,
}

/// A handle: clones are the same transaction. Dropping the last one rolls back.
#[derive(Clone)]
pub struct Transaction(Arc<Shared>);

struct Shared {
    id: TransactionId,
    database: Arc<Database>,
    /// The OID that the connection's temporary schema has, or had before a rollback; or 0.
    temporary_schema: Arc<AtomicU32>,
    state: Mutex<State>,
}

struct State {
    isolation: Isolation,
    has_snapshot: bool,
    staging: Staging,
    homes: Homes,
    /// In the order of taking.
    locks: Vec<(Oid, LockMode)>,
    asker: Asker,
    load_bytes_max: usize,
}

/// A point to which a transaction can return, any number of times. To release it, drop it.
pub struct Savepoint {
    staging: Staging,
    locks: usize,
}

impl Transaction {
    pub(crate) fn begin(database: Arc<Database>, temporary_schema: Arc<AtomicU32>) -> Self {
        let state = State {
            isolation: Isolation::default(),
            has_snapshot: false,
            staging: Staging::new(database.latest()),
            homes: Homes::default(),
            locks: Vec::new(),
            asker: Asker::default(),
            load_bytes_max: usize::MAX,
        };
        let id = database.new_transaction_id();
        Self(Arc::new(Shared { id, database, temporary_schema, state: Mutex::new(state) }))
    }

    pub fn database(&self) -> &Arc<Database> {
        &self.0.database
    }

    pub fn isolation(&self) -> Isolation {
        self.0.state.lock().isolation
    }

    pub fn set_isolation(&self, isolation: Isolation) -> Result<()> {
        let mut state = self.0.state.lock();
        if state.has_snapshot && state.isolation != isolation {
            bail!(
                ActiveSqlTransaction,
                "SET TRANSACTION ISOLATION LEVEL must be called before any query"
            );
        }
        state.isolation = isolation;
        Ok(())
    }

    /// Takes the statement's snapshot; above READ COMMITTED, only the first time.
    pub fn start_statement(&self) {
        let mut state = self.0.state.lock();
        state.refresh(self.database().latest());
        state.has_snapshot = true;
        state.homes = Homes::default();
    }

    /// Says who asks for the locks from now on.
    pub fn identify(&self, asker: Asker) {
        self.0.state.lock().asker = asker;
    }

    /// Has the writers that are opened from now on keep to about this much memory.
    pub fn limit_loads(&self, bytes: usize) {
        self.0.state.lock().load_bytes_max = bytes;
    }

    /// Waits for the lock, then takes a new snapshot: resolve the name and bind again afterwards.
    /// Any relation's OID may be locked.
    pub async fn lock(&self, relation: Oid, mode: LockMode) -> Result<()> {
        self.acquire(relation, mode).await?;
        // A damaged table can still be truncated or dropped.
        if mode != LockMode::Exclusive {
            let state = self.0.state.lock();
            let table = state.staging.catalog.table(relation);
            table.map_or(Ok(()), |table| state.staging.base.require_sound(&table.partitions))?;
        }
        // No key can be added now, but one may have been while this waited.
        let keyed = |table: &Arc<Table>| table.enforced_keys().next().is_some();
        if mode == LockMode::Insert && self.catalog().table(relation).is_some_and(keyed) {
            self.acquire(relation, LockMode::Write).await?;
        }
        Ok(())
    }

    async fn acquire(&self, relation: Oid, mode: LockMode) -> Result<()> {
        if self.0.state.lock().holds(relation, mode) {
            return Ok(());
        }
        let asker = self.0.state.lock().asker;
        self.database().locks.acquire(self.0.id, relation, mode, asker).await?;
        let mut state = self.0.state.lock();
        state.locks.push((relation, mode));
        let latest = self.database().latest();
        state.refresh(latest.clone());
        state.require_unchanged(relation, mode, &latest)
    }

    /// Fails if the isolation level lets only temporary objects change.
    pub fn require_writable(&self) -> Result<()> {
        self.0.state.lock().require_writable(false)
    }

    pub fn catalog(&self) -> Catalog {
        self.0.state.lock().staging.catalog.clone()
    }

    pub fn reader(&self) -> Reader {
        let staging = Arc::new(self.0.state.lock().staging.clone());
        Reader { staging, database: self.database().clone() }
    }

    /// Says of each row whether this call deleted it: false when it was already gone.
    pub fn delete(&self, table: &Table, row_ids: &[i64]) -> Result<Vec<bool>> {
        let mut state = self.0.state.lock();
        state.require_lock(table, LockMode::Write)?;
        let State { staging, homes, .. } = &mut *state;
        Ok(staging.delete(table, row_ids, homes))
    }

    /// A table's statistics objects, oldest first.
    pub fn statistics(&self, table: &Table) -> Vec<Arc<Statistics>> {
        self.database().statistics_objects.of(table, &self.0.state.lock().staging.statistics)
    }

    /// Creates or replaces, by table and name.
    pub fn put_statistics(&self, object: Arc<Statistics>) {
        let key = (object.table, object.name.clone());
        self.0.state.lock().staging.statistics.insert(key, Some(object));
    }

    pub fn drop_statistics(&self, table: Oid, name: &str) {
        self.0.state.lock().staging.statistics.insert((table, name.to_owned()), None);
    }

    pub fn savepoint(&self) -> Savepoint {
        let state = self.0.state.lock();
        Savepoint { staging: state.staging.clone(), locks: state.locks.len() }
    }

    /// Also releases the locks taken since.
    pub fn rollback_to(&self, savepoint: &Savepoint) {
        let mut state = self.0.state.lock();
        let base = state.staging.base.clone();
        state.staging = savepoint.staging.clone();
        state.staging.rebase(base);
        let kept = savepoint.locks.min(state.locks.len());
        self.database().locks.release(self.0.id, &state.locks.split_off(kept));
    }

    /// Whether `commit` has anything to write, and so may block.
    pub fn has_changes(&self) -> bool {
        !self.0.state.lock().staging.is_empty()
    }

    /// Ends the transaction, whether it succeeds or not.
    pub fn commit(&self) -> Result<()> {
        let mut state = self.0.state.lock();
        let result = match state.staging.is_empty() {
            true => Ok(()),
            false => commit::commit(self.database(), &state.staging),
        };
        let Database { statistics_objects, store, .. } = &**self.database();
        if result.is_ok()
            && let Err(error) = statistics_objects.apply(store, &state.staging.statistics)
        {
            tracing::warn!("a transaction has committed without its statistics: {error}");
        }
        self.0.end(&mut state);
        result
    }

    pub fn rollback(&self) {
        self.0.end(&mut self.0.state.lock());
    }
}

impl Shared {
    fn end(&self, state: &mut State) {
        let latest = self.database.latest();
        // What it built for a definition that is not committed is for the mover to discard.
        for (id, change) in &state.staging.objects {
            if matches!(change.before, Some(Object::Table(_))) {
                self.database.request_visit(*id, false);
            }
        }
        self.database.locks.release(self.id, &std::mem::take(&mut state.locks));
        state.staging = Staging::new(latest);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.end(&mut self.state.lock());
    }
}

impl State {
    fn refresh(&mut self, latest: Arc<Version>) {
        if !self.has_snapshot || self.isolation == Isolation::ReadCommitted {
            self.staging.rebase(latest);
        }
    }

    fn holds(&self, relation: Oid, mode: LockMode) -> bool {
        self.locks.iter().rev().any(|held| held.0 == relation && held.1 >= mode)
    }

    /// The check that lets an old snapshot write. Inserts do not depend on the rows that are there.
    fn require_unchanged(&mut self, relation: Oid, mode: LockMode, latest: &Version) -> Result<()> {
        let base = self.staging.base.clone();
        if base.number == latest.number {
            return Ok(());
        }
        if base.catalog.object(relation) != latest.catalog.object(relation) {
            return Err(concurrent_update());
        }
        // A writer must know every view that it has to keep current.
        let [known, actual] = [&base.catalog, &latest.catalog]
            .map(|catalog| catalog.maintained_views().filter(move |view| view.reads(relation)));
        if !known.eq(actual) {
            return Err(concurrent_update());
        }
        let Some(table) = base.catalog.table(relation).filter(|_| mode > LockMode::Insert) else {
            return Ok(());
        };
        if base.data_version(relation) != latest.data_version(relation) {
            return Err(concurrent_update());
        }
        // The tuple mover may have given the same rows new ids, and those are the ones to delete.
        let mut base = Version::clone(&base);
        base.partitions.extend(table.partitions.iter().map(|it| (it.id, latest.contents(it.id))));
        self.staging.rebase(Arc::new(base));
        Ok(())
    }

    fn require_writable(&self, temporary: bool) -> Result<()> {
        if self.isolation == Isolation::Serializable && !temporary {
            return Err(SqlError::unsupported("writing in a SERIALIZABLE transaction")
                .hint("Use REPEATABLE READ or READ COMMITTED."));
        }
        Ok(())
    }

    /// A table that this transaction made needs no lock.
    fn require_lock(&self, table: &Table, mode: LockMode) -> Result<()> {
        let catalog = &self.staging.catalog;
        let temporary = catalog.schema(table.schema).is_some_and(|schema| schema.temporary);
        self.require_writable(temporary)?;
        let is_current =
            |it: &Arc<Table>| std::ptr::eq(&**it, table) || it.partitions == table.partitions;
        if !catalog.table(table.id).is_some_and(is_current) {
            return Err(concurrent_update());
        }
        let new = self.staging.objects.get(&table.id).is_some_and(|it| it.before.is_none());
        if !(new || self.holds(table.id, mode)) {
            let name = &table.name;
            return Err(SqlError::internal(format_args!("table \"{name}\" lacks a {mode:?} lock")));
        }
        Ok(())
    }
}

fn concurrent_update() -> SqlError {
    sql_error!(SerializationFailure, "could not serialize access due to concurrent update")
        .hint("The transaction might succeed if retried.")
}
