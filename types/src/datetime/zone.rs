//! Time zones: the IANA database, fixed offsets, POSIX rules and common abbreviations.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::{Deserialize, Serialize};

use super::calendar::CYCLE_DAYS;
use super::{MICROS_PER_SECOND, check_timestamp, format_offset, is_finite_timestamp};
use crate::{Result, SqlError, sql_error};

/// Abbreviations with their minutes east of UTC, read as PostgreSQL's default set reads them.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i32)] = &[
    ("z", 0), ("utc", 0), ("ut", 0), ("uct", 0), ("gmt", 0), ("zulu", 0),
    ("wet", 0), ("wetdst", 60), ("bst", 60), ("cet", 60), ("cest", 120), ("met", 60),
    ("mest", 120), ("mez", 60), ("mesz", 120), ("eet", 120), ("eest", 180), ("msk", 180),
    ("msd", 240), ("ist", 120), ("idt", 180), ("wat", 60), ("eat", 180), ("sast", 120),
    ("nst", -210), ("ndt", -150), ("ast", -240), ("adt", -180), ("est", -300), ("edt", -240),
    ("cst", -360), ("cdt", -300), ("mst", -420), ("mdt", -360), ("pst", -480), ("pdt", -420),
    ("akst", -540), ("akdt", -480), ("hst", -600), ("art", -180), ("brt", -180), ("brst", -120),
    ("clt", -240), ("clst", -180), ("cot", -300), ("pet", -300), ("uyt", -180), ("bot", -240),
    ("pkt", 300), ("npt", 345), ("ict", 420), ("hkt", 480), ("sgt", 480), ("myt", 480),
    ("pht", 480), ("jst", 540), ("kst", 540), ("awst", 480), ("acst", 570), ("acdt", 630),
    ("aest", 600), ("aedt", 660), ("nzst", 720), ("nzdt", 780),
];

/// The daylight rule of a POSIX zone that states none: that of the United States.
const DEFAULT_POSIX_RULE: &str = ",M3.2.0,M11.1.0";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "(Arc<str>, Option<i32>)", try_from = "(Arc<str>, Option<i32>)")]
pub struct Zone {
    name: Arc<str>,
    rules: TimeZone,
    /// Seconds east of UTC, when that never changes.
    fixed: Option<i32>,
}

impl Default for Zone {
    fn default() -> Self {
        Self { name: "UTC".into(), rules: TimeZone::UTC, fixed: Some(0) }
    }
}

impl From<Zone> for (Arc<str>, Option<i32>) {
    fn from(zone: Zone) -> Self {
        (zone.name, zone.fixed)
    }
}

impl TryFrom<(Arc<str>, Option<i32>)> for Zone {
    type Error = SqlError;

    fn try_from((name, fixed): (Arc<str>, Option<i32>)) -> Result<Self> {
        let zone = fixed.and_then(Self::fixed).filter(|zone| zone.name == name);
        zone.map_or_else(|| Self::parse(&name), Ok)
    }
}

impl Zone {
    /// Reads the TimeZone setting: a zone's name, a POSIX rule, or hours east of UTC.
    pub fn parse(name: &str) -> Result<Self> {
        let zone = match name.parse::<f64>() {
            Ok(hours) if hours.is_finite() => Self::fixed((hours * 3600.0) as i32),
            _ => Self::from_database(name).or_else(|| Self::from_posix(name)),
        };
        zone.ok_or_else(|| {
            sql_error!(
                InvalidParameterValue,
                "invalid value for parameter \"TimeZone\": \"{name}\""
            )
        })
    }

    /// Reads a zone as AT TIME ZONE does: an abbreviation, a name or a POSIX rule.
    pub fn named(name: &str) -> Result<Self> {
        (abbreviation_offset(name).and_then(Self::fixed))
            .or_else(|| Self::from_database(name))
            .or_else(|| Self::from_posix(name))
            .ok_or_else(|| unknown_zone(name))
    }

    /// The zone that is always so many seconds east of UTC.
    pub fn fixed(seconds: i32) -> Option<Self> {
        let rules = TimeZone::fixed(Offset::from_seconds(seconds).ok()?);
        let mut name = vec![b'<'];
        format_offset(seconds, &mut name);
        name.push(b'>');
        format_offset(-seconds, &mut name);
        Some(Self { name: String::from_utf8_lossy(&name).into(), rules, fixed: Some(seconds) })
    }

