//! The backups, restores and restore points since the server started.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use threescore_storage::{Oid, Transfer};
use threescore_types::{Result, SqlError, datetime};

use crate::requests::Request;

const RUNS_MAX: usize = 1000;

#[derive(Default)]
pub struct Runs {
    /// Oldest first.
    recent: Mutex<VecDeque<Arc<Run>>>,
    /// By URL.
    pub(super) places_in_use: Mutex<HashSet<String>>,
}

pub(super) struct Job {
    /// BACKUP or RESTORE.
    pub operation: &'static str,
    /// SNAPSHOT, INCREMENTAL, FULL or VERIFYONLY.
    pub mode: &'static str,
    /// The restore point's, or the backup's URL.
    pub name: Option<String>,
    /// The database that is read by a backup, or made by a restore.
    pub database: Option<String>,
    /// The database that is read.
    pub source: Option<Oid>,
    /// With the user's id, unless the schedule asked.
    pub request: Option<(Arc<Request>, Oid)>,
}

/// Times are microseconds since 1970.
pub(super) struct Run {
    pub number: u64,
    pub job: Job,
    pub started: i64,
    pub transfer: Transfer,
    pub end: OnceLock<(i64, Option<SqlError>)>,
}

impl Runs {
    pub(super) fn record<T>(
        &self,
        job: Job,
        work: impl FnOnce(&Transfer) -> Result<T>,
    ) -> Result<T> {
        let mut recent = self.recent.lock();
        let number = recent.back().map_or(1, |last| last.number + 1);
        let (transfer, end) = Default::default();
        let run = Arc::new(Run { number, job, started: datetime::now(), transfer, end });
        if recent.len() == RUNS_MAX {
            recent.pop_front();
        }
        recent.push_back(run.clone());
        drop(recent);
        let result = work(&run.transfer);
        run.end.get_or_init(|| (datetime::now(), result.as_ref().err().cloned()));
        result
    }

    pub(super) fn recent(&self) -> Vec<Arc<Run>> {
        self.recent.lock().iter().cloned().collect()
    }
}
