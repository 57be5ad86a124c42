//! `to_date` and `to_timestamp`: fields are collected by a template, then resolved to a day.
//!
//! Reading is lenient unless the template says `FX`: spaces are skipped, any separator stands for
//! any other, and fields missing at the end keep their first value.

use threescore_types::datetime::{
    Civil, Clock, EPOCH_JULIAN_DAY, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES, Zone,
    check_date, days_in_month, timestamp_at,
};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::roman;
use super::time_template::{Field, Pattern, Piece, TimeTemplate, is_separator};

pub(super) fn date(text: &str, template: &TimeTemplate) -> Result<i32> {
    let found = Found::read(text, template)?;
    found.time(text)?;
    check_date(found.days(text)?)
        .map_err(|_| sql_error!(DatetimeFieldOverflow, "date out of range: \"{text}\""))
}

pub(super) fn timestamp(text: &str, template: &TimeTemplate, zone: &Zone) -> Result<i64> {
    let found = Found::read(text, template)?;
    let (time, days) = (found.time(text)?, found.days(text)?);
    if found.zone_hour.is_none() && found.zone_minute.is_none() {
        return zone.to_instant(timestamp_at(days, time)?);
    }
    let (hours, minutes) = (found.zone_hour.unwrap_or(0), found.zone_minute.unwrap_or(0));
    if !(0..=15).contains(&hours) || !(0..60).contains(&minutes) {
        bail!(InvalidTimeZoneDisplacementValue, "time zone displacement out of range: \"{text}\"");
    }
    let offset = (hours * 60 + minutes) * 60 * MICROS_PER_SECOND;
    timestamp_at(days, if found.west { time + offset } else { time - offset })
}

fn out_of_range(text: &str) -> SqlError {
    sql_error!(DatetimeFieldOverflow, "date/time field value out of range: \"{text}\"")
}

fn invalid(field: &Field, value: &str) -> SqlError {
    sql_error!(InvalidDatetimeFormat, "invalid value \"{value}\" for \"{}\"", field.keyword)
}

struct Cursor<'a> {
    rest: &'a str,
    /// The last character skipped as a separator, which may have been an offset's sign.
    skipped: Option<char>,
}

impl Cursor<'_> {
    fn skip_one(&mut self) {
        let mut characters = self.rest.chars();
        characters.next();
        self.rest = characters.as_str();
    }

    fn skip_spaces(&mut self) -> usize {
        let before = self.rest.len();
        self.rest = self.rest.trim_ascii_start();
        before - self.rest.len()
    }

    /// A number, with its count of characters. When another follows at once, it has `width`.
    fn integer(&mut self, field: &Field, width: usize, delimited: bool) -> Result<(i64, usize)> {
        self.skip_spaces();
        let sign = usize::from(self.rest.starts_with(['+', '-']));
        let available = sign + self.rest[sign..].bytes().take_while(u8::is_ascii_digit).count();
        if !delimited && self.rest.len() < width {
            return Err(sql_error!(
                InvalidDatetimeFormat,
                "source string too short for \"{}\" formatting field",
                field.keyword
            )
            .hint("Put FM before a field that varies in width."));
        }
        if available == sign || (!delimited && available < width) {
            let shown: String = self.rest.chars().take(width).collect();
            return Err(invalid(field, &shown).detail(format!("Expected {width} digits.")));
        }
        let (digits, rest) = self.rest.split_at(if delimited { available } else { width });
        self.rest = rest;
        let Ok(value) = digits.parse::<i32>() else {
            let keyword = field.keyword;
            bail!(
                DatetimeFieldOverflow,
                "value for \"{keyword}\" in source string is out of range"
            );
        };
        Ok((value.into(), digits.len()))
    }

    /// The index of the longest of the words that comes next, in any case.
    fn word(&mut self, field: &Field, words: &[impl AsRef<str>]) -> Result<i64> {
        let comes_next = |word: &str| {
            self.rest.get(..word.len()).is_some_and(|head| head.eq_ignore_ascii_case(word))
        };
        let matches = words.iter().map(AsRef::as_ref).enumerate().filter(|(_, w)| comes_next(w));
        let Some((index, word)) = matches.max_by_key(|(_, word)| word.len()) else {
            return Err(invalid(field, self.rest.split_whitespace().next().unwrap_or("")));
        };
        self.rest = &self.rest[word.len()..];
        Ok(index as i64)
    }
}

