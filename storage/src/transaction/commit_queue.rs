//! Group commit: the commits that have had their turn, and wait for the disk.
//!
//! Whoever finds nobody writing takes all that wait, writes them as one batch with one sync, and
//! publishes the last one's version. If that fails, they all fail, and so do those that have built on
//! them meanwhile; the next commit builds on the published version again.

use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex};
use rocksdb::WriteBatch;
use threescore_types::Result;

use crate::FailPoint;
use crate::database::{Database, Version};

/// RocksDB's batch is a sequence number of 8 bytes, a count of 4, and its entries.
const COUNT_AT: usize = 8;
const ENTRIES_AT: usize = 12;

#[derive(Default)]
pub(crate) struct CommitQueue {
    state: Mutex<State>,
    settled: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<Waiting>,
    writing: Option<Arc<Version>>,
}

struct Waiting {
    batch: WriteBatch,
    durable: bool,
    version: Arc<Version>,
    outcome: Ticket,
}

pub(super) type Ticket = Arc<OnceLock<Result<()>>>;

impl CommitQueue {
    /// Only while holding `Database::logged`, so that the order is the versions'.
    pub(super) fn join(&self, batch: WriteBatch, durable: bool, version: &Arc<Version>) -> Ticket {
        let (outcome, version) = (Ticket::default(), version.clone());
        self.state.lock().waiting.push(Waiting {
            batch,
            durable,
            version,
            outcome: outcome.clone(),
        });
        outcome
    }

    /// The version that is being written. The store holds either that or the published one.
    pub(crate) fn in_flight(&self) -> Option<Arc<Version>> {
        self.state.lock().writing.clone()
    }

    /// Runs `work` while no commit is written, on the version that the store then holds.
    pub(crate) fn between_groups<T>(
        &self,
        database: &Database,
        work: impl FnOnce(Arc<Version>) -> T,
    ) -> T {
        let mut state = self.state.lock();
        self.settled.wait_while(&mut state, |state| state.writing.is_some());
        let version = database.latest();
        state.writing = Some(version.clone());
        drop(state);
        let outcome = work(version.clone());
        self.state.lock().writing = None;
        self.settled.notify_all();
        outcome
    }

    /// Returns once the commit is published, or has failed and left no trace.
    pub(super) fn wait(&self, database: &Database, ticket: &Ticket) -> Result<()> {
        let mut state = self.state.lock();
        while state.writing.is_some() && ticket.get().is_none() {
            self.settled.wait(&mut state);
        }
        if let Some(outcome) = ticket.get() {
            return outcome.clone();
        }
        let mut group = std::mem::take(&mut state.waiting);
        state.writing = group.last().map(|it| it.version.clone());
        drop(state);

        let batch = merge(&mut group);
        let outcome = match group.iter().any(|it| it.durable) {
            true => database.store.write_durably(batch),
            false => database.store.write(batch),
        };
        // Freeing it may take a while, and the next group need not wait for that.
        let _previous = database.latest();
        if let (Ok(()), Some(last)) = (&outcome, group.last()) {
            FailPoint::CommitPublish.pass();
            database.publish(&last.version);
        } else {
            let mut logged = database.logged.lock();
            group.append(&mut self.state.lock().waiting);
            *logged = database.latest();
        }
        let mut state = self.state.lock();
        group.iter().for_each(|it| drop(it.outcome.set(outcome.clone())));
        state.writing = None;
        drop(state);
        self.settled.notify_all();
        outcome
    }
}

fn merge(group: &mut [Waiting]) -> WriteBatch {
    if let [only] = group {
        return std::mem::take(&mut only.batch);
    }
    let count: usize = group.iter().map(|it| it.batch.len()).sum();
    let mut bytes = [&[0; COUNT_AT][..], &(count as u32).to_le_bytes()].concat();
    for waiting in group {
        bytes.extend_from_slice(&std::mem::take(&mut waiting.batch).data()[ENTRIES_AT..]);
    }
    WriteBatch::from_data(&bytes)
}
