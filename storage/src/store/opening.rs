//! Opening a RocksDB: its settings, and the proof that it has all that was acknowledged.

use std::path::{Path, PathBuf};

use rocksdb::{BlockBasedOptions, DB, DBCompressionType, DBRecoveryMode, Env, LogLevel};
use threescore_types::{Result, SqlError, SqlState, sql_error};

use super::log::{Log, Mark, log_numbers, log_path};
use super::{StoreBudget, cursor, store_error};
use crate::format::directory::{self, file_error};
use crate::format::records::Space;

const WRITE_BUFFER_BYTES: usize = 32 << 20;
const OPEN_FILES_MAX: i32 = 256;
/// With less room than this, opening the store again is not worth a try.
const ROOM_BYTES_MIN: usize = 256 << 10;

/// An open RocksDB, and how to open it again.
pub(super) struct Opened {
    /// Closed only while its files are being converted, or after that or a reopening has failed.
    pub db: Option<DB>,
    pub env: Option<Env>,
}

#[derive(Clone, Copy)]
pub(super) struct Opening<'a> {
    pub path: &'a Path,
    pub budget: &'a StoreBudget,
    pub env: Option<&'a Env>,
}

impl Opening<'_> {
    fn options(self) -> rocksdb::Options {
        let mut tables = BlockBasedOptions::default();
        tables.set_block_cache(&self.budget.blocks);
        tables.set_bloom_filter(10.0, false);
        let mut options = rocksdb::Options::default();
        // The default would drop, without a word, every commit after a damaged record.
        options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
        options.set_block_based_table_factory(&tables);
        options.set_write_buffer_manager(&self.budget.write_buffers);
        options.set_write_buffer_size(WRITE_BUFFER_BYTES);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_max_open_files(OPEN_FILES_MAX);
        options.set_max_file_opening_threads(1);
        options.set_log_level(LogLevel::Warn);
        options.set_keep_log_file_num(2);
        options.set_stats_dump_period_sec(0);
        self.env.iter().for_each(|env| options.set_env(env));
        options
    }

    pub fn create(self, log: &mut Log) -> Result<DB> {
        let mut options = self.options();
        options.create_if_missing(true);
        let db = DB::open(&options, self.path).map_err(|error| self.error(&error))?;
        log.generation.0 = generations(&db).unwrap_or_default().1;
        log.start(db.latest_sequence_number())?;
        Ok(db)
    }

    /// On a disk without room it opens for reading, and says why in `log`.
    pub fn for_writing(self, log: &mut Log) -> Result<DB> {
        log.mark().apply_cut(self.path).map_err(file_error("cut the log in", self.path))?;
        // Opening for writing deletes what it does not know of, which might be all that is left.
        let checked = self.for_reading(log.mark(), log.sequence)?;
        log.generation.0 = generations(&checked).unwrap_or((0, log.generation.0)).1;
        log.sequence = checked.latest_sequence_number();
        drop(checked);
        let mut options = self.options();
        // A compaction that meets a damaged block stops all writes, and the next would meet it too.
        if log.failure.as_ref().is_some_and(|it| it.state == SqlState::DataCorrupted) {
            tracing::warn!("the store in \"{}\" is no longer compacted", self.path.display());
            options.set_disable_auto_compactions(true);
        }
        let db = DB::open(&options, self.path).map_err(|error| self.error(&error));
        match db.and_then(|db| log.start(db.latest_sequence_number()).map(|()| db)) {
            Err(error) if error.state != SqlState::DataCorrupted => {
                tracing::warn!("the store is open for reading only: {error}");
                log.failure = Some(error);
                self.for_reading(log.mark(), log.sequence)
            }
            other => other,
        }
    }

    /// Changes no file. Fails unless it has all up to the mark, and up to `written`.
    pub fn for_reading(self, mark: Mark, written: u64) -> Result<DB> {
        let db = DB::open_for_read_only(&self.options(), self.path, false)
            .map_err(|error| self.error(&error))?;
        if generations(&db).is_some_and(|(count, last)| count != last) {
            return Err(lost_commits(&self.files("MANIFEST-")));
        }
        if db.latest_sequence_number() >= mark.sequence.max(written) {
            return Ok(db);
        }
        // Either the log is short, or the manifest has lost the table that the log became.
        let log = log_path(self.path, mark.log);
        let mut suspects = if log.exists() { Vec::new() } else { self.files("MANIFEST-") };
        suspects.extend((mark.log > 0).then_some(log));
        Err(lost_commits(&suspects).hint(format!(
            "Restore the database from a backup. To go on without those commits, remove \"{}\".",
            Mark::path(self.path).display()
        )))
    }

    /// Whether the disk takes a small file now.
    pub fn require_room(self) -> Result<()> {
        let path = self.path.with_file_name("room");
        let written = std::fs::write(&path, vec![1; ROOM_BYTES_MIN]);
        drop(std::fs::remove_file(&path));
        written.map_err(file_error("write to", self.path))
    }

    fn files(self, prefix: &str) -> Vec<PathBuf> {
        let names = directory::list(self.path).unwrap_or_default().into_iter();
        names.filter(|name| name.starts_with(prefix)).map(|name| self.path.join(name)).collect()
    }

    /// RocksDB names a damaged table or manifest, but not a damaged log or `CURRENT`.
    fn error(self, cause: &rocksdb::Error) -> SqlError {
        let (error, text) = (store_error(self.path, cause), cause.as_ref());
        let is_missing = text.contains("No such file");
        let suspects = if text.contains("CURRENT") || (is_missing && !text.contains(".sst")) {
            vec![self.path.join("CURRENT")]
        } else if error.state == SqlState::DataCorrupted
            && ![".sst", ".log", "MANIFEST-"].iter().any(|name| text.contains(name))
        {
            let numbers = log_numbers(self.path).unwrap_or_default().into_iter();
            numbers.map(|number| log_path(self.path, number)).collect()
        } else {
            return error;
        };
        sql_error!(DataCorrupted, "file {} is damaged: {text}", alternatives(&suspects))
            .hint("Restore the database from a backup.")
    }
}

/// How many of the keys that number the logs there are, and the last. Each log gets one, so a gap
/// is a log that has been lost with the table that it became. `None` if they cannot be read.
fn generations(db: &DB) -> Option<(u64, u64)> {
    let prefix = Space::Generations.prefix();
    let (mut cursor, mut count, mut last) = (cursor(db, &prefix, &prefix), 0, 0);
    while let Some(key) = cursor.key() {
        (count, last) = (count + 1, u64::from_be_bytes(*key.last_chunk()?));
        cursor.next();
    }
    cursor.status().ok().map(|()| (count, last))
}

fn lost_commits(suspects: &[PathBuf]) -> SqlError {
    sql_error!(DataCorrupted, "file {} has lost acknowledged commits", alternatives(suspects))
        .hint("Restore the database from a backup.")
}

fn alternatives(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| format!("\"{}\"", path.display())).collect::<Vec<_>>().join(" or ")
}
