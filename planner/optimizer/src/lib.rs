//! Rewrites a bound plan into one that the executor can run, and run fast.

use threescore_functions::Context;
use threescore_plan::Query;
use threescore_storage::Reader;
use threescore_types::{Result, SqlError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Full,
    /// Only what the executor cannot do without: unnesting.
    Minimal,
}

pub fn optimize(_: Query, _: &Reader, _: &Context, _: Level) -> Result<Query> {
    Err(SqlError::unsupported("optimizing"))
}
