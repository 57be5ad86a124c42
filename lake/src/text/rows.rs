//! Turns a block of text into a batch, and says what is wrong with each row that is left out.
//!
//! Every column is parsed, wanted or not, so that which rows are bad does not depend on the query.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::Int64Array;
use threescore_types::{ColumnBuilder, Result, SqlError, SqlType, TextStyle, sql_error};

use super::blocks::{Block, place};
use super::dates::{DateEvidence, Showing};
use super::hints;
use super::scanner::{Field, Row, Syntax, is_blank};
use crate::listing::File;
use crate::scan::{BadRow, Decoded, Layout, Request, Slot, assemble, located};
use crate::{Binding, Column, TextFormat};

/// Titles and headers are looked for among so many rows.
const TOP_ROWS: usize = 16;

pub(super) struct RowDecoder {
    request: Arc<Request>,
    file: Arc<File>,
    format: TextFormat,
    syntax: Syntax,
    layout: Layout,
    /// The columns that come from fields, each with its field.
    parsed: Vec<(usize, usize)>,
}

/// One block on its way to being a batch.
struct Progress<'a> {
    block: &'a Block,
    /// The block, if all of it is valid.
    checked: Option<&'a str>,
    /// One for each of `parsed`.
    builders: Vec<ColumnBuilder>,
    /// The line of each row so far, the one in hand included.
    lines: Vec<i64>,
    bad_rows: Vec<BadRow>,
    dates: DateEvidence,
}

impl Progress<'_> {
    fn line(&self) -> u64 {
        self.lines.last().map_or(0, |line| *line as u64)
    }

    fn early_line(&self) -> Option<u64> {
        (self.block.is_first && self.lines.len() <= TOP_ROWS).then(|| self.line())
    }
}

impl RowDecoder {
    pub fn new(
        request: &Arc<Request>,
        file: &Arc<File>,
        format: &TextFormat,
        layout: Layout,
    ) -> Self {
        let parsed = layout.slots.iter().enumerate().filter_map(|(column, slot)| match slot {
            Slot::Field(field) => Some((column, *field)),
            _ => None,
        });
        Self {
            request: request.clone(),
            file: file.clone(),
            format: format.clone(),
            syntax: Syntax::new(format),
            parsed: parsed.collect(),
            layout,
        }
    }

    fn column(&self, place: usize) -> &Column {
        &self.request.scan.columns[place]
    }

    pub fn decode(&self, block: &Block) -> Result<Decoded> {
        let text = &block.text[..];
        // A row takes at least a byte for each field, which bounds what blank lines can reserve.
        let rows = (self.syntax.lines_in(text) as usize).min(text.len() / self.layout.width.max(1));
        let builder =
            |(column, _): &(usize, _)| ColumnBuilder::new(&self.column(*column).ty, rows + 1);
        let mut progress = Progress {
            block,
            checked: std::str::from_utf8(text).ok().filter(|_| memchr::memchr(0, text).is_none()),
            builders: self.parsed.iter().map(builder).collect(),
            lines: Vec::with_capacity(rows + 1),
            bad_rows: Vec::new(),
            dates: DateEvidence::default(),
        };
        let (mut at, mut line, mut fields) = (0, block.first_line, Vec::new());
        while at < text.len()
            && progress.bad_rows.len() <= self.request.scan.rejects.limit.rows_max()
        {
            let row = self.syntax.row(text, at, &mut fields);
            if let Some(error) = hints::runaway_quote(text, &row, &self.syntax, &self.format) {
                return Err(located(&error, place(&self.file, line), None));
            }
            let is_skipped = match self.format.skips_empty_rows {
                true => is_blank(text, &fields) || fields.iter().all(|it| it.range.is_empty()),
                // With one field to a row, a blank line is how NULL is written.
                false => self.layout.width > 1 && is_blank(text, &fields),
            };
            if !is_skipped {
                progress.lines.push(line as i64);
                if let Err(error) = self.take_row(&mut progress, &row, &fields) {
                    progress.reject(error, &text[row.range.clone()]);
                }
            }
            line += self.syntax.lines_in(&text[row.range.clone()]);
            at = row.range.end;
        }
        self.finish(progress)
    }

