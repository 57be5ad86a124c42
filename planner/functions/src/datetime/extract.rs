//! `extract` and `date_part`.
//!
//! Every field is computed as an integer with a known number of decimal places. When the field is
//! a constant, as it nearly always is, `extract` returns a numeric of just that scale, which for
//! a year or month is as narrow and quick as a bigint.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, i256};
use threescore_types::datetime::{
    Civil, Clock, EPOCH_JULIAN_DAY, MICROS_PER_DAY, MICROS_PER_MINUTE, MICROS_PER_SECOND,
    date_to_timestamp, is_finite_date, is_finite_timestamp, split_timestamp, weekday,
};
use threescore_types::{Decimal, Interval, Result, SqlError, SqlType, Value};

use super::Remembered;
use super::unit::{Unit, unrecognized, unsupported};
use crate::registry::Registry;
use crate::{Argument, Call, Output, ScalarFunction};

/// The places in a Julian day with a time.
const JULIAN_SCALE: u8 = 20;

pub(super) fn register(registry: &mut Registry) {
    for ty in ["date", "time", "timestamp", "timestamptz", "interval"] {
        let entry = registry.scalar(&format!("extract(text, {ty}) -> numeric"), extract);
        entry.refine(narrow);
        if ty == "timestamptz" {
            entry.stable();
        }
        let entry = registry.scalar(&format!("date_part(text, {ty}) -> float8"), date_part);
        if ty == "timestamptz" {
            entry.stable();
        }
    }
}

fn narrow(function: &mut ScalarFunction, arguments: &[Argument]) -> Result<()> {
    let Some(Value::Text(name)) = &arguments[0].constant else { return Ok(()) };
    let Some(unit) = Unit::parse(name) else { return Ok(()) };
    let ty = &function.arguments[1];
    let scale = scale(unit, ty);
    let whole_digits = if unit == Unit::Epoch { 17 } else { 10 };
    function.returns = SqlType::numeric(whole_digits + scale, scale);
    Ok(())
}

fn scale(unit: Unit, ty: &SqlType) -> u8 {
    match unit {
        _ if *ty == SqlType::Date => 0,
        Unit::Millisecond => 3,
        Unit::Second | Unit::Epoch => 6,
        Unit::Julian => JULIAN_SCALE,
        _ => 0,
    }
}

/// A field of one value.
enum Field {
    /// With the places that [`scale`] gives.
    Digits(i128),
    /// A field that grows with time, of an infinite value.
    Infinite { negative: bool },
    /// A field that cycles, of an infinite value.
    Undefined,
}

fn extract(call: &Call) -> Result<ArrayRef> {
    let finite = |field| match field {
        Field::Digits(digits) => Ok(Some(digits)),
        Field::Undefined => Ok(None),
        Field::Infinite { .. } => Err(SqlError::unsupported("an infinite numeric")
            .hint("Use date_part, which returns double precision.")),
    };
    match call.returns.arrow() {
        DataType::Decimal64(..) => {
            fields(call, false, |field, _| Ok(finite(field)?.map(|digits| digits as i64)))
        }
        DataType::Decimal128(..) => fields(call, false, |field, _| finite(field)),
        _ => fields(call, false, |field, scale| {
            let factor = 10_i128.pow((Decimal::UNCONSTRAINED_SCALE - scale).into());
            Ok(finite(field)?.map(|digits| i256::from_i128(digits) * i256::from_i128(factor)))
        }),
    }
}

fn date_part(call: &Call) -> Result<ArrayRef> {
    fields(call, true, |field, scale| {
        Ok(match field {
            Field::Digits(digits) => Some(digits as f64 / 10_f64.powi(scale.into())),
            Field::Infinite { negative: true } => Some(f64::NEG_INFINITY),
            Field::Infinite { negative: false } => Some(f64::INFINITY),
            Field::Undefined => None,
        })
    })
}

/// Converts each row's field, given its scale. With `dates_have_time` a date is its midnight.
fn fields<R: Output>(
    call: &Call,
    dates_have_time: bool,
    convert: impl Fn(Field, u8) -> Result<R>,
) -> Result<ArrayRef> {
    let widened = dates_have_time && call.types[1] == SqlType::Date;
    let ty = if widened { &SqlType::Timestamp(None) } else { &call.types[1] };
    let mut units = Remembered::new(|name| Ok(Unit::parse(name)));
    let mut finish = |name, compute: &dyn Fn(Unit) -> Result<Option<Field>>| {
        let unit = units.get(name)?.ok_or_else(|| unrecognized(name, ty))?;
        convert(compute(unit)?.ok_or_else(|| unsupported(name, ty))?, scale(unit, ty))
    };
    let zone = &call.context.style.time_zone;
    match ty {
        _ if widened => call.map2(|name, date| {
            finish(name, &|unit| Ok(of_timestamp(unit, date_to_timestamp(date)?, None)))
        }),
        SqlType::Date => call.map2(|name, date| finish(name, &|unit| Ok(of_date(unit, date)))),
        SqlType::Time(_) => call.map2(|name, time: i64| {
            finish(name, &|unit| match unit {
                Unit::Epoch => Ok(Some(Field::Digits(time.into()))),
                _ => Ok(of_clock(unit, time).map(whole)),
            })
        }),
        SqlType::Interval => {
            call.map2(|name, interval| finish(name, &|unit| Ok(of_interval(unit, interval))))
        }
        SqlType::TimestampTz(_) => call.map2(|name, at| {
            finish(name, &|unit| Ok(of_timestamp(unit, at, Some(zone.offset_at(at).into()))))
        }),
        _ => call.map2(|name, at| finish(name, &|unit| Ok(of_timestamp(unit, at, None)))),
    }
}

