//! A statement's named options. Each is taken once, and one that is left over is an error.

use std::collections::BTreeMap;

use itertools::Itertools;
use threescore_syntax::{NamedOptions, NamedValue};
use threescore_types::{Result, SqlError, bail, sql_error};

pub struct Options {
    /// What they are the options of, for messages.
    subject: &'static str,
    left: NamedOptions,
}

fn invalid(name: &str, value: &str, expected: &str) -> SqlError {
    sql_error!(InvalidParameterValue, "{name} must be {expected}, not \"{value}\"")
}

impl Options {
    pub fn new(subject: &'static str, options: &NamedOptions) -> Self {
        Self { subject, left: options.clone() }
    }

    pub fn of_stored(subject: &'static str, stored: &BTreeMap<String, String>) -> Self {
        let left = stored.iter().map(|(name, it)| (name.clone(), NamedValue::Simple(it.clone())));
        Self { subject, left: left.collect() }
    }

    /// All that are left, which must be simple.
    pub fn into_stored(mut self) -> Result<BTreeMap<String, String>> {
        let names: Vec<String> = self.left.iter().map(|(name, _)| name.clone()).collect();
        names.into_iter().map(|name| self.required(&name).map(|value| (name, value))).collect()
    }

    fn take(&mut self, name: &str) -> Option<NamedValue> {
        Some(self.left.remove(self.left.iter().position(|(it, _)| it == name)?).1)
    }

    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        match self.take(name) {
            None => Ok(None),
            Some(NamedValue::Simple(text)) => Ok(Some(text)),
            Some(NamedValue::List(_)) => bail!(SyntaxError, "{name} takes one value"),
        }
    }

    pub fn required(&mut self, name: &str) -> Result<String> {
        self.text(name)?.ok_or_else(|| sql_error!(SyntaxError, "{} needs {name}", self.subject))
    }

    pub fn is_list(&self, name: &str) -> bool {
        self.left.iter().any(|(it, value)| it == name && matches!(value, NamedValue::List(_)))
    }

    pub fn list(&mut self, name: &'static str) -> Result<Option<Self>> {
        match self.take(name) {
            None => Ok(None),
            Some(NamedValue::List(left)) => Ok(Some(Self { subject: name, left })),
            Some(NamedValue::Simple(_)) => {
                bail!(SyntaxError, "{name} takes options in parentheses")
            }
        }
    }

    pub fn choice<T: Clone>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let choose = |text: String| {
            let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
            let words = || choices.iter().map(|(word, _)| word).join(" or ");
            found.map(|(_, it)| it.clone()).ok_or_else(|| invalid(name, &text, &words()))
        };
        self.text(name)?.map(choose).transpose()
    }

    pub fn switch(&mut self, name: &str) -> Result<bool> {
        let words = [("ON", true), ("OFF", false), ("TRUE", true), ("FALSE", false)];
        Ok(self.choice(name, &words)?.unwrap_or(false))
    }

    pub fn count(&mut self, name: &str, least: u64) -> Result<Option<u64>> {
        let parse = |text: String| {
            let count = text.trim().parse().ok().filter(|count| *count >= least);
            count.ok_or_else(|| invalid(name, &text, &format!("a whole number from {least}")))
        };
        self.text(name)?.map(parse).transpose()
    }

    /// Fails with 0A000 if one of these was given.
    pub fn refuse(&mut self, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| self.take(name).is_some()) {
            Some(name) => Err(SqlError::unsupported(format!("option {name} of {}", self.subject))),
            None => Ok(()),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.left.first() {
            Some((name, _)) => Err(sql_error!(
                SyntaxError,
                "option {name} does not apply to this {}",
                self.subject
            )
            .hint("Check its spelling, and that it is for this type of file.")),
            None => Ok(()),
        }
    }
}
