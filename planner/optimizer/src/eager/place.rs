//! Chooses how far down a tree of joins to aggregate, by the work that each place saves.

use arrow::datatypes::DataType;
use threescore_plan::{ColumnId, ColumnSet, Expr, Join, JoinKind, Node, Plan};

use super::calls::{Division, examine};
use super::{Calls, Groups, ROWS_MIN};
use crate::construct::{output_set, split_equality};
use crate::estimate::{Estimator, combinations};

// Costs for each row, in units of one probe of a hash table that fits the processor's cache.
const JOIN_COST: f64 = 2.0;
const FIXED_KEY_COST: f64 = 1.0;
const TEXT_KEY_COST: f64 = 3.0;
const CALL_COST: f64 = 0.5;
/// For each group that the early aggregate makes, merges and hands on.
const GROUP_COST: f64 = 8.0;
/// For a table of more than `CACHED_GROUPS_MAX` groups that cannot be split by distribution.
const UNCACHED_COST: f64 = 5.0;
const CACHED_GROUPS_MAX: f64 = 50_000.0;
/// Estimates err, so a smaller share of the work than this is not worth saving.
const SAVED_SHARE_MIN: f64 = 0.2;

pub struct Place {
    /// Which input to follow at each node.
    pub path: Vec<usize>,
    pub keys: Vec<ColumnId>,
    /// What will reach the early aggregate, as a count and as a share of its input's estimate.
    pub rows: f64,
    pub reaching: f64,
    pub groups: f64,
}

pub fn best(
    groups: &Groups,
    calls: &Calls,
    mut plan: &Plan,
    mut reaching: f64,
    estimator: &Estimator,
) -> Option<Place> {
    let final_keys: Vec<Expr> = groups.iter().map(|(_, key)| key.clone()).collect();
    let mut read: ColumnSet = final_keys.iter().flat_map(Expr::columns).collect();
    let mut work_above = cost(&final_keys, calls.len(), plan.rows * reaching, estimator).0;
    let (mut path, mut is_padded, mut best) = (Vec::new(), false, None);
    let mut most_saved = 0.0;
    while !plan.exprs().into_iter().any(Expr::is_volatile) {
        read.extend(plan.exprs().into_iter().flat_map(Expr::columns));
        let join = match &*plan.node {
            Node::Filter { input, .. } => {
                path.push(0);
                plan = input;
                continue;
            }
            Node::Join(join) => join,
            _ => break,
        };
        let Some((side, columns, division)) = measured_side(join, calls) else { break };
        is_padded |= side == 1 && join.kind == JoinKind::Left;
        if is_padded && !division.ignores_padding() {
            break;
        }
        let input = [&join.left, &join.right][side];
        if filters_by_key(join, &columns, estimator) {
            reaching *= (plan.rows / input.rows).min(1.0);
        }
        path.push(side);
        plan = input;

        let rows = plan.rows * reaching;
        work_above += rows * JOIN_COST;
        let keys: Vec<ColumnId> = (&(&read | &division.late) & &columns).into_iter().collect();
        let exprs: Vec<Expr> = keys.iter().copied().map(Expr::Column).collect();
        let (work, groups) = cost(&exprs, division.measures.len(), rows, estimator);
        let saved = work_above * (1.0 - groups / rows) - work - groups * GROUP_COST;
        // Without keys an aggregate makes a row even of no rows.
        let is_possible = !keys.is_empty() && rows >= ROWS_MIN;
        if is_possible && saved > most_saved && saved > SAVED_SHARE_MIN * work_above {
            most_saved = saved;
            best = Some(Place { path: path.clone(), keys, rows, reaching, groups });
        }
    }
    best
}

/// The input that has all that is aggregated, the larger for choice, with its columns.
fn measured_side<'a>(join: &Join, calls: &'a Calls) -> Option<(usize, ColumnSet, Division<'a>)> {
    let sides: &[usize] = match join.kind {
        JoinKind::Full => &[],
        JoinKind::Inner | JoinKind::Left if join.right.rows > join.left.rows => &[1, 0],
        JoinKind::Inner | JoinKind::Left => &[0, 1],
        _ => &[0],
    };
    sides.iter().find_map(|&side| {
        let columns = output_set([&join.left, &join.right][side]);
        examine(calls, &columns).map(|division| (side, columns, division))
    })
}

/// Whether the executor will keep the rows that this join drops from being read at all.
fn filters_by_key(join: &Join, columns: &ColumnSet, estimator: &Estimator) -> bool {
    let [condition] = &join.conditions[..] else { return false };
    let key = split_equality(condition, columns).map(|(key, _)| key.ty(estimator.columns).arrow());
    matches!(join.kind, JoinKind::Inner | JoinKind::Semi)
        && key.is_some_and(|ty| ty.is_integer() || ty.is_temporal())
}

/// The work of an aggregate over so many rows, and the groups that it makes.
fn cost(keys: &[Expr], calls: usize, rows: f64, estimator: &Estimator) -> (f64, f64) {
    let profiles: Vec<_> = keys.iter().map(|key| estimator.profile_of(key)).collect();
    let groups = combinations(&profiles, rows).max(1.0);
    let key_cost = |key: &Expr| match key.ty(estimator.columns).arrow() {
        DataType::Utf8View => TEXT_KEY_COST,
        _ => FIXED_KEY_COST,
    };
    let is_cached = groups <= CACHED_GROUPS_MAX || profiles.iter().any(|it| it.distributes);
    let lookup = if is_cached { 1.0 } else { UNCACHED_COST };
    (rows * (lookup + keys.iter().map(key_cost).sum::<f64>() + calls as f64 * CALL_COST), groups)
}
