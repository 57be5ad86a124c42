//! CREATE, ALTER and DROP of server-wide roles and logins.

use threescore_storage::{FIRST_LOGIN, Login, Oid, Permission};
use threescore_syntax::{MembershipChange, PrincipalSource, Role, RoleOption, RoleWord, Secret};
use threescore_types::{Result, SqlType, Value, bail, parse_text, sql_error};
use threescore_wire::Verifier;

use super::Administration;
use crate::security::directory::{DBO, refuse_reserved};
use crate::security::{Rights, Securable};
use crate::settings::{Settings, join_values};

impl Administration<'_> {
    pub(super) fn put_login(&self, id: Oid, login: Option<Login>) {
        let seen = self.context.warehouse().logins();
        self.context.session().security.login_changes.lock().set(&seen, id, login);
    }

    pub(super) async fn create_role(
        &self,
        word: RoleWord,
        name: &str,
        options: &[RoleOption],
    ) -> Result<()> {
        let rights = self.rights();
        if let Some(source) = as_in_synapse(&rights, word, name).filter(|_| options.is_empty()) {
            return self.create_principal(name, &source, None).await;
        }
        let powers = &rights.actor.powers;
        if !(powers.creates_roles || (powers.manages_logins && word == RoleWord::Login)) {
            bail!(InsufficientPrivilege, "permission denied to create {}", word.noun());
        }
        require_free(&rights, name, word != RoleWord::Login)?;
        let mut login = Login::new(self.context.warehouse().new_principal_id()?, name);
        (login.can_login, login.needs_user) = (word != RoleWord::Role, word == RoleWord::Login);
        self.apply_options(&rights, login, options).await
    }

    pub(super) async fn alter_role(
        &self,
        word: RoleWord,
        role: &Role,
        options: &[RoleOption],
    ) -> Result<()> {
        let rights = self.rights();
        let directory = &rights.directory;
        let id = match role {
            Role::Named(name) if word == RoleWord::Login => login_named(&rights, name)?,
            _ => rights.principal(role)?,
        };
        let is_local = |option: &RoleOption| {
            use RoleOption::{DefaultSchema, ForLogin, Rename};
            matches!(option, Rename(_) | DefaultSchema(_) | ForLogin(_))
        };
        if directory.local(id).is_some() && options.iter().all(is_local) {
            return self.alter_principal(id, options).await;
        }
        let Some(login) = directory.logins.get(directory.login_of(id).unwrap_or(id)) else {
            let name = directory.name(id).unwrap_or_default();
            bail!(WrongObjectType, "\"{name}\" has no login");
        };
        let is_personal = |option: &RoleOption| {
            use RoleOption::{OldPassword, Password, Setting};
            matches!(option, Password(_) | OldPassword(_) | Setting { .. })
        };
        if !(rights.actor.powers.login == Some(login.id) && options.iter().all(is_personal)) {
            require_authority(&rights, login, "alter")?;
        }
        self.apply_options(&rights, Login::clone(login), options).await
    }

    async fn apply_options(
        &self,
        rights: &Rights,
        mut login: Login,
        options: &[RoleOption],
    ) -> Result<()> {
        let before = login.clone();
        for option in options {
            self.apply_option(rights, &before, &mut login, option)?;
        }
        if login.id == FIRST_LOGIN && !login.superuser {
            bail!(InsufficientPrivilege, "permission denied: the administrator stays a superuser");
        }
        let (name, add) = (login.name.clone(), MembershipChange::Add { admin: false });
        self.put_login(login.id, Some(login));
        for option in options {
            match option {
                RoleOption::InRoles(roles) => {
                    self.change_memberships(roles, &[Role::Named(name.clone())], add).await?;
                }
                &RoleOption::Members { ref members, admin } => {
                    let (role, add) =
                        (std::slice::from_ref(&name), MembershipChange::Add { admin });
                    self.change_memberships(role, members, add).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn apply_option(
        &self,
        rights: &Rights,
        before: &Login,
        login: &mut Login,
        option: &RoleOption,
    ) -> Result<()> {
        let powers = &rights.actor.powers;
        match option {
            RoleOption::Superuser(true) if !powers.superuser => {
                bail!(InsufficientPrivilege, "permission denied to make a superuser")
            }
            RoleOption::CreateRole(true) | RoleOption::CreateDatabase(true)
                if !powers.creates_roles =>
            {
                bail!(InsufficientPrivilege, "permission denied to give CREATEROLE or CREATEDB")
            }
            RoleOption::Superuser(on) => login.superuser = *on,
            RoleOption::Login(on) => login.can_login = *on,
            RoleOption::Inherit(on) => login.inherits = *on,
            RoleOption::CreateRole(on) => login.creates_roles = *on,
            RoleOption::CreateDatabase(on) => login.creates_databases = *on,
            RoleOption::Password(password) => login.verifier = password.as_ref().and_then(verifier),
            RoleOption::OldPassword(Secret(password)) => {
                let old = before.verifier.as_deref().and_then(Verifier::from_text);
                if !old.is_some_and(|old| old.accepts(password)) {
                    bail!(InvalidPassword, "the old password of \"{}\" is wrong", login.name);
                }
            }
            RoleOption::ConnectionLimit(-1) => login.connection_limit = None,
            RoleOption::ConnectionLimit(limit) => {
                let invalid =
                    sql_error!(InvalidParameterValue, "invalid connection limit: {limit}");
                login.connection_limit = Some(u32::try_from(*limit).or(Err(invalid))?);
            }
            RoleOption::ValidUntil(text) => {
                let time =
                    parse_text(text, &SqlType::TimestampTz(None), &self.context.functions().style)?;
                login.valid_until = if let Value::Int(time) = time { Some(time) } else { None };
            }
            RoleOption::Rename(name) => {
                require_free(rights, name, !login.needs_user)?;
                login.name = name.clone();
            }
            RoleOption::Setting { name, values } => change_setting(login, name, values)?,
            RoleOption::DefaultSchema(_) | RoleOption::ForLogin(_) => {
                return Err(sql_error!(
                    WrongObjectType,
                    "\"{}\" is not a database user",
                    login.name
                )
                .hint("For a server-wide role, use ALTER ROLE ... SET search_path."));
            }
            RoleOption::InRoles(_) | RoleOption::Members { .. } => {}
        }
        Ok(())
    }

    pub(super) async fn drop_role(
        &self,
        word: RoleWord,
        name: &str,
        if_exists: bool,
    ) -> Result<()> {
        let rights = self.rights();
        let found = match word {
            RoleWord::Login => login_named(&rights, name),
            _ => rights.directory.resolve(name),
        };
        let id = match found {
            Err(error) if if_exists => {
                self.context.notice(sql_error!(SuccessfulCompletion, "{error}, skipping"));
                return Ok(());
            }
            other => other?,
        };
        let login = rights.directory.logins.get(id);
        match (login, rights.directory.local(id)) {
            (Some(login), _) => require_authority(&rights, login, "drop")?,
            (_, Some(_)) => super::users::require_authority(&rights, id)?,
            _ => bail!(InsufficientPrivilege, "permission denied to drop fixed role \"{name}\""),
        }
        if [FIRST_LOGIN, rights.actor.id, self.context.session().login.id].contains(&id) {
            bail!(ObjectInUse, "cannot drop the current user or the administrator");
        }
        self.require_unneeded(&rights, id)?;
        self.forget(id, true).await?;
        if login.is_some() {
            self.put_login(id, None);
        }
        Ok(())
    }
}

/// What a bare CREATE USER or CREATE ROLE means in Synapse, where PostgreSQL would only refuse it.
fn as_in_synapse(rights: &Rights, word: RoleWord, name: &str) -> Option<PrincipalSource> {
    match word {
        RoleWord::User if rights.directory.logins.named(name)?.needs_user => {
            Some(PrincipalSource::Login(name.to_owned()))
        }
        RoleWord::Role
            if !rights.actor.powers.creates_roles
                && rights.has(Permission::CreateRole, Securable::Database) =>
        {
            Some(PrincipalSource::Role { owner: Role::Current })
        }
        _ => None,
    }
}

pub(super) fn login_named(rights: &Rights, name: &str) -> Result<Oid> {
    let login = rights.directory.logins.named(name).map(|login| login.id);
    (login.or((name == DBO).then_some(FIRST_LOGIN)))
        .ok_or_else(|| sql_error!(UndefinedObject, "login \"{name}\" does not exist"))
}

/// A role that enters databases under its own name must not have that of a user here.
fn require_free(rights: &Rights, name: &str, enters: bool) -> Result<()> {
    refuse_reserved(name)?;
    let directory = &rights.directory;
    if directory.logins.named(name).is_some() || (enters && directory.local_named(name).is_some()) {
        bail!(DuplicateObject, "role \"{name}\" already exists");
    }
    Ok(())
}

/// Whoever may change a login's password may become it, so nobody may change one above them.
fn require_authority(rights: &Rights, login: &Login, verb: &str) -> Result<()> {
    let (powers, directory) = (&rights.actor.powers, &rights.directory);
    let roles = directory.reachable_on_server(login.id);
    let any = |test: fn(&Login) -> bool| {
        roles.iter().filter_map(|id| directory.logins.get(*id)).any(|it| test(it))
    };
    let as_manager = powers.manages_logins && login.needs_user && !any(|it| it.creates_roles);
    if powers.superuser || ((powers.creates_roles || as_manager) && !any(|it| it.superuser)) {
        return Ok(());
    }
    bail!(InsufficientPrivilege, "permission denied to {verb} role \"{}\"", login.name)
}

/// As in PostgreSQL, a client may send the verifier itself, and an empty password is none.
fn verifier(Secret(password): &Secret) -> Option<String> {
    let verifier =
        || Verifier::from_text(password).unwrap_or_else(|| Verifier::from_password(password));
    (!password.is_empty()).then(|| verifier().to_text())
}

fn change_setting(
    login: &mut Login,
    name: &Option<String>,
    values: &Option<Vec<String>>,
) -> Result<()> {
    match (name, values) {
        (None, _) => login.settings.clear(),
        (Some(name), None) => drop(login.settings.remove(name)),
        (Some(name), Some(values)) => {
            let setting = (name.clone(), join_values(name, values)?);
            // A value that no session could start with would lock the login out.
            Settings::new(&login.name, &[], std::slice::from_ref(&setting))?;
            login.settings.extend([setting]);
        }
    }
    Ok(())
}
