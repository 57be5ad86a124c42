//! LIKE and ILIKE.
//!
//! The `%` signs cut a pattern into runs of fixed length. The first run must start the text and the
//! last must end it; each of the others is taken where it first occurs, so nothing backtracks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use memchr::memmem::Finder;
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use super::like_search;
use crate::registry::Registry;
use crate::text::output_text;
use crate::{Call, Vector};

pub(super) fn register(registry: &mut Registry) {
    for (symbol, ignore_case, negated) in
        [("~~", false, false), ("!~~", false, true), ("~~*", true, false), ("!~~*", true, true)]
    {
        for subject in ["text", "bpchar"] {
            registry
                .scalar(&format!("{symbol}({subject}, text) -> bool"), move |call| like(call, ignore_case, negated))
                .refine(|function, arguments| {
                    function.fallible = !matches!(&arguments[1].constant, Some(Value::Text(pattern)) if !pattern.ends_with('\\'));
                    Ok(())
                });
        }
    }
    for (symbol, negated) in [("~~", false), ("!~~", true)] {
        registry.scalar(&format!("{symbol}(bytea, bytea) -> bool"), move |call| {
            call.map2(|bytes: &[u8], pattern: &[u8]| {
                Ok(LikePattern::new(pattern, false).test(bytes)? != negated)
            })
        });
    }
    registry.scalar("like_escape(text, text) -> text", |call| call.map2(like_escape));
    registry.scalar("like_escape(bytea, bytea) -> bytea", |call| {
        let characters = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
        call.map2(|pattern: &[u8], escape: &[u8]| {
            let rewritten = like_escape(&characters(pattern), &characters(escape))?;
            Ok(rewritten.chars().map(|byte| byte as u8).collect::<Vec<u8>>())
        })
    });
}

fn like(call: &Call, ignore_case: bool, negated: bool) -> Result<ArrayRef> {
    let compile = |pattern: &str| match ignore_case {
        true => LikePattern::new(pattern.to_ascii_lowercase().as_bytes(), true),
        false => LikePattern::new(pattern.as_bytes(), true),
    };
    let constant = call.constant::<&str>(1);
    let subject = match call.types[0] {
        SqlType::Char(_) if constant.is_none_or(may_see_padding) => output_text(call, 0)?,
        _ => call.arguments[0].clone(),
    };
    let mut source = constant.unwrap_or("");
    let mut pattern = compile(source);
    if constant.is_some() && !ignore_case && !pattern.ends_in_escape {
        let matches = like_search::matching_rows(&pattern, subject.array.as_string_view());
        return Ok(Arc::new(BooleanArray::new(
            if negated { !&matches } else { matches },
            call.nulls(),
        )));
    }
    let arguments: [Vector; 2] = [subject, call.arguments[1].clone()];
    let mut lowered = Vec::new();
    Call { arguments: &arguments, ..*call }.map2(|text: &str, row_source: &str| {
        if constant.is_none() && row_source != source {
            source = row_source;
            pattern = compile(source);
        }
        let mut bytes = text.as_bytes();
        if ignore_case {
            lowered.clear();
            lowered.extend(bytes.iter().map(u8::to_ascii_lowercase));
            bytes = &lowered;
        }
        Ok(pattern.test(bytes)? != negated)
    })
}

/// Whether the spaces that pad a `char(n)` can change the answer.
fn may_see_padding(pattern: &str) -> bool {
    !pattern.ends_with('%') || pattern.trim_end_matches('%').ends_with([' ', '_', '\\'])
}

/// Rewrites a pattern with its own escape character, or none, to use the backslash.
fn like_escape(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
    let mut rewritten = String::with_capacity(pattern.len());
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => {
                rewritten.extend(['\\'].into_iter().chain(characters.next()))
            }
            '\\' => rewritten.push_str(r"\\"),
            _ => rewritten.push(character),
        }
    }
    Ok(rewritten)
}

pub(super) fn escape_character(escape: &str) -> Result<Option<char>, SqlError> {
    if escape.chars().nth(1).is_some() {
        return Err(sql_error!(InvalidEscapeSequence, "invalid escape string")
            .hint("Escape string must be empty or one character."));
    }
    Ok(escape.chars().next())
}

