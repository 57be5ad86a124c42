//! Any aggregate over frames, through a fold of one group.
//!
//! A frame that only grows is extended, and one whose aggregate can retract rows is slid. Any other
//! is computed afresh, but from a tree of partial states, so that its size hardly matters:
//!
//! ```text
//! level 2   [        1024 rows        ][        1024 rows        ]
//! level 1   [32][32][32] ...  [32][32] [32][32][32] ...  [32][32]
//! rows            ^ a frame takes loose rows and blocks only near its ends
//! ```

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::take;
use threescore_functions::{AggregateFunction, Context, Fold, Rows};
use threescore_types::Result;

use super::frames::{Frames, Pieces};
use crate::batch;

/// How many rows, or states of the level below, make one state of the tree.
const FANOUT: usize = 32;
/// Up to this size a piece is read row by row.
const DIRECT_ROWS_MAX: usize = 8 * FANOUT;
/// How many results are held as single values before they are packed into an array.
const PENDING_RESULTS_MAX: usize = 1024;

pub(super) fn evaluate(
    function: &AggregateFunction,
    arguments: &[ArrayRef],
    frames: &Frames,
    context: &Arc<Context>,
) -> Result<ArrayRef> {
    let mut tree = Tree { function, context, levels: vec![arguments.to_vec()] };
    let mut accumulator = tree.empty()?;
    let mut held: Option<Pieces> = None;
    // Rows with the same frame share one result.
    let (mut packed, mut pending) = (Vec::new(), Vec::new());
    let mut sources = Vec::with_capacity(frames.rows());
    let mut results = 0;
    for row in 0..frames.rows() {
        let pieces = frames.pieces(row);
        if held.as_ref() != Some(&pieces) {
            context.check_cancelled()?;
            if !tree.slide(accumulator.as_mut(), held.as_ref(), &pieces)? {
                accumulator = tree.empty()?;
                for piece in &pieces {
                    tree.add(accumulator.as_mut(), 0, piece.clone())?;
                }
            }
            if pending.len() == PENDING_RESULTS_MAX {
                packed.push(pack(std::mem::take(&mut pending))?);
            }
            pending.push(accumulator.results()?);
            results += 1;
            held = Some(pieces);
        }
        sources.push(results - 1);
    }
    packed.push(pack(pending)?);
    Ok(take(&pack(packed)?, &UInt64Array::from(sources), None)?)
}

fn pack(values: Vec<ArrayRef>) -> Result<ArrayRef> {
    batch::concat_arrays(&values)
}

struct Tree<'a> {
    function: &'a AggregateFunction,
    context: &'a Arc<Context>,
    /// The arguments, then the columns of each level's states, built when first needed.
    levels: Vec<Vec<ArrayRef>>,
}

impl Tree<'_> {
    fn empty(&self) -> Result<Box<dyn Fold>> {
        let mut fold = self.function.fold(false, &[], self.context)?;
        fold.grow(1);
        Ok(fold)
    }

    fn slice(&self, level: usize, range: &Range<usize>) -> Vec<ArrayRef> {
        self.levels[level].iter().map(|column| column.slice(range.start, range.len())).collect()
    }

    /// Moves an accumulator from one frame to the next, if that can be done.
    fn slide(
        &self,
        accumulator: &mut dyn Fold,
        from: Option<&Pieces>,
        to: &Pieces,
    ) -> Result<bool> {
        let Some(from) = from else { return Ok(false) };
        let whole = from[1..].iter().chain(&to[1..]).all(Range::is_empty);
        let leaving = from[0].start..to[0].start;
        let can_retract = accumulator.can_retract() && leaving.end < from[0].end;
        if !whole || !(leaving.is_empty() || can_retract) {
            return Ok(false);
        }
        if !leaving.is_empty() {
            accumulator.retract(&self.slice(0, &leaving), &Rows::ungrouped(leaving.len()))?;
        }
        self.feed(accumulator, 0, from[0].end..to[0].end)?;
        Ok(true)
    }

    fn feed(&self, accumulator: &mut dyn Fold, level: usize, range: Range<usize>) -> Result<()> {
        match level {
            _ if range.is_empty() => Ok(()),
            0 => accumulator.update(&self.slice(0, &range), &Rows::ungrouped(range.len())),
            _ => accumulator.merge(&self.slice(level, &range), &Rows::ungrouped(range.len())),
        }
    }

    /// Adds a range of one level in order, taking its middle from the level above.
    fn add(&mut self, accumulator: &mut dyn Fold, level: usize, range: Range<usize>) -> Result<()> {
        if range.len() <= DIRECT_ROWS_MAX {
            return self.feed(accumulator, level, range);
        }
        if self.levels.len() == level + 1 {
            self.build_above(level)?;
        }
        let blocks = range.start.div_ceil(FANOUT)..range.end / FANOUT;
        self.feed(accumulator, level, range.start..blocks.start * FANOUT)?;
        self.add(accumulator, level + 1, blocks.clone())?;
        self.feed(accumulator, level, blocks.end * FANOUT..range.end)
    }

    fn build_above(&mut self, level: usize) -> Result<()> {
        let mut columns: Vec<Vec<ArrayRef>> = Vec::new();
        for block in 0..self.levels[level][0].len() / FANOUT {
            self.context.check_cancelled()?;
            let mut accumulator = self.empty()?;
            self.feed(accumulator.as_mut(), level, block * FANOUT..(block + 1) * FANOUT)?;
            let state = accumulator.export()?;
            columns.resize_with(state.len(), Vec::new);
            columns.iter_mut().zip(state).for_each(|(column, value)| column.push(value));
        }
        self.levels.push(columns.into_iter().map(pack).collect::<Result<_>>()?);
        Ok(())
    }
}