    /// The names in the IANA database.
    pub fn available() -> Vec<String> {
        jiff::tz::db().available().map(|name| name.as_str().to_owned()).collect()
    }

    pub(super) fn from_database(name: &str) -> Option<Self> {
        let rules = TimeZone::get(name).ok()?;
        let fixed = rules.to_fixed_offset().ok().map(Offset::seconds);
        Some(Self { name: rules.iana_name()?.into(), rules, fixed })
    }

    /// POSIX counts west of Greenwich, so `UTC+3` and `+03:00` are three hours behind.
    fn from_posix(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        let unnamed = !name.starts_with(|first: char| first == '<' || first.is_ascii_alphabetic());
        // The library takes no colon in an abbreviation, such as `<+05:30>`.
        let (label, rest) = name.split_at(name.find('>').unwrap_or(0));
        let rule = match unnamed {
            true => format!("<{}>{name}", name.replace(':', "")),
            false => label.replace(':', "") + rest,
        };
        let rules = (TimeZone::posix(&rule))
            .or_else(|_| TimeZone::posix(&format!("{rule}{DEFAULT_POSIX_RULE}")))
            .or_else(|_| TimeZone::posix(&format!("UTC{name}")))
            .ok()?;
        Some(Self { name: name.into(), rules, fixed: None })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Seconds east of UTC at an instant.
    #[inline]
    pub fn offset_at(&self, instant: i64) -> i32 {
        self.fixed.unwrap_or_else(|| self.rules.to_offset(within_range(instant)).seconds())
    }

    pub fn abbreviation_at(&self, instant: i64) -> String {
        self.rules.to_offset_info(within_range(instant)).abbreviation().to_owned()
    }

    pub fn is_daylight_at(&self, instant: i64) -> bool {
        self.rules.to_offset_info(within_range(instant)).dst().is_dst()
    }

    /// Seconds east of UTC at a local time. One that was skipped or repeated gets the later instant.
    #[inline]
    pub fn offset_of_local(&self, local: i64) -> i32 {
        self.fixed.unwrap_or_else(|| {
            let civil = Offset::UTC.to_datetime(within_range(local));
            match self.rules.to_ambiguous_timestamp(civil).offset() {
                AmbiguousOffset::Unambiguous { offset }
                | AmbiguousOffset::Gap { before: offset, .. }
                | AmbiguousOffset::Fold { after: offset, .. } => offset.seconds(),
            }
        })
    }

    /// What clocks here show at an instant.
    #[inline]
    pub fn to_local(&self, instant: i64) -> Result<i64> {
        shift(instant, self.offset_at(instant))
    }

    /// The instant at which clocks here show `local`.
    #[inline]
    pub fn to_instant(&self, local: i64) -> Result<i64> {
        shift(local, -self.offset_of_local(local))
    }
}

#[inline]
fn shift(micros: i64, seconds: i32) -> Result<i64> {
    if seconds == 0 || !is_finite_timestamp(micros) {
        return Ok(micros);
    }
    check_timestamp(i128::from(micros) + i128::from(i64::from(seconds) * MICROS_PER_SECOND))
}

/// An instant that jiff can hold and at which every zone has the same offset as at `micros`.
fn within_range(micros: i64) -> Timestamp {
    const CYCLE_SECONDS: i64 = CYCLE_DAYS * 86_400;
    let mut seconds = micros.div_euclid(MICROS_PER_SECOND);
    if seconds > 2 * CYCLE_SECONDS {
        seconds = CYCLE_SECONDS + seconds % CYCLE_SECONDS;
    }
    Timestamp::from_second(seconds.max(-CYCLE_SECONDS)).unwrap_or(Timestamp::UNIX_EPOCH)
}

/// Seconds east of UTC.
pub(super) fn abbreviation_offset(name: &str) -> Option<i32> {
    let found = ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, minutes)| minutes * 60)
}

fn unknown_zone(name: &str) -> SqlError {
    sql_error!(InvalidParameterValue, "time zone \"{name}\" not recognized")
}
