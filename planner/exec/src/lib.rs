//! Runs a plan: lowers it to a tree of steps, and streams Arrow batches through them.
//!
//! A step has *partitions*. Over a hash-distributed table each is one distribution (or several,
//! when tables are small), so a join or an aggregate on the distribution key finishes one
//! distribution before it starts the next, with a hash table that fits the CPU's cache:
//!
//! ```text
//!  lane 0:  distribution 0: scan -> join -> aggregate   distribution 2: ...
//!  lane 1:  distribution 1: scan -> join -> aggregate   distribution 3: ...
//! ```
//!
//! Rows leave their partition only in a *move*: a shuffle, a broadcast or a gather. With
//! compute nodes, only moves cross the network.

mod aggregate;
mod batch;
mod distributed;
mod engine;
mod eval;
mod explain;
mod join;
mod keys;
mod lanes;
mod lower;
mod memory;
mod metrics;
mod movement;
mod prepared;
mod project_set;
mod recursive;
mod relational;
mod scan;
mod sort;
mod spill;
mod step;
mod trace;
mod window;
mod windowing;

pub use distributed::{Cluster, ComputeNode, Delegation, RETRIES_MAX};
pub use engine::Engine;
pub use eval::Evaluator;
pub use metrics::Measured;
pub use prepared::Prepared;
pub use spill::SpillDirectory;
pub use step::BatchStream;
pub use trace::{HostWork, MoveKind, MovementRecord, Movements};
