//! Arranges for the scans below a join's probe side to hear of the keys of its build side.

use std::sync::Arc;

use threescore_plan::{ColumnId, Expr};
use threescore_storage::with_integer_type;
use threescore_types::Result;

use super::join::{BROADCAST_ROWS_MAX, BUILD, Key, PROBE};
use super::placement::{Origin, underlying_column};
use super::{Lowered, Lowering, Shape};
use crate::eval::Projection;
use crate::explain::{Detail, Label};
use crate::join::{KeyFilterSlots, KeyFilterSource, Keys, Relay, Side, Yield, relay};
use crate::movement::{Broadcast, Stored, StoredScan};

/// Keys are sent to other hosts only for a scan that has this many times as many rows.
const SCANNED_ROWS_PER_RELAYED_KEY: f64 = 4.0;

fn announce(origin: &Origin, slots: &Arc<KeyFilterSlots>, relay: Option<&Arc<Relay>>) {
    let (slots, relay) = (Arc::clone(slots), relay.cloned());
    let source = KeyFilterSource { slots, relay, is_optional: !origin.is_below_grouping };
    origin.inbox.lock().push((origin.place, source));
}

impl Lowering {
    /// The keys for which the join's own table must leave a filter, and where.
    pub(super) fn key_filters(
        &self,
        keys: &[Key],
        probe: &Lowered,
        yields: Yield,
        is_partitioned: bool,
    ) -> Vec<(usize, Arc<KeyFilterSlots>)> {
        let filter = |(index, key): (usize, &Key)| {
            let count = if is_partitioned { probe.step.partitions } else { 1 };
            let slots = Arc::new(KeyFilterSlots::new(count));
            self.filterable(key, probe, yields)
                .filter(|origin| !origin.is_remote && (origin.is_local || !is_partitioned))
                .for_each(|origin| announce(origin, &slots, None));
            (Arc::strong_count(&slots) > 1).then_some((index, slots))
        };
        keys.iter().enumerate().filter_map(filter).collect()
    }

    /// Has a small build side send its keys to every host, if scans there can use them.
    pub(super) fn relaying_keys(
        &self,
        [probe, mut build]: [Lowered; 2],
        keys: &[Key],
        yields: Yield,
    ) -> Result<[Lowered; 2]> {
        let rows = build.rows();
        let gains = |origin: &&Origin| {
            origin.is_remote
                && rows <= BROADCAST_ROWS_MAX.min(origin.rows / SCANNED_ROWS_PER_RELAYED_KEY)
        };
        let wanting = |key| self.filterable(key, &probe, yields).filter(gains).collect::<Vec<_>>();
        let (exprs, origins): (Vec<Expr>, Vec<_>) = (keys.iter())
            .map(|key| (key.exprs[BUILD].clone(), wanting(key)))
            .filter(|(_, origins)| !origins.is_empty())
            .unzip();
        if exprs.is_empty() {
            return Ok([probe, build]);
        }

        let stored = Arc::new(Stored::from_step(build.step.clone()));
        let keys = Projection::new(&exprs, self.scope(&build.layout))?;
        let keys = Keys { rows: Arc::new(Broadcast(Arc::clone(&stored))), keys };
        let slots: Vec<_> = exprs.iter().map(|_| Arc::new(KeyFilterSlots::new(1))).collect();
        let relay = Arc::new(relay(self.exchange(Arc::new(keys), &build.step), slots.clone()));
        for (origins, slots) in origins.iter().zip(&slots) {
            origins.iter().for_each(|origin| announce(origin, slots, Some(&relay)));
        }

        let label = match build.step.residence {
            Some(_) => Label::new("BroadcastMove").with("Only Keys", Detail::List(exprs)),
            None => Label::hidden(),
        };
        let schema = build.step.schema.clone();
        let scan = StoredScan { stored, places: (0..schema.fields().len()).collect(), schema };
        build.step = self.step(scan, Shape::like(&build.step, label));
        // A filter that only some hosts had would make their keys differ.
        build.origins.retain(|origin| origin.is_remote);
        Ok([probe, build])
    }

    /// The scans that may drop the rows which this key does not match.
    fn filterable<'a>(
        &self,
        key: &Key,
        probe: &'a Lowered,
        yields: Yield,
    ) -> impl Iterator<Item = &'a Origin> + use<'a> {
        let may_drop = !yields.needs_unmatched(Side::Probe) && !key.null_matches;
        let column = self.integer_column(&key.exprs[PROBE]).filter(|_| may_drop);
        probe.origins.iter().filter(move |origin| Some(origin.column) == column)
    }

    /// The column that holds the same integers as `expr`.
    fn integer_column(&self, expr: &Expr) -> Option<ColumnId> {
        let column = underlying_column(expr)?;
        let (from, to) = (self.columns.ty(column), expr.ty(&self.columns));
        let is_integer = with_integer_type!(to.arrow(), _T => true, _ => false);
        (is_integer && (from.arrow() == to.arrow() || from.is_integer() && to.is_integer()))
            .then_some(column)
    }
}
