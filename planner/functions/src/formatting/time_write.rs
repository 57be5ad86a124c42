//! `to_char` for timestamps and intervals.

use std::fmt::Write;

use threescore_types::datetime::{
    Civil, Clock, DAYS_PER_MONTH, EPOCH_JULIAN_DAY, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES,
    Zone, split_timestamp, weekday,
};
use threescore_types::{Interval, Result, sql_error};

use super::time_template::{Field, Pattern, Piece, TimeTemplate};
use super::{ordinal_suffix, roman};

/// The longest name of a month or day, to which the others are padded.
const NAME_WIDTH: usize = 9;

/// The fields of a timestamp, or the counts of an interval in their place.
pub(super) struct Moment<'a> {
    civil: Civil,
    /// Days since 1970. An interval has none.
    days: Option<i64>,
    time: i64,
    zone: Option<(&'a Zone, i64)>,
}

impl<'a> Moment<'a> {
    pub fn local(timestamp: i64) -> Self {
        let (days, time) = split_timestamp(timestamp);
        Self { civil: Civil::from_days(days), days: Some(days), time, zone: None }
    }

    pub fn instant(instant: i64, zone: &'a Zone) -> Result<Self> {
        Ok(Self { zone: Some((zone, instant)), ..Self::local(zone.to_local(instant)?) })
    }

    pub fn interval(interval: Interval) -> Self {
        let months = i64::from(interval.months);
        let civil = Civil { year: months / 12, month: months % 12, day: interval.days.into() };
        Self { civil, days: None, time: interval.micros, zone: None }
    }

    /// The day, for the patterns that mean nothing in an interval.
    fn date(&self) -> Result<i64> {
        self.days.ok_or_else(|| {
            sql_error!(InvalidDatetimeFormat, "invalid format specification for an interval value")
                .hint("An interval has no weekday, era, zone or month name.")
        })
    }

    fn written_year(&self, year: i64) -> i64 {
        if self.days.is_some() && year <= 0 { 1 - year } else { year }
    }

    fn day_of_year(&self) -> i64 {
        let Civil { year, month, day } = self.civil;
        match self.days {
            Some(days) => days - Civil::month_start(year, 1) + 1,
            None => (year * 12 + month) * DAYS_PER_MONTH + day,
        }
    }

    fn offset(&self) -> Result<i64> {
        self.date()?;
        Ok(self.zone.map_or(0, |(zone, instant)| zone.offset_at(instant).into()))
    }
}

pub(super) fn write(moment: &Moment, template: &TimeTemplate) -> Result<String> {
    let mut out = String::with_capacity(template.pieces.len() * 3);
    for piece in &template.pieces {
        match piece {
            Piece::Separator(character) | Piece::Literal(character) => out.push(*character),
            Piece::Exact => {}
            Piece::Field(field) => match field.pattern.width() {
                Some(width) => push_number(field, number(moment, field.pattern)?, width, &mut out),
                None => out += &field.case.apply(&word(moment, field)?),
            },
        }
    }
    Ok(out)
}

fn push_number(field: &Field, value: i64, width: usize, out: &mut String) {
    let start = out.len();
    let width = match field.pattern {
        Pattern::Fraction(_) | Pattern::ZoneMinute | Pattern::Day => width,
        _ => width + usize::from(value < 0),
    };
    let padded = !field.unpadded || matches!(field.pattern, Pattern::Fraction(_));
    let width = if padded { width } else { 0 };
    // Writing to a String cannot fail.
    let _ = match field.pattern {
        Pattern::YearWithComma => write!(out, "{},{:03}", value / 1000, value % 1000),
        _ => write!(out, "{value:0width$}"),
    };
    if let Some(case) = field.ordinal {
        *out += &case.apply(ordinal_suffix(&out[start..]));
    }
}

