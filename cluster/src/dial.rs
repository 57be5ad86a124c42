//! Asking something of a peer. No request is ever sent twice, since rows are handed out only once.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use threescore_types::{Result, SqlError};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::link::{self, Frame, Link};
use crate::{Frames, Mesh, Opening, Peer, TaskId, encode, lost};

/// The listening side waits twice as long, so it never closes a connection that is about to be used.
pub(crate) const IDLE_TIME_MAX: Duration = Duration::from_secs(60);
const IDLE_LINKS_PER_PEER_MAX: usize = 64;
/// How many frames are read before anybody wants them.
const FRAMES_AHEAD: usize = 4;
/// An order is sent in parts of this size, each of which a live node takes in good time.
const PART_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Pool(Mutex<HashMap<Peer, Vec<(Instant, Link)>>>);

impl Pool {
    fn take(&self, peer: &Peer) -> Option<Link> {
        let mut pool = self.0.lock();
        let links = pool.get_mut(peer)?;
        links.retain(|(since, link)| since.elapsed() < IDLE_TIME_MAX && !link.is_closed());
        links.pop().map(|(_, link)| link)
    }

    fn put(&self, peer: &Peer, link: Link) {
        let mut pool = self.0.lock();
        // A control node that has restarted may have a new port.
        pool.retain(|_, links| links.iter().any(|(since, _)| since.elapsed() < IDLE_TIME_MAX));
        let links = pool.entry(peer.clone()).or_default();
        links.extend((links.len() < IDLE_LINKS_PER_PEER_MAX).then(|| (Instant::now(), link)));
    }
}

/// A task on a compute node, which ends when this is dropped.
pub struct Assignment {
    _wanted: oneshot::Sender<()>,
}

impl Mesh {
    /// Returns once the node is ready for the task's requests.
    pub fn assign(
        self: &Arc<Self>,
        peer: Peer,
        task: TaskId,
        order: Vec<u8>,
    ) -> impl Future<Output = Result<Assignment>> + use<> {
        let mesh = Arc::clone(self);
        self.run(async move {
            let opening = Opening::Assign { task, control: mesh.address };
            let link = mesh.ask(&peer, &opening, order.into()).await?;
            let (wanted, unwanted) = oneshot::channel();
            tokio::spawn(mesh.keep_up(peer, link, unwanted));
            Ok(Assignment { _wanted: wanted })
        })
    }

    async fn keep_up(
        self: Arc<Self>,
        peer: Peer,
        mut link: Link,
        mut unwanted: oneshot::Receiver<()>,
    ) -> io::Result<()> {
        loop {
            tokio::select! {
                _ = &mut unwanted => break,
                () = sleep(self.pulse()) => self.send(&mut link, Frame::Pulse).await?,
            }
        }
        self.send(&mut link, Frame::End).await?;
        self.idle.put(&peer, link);
        Ok(())
    }

    pub(crate) async fn ping(&self, peer: &Peer) -> Result<()> {
        self.ask(peer, &Opening::Ping, Bytes::new()).await.map(|link| self.idle.put(peer, link))
    }

    /// The request is sent at once. Any thread may poll the stream, and dropping it stops the peer.
    pub fn fetch(self: &Arc<Self>, peer: Peer, task: TaskId, request: Vec<u8>) -> Frames {
        let ((sender, mut receiver), mesh) = (mpsc::channel(FRAMES_AHEAD), Arc::clone(self));
        let mut tasks = JoinSet::new();
        let relay = async move {
            let relayed = mesh.relay(&peer, task, request.into(), &sender).await;
            sender.send(relayed.map(|()| None)).await.is_ok()
        };
        tasks.spawn_on(relay, &self.runtime);
        let mut has_ended = false;
        stream::poll_fn(move |context| {
            let _owned_by_the_stream = &tasks;
            if has_ended {
                return None.into();
            }
            let next = std::task::ready!(receiver.poll_recv(context));
            let next = next.unwrap_or_else(|| Err(SqlError::internal("a transfer was cut short")));
            has_ended = !matches!(next, Ok(Some(_)));
            next.transpose().into()
        })
        .boxed()
    }

    /// Blocks for an answer of one frame.
    pub fn fetch_now(
        self: &Arc<Self>,
        peer: Peer,
        task: TaskId,
        request: Vec<u8>,
    ) -> Result<Bytes> {
        let (sender, receiver) = std::sync::mpsc::channel();
        let frames = self.fetch(peer, task, request);
        self.runtime.spawn(async move { sender.send(frames.collect::<Vec<_>>().await).is_ok() });
        let last = receiver.recv().map_err(SqlError::internal)?.pop();
        last.ok_or_else(|| SqlError::internal("a node gave no answer"))?
    }

    async fn relay(
        &self,
        peer: &Peer,
        task: TaskId,
        request: Bytes,
        frames: &mpsc::Sender<Result<Option<Bytes>>>,
    ) -> Result<()> {
        let mut link = self.open(peer, &Opening::Fetch { task }, request).await?;
        let outcome = loop {
            match link.receive(self.patience).await.map_err(|error| self.lose(peer, error))? {
                Frame::Data(bytes) => {
                    frames.send(Ok(Some(bytes))).await.map_err(SqlError::internal)?;
                }
                Frame::Failure(error) => break Err(error),
                Frame::End | Frame::Pulse => break Ok(()),
            }
        };
        self.idle.put(peer, link);
        outcome
    }

    /// For an exchange whose answer is yes or no.
    async fn ask(&self, peer: &Peer, opening: &Opening, body: Bytes) -> Result<Link> {
        let mut link = self.open(peer, opening, body).await?;
        match link.receive(self.patience).await.map_err(|error| self.lose(peer, error))? {
            Frame::End => Ok(link),
            Frame::Failure(error) => Err(error),
            _ => Err(self.lose(peer, link::out_of_turn())),
        }
    }

    async fn open(&self, peer: &Peer, opening: &Opening, mut body: Bytes) -> Result<Link> {
        let opening = encode(&(opening, body.len()))?;
        let open = async {
            let mut link = match self.idle.take(peer) {
                Some(link) => link,
                None => self.in_time(self.connect(peer)).await?,
            };
            self.send(&mut link, Frame::Data(opening.into())).await?;
            while !body.is_empty() {
                let part = body.split_to(body.len().min(PART_BYTES));
                self.send(&mut link, Frame::Data(part)).await?;
            }
            Ok(link)
        };
        open.await.map_err(|error| self.lose(peer, error))
    }

    async fn connect(&self, peer: &Peer) -> io::Result<Link> {
        let socket = TcpStream::connect(&peer.address).await?;
        socket.set_nodelay(true)?;
        Link::new(self.credentials.connector.connect(peer.role.server_name(), socket).await?)
    }

    async fn send(&self, link: &mut Link, frame: Frame) -> io::Result<()> {
        self.in_time(link.send(frame)).await
    }

    async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        timeout(self.patience, work).await.map_err(|_| link::silent(self.patience))?
    }

    /// Its other connections are as dead.
    fn lose(&self, peer: &Peer, cause: io::Error) -> SqlError {
        self.idle.0.lock().remove(peer);
        lost(peer, cause)
    }

    /// Any thread may await this. Dropping it stops the work.
    pub(crate) fn run<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let mut tasks = JoinSet::new();
        tasks.spawn_on(work, &self.runtime);
        async move {
            let ended = tasks.join_next().await;
            ended
                .ok_or_else(|| SqlError::internal("a task was lost"))?
                .map_err(SqlError::internal)?
        }
    }
}
