//! All that the system views and functions know of roles, privileges and who may see what.

use threescore_storage::{Catalog, ColumnNumber, Object, Oid};

use crate::environment::Viewpoint;

/// A row of `pg_roles`.
#[derive(Debug, Clone)]
pub struct Role {
    pub id: Oid,
    pub name: String,
    pub superuser: bool,
    pub can_login: bool,
    pub creates_roles: bool,
    pub creates_databases: bool,
    /// The roles that it is directly a member of.
    pub member_of: Vec<Oid>,
}

/// What a privilege is held on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Database(Oid),
    /// A stored schema, table, view or sequence.
    Object(Oid),
    Column(Oid, ColumnNumber),
}

/// One privilege given to one role, as an access control list shows it.
#[derive(Debug, Clone)]
pub struct Grant {
    /// `None` is PUBLIC.
    pub grantee: Option<Oid>,
    pub grantor: Oid,
    /// PostgreSQL's name for it, in capitals.
    pub privilege: &'static str,
    pub grantable: bool,
}

/// Made once for each reading of a view and each batch of a function's calls.
pub struct Access<'a> {
    viewpoint: &'a Viewpoint,
    catalog: Catalog,
}

impl<'a> Access<'a> {
    pub fn new(viewpoint: &'a Viewpoint, catalog: &Catalog) -> Self {
        Self { viewpoint, catalog: catalog.clone() }
    }

    /// The role of `current_user`.
    pub fn current_role(&self) -> Oid {
        self.viewpoint.session.login.id
    }

    /// The roles that the caller may know of. Every `owner` in the catalog is one.
    pub fn roles(&self) -> Vec<Role> {
        let logins = self.viewpoint.session.server.warehouse.logins();
        let roles = logins.into_iter().map(|login| Role {
            id: login.id,
            name: login.name,
            superuser: login.superuser,
            can_login: true,
            creates_roles: login.superuser,
            creates_databases: login.superuser,
            member_of: Vec::new(),
        });
        roles.collect()
    }

    /// Whether the caller can see every object, so that rows made for another such caller fit.
    pub fn sees_everything(&self) -> bool {
        true
    }

    pub fn can_see(&self, object: &Object) -> bool {
        self.catalog.object(object.id()).is_some()
    }

    /// `privilege` is PostgreSQL's name for it, in capitals. A role of `None` is PUBLIC.
    pub fn has_privilege(
        &self,
        role: Option<Oid>,
        _target: Target,
        _privilege: &str,
        _with_grant_option: bool,
    ) -> bool {
        role.is_some()
    }

    /// What has been granted on the target itself, beyond what its owner has by owning it.
    pub fn grants(&self, _target: Target) -> Vec<Grant> {
        Vec::new()
    }
}
