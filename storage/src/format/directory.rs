//! The data directory: its lock, its format version and where things are in it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use threescore_types::{Result, SqlError, bail, sql_error};

use crate::FailPoint;
use crate::catalog::Oid;

const FORMAT_VERSION: u32 = 1;

pub(crate) struct Directory {
    root: PathBuf,
    /// The system releases the lock when the process ends, however it ends.
    _lock: File,
}

impl Directory {
    pub fn lock(root: &Path) -> Result<Self> {
        let mut builder = fs::DirBuilder::new();
        let databases = root.join("databases");
        (builder.recursive(true).mode(0o700).create(&databases))
            .map_err(file_error("create", &databases))?;
        Self::lock_existing(root)
    }

    /// Creates nothing but the lock's file, should that be missing.
    pub fn lock_existing(root: &Path) -> Result<Self> {
        Ok(Self { root: root.to_owned(), _lock: lock_folder(root, "data directory")? })
    }

    /// Whether a first start has finished here. Fails on a format that this build cannot read.
    pub fn is_formatted(&self) -> Result<bool> {
        let path = self.root.join("format");
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            other => other.map_err(file_error("read", &path))?,
        };
        match String::from_utf8_lossy(&text).trim().parse::<u32>() {
            Ok(FORMAT_VERSION) => Ok(true),
            Ok(version) => Err(sql_error!(
                ObjectNotInPrerequisiteState,
                "data directory \"{}\" has format version {version}, but this server reads \
                 version {FORMAT_VERSION}",
                self.root.display()
            )
            .detail(format!("The version is in the file \"{}\".", path.display()))
            .hint("Start the release of Threescore that last used it, or a newer one.")),
            Err(_) => bail!(DataCorrupted, "file \"{}\" holds no format version", path.display()),
        }
    }

    pub fn mark_formatted(&self) -> Result<()> {
        let (draft, path) = (self.root.join("format.new"), self.root.join("format"));
        write_durably(&draft, format!("{FORMAT_VERSION}\n").as_bytes())?;
        // The directory's own name, which the server may have made too.
        let parent = std::path::absolute(&self.root)?.parent().map(Path::to_owned);
        parent.iter().for_each(|parent| drop(sync_folder(parent)));
        FailPoint::FormatRename.hit()?;
        fs::rename(&draft, &path).map_err(file_error("create", &path))?;
        sync_folder(&self.root)
    }

    pub fn database(&self, id: Oid) -> PathBuf {
        self.root.join("databases").join(id.to_string())
    }

    /// The databases that have a folder.
    pub fn database_folders(&self) -> Result<Vec<Oid>> {
        let names = list(&self.root.join("databases"))?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}

/// Makes the folder if need be. The lock lasts as long as the result.
pub(crate) fn lock_folder(root: &Path, what: &str) -> Result<File> {
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(0o700).create(root).map_err(file_error("create", root))?;
    let path = root.join("lock");
    let lock =
        File::open(&path).or_else(|_| File::create(&path)).map_err(file_error("open", &path))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(file_error("lock", &path)(error)),
        Err(TryLockError::WouldBlock) => Err(sql_error!(
            ObjectInUse,
            "{what} \"{}\" is in use by another server",
            root.display()
        )
        .hint(format!("Stop that server, or choose another {what}."))),
    }
}

/// Held for reading while a rowgroup file gets another name, by a link or by its folder's move.
static RELINKING: RwLock<()> = RwLock::new(());

/// Runs a search of the data directory that no file can slip past.
pub(crate) fn without_relinking<T>(search: impl FnOnce() -> T) -> T {
    let _held = RELINKING.write();
    search()
}

pub(crate) fn list(folder: &Path) -> Result<Vec<String>> {
    let names = || {
        let entries = fs::read_dir(folder)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    };
    let names: io::Result<_> = names();
    names.map_err(file_error("list", folder))
}

/// Returns once the file and its name would survive a power cut.
pub(crate) fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = File::create(path)?;
        FailPoint::FileWrite.hit()?;
        file.write_all(bytes)?;
        FailPoint::FileSync.hit()?;
        file.sync_all()
    };
    write().map_err(file_error("write", path))?;
    path.parent().map_or(Ok(()), sync_folder)
}

/// Replaces a file, whole or not at all, by one that only its owner can read.
pub(crate) fn replace_privately(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("new");
    let write = || {
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        FailPoint::FileRename.hit()?;
        fs::rename(&draft, path)?;
        std::path::absolute(path)
    };
    let path = write().map_err(file_error("write", path))?;
    path.parent().map_or(Ok(()), sync_folder)
}

pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    let folder = FailPoint::FolderSync.hit().and_then(|()| File::open(path));
    folder.and_then(|folder| folder.sync_all()).map_err(file_error("sync", path))
}

pub(crate) fn file_error(action: &str, path: &Path) -> impl FnOnce(io::Error) -> SqlError {
    move |error| {
        let cause = SqlError::from(error);
        SqlError::new(cause.state, format!("could not {action} \"{}\": {cause}", path.display()))
    }
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(file_error("create", path))
}

/// A second name for a file that never changes. It is durable once its folder is synced.
pub(crate) fn link(file: &Path, name: &Path) -> Result<()> {
    let _relinking = RELINKING.read();
    fs::hard_link(file, name).map_err(file_error("link", file))
}

/// Returns once the contents would survive a power cut. The name does once its folder is synced.
pub(crate) fn write_streamed(
    path: &Path,
    fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let mut file = File::create_new(path).map_err(file_error("create", path))?;
    FailPoint::FileWrite.hit().map_err(file_error("write", path))?;
    fill(&mut |bytes| file.write_all(bytes).map_err(file_error("write", path)))?;
    FailPoint::FileSync.hit().and_then(|()| file.sync_all()).map_err(file_error("write", path))
}

/// As [`write_streamed`].
pub(crate) fn copy(file: &Path, name: &Path) -> Result<()> {
    let copy = || {
        let mut copy = File::create_new(name)?;
        io::copy(&mut File::open(file)?, &mut copy)?;
        copy.sync_all()
    };
    copy().map_err(file_error("copy", file))
}

/// Returns once the new name would survive a power cut.
pub(crate) fn move_folder(from: &Path, to: &Path) -> Result<()> {
    let relinking = RELINKING.read();
    fs::rename(from, to).map_err(file_error("move", from))?;
    drop(relinking);
    [to, from].into_iter().flat_map(Path::parent).try_for_each(sync_folder)
}
