//! A data directory: its logins, its databases, and what they share.
//!
//! `master` is a database like the others, whose store also lists the logins and the databases. A
//! database exists exactly while that list names it; a folder that it does not name is a dropped
//! database's last restore point, or litter.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard, RwLock};
use rocksdb::WriteBatch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlError, bail, sql_error};

use crate::backup::{RestorePoints, Retention};
use crate::catalog::{FIRST_LOGIN, Oid};
use crate::database::{Connection, Database, Resources};
use crate::encryption::{self, EncryptionChange, KeyFile};
use crate::format::directory::Directory;
use crate::format::records::{self, Space};
use crate::logins::{Login, LoginChanges, Logins};
use crate::mover;
use crate::rows::{SegmentCache, run_bytes_max};
use crate::shared::{Objects, SharedStorage};
use crate::store::StoreBudget;
use crate::workload::WorkloadSettings;

pub const MASTER: &str = "master";
/// Where PostgreSQL's tools connect when they are given no database.
const MASTER_ALIAS: &str = "postgres";
pub(crate) const MASTER_ID: Oid = 1;

/// How long DROP DATABASE waits for sessions that are on their way out.
const DISCONNECT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Options {
    /// For the segment cache. A load also takes up to a quarter of this, and at most 512 MiB.
    pub segment_cache_bytes: u64,
    /// For RocksDB's block cache and write buffers, over all databases.
    pub row_cache_bytes: u64,
    /// How long a table goes without changes before the tuple mover tidies it.
    pub quiet_time: Duration,
    /// For new databases.
    pub switches: Switches,
    /// Holds the server's key. It need not exist until a database is encrypted.
    pub key_file: PathBuf,
    pub retention: Retention,
    /// Where rowgroup files go, if not in the data directory.
    pub shared: Option<Arc<dyn Objects>>,
}

/// What `master` keeps for the server, outside any transaction.
#[derive(Debug, Clone, Copy)]
pub enum ServerRecord {
    FirewallRules,
    /// Who has entered this database lately.
    Sightings(Oid),
}

