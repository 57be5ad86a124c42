//! Advice on how tables are distributed: skew, a better key, and what to replicate.
//!
//! Small tables that meet much larger ones are replicated, which settles their joins. The other
//! joins then claim keys for both their tables, the one that moves most rows first, and a table
//! that is left over takes the column on which it is joined or grouped most.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use threescore_storage::{Distribution, Oid, Table, distributes_alike};
use threescore_types::{DISTRIBUTIONS, quote_identifier};

use super::workload::{TABLE_ROWS_MIN, TableColumn};
use super::{Advisor, Recommendation, totals};

const REPLICATED_ROWS_MAX: u64 = 200_000;
/// A table to replicate is joined to one with this many times its rows.
const REPLICATED_RATIO_MIN: u64 = 5;
/// A key needs so many values that chance spreads them evenly, and none more frequent than this.
const KEY_VALUES_MIN: u64 = 100 * DISTRIBUTIONS as u64;
const KEY_VALUE_SHARE_MAX: f64 = 0.1 / DISTRIBUTIONS as f64;
/// A key that a table already has counts this many times, so that advice does not go to and fro.
const INCUMBENCY: f64 = 2.0;
/// The fullest distribution may exceed the average by this share, and by what chance explains.
const SKEW_MAX: f64 = 0.1;
const CHANCE_DEVIATIONS: f64 = 8.0;

type Joins = BTreeMap<[TableColumn; 2], (usize, f64)>;

