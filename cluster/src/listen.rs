//! Answering peers. Nothing is read from one before it has shown a certificate of the cluster.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use threescore_types::{Result, SqlError, sql_error};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::dial::IDLE_TIME_MAX;
use crate::link::{self, Frame, Link};
use crate::{Frames, Mesh, Offered, Opening, Peer, Role, TaskId, decode};

/// Further strangers wait in the system's queue.
const HANDSHAKES_MAX: usize = 512;
/// A task outlives a silent control node by this many times the usual patience.
const CONTROL_PATIENCE: u32 = 6;

impl Mesh {
    pub(crate) async fn accept(self: Arc<Self>, listener: TcpListener) {
        let handshakes = Arc::new(Semaphore::new(HANDSHAKES_MAX));
        while let Ok(permit) = Arc::clone(&handshakes).acquire_owned().await {
            let Ok((socket, from)) = listener.accept().await else {
                sleep(self.pulse()).await;
                continue;
            };
            let mesh = Arc::clone(&self);
            tokio::spawn(async move {
                let greeted = timeout(mesh.patience, mesh.greet(socket)).await;
                drop(permit);
                match greeted.unwrap_or_else(|_| Err(link::silent(mesh.patience))) {
                    Ok((link, role)) => drop(mesh.converse(link, role, from).await),
                    Err(error) if error.kind() == ErrorKind::UnexpectedEof => {}
                    Err(error) => tracing::warn!(%from, %error, "refused a peer"),
                }
            });
        }
    }

    async fn greet(&self, socket: TcpStream) -> io::Result<(Link, Role)> {
        socket.set_nodelay(true)?;
        let stream = self.credentials.acceptor.accept(socket).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let is_control = certificate.is_some_and(|it| Role::Control.is_proven_by(it));
        Ok((Link::new(stream)?, if is_control { Role::Control } else { Role::Compute }))
    }

    async fn converse(
        self: Arc<Self>,
        mut link: Link,
        role: Role,
        from: SocketAddr,
    ) -> io::Result<()> {
        loop {
            let opening = link.receive_data(2 * IDLE_TIME_MAX).await?;
            let (opening, length): (Opening, usize) = decode(&opening).map_err(io::Error::other)?;
            let mut body = Vec::new();
            while body.len() < length {
                body.extend_from_slice(&link.receive_data(self.patience).await?);
            }
            match opening {
                Opening::Ping => link.send(self.fitness().await).await?,
                Opening::Fetch { task } => self.answer(&mut link, task, &body).await?,
                Opening::Assign { .. } if role != Role::Control => return Err(link::out_of_turn()),
                Opening::Assign { task, mut control } => {
                    if control.ip().is_unspecified() {
                        control.set_ip(from.ip());
                    }
                    self.work(&mut link, task, body.into(), control).await?;
                }
            }
        }
    }

    /// It sends no pulses, so a check that hangs is silence.
    async fn fitness(&self) -> Frame {
        let Some(worker) = self.worker.get().cloned() else { return Frame::End };
        match spawn_blocking(move || worker.check()).await.map_err(SqlError::internal).flatten() {
            Ok(()) => Frame::End,
            Err(error) => Frame::Failure(error),
        }
    }

    async fn work(
        self: &Arc<Self>,
        link: &mut Link,
        task: TaskId,
        order: Bytes,
        control: SocketAddr,
    ) -> io::Result<()> {
        let worker = Arc::clone(self.worker.get().ok_or_else(link::out_of_turn)?);
        let control = Peer { address: control.to_string(), role: Role::Control };
        let _offer = match self.pulsing(link, worker.start(order, control)).await? {
            Ok(service) => self.offer(task, service),
            Err(error) => return link.send(Frame::Failure(error)).await,
        };
        link.send(Frame::End).await?;
        link.receive(CONTROL_PATIENCE * self.patience).await.map(drop)
    }

    async fn answer(&self, link: &mut Link, task: TaskId, request: &[u8]) -> io::Result<()> {
        let Some(Offered { service, mut open }) = self.offers.lock().get(&task).cloned() else {
            let error =
                sql_error!(SystemError, "the node at {} does not have the task", self.address).hint("Check that each address in cluster.nodes leads to the same process from every machine.");
            return link.send(Frame::Failure(error)).await;
        };
        let frames = service.serve(request);
        let frames = frames.unwrap_or_else(|error| stream::iter([Err(error)]).boxed());
        tokio::select! {
            biased;
            sent = self.send_all(link, frames) => sent,
            _ = open.changed() => Err(ErrorKind::Interrupted.into()),
        }
    }

    async fn send_all(&self, link: &mut Link, mut frames: Frames) -> io::Result<()> {
        loop {
            let frame = Frame::of(self.pulsing(link, frames.next()).await?);
            let is_last = !matches!(frame, Frame::Data(_));
            link.send(frame).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Awaits something, and meanwhile shows that this node is alive.
    async fn pulsing<T>(&self, link: &mut Link, work: impl Future<Output = T>) -> io::Result<T> {
        let mut work = pin!(work);
        loop {
            match timeout(self.pulse(), &mut work).await {
                Ok(result) => return Result::Ok(result),
                Err(_) => link.send(Frame::Pulse).await?,
            }
        }
    }
}
