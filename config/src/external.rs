//! What statements may reach outside the warehouse. By default that is nothing.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct External {
    /// The only directories that [`file://`](external-data.md#locations) may read or write.
    /// Absolute paths.
    pub allowed_dirs: Vec<PathBuf>,
    /// One for each bucket that `s3://` may reach.
    pub s3: Vec<Bucket>,
    /// One for each storage account that `abfss://` may reach.
    pub azure: Vec<StorageAccount>,
    /// Where a service principal's secret may be sent, as `https://host`.
    pub token_hosts: Vec<String>,
    /// Lets `IDENTITY = 'Managed Identity'` use the machine's own cloud identity.
    pub use_server_identity: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Bucket {
    /// Its name.
    pub bucket: String,
    /// Where it is.
    #[serde(default = "default_region")]
    pub region: String,
    /// For a service other than Amazon's.
    pub endpoint: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct StorageAccount {
    /// Its name.
    pub account: String,
    /// For a private endpoint or an emulator.
    pub endpoint: Option<String>,
}

pub(crate) fn default_region() -> String {
    "us-east-1".to_owned()
}

impl Default for External {
    fn default() -> Self {
        Self {
            allowed_dirs: Vec::new(),
            s3: Vec::new(),
            azure: Vec::new(),
            token_hosts: vec!["https://login.microsoftonline.com".to_owned()],
            use_server_identity: false,
        }
    }
}

impl External {
    pub(crate) fn validate(&self) -> Result<(), String> {
        if let Some(relative) = self.allowed_dirs.iter().find(|it| it.is_relative()) {
            return Err(format!("external.allowed_dirs must be absolute, not {relative:?}"));
        }
        let buckets = self.s3.iter().flat_map(|it| &it.endpoint);
        let mut urls =
            buckets.chain(self.azure.iter().flat_map(|it| &it.endpoint)).chain(&self.token_hosts);
        match urls.find(|url| !url.starts_with("https://") && !url.starts_with("http://")) {
            Some(url) => Err(format!(
                "an address under [external] must start with https:// or http://, not {url:?}"
            )),
            None => Ok(()),
        }
    }
}
