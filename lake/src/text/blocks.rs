//! Cuts a text file into blocks of whole rows, after its title rows and header.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use threescore_types::{Result, SqlError, SqlState, sql_error};

use super::decode::Decoding;
use super::hints;
use super::scanner::{Field, Row, Syntax, is_blank};
use crate::TextFormat;
use crate::listing::File;
use crate::scan::located;

const BLOCK_BYTES: usize = 1 << 20;
const ROW_BYTES_MAX: usize = 64 << 20;
/// The rows that decide how many fields a file without a header has.
const WIDTH_SAMPLE_ROWS: usize = 100;

pub(super) struct Block {
    pub text: Vec<u8>,
    pub first_line: u64,
    pub is_first: bool,
    /// The share of the stored file.
    pub stored_bytes: u64,
}

pub(super) struct TextFile<'a> {
    file: &'a File,
    format: &'a TextFormat,
    pub syntax: Syntax,
    input: Decoding,
    pending: Vec<u8>,
    /// The line on which `pending` starts.
    line: u64,
    has_ended: bool,
    /// What is left of the block in which the data begin.
    first: Option<Block>,
    pub header: Option<Vec<String>>,
    /// The fields of the header, or of most of the first rows.
    pub width: usize,
}

pub(super) fn place(file: &File, line: u64) -> String {
    format!("file \"{}\", line {line}", file.url())
}

impl<'a> TextFile<'a> {
    /// `None` if the file ends before its first row.
    pub fn open(file: &'a Arc<File>, format: &'a TextFormat) -> Result<Option<Self>> {
        let input = Decoding::open(file, format).map_err(|error| locate(file, 1, error))?;
        let mut text = Self {
            file,
            format,
            syntax: Syntax::new(format),
            input,
            pending: Vec::new(),
            line: 1,
            has_ended: false,
            first: None,
            header: None,
            width: 0,
        };
        Ok(text.pass_preamble()?.then_some(text))
    }

    fn pass_preamble(&mut self) -> Result<bool> {
        let (mut to_skip, mut fields) = (self.format.first_row.unwrap_or(1) - 1, Vec::new());
        let mut skipped_width = 0;
        while let Some(mut block) = self.next_block()? {
            let mut at = 0;
            let wants_header = |text: &Self| text.format.has_header && text.header.is_none();
            while at < block.text.len() && (to_skip > 0 || wants_header(self)) {
                let row = self.syntax.row(&block.text, at, &mut fields);
                let located = |error| {
                    locate(
                        self.file,
                        block.first_line + self.syntax.lines_in(&block.text[..at]),
                        error,
                    )
                };
                if let Some(error) =
                    hints::runaway_quote(&block.text, &row, &self.syntax, self.format)
                {
                    return Err(located(error));
                }
                if self.has_ended
                    && row.range.end == block.text.len()
                    && !fields.iter().any(|it| it.is_quoted)
                {
                    hints::require_one_line(&block.text[at..], self.format).map_err(located)?;
                }
                if to_skip > 0 {
                    to_skip -= 1;
                    skipped_width = fields.iter().filter(|it| !it.range.is_empty()).count();
                } else if !is_blank(&block.text, &fields) {
                    let names = self.names(&block.text, &fields).map_err(located)?;
                    hints::require_header(&names, skipped_width, self.format).map_err(located)?;
                    self.header = Some(names);
                }
                at = row.range.end;
            }
            block.first_line += self.syntax.lines_in(&block.text[..at]);
            block.text.drain(..at);
            if !block.text.is_empty() || self.header.is_some() {
                self.width =
                    self.header.as_ref().map_or_else(|| self.usual_width(&block), Vec::len);
                self.first = Some(Block { is_first: true, ..block });
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn names(&self, text: &[u8], fields: &[Field]) -> Result<Vec<String>> {
        let name = |field| {
            let bytes = self.syntax.contents(text, field);
            Ok(hints::checked_text(&bytes, self.format)?.trim().to_owned())
        };
        fields.iter().map(name).collect()
    }

    fn usual_width(&self, block: &Block) -> usize {
        let (mut widths, mut fields, mut at) = (Vec::new(), Vec::new(), 0);
        while at < block.text.len() && widths.len() < WIDTH_SAMPLE_ROWS {
            let Row { range, .. } = self.syntax.row(&block.text, at, &mut fields);
            widths.extend((!is_blank(&block.text, &fields)).then_some(fields.len()));
            at = range.end;
        }
        let counts = widths.iter().counts();
        widths.iter().rev().max_by_key(|width| counts[width]).copied().unwrap_or(1)
    }

    pub fn next_block(&mut self) -> Result<Option<Block>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        // It doubles while one row goes on, so that looking again from the start stays linear.
        let mut wanted = self.pending.len() + BLOCK_BYTES;
        let end = loop {
            while !self.has_ended && self.pending.len() < wanted {
                self.has_ended = !self.input.read_into(&mut self.pending).map_err(|error| {
                    locate(self.file, self.line + self.syntax.lines_in(&self.pending), error)
                })?;
            }
            if self.has_ended {
                break self.pending.len();
            }
            match self.syntax.last_row_end(&self.pending) {
                Some(end) => break end,
                None if wanted < ROW_BYTES_MAX => wanted = ROW_BYTES_MAX.min(2 * wanted),
                None => {
                    let limit = ROW_BYTES_MAX >> 20;
                    let error =
                        sql_error!(ProgramLimitExceeded, "the row is longer than {limit} MiB")
                            .hint(
                                "Check what ends rows, and look for a quote that is never closed.",
                            );
                    return Err(locate(self.file, self.line, error));
                }
            }
        };
        let rest = self.pending.split_off(end);
        let (text, first_line) = (std::mem::replace(&mut self.pending, rest), self.line);
        self.line += self.syntax.lines_in(&text);
        let stored_bytes = self.input.bytes_read.swap(0, Relaxed);
        Ok((end > 0).then_some(Block { text, first_line, is_first: false, stored_bytes }))
    }
}

fn locate(file: &File, line: u64, error: SqlError) -> SqlError {
    match error.state {
        // The store's errors name the file themselves.
        SqlState::IoError | SqlState::UndefinedFile | SqlState::InsufficientPrivilege => error,
        _ => located(&error, place(file, line), None),
    }
}
