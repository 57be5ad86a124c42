//! A folder of whole files, for a caller that blocks. A few requests are under way at once.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{Error, ObjectStoreExt};
use threescore_types::{Result, SqlError, bail};
use tokio::task::JoinHandle;

use crate::listing::{Pattern, Reach};
use crate::{Caller, Place, Store, runtime};

const REQUESTS_AT_ONCE: usize = 4;

type Request<T> = JoinHandle<Result<T>>;

/// Names are paths below it.
pub struct Folder {
    store: Arc<Store>,
    path: Path,
    pub caller: Caller,
    changes: VecDeque<Request<()>>,
}

impl Folder {
    pub fn new(place: Place, caller: Caller) -> Result<Self> {
        let Place { store, location } = place;
        let pattern = Pattern::new(&location, Reach::Deep)?;
        if pattern.wildcards > 0 {
            bail!(InvalidParameterValue, "\"{location}\" must be one folder, but has a wildcard");
        }
        store.admit(&pattern.prefix)?;
        Ok(Self { store, path: pattern.prefix, caller, changes: VecDeque::new() })
    }

    pub fn url(&self, name: &str) -> String {
        self.store.url(&self.path_of(name))
    }

    fn path_of(&self, name: &str) -> Path {
        name.split('/').filter(|it| !it.is_empty()).fold(self.path.clone(), Path::join)
    }

    pub(crate) fn start<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        name: &str,
        request: impl FnOnce(Arc<Store>, Path) -> F,
    ) -> Result<Request<T>> {
        let path = self.path_of(name);
        (self.caller.check_cancelled)().and(self.store.admit(&path))?;
        Ok(runtime::handle().spawn(request(self.store.clone(), path)))
    }

    pub(crate) fn start_write(
        &self,
        name: &str,
        draft: &str,
        bytes: Vec<u8>,
    ) -> Result<Request<()>> {
        let draft = self.path_of(draft);
        self.start(name, |store, path| async move { store.replace(&path, &draft, bytes).await })
    }

    pub(crate) fn start_removal(&self, name: &str) -> Result<Request<()>> {
        self.start(name, |store, path| async move {
            match store.objects.delete(&path).await {
                Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(store.failure("remove", &path, error)),
            }
        })
    }

    pub(crate) fn finish<T: Send + 'static>(&self, request: Request<T>) -> Result<T> {
        self.caller.wait(async { request.await.map_err(SqlError::internal)? })
    }

    /// Waits until only so many writes and removals are under way.
    fn settle(&mut self, most: usize) -> Result<()> {
        while self.changes.len() > most
            && let Some(change) = self.changes.pop_front()
        {
            self.finish(change)?;
        }
        Ok(())
    }

    /// The name and size of each file in a folder, which need not exist.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.finish(self.start(folder, |store, path| async move {
            let listed = store.objects.list_with_delimiter(Some(&path)).await;
            let files = listed.map_err(|error| store.failure("list", &path, error))?.objects;
            Ok(files
                .iter()
                .filter_map(|it| Some((it.location.filename()?.into(), it.size)))
                .collect())
        })?)
    }

    /// Hands over each file in turn.
    pub fn read(&self, names: &[String], mut take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
        let mut reads = VecDeque::new();
        for name in names {
            if reads.len() == REQUESTS_AT_ONCE
                && let Some(read) = reads.pop_front()
            {
                take(self.finish(read)?)?;
            }
            reads.push_back(self.start(name, |store, path| async move {
                let read = async { store.objects.get(&path).await?.bytes().await };
                read.await.map_err(|error| store.failure("read", &path, error))
            })?);
        }
        reads.into_iter().try_for_each(|read| take(self.finish(read)?))
    }

    /// Returns before the file is written. A later call reports its failure.
    pub fn write(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        // Two writes of one name may be under way.
        let draft = format!("{name}.{}", uuid::Uuid::new_v4().simple());
        self.changes.push_back(self.start_write(name, &draft, bytes)?);
        self.settle(REQUESTS_AT_ONCE - 1)
    }

    /// Once all earlier writes are durable, replaces this file durably, whole or not at all.
    pub fn commit(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.settle(0)?;
        self.finish(self.start_write(name, &format!("{name}.new"), bytes)?)
    }

    pub fn remove(&mut self, names: &[String]) -> Result<()> {
        for name in names {
            self.changes.push_back(self.start_removal(name)?);
            self.settle(REQUESTS_AT_ONCE - 1)?;
        }
        self.settle(0)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.changes.iter().for_each(JoinHandle::abort);
    }
}
