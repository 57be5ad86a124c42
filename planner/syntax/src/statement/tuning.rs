//! Statistics and materialized views.

use super::{DistributionOption, NewRelation, Written};
use crate::ast;

#[derive(Debug, Clone)]
pub enum StatisticsStatement {
    Create {
        name: String,
        table: ast::ObjectName,
        columns: Vec<String>,
        filter: Option<Box<Written<ast::Expr>>>,
        sample: Option<Sample>,
    },
    /// With no names listed, all are meant.
    Update { table: ast::ObjectName, names: Vec<String>, sample: Option<Sample> },
    /// Each a table and a name.
    Drop(Vec<(ast::ObjectName, String)>),
}

#[derive(Debug, Clone, Copy)]
pub enum Sample {
    /// FULLSCAN is 100.
    Percent(f64),
    /// RESAMPLE.
    AsBefore,
}

#[derive(Debug, Clone)]
pub struct CreateMaterializedView {
    pub target: NewRelation,
    pub columns: Vec<String>,
    /// With one, the view keeps itself current. Without, it is PostgreSQL's snapshot.
    pub distribution: Option<DistributionOption>,
    pub query: Written<Box<ast::Query>>,
    pub with_data: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ViewRefill {
    Refresh { with_data: bool },
    Rebuild,
    Disable,
}

impl StatisticsStatement {
    pub(super) fn command(&self) -> &'static str {
        match self {
            Self::Create { .. } => "CREATE STATISTICS",
            // Clients expect a count of rows in a tag that starts with UPDATE.
            Self::Update { .. } => "ANALYZE",
            Self::Drop(_) => "DROP STATISTICS",
        }
    }
}
