//! An aggregate in stages, with its running state as a value in between.
//!
//! This is how a materialized view keeps a variance: it stores states, merges them as they pile up,
//! and computes the result on reading. A state is the fold's exported columns, one after another:
//! numbers in eight bytes, little-endian, and bytes after their length. It reaches disk, so the
//! states of the variances are frozen.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use threescore_types::{Result, SqlError, SqlType, Value, array_of};

use super::AggregateFunction;
use super::fold::{Fold, Rows};
use super::variance::Spread;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Stage {
    /// From the aggregate's own arguments to a state.
    Start,
    /// From states to one state. NULL is the state of no rows.
    Merge,
    /// From states to the result.
    Finish,
}

impl AggregateFunction {
    /// One stage of this aggregate, or of the one that this is a stage of. Only variances and
    /// standard deviations have stages.
    pub fn in_stage(self: &Arc<Self>, stage: Stage) -> Option<Arc<Self>> {
        let whole = self.stage.as_ref().map_or(self, |(_, whole)| whole);
        Spread::named(&whole.name)?;
        let (name, arguments, returns) = match stage {
            Stage::Start => ("start", whole.arguments.clone(), SqlType::Bytea),
            Stage::Merge => ("merge", vec![SqlType::Bytea], SqlType::Bytea),
            Stage::Finish => ("finish", vec![SqlType::Bytea], whole.returns.clone()),
        };
        let (name, stage) = (format!("{name}_{}", whole.name), Some((stage, whole.clone())));
        Some(Arc::new(Self { name, arguments, returns, ordered_set: false, stage }))
    }
}

pub(super) fn fold(function: &AggregateFunction) -> Option<Box<dyn Fold>> {
    let (stage, whole) = function.stage.as_ref()?;
    let whole = whole.reducing_fold()?;
    let state_types = whole.export().ok()?.iter().map(|it| it.data_type().clone()).collect();
    Some(Box::new(Staged { stage: *stage, whole, state_types }))
}

struct Staged {
    stage: Stage,
    whole: Box<dyn Fold>,
    state_types: Vec<DataType>,
}

impl Fold for Staged {
    fn grow(&mut self, group_count: usize) {
        self.whole.grow(group_count);
    }

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        match self.stage {
            Stage::Start => self.whole.update(inputs, rows),
            _ => self.whole.merge(&unpack(&inputs[0], &self.state_types)?, rows),
        }
    }

    fn export(&self) -> Result<Vec<ArrayRef>> {
        self.whole.export()
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.whole.merge(states, rows)
    }

    fn results(&self) -> Result<ArrayRef> {
        if self.stage == Stage::Finish {
            return self.whole.results();
        }
        let columns = self.whole.export()?;
        let states =
            (0..columns[0].len()).map(|row| pack(&columns, row)).collect::<Result<Vec<_>>>()?;
        array_of(states, &SqlType::Bytea)
    }

    fn size_bytes(&self) -> usize {
        self.whole.size_bytes()
    }
}

fn pack(columns: &[ArrayRef], row: usize) -> Result<Value> {
    let mut state = Vec::new();
    for column in columns {
        match Value::from_array(column, row) {
            Value::Int(number) => state.extend(number.to_le_bytes()),
            Value::Float(number) => state.extend(number.to_le_bytes()),
            Value::Bytes(bytes) => {
                state.extend((bytes.len() as u64).to_le_bytes());
                state.extend(bytes);
            }
            _ => return Err(SqlError::internal("this aggregate's state cannot be stored")),
        }
    }
    Ok(Value::Bytes(state))
}

/// What a state lacks reads as zeros, which is the state of no rows.
fn unpack(states: &ArrayRef, types: &[DataType]) -> Result<Vec<ArrayRef>> {
    let mut unread: Vec<&[u8]> =
        states.as_binary_view().iter().map(|it| it.unwrap_or(&[])).collect();
    let word = |state: &mut &[u8]| -> [u8; 8] {
        state.split_off(..8).and_then(|bytes| bytes.try_into().ok()).unwrap_or_default()
    };
    let column = |ty: &DataType| {
        let states = unread.iter_mut();
        match ty {
            DataType::Int64 => {
                array_of(states.map(|it| Value::Int(i64::from_le_bytes(word(it)))), &SqlType::Int8)
            }
            DataType::Float64 => {
                let numbers = states.map(|it| Value::Float(f64::from_le_bytes(word(it))));
                array_of(numbers, &SqlType::Float8)
            }
            _ => {
                let counted = states.map(|state| {
                    let length = u64::from_le_bytes(word(state)) as usize;
                    Value::Bytes(state.split_off(..length).unwrap_or_default().to_vec())
                });
                array_of(counted, &SqlType::Bytea)
            }
        }
    };
    types.iter().map(column).collect()
}
