//! The one interface behind grouped, ungrouped and windowed aggregation.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use threescore_types::{Result, SqlError};

/// The running state of one aggregate for groups numbered from 0.
pub(super) trait Fold: Send + Sync {
    /// Makes room for this many groups in all.
    fn grow(&mut self, group_count: usize);

    fn group_count(&self) -> usize;

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()>;

    /// The types of the columns that [`Self::export`] gives and [`Self::merge`] takes.
    fn state_types(&self) -> Vec<DataType>;

    /// The states of the first groups, one row each.
    fn export(&self, count: usize) -> Result<Vec<ArrayRef>>;

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()>;

    /// The results of the first groups.
    fn results(&self, count: usize) -> Result<ArrayRef>;

    /// Forgets the first groups, and renumbers the rest.
    fn discard(&mut self, count: usize) -> Result<()>;

    fn size_bytes(&self) -> usize;

    fn can_retract(&self) -> bool {
        false
    }

    /// Undoes an update with the same inputs.
    fn retract(&mut self, _inputs: &[ArrayRef], _rows: &Rows) -> Result<()> {
        Err(cannot_retract())
    }
}

pub(super) fn cannot_retract() -> SqlError {
    SqlError::internal("this aggregate cannot retract rows")
}

/// Which rows of a batch count, and toward which group.
pub(super) struct Rows<'a> {
    pub length: usize,
    /// Without these, all rows are of group 0.
    groups: Option<&'a [usize]>,
    /// The rows that FILTER rejects are marked as nulls.
    filter: Option<NullBuffer>,
}

impl<'a> Rows<'a> {
    pub fn ungrouped(length: usize) -> Self {
        Self { length, groups: None, filter: None }
    }

    pub fn grouped(groups: &'a [usize], group_count: usize, filter: Option<&BooleanArray>) -> Self {
        let filter = filter.and_then(|filter| {
            NullBuffer::union(Some(&NullBuffer::new(filter.values().clone())), filter.nulls())
        });
        Self { length: groups.len(), groups: (group_count != 1).then_some(groups), filter }
    }

    #[inline]
    pub fn group(&self, row: usize) -> usize {
        self.groups.map_or(0, |groups| groups[row])
    }

    fn skipped(&self, nulls: Option<&NullBuffer>) -> Option<NullBuffer> {
        NullBuffer::union(self.filter.as_ref(), nulls).filter(|skipped| skipped.null_count() > 0)
    }

    /// The numbers of the rows that count and are not null.
    pub fn selected(&self, nulls: Option<&NullBuffer>) -> Vec<usize> {
        match self.skipped(nulls) {
            Some(skipped) => skipped.valid_indices().collect(),
            None => (0..self.length).collect(),
        }
    }

    /// If there is just one group, how many rows count and are not null.
    pub fn ungrouped_count(&self, nulls: Option<&NullBuffer>) -> Option<usize> {
        let skipped = || self.skipped(nulls).map_or(0, |skipped| skipped.null_count());
        self.groups.is_none().then(|| self.length - skipped())
    }

    /// Visits each row that counts and is not null, with its group's state.
    #[inline]
    pub fn each<S>(
        &self,
        states: &mut [S],
        nulls: Option<&NullBuffer>,
        mut visit: impl FnMut(&mut S, usize) -> Result<()>,
    ) -> Result<()> {
        match (self.skipped(nulls), self.groups) {
            (None, Some(groups)) => {
                for (row, group) in groups.iter().enumerate() {
                    visit(&mut states[*group], row)?;
                }
            }
            (None, None) => {
                let state = &mut states[0];
                for row in 0..self.length {
                    visit(state, row)?;
                }
            }
            (Some(skipped), _) => {
                for row in skipped.valid_indices() {
                    visit(&mut states[self.group(row)], row)?;
                }
            }
        }
        Ok(())
    }
}
