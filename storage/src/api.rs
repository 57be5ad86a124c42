//! The public signatures.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use roaring::RoaringBitmap;
use threescore_types::{Result, SqlError, SqlType, Value};

use crate::catalog::*;
use crate::segment::Segment;

fn later<T>() -> Result<T> {
    Err(SqlError::unsupported("storage"))
}

pub const MASTER: &str = "master";

#[derive(Debug, Clone)]
pub struct Options {
    /// For the segment cache.
    pub segment_cache_bytes: u64,
    /// For RocksDB's block cache and write buffers, over all databases.
    pub row_cache_bytes: u64,
}

#[derive(Clone)]
pub struct Login {
    pub id: Oid,
    pub name: String,
    pub verifier: String,
    pub superuser: bool,
}

#[derive(Debug, Clone)]
pub struct DatabaseInfo {
    pub id: Oid,
    pub name: String,
    pub owner: Oid,
    pub comment: Option<String>,
}

pub struct Warehouse;
impl Warehouse {
    /// Creates the directory if need be. It starts with `master` alone, and no logins.
    pub fn open(directory: &Path, options: Options) -> Result<Arc<Self>> {
        later()
    }
    pub fn login(&self, name: &str) -> Option<Login> {
        None
    }
    pub fn logins(&self) -> Vec<Login> {
        Vec::new()
    }
    /// The first login gets the OID `FIRST_LOGIN`.
    pub fn create_login(&self, name: &str, verifier: &str, superuser: bool) -> Result<Login> {
        later()
    }
    pub fn set_verifier(&self, name: &str, verifier: &str) -> Result<()> {
        later()
    }
    /// Includes `master`.
    pub fn databases(&self) -> Vec<DatabaseInfo> {
        Vec::new()
    }
    /// `postgres` is another name of `master`.
    pub fn database(&self, name: &str) -> Option<DatabaseInfo> {
        None
    }
    pub fn create_database(&self, name: &str, owner: Oid) -> Result<()> {
        later()
    }
    /// 3D000 if absent; 55006 if it still has connections after a short wait.
    pub fn drop_database(&self, name: &str) -> Result<()> {
        later()
    }
    pub fn comment_on_database(&self, name: &str, comment: Option<String>) -> Result<()> {
        later()
    }
    /// 3D000 if absent.
    pub fn connect(&self, database: &str) -> Result<Connection> {
        later()
    }
    /// Stops background work and saves what makes the next start quick.
    pub fn close(&self) {}
}

/// One session's hold on a database. Dropping it drops the session's temporary objects.
pub struct Connection;
impl Connection {
    pub fn database(&self) -> &Arc<Database> {
        unreachable!()
    }
    /// READ COMMITTED. Costs next to nothing.
    pub fn begin(&self) -> Transaction {
        Transaction
    }
}

