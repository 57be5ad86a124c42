//! Output in PostgreSQL's ISO date style and two of its interval styles.

use super::{Civil, Clock, MICROS_PER_SECOND, Zone, is_finite_date, is_finite_timestamp};
use super::{MICROS_PER_HOUR, split_timestamp};
use crate::Interval;

pub fn format_date(days: i32, out: &mut Vec<u8>) {
    if !is_finite_date(days) {
        return push_infinity(days < 0, out);
    }
    let civil = Civil::from_days(days.into());
    push_civil(civil, out);
    push_era(civil, out);
}

pub fn format_time(micros: i64, out: &mut Vec<u8>) {
    push_padded(micros.unsigned_abs() / MICROS_PER_HOUR as u64, 2, out);
    let clock = Clock::from_micros(micros);
    out.push(b':');
    push_two(clock.minute.abs(), out);
    out.push(b':');
    push_two(clock.second.abs(), out);
    push_fraction(clock.micros, out);
}

pub fn format_timestamp(micros: i64, out: &mut Vec<u8>) {
    push_timestamp(micros, None, b' ', out);
}

pub fn format_timestamptz(micros: i64, zone: &Zone, out: &mut Vec<u8>) {
    push_timestamp(micros, Some(zone), b' ', out);
}

/// The form in JSON: a `T` before the time, and minutes in every offset.
pub fn format_iso8601(micros: i64, zone: Option<&Zone>, out: &mut Vec<u8>) {
    push_timestamp(micros, zone, b'T', out);
}

/// Seconds east of UTC, as `+05`, `+05:30` or `-04:56:02`.
pub fn format_offset(seconds: i32, out: &mut Vec<u8>) {
    out.push(if seconds < 0 { b'-' } else { b'+' });
    let seconds = i64::from(seconds).abs();
    push_two(seconds / 3600, out);
    if seconds % 3600 != 0 {
        out.push(b':');
        push_two(seconds / 60 % 60, out);
    }
    if seconds % 60 != 0 {
        out.push(b':');
        push_two(seconds % 60, out);
    }
}

pub fn format_interval(interval: Interval, out: &mut Vec<u8>) {
    let start = out.len();
    // A positive part after a negative one is marked, or the minus would seem to cover both.
    let mut after_negative = false;
    let mut push_sign = |negative: bool, out: &mut Vec<u8>| {
        if out.len() > start {
            out.push(b' ');
        }
        if negative || after_negative {
            out.push(if negative { b'-' } else { b'+' });
        }
        after_negative = negative;
    };
    let parts =
        [(interval.months / 12, " year"), (interval.months % 12, " mon"), (interval.days, " day")];
    for (count, unit) in parts.into_iter().filter(|(count, _)| *count != 0) {
        push_sign(count < 0, out);
        push_padded(count.unsigned_abs().into(), 1, out);
        out.extend_from_slice(unit.as_bytes());
        if count != 1 {
            out.push(b's');
        }
    }
    if interval.micros != 0 || out.len() == start {
        push_sign(interval.micros < 0, out);
        format_time(interval.micros, out);
    }
}

/// ISO 8601's form with designators, such as `P1Y2DT3.5S`.
pub fn format_iso_interval(interval: Interval, out: &mut Vec<u8>) {
    let push_part = |count: i64, unit: u8, out: &mut Vec<u8>| {
        if count != 0 {
            out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
            out.push(unit);
        }
    };
    out.push(b'P');
    push_part((interval.months / 12).into(), b'Y', out);
    push_part((interval.months % 12).into(), b'M', out);
    push_part(interval.days.into(), b'D', out);
    if interval.micros == 0 {
        if interval.months == 0 && interval.days == 0 {
            out.extend_from_slice(b"T0S");
        }
        return;
    }
    out.push(b'T');
    let clock = Clock::from_micros(interval.micros);
    push_part(interval.micros / MICROS_PER_HOUR, b'H', out);
    push_part(clock.minute, b'M', out);
    if clock.second != 0 || clock.micros != 0 {
        out.extend((interval.micros < 0).then_some(b'-'));
        push_padded(clock.second.unsigned_abs(), 1, out);
        push_fraction(clock.micros, out);
        out.push(b'S');
    }
}

fn push_fraction(micros: i64, out: &mut Vec<u8>) {
    if micros != 0 {
        out.push(b'.');
        push_padded(micros.unsigned_abs(), 6, out);
        while out.last() == Some(&b'0') {
            out.pop();
        }
    }
}

fn push_timestamp(micros: i64, zone: Option<&Zone>, separator: u8, out: &mut Vec<u8>) {
    if !is_finite_timestamp(micros) {
        return push_infinity(micros < 0, out);
    }
    let offset = zone.map(|zone| zone.offset_at(micros));
    let local = micros.saturating_add(i64::from(offset.unwrap_or(0)) * MICROS_PER_SECOND);
    let (days, time) = split_timestamp(local);
    let civil = Civil::from_days(days);
    push_civil(civil, out);
    out.push(separator);
    format_time(time, out);
    if let Some(offset) = offset {
        format_offset(offset, out);
        if separator == b'T' && offset % 3600 == 0 {
            out.extend_from_slice(b":00");
        }
    }
    push_era(civil, out);
}

fn push_infinity(negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

fn push_civil(civil: Civil, out: &mut Vec<u8>) {
    push_padded(civil.era_year() as u64, 4, out);
    out.push(b'-');
    push_two(civil.month, out);
    out.push(b'-');
    push_two(civil.day, out);
}

fn push_era(civil: Civil, out: &mut Vec<u8>) {
    if civil.year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

fn push_two(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&[b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]);
}

fn push_padded(value: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}
