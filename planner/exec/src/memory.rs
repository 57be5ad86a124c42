//! Counts what a query holds against its request's allowance.

use std::fmt;
use std::sync::Arc;

use datafusion_common::DataFusionError;
use datafusion_execution::memory_pool::{MemoryPool, MemoryReservation};
use parking_lot::Mutex;
use threescore_resources::budget::Room;
use threescore_resources::{Account, cpu, heap};
use threescore_types::{Result, SqlError};

/// Work that takes less is not worth dividing, however little memory is left.
const UNDIVIDED_BYTES: usize = 1 << 20;

/// Memory held for one purpose, and given back when dropped.
pub struct Reservation {
    purpose: &'static str,
    account: Arc<Account>,
    bytes: Mutex<usize>,
}

impl Reservation {
    pub fn new(purpose: &'static str, account: &Arc<Account>) -> Self {
        Self { purpose, account: Arc::clone(account), bytes: Mutex::new(0) }
    }

    pub fn bytes(&self) -> usize {
        *self.bytes.lock()
    }

    /// `is_wise` is given the room that the request has, and what this would then hold.
    fn grow_if(&self, bytes: usize, is_wise: impl FnOnce(Room, usize) -> bool) -> bool {
        let mut held = self.bytes.lock();
        let has_grown = self.account.memory.reserve_if(bytes, |room| is_wise(room, *held + bytes));
        *held += if has_grown { bytes } else { 0 };
        has_grown
    }

    /// For what cannot do with less.
    pub fn grow(&self, bytes: usize) -> Result<()> {
        let fits = |room: Room, held| bytes <= room.free || held <= UNDIVIDED_BYTES;
        if self.grow_if(bytes, fits) { Ok(()) } else { Err(self.exhausted()) }
    }

    /// For work that can be divided, if `may_divide`: it leaves as much free as it holds, for its own
    /// copies and for the steps above. Says whether it has grown.
    pub fn grow_or_divide(&self, bytes: usize, may_divide: bool) -> Result<bool> {
        if !may_divide {
            return self.grow(bytes).map(|()| true);
        }
        Ok(self.grow_if(bytes, |room, held| bytes + held <= room.free || held <= UNDIVIDED_BYTES))
    }

    /// For rows that only wait, and might as well do so on disk.
    pub fn grow_if_spare(&self, bytes: usize) -> bool {
        self.grow_if(bytes, |room, _| room.reserved + bytes <= room.limit() / 2)
    }

    pub fn shrink(&self, bytes: usize) {
        let mut held = self.bytes.lock();
        let bytes = bytes.min(*held);
        *held -= bytes;
        self.account.memory.release(bytes);
    }

    pub fn resize(&self, bytes: usize) -> Result<()> {
        self.resize_or_divide(bytes, false).map(drop)
    }

    pub fn resize_or_divide(&self, bytes: usize, may_divide: bool) -> Result<bool> {
        match self.bytes() {
            held if held < bytes => return self.grow_or_divide(bytes - held, may_divide),
            held if held > bytes => self.shrink(held - bytes),
            _ => {}
        }
        Ok(true)
    }

    fn exhausted(&self) -> SqlError {
        heap::out_of_memory(format!(
            "The statement's {} cannot be divided, and does not fit in the {} MiB that it may use.",
            self.purpose,
            self.account.memory.room().limit() >> 20
        ))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(usize::MAX);
    }
}

/// A request's allowance, as DataFusion's sort sees it.
pub struct SortPool(pub Arc<Account>);

impl MemoryPool for SortPool {
    fn name(&self) -> &str {
        "request"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.0.memory.reserve_if(bytes, |_| true);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.0.memory.release(bytes);
    }

    /// A refusal makes a lane spill the rows that it has gathered, which it does while there is still
    /// room for the other lanes. The few batches of a merge or a top-k cannot do with less.
    fn try_grow(
        &self,
        reservation: &MemoryReservation,
        bytes: usize,
    ) -> Result<(), DataFusionError> {
        let held = if reservation.consumer().can_spill() { reservation.size() } else { 0 };
        if self
            .0
            .memory
            .reserve_if(bytes, |room| held == 0 || bytes + held * cpu::cores() <= room.free)
        {
            return Ok(());
        }
        Err(DataFusionError::ResourcesExhausted(format!(
            "The statement's sort does not fit in the {} MiB that it may use.",
            self.0.memory.room().limit() >> 20
        )))
    }

    fn reserved(&self) -> usize {
        self.0.memory.room().reserved
    }
}

impl fmt::Debug for SortPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for SortPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
