//! All that the system views and functions know of roles, privileges and who may see what.

use std::collections::HashMap;

use parking_lot::Mutex;
use threescore_storage::{
    Catalog, ColumnNumber, FIRST_LOGIN, GrantState, Login, Object, Oid, PUBLIC, Permission,
    PrincipalKind, THIS_DATABASE,
};
use threescore_types::Result;

use crate::environment::Viewpoint;
use crate::security::{Rights, Securable, owner_of};

/// A row of `pg_roles`.
#[derive(Debug, Clone)]
pub struct Role {
    pub id: Oid,
    pub name: String,
    pub superuser: bool,
    pub can_login: bool,
    pub creates_roles: bool,
    pub creates_databases: bool,
    pub inherits: bool,
    pub connection_limit: Option<u32>,
    pub valid_until: Option<i64>,
    /// Each as `name=value`.
    pub settings: Vec<String>,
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
    pub rights: Rights,
    /// Whether a schema is seen depends on all that is in it.
    seen_schemas: Mutex<HashMap<Oid, bool>>,
}

impl<'a> Access<'a> {
    pub fn new(viewpoint: &'a Viewpoint) -> Self {
        Self { viewpoint, rights: viewpoint.rights(), seen_schemas: Mutex::default() }
    }

    /// The role of `current_user`.
    pub fn current_role(&self) -> Oid {
        self.rights.actor.id
    }

    /// The roles that the caller may know of: as in PostgreSQL all the server's, for one of them.
    pub fn roles(&self) -> Vec<Role> {
        let Rights { actor, directory, .. } = &self.rights;
        let owns_something_seen = |id| {
            let mut objects = directory.catalog.objects();
            objects.any(|object| owner_of(object) == Some(id) && self.can_see(object))
        };
        let is_known =
            |id| !actor.is_local || self.rights.may_know_of(id) || owns_something_seen(id);
        let logins = directory
            .logins
            .iter()
            .filter(|login| directory.local_named(&login.name).is_none() && is_known(login.id));
        let locals = directory.locals().filter(|local| is_known(local.id)).map(|local| {
            let can_login = match local.kind {
                PrincipalKind::User { login } => login.is_some(),
                PrincipalKind::ExternalUser | PrincipalKind::ExternalGroup => true,
                PrincipalKind::Role { .. } => false,
            };
            Login { can_login, ..Login::new(local.id, &local.name) }
        });
        logins.map(|login| self.role(login)).chain(locals.map(|local| self.role(&local))).collect()
    }

    fn role(&self, login: &Login) -> Role {
        let directory = &self.rights.directory;
        let is_stored =
            |id: &Oid| directory.local(*id).is_some() || directory.logins.get(*id).is_some();
        let members = [login.id].into_iter().chain(directory.login_of(login.id));
        Role {
            id: login.id,
            name: login.name.clone(),
            superuser: login.superuser,
            can_login: login.can_login,
            creates_roles: login.creates_roles,
            creates_databases: login.creates_databases,
            inherits: login.inherits,
            connection_limit: login.connection_limit,
            valid_until: login.valid_until,
            settings: login
                .settings
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
            member_of: (members.flat_map(|id| directory.roles_of(id)).map(|it| it.role))
                .filter(is_stored)
                .collect(),
        }
    }

    /// The monitoring views take VIEW DATABASE STATE, but for those that without it show only the
    /// caller's own sessions and requests.
    pub fn require_readable(&self, schema: &str, view: &str) -> Result<()> {
        let is_personal = [
            "dm_pdw_exec_",
            "dm_pdw_request_",
            "dm_pdw_errors",
            "dm_pdw_sql_",
            "dm_pdw_dms_",
            "dm_pdw_waits",
            "dm_pdw_resource_waits",
        ];
        let is_personal = is_personal.iter().any(|start| view.starts_with(start));
        if schema == "sys" && view.starts_with("dm_") && !is_personal {
            self.rights.require(Permission::ViewDatabaseState, Securable::Database)?;
        }
        Ok(())
    }

