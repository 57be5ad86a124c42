//! Whether a client that has proved who it is may enter the database that it asks for.

use threescore_storage::{
    Connection, GrantState, Login, MASTER, Oid, PUBLIC, Permission, PrincipalKind, THIS_DATABASE,
};
use threescore_types::{Result, bail, sql_error};
use threescore_wire::Bearer;

use crate::security::{Actor, Directory, Rights, Securable, SessionSecurity};
use crate::server::Server;

/// A client that has been let in.
pub struct Admitted {
    pub login: Login,
    pub security: SessionSecurity,
    pub connection: Connection,
    /// As `USER_NAME()` gives it.
    user: String,
}

pub fn admit(server: &Server, client: &threescore_wire::Login) -> Result<Admitted> {
    let admitted = decide(server, client);
    super::note_attempt(server, &client.attempt, admitted.as_ref().map(|it| it.user.as_str()));
    admitted
}

fn decide(server: &Server, client: &threescore_wire::Login) -> Result<Admitted> {
    let warehouse = &server.warehouse;
    let connection = warehouse.connect(client.attempt.database())?;
    let directory = Directory {
        logins: warehouse.logins(),
        catalog: connection.begin().catalog(),
        database_owner: warehouse.database_owner(connection.database().id()),
    };
    let mut security = SessionSecurity::default();
    let (login, actor) = match &client.bearer {
        Some(bearer) => {
            let (name, principals) =
                (bearer.name.to_ascii_lowercase(), principals_of(&directory, bearer));
            let actor = Actor::of_token(&directory, &name, &principals);
            security.token_principals = principals;
            (Login::new(warehouse.new_principal_id()?, name), actor)
        }
        None => {
            let login = usable_login(server, &directory, &client.attempt.user)?;
            let actor = Actor::of_login(&directory, login.id);
            (login, actor)
        }
    };
    let (name, user) = (connection.database().name(), actor.user_name().to_owned());
    let is_open_to_all = name == MASTER && login.needs_user;
    if !is_open_to_all && !may_connect(&Rights::of(actor, directory)) {
        return Err(sql_error!(InsufficientPrivilege, "permission denied for database \"{name}\"")
            .detail("It takes the CONNECT permission, and for a login a user in the database."));
    }
    Ok(Admitted { login, security, connection, user })
}

/// The bearer's own user, if it has one, then those of its groups.
fn principals_of(directory: &Directory, bearer: &Bearer) -> Vec<Oid> {
    let matching = |kind, names: &[String]| {
        let locals = directory.locals().filter(|local| local.kind == kind);
        let named =
            locals.filter(|it| names.iter().any(|name| name.eq_ignore_ascii_case(&it.name)));
        named.map(|local| local.id).collect::<Vec<_>>()
    };
    let own = matching(PrincipalKind::ExternalUser, std::slice::from_ref(&bearer.name));
    // Row filters go by name, so a group's member may not enter under that of someone else here.
    if own.is_empty() && directory.find(&bearer.name.to_ascii_lowercase()).is_some() {
        return Vec::new();
    }
    [own, matching(PrincipalKind::ExternalGroup, &bearer.groups)].concat()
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
