//! DATEADD, DATEDIFF, DATEPART and their kin. The first argument names a part, as text.

use arrow::array::ArrayRef;
use threescore_types::datetime::{
    self, Civil, Clock, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND,
    MONTH_NAMES, WEEKDAY_NAMES, split_timestamp, weekday,
};
use threescore_types::{Result, SqlError, Value, bail, sql_error};

use crate::registry::Registry;
use crate::{Argument, Call, ScalarFunction};

/// More months than lie between any two dates.
const MONTHS_MAX: i128 = 100_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Year,
    Quarter,
    Month,
    DayOfYear,
    Day,
    Week,
    IsoWeek,
    Weekday,
    /// A part of a day, by its length in microseconds.
    Clock(i64),
}

impl Part {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "year" | "yy" | "yyyy" => Self::Year,
            "quarter" | "qq" | "q" => Self::Quarter,
            "month" | "mm" | "m" => Self::Month,
            "dayofyear" | "dy" | "y" => Self::DayOfYear,
            "day" | "dd" | "d" => Self::Day,
            "week" | "wk" | "ww" => Self::Week,
            "iso_week" | "isowk" | "isoww" => Self::IsoWeek,
            "weekday" | "dw" | "w" => Self::Weekday,
            "hour" | "hh" => Self::Clock(MICROS_PER_HOUR),
            "minute" | "mi" | "n" => Self::Clock(MICROS_PER_MINUTE),
            "second" | "ss" | "s" => Self::Clock(MICROS_PER_SECOND),
            "millisecond" | "ms" => Self::Clock(1000),
            "microsecond" | "mcs" => Self::Clock(1),
            "nanosecond" | "ns" | "tzoffset" | "tz" => {
                return Err(SqlError::unsupported(format!("the date part {name}")));
            }
            _ => bail!(InvalidParameterValue, "\"{name}\" is not a date part"),
        })
    }

    fn of(call: &Call) -> Result<Self> {
        Self::named(call.constant(0).unwrap_or_default())
    }

    fn months(self) -> Option<i64> {
        match self {
            Self::Year => Some(12),
            Self::Quarter => Some(3),
            Self::Month => Some(1),
            _ => None,
        }
    }

    /// The length of a part that is not made of months.
    fn micros(self) -> i64 {
        match self {
            Self::Clock(micros) => micros,
            Self::Week | Self::IsoWeek => 7 * MICROS_PER_DAY,
            _ => MICROS_PER_DAY,
        }
    }

    fn add(self, count: i64, moment: i64) -> Result<i64> {
        let Some(months) = self.months() else {
            let shift = i128::from(count) * i128::from(self.micros());
            return datetime::check_timestamp(i128::from(finite(moment)?) + shift);
        };
        let (days, time) = split_timestamp(finite(moment)?);
        let months = (i128::from(count) * i128::from(months)).clamp(-MONTHS_MAX, MONTHS_MAX);
        datetime::timestamp_at(Civil::from_days(days).add_months(months as i64), time)
    }

    /// How many of this part's boundaries lie between a fixed moment and this one.
    fn boundaries(self, moment: i64) -> Result<i128> {
        let (days, _) = split_timestamp(finite(moment)?);
        let count = match (self, self.months()) {
            (_, Some(months)) => {
                let date = Civil::from_days(days);
                (date.year * 12 + date.month - 1).div_euclid(months)
            }
            (Self::Week, _) => (days - weekday(days)).div_euclid(7),
            (Self::IsoWeek, _) => (days - weekday(days - 1)).div_euclid(7),
            _ => moment.div_euclid(self.micros()),
        };
        Ok(count.into())
    }

    fn read(self, moment: i64) -> Result<i32> {
        let (days, time) = split_timestamp(finite(moment)?);
        let (date, clock) = (Civil::from_days(days), Clock::from_micros(time));
        let new_year = || Civil::month_start(date.year, 1);
        let value = match self {
            Self::Year => date.year,
            Self::Quarter => (date.month + 2) / 3,
            Self::Month => date.month,
            Self::DayOfYear => days - new_year() + 1,
            Self::Day => date.day,
            Self::Week => (days - new_year() + weekday(new_year())) / 7 + 1,
            Self::IsoWeek => Civil::iso_week(days).1,
            Self::Weekday => weekday(days) + 1,
            Self::Clock(MICROS_PER_HOUR) => clock.hour,
            Self::Clock(MICROS_PER_MINUTE) => clock.minute,
            Self::Clock(MICROS_PER_SECOND) => clock.second,
            Self::Clock(micros) => clock.micros / micros,
        };
        Ok(value as i32)
    }

    fn spell(self, moment: i64) -> Result<String> {
        let value = self.read(moment)?;
        Ok(match self {
            Self::Month => MONTH_NAMES[value as usize - 1].to_owned(),
            Self::Weekday => WEEKDAY_NAMES[value as usize - 1].to_owned(),
            _ => value.to_string(),
        })
    }
}

