//! Reads intervals: `1 year 2 mons 03:04:05`, the SQL standard's `1-2 3 4:05`, and ISO 8601's
//! `P1Y2M3DT4H`.
//!
//! Fields are read from the right, since a number's unit follows it, and a number without one
//! takes its unit from what follows: days before a time, or else the qualifier's last field.

use super::tokens::fraction_micros;
use super::{
    DAYS_PER_MONTH, IntervalField, IntervalQualifier, MICROS_PER_DAY, MICROS_PER_HOUR,
    MICROS_PER_MINUTE, MICROS_PER_SECOND,
};
use crate::{Interval, Result, sql_error};

pub fn parse_interval(text: &str) -> Result<Interval> {
    parse_qualified_interval(text, IntervalQualifier::ALL)
}

/// Reads the literal of `INTERVAL '90' DAY`.
pub fn parse_qualified_interval(text: &str, qualifier: IntervalQualifier) -> Result<Interval> {
    let sum = match text.strip_prefix('P') {
        Some(rest) => read_iso8601(rest),
        None => read_fields(text, qualifier),
    };
    let narrow = |sum: Sum| Interval::from_parts(sum.months, sum.days, sum.micros);
    match sum.and_then(|sum| narrow(sum).map_err(|_| Fault::Range)) {
        Ok(interval) => Ok(qualifier.truncate(interval)),
        Err(Fault::Syntax) => Err(sql_error!(
            InvalidDatetimeFormat,
            "invalid input syntax for type interval: \"{text}\""
        )),
        Err(Fault::Range) => {
            Err(sql_error!(IntervalFieldOverflow, "interval field value out of range: \"{text}\""))
        }
    }
}

enum Fault {
    Syntax,
    Range,
}

/// A unit, as a count of the part in which it is kept.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

const YEAR: Unit = Unit::Months(12);
const MONTH: Unit = Unit::Months(1);
const WEEK: Unit = Unit::Days(7);
const DAY: Unit = Unit::Days(1);
const HOUR: Unit = Unit::Micros(MICROS_PER_HOUR);
const MINUTE: Unit = Unit::Micros(MICROS_PER_MINUTE);
const SECOND: Unit = Unit::Micros(MICROS_PER_SECOND);

const UNITS: [(Unit, &[&str]); 12] = [
    (DAY, &["d", "day", "days"]),
    (MONTH, &["mon", "mons", "month", "months"]),
    (YEAR, &["y", "yr", "yrs", "year", "years"]),
    (HOUR, &["h", "hr", "hrs", "hour", "hours"]),
    (MINUTE, &["m", "min", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (WEEK, &["w", "week", "weeks"]),
    (Unit::Micros(1000), &["ms", "msec", "msecs", "msecond", "millisecond", "milliseconds"]),
    (Unit::Micros(1), &["us", "usec", "usecs", "usecond", "microsecond", "microseconds"]),
    (Unit::Months(120), &["dec", "decs", "decade", "decades"]),
    (Unit::Months(1200), &["c", "cent", "century", "centuries"]),
    (Unit::Months(12_000), &["mil", "mils", "millennium", "millennia"]),
];

#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
    /// One bit for each of `UNITS` that has been given.
    given: u16,
}

impl Sum {
    fn claim(&mut self, unit: Unit) -> Result<(), Fault> {
        let bit = 1 << UNITS.iter().position(|(known, _)| *known == unit).ok_or(Fault::Syntax)?;
        if self.given & bit != 0 {
            return Err(Fault::Syntax);
        }
        self.given |= bit;
        Ok(())
    }

    /// Adds a signed decimal number of a unit. Its fraction falls into the smaller parts.
    fn add(&mut self, number: &str, unit: Unit) -> Result<(), Fault> {
        let (sign, digits) = split_sign(number);
        let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
        let whole = if whole.is_empty() && fraction.len() > 1 { 0 } else { sign * integer(whole)? };
        let fraction = match fraction {
            "" | "." => 0.0,
            _ => sign as f64 * fraction.parse::<f64>().map_err(|_| Fault::Syntax)?,
        };
        match unit {
            MONTH => {
                self.months += whole;
                self.add_days(fraction * DAYS_PER_MONTH as f64);
            }
            Unit::Months(size) => {
                let spilled = (fraction * size as f64).round_ties_even();
                self.months += whole * i128::from(size) + spilled as i128;
            }
            Unit::Days(size) => {
                self.days += whole * i128::from(size);
                self.add_days(fraction * size as f64);
            }
            Unit::Micros(size) => {
                let spilled = (fraction * size as f64).round_ties_even();
                self.micros += whole * i128::from(size) + spilled as i128;
            }
        }
        Ok(())
    }

    fn add_days(&mut self, days: f64) {
        self.days += days as i128;
        self.micros += (days.fract() * MICROS_PER_DAY as f64).round_ties_even() as i128;
    }

    /// `H:M` or `H:M:S`; two numbers are minutes and seconds with a fraction or when asked.
    fn add_clock(&mut self, text: &str, minutes_first: bool) -> Result<(), Fault> {
        let (sign, text) = split_sign(text);
        let (whole, fraction) = text.split_once('.').map_or((text, None), |(a, b)| (a, Some(b)));
        let mut parts = whole.splitn(3, ':').map(integer);
        let mut next = || parts.next().transpose();
        let (hours, minutes, seconds) = match (next()?, next()?, next()?) {
            (Some(hours), Some(minutes), Some(seconds)) => (hours, minutes, seconds),
            (Some(minutes), Some(seconds), None) if minutes_first || fraction.is_some() => {
                (0, minutes, seconds)
            }
            (Some(hours), Some(minutes), None) => (hours, minutes, 0),
            _ => return Err(Fault::Syntax),
        };
        if minutes > 59 || seconds > 60 {
            return Err(Fault::Range);
        }
        let fraction = fraction_micros(fraction.unwrap_or("")).ok_or(Fault::Syntax)?;
        let seconds = (hours * 60 + minutes) * 60 + seconds;
        self.micros += sign * (seconds * i128::from(MICROS_PER_SECOND) + i128::from(fraction));
        [HOUR, MINUTE, SECOND].into_iter().try_for_each(|unit| self.claim(unit))
    }

    /// The standard's `years-months`.
    fn add_year_month(&mut self, sign: i128, years: &str, months: &str) -> Result<(), Fault> {
        let (years, months) = (integer(years)?, integer(months)?);
        if months > 11 {
            return Err(Fault::Range);
        }
        self.months += sign * (years * 12 + months);
        self.claim(MONTH)
    }
}

fn split_sign(text: &str) -> (i128, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest.trim_ascii_start()),
        None => (1, text.strip_prefix('+').unwrap_or(text).trim_ascii_start()),
    }
}

