//! The users and roles of one database.

use threescore_storage::{Grant, Oid, Permission, Principal, PrincipalKind};
use threescore_syntax::{PrincipalSource, RoleOption};
use threescore_types::{Result, bail, sql_error};

use super::Administration;
use super::logins::login_named;
use crate::security::directory::refuse_reserved;
use crate::security::{Rights, Securable};

impl Administration<'_> {
    pub(super) async fn create_principal(
        &self,
        name: &str,
        source: &PrincipalSource,
        default_schema: Option<String>,
    ) -> Result<()> {
        let rights = self.rights();
        let is_role = matches!(source, PrincipalSource::Role { .. });
        let permission = if is_role { Permission::CreateRole } else { Permission::AlterAnyUser };
        rights.require(permission, Securable::Database)?;
        let id = self.context.warehouse().new_principal_id()?;
        self.edit_principals(|principals| {
            let rights = self.rights();
            let kind = kind_of(&rights, source)?;
            let default_schema = default_schema.map(schema_name);
            let principal = Principal { id, name: name.to_owned(), kind, default_schema };
            require_free(&rights, &principal)?;
            principals.by_id.insert(id, principal);
            Ok(())
        })
        .await?;
        let has_issuer = self.context.session().server.config.tokens.is_some();
        if matches!(source, PrincipalSource::External { .. }) && !has_issuer {
            self.context.warning(
                sql_error!(Warning, "user \"{name}\" cannot log in yet")
                    .hint("Name a token issuer in the configuration file, under [tokens]."),
            );
        }
        if is_role {
            return Ok(());
        }
        self.edit_grants(Securable::Database, |grants| {
            grants.push(Grant::new(id, Permission::Connect));
            Ok(())
        })
        .await
    }

    pub(super) async fn alter_principal(&self, id: Oid, options: &[RoleOption]) -> Result<()> {
        let rights = self.rights();
        let only_schema = options.iter().all(|it| matches!(it, RoleOption::DefaultSchema(_)));
        if !(only_schema && id == rights.actor.id) {
            require_authority(&rights, id)?;
        }
        self.edit_principals(|principals| {
            let rights = self.rights();
            let Some(principal) = principals.by_id.get_mut(&id) else {
                bail!(UndefinedObject, "role with OID {id} has been dropped");
            };
            for option in options {
                match (option, principal.kind) {
                    (RoleOption::DefaultSchema(name), _) if !rights.directory.is_role(id) => {
                        principal.default_schema = name.clone().map(schema_name);
                    }
                    (
                        RoleOption::Rename(name),
                        PrincipalKind::Role { .. } | PrincipalKind::User { .. },
                    ) => {
                        principal.name = name.clone();
                    }
                    // Either gives the user's permissions to someone else.
                    (RoleOption::Rename(name), _) => {
                        rights.require(Permission::Control, Securable::Database)?;
                        principal.name = name.clone();
                    }
                    (RoleOption::ForLogin(login), PrincipalKind::User { .. }) => {
                        rights.require(Permission::Control, Securable::Database)?;
                        principal.kind = kind_of(&rights, &PrincipalSource::Login(login.clone()))?;
                    }
                    _ => bail!(WrongObjectType, "\"{}\" has no such option", principal.name),
                }
            }
            require_free(&rights, principal)
        })
        .await
    }
}

/// To alter or drop one.
pub(super) fn require_authority(rights: &Rights, id: Oid) -> Result<()> {
    let any = match rights.directory.is_role(id) {
        true => Permission::AlterAnyRole,
        false => Permission::AlterAnyUser,
    };
    match rights.has(Permission::Alter, Securable::Principal(id)) {
        true => Ok(()),
        false => rights.require(any, Securable::Database),
    }
}

fn schema_name(name: String) -> String {
    if name == "dbo" { "public".to_owned() } else { name }
}

fn kind_of(rights: &Rights, source: &PrincipalSource) -> Result<PrincipalKind> {
    Ok(match source {
        PrincipalSource::NoLogin => PrincipalKind::User { login: None },
        PrincipalSource::External { group: false } => PrincipalKind::ExternalUser,
        PrincipalSource::External { group: true } => PrincipalKind::ExternalGroup,
        PrincipalSource::Role { owner } => {
            let owner = rights.new_owner(owner)?;
            if !rights.has(Permission::AlterAnyRole, Securable::Database) {
                rights.require_acting_as(owner)?;
            }
            PrincipalKind::Role { owner }
        }
        PrincipalSource::Login(name) => {
            let login = login_named(rights, name)?;
            let user = match rights.directory.user_of(login) {
                _ if rights.of_principal(login).actor.is_dbo => "dbo",
                Some(user) => &user.name,
                None => return Ok(PrincipalKind::User { login: Some(login) }),
            };
            bail!(DuplicateObject, "login \"{name}\" is already user \"{user}\" in this database");
        }
    })
}

/// Only its own login, or one that needs a user to enter, may share a principal's name.
fn require_free(rights: &Rights, principal: &Principal) -> Result<()> {
    let (Principal { id, name, kind, .. }, directory) = (principal, &rights.directory);
    refuse_reserved(name)?;
    let login = directory.logins.named(name).filter(|login| {
        !login.needs_user && *kind != PrincipalKind::User { login: Some(login.id) }
    });
    if login.is_some() || directory.local_named(name).is_some_and(|holder| holder.id != *id) {
        return Err(sql_error!(DuplicateObject, "role \"{name}\" already exists"));
    }
    Ok(())
}
