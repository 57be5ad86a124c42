//! Aggregates.

use std::sync::Arc;

use datafusion_expr::Accumulator;
use threescore_types::{Result, SqlError, SqlType, Value};

use crate::{Argument, Context};

/// An aggregate once resolved.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AggregateFunction {
    pub name: String,
    /// For an ordered-set aggregate, the direct arguments and then the ordered ones.
    pub arguments: Vec<SqlType>,
    pub returns: SqlType,
    /// It is called with WITHIN GROUP.
    pub ordered_set: bool,
}

pub fn resolve_aggregate(name: &str, _arguments: &[Argument]) -> Result<Arc<AggregateFunction>> {
    Err(SqlError::unsupported(name))
}

impl AggregateFunction {
    pub fn accumulator(&self, _context: &Arc<Context>) -> Result<Box<dyn Accumulator>> {
        Err(SqlError::unsupported(&self.name))
    }

    /// The result over no rows.
    pub fn empty_value(&self) -> Value {
        if self.name == "count" { Value::Int(0) } else { Value::Null }
    }
}
