//! Numbers the distinct keys of joins, groups and IN lists.
//!
//! Each row's key becomes a few 64-bit words, so one hash table serves every combination of types:
//!
//! ```text
//! (42, 'AIR', 'a long comment')  ->  [42, 3:'AIR', interned #7]  ->  id 0
//! ```

mod filter;
mod table;
mod words;

use std::borrow::Cow;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use threescore_storage::with_integer_type;
use threescore_types::Result;

pub use filter::KeyFilter;
use table::WordTable;
use words::ColumnEncoder;

/// Stands for no id, and for no row.
pub const ABSENT: u32 = u32::MAX;

/// Gives ids from 0 to distinct keys, in order of arrival. NULL equals NULL.
pub struct KeyIndex {
    encoders: Vec<ColumnEncoder>,
    /// Words that hold values. Words of NULL flags follow, but only once a NULL has been seen.
    value_words: usize,
    table: WordTable,
    words: Vec<u64>,
}

impl KeyIndex {
    pub fn new<'a>(
        types: impl IntoIterator<Item = &'a DataType>,
        expected_keys: usize,
    ) -> Result<Self> {
        let encoders: Vec<_> = types.into_iter().map(ColumnEncoder::new).collect::<Result<_>>()?;
        let value_words = encoders.iter().map(ColumnEncoder::words).sum();
        Ok(Self {
            encoders,
            value_words,
            table: WordTable::new(value_words, expected_keys),
            words: Vec::new(),
        })
    }

    pub fn count(&self) -> usize {
        self.table.count()
    }

    pub fn size_bytes(&self) -> usize {
        self.table.size_bytes() + self.encoders.iter().map(ColumnEncoder::size_bytes).sum::<usize>()
    }

    /// Sets `ids` to the id of each row's key, and returns the rows that brought a new one.
    pub fn intern(&mut self, keys: &[ArrayRef], ids: &mut Vec<usize>) -> Result<Vec<u32>> {
        if keys.iter().any(|key| key.null_count() > 0) {
            self.table.widen(self.value_words + keys.len().div_ceil(64));
        }
        let stride = self.table.stride();
        self.words.resize(keys[0].len() * stride, 0);
        let mut place = 0;
        for (encoder, key) in self.encoders.iter_mut().zip(keys) {
            encoder.intern(key, &mut self.words, place, stride)?;
            place += encoder.words();
        }
        flag_nulls(keys, &self.encoders, &mut self.words, stride);
        Ok(self.table.intern(&self.words, ids))
    }

    /// The id of each row's key, or `ABSENT`.
    pub fn find(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let stride = self.table.stride();
        let mut words = vec![0; keys[0].len() * stride];
        let mut place = 0;
        for (encoder, key) in self.encoders.iter().zip(keys) {
            encoder.find(key, &mut words, place, stride)?;
            place += encoder.words();
        }
        flag_nulls(keys, &self.encoders, &mut words, stride);
        let mut ids = self.table.find(&words);
        if stride == self.value_words {
            keys.iter().for_each(|key| for_each_null(key, |row| ids[row] = ABSENT));
        }
        Ok(ids)
    }
}

/// Blanks the words under each NULL and sets its flag, if the rows have room for flags.
fn flag_nulls(keys: &[ArrayRef], encoders: &[ColumnEncoder], words: &mut [u64], stride: usize) {
    let value_words = encoders.iter().map(ColumnEncoder::words).sum();
    if stride == value_words {
        return;
    }
    for flags in value_words..stride {
        words.chunks_exact_mut(stride).for_each(|row| row[flags] = 0);
    }
    let mut place = 0;
    for (column, (key, encoder)) in keys.iter().zip(encoders).enumerate() {
        for_each_null(key, |row| {
            words[row * stride + place..][..encoder.words()].fill(0);
            words[row * stride + value_words + column / 64] |= 1 << (column % 64);
        });
        place += encoder.words();
    }
}

pub fn for_each_null(array: &ArrayRef, visit: impl FnMut(usize)) {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(visit);
    }
}

/// The values of an array of integers, dates, times or narrow decimals, whatever lies under NULLs.
pub fn integers(array: &ArrayRef) -> Option<Cow<'_, [i64]>> {
    fn widen<T: arrow::datatypes::ArrowNativeType + Into<i64>>(
        values: &arrow::buffer::ScalarBuffer<T>,
    ) -> Cow<'_, [i64]> {
        if size_of::<T>() == size_of::<i64>() {
            return Cow::Borrowed(values.inner().typed_data());
        }
        values.iter().map(|&value| value.into()).collect()
    }
    with_integer_type!(array.data_type(), T => Some(widen(array.as_primitive::<T>().values())), _ => None)
}
