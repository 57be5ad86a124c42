//! What the nodes of one fragment say to each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use threescore_cluster::{Hosts, TaskId};
use threescore_plan::{ColumnId, ColumnSet, Columns, Plan};
use threescore_storage::{ConsignedRun, Consignment, Shipment};
use threescore_types::TextStyle;

use crate::metrics::Measured;

/// All that the steps of a fragment follow from, and so the same for every host.
#[derive(Serialize, Deserialize)]
pub struct Blueprint {
    pub plan: Plan,
    pub columns: Arc<Columns>,
    pub sink: Sink,
    pub hosts: Hosts,
    pub hashed_partitions: usize,
    /// How many lanes there are taken to be in all.
    pub lanes: usize,
}

/// What becomes of a fragment's rows.
#[derive(Serialize, Deserialize)]
pub enum Sink {
    /// The control node reads these columns, perhaps of only so many rows.
    Control {
        needed: ColumnSet,
        wanted: Option<u64>,
    },
    Table {
        output: Vec<ColumnId>,
        consignment: Consignment,
    },
}

/// One host's. It comes after the blueprint.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The control node's.
    pub task: TaskId,
    pub host: usize,
    /// In the order of lowering. A filter may leave only one distribution.
    pub scans: Vec<(Shipment, Option<usize>)>,
    /// As the control node counts them.
    pub ports: usize,
    pub style: TextStyle,
    pub transaction_start: i64,
    pub statement_start: i64,
    pub grant: Grant,
    pub buffers_dropped: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Grant {
    /// The fragments of one request have the same, and share the grant.
    pub request: (usize, i64),
    /// Of each node's memory for queries.
    pub memory_share: f64,
    pub may_borrow: bool,
    /// The requests of one workload group have the same.
    pub group: usize,
    pub weight: u32,
}

/// What is asked of a host.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Rows { port: usize, partition: usize },
    Summary,
}

/// What a host has done, once the control node has all the rows.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// Each step before its inputs.
    pub steps: Vec<Measured>,
    pub spilled_bytes: u64,
    pub written: Vec<ConsignedRun>,
}

/// What a host asks of the control node: a column that is not on shared storage, or else row ids.
#[derive(Serialize, Deserialize)]
pub struct ColumnRequest {
    pub scan: usize,
    pub chunk: usize,
    pub column: Option<usize>,
}
