//! Roles and privileges.

use threescore_storage::Oid;
use threescore_types::Result;

use super::columns::all_columns;
use super::{tables_and_views, yes_or_no};
use crate::system::access::{Grant, Target};
use crate::system::model::{Class, ClassKind, acl};
use crate::system::{Scope, SystemView, Views, view};

pub fn register(views: &mut Views) {
    views.add(table_privileges());
    views.add(column_privileges());
    views.add(usage_privileges());
    for (name, oid, query) in [
        (
            "information_schema.role_table_grants",
            13421,
            "SELECT * FROM information_schema.table_privileges WHERE grantee <> 'PUBLIC'
                OR grantor IN (SELECT * FROM information_schema.enabled_roles)",
        ),
        (
            "information_schema.role_column_grants",
            13344,
            "SELECT * FROM information_schema.column_privileges WHERE grantee <> 'PUBLIC'
                OR grantor IN (SELECT * FROM information_schema.enabled_roles)",
        ),
        (
            "information_schema.role_usage_grants",
            13459,
            "SELECT * FROM information_schema.usage_privileges WHERE grantee <> 'PUBLIC'
                OR grantor IN (SELECT * FROM information_schema.enabled_roles)",
        ),
    ] {
        views.add(SystemView::sql(name, oid, query));
    }
    views.add(view! { information_schema.enabled_roles = 13325, |scope|
        for role in enabled_roles(scope) => { role_name: name = scope.role_name(role) }
    });
    views.add(view! { information_schema.applicable_roles = 13236, |scope|
        for (member, role) in applicable_roles(scope) => {
            grantee: name = scope.role_name(member),
            role_name: name = scope.role_name(role),
            is_grantable: varchar(3) = "NO",
        }
    });
}

fn enabled_roles(scope: &Scope) -> Vec<Oid> {
    match scope.access.current_role() {
        role if scope.is_superuser(role) => scope.roles().iter().map(|role| role.id).collect(),
        role => scope.roles_of(role),
    }
}

fn applicable_roles(scope: &Scope) -> Vec<(Oid, Oid)> {
    let enabled = enabled_roles(scope);
    scope.memberships().filter(|(member, _)| enabled.contains(member)).collect()
}

/// The grants on a relation, its owner's among them.
fn grants_on(scope: &Scope, class: Class, letters: &str) -> Vec<Grant> {
    if let ClassKind::System(_) = class.kind {
        return acl::granted("r", None, class.owner).collect();
    }
    let owned = acl::granted(letters, Some(class.owner), class.owner);
    (owned.map(|grant| Grant { grantable: true, ..grant }))
        .chain(scope.grants(Target::Object(class.id), letters))
        .collect()
}

/// Keeps the grants that an enabled role has made or been given.
fn concerning_caller<T>(
    scope: &Scope,
    grants: impl Iterator<Item = (T, Grant)>,
) -> Vec<(T, Grant)> {
    let enabled = enabled_roles(scope);
    let concerns = |grant: &Grant| {
        enabled.contains(&grant.grantor) || grant.grantee.is_none_or(|it| enabled.contains(&it))
    };
    grants.filter(|(_, grant)| concerns(grant)).collect()
}

fn on_classes<'a>(
    scope: &Scope,
    classes: impl Iterator<Item = Class<'a>>,
    letters: &str,
) -> Vec<(Class<'a>, Grant)> {
    let of_class = |class| grants_on(scope, class, letters).into_iter().map(move |it| (class, it));
    concerning_caller(scope, classes.flat_map(of_class))
}

fn on_columns<'a>(scope: &'a Scope) -> Result<Vec<((Class<'a>, String), Grant)>> {
    let grants = all_columns(scope)?.into_iter().flat_map(|(class, column)| {
        let own = scope.grants(Target::Column(class.id, column.id), acl::COLUMN);
        let grants = grants_on(scope, class, acl::COLUMN).into_iter().chain(own);
        grants.map(move |grant| ((class, column.name.clone()), grant))
    });
    Ok(concerning_caller(scope, grants))
}

fn grantee(scope: &Scope, grant: &Grant) -> String {
    grant.grantee.map_or_else(|| "PUBLIC".to_owned(), |role| scope.role_name(role))
}

fn table_privileges() -> SystemView {
    view! { information_schema.table_privileges = 13416, |scope|
        for (class, grant) in on_classes(scope, tables_and_views(scope), acl::TABLE) => {
            grantor: name = scope.role_name(grant.grantor),
            grantee: name = grantee(scope, &grant),
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(class.schema),
            table_name: name = class.name,
            privilege_type: varchar = grant.privilege,
            is_grantable: varchar(3) = yes_or_no(grant.grantable),
            with_hierarchy: varchar(3) = yes_or_no(grant.privilege == "SELECT"),
        }
    }
}

fn column_privileges() -> SystemView {
    view! { information_schema.column_privileges = 13285, |scope|
        for ((class, column), grant) in on_columns(scope)? => {
            grantor: name = scope.role_name(grant.grantor),
            grantee: name = grantee(scope, &grant),
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(class.schema),
            table_name: name = class.name,
            column_name: name = column,
            privilege_type: varchar = grant.privilege,
            is_grantable: varchar(3) = yes_or_no(grant.grantable),
        }
    }
}

fn usage_privileges() -> SystemView {
    view! { information_schema.usage_privileges = 13454, |scope|
        for (class, grant) in
            on_classes(scope, scope.stored_classes().filter(|it| it.letter() == 'S'), acl::USABLE)
        => {
            grantor: name = scope.role_name(grant.grantor),
            grantee: name = grantee(scope, &grant),
            object_catalog: name = scope.session.database,
            object_schema: name = scope.namespace_name(class.schema),
            object_name: name = class.name,
            object_type: varchar = "SEQUENCE",
            privilege_type: varchar = grant.privilege,
            is_grantable: varchar(3) = yes_or_no(grant.grantable),
        }
    }
}
