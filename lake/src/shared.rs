//! The folder in which a cluster keeps its rowgroups. Any thread may use it, and calls block.

use std::ops::Range;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use threescore_config::{Bucket, Cluster, External, StorageAccount};
use threescore_types::{Result, SqlError};

use crate::folder::Folder;
use crate::location::Service;
use crate::{Caller, Credential, Location, Place, Store};

/// No statement can reach it: it is not among the places that `[external]` allows.
pub struct SharedFolder(Folder);

impl SharedFolder {
    pub fn open(config: &Cluster, credential: Option<&Credential>) -> Result<Self> {
        let (location, endpoint) = (Location::parse(&config.storage)?, config.endpoint.clone());
        let mut allowed = External { use_server_identity: true, ..External::default() };
        match location.service.clone() {
            Service::Local => {
                // If a mount is missing, the folder must not be made on this machine's own disk.
                let folder = format!("/{}", location.parts.join("/"));
                std::fs::read_dir(&folder).map_err(|error| {
                    SqlError::from(error).prefixed(&folder).hint("Create the folder, or mount it.")
                })?;
                allowed.allowed_dirs.push(folder.into());
            }
            Service::S3 { bucket } => {
                allowed.s3.push(Bucket { bucket, region: config.region.clone(), endpoint });
            }
            Service::Azure { account, .. } => {
                allowed.azure.push(StorageAccount { account, endpoint })
            }
        }
        let store = Store::open(&location, credential, &allowed)?;
        Folder::new(Place { store, location }, Caller::default()).map(Self)
    }

    pub fn url(&self, name: &str) -> String {
        self.0.url(name)
    }

    pub fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.0.finish(self.0.start(name, |store, path| async move {
            let read = store.objects.get_range(&path, range).await;
            read.map_err(|error| store.failure("read", &path, error))
        })?)
    }

    /// Returns once the file is durable.
    pub fn write(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.0.finish(self.0.start_write(name, &format!("{name}.new"), bytes)?)
    }

    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.0.list(folder)?.into_iter().map(|(name, _)| name).collect())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.0.finish(self.0.start_removal(name)?)
    }
}
