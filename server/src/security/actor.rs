//! Who a session is acting as: its login, unless EXECUTE AS, SET SESSION AUTHORIZATION or SET ROLE
//! says otherwise.
//!
//! The last two are settings, so that they follow transactions. They are judged each time they are
//! used, and one that no longer holds leaves the session with no rights at all.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use threescore_storage::{FIRST_LOGIN, LoginChanges, Oid, PUBLIC, Transaction};
use threescore_types::{Result, bail, sql_error};

use super::Directory;
use super::fixed::{DBMANAGER, LOGINMANAGER, fixed_role};
use crate::session::SessionState;

const ROLE: &str = "role";
const NO_ROLE: &str = "none";
const AUTHORIZATION: &str = "session_authorization";
/// As deep as procedures nest in Synapse.
const IMPERSONATIONS_MAX: usize = 32;
/// No principal has this OID.
const NOBODY: Oid = Oid::MAX;

#[derive(Default)]
pub struct SessionSecurity {
    /// For a session that a token opened: the user, if there is one, then the groups.
    pub(super) token_principals: Vec<Oid>,
    impersonations: Mutex<Vec<Impersonation>>,
    /// How many of them were there before the running procedure or dynamic batch was called.
    inherited: AtomicUsize,
    pub login_changes: Mutex<LoginChanges>,
}

struct Impersonation {
    user: Oid,
    no_revert: bool,
}

#[derive(Clone, PartialEq)]
pub struct Actor {
    /// Who owns what the session creates.
    pub id: Oid,
    pub name: String,
    /// Itself, and every role whose permissions it has.
    pub roles: BTreeSet<Oid>,
    /// A principal of this database alone, to which Synapse's rules apply where PostgreSQL's differ.
    pub is_local: bool,
    /// A superuser or the database's owner, who may do anything in it.
    pub is_dbo: bool,
    pub powers: Powers,
}

/// What reaches beyond one database. EXECUTE AS gives none of it, and nor does a membership that
/// a database has made: whoever controls one database must not gain the server by that.
#[derive(Clone, Default, PartialEq)]
pub struct Powers {
    pub login: Option<Oid>,
    pub superuser: bool,
    pub creates_roles: bool,
    pub manages_logins: bool,
    pub creates_databases: bool,
    pub manages_databases: bool,
}

impl Powers {
    fn of(directory: &Directory, id: Oid) -> Self {
        let Some(login) = directory.logins.get(id) else { return Self::default() };
        let (superuser, roles) = (login.superuser, directory.reachable_on_server(id));
        let creates_roles = superuser || login.creates_roles;
        let manages_databases = superuser || roles.contains(&DBMANAGER);
        Self {
            login: Some(id),
            superuser,
            creates_roles,
            manages_logins: creates_roles || roles.contains(&LOGINMANAGER),
            creates_databases: manages_databases || login.creates_databases,
            manages_databases,
        }
    }
}

impl Actor {
    fn nobody(name: &str) -> Self {
        let (name, roles, powers) = (name.to_owned(), BTreeSet::new(), Powers::default());
        Self { id: NOBODY, name, roles, is_local: true, is_dbo: false, powers }
    }

    /// A principal, with its rights in this database and no more.
    pub fn of(directory: &Directory, id: Oid) -> Self {
        Self::with_groups(directory, id, &[])
    }

    fn with_groups(directory: &Directory, id: Oid, groups: &[Oid]) -> Self {
        let Some(name) = directory.name(id) else { return Self::nobody("") };
        let groups = groups.iter().copied().filter(|group| directory.local(*group).is_some());
        let roles = directory.inherited(groups.chain([id, PUBLIC]));
        let superuser = directory.logins.get(id).is_some_and(|login| login.superuser);
        Self {
            id,
            name: name.to_owned(),
            is_local: directory.local(id).is_some(),
            is_dbo: superuser || roles.contains(&directory.database_owner),
            roles,
            powers: Powers::default(),
        }
    }

    /// A login as it enters this database: as its user here, if it has one.
    pub fn of_login(directory: &Directory, id: Oid) -> Self {
        let Some(login) = directory.logins.get(id) else { return Self::nobody("") };
        let itself = Self::of(directory, id);
        let actor = match directory.user_of(id) {
            _ if login.superuser => itself,
            Some(user) => Self::of(directory, user.id),
            None if login.needs_user && !itself.is_dbo => Self::nobody(&login.name),
            None => itself,
        };
        Self { powers: Powers::of(directory, id), ..actor }
    }

    pub fn of_token(directory: &Directory, name: &str, principals: &[Oid]) -> Self {
        let first = principals.iter().find(|id| directory.local(**id).is_some());
        let actor = Self::with_groups(directory, *first.unwrap_or(&NOBODY), principals);
        Self { name: name.to_owned(), ..actor }
    }

    /// PostgreSQL's `session_user`.
    pub fn authorized(session: &SessionState, directory: &Directory) -> Self {
        let (login, settings) = (&session.login, session.settings());
        let own = match &session.security.token_principals[..] {
            [] => Self::of_login(directory, login.id),
            principals => Self::of_token(directory, &login.name, principals),
        };
        let name = settings.get(AUTHORIZATION);
        match directory.find(name).filter(|_| own.powers.superuser) {
            _ if name == login.name => own,
            Some(id) if directory.logins.get(id).is_some() => Self::of_login(directory, id),
            Some(id) => Self::of(directory, id),
            None => Self::nobody(name),
        }
    }

