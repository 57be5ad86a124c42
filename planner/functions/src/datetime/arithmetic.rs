//! Sums, differences and series of dates and times.

use arrow::array::ArrayRef;
use threescore_types::datetime::{
    Civil, DAYS_PER_MONTH, MICROS_PER_DAY, Zone, check_date, check_timestamp, date_to_timestamp,
    days_in_month, is_finite_date, is_finite_timestamp, split_timestamp, timestamp_at,
};
use threescore_types::{Interval, Result, Value, bail};

use crate::registry::{Entry, Registry};
use crate::{Batches, Call, Input, Output, SetCall};

pub(super) fn register(registry: &mut Registry) {
    register_sums(registry);
    register_differences(registry);
    register_intervals(registry);
    registry.scalar("age(timestamp, timestamp) -> interval", |call| call.map2(age));
    registry
        .scalar("age(timestamptz, timestamptz) -> interval", |call| {
            let zone = &call.context.style.time_zone;
            call.map2(|later, earlier| age(zone.to_local(later)?, zone.to_local(earlier)?))
        })
        .stable();
    registry
        .scalar("age(timestamp) -> interval", |call| age_today(call, &Zone::default()))
        .stable();
    registry
        .scalar("age(timestamptz) -> interval", |call| {
            age_today(call, &call.context.style.time_zone)
        })
        .stable();
    for ty in ["time", "timestamp", "timestamptz"] {
        for first in [ty, "interval"] {
            for second in [ty, "interval"] {
                let signature = format!("overlaps({ty}, {first}, {ty}, {second}) -> bool");
                registry.scalar(&signature, overlaps).not_strict().stable();
            }
        }
    }
    registry.set("generate_series(timestamp, timestamp, interval) -> timestamp", |call| {
        series(call, Zone::default())
    });
    registry
        .set("generate_series(timestamptz, timestamptz, interval) -> timestamptz", |call| {
            series(call, call.context.style.time_zone.clone())
        })
        .stable();
}

/// Declares an operator with its operands in both orders.
fn commutative<'r, A, B, R>(
    registry: &'r mut Registry,
    [symbol, left, right, result]: [&str; 4],
    compute: impl Fn(A, B) -> Result<R> + Copy + Send + Sync + 'static,
) -> &'r mut Entry
where
    A: for<'a> Input<'a>,
    B: for<'a> Input<'a>,
    R: Output,
{
    registry
        .scalar(&format!("{symbol}({left}, {right}) -> {result}"), move |call| call.map2(compute));
    registry.scalar(&format!("{symbol}({right}, {left}) -> {result}"), move |call| {
        call.map2(|right, left| compute(left, right))
    })
}

fn register_sums(registry: &mut Registry) {
    commutative(registry, ["+", "date", "int4", "date"], |date, days: i32| {
        add_days(date, days.into())
    });
    commutative(registry, ["+", "date", "interval", "timestamp"], |date, interval| {
        add(date_to_timestamp(date)?, interval)
    });
    commutative(registry, ["+", "date", "time", "timestamp"], |date, time| {
        add(date_to_timestamp(date)?, Interval::from_micros(time))
    });
    registry.scalar("timestamp(date, time) -> timestamp", |call| {
        call.map2(|date, time| add(date_to_timestamp(date)?, Interval::from_micros(time)))
    });
    commutative(registry, ["+", "time", "interval", "time"], |time, interval: Interval| {
        Ok(add_to_time(time, interval.micros))
    });
    commutative(registry, ["+", "timestamp", "interval", "timestamp"], add);
    registry
        .scalar("+(timestamptz, interval) -> timestamptz", |call| {
            call.map2(|at, interval| add_in_zone(at, interval, &call.context.style.time_zone))
        })
        .stable();
    registry
        .scalar("+(interval, timestamptz) -> timestamptz", |call| {
            call.map2(|interval, at| add_in_zone(at, interval, &call.context.style.time_zone))
        })
        .stable();
}

