//! Estimates every node's rows, bottom-up, and orders each group of joins once its inputs are known.
//!
//! Beside the rows it keeps one [`Profile`] for each column, which always describes the column as
//! the node visited last yields it.

mod histogram;
mod joins;
mod objects;
mod profile;
mod sample;
mod selectivity;
mod value_tests;

use std::collections::{BTreeMap, HashMap};

use threescore_functions::Context;
use threescore_plan::{ColumnId, Columns, CteId, Expr, FileScan, Node, Plan, Scan, ScanColumn};
use threescore_storage::{Distribution, Reader};
use threescore_types::Result;

pub use self::joins::common_range;
pub use self::objects::{NoStatistics, Objects, StatisticsSource};
pub use self::profile::Profile;
use self::profile::{Origin, Range};
use self::selectivity::{Narrowed, is_understood};
pub use self::value_tests::{tested_column, value_test, value_tests};
use crate::Level;

/// The guess for a set-returning call's rows, and for a recursion's rounds.
const UNKNOWN_FANOUT: f64 = 10.0;
/// The guess for the distinct values of a column about which nothing is known.
const UNKNOWN_DISTINCT: f64 = 200.0;
/// Keeps products of estimates finite.
const ROWS_MAX: f64 = 1e30;
/// Below this many rows in all its tables, no plan for a query is slow enough to sample for.
const SAMPLED_QUERY_ROWS_MIN: u64 = 50_000;

pub struct Estimator<'a> {
    pub columns: &'a mut Columns,
    reader: &'a Reader,
    pub context: &'a Context,
    pub objects: Objects,
    level: Level,
    samples: bool,
    profiles: Vec<Profile>,
    ctes: HashMap<CteId, (f64, Vec<Profile>)>,
}

impl<'a> Estimator<'a> {
    pub fn new(
        plan: &Plan,
        columns: &'a mut Columns,
        reader: &'a Reader,
        context: &'a Context,
        level: Level,
    ) -> Self {
        let samples = level == Level::Full
            && has_join(plan)
            && stored_rows(plan, reader) >= SAMPLED_QUERY_ROWS_MIN;
        let profiles = vec![Profile::unknown(UNKNOWN_DISTINCT); columns.count()];
        Self {
            columns,
            reader,
            context,
            level,
            samples,
            profiles,
            ctes: HashMap::new(),
            objects: Objects::default(),
        }
    }

    pub fn visit(&mut self, plan: &mut Plan) -> Result<()> {
        if self.level == Level::Full && crate::join_order::is_group(plan) {
            return crate::join_order::reorder(plan, self);
        }
        match &mut *plan.node {
            Node::With { id, definition: first, output, body: second }
            | Node::Recursive { id, seed: (first, output), step: (second, _), .. } => {
                self.visit(first)?;
                let profiles = output.iter().map(|id| *self.profile(*id)).collect();
                self.ctes.insert(*id, (first.rows, profiles));
                self.visit(second)?;
            }
            _ => plan.inputs_mut().into_iter().try_for_each(|input| self.visit(input))?,
        }
        if self.level == Level::Full {
            crate::eager::aggregate_below_joins(plan, self);
            self.profiles.resize(self.columns.count(), Profile::unknown(UNKNOWN_DISTINCT));
        }
        plan.rows = bounded(self.rows(&plan.node));
        Ok(())
    }

    pub fn profile(&mut self, column: ColumnId) -> &mut Profile {
        &mut self.profiles[column.0 as usize]
    }

    pub fn profile_of(&self, expr: &Expr) -> Profile {
        match expr {
            Expr::Column(id) => self.profiles[id.0 as usize],
            Expr::Constant(..) => Profile::unknown(1.0),
            Expr::Call(function, arguments) if function.preserves_values() => {
                self.profile_of(&arguments[0])
            }
            Expr::Call(function, arguments)
                if matches!(function.name.as_str(), "extract" | "date_part" | "date_trunc") =>
            {
                Profile::unknown(
                    arguments.last().map_or(1.0, |last| self.profile_of(last).distinct.sqrt()),
                )
            }
            Expr::Case(branches, otherwise) => {
                let results = branches.iter().map(|(_, result)| result).chain([&**otherwise]);
                Profile::unknown(results.map(|result| self.profile_of(result).distinct).sum())
            }
            Expr::Call(..) | Expr::Coalesce(_) | Expr::Let { .. } => {
                let each = expr.columns().into_iter().map(|id| self.profiles[id.0 as usize]);
                let widest = each.max_by(|a, b| a.distinct.total_cmp(&b.distinct));
                let profile = widest.unwrap_or(Profile::unknown(UNKNOWN_DISTINCT));
                Profile { range: None, distributes: false, ..profile }
            }
            _ => Profile::unknown(2.0),
        }
    }

