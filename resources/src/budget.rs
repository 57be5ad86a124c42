//! The memory that the operators of all requests share.
//!
//! A request may always reserve up to its guarantee. One that may borrow can also have what is
//! promised to nobody. A new promise takes nothing back, but its borrowers then find no more room.

use std::sync::Arc;

use parking_lot::Mutex;

/// Guaranteed to every request, however small its grant, so that monitoring always works.
const GUARANTEE_BYTES_MIN: usize = 8 << 20;

pub struct Budget {
    pub total_bytes: usize,
    state: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    /// To running requests and to the groups that have a reservation.
    promised: usize,
    borrowed: usize,
    reserved: usize,
}

impl Budget {
    pub fn new(total_bytes: usize) -> Arc<Self> {
        Arc::new(Self { total_bytes, state: Mutex::default() })
    }

    pub fn set_promised(&self, bytes: usize) {
        self.state.lock().promised = bytes;
    }

    pub fn reserved_bytes(&self) -> usize {
        self.state.lock().reserved
    }
}

/// One request's part of the budget.
pub struct Allowance {
    budget: Arc<Budget>,
    state: Mutex<Standing>,
}

#[derive(Clone, Copy)]
struct Standing {
    guarantee: usize,
    may_borrow: bool,
    reserved: usize,
}

impl Standing {
    fn borrowed(self) -> usize {
        self.reserved.saturating_sub(self.guarantee)
    }
}

/// What a request has, and what more it could have, at one moment.
#[derive(Clone, Copy)]
pub struct Room {
    pub reserved: usize,
    pub free: usize,
}

impl Room {
    pub fn limit(self) -> usize {
        self.reserved + self.free
    }
}

impl Allowance {
    pub(crate) fn new(budget: &Arc<Budget>) -> Self {
        let standing = Standing { guarantee: GUARANTEE_BYTES_MIN, may_borrow: true, reserved: 0 };
        Self { budget: Arc::clone(budget), state: Mutex::new(standing) }
    }

    pub(crate) fn grant(&self, bytes: usize, may_borrow: bool) {
        self.change(|standing, _| {
            (standing.guarantee, standing.may_borrow) =
                (bytes.max(GUARANTEE_BYTES_MIN), may_borrow);
        });
    }

    /// Its guarantee as a part of the whole budget, and whether it may borrow.
    pub fn terms(&self) -> (f64, bool) {
        let standing = self.state.lock();
        (standing.guarantee as f64 / self.budget.total_bytes as f64, standing.may_borrow)
    }

    pub fn room(&self) -> Room {
        self.change(|_, room| room)
    }

    /// Reserves the bytes if `is_wise`, given the room that there was before, and says whether.
    pub fn reserve_if(&self, bytes: usize, is_wise: impl FnOnce(Room) -> bool) -> bool {
        self.change(|standing, room| {
            let is_allowed = is_wise(room);
            standing.reserved += if is_allowed { bytes } else { 0 };
            is_allowed
        })
    }

    pub fn release(&self, bytes: usize) {
        self.change(|standing, _| standing.reserved -= bytes);
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Standing, Room) -> T) -> T {
        let (mut standing, mut totals) = (self.state.lock(), self.budget.state.lock());
        let before = *standing;
        let idle = self.budget.total_bytes.saturating_sub(totals.promised + totals.borrowed);
        let free = before.guarantee.saturating_sub(before.reserved)
            + if before.may_borrow { idle } else { 0 };
        let result = edit(&mut standing, Room { reserved: before.reserved, free });
        totals.borrowed = totals.borrowed + standing.borrowed() - before.borrowed();
        totals.reserved = totals.reserved + standing.reserved - before.reserved;
        result
    }
}
