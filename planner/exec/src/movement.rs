//! Steps that take rows out of their partition, or hold them for several readers.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use threescore_storage::distribute;
use threescore_types::{Result, SqlType};

use crate::batch::{self, BATCH_ROWS};
use crate::eval::Projection;
use crate::lanes::{self, Once};
use crate::memory::Reservation;
use crate::scan::partition_of;
use crate::step::{self, BatchStream, Operator, Run, Step};

/// A shuffle deals out this many rows at a time, so that each partition's share is worth a batch.
const DEAL_ROWS: usize = 16 * BATCH_ROWS;

/// Brings all partitions into one.
pub struct Gather(pub Step);

impl Operator for Gather {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        if self.0.partitions == 1 { self.0.stream(0) } else { lanes::gather(&self.0) }
    }
}

/// Changes nothing, but has a line in EXPLAIN. A broadcast is one: on a single machine the
/// partitions of a join share its hash table.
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
    partitions: Vec<Mutex<Vec<RecordBatch>>>,
    memory: Reservation,
}

impl Dealt {
    pub fn new(key_types: Vec<SqlType>, partitions: usize, run: &Run) -> Self {
        let partitions = (0..partitions).map(|_| Mutex::default()).collect();
        Self { key_types, partitions, memory: run.reserve("shuffle") }
    }

    pub fn deal(&self, rows: &RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        self.memory.grow(batch::size_bytes(rows.columns()))?;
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
            let share = batch::take_rows(rows, &UInt32Array::from(share))?;
            partition.lock().push(share);
        }
        Ok(())
    }

    pub fn take(&self, partition: usize) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        let batches = std::mem::take(&mut *self.partitions[partition].lock());
        let bytes = batches.iter().map(|rows| batch::size_bytes(rows.columns())).sum();
        self.memory.shrink(bytes);
        batches.into_iter().flat_map(batch::split)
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
            lanes::in_parallel(jobs.collect()).await?;
            Ok(dealt)
        };
        Self { input, dealt: Some(Once::new(deal_all)) }
    }
}

async fn deal_lane(mut lane: BatchStream, keys: Arc<Projection>, dealt: Arc<Dealt>) -> Result<()> {
    let deal = |batches: &[RecordBatch]| {
        let Some(first) = batches.first() else { return Ok(()) };
        let rows = batch::concat(first.schema_ref(), batches)?;
        dealt.deal(&rows, &keys.evaluate(&rows)?)
    };
    let (mut waiting, mut rows) = (Vec::new(), 0);
    while let Some(batch) = lane.try_next().await? {
        rows += batch.num_rows();
        waiting.push(batch);
        if rows >= DEAL_ROWS {
            deal(&std::mem::take(&mut waiting))?;
            rows = 0;
        }
    }
    deal(&waiting)
}

impl Operator for Shuffle {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let Some(dealt) = &self.dealt else { return Ok(self.input.stream(0)) };
            Ok(step::from_iter(dealt.get().await?.take(partition)))
        })
    }
}

/// The rows of a common table expression, by partition.
pub struct Stored {
    partitions: Vec<Vec<RecordBatch>>,
    _memory: Arc<Reservation>,
}

impl Stored {
    /// Runs `input` when its rows are first wanted.
    pub fn from_step(input: Step) -> Once<Self> {
        Once::new(async move {
            let memory = Arc::new(input.run.reserve("WITH query"));
            Ok(Self {
                partitions: lanes::collect_partitions(&input, &memory).await?,
                _memory: memory,
            })
        })
    }

    pub fn from_batches(batches: Vec<RecordBatch>, memory: Reservation) -> Once<Self> {
        Once::new(std::future::ready(Ok(Self {
            partitions: vec![batches],
            _memory: Arc::new(memory),
        })))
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
                let rows = &stored.partitions[partition][index];
                batch::assemble(&self.schema, batch::select(rows, &self.places), rows.num_rows())
            });
            Ok(stream::iter(batches).boxed())
        })
    }
}
