//! Taking, copying and reading snapshots.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use threescore_types::{Result, SqlError, bail};

use crate::catalog::Table;
use crate::database::{Connection, Database, Version};
use crate::fail_point::FailPoint;
use crate::format::directory::{self, file_error};
use crate::rows::RowgroupFile;
use crate::store::MARK_FILE;
use crate::transaction::Transaction;
use crate::warehouse::{DatabaseInfo, MASTER_ID, Warehouse};

pub(super) const STORE: &str = "store";
pub(super) const ROWGROUPS: &str = "rowgroups";

/// A folder that is removed with this, unless it has been moved away.
pub(crate) struct Draft(pub PathBuf);

impl Draft {
    pub fn new(drafts: &Path) -> Result<Self> {
        let draft = Self(drafts.join(new_folder_name()));
        directory::create_folder(&draft.0.join(ROWGROUPS)).map(|()| draft)
    }

    /// Takes a folder out of its place, which it keeps if this fails.
    pub fn take(drafts: &Path, folder: &Path) -> Result<Self> {
        let draft = drafts.join(new_folder_name());
        move_or_stay(folder, &draft).map(|()| Self(draft))
    }

    /// Makes the names in it durable, and then its own.
    pub fn move_to(self, place: &Path) -> Result<()> {
        let folders = [self.0.join(STORE), self.0.join(ROWGROUPS), self.0.clone()];
        folders.iter().try_for_each(|folder| directory::sync_folder(folder))?;
        FailPoint::SnapshotPlace.hit().map_err(file_error("move", &self.0))?;
        // A power cut could yet show it in that place, so it stays whole until the next start.
        move_or_stay(&self.0, place).inspect_err(|_| std::mem::forget(self))
    }

    /// Fills it from a snapshot, or from the folder of a closed database.
    pub fn copy_of(drafts: &Path, folder: &Path) -> Result<Self> {
        let draft = Self::new(drafts)?;
        directory::create_folder(&draft.0.join(STORE))?;
        for part in [STORE, ROWGROUPS] {
            for name in directory::list(&folder.join(part))? {
                let (from, to) = (folder.join(part).join(&name), draft.0.join(part).join(&name));
                if name.ends_with(".sst") || name.ends_with(".parquet") {
                    directory::link(&from, &to)?;
                } else if part == STORE && !name.starts_with("LOG") && name != "LOCK" {
                    directory::copy(&from, &to)?;
                }
            }
        }
        for name in [crate::encryption::RECORD, MARK_FILE] {
            let path = folder.join(name);
            if path.exists() {
                let record = fs::read(&path).map_err(file_error("read", &path))?;
                directory::replace_privately(&draft.0.join(name), &record)?;
            }
        }
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.0)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("{} stays until the next start: {error}", self.0.display());
        }
    }
}

/// A move that cannot be made durable is taken back.
fn move_or_stay(from: &Path, to: &Path) -> Result<()> {
    directory::move_folder(from, to).inspect_err(|_| drop(directory::move_folder(to, from)))
}

pub(super) fn new_folder_name() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Version {
    /// The Parquet files of all but temporary tables.
    pub(super) fn lasting_files(&self) -> impl Iterator<Item = &Arc<RowgroupFile>> {
        let is_lasting =
            |table: &&Arc<Table>| self.catalog.schema(table.schema).is_some_and(|it| !it.temporary);
        let partitions = self.catalog.tables().filter(is_lasting).flat_map(|it| &it.partitions);
        let contents = partitions.filter_map(|partition| self.partitions.get(&partition.id));
        contents.flat_map(|it| it.files()).map(|run| &run.file).filter(|it| it.pages.is_none())
    }
}

impl Database {
    /// Commits wait for the checkpoint, but not for the links.
    fn snapshot(&self, drafts: &Path) -> Result<Draft> {
        if self.id() == MASTER_ID {
            return Err(SqlError::unsupported("a copy of the master database"));
        }
        let (draft, settled) = (Draft::new(drafts)?, self.files.encryption.settled()?);
        self.sequences.save(&self.store)?;
        // The sync gets past an old failure, and the flush leaves the checkpoint little to do.
        self.store.sync().and_then(|()| self.store.flush())?;
        // The version's files are those that the checkpoint names, and they stay while it is held.
        let checkpoint = |version| self.store.checkpoint(&draft.0.join(STORE)).map(|()| version);
        let version = self.commits.between_groups(self, checkpoint)?;
        let folder = draft.0.join(ROWGROUPS);
        FailPoint::SnapshotLink.hit().map_err(file_error("fill", &folder))?;
        for file in version.lasting_files() {
            directory::link(file.path(), &folder.join(format!("{}.parquet", file.run)))?;
        }
        settled.save_into(&draft.0).map(|()| draft)
    }
}

/// A database as it was at one moment, opened on a copy of its own.
pub struct Snapshot {
    pub(super) connection: Connection,
    pub(super) info: DatabaseInfo,
    /// Last, so that the store is closed before its folder goes.
    draft: Draft,
}

impl Snapshot {
    /// For reading. It must end before the snapshot does.
    pub fn begin(&self) -> Transaction {
        self.connection.begin()
    }

    pub(super) fn close(self) -> Result<Draft> {
        self.connection.database().close().map(|()| self.draft)
    }
}

impl Warehouse {
    /// Fails if its name has passed to another since the caller's permissions were checked.
    pub(super) fn connect_to(&self, database: &DatabaseInfo) -> Result<Connection> {
        let connection = self.connect(&database.name)?;
        if connection.database().id() != database.id {
            bail!(InvalidCatalogName, "database \"{}\" has been renamed or dropped", database.name);
        }
        Ok(connection)
    }

    /// Of a database as it is now.
    pub(super) fn snapshot(&self, database: &DatabaseInfo) -> Result<(Draft, DatabaseInfo)> {
        let connection = self.connect_to(database)?;
        Ok((connection.database().snapshot(&self.points.drafts)?, self.existing(&database.name)?))
    }

    pub(super) fn open_draft(&self, draft: Draft, info: DatabaseInfo) -> Result<Snapshot> {
        let database = Database::open(info.id, &info.name, &draft.0, &self.resources)?;
        Ok(Snapshot { connection: Connection::new(Arc::new(database)), info, draft })
    }
}
