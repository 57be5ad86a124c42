//! The policies of all databases, and the one queue in which their requests wait.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use threescore_config::Workload;
use threescore_resources::Account;
use threescore_resources::budget::Budget;
use threescore_resources::cpu::Share;
use threescore_storage::{Oid, Warehouse, WorkloadSettings};
use threescore_types::{Result, SqlError, datetime, sql_error};
use tokio::sync::Notify;

use super::WHOLE;
use super::policy::{Group, Policy};
use super::queue::{Claim, Grant, GroupKey, Usage};

/// In one database.
const QUEUED_MAX: usize = 1000;
/// The weight on the cores of the statements that are exempt, and of the server's own queries.
const EXEMPT_WEIGHT: u32 = WHOLE / 4;
const UPKEEP_WEIGHT: u32 = WHOLE / 20;

pub struct Governor {
    pub budget: Arc<Budget>,
    config: Workload,
    exempt: Arc<Share>,
    upkeep: Arc<Share>,
    /// Whoever changes a policy holds this, so that admissions need not wait for the disk.
    changing: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    policies: HashMap<Oid, Arc<Policy>>,
    reservations: HashMap<GroupKey, u32>,
    ledgers: HashMap<GroupKey, Arc<Ledger>>,
    /// By number, which is the order of arrival.
    entries: BTreeMap<u64, Entry>,
    last_number: u64,
}

struct Entry {
    claim: Claim,
    ledger: Arc<Ledger>,
    granted: Arc<Notify>,
}

/// What a group has done since the server started, or since it was created.
pub struct Ledger {
    pub since: i64,
    pub share: Arc<Share>,
    pub requests: AtomicU64,
    pub shared_requests: AtomicU64,
    pub queued_requests: AtomicU64,
    pub timeouts: AtomicU64,
}

/// A group at one moment.
pub struct GroupStatus {
    pub database: Oid,
    pub policy: Arc<Policy>,
    pub group: Arc<Group>,
    pub ledger: Arc<Ledger>,
    pub running: usize,
    pub queued: usize,
    pub granted: u32,
}

/// A request's place in the queue, and then among those that run.
pub struct Place {
    number: u64,
    pub ledger: Arc<Ledger>,
    pub granted: Arc<Notify>,
}

impl Governor {
    pub fn new(config: &Workload, memory_bytes: usize, warehouse: &Warehouse) -> Result<Self> {
        let governor = Self {
            budget: Budget::new(memory_bytes),
            config: config.clone(),
            exempt: Share::new(EXEMPT_WEIGHT),
            upkeep: Share::new(UPKEEP_WEIGHT),
            changing: Mutex::default(),
            state: Mutex::default(),
        };
        super::check_declarations(config, |name| Some(warehouse.database(name)?.workload))?;
        governor.reload(warehouse).map(|()| governor)
    }

    /// For a statement that has no grant, or none yet.
    pub fn exempt_account(&self) -> Arc<Account> {
        Account::new(&self.budget, &self.exempt)
    }

    pub fn upkeep_account(&self) -> Arc<Account> {
        Account::new(&self.budget, &self.upkeep)
    }

    pub fn policy(&self, database: Oid) -> Result<Arc<Policy>> {
        let policy = self.state.lock().policies.get(&database).cloned();
        policy.ok_or_else(|| sql_error!(InvalidCatalogName, "the database does not exist"))
    }

    /// Stores what `edit` makes of a database's settings, if they are sound, and puts them in force.
    pub fn change(
        &self,
        warehouse: &Warehouse,
        database: &str,
        edit: impl FnOnce(&mut WorkloadSettings, &Policy) -> Result<()>,
    ) -> Result<()> {
        let turn = self.changing.lock();
        let Some(info) = warehouse.database(database) else {
            return Err(sql_error!(InvalidCatalogName, "database \"{database}\" does not exist"));
        };
        let mut settings = info.workload.clone();
        edit(&mut settings, &Policy::new(&info.name, &info.workload, &self.config)?)?;
        Policy::new(&info.name, &settings, &self.config)?;
        warehouse.alter_database(database, |database| database.workload = settings)?;
        self.load(warehouse, &turn)
    }

    /// Fails if a database of this name could not have these settings, given the config file's.
    pub fn require_sound(&self, database: &str, settings: &WorkloadSettings) -> Result<()> {
        Policy::new(database, settings, &self.config).map(drop)
    }

    /// After a database has come or gone.
    pub fn reload(&self, warehouse: &Warehouse) -> Result<()> {
        self.load(warehouse, &self.changing.lock())
    }

