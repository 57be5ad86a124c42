//! The real binary, serving a temporary directory on a loopback port that the system picks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Client, describe};

pub const ADMIN_PASSWORD: &str = "test-password";

pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(120);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(10);
const LISTENING: &str = "listening on 127.0.0.1:";

/// `THREESCORE_BINARY`, or else the one that Cargo built beside the tests.
pub fn binary() -> PathBuf {
    std::env::var_os("THREESCORE_BINARY").map(PathBuf::from).unwrap_or_else(|| {
        let test = std::env::current_exe().expect("the test binary has a path");
        test.ancestors().nth(2).expect("tests are built in deps/").join("threescore")
    })
}

/// Killed, and its directory removed, when dropped. A failing test prints its log.
pub struct Server {
    directory: TempDir,
    process: Option<Child>,
    port: u16,
}

impl Server {
    /// The name of the file in its folder that has what it prints.
    pub const LOG: &str = "log";

    pub fn start() -> Self {
        Self::with_config("")
    }

    /// Starts with this text as its configuration file.
    pub fn with_config(toml: &str) -> Self {
        let mut server = Self::unstarted(toml);
        server.restart();
        server
    }

    /// Only the directory and the configuration file, for tests of the first start.
    pub fn unstarted(toml: &str) -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        fs::write(directory.path().join("threescore.toml"), toml).expect("a configuration file");
        Self { directory, process: None, port: 0 }
    }

    /// Changes with each restart.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Holds the data directory, the key file beside it, and the configuration file.
    pub fn folder(&self) -> &Path {
        self.directory.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// Makes a folder, and gives the settings that keep its rowgroups there, without compute nodes.
    pub fn share_storage(&self) -> String {
        let folder = self.folder().join("shared");
        fs::create_dir_all(&folder).expect("a shared folder");
        let storage = format!("storage = 'file://{}'", folder.display());
        format!("[cluster]\ncertificates = 'unused'\nsweep_seconds = 1\n{storage}\n")
    }

    /// What the latest start has printed, on either stream.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(
            &fs::read(self.directory.path().join(Self::LOG)).unwrap_or_default(),
        )
        .into()
    }

    /// The command that serves this directory.
    pub fn command(&self) -> Command {
        let mut command = Command::new(binary());
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(self.data_dir());
        command.arg("--config").arg(self.directory.path().join("threescore.toml"));
        command.env("THREESCORE_ADMIN_PASSWORD", ADMIN_PASSWORD).stdin(Stdio::null());
        command
    }

    /// Starts it on the same data, first stopping it cleanly if it is running.
    pub fn restart(&mut self) {
        self.restart_with(self.command());
    }

    /// As [`Self::restart`], with a [`Self::command`] that has other arguments or variables.
    pub fn restart_with(&mut self, command: Command) {
        assert!(self.try_restart_with(command), "the server did not start");
    }

    /// Says whether it came to listen, rather than ended.
    pub fn try_restart_with(&mut self, mut command: Command) -> bool {
        if self.process.is_some() {
            assert!(self.stop().success(), "the server did not stop cleanly");
        }
        let log = File::create(self.directory.path().join(Self::LOG)).expect("a log file");
        let spawned = command.stdout(log.try_clone().expect("a log file")).stderr(log).spawn();
        self.process = Some(spawned.unwrap_or_else(|error| {
            panic!("could not run {}: {error}; scripts/test builds it", binary().display())
        }));
        let deadline = Instant::now() + START_TIMEOUT;
        self.port = loop {
            if let Some(port) = announced_port(&self.log()) {
                break port;
            }
            if !self.is_running() {
                self.process = None;
                return false;
            }
            assert!(Instant::now() < deadline, "the server did not start");
            std::thread::sleep(POLL_INTERVAL);
        };
        true
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| matches!(process.try_wait(), Ok(None)))
    }

    pub fn process_id(&self) -> u32 {
        self.process.as_ref().expect("the server is running").id()
    }

    pub fn signal(&self, signal: Signal) {
        let process = self.process.as_ref().expect("the server is running");
        kill_process(Pid::from_child(process), signal).expect("the server takes signals");
    }

    /// SIGTERM, and waits for it to end.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.process.take().expect("the server is running").wait().expect("the server ends")
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Either fails only if it has ended already.
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// TLS settings that trust this server's own certificate and no other.
    pub fn tls_config(&self) -> ClientConfig {
        let path = self.data_dir().join("tls/certificate.pem");
        let mut roots = RootCertStore::empty();
        let certificate =
            CertificateDer::from_pem_file(path).expect("the server made a certificate");
        roots.add(certificate).expect("the certificate is valid");
        #[expect(deprecated, reason = "ring is the provider that the server is built with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth()
    }

    pub fn tls(&self) -> MakeRustlsConnect {
        MakeRustlsConnect::new(self.tls_config())
    }

    /// How `admin` reaches `warehouse`. Change it and pass it to [`Self::try_connect`].
    pub fn login(&self) -> Config {
        let mut config = Config::new();
        config.host("127.0.0.1").port(self.port).ssl_mode(SslMode::Require);
        config.user("admin").password(ADMIN_PASSWORD).dbname("warehouse");
        config
    }

    /// A connection on which nothing has been said.
    pub async fn socket(&self) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.port)).await.expect("the server listens")
    }

    pub async fn try_connect(&self, login: &Config) -> Result<Client, tokio_postgres::Error> {
        Client::connect(login, self.tls()).await
    }

    pub async fn connect(&self) -> Client {
        let connected = self.try_connect(&self.login()).await;
        connected.unwrap_or_else(|error| panic!("could not connect: {}", describe(&error)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The server's log:\n{}", self.log());
        }
    }
}

pub(crate) fn announced_port(log: &str) -> Option<u16> {
    let (_, rest) = log.split_once(LISTENING)?;
    rest[..rest.find(|c: char| !c.is_ascii_digit())?].parse().ok()
}
