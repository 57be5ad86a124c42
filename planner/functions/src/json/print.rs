//! Writing a JSON value out again: indented, or without its null members.

use threescore_types::json::{Document, Json, JsonKind, unquote, write_string};
use threescore_types::{Result, SqlType};

use super::TYPES;
use crate::registry::Registry;
use crate::text::{check_length, map_texts};

const INDENT: &str = "    ";

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("jsonb_pretty(jsonb) -> text", |call| {
        let documents = call.reader::<&str>(0);
        map_texts(call, &mut |row, out| {
            write_indented(&Json::from_valid(documents.get(row))?, 0, out).map(|()| true)
        })
    });
    for ty in TYPES {
        registry.scalar(&format!("{ty}_strip_nulls({ty}) -> {ty}"), |call| {
            let (documents, space) =
                (call.reader::<&str>(0), if *call.returns == SqlType::Jsonb { " " } else { "" });
            map_texts(call, &mut |row, out| {
                write_without_nulls(Document::new(documents.get(row)), space, out).map(|()| true)
            })
        });
    }
}

fn write_indented(value: &Json, depth: usize, out: &mut String) -> Result<()> {
    let (opening, closing, parts): (_, _, Vec<_>) = match value {
        Json::Array(elements) => {
            ('[', ']', elements.iter().map(|element| (None, element)).collect())
        }
        Json::Object(object) => {
            ('{', '}', object.members().iter().map(|(key, value)| (Some(key), value)).collect())
        }
        scalar => {
            scalar.write(out);
            return check_length(out.len());
        }
    };
    out.push(opening);
    for (index, (key, part)) in parts.into_iter().enumerate() {
        out.push_str(if index > 0 { ",\n" } else { "\n" });
        out.push_str(&INDENT.repeat(depth + 1));
        if let Some(key) = key {
            write_string(key, out);
            out.push_str(": ");
        }
        write_indented(part, depth + 1, out)?;
    }
    out.push('\n');
    out.push_str(&INDENT.repeat(depth));
    out.push(closing);
    check_length(out.len())
}

/// `space` follows each comma and colon.
fn write_without_nulls(document: Document, space: &str, out: &mut String) -> Result<()> {
    match document.kind() {
        JsonKind::Array => {
            out.push('[');
            for (index, element) in document.elements().enumerate() {
                out.extend(if index > 0 { [",", space] } else { ["", ""] });
                write_without_nulls(element, space, out)?;
            }
            out.push(']');
        }
        JsonKind::Object => {
            out.push('{');
            let members = document.members().filter(|(_, value)| value.kind() != JsonKind::Null);
            for (index, (key, value)) in members.enumerate() {
                out.extend(if index > 0 { [",", space] } else { ["", ""] });
                write_string(&unquote(key)?, out);
                out.extend([":", space]);
                write_without_nulls(value, space, out)?;
            }
            out.push('}');
        }
        JsonKind::String => write_string(&unquote(document.text())?, out),
        _ => out.push_str(document.text()),
    }
    Ok(())
}
