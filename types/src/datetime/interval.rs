//! Arithmetic on intervals, whose months, days and microseconds are kept apart.

use super::{
    DAYS_PER_MONTH, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND,
    round_half_away,
};
use crate::{Interval, Result, SqlError, bail, sql_error};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

/// The `DAY TO SECOND(3)` of `INTERVAL '...' DAY TO SECOND(3)`. One field is both ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct IntervalQualifier {
    pub leading: IntervalField,
    pub trailing: IntervalField,
    pub precision: Option<u8>,
}

impl IntervalQualifier {
    /// What plain `interval` means.
    pub const ALL: Self =
        Self { leading: IntervalField::Year, trailing: IntervalField::Second, precision: None };

    /// Drops what is finer than the trailing field.
    pub fn truncate(self, interval: Interval) -> Interval {
        let Interval { months, days, micros } = interval;
        let (months, days, micros) = match self.trailing {
            IntervalField::Year => (months / 12 * 12, 0, 0),
            IntervalField::Month => (months, 0, 0),
            IntervalField::Day => (months, days, 0),
            IntervalField::Hour => (months, days, micros - micros % MICROS_PER_HOUR),
            IntervalField::Minute => (months, days, micros - micros % MICROS_PER_MINUTE),
            IntervalField::Second => {
                (months, days, round_half_away(micros, self.precision.unwrap_or(6)))
            }
        };
        Interval { months, days, micros }
    }
}

impl Interval {
    pub fn from_micros(micros: i64) -> Self {
        Self { months: 0, days: 0, micros }
    }

    /// Narrows computed parts.
    pub fn from_parts(months: i128, days: i128, micros: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Self { months, days, micros }),
            _ => Err(out_of_range()),
        }
    }

    /// The parts, wide enough to compute with.
    pub fn parts(self) -> (i128, i128, i128) {
        (self.months.into(), self.days.into(), self.micros.into())
    }

    /// The length in microseconds, with 30-day months and 24-hour days. Intervals compare by it.
    #[inline]
    pub fn span(self) -> i128 {
        let days = i64::from(self.months) * DAYS_PER_MONTH + i64::from(self.days);
        i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(self.micros)
    }

    pub fn checked_add(self, other: Self) -> Result<Self> {
        let (left, right) = (self.parts(), other.parts());
        Self::from_parts(left.0 + right.0, left.1 + right.1, left.2 + right.2)
    }

    pub fn checked_sub(self, other: Self) -> Result<Self> {
        let (left, right) = (self.parts(), other.parts());
        Self::from_parts(left.0 - right.0, left.1 - right.1, left.2 - right.2)
    }

    pub fn checked_neg(self) -> Result<Self> {
        Self::default().checked_sub(self)
    }

    pub fn multiply(self, factor: f64) -> Result<Self> {
        self.scale(|part| part * factor)
    }

    pub fn divide(self, divisor: f64) -> Result<Self> {
        if divisor == 0.0 {
            bail!(DivisionByZero, "division by zero");
        }
        self.scale(|part| part / divisor)
    }

    /// Scales each part. A fraction of a month falls into days, and of a day into the time.
    fn scale(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        const SECONDS_PER_DAY: f64 = 86_400.0;
        let to_six_places = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let spilled_days = to_six_places(months.fract() * DAYS_PER_MONTH as f64);
        let seconds = to_six_places((days.fract() + spilled_days.fract()) * SECONDS_PER_DAY);
        let whole_days = (seconds / SECONDS_PER_DAY).trunc();
        let seconds = seconds - whole_days * SECONDS_PER_DAY;
        let micros = scale(self.micros as f64) + seconds * MICROS_PER_SECOND as f64;
        if !micros.is_finite() {
            return Err(out_of_range());
        }
        let days = days.trunc() + spilled_days.trunc() + whole_days;
        Self::from_parts(months as i128, days as i128, micros.round_ties_even() as i128)
    }
}

fn out_of_range() -> SqlError {
    sql_error!(DatetimeFieldOverflow, "interval out of range")
}
