//! Keeps `file://` inside the allowed directories.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use object_store::path::Path;
use threescore_types::{Result, bail, sql_error};

pub(super) struct Fence(Vec<PathBuf>);

fn on_disk(path: &Path) -> PathBuf {
    PathBuf::from(format!("/{path}"))
}

impl Fence {
    pub fn new(allowed: &[PathBuf]) -> Self {
        Self(allowed.iter().filter_map(|directory| directory.canonicalize().ok()).collect())
    }

    /// The allowed directory that a path really is in. The path need not exist.
    pub fn directory_of(&self, path: &str) -> Option<&std::path::Path> {
        // A dangling link exists, and leads nowhere.
        let existing =
            std::path::Path::new(path).ancestors().find(|it| it.symlink_metadata().is_ok());
        let real = existing.filter(|it| it.is_absolute())?.canonicalize().ok()?;
        self.0.iter().map(PathBuf::as_path).find(|it| real.starts_with(it))
    }

    pub fn admit(&self, path: &Path) -> Result<()> {
        if self.directory_of(&format!("/{path}")).is_none() {
            return Err(sql_error!(InsufficientPrivilege, "permission denied for file:///{path}")
                .detail("With links resolved, it is outside the directories that are allowed.")
                .hint("The operator lists those in the setting external.allowed_dirs."));
        }
        // Opening a pipe would wait for ever.
        if on_disk(path).metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            bail!(WrongObjectType, "file:///{path} is neither a file nor a folder");
        }
        Ok(())
    }
}

/// Syncs the file, and the folders that may have been made for it.
pub(super) fn sync(path: &Path) -> Result<()> {
    let path = on_disk(path);
    Ok(File::open(&path)?.sync_all().and_then(|()| sync_folders_above(&path))?)
}

fn sync_folders_above(path: &std::path::Path) -> io::Result<()> {
    // Those above the allowed directory may be closed to us or take no sync, and were there before.
    let folders = path.ancestors().skip(1).filter_map(|folder| File::open(folder).ok());
    let mut errors = folders.filter_map(|folder| folder.sync_all().err());
    let is_refusal = |it| matches!(it, ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem);
    errors.find(|error| !is_refusal(error.kind())).map_or(Ok(()), Err)
}

/// Durably, and whole or not at all. `object_store` would rename the file into place unsynced.
pub(super) fn replace(path: &Path, draft: &Path, bytes: &[u8]) -> io::Result<()> {
    let (path, draft) = (on_disk(path), on_disk(draft));
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    drop(fs::remove_file(&draft));
    let mut file = File::create_new(&draft)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all());
    (written.and_then(|()| fs::rename(&draft, &path)))
        .inspect_err(|_| drop(fs::remove_file(&draft)))?;
    sync_folders_above(&path)
}
