//! Functions that find an object, or tell a fact about one.

use threescore_functions::Registry;
use threescore_storage::Oid;
use threescore_types::{Reg, Result, SqlState, SqlType, bail};

use super::{Arguments, declare};
use crate::system::model::catalogs::{PG_CLASS, PG_NAMESPACE, PG_TYPE};
use crate::system::model::{BTREE, ClassKind, Routine, TypeEntry};
use crate::system::{NULL, Scope};

const KINDS: [Reg; 7] =
    [Reg::Class, Reg::Type, Reg::Proc, Reg::Procedure, Reg::Operator, Reg::Namespace, Reg::Role];
/// Every one of these that exists is in `pg_catalog`, which is always searched.
const ALWAYS_VISIBLE: [&str; 3] = ["collation", "opclass", "opfamily"];
const ABSENT: [&str; 6] =
    ["conversion", "statistics_obj", "ts_config", "ts_dict", "ts_parser", "ts_template"];
/// `pg_relation_is_updatable`'s bits for UPDATE, INSERT and DELETE.
const ALL_CHANGES: i32 = 4 | 8 | 16;

pub fn register(registry: &mut Registry) {
    for kind in KINDS {
        let ty = SqlType::Reg(kind).catalog_name();
        declare(registry, &format!("to_{ty}(text) -> {ty}"), move |scope, arguments| {
            find(scope, kind, arguments.text(0))
        });
    }
    declare(registry, "pg_get_userbyid(oid) -> name", |scope, it| Ok(scope.role_name(it.oid(0))));
    declare(registry, "pg_my_temp_schema() -> oid", |scope, _| {
        Ok(scope.viewpoint.transaction.temporary_schema().unwrap_or(0))
    });
    declare(registry, "pg_is_other_temp_schema(oid) -> bool", |scope, arguments| {
        Ok(scope.is_others_temporary(arguments.oid(0)))
    });
    declare(registry, "pg_describe_object(oid, oid, int4) -> text", describe);
    register_visibility(registry);
    register_properties(registry);
    register_sequences(registry);
}

/// NULL where a cast would fail for want of the object.
fn find(scope: &Scope, kind: Reg, name: &str) -> Result<Option<Oid>> {
    use SqlState::{
        AmbiguousFunction, InvalidSchemaName, UndefinedFunction, UndefinedObject, UndefinedTable,
    };
    let missing =
        [AmbiguousFunction, InvalidSchemaName, UndefinedFunction, UndefinedObject, UndefinedTable];
    match scope.object_id(kind, name) {
        Ok(id) => Ok(scope.object_name(kind, id).map(|_| id)),
        Err(error) if missing.contains(&error.state) => Ok(None),
        Err(error) => Err(error),
    }
}

fn describe(scope: &Scope, arguments: Arguments) -> Result<Option<String>> {
    let id = arguments.oid(1);
    let (word, kind) = match (arguments.oid(0), scope.class(id).map(|class| class.letter())) {
        (PG_NAMESPACE, _) => ("schema", Reg::Namespace),
        (PG_TYPE, _) => ("type", Reg::Type),
        (PG_CLASS, Some('v')) => ("view", Reg::Class),
        (PG_CLASS, Some('m')) => ("materialized view", Reg::Class),
        (PG_CLASS, Some('S')) => ("sequence", Reg::Class),
        (PG_CLASS, Some('i')) => ("index", Reg::Class),
        (PG_CLASS, _) => ("table", Reg::Class),
        _ => return Ok(None),
    };
    let columns =
        scope.class(id).map(|class| class.columns(scope)).transpose()?.unwrap_or_default();
    let column = columns.iter().find(|it| Some(i64::from(it.id)) == arguments.integer(2));
    let part = column.map_or_else(String::new, |column| format!("column {} of ", column.name));
    Ok(scope.object_name(kind, id).map(|name| format!("{part}{word} {name}")))
}

