//! Small operations on batches, which may have rows but no columns.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
    make_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use threescore_resources::heap;
use threescore_types::{Result, SqlError};

/// Rows in a full batch: few enough for a pipeline's columns to stay in the CPU's cache.
pub const BATCH_ROWS: usize = 4096;

/// Columns are known by position, so fields have no names.
pub fn schema_of(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields: Vec<Field> = types.into_iter().map(|ty| Field::new("", ty, true)).collect();
    Arc::new(Schema::new(fields))
}

pub fn assemble(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

pub fn take(array: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    Ok(arrow::compute::take(array, rows, None)?)
}

pub fn take_all(arrays: &[ArrayRef], rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
    arrays.iter().map(|array| take(array, rows)).collect()
}

pub fn take_rows(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    assemble(batch.schema_ref(), take_all(batch.columns(), rows)?, rows.len())
}

/// The columns at these places.
pub fn select(batch: &RecordBatch, places: &[usize]) -> Vec<ArrayRef> {
    places.iter().map(|&place| batch.column(place).clone()).collect()
}

pub fn concat_arrays<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = arrays.into_iter().map(AsRef::as_ref).collect();
    let joined = arrow::compute::concat(&arrays)?;
    Ok(if arrays.len() > 1 { share_buffers(joined) } else { joined })
}

/// Concatenation lists a text buffer again for every batch that points into it, and each later
/// slice or take would copy that list. This names each buffer once.
fn share_buffers(array: ArrayRef) -> ArrayRef {
    let Some(text) = array.as_string_view_opt().filter(|text| text.data_buffers().len() > 8) else {
        return array;
    };
    let mut buffers = Vec::new();
    let mut places = hashbrown::HashMap::new();
    let renumbered: Vec<u32> = (text.data_buffers().iter())
        .map(|buffer| {
            *places.entry((buffer.as_ptr(), buffer.len())).or_insert_with(|| {
                buffers.push(buffer.clone());
                buffers.len() as u32 - 1
            })
        })
        .collect();
    let views = text.views().iter().map(|&view| {
        if view as u32 <= arrow::array::MAX_INLINE_VIEW_LEN {
            return view;
        }
        let view = arrow::array::ByteView::from(view);
        view.with_buffer_index(renumbered[view.buffer_index as usize]).as_u128()
    });
    // SAFETY: each view points at the same bytes as before.
    Arc::new(unsafe {
        arrow::array::StringViewArray::new_unchecked(
            views.collect(),
            buffers,
            text.nulls().cloned(),
        )
    })
}

pub fn concat(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<RecordBatch> {
    if batches.is_empty() {
        return Ok(RecordBatch::new_empty(schema.clone()));
    }
    let columns = (0..schema.fields().len())
        .map(|column| concat_arrays(batches.iter().map(|batch| batch.column(column))))
        .collect::<Result<_>>()?;
    assemble(schema, columns, batches.iter().map(RecordBatch::num_rows).sum())
}

/// Copies text out of the large buffers that it shares, which it would keep alive or take to disk.
pub fn own_text(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(with_own_text).collect::<Result<_>>()?;
    assemble(rows.schema_ref(), columns, rows.num_rows())
}

fn with_own_text(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::List(_) | DataType::Struct(_) => {
            // A slice still has all the elements of the lists around it.
            let whole = take(array, &UInt32Array::from_iter_values(0..array.len() as u32))?;
            let data = whole.to_data();
            let own = |child: &_| Ok(with_own_text(&make_array(Clone::clone(child)))?.to_data());
            let children = data.child_data().iter().map(own).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array.clone(),
    })
}

/// Readies rows to be held for long. Sharing the segment cache's text costs nothing until memory is
/// short, when it would keep alive what the cache has let go.
pub fn to_keep(rows: RecordBatch) -> Result<RecordBatch> {
    if heap::is_short() { own_text(&rows) } else { Ok(rows) }
}

pub fn arrays_to_keep(arrays: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
    if heap::is_short() { arrays.iter().map(with_own_text).collect() } else { Ok(arrays) }
}

/// A whole Arrow stream, for a disk or another node.
pub fn to_bytes(rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(&own_text(rows)?)?;
    Ok(writer.into_inner()?)
}

pub fn from_bytes(bytes: &[u8]) -> Result<RecordBatch> {
    let rows = StreamReader::try_new(bytes, None)?.next();
    Ok(rows.ok_or_else(|| SqlError::internal("a batch is missing"))??)
}

/// Cuts a large batch into ordinary ones, without copying.
pub fn split(batch: RecordBatch) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
    let rows = batch.num_rows();
    (0..rows)
        .step_by(BATCH_ROWS)
        .map(move |start| Ok(batch.slice(start, BATCH_ROWS.min(rows - start))))
}

/// Where a condition is true, as opposed to false or NULL.
pub fn is_true(condition: &BooleanArray) -> BooleanBuffer {
    match condition.nulls() {
        Some(nulls) => condition.values() & nulls.inner(),
        None => condition.values().clone(),
    }
}

pub fn positions(bits: &BooleanBuffer) -> UInt32Array {
    let mut rows = Vec::with_capacity(bits.count_set_bits());
    rows.extend(bits.set_indices_u32());
    rows.into()
}

/// The bytes that these rows occupy. Slices and text share buffers, often with the segment cache,
/// so the buffers' own sizes would count the same memory many times.
pub fn size_bytes(arrays: &[ArrayRef]) -> usize {
    arrays.iter().map(|array| array_bytes(array)).sum()
}

fn array_bytes(array: &dyn Array) -> usize {
    let views = size_of::<u128>() * array.len();
    match array.data_type() {
        DataType::Utf8View if array.as_string_view().data_buffers().is_empty() => views,
        DataType::Utf8View => views + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + array.as_binary_view().total_buffer_bytes_used(),
        DataType::Struct(_) => size_bytes(array.as_struct().columns()),
        DataType::List(_) => {
            let (lists, ends) = (array.as_list::<i32>(), array.as_list::<i32>().value_offsets());
            let (first, last) = (ends[0] as usize, ends[lists.len()] as usize);
            size_of_val(ends) + array_bytes(&lists.values().slice(first, last - first))
        }
        other => match other.primitive_width() {
            Some(width) => width * array.len(),
            None => array.to_data().get_slice_memory_size().unwrap_or(views),
        },
    }
}
