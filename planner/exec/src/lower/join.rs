//! Lowers a join: finds its keys, picks the side to hash, and brings matching rows together.

use threescore_plan::{ColumnId, ColumnSet, CompareOp, Expr, Join, JoinKind};
use threescore_storage::distributes_alike;
use threescore_types::{Result, SqlError};

use super::placement::{KeyPart, Origin, Placement, moved, renamed_origins, underlying_column};
use super::residence::is_scattered;
use super::{Lowered, Lowering, Shape, also_reading};
use crate::eval::{Predicates, Projection};
use crate::explain::{Detail, Label};
use crate::join::{HashJoin, Residual, Rule, Side, Source, Spec, Yield};

/// A hashed side with more rows than this is shuffled to meet the other, where that is distributed
/// on the key, instead of being broadcast.
pub const BROADCAST_ROWS_MAX: f64 = 200_000.0;
/// With more rows than this, shuffling both sides beats one table far larger than the CPU's cache.
const SHARED_TABLE_ROWS_MAX: f64 = 4_000_000.0;
/// The right side of a join that yields left rows is hashed unless it is this many times larger.
const RIGHT_SIDE_PREFERENCE: f64 = 1.5;

/// Hashing a row costs as much as this many rows that a key filter may keep from an aggregate.
const GROUPED_ROWS_PER_HASHED_ROW: f64 = 16.0;

/// A condition that the hash table decides. Sides are indexed by `LEFT` and `RIGHT`, and once the
/// hashed side is chosen by `PROBE` and `BUILD`.
pub struct Key {
    pub exprs: [Expr; 2],
    pub null_matches: bool,
}

const LEFT: usize = 0;
const RIGHT: usize = 1;
pub const PROBE: usize = 0;
pub const BUILD: usize = 1;

impl Key {
    fn of(condition: &Expr, [left, right]: &[Lowered; 2]) -> Option<Self> {
        let Expr::Compare(op @ (CompareOp::Eq | CompareOp::NotDistinct), a, b) = condition else {
            return None;
        };
        let within = |expr: &Expr, side: &Lowered| {
            let columns = expr.columns();
            !columns.is_empty() && columns.iter().all(|column| side.layout.contains(column))
        };
        let (a, b) =
            [(a, b), (b, a)].into_iter().find(|(a, b)| within(a, left) && within(b, right))?;
        let key = Self {
            exprs: [(**a).clone(), (**b).clone()],
            null_matches: *op == CompareOp::NotDistinct,
        };
        (!condition.is_volatile()).then_some(key)
    }

    fn condition(&self) -> Expr {
        let op = if self.null_matches { CompareOp::NotDistinct } else { CompareOp::Eq };
        Expr::compare(op, self.exprs[0].clone(), self.exprs[1].clone())
    }

    fn holds(&self, side: usize, part: &KeyPart) -> bool {
        underlying_column(&self.exprs[side]).is_some_and(|column| part.columns.contains(&column))
    }
}

fn title(kind: &JoinKind, has_keys: bool) -> String {
    let kind = match kind {
        JoinKind::Inner => "",
        JoinKind::Left => "Left ",
        JoinKind::Full => "Full ",
        JoinKind::Semi => "Semi ",
        JoinKind::Anti => "Anti ",
        JoinKind::Single => "Single ",
        JoinKind::Mark { .. } => "Mark ",
    };
    format!("{} {kind}Join", if has_keys { "Hash" } else { "Nested Loop" })
}

/// How costly it is to hash this side. A hashed side gets no key filter, which matters when its few
/// rows are aggregates of many.
fn weight(sides: &[Lowered; 2], side: usize, keys: &[Key], kind: &JoinKind) -> f64 {
    let can_be_filtered = matches!(kind, JoinKind::Inner | JoinKind::Semi)
        || (side == RIGHT && *kind != JoinKind::Full);
    let is_key =
        |column| keys.iter().any(|key| underlying_column(&key.exprs[side]) == Some(column));
    (sides[side].origins.iter())
        .filter(|origin| can_be_filtered && origin.is_below_grouping && is_key(origin.column))
        .map(|origin| origin.rows / GROUPED_ROWS_PER_HASHED_ROW)
        .fold(sides[side].rows(), f64::max)
}

