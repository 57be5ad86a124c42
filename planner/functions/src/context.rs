//! What a function may know besides its arguments: the clock, the settings and the session.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use threescore_resources::{cpu, heap};
use threescore_types::{Result, SqlError, TextStyle, bail};

use crate::RandomSource;

/// Fixed for the length of one statement.
#[derive(Clone)]
pub struct Context {
    pub style: TextStyle,
    /// Microseconds since 1970, like every timestamp.
    pub transaction_start: i64,
    pub statement_start: i64,
    pub session: Arc<dyn SessionInfo>,
    /// Set once nobody wants the query's result. By then the session may be on its next statement.
    pub abandoned: Arc<AtomicBool>,
}

impl Context {
    /// Fails once the work should stop. Long loops call it now and then.
    pub fn check_cancelled(&self) -> Result<()> {
        cpu::step_aside_if_overdue();
        self.check_wanted()?;
        self.session.check_cancelled()
    }

    pub fn check_wanted(&self) -> Result<()> {
        if self.abandoned.load(Relaxed) {
            bail!(QueryCanceled, "canceling statement due to user request");
        }
        heap::check()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("statement_start", &self.statement_start)
            .finish_non_exhaustive()
    }
}

/// The session that runs the statement. Called from the executor's threads.
pub trait SessionInfo: Any + Send + Sync {
    fn current_user(&self) -> String;

    fn session_user(&self) -> String;

    fn database(&self) -> String;

    /// The schemas of the search path that exist, in order; if asked, also those searched
    /// without being listed.
    fn search_path(&self, include_implicit: bool) -> Vec<String>;

    /// A setting as SHOW prints it, or `None` if there is no such setting.
    fn setting(&self, name: &str) -> Option<String>;

    /// SET [LOCAL], or RESET without a value. Returns the new value as SHOW prints it.
    fn set_setting(&self, name: &str, value: Option<&str>, local: bool) -> Result<String>;

    /// `nextval` of the sequence with this OID.
    fn next_value(&self, sequence: u32) -> Result<i64>;

    /// `currval`.
    fn current_value(&self, sequence: u32) -> Result<i64>;

    /// `setval`.
    fn set_value(&self, sequence: u32, value: i64, is_called: bool) -> Result<()>;

    /// `lastval`.
    fn last_value(&self) -> Result<i64>;

    /// An error of the running statement, as its client may see it.
    fn screen(&self, error: SqlError) -> SqlError {
        error
    }

    fn backend_pid(&self) -> i32;

    fn random_source(&self) -> &RandomSource;

    /// Fails once the statement has been cancelled or has timed out.
    fn check_cancelled(&self) -> Result<()>;
}
