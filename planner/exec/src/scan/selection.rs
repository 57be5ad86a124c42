//! Decides which rows of a window a scan yields, cheapest test first.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, UInt32Array};
use threescore_plan::ScanColumn;
use threescore_storage::Scannable;
use threescore_storage::segment::{Rows, Segment};
use threescore_types::{Result, Value};

use super::conditions::{Condition, as_integer};
use super::{Piece, Scan, Selected};
use crate::join::KeyFilterSource;
use crate::keys::{self, KeyFilter};

/// A key filter is judged after this many rows...
const TRIAL_ROWS: usize = 2048;
/// ...and given up if it lets more than this share through.
const USEFUL_PASS_RATE_MAX: f64 = 0.75;
/// Keys that span less of a column's range than this are first tested as a range, many at a time.
const NARROW_RANGE_SHARE_MAX: f64 = 0.5;

/// How one condition is tested on the current chunk.
enum Test {
    Range(Arc<Segment>),
    /// Which entries of the segment's dictionary pass.
    Entries(Arc<Segment>, Vec<bool>),
    /// On widened values.
    Evaluate,
}

struct JoinKeys {
    place: usize,
    filter: Arc<KeyFilter>,
    is_optional: bool,
    /// The current chunk's segment, if the keys' range alone rules out much of it.
    narrows: Option<Arc<Segment>>,
    tested: usize,
    passed: usize,
}

impl JoinKeys {
    fn pass_rate(&self) -> f64 {
        self.passed as f64 / self.tested.max(1) as f64
    }
}

pub struct Selector {
    tests: Vec<Test>,
    join_keys: Vec<JoinKeys>,
    keep: Vec<u8>,
}

impl Selector {
    pub fn new(inbox: &[(usize, KeyFilterSource)], partition: usize) -> Self {
        let ready = |(place, source): &(usize, KeyFilterSource)| {
            let filter = source.filter(partition)?;
            Some(JoinKeys {
                place: *place,
                filter,
                is_optional: source.is_optional,
                narrows: None,
                tested: 0,
                passed: 0,
            })
        };
        Self {
            tests: Vec::new(),
            join_keys: inbox.iter().filter_map(ready).collect(),
            keep: Vec::new(),
        }
    }

    pub fn may_match(&self, scan: &Scan, chunk: &dyn Scannable) -> bool {
        let overlaps = |keys: &JoinKeys| {
            let (min, max) = integer_bounds(scan, chunk, keys.place)?;
            Some(min <= *keys.filter.range.end() && max >= *keys.filter.range.start())
        };
        scan.conditions.may_match(|place| bounds(scan, chunk, place))
            && self.join_keys.iter().all(|keys| overlaps(keys) != Some(false))
    }

    /// Chooses the tests for a new chunk.
    pub fn begin(&mut self, scan: &Scan, piece: &mut Piece) -> Result<()> {
        let choose = |condition: &Condition| {
            if !condition.is_simple {
                return Ok(Test::Evaluate);
            }
            let segment = piece.segment(scan, condition.places[0])?;
            Ok(match &*segment {
                Segment::Offsets(_) if condition.range.is_some() => Test::Range(segment),
                Segment::Dictionary(dictionary)
                    if dictionary.entries().len() < piece.rows.len() =>
                {
                    let entries = dictionary.entries();
                    let count = entries.len();
                    let passing = condition.predicates.passing(&[entries], count)?;
                    let mut pass = vec![passing.is_none(); count];
                    passing
                        .iter()
                        .flat_map(UInt32Array::values)
                        .for_each(|&entry| pass[entry as usize] = true);
                    Test::Entries(segment, pass)
                }
                _ => Test::Evaluate,
            })
        };
        self.tests = scan.conditions.list.iter().map(choose).collect::<Result<_>>()?;
        for keys in &mut self.join_keys {
            keys.narrows = None;
            let Some((min, max)) = integer_bounds(scan, &*piece.chunk, keys.place) else {
                continue;
            };
            let range = &keys.filter.range;
            let share = range.end().abs_diff(*range.start()) as f64 / max.abs_diff(min) as f64;
            if keys.filter.is_dense || share < NARROW_RANGE_SHARE_MAX {
                let segment = piece.segment(scan, keys.place)?;
                keys.narrows = matches!(*segment, Segment::Offsets(_)).then_some(segment);
            }
        }
        Ok(())
    }

    pub fn select(
        &mut self,
        scan: &Scan,
        piece: &mut Piece,
        window: Range<usize>,
    ) -> Result<Selected> {
        let mut selected = self.test_compact(scan, &*piece.chunk, window);
        if !self.join_keys.is_empty() {
            selected = self.test_join_keys(scan, piece, selected)?;
        }
        for (condition, test) in scan.conditions.list.iter().zip(&self.tests) {
            if matches!(test, Test::Evaluate) && selected.len() > 0 {
                let columns = piece.read(scan, &condition.places, &selected)?;
                if let Some(passing) = condition.predicates.passing(&columns, selected.len())? {
                    let passing = passing.values().iter();
                    selected = Selected::At(match &selected {
                        Selected::Run(rows) => UInt32Array::from_iter_values(
                            passing.map(|row| row + rows.start as u32),
                        ),
                        Selected::At(rows) => UInt32Array::from_iter_values(
                            passing.map(|&row| rows.value(row as usize)),
                        ),
                    });
                }
            }
        }
        Ok(selected)
    }

