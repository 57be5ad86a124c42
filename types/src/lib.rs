//! What every layer shares: SQL types, values, their text and binary forms, and errors.

pub mod datetime;
mod error;
mod sql_state;
mod sql_type;
mod value;

pub use error::{Notice, Result, Severity, SqlError};
pub use sql_state::SqlState;
pub use sql_type::{Decimal, RecordField, Reg, SqlType};
pub use value::{Interval, Value};

/// Every table is spread over this many distributions.
pub const DISTRIBUTIONS: usize = 60;
