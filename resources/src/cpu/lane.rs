//! A task that is polled only in its turns.
//!
//! Whoever spawns or wakes it asks for its turn, not the thread that will run it: when every core is
//! busy, that thread may not run until another has made way.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::turns::{Entry, Turns};
use super::{Share, TIME_SLICE};

/// Work that has not paused for this long gives up its turn, and goes on beside the others.
const TURN_MAX: Duration = Duration::from_millis(50);
/// Within a share, a lane that has had a whole slice lets newer ones go first for this long.
const DEFERENCE: Duration = Duration::from_millis(50);
/// A thread that blocks for its turn may hold a lock that a lane needs, so it waits no longer.
const BLOCKING_PATIENCE: Duration = Duration::from_secs(1);

/// Locked before any ticket.
static TURNS: Mutex<Turns<Arc<Ticket>>> = Mutex::new(Turns::new());

thread_local! {
    static TURN: RefCell<Option<Turn>> = const { RefCell::new(None) };
    /// A slice begins with its first batch, or a deep plan could spend each one reaching its leaves.
    static SLICE_START: Cell<Option<Instant>> = const { Cell::new(None) };
}

struct Turn {
    ticket: Arc<Ticket>,
    start: Instant,
    has_left: bool,
}

struct Ticket {
    share: Arc<Share>,
    state: Mutex<State>,
}

struct State {
    status: Status,
    /// The task's own.
    waker: Waker,
    used: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Idle,
    Waiting,
    Seated,
    Running,
    /// It is running, and has been woken meanwhile.
    Woken,
    Gone,
}

impl Ticket {
    fn entry(self: &Arc<Self>, state: &State) -> Entry<Arc<Self>> {
        let delay = if state.used < TIME_SLICE { Duration::ZERO } else { DEFERENCE };
        Entry {
            lane: Arc::clone(self),
            share: Arc::clone(&self.share),
            time: Instant::now() + delay,
        }
    }

    fn arrive(self: &Arc<Self>, turns: &mut Turns<Arc<Self>>, state: &mut State) {
        let is_seated = turns.arrive(self.entry(state));
        state.status = if is_seated { Status::Seated } else { Status::Waiting };
    }

    /// Gives the wakers of those who are seated in its place.
    fn leave(
        self: &Arc<Self>,
        turns: &mut Turns<Arc<Self>>,
        again: Option<Entry<Arc<Self>>>,
    ) -> Vec<Waker> {
        let seat = |ticket: Arc<Self>| {
            let mut state = ticket.state.lock();
            state.status = Status::Seated;
            state.waker.clone()
        };
        turns.leave(|lane| Arc::ptr_eq(lane, self), again).into_iter().map(seat).collect()
    }
}

impl Wake for Ticket {
    fn wake(self: Arc<Self>) {
        let (mut turns, mut state) = (TURNS.lock(), self.state.lock());
        match state.status {
            Status::Idle => self.arrive(&mut turns, &mut state),
            Status::Running => return state.status = Status::Woken,
            _ => return,
        }
        let waker = (state.status == Status::Seated).then(|| state.waker.clone());
        drop((state, turns));
        waker.into_iter().for_each(Waker::wake);
    }
}

pub struct Lane {
    ticket: Arc<Ticket>,
    /// Asks for a turn, and wakes the task once it has one.
    waker: Waker,
}

impl Lane {
    /// It asks for its first turn at once, so it must soon be polled or dropped.
    pub fn new(share: Arc<Share>) -> Self {
        let state =
            State { status: Status::Idle, waker: Waker::noop().clone(), used: Duration::ZERO };
        let ticket = Arc::new(Ticket { share, state: Mutex::new(state) });
        let waker = Waker::from(Arc::clone(&ticket));
        waker.wake_by_ref();
        Self { ticket, waker }
    }

    /// Says whether it has its turn. If not, `waker` will tell.
    fn try_start(&self, waker: &Waker) -> bool {
        let (mut turns, mut state) = (TURNS.lock(), self.ticket.state.lock());
        state.waker.clone_from(waker);
        if state.status == Status::Idle {
            self.ticket.arrive(&mut turns, &mut state);
        }
        let is_seated = state.status == Status::Seated;
        if is_seated {
            state.status = Status::Running;
        }
        is_seated
    }

