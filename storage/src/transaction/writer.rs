//! Adds rows to a table, in bounded memory.
//!
//! Batches gather until they make a full load, which another thread stores, a run for each
//! partition, while the caller goes on to fill the next. A load that ends before it has made one,
//! and is small, goes to the deltastore.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arrow::array::{ArrayRef, RecordBatch};
use hashbrown::HashSet;
use threescore_resources::cpu::{self, Niceness, Share};
use threescore_types::{Result, SqlError};

use super::keys::{KeyGuard, KeyHolder};
use super::{LockMode, Transaction};
use crate::catalog::{Key, Table};
use crate::format::records::{self, Cause};
use crate::rows::{
    ConsignedRun, Consignment, DELTA_LOAD_BYTES_MAX, DELTA_ROWS_MAX, Deal, DeltaBlock, Destination,
    Files, Load, RowgroupFile, RunId, STRAY_ROWS_MAX, Source, StoredRun, run_of,
};
use crate::shared::Lease;

/// Batches have all the table's columns, in order. The names in their schema do not matter.
pub struct Writer {
    transaction: Transaction,
    table: Arc<Table>,
    guards: Vec<KeyGuard>,
    load: Load,
    allowed_bytes: usize,
    /// The runs stored so far.
    runs: HashSet<RunId>,
    encoding: Option<JoinHandle<Result<WrittenParts>>>,
    duplicate_row: Option<usize>,
    lease: Option<Lease>,
}

/// Each with the place of its partition.
type WrittenParts = Vec<(usize, Written)>;

enum Written {
    Stored(Arc<RowgroupFile>),
    Delta(DeltaBlock),
}

/// Where a load stands among those of its writer.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The only one, and small.
    Small,
    Cut,
    Last,
}

impl Transaction {
    pub fn writer(&self, table: &Arc<Table>) -> Result<Writer> {
        let keyed = table.enforced_keys().next().is_some();
        let mode = if keyed { LockMode::Write } else { LockMode::Insert };
        self.0.state.lock().require_lock(table, mode)?;
        let guards = table.enforced_keys().map(|key| KeyGuard::new(table, key));
        Ok(Writer {
            transaction: self.clone(),
            table: table.clone(),
            guards: guards.collect::<Result<_>>()?,
            load: Load::default(),
            allowed_bytes: self.0.state.lock().load_bytes_max,
            runs: HashSet::new(),
            encoding: None,
            duplicate_row: None,
            lease: None,
        })
    }
}

