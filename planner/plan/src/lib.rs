//! The bound plan: what the binder makes, the optimizer rewrites and the executor lowers.
//!
//! Columns are numbers, not names. Each is defined in one place and keeps its [`ColumnId`] all the
//! way up the tree, so moving an expression never needs renaming, and a correlated reference is
//! just a column that is defined outside the subquery.
//!
//! ```text
//! SELECT a + 1 FROM t WHERE b > 0        Project  #2 := #0 + 1
//!                                          Filter  #1 > 0
//!                                            Scan t  #0 := a, #1 := b
//! ```
//!
//! Every comparison, grouping and ordering here is *native*: both sides have the same Arrow type,
//! and Arrow's order is SQL's. Where it is not (floats, intervals), the binder has already wrapped
//! the operands in a canonical key.

pub mod build;
mod column;
mod expr;
mod files;
mod plan;
mod walk_expr;
mod walk_plan;

pub use column::{ColumnId, ColumnSet, Columns};
pub use expr::{CompareOp, Expr, Subquery, SubqueryKind};
pub use files::{Bound, FileReading, FileScan, FileSource, Files};
pub use plan::*;
