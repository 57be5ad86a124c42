//! Cuts the stream of a COPY into blocks of whole rows, without parsing the rows.

use memchr::{memchr2_iter, memrchr, memrchr_iter};
use threescore_types::{Result, bail, sql_error};

use super::binary::{self, Cursor};
use super::{CopyFormat, CopyOptions};
use crate::limits::COPY_ROW_BYTES_MAX;

/// Large enough to make a good batch, small enough to keep every core busy.
const BLOCK_BYTES: usize = 2 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Whole rows, except that the last block holds whatever was left.
pub(super) struct Block {
    pub bytes: Vec<u8>,
    pub is_first: bool,
    /// The byte that ends a line: LF, or CR in a file whose first line ends with CR alone.
    pub line_end: u8,
}

pub(super) struct Splitter {
    format: CopyFormat,
    quote: u8,
    escape: u8,
    pending: Vec<u8>,
    /// The size at which to look for the end of a row. It doubles while one row goes on, so that
    /// looking again from the start stays linear.
    cut_at_bytes: usize,
    is_first: bool,
    line_end: u8,
}

impl Splitter {
    pub fn new(options: &CopyOptions) -> Self {
        Self {
            format: options.format,
            quote: options.quote,
            escape: options.escape,
            pending: Vec::new(),
            cut_at_bytes: BLOCK_BYTES,
            is_first: true,
            line_end: b'\n',
        }
    }

    /// Takes bytes from the front of `data`, and gives a block if that fills one.
    pub fn feed(&mut self, data: &mut bytes::Bytes) -> Result<Option<Block>> {
        let room = self.cut_at_bytes - self.pending.len();
        self.pending.extend_from_slice(&data.split_to(room.min(data.len())));
        if self.pending.len() < self.cut_at_bytes {
            return Ok(None);
        }
        let Some(end) = self.preamble()?.and_then(|start| self.last_row_end(start)) else {
            if self.cut_at_bytes >= COPY_ROW_BYTES_MAX {
                let limit = COPY_ROW_BYTES_MAX >> 20;
                return Err(sql_error!(
                    ProgramLimitExceeded,
                    "COPY row is longer than {limit} MiB"
                )
                .hint("Check the format, and look for a quote that is never closed."));
            }
            self.cut_at_bytes = (2 * self.cut_at_bytes).min(COPY_ROW_BYTES_MAX);
            return Ok(None);
        };
        self.cut_at_bytes = (self.pending.len() - end + BLOCK_BYTES).min(COPY_ROW_BYTES_MAX);
        let mut rest = Vec::with_capacity(self.cut_at_bytes);
        rest.extend_from_slice(&self.pending[end..]);
        self.pending.truncate(end);
        self.take_block(rest).map(Some)
    }

    /// The last block.
    pub fn finish(&mut self) -> Result<Block> {
        self.take_block(Vec::new())
    }

    fn take_block(&mut self, rest: Vec<u8>) -> Result<Block> {
        let Some(start) = self.preamble()? else {
            bail!(BadCopyFileFormat, "COPY file signature not recognized");
        };
        let mut bytes = std::mem::replace(&mut self.pending, rest);
        bytes.drain(..start);
        let is_first = std::mem::take(&mut self.is_first);
        Ok(Block { bytes, is_first, line_end: self.line_end })
    }

    /// How many bytes come before the first row, or `None` if they have not all arrived.
    fn preamble(&mut self) -> Result<Option<usize>> {
        if !self.is_first {
            return Ok(Some(0));
        }
        if self.format == CopyFormat::Binary {
            return binary::header_length(&self.pending);
        }
        if matches!(self.pending[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(sql_error!(CharacterNotInRepertoire, "COPY data is in UTF-16, not UTF-8")
                .hint("Convert the file to UTF-8, for example with iconv."));
        }
        self.line_end = self.first_line_end();
        let marked = self.pending.starts_with(BYTE_ORDER_MARK);
        Ok(Some(if marked { BYTE_ORDER_MARK.len() } else { 0 }))
    }

    fn first_line_end(&self) -> u8 {
        let bytes = &self.pending;
        let mut found = None;
        self.for_each_unquoted(|start, end| {
            found = memchr2_iter(b'\r', b'\n', &bytes[start..end])
                .map(|offset| start + offset)
                .find(|position| !self.is_escaped(*position));
            found.is_none()
        });
        match found.map(|position| &bytes[position..]) {
            Some([b'\r', b'\n', ..] | [b'\n', ..]) | None => b'\n',
            Some(_) => b'\r',
        }
    }

    /// Where the last whole row ends, if there is one after `start`.
    fn last_row_end(&self, start: usize) -> Option<usize> {
        let bytes = &self.pending;
        match self.format {
            CopyFormat::Text => memrchr_iter(self.line_end, bytes)
                .find(|position| !self.is_escaped(*position))
                .map(|position| position + 1),
            CopyFormat::Csv => {
                let mut last = None;
                self.for_each_unquoted(|start, end| {
                    let offset = memrchr(self.line_end, &bytes[start..end]);
                    last = offset.map(|offset| start + offset + 1).or(last);
                    true
                });
                last
            }
            CopyFormat::Binary => {
                // The trailer stays in the last block, where data after it can be seen.
                let (mut rows, mut last) = (Cursor(&bytes[start..]), None);
                while !rows.0.starts_with(&binary::TRAILER.to_be_bytes())
                    && rows.skip_row().is_some()
                {
                    last = Some(bytes.len() - rows.0.len());
                }
                last
            }
        }
    }

    /// Whether, in the text format, a backslash takes away this byte's meaning.
    fn is_escaped(&self, position: usize) -> bool {
        let backslashes = self.pending[..position].iter().rev().take_while(|byte| **byte == b'\\');
        self.format == CopyFormat::Text && backslashes.count() % 2 == 1
    }

    /// Visits each stretch of the pending bytes outside CSV quotes, while `visit` says to go on.
    fn for_each_unquoted(&self, mut visit: impl FnMut(usize, usize) -> bool) {
        let bytes = &self.pending;
        let (mut start, mut quoted, mut escaped_position) = (0, false, usize::MAX);
        if self.format == CopyFormat::Csv {
            for position in memchr2_iter(self.quote, self.escape, bytes) {
                if position == escaped_position {
                    continue;
                }
                if bytes[position] != self.quote {
                    escaped_position = if quoted { position + 1 } else { usize::MAX };
                    continue;
                }
                if !quoted && !visit(start, position) {
                    return;
                }
                (start, quoted) = (position + 1, !quoted);
            }
        }
        if !quoted {
            visit(start, bytes.len());
        }
    }
}