pub struct Database;
impl Database {
    pub fn id(&self) -> Oid {
        0
    }
    pub fn name(&self) -> &str {
        ""
    }
    pub fn next_value(&self, sequence: &Sequence) -> Result<i64> {
        later()
    }
    pub fn set_value(&self, sequence: &Sequence, value: i64, called: bool) -> Result<()> {
        later()
    }
    /// `last_value` and `is_called`.
    pub fn sequence_position(&self, sequence: &Sequence) -> Result<(i64, bool)> {
        later()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Isolation {
    #[default]
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockMode {
    /// INSERT and COPY. Becomes `Write` by itself on a table with an enforced key.
    Insert,
    /// UPDATE, DELETE and MERGE: one at a time, beside inserts.
    Write,
    /// DDL and TRUNCATE.
    Exclusive,
}

/// A point to which a transaction can return, any number of times. To release it, drop it.
pub struct Savepoint;

/// A handle: clones are the same transaction. Dropping the last one rolls back.
#[derive(Clone)]
pub struct Transaction;
impl Transaction {
    pub fn database(&self) -> &Arc<Database> {
        unreachable!()
    }
    pub fn isolation(&self) -> Isolation {
        Isolation::ReadCommitted
    }
    /// 25001 after the first `start_statement`.
    pub fn set_isolation(&self, isolation: Isolation) -> Result<()> {
        later()
    }
    /// Takes the statement's snapshot (under REPEATABLE READ, only the first time).
    pub fn start_statement(&self) {}
    /// Waits for the lock, then takes a new snapshot: resolve the name and bind again afterwards.
    /// 40P01 on deadlock, 40001 under REPEATABLE READ. Any relation's OID may be locked.
    pub async fn lock(&self, relation: Oid, mode: LockMode) -> Result<()> {
        later()
    }
    pub fn catalog(&self) -> Catalog {
        Catalog::default()
    }
    pub fn reader(&self) -> Reader {
        Reader(Catalog::default())
    }
    pub fn new_oid(&self) -> Result<Oid> {
        later()
    }
    /// This connection's temporary schema, if it has one.
    pub fn temporary_schema(&self) -> Option<Oid> {
        None
    }
    /// As `temporary_schema`, creating it if need be.
    pub fn create_temporary_schema(&self, owner: Oid) -> Result<Oid> {
        later()
    }
    /// Creates or replaces, by OID. A name that is taken is 42P06 or 42P07.
    pub fn put_schema(&self, schema: Schema) -> Result<()> {
        later()
    }
    pub fn put_view(&self, view: View) -> Result<()> {
        later()
    }
    pub fn put_sequence(&self, sequence: Sequence) -> Result<()> {
        later()
    }
    /// Also gives a new table its partition, forgets columns that are gone, and builds the index of
    /// each new enforced key over the existing rows (23505). A column's type may change only to one
    /// with the same Arrow type and values; otherwise use `truncate` and write the rows again.
    pub fn put_table(&self, table: Table) -> Result<Arc<Table>> {
        later()
    }
    /// As `put_table`, but the table ends empty. An earlier `Reader` still reads the old rows.
    pub fn truncate(&self, table: Table) -> Result<Arc<Table>> {
        later()
    }
    /// Drops just this object; what depends on it must be dropped too before the commit.
    pub fn drop_object(&self, id: Oid) -> Result<()> {
        later()
    }
    pub fn writer(&self, table: &Arc<Table>) -> Result<Writer> {
        later()
    }
    /// Says of each row whether this call deleted it: false when it was already gone.
    pub fn delete(&self, table: &Table, row_ids: &[i64]) -> Result<Vec<bool>> {
        later()
    }
    pub fn savepoint(&self) -> Savepoint {
        Savepoint
    }
    pub fn rollback_to(&self, savepoint: &Savepoint) {}
    /// Whether `commit` has anything to write, and so may block.
    pub fn has_changes(&self) -> bool {
        false
    }
    /// Ends the transaction, whether it succeeds or not.
    pub fn commit(&self) -> Result<()> {
        later()
    }
    pub fn rollback(&self) {}
}

/// Who holds a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyHolder {
    Nobody,
    /// A row that was there before this writer, by its id.
    Row(i64),
    /// A row that this writer has written.
    Written,
    /// An earlier row of the same batch, by its place; no stored row has the key.
    Earlier(usize),
}

/// Adds rows to one table. Batches have all the table's columns, in order; their schema is ignored.
pub struct Writer;
impl Writer {
    /// Enforces the unique keys (23505), seeing the transaction's deletes so far.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        later()
    }
    /// For ON CONFLICT: who holds each row's value of this key.
    pub fn find(&mut self, key: &Key, batch: &RecordBatch) -> Result<Vec<KeyHolder>> {
        later()
    }
    /// Hands the rest of the rows to the transaction. After an error instead, roll back.
    pub fn finish(self) -> Result<()> {
        later()
    }
}

#[derive(Clone)]
pub struct Reader(Catalog);
impl Reader {
    pub fn catalog(&self) -> &Catalog {
        &self.0
    }
    pub fn statistics(&self, table: &Table) -> Arc<TableStatistics> {
        unreachable!()
    }
    pub fn chunks(&self, table: &Table) -> Result<Vec<Arc<Chunk>>> {
        later()
    }
    /// Every column of these rows, in the order given.
    pub fn fetch(&self, table: &Table, row_ids: &[i64]) -> Result<Vec<ArrayRef>> {
        later()
    }
    /// What the table takes on disk.
    pub fn size_bytes(&self, table: &Table) -> u64 {
        0
    }
}

#[derive(Debug, Clone)]
pub struct TableStatistics {
    pub rows: u64,
    pub columns: Vec<ColumnStatistics>,
}

#[derive(Debug, Clone)]
pub struct ColumnStatistics {
    pub distinct: u64,
    pub nulls: u64,
    pub min: Option<Value>,
    pub max: Option<Value>,
}

#[derive(Debug)]
pub struct Chunk;
impl Chunk {
    /// Deleted ones included.
    pub fn rows(&self) -> usize {
        0
    }
    pub fn range(&self, distribution: usize) -> Range<usize> {
        0..0
    }
    pub fn deleted(&self) -> Option<&RoaringBitmap> {
        None
    }
    pub fn bounds(&self, column: usize) -> Option<(Value, Value)> {
        None
    }
    pub fn segment(&self, column: usize) -> Result<Arc<Segment>> {
        later()
    }
    pub fn row_ids(&self, rows: Range<usize>) -> Int64Array {
        unreachable!()
    }
}

pub fn distribution_of(key: &[(Value, SqlType)]) -> usize {
    0
}
pub fn distributes_alike(left: &SqlType, right: &SqlType) -> bool {
    false
}
