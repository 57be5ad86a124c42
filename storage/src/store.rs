//! One RocksDB, with the settings that commits rely on and with our errors.

mod log;
mod opening;
mod writing;

use std::path::{Path, PathBuf};

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use rocksdb::checkpoint::Checkpoint;
use rocksdb::{
    Cache, DB, DBRawIterator, Env, ErrorKind, ReadOptions, WriteBatch, WriteBufferManager,
};
use threescore_types::{Result, SqlError, SqlState, sql_error};

pub(crate) use self::log::MARK_FILE;
use self::log::{Log, Mark};
use self::opening::{Opened, Opening};
use crate::FailPoint;
use crate::format::records::{self, Space};

/// The caches of a store that is opened to be checked.
const CHECK_BYTES: u64 = 16 << 20;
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
    db: RwLock<Opened>,
    /// Writes take turns by locking it, after `db`.
    log: Mutex<Log>,
    /// The prefix and batch of each `remove_prefix` that has failed.
    unremoved: Mutex<Vec<(Vec<u8>, Vec<u8>)>>,
    path: PathBuf,
    budget: StoreBudget,
    is_read_only: bool,
}

impl Store {
    pub fn open(path: &Path, budget: &StoreBudget, env: Option<Env>, create: bool) -> Result<Self> {
        let mark = Mark::read(path)?.unwrap_or_else(|| {
            tracing::warn!("file \"{}\" is damaged, and is made anew", Mark::path(path).display());
            Mark::default()
        });
        let (opening, mut log) =
            (Opening { path, budget, env: env.as_ref() }, Log::new(path, mark));
        let db = if create { opening.create(&mut log) } else { opening.for_writing(&mut log) };
        let (db, log) = (RwLock::new(Opened { db: Some(db?), env }), Mutex::new(log));
        Ok(Self {
            db,
            log,
            unremoved: Mutex::default(),
            path: path.to_owned(),
            budget: budget.clone(),
            is_read_only: false,
        })
    }

    /// The store as its files have it, through caches of its own. It changes nothing.
    pub fn open_read_only(path: &Path, env: Option<Env>) -> Result<Self> {
        let (mark, budget) = (Mark::read(path)?.unwrap_or_default(), StoreBudget::new(CHECK_BYTES));
        let db = Opening { path, budget: &budget, env: env.as_ref() }.for_reading(mark, 0)?;
        let mut log = Log::new(path, mark);
        log.failure = Some(SqlError::internal("the store is open for reading only"));
        let (db, log) = (RwLock::new(Opened { db: Some(db), env }), Mutex::new(log));
        Ok(Self {
            db,
            log,
            unremoved: Mutex::default(),
            path: path.to_owned(),
            budget,
            is_read_only: true,
        })
    }

    /// Gives `read` a read-only store on the same files, none of which goes meanwhile, with what
    /// `beside` gave while no write could be made.
    pub fn with_second_reader<B, T>(
        &self,
        beside: impl FnOnce() -> B,
        read: impl FnOnce(Result<Self>, B) -> T,
    ) -> Result<T> {
        let db = self.db()?;
        // One that is open for reading only refuses, and deletes nothing anyway.
        let is_pinned = db.disable_file_deletions().is_ok();
        let turn = self.log.lock();
        let second = Self::open_read_only(&self.path, self.db.read_recursive().env.clone());
        let held = beside();
        drop(turn);
        let found = read(second, held);
        if is_pinned {
            db.enable_file_deletions().map_err(|error| self.error(&error))?;
        }
        Ok(found)
    }

    /// Closes the store for `convert`, which gives the environment for its files as they then are.
    pub fn reopen(&self, convert: impl FnOnce() -> Result<Option<Env>>) -> Result<()> {
        if self.db().is_ok() {
            self.sync()?;
        }
        let mut opened = self.db.write();
        let mut log = self.log.lock();
        if let Some(db) = &opened.db {
            log.failure.clone().map_or(Ok(()), Err)?;
            db.flush().map_err(|error| self.error(&error))?;
        }
        opened.db = None;
        opened.env = convert()?;
        opened.db = Some(self.opening(opened.env.as_ref()).for_writing(&mut log)?);
        Ok(())
    }

