//! What we know of RocksDB's log, beside what RocksDB does.
//!
//! Left to itself, RocksDB takes a log that has lost its end for one that a crash tore, and may
//! replay a write that it reported as failed. So this follows where the log ends after each write,
//! cuts a failed one off, and keeps in a small file how much has been acknowledged.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use threescore_types::{Result, SqlError};
use xxhash_rust::xxh3::xxh3_64;

use crate::format::directory::{self, file_error};

pub(crate) const MARK_FILE: &str = "acknowledged";
const MARK_BYTES: usize = 40;

/// The contents of the file `acknowledged`. It is written in place, after the sync that it tells of
/// and without one of its own: it may lag behind the log, but is never ahead.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    /// RocksDB's count of the entries that were durable.
    pub sequence: u64,
    /// The number of the log that held the last of them, or 0.
    pub log: u64,
    /// A log, or 0, and the length at which a failed write begins in it.
    cut: (u64, u64),
}

impl Mark {
    pub fn path(store: &Path) -> PathBuf {
        store.with_file_name(MARK_FILE)
    }

    /// `None` if it is damaged. A missing or empty one promises nothing.
    pub fn read(store: &Path) -> Result<Option<Self>> {
        let path = Self::path(store);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            other => other.map_err(file_error("read", &path))?,
        };
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
        let [sequence, log, cut_log, cut_length, ..] = words[..] else {
            return Ok(bytes.is_empty().then(Self::default));
        };
        let mark = Self { sequence, log, cut: (cut_log, cut_length) };
        Ok(bytes.starts_with(&mark.encode()).then_some(mark))
    }

    /// Without it, a checkpoint whose manifest has lost its end would pass for an older one.
    pub fn write_for_copy(store: &Path, sequence: u64) -> Result<()> {
        directory::write_durably(&Self::path(store), &Self { sequence, ..Self::default() }.encode())
    }

    fn encode(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(MARK_BYTES);
        bytes.extend(
            [self.sequence, self.log, self.cut.0, self.cut.1].map(u64::to_le_bytes).concat(),
        );
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// RocksDB lengthens the log again when it closes it, so this is repeated before each open.
    /// Gives the file if there was anything to cut.
    pub fn apply_cut(self, store: &Path) -> io::Result<Option<File>> {
        let (log, length) = self.cut;
        match File::options().write(true).open(log_path(store, log)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Ok(file) if file.metadata()?.len() <= length => Ok(None),
            file => file.and_then(|file| file.set_len(length).map(|()| Some(file))),
        }
    }
}

pub(super) fn log_path(store: &Path, number: u64) -> PathBuf {
    store.join(format!("{number:06}.log"))
}

/// In order.
pub(super) fn log_numbers(store: &Path) -> Result<Vec<u64>> {
    let names = directory::list(store)?;
    let mut numbers: Vec<_> =
        names.iter().filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The end of the last write that succeeded.
struct Tail {
    number: u64,
    file: File,
    length: u64,
}

pub(super) struct Log {
    store: PathBuf,
    /// Unknown while the store is read-only.
    tail: Option<Tail>,
    mark: Mark,
    mark_file: Option<File>,
    /// Why the store takes no writes until it has been opened again.
    pub failure: Option<SqlError>,
    /// Whether a crash might yet bring the failed write back.
    pub is_in_doubt: bool,
    /// RocksDB's count of the entries that were written with success.
    pub sequence: u64,
    /// The last of the keys that number the logs, and whether this log has one yet.
    pub generation: (u64, bool),
}

impl Log {
    pub fn new(store: &Path, mark: Mark) -> Self {
        let (store, generation) = (store.to_owned(), (0, false));
        let (tail, mark_file, failure, is_in_doubt) = (None, None, None, false);
        Self { store, tail, mark, mark_file, failure, is_in_doubt, sequence: 0, generation }
    }

    pub fn mark(&self) -> Mark {
        self.mark
    }

    /// After an open for writing, which has made all the earlier logs' contents durable.
    pub fn start(&mut self, sequence: u64) -> Result<()> {
        self.follow_newest()?;
        (self.sequence, self.mark.cut) = (sequence, (0, 0));
        self.mark.sequence = sequence;
        let path = Mark::path(&self.store);
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        self.mark_file = Some(file.map_err(file_error("open", &path))?);
        self.save_mark().map_err(file_error("write", &path))?;
        (self.failure, self.is_in_doubt) = (None, false);
        Ok(())
    }

    fn follow_newest(&mut self) -> Result<()> {
        (self.tail, self.generation.1) = (None, false);
        let Some(number) = log_numbers(&self.store)?.pop() else { return Ok(()) };
        let path = log_path(&self.store, number);
        let file = File::open(&path).map_err(file_error("open", &path))?;
        let length = file.metadata().map_err(file_error("read", &path))?.len();
        self.tail = Some(Tail { number, file, length });
        Ok(())
    }

    /// After a write that succeeded.
    pub fn advance(&mut self, sequence: u64, is_synced: bool) -> Result<()> {
        self.sequence = sequence;
        match self.tail.as_mut().map(|tail| (tail.file.metadata().map(|it| it.len()), tail)) {
            Some((Ok(length), tail)) if length > tail.length => tail.length = length,
            _ => self.follow_newest()?,
        }
        if is_synced {
            (self.mark.sequence, self.mark.log) =
                (sequence, self.tail.as_ref().map_or(0, |tail| tail.number));
            // One that lags only detects less.
            drop(self.save_mark());
        }
        Ok(())
    }

    /// After a flush that failed, when RocksDB takes no more writes either.
    pub fn fail(&mut self, failure: SqlError) -> SqlError {
        self.failure.get_or_insert(failure).clone()
    }

    /// After a write that failed, whose record may be in the log in part or whole.
    pub fn cut_off(&mut self, failure: SqlError) {
        self.failure = Some(failure);
        self.is_in_doubt = match self.find_excess() {
            Ok(None) => false,
            Ok(Some(cut)) => {
                self.mark.cut = cut;
                let sync = |()| self.mark_file.iter().try_for_each(File::sync_data);
                let is_recorded = self.save_mark().and_then(sync).is_ok();
                let cut = self.mark.apply_cut(&self.store);
                cut.and_then(|log| log.iter().try_for_each(File::sync_all)).is_err() && !is_recorded
            }
            Err(_) => true,
        };
    }

    /// The log that has grown since the last success, and its length before.
    fn find_excess(&self) -> Result<Option<(u64, u64)>> {
        let tail = self.tail.as_ref().ok_or_else(|| SqlError::internal("the log is unknown"))?;
        if tail.file.metadata()?.len() > tail.length {
            return Ok(Some((tail.number, tail.length)));
        }
        let newer = log_numbers(&self.store)?.into_iter().filter(|number| *number > tail.number);
        let length =
            |number: &u64| fs::metadata(log_path(&self.store, *number)).ok().map(|it| it.len());
        Ok(newer.max_by_key(length).map(|number| (number, 0)))
    }

    fn save_mark(&self) -> io::Result<()> {
        self.mark_file.iter().try_for_each(|file| file.write_all_at(&self.mark.encode(), 0))
    }
}