    #[inline]
    fn take_row(&self, progress: &mut Progress, row: &Row, fields: &[Field]) -> Result<()> {
        if row.flaw.is_some()
            || fields.len() != self.layout.width
            || progress.early_line().is_some()
        {
            self.check_shape(progress, row, fields)?;
        }
        let (block, style) = (progress.block, &self.request.scan.dataset.caller.style);
        for (index, &(column, field)) in self.parsed.iter().enumerate() {
            let (column, field, unescaped) =
                (self.column(column), &fields[field], &mut Cow::default());
            let value = match progress.checked {
                Some(text) if field.is_plain() => &text[field.range.clone()],
                _ => {
                    *unescaped = self.syntax.contents(&block.text, field);
                    hints::checked_text(unescaped, &self.format)
                        .map_err(|error| self.locate(progress, &error, Some(column)))?
                }
            };
            let builder = &mut progress.builders[index];
            match push(builder, column, value, field.is_quoted, &self.format, style) {
                Ok(Showing::Confirms) => progress.dates.is_confirmed = true,
                Ok(Showing::EitherWay) if progress.dates.doubt.is_none() => {
                    let error = sql_error!(
                        InvalidDatetimeFormat,
                        "\"{value}\" may be month first or day first, and no date shows which"
                    );
                    let error = error.hint(hints::for_dates(&self.format));
                    progress.dates.doubt = Some(self.locate(progress, &error, Some(column)));
                }
                Ok(_) => {}
                Err(error) => return Err(self.bad_value(progress, error, column, value)),
            }
        }
        Ok(())
    }

    fn locate(&self, progress: &Progress, error: &SqlError, column: Option<&Column>) -> SqlError {
        located(error, place(&self.file, progress.line()), column.map(|it| it.name.as_str()))
    }

    fn bad_value(
        &self,
        progress: &Progress,
        error: SqlError,
        column: &Column,
        value: &str,
    ) -> SqlError {
        let is_top = progress.bad_rows.len() + 1 == progress.lines.len();
        let hint = hints::for_value(
            value,
            &column.ty,
            progress.early_line().filter(|_| is_top),
            &self.format,
        );
        let inferred = (self.request.scan.binding == Binding::Inferred)
            .then(|| "Its type was inferred from the first rows. Declare the columns.".to_owned());
        let hint = hint.or(inferred).filter(|_| !value.is_empty());
        self.locate(progress, &hint.into_iter().fold(error, SqlError::hint), Some(column))
    }

    fn check_shape(&self, progress: &Progress, row: &Row, fields: &[Field]) -> Result<()> {
        let (text, format) = (&progress.block.text, &self.format);
        let (line, widths) = (&text[row.range.clone()], (fields.len(), self.layout.width));
        let column_of = |field: usize| {
            self.parsed.iter().find(|(_, it)| *it == field).map(|(column, _)| self.column(*column))
        };
        let is_name = |&(column, field): &(usize, usize)| {
            let name = self.column(column).name.as_bytes();
            // A single letter is as likely to be a value.
            name.len() > 1
                && self
                    .syntax
                    .contents(text, &fields[field])
                    .trim_ascii()
                    .eq_ignore_ascii_case(name)
        };
        let (error, column) = if row.flaw.is_some() || widths.0 != widths.1 {
            let hint = hints::for_width(line, widths, progress.early_line(), format);
            let (error, field) = match (hints::checked_text(line, format), row.flaw) {
                (Err(error), _) => return Err(self.locate(progress, &error, None)),
                (_, Some((flaw, field))) => (hints::of_flaw(flaw, format), field),
                (_, None) => {
                    let ((found, expected), s) = (widths, if widths.0 == 1 { "" } else { "s" });
                    let message = format!("the row has {found} field{s} instead of {expected}");
                    (sql_error!(BadCopyFileFormat, "{message}"), found)
                }
            };
            (hint.into_iter().fold(error, SqlError::hint), column_of(field))
        } else if format.first_row != Some(1)
            && !format.has_header
            && self.parsed.len() > usize::from(progress.lines.len() > 1)
            && self.parsed.iter().all(is_name)
        {
            let error = sql_error!(InvalidTextRepresentation, "the row holds the columns' names");
            (error.hint(hints::skip_through(progress.line(), format)), column_of(0))
        } else {
            return Ok(());
        };
        Err(self.locate(progress, &error, column))
    }

