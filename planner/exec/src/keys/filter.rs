//! A summary of a join's integer keys, with which a scan drops rows that cannot match.

use std::ops::RangeInclusive;

use arrow::array::ArrayRef;
use itertools::Itertools;
use threescore_storage::segment::{Offsets, Rows};

use super::table::MULTIPLIER;

/// A bitmap over the keys' range is used while it has at most this many bits...
const EXACT_BITS_FREE: u64 = 1 << 20;
/// ...or this many for each key.
const EXACT_BITS_PER_KEY: u64 = 128;
const FEW_KEYS_MAX: usize = 1024;
const BLOOM_BITS_PER_KEY: usize = 32;

pub struct KeyFilter {
    pub range: RangeInclusive<i64>,
    /// A bit for each value in the range, or else a Bloom filter.
    bits: Vec<u64>,
    is_exact: bool,
    /// The distinct keys, if they are few enough to look up in an index.
    pub few_keys: Option<Vec<i64>>,
    /// Whether every value in the range is a key.
    pub is_dense: bool,
}

impl KeyFilter {
    /// `None` unless the keys are integers, and there is one.
    pub fn new(keys: &ArrayRef) -> Option<Self> {
        let mut values = super::integers(keys)?;
        if let Some(nulls) = keys.nulls().filter(|nulls| nulls.null_count() > 0) {
            values = nulls.valid_indices().map(|row| values[row]).collect();
        }
        let (min, max) = (*values.iter().min()?, *values.iter().max()?);
        let span = max.abs_diff(min);
        let is_exact = span < EXACT_BITS_FREE.max(values.len() as u64 * EXACT_BITS_PER_KEY);
        let mut bits;
        if is_exact {
            // The last word stays clear, for values outside the range.
            bits = vec![0; span as usize / 64 + 2];
            for offset in values.iter().map(|value| value.abs_diff(min)) {
                bits[offset as usize / 64] |= 1 << (offset % 64);
            }
        } else {
            bits = vec![0; (values.len() * BLOOM_BITS_PER_KEY / 64).next_power_of_two().max(64)];
            for &value in values.iter() {
                let (word, mask) = bloom_bits(value, bits.len());
                bits[word] |= mask;
            }
        }
        let few_keys = (values.len() <= FEW_KEYS_MAX)
            .then(|| values.iter().copied().sorted_unstable().dedup().collect());
        let keys: u64 = bits.iter().map(|word| u64::from(word.count_ones())).sum();
        Some(Self { range: min..=max, bits, is_exact, few_keys, is_dense: is_exact && keys > span })
    }

    /// The positions of those rows whose value may be a key.
    pub fn select(&self, values: &Offsets, rows: &Rows) -> Vec<u32> {
        let (bits, min) = (self.bits.as_slice(), *self.range.start());
        if self.is_exact {
            values.select(rows, |value| in_bitmap(bits, min, value))
        } else {
            values.select(rows, |value| in_bloom(bits, value))
        }
    }

    pub fn may_contain(&self, value: i64) -> bool {
        if self.is_exact {
            in_bitmap(&self.bits, *self.range.start(), value)
        } else {
            in_bloom(&self.bits, value)
        }
    }
}

#[inline(always)]
fn in_bitmap(bits: &[u64], min: i64, value: i64) -> bool {
    let offset = value.wrapping_sub(min) as u64;
    bits[((offset / 64) as usize).min(bits.len() - 1)] >> (offset % 64) & 1 != 0
}

#[inline(always)]
fn in_bloom(bits: &[u64], value: i64) -> bool {
    let (word, mask) = bloom_bits(value, bits.len());
    bits[word] & mask == mask
}

/// Two bits of one word, so that a test is one memory access.
#[inline(always)]
fn bloom_bits(value: i64, words: usize) -> (usize, u64) {
    let hash = (value as u64).wrapping_mul(MULTIPLIER);
    (
        (hash >> (64 - words.trailing_zeros())) as usize,
        1 << (hash >> 26 & 63) | 1 << (hash >> 32 & 63),
    )
}
