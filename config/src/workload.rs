//! Workload groups and classifiers that the file declares, and the settings of logs and metrics.

use std::net::SocketAddr;

use serde::Deserialize;

/// The keys are the parameters of CREATE WORKLOAD GROUP and CLASSIFIER, whose rules apply.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    pub groups: Vec<Declaration>,
    pub classifiers: Vec<Declaration>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Declaration {
    pub database: String,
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

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    /// 0 logs none.
    pub slow_query_milliseconds: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Monitoring {
    /// Where `/metrics` and `/health` are served, if they are.
    pub listen: Option<SocketAddr>,
}
