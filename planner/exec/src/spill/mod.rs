//! What a query does when its rows do not fit in its memory.
//!
//! Rows that only wait, as in a shuffle, go to a [`Stash`], which keeps what it has room for and
//! writes the rest to a file. A join, an aggregate or a window that outgrows its memory is divided:
//! its input goes to [`Buckets`] by a hash of the keys, and each bucket is worked on alone, and
//! divided again if need be.

mod buckets;
mod file;
mod stash;

pub use buckets::{Buckets, Depth, Pile, read_pile};
pub use file::SpillDirectory;
pub use stash::{Stash, Stashed};
