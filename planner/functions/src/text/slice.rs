//! Measuring strings, searching in them, and taking parts of them. Positions count characters from 1.

use std::ops::Range;

use arrow::array::ArrayRef;
use threescore_types::{Result, SqlType, Value, bail};

use super::{map_slices, map_texts};
use crate::registry::Registry;
use crate::{Argument, Call, ScalarFunction};

pub(super) fn register(registry: &mut Registry) {
    for name in ["length", "char_length", "character_length"] {
        let signature = format!("{name}(text) -> int4");
        registry
            .scalar(&signature, |call| call.map1(|text: &str| Ok(text.chars().count() as i32)))
            .infallible();
    }
    registry.scalar("octet_length(text) -> int4", octet_length).infallible();
    registry.scalar("octet_length(bpchar) -> int4", octet_length).infallible();
    registry
        .scalar("bit_length(text) -> int4", |call| {
            call.map1(|text: &str| Ok((text.len() as i32).saturating_mul(8)))
        })
        .infallible();
    registry.scalar("strpos(text, text) -> int4", position).infallible();
    registry.scalar("position(text, text) -> int4", position).infallible();
    for name in ["starts_with", "^@"] {
        let signature = format!("{name}(text, text) -> bool");
        registry
            .scalar(&signature, |call| {
                call.map2(|text: &str, prefix: &str| Ok(text.starts_with(prefix)))
            })
            .infallible();
    }
    registry.scalar("substring(text, int4, int4?) -> text", substring).refine(mark_safe_length);
    registry.scalar("substr(text, int4, int4?) -> text", substring).refine(mark_safe_length);
    registry.scalar("left(text, int4) -> text", left).infallible();
    registry.scalar("right(text, int4) -> text", right).infallible();
    registry.scalar("btrim(text, text?) -> text", |call| trim(call, true, true)).infallible();
    registry.scalar("ltrim(text, text?) -> text", |call| trim(call, true, false)).infallible();
    registry.scalar("rtrim(text, text?) -> text", |call| trim(call, false, true)).infallible();
    registry.scalar("overlay(text, text, int4, int4?) -> text", overlay);
}

/// The byte at which the character after the first `count` starts, or the end.
#[inline]
pub(crate) fn char_offset(text: &str, count: usize) -> usize {
    let end = count.min(text.len());
    if text.as_bytes()[..end].is_ascii() {
        return end;
    }
    text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset)
}

/// The position, from 1, of the character that starts at this byte.
pub(crate) fn char_position(text: &str, offset: usize) -> i32 {
    text[..offset].chars().count() as i32 + 1
}

/// The characters or bytes, from 0, that `substring` takes. The range may pass the end.
#[inline]
pub(super) fn substring_range(start: i32, length: Option<i32>) -> Result<Range<usize>> {
    let start = i64::from(start) - 1;
    let end = match length {
        Some(..0) => bail!(SubstringError, "negative substring length not allowed"),
        Some(length) => (start + i64::from(length)).max(0) as usize,
        None => usize::MAX,
    };
    Ok(start.max(0) as usize..end)
}

/// How many characters or bytes `overlay` keeps, and after how many it resumes.
pub(super) fn overlay_bounds(start: i32, length: i32) -> Result<(usize, usize)> {
    if start <= 0 {
        bail!(SubstringError, "negative substring length not allowed");
    }
    let Some(resume) = start.checked_add(length) else {
        bail!(NumericValueOutOfRange, "integer out of range");
    };
    Ok((start as usize - 1, resume.max(1) as usize - 1))
}

fn octet_length(call: &Call) -> Result<ArrayRef> {
    call.map1(|text: &str| {
        let padding = match call.types[0] {
            SqlType::Char(Some(width)) => (width as usize).saturating_sub(text.chars().count()),
            _ => 0,
        };
        Ok((text.len() + padding) as i32)
    })
}

fn position(call: &Call) -> Result<ArrayRef> {
    call.map2(|text: &str, part: &str| {
        Ok(text.find(part).map_or(0, |offset| char_position(text, offset)))
    })
}

fn mark_safe_length(function: &mut ScalarFunction, arguments: &[Argument]) -> Result<()> {
    function.fallible =
        arguments.get(2).is_some_and(|length| !matches!(length.constant, Some(Value::Int(0..))));
    Ok(())
}

fn substring(call: &Call) -> Result<ArrayRef> {
    let (starts, lengths) = (call.reader::<i32>(1), call.optional::<i32>(2));
    map_slices(call, |text, row| {
        let range =
            substring_range(starts.get(row), lengths.as_ref().map(|lengths| lengths.get(row)))?;
        let rest = &text[char_offset(text, range.start)..];
        Ok(if range.len() >= rest.len() { rest } else { &rest[..char_offset(rest, range.len())] })
    })
}

/// The byte at which the last `count` characters start.
fn offset_from_end(text: &str, count: u32) -> usize {
    text.char_indices().rev().take(count as usize).last().map_or(text.len(), |(offset, _)| offset)
}

fn left(call: &Call) -> Result<ArrayRef> {
    let counts = call.reader::<i32>(1);
    map_slices(call, |text, row| {
        Ok(match counts.get(row) {
            count @ 0.. => &text[..char_offset(text, count as usize)],
            dropped => &text[..offset_from_end(text, dropped.unsigned_abs())],
        })
    })
}

fn right(call: &Call) -> Result<ArrayRef> {
    let counts = call.reader::<i32>(1);
    map_slices(call, |text, row| {
        Ok(match counts.get(row) {
            count @ 0.. => &text[offset_from_end(text, count as u32)..],
            dropped => &text[char_offset(text, dropped.unsigned_abs() as usize)..],
        })
    })
}

fn trim(call: &Call, start: bool, end: bool) -> Result<ArrayRef> {
    let sets = call.optional::<&str>(1);
    map_slices(call, |text, row| {
        let set = sets.as_ref().map(|sets| sets.get(row));
        let is_trimmed = |character| set.map_or(character == ' ', |set| set.contains(character));
        let text = if start { text.trim_start_matches(is_trimmed) } else { text };
        Ok(if end { text.trim_end_matches(is_trimmed) } else { text })
    })
}

fn overlay(call: &Call) -> Result<ArrayRef> {
    let (texts, replacements) = (call.reader::<&str>(0), call.reader::<&str>(1));
    let (starts, lengths) = (call.reader::<i32>(2), call.optional::<i32>(3));
    map_texts(call, &mut |row, out| {
        let (text, replacement) = (texts.get(row), replacements.get(row));
        let length = lengths
            .as_ref()
            .map_or_else(|| replacement.chars().count() as i32, |lengths| lengths.get(row));
        let (kept, resume) = overlay_bounds(starts.get(row), length)?;
        out.extend([
            &text[..char_offset(text, kept)],
            replacement,
            &text[char_offset(text, resume)..],
        ]);
        Ok(true)
    })
}
