//! Turns one block of a COPY into a batch, or says which line, column and value is wrong.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use memchr::memchr_iter;
use threescore_types::{ColumnBuilder, Result, SqlError, TextStyle, sql_error};

use super::binary::{Cursor, TRAILER};
use super::fields::Fields;
use super::options::Header;
use super::splitter::Block;
use super::{CopyFormat, CopyOptions};
use crate::Column;
use crate::inbound::{checked_text, invalid_byte};

/// How much of a bad line or value an error quotes.
const QUOTED_CHARACTERS_MAX: usize = 100;

pub(super) struct Decoder {
    columns: Vec<Column>,
    schema: SchemaRef,
    options: CopyOptions,
    style: TextStyle,
}

pub(super) struct Decoded {
    pub batch: RecordBatch,
    /// The lines of the block, with the header if it had one.
    pub lines: usize,
    /// The line on which each row starts, counted from 0.
    pub row_lines: Vec<u32>,
    /// Whether the block held the end marker.
    pub ends_data: bool,
}

/// An error at a place in a block. Only the caller knows where the block is in the file.
pub(super) struct Fault {
    pub error: SqlError,
    /// Counted from 0.
    pub line: usize,
    /// What to say after the line's number.
    pub place: String,
}

impl From<SqlError> for Fault {
    fn from(error: SqlError) -> Self {
        Self { error, line: 0, place: String::new() }
    }
}

