//! The recent operations on whole databases, for `sys.dm_operation_status`.

use std::collections::VecDeque;

use parking_lot::Mutex;
use threescore_storage::Oid;
use threescore_types::{Result, SqlError, datetime};

const KEPT_MICROS: i64 = 3600 * 1_000_000;
const OPERATIONS_MAX: usize = 1000;

#[derive(Default)]
pub struct Operations(Mutex<VecDeque<Operation>>);

/// One that has ended. Times are microseconds since 1970.
#[derive(Clone)]
pub struct Operation {
    pub session: u64,
    pub login: Oid,
    pub database: String,
    pub command: &'static str,
    pub error: Option<SqlError>,
    pub started: i64,
    pub ended: i64,
}

impl Operations {
    pub fn record(
        &self,
        session: &crate::session::SessionState,
        command: &'static str,
        database: &str,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let started = datetime::now();
        let result = work();
        let mut operations = self.0.lock();
        if operations.len() == OPERATIONS_MAX {
            operations.pop_front();
        }
        operations.push_back(Operation {
            session: session.activity.number,
            login: session.login.id,
            database: database.to_owned(),
            command,
            error: result.as_ref().err().cloned(),
            started,
            ended: datetime::now(),
        });
        result
    }

    pub fn recent(&self) -> Vec<Operation> {
        let earliest = datetime::now() - KEPT_MICROS;
        self.0.lock().iter().filter(|it| it.ended >= earliest).cloned().collect()
    }
}
