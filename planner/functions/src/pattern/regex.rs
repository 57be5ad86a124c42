//! Compiled regular expressions, and the search for their matches.
//!
//! Rust's engines take the first alternative that matches, and PostgreSQL takes the longest (or
//! shortest) match. So one search finds where the match starts, and a second, from there, its end.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use regex_automata::{Anchored, Input, MatchKind, meta};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::translate::{Flags, Preference, Translation, invalid, translate};
use crate::Context;

const PATTERN_BYTES_MAX: usize = 1 << 20;
/// The most steps back that a pattern with back references or lookaround may take on one string.
const BACKTRACKS_MAX: usize = 10_000_000;
/// How many compiled expressions each thread keeps.
const CACHED_MAX: usize = 64;
/// How many matches in one string go by between looks at whether the statement was cancelled.
const MATCHES_PER_CHECK: usize = 16;

thread_local! {
    static CACHE: RefCell<HashMap<(String, Flags), Rc<Regex>>> = RefCell::default();
}

/// The bytes of a match, followed by those of each group that took part in it.
pub(super) type Groups = Vec<Option<Range<usize>>>;

enum Engine {
    Automaton {
        first: meta::Regex,
        /// Runs on to the last end of any match. Compiled when first needed.
        every: OnceCell<meta::Regex>,
    },
    Backtracking(Box<fancy_regex::Regex>),
}

pub(crate) struct Regex {
    translation: Translation,
    engine: Engine,
}

/// Finds each row's regular expression, which is usually the previous row's.
pub(crate) struct Regexes {
    function: &'static str,
    allows_global: bool,
    last: Option<(String, String, Rc<Regex>)>,
}

impl Regexes {
    pub fn new(function: &'static str) -> Self {
        Self { function, allows_global: false, last: None }
    }

    /// For the functions that take the flag `g`.
    pub fn allowing_global(function: &'static str) -> Self {
        Self { allows_global: true, ..Self::new(function) }
    }

    pub fn get(&mut self, pattern: &str, letters: &str) -> Result<&Regex> {
        let same = self.last.take().filter(|last| last.0 == pattern && last.1 == letters);
        let last = match same {
            Some(last) => last,
            None => {
                (pattern.to_owned(), letters.to_owned(), cached(pattern, self.flags(letters)?)?)
            }
        };
        Ok(&self.last.insert(last).2)
    }

    fn flags(&self, letters: &str) -> Result<Flags> {
        let mut flags = Flags::default();
        for letter in letters.chars() {
            if letter == 'g' && !self.allows_global {
                bail!(
                    InvalidParameterValue,
                    "{}() does not support the \"global\" option",
                    self.function
                );
            }
            if letter != 'g' && !flags.apply(letter)? {
                bail!(InvalidParameterValue, "invalid regular expression option: \"{letter}\"");
            }
        }
        Ok(flags)
    }
}

fn cached(pattern: &str, flags: Flags) -> Result<Rc<Regex>> {
    CACHE.with_borrow_mut(|cache| {
        let key = (pattern.to_owned(), flags);
        if let Some(regex) = cache.get(&key) {
            return Ok(regex.clone());
        }
        if cache.len() == CACHED_MAX {
            cache.clear();
        }
        let regex = Rc::new(Regex::new(pattern, flags)?);
        cache.insert(key, regex.clone());
        Ok(regex)
    })
}

fn too_complex() -> SqlError {
    invalid("regular expression is too complex")
}

fn automaton(pattern: &str, kind: MatchKind) -> Result<meta::Regex> {
    let config = meta::Config::new().match_kind(kind);
    meta::Builder::new().configure(config).build(pattern).map_err(|_| too_complex())
}

fn gave_up(error: fancy_regex::Error) -> SqlError {
    sql_error!(InvalidRegularExpression, "regular expression failed: {error}")
        .hint("Patterns without back references and lookaround never backtrack.")
}

