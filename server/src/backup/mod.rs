//! Restore points, clones of databases, and backups, as SQL and the configuration file ask for them.
//!
//! Storage does the work. This decides who may, finds the place of a backup, keeps the schedule,
//! and shows what has been done. The clone of a table is DDL, in `ddl/clone.rs`.

mod place;
mod points;
mod runs;
mod schedule;
mod statements;
mod views;

pub use self::points::{find_point, retention, timed_name};
pub use self::runs::Runs;
pub use self::schedule::Schedule;
pub use self::statements::execute;
pub use self::views::register_views;
