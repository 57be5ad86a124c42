//! The storage that the nodes share, and the thread that keeps it tidy.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use threescore_config::Config;
use threescore_lake::{Credential, SharedFolder};
use threescore_storage::Objects;
use threescore_types::Result;

use crate::server::Server;

struct Shared(SharedFolder);

pub fn shared_storage(config: &Config) -> Result<Option<Arc<dyn Objects>>> {
    let Some(config) = &config.cluster else { return Ok(None) };
    let credential =
        Credential::configured(config.identity.as_deref(), config.secret_file.as_deref());
    let folder = credential.and_then(|it| SharedFolder::open(config, it.as_ref()));
    Ok(Some(Arc::new(Shared(folder.map_err(|error| error.prefixed("cluster.storage"))?))))
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url(""))
    }
}

impl Objects for Shared {
    fn url(&self, name: &str) -> String {
        self.0.url(name)
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.0.read(name, range)
    }

    fn write(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.0.write(name, bytes)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.0.list(folder)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.0.remove(name)
    }
}

pub struct Sweeper {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Sweeper {
    /// `None` without shared storage.
    pub fn start(server: &Server) -> Result<Option<Self>> {
        let Some(config) = &server.config.cluster else { return Ok(None) };
        let interval = Duration::from_secs(config.sweep_seconds.get().into());
        let ((stop, stopped), warehouse) = (mpsc::channel(), Arc::clone(&server.warehouse));
        let work = move || {
            let goes_on = || stopped.try_recv() == Err(TryRecvError::Empty);
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = warehouse.tend_shared_storage(&goes_on) {
                    tracing::error!(%error, "could not tidy shared storage");
                }
            }
        };
        Ok(Some(Self { stop, thread: thread::Builder::new().name("sweeper".into()).spawn(work)? }))
    }

    pub fn stop(self) {
        drop(self.stop);
        if self.thread.join().is_err() {
            tracing::warn!("the tidying of shared storage had stopped on a panic");
        }
    }
}
