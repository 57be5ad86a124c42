//! An open-addressing hash table from rows of words to dense ids.

use super::ABSENT;

/// 2^64 divided by the golden ratio: its products spread runs and strides of keys evenly.
pub const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
/// Up to this many slots the table stays sparse: collisions then cost more than cache misses.
const SPARSE_SLOTS_MAX: usize = 1 << 17;

pub struct WordTable {
    /// Words in a key.
    stride: usize,
    /// An id plus one, or zero when free. The length is a power of two.
    slots: Vec<u32>,
    /// The keys, in order of id.
    keys: Vec<u64>,
}

/// Calls a method with the stride as a constant where it is small, so that its loops unroll.
macro_rules! with_stride {
    ($table:ident.$method:ident($($argument:expr),*)) => {
        match $table.stride {
            1 => $table.$method(1, $($argument),*),
            2 => $table.$method(2, $($argument),*),
            3 => $table.$method(3, $($argument),*),
            stride => $table.$method(stride, $($argument),*),
        }
    };
}

fn slots_for(keys: usize) -> usize {
    let sparse = (keys * 4).next_power_of_two().max(64);
    if sparse <= SPARSE_SLOTS_MAX {
        sparse
    } else {
        (keys * 2).next_power_of_two().max(SPARSE_SLOTS_MAX)
    }
}

#[inline(always)]
fn home(key: &[u64], slots: usize) -> usize {
    let hash = key.iter().fold(0u64, |hash, &word| {
        (hash.rotate_left(29) ^ word ^ word >> 32).wrapping_mul(MULTIPLIER)
    });
    (hash >> (64 - slots.trailing_zeros())) as usize
}

/// Where `key` is, with its id, or else the free slot where it belongs.
#[inline(always)]
fn search(slots: &[u32], keys: &[u64], key: &[u64]) -> (usize, u32) {
    let mut slot = home(key, slots.len());
    loop {
        let id = slots[slot].wrapping_sub(1);
        if id == ABSENT {
            return (slot, id);
        }
        let held = &keys[id as usize * key.len()..][..key.len()];
        if held.iter().zip(key).fold(0, |difference, (a, b)| difference | a ^ b) == 0 {
            return (slot, id);
        }
        slot = (slot + 1) & (slots.len() - 1);
    }
}

impl WordTable {
    pub fn new(stride: usize, expected_keys: usize) -> Self {
        Self {
            stride,
            slots: vec![0; slots_for(expected_keys)],
            keys: Vec::with_capacity(expected_keys * stride),
        }
    }

    pub fn stride(&self) -> usize {
        self.stride
    }

    pub fn count(&self) -> usize {
        self.keys.len() / self.stride
    }

    pub fn size_bytes(&self) -> usize {
        size_of_val(self.slots.as_slice()) + self.keys.capacity() * size_of::<u64>()
    }

    /// Pads every key with zeros to `stride` words.
    pub fn widen(&mut self, stride: usize) {
        if stride > self.stride {
            let padding = std::iter::repeat_n(0, stride - self.stride);
            self.keys = self
                .keys
                .chunks_exact(self.stride)
                .flat_map(|key| key.iter().copied().chain(padding.clone()))
                .collect();
            self.stride = stride;
            self.rehash(stride, self.slots.len());
        }
    }

    #[inline(always)]
    fn rehash(&mut self, stride: usize, slots: usize) {
        self.slots = vec![0; slots];
        for (key, id) in self.keys.chunks_exact(stride).zip(1..) {
            let mut slot = home(key, slots);
            while self.slots[slot] != 0 {
                slot = (slot + 1) & (slots - 1);
            }
            self.slots[slot] = id;
        }
    }

    /// Sets `ids` to each row's id, and returns the rows that brought a new key.
    pub fn intern(&mut self, words: &[u64], ids: &mut Vec<usize>) -> Vec<u32> {
        let slots = slots_for(self.count() + words.len() / self.stride);
        if slots > self.slots.len() {
            with_stride!(self.rehash(slots));
        }
        with_stride!(self.intern_rows(words, ids))
    }

    #[inline(always)]
    fn intern_rows(&mut self, stride: usize, words: &[u64], ids: &mut Vec<usize>) -> Vec<u32> {
        let rows = words.len() / stride;
        let (known, mut new) = (self.count(), 0);
        let mut new_rows = vec![0; rows];
        ids.resize(rows, 0);
        self.keys.resize((known + rows) * stride, 0);
        let (slots, keys) = (self.slots.as_mut_slice(), self.keys.as_mut_slice());
        for (row, (key, out)) in words.chunks_exact(stride).zip(ids.iter_mut()).enumerate() {
            let (slot, mut id) = search(slots, keys, key);
            if id == ABSENT {
                id = (known + new) as u32;
                slots[slot] = id + 1;
                keys[id as usize * stride..][..stride].copy_from_slice(key);
                new_rows[new] = row as u32;
                new += 1;
            }
            *out = id as usize;
        }
        self.keys.truncate((known + new) * stride);
        new_rows.truncate(new);
        new_rows
    }

    pub fn find(&self, words: &[u64]) -> Vec<u32> {
        with_stride!(self.find_rows(words))
    }

    #[inline(always)]
    fn find_rows(&self, stride: usize, words: &[u64]) -> Vec<u32> {
        let mut ids = vec![ABSENT; words.len() / stride];
        for (key, id) in words.chunks_exact(stride).zip(&mut ids) {
            *id = search(&self.slots, &self.keys, key).1;
        }
        ids
    }
}
