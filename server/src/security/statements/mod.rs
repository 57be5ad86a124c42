//! Runs the statements about principals, permissions and policies. Each checks its own caller.
//!
//! A record is locked before it is read and replaced, so that transactions which change the same
//! one take turns instead of failing.

mod defaults;
mod grant;
mod logins;
mod membership;
mod ownership;
mod policy;
mod protection;
mod targets;
mod users;

use threescore_storage::{
    Grant, LockMode, PRINCIPALS, Permission, Principals, Security as Record, THIS_DATABASE,
    Transaction, grants_id,
};
use threescore_syntax::Security;
use threescore_types::{Result, bail};

pub use self::defaults::grant_defaults;
pub use self::policy::{
    release_from_policies, require_filters_whole, require_unbound, require_uncopied,
};
pub(super) use self::targets::object_in;
use super::{Rights, Securable};
use crate::context::StatementContext;

struct Administration<'a> {
    context: &'a StatementContext,
    /// The statement's own, unless it is about another database.
    transaction: Transaction,
}

pub async fn execute(context: &StatementContext, statement: &Security) -> Result<()> {
    if !matches!(statement, Security::ExecuteAs { .. } | Security::Revert) {
        context.require_writable(statement.command())?;
    }
    let it = Administration::new(context);
    match statement {
        Security::CreateRole { word, name, options } => it.create_role(*word, name, options).await,
        Security::CreatePrincipal { name, source, default_schema } => {
            it.create_principal(name, source, default_schema.clone()).await
        }
        Security::AlterRole { word, role, options } => it.alter_role(*word, role, options).await,
        Security::DropRoles { word, names, if_exists } => {
            for name in names {
                it.drop_role(*word, name, *if_exists).await?;
            }
            Ok(())
        }
        Security::Membership { roles, members, change } => {
            it.change_memberships(roles, members, *change).await
        }
        Security::Permissions { change, target } => it.change_permissions(change, target).await,
        Security::DefaultPermissions { creators, schemas, class, change } => {
            it.change_defaults(creators, schemas, *class, change).await
        }
        Security::SetOwner { target, owner } => it.set_owner(target, owner).await,
        Security::ReassignOwned { from, to } => it.reassign_owned(from, to).await,
        Security::DropOwned { roles, cascade } => it.drop_owned(roles, *cascade).await,
        Security::ExecuteAs { user, no_revert } => it.execute_as(user, *no_revert),
        Security::Revert => context.session().security.revert(),
        Security::CreatePolicy { name, changes } => it.create_policy(name, changes).await,
        Security::AlterPolicy { name, changes } => it.alter_policy(name, changes).await,
        Security::DropPolicy { name, if_exists } => it.drop_policy(name, *if_exists).await,
        Security::Protect { database, protection, on } => {
            it.protect(database.as_deref(), *protection, *on)
        }
        Security::RegenerateDatabaseKey => it.regenerate_database_key(),
        Security::RegenerateServerKey => it.regenerate_server_key(),
    }
}

impl<'a> Administration<'a> {
    fn new(context: &'a StatementContext) -> Self {
        Self { context, transaction: context.transaction.clone() }
    }

    fn rights(&self) -> Rights {
        Rights::new(self.context.session(), &self.transaction)
    }

    async fn lock(&self, record: u32) -> Result<()> {
        match self.transaction.database().id() == self.context.session().database_id {
            true => self.context.lock(record, LockMode::Exclusive).await,
            false => self.transaction.lock(record, LockMode::Exclusive).await,
        }
    }

    async fn edit_principals(
        &self,
        edit: impl FnOnce(&mut Principals) -> Result<()>,
    ) -> Result<()> {
        self.lock(PRINCIPALS).await?;
        let mut principals = self.transaction.catalog().principals().clone();
        edit(&mut principals)?;
        principals.memberships.retain(|_, roles| !roles.is_empty());
        principals.grants.retain(|_, grants| !grants.is_empty());
        principals.default_grants.retain(|defaults| !defaults.grants.is_empty());
        self.transaction.put_security(Record::Principals(principals))
    }

    async fn edit_grants(
        &self,
        on: Securable,
        edit: impl FnOnce(&mut Vec<Grant>) -> Result<()>,
    ) -> Result<()> {
        let on = match on {
            Securable::Principal(id) => {
                return self.edit_principals(|it| edit(it.grants.entry(id).or_default())).await;
            }
            Securable::Database => THIS_DATABASE,
            Securable::Object(id) | Securable::Column(id, _) => id,
        };
        self.lock(grants_id(on)).await?;
        let catalog = self.transaction.catalog();
        if on != THIS_DATABASE && catalog.object(on).is_none() {
            bail!(UndefinedObject, "object with OID {on} has been dropped");
        }
        let mut grants = catalog.grants(on).to_vec();
        edit(&mut grants)?;
        self.transaction.put_security(Record::Grants { on, grants })
    }

    fn execute_as(&self, name: &str, no_revert: bool) -> Result<()> {
        let rights = self.rights();
        let directory = &rights.directory;
        let is_user = |id: &u32| directory.logins.get(*id).is_some() || !directory.is_role(*id);
        let user = directory.find(name).filter(is_user);
        let may = |id| {
            id == rights.actor.id || rights.has(Permission::Impersonate, Securable::Principal(id))
        };
        match user {
            Some(id) if may(id) => self.context.session().security.impersonate(id, no_revert),
            None if rights.actor.is_dbo => bail!(UndefinedObject, "user \"{name}\" does not exist"),
            _ => bail!(InsufficientPrivilege, "permission denied to execute as user \"{name}\""),
        }
    }
}
