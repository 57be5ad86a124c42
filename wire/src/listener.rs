//! Accepts connections, gives each session its thread, and routes cancel requests.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use futures::future::join_all;
use parking_lot::Mutex;
use threescore_types::{Result, SqlError, SqlState, bail, sql_error};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::channel::Channel;
use crate::connection::Connection;
use crate::limits::{MESSAGE_BYTES_MAX, PENDING_LOGINS_MAX, STACK_BYTES};
use crate::login::{Arrival, CancelKey, ask_for_token, authenticate, greet};
use crate::watch::{WATCH_INTERVAL, Watched};
use crate::{Attempt, Backend, Bearer, Challenge, Client, Identity, Interrupt, Login, Verifier};

/// How long a stopping server waits for its sessions to end.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

pub struct ListenerOptions {
    pub connections_max: usize,
    pub login_timeout: Duration,
    /// A secret that outlives restarts, from which the salts of unknown users are derived.
    pub decoy_key: Vec<u8>,
}

pub struct Listener<B> {
    backend: Arc<B>,
    options: ListenerOptions,
    identity: Mutex<Arc<Identity>>,
    sessions: Mutex<Sessions>,
}

#[derive(Default)]
struct Sessions {
    by_process_id: HashMap<i32, (CancelKey, Arc<Watched>)>,
    last_process_id: i32,
    stopping: bool,
}

/// A session's place among the allowed connections, given up on drop.
struct Seat<B> {
    listener: Arc<Listener<B>>,
    key: CancelKey,
    interrupt: Arc<Interrupt>,
}

impl<B> Drop for Seat<B> {
    fn drop(&mut self) {
        self.listener.sessions.lock().by_process_id.remove(&self.key.process_id);
    }
}

impl<B: Backend> Listener<B> {
    pub fn new(backend: Arc<B>, identity: Identity, options: ListenerOptions) -> Arc<Self> {
        let identity = Mutex::new(Arc::new(identity));
        Arc::new(Self { backend, options, identity, sessions: Mutex::default() })
    }

    /// Presents another certificate to the clients that connect from now on.
    pub fn set_identity(&self, identity: Identity) {
        *self.identity.lock() = Arc::new(identity);
    }

    /// Serves clients until `stop` is ready, then ends their sessions.
    pub async fn serve(self: &Arc<Self>, socket: TcpListener, stop: impl Future<Output = ()>) {
        let mut logins = VecDeque::new();
        tokio::select! {
            () = self.accept(socket, &mut logins) => {}
            () = self.watch_clients() => {}
            () = stop => {}
        }
        logins.iter().for_each(JoinHandle::abort);
        {
            let mut sessions = self.sessions.lock();
            sessions.stopping = true;
            sessions.by_process_id.values().for_each(|(_, session)| session.interrupt.terminate());
        }
        let drained = async {
            while !self.sessions.lock().by_process_id.is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        if tokio::time::timeout(SHUTDOWN_GRACE, drained).await.is_err() {
            tracing::warn!(
                "stopping with sessions still busy; what they have not committed is lost"
            );
        }
    }

    async fn watch_clients(&self) {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let busy: Vec<_> = (self.sessions.lock().by_process_id.values())
                .filter(|(_, session)| session.interrupt.is_busy())
                .map(|(_, session)| Arc::clone(session))
                .collect();
            join_all(busy.iter().map(|session| session.look())).await;
        }
    }

    async fn accept(self: &Arc<Self>, socket: TcpListener, logins: &mut VecDeque<JoinHandle<()>>) {
        loop {
            let (stream, address) = match socket.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            logins.retain(|login| !login.is_finished());
            // Refusing the newest instead would let silent connections lock everyone out.
            if logins.len() >= PENDING_LOGINS_MAX
                && let Some(oldest) = logins.pop_front()
            {
                oldest.abort();
            }
            let listener = Arc::clone(self);
            logins.push_back(tokio::spawn(async move {
                let limit = listener.options.login_timeout;
                match tokio::time::timeout(limit, listener.log_in(stream, address)).await {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => log_ending(address, &error),
                    Err(_) => tracing::info!(client = %address, "login timed out"),
                }
            }));
        }
    }

