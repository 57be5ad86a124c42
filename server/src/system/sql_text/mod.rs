//! Definitions written back as SQL. Clients parse this text, so it has PostgreSQL's shape, and
//! `pg_dump` reloads it, so it names each relation as the session's search path requires.

mod expression;
mod keys;
mod view_query;

pub use expression::{default_expression, expression};
pub use keys::{constraint_definition, index_column, index_definition};
pub use view_query::view_definition;
