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
//! Rows leave their partition only in a *move*: a shuffle, a broadcast or a gather.

mod aggregate;
mod batch;
mod engine;
mod eval;
mod explain;
mod join;
mod keys;
mod lanes;
mod lower;
mod memory;
mod movement;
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

pub use engine::{Engine, Prepared};
pub use eval::Evaluator;
pub use spill::SpillDirectory;
pub use step::BatchStream;
pub use trace::{MoveKind, Movement, MovementRecord};
