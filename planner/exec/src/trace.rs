//! A plan's moves as the request log shows them: what each carries, how much, and when.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use threescore_plan::Columns;

use crate::explain::{Detail, Report};
use crate::metrics::Measured;

/// The title of the step at the top of a fragment.
pub const FROM_NODES: &str = "Gather from compute nodes";

/// A move that has more sources names only the first.
const SOURCES_NAMED_MAX: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MoveKind {
    Shuffle,
    Broadcast,
    Gather,
}

/// The moves of a query that may be running.
#[derive(Clone)]
pub struct Movements {
    /// Of its latest attempt.
    root: Arc<Mutex<Arc<Report>>>,
    columns: Arc<Columns>,
}

/// What a move had done at one moment.
#[derive(Debug, Clone)]
pub struct MovementRecord {
    pub kind: MoveKind,
    pub description: String,
    pub estimated_rows: f64,
    pub measured: Measured,
    /// Empty unless it ran on compute nodes.
    pub hosts: Vec<HostWork>,
    /// Whether it brings their result to the control node.
    pub is_from_nodes: bool,
}

/// One compute process's part in a step.
#[derive(Debug, Clone)]
pub struct HostWork {
    /// The first logical node that it hosted, from 0.
    pub node: usize,
    pub address: String,
    pub measured: Measured,
}

impl Movements {
    pub(crate) fn new(root: &Arc<Report>, columns: &Arc<Columns>) -> Self {
        Self { root: Arc::new(Mutex::new(Arc::clone(root))), columns: Arc::clone(columns) }
    }

    pub(crate) fn follow(&self, root: &Arc<Report>) {
        *self.root.lock() = Arc::clone(root);
    }

    /// Each move comes after those that feed it.
    pub fn records(&self) -> Vec<MovementRecord> {
        let (root, mut found) = (self.root.lock().clone(), Vec::new());
        collect(&root, &self.columns, &mut Vec::new(), &mut found);
        found
    }
}

fn collect<'a>(
    report: &'a Arc<Report>,
    columns: &Columns,
    scans: &mut Vec<&'a str>,
    found: &mut Vec<MovementRecord>,
) {
    let first_scan = scans.len();
    report.inputs.iter().for_each(|input| collect(input, columns, scans, found));
    let title = report.label.title.as_str();
    scans.extend(title.split_once("Scan on ").map(|(_, source)| source));
    let keys = match report.label.details.first() {
        Some((_, Detail::List(keys))) if !keys.is_empty() => Some(keys),
        _ => None,
    };
    let measured = report.metrics.measured();
    let kind = match title {
        "ShuffleMove" => MoveKind::Shuffle,
        "BroadcastMove" => MoveKind::Broadcast,
        "Gather" | FROM_NODES => MoveKind::Gather,
        // Each group's partial results meet on the control node, and count as one row.
        "Aggregate of partial results" if keys.is_some() => MoveKind::Gather,
        // The hosts' sorted runs, or their states of the one group.
        _ if measured.sent_bytes > 0 => MoveKind::Gather,
        _ => return,
    };
    let mut description = format!("{kind:?} rows");
    let mut sources = scans[first_scan..].iter().take(SOURCES_NAMED_MAX);
    if first_scan < scans.len() {
        description += &format!(" of {}", sources.join(", "));
    }
    if let Some(keys) = keys {
        let mut names = keys.iter().flat_map(|key| key.columns()).map(|id| columns.name(id));
        description += &format!(" on {}", names.join(", "));
    }
    found.push(MovementRecord {
        kind,
        description,
        estimated_rows: report.estimated_rows,
        measured,
        hosts: report.hosts.lock().clone(),
        is_from_nodes: title == FROM_NODES,
    });
}
