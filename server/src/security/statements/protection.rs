//! Turning encryption, auditing and threat detection on and off, and changing keys.
//!
//! These take effect at once, and no rollback undoes them.

use itertools::Itertools;
use threescore_storage::{DatabaseInfo, EncryptionChange, Permission};
use threescore_syntax::Protection;
use threescore_types::{Result, bail, sql_error};

use super::Administration;
use crate::security::Securable;
use crate::security::audit::note_sighting;

impl Administration<'_> {
    /// The database of this name, or the current one, if the caller controls it.
    fn controlled_database(&self, name: Option<&str>) -> Result<DatabaseInfo> {
        let (session, rights) = (self.context.session(), self.rights());
        let name = name.unwrap_or(&session.database);
        let Some(database) = self.context.warehouse().database(name) else {
            bail!(InvalidCatalogName, "database \"{name}\" does not exist");
        };
        match database.id == session.database_id {
            true => rights.require(Permission::Control, Securable::Database)?,
            false => rights.require_database_owner(name, database.owner)?,
        }
        Ok(database)
    }

    pub(super) fn protect(
        &self,
        name: Option<&str>,
        protection: Protection,
        on: bool,
    ) -> Result<()> {
        let (database, session) = (self.controlled_database(name)?, self.context.session());
        let (server, name) = (&session.server, &database.name);
        if on && protection != Protection::Encryption {
            server.audit.require_writable(database.id)?;
        }
        match protection {
            Protection::Encryption if on => self.encrypt(name, EncryptionChange::On),
            Protection::Encryption => self.encrypt(name, EncryptionChange::Off),
            Protection::Auditing => server.warehouse.alter_database(name, |it| it.auditing = on),
            Protection::ThreatDetection => {
                // Whoever turns it on is no stranger.
                note_sighting(server, database.id, &session.login.name, session.address.ip())?;
                server.warehouse.alter_database(name, |it| it.threat_detection = on)
            }
        }
    }

    fn encrypt(&self, database: &str, change: EncryptionChange) -> Result<()> {
        let had_key = self.context.warehouse().key_age().is_some();
        self.context.warehouse().change_encryption(database, change)?;
        if !had_key && change == EncryptionChange::On {
            self.advise_copy("created");
        }
        if change == EncryptionChange::On { self.warn_of_clear_points(database) } else { Ok(()) }
    }

    fn warn_of_clear_points(&self, database: &str) -> Result<()> {
        let warehouse = self.context.warehouse();
        let points = warehouse.database(database).map(|it| warehouse.restore_points_of(it.id));
        let encrypted: Vec<_> =
            points.iter().flatten().map(|it| it.is_encrypted()).try_collect()?;
        if encrypted.contains(&false) {
            self.context.warning(
                sql_error!(Warning, "earlier restore points of \"{database}\" stay unencrypted")
                    .hint("They go when they expire, or with DROP RESTORE POINT."),
            );
        }
        Ok(())
    }

    pub(super) fn regenerate_database_key(&self) -> Result<()> {
        let database = self.controlled_database(None)?;
        if !self.context.warehouse().is_encrypted(database.id)? {
            bail!(ObjectNotInPrerequisiteState, "database \"{}\" is not encrypted", database.name);
        }
        self.encrypt(&database.name, EncryptionChange::NewKey)
    }

    pub(super) fn regenerate_server_key(&self) -> Result<()> {
        if !self.rights().actor.powers.superuser {
            bail!(InsufficientPrivilege, "permission denied to change the server's key");
        }
        self.context.warehouse().rotate_key().map(|()| self.advise_copy("added a key to"))
    }

    fn advise_copy(&self, done: &str) {
        let path = self.context.session().server.config.key_file();
        self.context.notice(
            sql_error!(SuccessfulCompletion, "{done} the key file \"{}\"", path.display())
                .hint("Keep a copy apart from your backups. Without it the data cannot be read."),
        );
    }
}