impl Decoder {
    pub fn new(columns: Vec<Column>, options: CopyOptions, style: TextStyle) -> Self {
        let fields =
            columns.iter().map(|column| ArrowField::new(&column.name, column.ty.arrow(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { columns, schema, options, style }
    }

    pub fn decode(&self, block: &Block) -> Result<Decoded, Fault> {
        match self.options.format {
            CopyFormat::Binary => self.decode_binary(&block.bytes),
            CopyFormat::Text | CopyFormat::Csv => self.decode_lines(block),
        }
    }

    fn builders(&self, rows: usize) -> Vec<ColumnBuilder> {
        self.columns.iter().map(|column| ColumnBuilder::new(&column.ty, rows)).collect()
    }

    fn batch(&self, builders: Vec<ColumnBuilder>, rows: usize) -> Result<RecordBatch> {
        let arrays = builders.into_iter().map(|mut builder| builder.finish()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?)
    }

    fn decode_lines(&self, block: &Block) -> Result<Decoded, Fault> {
        let bytes = self.options.encoding.decode(&block.bytes)?;
        let lines_before = |end: usize| memchr_iter(block.line_end, &bytes[..end]).count();
        let text = checked_text(&bytes).map_err(|offset| Fault {
            error: invalid_byte(bytes[offset])
                .hint("Name the file's encoding with the option ENCODING, such as 'WIN1252'."),
            line: lines_before(offset),
            place: String::new(),
        })?;
        let lines = lines_before(text.len()) + usize::from(!text.ends_with(block.line_end as char));
        // A row takes at least a byte for each column, which bounds what empty lines can reserve.
        let mut builders = self.builders(lines.min(text.len() / self.columns.len().max(1) + 1));
        let mut fields = Fields::new(text, &self.options, block.line_end);
        let has_header = block.is_first && self.options.header != Header::Absent;
        let mut starts = Vec::new();
        while !fields.is_finished() && !fields.at_end_marker() {
            let start = fields.position;
            let result = if has_header && start == 0 {
                self.read_header(&mut fields).map_err(Fault::from)
            } else {
                starts.push(start);
                self.read_row(&mut fields, &mut builders)
            };
            if let Err(mut fault) = result {
                fault.line = lines_before(start);
                let line = text[start..].split(['\r', '\n']).next().unwrap_or_default();
                if fault.place.is_empty() {
                    fault.place = format!(": \"{}\"", shortened(line));
                }
                if let Some(hint) = self.likely_cause(line) {
                    fault.error = fault.error.hint(hint);
                }
                return Err(fault);
            }
        }
        let batch = self.batch(builders, starts.len())?;
        let row_lines = match starts.len() + usize::from(has_header) == lines {
            true => (u32::from(has_header)..lines as u32).collect(),
            false => lines_at(&bytes, &starts, block.line_end),
        };
        Ok(Decoded { batch, lines, row_lines, ends_data: !fields.is_finished() })
    }

    /// What a bad line suggests about the file as a whole.
    fn likely_cause(&self, line: &str) -> Option<String> {
        let delimiter = char::from(self.options.delimiter);
        if line.trim().is_empty() {
            return Some("The line is blank, and every line is a row. Remove it.".into());
        }
        let mut values = line.split(delimiter).map(|value| value.trim_matches('"'));
        if self.columns.iter().all(|column| values.next() == Some(column.name.as_str())) {
            return Some("The line names the columns. HEADER skips a file's first line.".into());
        }
        let others = [(';', "';'"), ('\t', "E'\\t'"), ('|', "'|'"), (',', "','")];
        let gaps = self.columns.len().checked_sub(1).filter(|gaps| *gaps > 0)?;
        let fits = |separator: char| line.matches(separator).count() >= gaps;
        let (_, other) = others.iter().find(|(other, _)| fits(*other) && !fits(delimiter))?;
        Some(format!("The line would have enough values with DELIMITER {other}."))
    }

    /// How to have a column's empty values read as NULL.
    #[cold]
    fn empty_as_null(&self, column: &str) -> String {
        match self.options.null.is_empty() {
            true => format!("FORCE_NULL ({column}) reads a quoted empty value as NULL."),
            false => "The option NULL '' reads an empty value as NULL.".into(),
        }
    }

    fn read_header(&self, fields: &mut Fields) -> Result<()> {
        let mut names = Vec::new();
        loop {
            let field = fields.next()?;
            if self.options.header == Header::Match {
                names.push(field.text.to_owned());
            }
            if field.ends_row {
                break;
            }
        }
        if self.options.header != Header::Match {
            return Ok(());
        }
        if names.len() != self.columns.len() {
            return Err(sql_error!(
                BadCopyFileFormat,
                "wrong number of fields in header line: got {}, expected {}",
                names.len(),
                self.columns.len()
            ));
        }
        match names.iter().zip(&self.columns).position(|(name, column)| *name != column.name) {
            None => Ok(()),
            Some(index) => Err(sql_error!(
                BadCopyFileFormat,
                "column name mismatch in header line field {}: got \"{}\", expected \"{}\"",
                index + 1,
                shortened(&names[index]),
                self.columns[index].name
            )),
        }
    }

    #[inline]
    fn read_row(&self, fields: &mut Fields, builders: &mut [ColumnBuilder]) -> Result<(), Fault> {
        let options = &self.options;
        // A table without columns has an empty line for each row.
        let mut ended = builders.is_empty() && {
            let field = fields.next()?;
            field.ends_row && field.text.is_empty()
        };
        for (index, builder) in builders.iter_mut().enumerate() {
            let name = &self.columns[index].name;
            if ended {
                return Err(
                    sql_error!(BadCopyFileFormat, "missing data for column \"{name}\"").into()
                );
            }
            let field = fields.next()?;
            ended = field.ends_row;
            let is_null = match field.is_null {
                true => !options.force_not_null[index],
                false => options.force_null[index] && field.text == options.null,
            };
            if is_null {
                builder.push_null();
            } else if let Err(mut error) = builder.push_text(field.text, &self.style) {
                if field.text.is_empty() {
                    error = error.hint(self.empty_as_null(name));
                }
                let place = format!(", column {name}: \"{}\"", shortened(field.text));
                return Err(Fault { error, line: 0, place });
            }
        }
        if !ended {
            return Err(
                sql_error!(BadCopyFileFormat, "extra data after last expected column").into()
            );
        }
        Ok(())
    }

    fn decode_binary(&self, bytes: &[u8]) -> Result<Decoded, Fault> {
        let mut builders = self.builders(bytes.len() / (8 * self.columns.len() + 2));
        let (mut cursor, mut rows) = (Cursor(bytes), 0);
        while !cursor.0.is_empty() && cursor.0 != TRAILER.to_be_bytes() {
            (self.read_binary_row(&mut cursor, &mut builders))
                .map_err(|fault| Fault { line: rows, ..fault })?;
            rows += 1;
        }
        let batch = self.batch(builders, rows)?;
        Ok(Decoded { batch, lines: rows, row_lines: (0..rows as u32).collect(), ends_data: false })
    }

    fn read_binary_row(
        &self,
        row: &mut Cursor,
        builders: &mut [ColumnBuilder],
    ) -> Result<(), Fault> {
        let truncated = || sql_error!(BadCopyFileFormat, "unexpected EOF in COPY data");
        let (count, expected) = (row.int16().ok_or_else(truncated)?, builders.len());
        if count == TRAILER {
            return Err(sql_error!(BadCopyFileFormat, "received copy data after EOF marker").into());
        }
        if count as usize != expected {
            let error =
                sql_error!(BadCopyFileFormat, "row field count is {count}, expected {expected}");
            return Err(error.into());
        }
        for (builder, column) in builders.iter_mut().zip(&self.columns) {
            let pushed = match row.value() {
                Some(Some(value)) => builder.push_binary(value),
                Some(None) => {
                    builder.push_null();
                    Ok(())
                }
                None => Err(truncated()),
            };
            pushed.map_err(|error| Fault {
                error,
                line: 0,
                place: format!(", column {}", column.name),
            })?;
        }
        Ok(())
    }
}

/// The line of each of these ascending offsets.
fn lines_at(bytes: &[u8], offsets: &[usize], line_end: u8) -> Vec<u32> {
    let (mut line, mut counted) = (0, 0);
    let line_at = |&offset: &usize| {
        line += memchr_iter(line_end, &bytes[counted..offset]).count() as u32;
        counted = offset;
        line
    };
    offsets.iter().map(line_at).collect()
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARACTERS_MAX) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
