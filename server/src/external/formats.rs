//! The three spellings of a file's format: COPY INTO's, OPENROWSET's and a format object's.

use std::collections::BTreeMap;

use threescore_lake::{Codec, Dates, Format, OptionNames, RowEnd, TextFormat, encoding_named};
use threescore_types::{Result, SqlError, bail, parse_hex};

use super::Options;
use crate::session::SessionState;

/// As in Synapse.
const FORMAT_FIRST_ROW_MAX: u64 = 15;
const MARK_BYTES_MAX: usize = 32;

const COPY_NAMES: OptionNames = OptionNames {
    field_end: "FIELDTERMINATOR = ",
    quote: "FIELDQUOTE = ",
    first_row: "FIRSTROW = ",
    encoding: "ENCODING = ",
    decimal_separator: "DECIMAL_SEPARATOR = ",
    parquet: "FILE_TYPE = 'PARQUET'",
    gzip: "COMPRESSION = 'GZIP'",
    day_first: "DATEFORMAT = 'dmy'",
};
const ROWSET_NAMES: OptionNames = OptionNames {
    encoding: "CODEPAGE = ",
    parquet: "FORMAT = 'PARQUET'",
    gzip: "DATA_COMPRESSION = 'GZIP'",
    ..COPY_NAMES
};
const OBJECT_NAMES: OptionNames = OptionNames {
    field_end: "FIELD_TERMINATOR = ",
    quote: "STRING_DELIMITER = ",
    first_row: "FIRST_ROW = ",
    parquet: "FORMAT_TYPE = PARQUET",
    gzip: "DATA_COMPRESSION = 'org.apache.hadoop.io.compress.GzipCodec'",
    day_first: "DATE_FORMAT = 'dd/MM/yyyy'",
    ..COPY_NAMES
};

