//! Sorts row numbers by keys in Arrow's row format, mostly by comparing integers.
//!
//! Many bytes of such keys are the same in every row: null flags, and the high bytes of small
//! numbers. The first twelve bytes that do vary are packed above the row's number in a `u128`.

use arrow::row::Rows;

const PREFIX_BYTES: usize = 12;
/// How far into the keys varying bytes are looked for.
const EXAMINED_BYTES_MAX: usize = 128;

pub struct Sorter<'a> {
    keys: &'a Rows,
    /// The places of the prefix's bytes.
    varying: Vec<usize>,
    /// Whether equal prefixes mean equal keys.
    is_complete: bool,
    packed: Vec<u128>,
}

impl<'a> Sorter<'a> {
    pub fn new(keys: &'a Rows) -> Self {
        let first = keys.iter().next().map_or(&[][..], |row| row.data());
        let mut differences = vec![0; first.len().min(EXAMINED_BYTES_MAX)];
        let (mut shortest, mut longest) = (differences.len(), 0);
        for key in keys.iter().map(|row| row.data()) {
            (shortest, longest) = (shortest.min(key.len()), longest.max(key.len()));
            for ((difference, a), b) in differences.iter_mut().zip(first).zip(key) {
                *difference |= a ^ b;
            }
        }
        let varies = |place: &usize| *place >= shortest || differences[*place] != 0;
        let mut varying: Vec<usize> = (0..longest).filter(varies).take(PREFIX_BYTES + 1).collect();
        // No key is the beginning of another, so padding with zeros makes none equal.
        let is_complete = varying.len() <= PREFIX_BYTES;
        varying.truncate(PREFIX_BYTES);
        Self { keys, varying, is_complete, packed: Vec::new() }
    }

    /// Sorts `rows`, equal keys by row number, and tells `peers` the length of each run of those.
    pub fn sort(&mut self, rows: &mut [u32], mut peers: impl FnMut(usize)) {
        let key = |packed: &u128| self.keys.row(*packed as u32 as usize).data();
        let pack = |&row: &u32| {
            let bytes = self.keys.row(row as usize).data();
            let byte = |place: &usize| u128::from(bytes.get(*place).copied().unwrap_or(0));
            let prefix = self.varying.iter().fold(0, |prefix, place| prefix << 8 | byte(place));
            prefix << u32::BITS | u128::from(row)
        };
        self.packed.clear();
        self.packed.extend(rows.iter().map(pack));
        self.packed.sort_unstable();
        for run in self.packed.chunk_by_mut(|a, b| a >> u32::BITS == b >> u32::BITS) {
            if self.is_complete || run.len() == 1 {
                peers(run.len());
            } else {
                run.sort_by_key(key);
                run.chunk_by(|a, b| key(a) == key(b)).for_each(|equal| peers(equal.len()));
            }
        }
        rows.iter_mut().zip(&self.packed).for_each(|(row, packed)| *row = *packed as u32);
    }
}
