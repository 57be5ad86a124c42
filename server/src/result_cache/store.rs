//! The cached results of all databases, and the queries that are on their way to join them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow::array::RecordBatch;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use threescore_config::Config;
use threescore_storage::{Oid, Reader};
use tokio::sync::OnceCell;

use super::key::Key;

/// The unit of moka's weights, which are too narrow for bytes.
const WEIGHT_BYTES: usize = 64;
/// What an entry takes besides its key and its arrays.
const ENTRY_OVERHEAD_BYTES: usize = 512;

/// Each table that a query read, with the version of its data.
pub type Versions = Vec<(Oid, u64)>;

pub struct Entry {
    pub versions: Versions,
    pub batches: Vec<RecordBatch>,
    pub data_bytes: usize,
}

/// One run of a query, which those that arrive meanwhile wait for. It ends in the result, or in the
/// reason why that was not kept.
pub type Flight = OnceCell<Result<Arc<Entry>, i32>>;

pub struct ResultCache {
    entries: Cache<Key, Arc<Entry>>,
    flights: Mutex<HashMap<(Key, Versions), Weak<Flight>>>,
    pub result_bytes_max: usize,
}

/// What a database's entries take, in bytes.
#[derive(Default)]
pub struct Space {
    pub reserved: usize,
    pub data: usize,
    pub keys: usize,
}

fn weight(key: &Key, entry: &Entry) -> usize {
    (key.transcript.len() + entry.data_bytes + ENTRY_OVERHEAD_BYTES).div_ceil(WEIGHT_BYTES)
}

impl ResultCache {
    pub fn new(Config { result_cache: config, memory, .. }: &Config) -> Self {
        let entries = Cache::builder()
            .max_capacity(config.size_bytes(memory) / WEIGHT_BYTES as u64)
            .weigher(|key, entry: &Arc<Entry>| weight(key, entry).try_into().unwrap_or(u32::MAX))
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(Duration::from_secs(config.idle_seconds.get().into()))
            .build();
        Self {
            entries,
            flights: Mutex::default(),
            result_bytes_max: config.result_bytes_max(memory) as usize,
        }
    }

    pub(super) fn get(&self, key: &Key, versions: &Versions) -> Option<Arc<Entry>> {
        self.entries.get(key).filter(|entry| entry.versions == *versions)
    }

    /// The result of an old snapshot does not replace that of a newer one.
    pub(super) fn put(&self, key: Key, entry: Arc<Entry>) {
        let versions = entry.versions.clone();
        let is_older = |old: &Arc<Entry>| old.versions < versions;
        self.entries.entry(key).or_insert_with_if(|| entry, is_older);
        self.entries.run_pending_tasks();
    }

    pub(super) fn flight(&self, key: &Key, versions: &Versions) -> Arc<Flight> {
        let mut flights = self.flights.lock();
        flights.retain(|_, flight| flight.upgrade().is_some_and(|it| !it.initialized()));
        let known = flights.entry((key.clone(), versions.clone())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let flight = Arc::default();
            *known = Arc::downgrade(&flight);
            flight
        })
    }

    pub fn clear(&self, database: Oid) {
        self.evict(database, |_| true);
    }

    /// Frees the results of tables that have changed or gone.
    pub fn evict_outdated(&self, database: Oid, reader: &Reader) {
        let is_outdated = |(id, version): &(Oid, u64)| {
            let table = reader.catalog().table(*id);
            table.and_then(|table| reader.data_version(table)).is_none_or(|now| now > *version)
        };
        self.evict(database, |entry| entry.versions.iter().any(is_outdated));
    }

    fn evict(&self, database: Oid, is_unwanted: impl Fn(&Entry) -> bool) {
        for (key, entry) in &self.entries {
            if key.database == database && is_unwanted(&entry) {
                self.entries.invalidate(&*key);
            }
        }
        self.free_expired();
    }

    pub fn free_expired(&self) {
        self.entries.run_pending_tasks();
    }

    pub fn used_bytes(&self) -> u64 {
        self.entries.run_pending_tasks();
        self.entries.weighted_size() * WEIGHT_BYTES as u64
    }

    pub fn space(&self, database: Oid) -> Space {
        let mut space = Space::default();
        for (key, entry) in self.entries.iter().filter(|(key, _)| key.database == database) {
            space.reserved += weight(&key, &entry) * WEIGHT_BYTES;
            space.data += entry.data_bytes;
            space.keys += key.transcript.len();
        }
        space
    }
}
