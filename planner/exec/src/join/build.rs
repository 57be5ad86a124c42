//! The build side of a join: its rows, and the way from a key to them.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use threescore_types::{Result, bail};

use super::Spec;
use crate::batch::{self, BATCH_ROWS};
use crate::keys::{self, ABSENT, KeyFilter, KeyIndex};
use crate::memory::Reservation;

/// Integer keys index an array directly while it has at most this many entries...
const DIRECT_ENTRIES_FREE: u64 = 1 << 12;
/// ...or this many for each row.
const DIRECT_ENTRIES_PER_ROW: u64 = 32;
/// Past this many entries an array leaves the CPU's cache, and must be denser to be worth it.
const DIRECT_SPARSE_ENTRIES_MAX: u64 = 1 << 18;
const DIRECT_DENSE_ENTRIES_PER_ROW: u64 = 8;

pub struct Built {
    pub rows: RecordBatch,
    lookup: Lookup,
    /// For each row, the next with the same key. Empty when no key repeats.
    next: Vec<u32>,
    /// For each row, how it has matched so far. Empty unless the join needs to know.
    pub matches: Vec<AtomicU8>,
    pub whole: WholeSide,
    _filters: Vec<Arc<KeyFilter>>,
    _memory: Arc<Reservation>,
}

/// What `IN` must know of the build side, also of the rows in other buckets.
#[derive(Clone, Copy, Default)]
pub struct WholeSide {
    pub has_rows: bool,
    pub has_null_key: bool,
}

impl WholeSide {
    pub fn of(keys: &[ArrayRef], rows: usize) -> Self {
        Self { has_rows: rows > 0, has_null_key: keys.iter().any(|key| key.null_count() > 0) }
    }
}

/// Finds the first row with a key.
enum Lookup {
    /// No keys: every row matches.
    All,
    /// Indexed by the key less `min`. The last entry is `ABSENT`, for keys out of range.
    Direct { min: i64, first: Vec<u32> },
    /// `first` is indexed by the key's id, and is empty when ids are row numbers.
    Hashed { index: KeyIndex, first: Vec<u32> },
}

impl Built {
    /// It tells the scans below of its keys, for this `partition`. A table that holds only a part of
    /// its side must not, and has none.
    pub fn new(
        spec: &Spec,
        schema: &SchemaRef,
        batches: Vec<RecordBatch>,
        memory: Arc<Reservation>,
        partition: Option<usize>,
    ) -> Result<Self> {
        let rows = batch::concat(schema, &batches)?;
        drop(batches);
        let count = rows.num_rows();
        if count >= ABSENT as usize {
            bail!(ProgramLimitExceeded, "the smaller side of a join has more than {ABSENT} rows");
        }
        let keys = spec.build_keys.evaluate(&rows)?;
        let (lookup, next) = match keys.as_slice() {
            [] => (
                Lookup::All,
                if count > 1 { (1..count as u32).chain([ABSENT]).collect() } else { Vec::new() },
            ),
            [key] if !spec.null_matches[0] => direct(key).map_or_else(|| hashed(&keys), Ok)?,
            _ => hashed(&keys)?,
        };
        let lookup_bytes = match &lookup {
            Lookup::All => 0,
            Lookup::Direct { first, .. } => size_of_val(first.as_slice()),
            Lookup::Hashed { index, first } => index.size_bytes() + size_of_val(first.as_slice()),
        };
        let lookup_bytes = lookup_bytes + size_of_val(next.as_slice());
        memory.resize(batch::size_bytes(rows.columns()) + lookup_bytes)?;
        let publish = |(key, slots): &(usize, Arc<super::KeyFilterSlots>)| {
            slots.publish(partition?, &keys[*key])
        };
        let tracked = if spec.yields.ends_with_build() { count } else { 0 };
        Ok(Self {
            rows,
            lookup,
            next,
            matches: (0..tracked).map(|_| AtomicU8::new(0)).collect(),
            whole: WholeSide::of(&keys, count),
            _filters: spec.filters.iter().filter_map(publish).collect(),
            _memory: memory,
        })
    }

