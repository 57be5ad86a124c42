//! The tuple mover: a background thread that compresses a deltastore once it has grown large.
//!
//! A move is an ordinary transaction that deletes the rows and loads them again, so no snapshot
//! sees them twice or misses them. It holds the table's writer lock, which stops neither readers nor
//! plain inserts. It also sweeps key indexes in which most entries are of deleted rows.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use threescore_types::Result;
use tokio::runtime::Runtime;

use crate::catalog::{Oid, PartitionId, Table};
use crate::database::{Connection, Database, Version};
use crate::rows::{Chunk, Contents, DELTA_ROWS_MAX};
use crate::transaction::{LockMode, Transaction};

const DELTA_BYTES_MAX: usize = 16 << 20;
/// When a database's deltastores together pass this, even small ones are compressed.
const DATABASE_DELTA_BYTES_MAX: usize = 256 << 20;
const SMALL_DELTA_BYTES: usize = 64 << 10;
const STALE_KEYS_MIN: u64 = 65_536;
/// After waiting this long for one table, the mover turns to the others first.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// The tables that wait for the mover.
#[derive(Clone, Default)]
pub(crate) struct Requests(Arc<(Mutex<Queue>, Condvar)>);

#[derive(Default)]
struct Queue {
    tables: VecDeque<(Weak<Database>, Oid)>,
    stopped: bool,
}

impl Requests {
    pub fn push(&self, database: &Arc<Database>, table: Oid) {
        let database = Arc::downgrade(database);
        let tables = &mut self.0.0.lock().tables;
        if !tables.iter().any(|queued| queued.1 == table && queued.0.ptr_eq(&database)) {
            tables.push_back((database, table));
            self.0.1.notify_one();
        }
    }

    pub fn stop(&self) {
        self.0.0.lock().stopped = true;
        self.0.1.notify_one();
    }

    fn pop(&self) -> Option<(Weak<Database>, Oid)> {
        let mut queue = self.0.0.lock();
        self.0.1.wait_while(&mut queue, |queue| queue.tables.is_empty() && !queue.stopped);
        queue.tables.pop_front().filter(|_| !queue.stopped)
    }
}

pub(crate) fn start(requests: Requests) -> Result<JoinHandle<()>> {
    let serve = move || {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_time().build() {
            Ok(runtime) => runtime,
            Err(error) => return tracing::error!("the tuple mover cannot start: {error}"),
        };
        while let Some((database, table)) = requests.pop() {
            if let Some(database) = database.upgrade()
                && let Err(error) = visit(&runtime, database, table)
            {
                tracing::warn!("the tuple mover failed on table {table}: {error}");
            }
        }
    };
    Ok(thread::Builder::new().name("mover".into()).spawn(serve)?)
}

pub(crate) fn has_work(version: &Version, partition: PartitionId) -> bool {
    let contents = version.contents(partition);
    needs_compression(version, &contents) || contents.needs_key_sweep()
}

fn needs_compression(version: &Version, contents: &Contents) -> bool {
    let rows: usize = contents.deltas().map(|(_, piece)| piece.live_rows()).sum();
    let crowded = version.delta_bytes > DATABASE_DELTA_BYTES_MAX;
    let bytes_max = if crowded { SMALL_DELTA_BYTES } else { DELTA_BYTES_MAX };
    rows >= DELTA_ROWS_MAX || contents.delta_bytes() >= bytes_max
}

impl Contents {
    /// A sweep reads the whole index, so it waits until it would remove half of it.
    pub(crate) fn needs_key_sweep(&self) -> bool {
        self.stale_keys >= STALE_KEYS_MIN.max(self.rows)
    }
}

fn visit(runtime: &Runtime, database: Arc<Database>, id: Oid) -> Result<()> {
    // As a connection, it keeps the database from being dropped under it.
    let connection = Connection::new(database.clone());
    let transaction = connection.begin();
    let lock =
        async { tokio::time::timeout(LOCK_PATIENCE, transaction.lock(id, LockMode::Write)).await };
    let Ok(locked) = runtime.block_on(lock) else {
        database.request_move(id);
        return Ok(());
    };
    locked?;
    let version = database.latest();
    let Some(table) = version.catalog.table(id) else { return Ok(()) };
    transaction.start_statement();
    let contents = version.contents(table.partition().id);
    if contents.needs_key_sweep() {
        transaction.sweep_keys(table)?;
    }
    if needs_compression(&version, &contents) {
        compress(&transaction, table, &contents)?;
    }
    transaction.commit_move()
}

fn compress(transaction: &Transaction, table: &Arc<Table>, contents: &Contents) -> Result<()> {
    let fields = table.partition().fields.clone().into();
    let mut writer = transaction.writer(table)?;
    for (block, piece) in contents.deltas() {
        let chunk = Chunk::new(piece, &fields);
        let live = chunk.live_positions();
        let ids: Vec<_> = live.values().iter().map(|&row| block.ids[row as usize]).collect();
        transaction.delete(table, &ids)?;
        let columns = (0..table.columns.len()).map(|column| chunk.take(column, &live));
        writer.write_columns(&columns.collect::<Result<Vec<_>>>()?, ids.len())?;
    }
    writer.finish_compressed()
}
