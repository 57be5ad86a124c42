//! The catalog as one session may see it.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use threescore_binder::{NamedRelation, QualifiedName, find_relation};
use threescore_functions::Context;
use threescore_storage::{
    Catalog, Logins, Oid, Permission, Reader, Schema, Sequence, Table, View, Warehouse,
};
use threescore_types::{Result, SqlError};

use super::access::{Access, Role};
use super::names::Resolver;
use super::sys::Nodes;
use crate::environment::Viewpoint;
use crate::security::Actor;
use crate::security::Securable;
use crate::session::SessionState;

/// Its lists leave out what the caller may not see. `catalog` has everything.
pub struct Scope<'a> {
    pub viewpoint: &'a Viewpoint,
    pub session: &'a SessionState,
    pub catalog: Catalog,
    /// The statement's snapshot, for row counts and sizes.
    pub reader: Reader,
    pub access: Access<'a>,
    roles: OnceLock<Vec<Role>>,
    resolver: OnceLock<Resolver>,
    nodes: OnceLock<Result<Nodes>>,
}

/// All that decides how definitions look to a session.
pub(super) struct Sight {
    catalog: Catalog,
    logins: Logins,
    actor: Actor,
    database: String,
    search_path: Arc<[String]>,
    temporary_schema: Option<Oid>,
}

impl PartialEq for Sight {
    fn eq(&self, other: &Self) -> bool {
        self.catalog.same_version(&other.catalog)
            && self.logins.same_version(&other.logins)
            && self.actor == other.actor
            && self.database == other.database
            && self.search_path == other.search_path
            && self.temporary_schema == other.temporary_schema
    }
}

impl<'a> Scope<'a> {
    pub fn new(viewpoint: &'a Viewpoint) -> Self {
        let reader = viewpoint.transaction.reader();
        Self {
            viewpoint,
            session: &viewpoint.session,
            catalog: reader.catalog().clone(),
            access: Access::new(viewpoint),
            reader,
            roles: OnceLock::new(),
            resolver: OnceLock::new(),
            nodes: OnceLock::new(),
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

    pub(super) fn sight(&self) -> Sight {
        Sight {
            actor: self.access.rights.actor.clone(),
            catalog: self.catalog.clone(),
            logins: self.access.rights.directory.logins.clone(),
            database: self.session.database.clone(),
            search_path: self.viewpoint.search_path(),
            temporary_schema: self.viewpoint.transaction.temporary_schema(),
        }
    }

    pub(super) fn resolver(&self) -> &Resolver {
        self.resolver.get_or_init(|| Resolver::new(self.viewpoint))
    }

    /// What a name of up to three parts means in a query, whether or not the caller may see it.
    pub fn find_relation(&self, parts: &[String]) -> Result<Option<NamedRelation>> {
        find_relation(&QualifiedName::from_parts(parts, self.resolver())?, self.resolver())
    }

    pub fn find_routine(&self, parts: &[String]) -> Option<Arc<threescore_storage::Routine>> {
        let name = QualifiedName::from_parts(parts, self.resolver()).ok()?;
        threescore_binder::find_routine(&name, self.resolver())
    }

    pub fn nodes(&self) -> Result<Nodes> {
        self.nodes.get_or_init(|| Nodes::of(self.session)).clone()
    }

    pub fn roles(&self) -> &[Role] {
        self.roles.get_or_init(|| self.access.roles())
    }

    pub fn role(&self, id: Oid) -> Option<&Role> {
        self.roles().iter().find(|role| role.id == id)
    }

    pub fn role_name(&self, id: Oid) -> String {
        self.role(id).map_or_else(|| format!("unknown (OID={id})"), |role| role.name.clone())
    }

    /// Whether the caller may see what others do in this database.
    pub fn sees_database_state(&self) -> bool {
        self.access.rights.has(Permission::ViewDatabaseState, Securable::Database)
    }

    /// An instant as a `timestamp` in the session's time zone.
    pub fn local_time(&self, micros: i64) -> Result<i64> {
        self.session.settings().time_zone.to_local(micros)
    }

    pub fn can_see(&self, object: Oid) -> bool {
        self.catalog.object(object).is_some_and(|object| self.access.can_see(object))
    }

    pub fn schemas(&self) -> impl Iterator<Item = &Arc<Schema>> {
        self.catalog.schemas().filter(|schema| self.can_see(schema.id))
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.catalog.tables().filter(|table| table.stores_view.is_none() && self.can_see(table.id))
    }

    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.catalog.views().filter(|view| self.can_see(view.id))
    }

    pub fn sequences(&self) -> impl Iterator<Item = &Arc<Sequence>> {
        self.catalog.sequences().filter(|sequence| self.can_see(sequence.id))
    }
}
