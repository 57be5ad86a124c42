//! The numbered styles in which CONVERT writes and reads dates.

use threescore_types::datetime::{self, Civil, MICROS_PER_DAY, MONTH_NAMES};
use threescore_types::{Result, SqlType, TextStyle, bail, sql_error};

use super::format::write_moment;

/// 1900-01-01, the day of a time alone and of the number 0.
pub(super) const DAY_ZERO: i64 = -25_567;
/// A year of two digits is in the 1900s from this one on.
const CENTURY_PIVOT: i64 = 50;

/// A style's date and its time, in the patterns of FORMAT. Either may be empty.
#[derive(Clone)]
pub(super) struct DateStyle {
    number: i64,
    date: String,
    time: &'static str,
}

impl DateStyle {
    pub fn numbered(number: i64) -> Result<Self> {
        let (date, time) = match number {
            0 | 100 => ("MMM dd yyyy", "hh:mmtt"),
            1 | 101 => ("MM/dd/yyyy", ""),
            2 | 102 => ("yyyy.MM.dd", ""),
            3 | 103 => ("dd/MM/yyyy", ""),
            4 | 104 => ("dd.MM.yyyy", ""),
            5 | 105 => ("dd-MM-yyyy", ""),
            6 | 106 => ("dd MMM yyyy", ""),
            7 | 107 => ("MMM dd, yyyy", ""),
            8 | 24 | 108 => ("", "HH:mm:ss"),
            9 | 109 => ("MMM dd yyyy", "hh:mm:ss:ffftt"),
            10 | 110 => ("MM-dd-yyyy", ""),
            11 | 111 => ("yyyy/MM/dd", ""),
            12 | 112 => ("yyyyMMdd", ""),
            13 | 113 => ("dd MMM yyyy", "HH:mm:ss:fff"),
            14 | 114 => ("", "HH:mm:ss:fff"),
            20 | 120 => ("yyyy-MM-dd", "HH:mm:ss"),
            21 | 25 | 121 | 126 | 127 => ("yyyy-MM-dd", "HH:mm:ss.fff"),
            23 => ("yyyy-MM-dd", ""),
            22 | 130 | 131 => bail!(FeatureNotSupported, "date style {number} is not supported"),
            _ => bail!(InvalidParameterValue, "{number} is not a style for converting dates"),
        };
        let year = if matches!(number, 1..=7 | 10..=12) { "yy" } else { "yyyy" };
        Ok(Self { number, date: date.replace("yyyy", year), time })
    }

    /// Of a date or a time, only what the type has is written.
    pub fn write(&self, moment: i64, ty: &SqlType, out: &mut String) -> Result<()> {
        let date =
            if matches!(ty, SqlType::Time(_)) && !self.time.is_empty() { "" } else { &self.date };
        let mut time = if *ty == SqlType::Date && !date.is_empty() { "" } else { self.time };
        let is_iso = self.number >= 126;
        if is_iso && moment.rem_euclid(datetime::MICROS_PER_SECOND) < 1000 {
            time = time.trim_end_matches(".fff");
        }
        write_moment(moment, date, out)?;
        if !date.is_empty() && !time.is_empty() {
            out.push(if is_iso { 'T' } else { ' ' });
        }
        write_moment(moment, time, out)?;
        // The styles with AM and PM pad the day and the hour with a blank.
        if self.time.ends_with("tt") {
            *out = out.replace(" 0", "  ").trim_start_matches('0').to_owned();
        }
        Ok(())
    }

    /// The day that the text opens with, and the rest. Any separator serves, as in SQL Server.
    fn read_date<'t>(&self, text: &'t str) -> Option<(i64, &'t str)> {
        let (first, mut rest) = field(text)?;
        let mut fields = match first.len() {
            length @ (6 | 8) if first.parse::<u32>().is_ok() => {
                let (year, month_day) = first.split_at(length - 4);
                return Some((day_of(year, &month_day[..2], &month_day[2..])?, rest));
            }
            _ => vec![first],
        };
        for _ in 0..2 {
            let next;
            (next, rest) = field(rest.trim_start_matches([' ', '/', '-', '.', ',']))?;
            fields.push(next);
        }
        let is_word = |field: &str| field.parse::<u32>().is_err();
        let days = match fields[..] {
            [year, month, day] if year.len() == 4 && !is_word(year) => day_of(year, month, day),
            [month, day, year] if is_word(month) => day_of(year, month, day),
            [day, month, year] if is_word(month) || self.date.starts_with('d') => {
                day_of(year, month, day)
            }
            [year, month, day] if self.date.starts_with('y') => day_of(year, month, day),
            [month, day, year] => day_of(year, month, day),
            _ => None,
        };
        Some((days?, rest))
    }
}

/// The run of digits, or of letters, that the text opens with, and the rest.
fn field(text: &str) -> Option<(&str, &str)> {
    let is_number = text.starts_with(|first: char| first.is_ascii_digit());
    let belongs =
        |byte: &u8| if is_number { byte.is_ascii_digit() } else { byte.is_ascii_alphabetic() };
    let length = text.bytes().take_while(belongs).count();
    (length > 0).then(|| text.split_at(length))
}

fn day_of(year: &str, month: &str, day: &str) -> Option<i64> {
    let is_named =
        |name: &&str| name.eq_ignore_ascii_case(month) || name[..3].eq_ignore_ascii_case(month);
    let named = MONTH_NAMES.iter().position(is_named).map(|index| index as i64 + 1);
    let year = match (year.len(), year.parse().ok()?) {
        (..=2, short) => short + if short < CENTURY_PIVOT { 2000 } else { 1900 },
        (4, whole @ 1..) => whole,
        _ => return None,
    };
    Civil { year, month: named.or_else(|| month.parse().ok())?, day: day.parse().ok()? }.to_days()
}

/// Milliseconds may follow a third colon.
fn read_time(text: &str, session: &TextStyle) -> Result<i64> {
    let mut text = text.trim_end_matches('Z').to_owned();
    if let Some((colon, _)) = text.match_indices(':').nth(2) {
        text.replace_range(colon..=colon, ".");
    }
    datetime::parse_time(&text, session)
}

/// Without a style, whatever a cast takes. Either way a time alone is on 1900-01-01.
pub(super) fn read_timestamp(
    text: &str,
    style: Option<&DateStyle>,
    session: &TextStyle,
) -> Result<i64> {
    let text = text.trim();
    if field(text).is_some_and(|(_, rest)| rest.starts_with(':')) {
        return Ok(DAY_ZERO * MICROS_PER_DAY + read_time(text, session)?);
    }
    let Some(style) = style else {
        return datetime::parse_timestamp(text, session);
    };
    let Some((days, rest)) = style.read_date(text) else {
        let error =
            sql_error!(InvalidDatetimeFormat, "\"{text}\" is not a date in style {}", style.number);
        return Err(
            error.hint(format!("That style is {}.", [&style.date, style.time].join(" ").trim()))
        );
    };
    match rest.trim_start_matches([' ', 'T']) {
        "" => datetime::timestamp_at(days, 0),
        time => datetime::timestamp_at(days, read_time(time, session)?),
    }
}