impl ServerRecord {
    fn id(self) -> Oid {
        match self {
            Self::FirewallRules => 0,
            Self::Sightings(database) => database,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DatabaseInfo {
    pub id: Oid,
    pub name: String,
    pub owner: Oid,
    pub comment: Option<String>,
    /// Microseconds since 1970. `master` has none.
    #[serde(default)]
    pub created: Option<i64>,
    /// The name of one of SQL Server's collations, if text has one unless told otherwise.
    #[serde(default)]
    pub collation: Option<String>,
    #[serde(default)]
    pub auditing: bool,
    #[serde(default)]
    pub threat_detection: bool,
    #[serde(default)]
    pub switches: Switches,
    #[serde(default)]
    pub workload: WorkloadSettings,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(default)]
pub struct Switches {
    pub auto_create_statistics: bool,
    pub result_set_caching: bool,
}

impl Default for Switches {
    fn default() -> Self {
        Self { auto_create_statistics: true, result_set_caching: false }
    }
}

type Open = HashMap<Oid, Arc<Database>>;

pub struct Warehouse {
    pub(crate) master: Arc<Database>,
    logins: RwLock<Logins>,
    /// Whoever changes logins holds this lock, so that readers need not wait for the disk.
    logins_turn: Mutex<()>,
    databases: RwLock<BTreeMap<String, DatabaseInfo>>,
    /// Databases open on first use. Whoever creates, opens or drops one holds this lock.
    pub(crate) open: Mutex<Open>,
    pub(crate) points: RestorePoints,
    pub(crate) resources: Resources,
    new_switches: Switches,
    mover: Mutex<Option<JoinHandle<()>>>,
    /// Last, so that the lock outlives the stores.
    pub(crate) directory: Directory,
}

impl Warehouse {
    /// Creates the directory if need be. It starts with `master` alone, and no logins.
    pub fn open(path: &Path, options: Options) -> Result<Arc<Self>> {
        let directory = Directory::lock(path)?;
        let resources = Resources {
            key_file: Arc::new(KeyFile::new(options.key_file)),
            stores: StoreBudget::new(options.row_cache_bytes),
            segments: SegmentCache::new(options.segment_cache_bytes),
            run_bytes_max: run_bytes_max(options.segment_cache_bytes),
            shared: options.shared.map(|objects| SharedStorage::open(path, objects)).transpose()?,
            mover: mover::Requests::new(options.quiet_time),
        };
        let folder = directory.database(MASTER_ID);
        if !directory.is_formatted()? {
            if directory.database_folders()?.iter().any(|id| *id != MASTER_ID) {
                let path = path.display();
                bail!(DataCorrupted, "data directory \"{path}\" has databases but no format file");
            }
            Database::create(&folder, FIRST_LOGIN, &resources)?;
            directory.mark_formatted()?;
        }
        let master = Arc::new(Database::open(MASTER_ID, MASTER, &folder, &resources)?);
        let mut logins = Logins::default();
        for login in read_list(&master, Space::Logins, |it: &Login| &it.name)?.into_values() {
            logins.put(Arc::new(login));
        }
        let mut databases = read_list(&master, Space::Databases, |it: &DatabaseInfo| &it.name)?;
        databases.entry(MASTER.into()).or_insert_with(|| DatabaseInfo {
            id: MASTER_ID,
            name: MASTER.into(),
            owner: FIRST_LOGIN,
            comment: None,
            auditing: false,
            threat_detection: false,
            created: None,
            collation: None,
            switches: Switches::default(),
            workload: WorkloadSettings::default(),
        });
        let points = RestorePoints::open(path, options.retention)?;
        for id in directory.database_folders()? {
            if databases.values().all(|database| database.id != id) {
                points.bury(&directory.database(id))?;
            }
        }
        Ok(Arc::new(Self {
            open: Mutex::new(HashMap::from([(MASTER_ID, master.clone())])),
            master,
            points,
            logins: RwLock::new(logins),
            logins_turn: Mutex::default(),
            databases: RwLock::new(databases),
            mover: Mutex::new(Some(mover::start(resources.mover.clone())?)),
            resources,
            new_switches: options.switches,
            directory,
        }))
    }

    pub fn logins(&self) -> Logins {
        self.logins.read().clone()
    }

    /// For a login, or for a user or role of any database.
    pub fn new_principal_id(&self) -> Result<Oid> {
        self.master.new_oid()
    }

    /// Stores the changes once `commit`, which is that of the same session's database, succeeds.
    pub fn change_logins(
        &self,
        changes: &LoginChanges,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if changes.is_empty() {
            return commit();
        }
        let _turn = self.logins_turn.lock();
        let logins = self.logins().checked_with(changes)?;
        let mut batch = WriteBatch::default();
        for (id, login) in changes.results() {
            match login {
                Some(login) => batch.put(Space::Logins.key(id), records::to_json(login)?),
                None => batch.delete(Space::Logins.key(id)),
            }
        }
        commit()?;
        self.master.store.write_durably(batch)?;
        *self.logins.write() = logins;
        Ok(())
    }

    /// Creates or replaces a login outside any session.
    pub fn put_login(&self, login: Login) -> Result<()> {
        let mut changes = LoginChanges::default();
        changes.set(&self.logins(), login.id, Some(login));
        self.change_logins(&changes, || Ok(()))
    }

    pub fn database_owner(&self, id: Oid) -> Oid {
        self.with_database(id, |database| database.owner).unwrap_or(FIRST_LOGIN)
    }

    pub fn with_database<T>(&self, id: Oid, read: impl FnOnce(&DatabaseInfo) -> T) -> Option<T> {
        self.databases.read().values().find(|database| database.id == id).map(read)
    }

    pub fn server_record<T: DeserializeOwned + Default>(&self, record: ServerRecord) -> Result<T> {
        let stored = self.master.store.get(&Space::ServerRecords.key(record.id()))?;
        stored.map_or_else(|| Ok(T::default()), |bytes| records::from_json(&bytes, "server record"))
    }

    pub fn put_server_record(&self, record: ServerRecord, value: &impl Serialize) -> Result<()> {
        self.record(Space::ServerRecords, record.id(), value)
    }

    pub fn is_encrypted(&self, database: Oid) -> Result<bool> {
        encryption::is_encrypted(&self.directory.database(database))
    }

    /// Fails if the database is encrypted under a key that the key file lacks.
    pub fn check_key(&self, database: Oid) -> Result<()> {
        self.resources.key_file.load(&self.directory.database(database)).map(drop)
    }

    /// Returns once every file of the database is in the new form.
    pub fn change_encryption(&self, name: &str, change: EncryptionChange) -> Result<()> {
        let connection = self.connect(name)?;
        let database = connection.database();
        if database.id() == MASTER_ID {
            return Err(SqlError::unsupported("encryption of the master database"));
        }
        if change == EncryptionChange::On && !self.resources.key_file.exists() {
            self.rotate_key()?;
        }
        database.files.encryption.change(change, &database.store)
    }

    /// Gives the server a new key, or its first.
    pub fn rotate_key(&self) -> Result<()> {
        let _turn = self.open.lock();
        let folders = self.databases().into_iter().map(|it| self.directory.database(it.id));
        self.resources.key_file.rotate(&folders.collect::<Vec<_>>())
    }

    /// A secret under the server's key, which is made if there is none yet.
    pub fn seal(&self, secret: &str) -> Result<String> {
        if !self.resources.key_file.exists() {
            self.rotate_key()?;
        }
        self.resources.key_file.seal(secret)
    }

    pub fn unseal(&self, sealed: &str) -> Result<String> {
        self.resources.key_file.unseal(sealed)
    }

    /// `None` while there is no key file.
    pub fn key_age(&self) -> Option<Duration> {
        self.resources.key_file.age()
    }

    /// Includes `master`.
    pub fn databases(&self) -> Vec<DatabaseInfo> {
        self.databases.read().values().cloned().collect()
    }

    /// `postgres` is another name of `master`.
    pub fn database(&self, name: &str) -> Option<DatabaseInfo> {
        self.databases.read().get(if name == MASTER_ALIAS { MASTER } else { name }).cloned()
    }

    pub fn create_database(
        &self,
        name: &str,
        owner: Oid,
        collation: Option<String>,
        workload: WorkloadSettings,
    ) -> Result<()> {
        let _turn = self.open.lock();
        self.require_free(name)?;
        let id = self.master.new_oid()?;
        Database::create(&self.directory.database(id), owner, &self.resources)?;
        self.put_database(DatabaseInfo {
            id,
            name: name.into(),
            owner,
            comment: None,
            auditing: false,
            threat_detection: false,
            switches: self.new_switches,
            created: Some(threescore_types::datetime::now()),
            collation,
            workload,
        })
    }

    /// Keeps it as a restore point of this name, unless the retention is nil.
    pub fn drop_database(&self, name: &str, last_point: &str) -> Result<()> {
        let (mut open, database) = self.vacated(name, "drop")?;
        let (id, folder) = (database.id, self.directory.database(database.id));
        if let Some(Err(error)) = open.get(&id).map(|database| database.close()) {
            tracing::warn!("could not close database {name:?}: {error}");
        }
        self.points.prepare_drop(&database, &folder, last_point)?;
        let mut batch = WriteBatch::default();
        batch.delete(Space::Databases.key(id));
        batch.delete(Space::ServerRecords.key(ServerRecord::Sightings(id).id()));
        self.master.store.write_durably(batch)?;
        self.databases.write().remove(name);
        open.remove(&id);
        let litter = self.points.bury(&folder);
        drop(open);
        if let Err(error) = litter.map(drop).and_then(|()| self.expire_restore_points()) {
            tracing::warn!("database {name:?} is dropped, but its files stay for now: {error}");
        }
        Ok(())
    }

    pub fn rename_database(&self, name: &str, to: &str) -> Result<()> {
        self.existing(name).and(self.require_free(to))?;
        let (open, database) = self.vacated(name, "rename")?;
        self.require_free(to)?;
        let database = DatabaseInfo { name: to.into(), ..database };
        self.record(Space::Databases, database.id, &database)?;
        open.get(&database.id).inspect(|it| it.rename(to));
        let mut databases = self.databases.write();
        databases.remove(name);
        databases.insert(to.into(), database);
        Ok(())
    }

    /// Keeps everyone out of a database. Fails if it still has connections after a short wait.
    fn vacated(&self, name: &str, verb: &str) -> Result<(MutexGuard<'_, Open>, DatabaseInfo)> {
        let deadline = Instant::now() + DISCONNECT_PATIENCE;
        loop {
            let (open, database) = (self.open.lock(), self.existing(name)?);
            if database.id == MASTER_ID {
                bail!(WrongObjectType, "cannot {verb} the master database");
            }
            let connections = open.get(&database.id).map_or(0, |database| database.connections());
            if connections == 0 {
                return Ok((open, database));
            }
            drop(open);
            if Instant::now() >= deadline {
                return Err(in_use(name, connections));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub(crate) fn require_free(&self, name: &str) -> Result<()> {
        match self.database(name) {
            Some(_) => bail!(DuplicateDatabase, "database \"{name}\" already exists"),
            None => Ok(()),
        }
    }

    pub fn comment_on_database(&self, name: &str, comment: Option<String>) -> Result<()> {
        let _turn = self.open.lock();
        self.put_database(DatabaseInfo { comment, ..self.existing(name)? })
    }

    pub fn alter_database(&self, name: &str, edit: impl FnOnce(&mut DatabaseInfo)) -> Result<()> {
        let _turn = self.open.lock();
        let mut database = self.existing(name)?;
        edit(&mut database);
        self.put_database(database)
    }

    /// What the segment cache holds, and the most that it may.
    pub fn segment_cache_bytes(&self) -> (u64, u64) {
        (self.resources.segments.used_bytes(), self.resources.segments.capacity_bytes())
    }

    /// Whether some database takes no more commits, for another reason than a full disk.
    pub fn has_failed(&self) -> bool {
        // Whoever holds the lock may be opening a database, which is too long to wait.
        self.open.try_lock().is_some_and(|open| open.values().any(|it| it.store.has_failed()))
    }

    /// The names of those that have been used since the start.
    pub fn open_databases(&self) -> Vec<String> {
        self.open.lock().values().map(|database| database.name()).collect()
    }

    pub fn connect(&self, database: &str) -> Result<Connection> {
        let mut open = self.open.lock();
        let DatabaseInfo { id, name, .. } = self.existing(database)?;
        if let Some(database) = open.get(&id) {
            return Ok(Connection::new(database.clone()));
        }
        let folder = self.directory.database(id);
        let database = Arc::new(Database::open(id, &name, &folder, &self.resources)?);
        open.insert(id, database.clone());
        // The last start may have left work undone.
        database.latest().catalog.tables().for_each(|it| database.request_visit(it.id, false));
        Ok(Connection::new(database))
    }

    /// Moves the open databases' rowgroup files to shared storage, and sweeps it.
    pub fn tend_shared_storage(&self, goes_on: &dyn Fn() -> bool) -> Result<()> {
        let Some(shared) = &self.resources.shared else { return Ok(()) };
        let open: Vec<_> = self.open.lock().values().cloned().collect();
        let moved = open.into_iter().try_for_each(|database| database.share_files(goes_on));
        let expected = || {
            let databases = self.databases().into_iter().map(|it| self.directory.database(it.id));
            let points = self.restore_points().into_iter().flat_map(|(_, points)| points);
            databases.chain(points.map(|point| point.folder)).collect()
        };
        shared.sweep(expected).and(moved)
    }

    /// Stops background work and saves what makes the next start quick.
    pub fn close(&self) {
        self.resources.mover.stop();
        let Some(mover) = self.mover.lock().take() else { return };
        if mover.join().is_err() {
            tracing::warn!("the tuple mover had stopped on a panic");
        }
        for database in self.open.lock().values() {
            if let Err(error) = database.close() {
                tracing::warn!("could not close database {:?}: {error}", database.name());
            }
        }
    }

    pub(crate) fn existing(&self, name: &str) -> Result<DatabaseInfo> {
        self.database(name)
            .ok_or_else(|| sql_error!(InvalidCatalogName, "database \"{name}\" does not exist"))
    }

    pub(crate) fn put_database(&self, database: DatabaseInfo) -> Result<()> {
        self.record(Space::Databases, database.id, &database)?;
        self.databases.write().insert(database.name.clone(), database);
        Ok(())
    }

    fn record(&self, space: Space, id: Oid, record: &impl Serialize) -> Result<()> {
        self.master.store.put_durably(&space.key(id), &records::to_json(record)?)
    }
}

impl Drop for Warehouse {
    fn drop(&mut self) {
        self.close();
    }
}

fn read_list<T: DeserializeOwned>(
    master: &Database,
    space: Space,
    name: impl Fn(&T) -> &String,
) -> Result<BTreeMap<String, T>> {
    let mut list = BTreeMap::new();
    master.store.scan(&space.prefix(), |_, record| {
        let entry = records::from_json(record, "login or database")?;
        list.insert(name(&entry).clone(), entry);
        Ok(())
    })?;
    Ok(list)
}

fn in_use(name: &str, connections: usize) -> SqlError {
    let sessions = match connections {
        1 => "is 1 other session".to_owned(),
        count => format!("are {count} other sessions"),
    };
    sql_error!(ObjectInUse, "database \"{name}\" is being accessed by other users")
        .detail(format!("There {sessions} using the database."))
}
