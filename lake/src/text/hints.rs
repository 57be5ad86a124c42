//! What a bad row suggests about the file as a whole, and the option that would help.

use threescore_types::{Result, SqlError, SqlType, sql_error};

use super::scanner::{Flaw, Row, Syntax};
use crate::{RowEnd, TextFormat};

const USUAL_SEPARATORS: [(u8, &str); 4] = [(b';', ";"), (b'\t', "\\t"), (b'|', "|"), (b',', ",")];

pub(super) fn checked_text<'a>(bytes: &'a [u8], format: &TextFormat) -> Result<&'a str> {
    let option = format.names.encoding;
    if bytes.contains(&0) {
        return Err(sql_error!(CharacterNotInRepertoire, "the text has a zero byte")
            .hint(format!("If the file is in UTF-16, give {option}'UTF16'.")));
    }
    std::str::from_utf8(bytes).map_err(|error| {
        let byte = bytes[error.valid_up_to()];
        sql_error!(CharacterNotInRepertoire, "byte {byte:#04x} is not valid in UTF-8")
            .hint(format!("Name the file's encoding, as in {option}'Windows-1252'."))
    })
}

/// An error if a quote has swallowed other rows, which must not be skipped as one bad row.
pub(super) fn runaway_quote(
    text: &[u8],
    row: &Row,
    syntax: &Syntax,
    format: &TextFormat,
) -> Option<SqlError> {
    let (flaw, _) = row.flaw?;
    (syntax.lines_in(text[row.range.clone()].trim_ascii_end()) > 0).then(|| of_flaw(flaw, format))
}

/// Fails if a title or header that runs to the end of the file is really all of its rows.
pub(super) fn require_one_line(row: &[u8], format: &TextFormat) -> Result<()> {
    let text = String::from_utf8_lossy(row.trim_ascii());
    let error = sql_error!(BadCopyFileFormat, "the first rows never end");
    if text.contains(['\r', '\n']) {
        return Err(error.hint("The file's lines end otherwise than ROWTERMINATOR says."));
    }
    // A line feed, with its two bytes swapped.
    if text.contains('\u{0a00}') {
        return Err(error.hint(format!("Give {}'UTF-16BE'.", format.names.encoding)));
    }
    Ok(())
}

/// Fails if the row that was skipped looks more like the header than this one does.
pub(super) fn require_header(
    names: &[String],
    skipped_width: usize,
    format: &TextFormat,
) -> Result<()> {
    if skipped_width == names.len() && names[0].parse::<f64>().is_ok() {
        return Err(sql_error!(BadCopyFileFormat, "the header row starts with a number")
            .hint(format!("Give the header's own line with {}N.", format.names.first_row)));
    }
    Ok(())
}

pub(super) fn of_flaw(flaw: Flaw, format: &TextFormat) -> SqlError {
    let error = match flaw {
        Flaw::UnclosedQuote => sql_error!(BadCopyFileFormat, "a quote is never closed"),
        Flaw::TextAfterQuote => sql_error!(BadCopyFileFormat, "text follows a closing quote"),
    };
    let crate::OptionNames { quote, field_end, .. } = format.names;
    error.hint(format!(
        "Double each quote inside a quoted value, or name the file's own marks with \
         {field_end}'...' and {quote}'...'."
    ))
}

/// The hint for a line that another separator would cut into a number of fields that `fits`.
pub(super) fn other_separator(
    line: &[u8],
    format: &TextFormat,
    fits: impl Fn(usize) -> bool,
) -> Option<String> {
    let mut others = USUAL_SEPARATORS.iter().filter(|(byte, _)| format.field_end != [*byte]);
    let (_, written) = others.find(|(byte, _)| {
        let other = TextFormat { field_end: vec![*byte], ..format.clone() };
        let mut fields = Vec::new();
        Syntax::new(&other).row(line, 0, &mut fields).flaw.is_none() && fits(fields.len())
    })?;
    Some(format!(
        "If that is what separates its fields, give {}'{written}'.",
        format.names.field_end
    ))
}

pub(super) fn skip_through(line: u64, format: &TextFormat) -> String {
    let option = format.names.first_row;
    format!("If the line is a title or a header, skip it with {option}{}.", line + 1)
}

pub(super) fn for_header(header: &[String], format: &TextFormat) -> String {
    let only = (header.len() == 1).then(|| header[0].as_bytes());
    only.and_then(|line| other_separator(line, format, |fields| fields > 1)).unwrap_or_else(|| {
        format!("If a title comes first, give the header's line with {}N.", format.names.first_row)
    })
}

/// For a row of `found` fields. `early_line` is its line, if that is near the top.
pub(super) fn for_width(
    row: &[u8],
    (found, expected): (usize, usize),
    early_line: Option<u64>,
    format: &TextFormat,
) -> Option<String> {
    let names = format.names;
    let line_feeds = row.trim_ascii_end().contains(&b'\n');
    other_separator(row, format, |fields| fields == expected && fields > 1).or(match early_line {
        _ if found > expected && format.quote.is_none() && row.contains(&b'"') => {
            Some(format!("If values are quoted, give {}'\"'.", names.quote))
        }
        _ if found > expected && line_feeds && format.row_end != RowEnd::AnyLine => {
            Some("The file's lines end otherwise than the row terminator says.".to_owned())
        }
        Some(line) if found < expected && format.has_header => {
            Some(format!("Check line {line} against the header."))
        }
        Some(line) if found < expected => Some(skip_through(line, format)),
        Some(_) if expected == 1 && format.has_header => Some(for_header(&[], format)),
        _ => None,
    })
}

/// For a value that is not of its type. `top_line` is its line, if no good row came before it.
pub(super) fn for_value(
    value: &str,
    ty: &SqlType,
    top_line: Option<u64>,
    format: &TextFormat,
) -> Option<String> {
    let (names, value) = (format.names, value.trim());
    let is_numeral = value.trim_start_matches('-').starts_with(|it: char| it.is_ascii_digit());
    let is_date = matches!(ty, SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_));
    match top_line {
        _ if format.quote.is_none() && value.starts_with('"') => {
            Some(format!("If values are quoted, give {}'\"'.", names.quote))
        }
        _ if ty.is_number()
            && is_numeral
            && value.rfind(',') > value.rfind('.')
            && !format.has_decimal_comma =>
        {
            Some(format!("If the comma is a decimal one, give {}','.", names.decimal_separator))
        }
        _ if is_date && is_numeral => Some(for_dates(format)),
        _ if ["null", "\\n"].iter().any(|word| value.eq_ignore_ascii_case(word)) => {
            Some("Only an empty field is NULL.".to_owned())
        }
        Some(line) if !is_numeral && !ty.is_string() && !format.has_header => {
            Some(skip_through(line, format))
        }
        _ => None,
    }
}

pub(super) fn for_dates(format: &TextFormat) -> String {
    format!("Give the order of the file's dates, as in {}.", format.names.day_first)
}
