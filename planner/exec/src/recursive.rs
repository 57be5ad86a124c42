//! WITH RECURSIVE. Rounds run only as their rows are read, so a LIMIT ends an endless recursion.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use threescore_types::Result;

use crate::batch;
use crate::eval::Projection;
use crate::keys::KeyIndex;
use crate::lanes::Once;
use crate::memory::Reservation;
use crate::movement::Stored;
use crate::spill::{Pile, Stash};
use crate::step::{self, BatchStream, Operator, Step};

pub struct Recursive {
    pub seed: Step,
    /// Makes the next round from the last one's rows. A step runs once, so each round has its own.
    pub round: Box<dyn Fn(Once<Stored>) -> Result<Step> + Send + Sync>,
    /// With UNION, what tells a row from those seen before: its keys, and their types.
    pub distinct: Option<(Projection, SchemaRef)>,
}

struct Rounds {
    recursive: Arc<Recursive>,
    current: BatchStream,
    /// What the current round has yielded, and where that is kept.
    yielded: (Pile, Arc<Stash>),
    seen: Option<(KeyIndex, Reservation)>,
}

impl Rounds {
    fn new(recursive: Arc<Recursive>) -> Result<Self> {
        let run = &recursive.seed.run;
        let index = |(_, keys): &(_, SchemaRef)| {
            KeyIndex::new(keys.fields().iter().map(|field| field.data_type()), 0)
        };
        let seen = recursive.distinct.as_ref().map(index).transpose()?;
        Ok(Self {
            current: recursive.seed.stream(0),
            yielded: (Vec::new(), Stash::new(run)),
            seen: seen.map(|index| (index, run.reserve("recursive query"))),
            recursive,
        })
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(mut rows) = self.current.try_next().await? {
                if let (Some((index, memory)), Some((keys, _))) =
                    (&mut self.seen, &self.recursive.distinct)
                {
                    let new_rows =
                        UInt32Array::from(index.intern(&keys.evaluate(&rows)?, &mut Vec::new())?);
                    memory.resize(index.size_bytes())?;
                    rows = batch::take_rows(&rows, &new_rows)?;
                }
                if rows.num_rows() > 0 {
                    self.yielded.0.push(self.yielded.1.put(rows.clone())?);
                }
                return Ok(Some(rows));
            }
            if self.yielded.0.is_empty() {
                return Ok(None);
            }
            let fresh = (Vec::new(), Stash::new(&self.recursive.seed.run));
            let (pile, _) = std::mem::replace(&mut self.yielded, fresh);
            self.current = (self.recursive.round)(Stored::from_pile(pile))?.stream(0);
        }
    }
}

impl Operator for Recursive {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::after(async move {
            let next = |mut rounds: Rounds| async move {
                Ok(rounds.next().await?.map(|rows| (rows, rounds)))
            };
            Ok(stream::try_unfold(Rounds::new(self)?, next).boxed())
        })
    }
}
