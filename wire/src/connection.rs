//! The message loop of a client that has logged in.
//!
//! Answers gather in the outbox and leave at Sync, at Flush, on an error, or when it is full, so a
//! pipeline costs one write. After an error in the extended protocol, everything up to the next
//! Sync is skipped.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use threescore_types::{Result, SqlError, bail, sql_error};

use crate::channel::Message;
use crate::inbound::Body;
use crate::{Client, Interrupt, Session};

const QUERY: u8 = b'Q';
const PARSE: u8 = b'P';
const BIND: u8 = b'B';
const DESCRIBE: u8 = b'D';
const EXECUTE: u8 = b'E';
const CLOSE: u8 = b'C';
const FUNCTION_CALL: u8 = b'F';
const TERMINATE: u8 = b'X';
pub(crate) const SYNC: u8 = b'S';
pub(crate) const FLUSH: u8 = b'H';
pub(crate) const COPY_DATA: u8 = b'd';
pub(crate) const COPY_DONE: u8 = b'c';
pub(crate) const COPY_FAIL: u8 = b'f';

pub(crate) struct Connection<'a, S> {
    session: S,
    client: &'a mut Client,
    interrupt: Arc<Interrupt>,
    skipping_to_sync: bool,
}

impl<'a, S: Session> Connection<'a, S> {
    pub fn new(session: S, client: &'a mut Client, interrupt: Arc<Interrupt>) -> Self {
        Self { session, client, interrupt, skipping_to_sync: false }
    }

    /// Serves the client until it leaves. An error is one that ends the session.
    pub async fn run(mut self) -> Result<()> {
        self.ready().await?;
        loop {
            let message = self.receive().await?;
            match message.tag {
                TERMINATE => return Ok(()),
                SYNC => {
                    self.skipping_to_sync = false;
                    self.attempt(message).await?;
                    self.ready().await?;
                }
                // The rest of a COPY that has failed.
                COPY_DATA | COPY_DONE | COPY_FAIL => {}
                _ if self.skipping_to_sync => {}
                FLUSH => self.flush().await?,
                QUERY | FUNCTION_CALL => {
                    self.attempt(message).await?;
                    self.ready().await?;
                }
                PARSE | BIND | DESCRIBE | EXECUTE | CLOSE => {
                    self.skipping_to_sync = !self.attempt(message).await?;
                    if self.skipping_to_sync || self.client.outbox().is_full() {
                        self.flush().await?;
                    }
                }
                other => bail!(ProtocolViolation, "invalid frontend message type {other}"),
            }
        }
    }

    async fn receive(&mut self) -> Result<Message> {
        let message = match self.client.channel.buffered_message()? {
            Some(message) => message,
            None => {
                self.interrupt.set_idle();
                let arrival = self.interrupt.guard(self.client.channel.receive());
                match self.session.idle_limit() {
                    Some((limit, error)) => {
                        tokio::time::timeout(limit, arrival).await.map_err(|_| error)??
                    }
                    None => arrival.await?,
                }
            }
        };
        self.interrupt.set_busy();
        Ok(message)
    }

    async fn ready(&mut self) -> Result<()> {
        self.session.report_notices(self.client.outbox());
        let status = self.session.report_ready(self.client.outbox());
        self.client.outbox().ready_for_query(status);
        self.flush().await
    }

    async fn flush(&mut self) -> Result<()> {
        self.interrupt.set_idle();
        self.interrupt.guard(self.client.channel.flush()).await
    }

    /// Handles a message and says whether it succeeded, having told the client if not.
    async fn attempt(&mut self, message: Message) -> Result<bool> {
        let result = {
            // Pinned first, as it is large and each wrapper would copy it.
            let work = pin!(dispatch(&mut self.session, self.client, message));
            let work = AssertUnwindSafe(work).catch_unwind();
            let work = work.map(|outcome| outcome.unwrap_or_else(|_| Err(panicked())));
            self.interrupt.guard(work).await
        };
        self.interrupt.set_timeout(None);
        let Err(error) = result else { return Ok(true) };
        if self.client.channel.broken || self.interrupt.is_terminated() {
            return Err(error);
        }
        if error.state.code().starts_with("XX") {
            tracing::error!(error = ?error.message, "statement failed");
        }
        self.session.fail(&error);
        self.session.report_notices(self.client.outbox());
        self.client.outbox().error(&error);
        Ok(false)
    }
}

async fn dispatch(session: &mut impl Session, client: &mut Client, message: Message) -> Result<()> {
    let Message { tag, body } = message;
    let encoding = client.outbox().encoding;
    match tag {
        QUERY => session.query(&Body::read_in(encoding, body, Body::string)?, client).await?,
        PARSE => {
            let (name, text, types) = Body::read_in(encoding, body, |body| {
                Ok((body.string()?, body.string()?, body.list(|body| Ok(body.int32()? as u32))?))
            })?;
            session.parse(&name, &text, &types)?;
            client.outbox().empty_message(b'1');
        }
        BIND => {
            session.bind(Body::read_in(encoding, body, Body::bind)?)?;
            client.outbox().empty_message(b'2');
        }
        DESCRIBE => {
            let (target, name) = Body::read_in(encoding, body, Body::target)?;
            session.describe(target, &name, client.outbox())?;
        }
        EXECUTE => {
            let (portal, rows) =
                Body::read_in(encoding, body, |body| Ok((body.string()?, body.int32()?)))?;
            session.execute(&portal, (rows > 0).then_some(rows as usize), client).await?;
        }
        CLOSE => {
            let (target, name) = Body::read_in(encoding, body, Body::target)?;
            session.close(target, &name);
            client.outbox().empty_message(b'3');
        }
        SYNC => session.sync()?,
        _ => return Err(SqlError::unsupported("the fast-path function call")),
    }
    Ok(())
}

fn panicked() -> SqlError {
    sql_error!(InternalError, "internal error: the statement panicked")
        .hint("The server's log has the cause.")
}
