//! What each kind of setting accepts, and the one form in which it is kept and shown.

use std::time::Duration;

use threescore_syntax::IDENTIFIER_BYTES_MAX;
use threescore_types::datetime::Zone;
use threescore_types::{Result, SqlError, SqlType, TextStyle, Value, bail, parse_text, sql_error};
use threescore_wire::Encoding;

use super::definitions::Definition;

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Text,
    /// Text that is safe to log: short, and printable ASCII.
    Label,
    Boolean,
    Integer(i32, i32),
    Milliseconds,
    Memory,
    Choice(&'static [&'static str]),
    CharacterSet,
    DateStyle,
    Locale,
    TimeZone,
    SearchPath,
    /// The name of a role, which `security` judges.
    Role,
    /// Read as the inner kind, but no value other than the default is supported.
    OnlyDefault(&'static Kind),
    Fixed,
}

/// From the largest, each as a multiple of the unit that a bare number has.
type Units = &'static [(&'static str, f64)];

const TIME_UNITS: Units =
    &[("d", 86_400e3), ("h", 3_600e3), ("min", 60e3), ("s", 1e3), ("ms", 1.0), ("us", 1e-3)];
const MEMORY_UNITS: Units =
    &[("TB", 1_073_741_824.0), ("GB", 1_048_576.0), ("MB", 1024.0), ("kB", 1.0)];

impl Kind {
    /// Checks a value and gives it as SHOW will.
    pub fn normalize(self, setting: &Definition, value: &str) -> Result<String> {
        let name = setting.name;
        let invalid = || {
            sql_error!(InvalidParameterValue, "invalid value for parameter \"{name}\": \"{value}\"")
        };
        Ok(match self {
            Self::Text => value.to_owned(),
            Self::Label => (value.bytes().take(IDENTIFIER_BYTES_MAX))
                .map(|byte| if matches!(byte, b' '..=b'~') { byte as char } else { '?' })
                .collect(),
            Self::Boolean => match parse_text(value, &SqlType::Bool, &TextStyle::default()) {
                Ok(Value::Bool(on)) => on_or_off(on).to_owned(),
                _ => bail!(InvalidParameterValue, "parameter \"{name}\" requires a Boolean value"),
            },
            Self::Integer(least, most) => {
                in_range(value.trim().parse().map_err(|_| invalid())?, least, most, name)?
                    .to_string()
            }
            Self::Milliseconds | Self::Memory => {
                let units = self.units();
                let count = quantity(value, units).ok_or_else(|| {
                    let names: Vec<_> = units.iter().rev().map(|(name, _)| *name).collect();
                    invalid().hint(format!("Valid units for this parameter: {}.", names.join(", ")))
                })?;
                show_quantity(in_range(count, 0, i32::MAX, name)?, units)
            }
            Self::Choice(_) if is_lacking(name, value) => return Err(unsupported(setting, value)),
            Self::Choice(choices) => (choices.iter())
                .find(|choice| choice.eq_ignore_ascii_case(value))
                .map(|choice| (*choice).to_owned())
                .ok_or_else(|| {
                    invalid().hint(format!("Available values: {}.", choices.join(", ")))
                })?,
            Self::CharacterSet if value.eq_ignore_ascii_case("sql_ascii") => "SQL_ASCII".to_owned(),
            Self::CharacterSet => Encoding::named(value)?.name().to_owned(),
            Self::DateStyle => match date_style(value).ok_or_else(invalid)? {
                style if style.starts_with("ISO") => style,
                style => return Err(unsupported(setting, &style)),
            },
            Self::Locale if matches!(value, "" | "POSIX" | "C.UTF-8") => "C".to_owned(),
            Self::Locale => value.to_owned(),
            Self::TimeZone => Zone::parse(value).map_err(|_| invalid())?.name().to_owned(),
            Self::SearchPath => (schema_names(value).map(|_| value.to_owned()))
                .ok_or_else(|| invalid().detail("List syntax is invalid."))?,
            Self::Role => value.to_owned(),
            Self::OnlyDefault(kind) => match kind.normalize(setting, value)? {
                normal if normal == setting.default => normal,
                _ => return Err(unsupported(setting, value)),
            },
            Self::Fixed => bail!(CantChangeRuntimeParam, "parameter \"{name}\" cannot be changed"),
        })
    }

