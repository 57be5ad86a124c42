//! Comparisons and IN lists.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Scalar, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp;
use threescore_functions::Vector;
use threescore_plan::CompareOp;
use threescore_types::{Result, SqlType, Value, array_of};

use crate::keys::{ABSENT, KeyIndex};

/// Up to this many values, comparing with each beats hashing.
const COMPARED_VALUES_MAX: usize = 4;

pub fn compare(op: CompareOp, left: Vector, right: Vector) -> Result<Vector> {
    let kernel = match op {
        CompareOp::Eq => cmp::eq,
        CompareOp::NotEq => cmp::neq,
        CompareOp::Lt => cmp::lt,
        CompareOp::LtEq => cmp::lt_eq,
        CompareOp::Gt => cmp::gt,
        CompareOp::GtEq => cmp::gt_eq,
        CompareOp::NotDistinct => cmp::not_distinct,
        CompareOp::Distinct => cmp::distinct,
    };
    let scalar = left.scalar && right.scalar;
    let result = if left.array.data_type().is_nested() {
        compare_nested(op, left, right)?
    } else {
        kernel(&left, &right)?
    };
    Ok(Vector { array: Arc::new(result), scalar })
}

/// Arrays and records, inside which NULL equals NULL and sorts last.
fn compare_nested(op: CompareOp, left: Vector, right: Vector) -> Result<BooleanArray> {
    let rows = if left.scalar { right.array.len() } else { left.array.len() };
    let (left, right) = (left.into_array(rows), right.into_array(rows));
    let order =
        make_comparator(&left, &right, SortOptions { descending: false, nulls_first: false })?;
    let holds = match op {
        CompareOp::Eq | CompareOp::NotDistinct => Ordering::is_eq,
        CompareOp::NotEq | CompareOp::Distinct => Ordering::is_ne,
        CompareOp::Lt => Ordering::is_lt,
        CompareOp::LtEq => Ordering::is_le,
        CompareOp::Gt => Ordering::is_gt,
        CompareOp::GtEq => Ordering::is_ge,
    };
    let nulls = match op {
        CompareOp::NotDistinct | CompareOp::Distinct => None,
        _ => NullBuffer::union(left.nulls(), right.nulls()),
    };
    Ok(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| holds(order(row, row))), nulls))
}

/// The constants of an IN list.
pub struct ValueSet {
    values: ArrayRef,
    index: Option<KeyIndex>,
    has_null: bool,
}

impl ValueSet {
    pub fn new(list: &[Value], ty: &SqlType) -> Result<Self> {
        let present: Vec<Value> = list.iter().filter(|value| !value.is_null()).cloned().collect();
        let values = array_of(&present, ty)?;
        let mut index = None;
        if values.len() > COMPARED_VALUES_MAX || values.data_type().is_nested() {
            let index = index.insert(KeyIndex::new([values.data_type()], values.len())?);
            index.intern(std::slice::from_ref(&values), &mut Vec::new())?;
        }
        Ok(Self { has_null: values.len() < list.len(), values, index })
    }

    pub fn contains(&self, operand: &ArrayRef) -> Result<BooleanArray> {
        let found = match &self.index {
            Some(index) => {
                let ids = index.find(std::slice::from_ref(operand))?;
                BooleanBuffer::collect_bool(ids.len(), |row| ids[row] != ABSENT)
            }
            None => (0..self.values.len()).try_fold(
                BooleanBuffer::new_unset(operand.len()),
                |found, value| {
                    cmp::eq(operand, &Scalar::new(self.values.slice(value, 1)))
                        .map(|equal| &found | equal.values())
                },
            )?,
        };
        // With a NULL in the list, "not found" is unknown.
        let known = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(BooleanArray::new(found, NullBuffer::union(operand.nulls(), known.as_ref())))
    }
}
