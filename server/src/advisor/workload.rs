//! What recent queries did with the columns of large tables.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use threescore_optimizer::{tested_column, value_test};
use threescore_plan::{ColumnId, CompareOp, Expr, Node, Plan, Query, Scan, ScanColumn};
use threescore_storage::{ColumnNumber, Oid, Reader, ValueTest};

use crate::context::StatementContext;
use crate::materialized::candidates;
use crate::plans::each_node;

/// Queries that read only smaller tables are fast under any design, and are not recorded.
pub(super) const TABLE_ROWS_MIN: u64 = 10_000;
/// Over all databases.
const QUERIES_MAX: usize = 2_000;
const SUMMARIES_MAX: usize = 500;
/// A view is worth its upkeep if it has this many times fewer rows, and is wanted this often.
const SUMMARY_SAVING_MIN: f64 = 20.0;
const SUMMARY_USES_MIN: u64 = 3;
const SUMMARY_TEXT_BYTES_MAX: usize = 16 << 10;
/// A filter that keeps more than this share of a table would skip few rowgroups in any order.
const NARROW_SHARE_MAX: f64 = 0.1;
/// Fewer groups are merged where they are found, without a move.
const MOVED_GROUPS_MIN: f64 = 100_000.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TableColumn {
    pub table: Oid,
    pub column: ColumnNumber,
}

/// Each use comes with the rows that a better design would not have moved or read.
#[derive(Default)]
pub(super) struct Usage {
    pub joins: Vec<([TableColumn; 2], f64)>,
    pub groupings: Vec<(TableColumn, f64)>,
    pub narrow_filters: Vec<(TableColumn, f64)>,
}

/// A materialized view that queries have wanted.
#[derive(Clone)]
pub(super) struct Summary {
    pub table: Oid,
    pub uses: u64,
    pub groups: f64,
    /// Known once it has been wanted often enough, if it can be written.
    pub statement: Option<String>,
    last_used: i64,
}

#[derive(Default)]
pub struct Workload {
    queries: Mutex<VecDeque<(Oid, Arc<Usage>)>>,
    /// By database and outline.
    summaries: Mutex<HashMap<(Oid, String), Summary>>,
}

impl Workload {
    pub(super) fn queries(&self, database: Oid) -> Vec<Arc<Usage>> {
        self.queries.lock().iter().filter(|it| it.0 == database).map(|it| it.1.clone()).collect()
    }

    pub(super) fn summaries(&self, database: Oid) -> Vec<Summary> {
        let summaries = self.summaries.lock();
        summaries.iter().filter(|(key, _)| key.0 == database).map(|it| it.1.clone()).collect()
    }

    /// Notes the views that would serve a bound query.
    pub fn note_aggregates(&self, query: &Query, context: &StatementContext, reader: &Reader) {
        let mut noted = Vec::new();
        for candidate in candidates(query, context, reader, TABLE_ROWS_MIN) {
            let saves = candidate.groups * SUMMARY_SAVING_MIN <= candidate.table_rows;
            let outline = saves.then(|| candidate.outline(context)).flatten();
            let is_new = |it: &String| it.len() <= SUMMARY_TEXT_BYTES_MAX && !noted.contains(it);
            let Some(outline) = outline.filter(is_new) else { continue };
            let key = (context.session().database_id, outline.clone());
            noted.push(outline);
            let last_used = context.functions().statement_start;
            let (table, groups) = (candidate.table, candidate.groups);
            let first = Summary { table, uses: 0, groups, statement: None, last_used };
            if self.count_use(key.clone(), first) == SUMMARY_USES_MIN {
                let statement = candidate.statement(context);
                self.summaries.lock().entry(key).and_modify(|it| it.statement = statement);
            }
        }
    }

    fn count_use(&self, key: (Oid, String), first: Summary) -> u64 {
        let mut summaries = self.summaries.lock();
        if summaries.len() >= SUMMARIES_MAX
            && !summaries.contains_key(&key)
            && let Some(oldest) = summaries.values().map(|it| it.last_used).min()
        {
            summaries.retain(|_, summary| summary.last_used > oldest);
        }
        let summary = summaries.entry(key).or_insert(first.clone());
        if summary.table != first.table {
            // The table has been made anew under the same name.
            *summary = first.clone();
        }
        (summary.uses, summary.last_used) = (summary.uses + 1, first.last_used);
        summary.uses
    }

    /// Notes what an optimized plan joins, groups and filters.
    pub fn note_plan(&self, plan: &Plan, database: Oid, reader: &Reader) {
        let mut scans = Vec::new();
        each_node(plan, &mut |plan| {
            if let Node::Scan(scan) = &*plan.node {
                scans.push(scan);
            }
        });
        if scans.iter().all(|scan| reader.rows(&scan.table) < TABLE_ROWS_MIN) {
            return;
        }
        let usage = Usage::of(plan, &scans, reader);
        if usage.joins.is_empty() && usage.groupings.is_empty() && usage.narrow_filters.is_empty() {
            return;
        }
        let mut queries = self.queries.lock();
        if queries.len() == QUERIES_MAX {
            queries.pop_front();
        }
        queries.push_back((database, Arc::new(usage)));
    }
}

impl Usage {
    fn of(plan: &Plan, scans: &[&Scan], reader: &Reader) -> Self {
        let mut sources: HashMap<ColumnId, TableColumn> = HashMap::new();
        for Scan { table, columns, .. } in scans {
            sources.extend(columns.iter().filter_map(|(id, source)| match source {
                ScanColumn::Stored(index) => {
                    Some((*id, TableColumn { table: table.id, column: table.columns[*index].id }))
                }
                ScanColumn::RowId => None,
            }));
        }
        let source = |expr: &Expr| sources.get(&underlying_column(expr)?).copied();
        let mut usage = Self::default();
        each_node(plan, &mut |plan| match &*plan.node {
            Node::Join(join) => {
                let moved = join.left.rows.min(join.right.rows);
                for condition in &join.conditions {
                    if let Expr::Compare(CompareOp::Eq | CompareOp::NotDistinct, a, b) = condition
                        && let Some((a, b)) = source(a).zip(source(b))
                    {
                        usage.joins.push(([a.min(b), a.max(b)], moved));
                    }
                }
            }
            Node::Aggregate { input, groups, .. } if plan.rows >= MOVED_GROUPS_MIN => {
                let keys = groups.iter().filter_map(|(_, key)| source(key));
                usage.groupings.extend(keys.map(|key| (key, input.rows)));
            }
            Node::Scan(scan) => {
                let rows = reader.rows(&scan.table) as f64;
                let tests = scan.filters.iter().filter_map(value_test);
                let tests = tests
                    .filter(|(_, it)| !matches!(it, ValueTest::NotAmong(_) | ValueTest::IsNull));
                let mut tested: Vec<_> = tests.filter_map(|(id, _)| sources.get(&id)).collect();
                tested.sort();
                tested.dedup();
                if plan.rows <= rows * NARROW_SHARE_MAX {
                    usage
                        .narrow_filters
                        .extend(tested.into_iter().map(|it| (*it, rows - plan.rows)));
                }
            }
            _ => {}
        });
        usage
    }
}

fn underlying_column(expr: &Expr) -> Option<ColumnId> {
    match expr {
        Expr::Call(function, arguments) if function.preserves_values() => {
            underlying_column(&arguments[0])
        }
        other => tested_column(other),
    }
}
