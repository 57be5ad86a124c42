//! One open database, and a connection to it.

use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use imbl::OrdMap;
use parking_lot::{Mutex, RwLock};
use threescore_types::{Result, SqlError, sql_error};

use crate::catalog::{
    Catalog, FIRST_USER_OID, Object, Oid, PUBLIC_SCHEMA, Partition, PartitionId, Relation, Schema,
    Sequence,
};
use crate::encryption::{Encryption, KeyFile};
use crate::format::directory::{self, file_error};
use crate::format::records::{self, Space};
use crate::rows::{Contents, Files, SegmentCache};
use crate::sequences::Sequences;
use crate::shared::SharedStorage;
use crate::statistics_objects::StatisticsObjects;
use crate::store::{Counter, Store, StoreBudget};
use crate::transaction::{
    CommitQueue, LockListing, Locks, MergedStatistics, Replicas, Transaction, TransactionId,
};
use crate::{mover, recovery};

const OID_COUNTER: u32 = 0;
/// Of how many partitioned tables the merged statistics are kept.
const STATISTICS_CACHED_MAX: u64 = 1024;

/// What all databases share.
pub(crate) struct Resources {
    pub stores: StoreBudget,
    pub key_file: Arc<KeyFile>,
    pub segments: SegmentCache,
    pub shared: Option<Arc<SharedStorage>>,
    pub run_bytes_max: usize,
    pub mover: mover::Requests,
}

/// The whole database after some commit.
#[derive(Clone, Default)]
pub(crate) struct Version {
    /// Counts commits since the database was opened.
    pub number: u64,
    pub catalog: Catalog,
    /// A partition that has never had rows may be missing.
    pub partitions: OrdMap<PartitionId, Arc<Contents>>,
    /// The number of the last commit that changed each object, or a table's rows.
    pub data_versions: OrdMap<Oid, u64>,
    /// The partitions whose records could not be read, and why.
    pub damaged: OrdMap<PartitionId, SqlError>,
    /// The memory that all the deltastores take.
    pub delta_bytes: usize,
}

impl Version {
    pub fn contents(&self, partition: PartitionId) -> Arc<Contents> {
        self.partitions.get(&partition).cloned().unwrap_or_else(Self::no_contents)
    }

    pub fn data_version(&self, object: Oid) -> u64 {
        self.data_versions.get(&object).copied().unwrap_or(0)
    }

    /// Fails if recovery could not read one of these, which then looks empty and is not.
    pub fn require_sound(&self, partitions: &[Partition]) -> Result<()> {
        let damage = partitions.iter().find_map(|it| self.damaged.get(&it.id));
        damage.cloned().map_or(Ok(()), Err)
    }

    fn no_contents() -> Arc<Contents> {
        static EMPTY: LazyLock<Arc<Contents>> = LazyLock::new(Arc::default);
        EMPTY.clone()
    }
}

pub struct Database {
    id: Oid,
    name: RwLock<String>,
    pub(crate) store: Arc<Store>,
    pub(crate) files: Files,
    pub(crate) locks: Locks,
    pub(crate) sequences: Sequences,
    pub(crate) statistics_objects: StatisticsObjects,
    pub(crate) replicas: Replicas,
    pub(crate) statistics: moka::sync::Cache<Oid, MergedStatistics>,
    pub(crate) run_bytes_max: usize,
    pub(crate) commits: CommitQueue,
    /// The last version in the log or in its queue. Commits take turns by locking it.
    pub(crate) logged: Mutex<Arc<Version>>,
    /// The last durable version, which is what a snapshot is.
    published: RwLock<Arc<Version>>,
    oids: Counter,
    transactions: AtomicU64,
    connections: AtomicUsize,
    mover: mover::Requests,
}

impl Database {
    /// Makes an empty database in a folder that nothing names yet.
    pub(crate) fn create(folder: &Path, owner: Oid, resources: &Resources) -> Result<()> {
        let rowgroups = folder.join("rowgroups");
        std::fs::create_dir_all(&rowgroups).map_err(file_error("create", &rowgroups))?;
        let store = Store::open(&folder.join("store"), &resources.stores, None, true)?;
        let comment = Some("standard public schema".to_owned());
        let schema =
            Schema { id: PUBLIC_SCHEMA, name: "public".into(), owner, comment, temporary: false };
        let record = records::to_json(&Object::Schema(Arc::new(schema)))?;
        store.put_durably(&Space::Catalog.key(PUBLIC_SCHEMA), &record)?;
        folder.ancestors().take(2).try_for_each(directory::sync_folder)
    }