    fn load(&self, warehouse: &Warehouse, _: &MutexGuard<()>) -> Result<()> {
        let mut policies = HashMap::new();
        for database in warehouse.databases() {
            let policy = Policy::new(&database.name, &database.workload, &self.config)?;
            policies.insert(database.id, Arc::new(policy));
        }
        let mut state = self.state.lock();
        let mut ledgers = std::mem::take(&mut state.ledgers);
        state.reservations.clear();
        for (database, policy) in &policies {
            for group in &policy.groups {
                let key = (*database, group.declared.id);
                state.ledgers.insert(key, ledgers.remove(&key).unwrap_or_else(Ledger::new));
                if group.min > 0 && !policy.is_paused {
                    state.reservations.insert(key, group.min);
                }
            }
        }
        state.policies = policies;
        self.settle(&mut state);
        Ok(())
    }

    pub fn enqueue(&self, claim: Claim) -> Result<Place> {
        let mut state = self.state.lock();
        let is_ahead =
            |it: &&Entry| it.claim.grant.is_none() && it.claim.database == claim.database;
        let is_crowded = state.entries.values().filter(is_ahead).count() >= QUEUED_MAX;
        let ledger = state.ledgers.get(&claim.group()).cloned().unwrap_or_else(Ledger::new);
        state.last_number += 1;
        let (number, granted) = (state.last_number, Arc::new(Notify::new()));
        let entry = Entry { claim, ledger: ledger.clone(), granted: granted.clone() };
        state.entries.insert(number, entry);
        self.settle(&mut state);
        if is_crowded && state.entries[&number].claim.grant.is_none() {
            state.entries.remove(&number);
            return Err(queue_full());
        }
        Ok(Place { number, ledger, granted })
    }

    pub fn grant_of(&self, place: &Place) -> Option<Grant> {
        self.state.lock().entries.get(&place.number)?.claim.grant
    }

    pub fn leave(&self, place: &Place) {
        let mut state = self.state.lock();
        state.entries.remove(&place.number);
        self.settle(&mut state);
    }

    pub fn bytes_of(&self, share: u32) -> usize {
        self.budget.total_bytes / WHOLE as usize * share as usize
    }

    /// Starts whoever can start, and passes the new shares on to the memory and the cores.
    fn settle(&self, State { entries, reservations, .. }: &mut State) {
        let mut usage = Usage::of(entries.values().map(|entry| &entry.claim), reservations);
        let mut waiting: Vec<_> =
            entries.values_mut().filter(|it| it.claim.grant.is_none()).collect();
        usage.admit(waiting.iter_mut().map(|entry| &mut entry.claim));
        self.budget.set_promised(self.bytes_of(usage.promised()));
        waiting.iter().filter(|it| it.claim.grant.is_some()).for_each(|it| it.granted.notify_one());
        for Entry { claim, ledger, .. } in entries.values().filter(|it| it.claim.grant.is_some()) {
            let group = claim.group();
            ledger.share.set_weight(usage.used_by(group).max(usage.reserved_for(group)));
        }
    }

    /// Those of every database, each in the order of its policy.
    pub fn groups(&self) -> Vec<GroupStatus> {
        let state = self.state.lock();
        let mut statuses = Vec::new();
        for (&database, policy) in &state.policies {
            for group in &policy.groups {
                let key = (database, group.declared.id);
                let own = state.entries.values().filter(|entry| entry.claim.group() == key);
                let grants: Vec<_> = own.map(|entry| entry.claim.grant).collect();
                let running = grants.iter().flatten().count();
                statuses.extend(state.ledgers.get(&key).map(|ledger| GroupStatus {
                    database,
                    policy: Arc::clone(policy),
                    group: Arc::clone(group),
                    ledger: Arc::clone(ledger),
                    running,
                    queued: grants.len() - running,
                    granted: grants.iter().flatten().map(|grant| grant.share).sum(),
                }));
            }
        }
        statuses
    }
}

impl Ledger {
    fn new() -> Arc<Self> {
        let [requests, shared_requests, queued_requests, timeouts] = Default::default();
        let (since, share) = (datetime::now(), Share::new(WHOLE));
        Arc::new(Self { since, share, requests, shared_requests, queued_requests, timeouts })
    }

    pub fn count_start(&self, grant: Grant) {
        self.requests.fetch_add(1, Relaxed);
        self.shared_requests.fetch_add(grant.draws_on_pool.into(), Relaxed);
    }
}

fn queue_full() -> SqlError {
    sql_error!(ConfigurationLimitExceeded, "{QUEUED_MAX} requests are queued already")
        .hint("Try again later, or raise the database's service objective.")
}
