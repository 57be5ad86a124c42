//! Locks on relations, held until a transaction ends. Readers take none.
//!
//! Requests are served by importance and then in order, so that a stream of inserts cannot starve
//! DDL. Whoever starts to wait looks for a cycle of waits that leads back to it. If the order of a
//! queue closes the cycle, the order gives way; if only held locks do, it is a deadlock, and that
//! request fails.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use threescore_types::{Result, datetime, sql_error};
use tokio::sync::Notify;

use crate::catalog::Oid;
use crate::workload::Importance;

pub(crate) type TransactionId = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockMode {
    /// INSERT and COPY. Becomes `Write` by itself on a table with an enforced key.
    Insert,
    /// UPDATE, DELETE and MERGE: one at a time, beside inserts.
    Write,
    /// DDL and TRUNCATE.
    Exclusive,
}

impl LockMode {
    fn conflicts_with(self, other: Self) -> bool {
        self.max(other) == Self::Exclusive || self.min(other) == Self::Write
    }
}

/// On whose behalf a lock is asked for. The server's own work has session 0.
#[derive(Debug, Clone, Copy, Default)]
pub struct Asker {
    pub session: u64,
    pub request: u64,
    pub importance: Importance,
}

/// Times are microseconds since 1970.
#[derive(Debug, Clone, Copy)]
pub struct LockListing {
    pub relation: Oid,
    pub mode: LockMode,
    pub asker: Asker,
    pub asked: i64,
    pub acquired: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Locks(Mutex<LockTable>);

#[derive(Default)]
struct LockTable {
    locks: HashMap<Oid, Lock>,
    waiting_for: HashMap<TransactionId, Oid>,
}

#[derive(Default)]
struct Lock {
    holders: Vec<Request>,
    queue: Vec<Request>,
}

struct Request {
    transaction: TransactionId,
    mode: LockMode,
    asker: Asker,
    asked: i64,
    acquired: Option<i64>,
    /// Waits only for holders, not for its turn.
    may_overtake: bool,
    granted: Arc<Notify>,
}

/// Withdraws a request whose future is dropped, even if it has just been granted.
struct Waiting<'a> {
    locks: &'a Locks,
    transaction: TransactionId,
    relation: Oid,
    mode: LockMode,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.locks.release(self.transaction, &[(self.relation, self.mode)]);
    }
}

impl Locks {
    /// The transaction must not already hold the lock in this mode.
    pub async fn acquire(
        &self,
        transaction: TransactionId,
        relation: Oid,
        mode: LockMode,
        asker: Asker,
    ) -> Result<()> {
        let granted = Arc::new(Notify::new());
        let waiting = Waiting { locks: self, transaction, relation, mode };
        let request = Request {
            transaction,
            mode,
            asker,
            asked: datetime::now(),
            acquired: None,
            may_overtake: false,
            granted: granted.clone(),
        };
        let must_wait = self.0.lock().request(relation, request)?;
        if must_wait {
            granted.notified().await;
        }
        std::mem::forget(waiting);
        Ok(())
    }

    pub fn list(&self) -> Vec<LockListing> {
        let table = self.0.lock();
        let listed = table.locks.iter().flat_map(|(&relation, lock)| {
            let listing = move |&Request { mode, asker, asked, acquired, .. }: &Request| {
                LockListing { relation, mode, asker, asked, acquired }
            };
            lock.holders.iter().chain(&lock.queue).map(listing)
        });
        listed.collect()
    }

    /// Gives up these locks, whether held or asked for.
    pub fn release(&self, transaction: TransactionId, locks: &[(Oid, LockMode)]) {
        if locks.is_empty() {
            return;
        }
        let mut table = self.0.lock();
        table.waiting_for.remove(&transaction);
        for &(relation, mode) in locks {
            if let Some(lock) = table.locks.get_mut(&relation) {
                lock.holders.retain(|it| (it.transaction, it.mode) != (transaction, mode));
                lock.queue.retain(|request| request.transaction != transaction);
                table.grant(relation);
            }
        }
    }
}

impl Lock {
    /// The transactions that the request at this place in the queue waits for.
    fn blockers(&self, place: usize, in_turn: bool) -> impl Iterator<Item = TransactionId> {
        let request = &self.queue[place];
        let ahead = if in_turn && !request.may_overtake { &self.queue[..place] } else { &[] };
        (self.holders.iter().chain(ahead).map(|other| (other.transaction, other.mode)))
            .filter(|(other, mode)| {
                *other != request.transaction && mode.conflicts_with(request.mode)
            })
            .map(|(other, _)| other)
    }
}

impl LockTable {
    /// Queues the request, and says whether it has to wait.
    fn request(&mut self, relation: Oid, request: Request) -> Result<bool> {
        let transaction = request.transaction;
        let (queue, importance) =
            (&mut self.locks.entry(relation).or_default().queue, request.asker.importance);
        queue.insert(queue.partition_point(|it| it.asker.importance >= importance), request);
        self.waiting_for.insert(transaction, relation);
        self.grant(relation);
        if !self.waiting_for.contains_key(&transaction) {
            return Ok(false);
        }
        if self.awaited_by(transaction, false).contains(&transaction) {
            return Err(sql_error!(DeadlockDetected, "deadlock detected")
                .detail(format!(
                    "The lock on relation {relation} is held by a transaction that waits, \
                     directly or through others, for this one."
                ))
                .hint("Retry the transaction. Changing tables in one order avoids deadlocks."));
        }
        let awaited = self.awaited_by(transaction, true);
        if awaited.contains(&transaction) {
            let relations = awaited.iter().filter_map(|waiter| self.waiting_for.get(waiter));
            for relation in relations.copied().collect::<HashSet<_>>() {
                for request in
                    self.locks.get_mut(&relation).into_iter().flat_map(|it| &mut it.queue)
                {
                    request.may_overtake |= awaited.contains(&request.transaction);
                }
                self.grant(relation);
            }
        }
        Ok(true)
    }

    /// Everyone whom this transaction waits for, directly or not.
    fn awaited_by(&self, transaction: TransactionId, in_turn: bool) -> HashSet<TransactionId> {
        let mut awaited = HashSet::new();
        let mut unvisited = vec![transaction];
        while let Some(waiter) = unvisited.pop() {
            if let Some(lock) = self.waiting_for.get(&waiter).and_then(|id| self.locks.get(id))
                && let Some(place) = lock.queue.iter().position(|it| it.transaction == waiter)
            {
                unvisited.extend(lock.blockers(place, in_turn).filter(|it| awaited.insert(*it)));
            }
        }
        awaited
    }

    /// Grants every request that nothing blocks.
    fn grant(&mut self, relation: Oid) {
        let Some(lock) = self.locks.get_mut(&relation) else { return };
        let mut place = 0;
        while place < lock.queue.len() {
            if lock.blockers(place, true).next().is_some() {
                place += 1;
                continue;
            }
            let request = lock.queue.remove(place);
            self.waiting_for.remove(&request.transaction);
            request.granted.notify_one();
            lock.holders.push(Request { acquired: Some(datetime::now()), ..request });
        }
        if lock.holders.is_empty() && lock.queue.is_empty() {
            self.locks.remove(&relation);
        }
    }
}
