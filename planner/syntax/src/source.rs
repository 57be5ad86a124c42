//! The text that a tree was parsed from, to turn sqlparser's lines and columns into places in it.

use std::ops::Range;

use sqlparser::ast::Ident;
use sqlparser::tokenizer::{Location, Span};

/// Longer names are cut, as in PostgreSQL.
pub const IDENTIFIER_BYTES_MAX: usize = 63;

/// The byte offset of every so many characters is remembered.
const CHECKPOINT_CHARACTERS: usize = 64;

#[derive(Debug, Default)]
pub struct Source {
    text: String,
    /// The characters before each line.
    line_starts: Vec<usize>,
    checkpoints: Vec<usize>,
}

impl Source {
    pub fn new(text: &str) -> Self {
        let mut line_starts = vec![0];
        let mut checkpoints = Vec::new();
        for (index, (offset, character)) in text.char_indices().enumerate() {
            if index % CHECKPOINT_CHARACTERS == 0 {
                checkpoints.push(offset);
            }
            if character == '\n' {
                line_starts.push(index + 1);
            }
        }
        Self { text: text.to_owned(), line_starts, checkpoints }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where a span starts, in characters from 1, as errors report it.
    pub fn position(&self, span: Span) -> Option<u32> {
        u32::try_from(self.characters_before(span.start)? + 1).ok()
    }

    /// The bytes of the text that a span covers.
    pub fn range(&self, span: Span) -> Option<Range<usize>> {
        Some(self.offset(span.start)?..self.offset(span.end)?)
    }

    pub fn slice(&self, span: Span) -> Option<&str> {
        self.text.get(self.range(span)?)
    }

    fn characters_before(&self, location: Location) -> Option<usize> {
        let line = (location.line as usize).checked_sub(1)?;
        Some(self.line_starts.get(line)? + (location.column as usize).checked_sub(1)?)
    }

    fn offset(&self, location: Location) -> Option<usize> {
        let characters = self.characters_before(location)?;
        let Some(&start) = self.checkpoints.get(characters / CHECKPOINT_CHARACTERS) else {
            return Some(self.text.len());
        };
        let rest = self.text[start..].char_indices().nth(characters % CHECKPOINT_CHARACTERS);
        Some(rest.map_or(self.text.len(), |(offset, _)| start + offset))
    }
}

/// The name that an identifier stands for: folded to lower case unless in double quotes,
/// and cut to length.
pub fn identifier(ident: &Ident) -> String {
    let name = &ident.value[..ident.value.floor_char_boundary(IDENTIFIER_BYTES_MAX)];
    match ident.quote_style {
        Some('"') => name.to_owned(),
        _ => name.to_ascii_lowercase(),
    }
}
