//! Dates, times, timestamps and intervals: their ranges, calendars, zones and text forms.
//!
//! A date is days since 1970 and a timestamp is microseconds since then, with the extremes of the
//! integer standing for the infinities. A timestamp with time zone counts in UTC; a [`Zone`] turns
//! it into a local one and back.

mod calendar;
mod format;
mod interval;
mod parse;
mod parse_interval;
mod tokens;
mod zone;

pub use calendar::{Civil, Clock, MONTH_NAMES, WEEKDAY_NAMES, days_in_month, weekday};
pub use format::{
    format_date, format_interval, format_iso_interval, format_iso8601, format_offset, format_time,
    format_timestamp, format_timestamptz,
};
pub use interval::{IntervalField, IntervalQualifier};
pub use parse::{DateOrder, parse_date, parse_time, parse_timestamp, parse_timestamptz};
pub use parse_interval::{parse_interval, parse_qualified_interval};
pub use zone::Zone;

use crate::{Interval, Result, bail};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;
/// The length of a month wherever an interval needs one.
pub const DAYS_PER_MONTH: i64 = 30;

/// 2000-01-01, from which the binary protocol counts.
pub const POSTGRES_EPOCH_DAYS: i32 = 10_957;
pub const POSTGRES_EPOCH_MICROS: i64 = POSTGRES_EPOCH_DAYS as i64 * MICROS_PER_DAY;
/// The Julian day of 1970-01-01. Julian day 0, in 4714 BC, is the first date.
pub const EPOCH_JULIAN_DAY: i64 = 2_440_588;

/// 5874897-12-31.
const DATE_DAYS_MAX: i64 = 2_145_042_905;
/// 294246-12-31, which ends the last whole year that 64 bits of microseconds reach.
const TIMESTAMP_DAYS_MAX: i64 = 106_751_981;

/// The system clock, as a timestamp with time zone.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

#[inline]
pub fn is_finite_date(days: i32) -> bool {
    days != i32::MIN && days != i32::MAX
}

#[inline]
pub fn is_finite_timestamp(micros: i64) -> bool {
    micros != i64::MIN && micros != i64::MAX
}

/// Narrows a computed day to a finite date.
#[inline]
pub fn check_date(days: i64) -> Result<i32> {
    if !(-EPOCH_JULIAN_DAY..=DATE_DAYS_MAX).contains(&days) {
        bail!(DatetimeFieldOverflow, "date out of range");
    }
    Ok(days as i32)
}

/// Narrows computed microseconds to a finite timestamp.
#[inline]
pub fn check_timestamp(micros: i128) -> Result<i64> {
    const FIRST: i128 = (-EPOCH_JULIAN_DAY * MICROS_PER_DAY) as i128;
    const END: i128 = ((TIMESTAMP_DAYS_MAX + 1) * MICROS_PER_DAY) as i128;
    if !(FIRST..END).contains(&micros) {
        bail!(DatetimeFieldOverflow, "timestamp out of range");
    }
    Ok(micros as i64)
}

/// The timestamp so many microseconds after the start of a day.
#[inline]
pub fn timestamp_at(days: i64, micros: i64) -> Result<i64> {
    check_timestamp(i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(micros))
}

/// A finite timestamp's day, and its microseconds into that day.
#[inline]
pub fn split_timestamp(micros: i64) -> (i64, i64) {
    (micros.div_euclid(MICROS_PER_DAY), micros.rem_euclid(MICROS_PER_DAY))
}

#[inline]
pub fn date_to_timestamp(days: i32) -> Result<i64> {
    match days {
        i32::MIN => Ok(i64::MIN),
        i32::MAX => Ok(i64::MAX),
        _ if i64::from(days) > TIMESTAMP_DAYS_MAX => {
            bail!(DatetimeFieldOverflow, "date out of range for timestamp")
        }
        _ => Ok(i64::from(days) * MICROS_PER_DAY),
    }
}

#[inline]
pub fn timestamp_to_date(micros: i64) -> i32 {
    match micros {
        i64::MIN => i32::MIN,
        i64::MAX => i32::MAX,
        _ => micros.div_euclid(MICROS_PER_DAY) as i32,
    }
}

/// The time of day, which the infinities do not have.
#[inline]
pub fn timestamp_to_time(micros: i64) -> Option<i64> {
    is_finite_timestamp(micros).then(|| micros.rem_euclid(MICROS_PER_DAY))
}

pub fn interval_to_time(interval: Interval) -> i64 {
    interval.micros.rem_euclid(MICROS_PER_DAY)
}

/// Rounds a time or timestamp to so many digits of a second.
#[inline]
pub fn round_micros(micros: i64, precision: Option<u8>) -> i64 {
    match precision {
        Some(digits @ 0..6) if is_finite_timestamp(micros) => {
            // PostgreSQL rounds a timestamp's half away from its own epoch, and a time's upwards.
            let is_time = (0..=MICROS_PER_DAY).contains(&micros);
            let origin = if is_time { 0 } else { POSTGRES_EPOCH_MICROS };
            round_half_away(micros - origin, digits) + origin
        }
        _ => micros,
    }
}

fn round_half_away(micros: i64, digits: u8) -> i64 {
    let step = 10_i64.pow(6 - u32::from(digits.min(6)));
    micros.saturating_add(micros.signum() * (step / 2)) / step * step
}
