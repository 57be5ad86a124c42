//! Adding members to roles, and taking them out.
//!
//! A membership between two server-wide roles is server-wide. Any other holds in this database.

use threescore_storage::{Login, Membership, Oid, PUBLIC, Permission};
use threescore_syntax::{MembershipChange, Role};
use threescore_types::{Result, Severity, bail, sql_error};

use super::Administration;
use crate::security::fixed::{fixed_role, is_server_role};
use crate::security::{Rights, Securable};

impl Administration<'_> {
    pub(super) async fn change_memberships(
        &self,
        roles: &[String],
        members: &[Role],
        change: MembershipChange,
    ) -> Result<()> {
        for (role, member) in roles.iter().flat_map(|role| members.iter().map(move |it| (role, it)))
        {
            let rights = self.rights();
            let (role, member) = (rights.directory.resolve(role)?, rights.principal(member)?);
            self.change_membership(&rights, role, member, change).await?;
        }
        self.note_used_roles().await
    }

    /// Synapse's scripts empty a role and then drop it, whatever it has been granted.
    async fn note_used_roles(&self) -> Result<()> {
        let directory = self.rights().directory;
        let mut used = directory.reachable(directory.locals().map(|local| local.id));
        used.retain(|id| directory.logins.get(*id).is_some() && directory.is_role(*id));
        if used.is_subset(&directory.catalog.principals().used_roles) {
            return Ok(());
        }
        self.edit_principals(|principals| {
            principals.used_roles.extend(used);
            Ok(())
        })
        .await
    }

    async fn change_membership(
        &self,
        rights: &Rights,
        role: Oid,
        member: Oid,
        change: MembershipChange,
    ) -> Result<()> {
        let directory = &rights.directory;
        let login = match is_server_role(role) {
            true => directory.logins.get(directory.login_of(member).unwrap_or(member)),
            false => directory.logins.get(member).filter(|_| directory.logins.get(role).is_some()),
        };
        let server_wide = login.filter(|_| may_change_on_server(rights, role));
        if server_wide.is_none() && !may_change_here(rights, role) {
            let name = directory.name(role).unwrap_or_default();
            bail!(InsufficientPrivilege, "permission denied to change the members of \"{name}\"");
        }
        let adds = matches!(change, MembershipChange::Add { .. });
        if adds {
            require_sound(rights, role, member, server_wide.is_some())?;
        }
        let mut changed = false;
        if let Some(login) = server_wide {
            let mut login = Login::clone(login);
            changed = edit(&mut login.member_of, role, change);
            self.put_login(login.id, Some(login));
        }
        let local = rights.catalog().principals().memberships.get(&member);
        let is_local = local.is_some_and(|roles| roles.iter().any(|it| it.role == role));
        if if adds { server_wide.is_none() } else { is_local } {
            self.edit_principals(|principals| {
                changed |= edit(principals.memberships.entry(member).or_default(), role, change);
                Ok(())
            })
            .await?;
        }
        if !changed {
            let [role, member] = [role, member].map(|id| directory.name(id).unwrap_or_default());
            let (severity, is) =
                if adds { (Severity::Notice, "is already") } else { (Severity::Warning, "is not") };
            let report = sql_error!(Warning, "role \"{member}\" {is} a member of role \"{role}\"");
            self.context.session().notify(severity, report);
        }
        Ok(())
    }
}

/// Says whether that changed anything.
fn edit(roles: &mut Vec<Membership>, role: Oid, change: MembershipChange) -> bool {
    let before = roles.iter().position(|it| it.role == role).map(|at| roles.remove(at).admin);
    let after = match change {
        MembershipChange::Add { admin } => Some(admin || before == Some(true)),
        MembershipChange::Remove => None,
        MembershipChange::RemoveAdminOption => before.map(|_| false),
    };
    roles.extend(after.map(|admin| Membership { role, admin }));
    before != after
}

fn may_change_on_server(rights: &Rights, role: Oid) -> bool {
    let (powers, directory) = (&rights.actor.powers, &rights.directory);
    let is_superuser = |id: &Oid| directory.logins.get(*id).is_some_and(|login| login.superuser);
    let has_option = |login| {
        let own = directory.reachable_on_server(login).into_iter();
        own.flat_map(|id| directory.server_roles_of(id)).any(|it| it.role == role && it.admin)
    };
    powers.superuser
        || (!is_server_role(role)
            && !directory.reachable_on_server(role).iter().any(is_superuser)
            && (powers.creates_roles || powers.login.is_some_and(has_option)))
}

/// The fixed roles, and what leads to them or to `dbo`, are for those who control the database.
fn may_change_here(rights: &Rights, role: Oid) -> bool {
    let directory = &rights.directory;
    if is_server_role(role) {
        return false;
    }
    let mut own = rights.actor.roles.iter().flat_map(|id| directory.roles_of(*id));
    let is_powerful = directory.reachable([role]).into_iter().any(|id| {
        fixed_role(id).is_some()
            || rights.of_principal(id).has(Permission::Control, Securable::Database)
    });
    let manages = rights.has(Permission::AlterAnyRole, Securable::Database)
        || rights.has(Permission::Alter, Securable::Principal(role));
    rights.has(Permission::Control, Securable::Database)
        || own.any(|it| it.role == role && it.admin)
        || (manages && directory.is_role(role) && !is_powerful)
}

fn require_sound(rights: &Rights, role: Oid, member: Oid, server_wide: bool) -> Result<()> {
    let directory = &rights.directory;
    let [role_name, name] = [role, member].map(|id| directory.name(id).unwrap_or_default());
    if role == PUBLIC || (directory.local(role).is_some() && !directory.is_role(role)) {
        bail!(InvalidGrantOperation, "\"{role_name}\" cannot be given members");
    }
    if member == PUBLIC || fixed_role(member).is_some() || (is_server_role(role) && !server_wide) {
        bail!(InvalidGrantOperation, "\"{name}\" cannot be a member of role \"{role_name}\"");
    }
    if directory.reachable([role]).contains(&member) {
        bail!(InvalidGrantOperation, "role \"{role_name}\" is a member of role \"{name}\"");
    }
    Ok(())
}