/// Whether a small hashed side should be built whole, although the sides are placed alike. Its keys
/// can then filter a scan below the shuffle that placed the other side.
fn should_filter_first([probe, build]: &[Lowered; 2], keys: &[Key]) -> bool {
    let is_key = |column| keys.iter().any(|it| underlying_column(&it.exprs[PROBE]) == Some(column));
    build.rows() <= BROADCAST_ROWS_MAX.min(probe.rows() / 2.0)
        && probe
            .origins
            .iter()
            .any(|origin| !origin.is_local && !origin.is_remote && is_key(origin.column))
}

/// Whether equal keys are already in the same partition on both sides.
fn are_colocated(sides: &[Lowered; 2], keys: &[Key]) -> bool {
    let [a, b] = [sides[0].placement.key(), sides[1].placement.key()];
    let joined = |(a, b): (&KeyPart, &KeyPart)| {
        distributes_alike(&a.ty, &b.ty) && keys.iter().any(|key| key.holds(0, a) && key.holds(1, b))
    };
    !a.is_empty() && a.len() == b.len() && a.iter().zip(b).all(joined)
}

impl Lowering {
    pub(super) fn join(&mut self, join: Join, needed: &ColumnSet, rows: f64) -> Result<Lowered> {
        let Join { kind, left, right, conditions, .. } = join;
        let (mark, mut test) = match &kind {
            JoinKind::Mark { column, test } => (Some(*column), test.clone()),
            _ => (None, None),
        };
        let read = also_reading(needed, conditions.iter().chain(&test));
        let mut sides = [self.lower(left, &read)?, self.lower(right, &read)?];
        let (mut keys, mut residual) = (Vec::new(), Vec::new());
        for condition in conditions {
            match Key::of(&condition, &sides) {
                Some(key) => keys.push(key),
                None => residual.push(condition),
            }
        }
        // `x IN (subquery)` is hashed on x, and must see all of the subquery to know of its NULLs.
        let in_key = test.as_ref().and_then(|test| Key::of(test, &sides));
        let in_key =
            in_key.filter(|key| !key.null_matches && keys.is_empty() && residual.is_empty());
        let is_in = in_key.is_some();
        if is_in {
            (keys, test) = (in_key.into_iter().collect(), None);
        }

        let preference = if matches!(kind, JoinKind::Inner | JoinKind::Full) {
            1.0
        } else {
            RIGHT_SIDE_PREFERENCE
        };
        let builds_left = !is_in
            && !matches!(sides[LEFT].placement, Placement::Sorted)
            && weight(&sides, LEFT, &keys, &kind) * preference
                < weight(&sides, RIGHT, &keys, &kind);
        let label = Label::new(title(&kind, !keys.is_empty()))
            .with("Hash Cond", Detail::Conditions(keys.iter().map(Key::condition).collect()))
            .with(
                "Hashed Side",
                Detail::Text(if builds_left { "first" } else { "second" }.to_owned()),
            )
            .with(
                "Join Filter",
                Detail::Conditions(residual.iter().chain(&test).cloned().collect()),
            );
        if builds_left {
            sides.swap(0, 1);
            keys.iter_mut().for_each(|key| key.exprs.swap(0, 1));
        }
        let left = if builds_left { Side::Build } else { Side::Probe };
        let yields = yields_of(&kind, left, is_in);
        let (sides, is_partitioned) = self.bring_together(sides, &keys, yields, !is_in)?;
        let sides = self.relaying_keys(sides, &keys, yields)?;

        let mut layout: Vec<ColumnId> = match yields {
            Yield::Pairs { .. } => sides.iter().flat_map(|side| side.keep(needed).0).collect(),
            Yield::Rows(side, _) => sides[usize::from(side == Side::Build)].keep(needed).0,
        };
        let mut output = sources_of(&layout, &sides)?;
        output.extend(mark.map(|_| Source::Mark));
        layout.extend(mark);
        let key_projection = |side: usize| {
            Projection::new(
                keys.iter().map(|key| &key.exprs[side]),
                self.scope(&sides[side].layout),
            )
        };
        let spec = Spec {
            yields,
            at_most_one: (kind == JoinKind::Single).then_some(left),
            build_keys: key_projection(BUILD)?,
            probe_keys: key_projection(PROBE)?,
            null_matches: keys.iter().map(|key| key.null_matches).collect(),
            residual: self.residual(&residual, test.as_ref(), &sides)?,
            output,
            schema: self.schema(&layout),
            is_divisible: !keys.is_empty() && !matches!(sides[PROBE].placement, Placement::Sorted),
            filters: self.key_filters(&keys, &sides[PROBE], yields, is_partitioned),
        };

        let placement = placement_of(&sides, &keys, yields, is_partitioned);
        let mut origins = origins_of(&sides, &keys, &kind, yields, is_partitioned);
        origins.retain(|origin| layout.contains(&origin.column));
        let [probe, build] = sides.map(|side| side.step);
        let mut shape = Shape { rows, schema: spec.schema.clone(), ..Shape::like(&probe, label) };
        shape.inputs.insert(usize::from(!builds_left), build.report.clone());
        let operator = if is_partitioned {
            HashJoin::partitioned(spec, build, probe)
        } else {
            HashJoin::shared(spec, build, probe)
        };
        Ok(Lowered { step: self.step(operator, shape), layout, placement, origins })
    }

