//! Relational operators.

use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use threescore_functions::{AggregateFunction, SetFunction, WindowFunction};
use threescore_storage::Table;

use crate::{ColumnId, Columns, Expr, FileScan};

/// A whole query: its plan, and the columns that it returns, in order and perhaps repeated.
#[derive(Debug, Clone)]
pub struct Query {
    pub plan: Plan,
    pub output: Vec<ColumnId>,
    pub columns: Columns,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub node: Box<Node>,
    /// Estimated rows out, which the optimizer fills in.
    pub rows: f64,
}

impl From<Node> for Plan {
    fn from(node: Node) -> Self {
        Self { node: Box::new(node), rows: 1.0 }
    }
}

/// What serializes can run on a compute node. The kinds that cannot come last, as bincode needs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Node {
    Scan(Scan),
    /// A SELECT without FROM reads one row of no columns.
    Values {
        columns: Vec<ColumnId>,
        rows: Vec<Vec<Expr>>,
    },
    /// Keeps rows for which all the predicates are true, trying them in order.
    Filter {
        input: Plan,
        predicates: Vec<Expr>,
    },
    /// Yields its input, a row filter. No expression that can fail or has effects may move below
    /// it, where an error could show a hidden row.
    Barrier {
        input: Plan,
    },
    /// Yields exactly these columns. One that passes through keeps its id: `(c, Column(c))`.
    Project {
        input: Plan,
        columns: Vec<(ColumnId, Expr)>,
    },
    /// Repeats each row for the results of set-returning calls, which run side by side with the
    /// shorter ones padded by NULL. Yields the input's columns, the calls', then the ordinality.
    ProjectSet {
        input: Plan,
        calls: Vec<SetCall>,
        ordinality: Option<ColumnId>,
    },
    Join(Join),
    /// Yields the groups' columns, which may pass through as in `Project`, then the aggregates'.
    /// Without groups there is exactly one row; without aggregates it is DISTINCT.
    Aggregate {
        input: Plan,
        groups: Vec<(ColumnId, Expr)>,
        aggregates: Vec<(ColumnId, AggregateCall)>,
    },
    /// Yields the input's columns, then the calls'.
    Window {
        input: Plan,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        calls: Vec<(ColumnId, WindowCall)>,
    },
    /// The order survives `Project`, `ProjectSet`, `Filter`, `Limit` and `With` above it.
    Sort {
        input: Plan,
        keys: Vec<SortKey>,
    },
    Limit {
        input: Plan,
        offset: u64,
        fetch: Option<u64>,
    },
    /// Each input lists its own columns in the order of `columns`.
    UnionAll {
        columns: Vec<ColumnId>,
        inputs: Vec<(Plan, Vec<ColumnId>)>,
    },
    /// Yields `body`, in which any number of `CteScan`s read `definition`, computed at most once.
    With {
        id: CteId,
        definition: Plan,
        output: Vec<ColumnId>,
        body: Plan,
    },
    /// Reads a `With`, or the last round of the enclosing `Recursive`. Each column names its place
    /// in that node's output.
    CteScan {
        id: CteId,
        columns: Vec<(ColumnId, usize)>,
    },
    /// Yields `seed`, then `step` over each last round until one is empty. With `distinct`, rows
    /// seen before are dropped.
    #[serde(skip)]
    Recursive {
        id: CteId,
        columns: Vec<ColumnId>,
        seed: (Plan, Vec<ColumnId>),
        step: (Plan, Vec<ColumnId>),
        distinct: bool,
    },
    #[serde(skip)]
    Files(FileScan),
    /// Rows already in memory, such as a system view's. Each column names its place in a batch.
    #[serde(skip)]
    Batches {
        name: String,
        columns: Vec<(ColumnId, usize)>,
        batches: Arc<[RecordBatch]>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CteId(pub u32);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scan {
    #[serde(with = "as_json")]
    pub table: Arc<Table>,
    pub alias: String,
    /// Everything that the scan reads, for its filters or for the operators above.
    pub columns: Vec<(ColumnId, ScanColumn)>,
    /// As a `Filter`'s predicates. The binder leaves this empty.
    pub filters: Vec<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ScanColumn {
    /// An index into the table's columns.
    Stored(usize),
    /// A bigint by which storage finds the row again, for UPDATE and DELETE.
    RowId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub left: Plan,
    pub right: Plan,
    /// A pair of rows matches when all of these are true.
    pub conditions: Vec<Expr>,
    /// Whether `right` may read the columns of `left`. Only before unnesting.
    pub lateral: bool,
}

/// A RIGHT JOIN is a `Left` with its sides swapped; which side is hashed is the executor's choice.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    /// Left rows with a match.
    Semi,
    /// Left rows without one.
    Anti,
    /// As `Left`, but a second match is error 21000.
    Single,
    /// Every left row, with a boolean. Without a test it says whether there is a match; with one it
    /// is the three-valued OR of the test over the matches.
    Mark {
        column: ColumnId,
        test: Option<Expr>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: Arc<AggregateFunction>,
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    /// ORDER BY inside the call, or WITHIN GROUP.
    pub order: Vec<SortKey>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SetCall {
    pub function: Arc<SetFunction>,
    pub arguments: Vec<Expr>,
    /// One for each column that the function returns.
    pub columns: Vec<ColumnId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub frame: Frame,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclude: FrameExclude,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameUnits {
    Rows,
    Range,
    Groups,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameBound {
    Unbounded,
    CurrentRow,
    /// So many rows or groups after the current one; before it when negative.
    Offset(i64),
    /// RANGE with an offset: the frame's edge is where `key`, the window's only sort key, reaches
    /// the current row's `edge`, such as `key - interval '1 day'`. Both have one Arrow type.
    Value {
        key: Expr,
        edge: Expr,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameExclude {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

/// Catalog objects have optional fields, which only a format with names can leave out.
mod as_json {
    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<S: Serializer>(object: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(object).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}