    /// The rows of a node whose inputs have been visited.
    fn rows(&mut self, node: &Node) -> f64 {
        match node {
            Node::Scan(scan) => self.scan(scan),
            Node::Files(scan) => self.files(scan),
            Node::Values { columns, rows } => {
                self.define(columns.iter().copied(), rows.len() as f64)
            }
            Node::Batches { columns, batches, .. } => {
                let rows: usize = batches.iter().map(|batch| batch.num_rows()).sum();
                self.define(columns.iter().map(|(id, _)| *id), rows as f64)
            }
            Node::Filter { input, predicates } => {
                let mut narrowed = Narrowed::new();
                let share = self.narrow_all(predicates, &mut narrowed);
                self.filtered(input.output(), input.rows, share, &narrowed)
            }
            Node::Project { input, columns } => {
                columns.iter().for_each(|(id, expr)| *self.profile(*id) = self.profile_of(expr));
                input.rows
            }
            Node::ProjectSet { input, calls, .. } => {
                let columns = calls.iter().flat_map(|call| &call.columns);
                self.define(columns.copied(), input.rows * UNKNOWN_FANOUT)
            }
            Node::Join(join) => self.join(join),
            Node::Aggregate { input, groups, aggregates } => {
                let rows = self.group(groups, input.rows);
                self.define(aggregates.iter().map(|(id, _)| *id), rows)
            }
            Node::Window { input, calls, .. } => {
                self.define(calls.iter().map(|(id, _)| *id), input.rows)
            }
            Node::Sort { input, .. } | Node::Barrier { input } | Node::With { body: input, .. } => {
                input.rows
            }
            Node::Limit { input, offset, fetch } => {
                (input.rows - *offset as f64).min(fetch.map_or(ROWS_MAX, |fetch| fetch as f64))
            }
            Node::UnionAll { columns, inputs } => self.union(columns, inputs),
            Node::CteScan { id, columns } => {
                let Some((rows, profiles)) = self.ctes.get(id) else { return 1.0 };
                for (column, place) in columns {
                    let mut profile = Profile { distributes: false, ..profiles[*place] };
                    let origin =
                        Origin { relation: columns[0].0, unfiltered_rows: *rows, rows: *rows };
                    profile.origin = Some(origin);
                    self.profiles[column.0 as usize] = profile;
                }
                *rows
            }
            Node::Recursive { columns, seed, step, .. } => {
                self.define(columns.iter().copied(), seed.0.rows + step.0.rows * UNKNOWN_FANOUT)
            }
        }
    }

    /// Takes the columns to differ in every row. Returns the rows.
    fn define(&mut self, columns: impl Iterator<Item = ColumnId>, rows: f64) -> f64 {
        columns.for_each(|id| *self.profile(id) = Profile::unknown(rows));
        rows
    }

    fn files(&mut self, FileScan { source, columns, .. }: &FileScan) -> f64 {
        let rows = bounded(source.rows.unwrap_or_else(|| source.files.estimated_rows()));
        for (id, place) in columns {
            let known = source.distinct.iter().find(|(it, _)| it == place);
            *self.profile(*id) = Profile::unknown(known.map_or(rows, |(_, it)| it.max(1.0)));
        }
        rows
    }

