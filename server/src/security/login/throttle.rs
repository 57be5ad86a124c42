//! Slows down the guessing of passwords.
//!
//! After a few failures, the attempts from an address take turns, further and further apart.
//! Nobody is locked out, as a lock would let anyone keep a user away.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::sync::Cache;
use parking_lot::Mutex;
use threescore_types::{Result, sql_error};
use threescore_wire::Attempt;

/// For one name from one address, and for all names from it: the failures that cost nothing, and
/// the longest gap between two attempts.
const ALLOWANCES: [(u32, Duration); 2] =
    [(5, Duration::from_secs(1)), (50, Duration::from_millis(200))];
const FIRST_GAP: Duration = Duration::from_millis(100);
/// An attempt that would wait longer is refused.
const WAIT_MAX: Duration = Duration::from_secs(10);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
const SOURCES_MAX: u64 = 100_000;
/// No name is longer, so the rest of what a client sends need not be kept.
const NAME_BYTES_MAX: usize = 128;

type Source = (IpAddr, Option<String>);

pub struct Throttle(Cache<Source, Arc<Mutex<Record>>>);

#[derive(Default)]
struct Record {
    failures: u32,
    last_turn: Option<Instant>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(SOURCES_MAX).time_to_live(FORGOTTEN_AFTER).build())
    }
}

fn sources(attempt: &Attempt) -> [Source; 2] {
    let address = match attempt.address.ip().to_canonical() {
        // Whoever has one address of IPv6 has the whole /64.
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        other => other,
    };
    let name = &attempt.user[..attempt.user.floor_char_boundary(NAME_BYTES_MAX)];
    [(address, Some(name.to_owned())), (address, None)]
}

impl Throttle {
    /// Gives the attempt its turn, and says how far off that is.
    pub fn delay(&self, attempt: &Attempt) -> Result<Duration> {
        let (now, mut longest) = (Instant::now(), Duration::ZERO);
        for (source, (free, gap_max)) in sources(attempt).iter().zip(ALLOWANCES) {
            let Some(record) = self.0.get(source) else { continue };
            let mut record = record.lock();
            let Some(excess) = record.failures.checked_sub(free) else { continue };
            let gap = (FIRST_GAP * (1 << excess.min(8))).min(gap_max);
            let turn = record.last_turn.map_or(now, |last| last.max(now)) + gap;
            if turn - now > WAIT_MAX {
                return Err(sql_error!(
                    InvalidAuthorizationSpecification,
                    "too many failed logins"
                )
                .hint("Wait a few seconds before trying again."));
            }
            (record.last_turn, longest) = (Some(turn), longest.max(turn - now));
        }
        Ok(longest)
    }

    /// Gives the recent failures from the attempt's address.
    pub fn fail(&self, attempt: &Attempt) -> u32 {
        let [_, from_address] = sources(attempt).map(|source| {
            let record = self.0.get(&source).unwrap_or_default();
            record.lock().failures += 1;
            // Inserted again, so that it is kept from now.
            self.0.insert(source, Arc::clone(&record));
            record.lock().failures
        });
        from_address
    }

    /// Gives the failures under this name that came before, and forgets them.
    pub fn succeed(&self, attempt: &Attempt) -> u32 {
        let [of_name, _] = sources(attempt);
        self.0.remove(&of_name).map_or(0, |record| record.lock().failures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt(user: &str, address: &str) -> Attempt {
        Attempt { user: user.into(), parameters: Vec::new(), address: address.parse().unwrap() }
    }

    #[test]
    fn failures_slow_only_their_own_name_and_network() {
        let (throttle, guesser) = (Throttle::default(), attempt("ann", "[2001:db8::1]:1"));
        for _ in 0..5 {
            assert_eq!(throttle.delay(&guesser), Ok(Duration::ZERO));
            throttle.fail(&guesser);
        }
        assert!(throttle.delay(&attempt("ann", "[2001:db8::2]:2")).unwrap() >= FIRST_GAP);
        for bystander in [attempt("bob", "[2001:db8::1]:1"), attempt("ann", "192.0.2.1:1")] {
            assert_eq!(throttle.delay(&bystander), Ok(Duration::ZERO));
        }
        assert!((0..1000).any(|_| throttle.delay(&guesser).is_err()));
        assert_eq!(throttle.succeed(&guesser), 5);
        assert_eq!(throttle.delay(&guesser), Ok(Duration::ZERO));
    }

    #[test]
    fn trying_many_names_slows_the_address() {
        let throttle = Throttle::default();
        for number in 0..50 {
            throttle.fail(&attempt(&format!("user{number}"), "192.0.2.1:1"));
        }
        assert!(throttle.delay(&attempt("another", "192.0.2.1:1")).unwrap() >= FIRST_GAP);
    }
}
