//! One statement's entry in the log.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use threescore_exec::{MovementRecord, Movements, Prepared};
use threescore_resources::Account;
use threescore_storage::{Importance, Oid};
use threescore_types::{Result, SqlError, SqlState, datetime};
use threescore_wire::Interrupt;

use super::{Activity, Load};
use crate::monitoring;
use crate::session::SessionState;
use crate::workload::Ledger;

/// An error's message may quote a value of any length.
const ERROR_BYTES_MAX: usize = 4000;
/// Of a statement that runs many plans, only the first moves are kept.
const MOVES_MAX: usize = 1000;

/// What is known of a request before it runs.
pub struct Submission {
    /// Without secrets.
    pub command: String,
    pub label: Option<String>,
    pub correlation_id: Option<String>,
    /// Whether it may turn out to be a SELECT.
    pub is_query: bool,
}

/// Times are microseconds since 1970.
pub struct Request {
    pub number: u64,
    pub session: u64,
    pub login: Oid,
    pub database: Oid,
    pub process_id: i32,
    pub command: String,
    pub label: Option<String>,
    pub correlation_id: Option<String>,
    pub is_query: bool,
    pub submitted: i64,
    progress: Mutex<Progress>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Status {
    #[default]
    Running,
    Completed,
    Cancelled,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Resources,
    Lock,
}

/// How a request that needs a grant was classified.
#[derive(Clone)]
pub struct Governed {
    pub group: String,
    pub classifier: Option<String>,
    pub importance: Importance,
    /// Those of the whole service objective.
    pub slots: u32,
    pub asked: i64,
    pub was_queued: bool,
    /// When it was admitted, and its grant.
    pub start: Option<(i64, u32)>,
}

#[derive(Default)]
pub struct Progress {
    pub status: Status,
    pub wait: Option<Wait>,
    pub governed: Option<Governed>,
    /// Until it ends.
    pub account: Option<Arc<Account>>,
    /// When its group's timeout runs out, and where that is counted.
    pub deadline: Option<(Instant, Arc<Ledger>)>,
    pub compiled: Option<i64>,
    pub ended: Option<i64>,
    pub error: Option<String>,
    /// 1, 0, or minus the reasons that ruled the result cache out.
    pub result_cache_hit: Option<i32>,
    /// Returned or changed.
    pub rows: Option<u64>,
    pub returns_rows: bool,
    pub steps_forgotten: bool,
    pub load: Option<Load>,
    running_moves: Vec<Movements>,
    finished_moves: Vec<MovementRecord>,
}

impl Progress {
    pub fn moves(&self) -> Vec<MovementRecord> {
        let running = self.running_moves.iter().flat_map(Movements::records);
        self.finished_moves.iter().cloned().chain(running).collect()
    }

    fn end(&mut self, status: Status) {
        self.status = status;
        self.ended = Some(datetime::now());
        self.account = None;
        if let Some((deadline, ledger)) = self.deadline.take() {
            let has_timed_out = status == Status::Cancelled && deadline <= Instant::now();
            ledger.timeouts.fetch_add(has_timed_out.into(), Relaxed);
        }
        self.finished_moves
            .extend(self.running_moves.drain(..).flat_map(|it| it.records()).take(MOVES_MAX));
    }
}

impl Request {
    pub(super) fn new(number: u64, activity: &Activity, submission: Submission) -> Self {
        let Submission { command, label, correlation_id, is_query } = submission;
        Self {
            number,
            session: activity.number,
            login: activity.origin.login,
            database: activity.origin.database,
            process_id: activity.origin.process_id,
            command,
            label,
            correlation_id,
            is_query,
            submitted: datetime::now(),
            progress: Mutex::default(),
        }
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock()
    }

    /// Shows it as suspended until the result is dropped.
    pub fn wait(self: &Arc<Self>, wait: Wait) -> Waiting {
        self.progress().wait = Some(wait);
        Waiting(Arc::clone(self))
    }

    /// Notes its admission.
    pub fn start(&self, grant: u32) {
        if let Some(governed) = &mut self.progress().governed {
            governed.start = Some((datetime::now(), grant));
        }
    }

    /// Notes a plan that the request may run. Those of its moves that start become its steps.
    pub fn planned(&self, prepared: &Prepared, shows_moves: bool) {
        let mut progress = self.progress();
        if progress.status == Status::Running && progress.running_moves.len() < MOVES_MAX {
            progress.compiled.get_or_insert_with(datetime::now);
            progress.running_moves.extend(shows_moves.then(|| prepared.movements()));
        }
    }

    /// Also for a request that has completed, whose commit then fails.
    pub fn fail(&self, error: &SqlError) {
        let mut progress = self.progress();
        if progress.error.is_none() {
            let message = &error.message[..error.message.floor_char_boundary(ERROR_BYTES_MAX)];
            progress.error = Some(format!("{}: {message}", error.state.code()));
            progress.end(match error.state {
                SqlState::QueryCanceled | SqlState::AdminShutdown => Status::Cancelled,
                _ => Status::Failed,
            });
        }
    }

    /// Ends a request that nobody is running any more, if it has not ended yet.
    pub fn abandon(&self, interrupt: &Interrupt) {
        if self.progress().status != Status::Running {
            return;
        }
        match interrupt.check() {
            Err(error) => self.fail(&error),
            Ok(()) if std::thread::panicking() => {
                self.fail(&SqlError::internal("the statement panicked"));
            }
            Ok(()) => self.progress().end(Status::Completed),
        }
    }

    pub(super) fn forget_steps(&self) {
        let mut progress = self.progress();
        if progress.status != Status::Running {
            (progress.steps_forgotten, progress.finished_moves) = (true, Vec::new());
        }
    }
}

pub struct Waiting(Arc<Request>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.progress().wait = None;
    }
}

/// Ends its request when dropped, at the latest.
pub struct Tracker {
    pub request: Arc<Request>,
    session: Arc<SessionState>,
}

impl Tracker {
    pub fn new(request: Arc<Request>, session: Arc<SessionState>) -> Self {
        Self { request, session }
    }

    /// Ends the request unless as many rows were sent as were asked for, so that more may follow.
    pub fn after_sending(self, sent: &Result<usize>, rows_max: usize) -> Option<Self> {
        let sent = *sent.as_ref().inspect_err(|error| self.request.fail(error)).ok()?;
        *self.request.progress().rows.get_or_insert(0) += sent as u64;
        if sent == rows_max {
            return Some(self);
        }
        self.complete();
        None
    }

    pub fn complete(self) {
        let mut progress = self.request.progress();
        if progress.status == Status::Running {
            progress.end(Status::Completed);
        }
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        let Self { request, session } = self;
        request.abandon(&session.interrupt);
        let (status, was_governed) = {
            let progress = request.progress();
            (progress.status, progress.governed.is_some())
        };
        if was_governed && session.activity.running().is_none() {
            session.interrupt.set_group_timeout(None);
        }
        session.server.requests.count_ended(status);
        monitoring::log::note_if_slow(session, request);
    }
}
