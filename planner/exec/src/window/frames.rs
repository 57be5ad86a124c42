//! Which rows are in each row's frame.
//!
//! EXCLUDE cuts a hole in a frame, and EXCLUDE TIES leaves the current row standing in the hole,
//! so a frame is three pieces, of which usually only the first has any rows:
//!
//! ```text
//! start                 current row              end
//!   [ before )  . . . .  [ own )  . . . .  [ after )
//!              `------------ hole --------'
//! ```
//!
//! From one row to the next, neither end of a piece ever moves back.

use std::cmp::Ordering;
use std::iter::repeat_n;
use std::ops::Range;

use arrow::array::{ArrayRef, make_comparator};
use arrow::buffer::BooleanBuffer;
use threescore_plan::{FrameBound, FrameExclude, FrameUnits};
use threescore_types::{Result, SqlError};

use super::{Layout, WindowInput};

pub(super) type Pieces = [Range<usize>; 3];

pub(super) struct Frames {
    starts: Vec<usize>,
    ends: Vec<usize>,
    exclude: FrameExclude,
    /// Each row's peers, if they are excluded.
    peers: Vec<Range<usize>>,
    /// How many rows are kept before each, if some are dropped.
    kept_before: Option<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Start,
    End,
}

impl Side {
    fn of(self, range: &Range<usize>) -> usize {
        if self == Self::Start { range.start } else { range.end }
    }
}

impl Frames {
    pub fn new(call: &WindowInput, layout: Layout) -> Result<Self> {
        let exclude = call.frame.exclude;
        let peers = match exclude {
            FrameExclude::Group | FrameExclude::Ties => {
                layout.peers.iter().flat_map(|peers| repeat_n(peers.clone(), peers.len())).collect()
            }
            FrameExclude::NoOthers | FrameExclude::CurrentRow => Vec::new(),
        };
        let starts = edges(call, Side::Start, layout)?;
        Ok(Self {
            starts,
            ends: edges(call, Side::End, layout)?,
            exclude,
            peers,
            kept_before: None,
        })
    }

    /// From now on, pieces are positions among the kept rows only. Every row still has a frame.
    pub fn keep_only(&mut self, kept: &BooleanBuffer) {
        let counts = kept.iter().scan(0, |count, keep| {
            *count += usize::from(keep);
            Some(*count)
        });
        self.kept_before = Some(std::iter::once(0).chain(counts).collect());
    }

    pub fn rows(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    pub fn pieces(&self, row: usize) -> Pieces {
        let start = self.starts[row];
        let end = self.ends[row].max(start);
        let hole = match self.exclude {
            FrameExclude::NoOthers => end..end,
            FrameExclude::CurrentRow => row..row + 1,
            FrameExclude::Group | FrameExclude::Ties => self.peers[row].clone(),
        };
        let stands = self.exclude == FrameExclude::Ties && (start..end).contains(&row);
        let own = if stands { row..row + 1 } else { 0..0 };
        let pieces = [start..hole.start.clamp(start, end), own, hole.end.clamp(start, end)..end];
        match &self.kept_before {
            Some(kept) => pieces.map(|piece| kept[piece.start]..kept[piece.end]),
            None => pieces,
        }
    }

    #[inline]
    pub fn size(&self, row: usize) -> usize {
        self.pieces(row).iter().map(Range::len).sum()
    }
}

/// For each row, the first row of its frame, or the one after the last.
fn edges(call: &WindowInput, side: Side, layout: Layout) -> Result<Vec<usize>> {
    let (bound, values) = match side {
        Side::Start => (&call.frame.start, &call.start_values),
        Side::End => (&call.frame.end, &call.end_values),
    };
    let mut edges = Vec::with_capacity(layout.rows());
    let offset = match bound {
        FrameBound::Value { .. } => {
            let values =
                values.as_ref().ok_or_else(|| SqlError::internal("a frame without keys"))?;
            return edges_by_value(call, values, side, layout);
        }
        FrameBound::Unbounded => {
            for partition in layout.partitions {
                edges.extend(repeat_n(side.of(partition), partition.len()));
            }
            return Ok(edges);
        }
        FrameBound::CurrentRow => 0,
        FrameBound::Offset(offset) => *offset as isize,
    };
    if call.frame.units == FrameUnits::Rows {
        for partition in layout.partitions {
            edges.extend(partition.clone().map(|row| {
                let edge = side.of(&(row..row + 1)).saturating_add_signed(offset);
                edge.clamp(partition.start, partition.end)
            }));
        }
        return Ok(edges);
    }
    for (partition, groups) in layout.groups() {
        for (index, peers) in groups.iter().enumerate() {
            let edge = match index.checked_add_signed(offset) {
                Some(target) => groups.get(target).map_or(partition.end, |group| side.of(group)),
                None => partition.start,
            };
            edges.extend(repeat_n(edge, peers.len()));
        }
    }
    Ok(edges)
}

/// A null key has a null edge, which reaches exactly the other nulls.
fn edges_by_value(
    call: &WindowInput,
    (keys, limits): &(ArrayRef, ArrayRef),
    side: Side,
    layout: Layout,
) -> Result<Vec<usize>> {
    let compare = make_comparator(keys, limits, call.order)?;
    let passed = if side == Side::Start { Ordering::Less } else { Ordering::Equal };
    let mut edges = Vec::with_capacity(layout.rows());
    for partition in layout.partitions {
        let mut edge = partition.start;
        for row in partition.clone() {
            while edge < partition.end && compare(edge, row) <= passed {
                edge += 1;
            }
            edges.push(edge);
        }
    }
    Ok(edges)
}
