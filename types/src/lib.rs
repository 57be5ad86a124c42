//! What every layer shares: SQL types, values, their text and binary forms, and errors.

mod batch;
mod binary;
mod builder;
mod collation;
pub mod datetime;
pub mod decimal;
mod error;
mod float;
mod input;
pub mod json;
mod nested;
mod output;
mod quote;
mod sql_state;
mod sql_type;
mod style;
mod type_info;
mod value;

pub use batch::batch_of;
pub use binary::{BinaryWriter, parse_binary};
pub use builder::ColumnBuilder;
pub use collation::{Collation, CollationOrigin};
pub use error::{Notice, Result, Severity, SqlError};
pub use input::{
    NAME_BYTES_MAX, fit_text, fit_tinyint, parse_escaped_bytes, parse_hex, parse_text,
    truncate_text,
};
pub use output::{TextWriter, format_value, write_text};
pub use quote::{quote_identifier, quote_literal};
pub use sql_state::SqlState;
pub use sql_type::{Decimal, RecordField, Reg, SqlType};
pub use style::{ObjectNames, TextStyle};
pub use value::{Interval, Value, array_of};

/// Every table is spread over this many distributions.
pub const DISTRIBUTIONS: usize = 60;
