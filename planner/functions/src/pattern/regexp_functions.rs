//! The operator `~` and its kin, and the `regexp_` functions.

use std::ops::Range;

use arrow::array::ArrayRef;
use threescore_types::{Result, Value, bail};

use super::regex::{Groups, Regex, Regexes};
use crate::array::check_element_count;
use crate::registry::Registry;
use crate::text::{char_offset, char_position, check_length, map_texts, output_text};
use crate::{Call, Context, Input, SetCall};

pub(super) fn register(registry: &mut Registry) {
    for (symbol, letters, negated) in
        [("~", "", false), ("!~", "", true), ("~*", "i", false), ("!~*", "i", true)]
    {
        for subject in ["text", "bpchar"] {
            registry
                .scalar(&format!("{symbol}({subject}, text) -> bool"), move |call| test(call, letters, negated))
                .refine(move |function, arguments| {
                    function.fallible = !matches!(&arguments[1].constant,
                        Some(Value::Text(pattern)) if Regexes::new(symbol).get(pattern, letters).is_ok());
                    Ok(())
                });
        }
    }
    registry.scalar("substring(text, text) -> text", |call| {
        let (texts, mut search) = (call.reader::<&str>(0), Search::new(call, "substring", 2));
        call.map_rows(|row| search.regex(row)?.extract(texts.get(row)))
    });
    registry.scalar("regexp_like(text, text, text?) -> bool", |call| {
        let (texts, mut search) = (call.reader::<&str>(0), Search::new(call, "regexp_like", 2));
        call.map_rows(|row| search.regex(row)?.is_match(texts.get(row)))
    });
    registry.scalar("regexp_count(text, text, int4?, text?) -> int4", count);
    registry
        .scalar("regexp_instr(text, text, int4?, int4?, int4?, text?, int4?) -> int4", position);
    registry.scalar("regexp_substr(text, text, int4?, int4?, text?, int4?) -> text", substring);
    registry.scalar("regexp_replace(text, text, text, text?) -> text", |call| replace(call, false));
    registry.scalar("regexp_replace(text, text, text, int4, int4?, text?) -> text", |call| {
        replace(call, true)
    });
    registry.scalar("regexp_match(text, text, text?) -> text[]", |call| {
        let (texts, mut search) = (call.reader::<&str>(0), Search::new(call, "regexp_match", 2));
        call.map_rows(|row| {
            let found =
                search.regex(row)?.matches(texts.get(row), 0, call.context).next().transpose()?;
            Ok(found.map(|(_, groups)| captured(texts.get(row), &groups)))
        })
    });
    registry.scalar("regexp_split_to_array(text, text, text?) -> text[]", |call| {
        let (texts, mut search) =
            (call.reader::<&str>(0), Search::new(call, "regexp_split_to_array", 2));
        call.map_rows(|row| {
            Ok(Value::List(split(texts.get(row), search.regex(row)?, call.context)?))
        })
    });
    registry.set("regexp_split_to_table(text, text, text?) -> text", |call| {
        let [text, pattern, letters] = text_arguments(call);
        let fields = split(
            text,
            Regexes::new("regexp_split_to_table").get(pattern, letters)?,
            call.context,
        )?;
        Ok(call.batches(fields.into_iter().map(Ok)))
    });
    registry.set("regexp_matches(text, text, text?) -> text[]", |call| {
        let [text, pattern, letters] = text_arguments(call);
        let (mut regexes, mut rows) = (Regexes::allowing_global("regexp_matches"), Vec::new());
        let most = if letters.contains('g') { usize::MAX } else { 1 };
        for found in regexes.get(pattern, letters)?.matches(text, 0, call.context).take(most) {
            check_element_count(rows.len() + 1)?;
            rows.push(captured(text, &found?.1));
        }
        Ok(call.batches(rows.into_iter().map(Ok)))
    });
}

fn text_arguments<'a>(call: &SetCall<'a>) -> [&'a str; 3] {
    [0, 1, 2].map(|index| match call.arguments.get(index) {
        Some(Value::Text(text)) => text.as_str(),
        _ => "",
    })
}

