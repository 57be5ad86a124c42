//! Advice on physical design, from the tables as they are and the queries that ran lately.
//!
//! Planning a query leaves a small record in the [`Workload`]. All judging happens when somebody
//! reads `sys.recommendations`.

mod distribution;
mod explain;
mod layout;
mod workload;

use std::collections::BTreeMap;
use std::sync::Arc;

use threescore_storage::{Oid, Table};
use threescore_types::quote_identifier;

pub use self::explain::explain_with_recommendations;
pub use self::workload::Workload;
use self::workload::{Summary, Usage};
use crate::system::{Scope, Views, view};

struct Recommendation {
    kind: &'static str,
    table: Arc<Table>,
    reason: String,
    command: String,
    /// The rows that were moved or read in vain, or that lie badly.
    rows_affected: f64,
}

struct Advisor<'a> {
    scope: &'a Scope<'a>,
    /// The permanent ones that the caller can see.
    tables: BTreeMap<Oid, Arc<Table>>,
    queries: Vec<Arc<Usage>>,
}

pub fn register_views(views: &mut Views) {
    views.add(view! { sys.recommendations = 14630, |scope| for advice in recommendations(scope) => {
        kind: sysname = advice.kind,
        object_id: int4 = advice.table.id,
        schema_name: sysname = scope.catalog.schema(advice.table.schema).map(|it| it.name.as_str()),
        table_name: sysname = advice.table.name,
        rows_affected: int8 = advice.rows_affected as i64,
        reason: text = advice.reason,
        command: text = advice.command,
    }});
}

/// The most telling first. They quote the queries of others, so not everybody gets any.
fn recommendations(scope: &Scope) -> Vec<Recommendation> {
    if !scope.sees_database_state() {
        return Vec::new();
    }
    let (workload, database) = (&scope.session.server.workload, scope.session.database_id);
    let is_permanent =
        |it: &&Arc<Table>| scope.catalog.schema(it.schema).is_some_and(|it| !it.temporary);
    let tables =
        scope.tables().filter(is_permanent).map(|table| (table.id, table.clone())).collect();
    let advisor = Advisor { scope, tables, queries: workload.queries(database) };
    let mut advice = advisor.distributions();
    for table in advisor.tables.values() {
        advice.extend(advisor.partitioning(table).into_iter().chain(advisor.ordering(table)));
    }
    advice.extend(workload.summaries(database).into_iter().filter_map(|it| advisor.summary(it)));
    advice.sort_by(|a, b| b.rows_affected.total_cmp(&a.rows_affected));
    advice
}

impl Advisor<'_> {
    fn qualified(&self, table: &Table) -> String {
        let schema = self.scope.catalog.schema(table.schema).map_or("", |schema| &schema.name);
        format!("{}.{}", quote_identifier(schema), quote_identifier(&table.name))
    }

    fn summary(&self, summary: Summary) -> Option<Recommendation> {
        let Summary { table, uses, groups, statement, .. } = summary;
        let (table, command) = (self.tables.get(&table)?, statement?);
        let rows = self.scope.reader.rows(table);
        let exists = self.scope.catalog.maintained_views().any(|view| command.ends_with(&view.sql));
        (!exists).then(|| Recommendation {
            kind: "MATERIALIZED_VIEW",
            table: table.clone(),
            reason: format!(
                "{uses} recent queries aggregated a table of {rows} rows. A view of at most \
                 {groups:.0} rows would answer them all."
            ),
            command,
            rows_affected: (uses * rows) as f64,
        })
    }
}

/// For each subject of these uses, their count and their rows.
fn totals<'a, T: Ord + Copy + 'a>(
    uses: impl Iterator<Item = &'a (T, f64)>,
) -> BTreeMap<T, (usize, f64)> {
    let mut totals = BTreeMap::new();
    for (subject, rows) in uses {
        let (count, sum) = totals.entry(*subject).or_insert((0, 0.0));
        (*count, *sum) = (*count + 1, *sum + rows);
    }
    totals
}
