//! Whole messages over a TLS stream.
//!
//! Reading and flushing keep their progress in the channel, so a cancelled statement may drop
//! either at any point and leave the stream in step.

use std::io;
use std::os::fd::AsFd;

use bytes::{Buf, Bytes, BytesMut};
use threescore_types::{Result, SqlError, bail, sql_error};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use crate::Outbox;
use crate::limits::LOGIN_MESSAGE_BYTES_MAX;

/// How much is read from the socket at a time.
pub(crate) const READ_BYTES: usize = 64 << 10;

/// A type byte and a length.
const HEADER_BYTES: usize = 5;

pub(crate) type Stream = TlsStream<BufReader<TcpStream>>;

pub(crate) struct Message {
    pub tag: u8,
    pub body: Bytes,
}

pub(crate) struct Channel {
    /// Without one, nothing arrives and what is sent is dropped.
    stream: Option<Stream>,
    input: BytesMut,
    pub outbox: Outbox,
    /// How much of the outbox the stream has taken.
    flushed_bytes: usize,
    pub message_bytes_max: usize,
    /// Whether the stream has ended or lost its framing.
    pub broken: bool,
}

impl Channel {
    pub fn new(stream: Stream) -> Self {
        Self::over(Some(stream))
    }

    pub fn unconnected() -> Self {
        Self::over(None)
    }

    fn over(stream: Option<Stream>) -> Self {
        Self {
            stream,
            input: BytesMut::new(),
            outbox: Outbox::default(),
            flushed_bytes: 0,
            message_bytes_max: LOGIN_MESSAGE_BYTES_MAX,
            broken: false,
        }
    }

    /// A second handle on the socket.
    pub fn duplicate_socket(&self) -> io::Result<std::net::TcpStream> {
        let stream = self.stream.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        Ok(stream.get_ref().0.get_ref().as_fd().try_clone_to_owned()?.into())
    }

    /// Has the current runtime drive the socket from now on.
    pub fn move_to_current_runtime(&mut self) -> io::Result<()> {
        let socket = TcpStream::from_std(self.duplicate_socket()?)?;
        *self.stream.as_mut().ok_or(io::ErrorKind::NotConnected)?.get_mut().0.get_mut() = socket;
        Ok(())
    }

    /// The next message, if all of it has already arrived.
    pub fn buffered_message(&mut self) -> Result<Option<Message>> {
        let Some(mut header) = self.input.get(..HEADER_BYTES) else { return Ok(None) };
        let (tag, length) = (header.get_u8(), header.get_u32() as usize);
        self.broken |= !(4..=self.message_bytes_max).contains(&length);
        if length < 4 {
            bail!(ProtocolViolation, "invalid message length");
        }
        if length > self.message_bytes_max {
            bail!(
                ProgramLimitExceeded,
                "message of {length} bytes exceeds the limit of {} bytes",
                self.message_bytes_max
            );
        }
        if self.input.len() <= length {
            return Ok(None);
        }
        self.input.advance(HEADER_BYTES);
        Ok(Some(Message { tag, body: self.input.split_to(length - 4).freeze() }))
    }

    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            if let Some(message) = self.buffered_message()? {
                return Ok(message);
            }
            // The buffer grows with what arrives, not with what a header promises.
            if self.input.capacity() - self.input.len() < READ_BYTES / 4 {
                self.input.reserve(READ_BYTES);
            }
            let stream = self.stream.as_mut().ok_or_else(connection_lost)?;
            if !matches!(stream.read_buf(&mut self.input).await, Ok(1..)) {
                self.broken = true;
                return Err(connection_lost());
            }
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        let result = self.write_outbox().await;
        self.broken |= result.is_err();
        result.map_err(|_| connection_lost())
    }

    async fn write_outbox(&mut self) -> io::Result<()> {
        let Some(stream) = &mut self.stream else {
            self.outbox.clear();
            return Ok(());
        };
        while self.flushed_bytes < self.outbox.bytes.len() {
            match stream.write(&self.outbox.bytes[self.flushed_bytes..]).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => self.flushed_bytes += written,
            }
        }
        self.outbox.clear();
        self.flushed_bytes = 0;
        stream.flush().await
    }

    /// Sends what is left and closes, without waiting long for a client that does not read.
    pub async fn close(&mut self) {
        let farewell = async {
            self.write_outbox().await?;
            self.stream.as_mut().ok_or(io::ErrorKind::NotConnected)?.shutdown().await
        };
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), farewell).await;
    }
}

pub(crate) fn connection_lost() -> SqlError {
    sql_error!(ConnectionFailure, "connection to client lost")
}
