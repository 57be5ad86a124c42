//! A session's settings, which follow its transactions.
//!
//! Two sets of [`Values`] are kept: those in force, and those that will be after a commit. SET
//! changes both and SET LOCAL only the first. Each is shared until it is written, so remembering
//! them for a rollback costs two pointers.

mod definitions;
mod kind;
mod startup;
mod values;

use std::sync::Arc;

use threescore_syntax::TransactionModes;
use threescore_types::{Result, SqlError, bail, quote_identifier, sql_error};

pub use definitions::{DEFINITIONS, Definition, REPORTED};
pub use kind::{Kind, on_or_off, split_names};
pub use values::{Modes, Values, isolation_name};

/// Settings with a dot in their name that a session may invent.
const CUSTOM_SETTINGS_MAX: usize = 1000;

pub struct Settings {
    user: String,
    /// What RESET goes back to.
    initial: Arc<Values>,
    state: SettingsMark,
    /// Whether the transaction has read anything, after which its modes are settled.
    has_snapshot: bool,
}

/// The settings at one moment of a transaction.
#[derive(Clone)]
pub struct SettingsMark {
    current: Arc<Values>,
    lasting: Arc<Values>,
    modes: Modes,
}

impl Settings {
    /// `fixed` are facts about the server and the login; `parameters` are the client's wishes.
    pub fn new(
        user: &str,
        fixed: &[(&str, &str)],
        parameters: &[(String, String)],
    ) -> Result<Self> {
        let mut values = Values::defaults(user)?;
        for (name, value) in fixed {
            values.put(name, value, user)?;
        }
        let (modes, initial) = (values.default_modes, Arc::new(values));
        let state = SettingsMark { current: initial.clone(), lasting: initial.clone(), modes };
        let mut settings = Self { user: user.to_owned(), initial, state, has_snapshot: false };
        for (name, value) in startup::assignments(parameters)? {
            settings.set(&name, Some(&value), false)?;
        }
        settings.initial = settings.current();
        Ok(settings)
    }

    pub fn current(&self) -> Arc<Values> {
        Arc::clone(&self.state.current)
    }

    /// What RESET goes back to.
    pub fn initial(&self) -> Arc<Values> {
        Arc::clone(&self.initial)
    }

    pub fn modes(&self) -> Modes {
        self.state.modes
    }

    /// A setting's proper name and its value.
    pub fn show(&self, name: &str) -> Option<(String, String)> {
        let name = key(name);
        let value = match mode_of(&name) {
            Some(mode) => self.state.modes.get(mode),
            None => self.state.current.shown.get(&name)?,
        };
        Some((name, value.to_owned()))
    }

    /// Every defined setting, with its value.
    pub fn list(&self) -> Vec<(&'static Definition, String)> {
        let with_value = |it: &'static Definition| Some((it, self.show(it.name)?.1));
        DEFINITIONS.iter().filter_map(with_value).collect()
    }

