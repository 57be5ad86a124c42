//! `random()` and `setseed()`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use threescore_types::bail;

use crate::registry::Registry;

/// A session's sequence of random numbers. It is not fit for secrets.
pub struct RandomSource(Mutex<SmallRng>);

impl Default for RandomSource {
    fn default() -> Self {
        Self(Mutex::new(SmallRng::from_rng(&mut rand::rng())))
    }
}

impl RandomSource {
    fn generator(&self) -> MutexGuard<'_, SmallRng> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn register(registry: &mut Registry) {
    let random = registry.scalar("random() -> float8", |call| {
        let mut generator = call.context.session.random_source().generator();
        call.map_rows(|_| Ok(generator.random::<f64>()))
    });
    random.volatile().infallible();

    let set_seed = registry.scalar("setseed(float8) -> void", |call| {
        call.map1(|seed: f64| {
            if !(-1.0..=1.0).contains(&seed) {
                bail!(
                    InvalidParameterValue,
                    "setseed parameter {seed} is out of allowed range [-1,1]"
                );
            }
            *call.context.session.random_source().generator() =
                SmallRng::seed_from_u64(seed.to_bits());
            Ok("")
        })
    });
    set_seed.volatile();
}
