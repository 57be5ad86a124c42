//! Rows on disk, divided by a hash of their keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use datafusion_common::hash_utils::{QualityRandomState, create_hashes};
use futures::TryStreamExt;
use parking_lot::Mutex;
use threescore_functions::from_datafusion;
use threescore_types::Result;

use super::{Stash, Stashed};
use crate::eval::Projection;
use crate::step::{self, BatchStream, Run};
use crate::{batch, keys};

const BUCKETS: usize = 16;
/// What is still too large after this many divisions is all of one key.
const DIVISIONS_MAX: u64 = 4;

/// How many times the rows in hand have been divided. Each division has a hash of its own.
#[derive(Clone, Copy, Default)]
pub struct Depth(u64);

impl Depth {
    pub fn may_divide(self) -> bool {
        self.0 < DIVISIONS_MAX
    }

    pub fn deeper(self) -> Self {
        Self(self.0 + 1)
    }
}

pub type Pile = Vec<Stashed>;

pub fn read_pile(pile: Pile, run: &Arc<Run>) -> BatchStream {
    run.paced(step::from_iter(pile.into_iter().map(|rows| rows.read())))
}

pub struct Buckets {
    stash: Arc<Stash>,
    depth: Depth,
    piles: Mutex<[Pile; BUCKETS]>,
}

impl Buckets {
    pub fn new(stash: &Arc<Stash>, depth: Depth) -> Self {
        Self { stash: Arc::clone(stash), depth, piles: Mutex::default() }
    }

    pub fn put(&self, rows: &RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        self.put_scattering_nulls(rows, keys, &[])
    }

    /// A row with NULL in one of `unmatched` equals no other, so such rows are dealt out evenly.
    pub fn put_scattering_nulls(
        &self,
        rows: &RecordBatch,
        keys: &[ArrayRef],
        unmatched: &[&ArrayRef],
    ) -> Result<()> {
        let (keys, mut hashes) = (keys.iter().map(widened), vec![0; rows.num_rows()]);
        let seed = QualityRandomState::with_seed(self.depth.0);
        create_hashes(keys, &seed, &mut hashes).map_err(from_datafusion)?;
        for key in unmatched {
            keys::for_each_null(key, |row| hashes[row] = (row as u64) << 32);
        }
        let mut shares: [Vec<u32>; BUCKETS] = Default::default();
        for (hash, row) in hashes.into_iter().zip(0..) {
            shares[(hash >> 32) as usize % BUCKETS].push(row);
        }
        for (bucket, share) in shares.iter().enumerate() {
            for part in share.chunks(batch::BATCH_ROWS) {
                let part = batch::take_rows(rows, &UInt32Array::from(part.to_vec()))?;
                let written = self.stash.write(&part)?;
                self.piles.lock()[bucket].push(written);
            }
        }
        Ok(())
    }

    pub async fn fill(&self, batches: BatchStream, keys: &Projection) -> Result<()> {
        let mut batches = step::coalesce(batches);
        while let Some(rows) = batches.try_next().await? {
            self.put(&rows, &keys.evaluate(&rows)?)?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.piles.lock().iter().all(Vec::is_empty)
    }

    pub fn take(&self) -> [Pile; BUCKETS] {
        std::mem::take(&mut *self.piles.lock())
    }
}

/// Equal integers of different widths must hash alike.
fn widened(key: &ArrayRef) -> ArrayRef {
    match keys::integers(key) {
        Some(values) => Arc::new(Int64Array::new(values.into_owned().into(), key.nulls().cloned())),
        None => key.clone(),
    }
}
