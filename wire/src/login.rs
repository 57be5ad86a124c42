//! From a new socket to a client that has proved who it is.
//!
//! In plaintext a client may only ask for TLS or cancel a statement. Plaintext is read exactly, never
//! ahead, so nothing sent before the handshake can pass for part of the encrypted stream. Any error
//! here ends the connection.

use bytes::{BufMut, Bytes};
use pgwire::error::PgWireError;
use threescore_types::{Result, SqlError, bail, sql_error};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::channel::{Channel, READ_BYTES, connection_lost};
use crate::inbound::Body;
use crate::limits::{LOGIN_MESSAGE_BYTES_MAX, TOKEN_BYTES_MAX};
use crate::outbox::put_string;
use crate::tls::ALPN;
use crate::{Identity, Outbox, Verifier};

const CANCEL_REQUEST: i32 = 80877102;
const TLS_REQUEST: i32 = 80877103;
const GSS_REQUEST: i32 = 80877104;
const PROTOCOL_MAJOR: i32 = 3;
/// The first byte of a TLS handshake.
const TLS_HANDSHAKE: u8 = 0x16;

const SCRAM: &str = "SCRAM-SHA-256";
const SCRAM_PLUS: &str = "SCRAM-SHA-256-PLUS";

/// What a client has come for.
pub(crate) enum Arrival {
    Cancel(CancelKey),
    Login(Box<Channel>, Startup),
}

#[derive(Clone, Copy)]
pub(crate) struct CancelKey {
    pub process_id: i32,
    pub secret: i32,
}

pub(crate) struct Startup {
    pub user: String,
    pub parameters: Vec<(String, String)>,
}

/// Takes a client as far as its first message over TLS.
pub(crate) async fn greet(mut socket: TcpStream, identity: &Identity) -> Result<Arrival> {
    socket.set_nodelay(true)?;
    let mut first = [0];
    socket.peek(&mut first).await.map_err(|_| connection_lost())?;
    let direct = first[0] == TLS_HANDSHAKE;
    if !direct {
        match negotiate(&mut socket).await {
            Ok(None) => {}
            Ok(Some(key)) => return Ok(Arrival::Cancel(key)),
            Err(error) => return Err(refuse(&mut socket, error).await),
        }
    }
    let mut stream = (identity.acceptor.accept(BufReader::with_capacity(READ_BYTES, socket)).await)
        .map_err(|error| sql_error!(ProtocolViolation, "TLS handshake failed: {error}"))?;
    if direct && stream.get_ref().1.alpn_protocol() != Some(ALPN) {
        bail!(ProtocolViolation, "direct TLS connection without the ALPN protocol \"postgresql\"");
    }
    let mut outbox = Outbox::default();
    let opening = async {
        match read_packet(&mut stream).await? {
            (CANCEL_REQUEST, body) => Ok(Err(cancel_key(body)?)),
            (version, body) => Ok(Ok(startup(version, body, &mut outbox)?)),
        }
    };
    match opening.await {
        Ok(Ok(startup)) => {
            let mut channel = Box::new(Channel::new(stream));
            channel.outbox = outbox;
            Ok(Arrival::Login(channel, startup))
        }
        Ok(Err(key)) => {
            let _ = stream.shutdown().await;
            Ok(Arrival::Cancel(key))
        }
        Err(error) => Err(refuse(&mut stream, error).await),
    }
}

/// Agrees on TLS, unless the client only wants to cancel.
async fn negotiate(socket: &mut TcpStream) -> Result<Option<CancelKey>> {
    let mut packet = read_packet(socket).await?;
    if packet.0 == GSS_REQUEST {
        socket.write_all(b"N").await?;
        packet = read_packet(socket).await?;
    }
    match packet {
        (TLS_REQUEST, _) => Ok(socket.write_all(b"S").await.map(|()| None)?),
        (CANCEL_REQUEST, body) => cancel_key(body).map(Some),
        _ => Err(sql_error!(InvalidAuthorizationSpecification, "connections must use TLS")
            .hint("Connect with sslmode=require, or a stricter mode.")),
    }
}

/// Tells the client of an error, and returns it.
async fn refuse(stream: &mut (impl AsyncWrite + Unpin), error: SqlError) -> SqlError {
    let mut outbox = Outbox::default();
    outbox.fatal(&error);
    if stream.write_all(&outbox.bytes).await.is_ok() {
        let _ = stream.shutdown().await;
    }
    error
}