    pub fn poll<T>(
        &self,
        context: &Context,
        work: impl FnOnce(&mut Context) -> Poll<T>,
    ) -> Poll<T> {
        if !self.try_start(context.waker()) {
            return Poll::Pending;
        }
        let _seat = Seat::new(&self.ticket);
        work(&mut Context::from_waker(&self.waker))
    }

    pub(super) fn run<T>(share: Arc<Share>, work: impl FnOnce() -> T) -> T {
        let (lane, start) = (Self::new(share), Instant::now());
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        while !lane.try_start(&waker) && start.elapsed() < BLOCKING_PATIENCE {
            thread::park_timeout(BLOCKING_PATIENCE);
        }
        let _seat = Seat::new(&lane.ticket);
        work()
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let (mut turns, mut state) = (TURNS.lock(), self.ticket.state.lock());
        state.status = Status::Gone;
        let own = std::mem::replace(&mut state.waker, Waker::noop().clone());
        drop(state);
        let wakers = self.ticket.leave(&mut turns, None);
        drop((turns, own));
        wakers.into_iter().for_each(Waker::wake);
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Ends the thread's turn when dropped.
struct Seat;

impl Seat {
    fn new(ticket: &Arc<Ticket>) -> Self {
        TURN.set(Some(Turn { ticket: Arc::clone(ticket), start: Instant::now(), has_left: false }));
        SLICE_START.set(None);
        Self
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Some(Turn { ticket, start, .. }) = TURN.take() else { return };
        let time = start.elapsed();
        let (mut turns, mut state) = (TURNS.lock(), ticket.state.lock());
        state.used += time;
        // One that has more to do competes for the very core that it gives up.
        let again = (state.status == Status::Woken).then(|| ticket.entry(&state));
        state.status = if again.is_some() { Status::Waiting } else { Status::Idle };
        drop(state);
        turns.charge(&ticket.share, time);
        let wakers = ticket.leave(&mut turns, again);
        drop(turns);
        wakers.into_iter().for_each(Waker::wake);
    }
}

pub(super) fn seated_share() -> Option<Arc<Share>> {
    TURN.with_borrow(|turn| turn.as_ref().map(|turn| Arc::clone(&turn.ticket.share)))
}

/// Notes that the thread's task has made progress, from which its slice is counted.
pub fn note_progress() {
    if SLICE_START.get().is_none() {
        SLICE_START.set(Some(Instant::now()));
    }
}

/// If so, the caller must wake its task and return `Pending`.
pub fn should_yield(now: Instant) -> bool {
    let must_yield = |turn: &Turn| turn.ticket.share.must_yield.load(Relaxed);
    let is_wanted = || TURN.with_borrow(|turn| turn.as_ref().is_some_and(must_yield));
    let is_over = SLICE_START.get().is_some_and(|start| now - start > TIME_SLICE || is_wanted());
    if is_over {
        SLICE_START.set(None);
    }
    is_over
}

/// Gives up the thread's turn, before work that cannot pause. Its time is still charged.
pub fn step_aside() {
    step_aside_after(Duration::ZERO);
}

/// For loops that may go on for long without returning.
pub fn step_aside_if_overdue() {
    step_aside_after(TURN_MAX);
}

fn step_aside_after(time: Duration) {
    let wakers = TURN.with_borrow_mut(|turn| {
        let turn = turn.as_mut().filter(|turn| !turn.has_left && turn.start.elapsed() >= time)?;
        turn.has_left = true;
        Some(turn.ticket.leave(&mut TURNS.lock(), None))
    });
    // Tokio would queue a task that this thread woke behind the work that it is about to do.
    if let Some(wakers) = wakers.filter(|wakers| !wakers.is_empty()) {
        let copies = wakers.clone();
        if thread::Builder::new().spawn(|| copies.into_iter().for_each(Waker::wake)).is_err() {
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}
