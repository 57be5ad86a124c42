//! Takes turns on the cores, so that under contention each [`Share`] gets its weight's part of them.
//!
//! A share has a clock, which advances by the time that its lanes have used, divided by its weight.
//! A free core goes to the share that is furthest behind. One that is far behind, as a dashboard is
//! beside a load, does not even wait: it starts at once, and the share furthest ahead makes way at
//! its next batch.

mod lane;
mod turns;

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

pub(crate) use lane::Lane;
pub use lane::{note_progress, should_yield, step_aside, step_aside_if_overdue};

/// The weight of the whole machine.
pub const WHOLE: u32 = 10_000;
/// Of work that no request waits for.
const UPKEEP_WEIGHT: u32 = WHOLE / 10;
/// How long a lane keeps its core before others have a turn.
const TIME_SLICE: Duration = Duration::from_millis(5);

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));
static UPKEEP: LazyLock<Arc<Share>> = LazyLock::new(|| Share::new(UPKEEP_WEIGHT));

thread_local! {
    /// Whom this thread works for outside a turn.
    static ADOPTED: RefCell<Option<Arc<Share>>> = const { RefCell::new(None) };
}

pub fn cores() -> usize {
    *CORES
}

/// A workload group, or other work that competes as one.
pub struct Share {
    weight: AtomicU32,
    /// In microseconds. It changes only under the lock of the turns.
    clock: AtomicI64,
    must_yield: AtomicBool,
    used_micros: AtomicI64,
}

impl Share {
    pub fn new(weight: u32) -> Arc<Self> {
        let (clock, must_yield, used_micros) = Default::default();
        Arc::new(Self { weight: weight.into(), clock, must_yield, used_micros })
    }

    pub fn weight(&self) -> u32 {
        self.weight.load(Relaxed)
    }

    pub fn set_weight(&self, weight: u32) {
        self.weight.store(weight, Relaxed);
    }

    /// The length of all its turns.
    pub fn used(&self) -> Duration {
        Duration::from_micros(self.used_micros.load(Relaxed) as u64)
    }

    /// The one that this thread works for.
    pub fn current() -> Arc<Self> {
        let adopted = || ADOPTED.with_borrow(Clone::clone);
        lane::seated_share().or_else(adopted).unwrap_or_else(|| UPKEEP.clone())
    }

    /// Blocks for a turn, in which it does a piece of work.
    pub fn run<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        if lane::seated_share().is_some() { work() } else { Lane::run(Arc::clone(self), work) }
    }

    fn clock(&self) -> i64 {
        self.clock.load(Relaxed)
    }

    /// What its clock would say after so much more time on a core.
    fn clock_after(&self, time: Duration) -> i64 {
        let weight = i64::from(self.weight.load(Relaxed).max(1));
        self.clock() + time.as_micros() as i64 * i64::from(WHOLE) / weight
    }
}

/// Has this thread work for a share from now on.
pub fn adopt_thread(share: Arc<Share>) {
    ADOPTED.set(Some(share));
}

/// What a thread does, for the system's scheduler. Sessions and logins come before both.
#[derive(Clone, Copy)]
pub enum Niceness {
    Queries = 5,
    /// It cannot pause in its turn, so an urgent query has to push it aside.
    Encoding = 15,
}

impl Niceness {
    /// For good. Only Linux has a priority for each thread.
    pub fn apply_to_thread(self) {
        #[cfg(target_os = "linux")]
        // SAFETY: it takes no pointers. If it fails, the thread stays as it was.
        unsafe {
            libc::setpriority(libc::PRIO_PROCESS, 0, self as i32);
        }
    }
}
