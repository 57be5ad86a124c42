//! Reads dates, times and timestamps in the forms that PostgreSQL accepts.
//!
//! The ISO form is matched directly. Anything else is split into tokens, and each fills in the
//! field that its shape and the fields already known suggest: in `8 Jan 99` the 8 is first taken
//! for a month, and becomes the day when a month's name follows.

use super::tokens::{Token, Tokens, fraction_micros};
use super::zone::abbreviation_offset;
use super::{
    Civil, Clock, EPOCH_JULIAN_DAY, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES, Zone,
    check_date, split_timestamp, timestamp_at,
};
use crate::{Result, SqlError, TextStyle, sql_error};

const OFFSET_HOURS_MAX: i64 = 15;

/// Which field comes first in a date that does not show it, such as `01/02/03`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, serde::Serialize, serde::Deserialize)]
pub enum DateOrder {
    #[default]
    MonthFirst,
    DayFirst,
    YearFirst,
}

pub fn parse_date(text: &str, style: &TextStyle) -> Result<i32> {
    if let Some(days) = iso_date(text.as_bytes()) {
        return Ok(days as i32);
    }
    match read(text, style).map_err(|fault| fault.report("date", text))? {
        Reading::Infinity { negative } => Ok(if negative { i32::MIN } else { i32::MAX }),
        Reading::Moment { days, .. } => check_date(days).map_err(|_| out_of_range("date", text)),
    }
}

pub fn parse_time(text: &str, style: &TextStyle) -> Result<i64> {
    let read = || {
        let mut fields = Fields { time_only: true, ..Fields::default() };
        fields.read(text, style)?;
        if fields.month.is_some() {
            fields.days()?;
        }
        fields.time()?.ok_or(Fault::Syntax)
    };
    read().map_err(|fault: Fault| fault.report("time", text))
}

/// A zone in the text is read and ignored.
pub fn parse_timestamp(text: &str, style: &TextStyle) -> Result<i64> {
    match read(text, style).map_err(|fault| fault.report("timestamp", text))? {
        Reading::Infinity { negative } => Ok(if negative { i64::MIN } else { i64::MAX }),
        Reading::Moment { days, time, .. } => {
            timestamp_at(days, time).map_err(|_| out_of_range("timestamp", text))
        }
    }
}

pub fn parse_timestamptz(text: &str, style: &TextStyle) -> Result<i64> {
    match read(text, style).map_err(|fault| fault.report("timestamp with time zone", text))? {
        Reading::Infinity { negative } => Ok(if negative { i64::MIN } else { i64::MAX }),
        Reading::Moment { days, time, zone: stated } => match stated {
            Some(Stated::Offset(east)) => timestamp_at(days, time - east * MICROS_PER_SECOND),
            Some(Stated::Zone(zone)) => timestamp_at(days, time).and_then(|at| zone.to_instant(at)),
            None => timestamp_at(days, time).and_then(|local| style.time_zone.to_instant(local)),
        }
        .map_err(|_| out_of_range("timestamp", text)),
    }
}

enum Reading {
    Infinity { negative: bool },
    Moment { days: i64, time: i64, zone: Option<Stated> },
}

/// A zone that the text states.
enum Stated {
    /// Seconds east of UTC.
    Offset(i64),
    Zone(Zone),
}

enum Fault {
    Syntax,
    Range,
    /// A month or day that would be valid in another field order.
    Order,
    Displacement,
    Other(SqlError),
}

impl Fault {
    fn report(self, type_name: &str, text: &str) -> SqlError {
        match self {
            Self::Syntax => sql_error!(
                InvalidDatetimeFormat,
                "invalid input syntax for type {type_name}: \"{text}\""
            ),
            Self::Range => out_of_range("date/time field value", text),
            Self::Order => out_of_range("date/time field value", text).hint(
                "Write the date as year-month-day, or SET DateStyle to its order: DMY or MDY.",
            ),
            Self::Displacement => sql_error!(
                InvalidTimeZoneDisplacementValue,
                "time zone displacement out of range: \"{text}\""
            ),
            Self::Other(error) => error,
        }
    }
}

fn out_of_range(what: &str, text: &str) -> SqlError {
    sql_error!(DatetimeFieldOverflow, "{what} out of range: \"{text}\"")
}

