//! The restore points of all databases, and when they expire.
//!
//! A point exists exactly while its folder is in `restore-points/`. The exception is a dropped
//! database's last, which is that database's own folder, left where it was.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, bail, datetime, sql_error};

use super::archive::{checked, with_checksum};
use super::snapshot::{Draft, Snapshot, new_folder_name};
use crate::catalog::Oid;
use crate::fail_point::FailPoint;
use crate::format::directory::{self, file_error};
use crate::format::records;
use crate::warehouse::{DatabaseInfo, Warehouse};

const FOLDER: &str = "restore-points";
const RECORD: &str = "point";
const MAGIC: &str = "threescore-restore-point";

/// Stored as JSON, so names are frozen.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RestorePoint {
    pub name: String,
    pub kind: RestorePointKind,
    /// Microseconds since 1970.
    pub created: i64,
    /// As it was then.
    pub database: DatabaseInfo,
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestorePointKind {
    Automatic,
    UserDefined,
    /// The database as it was when it was dropped.
    Last,
}

#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// A point expires once it is this old,
    pub age: Duration,
    /// and its database has at least this many.
    pub count: usize,
    pub user_defined_max: usize,
    /// How long the points of a dropped database stay.
    pub after_drop: Duration,
}

pub(crate) struct RestorePoints {
    folder: PathBuf,
    pub(super) drafts: PathBuf,
    retention: Retention,
    /// By database, oldest first. No list is empty.
    by_database: Mutex<BTreeMap<Oid, Vec<RestorePoint>>>,
    /// Held while a point is added, copied or removed, so that listing them need not wait.
    turn: Mutex<()>,
}

impl RestorePoint {
    fn new(name: &str, kind: RestorePointKind, database: DatabaseInfo) -> Self {
        Self { name: name.into(), kind, created: datetime::now(), database, folder: PathBuf::new() }
    }

    fn write(&self, folder: &Path) -> Result<()> {
        let record = with_checksum(MAGIC, &records::to_json(self)?);
        directory::replace_privately(&folder.join(RECORD), &record)
    }

    /// The folder of each point, whole or not, given those of the databases that `master` lacks.
    pub(crate) fn folders(root: &Path, unlisted: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let folder = root.join(FOLDER);
        let names = if folder.exists() { directory::list(&folder)? } else { Vec::new() };
        let dropped = unlisted.into_iter().filter(|it| it.join(RECORD).exists());
        Ok(names.into_iter().map(|name| folder.join(name)).chain(dropped).collect())
    }

    pub(crate) fn read(folder: PathBuf) -> Result<Self> {
        let path = folder.join(RECORD);
        let bytes = fs::read(&path).map_err(file_error("read", &path))?;
        let record = checked(MAGIC, &bytes, &path.display().to_string())?;
        Ok(Self { folder, ..records::from_json(record, "restore point")? })
    }

    pub fn is_encrypted(&self) -> Result<bool> {
        crate::encryption::is_encrypted(&self.folder)
    }

    fn age(&self) -> Duration {
        Duration::from_micros((datetime::now() - self.created).max(0) as u64)
    }
}

impl RestorePoints {
    pub fn open(root: &Path, retention: Retention) -> Result<Self> {
        let (folder, drafts) = (root.join(FOLDER), root.join("drafts"));
        let is_new = !folder.exists();
        [&folder, &drafts].into_iter().try_for_each(|it| directory::create_folder(it))?;
        // A crash may have come between a move and its sync, and a power cut could undo that move.
        let parents = [root, &folder, &root.join("databases")];
        match parents.into_iter().try_for_each(directory::sync_folder) {
            Ok(()) => directory::list(&drafts)?.iter().for_each(|it| drop(Draft(drafts.join(it)))),
            Err(error) if is_new => return Err(error),
            Err(error) => tracing::warn!("old drafts stay until the next start: {error}"),
        }
        let (by_database, turn) = Default::default();
        let points = Self { folder, drafts, retention, by_database, turn };
        RestorePoint::folders(root, Vec::new())?.into_iter().for_each(|it| points.load(it));
        Ok(points)
    }

    fn load(&self, folder: PathBuf) {
        match RestorePoint::read(folder) {
            Ok(point) => self.list(point),
            Err(error) => tracing::error!(%error, "a restore point cannot be used"),
        }
    }

    fn list(&self, point: RestorePoint) {
        let mut by_database = self.by_database.lock();
        let points = by_database.entry(point.database.id).or_default();
        points.insert(points.partition_point(|it| it.created <= point.created), point);
    }

    fn of(&self, database: Oid) -> Vec<RestorePoint> {
        self.by_database.lock().get(&database).cloned().unwrap_or_default()
    }

    /// Before `master` forgets a database: marks its folder as one to keep.
    pub fn prepare_drop(&self, database: &DatabaseInfo, folder: &Path, name: &str) -> Result<()> {
        if self.retention.after_drop.is_zero() {
            return Ok(());
        }
        RestorePoint::new(name, RestorePointKind::Last, database.clone()).write(folder)
    }

