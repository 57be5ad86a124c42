//! Functions that make a new string from an old one: case, padding, repetition and replacement.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use threescore_types::Result;

use super::{char_offset, check_length, map_texts};
use crate::Call;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry
        .scalar("upper(text) -> text", |call| change_case(call, str::make_ascii_uppercase))
        .infallible();
    registry
        .scalar("lower(text) -> text", |call| change_case(call, str::make_ascii_lowercase))
        .infallible();
    registry.scalar("initcap(text) -> text", initcap).infallible();
    registry.scalar("reverse(text) -> text", reverse).infallible();
    registry.scalar("lpad(text, int4, text?) -> text", |call| pad(call, true));
    registry.scalar("rpad(text, int4, text?) -> text", |call| pad(call, false));
    registry.scalar("repeat(text, int4) -> text", repeat);
    registry.scalar("replace(text, text, text) -> text", replace);
    registry.scalar("translate(text, text, text) -> text", translate).infallible();
}

fn change_case(call: &Call, change: fn(&mut str)) -> Result<ArrayRef> {
    let texts = call.reader::<&str>(0);
    map_texts(call, &mut |row, out| {
        out.push_str(texts.get(row));
        change(out);
        Ok(true)
    })
}

fn initcap(call: &Call) -> Result<ArrayRef> {
    let texts = call.reader::<&str>(0);
    map_texts(call, &mut |row, out| {
        let mut in_word = false;
        for character in texts.get(row).chars() {
            out.push(if in_word {
                character.to_ascii_lowercase()
            } else {
                character.to_ascii_uppercase()
            });
            in_word = character.is_ascii_alphanumeric();
        }
        Ok(true)
    })
}

fn reverse(call: &Call) -> Result<ArrayRef> {
    let texts = call.reader::<&str>(0);
    map_texts(call, &mut |row, out| {
        out.extend(texts.get(row).chars().rev());
        Ok(true)
    })
}

fn pad(call: &Call, at_start: bool) -> Result<ArrayRef> {
    let (texts, widths, fills) =
        (call.reader::<&str>(0), call.reader::<i32>(1), call.optional::<&str>(2));
    map_texts(call, &mut |row, out| {
        let (text, width) = (texts.get(row), widths.get(row).max(0) as usize);
        let text = &text[..char_offset(text, width)];
        let fill = fills.as_ref().map_or(" ", |fills| fills.get(row));
        let missing = if fill.is_empty() { 0 } else { width - text.chars().count() };
        let fill_width = fill.chars().count().max(1);
        check_length(missing / fill_width * fill.len())?;
        let padding = fill.repeat(missing / fill_width);
        let last = &fill[..char_offset(fill, missing % fill_width)];
        out.extend(if at_start { [&padding, last, text] } else { [text, &padding, last] });
        Ok(true)
    })
}

fn repeat(call: &Call) -> Result<ArrayRef> {
    let (texts, counts) = (call.reader::<&str>(0), call.reader::<i32>(1));
    map_texts(call, &mut |row, out| {
        let (text, count) = (texts.get(row), counts.get(row).max(0) as usize);
        check_length(text.len() * count)?;
        *out = text.repeat(count);
        Ok(true)
    })
}

fn replace(call: &Call) -> Result<ArrayRef> {
    let [texts, olds, news] = [0, 1, 2].map(|index| call.reader::<&str>(index));
    map_texts(call, &mut |row, out| {
        let (text, old, new) = (texts.get(row), olds.get(row), news.get(row));
        let mut copied = 0;
        if !old.is_empty() {
            for (offset, _) in text.match_indices(old) {
                out.extend([&text[copied..offset], new]);
                check_length(out.len())?;
                copied = offset + old.len();
            }
        }
        out.push_str(&text[copied..]);
        Ok(true)
    })
}

/// What `translate` turns each character into; `None` deletes it.
fn translation(from: &str, to: &str) -> HashMap<char, Option<char>> {
    let mut replacements = to.chars();
    let mut table = HashMap::new();
    for character in from.chars() {
        table.entry(character).or_insert(replacements.next());
    }
    table
}

fn translate(call: &Call) -> Result<ArrayRef> {
    let [texts, froms, tos] = [0, 1, 2].map(|index| call.reader::<&str>(index));
    let (mut sets, mut table) = (("", ""), HashMap::new());
    map_texts(call, &mut |row, out| {
        if sets != (froms.get(row), tos.get(row)) {
            sets = (froms.get(row), tos.get(row));
            table = translation(sets.0, sets.1);
        }
        let translated = |character| table.get(&character).copied().unwrap_or(Some(character));
        out.extend(texts.get(row).chars().filter_map(translated));
        Ok(true)
    })
}
