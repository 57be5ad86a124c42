//! What the protocol needs from the server behind it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use threescore_types::{Result, SqlError};

use crate::{Client, Formats, Interrupt, Outbox, Verifier};

pub trait Backend: Send + Sync + 'static {
    type Session: Session;

    /// How the client must prove who it is, unless it may not even try.
    fn challenge(&self, attempt: &Attempt) -> Result<Challenge>;

    /// How long a proof that has arrived must wait to be judged.
    fn delay(&self, attempt: &Attempt) -> Result<Duration>;

    /// May block.
    fn check_token(&self, attempt: &Attempt, token: &str) -> Result<Bearer>;

    /// The attempt has failed before [`Backend::connect`].
    fn refused(&self, attempt: &Attempt, error: &SqlError);

    /// Starts a session for a client that has proved who it is. Runs on the session's thread.
    fn connect(self: Arc<Self>, login: Login) -> Result<Self::Session>;
}

/// A client that says who it is.
#[derive(Clone)]
pub struct Attempt {
    pub user: String,
    /// The other start-up parameters, in the order sent.
    pub parameters: Vec<(String, String)>,
    pub address: SocketAddr,
}

impl Attempt {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let found = self.parameters.iter().find(|(key, value)| key == name && !value.is_empty());
        found.map(|(_, value)| value.as_str())
    }

    pub fn database(&self) -> &str {
        self.parameter("database").unwrap_or(&self.user)
    }
}

pub enum Challenge {
    /// SCRAM. Without a verifier no password is right, but the client cannot tell that.
    Password(Option<Verifier>),
    /// Sent as a password in the clear, inside TLS.
    Token,
}

/// Who a token says that its holder is.
pub struct Bearer {
    pub name: String,
    pub groups: Vec<String>,
}

/// An authenticated client.
pub struct Login {
    pub attempt: Attempt,
    pub bearer: Option<Bearer>,
    pub process_id: i32,
    pub interrupt: Arc<Interrupt>,
}

/// One client's state, with a method for each message that it can send.
///
/// The futures are dropped when the statement is cancelled or times out. That, an error and a panic
/// are all followed by [`Session::fail`].
pub trait Session {
    /// Runs the statements of a simple query, and commits their implicit transaction.
    fn query(&mut self, text: &str, client: &mut Client) -> impl Future<Output = Result<()>>;

    /// Prepares a statement. A parameter type of 0 is left to be inferred.
    fn parse(&mut self, name: &str, text: &str, parameter_types: &[u32]) -> Result<()>;

    fn bind(&mut self, bind: Bind) -> Result<()>;

    fn describe(&mut self, target: Target, name: &str, outbox: &mut Outbox) -> Result<()>;

    /// Runs a portal, suspending it after `rows_max` rows.
    fn execute(
        &mut self,
        portal: &str,
        rows_max: Option<usize>,
        client: &mut Client,
    ) -> impl Future<Output = Result<()>>;

    fn close(&mut self, target: Target, name: &str);

    /// Commits the implicit transaction, if there is one.
    fn sync(&mut self) -> Result<()>;

    /// Undoes or marks as failed the transaction in which an error happened.
    fn fail(&mut self, error: &SqlError);

    /// Writes the notices raised since the last call.
    fn report_notices(&mut self, outbox: &mut Outbox);

    /// Writes the reported settings that have changed, as the session becomes idle.
    fn report_ready(&mut self, outbox: &mut Outbox) -> TransactionStatus;

    /// How long the client may now stay silent, and the error that then ends the session.
    fn idle_limit(&self) -> Option<(Duration, SqlError)>;
}

/// A request to make a portal from a prepared statement.
pub struct Bind {
    pub portal: String,
    pub statement: String,
    pub parameter_formats: Formats,
    pub parameters: Vec<Option<Bytes>>,
    pub result_formats: Formats,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Statement,
    Portal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    Open,
    Failed,
}
