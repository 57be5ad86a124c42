//! Dates as files have them, rewritten in the ISO form that every type reads.

use std::borrow::Cow;

use itertools::Itertools;
use jiff::fmt::strtime::BrokenDownTime;
use threescore_types::datetime::DateOrder;
use threescore_types::{Result, SqlError, bail, sql_error};

/// As in SQL Server, two digits up to these are of this century.
const LAST_SHORT_YEAR: u32 = 49;

/// Synapse's letters for the parts of a date, and jiff's.
#[rustfmt::skip]
const PATTERN_PARTS: &[(&str, &str)] = &[
    ("yyyy", "%Y"), ("yy", "%y"), ("MMMM", "%B"), ("MMM", "%b"), ("MM", "%m"), ("M", "%m"),
    ("dd", "%d"), ("d", "%d"), ("HH", "%H"), ("H", "%H"), ("hh", "%I"), ("h", "%I"), ("mm", "%M"),
    ("ss", "%S"), ("tt", "%p"), ("zzz", "%:z"), ("T", "T"), ("Z", "Z"), ("%", "%%"),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dates {
    /// Only those that start with the year.
    Iso,
    /// Month first, if some date in the same file shows that they are.
    Assumed,
    /// The letters `y`, `m` and `d`.
    Ordered([u8; 3]),
    Pattern {
        written: String,
        strptime: String,
    },
}

/// What the dates read so far say of an order that was only assumed.
#[derive(Default)]
pub(crate) struct DateEvidence {
    pub(super) is_confirmed: bool,
    /// The error for the first date that reads either way.
    pub(super) doubt: Option<SqlError>,
}

/// What one date says of it.
#[derive(PartialEq, Eq)]
pub(super) enum Showing {
    Nothing,
    Confirms,
    EitherWay,
}

impl DateEvidence {
    pub fn merge(&mut self, other: Self) {
        self.is_confirmed |= other.is_confirmed;
        self.doubt = self.doubt.take().or(other.doubt);
    }

    pub fn settle(self) -> Result<()> {
        self.doubt.filter(|_| !self.is_confirmed).map_or(Ok(()), Err)
    }
}

impl Dates {
    pub fn in_order(order: DateOrder) -> Self {
        match order {
            DateOrder::MonthFirst => Self::Ordered(*b"mdy"),
            DateOrder::DayFirst => Self::Ordered(*b"dmy"),
            DateOrder::YearFirst => Self::Ordered(*b"ymd"),
        }
    }

    pub fn ordered(letters: &str) -> Result<Self> {
        match <[u8; 3]>::try_from(letters.to_ascii_lowercase().as_bytes()) {
            Ok(order) if order.iter().sorted().eq(b"dmy") => Ok(Self::Ordered(order)),
            _ => Err(sql_error!(InvalidParameterValue, "\"{letters}\" is not an order of dates")
                .hint("Use 'mdy', 'dmy', 'ymd', 'ydm', 'myd' or 'dym'.")),
        }
    }

    pub fn pattern(written: &str) -> Result<Self> {
        let mut strptime = String::new();
        for (length, letter) in written.chars().filter(|it| *it != '\'').dedup_with_count() {
            let run = letter.to_string().repeat(length);
            strptime += match PATTERN_PARTS.iter().find(|(part, _)| *part == run) {
                Some((_, "%I")) if !written.contains("tt") => "%H",
                Some((_, directive)) => directive,
                None if letter == 'f' => "%f",
                None if !letter.is_alphanumeric() && letter != '%' => &run,
                None => bail!(InvalidParameterValue, "\"{run}\" means nothing in a date format"),
            };
        }
        let parts = [["%Y", "%y", "%y"], ["%m", "%b", "%B"], ["%d"; 3]];
        if !parts.iter().all(|ways| ways.iter().any(|way| strptime.contains(way))) {
            return Err(sql_error!(
                InvalidParameterValue,
                "date format \"{written}\" is incomplete"
            )
            .hint("It needs yyyy, MM and dd. Small mm stands for minutes."));
        }
        Ok(Self::Pattern { written: written.to_owned(), strptime })
    }

    pub(super) fn to_iso<'a>(&self, text: &'a str) -> Result<(Cow<'a, str>, Showing)> {
        let numbers = leading_numbers(text.trim_start());
        let starts_with_year = numbers.is_some_and(|([first, ..], _)| first.len() >= 4);
        let mismatch = |form: &str| sql_error!(InvalidDatetimeFormat, "\"{text}\" is not {form}");
        let (order, (numbers, rest)) = match (self, numbers) {
            (Self::Pattern { written, strptime }, _) => {
                // What CETAS writes is ISO, whatever the pattern.
                let may_be_iso =
                    starts_with_year && text.contains('-') && !strptime.starts_with("%Y-%d");
                let iso = by_pattern(strptime, text.trim()).map(Cow::Owned);
                let iso = iso.or(may_be_iso.then_some(text.into()));
                return Ok((iso.ok_or_else(|| mismatch(written))?, Showing::Nothing));
            }
            (Self::Ordered(order), Some(numbers)) if order == b"ydm" || !starts_with_year => {
                (order, numbers)
            }
            (Self::Assumed, Some(numbers)) if !starts_with_year => (b"mdy", numbers),
            (Self::Iso, Some(_)) if !starts_with_year => return Err(mismatch("an ISO date")),
            _ => return Ok((text.into(), Showing::Nothing)),
        };
        let part = |letter| numbers[order.iter().position(|it| *it == letter).unwrap_or(0)];
        let [year, month, day] = [b'y', b'm', b'd'].map(|it| part(it).parse::<u32>().unwrap_or(0));
        if !(1..=12).contains(&month) || !(1..=31).contains(&day) {
            let order = String::from_utf8_lossy(order);
            bail!(DatetimeFieldOverflow, "\"{text}\" is not a date in the order {order}");
        }
        let year = if part(b'y').len() <= 2 { with_century(year) } else { year };
        let showing = match self {
            Self::Assumed if day > 12 => Showing::Confirms,
            Self::Assumed if day != month => Showing::EitherWay,
            _ => Showing::Nothing,
        };
        Ok((format!("{year:04}-{month:02}-{day:02}{rest}").into(), showing))
    }
}

