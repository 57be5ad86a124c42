//! The `sys` views of principals, permissions and policies.

use threescore_storage::{
    FIRST_LOGIN, Grant, GrantState, Login, Oid, PUBLIC, Policy, PrincipalKind, RowFilter,
};

use super::fixed::{FIXED_ROLES, fixed_role, is_server_role};
use super::login::firewall::Rule;
use super::{Rights, Securable, owner_of};
use crate::system::{Scope, SystemView, Views, view};

pub fn register_views(views: &mut Views) {
    register_principals(views);
    register_permissions(views);
    register_protections(views);
    super::audit::views::register_views(views);
}

fn register_principals(views: &mut Views) {
    views.add(view! { sys.database_principals = 14400, |scope| for row in principals(scope) => {
        name: sysname = row.name,
        principal_id: int4 = row.id,
        type: text = row.kind.0,
        type_desc: text = row.kind.1,
        default_schema_name: sysname = row.default_schema,
        owning_principal_id: int4 = scope.access.rights.owner(Securable::Principal(row.id)),
        sid: bytea = sid(scope.access.rights.directory.login_of(row.id).unwrap_or(row.id)),
        is_fixed_role: int4 = fixed_role(row.id).is_some(),
        authentication_type_desc: text = row.authentication,
    }});
    views.add(
        view! { sys.database_role_members = 14401, |scope| for row in members(scope, false) => {
            role_principal_id: int4 = row.0,
            member_principal_id: int4 = row.1,
        }},
    );
    views.add(
        view! { sys.sql_logins = 14402, |scope| for login in logins(&scope.access.rights) => {
            name: sysname = login.name,
            principal_id: int4 = login.id,
            sid: bytea = sid(login.id),
            type: text = "S",
            type_desc: text = "SQL_LOGIN",
            is_disabled: int4 = !login.can_login,
        }},
    );
    views.add(
        view! { sys.server_role_members = 14403, |scope| for row in members(scope, true) => {
            role_principal_id: int4 = row.0,
            member_principal_id: int4 = row.1,
        }},
    );
}

fn register_permissions(views: &mut Views) {
    views.add(view! { sys.database_permissions = 14404, |scope| for (on, grant) in grants(scope) => {
        class: int4 = class(scope, on).0,
        class_desc: text = class(scope, on).1,
        major_id: int4 = class(scope, on).2,
        minor_id: int4 = grant.column.unwrap_or(0),
        grantee_principal_id: int4 = grant.grantee,
        grantor_principal_id: int4 = grant.grantor.or(scope.access.rights.owner(on)).unwrap_or(FIRST_LOGIN),
        permission_name: text = grant.permission.name(),
        state: text = state(grant.state).0,
        state_desc: text = state(grant.state).1,
    }});
    views.add(view! { sys.security_predicates = 14405, |scope| for (policy, number, filter) in filters(scope) => {
        object_id: int4 = policy.id,
        security_predicate_id: int4 = number,
        target_object_id: int4 = filter.table,
        predicate_definition: text = definition(scope, filter),
        predicate_type: int4 = 0,
        predicate_type_desc: text = "FILTER",
    }});
}

fn register_protections(views: &mut Views) {
    views.add(SystemView::sql(
        "sys.masked_columns",
        14406,
        "SELECT *, column_masking_function(object_id, name) AS masking_function
        FROM sys.columns WHERE is_masked = 1",
    ));
    views.add(
        view! { sys.security_policy_states = 14407, |scope| for policy in policies(scope) => {
            object_id: int4 = policy.id,
            is_enabled: int4 = policy.enabled,
        }},
    );
    views.add(SystemView::sql(
        "sys.security_policies",
        14408,
        "SELECT o.*, s.is_enabled, 1 AS is_schema_bound
        FROM sys.objects o JOIN sys.security_policy_states s USING (object_id)",
    ));
    views.add(view! { sys.firewall_rules = 14409, |scope| for rule in firewall_rules(scope) => {
        id: int4 = rule.id,
        name: sysname = rule.name,
        start_ip_address: text = rule.first.to_string(),
        end_ip_address: text = rule.last.to_string(),
        create_date: timestamp = rule.created,
        modify_date: timestamp = rule.modified,
    }});
}

fn firewall_rules(scope: &Scope) -> Vec<Rule> {
    let firewall = &scope.session.server.gate.firewall;
    if scope.access.rights.actor.powers.superuser { firewall.rules() } else { Vec::new() }
}

fn policies<'a>(scope: &'a Scope) -> impl Iterator<Item = &'a Policy> {
    scope.catalog.policies().filter(|policy| scope.can_see(policy.id))
}

fn sid(id: Oid) -> threescore_types::Value {
    threescore_types::Value::Bytes(id.to_be_bytes().to_vec())
}

struct PrincipalRow<'a> {
    id: Oid,
    name: &'a str,
    kind: (&'static str, &'static str),
    default_schema: Option<&'a str>,
    authentication: &'static str,
}

/// The server's roles are here too, as they enter every database, unless they come as a user.
fn principal_ids(rights: &Rights) -> Vec<Oid> {
    let directory = &rights.directory;
    let is_here = |login: &Login| {
        !login.needs_user
            && directory.user_of(login.id).is_none()
            && directory.local_named(&login.name).is_none()
    };
    let server = directory.logins.iter().filter(|login| is_here(login)).map(|login| login.id);
    let fixed = FIXED_ROLES.iter().map(|role| role.id).filter(|id| !is_server_role(*id));
    let all = [PUBLIC].into_iter().chain(fixed).chain(server);
    all.chain(directory.locals().map(|it| it.id)).filter(|id| rights.may_know_of(*id)).collect()
}

