//! Integers, dates, times and decimals as small distances from their minimum.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType};

use super::Rows;
use super::codes::{Codes, nulls_of};

#[derive(Debug)]
pub struct Offsets {
    data_type: DataType,
    min: i64,
    max: i64,
    /// A NULL has the code after that of `max`, so that no range holds it.
    codes: Codes,
    nulls: Option<NullBuffer>,
}

/// Names the Arrow type of an array of integers of at most 64 bits as `$arrow` within `$body`.
#[macro_export]
macro_rules! with_integer_type {
    ($data_type:expr, $arrow:ident => $body:expr, _ => $otherwise:expr) => {{
        use arrow::datatypes as types;
        match $data_type {
            types::DataType::Int16 => {
                type $arrow = types::Int16Type;
                $body
            }
            types::DataType::Int32 => {
                type $arrow = types::Int32Type;
                $body
            }
            types::DataType::Int64 => {
                type $arrow = types::Int64Type;
                $body
            }
            types::DataType::Date32 => {
                type $arrow = types::Date32Type;
                $body
            }
            types::DataType::Decimal64(..) => {
                type $arrow = types::Decimal64Type;
                $body
            }
            types::DataType::Time64(_) => {
                type $arrow = types::Time64MicrosecondType;
                $body
            }
            types::DataType::Timestamp(..) => {
                type $arrow = types::TimestampMicrosecondType;
                $body
            }
            _ => $otherwise,
        }
    }};
}

impl Offsets {
    /// `None` for other types, and for values more than 32 bits apart.
    pub(super) fn encode(array: &ArrayRef) -> Option<Self> {
        with_integer_type!(array.data_type(), T => Self::encode_as(array.as_primitive::<T>()), _ => None)
    }

    fn encode_as<T: ArrowPrimitiveType<Native: Into<i64>>>(
        array: &PrimitiveArray<T>,
    ) -> Option<Self> {
        let min: i64 = arrow::compute::min(array)?.into();
        let max: i64 = arrow::compute::max(array)?.into();
        let span = u32::try_from(max.checked_sub(min)?).ok()?;
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let offset = |&value: &T::Native| value.into().wrapping_sub(min) as u32;
        let codes = match nulls {
            None => Codes::collect(span, array.values().iter().map(offset)),
            Some(nulls) => {
                let null = span.checked_add(1)?;
                let rows = array.values().iter().zip(nulls);
                Codes::collect(null, rows.map(|(it, valid)| if valid { offset(it) } else { null }))
            }
        };
        Some(Self { data_type: array.data_type().clone(), min, max, codes, nulls: nulls.cloned() })
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.codes.size_bytes() + self.nulls.as_ref().map_or(0, |nulls| nulls.buffer().len())
    }

    pub(super) fn decode(&self, rows: &Rows) -> ArrayRef {
        let min = self.min;
        let nulls = nulls_of(self.nulls.as_ref(), rows);
        with_integer_type!(
            &self.data_type,
            T => {
                let values = self.codes.map(rows, |code| min.wrapping_add(code.into()) as _);
                Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.data_type.clone()))
            },
            _ => unreachable!("only integers are encoded as offsets")
        )
    }

    /// Clears `keep[i]` unless row `start + i` lies in `range`.
    pub fn mask_range(&self, start: usize, range: &RangeInclusive<i64>, keep: &mut [u8]) {
        let (low, high) = (self.min.max(*range.start()), self.max.min(*range.end()));
        if low > high {
            return keep.fill(0);
        }
        if !self.is_within(range) {
            self.codes.mask_range(start, (low - self.min) as u32..=(high - self.min) as u32, keep);
        }
    }

    /// Whether every row lies in `range`.
    pub fn is_within(&self, range: &RangeInclusive<i64>) -> bool {
        self.nulls.is_none() && range.contains(&self.min) && range.contains(&self.max)
    }

    /// The positions of those rows whose value is not NULL and passes.
    pub fn select(&self, rows: &Rows, passes: impl Fn(i64) -> bool) -> Vec<u32> {
        let (min, span) = (self.min, (self.max - self.min) as u32);
        self.codes.select(rows, |code| (code <= span) & passes(min.wrapping_add(code.into())))
    }
}
