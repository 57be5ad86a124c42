//! The log of recent sessions and requests, which the `sys.dm_pdw_*` views show.
//!
//! A request is one statement. It enters the log as it starts, and a [`Tracker`] travels with its
//! work and then with its rows, so that however it ends, its entry says so before the client hears.

pub mod loads;
mod request;
mod steps;
pub mod views;
pub mod waits;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use threescore_storage::Oid;

pub use loads::Load;
pub use request::{Governed, Request, Status, Submission, Tracker, Wait};

const SESSIONS_MAX: usize = 10_000;
const REQUESTS_MAX: usize = 10_000;
const REQUESTS_WITH_STEPS_MAX: usize = 1_000;
/// Fewer requests are kept once their texts take this much.
const COMMAND_BYTES_MAX: usize = 32 << 20;

#[derive(Default)]
pub struct RequestLog {
    last_session: AtomicU64,
    /// A session that is still open is listed by the server too, however old it is.
    closed_sessions: Mutex<VecDeque<Arc<Activity>>>,
    requests: Mutex<Requests>,
    /// By status.
    ended: [AtomicU64; 4],
}

#[derive(Default)]
struct Requests {
    last_number: u64,
    recent: VecDeque<Arc<Request>>,
    command_bytes: usize,
    /// Those that newer ones pushed out while they ran.
    overtaken: Vec<Arc<Request>>,
}

/// What a session is doing. It outlives the session.
pub struct Activity {
    pub number: u64,
    pub origin: Origin,
    state: Mutex<ActivityState>,
}

/// Who connected, to what, and from where.
pub struct Origin {
    pub login: Oid,
    pub login_name: String,
    pub database: Oid,
    pub address: SocketAddr,
    pub process_id: i32,
    /// Microseconds since 1970.
    pub started: i64,
}

#[derive(Clone, Default)]
pub struct ActivityState {
    pub latest: Option<Arc<Request>>,
    pub latest_number: Option<u64>,
    pub requests: u64,
    pub in_transaction: bool,
    pub application: String,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Closed,
    Terminated,
}

impl Activity {
    pub fn state(&self) -> MutexGuard<'_, ActivityState> {
        self.state.lock()
    }

    pub fn latest(&self) -> Option<Arc<Request>> {
        self.state().latest.clone()
    }

    /// The latest request, unless it has ended.
    pub fn running(&self) -> Option<Arc<Request>> {
        self.latest().filter(|request| request.progress().status == Status::Running)
    }
}

impl RequestLog {
    pub fn open_session(&self, origin: Origin) -> Arc<Activity> {
        let number = self.last_session.fetch_add(1, Relaxed) + 1;
        Arc::new(Activity { number, origin, state: Mutex::default() })
    }

    pub fn close_session(&self, activity: &Arc<Activity>, ending: Ending) {
        let mut state = activity.state();
        (state.ending, state.latest, state.in_transaction) = (Some(ending), None, false);
        drop(state);
        let mut sessions = self.closed_sessions.lock();
        if sessions.len() == SESSIONS_MAX {
            sessions.pop_front();
        }
        sessions.push_back(Arc::clone(activity));
    }

    pub fn begin(&self, activity: &Activity, submission: Submission) -> Arc<Request> {
        let request = self.requests.lock().add(activity, submission);
        let mut state = activity.state();
        (state.latest, state.latest_number) = (Some(Arc::clone(&request)), Some(request.number));
        state.requests += 1;
        drop(state);
        request
    }

    fn count_ended(&self, status: Status) {
        self.ended[status as usize].fetch_add(1, Relaxed);
    }

    /// Since the server started.
    pub fn ended_counts(&self) -> [(Status, u64); 3] {
        [Status::Completed, Status::Cancelled, Status::Failed]
            .map(|status| (status, self.ended[status as usize].load(Relaxed)))
    }

    /// Oldest first.
    fn requests(&self) -> Vec<Arc<Request>> {
        let requests = self.requests.lock();
        requests.overtaken.iter().chain(&requests.recent).cloned().collect()
    }
}

impl Requests {
    fn add(&mut self, activity: &Activity, submission: Submission) -> Arc<Request> {
        self.last_number += 1;
        let request = Arc::new(Request::new(self.last_number, activity, submission));
        self.command_bytes += request.command.len();
        while (self.recent.len() >= REQUESTS_MAX || self.command_bytes > COMMAND_BYTES_MAX)
            && let Some(oldest) = self.recent.pop_front()
        {
            self.command_bytes -= oldest.command.len();
            self.overtaken.push(oldest);
            self.overtaken.retain(|request| request.progress().status == Status::Running);
        }
        if let Some(place) = self.recent.len().checked_sub(REQUESTS_WITH_STEPS_MAX) {
            self.recent[place].forget_steps();
        }
        self.recent.push_back(Arc::clone(&request));
        request
    }
}
