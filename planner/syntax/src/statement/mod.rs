//! Every statement that Threescore runs. Names held as `String` are already folded.

mod backup;
mod ddl;
mod design;
mod dml;
mod external;
mod script;
mod security;
mod tuning;
mod utility;
mod workload;

use std::sync::Arc;

pub use backup::*;
pub use ddl::*;
pub use design::*;
pub use dml::*;
pub use external::*;
pub use script::*;
pub use security::*;
pub use tuning::*;
pub use utility::*;
pub use workload::*;

use crate::{Source, ast};

/// One statement of a client's message.
#[derive(Debug, Clone)]
pub struct Parsed {
    pub statement: Statement,
    /// The whole message, which positions refer to.
    pub source: Arc<Source>,
    /// This statement alone, without its semicolon.
    pub text: String,
    /// From `OPTION (LABEL = ...)`.
    pub label: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Statement {
    /// SELECT, VALUES or TABLE. SELECT INTO arrives as [`Ddl::CreateTableAs`].
    Query(Box<ast::Query>),
    Dml(Box<Dml>),
    ChangingWith(Box<ChangingWith>),
    Ddl(Box<Ddl>),
    /// The DDL that works outside any one database and its transactions.
    Database(DatabaseStatement),
    Backup(Box<BackupStatement>),
    Security(Box<Security>),
    Workload(WorkloadStatement),
    Copy(Box<CopyStatement>),
    CopyInto(Box<CopyInto>),
    Transaction(TransactionStatement),
    Lock(Lock),
    /// `SET [SESSION | LOCAL] name TO values`. SET TIME ZONE, SCHEMA, NAMES, ROLE, XML OPTION and
    /// SESSION AUTHORIZATION arrive under the name of their setting.
    Set {
        name: String,
        /// `None` is DEFAULT. Words are folded; strings and numbers are as written.
        values: Option<Vec<String>>,
        local: bool,
    },
    /// `None` is ALL.
    Reset(Option<String>),
    /// `None` is ALL. SHOW TIME ZONE and the like arrive under the name of their setting.
    Show(Option<String>),
    Prepare {
        name: String,
        types: Vec<ast::DataType>,
        /// A query or DML.
        statement: Box<Statement>,
    },
    Execute {
        name: String,
        arguments: Vec<ast::Expr>,
    },
    /// `None` is ALL.
    Deallocate(Option<String>),
    Declare(Box<Declare>),
    Fetch(Fetch),
    /// `None` is ALL.
    Close(Option<String>),
    Discard(Discard),
    Script(Arc<Script>),
    /// SET NOCOUNT, or T-SQL's SET ... ON of something that always holds here.
    SetOption,
    /// Nothing can be listened to, so there is never anything to stop.
    Unlisten,
    Explain(Box<Explain>),
    /// EXPLAIN WITH_RECOMMENDATIONS, of whatever EXPLAIN takes.
    Recommend(Box<Written<Statement>>),
    Dbcc(Dbcc),
    IdentityInsert {
        table: ast::ObjectName,
        on: bool,
    },
    Analyze(Vec<MaintenanceTarget>),
    Vacuum {
        full: bool,
        analyze: bool,
        targets: Vec<MaintenanceTarget>,
    },
}

/// A piece of a statement together with its text, which is what the catalog keeps.
#[derive(Debug, Clone)]
pub struct Written<T> {
    pub tree: T,
    pub text: String,
}
