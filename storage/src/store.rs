//! One RocksDB, with the settings that commits rely on and with our errors.

use std::path::{Path, PathBuf};

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DBRawIterator, DBRecoveryMode, Env, ErrorKind,
    LogLevel, ReadOptions, WriteBatch, WriteBufferManager,
};
use threescore_types::{Result, SqlError, SqlState};

use crate::FailPoint;
use crate::format::records::{self, Space};

const WRITE_BUFFER_BYTES: usize = 32 << 20;
const OPEN_FILES_MAX: i32 = 256;
/// A range tombstone slows every later read a little, so this many keys are deleted one by one.
const POINT_DELETES_MAX: usize = 1024;
/// How many numbers a [`Counter`] hands out for one write.
const COUNTER_BLOCK: u64 = 1024;

/// The memory that the stores of all databases share.
#[derive(Clone)]
pub(crate) struct StoreBudget {
    blocks: Cache,
    write_buffers: WriteBufferManager,
}

impl StoreBudget {
    pub fn new(bytes: u64) -> Self {
        let half = (bytes / 2) as usize;
        Self {
            blocks: Cache::new_lru_cache(half),
            write_buffers: WriteBufferManager::new_write_buffer_manager(half, false),
        }
    }
}

pub(crate) struct Store {
    /// Closed only while its files are being converted, or after that has failed.
    db: RwLock<Option<DB>>,
    path: PathBuf,
    budget: StoreBudget,
}

impl Store {
    pub fn open(path: &Path, budget: &StoreBudget, env: Option<Env>, create: bool) -> Result<Self> {
        let db = RwLock::new(Some(Self::open_db(path, budget, env, create)?));
        Ok(Self { db, path: path.to_owned(), budget: budget.clone() })
    }

    /// Closes the store for `convert`, which gives the environment for its files as they then are.
    pub fn reopen(&self, convert: impl FnOnce() -> Result<Option<Env>>) -> Result<()> {
        let mut db = self.db.write();
        db.iter().try_for_each(DB::flush).map_err(|error| self.error(&error))?;
        *db = None;
        *db = Some(Self::open_db(&self.path, &self.budget, convert()?, false)?);
        Ok(())
    }

    /// Recursive, because the visitor of a scan may use the store too.
    fn db(&self) -> Result<MappedRwLockReadGuard<'_, DB>> {
        RwLockReadGuard::try_map(self.db.read_recursive(), Option::as_ref).map_err(|_| {
            SqlError::new(SqlState::IoError, "a change of the database's encryption is unfinished")
                .hint("Remove the cause of its failure, then repeat it or restart the server.")
        })
    }

    fn open_db(path: &Path, budget: &StoreBudget, env: Option<Env>, create: bool) -> Result<DB> {
        let mut tables = BlockBasedOptions::default();
        tables.set_block_cache(&budget.blocks);
        tables.set_bloom_filter(10.0, false);
        let mut options = rocksdb::Options::default();
        options.create_if_missing(create);
        // The default would drop, without a word, every commit after a damaged record.
        options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
        options.set_block_based_table_factory(&tables);
        options.set_write_buffer_manager(&budget.write_buffers);
        options.set_write_buffer_size(WRITE_BUFFER_BYTES);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_max_open_files(OPEN_FILES_MAX);
        options.set_log_level(LogLevel::Warn);
        options.set_keep_log_file_num(2);
        options.set_stats_dump_period_sec(0);
        env.iter().for_each(|env| options.set_env(env));
        DB::open(&options, path).map_err(|error| store_error(path, &error))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.db()?.get(key).map_err(|error| self.error(&error))
    }

    /// Atomic, and ordered among other writes, but durable only after [`Store::sync`].
    pub fn write(&self, batch: WriteBatch) -> Result<()> {
        FailPoint::StoreWrite.hit()?;
        self.db()?.write(batch).map_err(|error| self.error(&error))
    }

    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.db()?.put(key, value).map_err(|error| self.error(&error))
    }

    /// Makes every write so far durable.
    pub fn sync(&self) -> Result<()> {
        self.db()?.flush_wal(true).map_err(|error| self.error(&error))
    }

    /// Writes the log's contents to tables, so that the next start has nothing to replay.
    pub fn flush(&self) -> Result<()> {
        FailPoint::StoreFlush.hit()?;
        self.db()?.flush().map_err(|error| self.error(&error))
    }

    /// Visits, in order, the keys that have this prefix: the rest of each, and its value.
    pub fn scan(
        &self,
        prefix: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.scan_from(prefix, &[], |key, value| visit(key, value).map(|()| true))
    }

    /// As `scan`, from the first key whose rest is not less than `from`, while `visit` says so.
    pub fn scan_from(
        &self,
        prefix: &[u8],
        from: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let db = self.db()?;
        let mut cursor = cursor(&db, prefix, &[prefix, from].concat());
        while let Some((key, value)) = cursor.item()
            && visit(&key[prefix.len()..], value)?
        {
            cursor.next();
        }
        cursor.status().map_err(|error| self.error(&error))
    }

    /// The different values of the `N` bytes after this prefix, found with one seek each.
    pub fn children<const N: usize>(&self, prefix: &[u8]) -> Result<Vec<[u8; N]>> {
        let mut children = Vec::new();
        let db = self.db()?;
        let mut cursor = cursor(&db, prefix, prefix);
        while let Some(key) = cursor.key() {
            let child = key[prefix.len()..].first_chunk().ok_or_else(|| records::damaged("key"))?;
            children.push(*child);
            let next = successor(&key[..prefix.len() + N]);
            cursor.seek(next);
        }
        cursor.status().map_err(|error| self.error(&error))?;
        Ok(children)
    }

    /// Adds to `batch` the deletion of every key with this prefix.
    pub fn delete_prefix(&self, prefix: &[u8], batch: &mut WriteBatch) -> Result<()> {
        let db = self.db()?;
        let mut cursor = cursor(&db, prefix, prefix);
        for _ in 0..POINT_DELETES_MAX {
            let Some(key) = cursor.key() else {
                return cursor.status().map_err(|error| self.error(&error));
            };
            batch.delete(key);
            cursor.next();
        }
        batch.delete_range(prefix, &successor(prefix));
        Ok(())
    }

    /// Writes `batch` with the deletion of every key with this prefix, and if those are many gives
    /// their space back at once, instead of at some later compaction.
    pub fn remove_prefix(&self, prefix: &[u8], mut batch: WriteBatch) -> Result<()> {
        self.delete_prefix(prefix, &mut batch)?;
        let is_large = batch.len() > POINT_DELETES_MAX;
        self.write(batch)?;
        if !is_large {
            return Ok(());
        }
        // Whatever named these keys must be gone for good before they are.
        self.sync()?;
        let end = [prefix, &[u8::MAX]].concat();
        self.db()?.delete_file_in_range(prefix, &end).map_err(|error| self.error(&error))
    }

    fn error(&self, error: &rocksdb::Error) -> SqlError {
        store_error(&self.path, error)
    }
}

