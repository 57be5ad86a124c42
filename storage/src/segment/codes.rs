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

    /// The positions of the rows whose code passes, found without a branch on the data.
    pub(super) fn select(&self, rows: &Rows, passes: impl Fn(u32) -> bool) -> Vec<u32> {
        #[inline(always)]
        fn passing(tested: impl ExactSizeIterator<Item = (u32, bool)>) -> Vec<u32> {
            let (mut positions, mut count) = (vec![0; tested.len()], 0);
            for (row, passes) in tested {
                positions[count] = row;
                count += usize::from(passes);
            }
            positions.truncate(count);
            positions
        }
        each_width!(self, codes => match (rows, codes.as_slice()) {
            (Rows::Run(run), codes) => {
                let rows = run.clone().zip(&codes[run.clone()]);
                passing(rows.map(|(row, &code)| (row as u32, passes(widen(code)))))
            }
            (Rows::At(positions), codes) => {
                passing(positions.iter().map(|&row| (row, passes(widen(codes[row as usize])))))
            }
        })
    }
}

/// The validity of the chosen rows.
pub(super) fn nulls_of(nulls: Option<&NullBuffer>, rows: &Rows) -> Option<NullBuffer> {
    let nulls = nulls?;
    let chosen = match rows {
        Rows::Run(run) => nulls.slice(run.start, run.len()),
        Rows::At(positions) => {
            let (bytes, offset) = (nulls.validity(), nulls.offset());
            let pack = |rows: &[u32]| {
                rows.iter().rev().fold(0, |byte, &row| {
                    let bit = offset + row as usize;
                    byte << 1 | bytes[bit / 8] >> (bit % 8) & 1
                })
            };
            let (groups, rest) = positions.as_chunks::<8>();
            let packed: Vec<u8> = groups.iter().map(|it| pack(it)).chain([pack(rest)]).collect();
            NullBuffer::new(BooleanBuffer::new(packed.into(), 0, positions.len()))
        }
    };
    (chosen.null_count() > 0).then_some(chosen)
}
