//! A table's physical design, and Synapse's statements that change it.

use crate::ast;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StorageOption {
    Columnstore {
        order: Vec<String>,
    },
    Heap,
    /// Each column with whether it is descending.
    Clustered(Vec<(String, bool)>),
}

#[derive(Debug, Clone)]
pub struct PartitionOption {
    pub column: String,
    pub right: bool,
    pub boundaries: Vec<ast::Expr>,
}

#[derive(Debug, Clone)]
pub struct Design {
    pub table: ast::ObjectName,
    pub change: DesignChange,
}

#[derive(Debug, Clone)]
pub enum DesignChange {
    /// CREATE CLUSTERED [COLUMNSTORE] INDEX.
    Cluster {
        name: String,
        storage: StorageOption,
        options: IndexOptions,
    },
    /// DROP INDEX ... ON.
    DropIndex {
        name: String,
        if_exists: bool,
    },
    Rebuild(Upkeep),
    Reorganize(Upkeep),
    Split(Box<ast::Expr>),
    Merge(Box<ast::Expr>),
    Switch(Box<Switch>),
    /// ALTER TABLE ... SET (DISTRIBUTION = ...).
    Distribute(super::DistributionOption),
    /// RENAME OBJECT, with the new name.
    Rename(String),
    /// ALTER SCHEMA ... TRANSFER, with the schema.
    Transfer(String),
}

#[derive(Debug, Clone)]
pub struct Upkeep {
    /// `None` is ALL.
    pub index: Option<String>,
    /// `None` is ALL.
    pub partition: Option<Box<ast::Expr>>,
    pub options: IndexOptions,
    /// Whether it was written as ALTER TABLE.
    pub of_table: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct IndexOptions {
    pub drop_existing: bool,
    pub compress_all: bool,
    /// Whether DATA_COMPRESSION is COLUMNSTORE_ARCHIVE, if it is given.
    pub archive: Option<bool>,
}

#[derive(Debug, Clone)]
pub struct Switch {
    pub partition: Option<ast::Expr>,
    pub target: ast::ObjectName,
    pub target_partition: Option<ast::Expr>,
    pub truncate_target: bool,
}

impl DesignChange {
    pub fn command(&self) -> &'static str {
        match self {
            Self::Cluster { .. } => "CREATE INDEX",
            Self::DropIndex { .. } => "DROP INDEX",
            Self::Rebuild(it) | Self::Reorganize(it) if !it.of_table => "ALTER INDEX",
            Self::Rename(_) => "RENAME OBJECT",
            Self::Transfer(_) => "ALTER SCHEMA",
            _ => "ALTER TABLE",
        }
    }
}
