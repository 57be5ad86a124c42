//! Adds rows to a table, in bounded memory.
//!
//! Batches gather until they make a full run, which another thread encodes while the caller goes on
//! to fill the next. A load that ends before it has made one, and is small, goes to the deltastore.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arrow::array::{ArrayRef, RecordBatch};
use threescore_types::{Result, SqlError};

use super::keys::{KeyHolder, KeyIndex, Visibility};
use super::{LockMode, Transaction};
use crate::catalog::{Key, Table};
use crate::rows::{
    DELTA_ROWS_MAX, DeltaBlock, Load, RUN_ROWS_MAX, RowgroupFile, Run, RunId, row_id, run_of,
    write_file,
};

/// A load of wide rows bypasses the deltastore at this size, however few they are.
const DELTA_LOAD_BYTES_MAX: usize = 4 << 20;
/// A larger batch is taken in parts, so that a run does not overshoot its size by much.
const PART_ROWS_MAX: usize = 65_536;

/// Batches have all the table's columns, in order. The names in their schema do not matter.
pub struct Writer {
    transaction: Transaction,
    table: Arc<Table>,
    indexes: Vec<KeyIndex>,
    load: Load,
    /// The runs written so far.
    runs: Vec<RunId>,
    encoding: Option<JoinHandle<Result<Arc<RowgroupFile>>>>,
    duplicate_row: Option<usize>,
}

impl Transaction {
    pub fn writer(&self, table: &Arc<Table>) -> Result<Writer> {
        let keyed = table.enforced_keys().next().is_some();
        let mode = if keyed { LockMode::Write } else { LockMode::Insert };
        self.0.state.lock().require_lock(table, mode)?;
        let indexes = table.enforced_keys().map(|key| KeyIndex::open(self, table, key));
        Ok(Writer {
            transaction: self.clone(),
            table: table.clone(),
            indexes: indexes.collect::<Result<_>>()?,
            load: Load::default(),
            runs: Vec::new(),
            encoding: None,
            duplicate_row: None,
        })
    }
}

impl Writer {
    /// Enforces the unique keys, seeing the transaction's deletes so far.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_columns(batch.columns(), batch.num_rows())
    }

    pub(crate) fn write_columns(&mut self, columns: &[ArrayRef], rows: usize) -> Result<()> {
        self.check_types(columns)?;
        for start in (0..rows).step_by(PART_ROWS_MAX) {
            let length = PART_ROWS_MAX.min(rows - start);
            let part: Vec<_> = columns.iter().map(|array| array.slice(start, length)).collect();
            self.claim_keys(&part, length, start)?;
            self.load.push(&part, length);
            let key_bytes: usize = self.indexes.iter().map(|index| index.pending_bytes).sum();
            if self.load.rows + PART_ROWS_MAX > RUN_ROWS_MAX
                || self.load.bytes + key_bytes >= self.transaction.database().run_bytes_max
            {
                self.start_file()?;
            }
        }
        Ok(())
    }

    /// The row of the last batch that broke a key.
    pub fn duplicate_row(&self) -> Option<usize> {
        self.duplicate_row
    }

    /// For ON CONFLICT: who holds each row's value of this key.
    pub fn find(&mut self, key: &Key, batch: &RecordBatch) -> Result<Vec<KeyHolder>> {
        self.check_types(batch.columns())?;
        let index = self.indexes.iter().find(|index| index.key.id == key.id);
        let index = index.ok_or_else(|| SqlError::internal("the key is not enforced"))?;
        let visibility = Visibility::of(&self.transaction, &self.table);
        let store = &self.transaction.database().store;
        let mut holders = index.find(store, &visibility, &index.select(batch.columns()))?;
        for holder in &mut holders {
            if matches!(holder, KeyHolder::Row(id) if self.runs.contains(&run_of(*id))) {
                *holder = KeyHolder::Written;
            }
        }
        Ok(holders)
    }

    /// Hands the rest of the rows to the transaction. After an error instead, roll back.
    pub fn finish(mut self) -> Result<()> {
        let small = self.load.rows < DELTA_ROWS_MAX && self.load.bytes < DELTA_LOAD_BYTES_MAX;
        if !(small && self.runs.is_empty()) {
            return self.finish_compressed();
        }
        if self.load.rows == 0 {
            return Ok(());
        }
        let run = self.take_run()?();
        let block = DeltaBlock::from_run(&run)?;
        let mut state = self.transaction.0.state.lock();
        Arc::make_mut(&mut state.staging.change_rows(&self.table).added)
            .add_delta(block, &run.fields)
    }

    /// As `finish`, but never to the deltastore.
    pub(crate) fn finish_compressed(mut self) -> Result<()> {
        if self.load.rows > 0 {
            self.start_file()?;
        }
        self.finish_file()
    }

    fn check_types(&self, columns: &[ArrayRef]) -> Result<()> {
        let expected = self.table.columns.iter().map(|column| column.ty.arrow());
        if !expected.eq(columns.iter().map(|array| array.data_type().clone())) {
            let name = &self.table.name;
            return Err(SqlError::internal(format_args!("a batch does not fit table \"{name}\"")));
        }
        Ok(())
    }

    fn claim_keys(&mut self, columns: &[ArrayRef], rows: usize, first_row: usize) -> Result<()> {
        if self.indexes.is_empty() {
            return Ok(());
        }
        let visibility = Visibility::of(&self.transaction, &self.table);
        let store = &self.transaction.database().store;
        let keys: Vec<_> = self.indexes.iter().map(|index| index.select(columns)).collect();
        for row in 0..rows {
            for (index, key) in self.indexes.iter_mut().zip(&keys) {
                if !index.claim(store, &visibility, key, row, self.load.rows + row)? {
                    self.duplicate_row = Some(first_row + row);
                    return Err(index.violation(key, row));
                }
            }
        }
        Ok(())
    }

    /// Ends the run. Ordering its rows is left to whoever calls the result, unless keys need it now.
    fn take_run(&mut self) -> Result<Box<dyn FnOnce() -> Run + Send>> {
        let database = self.transaction.database();
        let id = database.new_run()?;
        self.runs.push(id);
        let contents = self.transaction.0.state.lock().staging.contents(self.table.partition().id);
        let rows_before = contents.iter().map(|contents| contents.summary.rows).sum();
        let (load, table) = (std::mem::take(&mut self.load), self.table.clone());
        if self.indexes.is_empty() {
            return Ok(Box::new(move || load.arrange(id, &table, rows_before)));
        }
        let run = load.arrange(id, &table, rows_before);
        let positions = run.positions();
        for index in &mut self.indexes {
            index.flush(&database.store, |ordinal| row_id(id, positions[ordinal]))?;
        }
        Ok(Box::new(move || run))
    }

    fn start_file(&mut self) -> Result<()> {
        self.finish_file()?;
        let run = self.take_run()?;
        let files = self.transaction.database().files.clone();
        let builder = thread::Builder::new().name("encoder".into());
        self.encoding = Some(builder.spawn(move || write_file(&run(), &files))?);
        // The next key check has to see these rows.
        if self.indexes.is_empty() { Ok(()) } else { self.finish_file() }
    }

    fn finish_file(&mut self) -> Result<()> {
        let Some(encoding) = self.encoding.take() else { return Ok(()) };
        let file =
            encoding.join().map_err(|_| SqlError::internal("encoding a rowgroup failed"))??;
        let mut state = self.transaction.0.state.lock();
        Arc::make_mut(&mut state.staging.change_rows(&self.table).added).add_file(file, |_| None);
        Ok(())
    }
}