fn number(moment: &Moment, pattern: Pattern) -> Result<i64> {
    let (civil, clock) = (moment.civil, Clock::from_micros(moment.time));
    let last_digits = |year, digits: u8| match moment.written_year(year) {
        year if digits < 4 => year % 10_i64.pow(digits.into()),
        year => year,
    };
    Ok(match pattern {
        Pattern::Hour24 => clock.hour,
        Pattern::Hour12 if clock.hour % 12 == 0 => 12,
        Pattern::Hour12 => clock.hour % 12,
        Pattern::Minute => clock.minute,
        Pattern::Second => clock.second,
        Pattern::SecondOfDay => moment.time / MICROS_PER_SECOND,
        Pattern::Fraction(digits) => clock.micros / 10_i64.pow(6 - u32::from(digits)),
        Pattern::Year(digits) => last_digits(civil.year, digits),
        Pattern::IsoYear(digits) => last_digits(Civil::iso_week(moment.date()?).0, digits),
        Pattern::YearWithComma => moment.written_year(civil.year),
        Pattern::Century if moment.days.is_none() => civil.year / 100,
        Pattern::Century if civil.year > 0 => (civil.year - 1) / 100 + 1,
        Pattern::Century => civil.year / 100 - 1,
        Pattern::Quarter => (civil.month - 1) / 3 + 1,
        Pattern::Month => civil.month,
        Pattern::Week => (moment.day_of_year() - 1) / 7 + 1,
        Pattern::IsoWeek => Civil::iso_week(moment.date()?).1,
        Pattern::WeekOfMonth => (civil.day - 1) / 7 + 1,
        Pattern::DayOfYear => moment.day_of_year(),
        Pattern::IsoDayOfYear => {
            let days = moment.date()?;
            days - Civil::iso_year_start(Civil::iso_week(days).0) + 1
        }
        Pattern::DayOfWeek => weekday(moment.date()?) + 1,
        Pattern::IsoDayOfWeek => (weekday(moment.date()?) + 6) % 7 + 1,
        Pattern::Julian => moment.date()? + EPOCH_JULIAN_DAY,
        Pattern::ZoneMinute => moment.offset()?.abs() / 60 % 60,
        _ => civil.day,
    })
}

fn word(moment: &Moment, field: &Field) -> Result<String> {
    let pad = |text: &str, width: usize| {
        format!("{text:width$}", width = if field.unpadded { 0 } else { width })
    };
    let name = |name: &str, short| if short { name[..3].to_owned() } else { pad(name, NAME_WIDTH) };
    let dotted = |text: &str, dots| if dots { text.to_owned() } else { text.replace('.', "") };
    Ok(match field.pattern {
        Pattern::Meridiem { dots } => {
            let afternoon = Clock::from_micros(moment.time).hour % 24 >= 12;
            dotted(if afternoon { "P.M." } else { "A.M." }, dots)
        }
        Pattern::Era { dots } => {
            moment.date()?;
            dotted(if moment.civil.year > 0 { "A.D." } else { "B.C." }, dots)
        }
        Pattern::MonthName { short } => {
            moment.date()?;
            name(MONTH_NAMES[moment.civil.month as usize - 1], short)
        }
        Pattern::DayName { short } => name(WEEKDAY_NAMES[weekday(moment.date()?) as usize], short),
        Pattern::RomanMonth => pad(&roman(moment.civil.month).unwrap_or_default(), 4),
        Pattern::ZoneName => {
            moment.date()?;
            moment.zone.map(|(zone, instant)| zone.abbreviation_at(instant)).unwrap_or_default()
        }
        _ => {
            let offset = moment.offset()?;
            let sign = if offset < 0 { '-' } else { '+' };
            let (hours, minutes) = (offset.abs() / 3600, offset.abs() / 60 % 60);
            let is_offset = field.pattern == Pattern::ZoneOffset;
            let width = if field.unpadded && is_offset { 0 } else { 2 };
            match minutes {
                1.. if is_offset => format!("{sign}{hours:0width$}:{minutes:02}"),
                _ => format!("{sign}{hours:0width$}"),
            }
        }
    })
}
