//! The statements. They take effect at once, outside any transaction.
//!
//! A copy of a database shows its owner everything, and brings back grants that have since been
//! revoked. So it takes control of the original, and a backup, which could be anyone's, a superuser.

use threescore_storage::{
    BackupPlace, DatabaseInfo, MASTER, Oid, Permission, RestorePoint, RestorePointKind, Restored,
};
use threescore_syntax::{BackupStatement, BackupUrl};
use threescore_types::{Result, SqlError, bail, quote_identifier, sql_error};

use super::place::Claimed;
use super::points::{missing, newest_point};
use super::runs::Job;
use crate::context::StatementContext;
use crate::external::{self, Options, Places};
use crate::security::{Rights, Securable};
use crate::server::Server;

struct Backups<'a> {
    context: &'a StatementContext,
    server: &'a Server,
    rights: Rights,
}

pub fn execute(context: &StatementContext, statement: &BackupStatement) -> Result<()> {
    let backups = Backups { context, server: &context.session().server, rights: context.rights() };
    if !matches!(statement, BackupStatement::Backup { .. } | BackupStatement::Verify(_)) {
        context.require_writable(statement.command())?;
    }
    match statement {
        BackupStatement::CreatePoint(name) => backups.create_point(name),
        BackupStatement::DropPoint { name, database, if_exists } => {
            backups.drop_point(name, database.as_deref(), *if_exists)
        }
        BackupStatement::Clone { name, source, point: None } => {
            backups.clone_database(name, source)
        }
        BackupStatement::Clone { name, source, point }
        | BackupStatement::Restore { name, source, point } => {
            backups.restore(name, source, point.as_deref())
        }
        BackupStatement::Backup { database, place } => backups.back_up(database, place),
        BackupStatement::RestoreBackup { name, place } => backups.restore_backup(name, place),
        BackupStatement::Verify(place) => backups.verify(place),
    }
}

impl<'a> Backups<'a> {
    fn job(&self, operation: &'static str, mode: &'static str, database: Option<&str>) -> Job {
        let request = self.context.session().activity.latest();
        let request = request.map(|request| (request, self.rights.actor.user_id()));
        Job {
            operation,
            mode,
            name: None,
            database: database.map(Into::into),
            source: None,
            request,
        }
    }

    fn existing(&self, name: &str) -> Result<DatabaseInfo> {
        let database = self.server.warehouse.database(name);
        database.ok_or_else(|| sql_error!(InvalidCatalogName, "database \"{name}\" does not exist"))
    }

    fn owns(&self, database: &DatabaseInfo) -> bool {
        self.rights.require_database_owner(&database.name, database.owner).is_ok()
    }

    /// Only its owner holds anything on a dropped database.
    fn require(&self, permission: Permission, database: &DatabaseInfo) -> Result<()> {
        let (session, name) = (self.context.session(), &database.name);
        let holds = |rights: &Rights| rights.has(permission, Securable::Database);
        let is_held = match self.server.warehouse.database(name) {
            _ if self.owns(database) => true,
            _ if database.id == session.database_id => holds(&self.rights),
            Some(live) if live.id == database.id => {
                holds(&Rights::new(session, &self.server.warehouse.connect(name)?.begin()))
            }
            _ => false,
        };
        is_held.then_some(()).ok_or_else(|| {
            sql_error!(InsufficientPrivilege, "permission denied for database {name}")
                .detail(format!("It takes the {} permission there.", permission.name()))
        })
    }

    /// A point of a database, dropped or not, on which the caller holds the permission.
    fn point(
        &self,
        (database, name): (&str, Option<&str>),
        permission: Permission,
    ) -> Result<Option<(DatabaseInfo, RestorePoint)>> {
        let warehouse = &self.server.warehouse;
        let is_allowed = |it: &DatabaseInfo| self.require(permission, it).is_ok();
        let found = newest_point(warehouse, (database, name), is_allowed);
        if found.is_none() && newest_point(warehouse, (database, None), is_allowed).is_none() {
            self.require(permission, &self.existing(database)?)?;
        }
        Ok(found)
    }

    fn create_point(&self, name: &str) -> Result<()> {
        let database = self.existing(&self.context.session().database)?;
        let job = self.job("BACKUP", "SNAPSHOT", Some(&database.name));
        let job = Job { name: Some(name.into()), source: Some(database.id), ..job };
        let kind = RestorePointKind::UserDefined;
        let take = |_: &_| self.server.warehouse.create_restore_point(&database, name, kind);
        self.server.backup_runs.record(job, take)
    }

    fn drop_point(&self, name: &str, database: Option<&str>, if_exists: bool) -> Result<()> {
        let (session, warehouse) = (self.context.session(), &self.server.warehouse);
        let point = match database {
            Some(it) => self.point((it, Some(name)), Permission::BackupDatabase)?.map(|it| it.1),
            None => super::find_point(warehouse, session.database_id, name).ok(),
        };
        match point {
            Some(point) if point.kind == RestorePointKind::Automatic => {
                Err(sql_error!(WrongObjectType, "cannot drop automatic restore point \"{name}\"")
                    .detail("It expires by itself."))
            }
            Some(point) => warehouse.drop_restore_point(&point),
            None if if_exists => {
                self.context.notice(sql_error!(
                    SuccessfulCompletion,
                    "{}, skipping",
                    missing(name)
                ));
                Ok(())
            }
            None => Err(missing(name)),
        }
    }

    /// A copy stays its owner's if the caller could have made it so, and is otherwise the caller's.
    fn owner_of_copy(&self, source: &DatabaseInfo) -> Oid {
        let is_kept = self.owns(source) && self.rights.directory.logins.get(source.owner).is_some();
        if is_kept { source.owner } else { self.caller() }
    }

