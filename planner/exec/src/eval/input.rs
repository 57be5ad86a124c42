//! The rows that an expression sees. A column of a subset is gathered only if it is read.

use std::cell::RefCell;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::BooleanBuffer;
use threescore_functions::Vector;
use threescore_types::Result;

use crate::batch;

pub enum Input<'a> {
    Columns {
        columns: &'a [ArrayRef],
        rows: usize,
    },
    /// The parent's rows at `positions`, or all of them.
    Chosen {
        parent: &'a Input<'a>,
        positions: Option<&'a UInt32Array>,
        taken: RefCell<Vec<(usize, Vector)>>,
    },
    /// The parent's rows with one more column.
    Extended {
        parent: &'a Input<'a>,
        slot: usize,
        value: Vector,
    },
}

impl<'a> Input<'a> {
    pub fn new(columns: &'a [ArrayRef], rows: usize) -> Self {
        Self::Columns { columns, rows }
    }

    pub fn choose(&'a self, positions: Option<&'a UInt32Array>) -> Self {
        Self::Chosen { parent: self, positions, taken: RefCell::default() }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Columns { rows, .. } => *rows,
            Self::Chosen { positions: Some(positions), .. } => positions.len(),
            Self::Chosen { parent, .. } | Self::Extended { parent, .. } => parent.rows(),
        }
    }

    pub fn column(&self, wanted: usize) -> Result<Vector> {
        match self {
            Self::Columns { columns, .. } => Ok(Vector::array(columns[wanted].clone())),
            Self::Extended { slot, value, .. } if *slot == wanted => Ok(value.clone()),
            Self::Extended { parent, .. } | Self::Chosen { parent, positions: None, .. } => {
                parent.column(wanted)
            }
            Self::Chosen { parent, positions: Some(positions), taken } => {
                if let Some((_, column)) = taken.borrow().iter().find(|(slot, _)| *slot == wanted) {
                    return Ok(column.clone());
                }
                let mut column = parent.column(wanted)?;
                if !column.scalar {
                    column = Vector::array(batch::take(&column.array, positions)?);
                }
                taken.borrow_mut().push((wanted, column.clone()));
                Ok(column)
            }
        }
    }
}

/// Those of `positions` (all rows, when `None`) for which `keep` is set.
pub fn narrow(positions: Option<&UInt32Array>, keep: &BooleanBuffer) -> UInt32Array {
    match positions {
        None => batch::positions(keep),
        Some(positions) => {
            let mut kept = Vec::with_capacity(keep.count_set_bits());
            kept.extend(keep.set_indices().map(|index| positions.value(index)));
            kept.into()
        }
    }
}