/// Reads an argument that may have been left out.
fn or_default<'a, T: Input<'a> + Copy>(
    call: &Call<'a>,
    index: usize,
    default: T,
) -> impl Fn(usize) -> T + use<'a, T> {
    let reader = call.optional::<T>(index);
    move |row| reader.as_ref().map_or(default, |reader| reader.get(row))
}

/// Reads an optional integer argument, whose default is the least value it may have.
fn at_least<'a>(
    call: &Call<'a>,
    index: usize,
    name: &'static str,
    least: i32,
) -> impl Fn(usize) -> Result<usize> + use<'a> {
    let read = or_default(call, index, least);
    move |row| match read(row) {
        value if value < least => {
            bail!(InvalidParameterValue, "invalid value for parameter \"{name}\": {value}")
        }
        value => Ok(value as usize),
    }
}

/// The pattern, which is the second argument, with its flags.
struct Search<'a> {
    patterns: Box<dyn Fn(usize) -> &'a str + 'a>,
    letters: Box<dyn Fn(usize) -> &'a str + 'a>,
    regexes: Regexes,
}

impl<'a> Search<'a> {
    fn new(call: &Call<'a>, function: &'static str, flags_index: usize) -> Self {
        Self {
            patterns: Box::new(or_default(call, 1, "")),
            letters: Box::new(or_default(call, flags_index, "")),
            regexes: Regexes::new(function),
        }
    }

    fn regex(&mut self, row: usize) -> Result<&Regex> {
        self.regexes.get((self.patterns)(row), (self.letters)(row))
    }
}

/// The byte at a position counted from 1; past the end if the text is too short.
fn start_offset(text: &str, position: usize) -> usize {
    if position > 1 && position - 1 > text.chars().count() {
        usize::MAX
    } else {
        char_offset(text, position - 1)
    }
}

fn test(call: &Call, letters: &str, negated: bool) -> Result<ArrayRef> {
    let arguments = [output_text(call, 0)?, call.arguments[1].clone()];
    let call = Call { arguments: &arguments, ..*call };
    let mut regexes = Regexes::new("~");
    if let Some(pattern) = call.constant::<&str>(1) {
        let regex = regexes.get(pattern, letters)?;
        return call.map1(|text: &str| Ok(regex.is_match(text)? != negated));
    }
    call.map2(|text: &str, pattern: &str| {
        Ok(regexes.get(pattern, letters)?.is_match(text)? != negated)
    })
}

fn count(call: &Call) -> Result<ArrayRef> {
    let (texts, starts) = (call.reader::<&str>(0), at_least(call, 2, "start", 1));
    let mut search = Search::new(call, "regexp_count", 3);
    call.map_rows(|row| {
        let (text, start) = (texts.get(row), starts(row)?);
        search
            .regex(row)?
            .matches(text, start_offset(text, start), call.context)
            .try_fold(0_i32, |count, found| found.map(|_| count + 1))
    })
}

/// One group of the `number`th match. Without groups, group 1 is the whole match.
fn locate(
    regex: &Regex,
    text: &str,
    start: usize,
    number: usize,
    group: usize,
    context: &Context,
) -> Result<Option<Range<usize>>> {
    let group = if regex.group_count() == 0 && group == 1 { 0 } else { group };
    for (index, found) in regex.matches(text, start_offset(text, start), context).enumerate() {
        let (_, groups) = found?;
        if index + 1 == number {
            return Ok(groups.get(group).cloned().flatten());
        }
    }
    Ok(None)
}

fn position(call: &Call) -> Result<ArrayRef> {
    let (texts, mut search) = (call.reader::<&str>(0), Search::new(call, "regexp_instr", 5));
    let (starts, numbers) = (at_least(call, 2, "start", 1), at_least(call, 3, "n", 1));
    let (ends, groups) = (at_least(call, 4, "endoption", 0), at_least(call, 6, "subexpr", 0));
    call.map_rows(|row| {
        let (text, end) = (texts.get(row), ends(row)?);
        if end > 1 {
            bail!(InvalidParameterValue, "invalid value for parameter \"endoption\": {end}");
        }
        let found = locate(
            search.regex(row)?,
            text,
            starts(row)?,
            numbers(row)?,
            groups(row)?,
            call.context,
        )?;
        Ok(found
            .map_or(0, |range| char_position(text, if end == 1 { range.end } else { range.start })))
    })
}

