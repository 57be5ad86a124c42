//! Guesses columns from text. What is doubtful stays text.

use std::sync::Arc;

use itertools::Itertools;
use threescore_types::{Result, SqlType, TextStyle, parse_text, sql_error};

use super::blocks::{TextFile, place};
use super::dates::{Dates, leading_numbers};
use super::hints;
use super::rows::with_decimal_point;
use super::scanner::is_blank;
use crate::listing::File;
use crate::scan::located;
use crate::{Column, Origin, Sampling, TextFormat};

const SAMPLE_BYTES: usize = 4 << 20;
const SAMPLE_FILES_MAX: usize = 16;
/// A double keeps so many.
const FLOAT_DIGITS_MAX: usize = 15;
const NUMERIC_DIGITS_MAX: usize = 38;

/// Within each family, a later kind holds the earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Unseen,
    Bool,
    Integer,
    Float,
    /// With an exponent, so perhaps beyond a numeric.
    Scientific,
    /// An integer of more digits than a double keeps.
    LongInteger,
    Numeric,
    Date,
    Timestamp,
    Instant,
    Text,
}

impl Kind {
    fn of(text: &str, has_decimal_comma: bool, dates: &Dates, style: &TextStyle) -> Self {
        let text = text.trim();
        if text.is_empty() {
            return Self::Unseen;
        }
        if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Self::Bool;
        }
        let number = match has_decimal_comma {
            true => with_decimal_point(text).ok().and_then(|it| Self::of_number(&it)),
            false => Self::of_number(text),
        };
        number.or_else(|| Self::of_date(text, dates, style)).unwrap_or(Self::Text)
    }

    fn of_number(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let digits = unsigned.bytes().filter(u8::is_ascii_digit).count();
        // A code such as 007 or +4930123 is no number.
        let is_plain = matches!(unsigned.as_bytes(), [b'0'] | [b'0', b'.', ..] | [b'1'..=b'9', ..]);
        let is_number = is_plain && text.parse::<f64>().is_ok_and(f64::is_finite);
        is_number.then(|| match (text.parse::<i64>().is_ok(), digits > FLOAT_DIGITS_MAX) {
            (true, false) => Self::Integer,
            (true, true) => Self::LongInteger,
            (false, true) if digits > NUMERIC_DIGITS_MAX => Self::Text,
            // 12E3 is likelier a code.
            (false, _) if text.contains(['e', 'E']) && !unsigned.contains(['.', '+', '-']) => {
                Self::Text
            }
            (false, _) if text.contains(['e', 'E']) => Self::Scientific,
            (false, true) => Self::Numeric,
            (false, false) => Self::Float,
        })
    }

    fn of_date(text: &str, dates: &Dates, style: &TextStyle) -> Option<Self> {
        let ([first, ..], rest) = leading_numbers(text)?;
        if first.len() != 4 && !matches!(dates, Dates::Ordered(_)) {
            return None;
        }
        let time = rest.trim_start_matches(['T', ' ']);
        let kind = match time.trim_end_matches(|it: char| "APMapm ".contains(it)) {
            "" => Self::Date,
            time if time.chars().all(|it| it.is_ascii_digit() || ":.".contains(it)) => {
                Self::Timestamp
            }
            _ => Self::Instant,
        };
        parse_text(&dates.to_iso(text).ok()?.0, &kind.ty(), style).is_ok().then_some(kind)
    }

    fn with(self, other: Self) -> Self {
        use Kind::*;
        match (self.min(other), self.max(other)) {
            (Float, LongInteger) => Numeric,
            (low, high) if low == high => high,
            (Unseen, high)
            | (Integer | Float, high @ Scientific)
            | (Integer | Float | LongInteger, high @ (Float | LongInteger | Numeric))
            | (Date | Timestamp, high @ (Timestamp | Instant)) => high,
            _ => Text,
        }
    }

    fn ty(self) -> SqlType {
        match self {
            Self::Bool => SqlType::Bool,
            Self::Integer | Self::LongInteger => SqlType::Int8,
            Self::Float | Self::Scientific => SqlType::Float8,
            Self::Numeric => SqlType::Numeric(None),
            Self::Date => SqlType::Date,
            Self::Timestamp => SqlType::Timestamp(None),
            Self::Instant => SqlType::TimestampTz(None),
            Self::Unseen | Self::Text => SqlType::Text,
        }
    }
}

/// The type of the values of `key=value` folders, in which `month=01` is a number.
pub(crate) fn type_of<'a>(values: impl Iterator<Item = &'a str>, style: &TextStyle) -> SqlType {
    let kind = |value: &str| match value.len() == 2 && value.parse::<u8>().is_ok() {
        true => Kind::Integer,
        false => Kind::of(value, false, &Dates::Iso, style),
    };
    values.map(kind).fold(Kind::Unseen, Kind::with).ty()
}

