//! Counts what a query holds against the server's budget.

use std::sync::Arc;

use datafusion_execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use threescore_types::{Result, SqlError, sql_error};

/// Memory held for one purpose, and given back when dropped.
pub struct Reservation(MemoryReservation);

impl Reservation {
    pub fn new(purpose: &'static str, pool: &Arc<dyn MemoryPool>) -> Self {
        Self(MemoryConsumer::new(purpose).register(pool))
    }

    pub fn grow(&self, bytes: usize) -> Result<()> {
        self.0.try_grow(bytes).map_err(|_| self.exhausted())
    }

    pub fn shrink(&self, bytes: usize) {
        // Estimates for the same rows may differ, and at worst the rest is freed on drop.
        let _ = self.0.try_shrink(bytes);
    }

    pub fn resize(&self, bytes: usize) -> Result<()> {
        self.0.try_resize(bytes).map_err(|_| self.exhausted())
    }

    fn exhausted(&self) -> SqlError {
        sql_error!(OutOfMemory, "out of memory")
            .detail(format!(
                "The query's {} does not fit in the memory left for queries.",
                self.0.consumer().name()
            ))
            .hint("Raise memory.limit, or have the query hold fewer rows or columns.")
    }
}