#[derive(Default)]
struct Found {
    /// Whether the date is given by ISO weeks, once a field has shown it.
    iso: Option<bool>,
    year: Option<i64>,
    short_year: bool,
    century: Option<i64>,
    before_christ: Option<i64>,
    month: Option<i64>,
    week: Option<i64>,
    week_of_month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    /// Days after Monday.
    weekday: Option<i64>,
    julian: Option<i64>,
    hour: Option<i64>,
    twelve_hours: bool,
    afternoon: Option<i64>,
    minute: Option<i64>,
    second: Option<i64>,
    second_of_day: Option<i64>,
    micros: i64,
    zone_hour: Option<i64>,
    zone_minute: Option<i64>,
    west: bool,
}

impl Found {
    fn read(text: &str, template: &TimeTemplate) -> Result<Self> {
        let mut found = Self::default();
        let mut cursor = Cursor { rest: text, skipped: None };
        let mut exact = false;
        // Spaces skipped that no piece of the template has accounted for.
        let mut spare = 0;
        for (index, piece) in template.pieces.iter().enumerate() {
            if cursor.rest.is_empty() {
                break;
            }
            match piece {
                Piece::Exact => exact = true,
                Piece::Separator(_) | Piece::Literal(_) if exact => cursor.skip_one(),
                Piece::Separator(_) | Piece::Literal(_) if spare > 0 => {
                    spare -= 1;
                    if matches!(piece, Piece::Separator(_)) && cursor.rest.starts_with(is_separator)
                    {
                        cursor.skipped = cursor.rest.chars().next();
                        cursor.skip_one();
                    }
                }
                Piece::Separator(_) if !cursor.rest.starts_with(is_separator) => {}
                Piece::Separator(_) | Piece::Literal(_) => cursor.skip_one(),
                Piece::Field(field) => {
                    if !exact {
                        cursor.skip_spaces();
                    }
                    let next = template.pieces.get(index + 1);
                    found.read_field(&mut cursor, field, is_delimited(field, next))?;
                    cursor.skipped = None;
                    spare = if exact { 0 } else { cursor.skip_spaces() };
                }
            }
        }
        Ok(found)
    }

    fn read_field(&mut self, cursor: &mut Cursor, field: &Field, delimited: bool) -> Result<()> {
        self.note_convention(field.pattern)?;
        let value = self.read_value(cursor, field, delimited)?;
        let (slot, value) = match field.pattern {
            Pattern::Hour24 | Pattern::Hour12 => (&mut self.hour, value),
            Pattern::Minute => (&mut self.minute, value),
            Pattern::Second => (&mut self.second, value),
            Pattern::SecondOfDay => (&mut self.second_of_day, value),
            Pattern::Meridiem { .. } => (&mut self.afternoon, value),
            Pattern::Era { .. } => (&mut self.before_christ, value),
            Pattern::Year(_) | Pattern::IsoYear(_) | Pattern::YearWithComma => {
                (&mut self.year, value)
            }
            Pattern::Century => (&mut self.century, value),
            Pattern::Month => (&mut self.month, value),
            Pattern::MonthName { .. } | Pattern::RomanMonth => (&mut self.month, value + 1),
            Pattern::Week | Pattern::IsoWeek => (&mut self.week, value),
            Pattern::WeekOfMonth => (&mut self.week_of_month, value),
            Pattern::Day => (&mut self.day, value),
            Pattern::DayOfYear | Pattern::IsoDayOfYear => (&mut self.day_of_year, value),
            Pattern::DayName { .. } => (&mut self.weekday, (value + 6) % 7),
            Pattern::DayOfWeek => (&mut self.weekday, (value + 5) % 7),
            Pattern::IsoDayOfWeek => (&mut self.weekday, value - 1),
            Pattern::Julian => (&mut self.julian, value),
            Pattern::ZoneHour => (&mut self.zone_hour, value),
            Pattern::ZoneMinute => (&mut self.zone_minute, value),
            Pattern::Fraction(_) => {
                self.micros += value;
                return Ok(());
            }
            // A quarter says nothing that a month would not.
            Pattern::Quarter | Pattern::ZoneName | Pattern::ZoneOffset => return Ok(()),
        };
        if slot.replace(value).is_some_and(|earlier| earlier != value && earlier != 0) {
            let keyword = field.keyword;
            bail!(
                InvalidDatetimeFormat,
                "conflicting values for \"{keyword}\" field in formatting string"
            );
        }
        Ok(())
    }

