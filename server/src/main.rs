//! The `threescore` binary.
//!
//! `serve` opens the warehouse and hands a [`server::Server`] to the wire protocol's listener. Each
//! client gets a [`session`], which takes its statements through the binder, the optimizer and the
//! executor, or to [`ddl`] and [`dml`].

mod advisor;
mod background;
mod backup;
mod certificate;
mod check;
mod client;
mod cluster;
mod config_check;
mod context;
mod ddl;
mod demo;
mod dml;
mod environment;
mod external;
mod first_start;
mod materialized;
mod monitoring;
mod plans;
mod requests;
mod result_cache;
mod routine;
mod security;
mod serve;
mod server;
mod session;
mod settings;
mod statistics;
mod system;
mod widths;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use threescore_config::{Config, Overrides};
use threescore_resources::heap::CountingAllocator;
use threescore_types::{Result, sql_error};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// A SQL warehouse that speaks PostgreSQL's protocol.
#[derive(Parser)]
#[command(name = "threescore", version, after_help = "To try it: threescore serve --demo")]
enum Command {
    /// Runs the server until SIGTERM or SIGINT. SIGHUP reloads its certificate.
    ///
    /// The first start creates the login "admin" and the database "warehouse". The password is
    /// THREESCORE_ADMIN_PASSWORD, or else random and shown once.
    Serve {
        #[command(flatten)]
        location: Location,
        /// Where to listen [default: 127.0.0.1:5460]
        #[arg(long, value_name = "HOST:PORT")]
        listen: Option<String>,
        /// Load an example star schema into a new database, "retail", and print queries to try
        #[arg(long)]
        demo: bool,
    },
    /// Runs a compute node until SIGTERM or SIGINT.
    ///
    /// It needs the [cluster] settings, and keeps nothing but caches. The server uses it once its
    /// address is in cluster.nodes.
    Compute {
        /// A TOML file of settings, which may be the server's
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
        /// Where to listen for the other nodes [default: cluster.listen]
        #[arg(long, value_name = "HOST:PORT")]
        listen: Option<String>,
        /// Holds copies of rowgroups, and spill files
        #[arg(long, value_name = "DIR", default_value = "threescore-cache")]
        cache_dir: PathBuf,
    },
    /// Issues the certificates with which the nodes of a new cluster know each other.
    ///
    /// The authority's key is not kept, so nobody can issue more. No file is replaced.
    ClusterCertificates {
        /// Where to write them; name it in cluster.certificates
        folder: PathBuf,
    },
    /// Works with the configuration file.
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Gives "admin" a new password, while the server is stopped.
    ///
    /// It is THREESCORE_ADMIN_PASSWORD, or else random and shown once.
    ResetPassword {
        #[command(flatten)]
        location: Location,
    },
    /// Verifies every database's files, while the server is stopped. Changes nothing.
    ///
    /// It names each damaged file and table, and then exits with status 1.
    Check {
        #[command(flatten)]
        location: Location,
    },
    /// Runs a SQL script, a GO batch at a time, and stops at its first error.
    ///
    /// It connects as PGHOST, PGPORT, PGUSER, PGPASSWORD, PGDATABASE, PGSSLMODE and PGSSLROOTCERT
    /// say. Rows go to standard output with tabs between values; messages go to standard error.
    Sql(client::Input),
    /// Loads CSV or Parquet files of this machine into a table, all or nothing.
    ///
    /// It connects as `sql` does. A header row names the columns. A missing table is created, with
    /// types that fit every value.
    Load(Box<client::Load>),
    /// Prints the server's certificate in PEM form, for clients to trust.
    ///
    /// Save it, and name the file in PGSSLROOTCERT with PGSSLMODE=verify-full. The server may be
    /// running. Its private key is never printed.
    Certificate {
        #[command(flatten)]
        location: Location,
    },
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Validates a configuration file, and prints the settings in force as TOML.
    ///
    /// Defaults are included and secrets are hidden. A mistake is named, with exit status 1. Nothing
    /// is changed, and the server may be running.
    Check {
        /// The file; without one, the defaults are shown
        #[arg(value_name = "FILE", conflicts_with = "config")]
        file: Option<PathBuf>,
        #[command(flatten)]
        location: Location,
    },
}

#[derive(Args)]
struct Location {
    /// A TOML file of settings; flags beat it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the data lives [default: threescore-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl Location {
    fn load(self, listen: Option<String>) -> Result<Config> {
        Config::load(self.config.as_deref(), Overrides { listen, data_dir: self.data_dir })
            .map_err(|error| sql_error!(ConfigFileError, "{error}"))
    }
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Serve { location, listen, demo } => {
            location.load(listen).and_then(|config| serve::serve(config, demo))
        }
        Command::Compute { config, listen, cache_dir } => {
            let config = Location { config: Some(config), data_dir: None }.load(None);
            config.and_then(|config| cluster::compute(config, listen, &cache_dir))
        }
        Command::ClusterCertificates { folder } => cluster::certificates(&folder),
        Command::Config(ConfigCommand::Check { file, mut location }) => {
            location.config = file.or(location.config);
            location.load(None).and_then(config_check::check)
        }
        Command::ResetPassword { location } => {
            location.load(None).and_then(security::reset_password)
        }
        Command::Check { location } => location.load(None).and_then(check::check),
        Command::Sql(input) => client::run(input),
        Command::Load(load) => client::load(*load),
        Command::Certificate { location } => location.load(None).and_then(certificate::export),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("threescore: {}", error.message.trim_end());
    error.detail.iter().chain(&error.hint).for_each(|line| eprintln!("{line}"));
    ExitCode::FAILURE
}