fn integer(digits: &str) -> Result<i128, Fault> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse::<u64>().map(i128::from).map_err(|_| Fault::Range)
}

/// Words, and numbers with their signs and inner punctuation.
fn split_fields(text: &str) -> Result<Vec<&str>, Fault> {
    let mut fields = Vec::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '@' || c == ',');
        let after = match rest.bytes().next() {
            None => return Ok(fields),
            Some(b'a'..=b'z' | b'A'..=b'Z') => {
                rest.trim_start_matches(|c: char| c.is_ascii_alphabetic())
            }
            Some(b'0'..=b'9' | b'.' | b'+' | b'-') => split_sign(rest)
                .1
                .trim_start_matches(|c: char| c.is_ascii_digit() || ".:-".contains(c)),
            Some(_) => return Err(Fault::Syntax),
        };
        fields.push(&rest[..rest.len() - after.len()]);
        rest = after;
    }
}

fn read_fields(text: &str, qualifier: IntervalQualifier) -> Result<Sum, Fault> {
    let mut unit = match qualifier.trailing {
        IntervalField::Year => YEAR,
        IntervalField::Month => MONTH,
        IntervalField::Day => DAY,
        IntervalField::Hour => HOUR,
        IntervalField::Minute => MINUTE,
        IntervalField::Second => SECOND,
    };
    let minutes_first = qualifier.leading == IntervalField::Minute && unit == SECOND;
    let mut sum = Sum::default();
    let mut ago = false;
    for field in split_fields(text)?.into_iter().rev() {
        let (sign, unsigned) = split_sign(field);
        if field.eq_ignore_ascii_case("ago") {
            ago = true;
        } else if field.starts_with(|first: char| first.is_ascii_alphabetic()) {
            let named = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(field));
            unit = UNITS.iter().find(|(_, names)| named(names)).ok_or(Fault::Syntax)?.0;
        } else if field.contains(':') {
            sum.add_clock(field, minutes_first)?;
            unit = DAY;
        } else if let Some((years, months)) = unsigned.split_once('-') {
            sum.add_year_month(sign, years, months)?;
            unit = MONTH;
        } else {
            sum.claim(unit)?;
            sum.add(field, unit)?;
            unit = if unit == HOUR { DAY } else { unit };
        }
    }
    if sum.given == 0 {
        return Err(Fault::Syntax);
    }
    if ago {
        (sum.months, sum.days, sum.micros) = (-sum.months, -sum.days, -sum.micros);
    }
    Ok(sum)
}

/// What follows the `P`: `1Y2M3DT4H5M6S`, or `0001-02-03T04:05:06`.
fn read_iso8601(text: &str) -> Result<Sum, Fault> {
    if text.is_empty() {
        return Err(Fault::Syntax);
    }
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let mut sum = Sum::default();
    read_iso8601_half(&mut sum, date, '-', &[('Y', YEAR), ('M', MONTH), ('D', DAY), ('W', WEEK)])?;
    read_iso8601_half(&mut sum, time, ':', &[('H', HOUR), ('M', MINUTE), ('S', SECOND)])?;
    Ok(sum)
}

fn read_iso8601_half(
    sum: &mut Sum,
    text: &str,
    separator: char,
    units: &[(char, Unit)],
) -> Result<(), Fault> {
    let is_letter = |character: char| character.is_ascii_alphabetic();
    if text.ends_with(is_letter) || text.is_empty() {
        return text.split_inclusive(is_letter).try_for_each(|field| {
            let (letter, unit) =
                units.iter().find(|(letter, _)| field.ends_with(*letter)).ok_or(Fault::Syntax)?;
            sum.add(field.trim_end_matches(*letter), *unit)
        });
    }
    let compact_length = if separator == '-' { 8 } else { 6 };
    let fields = if text.len() == compact_length && text.bytes().all(|b| b.is_ascii_digit()) {
        let (first, rest) = text.split_at(compact_length - 4);
        vec![first, &rest[..2], &rest[2..]]
    } else {
        text.splitn(3, separator).collect()
    };
    fields.into_iter().zip(units).try_for_each(|(field, (_, unit))| sum.add(field, *unit))
}
