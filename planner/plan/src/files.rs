//! Rows that are read from files outside the warehouse.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use threescore_types::{Result, Value};

use crate::{ColumnId, CompareOp};

#[derive(Debug, Clone)]
pub struct FileScan {
    pub name: String,
    pub source: FileSource,
    /// Each column names its place among those of the files.
    pub columns: Vec<(ColumnId, usize)>,
}

#[derive(Debug, Clone)]
pub struct FileSource {
    pub files: Arc<dyn Files>,
    /// From statistics objects: the rows, and the distinct values of the columns at some places.
    pub rows: Option<f64>,
    pub distinct: Vec<(usize, f64)>,
}

pub trait Files: Debug + Send + Sync {
    fn estimated_rows(&self) -> f64;

    /// Readies a reading of the columns at the places `wanted`. It may skip rows that fail `bounds`.
    fn read(&self, wanted: &[usize], bounds: Vec<Bound>, lanes_max: usize) -> Result<FileReading>;
}

pub struct FileReading {
    /// At least one. Together they yield each row once, in whatever order they are polled.
    pub lanes: Vec<BoxStream<'static, Result<RecordBatch>>>,
    /// How many of the files are read, for EXPLAIN.
    pub description: String,
}

/// A comparison of a column with constants, for skipping rows by their minimum and maximum: one of
/// `values` must satisfy it.
pub struct Bound {
    pub place: usize,
    pub op: CompareOp,
    pub values: Vec<Value>,
}

impl Bound {
    pub fn admits(&self, min: &Value, max: &Value) -> bool {
        self.values.iter().any(|value| match self.op {
            CompareOp::Eq => min.compare(value).is_le() && max.compare(value).is_ge(),
            CompareOp::Lt => min.compare(value) == Ordering::Less,
            CompareOp::LtEq => min.compare(value).is_le(),
            CompareOp::Gt => max.compare(value) == Ordering::Greater,
            CompareOp::GtEq => max.compare(value).is_ge(),
            CompareOp::NotEq | CompareOp::Distinct | CompareOp::NotDistinct => true,
        })
    }
}
