//! The present: when the transaction or statement began, the clock itself, and waiting for it.

use std::time::Duration;

use arrow::array::ArrayRef;
use threescore_types::datetime::{
    MICROS_PER_DAY, MICROS_PER_SECOND, now, round_micros, timestamp_to_date,
};
use threescore_types::{Interval, Result};

use crate::formatting::format_instant;
use crate::registry::Registry;
use crate::{Call, Context};

/// How long a sleep may overlook its cancellation.
const SLEEP_STEP_MICROS: i64 = 10_000;

pub(super) fn register(registry: &mut Registry) {
    for name in ["now()", "transaction_timestamp()", "current_timestamp(int4?)"] {
        let kernel = |call: &Call| rounded(call, call.context.transaction_start);
        registry.scalar(&format!("{name} -> timestamptz"), kernel).stable();
    }
    registry
        .scalar("statement_timestamp() -> timestamptz", |call| {
            rounded(call, call.context.statement_start)
        })
        .stable();
    registry
        .scalar("localtimestamp(int4?) -> timestamp", |call| rounded(call, local(call.context)?))
        .stable();
    // There is no time with time zone, so CURRENT_TIME is the session's local time.
    for name in ["localtime", "current_time"] {
        let kernel = |call: &Call| rounded(call, local(call.context)?.rem_euclid(MICROS_PER_DAY));
        registry.scalar(&format!("{name}(int4?) -> time"), kernel).stable();
    }
    registry
        .scalar("current_date() -> date", |call| {
            call.map_rows(|_| local(call.context).map(timestamp_to_date))
        })
        .stable();
    registry
        .scalar("clock_timestamp() -> timestamptz", |call| call.map_rows(|_| Ok(now())))
        .volatile();
    registry
        .scalar("timeofday() -> text", |call| {
            let zone = &call.context.style.time_zone;
            call.map_rows(|_| format_instant(now(), "Dy Mon DD HH24:MI:SS.US YYYY TZ", zone))
        })
        .volatile();
    register_sleeps(registry);
}

fn register_sleeps(registry: &mut Registry) {
    registry
        .scalar("pg_sleep(float8) -> void", |call| {
            call.map1(|seconds: f64| {
                let micros = (seconds * MICROS_PER_SECOND as f64) as i64;
                sleep_until(now().saturating_add(micros), call.context)
            })
        })
        .volatile();
    registry
        .scalar("pg_sleep_for(interval) -> void", |call| {
            call.map1(|length: Interval| {
                let micros = length.span().clamp(0, i64::MAX.into()) as i64;
                sleep_until(now().saturating_add(micros), call.context)
            })
        })
        .volatile();
    registry
        .scalar("pg_sleep_until(timestamptz) -> void", |call| {
            call.map1(|end| sleep_until(end, call.context))
        })
        .volatile();
}

fn local(context: &Context) -> Result<i64> {
    context.style.time_zone.to_local(context.transaction_start)
}

/// `micros`, to the precision in the optional argument.
fn rounded(call: &Call, micros: i64) -> Result<ArrayRef> {
    let precision = call.optional::<i32>(0);
    call.map_rows(|row| {
        let digits = precision.as_ref().map(|digits| digits.get(row).clamp(0, 6) as u8);
        Ok(round_micros(micros, digits))
    })
}

fn sleep_until(end: i64, context: &Context) -> Result<&'static str> {
    threescore_resources::cpu::step_aside();
    loop {
        context.check_cancelled()?;
        match end.saturating_sub(now()).min(SLEEP_STEP_MICROS) {
            ..=0 => return Ok(""),
            micros => std::thread::sleep(Duration::from_micros(micros as u64)),
        }
    }
}
