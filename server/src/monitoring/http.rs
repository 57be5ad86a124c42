//! Answers `GET /metrics` and `GET /health`, one request to a connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use threescore_types::{Result, sql_error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::metrics;
use crate::server::Server;

const REQUEST_BYTES_MAX: usize = 8192;
const HEADERS_MAX: usize = 64;
const CONNECTIONS_MAX: usize = 64;
const PATIENCE: Duration = Duration::from_secs(5);

/// Starts listening, if the configuration asks for that.
pub async fn start(server: &Arc<Server>) -> Result<()> {
    let Some(address) = server.config.monitoring.listen else { return Ok(()) };
    let socket = TcpListener::bind(address).await.map_err(|error| {
        sql_error!(IoError, "could not listen on {address}: {error}")
            .hint("Choose another address for monitoring.listen.")
    })?;
    tracing::info!("serving metrics at http://{}/metrics", socket.local_addr()?);
    tokio::spawn(serve(Arc::clone(server), socket));
    Ok(())
}

async fn serve(server: Arc<Server>, socket: TcpListener) {
    let seats = Arc::new(Semaphore::new(CONNECTIONS_MAX));
    while let Ok(seat) = Arc::clone(&seats).acquire_owned().await {
        let Ok((stream, client)) = socket.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let server = Arc::clone(&server);
        tokio::spawn(async move {
            let _a_client_that_fails_is_dropped =
                tokio::time::timeout(PATIENCE, answer(&server, stream, client)).await;
            drop(seat);
        });
    }
}

async fn answer(server: &Server, mut stream: TcpStream, client: SocketAddr) -> io::Result<()> {
    let (status, body) = match read_request(&mut stream).await? {
        _ if server.gate.firewall.admit(client.ip()).is_err() => ("403 Forbidden", String::new()),
        None => ("400 Bad Request", String::new()),
        Some((method, _)) if method != "GET" => ("405 Method Not Allowed", String::new()),
        Some((_, path)) => page(server, path.split('?').next().unwrap_or_default()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all((head + &body).as_bytes()).await?;
    stream.shutdown().await
}

/// The method and the path, or `None` if the request is malformed or too long.
async fn read_request(stream: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut length) = (vec![0; REQUEST_BYTES_MAX], 0);
    loop {
        let read = stream.read(&mut bytes[length..]).await?;
        length += read;
        let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Complete(_)) => {
                return Ok(request.method.map(String::from).zip(request.path.map(String::from)));
            }
            Ok(httparse::Status::Partial) if read > 0 => {}
            _ => return Ok(None),
        }
    }
}

fn page(server: &Server, path: &str) -> (&'static str, String) {
    match path {
        "/metrics" => match metrics::render(server) {
            Ok(text) => ("200 OK", text),
            Err(error) => ("500 Internal Server Error", format!("{error}\n")),
        },
        "/health" if server.warehouse.has_failed() => {
            ("503 Service Unavailable", "a database cannot commit; see the log\n".to_owned())
        }
        "/health" => ("200 OK", "ok\n".to_owned()),
        _ => ("404 Not Found", "There are /metrics and /health.\n".to_owned()),
    }
}
