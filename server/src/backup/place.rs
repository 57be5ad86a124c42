//! The folder of a backup, as storage uses it.

use threescore_lake::{Caller, Folder, Place};
use threescore_storage::BackupPlace;
use threescore_types::{Result, bail};

use crate::server::Server;

/// While it lives, nothing else on this server uses the folder: a backup removes pieces that
/// another backup, or a restore, would count on.
pub struct Claimed<'a> {
    server: &'a Server,
    folder: Folder,
}

impl<'a> Claimed<'a> {
    pub fn new(server: &'a Server, place: Place, caller: Caller) -> Result<Self> {
        let folder = Folder::new(place, caller)?;
        let url = folder.url("");
        if !server.backup_runs.places_in_use.lock().insert(url.clone()) {
            bail!(ObjectInUse, "another backup or restore is using \"{url}\"");
        }
        Ok(Self { server, folder })
    }
}

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        self.server.backup_runs.places_in_use.lock().remove(&self.folder.url(""));
    }
}

impl BackupPlace for Claimed<'_> {
    fn url(&self, name: &str) -> String {
        self.folder.url(name)
    }

    fn list(&mut self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.folder.list(folder)
    }

    fn read(&mut self, names: &[String], take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.folder.read(names, |bytes| take(&bytes))
    }

    fn write(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.folder.write(name, bytes)
    }

    fn commit(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.folder.commit(name, bytes)
    }

    fn remove(&mut self, names: &[String]) -> Result<()> {
        self.folder.remove(names)
    }

    fn check_cancelled(&self) -> Result<()> {
        (self.folder.caller.check_cancelled)()
    }
}
