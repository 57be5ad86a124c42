//! Steps that take rows out of their partition, or hold them for several readers.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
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
use crate::step::{self, BatchStream, Operator, Step};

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
    dealt: Option<Once<Dealt>>,
}

struct Dealt {
    keys: Projection,
    key_types: Vec<SqlType>,
    partitions: Vec<Mutex<Vec<RecordBatch>>>,
    memory: Reservation,
}

impl Shuffle {
    pub fn new(input: Step, keys: Projection, key_types: Vec<SqlType>, partitions: usize) -> Self {
        if partitions == 1 && input.partitions == 1 {
            return Self { input, dealt: None };
        }
        let source = input.clone();
        let deal_all = async move {
            let partitions = (0..partitions).map(|_| Mutex::default()).collect();
            let dealt = Arc::new(Dealt {
                keys,
                key_types,
                partitions,
                memory: source.run.reserve("shuffle"),
            });
            let jobs = lanes::lanes(&source).into_iter().map(|lane| dealt.clone().deal_lane(lane));
            lanes::in_parallel(jobs.collect()).await?;
            Arc::into_inner(dealt)
                .ok_or_else(|| threescore_types::SqlError::internal("a shuffle outlived its lanes"))
        };
        Self { input, dealt: Some(Once::new(deal_all)) }
    }
}

impl Dealt {
    async fn deal_lane(self: Arc<Self>, mut lane: BatchStream) -> Result<()> {
        let (mut waiting, mut rows) = (Vec::new(), 0);
        while let Some(batch) = lane.try_next().await? {
            self.memory.grow(batch::size_bytes(batch.columns()))?;
            rows += batch.num_rows();
            waiting.push(batch);
            if rows >= DEAL_ROWS {
                self.deal(&std::mem::take(&mut waiting))?;
                rows = 0;
            }
        }
        self.deal(&waiting)
    }

    fn deal(&self, batches: &[RecordBatch]) -> Result<()> {
        let Some(first) = batches.first() else { return Ok(()) };
        let rows = batch::concat(first.schema_ref(), batches)?;
        let keys = self.keys.evaluate(&rows)?;
        let keys: Vec<_> = keys.iter().zip(&self.key_types).collect();
        let mut distributions = Vec::new();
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
            let share = batch::take_rows(&rows, &UInt32Array::from(share))?;
            partition.lock().push(share);
        }
        Ok(())
    }
}

impl Operator for Shuffle {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let Some(dealt) = &self.dealt else { return Ok(self.input.stream(0)) };
            let dealt = dealt.get().await?;
            let batches = std::mem::take(&mut *dealt.partitions[partition].lock());
            Ok(step::from_iter(batches.into_iter().flat_map(batch::split)))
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