    pub(crate) fn open(id: Oid, name: &str, folder: &Path, resources: &Resources) -> Result<Self> {
        let encryption = Encryption::open(folder, &resources.key_file, resources.shared.clone())?;
        let store = Arc::new(Store::open(
            &folder.join("store"),
            &resources.stores,
            encryption.env(),
            false,
        )?);
        let files = Files::new(folder.join("rowgroups"), &store, &resources.segments, encryption)?;
        let version = Arc::new(recovery::recover(&store, &files)?);
        Ok(Self {
            id,
            name: RwLock::new(name.to_owned()),
            statistics_objects: StatisticsObjects::load(&store)?,
            oids: Counter::open(&store, OID_COUNTER, FIRST_USER_OID.into())?,
            store,
            files,
            locks: Locks::default(),
            sequences: Sequences::default(),
            replicas: Replicas::default(),
            statistics: moka::sync::Cache::new(STATISTICS_CACHED_MAX),
            commits: CommitQueue::default(),
            run_bytes_max: resources.run_bytes_max,
            logged: Mutex::new(version.clone()),
            published: RwLock::new(version),
            transactions: AtomicU64::new(0),
            connections: AtomicUsize::new(0),
            mover: resources.mover.clone(),
        })
    }

    pub fn id(&self) -> Oid {
        self.id
    }

    pub fn name(&self) -> String {
        self.name.read().clone()
    }

    pub(crate) fn rename(&self, name: &str) {
        *self.name.write() = name.to_owned();
    }

    /// Those that are held, and those that are awaited.
    pub fn locks(&self) -> Vec<LockListing> {
        self.locks.list()
    }

    /// Counted since the database was opened.
    pub fn commits(&self) -> u64 {
        self.latest().number
    }

    /// `nextval`. No rollback or crash gives the value out again.
    pub fn next_value(&self, sequence: &Sequence) -> Result<i64> {
        self.sequences.next(&self.store, sequence)
    }

    /// `setval`.
    pub fn set_value(&self, sequence: &Sequence, value: i64, called: bool) -> Result<()> {
        self.sequences.set(&self.store, sequence, value, called)
    }

    /// `last_value` and `is_called`.
    pub fn sequence_position(&self, sequence: &Sequence) -> Result<(i64, bool)> {
        self.sequences.position(&self.store, sequence)
    }

    pub(crate) fn latest(&self) -> Arc<Version> {
        self.published.read().clone()
    }

    pub(crate) fn publish(&self, version: &Arc<Version>) {
        let mut published = self.published.write();
        if published.number < version.number {
            let previous = std::mem::replace(&mut *published, version.clone());
            // Freeing it may take a while, and readers need not wait for that.
            drop(published);
            drop(previous);
        }
    }

    pub(crate) fn new_oid(&self) -> Result<Oid> {
        let id = Oid::try_from(self.oids.next(&self.store)?).ok();
        id.filter(|id| id & crate::catalog::GRANTS_BIT == 0).ok_or_else(|| {
            sql_error!(ProgramLimitExceeded, "database \"{}\" has run out of OIDs", self.name())
        })
    }

    pub(crate) fn new_transaction_id(&self) -> TransactionId {
        self.transactions.fetch_add(1, Ordering::Relaxed)
    }

    /// Asks the tuple mover to look at a table once it is quiet, and if it is urgent also now.
    pub(crate) fn request_visit(self: &Arc<Self>, table: Oid, is_urgent: bool) {
        self.mover.push(self, table, is_urgent);
    }

    /// Empties the segment cache, which all databases share.
    pub fn drop_clean_buffers(&self) {
        self.files.cache.clear();
        self.replicas.clear();
    }

    /// Moves to shared storage the rowgroup files that are not there, while `goes_on` says so.
    pub(crate) fn share_files(&self, goes_on: &dyn Fn() -> bool) -> Result<()> {
        let version = self.latest();
        let runs = version.partitions.values().flat_map(|contents| contents.files());
        runs.take_while(|_| goes_on()).try_for_each(|run| run.file.share())
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::Acquire)
    }

    pub(crate) fn close(&self) -> Result<()> {
        self.sequences.save(&self.store)?;
        self.store.flush()
    }
}

/// One session's hold on a database. Dropping it drops the session's temporary objects.
pub struct Connection {
    database: Arc<Database>,
    temporary_schema: Arc<AtomicU32>,
}

impl Connection {
    pub(crate) fn new(database: Arc<Database>) -> Self {
        database.connections.fetch_add(1, Ordering::AcqRel);
        Self { database, temporary_schema: Arc::default() }
    }

    pub fn database(&self) -> &Arc<Database> {
        &self.database
    }

    /// READ COMMITTED. Costs next to nothing.
    pub fn begin(&self) -> Transaction {
        Transaction::begin(self.database.clone(), self.temporary_schema.clone())
    }

    /// Drops the temporary schema with all that is in it.
    fn drop_temporary_objects(&self) -> Result<()> {
        let transaction = self.begin();
        let Some(schema) = transaction.temporary_schema() else { return Ok(()) };
        for relation in transaction.catalog().relations_in(schema) {
            if !matches!(relation, Relation::Index { .. }) {
                transaction.drop_object(relation.id())?;
            }
        }
        transaction.drop_object(schema)?;
        transaction.commit()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Err(error) = self.drop_temporary_objects() {
            tracing::warn!("temporary objects stay until the next start: {error}");
        }
        self.database.connections.fetch_sub(1, Ordering::AcqRel);
    }
}
