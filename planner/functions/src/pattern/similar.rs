//! SIMILAR TO, by rewriting its pattern as a POSIX regular expression.

use threescore_types::{Result, bail};

use super::like::escape_character;
use super::regex::Regexes;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("similar_to_escape(text) -> text", |call| {
        call.map1(|pattern: &str| to_regex(pattern, "\\"))
    });
    registry.scalar("similar_to_escape(text, text) -> text", |call| call.map2(to_regex));
    registry.scalar("substring(text, text, text) -> text", |call| {
        let mut regexes = Regexes::new("substring");
        call.map3(|text: &str, pattern: &str, escape: &str| {
            Ok(regexes.get(&to_regex(pattern, escape)?, "")?.extract(text)?.map(str::to_owned))
        })
    });
}

/// An escaped `"` marks each end of the part that `substring` returns. It becomes the only
/// capturing group, and what precedes it matches as little as it can.
fn to_regex(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
    let mut regex = String::from("^(?:");
    let mut markers = ["){1,1}?(", "){1,1}(?:"].into_iter();
    // Brackets nest, as in [[:alpha:]], and a `]` that comes first is a member.
    let (mut bracket_depth, mut members_start) = (0, 0);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next() {
                Some('"') if bracket_depth == 0 => match markers.next() {
                    Some(marker) => regex.push_str(marker),
                    None => bail!(
                        InvalidUseOfEscapeCharacter,
                        "SQL regular expression may not contain more than two escape-double-quote separators"
                    ),
                },
                Some(escaped) => regex.extend(['\\', escaped]),
                None => {}
            },
            '\\' => regex.push_str(r"\\"),
            _ if bracket_depth > 0 => {
                match character {
                    '[' => bracket_depth += 1,
                    ']' if !matches!(&regex[members_start..], "" | "^") => bracket_depth -= 1,
                    _ => {}
                }
                regex.push(character);
            }
            '[' => {
                regex.push('[');
                (bracket_depth, members_start) = (1, regex.len());
            }
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '(' => regex.push_str("(?:"),
            '.' | '^' | '$' => regex.extend(['\\', character]),
            _ => regex.push(character),
        }
    }
    Ok(regex + ")$")
}
