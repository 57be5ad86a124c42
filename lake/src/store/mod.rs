//! One bucket, container or file system, within what the operator allows.

mod cloud;
mod local;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use threescore_config::External;
use threescore_types::{Result, SqlError, SqlState};

pub use self::cloud::Credential;
use self::local::Fence;
use crate::location::{Location, Service};
use crate::runtime;

/// A store's reply can be a whole page.
const CAUSE_BYTES_MAX: usize = 1000;

pub struct Store {
    pub(crate) service: Service,
    pub(crate) objects: Arc<dyn ObjectStore>,
    fence: Option<Fence>,
    /// What no error may repeat.
    secrets: Vec<String>,
}

impl Store {
    /// Sends nothing yet.
    pub fn open(
        location: &Location,
        credential: Option<&Credential>,
        allowed: &External,
    ) -> Result<Arc<Self>> {
        if matches!(credential, Some(Credential::ServerIdentity)) && !allowed.use_server_identity {
            return Err(cloud::unlisted(
                "the server's own identity",
                "external.use_server_identity",
            ));
        }
        let service = location.service.clone();
        let objects: Arc<dyn ObjectStore> = match &service {
            Service::Local => Arc::new(LocalFileSystem::new()),
            Service::S3 { bucket } => Arc::new(cloud::s3(bucket, credential, allowed)?),
            Service::Azure { account, container } => {
                Arc::new(cloud::azure(account, container, credential, allowed)?)
            }
        };
        let fence = location.is_local().then(|| Fence::new(&allowed.allowed_dirs));
        let secrets = credential.map_or(Vec::new(), Credential::secrets);
        Ok(Arc::new(Self { service, objects, fence, secrets }))
    }

    /// All of this machine's files, for a client.
    pub fn own_files() -> Arc<Self> {
        let objects = Arc::new(LocalFileSystem::new());
        Arc::new(Self { service: Service::Local, objects, fence: None, secrets: Vec::new() })
    }

    /// What a path "from the container's root" starts at. For a file that is the allowed directory
    /// around it, unless the path is itself inside one.
    pub fn root_of(&self, location: &Location, path: &str) -> Result<Location> {
        let around = self.fence.as_ref().filter(|it| it.directory_of(path).is_none());
        match around.and_then(|fence| fence.directory_of(&format!("/{}", location.parts.join("/"))))
        {
            Some(directory) => Location::of_file(directory),
            None => Ok(location.root()),
        }
    }

    pub(crate) fn url(&self, path: &Path) -> String {
        format!("{}{path}", self.service)
    }

    /// Fails if the path, which need not exist, is out of bounds.
    pub(crate) fn admit(&self, path: &Path) -> Result<()> {
        self.fence.as_ref().map_or(Ok(()), |fence| fence.admit(path))
    }

    /// Fails if the file is no longer the one that was listed.
    pub(crate) fn read(
        self: &Arc<Self>,
        file: &ObjectMeta,
        range: Range<u64>,
    ) -> impl Future<Output = Result<Bytes>> + Send + use<> {
        let (store, path) = (self.clone(), file.location.clone());
        let options = GetOptions::new().with_if_match(file.e_tag.clone()).with_range(Some(range));
        runtime::run(async move {
            store.admit(&path)?;
            let read = async { store.objects.get_opts(&path, options).await?.bytes().await };
            read.await.map_err(|error| store.failure("read", &path, error))
        })
    }

    pub(crate) async fn write(self: Arc<Self>, path: Path, text: Vec<u8>) -> Result<()> {
        runtime::run(async move {
            self.admit(&path)?;
            let written = self.objects.put(&path, text.into()).await;
            written.map(drop).map_err(|error| self.failure("write", &path, error))
        })
        .await
    }

    /// Makes a file that was written survive a power cut, as those of a remote store already do.
    pub(crate) fn sync(&self, path: &Path) -> Result<()> {
        if self.service == Service::Local { local::sync(path) } else { Ok(()) }
    }

    /// Replaces a file durably, whole or not at all. A local one is first written as `draft`.
    pub(crate) async fn replace(&self, path: &Path, draft: &Path, bytes: Vec<u8>) -> Result<()> {
        if self.service != Service::Local {
            let written = self.objects.put(path, bytes.into()).await;
            return written.map(drop).map_err(|error| self.failure("write", path, error));
        }
        tokio::task::block_in_place(|| local::replace(path, draft, &bytes)).map_err(|error| {
            SqlError::from(error).prefixed(&format!("could not write \"{}\"", self.url(path)))
        })
    }

    pub(crate) fn failure(&self, action: &str, path: &Path, error: Error) -> SqlError {
        let (state, hint) = match &error {
            Error::NotFound { .. } => (SqlState::UndefinedFile, None),
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
                (SqlState::InsufficientPrivilege, Some("Check the credential."))
            }
            Error::Precondition { .. } => {
                (SqlState::IoError, Some("The file changed while it was read. Try again."))
            }
            _ => (SqlState::IoError, None),
        };
        let message = format!("could not {action} \"{}\": {}", self.url(path), self.cause(&error));
        hint.into_iter().fold(SqlError::new(state, message), SqlError::hint)
    }

    pub(crate) fn cause(&self, error: &dyn std::error::Error) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "***");
        let text = self.secrets.iter().fold(error.to_string(), hide);
        text[..text.floor_char_boundary(CAUSE_BYTES_MAX)].to_owned()
    }
}
