//! The cached copy of a replicated table: all its columns, decoded into the segment cache.
//!
//! A copy is of one data version, so any change outdates it. The next read asks the tuple mover's
//! thread for a new one, and meanwhile reads the master, which gives the same rows.

use std::collections::HashMap;

use parking_lot::Mutex;
use threescore_types::Result;

use super::{Interrupt, Reader};
use crate::catalog::{Oid, Table};
use crate::rows::StoredRun;

/// A table that would take more of the segment cache than one part in this many is not copied.
const CACHE_SHARE: u64 = 2;

#[derive(Default)]
pub(crate) struct Replicas(Mutex<HashMap<Oid, Replica>>);

struct Replica {
    data_version: u64,
    is_ready: bool,
}

impl Replicas {
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn forget(&self, table: Oid) {
        self.0.lock().remove(&table);
    }
}

impl Reader {
    pub fn is_replica_ready(&self, table: &Table) -> bool {
        self.replica_state(table) == Some(true)
    }

    /// Whether the copy of this version is ready, if one has been asked for.
    fn replica_state(&self, table: &Table) -> Option<bool> {
        let version = self.data_version(table)?;
        let replicas = self.database.replicas.0.lock();
        replicas.get(&table.id).filter(|it| it.data_version == version).map(|it| it.is_ready)
    }

    /// Starts a copy of a replicated table, unless this version or a later one has had one started.
    pub fn request_replica(&self, table: &Table) {
        let Some(data_version) = self.data_version(table) else { return };
        let mut replicas = self.database.replicas.0.lock();
        if replicas.get(&table.id).is_none_or(|known| known.data_version < data_version) {
            replicas.insert(table.id, Replica { data_version, is_ready: false });
            drop(replicas);
            self.database.request_visit(table.id, true);
        }
    }

    pub(crate) fn copy_replica(&self, table: &Table, interrupt: Interrupt) -> Result<()> {
        if self.replica_state(table) != Some(false) {
            return Ok(());
        }
        let runs = self.contents(table).flat_map(|(_, contents)| contents.files());
        let bytes: u64 = runs.map(StoredRun::live_bytes).sum();
        if bytes > self.database.files.cache.capacity_bytes() / CACHE_SHARE {
            return Ok(());
        }
        for chunk in self.chunks_in(&table.partitions) {
            interrupt()?;
            (0..table.columns.len()).try_for_each(|column| chunk.segment(column).map(drop))?;
        }
        if let Some(replica) = self.database.replicas.0.lock().get_mut(&table.id) {
            replica.is_ready |= Some(replica.data_version) == self.data_version(table);
        }
        Ok(())
    }
}
