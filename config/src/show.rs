//! The settings and their mistakes as text that is safe to paste into a bug report.

use bytesize::ByteSize;
use toml::Value;
use url::Url;

use crate::{Config, ConfigError};

/// A key whose name ends so holds a secret. This goes by name so that a new one is hidden unasked.
const SECRET_ENDINGS: &[&str] = &["secret", "password", "token"];

const HIDDEN: &str = "(hidden)";

impl Config {
    /// Every setting as TOML, with the defaults that depend on the machine worked out.
    pub fn in_force(&self) -> Result<String, ConfigError> {
        let mut config = self.clone();
        config.memory.limit = Some(ByteSize(self.memory.limit_bytes()));
        config.result_cache.size = Some(ByteSize(self.result_cache.size_bytes(&self.memory)));
        config.encryption.key_file = Some(self.key_file());
        config.audit.directory = Some(self.audit_directory());
        let unwritable = |error: toml::ser::Error| ConfigError(error.to_string());
        let mut settings = Value::try_from(config).map_err(unwritable)?;
        hide_secrets("", &mut settings);
        toml::to_string(&settings).map_err(unwritable)
    }
}

fn hide_secrets(key: &str, value: &mut Value) {
    match value {
        Value::Table(table) => table.iter_mut().for_each(|(key, value)| hide_secrets(key, value)),
        Value::Array(values) => values.iter_mut().for_each(|value| hide_secrets(key, value)),
        _ if SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending)) => *value = HIDDEN.into(),
        Value::String(text) if let Ok(mut url) = Url::parse(text) => {
            let hid_password = url.password().is_some() && url.set_password(Some(HIDDEN)).is_ok();
            if url.query().is_some() {
                url.set_query(Some(HIDDEN));
            }
            if hid_password || url.query().is_some() {
                *text = url.into();
            }
        }
        _ => {}
    }
}

/// Names the line without quoting it, as it may hold a secret.
pub(crate) fn mistake(mut error: toml::de::Error, text: &str) -> String {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    error.set_input(None);
    format!("line {}: {error}", before.split('\n').count())
}
