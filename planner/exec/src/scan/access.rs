//! Which chunks a scan reads: those of the partitions that its filters allow, and of them, where
//! that costs less, only the rows that an index finds.
//!
//! An index is tried under a budget, which is what the scan would cost. So the choice rests on the
//! true number of matches, and a wrong estimate costs one more scan at most. The scan still applies
//! all its filters to whatever is found.

use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use threescore_plan::{ColumnId, Expr, ScanColumn};
use threescore_storage::{Chunk, KeyRange, Partition, Reader, Scannable, Table};
use threescore_types::{Result, SqlType, Value};

use super::constraints::{Constraint, constraints, only_distribution, partitions_left, ranges};
use super::{Conditions, Scan, Split};
use crate::explain::{Detail, Label};
use crate::keys::KeyFilter;

/// Finding and fetching a row through an index costs about as much as scanning this many.
const ROWS_PER_ENTRY: usize = 200;
/// Below this no seek fits in a budget.
const BUDGET_MIN: usize = 8;
/// What is found is held in memory.
const BUDGET_MAX: usize = 1 << 18;
/// A lookup of fewer rows than this is tried without first asking what a scan could skip.
const FEW_ROWS: f64 = 64.0;
/// The share of the rows that a range is taken to keep, when indexes are ranked.
const RANGE_SHARE: f64 = 0.25;

pub struct Access {
    pub chunks: Vec<Arc<Chunk>>,
    /// The index that found the rows.
    pub index: Option<String>,
    pub by_join: Option<JoinLookup>,
    /// The one that a filter on the whole hash key leaves.
    pub distribution: Option<usize>,
    /// How many partitions are read, of how many.
    partitions: (usize, usize),
    /// The rows that minimum and maximum rule out, and the rest.
    skipped: (usize, usize),
}

/// All that `Access::choose` needs to know of a scan.
pub struct Request<'a> {
    pub table: &'a Arc<Table>,
    pub ids: &'a [ColumnId],
    pub columns: &'a [ScanColumn],
    pub filters: &'a [Expr],
    pub conditions: &'a Conditions,
    pub estimated_rows: f64,
}

impl Request<'_> {
    pub fn stored(&self, place: usize) -> Option<usize> {
        match self.columns[place] {
            ScanColumn::Stored(column) => Some(column),
            ScanColumn::RowId => None,
        }
    }

    /// The chunks that may have a match, and the rows of the others.
    fn surviving(&self, reader: &Reader, partitions: &[Partition]) -> (Vec<Arc<Chunk>>, usize) {
        let mut chunks = reader.chunks_in(partitions);
        let all_rows = rows_of(&chunks);
        chunks.retain(|chunk| self.conditions.may_match(|place| chunk.bounds(self.stored(place)?)));
        let skipped = all_rows - rows_of(&chunks);
        (chunks, skipped)
    }
}

fn rows_of(chunks: &[Arc<Chunk>]) -> usize {
    chunks.iter().map(|chunk| chunk.rows()).sum()
}

fn budget_for(rows: usize) -> usize {
    BUDGET_MAX.min(rows / ROWS_PER_ENTRY)
}

impl Access {
    pub fn choose(reader: &Reader, request: &Request) -> Result<Self> {
        let (table, constraints) = (request.table, constraints(request));
        let partitions = partitions_left(table, &constraints);
        reader.require_sound(&partitions)?;
        let counts = (partitions.len(), table.partitions.len());
        let (indexes, distribution) =
            (table.lookup_indexes(), only_distribution(table, &constraints));
        let mut scanned = None;
        if !indexes.is_empty() && !constraints.is_empty() {
            let budget = budget_for(match request.estimated_rows <= FEW_ROWS {
                true => partitions.iter().map(|it| reader.rows_in(it) as usize).sum(),
                false => rows_of(&scanned.insert(request.surviving(reader, &partitions)).0),
            });
            let is_promising =
                budget >= BUDGET_MIN && request.estimated_rows <= 4.0 * budget as f64;
            for (name, columns, ranges) in
                ranked(reader, table, &indexes, &constraints).filter(|_| is_promising)
            {
                if let Some(chunks) = reader.lookup(table, &partitions, columns, &ranges, budget)? {
                    let index = Some(name.to_owned());
                    return Ok(Self {
                        chunks,
                        index,
                        by_join: None,
                        distribution,
                        partitions: counts,
                        skipped: (0, 0),
                    });
                }
            }
        }
        let (chunks, skipped) = scanned.unwrap_or_else(|| request.surviving(reader, &partitions));
        let rows = rows_of(&chunks);
        let by_join = (!indexes.is_empty() && budget_for(rows) >= BUDGET_MIN).then(|| JoinLookup {
            reader: reader.clone(),
            table: table.clone(),
            partitions: partitions.into_owned(),
            indexes,
            budget: budget_for(rows),
            last: Mutex::default(),
            used: Arc::default(),
        });
        Ok(Self {
            chunks,
            index: None,
            by_join,
            distribution,
            partitions: counts,
            skipped: (skipped, rows),
        })
    }

