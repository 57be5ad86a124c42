//! COPY's options, checked as PostgreSQL checks them.

use threescore_types::{Result, bail, sql_error};

use crate::{Column, Encoding};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    From,
    To,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyFormat {
    Text,
    Csv,
    Binary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    /// Present, and it must name the columns.
    Match,
}

/// The options as the statement gives them.
pub struct WrittenOptions<'a> {
    pub format: CopyFormat,
    pub header: Header,
    pub delimiter: Option<&'a str>,
    pub null: Option<&'a str>,
    pub quote: Option<&'a str>,
    pub escape: Option<&'a str>,
    pub encoding: Encoding,
    pub force_quote: &'a [String],
    pub force_not_null: &'a [String],
    pub force_null: &'a [String],
}

#[derive(Debug, Clone)]
pub struct CopyOptions {
    pub(super) format: CopyFormat,
    pub(super) header: Header,
    pub(super) encoding: Encoding,
    pub(super) delimiter: u8,
    pub(super) null: String,
    pub(super) quote: u8,
    pub(super) escape: u8,
    /// These three have a flag for each column.
    pub(super) force_quote: Vec<bool>,
    pub(super) force_not_null: Vec<bool>,
    pub(super) force_null: Vec<bool>,
}

impl CopyOptions {
    pub fn new(written: &WrittenOptions, direction: Direction, columns: &[Column]) -> Result<Self> {
        written.check_applicable(direction)?;
        if written.format == CopyFormat::Binary {
            columns.iter().try_for_each(|column| written.encoding.admit_binary(&column.ty))?;
        }
        let csv = written.format == CopyFormat::Csv;
        let quote = one_byte("quote", written.quote, b'"')?;
        let options = Self {
            format: written.format,
            header: written.header,
            encoding: written.encoding,
            delimiter: one_byte("delimiter", written.delimiter, if csv { b',' } else { b'\t' })?,
            null: written.null.unwrap_or(if csv { "" } else { "\\N" }).to_owned(),
            quote,
            escape: one_byte("escape", written.escape, quote)?,
            force_quote: flags("FORCE_QUOTE", written.force_quote, columns)?,
            force_not_null: flags("FORCE_NOT_NULL", written.force_not_null, columns)?,
            force_null: flags("FORCE_NULL", written.force_null, columns)?,
        };
        options.check_unambiguous()?;
        Ok(options)
    }

    fn check_unambiguous(&self) -> Result<()> {
        let csv = self.format == CopyFormat::Csv;
        let delimiter = self.delimiter;
        if matches!(delimiter, b'\r' | b'\n') {
            bail!(InvalidParameterValue, "COPY delimiter cannot be newline or carriage return");
        }
        if matches!(self.quote, b'\r' | b'\n') {
            bail!(InvalidParameterValue, "COPY quote cannot be newline or carriage return");
        }
        if self.null.contains(['\r', '\n']) {
            bail!(
                InvalidParameterValue,
                "COPY null representation cannot use newline or carriage return"
            );
        }
        if !csv && matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') {
            bail!(InvalidParameterValue, "COPY delimiter cannot be \"{}\"", delimiter as char);
        }
        if csv && delimiter == self.quote {
            bail!(InvalidParameterValue, "COPY delimiter and quote must be different");
        }
        if self.null.as_bytes().contains(&delimiter) {
            bail!(FeatureNotSupported, "COPY delimiter must not appear in the NULL specification");
        }
        if csv && self.null.as_bytes().contains(&self.quote) {
            bail!(
                FeatureNotSupported,
                "CSV quote character must not appear in the NULL specification"
            );
        }
        Ok(())
    }
}

impl WrittenOptions<'_> {
    fn check_applicable(&self, direction: Direction) -> Result<()> {
        if self.format == CopyFormat::Binary {
            if self.delimiter.is_some() {
                bail!(SyntaxError, "cannot specify DELIMITER in BINARY mode");
            }
            if self.null.is_some() {
                bail!(SyntaxError, "cannot specify NULL in BINARY mode");
            }
            if self.header != Header::Absent {
                bail!(FeatureNotSupported, "cannot specify HEADER in BINARY mode");
            }
        }
        if self.header == Header::Match && direction == Direction::To {
            bail!(FeatureNotSupported, "cannot use \"match\" with HEADER in COPY TO");
        }
        for (name, given, only) in [
            ("quote", self.quote.is_some(), direction),
            ("escape", self.escape.is_some(), direction),
            ("force quote", !self.force_quote.is_empty(), Direction::To),
            ("force not null", !self.force_not_null.is_empty(), Direction::From),
            ("force null", !self.force_null.is_empty(), Direction::From),
        ] {
            if given && self.format != CopyFormat::Csv {
                bail!(FeatureNotSupported, "COPY {name} available only in CSV mode");
            }
            if given && only != direction {
                let only = if only == Direction::To { "TO" } else { "FROM" };
                bail!(FeatureNotSupported, "COPY {name} only available using COPY {only}");
            }
        }
        Ok(())
    }
}

fn one_byte(option: &str, value: Option<&str>, default: u8) -> Result<u8> {
    match value.map(str::as_bytes) {
        None => Ok(default),
        Some([byte]) => Ok(*byte),
        Some(_) => bail!(FeatureNotSupported, "COPY {option} must be a single one-byte character"),
    }
}

fn flags(option: &str, names: &[String], columns: &[Column]) -> Result<Vec<bool>> {
    match names.iter().find(|name| columns.iter().all(|column| column.name != **name)) {
        None => Ok(columns.iter().map(|column| names.contains(&column.name)).collect()),
        Some(name) => Err(sql_error!(
            InvalidColumnReference,
            "{option} column \"{name}\" not referenced by COPY"
        )),
    }
}
