//! Aggregates that reduce each group to a small state as its rows arrive.

use arrow::array::ArrayRef;
use threescore_types::{Result, SqlType};

use super::fold::{Fold, Rows, cannot_retract};
use crate::Output;

/// The methods are those of [`Fold`], with the states passed in.
pub(super) trait Reducer: Send + Sync + 'static {
    /// The default is the state over no rows.
    type State: Default + Send + Sync;

    fn update(&self, states: &mut [Self::State], inputs: &[ArrayRef], rows: &Rows) -> Result<()>;

    fn export(&self, states: &[Self::State]) -> Result<Vec<ArrayRef>>;

    fn merge(&self, states: &mut [Self::State], partial: &[ArrayRef], rows: &Rows) -> Result<()>;

    fn results(&self, states: &[Self::State]) -> Result<ArrayRef>;

    /// About how much a state holds outside itself.
    fn heap_bytes(&self, _state: &Self::State) -> usize {
        0
    }

    fn can_retract(&self) -> bool {
        false
    }

    fn retract(
        &self,
        _states: &mut [Self::State],
        _inputs: &[ArrayRef],
        _rows: &Rows,
    ) -> Result<()> {
        Err(cannot_retract())
    }
}

pub(super) fn boxed<R: Reducer>(reducer: R) -> Box<dyn Fold> {
    Box::new(Reduction { reducer, states: Vec::new() })
}

/// A column with one value computed from each item.
pub(super) fn column<T, R: Output>(
    items: impl IntoIterator<Item = T>,
    ty: &SqlType,
    mut compute: impl FnMut(T) -> Result<R>,
) -> Result<ArrayRef> {
    let items = items.into_iter();
    let mut builder = R::builder(items.size_hint().0);
    for item in items {
        compute(item)?.push(&mut builder);
    }
    R::finish(builder, None, ty)
}

/// Memory is asked about after every batch, so it is estimated from this many states.
const SAMPLED_STATES: usize = 64;

struct Reduction<R: Reducer> {
    reducer: R,
    states: Vec<R::State>,
}

impl<R: Reducer> Fold for Reduction<R> {
    fn grow(&mut self, group_count: usize) {
        self.states.resize_with(group_count, Default::default);
    }

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.reducer.update(&mut self.states, inputs, rows)
    }

    fn export(&self) -> Result<Vec<ArrayRef>> {
        self.reducer.export(&self.states)
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.reducer.merge(&mut self.states, states, rows)
    }

    fn results(&self) -> Result<ArrayRef> {
        self.reducer.results(&self.states)
    }

    fn size_bytes(&self) -> usize {
        let step = self.states.len() / SAMPLED_STATES + 1;
        let sampled = self.states.iter().step_by(step).map(|state| self.reducer.heap_bytes(state));
        self.states.capacity() * size_of::<R::State>() + sampled.sum::<usize>() * step
    }

    fn can_retract(&self) -> bool {
        self.reducer.can_retract()
    }

    fn retract(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.reducer.retract(&mut self.states, inputs, rows)
    }
}
