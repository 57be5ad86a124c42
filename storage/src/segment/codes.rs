//! Unsigned integers in the narrowest width that holds them, and the loops that test them.

use std::ops::RangeInclusive;

use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::Rows;

#[derive(Debug)]
pub(super) enum Codes {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
}

/// Compiles `$body` once for each width, so that each loop is tight.
macro_rules! each_width {
    ($codes:expr, $slice:ident => $body:expr) => {
        match $codes {
            Codes::U8($slice) => $body,
            Codes::U16($slice) => $body,
            Codes::U32($slice) => $body,
        }
    };
}

fn widen(code: impl Into<u32>) -> u32 {
    code.into()
}

impl Codes {
    pub(super) fn collect(largest: u32, codes: impl Iterator<Item = u32>) -> Self {
        if largest <= u8::MAX.into() {
            Self::U8(codes.map(|code| code as u8).collect())
        } else if largest <= u16::MAX.into() {
            Self::U16(codes.map(|code| code as u16).collect())
        } else {
            Self::U32(codes.collect())
        }
    }

    pub(super) fn size_bytes(&self) -> usize {
        each_width!(self, codes => size_of_val(codes.as_slice()))
    }

    pub(super) fn map<T>(&self, rows: &Rows, value: impl Fn(u32) -> T) -> Vec<T> {
        each_width!(self, codes => match rows {
            Rows::Run(run) => codes[run.clone()].iter().map(|&code| value(widen(code))).collect(),
            Rows::At(positions) => {
                let codes = codes.as_slice();
                positions.iter().map(|&row| value(widen(codes[row as usize]))).collect()
            }
        })
    }

    /// Clears `keep[i]` unless row `start + i` has a code in `range`, which must fit the width.
    pub(super) fn mask_range(&self, start: usize, range: RangeInclusive<u32>, keep: &mut [u8]) {
        let (low, span) = (*range.start(), range.end() - range.start());
        macro_rules! mask {
            ($codes:ident, $width:ty) => {
                for (keep, code) in keep.iter_mut().zip(&$codes[start..]) {
                    *keep &= u8::from(code.wrapping_sub(low as $width) <= span as $width);
                }
            };
        }
        match self {
            Self::U8(codes) => mask!(codes, u8),
            Self::U16(codes) => mask!(codes, u16),
            Self::U32(codes) => mask!(codes, u32),
        }
    }

    /// Clears `keep[i]` unless the code of row `start + i` passes.
    pub(super) fn mask(&self, start: usize, keep: &mut [u8], passes: impl Fn(u32) -> bool) {
        each_width!(self, codes => for (keep, &code) in keep.iter_mut().zip(&codes[start..]) {
            *keep &= u8::from(passes(widen(code)));
        })
    }

    /// Keeps the positions whose code passes, without a branch that depends on the data.
    pub(super) fn retain(&self, positions: &mut Vec<u32>, passes: impl Fn(u32) -> bool) {
        let mut kept = 0;
        let slots = positions.as_mut_slice();
        each_width!(self, codes => {
            let codes = codes.as_slice();
            for index in 0..slots.len() {
                let row = slots[index];
                slots[kept] = row;
                kept += usize::from(passes(widen(codes[row as usize])));
            }
        });
        positions.truncate(kept);
    }
}

/// The validity of the chosen rows.
pub(super) fn nulls_of(nulls: Option<&NullBuffer>, rows: &Rows) -> Option<NullBuffer> {
    let nulls = nulls?;
    let chosen = match rows {
        Rows::Run(run) => nulls.slice(run.start, run.len()),
        Rows::At(positions) => NullBuffer::new(BooleanBuffer::collect_bool(positions.len(), |i| {
            nulls.is_valid(positions[i] as usize)
        })),
    };
    (chosen.null_count() > 0).then_some(chosen)
}