    fn finish(&self, progress: Progress) -> Result<Decoded> {
        let Progress { block, builders, lines, bad_rows, dates, .. } = progress;
        let mut arrays = vec![None; self.layout.slots.len()];
        for ((column, _), mut builder) in self.parsed.iter().zip(builders) {
            arrays[*column] = Some(builder.finish());
        }
        let array = |&place: &usize| match (&arrays[place], &self.layout.slots[place]) {
            (Some(array), _) => Ok(Arc::clone(array)),
            (_, Slot::Constant(value)) => self.column(place).repeated(value, lines.len()),
            _ => Ok(Arc::new(Int64Array::from(lines.clone())) as _),
        };
        let arrays = self.request.wanted.iter().map(array).collect::<Result<_>>()?;
        let rows = assemble(arrays, lines.len(), bad_rows.iter().map(|row| row.index))?;
        let dates = (dates.is_confirmed || dates.doubt.is_some()).then(|| (self.file.url(), dates));
        Ok(Decoded { rows, bad_rows, bytes: block.stored_bytes, dates })
    }
}

impl Progress<'_> {
    fn reject(&mut self, error: SqlError, text: &[u8]) {
        let rows = self.lines.len();
        self.builders.iter_mut().filter(|it| it.len() < rows).for_each(ColumnBuilder::push_null);
        self.bad_rows.push(BadRow { index: rows - 1, error, text: text.to_vec() });
    }
}

/// Appends one field's value.
#[inline]
pub(super) fn push(
    builder: &mut ColumnBuilder,
    column: &Column,
    text: &str,
    is_quoted: bool,
    format: &TextFormat,
    style: &TextStyle,
) -> Result<Showing> {
    let is_string = column.ty.is_string();
    if if is_string { text.is_empty() && !is_quoted } else { text.trim_ascii_start().is_empty() } {
        if column.not_null && column.default.is_null() {
            return Err(sql_error!(NotNullViolation, "the field is empty, and may not be NULL"));
        }
        return builder.push_value(&column.default).map(|()| Showing::Nothing);
    }
    match column.ty {
        SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            let (iso, showing) = format.dates.to_iso(text)?;
            return builder.push_text(&iso, style).map(|()| showing);
        }
        _ if format.has_decimal_comma && column.ty.is_number() => {
            builder.push_text(&with_decimal_point(text)?, style)?;
        }
        _ => builder.push_text(text, style)?,
    }
    Ok(Showing::Nothing)
}

/// Where the decimal separator is a comma, points can only separate thousands.
pub(super) fn with_decimal_point(text: &str) -> Result<String> {
    let (whole, fraction) = text.trim().split_once(',').unwrap_or((text.trim(), ""));
    let is_group = |group: &str| group.len() == 3 && group.bytes().all(|it| it.is_ascii_digit());
    let first = whole.split('.').next().unwrap_or_default().trim_start_matches(['-', '+']);
    let is_grouped = (1..=3).contains(&first.len()) && !first.starts_with('0');
    if fraction.contains('.')
        || (whole.contains('.') && !(is_grouped && whole.split('.').skip(1).all(is_group)))
    {
        return Err(sql_error!(
            InvalidTextRepresentation,
            "\"{text}\" has a decimal point, not a comma"
        ));
    }
    Ok([whole.replace('.', "").as_str(), if fraction.is_empty() { "" } else { "." }, fraction]
        .concat())
}
