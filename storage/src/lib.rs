//! Storage: the catalog, transactions, the deltastore, rowgroups and caches.
//!
//! ```text
//! Warehouse ─ Connection ─ Transaction ─┬ Writer   rows in: to the deltastore or to a file
//!     │                                 └ Reader   rows out: chunks, lookups and statistics
//!  Database: one RocksDB, a folder of Parquet files, and the latest committed version
//! ```
//!
//! Calls block, except for lock waits. README.md beside this crate's manifest says what commit and
//! recovery must keep true.

mod backup;
mod catalog;
mod check;
mod database;
mod encryption;
mod fail_point;
mod format;
mod logins;
mod mover;
mod recovery;
mod rows;
pub mod segment;
mod sequences;
mod shared;
mod statistics_objects;
mod store;
mod transaction;
mod warehouse;
mod workload;

pub use backup::{
    Backup, BackupPlace, RestorePoint, RestorePointKind, Restored, Retention, Snapshot, Transfer,
};
pub use catalog::*;
pub use check::{CheckReport, Damage, check_directory};
pub use database::{Connection, Database};
pub use encryption::{EncryptionChange, FileKey};
pub use fail_point::FailPoint;
pub use format::hash::{distribute, distributes_alike, distribution_of};
pub use format::key::compare as compare_keys;
pub use format::records::Cause;
pub use logins::{Login, LoginChanges, Logins};
pub use rows::{
    Chunk, ColumnStatistics, KeyRange, ROWGROUP_ROWS_MAX, Rowgroup, RowgroupState, SegmentInfo,
    TableStatistics, Usage,
};
pub use rows::{ConsignedRun, Consignment, Delivery, NodeWriter, Pull, Scannable, Shipment};
pub use shared::{Depot, Objects};
pub use statistics_objects::{
    ColumnCondition, Findings, HistogramStep, Prefix, Sampling, Statistics, StatisticsOrigin,
    ValueTest,
};
pub use transaction::{
    Asker, ChangedRows, Interrupt, Isolation, KeyHolder, LockListing, LockMode, Reader, RowChanges,
    Savepoint, Transaction, Writer,
};
pub use warehouse::{DatabaseInfo, MASTER, Options, ServerRecord, Switches, Warehouse};
pub use workload::{Importance, WorkloadClassifier, WorkloadGroup, WorkloadSettings};
