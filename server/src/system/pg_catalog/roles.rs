//! What the whole server shares: roles, databases, and the one tablespace.

use threescore_storage::{DatabaseInfo, FIRST_LOGIN, Oid};

use crate::system::access::Target;
use crate::system::model::acl;
use crate::system::{Scope, SystemView, Views, view};

pub const DEFAULT_TABLESPACE: Oid = 1663;
const UTF8: i32 = 6;

pub fn register(views: &mut Views) {
    views.add(pg_roles());
    views.add(pg_database());
    views.add(view! { pg_catalog.pg_auth_members = 1261, |scope|
        for (member, role) in scope.memberships() => {
            roleid: oid = role,
            member: oid = member,
            grantor: oid,
            admin_option: bool = scope.access.administers(member, role),
        }
    });
    views.add(view! { pg_catalog.pg_tablespace = 1213, |_| for id in [DEFAULT_TABLESPACE] => {
        oid: oid = id,
        spcname: name = "pg_default",
        spcowner: oid = FIRST_LOGIN,
        spcacl: _text,
        spcoptions: _text,
    }});
    views.add(SystemView::sql(
        "pg_catalog.pg_authid",
        1260,
        "SELECT oid, rolname, rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolcanlogin,
            rolreplication, rolbypassrls, rolconnlimit, NULL::text AS rolpassword, rolvaliduntil
        FROM pg_catalog.pg_roles",
    ));
    views.add(SystemView::sql(
        "pg_catalog.pg_user",
        12014,
        "SELECT rolname AS usename, oid AS usesysid, rolcreatedb AS usecreatedb,
            rolsuper AS usesuper, rolreplication AS userepl, rolbypassrls AS usebypassrls,
            rolpassword AS passwd, rolvaliduntil AS valuntil, rolconfig AS useconfig
        FROM pg_catalog.pg_roles WHERE rolcanlogin",
    ));
    views.add(SystemView::sql("pg_catalog.pg_shadow", 12005, "SELECT * FROM pg_catalog.pg_user"));
    views.add(view! { pg_catalog.pg_group = 12010, |scope|
        for group in scope.roles().iter().filter(|role| !role.can_login) => {
            groname: name = group.name,
            grosysid: oid = group.id,
            grolist: _oid = (scope.memberships().filter(|(_, role)| *role == group.id))
                .map(|(member, _)| member)
                .collect::<Vec<_>>(),
        }
    });
}

fn pg_roles() -> SystemView {
    view! { pg_catalog.pg_roles = 12000, |scope| for role in scope.roles() => {
        rolname: name = role.name,
        rolsuper: bool = role.superuser,
        rolinherit: bool = role.inherits,
        rolcreaterole: bool = role.creates_roles,
        rolcreatedb: bool = role.creates_databases,
        rolcanlogin: bool = role.can_login,
        rolreplication: bool = false,
        rolconnlimit: int4 = role.connection_limit.map_or(-1, i64::from),
        rolpassword: text = "********",
        rolvaliduntil: timestamptz = role.valid_until,
        rolbypassrls: bool = false,
        rolconfig: _text = Some(&role.settings).filter(|settings| !settings.is_empty()),
        oid: oid = role.id,
    }}
}

fn pg_database() -> SystemView {
    view! { pg_catalog.pg_database = 1262, |scope| for database in scope.databases() => {
        oid: oid = database.id,
        datname: name = database.name,
        datdba: oid = database.owner,
        encoding: int4 = UTF8,
        datlocprovider: char = 'c',
        datistemplate: bool = false,
        datallowconn: bool = true,
        datconnlimit: int4 = -1,
        datfrozenxid: oid = 0,
        datminmxid: oid = 0,
        dattablespace: oid = DEFAULT_TABLESPACE,
        datcollate: text = scope.session.settings().get("lc_collate"),
        datctype: text = scope.session.settings().get("lc_ctype"),
        daticulocale: text,
        datcollversion: text,
        datacl: _text = scope.acl(Target::Database(database.id), acl::DATABASE, Some(database.owner)),
    }}
}

impl Scope<'_> {
    /// The current one goes by the name that the client connected to, as `current_database()` does.
    pub fn databases(&self) -> Vec<DatabaseInfo> {
        let mut databases = self.warehouse().databases();
        for current in databases.iter_mut().filter(|it| it.id == self.session.database_id) {
            current.name.clone_from(&self.session.database);
        }
        databases
    }

    /// Pairs of a member and a role.
    pub(in crate::system) fn memberships(&self) -> impl Iterator<Item = (Oid, Oid)> {
        (self.roles().iter())
            .flat_map(|member| member.member_of.iter().map(|role| (member.id, *role)))
    }

    /// The role itself, and all that it is a member of at any remove.
    pub(in crate::system) fn roles_of(&self, member: Oid) -> Vec<Oid> {
        let (mut found, mut pending) = (Vec::new(), vec![member]);
        while let Some(id) = pending.pop() {
            if !found.contains(&id) {
                found.push(id);
                pending.extend(self.role(id).iter().flat_map(|role| &role.member_of));
            }
        }
        found
    }

    pub(in crate::system) fn is_superuser(&self, role: Oid) -> bool {
        self.role(role).is_some_and(|role| role.superuser)
    }
}
