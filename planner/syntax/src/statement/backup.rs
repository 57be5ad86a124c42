//! Restore points, clones and backups.

use super::{NamedOptions, NewRelation};
use crate::ast;

#[derive(Debug, Clone)]
pub enum BackupStatement {
    CreatePoint(String),
    /// Without a database, of the current one.
    DropPoint {
        name: String,
        database: Option<String>,
        if_exists: bool,
    },
    /// CREATE DATABASE ... CLONE. Without a point, of the source as it is now.
    Clone {
        name: String,
        source: String,
        point: Option<String>,
    },
    /// Without a point, the newest.
    Restore {
        name: String,
        source: String,
        point: Option<String>,
    },
    Backup {
        database: String,
        place: BackupUrl,
    },
    RestoreBackup {
        name: String,
        place: BackupUrl,
    },
    /// RESTORE VERIFYONLY.
    Verify(BackupUrl),
}

#[derive(Debug, Clone)]
pub struct BackupUrl {
    pub url: String,
    pub options: NamedOptions,
}

/// CREATE TABLE ... CLONE.
#[derive(Debug, Clone)]
pub struct CloneTable {
    pub target: NewRelation,
    pub source: ast::ObjectName,
    pub point: Option<String>,
}

impl BackupStatement {
    /// The command's name, as in its tag.
    pub fn command(&self) -> &'static str {
        match self {
            Self::CreatePoint(_) => "CREATE RESTORE POINT",
            Self::DropPoint { .. } => "DROP RESTORE POINT",
            Self::Clone { .. } => "CREATE DATABASE",
            Self::Restore { .. } | Self::RestoreBackup { .. } => "RESTORE DATABASE",
            Self::Backup { .. } => "BACKUP DATABASE",
            Self::Verify(_) => "RESTORE VERIFYONLY",
        }
    }
}