    pub fn is_unique(&self) -> bool {
        self.next.is_empty()
    }

    /// The next row with the same key as `row`, or `ABSENT`.
    pub fn after(&self, row: u32) -> u32 {
        self.next.get(row as usize).copied().unwrap_or(ABSENT)
    }

    /// For each of `rows` probe rows, the first build row with its key, or `ABSENT`.
    pub fn first_matches(
        &self,
        keys: &[ArrayRef],
        null_matches: &[bool],
        rows: usize,
    ) -> Result<Vec<u32>> {
        let mut matches = match &self.lookup {
            Lookup::All => vec![if self.rows.num_rows() == 0 { ABSENT } else { 0 }; rows],
            Lookup::Direct { min, first } => {
                let entry =
                    |value: &i64| first[(value.wrapping_sub(*min) as usize).min(first.len() - 1)];
                keys::integers(&keys[0]).unwrap_or_default().iter().map(entry).collect()
            }
            Lookup::Hashed { index, first } if first.is_empty() => index.find(keys)?,
            Lookup::Hashed { index, first } => {
                let mut ids = index.find(keys)?;
                ids.iter_mut().for_each(|id| *id = first[(*id as usize).min(first.len() - 1)]);
                ids
            }
        };
        for (key, _) in keys.iter().zip(null_matches).filter(|(_, null_matches)| !**null_matches) {
            keys::for_each_null(key, |row| matches[row] = ABSENT);
        }
        Ok(matches)
    }
}

/// Chains the rows that share an entry, in order. Gives each entry's first row, and `Built::next`.
fn chain(entries: usize, rows: usize, entry_of: impl Fn(usize) -> usize) -> (Vec<u32>, Vec<u32>) {
    let (mut first, mut next) = (vec![ABSENT; entries + 1], vec![ABSENT; rows]);
    for (row, next) in next.iter_mut().enumerate().rev() {
        *next = std::mem::replace(&mut first[entry_of(row)], row as u32);
    }
    first[entries] = ABSENT;
    if next.iter().all(|&row| row == ABSENT) {
        next = Vec::new();
    }
    (first, next)
}

fn direct(key: &ArrayRef) -> Option<(Lookup, Vec<u32>)> {
    let values = keys::integers(key).filter(|_| key.null_count() == 0)?;
    let (min, max) = (*values.iter().min()?, *values.iter().max()?);
    let (span, rows) = (max.abs_diff(min), values.len() as u64);
    let sparse = DIRECT_SPARSE_ENTRIES_MAX.min(rows * DIRECT_ENTRIES_PER_ROW);
    if span >= DIRECT_ENTRIES_FREE.max(sparse).max(rows * DIRECT_DENSE_ENTRIES_PER_ROW) {
        return None;
    }
    let (first, next) =
        chain(span as usize + 1, values.len(), |row| values[row].abs_diff(min) as usize);
    Some((Lookup::Direct { min, first }, next))
}

fn hashed(keys: &[ArrayRef]) -> Result<(Lookup, Vec<u32>)> {
    let rows = keys[0].len();
    let mut index = KeyIndex::new(keys.iter().map(|key| key.data_type()), rows)?;
    let (mut ids, mut batch_ids) = (Vec::with_capacity(rows), Vec::new());
    for start in (0..rows).step_by(BATCH_ROWS) {
        let batch: Vec<ArrayRef> =
            keys.iter().map(|key| key.slice(start, BATCH_ROWS.min(rows - start))).collect();
        index.intern(&batch, &mut batch_ids)?;
        ids.extend(batch_ids.iter().map(|&id| id as u32));
    }
    let (first, next) = match index.count() {
        count if count == rows => Default::default(),
        count => chain(count, rows, |row| ids[row] as usize),
    };
    Ok((Lookup::Hashed { index, first }, next))
}