    fn opening<'a>(&'a self, env: Option<&'a Env>) -> Opening<'a> {
        Opening { path: &self.path, budget: &self.budget, env }
    }

    /// Recursive, because the visitor of a scan may use the store too.
    fn db(&self) -> Result<MappedRwLockReadGuard<'_, DB>> {
        RwLockReadGuard::try_map(self.db.read_recursive(), |it| it.db.as_ref()).map_err(|_| {
            self.log.lock().failure.clone().unwrap_or_else(|| {
                sql_error!(IoError, "a change of the database's encryption is unfinished")
                    .hint("Remove the cause of its failure, then repeat it or restart the server.")
            })
        })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.db()?.get(key).map_err(|error| self.error(&error))
    }

    /// Writes the log's contents to tables, so that the next start has nothing to replay.
    pub fn flush(&self) -> Result<()> {
        FailPoint::StoreFlush.hit()?;
        self.revive()?;
        let db = self.db()?;
        db.flush().map_err(|error| self.log.lock().fail(self.error(&error)))
    }

    /// Makes a store of all writes so far in a new folder, with hard links to this one's tables.
    pub fn checkpoint(&self, folder: &Path) -> Result<()> {
        let db = self.db()?;
        // A write meanwhile could fail, and still be in the copy of the log.
        let mut log = self.log.lock();
        log.failure.clone().map_or(Ok(()), Err)?;
        db.flush().map_err(|error| log.fail(self.error(&error)))?;
        let made = Checkpoint::new(&db).and_then(|it| it.create_checkpoint(folder));
        made.map_err(|error| self.error(&error))?;
        let sequence = log.sequence;
        drop(log);
        Mark::write_for_copy(folder, sequence)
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
            match cursor.key() {
                Some(key) => batch.delete(key),
                None if cursor.status().is_ok() => return Ok(()),
                // What cannot be read can still be dropped.
                None => break,
            }
            cursor.next();
        }
        batch.delete_range(prefix, &successor(prefix));
        Ok(())
    }

    /// Writes `batch` with the deletion of every key with this prefix, and if those are many gives
    /// their space back at once, instead of at some later compaction.
    /// If it fails, it is done again once the store takes writes.
    pub fn remove_prefix(&self, prefix: &[u8], batch: WriteBatch) -> Result<()> {
        let again = (prefix.to_vec(), batch.data().to_vec());
        self.try_remove_prefix(prefix, batch).inspect_err(|_| self.unremoved.lock().push(again))
    }

    fn try_remove_prefix(&self, prefix: &[u8], mut batch: WriteBatch) -> Result<()> {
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

    /// Reads every block of every table, and gives an error for each that is damaged.
    pub fn verify(&self, interrupt: &dyn Fn() -> Result<()>) -> Result<Vec<SqlError>> {
        let (db, mut errors) = (self.db()?, Vec::new());
        if Mark::read(&self.path)?.is_none() {
            let path = Mark::path(&self.path);
            errors.push(sql_error!(DataCorrupted, "file \"{}\" is damaged", path.display()));
        }
        let tables = db.live_files().map_err(|error| self.error(&error))?;
        let mut starts: Vec<_> = tables.into_iter().filter_map(|it| it.start_key).collect();
        starts.sort_unstable();
        starts.dedup();
        // Damage ends a scan, so there is one from the start of each table to that of the next.
        for (place, start) in starts.iter().enumerate() {
            let mut options = ReadOptions::default();
            starts
                .get(place + 1)
                .into_iter()
                .for_each(|end| options.set_iterate_upper_bound(&**end));
            let mut cursor = db.raw_iterator_opt(options);
            cursor.seek(start);
            while cursor.valid() {
                interrupt()?;
                cursor.next();
            }
            errors.extend(cursor.status().err().map(|error| self.error(&error)));
        }
        Ok(errors)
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
    let message = format!("could not use the store in \"{}\": {error}", path.display());
    writing::with_cure(SqlError::new(state, message))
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