/// What lies between two `%`: literal bytes, with one `_` between each piece and the next.
pub(super) struct Run {
    pub pieces: Vec<Vec<u8>>,
    /// Searches for the first piece.
    pub finder: Finder<'static>,
}

pub(super) struct LikePattern {
    /// Never empty.
    pub runs: Vec<Run>,
    /// `_` stands for a character of UTF-8, not a byte.
    is_text: bool,
    /// As in PostgreSQL, this is an error only for a text that matches up to the escape.
    ends_in_escape: bool,
}

impl LikePattern {
    fn new(pattern: &[u8], is_text: bool) -> Self {
        let (mut runs, mut pieces, mut piece) = (Vec::new(), Vec::new(), Vec::new());
        let mut ends_in_escape = false;
        let mut bytes = pattern.iter().copied();
        while let Some(byte) = bytes.next() {
            match byte {
                b'%' | b'_' => pieces.push(std::mem::take(&mut piece)),
                b'\\' => match bytes.next() {
                    Some(escaped) => piece.push(escaped),
                    None => ends_in_escape = true,
                },
                _ => piece.push(byte),
            }
            if byte == b'%' {
                runs.push(std::mem::take(&mut pieces));
            }
        }
        pieces.push(piece);
        if ends_in_escape {
            pieces.push(Vec::new());
            runs.push(std::mem::replace(&mut pieces, vec![Vec::new()]));
        }
        runs.push(pieces);
        let runs = runs
            .into_iter()
            .map(|pieces| Run { finder: Finder::new(&pieces[0]).into_owned(), pieces });
        Self { runs: runs.collect(), is_text, ends_in_escape }
    }

    fn test(&self, text: &[u8]) -> Result<bool> {
        let matches = self.matches(text);
        if matches && self.ends_in_escape {
            bail!(InvalidEscapeSequence, "LIKE pattern must not end with escape character");
        }
        Ok(matches)
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        match &self.runs[..] {
            [first, middle @ .., last] => (self.strip_start(first, text))
                .and_then(|rest| self.strip_end(last, rest))
                .and_then(|rest| {
                    middle.iter().try_fold(rest, |rest, run| self.after_first(run, rest))
                })
                .is_some(),
            only => self.strip_start(&only[0], text).is_some_and(<[u8]>::is_empty),
        }
    }

    fn starts_character(&self, byte: u8) -> bool {
        !self.is_text || byte & 0xc0 != 0x80
    }

    fn skip_character<'t>(&self, text: &'t [u8]) -> Option<&'t [u8]> {
        let rest = text.get(1..)?;
        Some(&rest[rest.iter().take_while(|&&byte| !self.starts_character(byte)).count()..])
    }

    #[inline]
    fn strip_start<'t>(&self, run: &Run, mut text: &'t [u8]) -> Option<&'t [u8]> {
        for (index, piece) in run.pieces.iter().enumerate() {
            if index > 0 {
                text = self.skip_character(text)?;
            }
            if !piece.is_empty() {
                text = text.strip_prefix(piece.as_slice())?;
            }
        }
        Some(text)
    }

    #[inline]
    fn strip_end<'t>(&self, run: &Run, mut text: &'t [u8]) -> Option<&'t [u8]> {
        for (index, piece) in run.pieces.iter().rev().enumerate() {
            if index > 0 {
                text = &text[..text.iter().rposition(|&byte| self.starts_character(byte))?];
            }
            if !piece.is_empty() {
                text = text.strip_suffix(piece.as_slice())?;
            }
        }
        Some(text)
    }

    /// What follows the first occurrence of the run.
    fn after_first<'t>(&self, run: &Run, mut text: &'t [u8]) -> Option<&'t [u8]> {
        loop {
            text = &text[run.finder.find(text)?..];
            if let [piece] = &run.pieces[..] {
                return Some(&text[piece.len()..]);
            }
            match self.strip_start(run, text) {
                Some(rest) => return Some(rest),
                None => text = self.skip_character(text)?,
            }
        }
    }
}
