//! The hash join, for every kind of join, with either side hashed.
//!
//! The *build* side is collected and indexed; the *probe* side streams past it. When both sides are
//! distributed on the key, each partition builds its own small table. Otherwise one table serves
//! all partitions. The probe side starts only after the build, so the scans below it can use a
//! filter of the build's keys. A join without keys is the case in which all rows share one key.

mod build;
mod probe;

use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Arc, Weak};

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use threescore_types::Result;

use crate::eval::{Evaluator, Predicates, Projection};
use crate::keys::KeyFilter;
use crate::lanes::{self, Once};
use crate::step::{self, BatchStream, Operator, Step};
use build::Built;
use probe::Probe;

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

    fn slot(&self, partition: usize) -> &Mutex<Weak<KeyFilter>> {
        &self.0[partition % self.0.len()]
    }
}

pub struct KeyFilterSource {
    pub slots: Arc<KeyFilterSlots>,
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
    Shared { built: Once<Built>, partitions_left: AtomicUsize },
}

impl HashJoin {
    /// For sides that are partitioned alike.
    pub fn partitioned(spec: Spec, build: Step, probe: Step) -> Self {
        Self { spec: Arc::new(spec), probe, tables: Tables::PerPartition(build) }
    }

    /// Builds one table from all of `build`.
    pub fn shared(spec: Spec, build: Step, probe: Step) -> Self {
        let spec = Arc::new(spec);
        let for_build = spec.clone();
        let built = Once::new(async move {
            let memory = Arc::new(build.run.reserve("hash join"));
            let batches = lanes::collect_partitions(&build, &memory).await?.concat();
            Built::new(&for_build, &build.schema, batches, memory, 0)
        });
        let partitions_left = AtomicUsize::new(probe.partitions);
        Self { spec, probe, tables: Tables::Shared { built, partitions_left } }
    }

    async fn built(&self, partition: usize) -> Result<Arc<Built>> {
        match &self.tables {
            Tables::Shared { built, .. } => built.get().await,
            Tables::PerPartition(build) => {
                let memory = Arc::new(build.run.reserve("hash join"));
                let batches = lanes::collect(build.stream(partition), &memory).await?;
                Built::new(&self.spec, &build.schema, batches, memory, partition).map(Arc::new)
            }
        }
    }

    /// Notes that a partition has been probed, and says whether its table has seen every row.
    fn finish_partition(&self) -> bool {
        match &self.tables {
            Tables::Shared { partitions_left, .. } => partitions_left.fetch_sub(1, AcqRel) == 1,
            Tables::PerPartition(_) => true,
        }
    }
}

impl Operator for HashJoin {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::after(async move {
            let built = self.built(partition).await?;
            if built.rows.num_rows() == 0 && !self.spec.yields.needs_unmatched(Side::Probe) {
                return Ok(stream::empty().boxed());
            }
            let (spec, table) = (self.spec.clone(), built.clone());
            let joined = step::expand_batches(self.probe.stream(partition), move |batch| {
                let mut probe = Probe::new(spec.clone(), table.clone(), batch)?;
                Ok(std::iter::from_fn(move || probe.next().transpose()))
            });
            if !self.spec.yields.ends_with_build() {
                return Ok(joined);
            }
            let remainder = step::after(async move {
                Ok(match self.finish_partition() {
                    true => step::from_iter(probe::build_rows(self.spec.clone(), built)),
                    false => stream::empty().boxed(),
                })
            });
            Ok(joined.chain(remainder).boxed())
        })
    }
}
