//! Restore points, clones of databases, and backups.
//!
//! All three start as a *snapshot*: a folder like a database's, with a checkpoint of its RocksDB
//! and a hard link to each rowgroup file. The file system counts the names of a file, and frees it
//! with the last. A snapshot is built in `drafts/`, which each start empties, and what it becomes
//! is a matter of where it goes from there:
//!
//! ```text
//! databases/7 ──► drafts/… ──┬─► restore-points/…    a restore point
//! restore-points/… ──►       ├─► databases/9         a clone, or a restored database
//! a backup ──►               └─► (read, then removed) a backup, or one table of a restore point
//! ```

mod archive;
mod chunks;
mod points;
mod principals;
mod receive;
mod restore;
mod send;
mod snapshot;

pub use archive::{BackupPlace, Transfer};
pub(crate) use points::RestorePoints;
pub use points::{RestorePoint, RestorePointKind, Retention};
pub use receive::{Backup, Restored};
pub use snapshot::Snapshot;
