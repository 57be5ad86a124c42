//! Splits text and CSV into fields by PostgreSQL's rules.
//!
//! A CSV library does not serve: `""` and nothing at all must differ, as the empty string and NULL.
//! Most fields have no quote or backslash, and are lent straight from the block.

use threescore_types::{Result, SqlError, bail, sql_error};

use super::{CopyFormat, CopyOptions};
use crate::inbound::utf8;

pub(super) struct Field<'a> {
    pub text: &'a str,
    /// Whether it is written as the NULL string.
    pub is_null: bool,
    pub ends_row: bool,
}

pub(super) struct Fields<'a> {
    text: &'a str,
    options: &'a CopyOptions,
    line_end: u8,
    /// The delimiter, CR, LF, and the quote or the backslash.
    specials: [u8; 4],
    /// A bit for each special byte among the 64 from `window`.
    window: usize,
    window_mask: u64,
    unescaped: Vec<u8>,
    pub position: usize,
}

impl<'a> Fields<'a> {
    pub fn new(text: &'a str, options: &'a CopyOptions, line_end: u8) -> Self {
        let escaping = if options.format == CopyFormat::Csv { options.quote } else { b'\\' };
        let specials = [options.delimiter, b'\r', b'\n', escaping];
        let window_mask = special_mask(text.as_bytes(), specials);
        let unescaped = Vec::new();
        Self { text, options, line_end, specials, window: 0, window_mask, unescaped, position: 0 }
    }

    pub fn is_finished(&self) -> bool {
        self.position >= self.text.len()
    }

    /// Whether the row that starts here is the end marker, `\.`.
    pub fn at_end_marker(&self) -> bool {
        matches!(
            self.text.as_bytes()[self.position..],
            [b'\\', b'.'] | [b'\\', b'.', b'\r' | b'\n', ..]
        )
    }

    #[inline]
    pub fn next(&mut self) -> Result<Field<'_>> {
        let start = self.position;
        let end = self.next_special(start);
        if self.text.as_bytes().get(end) == Some(&self.specials[3]) {
            return match self.options.format {
                CopyFormat::Csv => self.quoted_field(start, end),
                _ => self.escaped_field(start, end),
            };
        }
        let text = &self.text[start..end];
        Ok(Field { text, is_null: text == self.options.null, ends_row: self.end_field(end)? })
    }

    /// The position of the first special byte from `from` on, or the length of the text.
    #[inline]
    fn next_special(&mut self, mut from: usize) -> usize {
        while from < self.text.len() {
            if from - self.window >= 64 {
                self.window = from;
                self.window_mask = special_mask(&self.text.as_bytes()[from..], self.specials);
            }
            match self.window_mask >> (from - self.window) {
                0 => from = self.window + 64,
                mask => return (from + mask.trailing_zeros() as usize).min(self.text.len()),
            }
        }
        self.text.len()
    }

    /// Steps over what ends the field at `end`, and says whether it also ends the row.
    #[inline]
    fn end_field(&mut self, end: usize) -> Result<bool> {
        let (length, ends_row) = match self.text.as_bytes()[end..] {
            [byte, ..] if byte == self.options.delimiter => (1, false),
            [byte, ..] if byte == self.line_end => (1, true),
            [b'\r', b'\n', ..] => (2, true),
            [b'\r'] => (1, true),
            [] => (0, true),
            [byte, ..] => return Err(self.stray_line_break(byte)),
        };
        self.position = end + length;
        Ok(ends_row)
    }

    fn stray_line_break(&self, byte: u8) -> SqlError {
        let (name, escape) =
            if byte == b'\r' { ("carriage return", 'r') } else { ("newline", 'n') };
        if self.options.format == CopyFormat::Csv {
            sql_error!(BadCopyFileFormat, "unquoted {name} found in data")
                .hint(format!("Use quoted CSV field to represent {name}."))
        } else {
            sql_error!(BadCopyFileFormat, "literal {name} found in data")
                .hint(format!("Use \"\\{escape}\" to represent {name}."))
        }
    }

    /// A CSV field whose first quote is at `end`. Quotes may open and close anywhere in it.
    fn quoted_field(&mut self, start: usize, mut end: usize) -> Result<Field<'_>> {
        let bytes = self.text.as_bytes();
        let (quote, escape) = (self.options.quote, self.options.escape);
        self.unescaped.clear();
        let mut from = start;
        while bytes.get(end) == Some(&quote) {
            self.unescaped.extend_from_slice(&bytes[from..end]);
            from = end + 1;
            loop {
                let Some(offset) = memchr::memchr2(quote, escape, &bytes[from..]) else {
                    bail!(BadCopyFileFormat, "unterminated CSV quoted field");
                };
                self.unescaped.extend_from_slice(&bytes[from..from + offset]);
                from += offset + 1;
                match bytes[from - 1..] {
                    [first, second, ..] if first == escape && [quote, escape].contains(&second) => {
                        self.unescaped.push(second);
                        from += 1;
                    }
                    [first, ..] if first == quote => break,
                    _ => self.unescaped.push(escape),
                }
            }
            end = self.next_special(from);
        }
        self.unescaped.extend_from_slice(&bytes[from..end]);
        let ends_row = self.end_field(end)?;
        let text = std::str::from_utf8(&self.unescaped).map_err(SqlError::internal)?;
        Ok(Field { text, is_null: false, ends_row })
    }

    /// A text field whose first backslash is at `end`.
    fn escaped_field(&mut self, start: usize, mut end: usize) -> Result<Field<'_>> {
        let bytes = self.text.as_bytes();
        self.unescaped.clear();
        let mut from = start;
        while bytes.get(end) == Some(&b'\\') {
            self.unescaped.extend_from_slice(&bytes[from..end]);
            from = end + 1;
            if let Some((byte, length)) = unescape(&bytes[from..])? {
                self.unescaped.push(byte);
                from += length;
            }
            end = self.next_special(from);
        }
        self.unescaped.extend_from_slice(&bytes[from..end]);
        let ends_row = self.end_field(end)?;
        let is_null = self.text[start..end] == self.options.null;
        Ok(Field { text: if is_null { "" } else { utf8(&self.unescaped)? }, is_null, ends_row })
    }
}

