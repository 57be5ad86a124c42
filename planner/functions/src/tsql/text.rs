//! Functions of strings. Positions count characters from 1, and one out of range gives NULL.

use arrow::array::ArrayRef;
use regex_automata::meta::Regex;
use sha2::Digest;
use threescore_types::{Result, SqlType, Value, bail, sql_error};

use crate::Call;
use crate::registry::Registry;
use crate::text::{check_length, map_texts, output_text};

/// QUOTENAME is for names, which are no longer than this.
const QUOTED_CHARACTERS_MAX: usize = 128;

pub(super) fn register(registry: &mut Registry) {
    registry
        .scalar("len(text) -> int4", |call| {
            call.map1(|text: &str| Ok(text.trim_end_matches(' ').chars().count() as i32))
        })
        .infallible();
    registry.scalar("datalength(any) -> int4", datalength).infallible();
    registry.scalar("charindex(text, text, int8?) -> int4", charindex).infallible();
    registry.scalar("patindex(text, text) -> int4", patindex);
    registry.scalar("stuff(text, int8, int8, text) -> text", stuff).not_strict();
    registry.scalar("replicate(text, int8) -> text", |call| {
        let (texts, counts) = (call.reader::<&str>(0), call.reader::<i64>(1));
        map_texts(call, &mut |row, out| replicate(texts.get(row), counts.get(row), out))
    });
    registry.scalar("space(int8) -> text", |call| {
        let counts = call.reader::<i64>(0);
        map_texts(call, &mut |row, out| replicate(" ", counts.get(row), out))
    });
    registry.scalar("char(int8) -> text", |call| call.map1(|code| Ok(character(code, 0xff))));
    registry.scalar("nchar(int8) -> text", |call| call.map1(|code| Ok(character(code, i64::MAX))));
    registry.scalar("unicode(text) -> int4", |call| {
        call.map1(|text: &str| Ok(text.chars().next().map(|first| first as i32)))
    });
    registry.scalar("quotename(text, text?) -> text", |call| {
        let (names, quotes) = (call.reader::<&str>(0), call.optional::<&str>(1));
        call.map_rows(|row| Ok(quotename(names.get(row), quotes.as_ref().map(|it| it.get(row)))))
    });
    registry.scalar("parsename(text, int8) -> text", |call| {
        call.map2(|name: &str, part: i64| Ok(parsename(name, part)))
    });
    registry.set("string_split(text, text) -> value text", |call| match call.arguments {
        [Value::Text(text), Value::Text(separator)] if !separator.is_empty() => {
            let parts: Vec<_> = text.split(separator.as_str()).map(str::to_owned).collect();
            Ok(call.batches(parts.into_iter().map(|part| Ok(Value::Text(part)))))
        }
        _ => bail!(InvalidParameterValue, "the separator of STRING_SPLIT cannot be empty"),
    });
    registry.scalar("hashbytes(text, text) -> bytea", |call| {
        call.map2(|algorithm: &str, text: &str| digest(algorithm, text.as_bytes()))
    });
    registry.scalar("hashbytes(text, bytea) -> bytea", |call| call.map2(digest));
}

/// Text and binary by their bytes; other types by what SQL Server would store.
fn datalength(call: &Call) -> Result<ArrayRef> {
    let bytes = match &call.types[0] {
        SqlType::Bytea => return call.map1(|bytes: &[u8]| Ok(bytes.len() as i32)),
        SqlType::Date => 3,
        SqlType::Time(_) => 5,
        SqlType::TimestampTz(_) => 10,
        SqlType::Numeric(decimal) => match decimal.map(|decimal| decimal.precision) {
            Some(..=9) => 5,
            Some(10..=19) => 9,
            Some(20..=28) => 13,
            _ => 17,
        },
        ty if ty.size() > 0 && !ty.is_string() => i32::from(ty.size()),
        _ => {
            let texts = [output_text(call, 0)?];
            return Call { arguments: &texts, ..*call }.map1(|text: &str| Ok(text.len() as i32));
        }
    };
    call.map_rows(|_| Ok(bytes))
}

/// The offset of the character at a position, if there is one.
fn offset_of(text: &str, position: i64) -> Option<usize> {
    let skipped = usize::try_from(position.checked_sub(1)?).ok()?;
    text.char_indices().nth(skipped).map(|(offset, _)| offset)
}

fn position_of(text: &str, offset: Option<usize>) -> i32 {
    offset.map_or(0, |offset| text[..offset].chars().count() as i32 + 1)
}

fn charindex(call: &Call) -> Result<ArrayRef> {
    let (sought, texts) = (call.reader::<&str>(0), call.reader::<&str>(1));
    let starts = call.optional::<i64>(2);
    call.map_rows(|row| {
        let (sought, text) = (sought.get(row), texts.get(row));
        let start = offset_of(text, starts.as_ref().map_or(1, |starts| starts.get(row).max(1)));
        let found = start.and_then(|start| Some(start + text[start..].find(sought)?));
        Ok(position_of(text, found.filter(|_| !sought.is_empty())))
    })
}

