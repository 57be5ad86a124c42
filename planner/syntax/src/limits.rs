//! Bounds on the size and depth of a statement.

/// The text of one message.
pub const STATEMENT_BYTES_MAX: usize = 64 << 20;