fn principals<'a>(scope: &'a Scope) -> impl Iterator<Item = PrincipalRow<'a>> {
    let directory = &scope.access.rights.directory;
    principal_ids(&scope.access.rights).into_iter().map(|id| {
        let (local, is_role) = (directory.local(id), directory.is_role(id));
        let (kind, authentication) = match local.map(|it| it.kind) {
            _ if is_role => (("R", "DATABASE_ROLE"), "NONE"),
            Some(PrincipalKind::ExternalUser) => (("E", "EXTERNAL_USER"), "EXTERNAL"),
            Some(PrincipalKind::ExternalGroup) => (("X", "EXTERNAL_GROUP"), "EXTERNAL"),
            Some(PrincipalKind::User { login: None }) => (("S", "SQL_USER"), "NONE"),
            _ => (("S", "SQL_USER"), "INSTANCE"),
        };
        let chosen = local.and_then(|it| it.default_schema.as_deref()).filter(|it| *it != "public");
        let default_schema = (!is_role).then(|| chosen.unwrap_or("dbo"));
        let name = directory.user_name(id).unwrap_or_default();
        PrincipalRow { id, name, kind, default_schema, authentication }
    })
}

/// Pairs of a role and a member.
fn members(scope: &Scope, of_server: bool) -> Vec<(Oid, Oid)> {
    let rights = &scope.access.rights;
    let directory = &rights.directory;
    if of_server {
        let pairs = logins(rights).flat_map(|login| {
            directory.server_roles_of(login.id).map(|membership| (membership.role, login.id))
        });
        return pairs.collect();
    }
    let pairs = principal_ids(rights).into_iter().flat_map(|member| {
        let through_login = directory.login_of(member).map(|login| directory.roles_of(login));
        let roles = directory.roles_of(member).chain(through_login.into_iter().flatten());
        roles.map(move |membership| (membership.role, member))
    });
    let pairs = pairs.filter(|(role, _)| !is_server_role(*role) && rights.may_know_of(*role));
    pairs.chain([(super::fixed::DB_OWNER, FIRST_LOGIN)]).collect()
}

fn logins(rights: &Rights) -> impl Iterator<Item = &Login> {
    let logins = rights.directory.logins.iter().filter(|it| it.can_login || it.needs_user);
    let visible = |it: &&Login| {
        rights.actor.powers.manages_logins || rights.actor.powers.login == Some(it.id)
    };
    logins.map(|login| &**login).filter(visible)
}

fn grants(scope: &Scope) -> Vec<(Securable, Grant)> {
    let rights = &scope.access.rights;
    let owned = scope.catalog.objects().filter(|object| owner_of(object).is_some());
    let objects = owned.map(|object| Securable::Object(object.id()));
    let principals = scope.catalog.principals().grants.keys().map(|id| Securable::Principal(*id));
    let oversees = rights.oversees();
    let is_shown = |on: Securable, grant: &Grant| {
        let has_column = match (on, grant.column) {
            (Securable::Object(id), Some(column)) => (scope.catalog.relation(id))
                .is_some_and(|relation| relation.columns().iter().any(|it| it.id == column)),
            _ => true,
        };
        let is_own = rights.is_member(grant.grantee)
            && match on {
                Securable::Object(id) => scope.can_see(id),
                _ => true,
            };
        has_column
            && rights.directory.name(grant.grantee).is_some()
            && (oversees || is_own || rights.owns(on))
    };
    let all = [Securable::Database].into_iter().chain(objects).chain(principals);
    all.flat_map(|on| on.grants(&scope.catalog).iter().map(move |grant| (on, *grant)))
        .filter(|(on, grant)| is_shown(*on, grant))
        .collect()
}

fn class(scope: &Scope, on: Securable) -> (i32, &'static str, Oid) {
    match on {
        Securable::Database => (0, "DATABASE", 0),
        Securable::Object(id) if scope.catalog.schema(id).is_some() => (3, "SCHEMA", id),
        Securable::Object(id) | Securable::Column(id, _) => (1, "OBJECT_OR_COLUMN", id),
        Securable::Principal(id) => (4, "DATABASE_PRINCIPAL", id),
    }
}

fn state(state: GrantState) -> (&'static str, &'static str) {
    match state {
        GrantState::Granted => ("G", "GRANT"),
        GrantState::Grantable => ("W", "GRANT_WITH_GRANT_OPTION"),
        GrantState::Denied => ("D", "DENY"),
    }
}

fn filters<'a>(scope: &'a Scope) -> impl Iterator<Item = (&'a Policy, i32, &'a RowFilter)> {
    policies(scope)
        .flat_map(|policy| (1..).zip(&policy.filters).map(move |(at, it)| (policy, at, it)))
}

fn definition(scope: &Scope, filter: &RowFilter) -> Option<String> {
    let bracketed = |name: &str| format!("[{}]", name.replace(']', "]]"));
    let (function, table) =
        (scope.catalog.object(filter.function)?, scope.catalog.table(filter.table)?);
    let schema = &scope.catalog.schema(function.schema()?)?.name;
    let schema = bracketed(if schema == "public" { "dbo" } else { schema });
    let columns = filter.columns.iter().map(|id| Some(bracketed(&table.column(*id)?.name)));
    let columns = columns.collect::<Option<Vec<_>>>()?.join(",");
    Some(format!("({schema}.{}({columns}))", bracketed(function.name())))
}