/// Reads one of the opening messages, which have a code in place of a type byte.
async fn read_packet(stream: &mut (impl AsyncRead + Unpin)) -> Result<(i32, Bytes)> {
    let length = stream.read_u32().await.map_err(|_| connection_lost())? as usize;
    if !(8..=LOGIN_MESSAGE_BYTES_MAX).contains(&length) {
        bail!(ProtocolViolation, "invalid length of startup packet");
    }
    let mut packet = vec![0; length - 4];
    stream.read_exact(&mut packet).await.map_err(|_| connection_lost())?;
    let mut body = Body::new(packet.into());
    Ok((body.int32()?, body.rest))
}

fn cancel_key(body: Bytes) -> Result<CancelKey> {
    Body::read(body, |body| Ok(CancelKey { process_id: body.int32()?, secret: body.int32()? }))
}

fn startup(version: i32, body: Bytes, outbox: &mut Outbox) -> Result<Startup> {
    let (major, minor) = (version >> 16, version & 0xffff);
    if major != PROTOCOL_MAJOR {
        bail!(
            FeatureNotSupported,
            "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.0"
        );
    }
    let (mut user, mut parameters, mut extensions) = (String::new(), Vec::new(), Vec::new());
    let mut body = Body::new(body);
    loop {
        let name = body.string()?;
        if name.is_empty() {
            break;
        }
        let value = body.string()?;
        match name.as_str() {
            "user" => user = value,
            _ if name.starts_with("_pq_.") => extensions.push(name),
            _ => parameters.push((name, value)),
        }
    }
    if user.is_empty() {
        bail!(InvalidAuthorizationSpecification, "no user name specified in startup packet");
    }
    if minor > 0 || !extensions.is_empty() {
        outbox.message(b'v', |out| {
            out.put_i32(PROTOCOL_MAJOR << 16);
            out.put_i32(extensions.len() as i32);
            extensions.iter().for_each(|name| put_string(out, name));
        });
    }
    Ok(Startup { user, parameters })
}

/// Runs the SCRAM exchange. The proof is judged only after `turn`.
pub(crate) async fn authenticate(
    channel: &mut Channel,
    identity: &Identity,
    user: &str,
    verifier: Verifier,
    turn: impl Future<Output = Result<()>>,
) -> Result<()> {
    let refusal = |error| match error {
        PgWireError::InvalidPassword(_) => {
            sql_error!(InvalidPassword, "password authentication failed for user \"{user}\"")
        }
        // The library's wording may quote the client's proof.
        _ => sql_error!(ProtocolViolation, "malformed SCRAM message or failed channel binding"),
    };
    channel.outbox.authentication(10, format!("{SCRAM_PLUS}\0{SCRAM}\0\0").as_bytes());
    let (mechanism, first) = Body::read(response(channel).await?, |body| {
        Ok((body.string()?, body.value()?.unwrap_or_default()))
    })?;
    if mechanism != if first.starts_with(b"p=") { SCRAM_PLUS } else { SCRAM } {
        bail!(ProtocolViolation, "client selected an invalid SASL authentication mechanism");
    }
    let (challenge, exchange) = (identity.scram)
        .on_client_first_message_with_secret(&first, verifier.into_secret())
        .map_err(refusal)?;
    channel.outbox.authentication(11, challenge.as_bytes());
    let proof = response(channel).await?;
    turn.await?;
    let signature = exchange.on_client_final_message(&proof).map_err(refusal)?;
    channel.outbox.authentication(12, signature.as_bytes());
    channel.outbox.authentication(0, &[]);
    Ok(())
}

pub(crate) async fn ask_for_token(channel: &mut Channel) -> Result<String> {
    channel.outbox.authentication(3, &[]);
    channel.message_bytes_max = TOKEN_BYTES_MAX;
    Body::read(response(channel).await?, Body::string)
}

async fn response(channel: &mut Channel) -> Result<Bytes> {
    channel.flush().await?;
    let message = channel.receive().await?;
    if message.tag != b'p' {
        bail!(ProtocolViolation, "expected SASL response, got message type {}", message.tag);
    }
    Ok(message.body)
}