/// Over the keys with this prefix, from `start` on.
fn cursor<'a>(db: &'a DB, prefix: &[u8], start: &[u8]) -> DBRawIterator<'a> {
    let mut options = ReadOptions::default();
    options.set_iterate_upper_bound(successor(prefix));
    let mut cursor = db.raw_iterator_opt(options);
    cursor.seek(start);
    cursor
}

/// The first key after all those with this prefix.
fn successor(prefix: &[u8]) -> Vec<u8> {
    let mut key = prefix.to_vec();
    while key.pop_if(|last| *last == u8::MAX).is_some() {}
    if let Some(last) = key.last_mut() {
        *last += 1;
    }
    key
}

fn store_error(path: &Path, error: &rocksdb::Error) -> SqlError {
    let state = match error.kind() {
        ErrorKind::Corruption => SqlState::DataCorrupted,
        _ if error.as_ref().contains("No space left") => SqlState::DiskFull,
        _ => SqlState::IoError,
    };
    SqlError::new(state, format!("could not use the store in \"{}\": {error}", path.display()))
}

/// Numbers that are never handed out twice.
///
/// A block is recorded before any of it is used. That needs no sync: whatever mentions a number is
/// later in the same log, so it cannot survive a crash that the reservation does not.
pub(crate) struct Counter {
    key: Vec<u8>,
    reserved: Mutex<std::ops::Range<u64>>,
}

impl Counter {
    pub fn open(store: &Store, id: u32, first: u64) -> Result<Self> {
        let key = Space::Counters.key(id);
        let stored = store.get(&key)?.map(|bytes| records::from_binary(&bytes, "counter"));
        let next = stored.transpose()?.unwrap_or(first);
        Ok(Self { key, reserved: Mutex::new(next..next) })
    }

    pub fn peek(&self) -> u64 {
        self.reserved.lock().start
    }

    pub fn next(&self, store: &Store) -> Result<u64> {
        let mut reserved = self.reserved.lock();
        if reserved.is_empty() {
            let end = reserved.end + COUNTER_BLOCK;
            FailPoint::CounterReserve.hit()?;
            store.put(&self.key, &records::to_binary(&end)?)?;
            reserved.end = end;
        }
        reserved.start += 1;
        Ok(reserved.start - 1)
    }
}
