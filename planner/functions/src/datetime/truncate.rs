//! `date_trunc` and `date_bin`: the start of the period that a value falls in.

use arrow::array::ArrayRef;
use threescore_types::datetime::{
    Civil, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, Zone, check_timestamp,
    is_finite_timestamp, split_timestamp, timestamp_at, weekday,
};
use threescore_types::{Interval, Result, SqlType, bail};

use super::Remembered;
use super::unit::{Unit, unrecognized, unsupported};
use crate::Call;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("date_trunc(text, timestamp) -> timestamp", |call| {
        truncate_timestamps(call, &Zone::default())
    });
    registry
        .scalar("date_trunc(text, timestamptz, text?) -> timestamptz", |call| {
            truncate_timestamps(call, &call.context.style.time_zone)
        })
        .stable();
    registry.scalar("date_trunc(text, interval) -> interval", |call| {
        let mut units = Remembered::new(|name| Ok(Unit::parse(name)));
        call.map2(|name, interval| {
            let unit = period(name, *units.get(name)?, &SqlType::Interval)?;
            truncate_interval(unit, interval).ok_or_else(|| unsupported(name, &SqlType::Interval))
        })
    });
    for ty in ["timestamp", "timestamptz"] {
        registry.scalar(&format!("date_bin(interval, {ty}, {ty}) -> {ty}"), |call| call.map3(bin));
    }
}

/// The unit, if it is a length of time.
#[inline]
fn period(name: &str, unit: Option<Unit>, ty: &SqlType) -> Result<Unit> {
    match unit {
        Some(unit) if unit <= Unit::Millennium => Ok(unit),
        Some(Unit::Zone | Unit::ZoneHour | Unit::ZoneMinute) => Err(unsupported(name, ty)),
        _ => Err(unrecognized(name, ty)),
    }
}

/// The length of a unit shorter than a day.
fn fixed_micros(unit: Unit) -> Option<i64> {
    match unit {
        Unit::Microsecond => Some(1),
        Unit::Millisecond => Some(1000),
        Unit::Second => Some(MICROS_PER_SECOND),
        Unit::Minute => Some(MICROS_PER_MINUTE),
        Unit::Hour => Some(MICROS_PER_HOUR),
        _ => None,
    }
}

fn truncate_timestamps(call: &Call, default_zone: &Zone) -> Result<ArrayRef> {
    let (names, values, zone_names) = (call.reader(0), call.reader(1), call.optional(2));
    let mut units = Remembered::new(|name| Ok(Unit::parse(name)));
    let mut zones = Remembered::new(Zone::named);
    call.map_rows(|row| {
        let (name, at): (&str, i64) = (names.get(row), values.get(row));
        let zone = match &zone_names {
            Some(names) => zones.get(names.get(row))?,
            None => default_zone,
        };
        if !is_finite_timestamp(at) {
            return Ok(at);
        }
        let unit = period(name, *units.get(name)?, &call.types[1])?;
        let (days, time) = split_timestamp(zone.to_local(at)?);
        match fixed_micros(unit) {
            // Within a day the offset stays, so that a repeated hour remains two hours.
            Some(length) => Ok(at - time % length),
            None => zone.to_instant(timestamp_at(first_day(unit, days), 0)?),
        }
    })
}

#[inline]
fn first_day(unit: Unit, days: i64) -> i64 {
    match unit {
        Unit::Day => return days,
        Unit::Week => return days - (weekday(days) + 6) % 7,
        _ => {}
    }
    let Civil { year, month, day } = Civil::from_days(days);
    match unit {
        Unit::Month => days - day + 1,
        Unit::Quarter => Civil::month_start(year, month - (month - 1) % 3),
        Unit::Decade => Civil::month_start(year - year.rem_euclid(10), 1),
        Unit::Century => Civil::month_start(year - (year - 1).rem_euclid(100), 1),
        Unit::Millennium => Civil::month_start(year - (year - 1).rem_euclid(1000), 1),
        _ => Civil::month_start(year, 1),
    }
}

fn truncate_interval(unit: Unit, interval: Interval) -> Option<Interval> {
    if let Some(length) = fixed_micros(unit) {
        return Some(Interval { micros: interval.micros - interval.micros % length, ..interval });
    }
    let months = match unit {
        Unit::Day => return Some(Interval { micros: 0, ..interval }),
        Unit::Month => 1,
        Unit::Quarter => 3,
        Unit::Year => 12,
        Unit::Decade => 120,
        Unit::Century => 1200,
        Unit::Millennium => 12_000,
        _ => return None,
    };
    Some(Interval { months: interval.months - interval.months % months, days: 0, micros: 0 })
}

fn bin(stride: Interval, timestamp: i64, origin: i64) -> Result<i64> {
    if !is_finite_timestamp(timestamp) {
        return Ok(timestamp);
    }
    if !is_finite_timestamp(origin) {
        bail!(DatetimeFieldOverflow, "origin out of range");
    }
    if stride.months != 0 {
        bail!(
            FeatureNotSupported,
            "timestamps cannot be binned into intervals containing months or years"
        );
    }
    if stride.span() <= 0 {
        bail!(DatetimeFieldOverflow, "stride must be greater than zero");
    }
    let timestamp = i128::from(timestamp);
    check_timestamp(timestamp - (timestamp - i128::from(origin)).rem_euclid(stride.span()))
}
