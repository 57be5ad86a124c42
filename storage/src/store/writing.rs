//! Writes, and what follows one that fails.
//!
//! A write that fails has not happened: RocksDB applies a batch only once its log has it, and we cut
//! the record off the log. RocksDB then takes no more writes, so the next one opens it again first.
//! Until that works, as it will once the disk has room, reads go on and writes fail.

use std::time::Duration;

use rocksdb::{DB, WriteBatch, WriteOptions};
use threescore_types::{Result, SqlError, SqlState};

use super::Store;
use super::log::Log;
use crate::FailPoint;
use crate::format::records::Space;

/// How long a write waits for the store's readers to let it be opened again.
const REOPEN_PATIENCE: Duration = Duration::from_secs(5);

impl Store {
    /// Atomic, and ordered among other writes, but durable only with a later one that is.
    pub fn write(&self, batch: WriteBatch) -> Result<()> {
        self.write_with(batch, false)
    }

    /// Returns once this write and all before it are durable. If it fails, it has no effect.
    pub fn write_durably(&self, batch: WriteBatch) -> Result<()> {
        self.write_with(batch, true)
    }

    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(batch_of(key, value))
    }

    pub fn put_durably(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.write_durably(batch_of(key, value))
    }

    /// Makes every write so far durable. If it fails, they still stand.
    pub fn sync(&self) -> Result<()> {
        self.write_durably(WriteBatch::default())
    }

    /// Whether the last write failed, and the disk then refused to let it be taken back for good.
    pub fn is_in_doubt(&self) -> bool {
        self.log.lock().is_in_doubt
    }

    /// Whether it takes no writes for another reason than a full disk.
    pub fn has_failed(&self) -> bool {
        // A write that is under way may take a while, and says enough.
        let log = self.log.try_lock();
        log.is_some_and(|it| it.failure.as_ref().is_some_and(|it| it.state != SqlState::DiskFull))
    }

    fn write_with(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        FailPoint::StoreWrite.hit()?;
        self.revive()?;
        // A flush or compaction that failed some time ago need not fail this write.
        let errors = self.db()?.property_int_value("rocksdb.background-errors");
        let again = matches!(errors, Ok(Some(1..))).then(|| WriteBatch::from_data(batch.data()));
        match (self.write_once(batch, sync), again) {
            (Err(_), Some(batch)) => self.revive().and_then(|()| self.write_once(batch, sync)),
            (outcome, _) => outcome,
        }
    }

    fn write_once(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        let db = self.db()?;
        let mut log = self.log.lock();
        self.append(&db, &mut log, batch, sync)?;
        if let (last, false) = log.generation {
            // This is a new log. Syncing keeps a power cut from taking the end of the one before
            // and leaving what follows it. A failure is for the next write to meet.
            log.generation = (last + 1, true);
            let numbered = batch_of(&Space::Generations.wide_key(last + 1), &[]);
            drop(self.append(&db, &mut log, numbered, true));
        }
        Ok(())
    }

    fn append(&self, db: &DB, log: &mut Log, batch: WriteBatch, sync: bool) -> Result<()> {
        log.failure.clone().map_or(Ok(()), Err)?;
        let mut options = WriteOptions::default();
        options.set_sync(sync);
        if let Err(error) = db.write_opt(batch, &options) {
            let error = self.error(&error);
            tracing::error!("{error}");
            log.cut_off(error.clone());
            return Err(error);
        }
        log.failure = log.advance(db.latest_sequence_number(), sync).err();
        Ok(())
    }

    /// Opens the store again if a write has failed.
    pub(super) fn revive(&self) -> Result<()> {
        let Some(failure) = self.log.lock().failure.clone() else { return Ok(()) };
        if self.is_read_only {
            return Err(failure);
        }
        self.opening(None).require_room().map_err(with_cure)?;
        let mut opened = self.db.try_write_for(REOPEN_PATIENCE).ok_or(failure)?;
        let mut log = self.log.lock();
        if log.failure.is_some() {
            opened.db = None;
            let db = self.opening(opened.env.as_ref()).for_writing(&mut log);
            opened.db = Some(db.inspect_err(|error| log.failure = Some(error.clone()))?);
            log.failure.clone().map_or(Ok(()), Err)?;
            tracing::info!("the store in \"{}\" takes writes again", self.path.display());
        }
        drop((log, opened));
        let unremoved = std::mem::take(&mut *self.unremoved.lock());
        for (prefix, batch) in unremoved {
            // One that fails again is kept again.
            drop(self.remove_prefix(&prefix, WriteBatch::from_data(&batch)));
        }
        Ok(())
    }
}

pub(super) fn with_cure(error: SqlError) -> SqlError {
    match error.state {
        SqlState::DiskFull => error.hint("Make room on the disk, and writes resume."),
        _ => error,
    }
}

fn batch_of(key: &[u8], value: &[u8]) -> WriteBatch {
    let mut batch = WriteBatch::default();
    batch.put(key, value);
    batch
}