impl Writer {
    /// Enforces the unique keys, seeing the transaction's deletes so far.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check_types(batch.columns())?;
        for start in (0..batch.num_rows()).step_by(Load::PART_ROWS_MAX) {
            let part = batch.slice(start, Load::PART_ROWS_MAX.min(batch.num_rows() - start));
            self.claim_keys(part.columns(), start)?;
            self.load.push(part.columns(), part.num_rows());
            let key_bytes: usize = self.guards.iter().map(|guard| guard.pending_bytes).sum();
            if self.load.is_full(self.load_bytes_max().saturating_sub(key_bytes)) {
                self.start_storing()?;
            }
        }
        Ok(())
    }

    fn load_bytes_max(&self) -> usize {
        Load::bytes_max(self.allowed_bytes, self.transaction.database().run_bytes_max)
    }

    /// Lets compute nodes write files for the table, unless only the control node can.
    pub fn consign(&mut self) -> Result<Option<Consignment>> {
        let table = &self.table;
        if !table.storage.is_columnstore() || !self.guards.is_empty() || table.columns.is_empty() {
            return Ok(None);
        }
        let Some((lease, key)) = self.transaction.database().files.encryption.lease()? else {
            return Ok(None);
        };
        let prefix = self.lease.insert(lease).prefix;
        Ok(Some(Consignment { table: records::to_json(table)?, prefix, key }))
    }

    /// Takes the files that the nodes have written, and counts their rows.
    pub fn adopt(&mut self, runs: Vec<ConsignedRun>) -> Result<u64> {
        let (files, mut rows) = (self.transaction.database().files.clone(), 0);
        for ConsignedRun { partition, pointer, manifest } in runs {
            rows += manifest.summary.rows;
            let run = StoredRun::new(files.adopt(manifest, &pointer)?, |_| None);
            for (_, columns) in self.table.lookup_indexes() {
                Source::Run(&run).index(
                    self.table.partitions[partition].fields(),
                    &columns,
                    &files,
                )?;
            }
            self.stage(vec![(partition, Written::Stored(run.file))])?;
        }
        Ok(rows)
    }

    /// The row of the last batch that broke a key.
    pub fn duplicate_row(&self) -> Option<usize> {
        self.duplicate_row
    }

    /// For ON CONFLICT: who holds each row's value of this key.
    pub fn find(&mut self, key: &Key, batch: &RecordBatch) -> Result<Vec<KeyHolder>> {
        self.check_types(batch.columns())?;
        let guard = self.guards.iter().find(|guard| guard.key.id == key.id);
        let guard = guard.ok_or_else(|| SqlError::internal("the key is not enforced"))?;
        let (_, mut holders) = guard.find(&self.transaction.reader(), batch.columns())?;
        for holder in &mut holders {
            if matches!(holder, KeyHolder::Row(id) if self.runs.contains(&run_of(*id))) {
                *holder = KeyHolder::Written;
            }
        }
        Ok(holders)
    }

    /// Hands the rest of the rows to the transaction. After an error instead, roll back.
    pub fn finish(mut self) -> Result<()> {
        let is_first = self.runs.is_empty() && self.encoding.is_none();
        let is_small = self.load.rows < DELTA_ROWS_MAX && self.load.bytes < DELTA_LOAD_BYTES_MAX;
        if self.load.rows == 0 {
            return self.finish_storing();
        }
        let written =
            self.take_load(if is_first && is_small { Place::Small } else { Place::Last })();
        self.finish_storing()?;
        self.stage(written?)
    }

    fn check_types(&self, columns: &[ArrayRef]) -> Result<()> {
        let expected = self.table.columns.iter().map(|column| column.ty.arrow());
        if !expected.eq(columns.iter().map(|array| array.data_type().clone())) {
            let name = &self.table.name;
            return Err(SqlError::internal(format_args!("a batch does not fit table \"{name}\"")));
        }
        Ok(())
    }

    fn claim_keys(&mut self, columns: &[ArrayRef], first_row: usize) -> Result<()> {
        if self.guards.is_empty() {
            return Ok(());
        }
        let reader = self.transaction.reader();
        let mut violations = Vec::new();
        for (place, guard) in self.guards.iter_mut().enumerate() {
            violations.extend(guard.claim(&reader, columns)?.map(|row| (row, place)));
        }
        let Some((row, place)) = violations.into_iter().min() else { return Ok(()) };
        self.duplicate_row = Some(first_row + row);
        let schema = reader.catalog().schema(self.table.schema).map(|schema| &schema.name);
        Err(self.guards[place].violation(columns, row).schema(schema))
    }

    /// Ends the load. The work is left to whoever calls the result.
    fn take_load(&mut self, place: Place) -> impl FnOnce() -> Result<WrittenParts> + use<> {
        let (load, table) = (std::mem::take(&mut self.load), self.table.clone());
        let files = self.transaction.database().files.clone();
        let rows_before = self.transaction.reader().rows(&table);
        move || write_load(load, &table, &files, place, rows_before)
    }

    fn start_storing(&mut self) -> Result<()> {
        self.finish_storing()?;
        let builder = thread::Builder::new().name("encoder".into());
        let (store, share) = (self.take_load(Place::Cut), Share::current());
        self.encoding = Some(builder.spawn(move || {
            cpu::adopt_thread(share);
            Niceness::Encoding.apply_to_thread();
            store()
        })?);
        self.guards.iter_mut().for_each(KeyGuard::forget);
        // The next key check has to see these rows.
        if self.guards.is_empty() { Ok(()) } else { self.finish_storing() }
    }

    fn finish_storing(&mut self) -> Result<()> {
        let Some(encoding) = self.encoding.take() else { return Ok(()) };
        self.stage(encoding.join().map_err(|_| SqlError::internal("storing rows failed"))??)
    }

    fn stage(&mut self, written: WrittenParts) -> Result<()> {
        let mut state = self.transaction.0.state.lock();
        for (partition, written) in written {
            let change = state.staging.change_rows(&self.table, partition);
            change.changes_data = true;
            let added = Arc::make_mut(&mut change.added);
            match written {
                Written::Stored(file) => {
                    self.runs.insert(file.run);
                    added.add_run(StoredRun::new(file, |_| None));
                }
                Written::Delta(block) => {
                    added.add_delta(block, self.table.partitions[partition].fields())?;
                }
            }
        }
        Ok(())
    }
}

fn write_load(
    load: Load,
    table: &Table,
    files: &Files,
    place: Place,
    rows_before: u64,
) -> Result<WrittenParts> {
    let mut stray_bytes = 0;
    let write = |part: Result<(usize, Load)>| {
        let (partition, load) = part?;
        let deal = Deal::new(load.rows, rows_before);
        let is_stray = place == Place::Last
            && table.partitioning.is_some()
            && load.rows < STRAY_ROWS_MAX
            && stray_bytes + load.bytes < DELTA_LOAD_BYTES_MAX;
        if place == Place::Small || is_stray {
            stray_bytes += load.bytes;
            let fields = table.partitions[partition].fields();
            let run = load.arrange(files.new_id()?, table, fields, deal, None);
            return Ok((partition, Written::Delta(DeltaBlock::from_run(&run)?)));
        }
        let destination = Destination { table, partition, cause: Cause::Load, files };
        Ok((partition, Written::Stored(destination.store(load, deal, place == Place::Cut)?.0)))
    };
    load.split(table).map(write).collect()
}
