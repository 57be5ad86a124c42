//! SQL text to statements.
//!
//! sqlparser reads queries, expressions and types. The statements around them are ours: small
//! typed structs that hold exactly what Threescore acts on, so that no option can be parsed and
//! then ignored. What PostgreSQL has and we lack is refused here with 0A000.
//!
//! Size and nesting are bounded here too (see [`limits`]), so later stages may recurse freely.

mod batches;
pub mod dialect;
pub mod limits;
mod parser;
mod secrets;
mod source;
mod statement;
mod stored;

pub use batches::{ScriptPart, split_batches};
pub use parser::{
    parse, parse_expression, parse_name, parse_parameters, parse_query, parse_routine,
    parse_rowset, parse_script, parse_type, principal_name,
};
pub use secrets::{tokens_of, without_secrets};
pub use source::{IDENTIFIER_BYTES_MAX, Source, identifier};
pub use sqlparser::ast;
pub use sqlparser::keywords::Keyword;
pub use sqlparser::tokenizer::{Span, Token};
pub use statement::*;
pub use stored::{rewrite_columns, rewrite_sequences, rewrite_strings};
