//! A plan's moves as the request log shows them: what each carries, how much, and when.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use threescore_plan::Columns;

use crate::explain::{Detail, Report};

/// A move that has more sources names only the first.
const SOURCES_NAMED_MAX: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MoveKind {
    Shuffle,
    Broadcast,
    Gather,
}

/// A move of a plan that may be running.
pub struct Movement {
    kind: MoveKind,
    description: String,
    report: Arc<Report>,
}

/// What a move had done at one moment. Times are microseconds since 1970.
#[derive(Debug, Clone)]
pub struct MovementRecord {
    pub kind: MoveKind,
    pub description: String,
    pub estimated_rows: f64,
    pub rows: u64,
    pub started: Option<i64>,
    /// When the last partition so far ended.
    pub ended: Option<i64>,
}

impl Movement {
    pub fn record(&self) -> MovementRecord {
        let metrics = &self.report.metrics;
        MovementRecord {
            kind: self.kind,
            description: self.description.clone(),
            estimated_rows: self.report.estimated_rows,
            rows: metrics.rows.load(Relaxed),
            started: metrics.started_at.get().copied(),
            ended: Some(metrics.ended_at.load(Relaxed)).filter(|time| *time != 0),
        }
    }
}

/// Each move comes after those that feed it.
pub fn movements(root: &Arc<Report>, columns: &Columns) -> Vec<Movement> {
    let mut found = Vec::new();
    collect(root, columns, &mut Vec::new(), &mut found);
    found
}

fn collect<'a>(
    report: &'a Arc<Report>,
    columns: &Columns,
    scans: &mut Vec<&'a str>,
    found: &mut Vec<Movement>,
) {
    let first_scan = scans.len();
    report.inputs.iter().for_each(|input| collect(input, columns, scans, found));
    let title = report.label.title.as_str();
    scans.extend(title.split_once("Scan on ").map(|(_, source)| source));
    let keys = match report.label.details.first() {
        Some((_, Detail::List(keys))) if !keys.is_empty() => Some(keys),
        _ => None,
    };
    let kind = match title {
        "ShuffleMove" => MoveKind::Shuffle,
        "BroadcastMove" => MoveKind::Broadcast,
        "Gather" => MoveKind::Gather,
        // Each group's partial results meet on the control node, and count as one row.
        "Aggregate of partial results" if keys.is_some() => MoveKind::Gather,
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
    found.push(Movement { kind, description, report: report.clone() });
}
