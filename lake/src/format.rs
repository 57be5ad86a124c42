//! How files are written, whichever statement says so.

use encoding_rs::{Encoding, UTF_8};
use threescore_types::{Result, sql_error};

pub use crate::text::Dates;

#[derive(Clone)]
pub enum Format {
    Text(Box<TextFormat>),
    /// The codec is for writing. Reading takes any.
    Parquet(Codec),
    Delta,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RowEnd {
    /// CR LF, LF or CR.
    AnyLine,
    /// LF, with the CR before it if there is one.
    LineFeed,
    Exactly(Vec<u8>),
}

#[derive(Clone)]
pub struct TextFormat {
    /// This and the other marks are in UTF-8 and never empty.
    pub field_end: Vec<u8>,
    pub is_field_end_given: bool,
    pub row_end: RowEnd,
    pub quote: Option<Vec<u8>>,
    pub escape: Option<u8>,
    /// Counted from 1.
    pub first_row: Option<u64>,
    /// Whether the first row names the columns.
    pub has_header: bool,
    /// Whether a row without any value, such as a spreadsheet saves, is left out.
    pub skips_empty_rows: bool,
    /// A byte-order mark overrules it.
    pub encoding: &'static Encoding,
    /// `None` goes by each file's extension.
    pub codec: Option<Codec>,
    pub dates: Dates,
    pub has_decimal_comma: bool,
    pub names: &'static OptionNames,
}

/// What a statement calls its options, for hints. Each is ready for a value to follow.
pub struct OptionNames {
    pub field_end: &'static str,
    pub quote: &'static str,
    pub first_row: &'static str,
    pub encoding: &'static str,
    pub decimal_separator: &'static str,
    /// The rest have their values.
    pub parquet: &'static str,
    pub gzip: &'static str,
    pub day_first: &'static str,
}

impl TextFormat {
    /// RFC 4180.
    pub fn csv(dates: Dates, names: &'static OptionNames) -> Self {
        Self {
            field_end: b",".into(),
            is_field_end_given: false,
            row_end: RowEnd::AnyLine,
            quote: Some(b"\"".into()),
            escape: None,
            first_row: None,
            has_header: false,
            skips_empty_rows: false,
            encoding: UTF_8,
            codec: None,
            dates,
            has_decimal_comma: false,
            names,
        }
    }
}

/// By Synapse's name, a Windows code page or a label of the web's.
pub fn encoding_named(name: &str) -> Result<&'static Encoding> {
    let lower = name.trim().to_ascii_lowercase();
    let label = match lower.strip_prefix("win").filter(|it| !it.contains('-')).unwrap_or(&lower) {
        "65001" => "utf-8".to_owned(),
        "utf16" | "1200" => "utf-16le".to_owned(),
        "1201" => "utf-16be".to_owned(),
        "acp" => "windows-1252".to_owned(),
        page if page.parse::<u16>().is_ok() => format!("windows-{page}"),
        label => label.to_owned(),
    };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        sql_error!(InvalidParameterValue, "unknown encoding \"{name}\"")
            .hint("Use 'UTF8', 'UTF16', or a name such as 'Windows-1252'.")
    })
}
