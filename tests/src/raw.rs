//! The protocol message by message, for what a driver hides or would never send.

use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use rustls::ClientConfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{ADMIN_PASSWORD, Server};

/// Answers are given as short lines: a message's type letter, then what matters of its contents.
pub struct RawClient(TlsStream<TcpStream>);

pub fn startup_packet(user: &str) -> BytesMut {
    let mut packet = BytesMut::new();
    frontend::startup_message([("user", user), ("database", "warehouse")], &mut packet)
        .expect("the names hold no NUL");
    packet
}

impl RawClient {
    /// Connects and asks for TLS, but sends nothing over it.
    pub async fn open(server: &Server) -> Self {
        let mut socket = server.socket().await;
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await.expect("the server reads");
        assert_eq!(socket.read_u8().await.expect("the server answers"), b'S');
        Self::handshake(socket, server.tls_config()).await
    }

    pub async fn handshake(socket: TcpStream, tls: ClientConfig) -> Self {
        let name = "localhost".try_into().expect("a host name");
        let connecting = TlsConnector::from(Arc::new(tls)).connect(name, socket);
        Self(connecting.await.expect("TLS starts"))
    }

    pub async fn connect(server: &Server) -> Self {
        let mut client = Self::open(server).await;
        assert_eq!(client.log_in(ADMIN_PASSWORD).await.last().map(String::as_str), Some("Z I"));
        client
    }

    /// Logs in as `admin`, and gives the answers to its proof.
    pub async fn log_in(&mut self, password: &str) -> Vec<String> {
        self.write(&startup_packet("admin")).await;
        self.read().await.expect("a list of mechanisms");
        let mut scram = ScramSha256::new(password.as_bytes(), ChannelBinding::unsupported());
        let mut first = BytesMut::new();
        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut first)
            .expect("a short message");
        self.write(&first).await;
        let (_, challenge) = self.read().await.expect("a challenge");
        scram.update(&challenge[4..]).expect("a valid challenge");
        self.send(b'p', scram.message()).await;
        self.answers().await
    }

    /// A server that has closed the connection shows in the answers, so failure is ignored here.
    pub async fn write(&mut self, bytes: &[u8]) {
        let _ = self.0.write_all(bytes).await;
        let _ = self.0.flush().await;
    }

    pub async fn send(&mut self, tag: u8, body: &[u8]) {
        self.write(&[&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()).await;
    }

    pub async fn query(&mut self, sql: impl AsRef<[u8]>) -> Vec<String> {
        self.send(b'Q', &[sql.as_ref(), b"\0"].concat()).await;
        self.answers().await
    }

    pub async fn parse(&mut self, name: &str, sql: &str) {
        self.send(b'P', format!("{name}\0{sql}\0\0\0").as_bytes()).await;
    }

    /// Everything is in text.
    pub async fn bind(&mut self, portal: &str, statement: &str, values: &[&str]) {
        let mut body = format!("{portal}\0{statement}\0\0\0").into_bytes();
        body.put_u16(values.len() as u16);
        for value in values {
            body.put_u32(value.len() as u32);
            body.put_slice(value.as_bytes());
        }
        body.put_u16(0);
        self.send(b'B', &body).await;
    }

    pub async fn execute(&mut self, portal: &str, rows_max: u32) {
        self.send(b'E', &[portal.as_bytes(), b"\0", &rows_max.to_be_bytes()].concat()).await;
    }

    /// Parse, Bind and Execute of an unnamed statement.
    pub async fn submit(&mut self, sql: &str) {
        self.parse("", sql).await;
        self.bind("", "", &[]).await;
        self.execute("", 0).await;
    }

    pub async fn sync(&mut self) -> Vec<String> {
        self.send(b'S', &[]).await;
        self.answers().await
    }

    /// Up to the server's being ready or wanting COPY data, or to the end of the connection.
    pub async fn answers(&mut self) -> Vec<String> {
        let mut answers = Vec::new();
        while let Some((tag, body)) = self.read().await {
            let contents = summary(tag, &body);
            answers.push(format!("{} {contents}", tag as char).trim_end().to_owned());
            if matches!(tag, b'Z' | b'G') {
                break;
            }
        }
        answers
    }

    async fn read(&mut self) -> Option<(u8, Vec<u8>)> {
        let tag = self.0.read_u8().await.ok()?;
        let mut body = vec![0; self.0.read_u32().await.ok()? as usize - 4];
        self.0.read_exact(&mut body).await.ok()?;
        Some((tag, body))
    }
}

fn summary(tag: u8, mut body: &[u8]) -> String {
    let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
    let strings = || body.split(|byte| *byte == 0).filter(|part| !part.is_empty()).map(text);
    let parts: Vec<String> = match tag {
        b'C' | b'S' | b'Z' | b'd' => strings().collect(),
        // The SQLSTATE, and the position if there is one.
        b'E' | b'N' => {
            strings().filter_map(|it| it.strip_prefix(['C', 'P']).map(String::from)).collect()
        }
        b't' => (0..body.get_u16()).map(|_| body.get_u32().to_string()).collect(),
        b'D' => (0..body.get_u16())
            .map(|_| body.try_get_i32().ok().and_then(|length| body.split_off(..length as usize)))
            .map(|value| value.map_or("NULL".into(), text))
            .collect(),
        _ => Vec::new(),
    };
    parts.join(" ")
}
