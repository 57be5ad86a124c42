//! Append-only files of JSON lines: a folder for each log, and in it a file for each day.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::PathBuf;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use threescore_types::{Result, SqlError, sql_error};

const EXTENSION: &str = ".jsonl";

pub struct Files {
    root: PathBuf,
    retention_days: u32,
    /// By folder, the name of the day's file and the file.
    open: Mutex<HashMap<String, (String, File)>>,
}

/// Names sort as the days do.
fn name_of_day(days_ago: u32) -> String {
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let day = Span::new().try_days(days_ago).and_then(|span| today.checked_sub(span));
    day.map_or_else(|_| String::new(), |day| format!("{day}{EXTENSION}"))
}

impl Files {
    pub fn new(root: PathBuf, retention_days: u32) -> Self {
        Self { root, retention_days, open: Mutex::default() }
    }

    fn error(&self, folder: &str) -> impl FnOnce(io::Error) -> SqlError {
        let path = self.root.join(folder);
        move |error| {
            sql_error!(IoError, "could not use the audit log in \"{}\": {error}", path.display())
                .hint("Set audit.directory to a place that the server can write to.")
        }
    }

    fn with_file(&self, folder: &str, work: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        let (mut open, today) = (self.open.lock(), name_of_day(0));
        if open.get(folder).is_none_or(|(name, _)| *name != today) {
            let file = self.open_file(folder, &today).map_err(self.error(folder))?;
            open.insert(folder.to_owned(), (today, file));
        }
        work(&open[folder].1).map_err(self.error(folder)).inspect_err(|_| drop(open.remove(folder)))
    }

    fn open_file(&self, folder: &str, name: &str) -> io::Result<File> {
        let folder = self.root.join(folder);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut options = File::options();
        let mut file =
            options.read(true).append(true).create(true).mode(0o600).open(folder.join(name))?;
        // A line that a crash cut short must not take the next one with it.
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        Ok(file)
    }

    pub fn require_writable(&self, folder: &str) -> Result<()> {
        self.with_file(folder, |_| Ok(()))
    }

    pub fn append(&self, folder: &str, entry: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(entry).map_err(SqlError::internal)? + "\n";
        self.with_file(folder, |mut file| file.write_all(line.as_bytes()))
    }

    /// Oldest first.
    fn names(&self, folder: &str) -> Result<Vec<String>> {
        let entries = match fs::read_dir(self.root.join(folder)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(self.error(folder))?,
        };
        let mut names: Vec<String> =
            entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        names.sort();
        Ok(names)
    }

    /// The entries of the files whose names start so, read as they are wanted.
    pub fn read<T: DeserializeOwned>(
        &self,
        folder: &str,
        prefix: &str,
    ) -> Result<impl Iterator<Item = Result<(String, T)>> + use<T>> {
        let mut names = self.names(folder)?;
        names.retain(|name| name.starts_with(prefix) && name.ends_with(EXTENSION));
        let folder = self.root.join(folder);
        Ok(names.into_iter().flat_map(move |name| {
            let (file, failure) = match File::open(folder.join(&name)) {
                Ok(file) => (Some(file), None),
                Err(error) => (None, Some(Err(error))),
            };
            let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
            lines.chain(failure).filter_map(move |line| match line {
                // What is no entry is a line that is being written, or that a crash cut short.
                Ok(line) => Some(Ok((name.clone(), serde_json::from_slice(&line).ok()?))),
                Err(error) => Some(Err(error.into())),
            })
        }))
    }

    /// Removes the days that are past their retention, in every log.
    pub fn expire(&self) -> Result<()> {
        if self.retention_days == 0 {
            return Ok(());
        }
        let oldest_kept = name_of_day(self.retention_days);
        for folder in self.names("")?.iter().filter(|name| self.root.join(name).is_dir()) {
            let names = self.names(folder)?.into_iter();
            for name in names.filter(|name| name.ends_with(EXTENSION) && *name < oldest_kept) {
                fs::remove_file(self.root.join(folder).join(name)).map_err(self.error(folder))?;
            }
        }
        Ok(())
    }
}
