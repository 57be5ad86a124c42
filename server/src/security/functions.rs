//! Synapse's functions about users, roles and permissions.

use threescore_binder::mask_text;
use threescore_functions::{Call, Registry};
use threescore_storage::{Oid, Permission};
use threescore_syntax::{parse_name, principal_name};
use threescore_types::Result;

use super::{Rights, Securable};
use crate::system::Scope;

pub fn register_functions(registry: &mut Registry) {
    let mut of_session = |signature, name: fn(&Scope) -> String| {
        let kernel = move |call: &Call| {
            let name = name(&Scope::of(call.context)?);
            call.map_rows(|_| Ok(name.clone()))
        };
        registry.scalar(signature, kernel).stable();
    };
    let login = |scope: &Scope| scope.session.authorized_name(&scope.access.rights.directory);
    of_session("user_name() -> sysname", |scope| scope.access.rights.actor.user_name().to_owned());
    of_session("suser_sname() -> sysname", login);
    of_session("suser_name() -> sysname", login);
    of_session("original_login() -> sysname", |scope| scope.session.login.name.clone());
    register_lookups(registry);
    register_tests(registry);
    super::audit::views::register_functions(registry);
}

fn register_lookups(registry: &mut Registry) {
    registry
        .scalar("user_name(int8) -> sysname", |call| {
            let rights = Scope::of(call.context)?.access.rights;
            call.map1(|id: i64| {
                let id = Oid::try_from(id).ok().filter(|id| rights.may_know_of(*id));
                Ok(id.and_then(|id| rights.directory.user_name(id)).map(str::to_owned))
            })
        })
        .stable();
    for name in ["user_id", "database_principal_id"] {
        let own = |call: &Call| {
            let id = Scope::of(call.context)?.access.rights.actor.user_id();
            call.map_rows(|_| Ok(id as i32))
        };
        let named = |call: &Call| {
            let rights = Scope::of(call.context)?.access.rights;
            call.map1(|name: &str| Ok(listed(&rights, name).map(|id| id as i32)))
        };
        registry.scalar(&format!("{name}() -> int4"), own).stable();
        registry.scalar(&format!("{name}(text) -> int4"), named).stable();
    }
    registry
        .scalar("column_masking_function(int8, text) -> varchar", |call| {
            let scope = Scope::of(call.context)?;
            call.map2(|table: i64, column: &str| {
                let table = scope.catalog.table(table as Oid).filter(|it| scope.can_see(it.id));
                Ok(table.and_then(|table| table.column_named(column)?.mask.as_ref()).map(mask_text))
            })
        })
        .stable();
}

fn register_tests(registry: &mut Registry) {
    for name in ["is_member", "is_rolemember", "is_srvrolemember"] {
        let kernel = |call: &Call| {
            let rights = Scope::of(call.context)?.access.rights;
            call.map1(|role: &str| Ok(is_member(&rights, role)))
        };
        registry.scalar(&format!("{name}(text) -> int4"), kernel).stable();
    }
    registry
        .scalar("is_rolemember(text, text) -> int4", |call| {
            let rights = Scope::of(call.context)?.access.rights;
            call.map2(|role: &str, member: &str| {
                Ok(listed(&rights, member).and_then(|id| is_member(&rights.of_principal(id), role)))
            })
        })
        .stable();
    registry
        .scalar("has_perms_by_name(text, text, text) -> int4", |call| {
            let scope = Scope::of(call.context)?;
            call.map3(|name: &str, class: &str, permission: &str| {
                let Some(permission) = Permission::named(permission) else { return Ok(None) };
                let on = securable(&scope, name, class)?;
                Ok(Some(i32::from(on.is_some_and(|on| scope.access.rights.has(permission, on)))))
            })
        })
        .stable();
}

fn listed(rights: &Rights, name: &str) -> Option<Oid> {
    rights.directory.find(&principal_name(name)).filter(|id| rights.may_know_of(*id))
}

/// NULL if there is no such role.
fn is_member(rights: &Rights, role: &str) -> Option<i32> {
    let role = rights.directory.find(&principal_name(role))?;
    Some(i32::from(
        rights.is_member(role) || (rights.actor.is_dbo && role == super::fixed::DB_OWNER),
    ))
}

fn securable(scope: &Scope, name: &str, class: &str) -> Result<Option<Securable>> {
    let parts = parse_name(name)?;
    Ok(match (class.to_ascii_lowercase().as_str(), &parts[..]) {
        ("database", [name]) => (*name == scope.session.database).then_some(Securable::Database),
        ("schema", [name]) => scope.catalog.schema_named(name).map(|it| Securable::Object(it.id)),
        ("user" | "role", [name]) => {
            scope.access.rights.directory.find(name).map(Securable::Principal)
        }
        ("object", _) => object_named(scope, &parts).map(Securable::Object),
        _ => None,
    })
}

/// The relation, routine or policy that a name stands for.
pub fn object_named(scope: &Scope, parts: &[String]) -> Option<Oid> {
    let ((name, path), search_path) = (parts.split_last()?, scope.viewpoint.search_path());
    let schemas = path.last().map_or(&search_path[..], std::slice::from_ref);
    let mut schemas = schemas.iter().filter_map(|it| scope.catalog.schema_named(it));
    schemas.find_map(|schema| super::statements::object_in(&scope.catalog, schema.id, name))
}
