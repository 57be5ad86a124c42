//! The server-wide roles, some of which can log in. `master` stores them.
//!
//! A session gathers its [`LoginChanges`] privately, and they take effect with its commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, bail};

use crate::catalog::{Membership, Oid};

/// Has no `Debug`, so that the verifier cannot reach a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub id: Oid,
    pub name: String,
    pub verifier: Option<String>,
    pub superuser: bool,
    pub can_login: bool,
    /// Whether it has its roles' permissions without SET ROLE.
    pub inherits: bool,
    pub creates_roles: bool,
    pub creates_databases: bool,
    /// Made by CREATE LOGIN, and so admitted only to databases in which it has a user.
    pub needs_user: bool,
    pub connection_limit: Option<u32>,
    /// When the password expires, in microseconds since 1970.
    pub valid_until: Option<i64>,
    pub member_of: Vec<Membership>,
    /// What its sessions start with.
    pub settings: BTreeMap<String, String>,
}

impl Login {
    /// A role that can do nothing.
    pub fn new(id: Oid, name: impl Into<String>) -> Self {
        Self {
            id,
            name: name.into(),
            verifier: None,
            superuser: false,
            can_login: false,
            inherits: true,
            creates_roles: false,
            creates_databases: false,
            needs_user: false,
            connection_limit: None,
            valid_until: None,
            member_of: Vec::new(),
            settings: BTreeMap::new(),
        }
    }
}

/// All of them at one moment. A copy costs nothing.
#[derive(Clone, Default)]
pub struct Logins {
    by_id: OrdMap<Oid, Arc<Login>>,
    ids: OrdMap<String, Oid>,
}

impl Logins {
    pub fn get(&self, id: Oid) -> Option<&Arc<Login>> {
        self.by_id.get(&id)
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Login>> {
        self.get(*self.ids.get(name)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Login>> {
        self.by_id.values()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Whether the two are copies of one version.
    pub fn same_version(&self, other: &Self) -> bool {
        self.by_id.ptr_eq(&other.by_id)
    }

    /// As they are for the session that has made these changes.
    pub fn with(mut self, changes: &LoginChanges) -> Self {
        changes.0.keys().for_each(|id| self.remove(*id));
        changes.0.values().filter_map(|it| it.after.clone()).for_each(|it| self.put(it));
        self
    }

    /// As [`Self::with`], unless another session's commit has come between.
    pub(crate) fn checked_with(&self, changes: &LoginChanges) -> Result<Self> {
        for (id, Change { before, after }) in &changes.0 {
            if self.get(*id) != before.as_ref() {
                bail!(SerializationFailure, "could not change a role due to concurrent update");
            }
            if let Some(holder) = after.as_ref().and_then(|login| self.named(&login.name))
                && !changes.0.contains_key(&holder.id)
            {
                bail!(DuplicateObject, "role \"{}\" already exists", holder.name);
            }
        }
        Ok(self.clone().with(changes))
    }

    pub(crate) fn put(&mut self, login: Arc<Login>) {
        self.ids.insert(login.name.clone(), login.id);
        self.by_id.insert(login.id, login);
    }

    fn remove(&mut self, id: Oid) {
        if let Some(login) = self.by_id.remove(&id) {
            self.ids.remove(&login.name);
        }
    }
}

/// A copy costs nothing, so a savepoint simply keeps one.
#[derive(Clone, Default)]
pub struct LoginChanges(OrdMap<Oid, Change>);

#[derive(Clone)]
struct Change {
    before: Option<Arc<Login>>,
    after: Option<Arc<Login>>,
}

impl LoginChanges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Creates, replaces or with `None` drops a role. The change was worked out from `seen`.
    pub fn set(&mut self, seen: &Logins, id: Oid, after: Option<Login>) {
        let before = self.0.get(&id).map_or_else(|| seen.get(id).cloned(), |it| it.before.clone());
        self.0.insert(id, Change { before, after: after.map(Arc::new) });
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = (Oid, Option<&Login>)> {
        self.0.iter().map(|(id, change)| (*id, change.after.as_deref()))
    }
}
