//! Turns one key column into words that are equal exactly when the values are.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::datatypes::{ByteViewType, DataType};
use arrow::row::{RowConverter, SortField};
use hashbrown::HashTable;
use threescore_storage::with_integer_type;
use threescore_types::Result;

/// Text this short is its own word: the bytes, under a top byte that holds the length.
const INLINE_BYTES_MAX: u32 = 7;
/// The top byte of a word that holds an interned id.
const INTERNED: u64 = 0xFF << 56;
/// The word of text that was never interned, which is in no table.
const UNKNOWN: u64 = u64::MAX;
const RECENT_VIEWS: usize = 512;

pub struct ColumnEncoder {
    form: Form,
    interner: Interner,
}

enum Form {
    Integer,
    /// Floats and wide decimals, by their bytes.
    Fixed {
        bytes: usize,
    },
    Text,
    Binary,
    /// Everything else, through Arrow's row format.
    Other(RowConverter),
}

impl ColumnEncoder {
    pub fn new(data_type: &DataType) -> Result<Self> {
        let form = match (data_type, data_type.primitive_width()) {
            _ if with_integer_type!(data_type, _T => true, _ => false) => Form::Integer,
            (_, Some(bytes)) => Form::Fixed { bytes },
            (DataType::Utf8View, _) => Form::Text,
            (DataType::BinaryView, _) => Form::Binary,
            _ => Form::Other(RowConverter::new(vec![SortField::new(data_type.clone())])?),
        };
        Ok(Self { form, interner: Interner::default() })
    }

    pub fn words(&self) -> usize {
        match self.form {
            Form::Fixed { bytes } => bytes.div_ceil(8),
            _ => 1,
        }
    }

    pub fn size_bytes(&self) -> usize {
        self.interner.bytes.capacity() + self.interner.entries.capacity() * size_of::<Entry>()
    }

    /// Writes each row's words at `place` within its `stride`, remembering long values.
    pub fn intern(
        &mut self,
        key: &ArrayRef,
        words: &mut [u64],
        place: usize,
        stride: usize,
    ) -> Result<()> {
        self.form.encode(key, words, place, stride, &mut |bytes| self.interner.intern(bytes))
    }

    /// As `intern`, but a long value that was never seen gets a word that matches nothing.
    pub fn find(
        &self,
        key: &ArrayRef,
        words: &mut [u64],
        place: usize,
        stride: usize,
    ) -> Result<()> {
        self.form.encode(key, words, place, stride, &mut |bytes| self.interner.find(bytes))
    }
}

impl Form {
    fn encode(
        &self,
        key: &ArrayRef,
        words: &mut [u64],
        place: usize,
        stride: usize,
        long: &mut dyn FnMut(&[u8]) -> u64,
    ) -> Result<()> {
        if key.is_empty() {
            return Ok(());
        }
        match self {
            Self::Integer => with_integer_type!(
                key.data_type(),
                T => words.chunks_exact_mut(stride).zip(key.as_primitive::<T>().values().iter()).for_each(|(row, &value)| row[place] = value as u64),
                _ => {}
            ),
            Self::Fixed { bytes } => {
                let data = key.to_data();
                let values = data.buffers()[0][data.offset() * bytes..].chunks_exact(*bytes);
                for (row, value) in words.chunks_exact_mut(stride).zip(values) {
                    for (word, part) in row[place..].iter_mut().zip(value.chunks(8)) {
                        let mut padded = [0; 8];
                        padded[..part.len()].copy_from_slice(part);
                        *word = u64::from_le_bytes(padded);
                    }
                }
            }
            Self::Text => encode_views(key.as_string_view(), &mut words[place..], stride, long),
            Self::Binary => encode_views(key.as_binary_view(), &mut words[place..], stride, long),
            Self::Other(converter) => {
                let values = converter.convert_columns(std::slice::from_ref(key))?;
                let rows = words.chunks_exact_mut(stride);
                rows.zip(&values).for_each(|(row, value)| row[place] = long(value.data()));
            }
        }
        Ok(())
    }
}

fn encode_views<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    words: &mut [u64],
    stride: usize,
    long: &mut dyn FnMut(&[u8]) -> u64,
) {
    let views: &[u128] = array.views();
    let mut lengths = 0;
    for (row, &view) in views.iter().enumerate() {
        lengths |= view as u32;
        words[row * stride] = (view >> 32) as u64 | u64::from(view as u32) << 56;
    }
    if lengths <= INLINE_BYTES_MAX {
        return;
    }
    // Within one array equal views are equal text, and text from a dictionary repeats its views.
    let slots = (2 * views.len()).next_power_of_two().min(RECENT_VIEWS);
    let mut recent = vec![(0u128, 0u64); slots];
    for (row, &view) in views.iter().enumerate().filter(|(_, it)| **it as u32 > INLINE_BYTES_MAX) {
        let mixed = (view as u64 ^ (view >> 64) as u64).wrapping_mul(super::table::MULTIPLIER);
        let entry = &mut recent[(mixed >> 48) as usize & (slots - 1)];
        if entry.0 != view {
            if array.is_null(row) {
                continue;
            }
            *entry = (view, long(array.value(row).as_ref()));
        }
        words[row * stride] = entry.1;
    }
}

/// Long values, each stored once. A value's id is where its bytes start.
#[derive(Default)]
struct Interner {
    bytes: Vec<u8>,
    entries: HashTable<Entry>,
    hasher: foldhash::fast::RandomState,
}

struct Entry {
    hash: u64,
    bytes: std::ops::Range<usize>,
}

impl Interner {
    fn lookup(&self, hash: u64, value: &[u8]) -> Option<u64> {
        let entry = self
            .entries
            .find(hash, |entry| entry.hash == hash && self.bytes[entry.bytes.clone()] == *value)?;
        Some(INTERNED | entry.bytes.start as u64)
    }

    fn find(&self, value: &[u8]) -> u64 {
        self.lookup(self.hasher.hash_one(value), value).unwrap_or(UNKNOWN)
    }

    fn intern(&mut self, value: &[u8]) -> u64 {
        let hash = self.hasher.hash_one(value);
        self.lookup(hash, value).unwrap_or_else(|| {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(value);
            self.entries.insert_unique(
                hash,
                Entry { hash, bytes: start..self.bytes.len() },
                |entry| entry.hash,
            );
            INTERNED | start as u64
        })
    }
}
