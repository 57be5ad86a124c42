//! A join whose build side does not fit in memory.
//!
//! Both sides go to buckets on disk by the same hash of their keys, and each pair of buckets is joined
//! alone. The steps above rely on which partition a row is in, so probe rows remember theirs.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use threescore_types::Result;

use super::build::{Built, WholeSide};
use super::{Spec, probe_table};
use crate::batch;
use crate::lanes::{self, Collected};
use crate::memory::Reservation;
use crate::spill::{Buckets, Depth, Pile, Stash, read_pile};
use crate::step::{self, BatchStream, Run, Step};

/// About what a table's index takes for each row.
const INDEX_BYTES_PER_ROW: usize = 24;

/// Each batch with the place of the probe partition that it came from.
type Joined = BoxStream<'static, Result<(usize, RecordBatch)>>;

pub struct Division {
    join: Join,
    stash: Arc<Stash>,
    build: Buckets,
    whole: Mutex<WholeSide>,
}

#[derive(Clone)]
struct Join {
    spec: Arc<Spec>,
    build_schema: SchemaRef,
    run: Arc<Run>,
    depth: Depth,
}

impl Division {
    pub fn new(spec: &Arc<Spec>, build: &Step) -> Self {
        let (build_schema, run) = (build.schema.clone(), build.run.clone());
        let join = Join { spec: Arc::clone(spec), build_schema, run, depth: Depth::default() };
        Self::of(join, WholeSide::default())
    }

    fn of(join: Join, whole: WholeSide) -> Self {
        let stash = Stash::new(&join.run);
        Self { build: Buckets::new(&stash, join.depth), stash, join, whole: Mutex::new(whole) }
    }

    pub fn has_begun(&self) -> bool {
        !self.build.is_empty()
    }

    /// Gives the rows if they fit, and otherwise divides them.
    pub async fn collect(
        &self,
        input: BatchStream,
        memory: &Reservation,
    ) -> Result<Vec<RecordBatch>> {
        let cost = |rows: &RecordBatch| {
            batch::size_bytes(rows.columns()) + INDEX_BYTES_PER_ROW * rows.num_rows()
        };
        let may_divide = self.join.spec.is_divisible && self.join.depth.may_divide();
        match lanes::collect(input, memory, may_divide, cost).await? {
            Collected::Whole(batches) => Ok(batches),
            Collected::TooLarge(input) => self.add_build(input).await.map(|()| Vec::new()),
        }
    }

    pub async fn add_build(&self, input: BatchStream) -> Result<()> {
        let mut batches = step::coalesce(input);
        while let Some(rows) = batches.try_next().await? {
            let keys = self.join.spec.build_keys.evaluate(&rows)?;
            let strict = keys.iter().zip(&self.join.spec.null_matches).filter(|(_, it)| !**it);
            let strict: Vec<_> = strict.map(|(key, _)| key).collect();
            self.build.put_scattering_nulls(&rows, &keys, &strict)?;
            let (part, mut whole) = (WholeSide::of(&keys, rows.num_rows()), self.whole.lock());
            whole.has_rows |= part.has_rows;
            whole.has_null_key |= part.has_null_key;
        }
        Ok(())
    }

    async fn divide_probe(&self, input: BatchStream) -> Result<Buckets> {
        let buckets = Buckets::new(&self.stash, self.join.depth);
        buckets.fill(input, &self.join.spec.probe_keys).await.map(|()| buckets)
    }

    pub async fn join_stream(&self, probe: BatchStream) -> Result<BatchStream> {
        let probe = self.divide_probe(probe).await?;
        Ok(self.join_buckets(&[probe]).map_ok(|(_, rows)| rows).boxed())
    }

    /// The result, for each of the probe side's partitions.
    pub async fn join_partitions(self: &Arc<Self>, probe: &Step) -> Result<Vec<Pile>> {
        let division = Arc::clone(self);
        let divide = move |input| {
            let division = division.clone();
            async move { division.divide_probe(input).await }
        };
        let mut joined = self.join_buckets(&lanes::map_partitions(probe, divide).await?);
        let mut piles: Vec<Pile> = (0..probe.partitions).map(|_| Pile::new()).collect();
        let stash = Stash::new(&self.join.run);
        let partitions = probe.own_partitions();
        while let Some((place, rows)) = joined.try_next().await? {
            if rows.num_rows() > 0 {
                piles[partitions[place]].push(stash.put(rows)?);
            }
        }
        Ok(piles)
    }

    fn join_buckets(&self, probes: &[Buckets]) -> Joined {
        let mut probes: Vec<_> = probes.iter().map(|it| it.take().into_iter()).collect();
        let (whole, depth) = (*self.whole.lock(), self.join.depth.deeper());
        let join = Join { depth, ..self.join.clone() };
        let pair = move |build| {
            let probes = probes.iter_mut().filter_map(Iterator::next).collect();
            Self::of(join.clone(), whole).join_bucket(build, probes)
        };
        stream::iter(self.build.take()).flat_map(pair).boxed()
    }

    fn join_bucket(self, build: Pile, probes: Vec<Pile>) -> Joined {
        let start = async move {
            let Join { spec, build_schema, run, .. } = self.join.clone();
            let memory = Arc::new(run.reserve("hash join"));
            let batches = self.collect(read_pile(build, &run), &memory).await?;
            if self.has_begun() {
                let mut divided = Vec::new();
                for pile in probes {
                    divided.push(self.divide_probe(read_pile(pile, &run)).await?);
                }
                return Ok(self.join_buckets(&divided));
            }
            let mut built = Built::new(&spec, &build_schema, batches, memory, None)?;
            built.whole = *self.whole.lock();
            let (built, count) = (Arc::new(built), probes.len());
            let probe = move |(place, pile): (usize, Pile)| {
                let rows = || read_pile(pile, &run);
                let joined =
                    probe_table(spec.clone(), built.clone(), rows, move || place + 1 == count);
                run.paced(joined).map_ok(move |rows| (place, rows))
            };
            Result::<Joined>::Ok(
                stream::iter(probes.into_iter().enumerate()).flat_map(probe).boxed(),
            )
        };
        stream::once(start).try_flatten().boxed()
    }
}