    /// Keeps, or else discards, the folder of a database that `master` does not name.
    pub fn bury(&self, folder: &Path) -> Result<Option<Draft>> {
        FailPoint::DatabaseBury.pass();
        if !folder.join(RECORD).exists() || self.retention.after_drop.is_zero() {
            return self.discard(folder).map(Some);
        }
        self.load(folder.to_owned());
        Ok(None)
    }

    /// The files go with the result, so a crash never leaves half a snapshot where one is expected.
    pub(super) fn discard(&self, folder: &Path) -> Result<Draft> {
        Draft::take(&self.drafts, folder)
    }

    fn remove(&self, point: &RestorePoint) -> Result<()> {
        let turn = self.turn.lock();
        FailPoint::RestorePointRemove.hit().map_err(file_error("remove", &point.folder))?;
        let draft = point.folder.exists().then(|| self.discard(&point.folder)).transpose()?;
        self.by_database.lock().retain(|_, points| {
            points.retain(|it| it.folder != point.folder);
            !points.is_empty()
        });
        drop((turn, draft));
        Ok(())
    }

    pub(super) fn copy(&self, point: &RestorePoint) -> Result<Draft> {
        let _turn = self.turn.lock();
        if !point.folder.exists() {
            bail!(UndefinedObject, "restore point \"{}\" does not exist", point.name);
        }
        Draft::copy_of(&self.drafts, &point.folder)
    }

    fn require_room(&self, database: Oid, name: &str, kind: RestorePointKind) -> Result<()> {
        let (points, most) = (self.of(database), self.retention.user_defined_max);
        if points.iter().any(|point| point.name == name) {
            bail!(DuplicateObject, "restore point \"{name}\" already exists");
        }
        let alike = points.iter().filter(|point| point.kind == kind).count();
        if kind == RestorePointKind::UserDefined && alike >= most {
            let message = format!("a database can have at most {most} user-defined restore points");
            return Err(sql_error!(ConfigurationLimitExceeded, "{message}")
                .hint("Drop one with DROP RESTORE POINT."));
        }
        Ok(())
    }
}

impl Warehouse {
    /// Each database that has any, dropped or not, with its points from the oldest. A dropped one
    /// is as it was at its last point.
    pub fn restore_points(&self) -> Vec<(DatabaseInfo, Vec<RestorePoint>)> {
        let lists: Vec<_> = self.points.by_database.lock().values().cloned().collect();
        let with_database = |points: Vec<RestorePoint>| {
            let last = &points.last()?.database;
            let current = self.with_database(last.id, Clone::clone);
            Some((current.unwrap_or_else(|| last.clone()), points))
        };
        lists.into_iter().filter_map(with_database).collect()
    }

    /// Oldest first.
    pub fn restore_points_of(&self, database: Oid) -> Vec<RestorePoint> {
        self.points.of(database)
    }

    pub fn create_restore_point(
        &self,
        database: &DatabaseInfo,
        name: &str,
        kind: RestorePointKind,
    ) -> Result<()> {
        // No point may be newer than a dropped database's last.
        let (_connection, id) = (self.connect_to(database)?, database.id);
        self.points.require_room(id, name, kind)?;
        let (draft, info) = self.snapshot(database)?;
        let folder = self.points.folder.join(new_folder_name());
        let point = RestorePoint { folder, ..RestorePoint::new(name, kind, info) };
        point.write(&draft.0)?;
        let _turn = self.points.turn.lock();
        self.points.require_room(id, name, kind)?;
        draft.move_to(&point.folder)?;
        self.points.list(point);
        Ok(())
    }

    /// A dropped database's last point takes its others along.
    pub fn drop_restore_point(&self, point: &RestorePoint) -> Result<()> {
        match point.kind {
            RestorePointKind::Last => {
                self.points.of(point.database.id).iter().try_for_each(|it| self.points.remove(it))
            }
            _ => self.points.remove(point),
        }
    }

    pub fn open_restore_point(&self, point: &RestorePoint) -> Result<Snapshot> {
        let draft = self.points.copy(point)?;
        let [copy, original] = [&draft.0, &point.folder].map(|it| it.display().to_string());
        // The copy is gone by the time that anyone reads of its damage.
        self.open_draft(draft, point.database.clone()).map_err(|it| it.replacing(&copy, &original))
    }

    pub fn expire_restore_points(&self) -> Result<()> {
        let Retention { age, count, after_drop, .. } = self.points.retention;
        // Otherwise a database that is being dropped could lack its last point yet.
        let turn = self.open.lock();
        let mut expired = Vec::new();
        for (database, mut points) in self.restore_points() {
            if self.with_database(database.id, |_| ()).is_some() {
                points.truncate((points.len() + 1).saturating_sub(count));
                expired.extend(points.into_iter().filter(|point| point.age() >= age));
            } else if points.last().is_some_and(|last| last.age() >= after_drop) {
                expired.extend(points);
            }
        }
        drop(turn);
        expired.iter().try_for_each(|point| self.points.remove(point))
    }
}
