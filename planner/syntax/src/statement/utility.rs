//! Statements about the session and its transaction, COPY, cursors and EXPLAIN.

use super::Statement;
use crate::ast;

#[derive(Debug, Clone)]
pub enum DatabaseStatement {
    Create {
        name: String,
        owner: Option<Role>,
        collation: Option<String>,
        service_objective: Option<String>,
    },
    Drop {
        name: String,
        if_exists: bool,
        force: bool,
    },
    /// ALTER DATABASE. Without a name it is CURRENT.
    Change {
        name: Option<String>,
        change: DatabaseChange,
    },
}

#[derive(Debug, Clone)]
pub enum DatabaseChange {
    /// With whether it is to be on.
    Switch(DatabaseSwitch, bool),
    /// MODIFY, with the service objective if one is given.
    Scale(Option<String>),
    /// PAUSE, or else RESUME.
    Pause(bool),
    Rename(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DatabaseSwitch {
    AutoCreateStatistics,
    ResultSetCaching,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    Named(String),
    /// CURRENT_USER, CURRENT_ROLE or SESSION_USER.
    Current,
}

#[derive(Debug, Clone)]
pub struct CopyStatement {
    pub direction: CopyDirection,
    pub options: CopyOptions,
}

/// The other end is always the client: files and programs are refused by the parser.
#[derive(Debug, Clone)]
pub enum CopyDirection {
    /// With no columns listed, all are meant.
    From {
        table: ast::ObjectName,
        columns: Vec<String>,
        filter: Option<Box<ast::Expr>>,
    },
    TableTo {
        table: ast::ObjectName,
        columns: Vec<String>,
    },
    /// A query, or DML with RETURNING.
    QueryTo(Statement),
}

/// The options as given, in either syntax. Whether they suit each other is not yet checked.
#[derive(Debug, Clone, Default)]
pub struct CopyOptions {
    pub format: CopyFormat,
    pub delimiter: Option<String>,
    pub null: Option<String>,
    pub header: CopyHeader,
    pub quote: Option<String>,
    pub escape: Option<String>,
    pub force_quote: Option<CopyColumns>,
    pub force_not_null: Vec<String>,
    pub force_null: Vec<String>,
    pub encoding: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum CopyFormat {
    #[default]
    Text,
    Csv,
    Binary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum CopyHeader {
    #[default]
    Absent,
    Present,
    /// Present, and it must name the columns.
    Match,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CopyColumns {
    All,
    Named(Vec<String>),
}

#[derive(Debug, Clone)]
pub enum TransactionStatement {
    /// `start` is set for the spelling START TRANSACTION, which has its own command tag.
    Begin {
        modes: TransactionModes,
        start: bool,
    },
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    /// SET TRANSACTION.
    SetModes(TransactionModes),
    /// SET SESSION CHARACTERISTICS AS TRANSACTION.
    SetDefaultModes(TransactionModes),
    /// SET CONSTRAINTS ALL. No constraint is deferrable, so neither timing changes anything.
    SetConstraints,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct TransactionModes {
    pub isolation: Option<IsolationLevel>,
    pub read_only: Option<bool>,
    pub deferrable: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IsolationLevel {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Debug, Clone)]
pub struct Lock {
    pub tables: Vec<ast::ObjectName>,
    pub mode: TableLockMode,
    pub nowait: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableLockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

#[derive(Debug, Clone)]
pub struct Declare {
    pub name: String,
    pub binary: bool,
    /// SCROLL or NO SCROLL, if either was written.
    pub scroll: Option<bool>,
    pub hold: bool,
    pub query: Box<ast::Query>,
}

#[derive(Debug, Clone)]
pub struct Fetch {
    pub cursor: String,
    pub direction: FetchDirection,
    /// MOVE: the rows are counted but not sent.
    pub move_only: bool,
}

/// NEXT is `Forward(1)`, PRIOR `Backward(1)`, FIRST `Absolute(1)` and LAST `Absolute(-1)`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchDirection {
    Forward(u64),
    ForwardAll,
    Backward(u64),
    BackwardAll,
    Absolute(i64),
    Relative(i64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Discard {
    All,
    Plans,
    Sequences,
    Temporary,
}

#[derive(Debug, Clone)]
pub struct Explain {
    pub analyze: bool,
    pub verbose: bool,
    /// Whether estimates are shown.
    pub costs: bool,
    /// Whether the total times are shown.
    pub summary: bool,
    /// Whether each operator's time is shown.
    pub timing: bool,
    pub format: ExplainFormat,
    /// A query, DML, EXECUTE, DECLARE or CREATE TABLE AS.
    pub statement: Statement,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExplainFormat {
    Text,
    Json,
}

#[derive(Debug, Clone)]
pub struct MaintenanceTarget {
    pub table: ast::ObjectName,
    pub columns: Vec<String>,
}

/// `DBCC command [(argument, ...)] [WITH option, ...]`.
#[derive(Debug, Clone)]
pub struct Dbcc {
    /// In lower case, as the options are.
    pub command: String,
    /// Each the folded parts of a name, whether bare or in quotes. A number is one part.
    pub arguments: Vec<Vec<String>>,
    /// Without NO_INFOMSGS.
    pub options: Vec<String>,
}