fn register_differences(registry: &mut Registry) {
    registry.scalar("-(date, int4) -> date", |call| {
        call.map2(|date, days: i32| add_days(date, -i64::from(days)))
    });
    registry.scalar("-(date, date) -> int4", |call| {
        call.map2(|later: i32, earlier: i32| {
            if !is_finite_date(later) || !is_finite_date(earlier) {
                bail!(DatetimeFieldOverflow, "cannot subtract infinite dates");
            }
            Ok(later - earlier)
        })
    });
    registry.scalar("-(date, interval) -> timestamp", |call| {
        call.map2(|date, interval: Interval| add(date_to_timestamp(date)?, interval.checked_neg()?))
    });
    registry.scalar("-(time, time) -> interval", |call| {
        call.map2(|later: i64, earlier: i64| Ok(Interval::from_micros(later - earlier)))
    });
    registry.scalar("-(time, interval) -> time", |call| {
        call.map2(|time, by: Interval| Ok(add_to_time(time, -(by.micros % MICROS_PER_DAY))))
    });
    registry.scalar("-(timestamp, interval) -> timestamp", |call| {
        call.map2(|at, interval: Interval| add(at, interval.checked_neg()?))
    });
    registry
        .scalar("-(timestamptz, interval) -> timestamptz", |call| {
            let zone = &call.context.style.time_zone;
            call.map2(|at, interval: Interval| add_in_zone(at, interval.checked_neg()?, zone))
        })
        .stable();
    for ty in ["timestamp", "timestamptz"] {
        registry.scalar(&format!("-({ty}, {ty}) -> interval"), |call| call.map2(difference));
    }
}

fn register_intervals(registry: &mut Registry) {
    registry.scalar("+(interval, interval) -> interval", |call| call.map2(Interval::checked_add));
    registry.scalar("-(interval, interval) -> interval", |call| call.map2(Interval::checked_sub));
    registry.scalar("-(interval) -> interval", |call| call.map1(Interval::checked_neg));
    registry.scalar("/(interval, float8) -> interval", |call| call.map2(Interval::divide));
    commutative(registry, ["*", "interval", "float8", "interval"], Interval::multiply);
    registry.scalar("justify_hours(interval) -> interval", |call| {
        call.map1(|interval: Interval| {
            let (months, days, micros) = interval.parts();
            let (days, micros) = carry(days, micros, MICROS_PER_DAY);
            Interval::from_parts(months, days, micros)
        })
    });
    registry.scalar("justify_days(interval) -> interval", |call| {
        call.map1(|interval: Interval| {
            let (months, days, micros) = interval.parts();
            let (months, days) = carry(months, days, DAYS_PER_MONTH);
            Interval::from_parts(months, days, micros)
        })
    });
    registry.scalar("justify_interval(interval) -> interval", |call| {
        call.map1(|interval: Interval| {
            let (days, micros) = carry(0, interval.span(), MICROS_PER_DAY);
            let (months, days) = carry(0, days, DAYS_PER_MONTH);
            Interval::from_parts(months, days, micros)
        })
    });
}

/// Moves whole large units out of a count of small ones, leaving both with one sign.
fn carry(large: i128, small: i128, ratio: i64) -> (i128, i128) {
    let ratio = i128::from(ratio);
    let total = large * ratio + small;
    (total / ratio, total % ratio)
}

#[inline]
fn add_days(date: i32, days: i64) -> Result<i32> {
    if is_finite_date(date) { check_date(i64::from(date) + days) } else { Ok(date) }
}

fn add_to_time(time: i64, micros: i64) -> i64 {
    (time + micros % MICROS_PER_DAY).rem_euclid(MICROS_PER_DAY)
}

/// Adds the months first, stopping at the end of a short one, then the days, then the time.
#[inline]
fn add(timestamp: i64, interval: Interval) -> Result<i64> {
    if !is_finite_timestamp(timestamp) {
        return Ok(timestamp);
    }
    let (mut days, time) = split_timestamp(timestamp);
    if interval.months != 0 {
        days = Civil::from_days(days).add_months(interval.months.into());
    }
    let moved = timestamp_at(days + i64::from(interval.days), time)?;
    check_timestamp(i128::from(moved) + i128::from(interval.micros))
}

/// Months and days keep the time on the clock; the rest is time that passes.
fn add_in_zone(mut instant: i64, interval: Interval, zone: &Zone) -> Result<i64> {
    let Interval { months, days, micros } = interval;
    for (months, days) in [(months, 0), (0, days)] {
        if months != 0 || days != 0 {
            let local = add(zone.to_local(instant)?, Interval { months, days, micros: 0 })?;
            instant = zone.to_instant(local)?;
        }
    }
    add(instant, Interval::from_micros(micros))
}