/// The byte that the text after a backslash stands for, and how much of that text does so.
fn unescape(text: &[u8]) -> Result<Option<(u8, usize)>> {
    let number = |digits: &[u8], radix: u32, digits_max: usize| {
        (digits.iter().take(digits_max).map_while(|digit| (*digit as char).to_digit(radix)))
            .fold((0u8, 0), |(value, count), digit| {
                ((u32::from(value) * radix + digit) as u8, count + 1)
            })
    };
    Ok(Some(match *text {
        [] => return Ok(None),
        [b'0'..=b'7', ..] => number(text, 8, 3),
        [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
            let (byte, length) = number(&text[1..], 16, 2);
            (byte, length + 1)
        }
        [b'.', ..] => bail!(BadCopyFileFormat, "end-of-copy marker corrupt"),
        [b'b', ..] => (0x08, 1),
        [b'f', ..] => (0x0c, 1),
        [b'n', ..] => (b'\n', 1),
        [b'r', ..] => (b'\r', 1),
        [b't', ..] => (b'\t', 1),
        [b'v', ..] => (0x0b, 1),
        [other, ..] => (other, 1),
    }))
}

/// A bit for each of the first 64 bytes that is special. Written so that it compiles to SIMD.
#[inline]
fn special_mask(bytes: &[u8], [a, b, c, d]: [u8; 4]) -> u64 {
    let mut window = [0; 64];
    match bytes.first_chunk() {
        Some(whole) => window = *whole,
        None => window[..bytes.len()].copy_from_slice(bytes),
    }
    for byte in &mut window {
        *byte = u8::from((*byte == a) | (*byte == b) | (*byte == c) | (*byte == d));
    }
    // The product gathers the low bits of eight bytes into its top byte.
    window.as_chunks().0.iter().enumerate().fold(0, |mask, (index, eight)| {
        mask | (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * index)
    })
}
