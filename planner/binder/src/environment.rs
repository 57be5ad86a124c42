//! What the binder asks of the session that it binds for.

use std::sync::Arc;

use arrow::array::RecordBatch;
use threescore_functions::{Context, Kernel};
use threescore_plan::FileSource;
use threescore_storage::{Catalog, Oid, Table};
use threescore_syntax::OpenRowset;
use threescore_types::{Collation, RecordField, Result, SqlError, SqlType, Value};

use crate::FunctionBody;

pub trait Environment {
    fn catalog(&self) -> &Catalog;

    fn database(&self) -> &str;

    /// The schemas of `search_path`, with `$user` replaced. They need not exist.
    fn search_path(&self) -> &[String];

    /// The session's own temporary schema, for which `pg_temp` stands, once it has one.
    fn temporary_schema(&self) -> Option<Oid>;

    fn context(&self) -> &Arc<Context>;

    /// The table whose identity column takes the values that an INSERT gives it.
    fn identity_insert(&self) -> Option<Oid> {
        None
    }

    /// Without one there are no permission checks, row filters or masks: for the server's own work.
    fn guard(&self) -> Option<&dyn crate::Guard> {
        None
    }

    /// The database's, which text has unless it is given another.
    fn default_collation(&self) -> Option<Collation> {
        None
    }

    /// The value of `@name` in the running script, or of `@@name`.
    fn variable(&self, _name: &str) -> Option<(Value, SqlType)> {
        None
    }

    /// The schema of the running procedure, where bare names are sought before the search path.
    fn routine_schema(&self) -> Option<Oid> {
        None
    }

    /// What computes a user's scalar function.
    fn interpreter(&self, _body: FunctionBody) -> Result<Kernel> {
        Err(SqlError::unsupported("a user's function in this place"))
    }

    fn external_table(&self, _table: &Table) -> Result<FileSource> {
        Err(SqlError::unsupported("an external table in this place"))
    }

    fn open_rowset(&self, _rowset: &OpenRowset) -> Result<Rowset> {
        Err(SqlError::unsupported("OPENROWSET in this place"))
    }

    /// A relation of `pg_catalog`, `information_schema` or another schema that is not stored.
    fn system_relation(&self, schema: &str, name: &str) -> Result<Option<SystemRelation>>;
}

pub struct Rowset {
    pub source: FileSource,
    pub columns: Vec<RecordField>,
    /// `filename()` and its kin, which follow the columns in `source`.
    pub path_columns: Vec<RecordField>,
}

#[derive(Debug, Clone)]
pub struct SystemRelation {
    pub oid: Oid,
    pub rows: SystemRows,
}

#[derive(Debug, Clone)]
pub enum SystemRows {
    Batches {
        columns: Vec<RecordField>,
        batches: Arc<[RecordBatch]>,
    },
    /// A query over other system relations.
    Sql(String),
}
