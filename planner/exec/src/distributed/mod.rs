//! Runs parts of a plan on compute nodes.
//!
//! A *fragment* is a subtree of the plan that needs nothing of the session. The control node and
//! every host lower it to the same steps, so only the plan travels. Each host then computes the
//! partitions that reside on it, and a move pulls rows from the *ports* of the others:
//!
//! ```text
//!  control node               Remote
//!                               ↑
//!  host 0: distributions 1-30   merge <─┬─ partial aggregate <─ join <─ scans
//!  host 1: distributions 31-60          └─ partial aggregate <─ join <─ scans
//! ```
//!
//! Rows are handed out once, so a fragment that loses a host fails whole, and is lowered anew.

mod control;
mod exchange;
mod grants;
mod node;
mod protocol;
mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use threescore_cluster::Members;
use threescore_storage::{Consignment, Oid};
use threescore_types::datetime;

pub(crate) use control::{Remote, Supply};
pub(crate) use exchange::{Exchange, Network, Port, Residence};
pub use node::ComputeNode;
pub(crate) use protocol::{Blueprint, Sink};
pub(crate) use store::Store;

/// How often a statement is tried again after it has lost a node.
pub const RETRIES_MAX: usize = 3;

/// The compute nodes, as the control node uses them.
pub struct Cluster {
    pub members: Arc<Members>,
    /// Work that reads fewer rows stays on the control node.
    pub(crate) min_rows: u64,
    /// When the caches were last to be emptied. A node hears of it with its next order.
    buffers_dropped: AtomicI64,
}

impl Cluster {
    pub fn new(members: Arc<Members>, min_rows: u64) -> Arc<Self> {
        Arc::new(Self { members, min_rows, buffers_dropped: AtomicI64::new(0) })
    }

    pub fn drop_clean_buffers(&self) {
        self.buffers_dropped.store(datetime::now(), Relaxed);
    }
}

/// Lets a query use a database's compute nodes.
#[derive(Clone)]
pub struct Delegation {
    pub cluster: Arc<Cluster>,
    pub database: Oid,
    /// How many logical nodes its service objective has.
    pub nodes: usize,
    /// If the rows are for a table, the nodes store those that they can, and yield the rest.
    pub consignment: Option<Consignment>,
}
