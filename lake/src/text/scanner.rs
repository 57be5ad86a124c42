//! Finds the fields and rows of delimited text.
//!
//! A CSV library does not serve: these marks may be several characters long, and `""` must differ
//! from nothing at all. As in RFC 4180, a quote is special only at the start of a field.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr};

use crate::{RowEnd, TextFormat};

pub(super) struct Syntax {
    field_end: Vec<u8>,
    row_end: RowEnd,
    quote: Option<Vec<u8>>,
    escape: Option<u8>,
    /// The bytes at which an unquoted field may end.
    is_special: [bool; 256],
}

#[derive(Clone)]
pub(super) struct Field {
    /// Inside the quotes.
    pub range: Range<usize>,
    pub is_quoted: bool,
    has_escapes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    UnclosedQuote,
    TextAfterQuote,
}

pub(super) struct Row {
    /// With what ends it.
    pub range: Range<usize>,
    /// The first flaw, with its field.
    pub flaw: Option<(Flaw, usize)>,
}

impl Syntax {
    pub fn new(format: &TextFormat) -> Self {
        let TextFormat { field_end, row_end, quote, .. } = format.clone();
        let escape = format.escape.filter(|it| quote.as_deref() != Some(&[*it]));
        let row_starts = match &row_end {
            RowEnd::Exactly(mark) => &mark[..1],
            _ => b"\r\n",
        };
        let mut is_special = [false; 256];
        for byte in row_starts.iter().chain(&field_end[..1]).chain(&escape) {
            is_special[usize::from(*byte)] = true;
        }
        Self { field_end, row_end, quote, escape, is_special }
    }

    /// Reads the row that starts at `start`.
    #[inline]
    pub fn row(&self, text: &[u8], start: usize, fields: &mut Vec<Field>) -> Row {
        fields.clear();
        let (mut at, mut flaw) = (start, None);
        loop {
            let (mut inside, mut has_escapes) = (None, false);
            if let Some(quote) = self.quote.as_deref().filter(|it| begins(text, at, it)) {
                let close = self.closing_quote(text, at + quote.len(), quote, &mut has_escapes);
                flaw = flaw.or(close.is_none().then_some((Flaw::UnclosedQuote, fields.len())));
                inside = Some(at + quote.len()..close.unwrap_or(text.len()));
                at = close.map_or(text.len(), |close| close + quote.len());
            }
            let (end, next, ends_row) = self.field_end(text, at, &mut has_escapes);
            if inside.is_some() && !text[at..end].trim_ascii().is_empty() {
                flaw = flaw.or(Some((Flaw::TextAfterQuote, fields.len())));
            }
            fields.push(Field {
                is_quoted: inside.is_some(),
                range: inside.unwrap_or(at..end),
                has_escapes,
            });
            if ends_row {
                return Row { range: start..next, flaw };
            }
            at = next;
        }
    }

    fn closing_quote(
        &self,
        text: &[u8],
        mut at: usize,
        quote: &[u8],
        has_escapes: &mut bool,
    ) -> Option<usize> {
        loop {
            at += memchr2(quote[0], self.escape.unwrap_or(quote[0]), text.get(at..)?)?;
            let skipped = match begins(text, at, quote) {
                true if begins(text, at + quote.len(), quote) => 2 * quote.len(),
                true => return Some(at),
                false if Some(text[at]) == self.escape => 2,
                false => 1,
            };
            *has_escapes |= skipped > 1;
            at += skipped;
        }
    }

    /// Where unquoted text ends, where the next field starts, and whether that is in another row.
    #[inline]
    fn field_end(
        &self,
        text: &[u8],
        mut at: usize,
        has_escapes: &mut bool,
    ) -> (usize, usize, bool) {
        while let Some(&byte) = text.get(at) {
            if self.is_special[usize::from(byte)] {
                let row_end = self.row_end_length(text, at);
                // One mark may start with the other, as `|` and `|\n` do.
                if row_end < self.field_end.len() && begins(text, at, &self.field_end) {
                    return (at, at + self.field_end.len(), false);
                }
                if row_end > 0 {
                    return (at, at + row_end, true);
                }
                if Some(byte) == self.escape {
                    *has_escapes = true;
                    at += 1;
                }
            }
            at += 1;
        }
        (text.len(), text.len(), true)
    }

    #[inline]
    fn row_end_length(&self, text: &[u8], at: usize) -> usize {
        match (&self.row_end, &text[at..]) {
            (RowEnd::Exactly(mark), rest) => usize::from(rest.starts_with(mark)) * mark.len(),
            (_, [b'\r', b'\n', ..]) => 2,
            (_, [b'\n', ..]) | (RowEnd::AnyLine, [b'\r', ..]) => 1,
            _ => 0,
        }
    }

    /// Where the last row ends that more text could not lengthen.
    pub fn last_row_end(&self, text: &[u8]) -> Option<usize> {
        let mut hiding = self.quote.iter().map(|quote| quote[0]).chain(self.escape);
        if !matches!(self.row_end, RowEnd::Exactly(_))
            && hiding.all(|byte| memchr(byte, text).is_none())
            && let Some(at) = memrchr(b'\n', text)
        {
            return Some(at + 1);
        }
        let (mut last, mut fields) = (None, Vec::new());
        loop {
            let end = self.row(text, last.unwrap_or(0), &mut fields).range.end;
            if end + self.field_end.len() >= text.len() {
                return last;
            }
            last = Some(end);
        }
    }

    /// How many lines end in whole rows, as an editor counts them.
    pub fn lines_in(&self, text: &[u8]) -> u64 {
        (match (&self.row_end, memchr_iter(b'\n', text).count()) {
            (RowEnd::AnyLine, 0) => memchr_iter(b'\r', text).count(),
            (RowEnd::Exactly(mark), 0) => memmem::find_iter(text, mark).count(),
            (_, line_feeds) => line_feeds,
        }) as u64
    }

    pub fn contents<'a>(&self, text: &'a [u8], field: &Field) -> Cow<'a, [u8]> {
        let mut rest = &text[field.range.clone()];
        if !field.has_escapes {
            return rest.into();
        }
        let (mut plain, quote) = (Vec::new(), self.quote.as_deref().filter(|_| field.is_quoted));
        while !rest.is_empty() {
            let (skipped, kept) = match quote {
                Some(quote) if rest.starts_with(quote) => (quote.len(), quote.len()),
                _ if Some(rest[0]) == self.escape && rest.len() > 1 => (1, 1),
                _ => (0, 1),
            };
            let taken = (skipped + kept).min(rest.len());
            plain.extend_from_slice(&rest[skipped..taken]);
            rest = &rest[taken..];
        }
        plain.into()
    }
}

#[inline]
fn begins(text: &[u8], at: usize, mark: &[u8]) -> bool {
    text.get(at) == Some(&mark[0]) && (mark.len() == 1 || text[at..].starts_with(mark))
}

impl Field {
    pub fn is_plain(&self) -> bool {
        !self.has_escapes
    }
}

pub(super) fn is_blank(text: &[u8], fields: &[Field]) -> bool {
    // DOS ended files with a Ctrl-Z.
    let is_filler = |byte: &u8| byte.is_ascii_whitespace() || *byte == 0x1a;
    matches!(fields, [only] if !only.is_quoted && text[only.range.clone()].iter().all(is_filler))
}