    /// Applies the tests that run over whole windows of codes, and leaves out deleted rows.
    fn test_compact(
        &mut self,
        scan: &Scan,
        chunk: &dyn Scannable,
        window: Range<usize>,
    ) -> Selected {
        let narrowing = || {
            self.join_keys.iter().filter_map(|keys| match keys.narrows.as_deref() {
                Some(Segment::Offsets(offsets)) if !offsets.is_within(&keys.filter.range) => {
                    Some((offsets, &keys.filter.range))
                }
                _ => None,
            })
        };
        if chunk.deleted().is_none()
            && narrowing().next().is_none()
            && self.tests.iter().all(|test| matches!(test, Test::Evaluate))
        {
            return Selected::Run(window);
        }
        self.keep.clear();
        self.keep.resize(window.len(), 1);
        for (condition, test) in scan.conditions.list.iter().zip(&self.tests) {
            match test {
                Test::Range(segment) => {
                    if let (Segment::Offsets(offsets), Some(range)) = (&**segment, &condition.range)
                    {
                        offsets.mask_range(window.start, range, &mut self.keep);
                    }
                }
                Test::Entries(segment, pass) => {
                    if let Segment::Dictionary(dictionary) = &**segment {
                        dictionary.mask(window.start, pass, &mut self.keep);
                    }
                }
                Test::Evaluate => {}
            }
        }
        for (offsets, range) in narrowing() {
            offsets.mask_range(window.start, range, &mut self.keep);
        }
        if let Some(deleted) = chunk.deleted() {
            let rows = deleted.range(window.start as u32..window.end as u32);
            rows.for_each(|row| self.keep[row as usize - window.start] = 0);
        }
        let positions = kept_positions(&mut self.keep, window.start as u32);
        if positions.len() == window.len() {
            Selected::Run(window)
        } else {
            Selected::At(positions.into())
        }
    }

    fn test_join_keys(
        &mut self,
        scan: &Scan,
        piece: &mut Piece,
        mut selected: Selected,
    ) -> Result<Selected> {
        for keys in &mut self.join_keys {
            if selected.len() == 0 || (keys.narrows.is_some() && keys.filter.is_dense) {
                continue;
            }
            let rows = match &selected {
                Selected::Run(rows) => Rows::Run(rows.clone()),
                Selected::At(positions) => Rows::At(positions.values()),
            };
            let positions = match &*piece.segment(scan, keys.place)? {
                Segment::Offsets(offsets) => keys.filter.select(offsets, &rows),
                _ => {
                    let array = piece.read(scan, &[keys.place], &selected)?.remove(0);
                    let Some(values) = keys::integers(&array) else { continue };
                    let passes =
                        |row: &usize| array.is_valid(*row) && keys.filter.may_contain(values[*row]);
                    (0..values.len()).filter(passes).map(|row| rows.position(row)).collect()
                }
            };
            keys.tested += selected.len();
            keys.passed += positions.len();
            if positions.len() < selected.len() {
                selected = Selected::At(positions.into());
            }
        }
        self.join_keys.retain(|keys| {
            !keys.is_optional
                || keys.tested < TRIAL_ROWS
                || keys.pass_rate() <= USEFUL_PASS_RATE_MAX
        });
        self.join_keys.sort_by(|a, b| a.pass_rate().total_cmp(&b.pass_rate()));
        Ok(selected)
    }
}

fn bounds(scan: &Scan, chunk: &dyn Scannable, place: usize) -> Option<(Value, Value)> {
    match scan.columns[place] {
        ScanColumn::Stored(column) => chunk.bounds(column),
        ScanColumn::RowId => None,
    }
}

fn integer_bounds(scan: &Scan, chunk: &dyn Scannable, place: usize) -> Option<(i64, i64)> {
    let (min, max) = bounds(scan, chunk, place)?;
    as_integer(&min).zip(as_integer(&max))
}

/// For each byte, the places of its set bits, and how many they are.
static SET_BITS: [([u32; 8], usize); 256] = {
    let mut table = [([0; 8], 0); 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        if byte >> bit & 1 == 1 {
            table[byte].0[table[byte].1] = bit as u32;
            table[byte].1 += 1;
        }
        index += 1;
    }
    table
};

/// The positions, counted from `first`, at which `keep` is 1: eight at a time, with no branch.
fn kept_positions(keep: &mut Vec<u8>, first: u32) -> Vec<u32> {
    keep.resize(keep.len().next_multiple_of(8), 0);
    let groups = keep.as_chunks::<8>().0;
    // Multiplying gathers the lowest bit of each of the eight bytes into the top byte.
    let bits_of = |group: &[u8; 8]| {
        (u64::from_le_bytes(*group).wrapping_mul(0x0102_0408_1020_4080) >> 56) as usize
    };
    let total: usize = keep.chunks(128).map(|run| usize::from(run.iter().sum::<u8>())).sum();
    let mut positions = vec![0; total + 8];
    let mut count = 0;
    for (group, start) in groups.iter().zip((first..).step_by(8)) {
        let (places, set) = &SET_BITS[bits_of(group)];
        positions[count..count + 8].copy_from_slice(&places.map(|place| start + place));
        count += set;
    }
    positions.truncate(total);
    positions
}