/// Blocks the thread.
pub(crate) fn infer(
    files: &[Arc<File>],
    format: &TextFormat,
    style: &TextStyle,
    sampling: Sampling,
) -> Result<Vec<Column>> {
    let (mut found, mut bytes) = (None::<(Option<Vec<String>>, Vec<Kind>)>, 0);
    let is_whole = sampling == Sampling::Everything;
    'files: for file in files.iter().take(if is_whole { usize::MAX } else { SAMPLE_FILES_MAX }) {
        let Some(mut text) = TextFile::open(file, format)? else { continue };
        let (header, kinds) =
            found.get_or_insert_with(|| (text.header.clone(), vec![Kind::Unseen; text.width]));
        // Another file may have the same columns in another order.
        let columns: Vec<Option<usize>> = match (&*header, &text.header) {
            (Some(first), Some(own)) if first != own => {
                own.iter().map(|name| crate::scan::place_of(name, first)).collect()
            }
            _ => (0..kinds.len()).map(Some).collect(),
        };
        while let Some(block) = text.next_block()? {
            let (mut at, mut fields) = (0, Vec::new());
            if block.is_first {
                check_separator(file, &text, &block, format)?;
            }
            while at < block.text.len() {
                at = text.syntax.row(&block.text, at, &mut fields).range.end;
                let is_whole_row = fields.len() == columns.len() && !is_blank(&block.text, &fields);
                for (field, column) in fields.iter().zip(&columns).filter(|_| is_whole_row) {
                    let Some(kind) =
                        column.map(|it| &mut kinds[it]).filter(|it| **it != Kind::Text)
                    else {
                        continue;
                    };
                    let value = text.syntax.contents(&block.text, field);
                    let value = String::from_utf8_lossy(&value);
                    *kind =
                        kind.with(Kind::of(&value, format.has_decimal_comma, &format.dates, style));
                }
            }
            bytes += block.text.len();
            if !is_whole && bytes >= SAMPLE_BYTES {
                break 'files;
            }
        }
    }
    let Some((header, kinds)) = found else {
        return Err(sql_error!(BadCopyFileFormat, "file \"{}\" has no rows", files[0].url()));
    };
    let column = |(place, kind): (usize, &Kind)| {
        let named = header.as_ref().map(|names| &names[place]).filter(|name| !name.is_empty());
        let is_alone =
            |name: &&String| header.iter().flatten().filter(|it| it == name).count() == 1;
        let origin = match named.filter(is_alone) {
            Some(name) => Origin::Named { name: name.clone(), path: Vec::new() },
            None => Origin::Field(place),
        };
        let name = named.cloned().unwrap_or_else(|| format!("c{}", place + 1));
        Column { origin, ..Column::new(&name, kind.ty()) }
    };
    Ok(kinds.iter().enumerate().map(column).collect())
}

/// Without declared columns, a wrong separator or a title would give rows of another shape.
fn check_separator(
    file: &File,
    text: &TextFile,
    block: &super::blocks::Block,
    format: &TextFormat,
) -> Result<()> {
    let first_line = block.first_line.saturating_sub(u64::from(text.header.is_some()));
    let fail = |cause: &str, hint: String| {
        let error = sql_error!(BadCopyFileFormat, "{cause}").hint(hint);
        Err(located(&error, place(file, first_line), None))
    };
    let mut fields = Vec::new();
    let first_row = &block.text[text.syntax.row(&block.text, 0, &mut fields).range];
    let line = match &text.header {
        Some(names) => names.iter().join(&String::from_utf8_lossy(&format.field_end)).into_bytes(),
        None => first_row.to_vec(),
    };
    let is_quoted =
        text.header.is_none() && fields[0].is_quoted && fields[0].range.end + 3 >= line.len();
    // In `1;2,5` the comma may be a decimal one.
    let is_decimal = |around: &[u8]| around[0].is_ascii_digit() && around[2].is_ascii_digit();
    let may_be_decimal = line.windows(3).filter(|it| it[1] == b',').all(is_decimal);
    let least = if may_be_decimal { 1 } else { text.width };
    if let Some(hint) = hints::other_separator(&line, format, |fields| fields > least)
        && !is_quoted
        && !format.is_field_end_given
    {
        return fail("its fields seem to have another separator", hint);
    }
    match &text.header {
        // A spreadsheet pads a title with empty fields. Only an index column goes unnamed.
        Some(names) if names.len() > 1 && names[1..].iter().all(String::is_empty) => {
            fail("the header row has only one name", hints::for_header(names, format))
        }
        _ => Ok(()),
    }
}
