//! The tuple mover: a background thread that keeps every table in good shape, unasked.
//!
//! It visits a table as soon as a deltastore is full, and again once the table has been quiet for a
//! while. It compresses deltastores, merges small runs, purges much-deleted ones, builds the indexes
//! that a run lacks, discards those that its table has lost, and copies replicated tables.
//!
//! A move is an ordinary transaction. It copies rows without a lock, and takes the table's writer
//! lock only for the swap; that lock stops neither readers nor plain inserts.

mod policy;
mod requests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use threescore_types::{Result, SqlError, SqlState, sql_error};
use tokio::runtime::Runtime;

pub(crate) use policy::Policy;
pub(crate) use requests::Requests;

use crate::FailPoint;
use crate::catalog::{Oid, PartitionId, Table};
use crate::database::{Connection, Version};
use crate::transaction::{Interrupt, LockMode, Rewrite, Transaction};

/// When a database's deltastores together pass this, the mover does not wait for quiet.
const DATABASE_DELTA_BYTES_MAX: usize = 256 << 20;
/// After waiting this long for one table, the mover turns to the others first.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

pub(crate) fn start(requests: Requests) -> Result<JoinHandle<()>> {
    let serve = move || {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_time().build() {
            Ok(runtime) => runtime,
            Err(error) => return tracing::error!("the tuple mover cannot start: {error}"),
        };
        let interrupt = || requests.check_running();
        while let Some((database, table, is_quiet)) = requests.pop() {
            let Some(database) = database.upgrade() else { continue };
            // As a connection, it keeps the database from being dropped under it.
            let connection = Connection::new(database.clone());
            let visit =
                Visit { runtime: &runtime, connection, table, is_quiet, interrupt: &interrupt };
            // A fault on one table must not end the upkeep of all.
            let outcome = catch_unwind(AssertUnwindSafe(|| visit.run()));
            match outcome.unwrap_or_else(|_| Err(SqlError::internal("it panicked"))) {
                Ok(()) => {}
                Err(error) if error.state == SqlState::AdminShutdown => return,
                Err(error) if will_pass(error.state) => database.request_visit(table, false),
                Err(error) => tracing::warn!("the tuple mover failed on table {table}: {error}"),
            }
        }
    };
    Ok(thread::Builder::new().name("mover".into()).spawn(serve)?)
}

fn will_pass(state: SqlState) -> bool {
    matches!(
        state,
        SqlState::LockNotAvailable | SqlState::SerializationFailure | SqlState::DiskFull
    )
}

/// Whether a partition cannot wait for its table to be quiet.
pub(crate) fn is_urgent(version: &Version, partition: PartitionId) -> bool {
    is_crowded(version) || version.partitions.get(&partition).is_some_and(|it| it.is_delta_closed())
}

fn is_crowded(version: &Version) -> bool {
    version.delta_bytes > DATABASE_DELTA_BYTES_MAX
}

struct Visit<'a> {
    runtime: &'a Runtime,
    connection: Connection,
    table: Oid,
    is_quiet: bool,
    interrupt: Interrupt<'a>,
}

impl Visit<'_> {
    fn run(&self) -> Result<()> {
        let database = self.connection.database();
        let Some(table) = database.latest().catalog.table(self.table).cloned() else {
            return Ok(());
        };
        self.connection.begin().reader().copy_replica(&table, self.interrupt)?;
        for (partition, stored) in table.partitions.iter().enumerate() {
            let version = database.latest();
            let Some(contents) = version.partitions.get(&stored.id) else { continue };
            let policy =
                Policy::background(self.is_quiet, is_crowded(&version), database.run_bytes_max);
            for (pieces, cause) in policy.plan(&[contents]) {
                let fields = stored.fields();
                self.move_rows(&Rewrite { pieces, fields, table: &table, partition, cause })?;
            }
        }
        if self.is_quiet { self.tend_indexes() } else { Ok(()) }
    }

    fn move_rows(&self, rewrite: &Rewrite) -> Result<()> {
        // No use copying while a long transaction holds the lock.
        drop(self.lock(LockMode::Write)?);
        let mut copies = Vec::new();
        self.connection.begin().copy(rewrite, self.interrupt, |copied| {
            copies.push(copied);
            Ok(())
        })?;
        FailPoint::MoverSwap.hit()?;
        let transaction = self.lock(LockMode::Write)?;
        for copied in copies {
            transaction.swap(rewrite.table, Some(rewrite.partition), rewrite.partition, copied)?;
        }
        transaction.commit()
    }

    fn tend_indexes(&self) -> Result<()> {
        let current = |transaction: &Transaction| -> Option<Arc<Table>> {
            transaction.catalog().table(self.table).cloned()
        };
        let transaction = self.connection.begin();
        let Some(table) = current(&transaction) else { return Ok(()) };
        transaction.build_indexes(&table, self.interrupt)?;
        if transaction.has_spare_indexes(&table, false) {
            // The lock waits out a CREATE INDEX, whose indexes look spare until it commits.
            // `Insert` would on a keyed table be held while `Write` is awaited, and could deadlock.
            let transaction = self.lock(LockMode::Write)?;
            if let Some(table) = current(&transaction) {
                transaction.has_spare_indexes(&table, true);
            }
        }
        Ok(())
    }

    fn lock(&self, mode: LockMode) -> Result<Transaction> {
        let transaction = self.connection.begin();
        let lock =
            async { tokio::time::timeout(LOCK_PATIENCE, transaction.lock(self.table, mode)).await };
        self.runtime
            .block_on(lock)
            .map_err(|_| sql_error!(LockNotAvailable, "the table is busy"))??;
        Ok(transaction)
    }
}
