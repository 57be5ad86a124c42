//! The configuration file, as typed and validated settings.
//!
//! Every key is optional and an unknown key is an error, so a misspelt one cannot pass unnoticed.
//! `threescore.toml`, beside this crate's manifest, shows them all. The doc comments of the fields
//! become the manual's reference; see `tests/reference.rs`.

mod backup;
mod cluster;
mod external;
mod security;
mod show;
mod workload;

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

pub use backup::{Backup, RestorePoints};
pub use cluster::Cluster;
pub use external::{Bucket, External, StorageAccount};
pub use security::{Audit, Encryption, Firewall, Tokens};
pub use workload::{Declaration, Log, LogFormat, Monitoring, Workload};

/// Below this the caches and one modest query do not fit.
const MEMORY_BYTES_MIN: u64 = 64 << 20;

/// The share of the machine, or of its cgroup, that the server takes unless told otherwise.
const DEFAULT_MEMORY_PERCENT: u64 = 80;

/// The share of the memory limit that cached results may take unless told otherwise.
const RESULT_CACHE_PERCENT: u64 = 4;

/// Each connection has a thread and a few file descriptors.
const CONNECTIONS_MAX: usize = 10_000;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    /// Without it, the server presents the certificate that it made on its first start.
    pub tls: Option<Tls>,
    pub memory: Memory,
    pub result_cache: ResultCache,
    pub upkeep: Upkeep,
    pub restore_points: RestorePoints,
    /// The [scheduled backup](backup.md#on-a-schedule). Without it, there is none.
    pub backup: Option<Backup>,
    /// Without it, rowgroups are in the data directory and there are no [compute nodes](cluster.md).
    pub cluster: Option<Cluster>,
    pub external: External,
    pub firewall: Firewall,
    /// The issuer for [token login](security.md#tokens). Without it, nobody logs in with a token.
    pub tokens: Option<Tokens>,
    pub encryption: Encryption,
    pub audit: Audit,
    pub workload: Workload,
    pub log: Log,
    pub monitoring: Monitoring,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// `HOST:PORT`. `"0.0.0.0:5460"` listens for other machines, which also need a firewall rule.
    /// Port 0 picks a free port, which the log names.
    pub listen: String,
    /// Holds every database.
    pub data_dir: PathBuf,
    /// At most 10,000. One more session is refused with 53300.
    pub max_connections: NonZeroUsize,
    /// For TLS and the password together.
    pub login_timeout_seconds: NonZeroU32,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:5460".to_owned(),
            data_dir: "threescore-data".into(),
            max_connections: const { NonZeroUsize::new(1024).unwrap() },
            login_timeout_seconds: const { NonZeroU32::new(30).unwrap() },
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// A PEM file: the certificate, followed by any intermediates.
    pub certificate: PathBuf,
    /// A PEM file, not encrypted.
    pub key: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Memory {
    /// [One budget](workload.md#memory) for caches and queries, such as `"8GiB"`; at least 64 MiB.
    /// If unset, 80% of the machine or its cgroup.
    limit: Option<ByteSize>,
    /// For the spill files of all statements together.
    pub spill_limit: ByteSize,
}

impl Default for Memory {
    fn default() -> Self {
        Self { limit: None, spill_limit: ByteSize::gib(256) }
    }
}

impl Memory {
    /// The one budget of caches and queries.
    pub fn limit_bytes(&self) -> u64 {
        self.limit.map_or_else(|| machine_bytes() / 100 * DEFAULT_MEMORY_PERCENT, |limit| limit.0)
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResultCache {
    /// Whether a new database starts with the [result cache](statistics.md#result-cache) on.
    pub on_for_new_databases: bool,
    /// For all databases; at most a quarter of `memory.limit`. If unset, 4% of that.
    size: Option<ByteSize>,
    /// A larger result is not cached, nor is one larger than a quarter of the cache.
    result_size_max: ByteSize,
    /// A result that nobody asks for in this long is evicted.
    pub idle_seconds: NonZeroU32,
}

impl Default for ResultCache {
    fn default() -> Self {
        Self {
            on_for_new_databases: false,
            size: None,
            result_size_max: ByteSize::mib(32),
            idle_seconds: const { NonZeroU32::new(48 * 3600).unwrap() },
        }
    }
}

impl ResultCache {
    /// Over all databases.
    pub fn size_bytes(&self, memory: &Memory) -> u64 {
        self.size.map_or_else(|| memory.limit_bytes() / 100 * RESULT_CACHE_PERCENT, |size| size.0)
    }

    /// No one result may push out more than a quarter of the others.
    pub fn result_bytes_max(&self, memory: &Memory) -> u64 {
        self.result_size_max.0.min(self.size_bytes(memory) / 4)
    }
}

fn machine_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let cgroup = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    system.total_memory().min(cgroup)
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Upkeep {
    /// How long a table goes without changes before the [tuple mover](tables.md#rowgroups) tidies
    /// it.
    pub quiet_milliseconds: NonZeroU32,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self { quiet_milliseconds: const { NonZeroU32::new(10_000).unwrap() } }
    }
}

/// What the command line says, which beats the file.
#[derive(Debug, Default)]
pub struct Overrides {
    pub listen: Option<String>,
    pub data_dir: Option<PathBuf>,
}

#[derive(Debug)]
pub struct ConfigError(String);

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

impl Config {
    pub fn load(file: Option<&Path>, overrides: Overrides) -> Result<Self, ConfigError> {
        let mut config = file.map(Self::read).transpose()?.unwrap_or_default();
        config.server.listen = overrides.listen.unwrap_or(config.server.listen);
        config.server.data_dir = overrides.data_dir.unwrap_or(config.server.data_dir);
        config.validate().map_err(ConfigError)?;
        Ok(config)
    }

    fn read(file: &Path) -> Result<Self, ConfigError> {
        let name = file.display();
        let text = std::fs::read_to_string(file)
            .map_err(|error| ConfigError(format!("could not read {name}: {error}")))?;
        toml::from_str(&text)
            .map_err(|error| ConfigError(format!("{name}: {}", show::mistake(error, &text))))
    }

    fn validate(&self) -> Result<(), String> {
        require_address("server.listen", &self.server.listen)?;
        if self.server.data_dir.as_os_str().is_empty() {
            return Err("server.data_dir must not be empty".to_owned());
        }
        if self.server.max_connections.get() > CONNECTIONS_MAX {
            return Err(format!("server.max_connections must be at most {CONNECTIONS_MAX}"));
        }
        if let Some(limit) = self.memory.limit.filter(|limit| limit.0 < MEMORY_BYTES_MIN) {
            let least = ByteSize(MEMORY_BYTES_MIN);
            return Err(format!("memory.limit must be at least {least}, not {limit}"));
        }
        if self.result_cache.size.is_some_and(|size| size.0 > self.memory.limit_bytes() / 4) {
            return Err("result_cache.size must be at most a quarter of memory.limit".to_owned());
        }
        self.validate_security()?;
        self.backup.iter().try_for_each(Backup::validate)?;
        self.cluster.iter().try_for_each(Cluster::validate)?;
        self.external.validate()
    }
}

fn require_address(setting: &str, address: &str) -> Result<(), String> {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(()),
        _ => Err(format!("{setting} must be HOST:PORT, not {address:?}")),
    }
}
