//! AND, OR, CASE and COALESCE, which decide row by row what else is evaluated.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use threescore_functions::{Context, Vector};
use threescore_types::Result;

use super::input::{Input, narrow};
use super::program::Program;
use crate::batch;

/// AND or OR: `decider` is the value of an operand that settles the result.
pub fn logic(
    decider: bool,
    operands: &[(Program, bool)],
    input: &Input,
    context: &Context,
) -> Result<Vector> {
    let rows = input.rows();
    let mut decided = BooleanBuffer::new_unset(rows);
    let mut unknown: Option<BooleanBuffer> = None;
    for (operand, can_fail) in operands {
        let decided_rows = decided.count_set_bits();
        if decided_rows == rows {
            break;
        }
        // Gathering the undecided rows pays only when they are few.
        let subset = decided_rows > 0 && (*can_fail || decided_rows > rows - rows / 8);
        let positions = subset.then(|| batch::positions(&!&decided));
        let value = operand.boolean(&input.choose(positions.as_ref()), context)?;
        let widen = |bits: BooleanBuffer| match &positions {
            Some(positions) => scatter(&bits, positions, rows),
            None => bits,
        };
        let mut decides = if decider { value.values().clone() } else { !value.values() };
        if let Some(nulls) = value.nulls().filter(|nulls| nulls.null_count() > 0) {
            decides = &decides & nulls.inner();
            let nulls = widen(!nulls.inner());
            unknown = Some(unknown.map_or_else(|| nulls.clone(), |unknown| &unknown | &nulls));
        }
        decided = &decided | &widen(decides);
    }
    let nulls = unknown.map(|unknown| NullBuffer::new(&decided | &!&unknown));
    let values = if decider { decided } else { !&decided };
    Ok(Vector::array(Arc::new(BooleanArray::new(values, nulls))))
}

fn scatter(bits: &BooleanBuffer, positions: &UInt32Array, rows: usize) -> BooleanBuffer {
    let mut scattered = BooleanBufferBuilder::new(rows);
    scattered.append_n(rows, false);
    bits.set_indices().for_each(|index| scattered.set_bit(positions.value(index) as usize, true));
    scattered.finish()
}

pub fn case(
    branches: &[(Program, Program)],
    otherwise: &Program,
    input: &Input,
    context: &Context,
) -> Result<Vector> {
    if let ([(when, then @ Program::Column(_))], Program::Constant(otherwise)) =
        (branches, otherwise)
        && otherwise.is_null(0)
    {
        let missed = BooleanArray::new(!&batch::is_true(&when.boolean(input, context)?), None);
        return Ok(Vector::array(arrow::compute::nullif(&then.array(input, context)?, &missed)?));
    }
    let mut pieces = Pieces::new(input.rows());
    let mut remaining: Option<UInt32Array> = None;
    for (when, then) in branches {
        let taken = batch::is_true(&when.boolean(&input.choose(remaining.as_ref()), context)?);
        match taken.count_set_bits() {
            0 => continue,
            count if count == taken.len() => {
                let value = then.evaluate(&input.choose(remaining.as_ref()), context)?;
                return pieces.finish(value, remaining.as_ref());
            }
            _ => {}
        }
        let positions = narrow(remaining.as_ref(), &taken);
        pieces.add(then.evaluate(&input.choose(Some(&positions)), context)?, Some(&positions));
        remaining = Some(narrow(remaining.as_ref(), &!&taken));
    }
    pieces
        .finish(otherwise.evaluate(&input.choose(remaining.as_ref()), context)?, remaining.as_ref())
}

pub fn coalesce(operands: &[Program], input: &Input, context: &Context) -> Result<Vector> {
    let mut pieces = Pieces::new(input.rows());
    let mut remaining: Option<UInt32Array> = None;
    let last = operands.len() - 1;
    for operand in &operands[..last] {
        let value = operand.evaluate(&input.choose(remaining.as_ref()), context)?;
        match value.array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            None => return pieces.finish(value, remaining.as_ref()),
            Some(nulls) if nulls.null_count() == nulls.len() => {}
            Some(nulls) => {
                pieces.add(value, remaining.as_ref());
                remaining = Some(narrow(remaining.as_ref(), &!nulls.inner()));
            }
        }
    }
    pieces.finish(
        operands[last].evaluate(&input.choose(remaining.as_ref()), context)?,
        remaining.as_ref(),
    )
}

/// Results for subsets of the rows, to be put back in row order. A later piece overrides.
struct Pieces {
    arrays: Vec<ArrayRef>,
    length: u32,
    /// For each row, its place in the arrays laid end to end.
    places: Vec<u32>,
    rows: usize,
}

impl Pieces {
    fn new(rows: usize) -> Self {
        Self { arrays: Vec::new(), length: 0, places: Vec::new(), rows }
    }

    fn add(&mut self, value: Vector, positions: Option<&UInt32Array>) {
        self.places.resize(self.rows, 0);
        let (start, stride) = (self.length, u32::from(!value.scalar));
        match positions {
            Some(positions) => (positions.values().iter().zip(0..))
                .for_each(|(&row, index)| self.places[row as usize] = start + index * stride),
            None => (self.places.iter_mut().zip(0..))
                .for_each(|(place, index)| *place = start + index * stride),
        }
        self.length += value.array.len() as u32;
        self.arrays.push(value.array);
    }

    fn finish(mut self, last: Vector, positions: Option<&UInt32Array>) -> Result<Vector> {
        if self.arrays.is_empty() {
            return Ok(last);
        }
        self.add(last, positions);
        Ok(Vector::array(batch::take(&batch::concat_arrays(&self.arrays)?, &self.places.into())?))
    }
}
