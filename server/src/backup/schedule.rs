//! Automatic restore points, their expiry, and the scheduled backup.
//!
//! Each has a thread, so that a long backup delays no restore point. What is due follows from the
//! last point and the last backup, so a restart neither skips nor repeats one.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::Timestamp;
use threescore_config::{Backup, Config, External};
use threescore_lake::{Caller, Credential, Folder, Location, Place, Store};
use threescore_storage::{BackupPlace, DatabaseInfo, MASTER, Oid, RestorePointKind};
use threescore_types::{Result, SqlError, bail, datetime};

use super::place::Claimed;
use super::runs::Job;
use super::timed_name;
use crate::server::Server;

const ROUND_INTERVAL: Duration = Duration::from_millis(500);
/// What has failed is tried again after this long, or after its interval if that is shorter.
const RETRY_SECONDS: u32 = 600;

pub struct Schedule {
    is_stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

struct Worker {
    server: Arc<Server>,
    caller: Caller,
    /// When to look at each database again, in microseconds since 1970.
    next: HashMap<Oid, i64>,
    next_expiry: i64,
}

fn micros(seconds: u32) -> i64 {
    i64::from(seconds) * 1_000_000
}

impl Schedule {
    /// Fails if the configured backup could never work.
    pub fn check_settings(config: &Config) -> Result<()> {
        let Some(backup) = &config.backup else { return Ok(()) };
        let place = place(&config.external, backup, "");
        let folder = place.and_then(|place| Folder::new(place, Caller::default()));
        folder.map(drop).map_err(|error| error.prefixed("the config file's backup"))
    }

    pub fn start(server: &Arc<Server>) -> Result<Self> {
        Self::check_settings(&server.config)?;
        let is_stopping = Arc::new(AtomicBool::new(false));
        let flag = is_stopping.clone();
        let caller = Caller {
            check_cancelled: Arc::new(move || match flag.load(Relaxed) {
                true => bail!(AdminShutdown, "the server is stopping"),
                false => Ok(()),
            }),
            ..Caller::default()
        };
        let spawn = |name: &str, round: fn(&mut Worker)| {
            let (server, caller) = (server.clone(), caller.clone());
            let mut worker = Worker { server, caller, next: HashMap::new(), next_expiry: 0 };
            thread::Builder::new().name(name.into()).spawn(move || {
                while (worker.caller.check_cancelled)().is_ok() {
                    if catch_unwind(AssertUnwindSafe(|| round(&mut worker))).is_err() {
                        tracing::error!("a scheduled restore point or backup panicked");
                    }
                    thread::park_timeout(ROUND_INTERVAL);
                }
            })
        };
        let mut threads = vec![spawn("restore points", Worker::tend_points)?];
        if server.config.backup.is_some() {
            threads.push(spawn("backups", Worker::back_up)?);
        }
        Ok(Self { is_stopping, threads })
    }

    pub fn stop(self) {
        self.is_stopping.store(true, Relaxed);
        for thread in self.threads {
            thread.thread().unpark();
            drop(thread.join());
        }
    }
}

impl Worker {
    /// `tend` does the work if it was last done before the given time, and says when that now was.
    fn each_database(
        &mut self,
        what: &str,
        interval_seconds: u32,
        tend: impl Fn(&Self, &DatabaseInfo, i64) -> Result<i64>,
    ) {
        let databases = self.server.warehouse.databases();
        self.next.retain(|id, _| databases.iter().any(|database| database.id == *id));
        for database in databases.iter().filter(|it| it.name != MASTER && !it.workload.is_paused) {
            let (now, interval) = (datetime::now(), micros(interval_seconds));
            let is_early = self.next.get(&database.id).is_some_and(|next| now < *next);
            if is_early || (self.caller.check_cancelled)().is_err() {
                continue;
            }
            self.next.insert(database.id, now + interval.min(micros(RETRY_SECONDS)));
            match tend(self, database, now - interval) {
                Ok(last) => drop(self.next.insert(database.id, last.min(now) + interval)),
                Err(error) => tracing::error!(database = ?database.name, %error, "{what} failed"),
            }
        }
    }

    fn tend_points(&mut self) {
        let interval_seconds = self.server.config.restore_points.interval_seconds;
        if interval_seconds > 0 {
            self.each_database("an automatic restore point", interval_seconds, Self::take_point);
        }
        if datetime::now() >= self.next_expiry
            && let Err(error) = self.server.warehouse.expire_restore_points()
        {
            tracing::error!(%error, "could not remove an expired restore point");
            self.next_expiry = datetime::now() + micros(RETRY_SECONDS);
        }
    }

    fn take_point(&self, database: &DatabaseInfo, too_old: i64) -> Result<i64> {
        let (warehouse, kind) = (&self.server.warehouse, RestorePointKind::Automatic);
        let last = warehouse.restore_points_of(database.id).into_iter().rfind(|it| it.kind == kind);
        if let Some(last) =
            last.map(|it| it.created).or(database.created).filter(|it| *it > too_old)
        {
            return Ok(last);
        }
        let name = timed_name("automatic");
        let take = |_: &_| warehouse.create_restore_point(database, &name, kind);
        self.server.backup_runs.record(job("SNAPSHOT", name.clone(), database), take)?;
        Ok(datetime::now())
    }

    fn back_up(&mut self) {
        let Some(config) = self.server.config.backup.clone() else { return };
        let interval_seconds = config.interval_seconds.get();
        self.each_database("a scheduled backup", interval_seconds, |worker, database, too_old| {
            let Server { warehouse, backup_runs, .. } = &*worker.server;
            let place = place(&worker.server.config.external, &config, &folder_name(database)?)?;
            let mut place = Claimed::new(&worker.server, place, worker.caller.clone())?;
            // If it cannot be read, the backup fails too, where users see it.
            let last = warehouse.backup_time(database, &mut place).unwrap_or_default();
            if let Some(last) = last.filter(|last| *last > too_old) {
                return Ok(last);
            }
            let (job, started) = (job("INCREMENTAL", place.url(""), database), datetime::now());
            backup_runs.record(job, |it| warehouse.back_up(database, &mut place, false, it))?;
            Ok(started)
        });
    }
}

fn job(mode: &'static str, name: String, database: &DatabaseInfo) -> Job {
    let (source, database) = (Some(database.id), Some(database.name.clone()));
    Job { operation: "BACKUP", mode, name: Some(name), database, source, request: None }
}

/// With when the database was made, so that no namesake, here or on a new server, replaces its backup.
fn folder_name(database: &DatabaseInfo) -> Result<String> {
    let name = database.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let created = Timestamp::from_microsecond(database.created.unwrap_or_default());
    Ok(format!("{name}-{}", created.map_err(SqlError::internal)?.strftime("%Y%m%d-%H%M%S-%6f")))
}

/// The secret is read each time, so that it can change without a restart.
fn place(allowed: &External, config: &Backup, folder: &str) -> Result<Place> {
    let credential =
        Credential::configured(config.identity.as_deref(), config.secret_file.as_deref())?;
    let location = Location::parse(&config.url)?.join(folder)?;
    let store = Store::open(&location, credential.as_ref(), allowed)?;
    Ok(Place { store, location })
}
