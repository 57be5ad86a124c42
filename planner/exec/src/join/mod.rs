//! The hash join, for every kind of join, with either side hashed.
//!
//! The *build* side is collected and indexed; the *probe* side streams past it. When both sides are
//! distributed on the key, each partition builds its own small table. Otherwise one table serves
//! all partitions. The probe side starts only after the build, so the scans below it can use a
//! filter of the build's keys. A join without keys is the case in which all rows share one key.

mod build;
mod division;
mod probe;
mod relay;

use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Arc, Weak};

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use threescore_types::Result;

use crate::eval::{Evaluator, Predicates, Projection};
use crate::keys::KeyFilter;
use crate::lanes::{self, Once};
use crate::spill::{Pile, read_pile};
use crate::step::{self, BatchStream, Operator, Step};
use build::Built;
use division::Division;
use probe::Probe;
pub use relay::{Keys, Relay, relay};

/// What a join yields, in terms of its build and probe sides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Yield {
    /// Matching pairs, and the unmatched rows of the sides that are kept.
    Pairs { keep_probe: bool, keep_build: bool },
    /// Each row of one side once, as `Rule` decides from its matches.
    Rows(Side, Rule),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Probe,
    Build,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Matched,
    Unmatched,
    /// Every row, with whether it matched.
    Mark,
    /// As `Mark` for `IN`: without a match, a NULL key on either side makes the answer unknown.
    MarkIn,
}

/// Where a column of the output, or of a pair under test, comes from.
#[derive(Clone, Copy)]
pub enum Source {
    Of(Side, usize),
    Mark,
}

/// Conditions other than equal keys, over the columns `reads` of a candidate pair.
pub struct Residual {
    pub reads: Vec<Source>,
    pub schema: SchemaRef,
    pub conditions: Predicates,
    /// A mark's three-valued test, for the pairs that meet the conditions.
    pub test: Option<Evaluator>,
}

pub struct Spec {
    pub yields: Yield,
    /// The side whose rows may match only once, as for a scalar subquery.
    pub at_most_one: Option<Side>,
    pub build_keys: Projection,
    pub probe_keys: Projection,
    /// For each key, whether NULL matches NULL.
    pub null_matches: Vec<bool>,
    pub residual: Option<Residual>,
    pub output: Vec<Source>,
    pub schema: SchemaRef,
    /// Whether it has keys, and need not keep the order of its probe side.
    pub is_divisible: bool,
    /// The keys for which a scan wants a filter, and where to leave it.
    pub filters: Vec<(usize, Arc<KeyFilterSlots>)>,
}

impl Yield {
    /// Whether rows of this side matter even when nothing matches them.
    pub fn needs_unmatched(self, side: Side) -> bool {
        match self {
            Self::Pairs { keep_probe, keep_build } => {
                if side == Side::Probe {
                    keep_probe
                } else {
                    keep_build
                }
            }
            Self::Rows(yielded, rule) => yielded == side && rule != Rule::Matched,
        }
    }

    /// Whether build rows are yielded after the last probe row.
    pub fn ends_with_build(self) -> bool {
        matches!(self, Self::Pairs { keep_build: true, .. } | Self::Rows(Side::Build, _))
    }
}

/// The filter of one key: a slot for each partition, or one for all. It goes with its table.
pub struct KeyFilterSlots(Vec<Mutex<Weak<KeyFilter>>>);

