//! PostgreSQL's protocol, version 3.0, always over TLS.
//!
//! The [`Listener`] logs clients in on the runtime that it is given. Only then does a [`Session`]
//! exist, so nothing sent before login can reach one. Each session gets a thread of its own, where
//! it may block or compute without delaying logins, cancel requests or other sessions.
//!
//! ```text
//! accept -> TLS -> start-up -> SCRAM -> thread: message loop -> Session -> Client (rows, COPY)
//! ```

mod backend;
mod channel;
mod client;
mod connection;
pub mod copy;
mod encoding;
mod inbound;
mod interrupt;
pub mod limits;
mod listener;
mod login;
mod outbox;
mod password;
mod rows;
mod tls;
mod unattended;
mod watch;

pub use backend::{
    Attempt, Backend, Bearer, Bind, Challenge, Login, Session, Target, TransactionStatus,
};
pub use client::Client;
pub use encoding::Encoding;
pub use interrupt::Interrupt;
pub use listener::{Listener, ListenerOptions};
pub use outbox::Outbox;
pub use password::Verifier;
pub use rows::{Column, Format, Formats};
pub use tls::{Identity, SelfSigned};
pub use unattended::run_unattended;