impl Regex {
    fn new(pattern: &str, flags: Flags) -> Result<Self> {
        if pattern.len() > PATTERN_BYTES_MAX {
            return Err(too_complex());
        }
        let translation = translate(pattern, flags)?;
        let engine = if translation.needs_backtracking {
            let built = fancy_regex::RegexBuilder::new(&translation.pattern)
                .backtrack_limit(BACKTRACKS_MAX)
                .build();
            Engine::Backtracking(Box::new(built.map_err(|error| invalid(&error.to_string()))?))
        } else {
            Engine::Automaton {
                first: automaton(&translation.pattern, MatchKind::LeftmostFirst)?,
                every: OnceCell::new(),
            }
        };
        Ok(Self { translation, engine })
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        match &self.engine {
            Engine::Automaton { first, .. } => Ok(first.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(gave_up),
        }
    }

    /// Not counting the whole match.
    pub fn group_count(&self) -> usize {
        match &self.engine {
            Engine::Automaton { first, .. } => first.captures_len() - 1,
            Engine::Backtracking(regex) => regex.captures_len() - 1,
        }
    }

    /// The first match at or after the byte `from`.
    fn find(&self, text: &str, from: usize) -> Result<Option<Groups>> {
        let (first, every) = match &self.engine {
            Engine::Automaton { first, every } => (first, every),
            Engine::Backtracking(regex) => {
                let captures = regex.captures_from_pos(text, from).map_err(gave_up)?;
                return Ok(captures
                    .map(|captures| captures.iter().map(|group| Some(group?.range())).collect()));
            }
        };
        let Some(found) = first.search(&Input::new(text).range(from..)) else { return Ok(None) };
        let (mut range, mut engine) = (found.range(), first);
        let anchored = Input::new(text).anchored(Anchored::Yes);
        if let Some(preference) = self.translation.preference {
            let every = match every.get() {
                Some(every) => every,
                None => {
                    let compiled = automaton(&self.translation.pattern, MatchKind::All)?;
                    every.get_or_init(|| compiled)
                }
            };
            let input =
                anchored.clone().range(range.start..).earliest(preference == Preference::Shortest);
            if let Some(end) = every.search_half(&input).filter(|end| end.offset() != range.end) {
                (range.end, engine) = (end.offset(), every);
            }
        }
        if self.group_count() == 0 {
            return Ok(Some(vec![Some(range)]));
        }
        let mut captures = engine.create_captures();
        engine.search_captures(&anchored.range(range), &mut captures);
        Ok(captures.is_match().then(|| captures.iter().map(|group| Some(group?.range())).collect()))
    }

    /// Successive matches from the byte `from`, each with the bytes of the whole match.
    pub fn matches<'a>(
        &'a self,
        text: &'a str,
        mut from: usize,
        context: &'a Context,
    ) -> impl Iterator<Item = Result<(Range<usize>, Groups)>> + 'a {
        let mut count = 0_usize;
        std::iter::from_fn(move || {
            if from > text.len() {
                return None;
            }
            count += 1;
            if count.is_multiple_of(MATCHES_PER_CHECK)
                && let Err(error) = context.check_cancelled()
            {
                return Some(Err(error));
            }
            let found = self.find(text, std::mem::replace(&mut from, usize::MAX)).transpose()?;
            Some(found.map(|groups| {
                let range = groups[0].clone().unwrap_or_default();
                from = match range.is_empty() {
                    true => range.end + text[range.end..].chars().next().map_or(1, char::len_utf8),
                    false => range.end,
                };
                (range, groups)
            }))
        })
    }

    /// What `substring` returns: the first group, or without groups the whole match.
    pub fn extract<'t>(&self, text: &'t str) -> Result<Option<&'t str>> {
        let group =
            self.find(text, 0)?.and_then(|groups| groups[self.group_count().min(1)].clone());
        Ok(group.map(|range| &text[range]))
    }
}