    /// Adds the moves that a join needs, and says whether it then works partition by partition.
    fn bring_together(
        &self,
        sides: [Lowered; 2],
        keys: &[Key],
        yields: Yield,
        may_partition: bool,
    ) -> Result<([Lowered; 2], bool)> {
        // Hosts that shared a hashed side would each yield the rows that they had not matched.
        let may_share = !(yields.ends_with_build() && is_scattered(&sides[PROBE].step));
        let prefers_sharing = may_share && should_filter_first(&sides, keys);
        if may_partition && are_colocated(&sides, keys) && !prefers_sharing {
            return Ok((sides, true));
        }
        let [mut probe, build] = sides;
        if may_share && matches!(build.placement, Placement::Replicated) {
            return Ok(([probe, build], false));
        }
        probe.step = self.pinned(probe.step);
        if matches!(probe.placement, Placement::Single | Placement::Sorted) {
            return Ok(([probe, self.gather(build)], false));
        }
        if may_partition && !keys.is_empty() && (!may_share || build.rows() > BROADCAST_ROWS_MAX) {
            if let Some(shuffle_keys) = self.keys_to_meet(&probe, PROBE, keys) {
                return Ok(([probe, self.shuffle(build, shuffle_keys)?], true));
            }
            let moves_less = probe.rows() + build.rows() < build.rows() * self.hosts() as f64;
            if !may_share || moves_less || build.rows() > SHARED_TABLE_ROWS_MAX {
                if let Some(shuffle_keys) = self.keys_to_meet(&build, BUILD, keys) {
                    return Ok(([self.shuffle(probe, shuffle_keys)?, build], true));
                }
                if let Some([probe_keys, build_keys]) = self.keys_to_shuffle_both(keys) {
                    let sides =
                        [self.shuffle(probe, probe_keys)?, self.shuffle(build, build_keys)?];
                    return Ok((sides, true));
                }
            }
        }
        Ok(match may_share {
            true => ([probe, self.broadcast(build)], false),
            false => ([self.gather(probe), self.gather(build)], false),
        })
    }

    fn keys_to_shuffle_both(&self, keys: &[Key]) -> Option<[Vec<Expr>; 2]> {
        let ty = |key: &Key, side: usize| key.exprs[side].ty(&self.columns);
        let are_alike = keys.iter().all(|key| distributes_alike(&ty(key, PROBE), &ty(key, BUILD)));
        let of_side = |side: usize| keys.iter().map(|key| key.exprs[side].clone()).collect();
        are_alike.then(|| [PROBE, BUILD].map(of_side))
    }

    /// The keys on which to shuffle the other side so that its rows meet those of `staying`.
    fn keys_to_meet(&self, staying: &Lowered, side: usize, keys: &[Key]) -> Option<Vec<Expr>> {
        let partner = |part: &KeyPart| {
            let mut partners =
                keys.iter().filter(|key| key.holds(side, part)).map(|key| &key.exprs[1 - side]);
            partners.find(|expr| distributes_alike(&part.ty, &expr.ty(&self.columns))).cloned()
        };
        staying
            .placement
            .key()
            .iter()
            .map(partner)
            .collect::<Option<Vec<_>>>()
            .filter(|keys| !keys.is_empty())
    }

    fn residual(
        &self,
        conditions: &[Expr],
        test: Option<&Expr>,
        sides: &[Lowered; 2],
    ) -> Result<Option<Residual>> {
        if conditions.is_empty() && test.is_none() {
            return Ok(None);
        }
        let layout: Vec<ColumnId> =
            also_reading(&ColumnSet::new(), conditions.iter().chain(test)).into_iter().collect();
        let scope = self.scope(&layout);
        Ok(Some(Residual {
            reads: sources_of(&layout, sides)?,
            schema: self.schema(&layout),
            conditions: Predicates::new(conditions, scope)?,
            test: test.map(|test| scope.evaluator(test)).transpose()?,
        }))
    }
}

