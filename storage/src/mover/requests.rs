//! The tables that wait for the tuple mover, and until when.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use threescore_types::{Result, bail};

use crate::catalog::Oid;
use crate::database::Database;

/// A table that is never quiet is treated as if it were after this many quiet times.
const POSTPONEMENTS_MAX: u32 = 6;

#[derive(Clone)]
pub(crate) struct Requests {
    shared: Arc<(Mutex<Queue>, Condvar)>,
    quiet_time: Duration,
}

#[derive(Default)]
struct Queue {
    /// By database and table.
    tables: HashMap<(Oid, Oid), Request>,
    stopped: bool,
}

struct Request {
    database: Weak<Database>,
    first: Instant,
    quiet_at: Instant,
    urgent_since: Option<Instant>,
}

impl Requests {
    pub fn new(quiet_time: Duration) -> Self {
        Self { shared: Arc::default(), quiet_time }
    }

    pub fn push(&self, database: &Arc<Database>, table: Oid, is_urgent: bool) {
        let (now, mut queue) = (Instant::now(), self.shared.0.lock());
        let was_empty = queue.tables.is_empty();
        let request = queue.tables.entry((database.id(), table)).or_insert_with(|| Request {
            database: Arc::downgrade(database),
            first: now,
            quiet_at: now,
            urgent_since: None,
        });
        request.quiet_at =
            (now + self.quiet_time).min(request.first + self.quiet_time * POSTPONEMENTS_MAX);
        request.urgent_since = request.urgent_since.or(is_urgent.then_some(now));
        // Otherwise the mover already wakes sooner.
        if was_empty || is_urgent {
            self.shared.1.notify_one();
        }
    }

    pub fn stop(&self) {
        self.shared.0.lock().stopped = true;
        self.shared.1.notify_one();
    }

    pub(super) fn check_running(&self) -> Result<()> {
        if self.shared.0.lock().stopped {
            bail!(AdminShutdown, "the server is stopping");
        }
        Ok(())
    }

    /// Waits for the next table that is due, and says whether it is quiet.
    pub(super) fn pop(&self) -> Option<(Weak<Database>, Oid, bool)> {
        let due = |it: &Request| it.urgent_since.map_or(it.quiet_at, |at| at.min(it.quiet_at));
        let mut queue = self.shared.0.lock();
        while !queue.stopped {
            let now = Instant::now();
            match queue.tables.iter_mut().min_by_key(|(_, request)| due(request)) {
                None => self.shared.1.wait(&mut queue),
                Some((_, request)) if due(request) > now => {
                    let due = due(request);
                    self.shared.1.wait_until(&mut queue, due);
                }
                Some((&key, request)) => {
                    let (database, is_quiet) = (request.database.clone(), request.quiet_at <= now);
                    request.urgent_since = None;
                    if is_quiet {
                        queue.tables.remove(&key);
                    }
                    return Some((database, key.1, is_quiet));
                }
            }
        }
        None
    }
}
