//! Compute nodes, and the storage that they share.

use std::num::NonZeroU32;
use std::path::PathBuf;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::external::default_region;
use crate::require_address;

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    /// The `HOST:PORT` of each compute process. With none, the server does all the work.
    #[serde(default)]
    pub nodes: Vec<String>,
    /// Where this process listens for the others.
    #[serde(default = "default_listen")]
    pub listen: String,
    /// The folder that `threescore cluster-certificates` wrote.
    pub certificates: PathBuf,
    /// The `file://`, `s3://` or `abfss://` folder that holds the rowgroups. Every process needs it.
    pub storage: String,
    /// For an S3 service other than Amazon's, or an Azure private endpoint or emulator.
    pub endpoint: Option<String>,
    /// Of an S3 bucket.
    #[serde(default = "default_region")]
    pub region: String,
    /// As a credential's IDENTITY.
    pub identity: Option<String>,
    /// Holds its SECRET.
    pub secret_file: Option<PathBuf>,
    /// How much of its own disk a compute process uses for copies of rowgroups.
    #[serde(default = "default_cache_size")]
    pub cache_size: ByteSize,
    /// Work that reads fewer rows stays on the control node.
    #[serde(default = "default_min_rows")]
    pub min_rows: u64,
    /// A process that is silent for this long counts as lost.
    #[serde(default = "seconds::<5>")]
    pub timeout_seconds: NonZeroU32,
    /// How often older files move to `storage`, and unused ones are removed from it.
    #[serde(default = "seconds::<300>")]
    pub sweep_seconds: NonZeroU32,
}

fn default_listen() -> String {
    "127.0.0.1:5461".to_owned()
}

fn default_cache_size() -> ByteSize {
    ByteSize::gib(32)
}

fn default_min_rows() -> u64 {
    1_000_000
}

fn seconds<const COUNT: u32>() -> NonZeroU32 {
    const { NonZeroU32::new(COUNT).unwrap() }
}

impl Cluster {
    pub(crate) fn validate(&self) -> Result<(), String> {
        require_address("cluster.listen", &self.listen)?;
        for (place, node) in self.nodes.iter().enumerate() {
            require_address("each of cluster.nodes", node)?;
            if self.nodes[..place].contains(node) {
                return Err(format!("cluster.nodes lists {node:?} twice"));
            }
        }
        match (&self.identity, &self.secret_file) {
            (None, Some(_)) => Err("cluster.secret_file needs cluster.identity".to_owned()),
            _ => Ok(()),
        }
    }
}