    /// `current_user`.
    pub fn current(session: &SessionState, directory: &Directory, database: Oid) -> Self {
        if let Some(user) = session.security.impersonated() {
            return Self::of(
                directory,
                if database == session.database_id { user } else { NOBODY },
            );
        }
        let authorized = Self::authorized(session, directory);
        match session.settings().get(ROLE) {
            NO_ROLE => authorized,
            name => authorized.assume(directory, name).unwrap_or_else(|| Self::nobody(name)),
        }
    }

    /// What SET ROLE makes of it, if it may.
    fn assume(self, directory: &Directory, name: &str) -> Option<Self> {
        let role = directory.find(name).filter(|id| *id != PUBLIC && fixed_role(*id).is_none())?;
        if role == self.id {
            return Some(self);
        }
        let server_wide = |login| directory.reachable_on_server(login).contains(&role);
        if self.powers.superuser || self.powers.login.is_some_and(server_wide) {
            return Some(Self { powers: Powers::of(directory, role), ..Self::of(directory, role) });
        }
        directory.reachable(self.roles).contains(&role).then(|| Self::of(directory, role))
    }

    /// `USER_NAME()`.
    pub fn user_name(&self) -> &str {
        if self.is_dbo && !self.is_local { super::directory::DBO } else { &self.name }
    }

    /// Its number in Synapse's views.
    pub fn user_id(&self) -> Oid {
        if self.is_dbo && !self.is_local { FIRST_LOGIN } else { self.id }
    }
}

impl SessionSecurity {
    pub fn impersonated(&self) -> Option<Oid> {
        self.impersonations.lock().last().map(|frame| frame.user)
    }

    pub(super) fn impersonate(&self, user: Oid, no_revert: bool) -> Result<()> {
        let mut frames = self.impersonations.lock();
        if frames.len() >= IMPERSONATIONS_MAX {
            bail!(ProgramLimitExceeded, "EXECUTE AS nests at most {IMPERSONATIONS_MAX} deep");
        }
        frames.push(Impersonation { user, no_revert });
        Ok(())
    }

    /// Undoes only an EXECUTE AS of the same procedure or dynamic batch, if there is one.
    pub fn revert(&self) -> Result<()> {
        let mut frames = self.impersonations.lock();
        if frames.len() <= self.inherited.load(Relaxed) {
            return Ok(());
        }
        if frames.last().is_some_and(|frame| frame.no_revert) {
            bail!(InsufficientPrivilege, "permission denied to revert: NO REVERT is in force");
        }
        frames.pop();
        Ok(())
    }

    /// For DISCARD ALL, with which a pool hands the session to another client.
    pub fn revert_all(&self) -> Result<()> {
        while self.impersonations.lock().len() > self.inherited.load(Relaxed) {
            self.revert()?;
        }
        Ok(())
    }
}

/// A call of a procedure or of dynamic SQL. An EXECUTE AS inside it ends with it.
pub struct Call {
    session: Arc<SessionState>,
    outer: usize,
}

impl Drop for Call {
    fn drop(&mut self) {
        let security = &self.session.security;
        security.impersonations.lock().truncate(security.inherited.swap(self.outer, Relaxed));
    }
}

impl SessionState {
    pub fn begin_call(self: &Arc<Self>) -> Call {
        let depth = self.security.impersonations.lock().len();
        Call { session: Arc::clone(self), outer: self.security.inherited.swap(depth, Relaxed) }
    }

    pub fn begin_call_as(self: &Arc<Self>, principal: Oid) -> Result<Call> {
        let call = self.begin_call();
        self.security.impersonate(principal, false).map(|()| call)
    }

    /// The principals as a transaction of this session sees them.
    pub fn directory(&self, transaction: &Transaction) -> Directory {
        let warehouse = &self.server.warehouse;
        Directory {
            logins: warehouse.logins().with(&self.security.login_changes.lock()),
            catalog: transaction.catalog(),
            database_owner: warehouse.database_owner(transaction.database().id()),
        }
    }

    /// The name of `session_user`.
    pub fn authorized_name(&self, directory: &Directory) -> String {
        match self.security.impersonated() {
            Some(user) => {
                directory.name(directory.login_of(user).unwrap_or(user)).unwrap_or("").to_owned()
            }
            None => self.settings().get(AUTHORIZATION).to_owned(),
        }
    }
}

/// Fails unless the session may give this value to a setting.
pub fn check_setting(
    session: &SessionState,
    transaction: &Transaction,
    name: &str,
    value: Option<&str>,
) -> Result<()> {
    let Some(value) = value else { return Ok(()) };
    let is_role = name.eq_ignore_ascii_case(ROLE) && value != NO_ROLE;
    let is_other_login = name.eq_ignore_ascii_case(AUTHORIZATION) && value != session.login.name;
    if !is_role && !is_other_login {
        return Ok(());
    }
    let directory = session.directory(transaction);
    if directory.find(value).is_none() {
        bail!(InvalidParameterValue, "role \"{value}\" does not exist");
    }
    let (allowed, what) = match is_role {
        true => (Actor::authorized(session, &directory).assume(&directory, value).is_some(), ROLE),
        false => (Powers::of(&directory, session.login.id).superuser, "session authorization"),
    };
    let refusal = sql_error!(InsufficientPrivilege, "permission denied to set {what} \"{value}\"");
    match session.security.impersonated() {
        Some(_) => Err(refusal.detail("EXECUTE AS is in force.")),
        None => allowed.then_some(()).ok_or(refusal),
    }
}