pub(super) fn session_dates(session: &SessionState) -> Dates {
    let settings = session.settings();
    if settings.is_date_order_chosen {
        Dates::in_order(settings.date_order)
    } else {
        Dates::Assumed
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    Parquet,
    Delta,
}

fn kind(options: &mut Options, name: &str, text_name: &str) -> Result<Option<Kind>> {
    let kinds = [
        (text_name, Ok(Kind::Text)),
        ("PARQUET", Ok(Kind::Parquet)),
        ("DELTA", Ok(Kind::Delta)),
        ("ORC", Err("ORC")),
        ("RCFILE", Err("RCFILE")),
        ("JSON", Err("JSON")),
    ];
    options
        .choice(name, &kinds)?
        .transpose()
        .map_err(|it| SqlError::unsupported(format!("the {it} format")))
}

fn codec(options: &mut Options, name: &str, kind: Kind) -> Result<Option<Codec>> {
    let Some(written) = options.text(name)? else { return Ok(None) };
    let lower = written.trim().to_ascii_lowercase();
    let short =
        lower.trim_start_matches("org.apache.hadoop.io.compress.").trim_end_matches("codec");
    Ok(Some(match (short, kind) {
        ("none", _) => Codec::None,
        ("gzip", _) => Codec::Gzip,
        ("snappy", Kind::Parquet | Kind::Delta) => Codec::Snappy,
        ("snappy" | "default", _) => {
            return Err(SqlError::unsupported(format!("{name} '{written}' for this type of file")));
        }
        _ => bail!(InvalidParameterValue, "{name} '{written}' is not a known codec"),
    }))
}

/// A terminator or a quote: text with `\t`, `\n` and `\r`, or hexadecimal such as `0x09`.
pub fn mark(name: &str, written: &str) -> Result<Vec<u8>> {
    let bytes = match written.strip_prefix("0x").or(written.strip_prefix("0X")) {
        Some(digits) => parse_hex(&digits.replace("0x", "")).unwrap_or_default(),
        None => written.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r").into_bytes(),
    };
    if !(1..=MARK_BYTES_MAX).contains(&bytes.len()) || str::from_utf8(&bytes).is_err() {
        bail!(
            InvalidParameterValue,
            "{name} must be from 1 to {MARK_BYTES_MAX} bytes of UTF-8, or their hexadecimal"
        );
    }
    Ok(bytes)
}

/// The name in an entry of [`OptionNames`].
fn bare(name: &'static str) -> &'static str {
    name.trim_end_matches([' ', '='])
}

/// The options that all three have, each under its own name.
fn read_common(options: &mut Options, format: &mut TextFormat) -> Result<()> {
    let names = format.names;
    if let Some(written) = options.text(bare(names.field_end))? {
        (format.field_end, format.is_field_end_given) =
            (mark(bare(names.field_end), &written)?, true);
    }
    if let Some(written) = options.text(bare(names.quote))? {
        format.quote =
            (!written.is_empty()).then(|| mark(bare(names.quote), &written)).transpose()?;
    }
    if let Some(name) = options.text(bare(names.encoding))? {
        format.encoding = encoding_named(&name)?;
    }
    format.first_row = options.count(bare(names.first_row), 1)?;
    let separators = [(".", false), (",", true)];
    format.has_decimal_comma =
        options.choice(bare(names.decimal_separator), &separators)? == Some(true);
    Ok(())
}

/// Those of COPY INTO and OPENROWSET.
fn csv(options: &mut Options, names: &'static OptionNames, dates: Dates) -> Result<TextFormat> {
    let order = options.text("DATEFORMAT")?;
    let dates = order.map_or(Ok(dates), |it| Dates::ordered(&it))?;
    let mut format = TextFormat::csv(dates, names);
    read_common(options, &mut format)?;
    if format.quote.as_ref().is_some_and(|it| String::from_utf8_lossy(it).chars().count() > 1) {
        bail!(InvalidParameterValue, "FIELDQUOTE must be one character");
    }
    // Synapse's way to read each line whole, as for JSON.
    format.quote.take_if(|quote| *quote == b"\x0b" && format.field_end == b"\x0b");
    format.row_end = match options.text("ROWTERMINATOR")?.as_deref() {
        None | Some("\\n" | "\\r\\n" | "\n" | "\r\n") => RowEnd::AnyLine,
        Some(written) => match mark("ROWTERMINATOR", written)? {
            line_feed if line_feed == b"\n" => RowEnd::LineFeed,
            other => RowEnd::Exactly(other),
        },
    };
    Ok(format)
}

pub fn checked(format: TextFormat) -> Result<Format> {
    let is_row_end = |mark: &[u8]| match &format.row_end {
        RowEnd::Exactly(row_end) => row_end == mark,
        _ => mark.contains(&b'\n') || mark.contains(&b'\r'),
    };
    let is_quote_taken = |quote: &Vec<u8>| {
        is_row_end(quote)
            || format.field_end.starts_with(quote)
            || quote.starts_with(&format.field_end)
    };
    if is_row_end(&format.field_end) || format.quote.as_ref().is_some_and(is_quote_taken) {
        bail!(
            InvalidParameterValue,
            "the field terminator, the row terminator and the quote must differ"
        );
    }
    Ok(Format::Text(Box::new(format)))
}

/// `object` is the format that FILE_FORMAT names.
pub(super) fn of_copy(
    options: &mut Options,
    object: Option<Format>,
    dates: Dates,
) -> Result<Format> {
    let kind = match (kind(options, "FILE_TYPE", "CSV")?, object) {
        (Some(_), Some(_)) => bail!(SyntaxError, "FILE_TYPE and FILE_FORMAT cannot both be given"),
        (None, Some(Format::Text(_))) => {
            bail!(
                InvalidParameterValue,
                "FILE_FORMAT must name a Parquet format; describe CSV with options"
            )
        }
        (None, Some(Format::Parquet(_))) => Kind::Parquet,
        (None, Some(Format::Delta)) => Kind::Delta,
        (kind, None) => kind.unwrap_or(Kind::Text),
    };
    let codec = codec(options, "COMPRESSION", kind)?;
    match kind {
        Kind::Text => checked(TextFormat { codec, ..csv(options, &COPY_NAMES, dates)? }),
        Kind::Parquet => Ok(Format::Parquet(Codec::None)),
        Kind::Delta => Ok(Format::Delta),
    }
}

pub(super) fn of_rowset(options: &mut Options, dates: Dates) -> Result<Format> {
    options.text("PARSER_VERSION")?;
    match kind(options, "FORMAT", "CSV")? {
        None => bail!(SyntaxError, "OPENROWSET needs FORMAT = 'CSV', 'PARQUET' or 'DELTA'"),
        Some(Kind::Parquet) => return Ok(Format::Parquet(Codec::None)),
        Some(Kind::Delta) => return Ok(Format::Delta),
        Some(Kind::Text) => {}
    }
    let mut format = csv(options, &ROWSET_NAMES, dates)?;
    format.codec = codec(options, "DATA_COMPRESSION", Kind::Text)?;
    format.has_header = options.switch("HEADER_ROW")?;
    if options.choice("DATAFILETYPE", &[("char", false), ("widechar", true)])? == Some(true) {
        format.encoding = encoding_named("UTF16")?;
    }
    format.escape = match options.text("ESCAPECHAR")?.as_deref() {
        None => None,
        Some("\\\\") => Some(b'\\'),
        Some(written) => match mark("ESCAPECHAR", written)?[..] {
            [byte] => Some(byte),
            _ => bail!(InvalidParameterValue, "ESCAPECHAR must be one ASCII character"),
        },
    };
    checked(format)
}

/// What a format object says, and whether it has USE_TYPE_DEFAULT.
pub fn file_format(stored: &BTreeMap<String, String>) -> Result<(Format, bool)> {
    let mut options = Options::of_stored("file format", stored);
    let Some(kind) = kind(&mut options, "FORMAT_TYPE", "DELIMITEDTEXT")? else {
        bail!(SyntaxError, "a file format needs FORMAT_TYPE");
    };
    let codec = codec(&mut options, "DATA_COMPRESSION", kind)?;
    let found = match kind {
        Kind::Parquet => (Format::Parquet(codec.unwrap_or(Codec::None)), false),
        Kind::Delta => (Format::Delta, false),
        Kind::Text => {
            let pattern = options.text("DATE_FORMAT")?.filter(|it| !it.is_empty());
            let dates = pattern.map_or(Ok(Dates::Iso), |it| Dates::pattern(&it))?;
            let csv = TextFormat::csv(dates, &OBJECT_NAMES);
            let mut format = TextFormat { field_end: b"|".into(), quote: None, codec, ..csv };
            read_common(&mut options, &mut format)?;
            options.text("PARSER_VERSION")?;
            if format.first_row > Some(FORMAT_FIRST_ROW_MAX) {
                bail!(InvalidParameterValue, "FIRST_ROW must be from 1 to {FORMAT_FIRST_ROW_MAX}");
            }
            (checked(format)?, options.switch("USE_TYPE_DEFAULT")?)
        }
    };
    options.finish().map(|()| found)
}
