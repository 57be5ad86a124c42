//! The catalog as one session may see it.

use std::any::Any;
use std::sync::Arc;

use threescore_functions::Context;
use threescore_storage::{Catalog, Oid, Reader, Schema, Sequence, Table, View, Warehouse};
use threescore_types::{Result, SqlError};

use super::access::Access;
use crate::environment::Viewpoint;
use crate::session::SessionState;

/// Its lists leave out what the caller may not see. `catalog` has everything.
pub struct Scope<'a> {
    pub viewpoint: &'a Viewpoint,
    pub session: &'a SessionState,
    pub catalog: Catalog,
    /// The statement's snapshot, for row counts and sizes.
    pub reader: Reader,
    pub access: Access<'a>,
}

impl<'a> Scope<'a> {
    pub fn new(viewpoint: &'a Viewpoint) -> Self {
        let reader = viewpoint.transaction.reader();
        Self {
            viewpoint,
            session: &viewpoint.session,
            catalog: reader.catalog().clone(),
            access: Access::new(viewpoint, reader.catalog()),
            reader,
        }
    }

    /// For a function's kernel: `let scope = Scope::of(call.context)?`.
    pub fn of(context: &'a Context) -> Result<Self> {
        let session: &dyn Any = &*context.session;
        (session.downcast_ref::<Viewpoint>().map(Self::new))
            .ok_or_else(|| SqlError::internal("a catalog function was called outside a session"))
    }

    pub fn warehouse(&self) -> &'a Warehouse {
        &self.session.server.warehouse
    }

    pub fn can_see(&self, object: Oid) -> bool {
        self.catalog.object(object).is_some_and(|object| self.access.can_see(object))
    }

    pub fn schemas(&self) -> impl Iterator<Item = &Arc<Schema>> {
        self.catalog.schemas().filter(|schema| self.can_see(schema.id))
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.catalog.tables().filter(|table| self.can_see(table.id))
    }

    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.catalog.views().filter(|view| self.can_see(view.id))
    }

    pub fn sequences(&self) -> impl Iterator<Item = &Arc<Sequence>> {
        self.catalog.sequences().filter(|sequence| self.can_see(sequence.id))
    }
}
