//! Workload groups and classifiers that the file declares, and the settings of logs and metrics.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// The keys are the parameters of CREATE WORKLOAD GROUP and CLASSIFIER, whose rules apply.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    /// One for each group. Its other keys are the [parameters](workload.md#groups-and-classifiers)
    /// of CREATE WORKLOAD GROUP, in lower case.
    pub groups: Vec<Declaration>,
    /// The same for CREATE WORKLOAD CLASSIFIER.
    pub classifiers: Vec<Declaration>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
pub struct Declaration {
    /// The database that it belongs to.
    pub database: String,
    /// SQL cannot change or drop what has this name.
    pub name: String,
    #[serde(flatten)]
    parameters: toml::Table,
}

impl Declaration {
    /// As a statement would give them: names in capitals, and values as text.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let text =
            |value: &toml::Value| value.as_str().map_or_else(|| value.to_string(), From::from);
        self.parameters.iter().map(|(name, value)| (name.to_uppercase(), text(value))).collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// `"text"`, or `"json"` for one object to a line of [the log](monitoring.md#the-log).
    pub format: LogFormat,
    /// A statement that takes this long is logged, with its text; 0 logs none.
    pub slow_query_milliseconds: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Monitoring {
    /// The IP address and port for [metrics and health](monitoring.md#metrics-and-health). If
    /// unset, they are not served.
    pub listen: Option<SocketAddr>,
}