pub(super) fn finite(moment: i64) -> Result<i64> {
    if !datetime::is_finite_timestamp(moment) {
        bail!(DatetimeFieldOverflow, "T-SQL's date functions do not take infinity");
    }
    Ok(moment)
}

/// Refuses a wrong part before any row is read.
fn check_part(_: &mut ScalarFunction, arguments: &[Argument]) -> Result<()> {
    match &arguments[0].constant {
        Some(Value::Text(name)) => Part::named(name).map(drop),
        _ => bail!(InvalidParameterValue, "a date part must be a word such as day or month"),
    }
}

pub(super) fn register(registry: &mut Registry) {
    for name in ["getdate", "sysdatetime"] {
        let local = |call: &Call| {
            call.map_rows(|_| call.context.style.time_zone.to_local(call.context.statement_start))
        };
        registry.scalar(&format!("{name}() -> timestamp"), local).stable();
    }
    let instants = [
        "getutcdate() -> timestamp",
        "sysutcdatetime() -> timestamp",
        "sysdatetimeoffset() -> timestamptz",
    ];
    for signature in instants {
        registry
            .scalar(signature, |call| call.map_rows(|_| Ok(call.context.statement_start)))
            .stable();
    }
    register_additions(registry);
    registry
        .scalar("datediff(text, timestamp, timestamp) -> int4", datediff::<i32>)
        .refine(check_part);
    registry
        .scalar("datediff_big(text, timestamp, timestamp) -> int8", datediff::<i64>)
        .refine(check_part);
    registry
        .scalar("datepart(text, timestamp) -> int4", |call| {
            let part = Part::of(call)?;
            call.map2(|_: &str, moment| part.read(moment))
        })
        .refine(check_part);
    registry
        .scalar("datename(text, timestamp) -> text", |call| {
            let part = Part::of(call)?;
            call.map2(|_: &str, moment| part.spell(moment))
        })
        .refine(check_part);
    for (name, part) in [("year", Part::Year), ("month", Part::Month), ("day", Part::Day)] {
        let read = move |call: &Call| call.map1(|moment| part.read(moment));
        registry.scalar(&format!("{name}(timestamp) -> int4"), read);
    }
    registry.scalar("eomonth(timestamp, int8?) -> date", eomonth);
    registry.scalar("datefromparts(int8, int8, int8) -> date", |call| {
        call.map3(|year, month, day| {
            let days = Civil { year, month, day }.to_days().filter(|_| (1..=9999).contains(&year));
            days.map(|days| days as i32).ok_or_else(|| {
                sql_error!(
                    DatetimeFieldOverflow,
                    "date field value out of range: {year}-{month}-{day}"
                )
            })
        })
    });
}

fn register_additions(registry: &mut Registry) {
    let mut add = |ty: &str, kernel: fn(&Call, Part) -> Result<ArrayRef>| {
        let signature = format!("dateadd(text, int8, {ty}) -> {ty}");
        let entry = registry.scalar(&signature, move |call| kernel(call, Part::of(call)?));
        if ty == "timestamptz" {
            entry.stable();
        }
        entry.refine(check_part);
    };
    add("timestamp", |call, part| call.map3(|_: &str, count, moment| part.add(count, moment)));
    add("timestamptz", |call, part| {
        let zone = &call.context.style.time_zone;
        call.map3(|_: &str, count, instant| match part {
            Part::Clock(_) => part.add(count, instant),
            _ => zone.to_instant(part.add(count, zone.to_local(instant)?)?),
        })
    });
    add("date", |call, part| {
        if matches!(part, Part::Clock(_)) {
            return Err(sql_error!(
                InvalidParameterValue,
                "DATEADD cannot add part of a day to a date"
            )
            .hint("Cast the date to datetime2 first."));
        }
        call.map3(|_: &str, count, days| {
            part.add(count, datetime::date_to_timestamp(days)?).map(datetime::timestamp_to_date)
        })
    });
    add("time", |call, part| {
        if !matches!(part, Part::Clock(_)) {
            bail!(InvalidParameterValue, "DATEADD cannot add days or months to a time");
        }
        call.map3(|_: &str, count, time| Ok(part.add(count, time)?.rem_euclid(MICROS_PER_DAY)))
    });
}

fn datediff<T: TryFrom<i128> + crate::Output>(call: &Call) -> Result<ArrayRef> {
    let part = Part::of(call)?;
    call.map3(|_: &str, start, end| {
        T::try_from(part.boundaries(end)? - part.boundaries(start)?).map_err(|_| {
            sql_error!(NumericValueOutOfRange, "the result of DATEDIFF is out of range")
                .hint("Use DATEDIFF_BIG, or a longer part.")
        })
    })
}

fn eomonth(call: &Call) -> Result<ArrayRef> {
    let (moments, months) = (call.reader::<i64>(0), call.optional::<i64>(1));
    call.map_rows(|row| {
        let count = months.as_ref().map_or(0, |months| months.get(row));
        let date = Civil::from_days(split_timestamp(Part::Month.add(count, moments.get(row))?).0);
        datetime::check_date(Civil::month_start(date.year, date.month + 1) - 1)
    })
}
