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

use std::ops::Range;
use std::sync::Arc;

use threescore_storage::{Oid, Table};
use threescore_types::Result;

pub use functions::register as register_functions;
pub use space::{Space, space_by_distribution, space_by_partition};

use super::{Scope, Views};
use crate::session::SessionState;
use crate::workload::Level;

pub const CONTROL_NODE: i32 = 1;
/// The first of them.
pub const COMPUTE_NODE: i32 = 2;

/// The logical compute nodes that the database's service objective gives it.
#[derive(Clone, Copy)]
pub struct Nodes(Level);

impl Nodes {
    pub fn of(session: &SessionState) -> Result<Self> {
        Ok(Self(session.server.governor.policy(session.database_id)?.level))
    }

    pub fn ids(self) -> Range<i32> {
        COMPUTE_NODE..COMPUTE_NODE + self.0.nodes as i32
    }

    /// Distributions are numbered from 1.
    pub fn owner_of(self, distribution: usize) -> i32 {
        COMPUTE_NODE + (distribution.saturating_sub(1) / self.0.distributions_per_node()) as i32
    }

    /// A distribution's place on its node, from 1.
    fn position_of(self, distribution: usize) -> usize {
        (distribution - 1) % self.0.distributions_per_node() + 1
    }
}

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
