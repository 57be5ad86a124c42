//! `sys.stats`, `sys.stats_columns` and `STATS_DATE`.

use std::sync::Arc;

use threescore_functions::Registry;
use threescore_storage::{ColumnNumber, Oid, Statistics, StatisticsOrigin, Table};

use crate::system::{Scope, Views, view};

/// An index, or an object that belongs to none.
struct Entry {
    table: Oid,
    number: i32,
    name: String,
    origin: StatisticsOrigin,
    columns: Vec<ColumnNumber>,
    object: Option<Arc<Statistics>>,
}

pub fn register_views(views: &mut Views) {
    views.add(view! { sys.stats = 14610, |scope| for entry in all_entries(scope) => {
        object_id: int4 = entry.table,
        name: sysname = entry.name,
        stats_id: int4 = entry.number,
        auto_created: int4 = entry.origin == StatisticsOrigin::Automatic,
        user_created: int4 = entry.origin == StatisticsOrigin::User,
        has_filter: int4 = entry.filter().is_some(),
        filter_definition: text = entry.filter(),
    }});
    views.add(view! { sys.stats_columns = 14611, |scope| for (table, number, place, column) in
        all_entries(scope).flat_map(|Entry { table, number, columns, .. }| {
            (1_i32..).zip(columns).map(move |(place, column)| (table, number, place, column))
        }) => {
        object_id: int4 = table,
        stats_id: int4 = number,
        stats_column_id: int4 = place,
        column_id: int4 = column,
    }});
}

pub fn register_functions(registry: &mut Registry) {
    registry
        .scalar("stats_date(int8, int8) -> timestamp", |call| {
            let scope = Scope::of(call.context)?;
            call.map2(|table: i64, number: i64| {
                let id = Oid::try_from(table).ok().filter(|id| scope.can_see(*id));
                let entries = id.map_or_else(Vec::new, |id| entries_of(&scope, id));
                let entry = entries.into_iter().find(|entry| i64::from(entry.number) == number);
                let built =
                    entry.and_then(|it| it.object).filter(|it| it.findings.rows_sampled > 0);
                built.map(|object| scope.local_time(object.findings.updated)).transpose()
            })
        })
        .stable();
}

impl Entry {
    fn filter(&self) -> Option<&str> {
        self.object.as_ref()?.filter.as_deref()
    }
}

fn all_entries<'a>(scope: &'a Scope) -> impl Iterator<Item = Entry> + 'a {
    let relations = scope.tables().map(|table| table.id).chain(scope.views().map(|view| view.id));
    relations.flat_map(|id| entries_of(scope, id))
}

fn entries_of(scope: &Scope, relation: Oid) -> Vec<Entry> {
    let table = scope.catalog.table(relation).or_else(|| scope.catalog.snapshot_rows(relation));
    table.map_or_else(Vec::new, |table| entries(scope, relation, table))
}

fn entries(scope: &Scope, relation: Oid, table: &Table) -> Vec<Entry> {
    let objects = scope.viewpoint.transaction.statistics(table);
    let mut entries = Vec::new();
    for index in table.numbered_indexes() {
        let (number, columns) = (index.number, index.described_columns());
        let Some(name) = index.name else { continue };
        let object = objects.iter().find(|object| object.name == name).cloned();
        let origin = StatisticsOrigin::Index;
        entries.push(Entry { table: relation, number, name, origin, columns, object });
    }
    let first = entries.iter().map(|entry| entry.number + 1).fold(2, i32::max);
    let own = objects.iter().filter(|object| object.origin != StatisticsOrigin::Index);
    entries.extend(own.zip(first..).map(|(object, number)| Entry {
        table: relation,
        number,
        name: object.name.clone(),
        origin: object.origin,
        columns: object.columns.iter().map(|(column, _)| *column).collect(),
        object: Some(Arc::clone(object)),
    }));
    entries
}
