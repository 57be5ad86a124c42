//! The functions of a row's place in its partition.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int32Builder, Int64Array};
use arrow::datatypes::Int32Type;
use threescore_types::{Result, bail};

use super::Layout;

pub(super) fn row_number(layout: Layout) -> ArrayRef {
    let mut numbers = Vec::with_capacity(layout.rows());
    for partition in layout.partitions {
        numbers.extend(1..=partition.len() as i64);
    }
    Arc::new(Int64Array::from(numbers))
}

pub(super) fn rank(layout: Layout) -> ArrayRef {
    let ranks = per_group(layout, |partition, peers, _| (peers.start - partition.start + 1) as i64);
    Arc::new(Int64Array::from(ranks))
}

pub(super) fn dense_rank(layout: Layout) -> ArrayRef {
    Arc::new(Int64Array::from(per_group(layout, |_, _, index| index as i64 + 1)))
}

pub(super) fn percent_rank(layout: Layout) -> ArrayRef {
    Arc::new(Float64Array::from(per_group(layout, |partition, peers, _| {
        (peers.start - partition.start) as f64 / (partition.len() - 1).max(1) as f64
    })))
}

pub(super) fn cume_dist(layout: Layout) -> ArrayRef {
    Arc::new(Float64Array::from(per_group(layout, |partition, peers, _| {
        (peers.end - partition.start) as f64 / partition.len() as f64
    })))
}

/// Gives all peers one value, computed from their partition, their rows and their group's index.
fn per_group<T: Clone>(
    layout: Layout,
    compute: impl Fn(&Range<usize>, &Range<usize>, usize) -> T,
) -> Vec<T> {
    let mut values = Vec::with_capacity(layout.rows());
    for (partition, groups) in layout.groups() {
        for (index, peers) in groups.iter().enumerate() {
            values.extend(repeat_n(compute(partition, peers, index), peers.len()));
        }
    }
    values
}

/// The first row that gives a number of buckets decides it. The first buckets take the spare rows.
pub(super) fn ntile(buckets: &ArrayRef, layout: Layout) -> Result<ArrayRef> {
    let buckets = buckets.as_primitive::<Int32Type>();
    let mut tiles = Int32Builder::with_capacity(layout.rows());
    for partition in layout.partitions {
        let first = partition.clone().find(|&row| buckets.is_valid(row)).unwrap_or(partition.end);
        tiles.append_nulls(first - partition.start);
        if first == partition.end {
            continue;
        }
        let Ok(count @ 1..) = usize::try_from(buckets.value(first)) else {
            bail!(InvalidArgumentForNtile, "argument of ntile must be greater than zero");
        };
        let (size, spare) = (partition.len() / count, partition.len() % count);
        let numbers = (0..count).flat_map(|tile| repeat_n(tile, size + usize::from(tile < spare)));
        numbers.take(partition.end - first).for_each(|tile| tiles.append_value(tile as i32 + 1));
    }
    Ok(Arc::new(tiles.finish()))
}
