//! `DBCC CHECKDB` and `threescore check`.
//!
//! Both open a database's store a second time, for reading only and with caches of their own, and
//! read it as a start would. So they see what is on disk, not what a running server remembers.

use std::collections::HashSet;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocksdb::WriteBatch;
use threescore_types::{Result, SqlError, SqlState, bail, sql_error};

use crate::backup::RestorePoint;
use crate::catalog::Table;
use crate::database::{Database, Version};
use crate::encryption::{Encryption, KeyFile};
use crate::format::directory::Directory;
use crate::format::records::{self, Space};
use crate::recovery;
use crate::rows::{Files, SegmentCache, StoredRun, Verifier};
use crate::shared::{Objects, SharedStorage};
use crate::store::Store;
use crate::transaction::Interrupt;
use crate::warehouse::{DatabaseInfo, MASTER, MASTER_ID};

const SEGMENT_CACHE_BYTES: u64 = 32 << 20;
/// Past this many findings in one database, the rest are only counted.
const DAMAGE_LISTED_MAX: usize = 1000;

/// What was found in one database.
#[derive(Debug, Default)]
pub struct CheckReport {
    pub damage: Vec<Damage>,
    unlisted: usize,
    tables: u64,
    runs: u64,
    indexes: u64,
    rows: u64,
}

#[derive(Debug)]
pub struct Damage {
    /// The table that it makes unreadable, as a phrase, if that is known.
    pub subject: Option<String>,
    pub error: SqlError,
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use SqlState::{ConfigFileError, ObjectNotInPrerequisiteState};
        let Self { tables, runs, indexes, rows, .. } = self;
        let is_obstacle =
            |it: &Damage| matches!(it.error.state, ConfigFileError | ObjectNotInPrerequisiteState);
        match self.damage.len() + self.unlisted {
            0 => write!(f, "no damage")?,
            _ if self.damage.iter().all(is_obstacle) => write!(f, "could not be checked")?,
            count => write!(f, "damage found (findings: {count})")?,
        }
        write!(f, "; checked tables: {tables}, rows: {rows}, runs: {runs}, run indexes: {indexes}")
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subject.iter().try_for_each(|subject| write!(f, "{subject}: "))?;
        write!(f, "{}", self.error.message)?;
        self.error.detail.iter().try_for_each(|detail| write!(f, ". {detail}"))
    }
}

impl Database {
    /// Takes no lock. Commits wait only while the store's log is read.
    pub fn check(&self, interrupt: Interrupt) -> Result<CheckReport> {
        // In this order, one of the two is the version that the store holds, and keeps its files.
        let hold = || (self.commits.in_flight(), self.latest());
        self.files.encryption.with_recorded(|encryption| {
            self.store.with_second_reader(hold, |store, _held| {
                let opened = encryption.and_then(|encryption| Ok((store?, encryption)));
                Check::new(interrupt, &mut HashSet::new()).run(opened, self.files.folder.clone())
            })?
        })
    }
}

/// Checks each database and restore point of a directory that no server is using. It tells of each
/// as it ends, with a phrase that names it.
pub fn check_directory(
    root: &Path,
    key_file: PathBuf,
    shared: Option<Arc<dyn Objects>>,
    mut tell: impl FnMut(&str, &CheckReport) -> Result<()>,
) -> Result<()> {
    if !root.join("databases").is_dir() {
        bail!(ConfigFileError, "no server has been started on \"{}\"", root.display());
    }
    let directory = Directory::lock_existing(root)?;
    if !directory.is_formatted()? {
        bail!(DataCorrupted, "file \"{}\" is missing", root.join("format").display());
    }
    let key_file = Arc::new(KeyFile::new(key_file));
    let shared = shared.map(|objects| SharedStorage::open(root, objects)).transpose()?;
    let open = |folder: &Path| {
        let encryption = Encryption::load(folder, &key_file, shared.clone())?;
        if encryption.is_converting() {
            return Err(sql_error!(
                ObjectNotInPrerequisiteState,
                "it cannot be checked while a change of its encryption is unfinished"
            )
            .detail("Start the server and connect to the database, which finishes the change."));
        }
        Ok((Store::open_read_only(&folder.join("store"), encryption.env())?, encryption))
    };
    // Without the list, which is in master, the folders can still be checked.
    let master = open(&directory.database(MASTER_ID));
    let listed = master.and_then(|(master, _)| list_databases(&master));
    let databases = listed.or_else(|_| -> Result<Vec<_>> {
        let ids = directory.database_folders()?.into_iter().filter(|id| *id != MASTER_ID);
        Ok(ids.map(|id| (id, format!("databases/{id}"))).collect())
    })?;
    let (mut unlisted, mut sound) = (directory.database_folders()?, HashSet::new());
    for (id, name) in [(MASTER_ID, MASTER.to_owned())].into_iter().chain(databases) {
        unlisted.retain(|it| *it != id);
        let (folder, check) = (directory.database(id), Check::new(&|| Ok(()), &mut sound));
        tell(
            &format!("database \"{name}\""),
            &check.run(open(&folder), folder.join("rowgroups"))?,
        )?;
    }
    let unlisted = unlisted.into_iter().map(|id| directory.database(id)).collect();
    for folder in RestorePoint::folders(root, unlisted)? {
        let point = RestorePoint::read(folder.clone());
        let subject = match &point {
            Ok(it) => format!("restore point \"{}\" of \"{}\"", it.name, it.database.name),
            Err(_) => format!("restore point in \"{}\"", folder.display()),
        };
        let check = Check { is_of_copy: true, ..Check::new(&|| Ok(()), &mut sound) };
        tell(&subject, &check.run(point.and_then(|_| open(&folder)), folder.join("rowgroups"))?)?;
    }
    Ok(())
}

