//! Statements about files outside the warehouse. What their options mean is the server's to say.

use super::{ColumnDefinition, NewRelation, Written};
use crate::ast;

/// `(name = value, ...)`, with the names in capitals. None is repeated.
pub type NamedOptions = Vec<(String, NamedValue)>;

#[derive(Debug, Clone)]
pub enum NamedValue {
    /// A string, a number or a folded word.
    Simple(String),
    List(NamedOptions),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExternalKind {
    MasterKey,
    Credential,
    DataSource,
    FileFormat,
}

#[derive(Debug, Clone)]
pub enum ExternalStatement {
    Create {
        kind: ExternalKind,
        name: String,
        options: NamedOptions,
    },
    AlterCredential {
        name: String,
        options: NamedOptions,
    },
    Drop {
        kind: ExternalKind,
        name: String,
        if_exists: bool,
    },
    CreateTable {
        target: NewRelation,
        columns: Vec<ColumnDefinition>,
        options: NamedOptions,
    },
    CreateTableAs {
        target: NewRelation,
        columns: Vec<String>,
        options: NamedOptions,
        query: Box<ast::Query>,
    },
    DropTables {
        names: Vec<ast::ObjectName>,
        if_exists: bool,
        cascade: bool,
    },
}

#[derive(Debug, Clone)]
pub struct CopyInto {
    pub table: ast::ObjectName,
    pub columns: Vec<CopiedColumn>,
    pub locations: Vec<String>,
    pub options: NamedOptions,
}

#[derive(Debug, Clone)]
pub struct CopiedColumn {
    pub name: String,
    pub default: Option<Written<ast::Expr>>,
    /// Counted from 0.
    pub field: Option<usize>,
}

#[derive(Debug, Clone)]
pub struct OpenRowset {
    pub locations: Vec<String>,
    pub options: NamedOptions,
    pub columns: Vec<RowsetColumn>,
}

#[derive(Debug, Clone)]
pub struct RowsetColumn {
    pub name: String,
    pub ty: ast::DataType,
    /// Counted from 0.
    pub field: Option<usize>,
    pub json_path: Option<String>,
}

impl ExternalKind {
    /// As statements spell it.
    pub fn words(self) -> &'static str {
        match self {
            Self::MasterKey => "master key",
            Self::Credential => "database scoped credential",
            Self::DataSource => "external data source",
            Self::FileFormat => "external file format",
        }
    }
}

impl ExternalStatement {
    pub fn command(&self) -> String {
        let (verb, words) = match self {
            Self::Create { kind, .. } => ("CREATE", kind.words()),
            Self::AlterCredential { .. } => ("ALTER", ExternalKind::Credential.words()),
            Self::Drop { kind, .. } => ("DROP", kind.words()),
            Self::CreateTable { .. } | Self::CreateTableAs { .. } => ("CREATE", "external table"),
            Self::DropTables { .. } => ("DROP", "external table"),
        };
        format!("{verb} {}", words.to_uppercase())
    }
}
