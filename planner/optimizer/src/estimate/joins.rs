//! The size of one join. Where the keys' ranges overlap, the side with fewer distinct keys is taken
//! to have only keys that the other has too.

use threescore_plan::{ColumnSet, Expr, Join, JoinKind};

use super::Estimator;
use super::profile::{Profile, Range};
use crate::construct::{output_set, split_equality};

/// An anti join is written because some rows are expected to pass it.
const UNMATCHED_SHARE_MIN: f64 = 0.1;

/// How the rows of a left side find partners on a right side.
#[derive(Debug, Clone, Copy)]
pub struct Matching {
    /// Partners for each left row, on average.
    partners: f64,
    /// The share of left rows that have any.
    matched: f64,
    pub has_key: bool,
}

impl Matching {
    /// The join's rows for each left row.
    pub fn fanout(self, kind: &JoinKind) -> f64 {
        match kind {
            JoinKind::Inner => self.partners,
            JoinKind::Left | JoinKind::Full => self.partners + 1.0 - self.matched,
            JoinKind::Semi => self.matched,
            JoinKind::Anti => (1.0 - self.matched).max(UNMATCHED_SHARE_MIN),
            JoinKind::Single | JoinKind::Mark { .. } => 1.0,
        }
    }
}

/// The range in which all these columns have values. If there is none, statistics may be stale or
/// in different units, so nothing is concluded.
pub fn common_range<'a>(profiles: impl Iterator<Item = &'a Profile>) -> Option<Range> {
    let common = profiles.filter_map(|profile| profile.range).reduce(Range::intersection)?;
    (common.low <= common.high).then_some(common)
}

impl Estimator<'_> {
    pub(super) fn join(&mut self, join: &Join) -> f64 {
        let matching = self.matching(&join.conditions, &output_set(&join.right), join.right.rows);
        let rows = join.left.rows * matching.fanout(&join.kind);
        if join.kind == JoinKind::Full { rows.max(join.right.rows) } else { rows }
    }

    pub fn matching(&self, conditions: &[Expr], right: &ColumnSet, right_rows: f64) -> Matching {
        let (mut keys, mut widest_key, mut key_rows) = (1.0, 1.0_f64, f64::INFINITY);
        let (mut found, mut residual, mut has_key) = (1.0_f64, 1.0, false);
        for condition in conditions {
            let Some((on_right, on_left)) = split_equality(condition, right) else {
                residual *= self.selectivity(condition);
                continue;
            };
            let (left, mut right) = (self.profile_of(on_left), self.profile_of(on_right));
            right.distinct = right.distinct.min(right_rows);
            let range = common_range([&left, &right].into_iter());
            let shared = left.distinct_within(range).min(right.distinct_within(range));
            let distinct = left.distinct * right.distinct / shared;
            keys *= distinct;
            widest_key = widest_key.max(distinct);
            key_rows = key_rows.min(left.source_rows().min(right.source_rows()));
            found *= shared / left.distinct;
            has_key = true;
        }
        let keys = self.objects.join_keys(conditions, right).unwrap_or(keys);
        let partners = right_rows * residual / keys.min(key_rows.max(widest_key));
        Matching { partners, matched: found.min(partners), has_key }
    }
}

impl Profile {
    pub fn distinct_within(&self, range: Option<Range>) -> f64 {
        (self.distinct * range.map_or(1.0, |range| self.share_within(range))).max(1.0)
    }

    /// The most values that a key of several of its relation's columns can have. The smaller side
    /// of such a join is taken to be unique on the key, as when a foreign key refers to it.
    pub fn source_rows(&self) -> f64 {
        self.origin.map_or(f64::INFINITY, |origin| origin.unfiltered_rows)
    }
}
