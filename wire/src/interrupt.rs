//! The ways in which a running statement is stopped from outside: cancel, timeout and shutdown.
//!
//! Code that computes calls [`Interrupt::check`] now and then. Code that waits needs to do nothing:
//! [`Interrupt::guard`] drops its future.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::task::AtomicWaker;
use threescore_types::{Result, SqlError, bail, sql_error};

use crate::channel::connection_lost;

const IDLE: u8 = 0;
const BUSY: u8 = 1;
const CANCELLED: u8 = 2;

const NO_DEADLINE: u64 = u64::MAX;

#[derive(Debug)]
pub struct Interrupt {
    activity: AtomicU8,
    terminated: AtomicBool,
    client_is_gone: AtomicBool,
    /// Counted from `origin`.
    deadline_micros: AtomicU64,
    group_deadline_micros: AtomicU64,
    origin: Instant,
    waker: AtomicWaker,
}

impl Interrupt {
    pub(crate) fn new() -> Self {
        Self {
            activity: AtomicU8::new(IDLE),
            terminated: AtomicBool::new(false),
            client_is_gone: AtomicBool::new(false),
            deadline_micros: AtomicU64::new(NO_DEADLINE),
            group_deadline_micros: AtomicU64::new(NO_DEADLINE),
            origin: Instant::now(),
            waker: AtomicWaker::new(),
        }
    }

    /// Cancels the running statement. Between statements it does nothing.
    pub fn cancel(&self) {
        if self.activity.compare_exchange(BUSY, CANCELLED, Relaxed, Relaxed).is_ok() {
            self.waker.wake();
        }
    }

    /// Ends the session.
    pub fn terminate(&self) {
        self.terminated.store(true, Relaxed);
        self.waker.wake();
    }

    pub(crate) fn lose_client(&self) {
        self.client_is_gone.store(true, Relaxed);
        self.terminate();
    }

    /// Gives the statement that starts now so long to run.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.deadline_micros.store(self.micros_after(timeout), Relaxed);
    }

    /// As `set_timeout`, for the limit of the statement's workload group. The earlier one holds.
    pub fn set_group_timeout(&self, timeout: Option<Duration>) {
        self.group_deadline_micros.store(self.micros_after(timeout), Relaxed);
    }

    fn micros_after(&self, timeout: Option<Duration>) -> u64 {
        timeout.map_or(NO_DEADLINE, |it| (self.origin.elapsed() + it).as_micros() as u64 + 1)
    }

    /// Fails if the statement should stop.
    pub fn check(&self) -> Result<()> {
        if self.is_terminated() {
            return Err(if self.client_is_gone.load(Relaxed) {
                connection_lost()
            } else {
                termination()
            });
        }
        if self.activity.load(Relaxed) == CANCELLED {
            bail!(QueryCanceled, "canceling statement due to user request");
        }
        if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            if self.group_deadline_micros.load(Relaxed) < self.deadline_micros.load(Relaxed) {
                bail!(QueryCanceled, "canceling statement due to its workload group's timeout");
            }
            bail!(QueryCanceled, "canceling statement due to statement timeout");
        }
        Ok(())
    }

    pub(crate) fn is_terminated(&self) -> bool {
        self.terminated.load(Relaxed)
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.activity.load(Relaxed) != IDLE
    }

    pub(crate) fn set_busy(&self) {
        // A cancel that arrived between two messages of one batch is kept.
        let _ = self.activity.compare_exchange(IDLE, BUSY, Relaxed, Relaxed);
    }

    pub(crate) fn set_idle(&self) {
        self.activity.store(IDLE, Relaxed);
        self.set_timeout(None);
        self.set_group_timeout(None);
    }

    fn deadline(&self) -> Option<Instant> {
        let micros =
            self.deadline_micros.load(Relaxed).min(self.group_deadline_micros.load(Relaxed));
        (micros != NO_DEADLINE).then(|| self.origin + Duration::from_micros(micros))
    }

    /// Runs `work` until it ends or is interrupted. `work` may move the deadline.
    pub(crate) async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        let mut alarm = pin!(None::<tokio::time::Sleep>);
        poll_fn(|task| {
            if let Poll::Ready(result) = work.as_mut().poll(task) {
                return Poll::Ready(result);
            }
            self.waker.register(task.waker());
            alarm.set(self.deadline().map(|deadline| tokio::time::sleep_until(deadline.into())));
            if let Some(alarm) = alarm.as_mut().as_pin_mut() {
                // Polled to be woken; `check` reads the clock itself.
                let _ = alarm.poll(task);
            }
            self.check().err().map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
        })
        .await
    }
}

fn termination() -> SqlError {
    sql_error!(AdminShutdown, "terminating connection due to administrator command")
}
