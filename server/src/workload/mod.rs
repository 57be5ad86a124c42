//! Workload management: which requests run, with how much memory, and with what share of the cores.
//!
//! ```text
//! declarations ─► Policy ─ classify ─► Governor's queue ─► Admission ─► the request's Account
//! (SQL, config)   (a database's)       (the server's)      (a session's)  (memory, turns on cores)
//! ```
//!
//! Every share here is in hundredths of a percent of the server.

mod admission;
mod classify;
mod declare;
mod governor;
mod kill;
mod launch;
mod levels;
mod operations;
mod policy;
mod queue;
mod statements;
mod views;

pub use admission::{Admission, admit, identify, is_governed, wait_for_lock};
pub use classify::importance_name;
pub use governor::{Governor, GroupStatus, Ledger};
pub use launch::Launch;
pub use levels::Level;
pub use operations::Operations;
pub use policy::{check_declarations, percent};
pub use statements::execute;
pub use threescore_resources::cpu::WHOLE;
pub use views::register_views;