fn substring(call: &Call) -> Result<ArrayRef> {
    let (texts, mut search) = (call.reader::<&str>(0), Search::new(call, "regexp_substr", 4));
    let (starts, numbers) = (at_least(call, 2, "start", 1), at_least(call, 3, "n", 1));
    let groups = at_least(call, 5, "subexpr", 0);
    call.map_rows(|row| {
        let found = locate(
            search.regex(row)?,
            texts.get(row),
            starts(row)?,
            numbers(row)?,
            groups(row)?,
            call.context,
        )?;
        Ok(found.map(|range| &texts.get(row)[range]))
    })
}

/// `is_positioned`: the fourth and fifth arguments are where to start and which match to replace.
fn replace(call: &Call, is_positioned: bool) -> Result<ArrayRef> {
    let [texts, patterns, replacements] = [0, 1, 2].map(|index| call.reader::<&str>(index));
    let letters = or_default(call, if is_positioned { 5 } else { 3 }, "");
    let starts = is_positioned.then(|| at_least(call, 3, "start", 1));
    let numbers = (call.arguments.len() > 4).then(|| at_least(call, 4, "n", 0));
    let mut regexes = Regexes::allowing_global("regexp_replace");
    map_texts(call, &mut |row, out| {
        let (text, letters) = (texts.get(row), letters(row));
        let start = starts.as_ref().map_or(Ok(1), |starts| starts(row))?;
        // Zero stands for every match.
        let number = numbers
            .as_ref()
            .map_or(Ok(usize::from(!letters.contains('g'))), |numbers| numbers(row))?;
        let matches = regexes.get(patterns.get(row), letters)?.matches(
            text,
            start_offset(text, start),
            call.context,
        );
        let mut copied = 0;
        for (index, found) in
            matches.take(if number == 0 { usize::MAX } else { number }).enumerate()
        {
            let (range, groups) = found?;
            if index + 1 >= number {
                out.push_str(&text[copied..range.start]);
                expand(replacements.get(row), text, &groups, out)?;
                copied = range.end;
            }
        }
        out.push_str(&text[copied..]);
        Ok(true)
    })
}

/// Writes a replacement, in which `\1` to `\9` are groups and `\&` is the whole match.
fn expand(mut replacement: &str, text: &str, groups: &Groups, out: &mut String) -> Result<()> {
    let group = |index: u8| {
        groups.get(usize::from(index)).cloned().flatten().map_or("", |range| &text[range])
    };
    while let Some((literal, escape)) = replacement.split_once('\\') {
        let (inserted, consumed) = match escape.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            Some(b'\\') => ("\\", 1),
            _ => ("\\", 0),
        };
        out.extend([literal, inserted]);
        check_length(out.len())?;
        replacement = &escape[consumed..];
    }
    out.push_str(replacement);
    check_length(out.len())
}

/// The groups of a match as an array, or the whole match if there are none.
fn captured(text: &str, groups: &Groups) -> Value {
    let groups = groups.iter().skip(usize::from(groups.len() > 1)).cloned();
    Value::List(
        groups
            .map(|group| group.map_or(Value::Null, |range| Value::Text(text[range].to_owned())))
            .collect(),
    )
}

/// An empty match does not split at either end of the text, or just after another match.
fn split(text: &str, regex: &Regex, context: &Context) -> Result<Vec<Value>> {
    let (mut fields, mut field_start) = (Vec::new(), 0);
    for found in regex.matches(text, 0, context) {
        let (range, _) = found?;
        if range.start < text.len() && range.end > field_start {
            check_element_count(fields.len() + 2)?;
            fields.push(Value::Text(text[field_start..range.start].to_owned()));
            field_start = range.end;
        }
    }
    fields.push(Value::Text(text[field_start..].to_owned()));
    Ok(fields)
}
