//! The system views of the materialized views that have a distribution.

use std::sync::Arc;

use threescore_storage::{Distribution, Oid, View};
use threescore_types::quote_identifier;

use crate::system::{Scope, Views, view};

pub fn register_views(views: &mut Views) {
    views.add(view! { sys.pdw_materialized_view_distribution_properties = 14620, |scope|
        for (view, _, distribution) in distributed(scope) => {
        object_id: int4 = view.id,
        distribution_policy: int4 = if key(distribution).is_empty() { 4 } else { 2 },
        distribution_policy_desc: sysname =
            if key(distribution).is_empty() { "ROUND_ROBIN" } else { "HASH" },
    }});
    views.add(view! { sys.pdw_materialized_view_column_distribution_properties = 14621, |scope|
        for (view, column, distribution) in distributed(scope).flat_map(|(view, _, distribution)| {
            view.columns.iter().map(move |column| (view, column, distribution))
        }) => {
        object_id: int4 = view.id,
        column_id: int4 = column.id,
        distribution_ordinal: int4 =
            key(distribution).iter().position(|id| *id == column.id).map_or(0, |place| place + 1),
    }});
    views.add(view! { sys.pdw_materialized_view_mappings = 14622, |scope|
        for (view, table, _) in distributed(scope) => {
        object_id: int4 = view.id,
        physical_name: sysname = format!("Table_{table}"),
    }});
}

/// As `pg_class.reloptions`, from which `pg_dump` writes the view's WITH.
pub fn view_options(view: &View) -> Vec<String> {
    let distribution = view.materialized.iter().flat_map(|it| &it.distribution);
    let option = |distribution| {
        let columns = key(distribution).iter().map(|number| &view.columns[*number as usize - 1]);
        match columns.map(|column| quote_identifier(&column.name)).collect::<Vec<_>>() {
            names if names.is_empty() => "distribution=round_robin".to_owned(),
            names => format!("distribution=hash({})", names.join(", ")),
        }
    };
    distribution.map(option).collect()
}

/// Each with the OID of its table.
fn distributed<'a>(
    scope: &'a Scope,
) -> impl Iterator<Item = (&'a Arc<View>, Oid, &'a Distribution)> {
    scope.views().filter_map(|view| {
        let materialized = view.materialized.as_ref()?;
        Some((view, materialized.table, materialized.distribution.as_ref()?))
    })
}

fn key(distribution: &Distribution) -> &[i16] {
    match distribution {
        Distribution::Hash(columns) => columns,
        _ => &[],
    }
}
