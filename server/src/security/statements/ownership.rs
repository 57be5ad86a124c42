//! Changing owners, and clearing away a principal that is to go.

use threescore_storage::{
    Catalog, Grant, GrantState, Object, Oid, Permission, PrincipalKind, Routine, Schema, Sequence,
    Table, View,
};
use threescore_syntax::{GrantTarget, Role};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Administration;
use super::grant::drop_unsupported;
use super::targets::Class;
use crate::ddl;
use crate::security::{Rights, Securable, owner_of};

fn owned_by(catalog: &Catalog, owner: Oid) -> impl Iterator<Item = &Object> {
    let objects = catalog.objects().filter(move |object| owner_of(object) == Some(owner));
    objects.filter(|object| !catalog.is_temporary(object))
}

/// The database and its objects, as far as something has been granted on them to this principal.
fn granted_to(catalog: &Catalog, id: Oid) -> impl Iterator<Item = Securable> {
    let objects = catalog.objects().filter(|object| owner_of(object).is_some());
    let all = objects.map(|object| Securable::Object(object.id())).chain([Securable::Database]);
    all.filter(move |on| on.grants(catalog).iter().any(|grant| grant.grantee == id))
}

impl Administration<'_> {
    pub(super) async fn set_owner(&self, target: &GrantTarget, owner: &Role) -> Result<()> {
        let rights = self.rights();
        if let GrantTarget::Databases(names) = target {
            return names.iter().try_for_each(|name| self.set_database_owner(&rights, name, owner));
        }
        let owner = rights.new_owner(owner)?;
        for on in self.securables(target)? {
            rights.require(Permission::Control, on)?;
            rights.require_acting_as(owner)?;
            match on {
                Securable::Principal(role) => self.set_role_owner(role, owner).await?,
                Securable::Object(id) => self.set_object_owner(id, owner).await?,
                Securable::Database | Securable::Column(..) => {}
            }
        }
        Ok(())
    }

    fn set_database_owner(&self, rights: &Rights, name: &str, owner: &Role) -> Result<()> {
        let (warehouse, directory) = (self.context.warehouse(), &rights.directory);
        let Some(database) = warehouse.database(name) else {
            bail!(InvalidCatalogName, "database \"{name}\" does not exist");
        };
        rights.require_database_owner(name, database.owner)?;
        let owner = rights.new_owner(owner)?;
        let owner = directory.login_of(owner).unwrap_or(owner);
        if directory.logins.get(owner).is_none() {
            bail!(InvalidGrantOperation, "only a login or a server-wide role can own a database");
        }
        rights.require_database_owner(name, owner)?;
        warehouse.alter_database(name, |database| database.owner = owner)
    }

    async fn set_role_owner(&self, role: Oid, new: Oid) -> Result<()> {
        self.edit_principals(|all| match all.by_id.get_mut(&role).map(|it| &mut it.kind) {
            Some(PrincipalKind::Role { owner }) => {
                *owner = new;
                Ok(())
            }
            _ => Err(SqlError::unsupported("an owner of anything but a database's own role")),
        })
        .await
    }

    /// A table takes its sequences along.
    async fn set_object_owner(&self, id: Oid, owner: Oid) -> Result<()> {
        self.lock(id).await?;
        let (transaction, catalog) = (&self.transaction, self.transaction.catalog());
        let sequences = catalog.dependents(id).filter(|it| matches!(it, Object::Sequence(_)));
        for object in catalog.object(id).into_iter().chain(sequences) {
            match object {
                Object::Schema(it) => {
                    transaction.put_schema(Schema { owner, ..Schema::clone(it) })?
                }
                Object::Table(it) => {
                    drop(transaction.put_table(Table { owner, ..Table::clone(it) })?)
                }
                Object::View(it) => transaction.put_view(View { owner, ..View::clone(it) })?,
                Object::Sequence(it) => {
                    transaction.put_sequence(Sequence { owner, ..Sequence::clone(it) })?;
                }
                Object::Routine(it) => {
                    transaction.put_routine(Routine { owner, ..Routine::clone(it) })?
                }
                Object::Security(_) | Object::External(_) => {}
            }
        }
        Ok(())
    }

    /// The principals that the caller names, and may act for.
    fn represented(&self, roles: &[Role]) -> Result<Vec<Oid>> {
        let rights = self.rights();
        let one = |role| {
            let id = rights.new_owner(role)?;
            rights.require_acting_as(id).map(|()| id)
        };
        roles.iter().map(one).collect()
    }

    pub(super) async fn reassign_owned(&self, from: &[Role], to: &Role) -> Result<()> {
        let (owner, rights) = (self.represented(std::slice::from_ref(to))?[0], self.rights());
        for old in self.represented(from)? {
            for object in owned_by(rights.catalog(), old) {
                self.set_object_owner(object.id(), owner).await?;
            }
            let roles = rights.directory.locals();
            for role in roles.filter(|it| it.kind == PrincipalKind::Role { owner: old }) {
                self.set_role_owner(role.id, owner).await?;
            }
            let databases = self.context.warehouse().databases();
            for database in databases.iter().filter(|database| database.owner == old) {
                self.set_database_owner(&rights, &database.name, to)?;
            }
        }
        Ok(())
    }

    pub(super) async fn drop_owned(&self, roles: &[Role], cascade: bool) -> Result<()> {
        for id in self.represented(roles)? {
            let catalog = self.transaction.catalog();
            let objects: Vec<Oid> = owned_by(&catalog, id).map(Object::id).collect();
            ddl::drop_objects(self.context, &objects, cascade).await?;
            self.forget(id, false).await?;
        }
        Ok(())
    }

    /// Takes back what a principal has been granted here. If it is `gone`, its denials, its
    /// memberships and the principal itself go too.
    pub(super) async fn forget(&self, id: Oid, gone: bool) -> Result<()> {
        let remove = |grants: &mut Vec<Grant>| {
            let stays = |grant: &Grant| !gone && grant.state == GrantState::Denied;
            grants.retain(|grant| grant.grantee != id || stays(grant));
            drop_unsupported(grants, true)
        };
        let catalog = self.transaction.catalog();
        for on in granted_to(&catalog, id) {
            self.edit_grants(on, remove).await?;
        }
        self.edit_principals(|all| {
            all.default_grants.retain(|defaults| defaults.creator != id);
            all.default_grants.iter_mut().try_for_each(|defaults| remove(&mut defaults.grants))?;
            all.grants.values_mut().try_for_each(remove)?;
            if gone {
                all.by_id.remove(&id);
                all.used_roles.remove(&id);
                all.grants.remove(&id);
                all.memberships.remove(&id);
                all.memberships.values_mut().for_each(|roles| roles.retain(|it| it.role != id));
            }
            Ok(())
        })
        .await
    }

    /// Fails if something would be left without an owner. As in PostgreSQL, a server-wide role
    /// must also hold no privileges, except where it has served database users as their role.
    pub(super) fn require_unneeded(&self, rights: &Rights, id: Oid) -> Result<()> {
        let (warehouse, directory) = (self.context.warehouse(), &rights.directory);
        let name = directory.name(id).unwrap_or_default();
        let needed = |detail: String| {
            let cause = "some objects depend on it";
            sql_error!(
                DependentObjectsStillExist,
                "role \"{name}\" cannot be dropped because {cause}"
            )
            .detail(detail)
            .hint("Run REASSIGN OWNED or DROP OWNED in each database concerned.")
        };
        let login = directory.logins.get(id);
        let counts_grants = login.is_some_and(|login| !login.needs_user);
        if let Some(dependent) = dependent(rights.catalog(), id, counts_grants) {
            return Err(needed(dependent));
        }
        for database in warehouse.databases().iter().filter(|_| login.is_some()) {
            if database.owner == id {
                return Err(needed(format!("owner of database {}", database.name)));
            }
            // One that cannot be opened must not keep a login alive.
            if database.id != self.context.session().database_id
                && let Ok(connection) = warehouse.connect(&database.name)
                && dependent(&connection.begin().catalog(), id, counts_grants).is_some()
            {
                return Err(needed(format!("objects in database {}", database.name)));
            }
        }
        Ok(())
    }
}

fn dependent(catalog: &Catalog, id: Oid, counts_grants: bool) -> Option<String> {
    let principals = catalog.principals();
    let describe = |object: &Object| format!("{} {}", object.kind(), object.name());
    let mut locals = principals.by_id.values();
    let role = locals.find(|principal| principal.kind == PrincipalKind::Role { owner: id });
    let owned = owned_by(catalog, id).next().map(describe);
    if let Some(owned) = owned.or(role.map(|role| format!("role {}", role.name))) {
        return Some(format!("owner of {owned}"));
    }
    let has_users = principals.used_roles.contains(&id)
        || principals.memberships.values().flatten().any(|it| it.role == id);
    let postgresql_has = |on: &Securable| {
        let known = Class::of(catalog, *on).all();
        let mut own = on.grants(catalog).iter().filter(|grant| grant.grantee == id);
        own.any(|grant| grant.state != GrantState::Denied && known.contains(&grant.permission))
    };
    let granted =
        granted_to(catalog, id).find(postgresql_has).filter(|_| counts_grants && !has_users)?;
    Some(match granted {
        Securable::Object(object) => {
            format!("privileges for {}", describe(catalog.object(object)?))
        }
        _ => "privileges for the database".to_owned(),
    })
}
