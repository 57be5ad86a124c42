//! The functions that return their argument as it is in another row.

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt64Array, UInt64Builder};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, or, take};
use arrow::datatypes::Int32Type;
use threescore_types::{Result, bail};

use super::Layout;
use super::frames::Frames;

/// The optional second argument in a row: 1 when it is left out, `None` when it is null.
fn count_at(counts: Option<&Int32Array>, row: usize) -> Option<i64> {
    counts.map_or(Some(1), |counts| counts.is_valid(row).then(|| counts.value(row).into()))
}

/// `lead`, or with a direction of -1, `lag`.
pub(super) fn shifted(arguments: &[ArrayRef], direction: i64, layout: Layout) -> Result<ArrayRef> {
    let offsets = arguments.get(1).map(|offsets| offsets.as_primitive::<Int32Type>());
    let mut sources = UInt64Builder::with_capacity(layout.rows());
    for partition in layout.partitions {
        for row in partition.clone() {
            let source = count_at(offsets, row)
                .and_then(|offset| row.checked_add_signed((offset * direction) as isize))
                .filter(|source| partition.contains(source));
            sources.append_option(source.map(|source| source as u64));
        }
    }
    let sources = sources.finish();
    let values = take(&arguments[0], &sources, None)?;
    let [_, offsets, defaults] = arguments else { return Ok(values) };
    // A null offset gives null, not the default.
    let settled = or(&is_not_null(&sources)?, &arrow::compute::is_null(offsets)?)?;
    Ok(zip(&settled, &values, defaults)?)
}

/// `nth_value`, or without a position, `first_value`.
pub(super) fn nth_value(arguments: &[ArrayRef], frames: &Frames) -> Result<ArrayRef> {
    let positions = arguments.get(1).map(|positions| positions.as_primitive::<Int32Type>());
    let mut sources = UInt64Builder::with_capacity(frames.rows());
    for row in 0..frames.rows() {
        sources.append_option(match count_at(positions, row) {
            None => None,
            Some(..=0) => {
                bail!(InvalidArgumentForNthValue, "argument of nth_value must be greater than zero")
            }
            Some(position) => {
                let [before, own, after] = frames.pieces(row);
                before.chain(own).chain(after).nth(position as usize - 1).map(|row| row as u64)
            }
        });
    }
    Ok(take(&arguments[0], &sources.finish(), None)?)
}

pub(super) fn last_value(values: &ArrayRef, frames: &Frames) -> Result<ArrayRef> {
    let last = |row| frames.pieces(row).into_iter().flatten().next_back().map(|row| row as u64);
    Ok(take(values, &(0..frames.rows()).map(last).collect::<UInt64Array>(), None)?)
}
