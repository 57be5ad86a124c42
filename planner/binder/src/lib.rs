//! The binder: from a syntax tree to a plan with PostgreSQL's meaning.
//!
//! It resolves names to [`ColumnId`](threescore_plan::ColumnId)s, gives every expression a type,
//! makes every cast explicit, and reduces SQL's many constructs to the plan's few operators.
//!
//! | Module | Binds |
//! |---|---|
//! | `query` | SELECT, VALUES, set operations, WITH, grouping, ordering and limits |
//! | `from` | tables, views, functions and joins, which fill the `scope` |
//! | `expr` | scalar expressions, aggregate and window calls, subqueries |
//! | `tsql` | variables, users' functions, collations, and T-SQL's reading of what would not bind |
//! | `dml` | INSERT, UPDATE, DELETE and MERGE, as queries that yield the rows to change |

mod binder;
mod coerce;
mod dml;
mod environment;
mod expr;
mod from;
mod guard;
mod masking;
mod masks;
mod names;
mod parameters;
mod position;
mod query;
mod scope;
mod statement;
mod tsql;
mod type_names;

pub use dml::{BoundDml, Change, Conflict, RowQuery, bind_dml, default_text, writable_table};
pub use environment::{Environment, Rowset, SystemRelation, SystemRows};
pub use guard::{Guard, check_row_filter};
pub use masks::{bind_mask, is_mask, mask_text};
pub use names::{NamedRelation, QualifiedName, find_relation, resolve_relation};
pub use parameters::Parameters;
pub use statement::{
    BoundQuery, Field, RowExpression, RowExpressionUse, bind_query, bind_row_expression, bind_view,
};
pub use tsql::{
    FunctionBody, Instruction, Program, RowByRow, bind_script_expression, check_function,
    column_type, declared_collation, declared_name, find_routine, variable_type,
};
pub use type_names::bind_type;
