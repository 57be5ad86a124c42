//! The Gregorian calendar, extended in both directions.
//!
//! jiff stops at the year 9999 and PostgreSQL does not. The calendar repeats every 400 years,
//! weekdays included, so a distant date is moved by whole cycles into jiff's range and back.

use jiff::SignedDuration;
use jiff::civil::Date;

use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAY_NAMES: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const EPOCH: Date = Date::constant(1970, 1, 1);
const CYCLE_YEARS: i64 = 400;
pub(super) const CYCLE_DAYS: i64 = 146_097;

/// A day by its name. The year before 1 is 0, which people call 1 BC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Civil {
    #[inline]
    pub fn from_days(days: i64) -> Self {
        let offset = SignedDuration::from_hours(days.rem_euclid(CYCLE_DAYS) * 24);
        let date = EPOCH.saturating_add(offset);
        Self {
            year: i64::from(date.year()) + days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS,
            month: date.month().into(),
            day: date.day().into(),
        }
    }

    /// Days since 1970, if there is such a day.
    #[inline]
    pub fn to_days(self) -> Option<i64> {
        let year = self.year.rem_euclid(CYCLE_YEARS) as i16;
        let date = Date::new(year, self.month.try_into().ok()?, self.day.try_into().ok()?).ok()?;
        let cycles = self.year.div_euclid(CYCLE_YEARS).checked_mul(CYCLE_DAYS)?;
        cycles.checked_add(date.duration_since(EPOCH).as_hours() / 24)
    }

    /// The first day of a month, in days since 1970. Months past 12 run into the next years.
    #[inline]
    pub fn month_start(year: i64, month: i64) -> i64 {
        let (year, month) = (year + (month - 1).div_euclid(12), (month - 1).rem_euclid(12) + 1);
        Self { year, month, day: 1 }.to_days().unwrap_or(i64::MAX)
    }

    /// The same day so many months later, or the last day of a shorter month, in days since 1970.
    pub fn add_months(self, months: i64) -> i64 {
        let start = Self::month_start(self.year, self.month + months);
        if self.day <= 28 {
            return start + self.day - 1;
        }
        (start + self.day).min(Self::month_start(self.year, self.month + months + 1)) - 1
    }

    /// The year as written beside BC or AD.
    pub fn era_year(self) -> i64 {
        if self.year > 0 { self.year } else { 1 - self.year }
    }

    /// The ISO 8601 year and week of a day: those of its week's Thursday.
    pub fn iso_week(days: i64) -> (i64, i64) {
        let thursday = days - (weekday(days) + 6) % 7 + 3;
        let year = Self::from_days(thursday).year;
        (year, (thursday - Self::month_start(year, 1)) / 7 + 1)
    }

    /// The Monday that starts an ISO 8601 year, in days since 1970.
    pub fn iso_year_start(year: i64) -> i64 {
        let fourth = Self::month_start(year, 1) + 3;
        fourth - (weekday(fourth) + 6) % 7
    }
}

pub fn days_in_month(year: i64, month: i64) -> i64 {
    Civil::month_start(year, month + 1) - Civil::month_start(year, month)
}

/// Sunday is 0.
#[inline]
pub fn weekday(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}

/// Microseconds as a clock shows them. For a negative count every field is negative.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Clock {
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub micros: i64,
}

impl Clock {
    #[inline]
    pub fn from_micros(micros: i64) -> Self {
        Self {
            hour: micros / MICROS_PER_HOUR,
            minute: micros / MICROS_PER_MINUTE % 60,
            second: micros / MICROS_PER_SECOND % 60,
            micros: micros % MICROS_PER_SECOND,
        }
    }

    /// Microseconds since midnight, if this is a time of day. 24:00 and a 60th second are.
    pub fn time_of_day(self) -> Option<i64> {
        let valid = (0..=24).contains(&self.hour)
            && (0..60).contains(&self.minute)
            && (0..=60).contains(&self.second)
            && (0..=MICROS_PER_SECOND).contains(&self.micros);
        if !valid {
            return None;
        }
        let seconds = (self.hour * 60 + self.minute) * 60 + self.second;
        Some(seconds * MICROS_PER_SECOND + self.micros).filter(|&all| all <= 24 * MICROS_PER_HOUR)
    }
}
