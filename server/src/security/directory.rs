//! Every principal that one database knows, and which roles each is in.

use std::collections::BTreeSet;

use threescore_storage::{
    Catalog, FIRST_LOGIN, Logins, Membership, Oid, PUBLIC, Principal, PrincipalKind,
};
use threescore_types::{Result, bail, sql_error};

use super::fixed::{FIXED_ROLES, fixed_role};

/// What Synapse calls the administrator inside a database.
pub const DBO: &str = "dbo";
pub const PUBLIC_NAME: &str = "public";

#[derive(Clone)]
pub struct Directory {
    pub logins: Logins,
    pub catalog: Catalog,
    pub database_owner: Oid,
}

impl Directory {
    /// The users and roles of this database alone.
    pub fn locals(&self) -> impl Iterator<Item = &Principal> {
        self.catalog.principals().by_id.values()
    }

    pub fn local(&self, id: Oid) -> Option<&Principal> {
        self.catalog.principals().by_id.get(&id)
    }

    pub fn local_named(&self, name: &str) -> Option<&Principal> {
        self.locals().find(|principal| principal.name == name)
    }

    pub fn user_of(&self, login: Oid) -> Option<&Principal> {
        self.locals().find(|it| it.kind == PrincipalKind::User { login: Some(login) })
    }

    pub fn login_of(&self, user: Oid) -> Option<Oid> {
        match self.local(user)?.kind {
            PrincipalKind::User { login } => login.filter(|id| self.logins.get(*id).is_some()),
            _ => None,
        }
    }

    /// The database's own principals hide the server's.
    pub fn find(&self, name: &str) -> Option<Oid> {
        (built_in(name))
            .or_else(|| Some(self.local_named(name)?.id))
            .or_else(|| Some(self.logins.named(name)?.id))
    }

    pub fn resolve(&self, name: &str) -> Result<Oid> {
        self.find(name).ok_or_else(|| sql_error!(UndefinedObject, "role \"{name}\" does not exist"))
    }

    /// `None` for one that has been dropped.
    pub fn name(&self, id: Oid) -> Option<&str> {
        (self.local(id).map(|principal| principal.name.as_str()))
            .or_else(|| Some(&self.logins.get(id)?.name))
            .or_else(|| Some(fixed_role(id)?.name))
            .or((id == PUBLIC).then_some(PUBLIC_NAME))
    }

    /// Its name as Synapse's views and functions give it.
    pub fn user_name(&self, id: Oid) -> Option<&str> {
        if id == FIRST_LOGIN { Some(DBO) } else { self.name(id) }
    }

    /// Whether it is there to have members, rather than to be someone.
    pub fn is_role(&self, id: Oid) -> bool {
        match (self.local(id), self.logins.get(id)) {
            (Some(local), _) => matches!(local.kind, PrincipalKind::Role { .. }),
            (_, Some(login)) => !login.can_login && !login.needs_user && !login.superuser,
            (None, None) => true,
        }
    }

    pub fn server_roles_of(&self, member: Oid) -> impl Iterator<Item = Membership> {
        let roles = self.logins.get(member).into_iter().flat_map(|login| &login.member_of);
        roles.copied().filter(|membership| self.name(membership.role).is_some())
    }

    /// The roles that it is directly a member of, here or server-wide.
    pub fn roles_of(&self, member: Oid) -> impl Iterator<Item = Membership> {
        let local = self.catalog.principals().memberships.get(&member).into_iter().flatten();
        (local.copied().filter(|membership| self.name(membership.role).is_some()))
            .chain(self.server_roles_of(member))
    }

    /// These principals, and all whose permissions they have.
    pub fn inherited(&self, members: impl IntoIterator<Item = Oid>) -> BTreeSet<Oid> {
        closure(members, |member| {
            let inherits = self.logins.get(member).is_none_or(|login| login.inherits);
            let roles = self.roles_of(member).filter(|_| inherits).map(|it| it.role);
            roles.chain(self.login_of(member)).collect()
        })
    }

    /// As [`Self::inherited`], with the roles that take a SET ROLE.
    pub fn reachable(&self, members: impl IntoIterator<Item = Oid>) -> BTreeSet<Oid> {
        closure(members, |member| {
            self.roles_of(member).map(|it| it.role).chain(self.login_of(member)).collect()
        })
    }

    /// A login and its roles, leaving out what this database has added.
    pub fn reachable_on_server(&self, login: Oid) -> BTreeSet<Oid> {
        closure([login], |member| self.server_roles_of(member).map(|it| it.role).collect())
    }
}

fn built_in(name: &str) -> Option<Oid> {
    match name {
        DBO => Some(FIRST_LOGIN),
        PUBLIC_NAME => Some(PUBLIC),
        _ => Some(FIXED_ROLES.iter().find(|role| role.name == name)?.id),
    }
}

pub fn refuse_reserved(name: &str) -> Result<()> {
    if built_in(name).is_some() || name == "none" || name.starts_with("pg_") {
        bail!(ReservedName, "role name \"{name}\" is reserved");
    }
    Ok(())
}

fn closure(starts: impl IntoIterator<Item = Oid>, next: impl Fn(Oid) -> Vec<Oid>) -> BTreeSet<Oid> {
    let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(id) = pending.pop() {
        if reached.insert(id) {
            pending.extend(next(id));
        }
    }
    reached
}
