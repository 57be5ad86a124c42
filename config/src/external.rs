//! What statements may reach outside the warehouse. By default that is nothing.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct External {
    /// All that statements may reach of the server's own files.
    pub allowed_dirs: Vec<PathBuf>,
    pub s3: Vec<Bucket>,
    pub azure: Vec<StorageAccount>,
    /// Where a service principal's secret may be sent, as `https://host`.
    pub token_hosts: Vec<String>,
    pub use_server_identity: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bucket {
    pub bucket: String,
    #[serde(default = "default_region")]
    pub region: String,
    /// For a service other than Amazon's.
    pub endpoint: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StorageAccount {
    pub account: String,
    /// For a private endpoint or an emulator.
    pub endpoint: Option<String>,
}

fn default_region() -> String {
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
