//! Everything that can be granted, in Synapse or in PostgreSQL.

use serde::{Deserialize, Serialize};

macro_rules! permissions {
    ($($variant:ident = $name:literal,)*) => {
        /// Stored as JSON, so the variants' names are frozen.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Permission {
            $($variant,)*
        }

        impl Permission {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// As GRANT spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

permissions! {
    Select = "SELECT",
    Insert = "INSERT",
    Update = "UPDATE",
    Delete = "DELETE",
    Truncate = "TRUNCATE",
    References = "REFERENCES",
    Trigger = "TRIGGER",
    Execute = "EXECUTE",
    Usage = "USAGE",
    Create = "CREATE",
    Connect = "CONNECT",
    Temporary = "TEMPORARY",
    Alter = "ALTER",
    Control = "CONTROL",
    ViewDefinition = "VIEW DEFINITION",
    Impersonate = "IMPERSONATE",
    Unmask = "UNMASK",
    Showplan = "SHOWPLAN",
    ViewDatabaseState = "VIEW DATABASE STATE",
    CreateTable = "CREATE TABLE",
    CreateView = "CREATE VIEW",
    CreateProcedure = "CREATE PROCEDURE",
    CreateFunction = "CREATE FUNCTION",
    CreateSchema = "CREATE SCHEMA",
    CreateRole = "CREATE ROLE",
    AlterAnyUser = "ALTER ANY USER",
    AlterAnyRole = "ALTER ANY ROLE",
    AlterAnySchema = "ALTER ANY SCHEMA",
    AlterAnyMask = "ALTER ANY MASK",
    AlterAnySecurityPolicy = "ALTER ANY SECURITY POLICY",
    AlterAnyExternalDataSource = "ALTER ANY EXTERNAL DATA SOURCE",
    AlterAnyExternalFileFormat = "ALTER ANY EXTERNAL FILE FORMAT",
    AdministerBulkOperations = "ADMINISTER DATABASE BULK OPERATIONS",
    KillDatabaseConnection = "KILL DATABASE CONNECTION",
    BackupDatabase = "BACKUP DATABASE",
}

impl Permission {
    pub fn named(name: &str) -> Option<Self> {
        let short = [
            ("TEMP", Self::Temporary),
            ("EXEC", Self::Execute),
            ("ADMINISTER BULK OPERATIONS", Self::AdministerBulkOperations),
        ];
        let known = Self::ALL.iter().map(|permission| (permission.name(), *permission));
        known.chain(short).find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, it)| it)
    }
}