impl Advisor<'_> {
    /// At most one for each table.
    pub(super) fn distributions(&self) -> Vec<Recommendation> {
        let joins = totals(self.queries.iter().flat_map(|usage| &usage.joins));
        let replicated = self.to_replicate(&joins);
        let is_settled = |side: &TableColumn| replicated.contains(&side.table);
        let open: Joins =
            joins.clone().into_iter().filter(|(sides, _)| !sides.iter().any(is_settled)).collect();
        let keys = self.choose_keys(&open);
        let advice =
            self.tables.values().filter_map(|table| match replicated.contains(&table.id) {
                true => self.replication(table, &joins),
                false => {
                    let key = keys.get(&table.id).copied();
                    self.skew(table, key).or_else(|| self.better_key(table, key?, &open))
                }
            });
        advice.collect()
    }

    fn rows(&self, table: Oid) -> u64 {
        self.tables.get(&table).map_or(0, |table| self.scope.reader.rows(table))
    }

    /// With those that are replicated already.
    fn to_replicate(&self, joins: &Joins) -> BTreeSet<Oid> {
        let pairs = joins.keys().flat_map(|[a, b]| [(a, b), (b, a)]);
        let small = pairs.filter(|(own, other)| {
            let rows = self.rows(own.table);
            rows <= REPLICATED_ROWS_MAX
                && rows * REPLICATED_RATIO_MIN <= self.rows(other.table)
                && !(self.is_key(**own) && self.is_key(**other))
        });
        let already = self.tables.values().filter(|it| it.distribution == Distribution::Replicate);
        small.map(|(own, _)| own.table).chain(already.map(|table| table.id)).collect()
    }

    fn is_key(&self, TableColumn { table, column }: TableColumn) -> bool {
        let distribution = self.tables.get(&table).map(|table| &table.distribution);
        matches!(distribution, Some(Distribution::Hash(key)) if *key == [column])
    }

    /// Whether hashing on the column would spread its table evenly.
    fn spreads(&self, TableColumn { table, column }: TableColumn) -> bool {
        let Some(table) = self.tables.get(&table) else { return false };
        let Some(index) = table.column_index(column) else { return false };
        let stored = self.scope.reader.statistics(table);
        let objects = self.scope.viewpoint.transaction.statistics(table);
        let mut leading = objects.iter().filter(|it| crate::statistics::leads(it, column));
        let has_frequent_value = leading.any(|object| {
            let most = object.findings.rows * KEY_VALUE_SHARE_MAX;
            object.findings.steps.iter().any(|step| step.equal_rows > most)
        });
        stored.columns[index].distinct >= KEY_VALUES_MIN
            && stored.columns[index].nulls as f64 <= stored.rows as f64 * KEY_VALUE_SHARE_MAX
            && threescore_functions::comparison_key(&table.columns[index].ty).is_ok()
            && !has_frequent_value
    }

    fn choose_keys(&self, joins: &Joins) -> BTreeMap<Oid, TableColumn> {
        let groupings = totals(self.queries.iter().flat_map(|usage| &usage.groupings));
        let mut scores: BTreeMap<TableColumn, f64> =
            groupings.iter().map(|(at, it)| (*at, it.1)).collect();
        for (sides, (_, rows)) in joins {
            sides.iter().for_each(|side| *scores.entry(*side).or_default() += rows);
        }
        scores.retain(|column, _| self.spreads(*column));
        for (_, score) in scores.iter_mut().filter(|(column, _)| self.is_key(**column)) {
            *score *= INCUMBENCY;
        }
        let ty = |it: &TableColumn| Some(&self.tables.get(&it.table)?.column(it.column)?.ty);
        let pairs = joins.keys().filter(|[a, b]| a.table != b.table).filter_map(|[a, b]| {
            let is_alike = distributes_alike(ty(a)?, ty(b)?);
            is_alike.then_some((vec![*a, *b], scores.get(a)? + scores.get(b)?))
        });
        let mut claims: Vec<_> = pairs.collect();
        claims.extend(scores.iter().map(|(column, score)| (vec![*column], *score)));
        claims.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut keys = BTreeMap::new();
        for (columns, _) in claims {
            if columns.iter().all(|it| keys.get(&it.table).is_none_or(|taken| taken == it)) {
                keys.extend(columns.into_iter().map(|column| (column.table, column)));
            }
        }
        keys
    }

    fn redistribute(&self, table: &Table, distribution: &str) -> String {
        format!("ALTER TABLE {} SET (DISTRIBUTION = {distribution})", self.qualified(table))
    }

    fn replication(&self, table: &Arc<Table>, joins: &Joins) -> Option<Recommendation> {
        let own = joins.iter().filter(|(sides, _)| sides.iter().any(|side| side.table == table.id));
        let (count, moved) = own.fold((0, 0.0), |sum, (_, it)| (sum.0 + it.0, sum.1 + it.1));
        let rows = self.rows(table.id);
        (table.distribution != Distribution::Replicate).then(|| Recommendation {
            kind: "REPLICATE",
            table: table.clone(),
            reason: format!(
                "The table has only {rows} rows, and {count} recent joins had to move it or the \
                 table that it met. With a copy on every node, neither moves."
            ),
            command: self.redistribute(table, "REPLICATE"),
            rows_affected: moved,
        })
    }

    fn better_key(
        &self,
        table: &Arc<Table>,
        key: TableColumn,
        joins: &Joins,
    ) -> Option<Recommendation> {
        let name = quote_identifier(&table.column(key.column)?.name);
        let groupings = self.queries.iter().flat_map(|usage| &usage.groupings);
        let groupings = groupings.filter(|(column, _)| *column == key).map(|it| (1, it.1));
        let joins = joins.iter().filter(|(sides, _)| sides.contains(&key)).map(|(_, it)| *it);
        let (count, moved) = joins.chain(groupings).fold((0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        let has_several = matches!(&table.distribution, Distribution::Hash(it) if it.len() > 1);
        let is_better = !self.is_key(key) && !has_several && self.rows(table.id) >= TABLE_ROWS_MIN;
        is_better.then(|| Recommendation {
            kind: "DISTRIBUTION_KEY",
            table: table.clone(),
            reason: format!(
                "{count} recent joins and groupings were on {name}, and moved about {moved:.0} \
                 rows. Hashed on it, equal values are in one distribution already."
            ),
            command: self.redistribute(table, &format!("HASH({name})")),
            rows_affected: moved,
        })
    }

    fn skew(&self, table: &Arc<Table>, key: Option<TableColumn>) -> Option<Recommendation> {
        let rows = self.rows(table.id);
        if !matches!(table.distribution, Distribution::Hash(_)) || rows < TABLE_ROWS_MIN {
            return None;
        }
        let mut counts = [0; DISTRIBUTIONS];
        for chunk in self.scope.reader.chunks_in(&table.partitions) {
            for (distribution, count) in counts.iter_mut().enumerate() {
                let range = chunk.range(distribution);
                let positions = range.start as u32..range.end as u32;
                let deleted = chunk.deleted().map_or(0, |it| it.range_cardinality(positions));
                *count += range.len() as u64 - deleted;
            }
        }
        let (fullest, average) = (counts.into_iter().max()?, rows as f64 / DISTRIBUTIONS as f64);
        if fullest as f64 <= average * (1.0 + SKEW_MAX) + CHANCE_DEVIATIONS * average.sqrt() {
            return None;
        }
        let other = key.filter(|key| !self.is_key(*key)).and_then(|key| table.column(key.column));
        let hash = other.map(|column| format!("HASH({})", quote_identifier(&column.name)));
        Some(Recommendation {
            kind: "SKEW",
            table: table.clone(),
            reason: format!(
                "The fullest distribution has {fullest} of the table's {rows} rows, {:.1} times \
                 its share, and a query is as slow as its slowest distribution.",
                fullest as f64 / average
            ),
            command: self.redistribute(table, hash.as_deref().unwrap_or("ROUND_ROBIN")),
            rows_affected: fullest as f64 - average,
        })
    }
}
