//! Notices a client that has gone while its statement runs.
//!
//! The session's thread may be computing, and a quick statement should pay nothing, so it is the
//! listener that looks, a few times a second, at the sockets of the sessions that are busy.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::Interest;
use tokio::net::TcpStream;

use crate::Interrupt;

pub(crate) const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// Long enough for the runtime to learn the state of a socket that is new to it.
const LOOK_TIME: Duration = Duration::from_millis(5);

pub(crate) struct Watched {
    pub interrupt: Arc<Interrupt>,
    pub socket: std::net::TcpStream,
}

impl Watched {
    /// Ends the session if its client has closed the connection.
    pub async fn look(&self) {
        let Ok(socket) = self.socket.try_clone().and_then(TcpStream::from_std) else { return };
        if tokio::time::timeout(LOOK_TIME, closed(&socket)).await.is_ok() {
            self.interrupt.lose_client();
        }
    }
}

async fn closed(socket: &TcpStream) {
    while socket.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
        // What arrived is for the session: forget it and wait for the next event.
        let _ = socket.try_io(Interest::READABLE, || Err::<(), _>(ErrorKind::WouldBlock.into()));
    }
}
