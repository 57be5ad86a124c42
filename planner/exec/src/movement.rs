//! Steps that take rows out of their partition, or hold them for several readers.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use threescore_storage::distribute;
use threescore_types::{Result, SqlType};

use crate::batch;
use crate::eval::Projection;
use crate::lanes::{self, Once};
use crate::scan::partition_of;
use crate::spill::{Pile, Stash};
use crate::step::{self, BatchStream, Operator, Run, Step};

/// Brings all partitions into one.
pub struct Gather(pub Step);

impl Operator for Gather {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        if self.0.partitions == 1 { self.0.stream(0) } else { lanes::gather(&self.0) }
    }
}

/// Changes nothing, but has a line in EXPLAIN. On a single machine a broadcast is one: the partitions
/// of a join share its hash table.
pub struct PassThrough(pub Step);

impl Operator for PassThrough {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        self.0.stream(partition)
    }
}

/// Sends each row to the distribution where a table hashed on `keys` would store it.
pub struct Shuffle {
    input: Step,
    /// `None` when there is one partition on both sides, so nothing to do.
    dealt: Option<Once<Arc<Dealt>>>,
}

/// Rows sorted into the partitions that their keys belong to.
pub struct Dealt {
    key_types: Vec<SqlType>,
    partitions: Vec<Mutex<Pile>>,
    stash: Arc<Stash>,
}

impl Dealt {
    pub fn new(key_types: Vec<SqlType>, partitions: usize, run: &Arc<Run>) -> Self {
        let partitions = (0..partitions).map(|_| Mutex::default()).collect();
        Self { key_types, partitions, stash: Stash::new(run) }
    }

    pub fn deal(&self, rows: &RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        let mut distributions = Vec::new();
        let keys: Vec<_> = keys.iter().zip(&self.key_types).collect();
        distribute(&keys, rows.num_rows(), &mut distributions);
        let partitions = self.partitions.len();
        let mut shares: Vec<Vec<u32>> =
            (0..partitions).map(|_| Vec::with_capacity(2 * rows.num_rows() / partitions)).collect();
        for (distribution, row) in distributions.into_iter().zip(0..) {
            shares[partition_of(distribution.into(), partitions)].push(row);
        }
        for (share, partition) in
            shares.into_iter().zip(&self.partitions).filter(|(share, _)| !share.is_empty())
        {
            let share = self.stash.put(batch::take_rows(rows, &UInt32Array::from(share))?)?;
            partition.lock().push(share);
        }
        Ok(())
    }
}

impl Operator for Dealt {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        let pile = std::mem::take(&mut *self.partitions[partition].lock());
        let batches = pile.into_iter().map(|rows| rows.read().map(batch::split));
        step::from_iter(batches.flatten_ok().map(Result::flatten))
    }
}

impl Shuffle {
    pub fn new(input: Step, keys: Projection, key_types: Vec<SqlType>, partitions: usize) -> Self {
        if partitions == 1 && input.partitions == 1 {
            return Self { input, dealt: None };
        }
        let (source, keys) = (input.clone(), Arc::new(keys));
        let deal_all = async move {
            let dealt = Arc::new(Dealt::new(key_types, partitions, &source.run));
            let jobs = lanes::lanes(&source).into_iter();
            let jobs = jobs.map(|lane| deal_lane(lane, keys.clone(), dealt.clone()));
            lanes::in_parallel(&source.run, jobs.collect()).await?;
            Ok(dealt)
        };
        Self { input, dealt: Some(Once::new(deal_all)) }
    }
}

async fn deal_lane(lane: BatchStream, keys: Arc<Projection>, dealt: Arc<Dealt>) -> Result<()> {
    let mut batches = step::coalesce(lane);
    while let Some(rows) = batches.try_next().await? {
        dealt.deal(&rows, &keys.evaluate(&rows)?)?;
    }
    Ok(())
}

impl Operator for Shuffle {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let Some(dealt) = &self.dealt else { return Ok(self.input.stream(0)) };
            Ok(Arc::clone(&*dealt.get().await?).stream(partition))
        })
    }
}

/// Rows for several readers, by partition.
pub struct Stored {
    partitions: Vec<Pile>,
}

impl Stored {
    /// Runs `input` when its rows are first wanted.
    pub fn from_step(input: Step) -> Once<Self> {
        Once::new(async move {
            let stash = Stash::new(&input.run);
            let store = move |batches: BatchStream| {
                let stash = Arc::clone(&stash);
                batches.map(move |rows| stash.put(rows?)).try_collect()
            };
            let mut partitions: Vec<Pile> = (0..input.partitions).map(|_| Pile::new()).collect();
            let piles = lanes::map_partitions(&input, store).await?;
            for (partition, pile) in input.own_partitions().iter().zip(piles) {
                partitions[*partition] = pile;
            }
            Ok(Self { partitions })
        })
    }

    pub fn from_pile(pile: Pile) -> Once<Self> {
        Once::new(std::future::ready(Ok(Self { partitions: vec![pile] })))
    }
}

pub struct StoredScan {
    pub stored: Arc<Once<Stored>>,
    pub places: Vec<usize>,
    pub schema: SchemaRef,
}

impl Operator for StoredScan {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let stored = self.stored.get().await?;
            let batches = (0..stored.partitions[partition].len()).map(move |index| {
                let rows = stored.partitions[partition][index].read()?;
                batch::assemble(&self.schema, batch::select(&rows, &self.places), rows.num_rows())
            });
            Ok(stream::iter(batches).boxed())
        })
    }
}

/// Yields all of this host's rows to each host that asks.
pub struct Broadcast(pub Arc<Once<Stored>>);

impl Operator for Broadcast {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::after(async move {
            let stored = self.0.get().await?;
            let places = |(at, pile): (usize, &Pile)| (0..pile.len()).map(move |it| (at, it));
            let places: Vec<_> = stored.partitions.iter().enumerate().flat_map(places).collect();
            let read = move |(partition, index): (usize, usize)| {
                stored.partitions[partition][index].read()
            };
            Ok(step::from_iter(places.into_iter().map(read)))
        })
    }
}
