//! Restore points, and the scheduled backup.

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const HOUR_SECONDS: u32 = 3600;
const WEEK_SECONDS: u32 = 7 * 24 * HOUR_SECONDS;

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RestorePoints {
    /// Between a database's automatic [restore points](backup.md#restore-points); 0 takes none.
    pub interval_seconds: u32,
    /// A point expires once it is this old, if its database has `expire_from_count` of them.
    pub expire_after_seconds: u32,
    /// While a database has fewer points than this, of both kinds together, none expires.
    pub expire_from_count: usize,
    /// For one database. One more CREATE RESTORE POINT fails with 53400.
    pub user_defined_max: usize,
    /// How long a [dropped database](backup.md#dropped-databases) can be restored; 0 keeps nothing
    /// of it.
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

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// Each database gets a folder below it. `[external]` must allow the place.
    pub url: String,
    /// Between two backups of a database.
    #[serde(default = "a_day")]
    pub interval_seconds: NonZeroU32,
    /// What a credential's IDENTITY would be, such as `"S3 Access Key"`. `file://` needs none.
    pub identity: Option<String>,
    /// Holds that credential's SECRET. It is read again for each backup.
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
