//! Batches that are put aside: in memory while there is some to spare, and otherwise on disk.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use threescore_types::Result;

use super::file::Spill;
use crate::batch;
use crate::memory::Reservation;
use crate::step::Run;

/// Its file goes with the last of its batches.
pub struct Stash {
    run: Arc<Run>,
    memory: Reservation,
    file: Mutex<Option<Spill>>,
}

pub struct Stashed {
    stash: Arc<Stash>,
    place: Place,
}

enum Place {
    /// With the bytes reserved.
    Memory(RecordBatch, usize),
    Disk(Spill, Range<u64>),
}

impl Stash {
    pub fn new(run: &Arc<Run>) -> Arc<Self> {
        let (memory, file) = (run.reserve("waiting rows"), Mutex::default());
        Arc::new(Self { run: Arc::clone(run), memory, file })
    }

    pub fn put(self: &Arc<Self>, rows: RecordBatch) -> Result<Stashed> {
        let bytes = batch::size_bytes(rows.columns());
        if !self.memory.grow_if_spare(bytes) {
            return self.write(&rows);
        }
        Ok(Stashed { stash: Arc::clone(self), place: Place::Memory(batch::to_keep(rows)?, bytes) })
    }

    /// Goes straight to disk.
    pub fn write(self: &Arc<Self>, rows: &RecordBatch) -> Result<Stashed> {
        let bytes = batch::to_bytes(rows)?;
        self.run.spilled_bytes.fetch_add(bytes.len() as u64, Relaxed);
        let file = match &mut *self.file.lock() {
            Some(file) => file.clone(),
            unset => unset.insert(self.run.spills.create()?).clone(),
        };
        let extent = file.append(bytes)?;
        Ok(Stashed { stash: Arc::clone(self), place: Place::Disk(file, extent) })
    }
}

impl Stashed {
    pub fn read(&self) -> Result<RecordBatch> {
        match &self.place {
            Place::Memory(rows, _) => Ok(rows.clone()),
            Place::Disk(file, extent) => batch::from_bytes(&file.read(extent.clone())?),
        }
    }
}

impl Drop for Stashed {
    fn drop(&mut self) {
        if let Place::Memory(_, bytes) = self.place {
            self.stash.memory.shrink(bytes);
        }
    }
}
