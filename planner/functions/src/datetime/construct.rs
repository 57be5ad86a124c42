//! Dates and times made from their fields, and moved between zones.

use arrow::array::ArrayRef;
use threescore_types::datetime::{
    Civil, Clock, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, Zone, check_date,
    check_timestamp, format_interval, is_finite_date, is_finite_timestamp, parse_timestamptz,
    timestamp_at,
};
use threescore_types::{Interval, Result, bail, sql_error};

use super::Remembered;
use crate::Call;
use crate::registry::Registry;

const DATE_FIELDS: &str = "year int4, month int4, mday int4";
const TIME_FIELDS: &str = "hour int4, min int4, sec float8";

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("make_date(year int4, month int4, day int4) -> date", |call| {
        call.map3(|year, month, day| check_date(make_days(year, month, day)?))
    });
    registry.scalar(&format!("make_time({TIME_FIELDS}) -> time"), |call| call.map3(make_time));
    registry
        .scalar(&format!("make_timestamp({DATE_FIELDS}, {TIME_FIELDS}) -> timestamp"), |call| {
            make_timestamp(call, &Zone::default())
        });
    registry
        .scalar(
            &format!(
                "make_timestamptz({DATE_FIELDS}, {TIME_FIELDS}, timezone text?) -> timestamptz"
            ),
            |call| make_timestamp(call, &call.context.style.time_zone),
        )
        .stable();
    registry.scalar(
        "make_interval(years int4?, months int4?, weeks int4?, days int4?, hours int4?, \
         mins int4?, secs float8?) -> interval",
        make_interval,
    );
    registry.scalar("to_timestamp(float8) -> timestamptz", |call| call.map1(from_epoch));
    registry.scalar("isfinite(date) -> bool", |call| call.map1(|date| Ok(is_finite_date(date))));
    registry.scalar("isfinite(interval) -> bool", |call| call.map1(|_: Interval| Ok(true)));
    for ty in ["timestamp", "timestamptz"] {
        registry.scalar(&format!("isfinite({ty}) -> bool"), |call| {
            call.map1(|at| Ok(is_finite_timestamp(at)))
        });
    }
    register_timezone(registry, "timestamptz) -> timestamp", Zone::to_local);
    register_timezone(registry, "timestamp) -> timestamptz", Zone::to_instant);
}

/// AT TIME ZONE, with a name or with an offset.
fn register_timezone(registry: &mut Registry, rest: &str, convert: fn(&Zone, i64) -> Result<i64>) {
    registry.scalar(&format!("timezone(text, {rest}"), move |call| {
        let mut zones = Remembered::new(Zone::named);
        call.map2(|name, at| convert(zones.get(name)?, at))
    });
    registry.scalar(&format!("timezone(interval, {rest}"), move |call| {
        call.map2(|offset, at| convert(&offset_zone(offset)?, at))
    });
}

fn offset_zone(offset: Interval) -> Result<Zone> {
    let whole_time = offset.months == 0 && offset.days == 0;
    let seconds = i32::try_from(offset.micros / MICROS_PER_SECOND).ok();
    seconds.filter(|_| whole_time).and_then(Zone::fixed).ok_or_else(|| {
        let mut text = Vec::new();
        format_interval(offset, &mut text);
        let text = String::from_utf8_lossy(&text);
        let fault = if whole_time { "is out of range" } else { "must not include months or days" };
        sql_error!(InvalidParameterValue, "interval time zone \"{text}\" {fault}")
    })
}

/// A negative year is BC.
fn make_days(year: i32, month: i32, day: i32) -> Result<i64> {
    let civil =
        Civil { year: i64::from(year) + i64::from(year < 0), month: month.into(), day: day.into() };
    civil.to_days().filter(|_| year != 0).ok_or_else(|| {
        sql_error!(
            DatetimeFieldOverflow,
            "date field value out of range: {year}-{month:02}-{day:02}"
        )
    })
}

fn make_time(hour: i32, minute: i32, seconds: f64) -> Result<i64> {
    let micros = (seconds * 1e6).round_ties_even() as i64;
    let clock = Clock {
        hour: hour.into(),
        minute: minute.into(),
        second: micros / MICROS_PER_SECOND,
        micros: micros % MICROS_PER_SECOND,
    };
    clock.time_of_day().filter(|_| (0.0..=60.0).contains(&seconds)).ok_or_else(|| {
        sql_error!(
            DatetimeFieldOverflow,
            "time field value out of range: {hour}:{minute:02}:{seconds:02}"
        )
    })
}

/// Here, unlike in AT TIME ZONE, a signed number counts east of UTC, as it does in a timestamp.
fn stated_zone(name: &str) -> Result<Zone> {
    if !name.starts_with(['+', '-']) {
        return Zone::named(name);
    }
    let epoch = parse_timestamptz(
        &format!("1970-01-01 00:00 {name}"),
        &threescore_types::TextStyle::default(),
    );
    let zone = epoch.ok().and_then(|epoch| Zone::fixed((-epoch / MICROS_PER_SECOND) as i32));
    zone.ok_or_else(|| sql_error!(InvalidParameterValue, "time zone \"{name}\" not recognized"))
}

fn make_timestamp(call: &Call, default_zone: &Zone) -> Result<ArrayRef> {
    let [year, month, day, hour, minute] = [0, 1, 2, 3, 4].map(|index| call.reader::<i32>(index));
    let (seconds, zone) = (call.reader(5), call.optional::<&str>(6));
    let mut zones = Remembered::new(stated_zone);
    call.map_rows(|row| {
        let days = make_days(year.get(row), month.get(row), day.get(row))?;
        let local =
            timestamp_at(days, make_time(hour.get(row), minute.get(row), seconds.get(row))?)?;
        match &zone {
            Some(name) => zones.get(name.get(row))?.to_instant(local),
            None => default_zone.to_instant(local),
        }
    })
}

fn make_interval(call: &Call) -> Result<ArrayRef> {
    let fields = [0, 1, 2, 3, 4, 5].map(|index| call.optional::<i32>(index));
    let seconds = call.optional::<f64>(6);
    call.map_rows(|row| {
        let [years, months, weeks, days, hours, minutes] =
            fields.each_ref().map(|field| field.as_ref().map_or(0, |f| i128::from(f.get(row))));
        let seconds = seconds.as_ref().map_or(0.0, |seconds| seconds.get(row));
        if seconds.is_nan() || seconds.abs() >= i64::MAX as f64 {
            bail!(DatetimeFieldOverflow, "interval out of range");
        }
        let micros = hours * i128::from(MICROS_PER_HOUR)
            + minutes * i128::from(MICROS_PER_MINUTE)
            + (seconds * 1e6).round_ties_even() as i128;
        Interval::from_parts(years * 12 + months, weeks * 7 + days, micros)
    })
}

fn from_epoch(seconds: f64) -> Result<i64> {
    if seconds.is_nan() {
        bail!(DatetimeFieldOverflow, "timestamp cannot be NaN");
    }
    if seconds.is_infinite() {
        return Ok(if seconds < 0.0 { i64::MIN } else { i64::MAX });
    }
    let whole = i128::from(seconds as i64) * i128::from(MICROS_PER_SECOND);
    check_timestamp(whole + (seconds.fract() * 1e6).round_ties_even() as i128)
}
