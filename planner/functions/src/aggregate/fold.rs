//! The one interface behind grouped, ungrouped and windowed aggregation.

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use threescore_types::{Result, SqlError};

/// The running state of one aggregate for groups numbered from 0.
pub trait Fold: Send + Sync {
    /// Makes room for this many groups in all.
    fn grow(&mut self, group_count: usize);

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()>;

    /// The states, a row for each group, as [`Self::merge`] takes them.
    fn export(&self) -> Result<Vec<ArrayRef>>;

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()>;

    fn results(&self) -> Result<ArrayRef>;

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

/// The group that each row of a batch counts toward.
pub struct Rows<'a> {
    pub(super) length: usize,
    /// Without these, all rows are of group 0.
    groups: Option<&'a [usize]>,
    by_group: Option<&'a RowsByGroup>,
}

/// A batch's rows listed group by group. With few groups, each sum then stays in a register instead
/// of waiting for its last addition to reach memory.
#[derive(Default)]
pub struct RowsByGroup {
    /// Each group has room for all the rows.
    rows: Vec<u16>,
    room: usize,
    ends: [usize; Self::GROUPS_MAX],
}

impl RowsByGroup {
    const GROUPS_MAX: usize = 8;

    /// As [`Rows::grouped`], for a batch that several folds will read.
    pub fn arrange<'a>(&'a mut self, groups: &'a [usize], group_count: usize) -> Rows<'a> {
        let rows = Rows::grouped(groups, group_count);
        if !(2..=Self::GROUPS_MAX).contains(&group_count) || groups.len() > u16::MAX.into() {
            return rows;
        }
        self.room = self.room.max(groups.len());
        self.rows.resize(self.room * group_count, 0);
        let mut ends: [usize; Self::GROUPS_MAX] = std::array::from_fn(|group| group * self.room);
        let listed = self.rows.as_mut_slice();
        for (row, group) in groups.iter().enumerate() {
            let end = &mut ends[group % Self::GROUPS_MAX];
            listed[*end] = row as u16;
            *end += 1;
        }
        self.ends = ends;
        Rows { by_group: Some(self), ..rows }
    }

    fn of(&self, group: usize) -> &[u16] {
        &self.rows[group * self.room..self.ends[group]]
    }
}

impl<'a> Rows<'a> {
    pub fn ungrouped(length: usize) -> Self {
        Self { length, groups: None, by_group: None }
    }

    pub fn grouped(groups: &'a [usize], group_count: usize) -> Self {
        Self { groups: (group_count != 1).then_some(groups), ..Self::ungrouped(groups.len()) }
    }

    #[inline]
    pub fn group(&self, row: usize) -> usize {
        self.groups.map_or(0, |groups| groups[row])
    }

    /// If there is just one group, how many rows are not null.
    pub(super) fn ungrouped_count(&self, nulls: Option<&NullBuffer>) -> Option<usize> {
        self.groups.is_none().then(|| self.length - nulls.map_or(0, NullBuffer::null_count))
    }

    /// Visits each row that is not null, with its group's state. A group's rows keep their order.
    #[inline]
    pub(super) fn each<S: Default>(
        &self,
        states: &mut [S],
        nulls: Option<&NullBuffer>,
        mut visit: impl FnMut(&mut S, usize) -> Result<()>,
    ) -> Result<()> {
        match (nulls.filter(|nulls| nulls.null_count() > 0), self.groups, self.by_group) {
            (None, _, Some(by_group)) => {
                for (group, held) in states.iter_mut().enumerate() {
                    let mut state = std::mem::take(held);
                    for &row in by_group.of(group) {
                        visit(&mut state, row.into())?;
                    }
                    *held = state;
                }
            }
            (None, Some(groups), None) => {
                for (row, group) in groups.iter().enumerate() {
                    visit(&mut states[*group], row)?;
                }
            }
            (None, None, None) => {
                let mut state = std::mem::take(&mut states[0]);
                for row in 0..self.length {
                    visit(&mut state, row)?;
                }
                states[0] = state;
            }
            (Some(nulls), ..) => {
                for row in nulls.valid_indices() {
                    visit(&mut states[self.group(row)], row)?;
                }
            }
        }
        Ok(())
    }
}
