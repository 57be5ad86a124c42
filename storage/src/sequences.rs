//! The positions of sequences, which no transaction owns.
//!
//! What is on disk is always at or ahead of what has been handed out, so a crash skips values and
//! never repeats one. A busy sequence reserves ever more values with each sync.

use std::collections::HashMap;

use parking_lot::Mutex;
use rocksdb::WriteBatch;
use threescore_types::{Result, bail};

use crate::FailPoint;
use crate::catalog::{Oid, Sequence};
use crate::format::records::{self, Space};
use crate::store::Store;

const RESERVATION_MIN: i128 = 32;
const RESERVATION_MAX: i128 = 65_536;

#[derive(Default)]
pub(crate) struct Sequences(Mutex<HashMap<Oid, Position>>);

struct Position {
    last: i64,
    called: bool,
    /// The value on disk: those between `last` and it can be handed out without a write.
    reserved: i64,
    reservation: i128,
}

impl Position {
    fn new(last: i64, called: bool) -> Self {
        Self { last, called, reserved: last, reservation: RESERVATION_MIN }
    }

    fn next(&self, sequence: &Sequence) -> Result<i64> {
        if !self.called {
            return Ok(self.last);
        }
        let Sequence { name, increment, min, max, cycle, .. } = sequence;
        match self.last.checked_add(*increment).filter(|next| (min..=max).contains(&next)) {
            Some(next) => Ok(next),
            None if *cycle => Ok(if *increment > 0 { *min } else { *max }),
            None => {
                let (word, end) = if *increment > 0 { ("maximum", max) } else { ("minimum", min) };
                bail!(
                    SequenceGeneratorLimitExceeded,
                    "nextval: reached {word} value of sequence \"{name}\" ({end})"
                )
            }
        }
    }
}

impl Sequences {
    pub fn next(&self, store: &Store, sequence: &Sequence) -> Result<i64> {
        self.with_position(store, sequence, |position| {
            let next = position.next(sequence)?;
            let covered =
                position.last.min(position.reserved)..=position.last.max(position.reserved);
            if next == position.last || !covered.contains(&next) {
                let end = i128::from(next) + i128::from(sequence.increment) * position.reservation;
                let end = end.min(sequence.max.into()).max(sequence.min.into()) as i64;
                FailPoint::SequenceReserve.hit()?;
                store.write_durably(record(sequence.position_id(), end, true)?)?;
                position.reserved = end;
                position.reservation = RESERVATION_MAX.min(position.reservation * 2);
            }
            (position.last, position.called) = (next, true);
            Ok(next)
        })
    }

    pub fn set(&self, store: &Store, sequence: &Sequence, value: i64, called: bool) -> Result<()> {
        let (id, Sequence { name, min, max, .. }) = (sequence.position_id(), sequence);
        if !(min..=max).contains(&&value) {
            bail!(
                NumericValueOutOfRange,
                "setval: value {value} is out of bounds for sequence \"{name}\" ({min}..{max})"
            );
        }
        let mut positions = self.0.lock();
        store.write_durably(record(id, value, called)?)?;
        positions.insert(id, Position::new(value, called));
        Ok(())
    }

    pub fn position(&self, store: &Store, sequence: &Sequence) -> Result<(i64, bool)> {
        self.with_position(store, sequence, |position| Ok((position.last, position.called)))
    }

    pub fn forget(&self, id: Oid, batch: &mut WriteBatch) {
        self.0.lock().remove(&id);
        batch.delete(Space::Sequences.key(id));
    }

    /// Gives back what is reserved, so that a clean restart skips nothing.
    pub fn save(&self, store: &Store) -> Result<()> {
        for (id, position) in self.0.lock().iter_mut() {
            *position = Position::new(position.last, position.called);
            store.write(record(*id, position.last, position.called)?)?;
        }
        Ok(())
    }

    fn with_position<T>(
        &self,
        store: &Store,
        sequence: &Sequence,
        action: impl FnOnce(&mut Position) -> Result<T>,
    ) -> Result<T> {
        let mut positions = self.0.lock();
        if let Some(position) = positions.get_mut(&sequence.position_id()) {
            return action(position);
        }
        let (last, called) = match store.get(&Space::Sequences.key(sequence.position_id()))? {
            Some(record) => records::from_binary(&record, "sequence")?,
            None => (sequence.start, false),
        };
        action(positions.entry(sequence.position_id()).or_insert(Position::new(last, called)))
    }
}

fn record(id: Oid, last: i64, called: bool) -> Result<WriteBatch> {
    let mut batch = WriteBatch::default();
    batch.put(Space::Sequences.key(id), records::to_binary(&(last, called))?);
    Ok(batch)
}
