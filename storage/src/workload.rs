//! A database's service objective, workload groups and classifiers, as they were declared.
//!
//! They are part of the database's record in `master`, because a reservation holds even while
//! nobody has opened the database. Stored as JSON, so names are frozen.

use serde::{Deserialize, Serialize};

use crate::catalog::Oid;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadSettings {
    /// `None` is that of a new database.
    pub service_objective: Option<String>,
    pub is_paused: bool,
    pub groups: Vec<WorkloadGroup>,
    /// Oldest first.
    pub classifiers: Vec<WorkloadClassifier>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Importance {
    Low,
    BelowNormal,
    #[default]
    Normal,
    AboveNormal,
    High,
}

/// Shares are in hundredths of a percent, and times in microseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadGroup {
    pub id: Oid,
    pub name: String,
    pub min: u32,
    pub cap: u32,
    pub request_min: u32,
    /// `None` follows `request_min`.
    pub request_max: Option<u32>,
    pub importance: Importance,
    /// 0 is none.
    pub timeout_seconds: u32,
    pub created: Option<i64>,
    pub modified: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadClassifier {
    pub id: Oid,
    pub name: String,
    pub group: String,
    pub member_name: String,
    /// Without one, or once that is dropped, the member is whoever has the name.
    pub member: Option<Oid>,
    pub label: Option<String>,
    pub context: Option<String>,
    /// Its start and end, in minutes of the UTC day.
    pub window: Option<(u16, u16)>,
    pub importance: Option<Importance>,
    pub created: Option<i64>,
}
