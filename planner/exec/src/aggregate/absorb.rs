//! Aggregates rows before a shuffle, for as long as that makes them fewer.
//!
//! Estimates of groups are often far off, so each lane finds out for itself. What it has aggregated
//! is dealt out as states; once it gives up, the remaining rows pass on to the shuffle.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use threescore_types::Result;

use super::{Grouping, Groups};
use crate::lanes;
use crate::movement::Dealt;
use crate::step::{self, BatchStream, Operator, Step};

/// A lane's table stays about this small, and so near the processor.
const GROUPS_MAX: usize = 1 << 18;
/// A full table is followed by another only if it took in this many rows for each group.
const ROWS_PER_GROUP_MIN: usize = 3;
/// A lane gives up after this many rows if hardly any repeated a key, as then no table will do.
const TRIAL_ROWS: usize = 1 << 15;
const TRIAL_REPEATS_MIN: usize = TRIAL_ROWS / 32;

pub struct Absorb {
    /// Each partition of this step takes one.
    lanes: Mutex<Vec<BatchStream>>,
    grouping: Arc<Grouping>,
    states: Arc<Dealt>,
}

impl Absorb {
    pub fn new(input: &Step, grouping: Arc<Grouping>, states: Arc<Dealt>) -> Self {
        Self { lanes: Mutex::new(lanes::lanes(input)), grouping, states }
    }

    pub fn lanes(&self) -> usize {
        self.lanes.lock().len()
    }

    fn deal(&self, groups: Groups) -> Result<()> {
        if groups.count() == 0 {
            return Ok(());
        }
        let states = groups.states()?;
        self.states.deal(&states, &states.columns()[..self.grouping.keys])
    }
}

impl Operator for Absorb {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        let Some(mut lane) = self.lanes.lock().pop() else { return stream::empty().boxed() };
        step::after(async move {
            let (mut groups, mut rows) = (Groups::new(self.grouping.clone())?, 0);
            while let Some(batch) = lane.try_next().await? {
                groups.add(&batch)?;
                rows += batch.num_rows();
                let has_failed_trial =
                    rows >= TRIAL_ROWS && rows - groups.count() < TRIAL_REPEATS_MIN;
                if has_failed_trial || groups.count() >= GROUPS_MAX || !groups.account(true)? {
                    let is_worthwhile = rows >= ROWS_PER_GROUP_MIN * groups.count();
                    self.deal(groups)?;
                    if !is_worthwhile {
                        return Ok(lane);
                    }
                    (groups, rows) = (Groups::new(self.grouping.clone())?, 0);
                }
            }
            self.deal(groups)?;
            Ok(stream::empty().boxed())
        })
    }
}
