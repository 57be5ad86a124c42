//! Upkeep that no statement waits for: refreshing statistics, folding the tracking rows of
//! materialized views, and freeing outdated results.
//!
//! One thread looks, every second, at each open database that has had a commit since its last look.

mod runner;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::executor::block_on;
use threescore_storage::{Connection, Oid};
use threescore_types::{Result, SqlState};

pub use self::runner::{Runner, sessionless_context};
use crate::server::Server;
use crate::{materialized, statistics};

const ROUND_INTERVAL: Duration = Duration::from_secs(1);
/// As deep as the plans that sessions bind. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 20;

/// Asks the thread to leave the database that it is working on. It comes back in its next round.
#[derive(Default, Clone)]
pub struct Recall(Arc<AtomicBool>);

impl Recall {
    pub fn request(&self) {
        self.0.store(true, Relaxed);
    }
}

pub struct Background {
    server: Arc<Server>,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

/// What the thread remembers of one database.
#[derive(Default)]
struct Visits {
    /// The count of commits at the last visit that left nothing to do.
    settled_at: Option<u64>,
    table_versions: HashMap<Oid, u64>,
    views: materialized::FoldHistory,
}

impl Background {
    pub fn start(server: &Arc<Server>) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let shared = Arc::clone(server);
        let work = move || {
            let mut databases = HashMap::new();
            while stopped.recv_timeout(ROUND_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if catch_unwind(AssertUnwindSafe(|| round(&shared, &mut databases))).is_err() {
                    tracing::error!("a round of background upkeep panicked");
                }
            }
        };
        let thread = thread::Builder::new().name("upkeep".into()).stack_size(STACK_BYTES);
        Ok(Self { server: Arc::clone(server), stop, thread: thread.spawn(work)? })
    }

    pub fn stop(self) {
        drop(self.stop);
        self.server.recall.request();
        if self.thread.join().is_err() {
            tracing::warn!("background upkeep had stopped on a panic");
        }
    }
}

fn round(server: &Server, databases: &mut HashMap<Oid, Visits>) {
    server.recall.0.store(false, Relaxed);
    server.result_cache.free_expired();
    let runner = Runner::unattended(server);
    for name in server.warehouse.open_databases() {
        // It may have been dropped since.
        let Ok(connection) = server.warehouse.connect(&name) else { continue };
        let visits = databases.entry(connection.database().id()).or_default();
        let commits = Some(connection.database().commits());
        if visits.settled_at == commits && !connection.database().has_partial_statistics() {
            continue;
        }
        // A failure is not retried before the next commit.
        let earlier = std::mem::replace(&mut visits.settled_at, commits);
        match block_on(visit(&runner, &connection, visits)) {
            Ok(true) => {}
            Ok(false) => visits.settled_at = None,
            Err(error) if error.state == SqlState::QueryCanceled => {
                visits.settled_at = earlier;
                return;
            }
            Err(error) => tracing::warn!(database = name, %error, "background upkeep failed"),
        }
    }
}

/// Says whether it left nothing to do.
async fn visit(runner: &Runner<'_>, connection: &Connection, visits: &mut Visits) -> Result<bool> {
    let database = connection.database().id();
    runner.server.result_cache.evict_outdated(database, &connection.begin().reader());
    statistics::refresh_outdated(runner, connection, &mut visits.table_versions).await?;
    visits.views.fold_grown(runner, connection).await
}