    pub fn describe(&self, mut label: Label) -> Label {
        let ((read, all), (skipped, rest)) = (self.partitions, self.skipped);
        if all > 1 {
            label = label.with("Partitions", Detail::Text(format!("{read} of {all}")));
        }
        if skipped > 0 {
            let text = format!("{skipped} of {} rows", skipped + rest);
            label = label.with("Skipped by Min/Max", Detail::Text(text));
        }
        match &self.by_join {
            Some(lookup) => {
                label.with("Join Keys Looked Up In", Detail::Later(lookup.used.clone()))
            }
            None => label,
        }
    }
}

/// The indexes that the constraints narrow, with their ranges, from the one that promises most.
fn ranked<'a>(
    reader: &Reader,
    table: &Table,
    indexes: &'a [(String, Vec<usize>)],
    constraints: &[Constraint],
) -> impl Iterator<Item = (&'a str, &'a [usize], Vec<KeyRange>)> + use<'a> {
    let usable = indexes.iter().filter_map(|(name, columns)| {
        Some((name.as_str(), columns.as_slice(), ranges(columns, constraints)?))
    });
    let mut usable: Vec<_> = usable.collect();
    if usable.len() > 1 {
        let statistics = reader.statistics(table);
        let share = |(_, columns, ranges): &(_, &[usize], Vec<KeyRange>)| {
            let share = |range: &KeyRange| {
                let fixed = columns[..range.equal.len()].iter();
                let values: f64 =
                    fixed.map(|&it| statistics.columns[it].distinct.max(1) as f64).product();
                let is_open =
                    matches!((&range.low, &range.high), (Bound::Unbounded, Bound::Unbounded));
                (if is_open { 1.0 } else { RANGE_SHARE }) / values
            };
            ranges.iter().map(share).sum::<f64>()
        };
        usable.sort_by(|left, right| share(left).total_cmp(&share(right)));
    }
    usable.into_iter()
}

pub fn scannable(chunks: Vec<Arc<Chunk>>) -> Vec<Arc<dyn Scannable>> {
    chunks.into_iter().map(|chunk| chunk as Arc<dyn Scannable>).collect()
}

type Chunks = Arc<[Arc<dyn Scannable>]>;
/// The keys that were looked up, and what an index found for them.
type Answer = (Option<Arc<KeyFilter>>, Option<Chunks>);

/// Looks up the keys of a join above the scan, once they turn out to be few.
pub struct JoinLookup {
    reader: Reader,
    table: Arc<Table>,
    partitions: Vec<Partition>,
    indexes: Vec<(String, Vec<usize>)>,
    budget: usize,
    /// The latest keys, and what they found.
    last: Mutex<Option<Answer>>,
    /// The index, for EXPLAIN ANALYZE.
    used: Arc<Mutex<String>>,
}

impl JoinLookup {
    /// What one of the scan's partitions reads instead of the scan's chunks.
    pub fn chunks(&self, scan: &Scan, partition: usize) -> Result<Option<Chunks>> {
        let usable = scan.inbox.lock().iter().find_map(|(place, source)| {
            let ScanColumn::Stored(column) = scan.columns[*place] else { return None };
            let index = self.indexes.iter().find(|(_, columns)| columns[0] == column)?;
            let filter = source.filter(partition).filter(|filter| filter.few_keys.is_some())?;
            Some((index, filter, self.budget / source.slots.count()))
        });
        let filter = usable.as_ref().map(|(_, filter, _)| filter.clone());
        let mut last = self.last.lock();
        // Partitions that share out the rows evenly must all see the same chunks.
        if let Some((keys, chunks)) = &*last
            && (matches!(scan.split, Split::Evenly { .. })
                || keys.as_ref().map(Arc::as_ptr) == filter.as_ref().map(Arc::as_ptr))
        {
            return Ok(chunks.clone());
        }
        let found = usable.map(|(index, filter, budget)| self.look_up(index, &filter, budget));
        Ok(last.insert((filter, found.transpose()?.flatten())).1.clone())
    }

    fn look_up(
        &self,
        (name, columns): &(String, Vec<usize>),
        filter: &KeyFilter,
        budget: usize,
    ) -> Result<Option<Chunks>> {
        let keys = filter.few_keys.as_deref().unwrap_or_default();
        if keys.len() * BUDGET_MIN > budget {
            return Ok(None);
        }
        let is_decimal = matches!(self.table.columns[columns[0]].ty, SqlType::Numeric(_));
        let range = |&key: &i64| KeyRange {
            equal: vec![if is_decimal { Value::Decimal(key.into()) } else { Value::Int(key) }],
            low: Bound::Unbounded,
            high: Bound::Unbounded,
        };
        let ranges: Vec<_> = keys.iter().map(range).collect();
        let found = self.reader.lookup(&self.table, &self.partitions, columns, &ranges, budget)?;
        if found.is_some() {
            name.clone_into(&mut self.used.lock());
        }
        Ok(found.map(|chunks| scannable(chunks).into()))
    }
}
