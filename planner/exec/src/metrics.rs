//! What a step did, for EXPLAIN ANALYZE and the request log. Times are microseconds since 1970.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use threescore_types::datetime;

#[derive(Default)]
pub struct Metrics {
    pub rows: AtomicU64,
    pub busy_nanos: AtomicU64,
    sent_bytes: AtomicU64,
    started_at: OnceLock<i64>,
    pub ended_at: AtomicI64,
}

/// The metrics at one moment.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Measured {
    pub rows: u64,
    /// Summed over lanes, and including inputs that run in the same lane.
    pub busy_nanos: u64,
    /// To other processes.
    pub sent_bytes: u64,
    /// When the first partition started,
    pub started: Option<i64>,
    /// and the last so far ended.
    pub ended: Option<i64>,
}

impl Metrics {
    pub fn begin(&self) {
        self.started_at.get_or_init(datetime::now);
    }

    pub fn count_sent(&self, bytes: usize) {
        self.sent_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn measured(&self) -> Measured {
        Measured {
            rows: self.rows.load(Relaxed),
            busy_nanos: self.busy_nanos.load(Relaxed),
            sent_bytes: self.sent_bytes.load(Relaxed),
            started: self.started_at.get().copied(),
            ended: Some(self.ended_at.load(Relaxed)).filter(|time| *time != 0),
        }
    }

    /// Takes in what the same step did on a compute node.
    pub fn add(&self, other: &Measured) {
        self.rows.fetch_add(other.rows, Relaxed);
        self.busy_nanos.fetch_add(other.busy_nanos, Relaxed);
        self.sent_bytes.fetch_add(other.sent_bytes, Relaxed);
        self.ended_at.fetch_max(other.ended.unwrap_or_default(), Relaxed);
        other.started.inspect(|time| _ = self.started_at.set(*time));
    }
}
