//! Frames on one connection: a kind, a length in four bytes, and so many bytes.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use threescore_types::{Result, SqlError, sql_error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsStream;

const FRAME_BYTES_MAX: usize = 1 << 30;
const HEADER_BYTES: usize = 5;

const DATA: u8 = b'd';
const END: u8 = b'z';
const FAILURE: u8 = b'e';
const PULSE: u8 = b'p';

pub(crate) enum Frame {
    Data(Bytes),
    /// Only this says that a stream is whole.
    End,
    Failure(SqlError),
    Pulse,
}

impl Frame {
    pub fn of(result: Option<Result<Bytes>>) -> Self {
        match result {
            None => Self::End,
            Some(Ok(bytes)) if bytes.len() <= FRAME_BYTES_MAX => Self::Data(bytes),
            Some(Ok(_)) => Self::Failure(sql_error!(
                ProgramLimitExceeded,
                "a message between nodes would be larger than {} MiB",
                FRAME_BYTES_MAX >> 20
            )),
            Some(Err(error)) => Self::Failure(error),
        }
    }
}

pub(crate) struct Link(TlsStream<TcpStream>);

impl Link {
    pub fn new(stream: impl Into<TlsStream<TcpStream>>) -> io::Result<Self> {
        let mut stream = stream.into();
        stream.get_ref().0.set_nodelay(true)?;
        // A frame is flushed before the next is taken, so it bounds the buffer.
        match &mut stream {
            TlsStream::Client(stream) => stream.get_mut().1.set_buffer_limit(Some(1 << 18)),
            TlsStream::Server(stream) => stream.get_mut().1.set_buffer_limit(Some(1 << 18)),
        }
        Ok(Self(stream))
    }

    /// Whether an idle connection has been closed by its peer, as far as is known.
    pub fn is_closed(&self) -> bool {
        let read = self.0.get_ref().0.try_read(&mut [0]);
        !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Waits for as long as the peer does not read.
    pub async fn send(&mut self, frame: Frame) -> io::Result<()> {
        let (kind, payload) = match frame {
            Frame::Data(bytes) => (DATA, bytes),
            Frame::End => (END, Bytes::new()),
            Frame::Pulse => (PULSE, Bytes::new()),
            Frame::Failure(error) => {
                (FAILURE, crate::encode(&error).map_err(io::Error::other)?.into())
            }
        };
        let mut header = BytesMut::with_capacity(HEADER_BYTES);
        header.put_u8(kind);
        header.put_u32(payload.len() as u32);
        self.0.write_all_buf(&mut bytes::Buf::chain(header, payload)).await?;
        self.0.flush().await
    }

    /// The next frame that is not a pulse. Fails after a silence of `patience`.
    pub async fn receive(&mut self, patience: Duration) -> io::Result<Frame> {
        loop {
            let header = self.read(HEADER_BYTES, patience).await?;
            let length = u32::from_be_bytes([header[1], header[2], header[3], header[4]]) as usize;
            if length > FRAME_BYTES_MAX {
                return Err(out_of_turn());
            }
            let payload = self.read(length, patience).await?;
            return Ok(match header[0] {
                PULSE => continue,
                DATA => Frame::Data(payload.into()),
                END => Frame::End,
                FAILURE => Frame::Failure(crate::decode(&payload).map_err(io::Error::other)?),
                _ => return Err(out_of_turn()),
            });
        }
    }

    pub async fn receive_data(&mut self, patience: Duration) -> io::Result<Bytes> {
        match self.receive(patience).await? {
            Frame::Data(bytes) => Ok(bytes),
            _ => Err(out_of_turn()),
        }
    }

    async fn read(&mut self, length: usize, patience: Duration) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let mut rest = (&mut self.0).take((length - bytes.len()) as u64);
            match timeout(patience, rest.read_buf(&mut bytes))
                .await
                .map_err(|_| silent(patience))?
            {
                Ok(1..) => {}
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
                _ => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "it closed the connection",
                    ));
                }
            }
        }
        Ok(bytes)
    }
}

pub(crate) fn silent(patience: Duration) -> io::Error {
    io::Error::new(ErrorKind::TimedOut, format!("it has been silent for {patience:?}"))
}

pub(crate) fn out_of_turn() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it does not follow the protocol")
}
