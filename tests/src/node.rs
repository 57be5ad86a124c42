//! The real binary as a compute node, on a loopback port that the system picks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use crate::binary;
use crate::server::{POLL_INTERVAL, START_TIMEOUT, announced_port};

/// Killed when dropped. A failing test prints its log.
pub struct Node {
    config: PathBuf,
    folder: PathBuf,
    port: u16,
    process: Option<Child>,
}

pub fn issue_certificates(folder: &Path) {
    let output = Command::new(binary()).arg("cluster-certificates").arg(folder).output();
    assert!(output.expect("the binary runs").status.success());
}

impl Node {
    /// Its cache and its log are in `folder`, which is made.
    pub fn start(config: &Path, folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).expect("a folder for the node");
        let mut node = Self { config: config.to_owned(), folder, port: 0, process: None };
        node.restart();
        node
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.folder.join("cache")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }

    /// On the same port, which another test's connection may hold for a while.
    pub fn restart(&mut self) {
        self.kill();
        let deadline = Instant::now() + START_TIMEOUT;
        self.port = loop {
            if !self.process.as_mut().is_some_and(|it| matches!(it.try_wait(), Ok(None))) {
                assert!(self.process.is_none() || self.port != 0, "the node did not start");
                self.process = Some(self.spawn());
            }
            std::thread::sleep(POLL_INTERVAL);
            if let Some(port) = announced_port(&self.log()) {
                break port;
            }
            assert!(Instant::now() < deadline, "the node did not start");
        };
    }

    fn spawn(&self) -> Child {
        let log = File::create(self.folder.join("log")).expect("a log file");
        let mut command = Command::new(binary());
        command.args(["compute", "--listen", &self.address(), "--config"]).arg(&self.config);
        command.arg("--cache-dir").arg(self.cache_dir()).stdin(Stdio::null()).stderr(log);
        command.spawn().expect("the binary runs")
    }

    pub fn signal(&self, signal: Signal) {
        let process = self.process.as_ref().expect("the node is running");
        kill_process(Pid::from_child(process), signal).expect("the node takes signals");
    }

    /// Hundredths of a second on a core, so far.
    pub fn processor_ticks(&self) -> u64 {
        let id = self.process.as_ref().expect("the node is running").id();
        let status = fs::read_to_string(format!("/proc/{id}/stat")).expect("this is Linux");
        status.split(' ').skip(13).take(2).flat_map(str::parse::<u64>).sum()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Either fails only if it has ended already.
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The log of the node at {}:\n{}", self.address(), self.log());
        }
    }
}