fn whole(value: i64) -> Field {
    Field::Digits(value.into())
}

fn of_infinity(unit: Unit, negative: bool) -> Field {
    use Unit::{Century, Decade, Epoch, IsoYear, Julian, Millennium, Year};
    match unit {
        Year | Decade | Century | Millennium | IsoYear | Julian | Epoch => {
            Field::Infinite { negative }
        }
        _ => Field::Undefined,
    }
}

#[inline]
fn of_date(unit: Unit, date: i32) -> Option<Field> {
    let value = match unit {
        Unit::Epoch => i64::from(date) * 86_400,
        Unit::Julian => i64::from(date) + EPOCH_JULIAN_DAY,
        _ => of_calendar(unit, date.into())?,
    };
    Some(if is_finite_date(date) { whole(value) } else { of_infinity(unit, date < 0) })
}

/// `offset` is the zone's seconds east of UTC, if `timestamp` is an instant.
#[inline]
fn of_timestamp(unit: Unit, timestamp: i64, offset: Option<i64>) -> Option<Field> {
    if !is_finite_timestamp(timestamp) {
        return Some(of_infinity(unit, timestamp < 0));
    }
    let local = timestamp.saturating_add(offset.unwrap_or(0) * MICROS_PER_SECOND);
    let (days, time) = split_timestamp(local);
    Some(match unit {
        Unit::Epoch => whole(timestamp),
        Unit::Zone => whole(offset?),
        Unit::ZoneHour => whole(offset? / 3600),
        Unit::ZoneMinute => whole(offset? / 60 % 60),
        Unit::Julian => {
            let (one, day) = (10_i128.pow(JULIAN_SCALE.into()), i128::from(MICROS_PER_DAY));
            let fraction = (i128::from(time) * one + day / 2) / day;
            Field::Digits(i128::from(days + EPOCH_JULIAN_DAY) * one + fraction)
        }
        _ => whole(of_clock(unit, time).or_else(|| of_calendar(unit, days))?),
    })
}

#[inline]
fn of_clock(unit: Unit, micros: i64) -> Option<i64> {
    match unit {
        // The three differ only in their scale.
        Unit::Microsecond | Unit::Millisecond | Unit::Second => Some(micros % MICROS_PER_MINUTE),
        Unit::Minute => Some(Clock::from_micros(micros).minute),
        Unit::Hour => Some(Clock::from_micros(micros).hour),
        _ => None,
    }
}

#[inline]
fn of_calendar(unit: Unit, days: i64) -> Option<i64> {
    let civil = Civil::from_days(days);
    // Counting skips 0: the year, or century, before 1 is -1.
    let ordinal = |year: i64, length: i64| match (year - 1).div_euclid(length) {
        before @ 0.. => before + 1,
        negative => negative,
    };
    Some(match unit {
        Unit::Year => ordinal(civil.year, 1),
        Unit::Month => civil.month,
        Unit::Day => civil.day,
        Unit::Quarter => (civil.month + 2) / 3,
        Unit::Week => Civil::iso_week(days).1,
        Unit::IsoYear => ordinal(Civil::iso_week(days).0, 1),
        Unit::Decade => civil.year.div_euclid(10),
        Unit::Century => ordinal(civil.year, 100),
        Unit::Millennium => ordinal(civil.year, 1000),
        Unit::DayOfWeek => weekday(days),
        Unit::IsoDayOfWeek => (weekday(days) + 6) % 7 + 1,
        Unit::DayOfYear => days - Civil::month_start(civil.year, 1) + 1,
        _ => return None,
    })
}

fn of_interval(unit: Unit, interval: Interval) -> Option<Field> {
    let (years, months) = (i64::from(interval.months / 12), i64::from(interval.months % 12));
    Some(whole(match unit {
        Unit::Day => interval.days.into(),
        Unit::Month => months,
        Unit::Quarter => months / 3 + 1,
        Unit::Year => years,
        Unit::Decade => years / 10,
        Unit::Century => years / 100,
        Unit::Millennium => years / 1000,
        Unit::Epoch => {
            // A whole year counts as 365.25 days, not as twelve months of 30.
            let extra = i128::from(years) * i128::from(21 * MICROS_PER_DAY / 4);
            return Some(Field::Digits(interval.span() + extra));
        }
        _ => of_clock(unit, interval.micros)?,
    }))
}
