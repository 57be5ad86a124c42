//! Takes a join's keys to the scans below a shuffle, which run on every host.
//!
//! A host's own table has only its share of the keys, and may not be built yet when another host
//! sets the scan off. So each host collects all the keys, and its scans wait for them. The filter
//! is then the same everywhere, as one below an aggregate must be.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::compute::concat;
use futures::{StreamExt, TryStreamExt};
use threescore_types::{Result, batch_of};

use super::KeyFilterSlots;
use crate::distributed::Exchange;
use crate::eval::Projection;
use crate::keys::KeyFilter;
use crate::lanes::Once;
use crate::movement::Broadcast;
use crate::step::{BatchStream, Operator};

/// A side with more rows than this was misjudged, and gives no filter.
const KEYS_MAX: usize = 1 << 20;

/// The filters, once they are in their slots.
pub type Relay = Once<Vec<Arc<KeyFilter>>>;

/// Yields the keys of this host's rows to each host that asks.
pub struct Keys {
    pub rows: Arc<Broadcast>,
    pub keys: Projection,
}

impl Operator for Keys {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        let rows = Arc::clone(&self.rows).stream(partition);
        let keys = move |rows: RecordBatch| batch_of(self.keys.evaluate(&rows)?, rows.num_rows());
        rows.map(move |rows| keys(rows?)).boxed()
    }
}

/// There are slots for each column of `keys`.
pub fn relay(keys: Exchange, slots: Vec<Arc<KeyFilterSlots>>) -> Relay {
    Once::new(async move {
        let (mut stream, mut batches, mut rows) = (Arc::new(keys).stream(0), Vec::new(), 0);
        while let Some(batch) = stream.try_next().await? {
            rows += batch.num_rows();
            if rows > KEYS_MAX {
                return Ok(Vec::new());
            }
            batches.push(batch);
        }
        publish(&batches, &slots)
    })
}

fn publish(batches: &[RecordBatch], slots: &[Arc<KeyFilterSlots>]) -> Result<Vec<Arc<KeyFilter>>> {
    let mut filters = Vec::new();
    for (column, slots) in slots.iter().enumerate().filter(|_| !batches.is_empty()) {
        let keys: Vec<&dyn Array> = batches.iter().map(|it| it.column(column).as_ref()).collect();
        filters.extend(slots.publish(0, &concat(&keys)?));
    }
    Ok(filters)
}