    fn note_convention(&mut self, pattern: Pattern) -> Result<()> {
        use Pattern::*;
        let iso = match pattern {
            IsoYear(_) | IsoWeek | IsoDayOfYear | IsoDayOfWeek => true,
            Year(_)
            | YearWithComma
            | Month
            | MonthName { .. }
            | RomanMonth
            | Week
            | WeekOfMonth
            | Day
            | DayOfYear
            | DayOfWeek => false,
            _ => return Ok(()),
        };
        if self.iso.replace(iso) == Some(!iso) {
            return Err(sql_error!(
                InvalidDatetimeFormat,
                "invalid combination of date conventions"
            )
            .hint("Use either ISO week fields or calendar fields, not both."));
        }
        Ok(())
    }

    fn read_value(&mut self, cursor: &mut Cursor, field: &Field, delimited: bool) -> Result<i64> {
        let names = |names: &[&'static str], short| -> Vec<&str> {
            names.iter().map(|name| if short { &name[..3] } else { name }).collect()
        };
        self.twelve_hours |= matches!(field.pattern, Pattern::Hour12 | Pattern::Meridiem { .. });
        let value = match field.pattern {
            Pattern::Meridiem { dots: true } => cursor.word(field, &["a.m.", "p.m."])?,
            Pattern::Meridiem { dots: false } => cursor.word(field, &["am", "pm"])?,
            Pattern::Era { dots: true } => cursor.word(field, &["a.d.", "b.c."])?,
            Pattern::Era { dots: false } => cursor.word(field, &["ad", "bc"])?,
            Pattern::MonthName { short } => cursor.word(field, &names(&MONTH_NAMES, short))?,
            Pattern::DayName { short } => cursor.word(field, &names(&WEEKDAY_NAMES, short))?,
            Pattern::RomanMonth => cursor.word(field, &Vec::from_iter((1..=12).flat_map(roman)))?,
            Pattern::ZoneName | Pattern::ZoneOffset => bail!(
                FeatureNotSupported,
                "formatting field \"{}\" is only supported in to_char",
                field.keyword
            ),
            Pattern::ZoneHour => {
                self.west = cursor.rest.starts_with('-') || cursor.skipped == Some('-');
                cursor.rest = cursor.rest.trim_start_matches(['+', '-']);
                cursor.integer(field, 2, delimited)?.0
            }
            Pattern::YearWithComma => {
                let thousands = cursor.integer(field, 1, true)?.0;
                cursor.rest =
                    cursor.rest.strip_prefix(',').ok_or_else(|| invalid(field, cursor.rest))?;
                thousands * 1000 + cursor.integer(field, 3, false)?.0
            }
            pattern => {
                let width = pattern.width().unwrap_or(1);
                let (value, length) = cursor.integer(field, width, delimited)?;
                match pattern {
                    Pattern::Fraction(digits) => fraction_micros(value, length, digits),
                    Pattern::Year(digits @ ..4) | Pattern::IsoYear(digits @ ..4) if length < 4 => {
                        self.short_year = digits <= 2;
                        year_nearest_2020(value)
                    }
                    _ => value,
                }
            }
        };
        if field.ordinal.is_some() {
            cursor.skip_one();
            cursor.skip_one();
        }
        Ok(value)
    }