fn read(text: &str, style: &TextStyle) -> Result<Reading, Fault> {
    if let Some(reading) = iso_timestamp(text) {
        return Ok(reading);
    }
    let trimmed = text.trim_ascii();
    if is_any(trimmed, &["infinity", "-infinity"]) {
        return Ok(Reading::Infinity { negative: trimmed.starts_with('-') });
    }
    if is_any(trimmed, &["epoch"]) {
        return Ok(Reading::Moment { days: 0, time: 0, zone: Some(Stated::Offset(0)) });
    }
    let mut fields = Fields::default();
    fields.read(text, style)?;
    let time = fields.time()?.unwrap_or(0);
    Ok(Reading::Moment { days: fields.days()?, time, zone: fields.zone })
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<i64> {
    (tens.is_ascii_digit() && ones.is_ascii_digit())
        .then(|| i64::from(tens - b'0') * 10 + i64::from(ones - b'0'))
}

/// Exactly `YYYY-MM-DD`.
#[inline]
fn iso_date(bytes: &[u8]) -> Option<i64> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = bytes else { return None };
    let year = Some(two_digits(y1, y2)? * 100 + two_digits(y3, y4)?).filter(|&year| year > 0)?;
    Civil { year, month: two_digits(m1, m2)?, day: two_digits(d1, d2)? }.to_days()
}

/// Exactly `YYYY-MM-DD HH:MM:SS`, then perhaps a fraction and an offset.
#[inline]
fn iso_timestamp(text: &str) -> Option<Reading> {
    let (head, rest) = text.split_at_checked(19)?;
    let (date, time) = head.as_bytes().split_at(10);
    let &[b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2] = time else { return None };
    let (fraction, offset) = rest.split_at(rest.find(['+', '-', 'Z']).unwrap_or(rest.len()));
    let clock = Clock {
        hour: two_digits(h1, h2)?,
        minute: two_digits(m1, m2)?,
        second: two_digits(s1, s2)?,
        micros: if fraction.is_empty() { 0 } else { fraction_micros(fraction.strip_prefix('.')?)? },
    };
    let zone = match offset {
        "" => None,
        "Z" => Some(0),
        _ if offset.starts_with('Z') => return None,
        _ => Some(offset_seconds(offset.starts_with('-'), &offset[1..]).ok()?),
    };
    let (days, time) = (iso_date(date)?, clock.time_of_day()?);
    Some(Reading::Moment { days, time, zone: zone.map(Stated::Offset) })
}

fn integer(digits: &str) -> Result<i64, Fault> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse::<i32>().map(i64::from).map_err(|_| Fault::Range)
}

/// `8`, `0800`, `08:00` or `08:00:00`.
fn offset_seconds(negative: bool, text: &str) -> Result<i64, Fault> {
    let mut parts = text.splitn(3, ':').map(integer);
    let mut next = || parts.next().unwrap_or(Ok(0));
    let (mut hours, mut minutes, seconds) = (next()?, next()?, next()?);
    if text.len() > 2 && !text.contains(':') {
        (hours, minutes) = (hours / 100, hours % 100);
    }
    if hours > OFFSET_HOURS_MAX || minutes > 59 || seconds > 59 {
        return Err(Fault::Displacement);
    }
    let east = (hours * 60 + minutes) * 60 + seconds;
    Ok(if negative { -east } else { east })
}

fn is_any(word: &str, choices: &[&str]) -> bool {
    choices.iter().any(|choice| choice.eq_ignore_ascii_case(word))
}

pub(super) fn month_number(word: &str) -> Option<i64> {
    let named = |name: &&str| is_any(word, &[name, &name[..3]]);
    let index = if is_any(word, &["sept"]) { 8 } else { MONTH_NAMES.iter().position(named)? };
    Some(index as i64 + 1)
}

fn is_weekday(word: &str) -> bool {
    is_any(word, &["tues", "weds", "thur", "thurs"])
        || WEEKDAY_NAMES.iter().any(|name| is_any(word, &[name, &name[..3]]))
}

/// Fills a field that must still be empty.
fn fill<T>(field: &mut Option<T>, value: T) -> Result<(), Fault> {
    match field.replace(value) {
        None => Ok(()),
        Some(_) => Err(Fault::Syntax),
    }
}

#[derive(Default)]
struct Fields {
    /// Whether a time is wanted, so that bare numbers are not dates.
    time_only: bool,
    order: DateOrder,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    /// Whether `day` counts from the start of the year.
    day_of_year: bool,
    short_year: bool,
    named_month: bool,
    /// Whether the year came from a count of days, and so may be 0 or less.
    exact_year: bool,
    before_christ: Option<bool>,
    clock: Option<Clock>,
    afternoon: Option<bool>,
    zone: Option<Stated>,
}