    fn scan(&mut self, scan: &Scan) -> f64 {
        let statistics = self.reader.statistics(&scan.table);
        let rows = bounded(statistics.rows as f64);
        for (id, source) in &scan.columns {
            let mut profile = Profile::unknown(rows);
            if let ScanColumn::Stored(index) = source {
                let column = &scan.table.columns[*index];
                if let Some(stored) = statistics.columns.get(*index) {
                    profile = Profile::of_stored(stored, &column.ty, rows);
                }
                profile.distributes = matches!(&scan.table.distribution, Distribution::Hash(key) if *key == [column.id]);
            }
            profile.origin =
                Some(Origin { relation: scan.columns[0].0, unfiltered_rows: rows, rows });
            *self.profile(*id) = profile;
        }
        if scan.filters.is_empty() {
            return rows;
        }
        let mut narrowed = Narrowed::new();
        let mut share = self.narrow_all(&scan.filters, &mut narrowed);
        share = self.share_by_objects(scan, rows).unwrap_or(share);
        let whole = rows <= sample::WHOLE_TABLE_ROWS_MAX;
        let mut ranges = Vec::new();
        if self.samples
            && (whole || !scan.filters.iter().all(is_understood))
            && let Ok(sample) = self.sample(scan, whole)
        {
            share = sample.share(share);
            ranges = sample.ranges;
        }
        let rows = self.filtered(scan.columns.iter().map(|(id, _)| *id), rows, share, &narrowed);
        for (id, range) in ranges {
            let profile = self.profile(id);
            profile.range = Some(range);
            profile.distinct = profile.distinct.min(range.high - range.low + 1.0);
        }
        rows
    }

    fn filtered(
        &mut self,
        columns: impl IntoIterator<Item = ColumnId>,
        rows: f64,
        share: f64,
        narrowed: &Narrowed,
    ) -> f64 {
        let left = bounded(rows * share);
        for id in columns {
            let profile = self.profile(id);
            *profile = narrowed.get(&id).copied().unwrap_or_else(|| profile.thinned(rows, share));
            profile.distinct = profile.distinct.min(left);
            if let Some(origin) = &mut profile.origin {
                origin.rows = origin.rows.min(left);
            }
        }
        left
    }

    fn group(&mut self, groups: &[(ColumnId, Expr)], input_rows: f64) -> f64 {
        let profiles: Vec<Profile> = groups.iter().map(|(_, expr)| self.profile_of(expr)).collect();
        let rows = combinations(&profiles, input_rows);
        let rows = self.objects.at_most(rows, groups.iter().map(|(_, key)| key));
        for ((id, _), profile) in groups.iter().zip(profiles) {
            let origin = Some(Origin { relation: groups[0].0, unfiltered_rows: rows, rows });
            *self.profile(*id) =
                Profile { distinct: profile.distinct.min(rows), origin, ..profile };
        }
        rows
    }

    fn union(&mut self, columns: &[ColumnId], inputs: &[(Plan, Vec<ColumnId>)]) -> f64 {
        for (place, id) in columns.iter().enumerate() {
            let each = inputs.iter().map(|(_, listed)| self.profiles[listed[place].0 as usize]);
            // The inputs usually draw on one set of values, unless each has its own constant.
            let distinct =
                each.clone().map(|profile| profile.distinct).fold(inputs.len() as f64, f64::max);
            let ranges: Option<Vec<Range>> = each.map(|profile| profile.range).collect();
            let range = ranges.and_then(|ranges| ranges.into_iter().reduce(Range::union));
            *self.profile(*id) = Profile { range, ..Profile::unknown(distinct) };
        }
        inputs.iter().map(|(input, _)| input.rows).sum()
    }
}

/// How many different rows these columns make among so many.
pub fn combinations(profiles: &[Profile], rows: f64) -> f64 {
    let mut by_origin: BTreeMap<Option<ColumnId>, f64> = BTreeMap::new();
    for profile in profiles {
        let count = by_origin.entry(profile.origin.map(|origin| origin.relation)).or_insert(1.0);
        *count = (*count * profile.distinct).min(profile.origin.map_or(rows, |origin| origin.rows));
    }
    by_origin.values().product::<f64>().min(rows)
}

/// Never below one row: an estimate of none would make every plan above it look free.
pub fn bounded(rows: f64) -> f64 {
    if rows.is_nan() { ROWS_MAX } else { rows.clamp(1.0, ROWS_MAX) }
}

fn has_join(plan: &Plan) -> bool {
    matches!(*plan.node, Node::Join(_)) || plan.inputs().into_iter().any(has_join)
}

fn stored_rows(plan: &Plan, reader: &Reader) -> u64 {
    match &*plan.node {
        Node::Scan(scan) => reader.statistics(&scan.table).rows,
        _ => plan.inputs().into_iter().map(|input| stored_rows(input, reader)).sum(),
    }
}
