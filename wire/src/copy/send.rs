//! COPY TO STDOUT. Each row is one message, which drivers rely on.

use arrow::array::RecordBatch;
use bytes::BufMut;
use threescore_types::{Result, TextStyle};

use super::options::Header;
use super::{CopyFormat, CopyOptions, announce, binary};
use crate::connection::{COPY_DATA, COPY_DONE};
use crate::rows::{column_writers, write_counted_row};
use crate::{Client, Column, Format, Formats};

pub struct CopyOut<'a> {
    client: &'a mut Client,
    columns: &'a [Column],
    line: LineWriter,
    style: &'a TextStyle,
    /// The binary header until it is sent. Drivers expect it in one message with what follows it.
    unsent_header: &'static [u8],
}

impl<'a> CopyOut<'a> {
    pub fn start(
        client: &'a mut Client,
        columns: &'a [Column],
        options: CopyOptions,
        style: &'a TextStyle,
    ) -> Result<Self> {
        announce(client.outbox(), b'H', options.format, columns.len());
        let unsent_header: &[u8] =
            if options.format == CopyFormat::Binary { binary::HEADER } else { &[] };
        let mut line = LineWriter::new(options, columns.len());
        if line.options.header == Header::Present {
            client.outbox().try_message(COPY_DATA, |out| {
                let start = out.len();
                for (index, column) in columns.iter().enumerate() {
                    line.separate(index, out);
                    line.value(false, out, |out| out.put_slice(column.name.as_bytes()));
                }
                line.end(out, start)
            })?;
        }
        Ok(Self { client, columns, line, style, unsent_header })
    }

    pub async fn send(&mut self, batch: &RecordBatch) -> Result<()> {
        let is_binary = self.line.options.format == CopyFormat::Binary;
        let formats = Formats::all(if is_binary { Format::Binary } else { Format::Text });
        let line = &mut self.line;
        let writers =
            column_writers(batch, self.columns, &formats, self.style, line.options.encoding)?;
        for row in 0..batch.num_rows() {
            self.client.outbox().try_message(COPY_DATA, |out| {
                let start = out.len();
                if is_binary {
                    out.put_slice(std::mem::take(&mut self.unsent_header));
                    return write_counted_row(&writers, row, out);
                }
                for (index, writer) in writers.iter().enumerate() {
                    line.separate(index, out);
                    if writer.is_null(row) {
                        out.put_slice(line.options.null.as_bytes());
                    } else {
                        line.value(line.options.force_quote[index], out, |out| {
                            writer.write(row, out)
                        });
                    }
                }
                line.end(out, start)
            })?;
            if self.client.outbox().is_full() {
                self.client.channel.flush().await?;
            }
        }
        Ok(())
    }

    pub fn finish(self) {
        if self.line.options.format == CopyFormat::Binary {
            self.client.outbox().message(COPY_DATA, |out| {
                out.put_slice(self.unsent_header);
                out.put_i16(binary::TRAILER);
            });
        }
        self.client.outbox().empty_message(COPY_DONE);
    }
}

/// Writes the values of text and CSV lines.
struct LineWriter {
    options: CopyOptions,
    has_one_column: bool,
    /// The bytes that make a value need quotes or backslashes.
    special: [bool; 256],
    raw: Vec<u8>,
}

impl LineWriter {
    fn new(options: CopyOptions, columns: usize) -> Self {
        let specials: &[u8] = match options.format {
            CopyFormat::Csv => &[options.delimiter, options.quote, b'\r', b'\n'],
            _ => &[options.delimiter, b'\\', 0x08, b'\t', b'\n', 0x0b, 0x0c, b'\r'],
        };
        let special = std::array::from_fn(|byte| specials.contains(&(byte as u8)));
        Self { options, has_one_column: columns == 1, special, raw: Vec::new() }
    }

    fn separate(&self, column: usize, out: &mut Vec<u8>) {
        if column > 0 {
            out.push(self.options.delimiter);
        }
    }

    /// Ends the line that began at `start`.
    fn end(&self, out: &mut Vec<u8>, start: usize) -> Result<()> {
        out.push(b'\n');
        self.options.encoding.encode_tail(out, start)
    }

    /// Lets `write` put a value in place, then rewrites it if it would be misread.
    fn value(&mut self, force_quote: bool, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        write(out);
        let value = &out[start..];
        let csv = self.options.format == CopyFormat::Csv;
        let has_meaning =
            || value == self.options.null.as_bytes() || (self.has_one_column && value == b"\\.");
        let has_special = || value.iter().any(|byte| self.special[*byte as usize]);
        if !(force_quote || has_special() || (csv && has_meaning())) {
            return;
        }
        self.raw.clear();
        self.raw.extend(out.drain(start..));
        if csv { self.quote(out) } else { self.escape(out) }
    }

    fn quote(&self, out: &mut Vec<u8>) {
        let CopyOptions { quote, escape, .. } = self.options;
        out.push(quote);
        for &byte in &self.raw {
            if byte == quote || byte == escape {
                out.push(escape);
            }
            out.push(byte);
        }
        out.push(quote);
    }

    fn escape(&self, out: &mut Vec<u8>) {
        for &byte in &self.raw {
            match byte {
                0x08..=0x0d => out.put_slice(&[b'\\', b"btnvfr"[byte as usize - 0x08]]),
                _ if self.special[byte as usize] => out.put_slice(&[b'\\', byte]),
                _ => out.push(byte),
            }
        }
    }
}
