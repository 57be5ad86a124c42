//! What the tests in `suite/` share: the real binary as a [`Server`], a [`Client`] that speaks to
//! it over TLS, and PostgreSQL as the [`Oracle`]. Anything unexpected here panics, failing the test.

mod client;
mod disk;
mod oracle;
mod patience;
mod raw;
mod server;

pub use client::{Answer, Client, describe};
pub use disk::{Disk, DiskFault, copy_folder, files_below};
pub use oracle::Oracle;
pub use patience::eventually;
pub use raw::{RawClient, startup_packet};
pub use server::{ADMIN_PASSWORD, Server, binary};