    /// Whether a member holds a role WITH ADMIN OPTION.
    pub fn administers(&self, member: Oid, role: Oid) -> bool {
        self.rights.directory.roles_of(member).any(|it| it.role == role && it.admin)
    }

    pub fn can_see(&self, object: &Object) -> bool {
        let (rights, id) = (&self.rights, object.id());
        let catalog = rights.catalog();
        match object {
            Object::Security(record) if record.policy().is_none() => false,
            _ if rights.actor.is_dbo => true,
            _ if catalog.is_temporary(object) => rights.owns(Securable::Object(id)),
            _ if rights.has_any_on(id) => true,
            Object::Security(_) => {
                rights.has(Permission::AlterAnySecurityPolicy, Securable::Database)
            }
            Object::Schema(_) => self.sees_into(catalog, id),
            _ => false,
        }
    }

    fn sees_into(&self, catalog: &Catalog, schema: Oid) -> bool {
        let mut held = catalog.objects().filter(|object| object.schema() == Some(schema));
        let any = || held.any(|object| self.rights.has_any_on(object.id()));
        *self.seen_schemas.lock().entry(schema).or_insert_with(any)
    }

    /// `privilege` is PostgreSQL's name for it, in capitals. A role of `None` is PUBLIC.
    pub fn has_privilege(
        &self,
        role: Option<Oid>,
        target: Target,
        privilege: &str,
        with_grant_option: bool,
    ) -> bool {
        let Some(permission) = Permission::named(privilege) else { return false };
        let (on, role) = (securable(target), role.unwrap_or(PUBLIC));
        let holds = |rights: &Rights| match with_grant_option {
            true => rights.manages(permission, on) || rights.grantor(permission, on).is_some(),
            false => rights.has(permission, on),
        };
        match target {
            Target::Database(id) if id != self.viewpoint.session.database_id => {
                role == FIRST_LOGIN
                    || self.rights_in(id).is_some_and(|it| holds(&it.of_principal(role)))
            }
            _ if role == self.current_role() => holds(&self.rights),
            _ => holds(&self.rights.of_principal(role)),
        }
    }

    fn rights_in(&self, database: Oid) -> Option<Rights> {
        let session = &self.viewpoint.session;
        let databases = session.server.warehouse.databases();
        let name = &databases.iter().find(|it| it.id == database)?.name;
        Some(Rights::new(session, &session.server.warehouse.connect(name).ok()?.begin()))
    }

    /// What has been granted on the target itself, beyond what its owner has by owning it. Only
    /// the current database is open to tell its own.
    pub fn grants(&self, target: Target) -> Vec<Grant> {
        let (rights, on) = (&self.rights, securable(target));
        let all = on.grants(rights.catalog());
        let column = match target {
            Target::Database(id) if id != self.viewpoint.session.database_id => return Vec::new(),
            Target::Database(_) if all == Catalog::default().grants(THIS_DATABASE) => {
                return Vec::new();
            }
            Target::Database(_) | Target::Object(_) => None,
            Target::Column(_, column) => Some(column),
        };
        let owner = rights.owner(on).unwrap_or(FIRST_LOGIN);
        let is_known = |id| !rights.actor.is_local || rights.may_know_of(id);
        let shown = all.iter().filter(|grant| {
            (grant.column == column && grant.state != GrantState::Denied && grant.grantee != owner)
                && (rights.directory.name(grant.grantee).is_some() && is_known(grant.grantee))
        });
        let shown = shown.map(|grant| Grant {
            grantee: Some(grant.grantee).filter(|id| *id != PUBLIC),
            grantor: grant.grantor.unwrap_or(owner),
            privilege: grant.permission.name(),
            grantable: grant.state == GrantState::Grantable,
        });
        shown.collect()
    }
}

fn securable(target: Target) -> Securable {
    match target {
        Target::Database(_) => Securable::Database,
        Target::Object(id) => Securable::Object(id),
        Target::Column(id, column) => Securable::Column(id, column),
    }
}
