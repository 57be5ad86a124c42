//! Columns and their types.

use threescore_storage::{Column, Object, Oid, Sequence};

use super::types::{SysType, collation_name};
use crate::system::model::namespace::PG_CATALOG;
use crate::system::pg_catalog::default_id;
use crate::system::{Scope, SystemView, Views, view};

/// The columns of tables and views, each with its relation.
fn columns<'a>(scope: &'a Scope) -> impl Iterator<Item = (Oid, &'a Column)> {
    let tables = scope.tables().map(|it| (it.id, it.schema, &it.columns));
    let relations = tables.chain(scope.views().map(|it| (it.id, it.schema, &it.columns)));
    (relations.filter(|(_, schema, _)| !scope.is_others_temporary(*schema)))
        .flat_map(|(id, _, columns)| columns.iter().map(move |column| (id, column)))
}

fn identities<'a>(scope: &'a Scope) -> impl Iterator<Item = (Oid, &'a Column, &'a Sequence)> {
    columns(scope).filter(|(_, column)| column.identity.is_some()).filter_map(|(table, column)| {
        scope.catalog.dependents(table).find_map(|object| match object {
            Object::Sequence(it) if it.owned_by == Some((table, column.id)) => {
                Some((table, column, &**it))
            }
            _ => None,
        })
    })
}

pub(super) fn register(views: &mut Views) {
    views.add(view! { sys.columns = 14010, |scope|
        for (relation, column, ty) in columns(scope).map(|(id, it)| (id, it, SysType::of(it))) => {
            object_id: int4 = relation,
            name: sysname = column.name,
            column_id: int4 = column.id,
            system_type_id: int4 = ty.system_id(),
            user_type_id: int4 = ty.id,
            max_length: int4 = ty.max_length,
            precision: int4 = ty.precision,
            scale: int4 = ty.scale,
            collation_name: sysname = (column.ty.is_string())
                .then(|| collation_name(column.collation.as_deref(), column.ty.collation())),
            is_nullable: int4 = !column.not_null,
            is_identity: int4 = column.identity.is_some(),
            is_computed: int4 = column.generated.is_some(),
            is_masked: int4 = column.mask.is_some(),
            default_object_id: int8 = column.default.as_ref().map_or(0, |_| default_id(relation, column.id)),
        }
    });
    views.add(view! { sys.default_constraints = 14014, |scope|
        for (table, column, name) in super::tables(scope).flat_map(|table| {
            let columns = table.columns.iter();
            columns.filter_map(move |it| Some((table, it, it.default_constraint(&table.name)?)))
        }) => {
            name: sysname = name,
            object_id: int8 = default_id(table.id, column.id),
            schema_id: int4 = table.schema,
            parent_object_id: int4 = table.id,
            parent_column_id: int4 = column.id,
            definition: text = column.default.as_deref().unwrap_or("NULL"),
        }
    });
    views.add(view! { sys.types = 14011, |_| for ty in SysType::all() => {
        name: sysname = ty.name,
        system_type_id: int4 = ty.system_id(),
        user_type_id: int4 = ty.id,
        schema_id: int4 = PG_CATALOG,
        max_length: int4 = ty.max_length,
        precision: int4 = ty.precision,
        scale: int4 = ty.scale,
        is_nullable: int4 = true,
        is_user_defined: int4 = false,
    }});
    views.add(view! { sys.identity_values = 14012, |scope|
        for (table, column, sequence) in identities(scope) => {
            object_id: int4 = table,
            column_id: int4 = column.id,
            seed_value: int8 = sequence.start,
            increment_value: int8 = sequence.increment,
            last_value: int8 = Some(scope.viewpoint.transaction.database().sequence_position(sequence)?)
                .and_then(|(value, is_called)| is_called.then_some(value)),
        }
    });
    views.add(SystemView::sql(
        "sys.identity_columns",
        14013,
        "SELECT c.*, v.seed_value, v.increment_value, v.last_value
         FROM sys.columns c JOIN sys.identity_values v USING (object_id, column_id)",
    ));
}
