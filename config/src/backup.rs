//! Restore points, and the scheduled backup.

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;

const HOUR_SECONDS: u32 = 3600;
const WEEK_SECONDS: u32 = 7 * 24 * HOUR_SECONDS;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RestorePoints {
    /// Between a database's automatic points. 0 takes none.
    pub interval_seconds: u32,
    /// A point expires once it is this old,
    pub expire_after_seconds: u32,
    /// and its database has at least this many.
    pub expire_from_count: usize,
    pub user_defined_max: usize,
    /// How long a dropped database can be restored. 0 keeps nothing of it.
    pub keep_dropped_seconds: u32,
}

impl Default for RestorePoints {
    fn default() -> Self {
        Self {
            interval_seconds: 4 * HOUR_SECONDS,
            expire_after_seconds: WEEK_SECONDS,
            expire_from_count: 42,
            user_defined_max: 42,
            keep_dropped_seconds: WEEK_SECONDS,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// Each database gets a folder below it.
    pub url: String,
    #[serde(default = "a_day")]
    pub interval_seconds: NonZeroU32,
    /// As a credential's IDENTITY.
    pub identity: Option<String>,
    /// Holds its SECRET.
    pub secret_file: Option<PathBuf>,
}

fn a_day() -> NonZeroU32 {
    const { NonZeroU32::new(24 * HOUR_SECONDS).unwrap() }
}

impl Backup {
    pub(crate) fn validate(&self) -> Result<(), String> {
        match (&self.identity, &self.secret_file) {
            (None, Some(_)) => Err("backup.secret_file needs backup.identity".to_owned()),
            _ => Ok(()),
        }
    }
}
