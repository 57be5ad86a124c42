//! A function that returns rows, such as `generate_series`, once resolved.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use threescore_types::{RecordField, Result, SqlType, Value, array_of};

use crate::{Argument, Context};

pub const SET_BATCH_ROWS_MAX: usize = 8192;

/// Rows made as they are asked for; each item has one array for each column.
pub type Batches = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>;

pub(crate) type SetKernel = Arc<dyn Fn(&SetCall) -> Result<Batches> + Send + Sync>;

/// Two functions are equal when their names and types are.
#[derive(Clone)]
pub struct SetFunction {
    pub name: String,
    pub arguments: Vec<SqlType>,
    pub columns: Vec<RecordField>,
    /// Any null argument makes the result empty.
    pub strict: bool,
    pub kernel: SetKernel,
    /// The arguments as written, by which a compute node resolves it again, if it can.
    pub written: Option<Vec<Argument>>,
}

/// What the kernel of a set-returning function is given.
pub struct SetCall<'a> {
    pub arguments: &'a [Value],
    pub types: &'a [SqlType],
    pub columns: &'a [RecordField],
    pub context: &'a Context,
}

impl SetFunction {
    /// Whether it returns `record`, so that the query must list its columns.
    pub fn needs_columns(&self) -> bool {
        matches!(&self.columns[..], [RecordField { ty: SqlType::Record(fields), .. }] if fields.is_empty())
    }

    /// The rows for one row of arguments.
    pub fn call(&self, arguments: &[Value], context: &Context) -> Result<Batches> {
        if self.strict && arguments.iter().any(Value::is_null) {
            return Ok(Box::new(std::iter::empty()));
        }
        (self.kernel)(&SetCall {
            arguments,
            types: &self.arguments,
            columns: &self.columns,
            context,
        })
    }
}

impl SetCall<'_> {
    /// Batches from values given row by row, and within a row column by column.
    pub fn batches(&self, values: impl Iterator<Item = Result<Value>> + Send + 'static) -> Batches {
        batches(Box::new(values), self.columns.iter().map(|column| column.ty.clone()).collect())
    }
}

fn batches(
    mut values: Box<dyn Iterator<Item = Result<Value>> + Send>,
    types: Vec<SqlType>,
) -> Batches {
    let mut next_batch = move || -> Result<Option<Vec<ArrayRef>>> {
        let mut columns = vec![Vec::new(); types.len()];
        for (index, value) in values.by_ref().take(SET_BATCH_ROWS_MAX * types.len()).enumerate() {
            columns[index % types.len()].push(value?);
        }
        if columns[0].is_empty() {
            return Ok(None);
        }
        let arrays = columns.into_iter().zip(&types).map(|(values, ty)| array_of(values, ty));
        arrays.collect::<Result<_>>().map(Some)
    };
    Box::new(std::iter::from_fn(move || next_batch().transpose()).fuse())
}

impl fmt::Debug for SetFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} -> {:?}", self.name, self.arguments, self.columns)
    }
}

impl PartialEq for SetFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.arguments == other.arguments
            && self.columns == other.columns
    }
}

impl Eq for SetFunction {}

impl Hash for SetFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.arguments, &self.columns).hash(state);
    }
}
