//! Removes the objects that nothing points to.
//!
//! The order makes it safe beside any other work. An object that is listed had its lease by then. If
//! that lease has ended by the next step, its pointer was written before the third, during which no
//! pointer can be linked or moved past the search.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use threescore_types::{Result, bail};

use super::{Pointer, SharedStorage};
use crate::FailPoint;
use crate::format::directory::{self, file_error};

impl SharedStorage {
    /// `expected` lists the folders of all databases and restore points. If one is missing, it may come
    /// back with its pointers, so nothing is removed.
    pub fn sweep(&self, expected: impl Fn() -> Vec<PathBuf>) -> Result<()> {
        let mut claim = self.claim.lock();
        claim.renew(&self.root, &*self.objects)?;
        let (folder, may_sweep) = (format!("{:016x}", claim.owner), claim.may_sweep());
        drop(claim);
        if !may_sweep {
            return Ok(());
        }
        let names = self.objects.list(&folder)?;
        let leases = self.leases.lock().clone();
        let (mut found, earlier) = (Found::default(), expected());
        directory::without_relinking(|| search(&self.root, &mut found))?;
        let is_missed =
            |it: &PathBuf| earlier.contains(it) && !found.folders.contains(&it.join("store"));
        if let Some(missing) = expected().into_iter().find(is_missed) {
            bail!(
                UndefinedFile,
                "folder \"{}\" is missing, so no file is removed",
                missing.display()
            );
        }
        let is_litter = |name: &&String| {
            Pointer::parse_name(name)
                .is_some_and(|it| !leases.contains(&it.0) && !found.pointers.contains(&it))
        };
        names.iter().filter(is_litter).try_for_each(|name| {
            FailPoint::SharedRemove.hit()?;
            self.objects.remove(&format!("{folder}/{name}"))
        })
    }
}

#[derive(Default)]
struct Found {
    /// The lease and the id of each.
    pointers: HashSet<(u64, u64)>,
    folders: HashSet<PathBuf>,
}

fn search(folder: &Path, found: &mut Found) -> Result<()> {
    found.folders.insert(folder.to_owned());
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    for entry in unless_gone(entries).map_err(file_error("list", folder))?.unwrap_or_default() {
        let path = entry.path();
        if path.extension().is_some_and(|it| it == "parquet") {
            let pointer = unless_gone(File::open(&path).and_then(|it| Pointer::read(&it)));
            let pointer = pointer.map_err(file_error("read", &path))?.flatten();
            found.pointers.extend(pointer.map(|it| (it.prefix.lease, it.id)));
        } else if entry.file_name() != "lost+found" {
            let kind = unless_gone(fs::metadata(&path)).map_err(file_error("read", &path))?;
            kind.filter(fs::Metadata::is_dir).map_or(Ok(()), |_| search(&path, found))?;
        }
    }
    Ok(())
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