fn register_visibility(registry: &mut Registry) {
    let signature = |kind: &str| format!("pg_{kind}_is_visible(oid) -> bool");
    let on_path = |scope: &Scope, id| scope.class(id).map(|class| scope.is_on_path(id, class.name));
    declare(registry, &signature("table"), move |scope, it| Ok(on_path(scope, it.oid(0))));
    declare(registry, &signature("type"), move |scope, it| {
        Ok(TypeEntry::find(it.oid(0)).map(|_| true).or_else(|| on_path(scope, it.oid(0))))
    });
    for kind in ["function", "operator"] {
        declare(registry, &signature(kind), |_, it| Ok(Routine::find(it.oid(0)).map(|_| true)));
    }
    for kind in ALWAYS_VISIBLE {
        declare(registry, &signature(kind), |_, _| Ok(true));
    }
    for kind in ABSENT {
        declare(registry, &signature(kind), |_, _| Ok(NULL));
    }
}

fn register_properties(registry: &mut Registry) {
    let table = |scope: &Scope, id| scope.class(id).and_then(|class| class.table()).is_some();
    declare(registry, "pg_relation_filenode(regclass) -> oid", |_, _| Ok(NULL));
    // There are no publications for a table to be in.
    declare(registry, "pg_relation_is_publishable(regclass) -> bool", |scope, arguments| {
        Ok(scope.class(arguments.oid(0)).map(|_| false))
    });
    declare(registry, "pg_relation_is_updatable(regclass, bool) -> int4", move |scope, it| {
        Ok(if table(scope, it.oid(0)) { ALL_CHANGES } else { 0 })
    });
    declare(registry, "pg_column_is_updatable(regclass, int2, bool) -> bool", move |scope, it| {
        Ok(table(scope, it.oid(0)))
    });
    // Scans are not counted.
    declare(registry, "pg_stat_get_numscans(oid) -> int8", |_, _| Ok(NULL));
    declare(registry, "pg_stat_get_live_tuples(oid) -> int8", |scope, arguments| {
        Ok(scope.class(arguments.oid(0)).and_then(|class| scope.row_count(class.table()?)))
    });
    declare(registry, "pg_indexam_has_property(oid, text) -> bool", |_, arguments| {
        Ok(match arguments.text(1).to_lowercase().as_str() {
            _ if arguments.oid(0) != BTREE => None,
            "can_order" | "can_unique" | "can_multi_col" => Some(true),
            "can_exclude" | "can_include" => Some(false),
            _ => None,
        })
    });
    declare(registry, "pg_index_column_has_property(regclass, int4, text) -> bool", |scope, it| {
        Ok(index_column_property(scope, it))
    });
}

fn index_column_property(scope: &Scope, arguments: Arguments) -> Option<bool> {
    let ClassKind::Index(index) = scope.class(arguments.oid(0))?.kind else { return None };
    let columns = index.columns();
    let part = columns.get(usize::try_from(arguments.integer(1)? - 1).ok()?)?;
    match arguments.text(2).to_lowercase().as_str() {
        "asc" => Some(!part.descending),
        "desc" => Some(part.descending),
        "nulls_first" => Some(part.nulls_first),
        "nulls_last" => Some(!part.nulls_first),
        "orderable" => Some(true),
        _ => None,
    }
}

/// The last two are how the binder reads a sequence as a table.
fn register_sequences(registry: &mut Registry) {
    declare(registry, "pg_sequence_last_value(regclass) -> int8", |scope, arguments| {
        position(scope, arguments).map(|(value, called)| called.then_some(value))
    })
    .volatile();
    declare(registry, "pg_sequence_position(regclass) -> int8", |scope, arguments| {
        position(scope, arguments).map(|(value, _)| value)
    })
    .volatile();
    declare(registry, "pg_sequence_is_called(regclass) -> bool", |scope, arguments| {
        position(scope, arguments).map(|(_, called)| called)
    })
    .volatile();
}

fn position(scope: &Scope, arguments: Arguments) -> Result<(i64, bool)> {
    let id = arguments.oid(0);
    let Some(sequence) = scope.catalog.sequence(id) else {
        bail!(WrongObjectType, "the relation with OID {id} is not a sequence");
    };
    if !scope.may_select(id) {
        bail!(InsufficientPrivilege, "permission denied for sequence with OID {id}");
    }
    scope.viewpoint.transaction.database().sequence_position(sequence)
}