impl KeyFilterSlots {
    pub fn new(slots: usize) -> Self {
        Self((0..slots).map(|_| Mutex::default()).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The filter lasts as long as the result is kept.
    fn publish(&self, partition: usize, keys: &ArrayRef) -> Option<Arc<KeyFilter>> {
        let filter = Arc::new(KeyFilter::new(keys)?);
        *self.slot(partition).lock() = Arc::downgrade(&filter);
        Some(filter)
    }

    fn slot(&self, partition: usize) -> &Mutex<Weak<KeyFilter>> {
        &self.0[partition % self.0.len()]
    }
}

pub struct KeyFilterSource {
    pub slots: Arc<KeyFilterSlots>,
    /// What to wait for, if the keys come from all hosts.
    pub relay: Option<Arc<Relay>>,
    /// Below an aggregate a filter must apply to every row or none, or groups would be left partial.
    pub is_optional: bool,
}

impl KeyFilterSource {
    pub fn filter(&self, partition: usize) -> Option<Arc<KeyFilter>> {
        self.slots.slot(partition).lock().upgrade()
    }
}

pub struct HashJoin {
    spec: Arc<Spec>,
    probe: Step,
    tables: Tables,
}

enum Tables {
    PerPartition(Step),
    Shared { table: Once<SharedTable>, partitions_left: Arc<AtomicUsize> },
}

enum SharedTable {
    Built(Arc<Built>),
    /// It did not fit, so the whole join has been done in parts. These are each partition's rows.
    Joined(Vec<Mutex<Pile>>),
}

impl HashJoin {
    /// For sides that are partitioned alike.
    pub fn partitioned(spec: Spec, build: Step, probe: Step) -> Self {
        Self { spec: Arc::new(spec), probe, tables: Tables::PerPartition(build) }
    }

    /// Builds one table from all of `build`.
    pub fn shared(spec: Spec, build: Step, probe: Step) -> Self {
        let spec = Arc::new(spec);
        let table = Once::new(shared_table(spec.clone(), build, probe.clone()));
        let partitions_left = Arc::new(AtomicUsize::new(probe.own_partitions().len()));
        Self { spec, probe, tables: Tables::Shared { table, partitions_left } }
    }
}

async fn shared_table(spec: Arc<Spec>, build: Step, probe: Step) -> Result<SharedTable> {
    let division = Arc::new(Division::new(&spec, &build));
    let (memory, for_lanes) = (Arc::new(build.run.reserve("hash join")), division.clone());
    let reserved = memory.clone();
    let collect = move |input| {
        let (division, memory) = (for_lanes.clone(), reserved.clone());
        async move { division.collect(input, &memory).await }
    };
    let batches = lanes::map_partitions(&build, collect).await?.concat();
    if !division.has_begun() {
        let built = Built::new(&spec, &build.schema, batches, memory, Some(0))?;
        return Ok(SharedTable::Built(Arc::new(built)));
    }
    division.add_build(step::from_iter(batches.into_iter().map(Ok))).await?;
    drop(memory);
    let joined = division.join_partitions(&probe).await?;
    Ok(SharedTable::Joined(joined.into_iter().map(Mutex::new).collect()))
}

/// Streams rows past a table. `is_last` is asked at their end whether it has now seen all that it will.
fn probe_table(
    spec: Arc<Spec>,
    built: Arc<Built>,
    rows: impl FnOnce() -> BatchStream,
    is_last: impl FnOnce() -> bool + Send + 'static,
) -> BatchStream {
    if built.rows.num_rows() == 0 && !spec.yields.needs_unmatched(Side::Probe) {
        return stream::empty().boxed();
    }
    let (probing, table) = (spec.clone(), built.clone());
    let joined = step::expand_batches(rows(), move |batch| {
        let mut probe = Probe::new(probing.clone(), table.clone(), batch)?;
        Ok(std::iter::from_fn(move || probe.next().transpose()))
    });
    if !spec.yields.ends_with_build() {
        return joined;
    }
    let remainder = step::after(async move {
        Ok(match is_last() {
            true => step::from_iter(probe::build_rows(spec, built)),
            false => stream::empty().boxed(),
        })
    });
    joined.chain(remainder).boxed()
}

impl Operator for HashJoin {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let (spec, rows) = (self.spec.clone(), || self.probe.stream(partition));
            match &self.tables {
                Tables::Shared { table, partitions_left } => Ok(match &*table.get().await? {
                    SharedTable::Built(built) => {
                        let left = partitions_left.clone();
                        probe_table(spec, built.clone(), rows, move || {
                            left.fetch_sub(1, AcqRel) == 1
                        })
                    }
                    SharedTable::Joined(piles) => {
                        read_pile(std::mem::take(&mut *piles[partition].lock()), &self.probe.run)
                    }
                }),
                Tables::PerPartition(build) => {
                    let division = Division::new(&spec, build);
                    let memory = Arc::new(build.run.reserve("hash join"));
                    let batches = division.collect(build.stream(partition), &memory).await?;
                    if division.has_begun() {
                        return division.join_stream(rows()).await;
                    }
                    let built = Built::new(&spec, &build.schema, batches, memory, Some(partition))?;
                    Ok(probe_table(spec, Arc::new(built), rows, || true))
                }
            }
        })
    }
}
