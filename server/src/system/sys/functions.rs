//! OBJECT_ID and its kin. Each gives NULL when nothing matches.

use threescore_binder::NamedRelation;
use threescore_functions::Registry;
use threescore_storage::Oid;
use threescore_syntax::parse_name;

use super::objects::{SysObject, objects, schema_name};
use super::types::SysType;
use crate::system::Scope;
use crate::system::functions::{Arguments, declare};

pub fn register(registry: &mut Registry) {
    declare(registry, "object_id(text, text?) -> int4", |scope, arguments| {
        let (parts, kind) = (parse_name(arguments.text(0)), arguments.text(1).trim());
        let found = parts.ok().and_then(|parts| find_object(scope, &parts));
        Ok(found.filter(|it| kind.is_empty() || it.1.eq_ignore_ascii_case(kind)).map(|it| it.0))
    });
    declare(registry, "object_name(int8) -> sysname", |scope, arguments| {
        Ok(object(scope, arguments).map(|object| object.name.to_owned()))
    });
    declare(registry, "object_schema_name(int8) -> sysname", |scope, arguments| {
        Ok(object(scope, arguments).and_then(|it| schema_name(scope, it.schema)).map(str::to_owned))
    });
    declare(registry, "col_name(int8, int8) -> sysname", |scope, arguments| {
        let relation = object(scope, arguments).and_then(|it| scope.catalog.relation(it.id));
        let columns = relation.as_ref().map_or(&[][..], |relation| relation.columns());
        let column = columns.iter().find(|column| Some(column.id.into()) == arguments.integer(1));
        Ok(column.map(|column| column.name.clone()))
    });
    declare(registry, "type_name(int8) -> sysname", |_, arguments| {
        Ok(SysType::all().find(|ty| Some(ty.id.into()) == arguments.integer(0)).map(|ty| ty.name))
    });
    declare(registry, "schema_id(text?) -> int4", |scope, arguments| {
        Ok(match arguments.is_empty() {
            true => default_schema(scope),
            false => by_name(arguments.text(0), |name| schema_id(scope, name)),
        })
    });
    declare(registry, "schema_name(int8?) -> sysname", |scope, arguments| {
        let id = if arguments.is_empty() { default_schema(scope) } else { Some(arguments.oid(0)) };
        Ok(id.and_then(|id| schema_name(scope, id)).map(str::to_owned))
    });
    declare(registry, "db_id(text?) -> int4", |scope, arguments| {
        Ok(match arguments.is_empty() {
            true => Some(scope.session.database_id),
            false => by_name(arguments.text(0), |name| Some(scope.warehouse().database(name)?.id)),
        })
    });
    declare(registry, "db_name(int8?) -> sysname", |scope, arguments| {
        let id = if arguments.is_empty() { scope.session.database_id } else { arguments.oid(0) };
        Ok(scope.databases().into_iter().find(|it| it.id == id).map(|it| it.name))
    });
}

/// Reads a name of one part as SQL would, or failing that takes it as it is.
fn by_name(text: &str, find: impl Fn(&str) -> Option<Oid>) -> Option<Oid> {
    let parsed = parse_name(text).ok().filter(|parts| parts.len() == 1);
    parsed.and_then(|parts| find(&parts[0])).or_else(|| find(text))
}

fn schema_id(scope: &Scope, name: &str) -> Option<Oid> {
    scope.namespace_id(name).ok()
}

fn default_schema(scope: &Scope) -> Option<Oid> {
    scope.viewpoint.search_path().iter().find_map(|name| schema_id(scope, name))
}

/// The object whose id is the first argument.
fn object<'a>(scope: &'a Scope, arguments: Arguments) -> Option<SysObject<'a>> {
    let id = Oid::try_from(arguments.integer(0)?).ok()?;
    match scope.catalog.object(id) {
        Some(object) => SysObject::all_of(object).into_iter().next().filter(|_| scope.can_see(id)),
        None => objects(scope).find(|object| object.id == id),
    }
}

/// The id and the type's code.
fn find_object(scope: &Scope, parts: &[String]) -> Option<(Oid, &'static str)> {
    let (holder, name) = match scope.find_relation(parts).ok()? {
        None => (
            scope
                .find_routine(parts)
                .map(|it| it.id)
                .or_else(|| crate::security::object_named(scope, parts))?,
            None,
        ),
        Some(NamedRelation::System(view)) => return Some((view.oid, "V")),
        // A key constraint has the name of its index.
        Some(NamedRelation::Index { table, name, .. }) => (table.id, Some(name)),
        Some(other) => (other.id(), None),
    };
    let holder = scope.catalog.object(holder).filter(|it| scope.access.can_see(it))?;
    let mut candidates = SysObject::all_of(holder).into_iter();
    let found = candidates.find(|it| name.as_ref().is_none_or(|name| it.name == name))?;
    Some((found.id, found.kind.0))
}