    async fn log_in(self: Arc<Self>, stream: TcpStream, address: SocketAddr) -> Result<()> {
        let identity = Arc::clone(&self.identity.lock());
        let (mut channel, startup) = match greet(stream, &identity).await? {
            Arrival::Login(channel, startup) => (*channel, startup),
            Arrival::Cancel(key) => {
                self.cancel(key);
                return Ok(());
            }
        };
        let attempt = Attempt { user: startup.user, parameters: startup.parameters, address };
        let admission = async {
            let bearer = self.prove(&mut channel, &identity, &attempt).await?;
            Ok((self.take_seat(channel.duplicate_socket()?)?, bearer))
        };
        match admission.await {
            Ok((seat, bearer)) => {
                let (process_id, interrupt) = (seat.key.process_id, Arc::clone(&seat.interrupt));
                start_thread(seat, channel, Login { attempt, bearer, process_id, interrupt })
            }
            Err(error) => {
                self.backend.refused(&attempt, &error);
                channel.outbox.fatal(&error);
                channel.close().await;
                Err(error)
            }
        }
    }

    async fn prove(
        &self,
        channel: &mut Channel,
        identity: &Identity,
        attempt: &Attempt,
    ) -> Result<Option<Bearer>> {
        // Asked as late as can be, so that connections opened side by side take turns too.
        let turn = async {
            let delay = self.backend.delay(attempt)?;
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            Ok(())
        };
        if let Challenge::Password(verifier) = self.backend.challenge(attempt)? {
            let decoy = Verifier::decoy(&self.options.decoy_key, &attempt.user);
            authenticate(channel, identity, &attempt.user, verifier.unwrap_or(decoy), turn).await?;
            return Ok(None);
        }
        let token = ask_for_token(channel).await?;
        turn.await?;
        let (backend, attempt) = (Arc::clone(&self.backend), attempt.clone());
        let checked = tokio::task::spawn_blocking(move || backend.check_token(&attempt, &token));
        let bearer = checked.await.map_err(SqlError::internal)??;
        channel.outbox.authentication(0, &[]);
        Ok(Some(bearer))
    }

    fn cancel(&self, key: CancelKey) {
        if let Some((known, session)) = self.sessions.lock().by_process_id.get(&key.process_id)
            && known.secret == key.secret
        {
            session.interrupt.cancel();
        }
    }

    fn take_seat(self: &Arc<Self>, socket: std::net::TcpStream) -> Result<Seat<B>> {
        let mut sessions = self.sessions.lock();
        if sessions.stopping {
            bail!(AdminShutdown, "the database system is shutting down");
        }
        if sessions.by_process_id.len() >= self.options.connections_max {
            return Err(sql_error!(TooManyConnections, "sorry, too many clients already")
                .hint("Close a connection, or raise server.max_connections."));
        }
        let process_id = loop {
            sessions.last_process_id = sessions.last_process_id % i32::MAX + 1;
            if !sessions.by_process_id.contains_key(&sessions.last_process_id) {
                break sessions.last_process_id;
            }
        };
        let key = CancelKey { process_id, secret: rand::random() };
        let interrupt = Arc::new(Interrupt::new());
        let watched = Arc::new(Watched { interrupt: Arc::clone(&interrupt), socket });
        sessions.by_process_id.insert(process_id, (key, watched));
        Ok(Seat { listener: Arc::clone(self), key, interrupt })
    }
}

fn start_thread<B: Backend>(seat: Seat<B>, channel: Channel, login: Login) -> Result<()> {
    let address = login.attempt.address;
    let thread = std::thread::Builder::new()
        .name(format!("session-{}", seat.key.process_id))
        .stack_size(STACK_BYTES);
    thread.spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_stack_size(STACK_BYTES)
            .build();
        match runtime {
            Ok(runtime) => runtime.block_on(async {
                let mut client = Client { channel };
                if let Err(error) = run_session(&seat, &mut client, login).await {
                    log_ending(address, &error);
                    client.outbox().fatal(&error);
                    // A stopping server waits for the seat, and so for this message.
                    client.channel.close().await;
                    return drop(seat);
                }
                // Freed first, so that a client that sees the end can connect again at once.
                drop(seat);
                client.channel.close().await;
            }),
            Err(error) => tracing::error!(%error, "could not start a session"),
        }
    })?;
    Ok(())
}

async fn run_session<B: Backend>(seat: &Seat<B>, client: &mut Client, login: Login) -> Result<()> {
    client.channel.move_to_current_runtime()?;
    client.channel.message_bytes_max = MESSAGE_BYTES_MAX;
    let session = Arc::clone(&seat.listener.backend).connect(login)?;
    client.outbox().message(b'K', |out| {
        out.put_i32(seat.key.process_id);
        out.put_i32(seat.key.secret);
    });
    Connection::new(session, client, Arc::clone(&seat.interrupt)).run().await
}

fn log_ending(address: SocketAddr, error: &SqlError) {
    if error.state != SqlState::ConnectionFailure {
        // Quoted and escaped: the message may hold a client's text.
        tracing::info!(client = %address, reason = ?error.message, "connection ended");
    }
}
