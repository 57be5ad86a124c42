//! What the tests in `suite/` share: the real binary as a [`Server`], a [`Client`] that speaks to
//! it over TLS, and PostgreSQL as the [`Oracle`]. Anything unexpected here panics, failing the test.

mod client;
mod cluster;
mod disk;
mod node;
mod oracle;
mod patience;
mod raw;
mod server;

pub use client::{Answer, Client, describe};
pub use cluster::Cluster;
pub use disk::{Disk, DiskFault, copy_folder, files_below};
pub use node::{Node, issue_certificates};
pub use oracle::Oracle;
pub use patience::eventually;
pub use raw::{RawClient, startup_packet};
pub use server::{ADMIN_PASSWORD, Server, binary};

/// A number from the environment, such as a seed.
pub fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} is a number"));
    std::env::var(name).map_or(default, parse)
}
