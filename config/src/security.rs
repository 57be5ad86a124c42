//! The settings of the firewall, token login, encryption and auditing.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::Config;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Firewall {
    /// Networks by name, such as `office = "203.0.113.0/24"`. Only loopback is admitted without [a
    /// rule](security.md#firewall). SQL can add more, but not change these.
    pub rules: BTreeMap<String, IpNet>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Tokens {
    /// What a token's `iss` must be.
    pub issuer: String,
    /// What a token's `aud` must hold.
    pub audience: String,
    /// The issuer's JSON Web Key Set. With neither this nor `keys_file`, the issuer is asked.
    pub keys_url: Option<String>,
    /// The same, as a file.
    pub keys_file: Option<PathBuf>,
    /// The claim that names the user.
    #[serde(default = "subject")]
    pub user_claim: String,
    /// The claim that lists the user's groups.
    #[serde(default = "groups")]
    pub groups_claim: String,
}

fn subject() -> String {
    "sub".to_owned()
}

fn groups() -> String {
    "groups".to_owned()
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Encryption {
    /// The server's [key](security.md#encryption), outside the data directory. If unset,
    /// `server.data_dir` with `.key` added.
    pub(crate) key_file: Option<PathBuf>,
    /// The age at which the server's key is rotated; 0 leaves that to the operator.
    pub rotate_after_days: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    /// Keeps an [audit log](security.md#auditing) of every database, beside those of databases with
    /// AUDITING on.
    pub server: bool,
    /// If unset, `server.data_dir` with `.audit` added.
    pub(crate) directory: Option<PathBuf>,
    /// Older days are removed; 0 keeps everything.
    pub retention_days: u32,
    /// With THREAT_DETECTION on, a login from one of these raises an alert.
    pub suspicious_networks: Vec<IpNet>,
}

impl Config {
    pub fn key_file(&self) -> PathBuf {
        self.encryption.key_file.clone().unwrap_or_else(|| self.beside_data("key"))
    }

    /// Outside the data directory too, because the log quotes values from encrypted databases.
    pub fn audit_directory(&self) -> PathBuf {
        self.audit.directory.clone().unwrap_or_else(|| self.beside_data("audit"))
    }

    fn beside_data(&self, extension: &str) -> PathBuf {
        let data = &self.server.data_dir;
        // A path such as "." has no name of its own to extend.
        let named = if data.file_name().is_some() { data.clone() } else { resolved(data) };
        named.with_added_extension(extension)
    }

    pub(crate) fn validate_security(&self) -> Result<(), String> {
        if resolved(&self.key_file()).starts_with(resolved(&self.server.data_dir)) {
            return Err("encryption.key_file must be outside server.data_dir".to_owned());
        }
        match &self.tokens {
            Some(Tokens { keys_url: Some(_), keys_file: Some(_), .. }) => {
                Err("give tokens.keys_url or tokens.keys_file, not both".to_owned())
            }
            Some(tokens) if tokens.issuer.is_empty() || tokens.audience.is_empty() => {
                Err("tokens.issuer and tokens.audience must not be empty".to_owned())
            }
            _ => Ok(()),
        }
    }
}

/// Absolute, and free of links as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(real).unwrap_or_else(|| path.clone())
}
