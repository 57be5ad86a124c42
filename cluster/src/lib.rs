//! The connections between the control node and the compute nodes. It knows nothing of SQL.
//!
//! ```text
//! control node ── assign(task, order) ──> compute node    the task lives as long as the assignment
//! any node     ── fetch(task, request) ─> any other       a stream of frames, then an end or an error
//! ```
//!
//! A connection carries one exchange at a time, so TCP's own window is the flow control. Whoever owes
//! the other side something says so several times a second; silence means a lost or hung node.

mod certificates;
mod dial;
mod link;
mod listen;
mod members;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlError, SqlState, sql_error};
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;

pub use certificates::{Credentials, Role, issue_certificates};
pub use dial::Assignment;
pub use members::{Hosts, Members};

pub type TaskId = u128;
pub type Frames = BoxStream<'static, Result<Bytes>>;

/// One node's part of a task.
pub trait Service: Send + Sync {
    /// Must not block.
    fn serve(&self, request: &[u8]) -> Result<Frames>;
}

/// What a compute node does with an order from the control node.
pub trait Worker: Send + Sync {
    /// Fails while the node is unfit for work. It may block.
    fn check(&self) -> Result<()>;

    fn start(
        self: Arc<Self>,
        order: Bytes,
        control: Peer,
    ) -> BoxFuture<'static, Result<Arc<dyn Service>>>;
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Peer {
    pub address: String,
    pub role: Role,
}

/// This process's place among the nodes. It lasts as long as the process.
pub struct Mesh {
    credentials: Credentials,
    runtime: Handle,
    address: SocketAddr,
    /// How long a peer may stay silent.
    patience: Duration,
    idle: dial::Pool,
    offers: Mutex<HashMap<TaskId, Offered>>,
    worker: std::sync::OnceLock<Arc<dyn Worker>>,
}

#[derive(Clone)]
struct Offered {
    service: Arc<dyn Service>,
    /// Closed when the offer ends.
    open: watch::Receiver<()>,
}

/// While it lasts, peers may fetch from a task.
pub struct Offer {
    mesh: Arc<Mesh>,
    task: TaskId,
    _open: watch::Sender<()>,
}

/// The first frame of an exchange. The second is its order or request.
#[derive(Serialize, Deserialize)]
enum Opening {
    Ping,
    Assign { task: TaskId, control: SocketAddr },
    Fetch { task: TaskId },
}

impl Mesh {
    pub fn start(credentials: Credentials, listen: &str, patience: Duration) -> Result<Arc<Self>> {
        let runtime = Builder::new_multi_thread().thread_name("cluster").enable_all().build()?;
        let runtime = Box::leak(Box::new(runtime));
        let socket = runtime.block_on(tokio::net::TcpListener::bind(listen)).map_err(|error| {
            sql_error!(IoError, "could not listen for other nodes on {listen}: {error}")
                .hint("Choose another address in cluster.listen.")
        })?;
        let mesh = Arc::new(Self {
            credentials,
            runtime: runtime.handle().clone(),
            address: socket.local_addr()?,
            patience,
            idle: dial::Pool::default(),
            offers: Mutex::default(),
            worker: Default::default(),
        });
        runtime.spawn(Arc::clone(&mesh).accept(socket));
        Ok(mesh)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// Makes this a compute node.
    pub fn employ(&self, worker: Arc<dyn Worker>) {
        self.worker.get_or_init(|| worker);
    }

    pub fn offer(self: &Arc<Self>, task: TaskId, service: Arc<dyn Service>) -> Offer {
        let (sender, open) = watch::channel(());
        self.offers.lock().insert(task, Offered { service, open });
        Offer { mesh: Arc::clone(self), task, _open: sender }
    }

    /// Between signs of life.
    fn pulse(&self) -> Duration {
        self.patience / 8
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        let offered = self.mesh.offers.lock().remove(&self.task);
        // Freeing a task's rows may take a while, and the pulses must not wait for that.
        self.mesh.runtime.spawn_blocking(|| drop(offered));
    }
}

/// Whether a statement that failed so might succeed on the nodes that are left.
pub fn is_node_lost(error: &SqlError) -> bool {
    error.state == SqlState::SystemError
}

fn lost(peer: &Peer, cause: impl std::fmt::Display) -> SqlError {
    sql_error!(SystemError, "lost the {} at {}: {cause}", peer.role, peer.address)
        .hint("Run the statement again. It will use the nodes that are left.")
}

/// Both ends run the same release, so messages need no room to grow.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(message, bincode::config::standard()).map_err(SqlError::internal)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let decoded = bincode::serde::decode_from_slice(bytes, bincode::config::standard());
    decoded.map(|(message, _)| message).map_err(SqlError::internal)
}