impl Fields {
    fn read(&mut self, text: &str, style: &TextStyle) -> Result<(), Fault> {
        self.order = style.date_order;
        let mut tokens = Tokens::new(text).peekable();
        while let Some(token) = tokens.next() {
            match token {
                Token::Word(word) if is_any(word, &["j", "jd", "julian"]) => {
                    let Some(Token::Number(day)) = tokens.next() else { return Err(Fault::Syntax) };
                    self.set_days(integer(day)? - EPOCH_JULIAN_DAY)?;
                }
                Token::Word(word) if is_any(word, &["t"]) => match tokens.peek() {
                    Some(Token::Number(_) | Token::Time(_) | Token::Joined(_))
                        if self.time_only || self.has_date() => {}
                    _ => return Err(Fault::Syntax),
                },
                Token::Word(word) => self.word(word, &style.time_zone, style.now)?,
                Token::Number(number) => self.number(number)?,
                Token::Time(time) => self.clock(time)?,
                Token::Joined(joined) => {
                    let date_may_come = !self.time_only || tokens.peek().is_some();
                    if date_may_come && self.day.is_none() && !(self.time_only && self.has_clock())
                    {
                        self.joined_date(joined)?;
                    } else {
                        self.joined_zone(joined)?;
                    }
                }
                Token::Offset(negative, digits) => {
                    fill(&mut self.zone, Stated::Offset(offset_seconds(negative, digits)?))?;
                }
                Token::Invalid => return Err(Fault::Syntax),
            }
        }
        Ok(())
    }

    fn has_date(&self) -> bool {
        self.year.is_some() && self.month.is_some() && self.day.is_some()
    }

    fn has_clock(&self) -> bool {
        self.clock.is_some()
    }

    fn set_days(&mut self, days: i64) -> Result<(), Fault> {
        let civil = Civil::from_days(days);
        self.exact_year = true;
        fill(&mut self.year, civil.year)?;
        fill(&mut self.month, civil.month)?;
        fill(&mut self.day, civil.day)
    }

    fn word(&mut self, word: &str, zone: &Zone, now: i64) -> Result<(), Fault> {
        let local_now = || zone.to_local(now).map(split_timestamp).map_err(Fault::Other);
        let relative = ["yesterday", "today", "tomorrow"];
        if let Some(offset) = abbreviation_offset(word) {
            fill(&mut self.zone, Stated::Offset(offset.into()))
        } else if let Some(month) = month_number(word) {
            if !self.named_month && self.day.is_none() {
                self.day = self.month.take();
            }
            self.named_month = true;
            fill(&mut self.month, month)
        } else if is_any(word, &["am", "pm"]) {
            fill(&mut self.afternoon, is_any(word, &["pm"]))
        } else if is_any(word, &["ad", "bc"]) {
            fill(&mut self.before_christ, is_any(word, &["bc"]))
        } else if is_any(word, &["now"]) {
            let (days, time) = local_now()?;
            self.set_days(days)?;
            fill(&mut self.clock, Clock::from_micros(time))?;
            fill(&mut self.zone, Stated::Offset(zone.offset_at(now).into()))
        } else if let Some(index) = relative.iter().position(|day| is_any(word, &[day])) {
            self.set_days(local_now()?.0 + index as i64 - 1)
        } else if is_any(word, &["allballs"]) {
            fill(&mut self.clock, Clock::default())?;
            fill(&mut self.zone, Stated::Offset(0))
        } else if is_weekday(word) || is_any(word, &["at", "on"]) {
            Ok(())
        } else {
            fill(&mut self.zone, Stated::Zone(Zone::from_database(word).ok_or(Fault::Syntax)?))
        }
    }

    fn number(&mut self, number: &str) -> Result<(), Fault> {
        if self.time_only || self.has_date() {
            self.compact_clock(number)
        } else if number.contains('.') {
            self.joined_date(number)
        } else if number.len() >= 6 && self.month.is_some() {
            self.compact_clock(number)
        } else if number.len() >= 6 {
            let (year, rest) = number.split_at(number.len() - 4);
            self.short_year = year.len() == 2;
            fill(&mut self.year, integer(year)?)?;
            fill(&mut self.month, integer(&rest[..2])?)?;
            fill(&mut self.day, integer(&rest[2..])?)
        } else {
            self.date_part(number)
        }
    }

