//! One state of a session's settings: each as text, and those that statements consult also typed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use threescore_optimizer::Level;
use threescore_syntax::IsolationLevel;
use threescore_types::datetime::{DateOrder, Zone};
use threescore_types::{Result, Severity};
use threescore_wire::Encoding;

use super::definitions::DEFINITIONS;
use super::kind::{on_or_off, schema_names, time_limit};

#[derive(Clone)]
pub struct Values {
    /// By the defined name, or for the user's own settings by the name in lower case.
    pub(super) shown: BTreeMap<String, String>,
    pub time_zone: Zone,
    pub date_order: DateOrder,
    /// Whether the session has asked for it, rather than been given the default.
    pub is_date_order_chosen: bool,
    pub iso_intervals: bool,
    pub client_encoding: Encoding,
    pub extra_float_digits: i32,
    /// With `$user` replaced, and without repeats.
    pub search_path: Arc<[String]>,
    pub statement_timeout: Option<Duration>,
    pub lock_timeout: Option<Duration>,
    pub idle_in_transaction_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    /// `None` when the client wants only errors.
    pub least_severity: Option<Severity>,
    pub optimizer: Level,
    pub result_set_caching: bool,
    pub(super) default_modes: Modes,
}

/// The characteristics of a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Modes {
    pub isolation: IsolationLevel,
    pub read_only: bool,
    pub deferrable: bool,
}

const ISOLATION_NAMES: [(IsolationLevel, &str); 4] = [
    (IsolationLevel::ReadUncommitted, "read uncommitted"),
    (IsolationLevel::ReadCommitted, "read committed"),
    (IsolationLevel::RepeatableRead, "repeatable read"),
    (IsolationLevel::Serializable, "serializable"),
];

pub fn isolation_name(level: IsolationLevel) -> &'static str {
    ISOLATION_NAMES.iter().find(|(known, _)| *known == level).map_or("", |(_, name)| name)
}

impl Modes {
    /// The mode that a setting called `transaction_` and then this name stands for.
    pub(super) fn get(&self, name: &str) -> &'static str {
        match name {
            "isolation" => isolation_name(self.isolation),
            "read_only" => on_or_off(self.read_only),
            _ => on_or_off(self.deferrable),
        }
    }

    pub(super) fn put(&mut self, name: &str, value: &str) {
        match name {
            "isolation" => {
                let level = ISOLATION_NAMES.iter().find(|(_, name)| *name == value);
                self.isolation = level.map_or(self.isolation, |(level, _)| *level);
            }
            "read_only" => self.read_only = value == "on",
            _ => self.deferrable = value == "on",
        }
    }
}

impl Values {
    pub(super) fn defaults(user: &str) -> Result<Self> {
        let mut values = Self {
            shown: BTreeMap::new(),
            time_zone: Zone::default(),
            date_order: DateOrder::default(),
            is_date_order_chosen: false,
            iso_intervals: false,
            client_encoding: Encoding::default(),
            extra_float_digits: 0,
            search_path: Arc::default(),
            statement_timeout: None,
            lock_timeout: None,
            idle_in_transaction_timeout: None,
            idle_timeout: None,
            least_severity: None,
            optimizer: Level::Full,
            result_set_caching: true,
            default_modes: Modes {
                isolation: IsolationLevel::ReadCommitted,
                read_only: false,
                deferrable: false,
            },
        };
        for definition in DEFINITIONS {
            values.put(definition.name, definition.default, user)?;
        }
        Ok(values)
    }

    /// All that a query's rows can depend on, unless it calls a function that reads the session.
    pub fn affecting_results(&self) -> [&str; 5] {
        ["DateStyle", "extra_float_digits", "IntervalStyle", "threescore.optimizer", "TimeZone"]
            .map(|name| self.get(name))
    }

    /// Stores a value that has been normalized.
    pub(super) fn put(&mut self, name: &str, value: &str, user: &str) -> Result<()> {
        match name {
            "TimeZone" => self.time_zone = Zone::parse(value)?,
            "client_encoding" => self.client_encoding = Encoding::named(value)?,
            "DateStyle" if value.ends_with("DMY") => self.date_order = DateOrder::DayFirst,
            "DateStyle" if value.ends_with("YMD") => self.date_order = DateOrder::YearFirst,
            "DateStyle" => self.date_order = DateOrder::MonthFirst,
            "IntervalStyle" => self.iso_intervals = value == "iso_8601",
            "extra_float_digits" => self.extra_float_digits = value.parse().unwrap_or_default(),
            "search_path" => {
                let mut seen = HashSet::new();
                self.search_path = (schema_names(value).unwrap_or_default().into_iter())
                    .map(|schema| if schema == "$user" { user.to_owned() } else { schema })
                    .filter(|schema| seen.insert(schema.clone()))
                    .collect();
            }
            "statement_timeout" => self.statement_timeout = time_limit(value),
            "lock_timeout" => self.lock_timeout = time_limit(value),
            "idle_in_transaction_session_timeout" => {
                self.idle_in_transaction_timeout = time_limit(value);
            }
            "idle_session_timeout" => self.idle_timeout = time_limit(value),
            "client_min_messages" => {
                self.least_severity = match value {
                    "error" => None,
                    "warning" => Some(Severity::Warning),
                    _ => Some(Severity::Notice),
                };
            }
            "result_set_caching" => self.result_set_caching = value == "on",
            "threescore.optimizer" => {
                self.optimizer = if value == "on" { Level::Full } else { Level::Minimal };
            }
            _ => {
                if let Some(mode) = name.strip_prefix("default_transaction_") {
                    self.default_modes.put(mode, value);
                }
            }
        }
        self.shown.insert(name.to_owned(), value.to_owned());
        Ok(())
    }
}
