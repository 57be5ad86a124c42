//! Who has a core, and who is next.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Share, cores};

/// On the shares' clocks: how far behind an idle share may be, and how far ahead any.
const CREDIT_MICROS: i64 = 200_000;
const DEBT_MICROS: i64 = 2_000_000;
/// A share that is this far behind one that is running takes its core.
const URGENT_MICROS: i64 = 50_000;
/// Until those that it displaces can pause, an urgent lane runs beside them.
const SEATS_PER_CORE_MAX: usize = 3;

pub struct Turns<L> {
    seated: Vec<Entry<L>>,
    waiting: Vec<Entry<L>>,
    /// That of the busy share furthest behind. It never goes back.
    clock: i64,
}

pub struct Entry<L> {
    pub lane: L,
    pub share: Arc<Share>,
    /// While it waits, its place among those of its share. Then, when it was seated.
    pub time: Instant,
}

impl<L: Clone> Turns<L> {
    pub const fn new() -> Self {
        Self { seated: Vec::new(), waiting: Vec::new(), clock: 0 }
    }

    /// Of the seated shares, counting the turns that they are in.
    fn furthest_ahead(&self) -> Option<(&Share, i64)> {
        let clocks =
            self.seated.iter().map(|it| (&*it.share, it.share.clock_after(it.time.elapsed())));
        clocks.max_by_key(|(_, clock)| *clock)
    }

    fn has_seat_for(&self, share: &Share) -> bool {
        let is_overtaken = |(other, clock): (&Share, i64)| {
            !std::ptr::eq(other, share) && share.clock() + URGENT_MICROS < clock
        };
        self.seated.len() < cores()
            || (self.seated.len() < SEATS_PER_CORE_MAX * cores()
                && self.furthest_ahead().is_some_and(is_overtaken))
    }

    /// Says whether it is seated.
    pub fn arrive(&mut self, entry: Entry<L>) -> bool {
        entry.share.clock.fetch_max(self.clock - CREDIT_MICROS, Relaxed);
        if !self.has_seat_for(&entry.share) {
            self.waiting.push(entry);
            return false;
        }
        self.seated.push(Entry { time: Instant::now(), ..entry });
        self.choose_who_yields();
        true
    }

    fn choose_who_yields(&self) {
        self.seated.iter().for_each(|entry| entry.share.must_yield.store(false, Relaxed));
        if self.seated.len() > cores()
            && let Some((share, _)) = self.furthest_ahead()
        {
            share.must_yield.store(true, Relaxed);
        }
    }

    pub fn charge(&mut self, share: &Share, time: Duration) {
        share.clock.store(share.clock_after(time).min(self.clock + DEBT_MICROS), Relaxed);
        share.used_micros.fetch_add(time.as_micros() as i64, Relaxed);
        share.must_yield.store(false, Relaxed);
        let busy = self.seated.iter().chain(&self.waiting).map(|entry| entry.share.clock());
        self.clock = self.clock.max(busy.min().unwrap_or(0));
    }

    /// Removes a lane, queues `again`, and gives those who are seated in its place.
    pub fn leave(&mut self, is_lane: impl Fn(&L) -> bool, again: Option<Entry<L>>) -> Vec<L> {
        self.seated.retain(|entry| !is_lane(&entry.lane));
        self.waiting.retain(|entry| !is_lane(&entry.lane));
        self.waiting.extend(again);
        let mut seated = Vec::new();
        let rank = |(_, entry): &(usize, &Entry<L>)| (entry.share.clock(), entry.time);
        while let Some((best, entry)) = self.waiting.iter().enumerate().min_by_key(rank)
            && self.has_seat_for(&entry.share)
        {
            let entry = self.waiting.swap_remove(best);
            seated.push(entry.lane.clone());
            self.seated.push(Entry { time: Instant::now(), ..entry });
        }
        self.choose_who_yields();
        seated
    }
}

#[cfg(test)]
mod tests {
    use super::super::TIME_SLICE;
    use super::*;

    /// Each of two shares keeps more lanes busy than there are cores.
    #[test]
    fn turns_follow_the_weights() {
        let (mut turns, shares) = (Turns::new(), [Share::new(1000), Share::new(3000)]);
        let entry =
            |lane: usize| Entry { lane, share: shares[lane % 2].clone(), time: Instant::now() };
        (0..4 * cores()).for_each(|lane| _ = turns.arrive(entry(lane)));
        for _ in 0..4000 * cores() {
            let lane = turns.seated[0].lane;
            turns.charge(&shares[lane % 2], TIME_SLICE);
            turns.leave(|it| *it == lane, Some(entry(lane)));
        }
        let ratio = shares[1].used().div_duration_f64(shares[0].used());
        assert!((2.9..3.1).contains(&ratio), "{ratio}");
    }
}
