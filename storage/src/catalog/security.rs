//! A database's users, roles, permissions and security policies.
//!
//! They are records of the catalog, so they change in transactions like any definition. What has
//! been granted on an object is a record of its own, whose OID is the object's with the top bit
//! set: it is found without a search, and a GRANT neither waits for nor disturbs the object's users.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Catalog, ColumnNumber, Object, Oid, Permission};

/// Stands for the database itself, as what permissions are granted on.
pub const THIS_DATABASE: Oid = 1;
/// The OID of the [`Principals`] record.
pub const PRINCIPALS: Oid = 2;
/// The role of which everyone is a member.
pub const PUBLIC: Oid = 0;
/// No object's OID has this bit.
pub(crate) const GRANTS_BIT: Oid = 1 << 31;

/// The OID of the record of what has been granted on an object.
pub const fn grants_id(object: Oid) -> Oid {
    object | GRANTS_BIT
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Security {
    Principals(Principals),
    Grants { on: Oid, grants: Vec<Grant> },
    Policy(Policy),
}

/// Users and roles take their OIDs from the same series as logins, so one number names any of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Principals {
    pub by_id: BTreeMap<Oid, Principal>,
    /// The roles that each member has in this database alone. Either side may be server-wide.
    pub memberships: BTreeMap<Oid, Vec<Membership>>,
    /// What has been granted on each principal.
    pub grants: BTreeMap<Oid, Vec<Grant>>,
    pub default_grants: Vec<DefaultGrants>,
    /// The roles that users of this database are or have been in.
    #[serde(default)]
    pub used_roles: BTreeSet<Oid>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Principal {
    pub id: Oid,
    pub name: String,
    pub kind: PrincipalKind,
    pub default_schema: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PrincipalKind {
    User { login: Option<Oid> },
    ExternalUser,
    ExternalGroup,
    Role { owner: Oid },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub role: Oid,
    /// The member may add and remove others.
    pub admin: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub grantee: Oid,
    pub permission: Permission,
    pub column: Option<ColumnNumber>,
    pub state: GrantState,
    /// Whose grant option it rests on. Without one it stands in the owner's name.
    pub grantor: Option<Oid>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GrantState {
    Granted,
    Grantable,
    Denied,
}

/// What ALTER DEFAULT PRIVILEGES has granted on the objects that a role has yet to make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DefaultGrants {
    pub creator: Oid,
    pub schema: Option<Oid>,
    /// The letter of `pg_default_acl.defaclobjtype`.
    pub class: char,
    pub grants: Vec<Grant>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub id: Oid,
    pub schema: Oid,
    pub name: String,
    pub enabled: bool,
    pub filters: Vec<RowFilter>,
}

/// A row of `table` exists only if `function` returns a row for these of its columns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RowFilter {
    pub table: Oid,
    pub function: Oid,
    pub columns: Vec<ColumnNumber>,
}

/// What stands for a column's values in the results of a user who may not see them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mask {
    Default,
    Email,
    Partial { prefix: usize, padding: String, suffix: usize },
    Random { low: i64, high: i64 },
}

impl Grant {
    pub const fn new(grantee: Oid, permission: Permission) -> Self {
        Self { grantee, permission, column: None, state: GrantState::Granted, grantor: None }
    }
}

impl Security {
    pub fn id(&self) -> Oid {
        match self {
            Self::Principals(_) => PRINCIPALS,
            Self::Grants { on, .. } => grants_id(*on),
            Self::Policy(policy) => policy.id,
        }
    }

    pub fn policy(&self) -> Option<&Policy> {
        match self {
            Self::Policy(policy) => Some(policy),
            Self::Principals(_) | Self::Grants { .. } => None,
        }
    }

    pub(super) fn name(&self) -> &str {
        self.policy().map_or("", |policy| &policy.name)
    }

    pub(super) fn kind(&self) -> &'static str {
        if self.policy().is_some() { "security policy" } else { "permissions" }
    }

    pub(super) fn references(&self) -> Vec<(Oid, &[ColumnNumber])> {
        let Some(policy) = self.policy() else { return Vec::new() };
        let filters = (policy.filters.iter())
            .flat_map(|filter| [(filter.table, &filter.columns[..]), (filter.function, &[][..])]);
        filters.chain([(policy.schema, &[][..])]).collect()
    }
}

impl Catalog {
    fn security(&self, id: Oid) -> Option<&Security> {
        match self.object(id)? {
            Object::Security(record) => Some(record),
            _ => None,
        }
    }

    pub fn principals(&self) -> &Principals {
        static NONE: Principals = Principals {
            by_id: BTreeMap::new(),
            memberships: BTreeMap::new(),
            grants: BTreeMap::new(),
            default_grants: Vec::new(),
            used_roles: BTreeSet::new(),
        };
        match self.security(PRINCIPALS) {
            Some(Security::Principals(principals)) => principals,
            _ => &NONE,
        }
    }

    /// What has been granted or denied on an object, or on [`THIS_DATABASE`].
    pub fn grants(&self, object: Oid) -> &[Grant] {
        const NEW_DATABASE: &[Grant] =
            &[Grant::new(PUBLIC, Permission::Temporary), Grant::new(PUBLIC, Permission::Connect)];
        const NEW_PUBLIC_SCHEMA: &[Grant] = &[Grant::new(PUBLIC, Permission::Usage)];
        match (self.security(grants_id(object)), object) {
            (Some(Security::Grants { grants, .. }), _) => grants,
            (_, THIS_DATABASE) => NEW_DATABASE,
            (_, super::PUBLIC_SCHEMA) => NEW_PUBLIC_SCHEMA,
            _ => &[],
        }
    }

    pub fn policy(&self, id: Oid) -> Option<&Policy> {
        self.security(id)?.policy()
    }

    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.objects().filter_map(|object| match object {
            Object::Security(record) => record.policy(),
            _ => None,
        })
    }

    /// The filters on a table, each with its policy, whether that is enabled or not.
    pub fn row_filters(&self, table: Oid) -> impl Iterator<Item = (&Policy, &RowFilter)> {
        let policies = self.dependents(table).filter_map(|object| self.policy(object.id()));
        policies
            .flat_map(|policy| policy.filters.iter().map(move |filter| (policy, filter)))
            .filter(move |(_, filter)| filter.table == table)
    }

    /// Whether a table has a row filter or a masked column.
    pub fn is_guarded(&self, table: Oid) -> bool {
        self.row_filters(table).next().is_some()
            || self.table(table).is_some_and(|it| it.columns.iter().any(|it| it.mask.is_some()))
    }
}

impl From<Security> for Object {
    fn from(record: Security) -> Self {
        Self::Security(Arc::new(record))
    }
}
