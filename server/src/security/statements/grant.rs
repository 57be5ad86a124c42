//! GRANT, DENY and REVOKE.

use std::collections::BTreeSet;

use threescore_storage::{ColumnNumber, FIRST_LOGIN, Grant, GrantState, Oid, PUBLIC, Permission};
use threescore_syntax::{GrantAction, GrantTarget, PermissionChange};
use threescore_types::{Result, bail, sql_error};

use super::Administration;
use super::targets::Class;
use crate::security::fixed::fixed_role;
use crate::security::{Rights, Securable};

impl Administration<'_> {
    pub(super) async fn change_permissions(
        &self,
        change: &PermissionChange,
        target: &GrantTarget,
    ) -> Result<()> {
        let GrantTarget::Databases(names) = target else {
            for on in self.securables(target)? {
                self.change_on(change, on).await?;
            }
            return Ok(());
        };
        if names.is_empty() {
            return self.change_on(change, Securable::Database).await;
        }
        for name in names {
            self.change_on_database(change, name).await?;
        }
        Ok(())
    }

    /// Another database keeps its own permissions, so a change to them commits there at once.
    async fn change_on_database(&self, change: &PermissionChange, name: &str) -> Result<()> {
        let connection = self.context.warehouse().connect(name)?;
        if connection.database().id() == self.context.session().database_id {
            return self.change_on(change, Securable::Database).await;
        }
        let there = Administration { context: self.context, transaction: connection.begin() };
        there.change_on(change, Securable::Database).await?;
        there.transaction.commit()
    }

    async fn change_on(&self, change: &PermissionChange, on: Securable) -> Result<()> {
        let rights = self.rights();
        let object = if let Securable::Object(id) = on { Some(id) } else { None };
        let relation = object.and_then(|id| rights.catalog().relation(id));
        let manages_all = rights.manages(Permission::Control, on);
        let everything = manages_all && revokes(change.action);
        let class = Class::of(rights.catalog(), on);
        let mut edits = Vec::new();
        for (permission, column) in
            class.permissions(&change.permissions, relation.as_ref(), everything)?
        {
            let exact = object.zip(column).map_or(on, |(id, column)| Securable::Column(id, column));
            edits.push((permission, column, grantor(&rights, change.action, permission, exact)?));
        }
        let mut grantees = grantees(&rights, change)?;
        // They hold everything already, and no DENY reaches them.
        grantees.retain(|id| *id != FIRST_LOGIN && Some(*id) != rights.owner(on));
        self.edit_grants(on, |grants| {
            for (grantee, edit) in
                grantees.iter().flat_map(|id| edits.iter().map(move |it| (id, it)))
            {
                apply(grants, change.action, *grantee, *edit);
            }
            drop_unsupported(grants, change.cascade)
        })
        .await
    }
}

pub(super) fn revokes(action: GrantAction) -> bool {
    matches!(action, GrantAction::Revoke | GrantAction::RevokeGrantOption)
}

/// In whose name the caller acts: `None` is the owner's.
fn grantor(
    rights: &Rights,
    action: GrantAction,
    permission: Permission,
    on: Securable,
) -> Result<Option<Oid>> {
    match rights.grantor(permission, on).filter(|_| action != GrantAction::Deny) {
        _ if rights.manages(permission, on) => Ok(None),
        Some(grantor) => Ok(Some(grantor)),
        None => Err(rights
            .refusal(Permission::Control, on)
            .detail(format!("It takes CONTROL, or {} WITH GRANT OPTION.", permission.name()))),
    }
}

pub(super) fn grantees(rights: &Rights, change: &PermissionChange) -> Result<Vec<Oid>> {
    let grantee = |role| {
        let id = rights.principal(role)?;
        if let Some(role) = fixed_role(id) {
            bail!(InvalidGrantOperation, "cannot change the permissions of role \"{}\"", role.name);
        }
        if id == PUBLIC && change.action == (GrantAction::Grant { grantable: true }) {
            bail!(InvalidGrantOperation, "grant options can only be granted to roles");
        }
        Ok(id)
    };
    change.grantees.iter().map(grantee).collect()
}

/// The owner's word replaces whatever stood. The holder of a grant option changes only what it
/// has granted itself.
pub(super) fn apply(
    grants: &mut Vec<Grant>,
    action: GrantAction,
    grantee: Oid,
    (permission, column, grantor): (Permission, Option<ColumnNumber>, Option<Oid>),
) {
    let concerns = |grant: &Grant| {
        (grant.grantee, grant.permission) == (grantee, permission)
            && (grantor.is_none() || grant.grantor == grantor)
            && (grant.column == column || (column.is_none() && revokes(action)))
    };
    let state = match action {
        GrantAction::Revoke => return grants.retain(|grant| !concerns(grant)),
        GrantAction::RevokeGrantOption => {
            let options = grants.iter_mut().filter(|it| it.state == GrantState::Grantable);
            return options.filter(|it| concerns(it)).for_each(|it| it.state = GrantState::Granted);
        }
        GrantAction::Deny => GrantState::Denied,
        GrantAction::Grant { grantable } => {
            let had_option =
                |grant: &Grant| concerns(grant) && grant.state == GrantState::Grantable;
            match grantable || grants.iter().any(had_option) {
                true => GrantState::Grantable,
                false => GrantState::Granted,
            }
        }
    };
    grants.retain(|grant| !concerns(grant));
    grants.push(Grant { grantee, permission, column, state, grantor });
}

/// Removes the grants that no chain of grant options leads to from the owner any more.
pub(super) fn drop_unsupported(grants: &mut Vec<Grant>, cascade: bool) -> Result<()> {
    let mut options = BTreeSet::new();
    let is_supported = |grant: &Grant, options: &BTreeSet<_>| {
        let holds = |grantor, column| options.contains(&(grantor, grant.permission, column));
        grant.grantor.is_none_or(|grantor| holds(grantor, None) || holds(grantor, grant.column))
    };
    loop {
        let known = options.len();
        for grant in grants.iter().filter(|grant| grant.state == GrantState::Grantable) {
            if is_supported(grant, &options) {
                options.insert((grant.grantee, grant.permission, grant.column));
            }
        }
        if options.len() == known {
            break;
        }
    }
    if !cascade && !grants.iter().all(|grant| is_supported(grant, &options)) {
        return Err(sql_error!(DependentObjectsStillExist, "dependent privileges exist")
            .hint("Use CASCADE to revoke them too."));
    }
    grants.retain(|grant| is_supported(grant, &options));
    Ok(())
}
