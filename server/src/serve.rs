//! `threescore serve`: start, listen, and answer signals.

use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use threescore_config::Config;
use threescore_storage::FailPoint;
use threescore_types::{Result, sql_error};
use threescore_wire::{Listener, ListenerOptions};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::background::Background;
use crate::backup::Schedule;
use crate::cluster::Sweeper;
use crate::server::Server;
use crate::{certificate, first_start, monitoring};

pub fn serve(config: Config, with_demo: bool) -> Result<()> {
    monitoring::log::init(&config.log);
    FailPoint::arm_from_environment()?;
    raise_open_file_limit();
    let server = Arc::new(Server::open(config)?);
    // This thread does logins, cancel requests and signals, and never a statement's work.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let schedule = Schedule::start(&server)?;
    let background = Background::start(&server)?;
    let sweeper = Sweeper::start(&server)?;
    let result = runtime.block_on(listen(Arc::clone(&server), with_demo));
    sweeper.into_iter().for_each(Sweeper::stop);
    schedule.stop();
    background.stop();
    server.warehouse.close();
    result.inspect(|()| tracing::info!("stopped"))
}

async fn listen(server: Arc<Server>, with_demo: bool) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;

    let config = &server.config;
    let socket = TcpListener::bind(&config.server.listen).await.map_err(|error| {
        sql_error!(IoError, "could not listen on {}: {error}", config.server.listen)
            .hint("Choose another address with --listen HOST:PORT.")
    })?;
    let address = socket.local_addr()?;
    server.address.get_or_init(|| address);
    certificate::generate_if_missing(config, address.ip())?;
    let options = ListenerOptions {
        connections_max: config.server.max_connections.get(),
        login_timeout: Duration::from_secs(config.server.login_timeout_seconds.get().into()),
        decoy_key: first_start::decoy_key(&config.server.data_dir)?,
    };
    let listener = Listener::new(Arc::clone(&server), certificate::load(config)?, options);
    monitoring::start(&server).await?;
    first_start::initialize(&server.warehouse, address)?;
    server.governor.reload(&server.warehouse)?;
    if with_demo {
        crate::demo::offer(&server, address)?;
    }
    if !address.ip().is_loopback() && server.gate.firewall.rules().is_empty() {
        tracing::warn!("there is no firewall rule, so only this machine can log in");
    }
    tokio::spawn(crate::security::keep_up(Arc::clone(&server)));
    tracing::info!(data_dir = ?config.server.data_dir, "listening on {address}");

    let stop = async {
        loop {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                _ = hangup.recv() => match certificate::load(config) {
                    Ok(identity) => {
                        listener.set_identity(identity);
                        tracing::info!("reloaded the certificate");
                    }
                    Err(error) => tracing::error!(%error, "kept the old certificate"),
                },
            }
        }
        tracing::info!("stopping");
    };
    listener.serve(socket, stop).await;
    Ok(())
}

/// The usual soft limit of 1024 is less than the connections and the rowgroups need.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "could not raise the limit on open files");
    }
}