fn list_databases(master: &Store) -> Result<Vec<(crate::Oid, String)>> {
    let mut databases = Vec::new();
    master.scan(&Space::Databases.prefix(), |_, record| {
        let DatabaseInfo { id, name, .. } = records::from_json(record, "database")?;
        databases.extend((id != MASTER_ID).then_some((id, name)));
        Ok(())
    })?;
    Ok(databases)
}

struct Check<'a> {
    report: CheckReport,
    interrupt: Interrupt<'a>,
    /// The inodes of the rowgroup files that have passed.
    sound: &'a mut HashSet<u64>,
    /// Restore points are many and share their files, so they get each checksum checked, once.
    is_of_copy: bool,
}

impl<'a> Check<'a> {
    fn new(interrupt: Interrupt<'a>, sound: &'a mut HashSet<u64>) -> Self {
        Self { report: CheckReport::default(), interrupt, sound, is_of_copy: false }
    }

    fn run(
        mut self,
        opened: Result<(Store, Encryption)>,
        rowgroups: PathBuf,
    ) -> Result<CheckReport> {
        let outcome = opened.and_then(|(store, encryption)| {
            let store = Arc::new(store);
            store.verify(self.interrupt)?.into_iter().try_for_each(|it| self.note(None, it))?;
            let cache = SegmentCache::new(SEGMENT_CACHE_BYTES);
            let files = Files::new(rowgroups, &store, &cache, encryption)?;
            self.version(&recovery::read_version(&store, &files, &mut WriteBatch::default())?)
        });
        outcome.or_else(|error| self.note(None, error))?;
        Ok(self.report)
    }

    fn version(&mut self, version: &Version) -> Result<()> {
        let catalog = &version.catalog;
        for table in catalog.objects().filter_map(|object| catalog.table(object.id())) {
            let schema = catalog.schema(table.schema).map_or("?", |schema| &schema.name);
            self.table(version, table, &format!("table \"{schema}.{}\"", table.name))?;
        }
        Ok(())
    }

    fn stored_run(&mut self, verifier: Verifier, run: &StoredRun) -> Result<()> {
        let inode = run.file.path().metadata().ok().map(|it| it.ino());
        if !self.is_of_copy {
            verifier.run(run)?;
        } else if run.file.pages.is_none() && inode.is_none_or(|it| !self.sound.contains(&it)) {
            run.file.verify_extents()?;
        }
        self.sound.extend(inode);
        Ok(())
    }

    fn table(&mut self, version: &Version, table: &Table, subject: &str) -> Result<()> {
        self.report.tables += 1;
        for (partition, stored) in table.partitions.iter().enumerate() {
            let verifier = Verifier { table, partition, interrupt: self.interrupt };
            let contents = version.contents(stored.id);
            self.report.rows += contents.rows;
            let mut errors = Vec::from_iter(version.damaged.get(&stored.id).cloned());
            let deltas = contents.deltas().map(|(_, it)| verifier.piece(it, "the deltastore"));
            errors.extend(deltas.filter_map(Result::err));
            for run in contents.files() {
                self.report.runs += 1;
                if let Err(error) = self.stored_run(verifier, run) {
                    (self.interrupt)()?;
                    errors.push(error);
                    continue;
                }
                for index in run.file.indexes.all().into_iter().filter(|_| !self.is_of_copy) {
                    match verifier.index(run, &index) {
                        Ok(is_used) => self.report.indexes += u64::from(is_used),
                        Err(error) => errors.push(error),
                    }
                }
            }
            errors.into_iter().try_for_each(|error| self.note(Some(subject), error))?;
        }
        Ok(())
    }

    /// Fails with an error that says nothing of the files.
    fn note(&mut self, subject: Option<&str>, error: SqlError) -> Result<()> {
        use SqlState::{AdminShutdown, OutOfMemory, QueryCanceled};
        if matches!(error.state, AdminShutdown | OutOfMemory | QueryCanceled) {
            return Err(error);
        }
        let damage = Damage { subject: subject.map(str::to_owned), error };
        let is_same =
            |it: &Damage| it.subject == damage.subject && it.error.message == damage.error.message;
        if self.report.damage.len() == DAMAGE_LISTED_MAX {
            self.report.unlisted += 1;
        } else if !self.report.damage.iter().any(is_same) {
            self.report.damage.push(damage);
        }
        Ok(())
    }
}
