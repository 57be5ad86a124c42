//! Functions that look into text: JSON_VALUE, and the tests that answer 1 or 0.

use threescore_types::json::{self, Document, JsonKind};
use threescore_types::{Result, SqlError, sql_error};

use super::date_style::read_timestamp;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("json_value(text, text) -> text", |call| call.map2(json_value));
    registry.scalar("isjson(text) -> int4", |call| {
        call.map1(|text: &str| {
            Ok(i32::from(text.trim_start().starts_with(['{', '[']) && json::validate(text).is_ok()))
        })
    });
    registry
        .scalar("isnumeric(text) -> int4", |call| {
            call.map1(|text: Option<&str>| Ok(i32::from(text.is_some_and(is_numeric))))
        })
        .not_strict();
    registry
        .scalar("isdate(text) -> int4", |call| {
            // Words such as `today` are dates only to PostgreSQL.
            let is_date = |text: &str| {
                text.contains(|letter: char| letter.is_ascii_digit())
                    && read_timestamp(text, None, &call.context.style).is_ok()
            };
            call.map1(|text: Option<&str>| Ok(i32::from(text.is_some_and(is_date))))
        })
        .not_strict()
        .stable();
}

/// A number, or an amount of money: a sign or currency symbol, and digits with commas among them.
fn is_numeric(text: &str) -> bool {
    let text = text.trim_matches(' ');
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let amount = unsigned.strip_prefix(['$', '€', '£', '¥']).unwrap_or(unsigned).replace(',', "");
    amount.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && amount.parse::<f64>().is_ok_and(f64::is_finite)
}

fn json_value(text: &str, path: &str) -> Result<Option<String>> {
    json::validate(text)?;
    let (strict, steps) = match path.trim().split_once(' ') {
        Some((mode @ ("strict" | "lax"), steps)) => (mode == "strict", steps.trim_start()),
        _ => (false, path.trim()),
    };
    let mut steps = steps.strip_prefix('$').ok_or_else(|| invalid_path(path))?;
    let mut found = Some(Document::new(text));
    while !steps.is_empty() {
        (found, steps) = step(found, steps).ok_or_else(|| invalid_path(path))?;
    }
    match found.filter(|found| !matches!(found.kind(), JsonKind::Object | JsonKind::Array)) {
        Some(scalar) => Ok(scalar.to_sql_text()?.map(String::from)),
        None if strict => {
            Err(sql_error!(InvalidParameterValue, "no scalar at JSON path \"{path}\""))
        }
        None => Ok(None),
    }
}

/// Takes `[index]`, `.key` or `."key"`, and gives the rest of the path; `None` if it is malformed.
fn step<'a, 'p>(
    parent: Option<Document<'a>>,
    path: &'p str,
) -> Option<(Option<Document<'a>>, &'p str)> {
    if let Some(path) = path.strip_prefix('[') {
        let (index, rest) = path.split_once(']')?;
        let index = index.trim().parse().ok()?;
        let array = parent.filter(|parent| parent.kind() == JsonKind::Array);
        return Some((array.and_then(|array| array.elements().nth(index)), rest));
    }
    let path = path.strip_prefix('.')?;
    let (key, rest) = match path.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => Some(path.split_at(path.find(['.', '[']).unwrap_or(path.len())))
            .filter(|(key, _)| !key.is_empty())?,
    };
    let is_wanted = |name: &str| json::unquote(name).is_ok_and(|name| name == key);
    let object = parent.filter(|parent| parent.kind() == JsonKind::Object);
    let member = object.and_then(|object| object.members().find(|(name, _)| is_wanted(name)));
    Some((member.map(|(_, value)| value), rest))
}

fn invalid_path(path: &str) -> SqlError {
    sql_error!(InvalidParameterValue, "invalid JSON path \"{path}\"")
        .hint("A path looks like $.name[0].\"other name\".")
}
