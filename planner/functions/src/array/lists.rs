//! Reading and building Arrow lists by the positions of their elements.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::compute::interleave;
use arrow::datatypes::Field;
use threescore_resources::heap;
use threescore_types::{Result, SqlType, bail};

use crate::{Call, Vector};

/// The most elements in an array that a function builds.
const ELEMENTS_MAX: usize = 1 << 24;
/// The most elements that one function builds for a batch of rows.
const BATCH_ELEMENTS_MAX: usize = 1 << 26;
/// About what an element takes while its array is built, copies included.
const ELEMENT_BYTES: usize = 128;

pub(crate) fn check_element_count(count: usize) -> Result<()> {
    if count > ELEMENTS_MAX {
        bail!(ProgramLimitExceeded, "array size exceeds the maximum allowed ({ELEMENTS_MAX})");
    }
    heap::require(count * ELEMENT_BYTES)
}

/// The subscript of the first element.
pub(super) fn lower_bound(ty: &SqlType) -> i32 {
    i32::from(matches!(ty, SqlType::Array(_)))
}

/// An argument that is an array.
pub(super) struct Lists<'a> {
    vector: &'a Vector,
    offsets: &'a [i32],
    /// The elements of all rows.
    pub elements: ArrayRef,
}

impl<'a> Lists<'a> {
    pub fn new(vector: &'a Vector) -> Self {
        let lists = vector.array.as_list::<i32>();
        let offsets = lists.value_offsets();
        let (start, end) = (offsets[0] as usize, offsets[lists.len()] as usize);
        Self { vector, offsets, elements: lists.values().slice(start, end - start) }
    }

    /// Where in `elements` a row's are. A null array has none.
    pub fn range(&self, row: usize) -> Range<usize> {
        let position = |index: usize| (self.offsets[index] - self.offsets[0]) as usize;
        let index = self.vector.index(row);
        if self.vector.is_null(row) { 0..0 } else { position(index)..position(index + 1) }
    }
}

/// The elements chosen so far, each as a source and a position in it.
pub(super) type Picks = Vec<(usize, usize)>;

/// Has `pick` add each row's elements, out of `sources`; it returns false for a null array.
pub(super) fn gather(
    call: &Call,
    sources: &[&dyn Array],
    pick: &mut dyn FnMut(usize, &mut Picks) -> Result<bool>,
) -> Result<ArrayRef> {
    let skipped = if call.strict { call.nulls() } else { None };
    let (mut picks, mut lengths) = (Picks::new(), Vec::with_capacity(call.rows));
    let mut nulls = NullBufferBuilder::new(call.rows);
    for row in 0..call.rows {
        let start = picks.len();
        nulls.append(
            skipped.as_ref().is_none_or(|skipped| skipped.is_valid(row)) && pick(row, &mut picks)?,
        );
        check_element_count(picks.len() - start)?;
        if picks.len() > BATCH_ELEMENTS_MAX {
            bail!(
                ProgramLimitExceeded,
                "arrays for one batch of rows exceed {BATCH_ELEMENTS_MAX} elements"
            );
        }
        heap::require(picks.len() * ELEMENT_BYTES / 4)?;
        lengths.push(picks.len() - start);
    }
    let elements = interleave(sources, &picks)?;
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        elements,
        nulls.finish(),
    )?))
}
