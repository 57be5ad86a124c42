//! The groups seen so far: a [`KeyIndex`] numbers their keys, and a [`Fold`] holds each call's states.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StructArray, UInt32Array};
use threescore_functions::{Fold, Rows, RowsByGroup};
use threescore_types::Result;

use super::{Call, CallInputs, Grouping};
use crate::batch;
use crate::keys::KeyIndex;
use crate::memory::Reservation;

/// From this many calls, listing a batch's rows by group pays for itself.
const ARRANGED_CALLS_MIN: usize = 3;

pub struct Groups {
    grouping: Arc<Grouping>,
    /// `None` without keys, when there is always one group.
    index: Option<KeyIndex>,
    /// The keys in order of group: for each batch that brought new ones, an array for each key.
    keys: Vec<Vec<ArrayRef>>,
    keys_bytes: usize,
    calls: Vec<CallState>,
    /// The group of each row in hand. Empty without keys.
    ids: Vec<usize>,
    by_group: RowsByGroup,
    memory: Reservation,
}

struct CallState {
    fold: Box<dyn Fold>,
    /// For DISTINCT, the groups and values met. It drops plain repeats far faster than the fold,
    /// which must also know which different values are equal.
    seen: Option<KeyIndex>,
}

impl CallState {
    fn update(
        &mut self,
        call: &Call,
        inputs: &[ArrayRef],
        rows: &Rows,
        count: usize,
    ) -> Result<()> {
        if !call.distinct {
            return self.fold.update(inputs, rows);
        }
        let groups = (0..inputs[0].len()).map(|row| rows.group(row) as i64);
        let mut key = inputs.to_vec();
        key.push(Arc::new(Int64Array::from_iter_values(groups)));
        let seen = match &mut self.seen {
            Some(seen) => seen,
            unset => unset.insert(KeyIndex::new(key.iter().map(|it| it.data_type()), 0)?),
        };
        let new_rows = UInt32Array::from(seen.intern(&key, &mut Vec::new())?);
        let ids = groups_at(rows, &new_rows);
        self.fold.update(&batch::take_all(inputs, &new_rows)?, &Rows::grouped(&ids, count))
    }

    fn size_bytes(&self) -> usize {
        self.fold.size_bytes() + self.seen.as_ref().map_or(0, KeyIndex::size_bytes)
    }
}

fn groups_at(rows: &Rows, positions: &UInt32Array) -> Vec<usize> {
    positions.values().iter().map(|&row| rows.group(row as usize)).collect()
}

impl Groups {
    pub fn new(grouping: Arc<Grouping>) -> Result<Self> {
        let key_types = grouping.schema.fields()[..grouping.keys].iter().map(|it| it.data_type());
        let start = |call: &Call| {
            let mut fold =
                call.function.fold(call.distinct, &call.order, &grouping.run.functions)?;
            fold.grow(usize::from(grouping.keys == 0));
            Ok(CallState { fold, seen: None })
        };
        Ok(Self {
            index: (grouping.keys > 0).then(|| KeyIndex::new(key_types, 0)).transpose()?,
            keys: Vec::new(),
            keys_bytes: 0,
            calls: grouping.calls.iter().map(start).collect::<Result<_>>()?,
            ids: Vec::new(),
            by_group: RowsByGroup::default(),
            memory: grouping.run.reserve("aggregate"),
            grouping,
        })
    }

    pub fn count(&self) -> usize {
        self.index.as_ref().map_or(1, KeyIndex::count)
    }

    /// Finds or makes the group of each row, into `ids`.
    fn assign(&mut self, keys: &[ArrayRef]) -> Result<()> {
        let Some(index) = &mut self.index else { return Ok(()) };
        let new_rows = UInt32Array::from(index.intern(keys, &mut self.ids)?);
        if !new_rows.is_empty() {
            let new_keys = batch::arrays_to_keep(batch::take_all(keys, &new_rows)?)?;
            self.keys_bytes += batch::size_bytes(&new_keys);
            self.keys.push(new_keys);
            self.calls.iter_mut().for_each(|call| call.fold.grow(index.count()));
        }
        Ok(())
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let inputs = self.grouping.inputs.evaluate(batch)?;
        self.assign(&inputs[..self.grouping.keys])?;
        let count = self.count();
        let rows = match count {
            1 => Rows::ungrouped(batch.num_rows()),
            _ if self.calls.len() >= ARRANGED_CALLS_MIN => self.by_group.arrange(&self.ids, count),
            _ => Rows::grouped(&self.ids, count),
        };
        for (call, state) in self.grouping.calls.iter().zip(&mut self.calls) {
            match &call.inputs {
                CallInputs::Shared(places) => {
                    state.update(call, &inputs[places.clone()], &rows, count)?;
                }
                CallInputs::Filtered(filter, arguments) => {
                    let passes = batch::is_true(filter.evaluate(batch)?.as_boolean());
                    let passing = batch::positions(&passes);
                    let ids = groups_at(&rows, &passing);
                    let inputs = arguments.evaluate_at(batch, &passing)?;
                    state.update(call, &inputs, &Rows::grouped(&ids, count), count)?;
                }
            }
        }
        Ok(())
    }

    /// Reserves what the groups now take, and says whether they fit. If not, and they may not be
    /// divided, it fails.
    pub fn account(&self, may_divide: bool) -> Result<bool> {
        let states: usize = self.calls.iter().map(CallState::size_bytes).sum();
        let index = self.index.as_ref().map_or(0, KeyIndex::size_bytes);
        let may_divide = may_divide && self.index.is_some();
        self.memory.resize_or_divide(states + self.keys_bytes + index, may_divide)
    }

    fn key_columns(&self) -> Result<Vec<ArrayRef>> {
        (0..self.grouping.keys)
            .map(|key| batch::concat_arrays(self.keys.iter().map(|keys| &keys[key])))
            .collect()
    }

    /// The keys, then a struct of each call's state. There must be a group.
    pub fn states(self) -> Result<RecordBatch> {
        let mut columns = self.key_columns()?;
        for call in &self.calls {
            let parts = call.fold.export()?;
            let schema = batch::schema_of(parts.iter().map(|part| part.data_type().clone()));
            columns.push(Arc::new(StructArray::try_new(schema.fields().clone(), parts, None)?));
        }
        let schema = batch::schema_of(columns.iter().map(|column| column.data_type().clone()));
        batch::assemble(&schema, columns, self.count())
    }

    /// Takes in the [`Self::states`] of other rows.
    pub fn merge(&mut self, states: &RecordBatch) -> Result<()> {
        let (keys, calls) = states.columns().split_at(self.grouping.keys);
        self.assign(keys)?;
        let rows = match self.count() {
            1 => Rows::ungrouped(states.num_rows()),
            count => Rows::grouped(&self.ids, count),
        };
        for (call, state) in self.calls.iter_mut().zip(calls) {
            call.fold.merge(state.as_struct().columns(), &rows)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<RecordBatch> {
        if self.count() == 0 {
            return Ok(RecordBatch::new_empty(self.grouping.schema.clone()));
        }
        let mut columns = self.key_columns()?;
        for call in &self.calls {
            columns.push(call.fold.results()?);
        }
        batch::assemble(&self.grouping.schema, columns, self.count())
    }
}
