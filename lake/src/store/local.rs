//! Keeps `file://` inside the allowed directories.

use std::fs::File;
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
    let mut opened = on_disk(path).ancestors().map(File::open).collect::<Vec<_>>().into_iter();
    opened.next().transpose()?.iter().try_for_each(File::sync_all)?;
    // Those above the allowed directory may be closed to us, and were there before.
    opened.flatten().for_each(|folder| drop(folder.sync_all()));
    Ok(())
}
