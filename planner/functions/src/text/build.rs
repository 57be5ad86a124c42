//! Building arrays of strings without an allocation for each row, and within limits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder, make_view};
use threescore_resources::heap;
use threescore_types::{Result, SqlError, SqlType, TextWriter, sql_error};

use crate::{Call, Vector};

/// The longest string that a function builds.
const VALUE_BYTES_MAX: usize = 256 << 20;
/// The most that one function builds for a batch of rows.
const BATCH_BYTES_MAX: usize = 1 << 30;
/// A value is built, copied into its array, and perhaps encoded for the client.
const COPIES_MAX: usize = 4;
/// A string up to this long is held in its view.
const INLINE_BYTES_MAX: usize = 12;

pub(crate) fn check_length(bytes: usize) -> Result<()> {
    if bytes > VALUE_BYTES_MAX {
        return Err(sql_error!(ProgramLimitExceeded, "requested length too large").detail(
            format!("A function can build a value of at most {} MiB.", VALUE_BYTES_MAX >> 20),
        ));
    }
    heap::require(bytes * COPIES_MAX)
}

/// Has `write` fill an empty string for each row; it returns false for null.
pub(crate) fn map_texts(
    call: &Call,
    write: &mut dyn FnMut(usize, &mut String) -> Result<bool>,
) -> Result<ArrayRef> {
    let nulls = if call.strict { call.nulls() } else { None };
    let mut builder = StringViewBuilder::with_capacity(call.rows);
    let mut text = String::new();
    let mut batch_bytes = 0;
    for row in 0..call.rows {
        text.clear();
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) || !write(row, &mut text)? {
            builder.append_null();
            continue;
        }
        check_length(text.len())?;
        batch_bytes += text.len();
        if batch_bytes > BATCH_BYTES_MAX {
            return Err(sql_error!(ProgramLimitExceeded, "requested length too large").detail(
                format!(
                    "A function can build at most {} MiB for one batch of rows.",
                    BATCH_BYTES_MAX >> 20
                ),
            ));
        }
        builder.append_value(&text);
    }
    Ok(Arc::new(builder.finish()))
}

/// Has `slice` pick a part of the first argument for each row. The result shares its bytes.
pub(crate) fn map_slices(
    call: &Call,
    mut slice: impl for<'t> FnMut(&'t str, usize) -> Result<&'t str>,
) -> Result<ArrayRef> {
    let argument = &call.arguments[0];
    let texts = argument.array.as_string_view();
    let nulls = call.nulls();
    let mut views = Vec::with_capacity(call.rows);
    for row in 0..call.rows {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            views.push(0);
            continue;
        }
        let text = texts.value(argument.index(row));
        let part = slice(text, row)?;
        if part.len() <= INLINE_BYTES_MAX {
            views.push(make_view(part.as_bytes(), 0, 0));
            continue;
        }
        let start = part.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        assert!(start < text.len() && start + part.len() <= text.len());
        let view = texts.views()[argument.index(row)];
        let (buffer, offset) = ((view >> 64) as u32, (view >> 96) as u32);
        views.push(make_view(part.as_bytes(), buffer, offset + start as u32));
    }
    let buffers = texts.data_buffers().to_vec();
    // SAFETY: each view is of a `str`, held inline or, as asserted, inside its source's bytes.
    Ok(Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) }))
}

/// An argument as a client would see it: `t` for true, and `char(n)` with its padding.
pub(crate) fn output_text(call: &Call, index: usize) -> Result<Vector> {
    let (argument, ty) = (&call.arguments[index], &call.types[index]);
    if matches!(ty, SqlType::Text | SqlType::Varchar(_) | SqlType::Name | SqlType::Char(None)) {
        return Ok(argument.clone());
    }
    let writer = TextWriter::new(&argument.array, ty, &call.context.style);
    let mut builder = StringViewBuilder::with_capacity(argument.array.len());
    let mut bytes = Vec::new();
    for row in 0..argument.array.len() {
        if argument.array.is_null(row) {
            builder.append_null();
            continue;
        }
        bytes.clear();
        writer.write(row, &mut bytes);
        builder.append_value(str::from_utf8(&bytes).map_err(SqlError::internal)?);
    }
    Ok(Vector { array: Arc::new(builder.finish()), scalar: argument.scalar })
}