    fn time(&self, text: &str) -> Result<i64> {
        let mut clock = Clock::from_micros(self.second_of_day.unwrap_or(0) * MICROS_PER_SECOND);
        clock.hour = self.hour.unwrap_or(clock.hour);
        clock.minute = self.minute.unwrap_or(clock.minute);
        clock.second = self.second.unwrap_or(clock.second);
        clock.micros = self.micros;
        if self.twelve_hours {
            if !(1..=12).contains(&clock.hour) {
                let hour = clock.hour;
                let error = sql_error!(
                    InvalidDatetimeFormat,
                    "hour \"{hour}\" is invalid for the 12-hour clock"
                );
                return Err(error.hint("HH24 reads the hours from 0 to 23."));
            }
            clock.hour = clock.hour % 12 + 12 * self.afternoon.unwrap_or(0);
        }
        let valid = clock.hour < 24 && clock.second < 60;
        clock.time_of_day().filter(|_| valid).ok_or_else(|| out_of_range(text))
    }

    /// With 0 for 1 BC, which is also the year when none is given.
    fn year(&self) -> i64 {
        let sign = if self.before_christ == Some(1) { -1 } else { 1 };
        let written = sign
            * match (self.century.filter(|&century| century != 0), self.year) {
                (Some(century), None) => (century - 1) * 100 + 1,
                (Some(century), Some(year)) if self.short_year => {
                    (century - 1) * 100 + (year + 99) % 100 + 1
                }
                (_, year) => year.unwrap_or(0),
            };
        written + i64::from(written < 0)
    }

    fn days(&self, text: &str) -> Result<i64> {
        // A field of 0 counts as left out.
        let given = |field: Option<i64>| field.filter(|&value| value != 0);
        if let Some(julian) = given(self.julian) {
            return Ok(julian - EPOCH_JULIAN_DAY);
        }
        let year = self.year();
        let week_start = |week: Option<i64>| given(week).map(|week| (week - 1) * 7 + 1);
        let day_of_year = week_start(self.week).or(given(self.day_of_year));
        if self.iso == Some(true)
            && let Some(day) = day_of_year
        {
            let weekday = self.weekday.filter(|_| self.week.is_some()).unwrap_or(0);
            return Ok(Civil::iso_year_start(year) + day - 1 + weekday);
        }
        let month = given(self.month);
        let day = given(self.day).or(week_start(self.week_of_month));
        let mut civil = Civil { year, month: 1, day: 1 };
        if let Some(day_of_year) = day_of_year.filter(|_| month.is_none() || day.is_none()) {
            if self.year.is_none() {
                bail!(
                    InvalidDatetimeFormat,
                    "cannot calculate day of year without year information"
                );
            }
            if !(1..=337 + days_in_month(year, 2)).contains(&day_of_year) {
                return Err(out_of_range(text));
            }
            civil = Civil::from_days(Civil::month_start(year, 1) + day_of_year - 1);
        }
        let civil =
            Civil { year, month: month.unwrap_or(civil.month), day: day.unwrap_or(civil.day) };
        civil.to_days().ok_or_else(|| out_of_range(text))
    }
}

/// Whether a number may take as many digits as there are, because no other follows it directly.
fn is_delimited(field: &Field, next: Option<&Piece>) -> bool {
    let number_follows = match next {
        Some(Piece::Field(next)) => next.pattern.width().is_some(),
        Some(Piece::Literal(character)) => character.is_ascii_digit(),
        _ => false,
    };
    field.unpadded || field.ordinal.is_some() || !number_follows
}

/// A fraction of `length` digits, rounded to the `digits` that its pattern keeps.
fn fraction_micros(value: i64, length: usize, digits: u8) -> i64 {
    let micros = value * 10_i64.pow(6_u32.saturating_sub(length as u32));
    let step = 10_i64.pow(6 - u32::from(digits));
    (micros + step / 2) / step * step
}

fn year_nearest_2020(year: i64) -> i64 {
    match year {
        ..70 | 100..520 => year + 2000,
        70..100 => year + 1900,
        _ => year + 1000,
    }
}
