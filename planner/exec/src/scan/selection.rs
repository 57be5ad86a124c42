//! Decides which rows of a window a scan yields, cheapest test first.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, UInt32Array};
use threescore_plan::ScanColumn;
use threescore_storage::Chunk;
use threescore_storage::segment::Segment;
use threescore_types::Result;

use super::conditions::{Condition, as_integer};
use super::{Piece, Scan, Selected};
use crate::join::KeyFilterSource;
use crate::keys::{self, KeyFilter};

/// A key filter is judged after this many rows...
const TRIAL_ROWS: usize = 2048;
/// ...and given up if it lets more than this share through.
const USEFUL_PASS_RATE_MAX: f64 = 0.75;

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

    pub fn may_match(&self, scan: &Scan, chunk: &Chunk) -> bool {
        let extremes = |place: usize| match scan.columns[place] {
            ScanColumn::Stored(column) => chunk.bounds(column),
            ScanColumn::RowId => None,
        };
        let overlaps = |keys: &JoinKeys| {
            let (min, max) = extremes(keys.place)?;
            Some(
                as_integer(&min)? <= *keys.filter.range.end()
                    && as_integer(&max)? >= *keys.filter.range.start(),
            )
        };
        scan.conditions.may_match(extremes)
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
        Ok(())
    }

    pub fn select(
        &mut self,
        scan: &Scan,
        piece: &mut Piece,
        window: Range<usize>,
    ) -> Result<Selected> {
        let mut selected = self.test_compact(scan, &piece.chunk, window);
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
    fn test_compact(&mut self, scan: &Scan, chunk: &Chunk, window: Range<usize>) -> Selected {
        if chunk.deleted().is_none() && self.tests.iter().all(|test| matches!(test, Test::Evaluate))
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
        selected: Selected,
    ) -> Result<Selected> {
        let mut positions: Vec<u32> = match &selected {
            Selected::Run(rows) => (rows.start as u32..rows.end as u32).collect(),
            Selected::At(positions) => positions.values().to_vec(),
        };
        for keys in &mut self.join_keys {
            if positions.is_empty() {
                break;
            }
            keys.tested += positions.len();
            match &*piece.segment(scan, keys.place)? {
                Segment::Offsets(offsets) => keys.filter.retain(offsets, &mut positions),
                segment => {
                    let array = segment.take(&positions.clone().into())?;
                    if let Some(values) = keys::integers(&array) {
                        let mut passes = (0..)
                            .map(|row| array.is_valid(row) && keys.filter.may_contain(values[row]));
                        positions.retain(|_| passes.next() == Some(true));
                    }
                }
            }
            keys.passed += positions.len();
        }
        self.join_keys.retain(|keys| {
            !keys.is_optional
                || keys.tested < TRIAL_ROWS
                || keys.pass_rate() <= USEFUL_PASS_RATE_MAX
        });
        self.join_keys.sort_by(|a, b| a.pass_rate().total_cmp(&b.pass_rate()));
        Ok(if positions.len() == selected.len() {
            selected
        } else {
            Selected::At(positions.into())
        })
    }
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
