//! Carrying owners, users and grants to another server, where their ids mean someone else.
//!
//! A backup has the names of the logins and server-wide roles that its database mentions, and never
//! their passwords or powers. A restore gives each the id of its namesake, made if need be, and every
//! other principal a new id. So no id of the old server is left for a stranger to have.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use threescore_types::Result;

use super::Restored;
use crate::catalog::{
    Catalog, FIRST_USER_OID, Grant, Membership, Object, Oid, PrincipalKind, Principals, Security,
};
use crate::logins::{Login, LoginChanges, Logins};
use crate::warehouse::{DatabaseInfo, Warehouse};

/// Stored as JSON, so names are frozen.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedLogin {
    id: Oid,
    name: String,
    inherits: bool,
    needs_user: bool,
    member_of: Vec<Membership>,
}

type Visit<'a> = &'a mut dyn FnMut(&mut Oid) -> Result<()>;

/// Visits each id of a principal in a catalog object.
fn each_id(object: &mut Object, visit: Visit) -> Result<()> {
    match object {
        Object::Schema(it) => visit(&mut Arc::make_mut(it).owner),
        Object::Table(it) => visit(&mut Arc::make_mut(it).owner),
        Object::View(it) => visit(&mut Arc::make_mut(it).owner),
        Object::Sequence(it) => visit(&mut Arc::make_mut(it).owner),
        Object::Routine(it) => visit(&mut Arc::make_mut(it).owner),
        Object::External(_) => Ok(()),
        Object::Security(it) => match Arc::make_mut(it) {
            Security::Principals(principals) => each_id_of_principals(principals, visit),
            Security::Grants { grants, .. } => each_id_of_grants(grants, visit),
            Security::Policy(_) => Ok(()),
        },
    }
}

fn each_id_of_grants(grants: &mut [Grant], visit: Visit) -> Result<()> {
    let ids = grants.iter_mut().flat_map(|it| it.grantor.iter_mut().chain([&mut it.grantee]));
    ids.into_iter().try_for_each(visit)
}

fn each_key<T>(map: &mut BTreeMap<Oid, T>, visit: Visit) -> Result<()> {
    for (mut id, value) in std::mem::take(map) {
        visit(&mut id)?;
        map.insert(id, value);
    }
    Ok(())
}

fn each_id_of_principals(principals: &mut Principals, visit: Visit) -> Result<()> {
    let Principals { by_id, memberships, grants, default_grants, used_roles } = principals;
    each_key(by_id, visit)?;
    for (id, principal) in by_id {
        principal.id = *id;
        if let PrincipalKind::User { login: Some(id) } | PrincipalKind::Role { owner: id } =
            &mut principal.kind
        {
            visit(id)?;
        }
    }
    each_key(memberships, visit)?;
    memberships.values_mut().flatten().try_for_each(|it| visit(&mut it.role))?;
    each_key(grants, visit)?;
    grants.values_mut().try_for_each(|it| each_id_of_grants(it, visit))?;
    for defaults in default_grants {
        visit(&mut defaults.creator)?;
        each_id_of_grants(&mut defaults.grants, visit)?;
    }
    let roles = std::mem::take(used_roles).into_iter();
    *used_roles = roles.map(|mut id| visit(&mut id).map(|()| id)).collect::<Result<_>>()?;
    Ok(())
}

/// The logins and roles that the database mentions, with the members of those.
pub(super) fn logins_of(
    catalog: &Catalog,
    database: &DatabaseInfo,
    logins: &Logins,
) -> Result<Vec<SavedLogin>> {
    let mut ids = BTreeSet::from([database.owner]);
    ids.extend(database.workload.classifiers.iter().filter_map(|it| it.member));
    for object in catalog.objects() {
        each_id(&mut object.clone(), &mut |id| {
            ids.insert(*id);
            Ok(())
        })?;
    }
    // What is built in has the same id everywhere.
    let (mut ids, mut known) = (ids.split_off(&FIRST_USER_OID), 0);
    while std::mem::replace(&mut known, ids.len()) < ids.len() {
        for login in logins.iter() {
            if login.member_of.iter().any(|it| it.role >= FIRST_USER_OID && ids.contains(&it.role))
            {
                ids.insert(login.id);
            }
        }
    }
    let save = |login: &Arc<Login>| SavedLogin {
        id: login.id,
        name: login.name.clone(),
        inherits: login.inherits,
        needs_user: login.needs_user,
        member_of: login.member_of.clone(),
    };
    Ok(ids.iter().filter_map(|id| logins.get(*id)).map(save).collect())
}

/// From the ids of a backup's server to this one's.
pub(super) struct Renumbering<'a> {
    warehouse: &'a Warehouse,
    ids: HashMap<Oid, Oid>,
    changes: LoginChanges,
}

impl<'a> Renumbering<'a> {
    pub fn new(
        warehouse: &'a Warehouse,
        saved: &[SavedLogin],
        restored: &mut Restored,
    ) -> Result<Self> {
        let (present, mut created, mut logins) = (warehouse.logins(), HashMap::new(), Vec::new());
        for old in saved {
            let built_in = present.get(old.id).filter(|_| old.id < FIRST_USER_OID);
            logins.push(match built_in.or_else(|| present.named(&old.name)) {
                Some(login) => {
                    restored.matched_logins.push(login.name.clone());
                    Login::clone(login)
                }
                None => {
                    let new = Login::new(warehouse.new_principal_id()?, &old.name);
                    restored.created_logins.push(new.name.clone());
                    created.insert(old.id, new.id);
                    Login { inherits: old.inherits, needs_user: old.needs_user, ..new }
                }
            });
        }
        let (mut ids, mut changes) = (HashMap::new(), LoginChanges::default());
        for (old, mut login) in saved.iter().zip(logins) {
            ids.insert(old.id, login.id);
            // A role that was here may hold other things, so only a new one gets its members back.
            let joined = old.member_of.iter();
            login.member_of.extend(
                joined.filter_map(|it| Some(Membership { role: *created.get(&it.role)?, ..*it })),
            );
            if present.get(login.id).is_none_or(|before| **before != login) {
                changes.set(&present, login.id, Some(login));
            }
        }
        Ok(Self { warehouse, ids, changes })
    }

    fn renumber(&mut self, id: &mut Oid) -> Result<()> {
        if *id >= FIRST_USER_OID {
            let known = self.ids.get(id).copied();
            let new = known.map_or_else(|| self.warehouse.new_principal_id(), Ok)?;
            self.ids.insert(std::mem::replace(id, new), new);
        }
        Ok(())
    }

    pub fn renumber_object(&mut self, object: &mut Object) -> Result<()> {
        each_id(object, &mut |id| self.renumber(id))
    }

    pub fn renumber_database(&mut self, database: &mut DatabaseInfo) -> Result<()> {
        let workload = &mut database.workload;
        let groups = workload.groups.iter_mut().map(|group| &mut group.id);
        let classifiers =
            workload.classifiers.iter_mut().flat_map(|it| it.member.iter_mut().chain([&mut it.id]));
        groups.chain(classifiers).chain([&mut database.owner]).try_for_each(|id| self.renumber(id))
    }

    pub fn create_logins(self) -> Result<()> {
        self.warehouse.change_logins(&self.changes, || Ok(()))
    }
}
