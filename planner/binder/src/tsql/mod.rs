//! T-SQL's readings of what PostgreSQL would not resolve.
//!
//! Nothing here changes a query that PostgreSQL accepts: each piece is reached by syntax that only
//! T-SQL has, or after PostgreSQL's own rules have found no meaning. TOP, APPLY and PIVOT live
//! beside their kin, in `query` and `from`.

mod alias;
mod calls;
mod collation;
mod convert;
mod inline;
mod operators;
mod program;
mod routine;
mod row_by_row;
mod types;
mod variables;

use std::collections::{HashMap, HashSet};

use threescore_plan::{Expr, Plan};
use threescore_storage::Oid;
use threescore_syntax::Span;

pub(crate) use calls::standard_name;
pub(crate) use collation::named_collation;
pub use collation::{column_type, variable_type};
pub use program::{FunctionBody, Instruction, Program};
pub use routine::{check_function, find_routine};
pub use row_by_row::RowByRow;
pub use types::{declared_collation, declared_name};
pub(crate) use types::{is_tsql_type, tsql_type};
pub use variables::bind_script_expression;

use crate::scope::ScopeItem;

/// What the binder keeps for T-SQL.
#[derive(Default)]
pub(crate) struct State {
    /// The functions whose bodies are being bound, innermost last.
    routines: Vec<OpenRoutine>,
    /// Where variables and CONVERTs were written: their text converts to what it is compared with.
    convertible: HashSet<Span>,
    /// The target of an UPDATE or DELETE, until FROM reaches the name at this place.
    pub joined_target: Option<(Span, Plan, ScopeItem)>,
}

struct OpenRoutine {
    id: Oid,
    schema: Oid,
    /// Its parameters and variables, which hide the session's.
    variables: HashMap<String, Expr>,
    calls_itself: bool,
}
