//! Types, and the collations, casts and operator classes that go with them.

use threescore_functions::{Coercion, can_cast};
use threescore_storage::{FIRST_LOGIN, Oid};
use threescore_types::{Collation, CollationOrigin, SqlType};

use crate::system::model::namespace::PG_CATALOG;
use crate::system::model::types::{ANY_ARRAY, COLLATIONS, DEFAULT_COLLATION, operator_class};
use crate::system::model::{BTREE, Routine, TypeEntry};
use crate::system::{Scope, SystemView, Views, view};

const FIRST_CAST: Oid = 10_000;

pub fn register(views: &mut Views) {
    views.add_cached(pg_type());
    views.add(view! { pg_catalog.pg_collation = 3456, |_| for (id, name) in COLLATIONS => {
        oid: oid = id,
        collname: name = name,
        collnamespace: oid = PG_CATALOG,
        collowner: oid = FIRST_LOGIN,
        collprovider: char = if id == DEFAULT_COLLATION { 'd' } else { 'c' },
        collisdeterministic: bool =
            Collation::named(name, CollationOrigin::Column).is_none_or(Collation::is_exact),
        collencoding: int4 = -1,
        collcollate: text = (id != DEFAULT_COLLATION).then_some(name),
        collctype: text = (id != DEFAULT_COLLATION).then_some(name),
        colliculocale: text,
        collversion: text,
    }});
    views.add_cached(view! { pg_catalog.pg_cast = 2605, |_|
        for (id, (source, target, context)) in (FIRST_CAST..).zip(casts()) => {
            oid: oid = id,
            castsource: oid = source,
            casttarget: oid = target,
            castfunc: oid = 0,
            castcontext: char = context,
            castmethod: char = 'f',
        }
    });
    views.add(view! { pg_catalog.pg_opclass = 2616, |_| for (ty, name) in operator_classes() => {
        oid: oid = operator_class(ty),
        opcmethod: oid = BTREE,
        opcname: name = name,
        opcnamespace: oid = PG_CATALOG,
        opcowner: oid = FIRST_LOGIN,
        opcfamily: oid = operator_class(ty),
        opcintype: oid = ty,
        opcdefault: bool = true,
        opckeytype: oid = 0,
    }});
    views.add(view! { pg_catalog.pg_opfamily = 2753, |_| for (ty, name) in operator_classes() => {
        oid: oid = operator_class(ty),
        opfmethod: oid = BTREE,
        opfname: name = name,
        opfnamespace: oid = PG_CATALOG,
        opfowner: oid = FIRST_LOGIN,
    }});
}

fn pg_type() -> SystemView {
    view! { pg_catalog.pg_type = 1247, |scope| for ty in types(scope) => {
        oid: oid = ty.id,
        typname: name = ty.name,
        typnamespace: oid = ty.schema,
        typowner: oid = ty.owner,
        typlen: int2 = ty.length,
        typbyval: bool = ty.by_value(),
        typtype: char = ty.kind,
        typcategory: char = ty.category,
        typispreferred: bool = ty.preferred,
        typisdefined: bool = true,
        typdelim: char = ',',
        typrelid: oid = if ty.kind == 'c' { ty.id } else { 0 },
        typsubscript: regproc = 0,
        typelem: oid = ty.element,
        typarray: oid = ty.array,
        typinput: regproc = conversion(&ty, "in"),
        typoutput: regproc = conversion(&ty, "out"),
        typreceive: regproc = conversion(&ty, "recv"),
        typsend: regproc = conversion(&ty, "send"),
        typmodin: regproc = 0,
        typmodout: regproc = 0,
        typanalyze: regproc = 0,
        typalign: char = ty.alignment,
        typstorage: char = ty.storage,
        typnotnull: bool = false,
        typbasetype: oid = 0,
        typtypmod: int4 = -1,
        typndims: int4 = 0,
        typcollation: oid = ty.collation,
        typdefaultbin: text,
        typdefault: text,
        typacl: _text,
    }}
}

fn types(scope: &Scope) -> Vec<TypeEntry> {
    let rows = scope.stored_classes().filter_map(TypeEntry::row_of);
    TypeEntry::built_in().cloned().chain(rows).collect()
}

fn conversion(ty: &TypeEntry, suffix: &str) -> Oid {
    let name = ty.routine_prefix.as_ref().map(|prefix| format!("{prefix}{suffix}"));
    name.and_then(|name| Routine::named(&name).first()).map_or(0, |routine| routine.id)
}

fn scalars() -> impl Iterator<Item = &'static TypeEntry> {
    TypeEntry::built_in().filter(|entry| entry.is_scalar())
}

fn operator_classes() -> impl Iterator<Item = (Oid, String)> {
    let scalars = scalars().map(|entry| (entry.id, format!("{}_ops", entry.name)));
    scalars.chain([(ANY_ARRAY, "array_ops".to_owned())])
}

/// Source, target, and the letter of the least context that allows the cast.
fn casts() -> Vec<(Oid, Oid, char)> {
    const CONTEXTS: [(Coercion, char); 3] =
        [(Coercion::Implicit, 'i'), (Coercion::Assignment, 'a'), (Coercion::Explicit, 'e')];
    let types: Vec<_> = scalars().filter_map(|entry| SqlType::from_oid(entry.id)).collect();
    let pairs = types.iter().flat_map(|from| types.iter().map(move |to| (from, to)));
    let casts = pairs.filter(|(from, to)| from != to).filter_map(|(from, to)| {
        let (_, letter) = CONTEXTS.into_iter().find(|(context, _)| can_cast(from, to, *context))?;
        Some((from.oid(), to.oid(), letter))
    });
    casts.collect()
}
