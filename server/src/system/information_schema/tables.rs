//! Schemas, tables, views and sequences.

use std::collections::BTreeSet;

use threescore_storage::{Column, View};
use threescore_types::Result;

use super::{numeric_shape, tables_and_views, yes_or_no};
use crate::system::model::Class;
use crate::system::sql_text::view_definition;
use crate::system::{Scope, SystemView, Views, view};

pub fn register(views: &mut Views) {
    views.add(view! { information_schema.schemata = 13382, |scope|
        for schema in scope.namespaces().filter(|it| !scope.is_others_temporary(it.id)) => {
            catalog_name: name = scope.session.database,
            schema_name: name = schema.name,
            schema_owner: name = scope.role_name(schema.owner),
            default_character_set_catalog: name, default_character_set_schema: name,
            default_character_set_name: name, sql_path: varchar,
        }
    });
    views.add_cached(view! { information_schema.tables = 13425, |scope|
        for class in tables_and_views(scope) => {
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(class.schema),
            table_name: name = class.name,
            table_type: varchar = match class.letter() {
                _ if scope.is_temporary(class.schema) => "LOCAL TEMPORARY",
                'r' => "BASE TABLE",
                _ => "VIEW",
            },
            self_referencing_column_name: name, reference_generation: varchar,
            user_defined_type_catalog: name, user_defined_type_schema: name,
            user_defined_type_name: name,
            is_insertable_into: varchar(3) = yes_or_no(class.table().is_some()),
            is_typed: varchar(3) = "NO",
            commit_action: varchar,
        }
    });
    views.add_cached(sequences());
    register_views(views);
    register_character_sets(views);
}

fn sequences() -> SystemView {
    view! { information_schema.sequences = 13386, |scope| for sequence in scope.sequences().filter(|it| {
        let owner = it.owned_by.and_then(|(table, column)| scope.catalog.table(table)?.column(column));
        !scope.is_others_temporary(it.schema) && owner.is_none_or(|owner| owner.identity.is_none())
    }) => {
        sequence_catalog: name = scope.session.database,
        sequence_schema: name = scope.namespace_name(sequence.schema),
        sequence_name: name = sequence.name,
        data_type: varchar = sequence.ty.to_string(),
        numeric_precision: int4 = numeric_shape(&sequence.ty).precision,
        numeric_precision_radix: int4 = 2,
        numeric_scale: int4 = 0,
        start_value: varchar = sequence.start.to_string(),
        minimum_value: varchar = sequence.min.to_string(),
        maximum_value: varchar = sequence.max.to_string(),
        increment: varchar = sequence.increment.to_string(),
        cycle_option: varchar(3) = yes_or_no(sequence.cycle),
    }}
}

fn register_views(views: &mut Views) {
    views.add_cached(view! { information_schema.views = 13483, |scope|
        for class in tables_and_views(scope).filter(|class| class.letter() == 'v') => {
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(class.schema),
            table_name: name = class.name,
            view_definition: varchar = view_definition(scope, class)?,
            check_option: varchar = "NONE",
            is_updatable: varchar(3) = "NO",
            is_insertable_into: varchar(3) = "NO",
            is_trigger_updatable: varchar(3) = "NO",
            is_trigger_deletable: varchar(3) = "NO",
            is_trigger_insertable_into: varchar(3) = "NO",
        }
    });
    views.add(view! { information_schema.view_table_usage = 13478, |scope|
        for (view, class) in tables_read(scope) => {
            view_catalog: name = scope.session.database,
            view_schema: name = scope.namespace_name(view.schema),
            view_name: name = view.name,
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(class.schema),
            table_name: name = class.name,
        }
    });
    views.add(view! { information_schema.view_column_usage = 13468, |scope|
        for (view, class, column) in columns_read(scope)? => {
            view_catalog: name = scope.session.database,
            view_schema: name = scope.namespace_name(view.schema),
            view_name: name = view.name,
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(class.schema),
            table_name: name = class.name,
            column_name: name = column.name,
        }
    });
}

fn tables_read<'a>(scope: &'a Scope) -> impl Iterator<Item = (&'a View, Class<'a>)> {
    scope.views().filter(|view| view.materialized.is_none()).flat_map(move |view| {
        let read: BTreeSet<_> = view.bindings.iter().map(|binding| binding.relation).collect();
        read.into_iter().filter_map(move |id| Some((&**view, scope.class(id)?)))
    })
}

fn columns_read<'a>(scope: &'a Scope) -> Result<Vec<(&'a View, Class<'a>, Column)>> {
    let mut found = Vec::new();
    for (view, class) in tables_read(scope) {
        let is_read = |column: &&Column| {
            view.bindings.iter().any(|it| it.relation == class.id && it.used.contains(&column.id))
        };
        let columns = class.columns(scope)?;
        found.extend(columns.iter().filter(is_read).map(|column| (view, class, column.clone())));
    }
    Ok(found)
}

fn register_character_sets(views: &mut Views) {
    views.add(view! { information_schema.information_schema_catalog_name = 13227, |scope|
        for database in [&scope.session.database] => { catalog_name: name = database }
    });
    views.add(
        view! { information_schema.character_sets = 13250, |scope| for encoding in ["UTF8"] => {
            character_set_catalog: name,
            character_set_schema: name,
            character_set_name: name = encoding,
            character_repertoire: name = "UCS",
            form_of_use: name = encoding,
            default_collate_catalog: name = scope.session.database,
            default_collate_schema: name = "pg_catalog",
            default_collate_name: name = "C",
        }},
    );
    views.add(SystemView::sql(
        "information_schema.collations",
        13265,
        "SELECT current_database() AS collation_catalog, 'pg_catalog'::name AS collation_schema,
            collname AS collation_name, 'NO PAD'::varchar AS pad_attribute
        FROM pg_catalog.pg_collation",
    ));
    views.add(SystemView::sql(
        "information_schema.collation_character_set_applicability",
        13270,
        "SELECT collation_catalog, collation_schema, collation_name,
            character_set_catalog, character_set_schema, character_set_name
        FROM information_schema.collations, information_schema.character_sets",
    ));
}
