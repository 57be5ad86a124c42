//! COPY's options, checked as PostgreSQL checks them.

use std::collections::HashMap;

use threescore_types::{Result, SqlError, bail, sql_error};

use crate::Column;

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
pub(super) enum Header {
    Absent,
    Present,
    /// Present, and it must name the columns.
    Match,
}

/// What follows an option's name.
#[derive(Debug, Clone, PartialEq)]
pub enum OptionValue {
    Absent,
    Text(String),
    AllColumns,
    Columns(Vec<String>),
}

#[derive(Debug, Clone)]
pub struct CopyOptions {
    pub(super) format: CopyFormat,
    pub(super) header: Header,
    pub(super) delimiter: u8,
    pub(super) null: String,
    pub(super) quote: u8,
    pub(super) escape: u8,
    /// These three have a flag for each column.
    pub(super) force_quote: Vec<bool>,
    pub(super) force_not_null: Vec<bool>,
    pub(super) force_null: Vec<bool>,
}

/// The options not yet looked at.
struct Written(HashMap<String, OptionValue>);

impl CopyOptions {
    /// Checks options, named in lower case, for a COPY of these columns.
    pub fn new(
        options: impl IntoIterator<Item = (String, OptionValue)>,
        direction: Direction,
        columns: &[Column],
    ) -> Result<Self> {
        let mut written = Written(HashMap::new());
        for (name, value) in options {
            if written.0.insert(name, value).is_some() {
                bail!(SyntaxError, "conflicting or redundant options");
            }
        }
        let format = match written.text("format")?.as_deref() {
            None | Some("text") => CopyFormat::Text,
            Some("csv") => CopyFormat::Csv,
            Some("binary") => CopyFormat::Binary,
            Some(other) => bail!(InvalidParameterValue, "COPY format \"{other}\" not recognized"),
        };
        written.check_applicable(format, direction)?;
        let csv = format == CopyFormat::Csv;
        let quote = written.byte("quote")?.unwrap_or(b'"');
        let options = Self {
            format,
            header: written.header(format, direction)?,
            delimiter: written.byte("delimiter")?.unwrap_or(if csv { b',' } else { b'\t' }),
            null: written.text("null")?.unwrap_or_else(|| if csv { "" } else { "\\N" }.to_owned()),
            quote,
            escape: written.byte("escape")?.unwrap_or(quote),
            force_quote: written.flags("force_quote", columns)?,
            force_not_null: written.flags("force_not_null", columns)?,
            force_null: written.flags("force_null", columns)?,
        };
        written.check_encoding()?;
        // Rows are never vacuumed here, so every load already has what FREEZE asks for.
        if let Some(value) = written.0.remove("freeze")
            && boolean(&value).is_none()
        {
            bail!(SyntaxError, "freeze requires a Boolean value");
        }
        if let Some(name) = written.0.keys().min() {
            bail!(SyntaxError, "option \"{name}\" not recognized");
        }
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

impl Written {
    fn check_applicable(&self, format: CopyFormat, direction: Direction) -> Result<()> {
        let has = |name: &str| self.0.contains_key(name);
        for name in ["delimiter", "null"] {
            if format == CopyFormat::Binary && has(name) {
                bail!(SyntaxError, "cannot specify {} in BINARY mode", name.to_uppercase());
            }
        }
        for (name, only) in [
            ("quote", None),
            ("escape", None),
            ("force_quote", Some(Direction::To)),
            ("force_not_null", Some(Direction::From)),
            ("force_null", Some(Direction::From)),
        ] {
            if !has(name) {
                continue;
            }
            let words = name.replace('_', " ");
            if format != CopyFormat::Csv {
                bail!(FeatureNotSupported, "COPY {words} available only in CSV mode");
            }
            if only.is_some_and(|only| only != direction) {
                let other = if direction == Direction::From { "TO" } else { "FROM" };
                bail!(FeatureNotSupported, "COPY {words} only available using COPY {other}");
            }
        }
        Ok(())
    }

    fn check_encoding(&mut self) -> Result<()> {
        let Some(name) = self.text("encoding")? else { return Ok(()) };
        if matches!(name.to_lowercase().replace(['-', '_'], "").as_str(), "utf8" | "unicode") {
            return Ok(());
        }
        Err(SqlError::unsupported(format_args!("COPY in encoding \"{name}\""))
            .hint("Convert the file to UTF-8, for example with iconv."))
    }

    fn text(&mut self, name: &str) -> Result<Option<String>> {
        match self.0.remove(name) {
            None => Ok(None),
            Some(OptionValue::Text(text)) => Ok(Some(text)),
            Some(_) => bail!(SyntaxError, "{name} requires a parameter"),
        }
    }

    fn byte(&mut self, name: &str) -> Result<Option<u8>> {
        match self.text(name)?.as_deref().map(str::as_bytes) {
            None => Ok(None),
            Some([byte]) => Ok(Some(*byte)),
            Some(_) => {
                bail!(FeatureNotSupported, "COPY {name} must be a single one-byte character")
            }
        }
    }

    fn header(&mut self, format: CopyFormat, direction: Direction) -> Result<Header> {
        let header = match self.0.remove("header") {
            None => Header::Absent,
            Some(OptionValue::Text(word)) if word.eq_ignore_ascii_case("match") => Header::Match,
            Some(value) => match boolean(&value) {
                Some(true) => Header::Present,
                Some(false) => Header::Absent,
                None => bail!(SyntaxError, "header requires a Boolean value or \"match\""),
            },
        };
        if header == Header::Match && direction == Direction::To {
            bail!(FeatureNotSupported, "cannot use \"match\" with HEADER in COPY TO");
        }
        if header != Header::Absent && format == CopyFormat::Binary {
            bail!(FeatureNotSupported, "cannot specify HEADER in BINARY mode");
        }
        Ok(header)
    }

    fn flags(&mut self, option: &str, columns: &[Column]) -> Result<Vec<bool>> {
        let names = match self.0.remove(option) {
            None => Vec::new(),
            Some(OptionValue::AllColumns) => return Ok(vec![true; columns.len()]),
            Some(OptionValue::Columns(names)) => names,
            Some(_) => bail!(
                InvalidParameterValue,
                "argument to option \"{option}\" must be a list of column names"
            ),
        };
        let mut flags = vec![false; columns.len()];
        for name in names {
            let index = columns.iter().position(|column| column.name == name).ok_or_else(|| {
                let option = option.to_uppercase();
                sql_error!(InvalidColumnReference, "{option} column \"{name}\" not referenced by COPY")
            })?;
            flags[index] = true;
        }
        Ok(flags)
    }
}

fn boolean(value: &OptionValue) -> Option<bool> {
    match value {
        OptionValue::Absent => Some(true),
        OptionValue::Text(word) => match word.to_lowercase().as_str() {
            "true" | "on" | "1" => Some(true),
            "false" | "off" | "0" => Some(false),
            _ => None,
        },
        _ => None,
    }
}