    fn units(self) -> Units {
        match self {
            Self::Milliseconds => TIME_UNITS,
            Self::Memory => MEMORY_UNITS,
            _ => &[],
        }
    }

    /// The unit of a bare number.
    pub fn unit(self) -> Option<&'static str> {
        self.units().iter().find(|(_, scale)| *scale == 1.0).map(|(name, _)| *name)
    }

    /// A shown value as a count of that unit.
    pub fn count(self, shown: &str) -> Option<f64> {
        self.unit().and_then(|_| quantity(shown, self.units()))
    }

    /// The name of the type, as `pg_settings` has it.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Boolean => "bool",
            Self::Integer(..) | Self::Milliseconds | Self::Memory => "integer",
            Self::Choice(_) => "enum",
            Self::OnlyDefault(kind) => kind.type_name(),
            _ => "string",
        }
    }
}

/// Whether PostgreSQL has this choice, and we do not.
fn is_lacking(name: &str, value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    matches!((name, value.as_str()), ("IntervalStyle", "sql_standard" | "postgres_verbose"))
}

fn unsupported(setting: &Definition, value: &str) -> SqlError {
    SqlError::unsupported(format_args!("setting \"{}\" to \"{value}\"", setting.name))
        .hint(format!("Use \"{}\".", setting.default))
}

pub fn on_or_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

fn in_range(number: f64, least: i32, most: i32, name: &str) -> Result<i32> {
    let number = number.round_ties_even();
    if !(f64::from(least)..=f64::from(most)).contains(&number) {
        bail!(
            InvalidParameterValue,
            "{number} is outside the valid range for parameter \"{name}\" ({least} .. {most})"
        );
    }
    Ok(number as i32)
}

fn quantity(value: &str, units: Units) -> Option<f64> {
    let value = value.trim();
    let number = value.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let scale = match &value[number.len()..] {
        "" => 1.0,
        unit => units.iter().find(|(name, _)| *name == unit)?.1,
    };
    Some(number.trim_end().parse::<f64>().ok()? * scale)
}

/// In the largest unit that divides it.
fn show_quantity(count: i32, units: Units) -> String {
    let count = f64::from(count);
    match units.iter().find(|(_, scale)| count > 0.0 && count % scale == 0.0) {
        Some((unit, scale)) => format!("{}{unit}", count / scale),
        None => count.to_string(),
    }
}

/// A time limit from its shown form, in which 0 is none.
pub fn time_limit(value: &str) -> Option<Duration> {
    quantity(value, TIME_UNITS)
        .filter(|count| *count > 0.0)
        .map(|count| Duration::from_millis(count as u64))
}

fn date_style(value: &str) -> Option<String> {
    let (mut output, mut order) = ("ISO", "MDY");
    for word in value.split(',') {
        match word.trim().to_lowercase().as_str() {
            "default" => (output, order) = ("ISO", "MDY"),
            "iso" => output = "ISO",
            "sql" => output = "SQL",
            "postgres" => output = "Postgres",
            "german" => output = "German",
            "mdy" | "us" | "noneuro" | "noneuropean" => order = "MDY",
            "dmy" | "euro" | "european" => order = "DMY",
            "ymd" => order = "YMD",
            _ => return None,
        }
    }
    Some(format!("{output}, {order}"))
}

pub fn schema_names(list: &str) -> Option<Vec<String>> {
    split_names(list, ',')
}

/// Splits a list of names, which are folded to lower case unless they are in double quotes.
pub fn split_names(list: &str, separator: char) -> Option<Vec<String>> {
    let mut names = Vec::new();
    let mut rest = list.trim();
    while !rest.is_empty() {
        let mut name = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let (part, after) = quoted.split_once('"')?;
                name.push_str(part);
                name.extend(after.starts_with('"').then_some('"'));
                rest = after;
            }
        } else {
            let end =
                rest.find(|it: char| it == separator || it.is_whitespace()).unwrap_or(rest.len());
            name = Some(rest[..end].to_ascii_lowercase()).filter(|name| !name.is_empty())?;
            rest = &rest[end..];
        }
        name.truncate(name.floor_char_boundary(IDENTIFIER_BYTES_MAX));
        names.push(name);
        if !rest.is_empty() {
            rest = rest
                .trim_start()
                .strip_prefix(separator)
                .filter(|more| !more.is_empty())?
                .trim_start();
        }
    }
    Some(names)
}
