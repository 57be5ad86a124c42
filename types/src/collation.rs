//! SQL Server's collations: what a comparison of text overlooks.
//!
//! Text under a collation compares, groups and hashes as its [folded](Collation::fold) form does.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unicode_normalization::char::{decompose_canonical, is_combining_mark};

use crate::SqlType;

const SYSNAME_LENGTH: u32 = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Collation {
    pub ignores_case: bool,
    pub ignores_accents: bool,
    pub origin: CollationOrigin,
}

/// Where two collations meet, the one of the later origin holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CollationOrigin {
    Database,
    Column,
    /// COLLATE in an expression.
    Clause,
}

impl Collation {
    /// Overlooks nothing, like text that has no collation.
    pub fn exact(origin: CollationOrigin) -> Self {
        Self { ignores_case: false, ignores_accents: false, origin }
    }

    /// Reads a name such as `SQL_Latin1_General_CP1_CI_AS`. Only its endings count.
    pub fn named(name: &str, origin: CollationOrigin) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let has = |flag: &str| name.split('_').skip(1).any(|part| part == flag);
        let is_linguistic = has("ci") != has("cs") && has("ai") != has("as");
        let collation = Self { ignores_case: has("ci"), ignores_accents: has("ai"), origin };
        (is_linguistic || has("bin") || has("bin2")).then_some(collation)
    }

    pub fn is_exact(self) -> bool {
        !self.ignores_case && !self.ignores_accents
    }

    /// The collation under which two texts meet. Equals in origin overlook what either does.
    pub fn meet(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        let (Some(first), Some(second)) = (first, second) else { return first.or(second) };
        Some(match first.origin.cmp(&second.origin) {
            Ordering::Greater => first,
            Ordering::Less => second,
            Ordering::Equal => Self {
                ignores_case: first.ignores_case || second.ignores_case,
                ignores_accents: first.ignores_accents || second.ignores_accents,
                origin: first.origin,
            },
        })
    }

    /// The text without what this collation overlooks. Distributions and keys depend on it.
    pub fn fold(self, text: &str) -> Cow<'_, str> {
        if text.is_ascii() {
            let changes = self.ignores_case && text.bytes().any(|byte| byte.is_ascii_uppercase());
            return if changes { text.to_ascii_lowercase().into() } else { text.into() };
        }
        let letters = text.chars().filter_map(|letter| match self.ignores_accents {
            true => without_accents(letter),
            false => Some(letter),
        });
        letters
            .map(|letter| if self.ignores_case { without_case(letter) } else { letter })
            .collect()
    }
}

/// `None` for an accent that stands alone. A syllable made of several letters stays whole.
fn without_accents(letter: char) -> Option<char> {
    let (mut base, mut bases) = (None, 0);
    decompose_canonical(letter, |part| {
        if !is_combining_mark(part) {
            (base, bases) = (Some(part), bases + 1);
        }
    });
    if bases > 1 { Some(letter) } else { base }
}

/// Goes by way of the capital, so that both forms of sigma meet. One letter stays one.
fn without_case(letter: char) -> char {
    let mut capitals = letter.to_uppercase();
    let capital = if capitals.len() == 1 { capitals.next() } else { None };
    capital.unwrap_or(letter).to_lowercase().next().unwrap_or(letter)
}

impl SqlType {
    /// The type of names in T-SQL.
    pub fn sysname() -> Self {
        Self::Varchar(Some(SYSNAME_LENGTH)).ignoring_case()
    }

    pub fn ignoring_case(&self) -> Self {
        let exact = Collation::exact(CollationOrigin::Column);
        self.with_collation(Some(Collation { ignores_case: true, ..exact }))
    }

    pub fn collation(&self) -> Option<Collation> {
        match self {
            Self::Collated(_, collation) => Some(*collation),
            _ => None,
        }
    }

    /// Any type but a string stays as it is.
    pub fn with_collation(&self, collation: Option<Collation>) -> Self {
        match collation {
            _ if !self.is_string() => self.clone(),
            Some(collation) => Self::Collated(Arc::new(self.plain().clone()), collation),
            None => self.plain().clone(),
        }
    }

    /// The type as a column of a database with this default collation has it.
    pub fn for_column(&self, database: Option<Collation>) -> Self {
        let own = self.collation().filter(|own| database.is_some() || !own.is_exact());
        self.with_collation(own.map(|own| Collation { origin: CollationOrigin::Column, ..own }))
    }

    /// The form in which text of this type compares.
    pub fn fold<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.collation().map_or(Cow::Borrowed(text), |collation| collation.fold(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folded_forms_are_frozen() {
        let fold = |name| {
            let collation = Collation::named(name, CollationOrigin::Column).unwrap();
            collation.fold("Éße\u{301} Σς İ 한").into_owned()
        };
        assert_eq!(fold("Latin1_General_CI_AS"), "éße\u{301} σσ i 한");
        assert_eq!(fold("Latin1_General_CS_AI"), "Eße Σς I 한");
        assert_eq!(fold("Latin1_General_100_BIN2"), "Éße\u{301} Σς İ 한");
    }
}