fn patindex(call: &Call) -> Result<ArrayRef> {
    let mut compiled: Option<(&str, Regex)> = None;
    call.map2(|pattern: &str, text: &str| {
        let regex = match compiled.take() {
            Some((known, regex)) if known == pattern => regex,
            _ => Regex::new(&pattern_as_regex(pattern)).map_err(|_| {
                sql_error!(InvalidRegularExpression, "PATINDEX pattern is too complex")
            })?,
        };
        let found = regex.find(text).map(|found| found.start());
        compiled = Some((pattern, regex));
        Ok(position_of(text, found))
    })
}

/// A match starts where the part after any leading `%` does.
fn pattern_as_regex(pattern: &str) -> String {
    let mut rest = pattern.trim_start_matches('%');
    let mut regex = String::from(if rest.len() < pattern.len() { "(?s)" } else { r"(?s)\A" });
    if rest.is_empty() && !pattern.is_empty() {
        return regex;
    }
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match next {
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '[' if let Some((class, after)) = rest.split_once(']') => {
                regex.push_str(&class_as_regex(class));
                rest = after;
            }
            _ => regex.push_str(&escaped(next)),
        }
    }
    regex + r"\z"
}

fn class_as_regex(class: &str) -> String {
    let members = class.strip_prefix('^').filter(|members| !members.is_empty());
    let letters: Vec<char> = members.unwrap_or(class).chars().collect();
    // No text holds a NUL, so it keeps the class from being empty without matching anything.
    let mut regex = String::from(if members.is_some() { r"[^\x00" } else { r"[\x00" });
    let mut rest = letters.as_slice();
    loop {
        rest = match rest {
            [low, '-', high, after @ ..] => {
                if low <= high {
                    regex.push_str(&format!("{}-{}", escaped(*low), escaped(*high)));
                }
                after
            }
            [letter, after @ ..] => {
                regex.push_str(&escaped(*letter));
                after
            }
            [] => return regex + "]",
        };
    }
}

fn escaped(letter: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(letter))
}

/// A NULL replacement only deletes.
fn stuff(call: &Call) -> Result<ArrayRef> {
    let (texts, inserted) = (call.reader::<Option<&str>>(0), call.reader::<Option<&str>>(3));
    let (positions, counts) = (call.reader::<Option<i64>>(1), call.reader::<Option<i64>>(2));
    map_texts(call, &mut |row, out| {
        let (Some(text), Some(position), Some(count @ 0..)) =
            (texts.get(row), positions.get(row), counts.get(row))
        else {
            return Ok(false);
        };
        let Some(start) = offset_of(text, position) else { return Ok(false) };
        let (before, rest) = text.split_at(start);
        let after = offset_of(rest, count.saturating_add(1)).map_or("", |end| &rest[end..]);
        out.extend([before, inserted.get(row).unwrap_or_default(), after]);
        Ok(true)
    })
}

fn replicate(text: &str, count: i64, out: &mut String) -> Result<bool> {
    let Ok(count) = usize::try_from(count) else { return Ok(false) };
    check_length(text.len().saturating_mul(count))?;
    out.push_str(&text.repeat(count));
    Ok(true)
}

fn character(code: i64, code_max: i64) -> Option<String> {
    let code = u32::try_from(code).ok().filter(|_| (1..=code_max).contains(&code))?;
    char::from_u32(code).map(String::from)
}

fn quotename(name: &str, quote: Option<&str>) -> Option<String> {
    let (open, close) = match quote.unwrap_or("[") {
        "[" | "]" | "" => ("[", "]"),
        "(" | ")" => ("(", ")"),
        "<" | ">" => ("<", ">"),
        "{" | "}" => ("{", "}"),
        quote @ ("'" | "\"" | "`") => (quote, quote),
        _ => return None,
    };
    let quoted = || format!("{open}{}{close}", name.replace(close, &close.repeat(2)));
    (name.chars().count() <= QUOTED_CHARACTERS_MAX).then(quoted)
}

/// One of up to four dotted parts, counted from the last. An empty one is NULL.
fn parsename(name: &str, wanted: i64) -> Option<String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    let (mut letters, mut closing) = (name.chars().peekable(), None);
    while let Some(letter) = letters.next() {
        match (closing, letter) {
            (None, '.') if parts.len() == 3 => return None,
            (None, '.') => parts.push(std::mem::take(&mut part)),
            (None, '[') => closing = Some(']'),
            (None, '"') => closing = Some('"'),
            (Some(end), _) if letter == end && letters.next_if_eq(&end).is_none() => closing = None,
            _ => part.push(letter),
        }
    }
    parts.push(part);
    let found = parts.into_iter().nth_back(usize::try_from(wanted).ok()?.checked_sub(1)?);
    found.filter(|part| closing.is_none() && !part.is_empty())
}

fn digest(algorithm: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let is = |name: &str| algorithm.eq_ignore_ascii_case(name);
    if is("md5") {
        Ok(md5::Md5::digest(bytes).to_vec())
    } else if is("sha1") || is("sha") {
        Ok(sha1::Sha1::digest(bytes).to_vec())
    } else if is("sha2_256") {
        Ok(sha2::Sha256::digest(bytes).to_vec())
    } else if is("sha2_512") {
        Ok(sha2::Sha512::digest(bytes).to_vec())
    } else {
        Err(sql_error!(InvalidParameterValue, "unknown hash algorithm \"{algorithm}\"")
            .hint("HASHBYTES takes MD5, SHA1, SHA2_256 or SHA2_512."))
    }
}