fn difference(later: i64, earlier: i64) -> Result<Interval> {
    if !is_finite_timestamp(later) || !is_finite_timestamp(earlier) {
        bail!(DatetimeFieldOverflow, "cannot subtract infinite timestamps");
    }
    let Some(micros) = later.checked_sub(earlier) else {
        bail!(DatetimeFieldOverflow, "interval out of range");
    };
    Ok(Interval {
        months: 0,
        days: (micros / MICROS_PER_DAY) as i32,
        micros: micros % MICROS_PER_DAY,
    })
}

/// The difference field by field. A borrowed month is as long as the earlier date's.
fn age(later: i64, earlier: i64) -> Result<Interval> {
    if !is_finite_timestamp(later) || !is_finite_timestamp(earlier) {
        bail!(DatetimeFieldOverflow, "timestamp out of range");
    }
    if later < earlier {
        return age(earlier, later)?.checked_neg();
    }
    let ((to, to_time), (from, from_time)) = (split_timestamp(later), split_timestamp(earlier));
    let (to, from) = (Civil::from_days(to), Civil::from_days(from));
    let mut months = (to.year - from.year) * 12 + to.month - from.month;
    let mut days = to.day - from.day - i64::from(to_time < from_time);
    if days < 0 {
        days += days_in_month(from.year, from.month);
        months -= 1;
    }
    let micros = (to_time - from_time).rem_euclid(MICROS_PER_DAY);
    Interval::from_parts(months.into(), days.into(), micros.into())
}

fn age_today(call: &Call, argument_zone: &Zone) -> Result<ArrayRef> {
    let now = call.context.style.time_zone.to_local(call.context.transaction_start)?;
    let midnight = now - split_timestamp(now).1;
    call.map1(|earlier| age(midnight, argument_zone.to_local(earlier)?))
}

fn overlaps(call: &Call) -> Result<ArrayRef> {
    use threescore_types::SqlType::{Time, TimestampTz};
    // A period as its ends in order, with an unknown end last.
    let period = |start: &Value, end: &Value| -> Result<Option<(i64, Option<i64>)>> {
        let end = match (start, end) {
            (_, &Value::Int(end)) => Some(end),
            (&Value::Int(start), &Value::Interval(length)) => Some(match call.types[0] {
                Time(_) => add_to_time(start, length.micros),
                TimestampTz(_) => add_in_zone(start, length, &call.context.style.time_zone)?,
                _ => add(start, length)?,
            }),
            _ => None,
        };
        Ok(match (start, end) {
            (&Value::Int(start), Some(end)) => Some((start.min(end), Some(start.max(end)))),
            (&Value::Int(known), None) | (_, Some(known)) => Some((known, None)),
            _ => None,
        })
    };
    call.map_values(|values| {
        let periods = period(&values[0], &values[1])?.zip(period(&values[2], &values[3])?);
        let Some((one, other)) = periods else { return Ok(Value::Null) };
        let (first, second) = if one.0 <= other.0 { (one, other) } else { (other, one) };
        Ok(match (first.1, second.1) {
            (Some(_), Some(_)) if first.0 == second.0 => Value::Bool(true),
            (Some(end), _) if first.0 < second.0 && second.0 < end => Value::Bool(true),
            (Some(_), Some(_)) => Value::Bool(false),
            _ => Value::Null,
        })
    })
}

/// Each step is added to the last value, so a series of months from the 31st drifts to the 28th.
fn series(call: &SetCall, zone: Zone) -> Result<Batches> {
    let &[Value::Int(start), Value::Int(stop), Value::Interval(step)] = call.arguments else {
        return Ok(call.batches(std::iter::empty()));
    };
    if step.span() == 0 {
        bail!(InvalidParameterValue, "step size cannot equal zero");
    }
    let values = std::iter::successors(Some(Ok(start)), move |last: &Result<i64>| {
        Some(add_in_zone(*last.as_ref().ok()?, step, &zone))
    });
    let within = move |value: &Result<i64>| match value {
        Ok(value) if step.span() > 0 => *value <= stop,
        Ok(value) => *value >= stop,
        Err(_) => true,
    };
    Ok(call.batches(values.take_while(within).map(|value| value.map(Value::Int))))
}