/// The three numbers of `1/2/2024`, `1.2.24` or `2024-02-01`, and what follows them.
pub(super) fn leading_numbers(text: &str) -> Option<([&str; 3], &str)> {
    fn digits(text: &str) -> Option<(&str, &str)> {
        let length = text.bytes().take_while(u8::is_ascii_digit).count();
        (length > 0).then(|| text.split_at(length))
    }
    let marks = ['/', '-', '.', ' '];
    let (first, rest) = digits(text)?;
    let (second, rest) = digits(rest.strip_prefix(marks)?.trim_start())?;
    let (third, rest) = digits(rest.strip_prefix(marks)?.trim_start())?;
    Some(([first, second, third], rest))
}

fn by_pattern(strptime: &str, text: &str) -> Option<String> {
    let mut parsed = BrokenDownTime::parse(strptime, text).ok()?;
    let year = parsed.year()?;
    if strptime.contains("%y") {
        parsed.set_year(Some(with_century(year as u32 % 100) as i16)).ok()?;
    } else if !text.contains(&format!("{year:04}")) {
        return None;
    }
    let offset = parsed.offset().map_or(String::new(), |offset| offset.to_string());
    let zone = if strptime.ends_with('Z') { "Z" } else { &offset };
    Some(format!("{}{zone}", parsed.to_datetime().ok()?))
}

fn with_century(year: u32) -> u32 {
    year + if year <= LAST_SHORT_YEAR { 2000 } else { 1900 }
}
