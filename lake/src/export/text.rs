//! Delimited text that reads back, under the same format, as the rows that were written.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use flate2::write::GzEncoder;
use memchr::memmem;
use threescore_types::{Result, TextStyle, TextWriter, sql_error};

use super::Encoder;
use crate::{Codec, Column, TextFormat};

pub(super) struct TextEncoder {
    format: TextFormat,
    columns: Arc<[Column]>,
    /// In UTF-8, and not yet given out.
    text: Vec<u8>,
    gzip: Option<GzEncoder<Vec<u8>>>,
}

impl TextEncoder {
    pub fn new(format: &TextFormat, columns: &Arc<[Column]>) -> Result<Self> {
        let is_utf16 = [UTF_16LE, UTF_16BE].contains(&format.encoding);
        let mut encoder = Self {
            format: format.clone(),
            columns: columns.clone(),
            text: if is_utf16 { "\u{feff}".into() } else { Vec::new() },
            gzip: (format.codec == Some(Codec::Gzip))
                .then(|| GzEncoder::new(Vec::new(), Default::default())),
        };
        let skipped = format.first_row.unwrap_or(1) - 1;
        if skipped > 0 {
            for (place, column) in columns.iter().enumerate() {
                encoder.push(place, Some(column.name.as_bytes()))?;
            }
            encoder.text.extend(std::iter::repeat_n(b'\n', skipped as usize));
        }
        Ok(encoder)
    }

    fn push(&mut self, place: usize, value: Option<&[u8]>) -> Result<()> {
        let (TextFormat { field_end, quote, names, .. }, text) = (&self.format, &mut self.text);
        if place > 0 {
            text.extend(field_end);
        }
        let Some(value) = value else { return Ok(()) };
        // With a mark of several characters, even a part of one could join the next.
        let is_unsafe = memchr::memchr2(b'\r', b'\n', value).is_some()
            || memmem::find(value, field_end).is_some()
            || (1..field_end.len()).any(|length| value.ends_with(&field_end[..length]));
        match quote {
            Some(quote)
                if is_unsafe
                    || self.columns[place].ty.is_string()
                    || memmem::find(value, quote).is_some() =>
            {
                let mut copied = 0;
                text.extend(quote);
                for end in memmem::find_iter(value, quote).map(|start| start + quote.len()) {
                    text.extend(value[copied..end].iter().chain(quote));
                    copied = end;
                }
                text.extend(value[copied..].iter().chain(quote));
            }
            None if is_unsafe => {
                let name = &self.columns[place].name;
                return Err(sql_error!(
                    DataException,
                    "a value of column \"{name}\" holds a line break or the field terminator"
                )
                .hint(format!("Give the file format {}'\"'.", names.quote)));
            }
            _ => text.extend(value),
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<Vec<u8>> {
        let (text, encoding) = (std::mem::take(&mut self.text), self.format.encoding);
        let unicode = || String::from_utf8_lossy(&text);
        let bytes = if encoding == UTF_8 {
            text
        } else if encoding == UTF_16LE {
            unicode().encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if encoding == UTF_16BE {
            unicode().encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else if let (bytes, _, false) = encoding.encode(&unicode()) {
            bytes.into_owned()
        } else {
            let name = encoding.name();
            return Err(sql_error!(
                UntranslatableCharacter,
                "a character has no equivalent in {name}"
            ));
        };
        let Some(gzip) = &mut self.gzip else { return Ok(bytes) };
        gzip.write_all(&bytes)?;
        Ok(std::mem::take(gzip.get_mut()))
    }
}

impl Encoder for TextEncoder {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (columns, style, mut value) = (self.columns.clone(), TextStyle::default(), Vec::new());
        let writers = batch.columns().iter().zip(&*columns);
        let writers: Vec<_> =
            writers.map(|(array, it)| (array, TextWriter::new(array, &it.ty, &style))).collect();
        for row in 0..batch.num_rows() {
            for (place, (array, writer)) in writers.iter().enumerate() {
                value.clear();
                let is_valid = array.is_valid(row);
                is_valid.then(|| writer.write(row, &mut value));
                if self.format.has_decimal_comma && columns[place].ty.is_number() {
                    value.iter_mut().filter(|it| **it == b'.').for_each(|it| *it = b',');
                }
                self.push(place, is_valid.then_some(&value))?;
            }
            self.text.push(b'\n');
        }
        self.drain()
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        let mut bytes = self.drain()?;
        bytes.extend(self.gzip.map(GzEncoder::finish).transpose()?.unwrap_or_default());
        Ok(bytes)
    }
}