fn yields_of(kind: &JoinKind, left: Side, is_in: bool) -> Yield {
    match kind {
        JoinKind::Inner => Yield::Pairs { keep_probe: false, keep_build: false },
        JoinKind::Full => Yield::Pairs { keep_probe: true, keep_build: true },
        JoinKind::Left | JoinKind::Single => {
            Yield::Pairs { keep_probe: left == Side::Probe, keep_build: left == Side::Build }
        }
        JoinKind::Semi => Yield::Rows(left, Rule::Matched),
        JoinKind::Anti => Yield::Rows(left, Rule::Unmatched),
        JoinKind::Mark { .. } => Yield::Rows(left, if is_in { Rule::MarkIn } else { Rule::Mark }),
    }
}

fn sources_of(layout: &[ColumnId], sides: &[Lowered; 2]) -> Result<Vec<Source>> {
    let source = |id: &ColumnId| {
        let within = |side: Side, index: usize| {
            Some(Source::Of(side, sides[index].layout.iter().position(|column| column == id)?))
        };
        (within(Side::Probe, PROBE).or_else(|| within(Side::Build, BUILD))).ok_or_else(|| {
            SqlError::internal(format!("column #{} is on neither side of a join", id.0))
        })
    };
    layout.iter().map(source).collect()
}

/// Whether every output row has this side's own values, and never NULLs in their place.
fn is_never_padded(yields: Yield, side: usize) -> bool {
    let (this, other) =
        if side == PROBE { (Side::Probe, Side::Build) } else { (Side::Build, Side::Probe) };
    match yields {
        Yield::Pairs { .. } => !yields.needs_unmatched(other),
        Yield::Rows(yielded, _) => yielded == this,
    }
}

fn placement_of(
    sides: &[Lowered; 2],
    keys: &[Key],
    yields: Yield,
    is_partitioned: bool,
) -> Placement {
    let both_whole = is_never_padded(yields, PROBE) && is_never_padded(yields, BUILD);
    let anchor = match &sides[PROBE].placement {
        Placement::Hashed(_) if is_never_padded(yields, PROBE) => PROBE,
        Placement::Hashed(_) if is_partitioned && is_never_padded(yields, BUILD) => BUILD,
        Placement::Single | Placement::Sorted => return sides[PROBE].placement.clone(),
        Placement::Replicated if matches!(sides[BUILD].placement, Placement::Replicated) => {
            return Placement::Replicated;
        }
        _ => return Placement::Spread,
    };
    let mut parts = sides[anchor].placement.key().to_vec();
    for (index, part) in parts.iter_mut().enumerate().filter(|_| both_whole) {
        let equal = keys
            .iter()
            .filter(|key| key.holds(PROBE, part))
            .filter_map(|key| underlying_column(&key.exprs[BUILD]));
        let mut equal: Vec<ColumnId> = equal.collect();
        if is_partitioned {
            equal.extend(&sides[BUILD].placement.key()[index].columns);
        }
        part.columns.extend(equal);
    }
    Placement::Hashed(parts)
}

/// The scans that a filter on the join's output may be passed down to.
fn origins_of(
    sides: &[Lowered; 2],
    keys: &[Key],
    kind: &JoinKind,
    yields: Yield,
    is_partitioned: bool,
) -> Vec<Origin> {
    let [mut probe, mut build] = [sides[PROBE].origins.clone(), sides[BUILD].origins.clone()];
    if !is_partitioned {
        build = moved(build);
        if yields.ends_with_build() {
            probe = moved(probe);
        }
    }
    let mut origins = Vec::new();
    if matches!(kind, JoinKind::Inner | JoinKind::Semi) {
        // Equal columns share their filters.
        let pair = |key: &Key| Some((key.exprs[PROBE].as_column()?, key.exprs[BUILD].as_column()?));
        let pairs: Vec<_> = keys.iter().filter_map(pair).collect();
        origins.extend(renamed_origins(&build, &pairs));
        origins.extend(renamed_origins(
            &probe,
            &pairs.iter().map(|&(a, b)| (b, a)).collect::<Vec<_>>(),
        ));
    }
    origins.extend(probe.into_iter().filter(|_| is_never_padded(yields, PROBE)));
    origins.extend(build.into_iter().filter(|_| is_never_padded(yields, BUILD)));
    origins
}
