//! The encoded keys of many rows, and their order.

use arrow::array::ArrayRef;
use threescore_types::{Result, SqlType, Value};

use crate::format::key;

/// A sort compares this much of each key as one number, with the row's place below it.
const PREFIX_BYTES: usize = 12;

#[derive(Default)]
pub(crate) struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// One column of a key.
pub(crate) struct KeyColumn<'a> {
    pub values: &'a ArrayRef,
    pub ty: &'a SqlType,
    pub descending: bool,
}

impl Keys {
    /// Appends the key of each row.
    pub fn extend(&mut self, columns: &[KeyColumn]) -> Result<()> {
        for row in 0..columns.first().map_or(0, |column| column.values.len()) {
            for KeyColumn { values, ty, descending } in columns {
                let start = self.bytes.len();
                key::encode(&Value::from_array(values, row), ty, &mut self.bytes)?;
                if *descending {
                    self.bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
                }
            }
            self.ends.push(self.bytes.len());
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    /// The rows by their keys, and equal ones in the order in which they came.
    pub fn order(&self) -> Vec<u32> {
        let word = |row: usize| {
            let (key, mut word) = (self.get(row), [0; 16]);
            let length = key.len().min(PREFIX_BYTES);
            word[..length].copy_from_slice(&key[..length]);
            u128::from_be_bytes(word) | row as u128
        };
        let mut words: Vec<u128> = (0..self.count()).map(word).collect();
        words.sort_unstable();
        let key = |word: &u128| self.get(*word as u32 as usize);
        for tied in words.chunk_by_mut(|left, right| left >> 32 == right >> 32) {
            // No key begins with another, so short ones that tie are equal.
            if tied.len() > 1 && key(&tied[0]).len() > PREFIX_BYTES {
                tied.sort_by_key(key);
            }
        }
        words.into_iter().map(|word| word as u32).collect()
    }
}
