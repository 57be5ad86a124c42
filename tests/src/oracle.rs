//! PostgreSQL 15, whose answers are by definition the right ones.
//!
//! A test gets a throwaway cluster that listens only on a socket in its own directory, unless
//! `THREESCORE_ORACLE` holds the connection string of one that is running. That one must use the C
//! locale, and keeps the databases that tests make in it.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use tokio_postgres::{Config, NoTls};

use crate::{Client, describe};

/// Where Debian puts the programs, unless `THREESCORE_ORACLE_BIN` says otherwise.
const DEBIAN_PROGRAMS: &str = "/usr/lib/postgresql/15/bin";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Oracle {
    login: Config,
    cluster: Option<TempDir>,
}

impl Oracle {
    pub fn start() -> Self {
        if let Ok(address) = std::env::var("THREESCORE_ORACLE") {
            let login = address.parse().expect("THREESCORE_ORACLE is a connection string");
            return Self { login, cluster: None };
        }
        let directory = tempfile::tempdir().expect("a temporary directory");
        let path = directory.path();
        if is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("root can give a directory away");
        }
        let initdb =
            ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"];
        require(program("initdb", path).args(initdb));
        let options = format!("-c listen_addresses= -k '{}' -p 5432 -F", path.display());
        require(program("pg_ctl", path).args(["start", "-D", "data", "-l", "log", "-o", &options]));
        let mut login = Config::new();
        login.host_path(path).port(5432).user("postgres").dbname("postgres");
        Self { login, cluster: Some(directory) }
    }

    /// Connects to a new, empty database.
    pub async fn new_database(&self) -> Client {
        let name = format!("threescore_test_{:016x}", rand::random::<u64>());
        connect(&self.login).await.run(&format!("CREATE DATABASE {name}")).await;
        connect(self.login.clone().dbname(name).options("-c TimeZone=UTC -c jit=off")).await
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        if let Some(directory) = &self.cluster {
            let stop = ["stop", "-D", "data", "-m", "immediate"];
            // A failure to stop must not hide the test's own.
            let _ = program("pg_ctl", directory.path()).args(stop).output();
        }
    }
}

async fn connect(login: &Config) -> Client {
    let connected = Client::connect(login, NoTls).await;
    connected.unwrap_or_else(|error| panic!("could not reach PostgreSQL: {}", describe(&error)))
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn program(name: &str, directory: &Path) -> Command {
    let programs = std::env::var_os("THREESCORE_ORACLE_BIN").unwrap_or(DEBIAN_PROGRAMS.into());
    let mut command = Command::new(PathBuf::from(programs).join(name));
    command.current_dir(directory);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn require(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| {
        panic!("could not run {command:?}: {error}; scripts/test installs PostgreSQL 15")
    });
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