    fn caller(&self) -> Oid {
        self.rights.actor.powers.login.unwrap_or(self.rights.actor.id)
    }

    fn clone_database(&self, name: &str, source: &str) -> Result<()> {
        let Server { warehouse, governor, backup_runs, .. } = self.server;
        let source = self.existing(source)?;
        self.require(Permission::Control, &source)?;
        governor.require_sound(name, &source.workload)?;
        let job = Job { source: Some(source.id), ..self.job("RESTORE", "SNAPSHOT", Some(name)) };
        let owner = self.owner_of_copy(&source);
        backup_runs.record(job, |_| warehouse.clone_database(&source, name, owner))?;
        governor.reload(warehouse)
    }

    fn restore(&self, name: &str, source: &str, point: Option<&str>) -> Result<()> {
        let Server { warehouse, governor, backup_runs, .. } = self.server;
        let Some((source, point)) = self.point((source, point), Permission::Control)? else {
            let none = || sql_error!(UndefinedObject, "database \"{source}\" has no restore point");
            return Err(point.map_or_else(none, missing));
        };
        governor.require_sound(name, &point.database.workload)?;
        let job = self.job("RESTORE", "SNAPSHOT", Some(name));
        let job = Job { name: Some(point.name.clone()), source: Some(source.id), ..job };
        let owner = self.owner_of_copy(&source);
        backup_runs.record(job, |_| warehouse.restore_database(&point, name, owner))?;
        governor.reload(warehouse)
    }

    fn claim(&self, url: &str, mut options: Options) -> Result<Claimed<'a>> {
        let (viewpoint, functions) = (self.context.viewpoint(), self.context.functions());
        let places = Places::of(viewpoint);
        let credential = match options.is_list("CREDENTIAL") {
            true => external::inline_credential(&mut options, "CREDENTIAL")?,
            // A stored secret goes only where those who control the database send it.
            false => match options.text("CREDENTIAL")? {
                Some(name) => {
                    self.rights.require(Permission::Control, Securable::Database)?;
                    places.credential_named(&name)?
                }
                None => None,
            },
        };
        options.finish()?;
        let place = places.at(url, credential.as_ref())?;
        Claimed::new(self.server, place, external::caller(viewpoint, functions))
    }

    fn back_up(&self, database: &str, BackupUrl { url, options }: &BackupUrl) -> Result<()> {
        let database = self.existing(database)?;
        self.require(Permission::BackupDatabase, &database)?;
        if database.name == MASTER {
            return Err(SqlError::unsupported("a backup of the master database"));
        }
        let mut options = Options::new("BACKUP", options);
        let mode = options.choice("MODE", &["INCREMENTAL", "FULL"].map(|it| (it, it)))?;
        let (mode, mut place) = (mode.unwrap_or("INCREMENTAL"), self.claim(url, options)?);
        let job = self.job("BACKUP", mode, Some(&database.name));
        let job = Job { name: Some(place.url("")), source: Some(database.id), ..job };
        self.server.backup_runs.record(job, |transfer| {
            self.server.warehouse.back_up(&database, &mut place, mode == "FULL", transfer)
        })
    }

    fn claim_for_reading(&self, BackupUrl { url, options }: &BackupUrl) -> Result<Claimed<'a>> {
        if !self.rights.actor.powers.superuser {
            bail!(
                InsufficientPrivilege,
                "permission denied to read a backup: it takes a superuser"
            );
        }
        self.claim(url, Options::new("RESTORE", options))
    }

    fn verify(&self, url: &BackupUrl) -> Result<()> {
        let mut place = self.claim_for_reading(url)?;
        let job = Job { name: Some(place.url("")), ..self.job("RESTORE", "VERIFYONLY", None) };
        let Server { warehouse, backup_runs, .. } = self.server;
        backup_runs.record(job, |transfer| warehouse.open_backup(&mut place, transfer)?.verify())
    }

    fn restore_backup(&self, name: &str, url: &BackupUrl) -> Result<()> {
        let Server { warehouse, governor, backup_runs, .. } = self.server;
        let mut place = self.claim_for_reading(url)?;
        let job = Job { name: Some(place.url("")), ..self.job("RESTORE", "FULL", Some(name)) };
        let restored = backup_runs.record(job, |transfer| {
            let backup = warehouse.open_backup(&mut place, transfer)?;
            governor.require_sound(name, &backup.database().workload)?;
            warehouse.restore_backup(backup, name, self.caller())
        })?;
        self.report(&restored);
        governor.reload(warehouse)
    }

    fn report(&self, restored: &Restored) {
        let list = |names: &[String]| {
            let quoted: Vec<_> = names.iter().map(|name| quote_identifier(name)).collect();
            (!quoted.is_empty()).then(|| quoted.join(", "))
        };
        if let Some(names) = list(&restored.matched_logins) {
            let message = "these logins and roles have the rights of their namesakes in the backup";
            self.context.notice(sql_error!(SuccessfulCompletion, "{message}: {names}"));
        }
        if let Some(names) = list(&restored.created_logins) {
            let message = "created these logins and roles, which cannot log in yet";
            self.context.warning(
                sql_error!(Warning, "{message}: {names}")
                    .hint("Use ALTER LOGIN ... WITH PASSWORD and ALTER LOGIN ... ENABLE."),
            );
        }
        if let Some(names) = list(&restored.sealed_credentials) {
            let message = "the secrets of these credentials are under another server's key";
            self.context.warning(
                sql_error!(Warning, "{message}: {names}")
                    .hint("Give them again with ALTER DATABASE SCOPED CREDENTIAL."),
            );
        }
    }
}
