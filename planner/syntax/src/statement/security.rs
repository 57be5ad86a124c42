//! Statements about who may do what, in PostgreSQL's spelling and in Synapse's.

use std::fmt;

use super::Role;
use crate::ast;

#[derive(Debug, Clone)]
pub enum Security {
    /// A server-wide role.
    CreateRole {
        word: RoleWord,
        name: String,
        options: Vec<RoleOption>,
    },
    /// A user or a role of this database alone.
    CreatePrincipal {
        name: String,
        source: PrincipalSource,
        default_schema: Option<String>,
    },
    AlterRole {
        word: RoleWord,
        role: Role,
        options: Vec<RoleOption>,
    },
    DropRoles {
        word: RoleWord,
        names: Vec<String>,
        if_exists: bool,
    },
    Membership {
        roles: Vec<String>,
        members: Vec<Role>,
        change: MembershipChange,
    },
    Permissions {
        change: PermissionChange,
        target: GrantTarget,
    },
    /// With no creators listed, the current user is meant.
    DefaultPermissions {
        creators: Vec<Role>,
        schemas: Vec<String>,
        class: ObjectClass,
        change: PermissionChange,
    },
    /// ALTER AUTHORIZATION, and ALTER DATABASE ... OWNER TO.
    SetOwner {
        target: GrantTarget,
        owner: Role,
    },
    ReassignOwned {
        from: Vec<Role>,
        to: Role,
    },
    DropOwned {
        roles: Vec<Role>,
        cascade: bool,
    },
    ExecuteAs {
        user: String,
        no_revert: bool,
    },
    Revert,
    CreatePolicy {
        name: ast::ObjectName,
        changes: Vec<PolicyChange>,
    },
    AlterPolicy {
        name: ast::ObjectName,
        changes: Vec<PolicyChange>,
    },
    DropPolicy {
        name: ast::ObjectName,
        if_exists: bool,
    },
    /// Without a name, of the current database.
    Protect {
        database: Option<String>,
        protection: Protection,
        on: bool,
    },
    RegenerateDatabaseKey,
    RegenerateServerKey,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    Encryption,
    Auditing,
    ThreatDetection,
}

/// What a statement calls the role that it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RoleWord {
    Role,
    User,
    Login,
}

#[derive(Debug, Clone)]
pub enum PrincipalSource {
    Login(String),
    NoLogin,
    External { group: bool },
    Role { owner: Role },
}

#[derive(Debug, Clone)]
pub enum RoleOption {
    Superuser(bool),
    Login(bool),
    Inherit(bool),
    CreateRole(bool),
    CreateDatabase(bool),
    Password(Option<Secret>),
    OldPassword(Secret),
    ConnectionLimit(i64),
    ValidUntil(String),
    InRoles(Vec<String>),
    Members {
        members: Vec<Role>,
        admin: bool,
    },
    Rename(String),
    DefaultSchema(Option<String>),
    ForLogin(String),
    /// Without values the setting is forgotten; without a name, all are.
    Setting {
        name: Option<String>,
        values: Option<Vec<String>>,
    },
}

/// Text that `Debug` does not show.
#[derive(Clone)]
pub struct Secret(pub String);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MembershipChange {
    Add { admin: bool },
    Remove,
    RemoveAdminOption,
}

#[derive(Debug, Clone)]
pub struct PermissionChange {
    pub action: GrantAction,
    pub permissions: Vec<WrittenPermission>,
    pub grantees: Vec<Role>,
    pub cascade: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GrantAction {
    Grant { grantable: bool },
    Deny,
    Revoke,
    RevokeGrantOption,
}

#[derive(Debug, Clone)]
pub struct WrittenPermission {
    /// In capitals. `None` is ALL.
    pub name: Option<String>,
    pub columns: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum GrantTarget {
    /// With none listed, the current one.
    Databases(Vec<String>),
    Schemas(Vec<String>),
    /// Relations or routines, as far as the statement does not say.
    Objects {
        class: Option<ObjectClass>,
        names: Vec<ast::ObjectName>,
    },
    /// Those that the schemas hold now.
    AllInSchemas {
        class: ObjectClass,
        schemas: Vec<String>,
    },
    Principal(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectClass {
    /// Views too.
    Table,
    Sequence,
    Routine,
    Schema,
}

#[derive(Debug, Clone)]
pub enum PolicyChange {
    /// `replace` is set for ALTER FILTER PREDICATE.
    Filter {
        function: ast::ObjectName,
        columns: Vec<String>,
        table: ast::ObjectName,
        replace: bool,
    },
    DropFilter {
        table: ast::ObjectName,
    },
    Enable(bool),
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl RoleWord {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Role => "role",
            Self::User => "user",
            Self::Login => "login",
        }
    }
}

impl Security {
    /// The command's name, as in its tag.
    pub fn command(&self) -> &'static str {
        match self {
            Self::CreateRole { word: RoleWord::Login, .. } => "CREATE LOGIN",
            Self::CreateRole { .. }
            | Self::CreatePrincipal { source: PrincipalSource::Role { .. }, .. } => "CREATE ROLE",
            Self::CreatePrincipal { .. } => "CREATE USER",
            Self::AlterRole { word: RoleWord::Login, .. } => "ALTER LOGIN",
            Self::AlterRole { .. } => "ALTER ROLE",
            Self::DropRoles { word: RoleWord::Login, .. } => "DROP LOGIN",
            Self::DropRoles { .. } => "DROP ROLE",
            Self::Membership { change: MembershipChange::Add { .. }, .. } => "GRANT ROLE",
            Self::Membership { .. } => "REVOKE ROLE",
            Self::Permissions { change, .. } => match change.action {
                GrantAction::Grant { .. } => "GRANT",
                GrantAction::Deny => "DENY",
                GrantAction::Revoke | GrantAction::RevokeGrantOption => "REVOKE",
            },
            Self::DefaultPermissions { .. } => "ALTER DEFAULT PRIVILEGES",
            Self::SetOwner { target: GrantTarget::Databases(_), .. } => "ALTER DATABASE",
            Self::SetOwner { .. } => "ALTER AUTHORIZATION",
            Self::ReassignOwned { .. } => "REASSIGN OWNED",
            Self::DropOwned { .. } => "DROP OWNED",
            Self::Protect { .. } => "ALTER DATABASE",
            Self::RegenerateDatabaseKey => "ALTER DATABASE ENCRYPTION KEY",
            Self::RegenerateServerKey => "ALTER SERVICE MASTER KEY",
            Self::ExecuteAs { .. } => "EXECUTE AS",
            Self::Revert => "REVERT",
            Self::CreatePolicy { .. } => "CREATE SECURITY POLICY",
            Self::AlterPolicy { .. } => "ALTER SECURITY POLICY",
            Self::DropPolicy { .. } => "DROP SECURITY POLICY",
        }
    }
}
