//! Whether a client that has proved who it is may enter the database that it asks for.

use threescore_storage::{
    Connection, GrantState, Login, MASTER, PUBLIC, Permission, THIS_DATABASE,
};
use threescore_types::{Result, bail, sql_error};

use super::{Actor, Directory, Rights, Securable, SessionSecurity};
use crate::server::Server;

pub fn admit(
    server: &Server,
    client: &threescore_wire::Login,
    connection: &Connection,
) -> Result<(Login, SessionSecurity)> {
    let (warehouse, database) = (&server.warehouse, connection.database());
    let directory = Directory {
        logins: warehouse.logins(),
        catalog: connection.begin().catalog(),
        database_owner: warehouse.database_owner(database.id()),
    };
    let login = usable_login(server, &directory, &client.user)?;
    let actor = Actor::of_login(&directory, login.id);
    let is_open_to_all = database.name() == MASTER && login.needs_user;
    if !is_open_to_all && !may_connect(&Rights::of(actor, directory)) {
        let name = database.name();
        return Err(sql_error!(InsufficientPrivilege, "permission denied for database \"{name}\"")
            .detail("It takes the CONNECT permission, and for a login a user in the database."));
    }
    Ok((login, SessionSecurity::default()))
}

fn usable_login(server: &Server, directory: &Directory, name: &str) -> Result<Login> {
    let Some(login) = directory.logins.named(name).filter(|login| login.can_login) else {
        bail!(InvalidAuthorizationSpecification, "role \"{name}\" is not permitted to log in");
    };
    let sessions = || server.sessions().iter().filter(|it| it.login.id == login.id).count();
    if !login.superuser && login.connection_limit.is_some_and(|most| sessions() >= most as usize) {
        bail!(TooManyConnections, "too many connections for role \"{name}\"");
    }
    Ok(Login::clone(login))
}

fn may_connect(rights: &Rights) -> bool {
    let Rights { actor, directory, .. } = rights;
    if actor.is_dbo {
        return true;
    }
    let is_allowed = rights.has(Permission::Connect, Securable::Database);
    if !actor.is_local {
        // Row filters go by name, so no role may enter under the name of one of the users here.
        return is_allowed && directory.local_named(&actor.name).is_none();
    }
    // What PUBLIC holds admits PostgreSQL's roles, and must not outlast REVOKE CONNECT FROM a user.
    let mut grants = rights.catalog().grants(THIS_DATABASE).iter();
    let by_name = grants.any(|grant| {
        (grant.permission == Permission::Connect && grant.state != GrantState::Denied)
            && (grant.grantee != PUBLIC && rights.is_member(grant.grantee))
    });
    is_allowed && (by_name || rights.has(Permission::Control, Securable::Database))
}
