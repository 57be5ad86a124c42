//! Reads statements.

use threescore_types::{Result, SqlError};

use crate::{Parsed, Source, ast};

/// Reads every statement of a message. Empty statements are left out.
pub fn parse(_text: &str) -> Result<Vec<Parsed>> {
    Err(SqlError::unsupported("parsing"))
}

/// Reads a query that the catalog keeps as text.
pub fn parse_query(_text: &str) -> Result<(Box<ast::Query>, Source)> {
    Err(SqlError::unsupported("parsing"))
}

/// Reads an expression that the catalog keeps as text.
pub fn parse_expression(_text: &str) -> Result<(ast::Expr, Source)> {
    Err(SqlError::unsupported("parsing"))
}

/// Reads a type's name.
pub fn parse_type(_text: &str) -> Result<ast::DataType> {
    Err(SqlError::unsupported("parsing"))
}
