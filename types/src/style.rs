//! The session's share in how values read and print.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::datetime::{self, DateOrder, Zone};
use crate::{Reg, Result};

/// The settings and session state that text forms depend on.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextStyle {
    pub time_zone: Zone,
    pub date_order: DateOrder,
    /// Whether intervals print as `P1DT2H`.
    pub iso_intervals: bool,
    /// Above 0, floats print in the fewest digits that read back exactly.
    pub extra_float_digits: i32,
    /// What `'now'` and `'today'` mean, in microseconds since 1970.
    pub now: i64,
    /// Without it, `regclass` and its kin read and print as numbers only.
    #[serde(skip)]
    pub names: Option<Arc<dyn ObjectNames>>,
}

/// Translates between OIDs and names, for `regclass` and its kin.
pub trait ObjectNames: Send + Sync {
    /// The name as SQL would write it, if the object exists.
    fn name(&self, kind: Reg, oid: u32) -> Option<String>;

    /// The object that this possibly quoted and qualified name means.
    fn oid(&self, kind: Reg, name: &str) -> Result<u32>;
}

impl Default for TextStyle {
    fn default() -> Self {
        Self {
            time_zone: Zone::default(),
            date_order: DateOrder::default(),
            iso_intervals: false,
            extra_float_digits: 1,
            now: datetime::now(),
            names: None,
        }
    }
}

impl fmt::Debug for TextStyle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextStyle")
            .field("time_zone", &self.time_zone.name())
            .field("extra_float_digits", &self.extra_float_digits)
            .finish_non_exhaustive()
    }
}