    /// Sets a value, or without one resets it.
    pub fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let name = key(name);
        let initial = Arc::clone(&self.initial);
        let is_date_order_chosen = match value {
            _ if name != "DateStyle" => None,
            // Drivers ask for ISO, which names no order.
            Some(style) => (!style.trim().eq_ignore_ascii_case("iso")).then_some(true),
            None => Some(initial.is_date_order_chosen),
        };
        let value = value.unwrap_or_else(|| initial.shown.get(&name).map_or("", String::as_str));
        let value = match definitions::find(&name) {
            // The half of it that the new value leaves out stays as it is.
            Some(definition) if name == "DateStyle" => {
                let both = format!("{}, {value}", self.state.current.get(&name));
                definition.kind.normalize(definition, &both)?
            }
            Some(definition) => definition.kind.normalize(definition, value)?,
            None => self.check_custom(&name).map(|()| value.to_owned())?,
        };
        if name == "session_authorization" && value != self.state.current.get(&name) {
            self.set("role", Some("none"), local)?;
        }
        if let Some(mode) = mode_of(&name) {
            let mut modes = self.state.modes;
            modes.put(mode, &value);
            return self.change_modes(modes);
        }
        let lasting = (!local).then_some(&mut self.state.lasting);
        for values in [&mut self.state.current].into_iter().chain(lasting).map(Arc::make_mut) {
            values.put(&name, &value, &self.user)?;
            values.is_date_order_chosen =
                is_date_order_chosen.unwrap_or(values.is_date_order_chosen);
        }
        Ok(())
    }

    fn check_custom(&self, name: &str) -> Result<()> {
        if !name.contains('.') || name.starts_with("threescore.") {
            return Err(unrecognized(name));
        }
        let is_word = |part: &str| {
            part.starts_with(|first: char| !first.is_ascii_digit())
                && part.chars().all(|it| it.is_alphanumeric() || matches!(it, '_' | '$'))
        };
        if !name.split('.').all(is_word) {
            bail!(InvalidName, "invalid configuration parameter name \"{name}\"");
        }
        let known = &self.state.current.shown;
        if !known.contains_key(name) && known.len() >= DEFINITIONS.len() + CUSTOM_SETTINGS_MAX {
            bail!(
                ProgramLimitExceeded,
                "a session may define at most {CUSTOM_SETTINGS_MAX} settings"
            );
        }
        Ok(())
    }

    pub fn reset_all(&mut self) {
        self.state.current = Arc::clone(&self.initial);
        self.state.lasting = Arc::clone(&self.initial);
    }

    /// BEGIN's modes, or SET TRANSACTION.
    pub fn set_modes(&mut self, wanted: TransactionModes) -> Result<()> {
        let modes = self.state.modes;
        self.change_modes(Modes {
            isolation: wanted.isolation.unwrap_or(modes.isolation),
            read_only: wanted.read_only.unwrap_or(modes.read_only),
            deferrable: wanted.deferrable.unwrap_or(modes.deferrable),
        })
    }

    pub fn change_modes(&mut self, new: Modes) -> Result<()> {
        let old = self.state.modes;
        let too_late = if new.isolation != old.isolation {
            Some("SET TRANSACTION ISOLATION LEVEL must be called")
        } else if new.deferrable != old.deferrable {
            Some("SET TRANSACTION [NOT] DEFERRABLE must be called")
        } else {
            (old.read_only && !new.read_only).then_some("transaction read-write mode must be set")
        };
        if let Some(what) = too_late.filter(|_| self.has_snapshot) {
            bail!(ActiveSqlTransaction, "{what} before any query");
        }
        self.state.modes = new;
        Ok(())
    }

    /// Starts a transaction, and gives what its rollback returns to.
    pub fn begin(&mut self) -> SettingsMark {
        self.state.modes = self.state.current.default_modes;
        self.has_snapshot = false;
        self.mark()
    }

    /// Settles the transaction's modes, and gives them if they were not settled before.
    pub fn settle_modes(&mut self) -> Option<Modes> {
        (!std::mem::replace(&mut self.has_snapshot, true)).then_some(self.state.modes)
    }

    pub fn mark(&self) -> SettingsMark {
        self.state.clone()
    }

    pub fn rollback_to(&mut self, mark: &SettingsMark) {
        self.state = mark.clone();
    }

    pub fn commit(&mut self) {
        self.state.current = Arc::clone(&self.state.lasting);
    }
}

impl Values {
    /// The value of a setting that is not a transaction's mode, by its proper name.
    pub fn get(&self, name: &str) -> &str {
        self.shown.get(name).map_or("", String::as_str)
    }
}

fn key(name: &str) -> String {
    definitions::find(name).map_or_else(|| name.to_lowercase(), |found| found.name.to_owned())
}

fn mode_of(key: &str) -> Option<&str> {
    key.strip_prefix("transaction_").filter(|_| definitions::find(key).is_some())
}

pub fn unrecognized(name: &str) -> SqlError {
    sql_error!(UndefinedObject, "unrecognized configuration parameter \"{name}\"")
}

/// The one text that the values of a SET statement stand for.
pub fn join_values(name: &str, values: &[String]) -> Result<String> {
    match (key(name).as_str(), values) {
        ("search_path", _) => {
            let quoted: Vec<_> = values.iter().map(|schema| quote_identifier(schema)).collect();
            Ok(quoted.join(", "))
        }
        ("DateStyle", _) => Ok(values.join(", ")),
        (_, [value]) => Ok(value.clone()),
        _ => bail!(InvalidParameterValue, "SET {name} takes only one argument"),
    }
}
