//! Rowgroups that compute nodes write for a transaction on the control node.
//!
//! A node stores its files under the transaction's lease and reports their manifests. They are litter
//! until the control node has given each a run and a pointer, and commits.

use std::sync::Arc;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, datetime};

use super::{DELTA_LOAD_BYTES_MAX, DELTA_ROWS_MAX, Deal, Load, STRAY_ROWS_MAX, encode};
use crate::catalog::Table;
use crate::encryption::{self, Key};
use crate::format::records::{self, Cause, Manifest, Origin};
use crate::shared::{Depot, Pointer, Prefix};

/// What a node needs in order to write a table's files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Consignment {
    /// As JSON.
    pub(crate) table: Vec<u8>,
    pub(crate) prefix: Prefix,
    pub(crate) key: Option<Key>,
}

#[derive(Serialize, Deserialize)]
pub struct ConsignedRun {
    pub(crate) partition: usize,
    pub(crate) pointer: Pointer,
    pub(crate) manifest: Manifest,
}

/// What became of a load on a node.
#[derive(Default)]
pub struct Delivery {
    pub runs: Vec<ConsignedRun>,
    /// Rows too few for a file, for the control node's deltastore: a column list for each batch.
    pub remainder: Vec<Vec<ArrayRef>>,
}

pub struct NodeWriter {
    consignment: Consignment,
    table: Arc<Table>,
    depot: Arc<Depot>,
    load: Load,
}

impl NodeWriter {
    pub fn new(consignment: Consignment, depot: &Arc<Depot>) -> Result<Self> {
        let table = records::from_json(&consignment.table, "table")?;
        Ok(Self { consignment, table, depot: Arc::clone(depot), load: Load::default() })
    }

    /// Takes a batch of all the table's columns, unless it has a NULL where none may be.
    pub fn accept(&mut self, columns: &[ArrayRef], rows: usize) -> bool {
        let mut pairs = self.table.columns.iter().zip(columns);
        let is_valid = pairs.all(|(column, array)| !column.not_null || array.null_count() == 0);
        if is_valid {
            self.load.push(columns, rows);
        }
        is_valid
    }

    pub fn is_full(&self, allowed_bytes: usize) -> bool {
        let most = super::run_bytes_max(self.depot.segments.capacity_bytes());
        self.load.is_full(Load::bytes_max(allowed_bytes, most))
    }

    /// Ends the load. The work, which blocks, is left to whoever calls the result.
    pub fn take_load(&mut self, is_cut: bool) -> impl FnOnce() -> Result<Delivery> + use<> {
        let (load, table) = (std::mem::take(&mut self.load), Arc::clone(&self.table));
        let (Consignment { prefix, key, .. }, depot) =
            (self.consignment.clone(), self.depot.clone());
        move || {
            let mut delivery = Delivery::default();
            if !is_cut && load.rows < DELTA_ROWS_MAX && load.bytes < DELTA_LOAD_BYTES_MAX {
                return Ok(Delivery { remainder: load.into_batches(), ..delivery });
            }
            for part in load.split(&table) {
                let (partition, load) = part?;
                if table.partitioning.is_some() && load.rows < STRAY_ROWS_MAX {
                    delivery.remainder.extend(load.into_batches());
                    continue;
                }
                let (created, memory_bytes) = (datetime::now(), load.bytes as u64);
                let origin = Origin { cause: Cause::Load, is_cut, created, memory_bytes };
                let (deal, order) = (Deal::new(load.rows, rand::random()), load.sorted(&table)?);
                let form = &table.partitions[partition];
                // A file does not hold its run's id, so that can be given later.
                let run = load.arrange(0, &table, form.fields(), deal, order);
                let (manifest, bytes) = encode::encode_file(&run, origin, form.is_archive())?;
                let stored = encryption::as_stored(bytes, key.as_ref());
                let pointer = Pointer::store(&*depot.objects, prefix, stored)?;
                delivery.runs.push(ConsignedRun { partition, pointer, manifest });
            }
            Ok(delivery)
        }
    }
}
