//! Decides which of the waiting requests start, and with what grants.
//!
//! What no group has reserved is the *shared pool*. A request takes first from its group's
//! reservation and then from the pool, up to the group's cap.

use std::cmp::Reverse;
use std::collections::HashMap;

use threescore_storage::Oid;

use super::classify::Class;
use super::policy::Source;
use super::{Level, WHOLE};

/// In one database.
const DYNAMIC_RUNNING_MAX: usize = 32;

/// A database, and one of its groups.
pub type GroupKey = (Oid, Oid);

/// A request that runs or waits. It keeps the settings that it came with.
#[derive(Clone)]
pub struct Claim {
    pub database: Oid,
    pub level: Level,
    pub class: Class,
    pub grant: Option<Grant>,
}

#[derive(Clone, Copy)]
pub struct Grant {
    pub share: u32,
    pub draws_on_pool: bool,
    /// It runs although nothing is left for it, so it is not held against the reservations.
    is_extra: bool,
}

impl Claim {
    pub fn group(&self) -> GroupKey {
        (self.database, self.class.group.declared.id)
    }

    fn is_dynamic(&self) -> bool {
        self.class.group.source == Source::DynamicClass
    }
}

/// Why a request cannot start.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    Cap,
    RunningLimit,
    Pool,
}

/// What the running requests take.
pub struct Usage<'a> {
    reservations: &'a HashMap<GroupKey, u32>,
    by_group: HashMap<GroupKey, u32>,
    /// Requests by database: all, and those under dynamic classes.
    running: HashMap<Oid, (usize, usize)>,
    total: u32,
}

impl<'a> Usage<'a> {
    pub fn of<'c>(
        claims: impl Iterator<Item = &'c Claim>,
        reservations: &'a HashMap<GroupKey, u32>,
    ) -> Self {
        let (by_group, running) = Default::default();
        let mut usage = Self { reservations, by_group, running, total: 0 };
        claims.for_each(|claim| usage.add(claim));
        usage
    }

    fn add(&mut self, claim: &Claim) {
        let Some(grant) = claim.grant else { return };
        *self.by_group.entry(claim.group()).or_default() += grant.share;
        self.total += if grant.is_extra { 0 } else { grant.share };
        let (all, dynamic) = self.running.entry(claim.database).or_default();
        (*all, *dynamic) = (*all + 1, *dynamic + usize::from(claim.is_dynamic()));
    }

    pub fn used_by(&self, group: GroupKey) -> u32 {
        self.by_group.get(&group).copied().unwrap_or(0)
    }

    pub fn reserved_for(&self, group: GroupKey) -> u32 {
        self.reservations.get(&group).copied().unwrap_or(0)
    }

    fn drawn_from_pool(&self) -> u32 {
        self.by_group
            .iter()
            .map(|(group, used)| used.saturating_sub(self.reserved_for(*group)))
            .sum()
    }

    /// Reserved or granted. It can exceed the whole, as each database may reserve all of it.
    pub fn promised(&self) -> u32 {
        self.reservations.values().sum::<u32>() + self.drawn_from_pool()
    }

    /// Without `may_draw`, it offers only what the group has reserved.
    fn offer(&self, claim: &Claim, may_draw: bool) -> Result<Grant, Obstacle> {
        let (group, used) = (&claim.class.group, self.used_by(claim.group()));
        let cap = if group.cap == 0 { claim.level.floor } else { group.cap };
        let needed = group.request_min.min(cap);
        let own = self.reserved_for(claim.group()).saturating_sub(used);
        let pool = if may_draw { WHOLE.saturating_sub(self.promised()) } else { 0 };
        if used + needed > cap {
            // A cap that is only what the reservations leave is the end of the pool.
            let is_whole_pool = group.declared.cap == WHOLE || group.cap < group.declared.cap;
            let awaits_pool = is_whole_pool && cap > group.min && needed > own + pool;
            return Err(if awaits_pool { Obstacle::Pool } else { Obstacle::Cap });
        }
        let (all, dynamic) = self.running.get(&claim.database).copied().unwrap_or_default();
        if all >= claim.level.running_max || (claim.is_dynamic() && dynamic >= DYNAMIC_RUNNING_MAX)
        {
            return Err(Obstacle::RunningLimit);
        }
        // A new reservation is of no use until those who were there before have left.
        let available = (own + pool).min(WHOLE.saturating_sub(self.total));
        if needed <= available {
            let share = group.request_max.min(available).min(cap - used);
            return Ok(Grant { share, draws_on_pool: share > own, is_extra: false });
        }
        // Reservations have left less than it needs, so no wait would ever end.
        if may_draw && used == 0 && own < needed && self.drawn_from_pool() == 0 {
            let share = (own + pool).max(claim.level.floor).min(needed);
            return Ok(Grant { share, draws_on_pool: true, is_extra: true });
        }
        Err(Obstacle::Pool)
    }

    /// Grants what can start, of the claims that wait, which are in order of arrival.
    pub fn admit<'c>(&mut self, waiting: impl Iterator<Item = &'c mut Claim>) {
        let mut waiting: Vec<_> = waiting.collect();
        waiting.sort_by_key(|claim| Reverse(claim.class.importance));
        // For each group, the most important request that could not start.
        let mut blocked: Vec<(&Claim, Obstacle)> = Vec::new();
        for claim in waiting {
            let ahead = blocked.iter().filter(|it| it.0.class.importance > claim.class.importance);
            if ahead.clone().any(|(it, _)| it.group() == claim.group()) {
                continue;
            }
            let may_draw = !ahead.clone().any(|(it, obstacle)| obstacle.closes_pool(it, claim));
            match self.offer(claim, may_draw) {
                Ok(grant) => {
                    claim.grant = Some(grant);
                    self.add(claim);
                }
                Err(_) if !may_draw => {}
                Err(_) if blocked.iter().any(|(it, _)| it.group() == claim.group()) => {}
                Err(obstacle) => blocked.push((claim, obstacle)),
            }
        }
    }
}

impl Obstacle {
    /// Whether a less important request must leave the pool to one that waits for this reason.
    fn closes_pool(self, waiting: &Claim, other: &Claim) -> bool {
        match self {
            Self::Cap => false,
            Self::RunningLimit => waiting.database == other.database,
            Self::Pool => true,
        }
    }
}
