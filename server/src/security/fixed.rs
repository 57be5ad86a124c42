//! The roles that every database, or the server, has from the start.

use threescore_storage::Permission::{self, *};
use threescore_storage::{GrantState, Oid};

pub struct FixedRole {
    pub id: Oid,
    pub name: &'static str,
    /// What it holds on the database, and so on all that is in it.
    pub permissions: &'static [Permission],
    pub state: GrantState,
}

pub const DB_OWNER: Oid = 9000;
pub const DB_SECURITYADMIN: Oid = 9002;
pub const LOGINMANAGER: Oid = 9100;
pub const DBMANAGER: Oid = 9101;

const fn granting(id: Oid, name: &'static str, permissions: &'static [Permission]) -> FixedRole {
    FixedRole { id, name, permissions, state: GrantState::Granted }
}

const fn denying(id: Oid, name: &'static str, permissions: &'static [Permission]) -> FixedRole {
    FixedRole { id, name, permissions, state: GrantState::Denied }
}

/// Memberships are stored under these OIDs, so they never change.
pub const FIXED_ROLES: &[FixedRole] = &[
    granting(DB_OWNER, "db_owner", &[Control]),
    granting(9001, "db_accessadmin", &[AlterAnyUser, CreateSchema]),
    granting(DB_SECURITYADMIN, "db_securityadmin", &[AlterAnyRole, CreateSchema, ViewDefinition]),
    granting(
        9003,
        "db_ddladmin",
        &[
            AlterAnySchema,
            CreateTable,
            CreateView,
            CreateProcedure,
            CreateFunction,
            References,
            AlterAnyExternalDataSource,
            AlterAnyExternalFileFormat,
        ],
    ),
    granting(9004, "db_backupoperator", &[BackupDatabase]),
    granting(9005, "db_datareader", &[Select]),
    granting(9006, "db_datawriter", &[Insert, Update, Delete]),
    denying(9007, "db_denydatareader", &[Select]),
    denying(9008, "db_denydatawriter", &[Insert, Update, Delete]),
    granting(
        9009,
        "db_exporter",
        &[
            AlterAnySchema,
            CreateTable,
            AdministerBulkOperations,
            AlterAnyExternalDataSource,
            AlterAnyExternalFileFormat,
        ],
    ),
    // The resource classes, but for smallrc, which is everyone's.
    granting(9020, "mediumrc", &[]),
    granting(9021, "largerc", &[]),
    granting(9022, "xlargerc", &[]),
    granting(9023, "staticrc10", &[]),
    granting(9024, "staticrc20", &[]),
    granting(9025, "staticrc30", &[]),
    granting(9026, "staticrc40", &[]),
    granting(9027, "staticrc50", &[]),
    granting(9028, "staticrc60", &[]),
    granting(9029, "staticrc70", &[]),
    granting(9030, "staticrc80", &[]),
    granting(LOGINMANAGER, "loginmanager", &[]),
    granting(DBMANAGER, "dbmanager", &[]),
];

pub fn fixed_role(id: Oid) -> Option<&'static FixedRole> {
    FIXED_ROLES.iter().find(|role| role.id == id)
}

pub fn is_server_role(id: Oid) -> bool {
    [LOGINMANAGER, DBMANAGER].contains(&id)
}