    /// Gives a number to the next field of the date.
    fn date_part(&mut self, digits: &str) -> Result<(), Fault> {
        let value = integer(digits)?;
        let long = digits.len() >= 3;
        let is_year = long || self.order == DateOrder::YearFirst;
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if digits.len() == 3 && (1..=366).contains(&value) => {
                (self.month, self.day, self.day_of_year) = (Some(1), Some(value), true);
            }
            (None, None, None) if is_year => (self.year, self.short_year) = (Some(value), !long),
            (None, None, None) if self.order == DateOrder::DayFirst => self.day = Some(value),
            (None, Some(_), None) if is_year && self.named_month => {
                (self.year, self.short_year) = (Some(value), !long);
            }
            // What was taken for a short year was the day.
            (Some(day), Some(_), None) if long && self.short_year && self.named_month => {
                (self.year, self.day, self.short_year) = (Some(value), Some(day), false);
            }
            (_, None, _) => self.month = Some(value),
            (_, Some(_), None) => self.day = Some(value),
            (None, Some(_), Some(_)) => (self.year, self.short_year) = (Some(value), !long),
            (Some(_), Some(_), Some(_)) => return Err(Fault::Syntax),
        }
        Ok(())
    }

    fn joined_date(&mut self, text: &str) -> Result<(), Fault> {
        let parts = || text.split(['-', '/', '.']).filter(|part| !part.is_empty());
        let is_word = |part: &&str| part.starts_with(|first: char| first.is_ascii_alphabetic());
        for word in parts().filter(is_word) {
            fill(&mut self.month, month_number(word).ok_or(Fault::Syntax)?)?;
            self.named_month = true;
        }
        parts().filter(|part| !is_word(part)).try_for_each(|digits| self.date_part(digits))?;
        if self.has_date() { Ok(()) } else { Err(Fault::Syntax) }
    }

    /// A zone's name, or a compact time run into its offset, as in `040506-08`.
    fn joined_zone(&mut self, text: &str) -> Result<(), Fault> {
        if text.starts_with(|first: char| first.is_ascii_alphabetic()) {
            let zone = Zone::named(&text.to_ascii_lowercase()).map_err(Fault::Other)?;
            return fill(&mut self.zone, Stated::Zone(zone));
        }
        let (time, offset) = text.split_once('-').ok_or(Fault::Syntax)?;
        self.compact_clock(time)?;
        fill(&mut self.zone, Stated::Offset(offset_seconds(true, offset)?))
    }

    /// `HHMM` or `HHMMSS`, perhaps with a fraction.
    fn compact_clock(&mut self, number: &str) -> Result<(), Fault> {
        let (digits, fraction) = number.split_once('.').unwrap_or((number, ""));
        let value = match digits.len() {
            4 => integer(digits)? * 100,
            6 => integer(digits)?,
            _ => return Err(Fault::Syntax),
        };
        let micros = fraction_micros(fraction).ok_or(Fault::Syntax)?;
        let (hour, minute, second) = (value / 10_000, value / 100 % 100, value % 100);
        fill(&mut self.clock, Clock { hour, minute, second, micros })
    }

    /// `H:M` or `H:M:S`. With a fraction, two numbers are minutes and seconds.
    fn clock(&mut self, text: &str) -> Result<(), Fault> {
        let (whole, fraction) = text.split_once('.').map_or((text, None), |(a, b)| (a, Some(b)));
        let mut parts = whole.splitn(3, ':').map(|p| if p.is_empty() { Ok(0) } else { integer(p) });
        let mut next = || parts.next().transpose();
        let (hour, minute, second) = match (next()?, next()?, next()?) {
            (Some(hour), Some(minute), Some(second)) => (hour, minute, second),
            (Some(minute), Some(second), None) if fraction.is_some() => (0, minute, second),
            (Some(hour), Some(minute), None) => (hour, minute, 0),
            _ => return Err(Fault::Syntax),
        };
        let micros = fraction_micros(fraction.unwrap_or("")).ok_or(Fault::Syntax)?;
        fill(&mut self.clock, Clock { hour, minute, second, micros })
    }

    fn time(&self) -> Result<Option<i64>, Fault> {
        let Some(mut clock) = self.clock else { return Ok(None) };
        if let Some(afternoon) = self.afternoon {
            if clock.hour > 12 {
                return Err(Fault::Range);
            }
            clock.hour = clock.hour % 12 + if afternoon { 12 } else { 0 };
        }
        clock.time_of_day().map(Some).ok_or(Fault::Range)
    }

    fn days(&self) -> Result<i64, Fault> {
        let (month, day) = (self.month.unwrap_or(1), self.day.unwrap_or(1));
        if !(1..=12).contains(&month) || !(self.day_of_year || (1..=31).contains(&day)) {
            return Err(Fault::Order);
        }
        let year = match self.year.filter(|_| self.has_date()).ok_or(Fault::Syntax)? {
            year if self.exact_year => year,
            year @ 1.. if self.before_christ == Some(true) => 1 - year,
            year @ 0..70 if self.short_year && self.before_christ != Some(true) => year + 2000,
            year @ 70.. if self.short_year => year + 1900,
            year @ 1.. => year,
            _ => return Err(Fault::Range),
        };
        if self.day_of_year {
            return Ok(Civil::month_start(year, 1) + day - 1);
        }
        Civil { year, month, day }.to_days().ok_or(Fault::Range)
    }
}
