//! [`Groups`] within a limit of memory: when they outgrow it, their states go to buckets on disk, and
//! each bucket's states are merged at the end.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use threescore_types::Result;

use super::{Grouping, Groups};
use crate::batch;
use crate::spill::{Buckets, Depth, Stash, read_pile};
use crate::step::{self, BatchStream};

pub struct Table {
    grouping: Arc<Grouping>,
    groups: Groups,
    /// Shared with the tables of the other lanes.
    overflow: Arc<Buckets>,
    depth: Depth,
}

impl Table {
    pub fn new(grouping: &Arc<Grouping>, overflow: &Arc<Buckets>, depth: Depth) -> Result<Self> {
        let (grouping, overflow) = (Arc::clone(grouping), Arc::clone(overflow));
        Ok(Self { groups: Groups::new(grouping.clone())?, grouping, overflow, depth })
    }

    pub fn count(&self) -> usize {
        self.groups.count()
    }

    pub async fn add_all(mut self, mut input: BatchStream) -> Result<Self> {
        while let Some(batch) = input.try_next().await? {
            self.groups.add(&batch)?;
            self.keep_within_memory()?;
        }
        Ok(self)
    }

    pub fn merge(&mut self, states: &RecordBatch) -> Result<()> {
        self.groups.merge(states)?;
        self.keep_within_memory()
    }

    pub fn take_in(&mut self, other: Self) -> Result<()> {
        if other.count() == 0 {
            return Ok(());
        }
        batch::split(other.groups.states()?).try_for_each(|states| self.merge(&states?))
    }

    fn keep_within_memory(&mut self) -> Result<()> {
        if self.groups.account(self.depth.may_divide())? { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> Result<()> {
        if self.count() == 0 {
            return Ok(());
        }
        let states =
            std::mem::replace(&mut self.groups, Groups::new(self.grouping.clone())?).states()?;
        self.overflow.put(&states, &states.columns()[..self.grouping.keys])
    }

    /// A group may come more than once.
    pub fn into_states(self) -> Result<BatchStream> {
        let spilled = self.overflow.take().into_iter().flatten().collect();
        let held = (self.count() > 0).then(|| self.groups.states()).transpose()?;
        let held = step::from_iter(held.into_iter().flat_map(batch::split));
        Ok(held.chain(read_pile(spilled, &self.grouping.run)).boxed())
    }

    pub fn finish(mut self) -> Result<BatchStream> {
        if self.overflow.is_empty() {
            return Ok(step::from_iter(batch::split(self.groups.finish()?)));
        }
        self.spill()?;
        let piles = self.overflow.take().into_iter().filter(|pile| !pile.is_empty());
        let (grouping, depth) = (self.grouping, self.depth.deeper());
        let merge = move |pile| merged(grouping.clone(), read_pile(pile, &grouping.run), depth);
        Ok(stream::iter(piles).flat_map(merge).boxed())
    }
}

/// The results, from states.
pub fn merged(grouping: Arc<Grouping>, mut input: BatchStream, depth: Depth) -> BatchStream {
    step::after(async move {
        let overflow = Arc::new(Buckets::new(&Stash::new(&grouping.run), depth));
        let mut table = Table::new(&grouping, &overflow, depth)?;
        while let Some(states) = input.try_next().await? {
            table.merge(&states)?;
        }
        table.finish()
    })
}
