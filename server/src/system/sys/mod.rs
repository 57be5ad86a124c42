//! Synapse's views of objects, indexes, partitions, distributions and rowgroups.
//!
//! In Synapse each table is sixty physical tables on the compute nodes. These views present our
//! distributions so, under a physical name and id of their own, and the usual joins work on them.

mod columns;
mod distributions;
mod functions;
mod indexes;
mod objects;
mod rowgroups;
mod space;
mod types;

use std::sync::Arc;

use threescore_storage::{Oid, Table};

pub use functions::register as register_functions;
pub use space::{Space, space_by_distribution, space_by_partition};

use super::{Scope, Views};

pub const CONTROL_NODE: i32 = 1;
/// The one that has all sixty distributions.
pub const COMPUTE_NODE: i32 = 2;

pub fn register_views(views: &mut Views) {
    objects::register(views);
    columns::register(views);
    indexes::register(views);
    distributions::register(views);
    space::register(views);
    rowgroups::register(views);
}

/// The id of a table's physical tables, which is never that of an object.
fn physical_id(table: Oid) -> i32 {
    -(table as i32)
}

/// The stored tables that the caller may see, its own temporary ones among them.
fn tables<'a>(scope: &'a Scope) -> impl Iterator<Item = &'a Arc<Table>> {
    scope
        .tables()
        .filter(|table| table.external.is_none() && !scope.is_others_temporary(table.schema))
}

/// With those that hold the rows of materialized views.
fn physical_tables<'a>(scope: &'a Scope) -> impl Iterator<Item = &'a Arc<Table>> {
    tables(scope).chain(scope.views().filter_map(|view| scope.catalog.stored_rows(view)))
}
