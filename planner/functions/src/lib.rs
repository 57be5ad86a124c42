//! Every function, operator, cast and aggregate, with PostgreSQL's rules for choosing among them.
//!
//! A topic's module declares its signatures and kernels in the [`registry`]. The binder resolves a
//! name and its argument types to a [`ScalarFunction`], which the executor calls on whole arrays.

mod aggregate;
mod array;
mod cast;
mod conditional;
mod context;
mod datetime;
mod error;
mod formatting;
mod json;
mod kernel;
mod key;
mod numeric;
mod pattern;
mod random;
mod recipe;
mod record;
mod registry;
mod resolve;
mod scalar;
mod series;
mod set_function;
mod signature;
mod sorter;
mod system;
mod text;
pub mod tsql;
mod vector;
mod window;

pub use aggregate::{AggregateFunction, Fold, Rows, RowsByGroup, Split, Stage, resolve_aggregate};
pub use array::{array_assign, array_quantifier, array_slice, array_subscript, make_array};
pub use cast::{
    Coercion, can_cast, cast, cast_result_type, common_type, common_type_of, comparison_type,
};
pub use context::{Context, SessionInfo};
pub use error::{from_datafusion, to_datafusion};
pub use json::{jsonb_assign, resolve_record_function};
pub use kernel::{Call, Input, Output};
pub use key::{comparison, comparison_key};
pub use numeric::numeric_literal;
pub use random::RandomSource;
pub use recipe::{Recipe, names_objects};
pub use record::{make_record, record_field};
pub use registry::{
    Entry, Kind, Listing, Registry, extend_registry, function_kind, has_function, list_functions,
};
pub use resolve::{Argument, resolve_function, resolve_operator, resolve_set_function};
pub use scalar::{Kernel, ScalarFunction, Volatility};
pub use set_function::{Batches, SET_BATCH_ROWS_MAX, SetCall, SetFunction};
pub use signature::Parameter;
pub use sorter::Sorter;
pub use vector::Vector;
pub use window::{WindowFunction, resolve_window};

fn register_all(registry: &mut registry::Registry) {
    aggregate::register(registry);
    numeric::register(registry);
    array::register(registry);
    conditional::register(registry);
    datetime::register(registry);
    pattern::register(registry);
    series::register(registry);
    json::register(registry);
    text::register(registry);
    tsql::register(registry);
    formatting::register(registry);
    window::register(registry);
    registry.needs_session = true;
    random::register(registry);
    system::register(registry);
}
