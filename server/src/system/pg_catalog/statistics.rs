//! What the planner knows of each column.

use std::sync::Arc;

use threescore_storage::{Column, ColumnStatistics, Table};

use crate::system::{Scope, Views, view};

pub fn register(views: &mut Views) {
    views.add(view! { pg_catalog.pg_stats = 12053, |scope|
        for (table, column, known, rows) in estimates(scope) => {
            schemaname: name = scope.namespace_name(table.schema),
            tablename: name = table.name,
            attname: name = column.name,
            inherited: bool = false,
            null_frac: float4 = known.nulls as f64 / rows as f64,
            avg_width: int4 = Some(column.ty.size()).filter(|bytes| *bytes > 0),
            n_distinct: float4 = known.distinct,
            most_common_vals: _text, most_common_freqs: _float4, histogram_bounds: _text,
            correlation: float4, most_common_elems: _text, most_common_elem_freqs: _float4,
            elem_count_histogram: _float4,
        }
    });
}

/// For the tables that have rows, and of which nothing is kept from the caller.
fn estimates<'a>(
    scope: &'a Scope,
) -> impl Iterator<Item = (&'a Arc<Table>, &'a Column, ColumnStatistics, u64)> {
    let open = scope.tables().filter(|table| scope.access.rights.sees_all_of(table.id));
    open.filter(|table| scope.reader.rows(table) > 0).flat_map(|table| {
        let statistics = scope.reader.statistics(table);
        let columns = table.columns.iter().zip(statistics.columns.clone());
        columns.map(move |(column, known)| (table, column, known, statistics.rows))
    })
}
