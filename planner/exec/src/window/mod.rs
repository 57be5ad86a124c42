//! Window functions over rows that are already sorted.
//!
//! The caller says where the partitions and the groups of peers lie. One call covers any number of
//! partitions, and none of them costs an allocation, so a million tiny ones are as cheap as one
//! large one. Ranks need only those boundaries; `lag` and its kin pick rows; the rest look at each
//! row's [`frames`].

mod accumulate;
mod aggregate;
mod frames;
mod pick;
mod rank;
mod sliding;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, new_empty_array};
use arrow::compute::SortOptions;
use threescore_functions::{Context, WindowFunction};
use threescore_plan::Frame;
use threescore_types::{Result, SqlType};

use self::frames::Frames;

/// One call, with its expressions evaluated for every row.
pub(crate) struct WindowInput {
    pub function: WindowFunction,
    pub returns: SqlType,
    pub arguments: Vec<ArrayRef>,
    pub filter: Option<BooleanArray>,
    pub frame: Frame,
    /// The key and the edge, where the frame's bound is a `FrameBound::Value`.
    pub start_values: Option<(ArrayRef, ArrayRef)>,
    pub end_values: Option<(ArrayRef, ArrayRef)>,
    /// How the first sort key is ordered.
    pub order: SortOptions,
}

/// One result for each row. `partitions` tile the rows from 0, and so do `peers`, more finely.
pub(crate) fn evaluate(
    call: &WindowInput,
    partitions: &[Range<usize>],
    peers: &[Range<usize>],
    context: &Arc<Context>,
) -> Result<ArrayRef> {
    context.check_cancelled()?;
    let layout = Layout { partitions, peers };
    if layout.rows() == 0 {
        return Ok(new_empty_array(&call.returns.arrow()));
    }
    let frames = || Frames::new(call, layout);
    match &call.function {
        WindowFunction::RowNumber => Ok(rank::row_number(layout)),
        WindowFunction::Rank => Ok(rank::rank(layout)),
        WindowFunction::DenseRank => Ok(rank::dense_rank(layout)),
        WindowFunction::PercentRank => Ok(rank::percent_rank(layout)),
        WindowFunction::CumeDist => Ok(rank::cume_dist(layout)),
        WindowFunction::Ntile => rank::ntile(&call.arguments[0], layout),
        WindowFunction::Lag => pick::shifted(&call.arguments, -1, layout),
        WindowFunction::Lead => pick::shifted(&call.arguments, 1, layout),
        WindowFunction::FirstValue | WindowFunction::NthValue => {
            pick::nth_value(&call.arguments, &frames()?)
        }
        WindowFunction::LastValue => pick::last_value(&call.arguments[0], &frames()?),
        WindowFunction::Aggregate(function) => {
            aggregate::evaluate(function, call, frames()?, context)
        }
    }
}

#[derive(Clone, Copy)]
struct Layout<'a> {
    partitions: &'a [Range<usize>],
    peers: &'a [Range<usize>],
}

impl<'a> Layout<'a> {
    fn rows(self) -> usize {
        self.partitions.last().map_or(0, |last| last.end)
    }

    /// Each partition with its own groups of peers.
    fn groups(self) -> impl Iterator<Item = (&'a Range<usize>, &'a [Range<usize>])> {
        let mut rest = self.peers;
        self.partitions.iter().map(move |partition| {
            let count = rest.iter().take_while(|peers| peers.end <= partition.end).count();
            let (own, later) = rest.split_at(count);
            rest = later;
            (partition, own)
        })
    }
}
