//! Columns, and the elements of those that are arrays.

use threescore_storage::{Column, Identity, Sequence};
use threescore_types::Result;

use super::data_type::data_type;
use super::{
    character_length, datetime_precision, numeric_shape, octet_length, tables_and_views, yes_or_no,
};
use crate::system::model::Class;
use crate::system::model::types::own_collation;
use crate::system::sql_text::default_expression;
use crate::system::{Scope, SystemView, Views, view};

pub fn register(views: &mut Views) {
    views.add_cached(columns());
    views.add_cached(element_types());
    views.add(SystemView::sql(
        "information_schema.column_udt_usage",
        13290,
        "SELECT udt_catalog, udt_schema, udt_name, table_catalog, table_schema, table_name, column_name
        FROM information_schema.columns",
    ));
}

pub fn all_columns<'a>(scope: &'a Scope) -> Result<Vec<(Class<'a>, Column)>> {
    let mut all = Vec::new();
    for class in tables_and_views(scope) {
        all.extend(class.columns(scope)?.iter().map(|column| (class, column.clone())));
    }
    Ok(all)
}

fn identity<'a>(scope: &'a Scope, class: Class, column: &Column) -> Option<&'a Sequence> {
    column.identity.as_ref().and_then(|_| scope.owned_sequence(class.id, column.id))
}

fn expression(scope: &Scope, class: Class, column: &Column, generated: bool) -> Option<String> {
    let table = class.table().filter(|_| column.generated.is_some() == generated)?;
    default_expression(scope, table, column)
}

fn columns() -> SystemView {
    view! { information_schema.columns = 13295, |scope| for (class, column) in all_columns(scope)? => {
        table_catalog: name = scope.session.database,
        table_schema: name = scope.namespace_name(class.schema),
        table_name: name = class.name,
        column_name: name = column.name,
        ordinal_position: int4 = column.id,
        column_default: varchar = expression(scope, class, &column, false),
        is_nullable: varchar(3) = yes_or_no(!column.not_null),
        data_type: varchar = data_type(scope, column.ty.oid()),
        character_maximum_length: int4 = character_length(&column.ty),
        character_octet_length: int4 = octet_length(&column.ty),
        numeric_precision: int4 = numeric_shape(&column.ty).precision,
        numeric_precision_radix: int4 = numeric_shape(&column.ty).radix,
        numeric_scale: int4 = numeric_shape(&column.ty).scale,
        datetime_precision: int4 = datetime_precision(&column.ty),
        interval_type: varchar, interval_precision: int4,
        character_set_catalog: name, character_set_schema: name, character_set_name: name,
        collation_catalog: name = own_collation(&column.ty).map(|_| &scope.session.database),
        collation_schema: name = own_collation(&column.ty).map(|_| "pg_catalog"),
        collation_name: name = own_collation(&column.ty).map(|(_, name)| name),
        domain_catalog: name, domain_schema: name, domain_name: name,
        udt_catalog: name = scope.session.database,
        udt_schema: name = "pg_catalog",
        udt_name: name = column.ty.catalog_name(),
        scope_catalog: name, scope_schema: name, scope_name: name, maximum_cardinality: int4,
        dtd_identifier: name = column.id.to_string(),
        is_self_referencing: varchar(3) = "NO",
        is_identity: varchar(3) = yes_or_no(column.identity.is_some()),
        identity_generation: varchar = (column.identity.as_ref())
            .map(|kind| if *kind == Identity::ByDefault { "BY DEFAULT" } else { "ALWAYS" }),
        identity_start: varchar = identity(scope, class, &column).map(|it| it.start.to_string()),
        identity_increment: varchar =
            identity(scope, class, &column).map(|it| it.increment.to_string()),
        identity_maximum: varchar = identity(scope, class, &column).map(|it| it.max.to_string()),
        identity_minimum: varchar = identity(scope, class, &column).map(|it| it.min.to_string()),
        identity_cycle: varchar(3) =
            yes_or_no(identity(scope, class, &column).is_some_and(|it| it.cycle)),
        is_generated: varchar = if column.generated.is_some() { "ALWAYS" } else { "NEVER" },
        generation_expression: varchar = expression(scope, class, &column, true),
        is_updatable: varchar(3) = yes_or_no(class.table().is_some()),
    }}
}

fn element_types() -> SystemView {
    view! { information_schema.element_types = 13493, |scope|
        for (class, number, element) in (all_columns(scope)?.into_iter())
            .filter_map(|(class, column)| Some((class, column.id, column.ty.element()?.clone())))
        => {
            object_catalog: name = scope.session.database,
            object_schema: name = scope.namespace_name(class.schema),
            object_name: name = class.name,
            object_type: varchar = "TABLE",
            collection_type_identifier: name = number.to_string(),
            data_type: varchar = data_type(scope, element.oid()),
            character_maximum_length: int4, character_octet_length: int4,
            character_set_catalog: name, character_set_schema: name, character_set_name: name,
            collation_catalog: name, collation_schema: name, collation_name: name,
            numeric_precision: int4, numeric_precision_radix: int4, numeric_scale: int4,
            datetime_precision: int4, interval_type: varchar, interval_precision: int4,
            domain_default: varchar,
            udt_catalog: name = scope.session.database,
            udt_schema: name = "pg_catalog",
            udt_name: name = element.catalog_name(),
            scope_catalog: name, scope_schema: name, scope_name: name, maximum_cardinality: int4,
            dtd_identifier: name = format!("a{number}"),
        }
    }
}
