//! What snapshots, clones and backups need of a database's key.

use std::path::Path;

use parking_lot::MutexGuard;
use threescore_types::{Result, sql_error};

use super::cipher::{HEADER_BYTES, Key};
use super::{Encryption, KeyFile, Keys};
use crate::format::records::damaged;

/// Keeps every file of a database under one key, for as long as it lives.
pub(crate) struct Settled<'a> {
    encryption: &'a Encryption,
    keys: Keys,
    _turn: MutexGuard<'a, ()>,
}

/// A database's key, as a backup holds and uses it.
pub(crate) struct BackupKey(Key);

impl Encryption {
    /// Waits for a change of encryption to end.
    pub fn settled(&self) -> Result<Settled<'_>> {
        let turn = self.turn.lock();
        let keys = self.keys.read().clone();
        if keys.converting {
            let message = "a change of the database's encryption is unfinished";
            return Err(sql_error!(ObjectNotInPrerequisiteState, "{message}")
                .hint("Repeat it, or restart the server."));
        }
        Ok(Settled { encryption: self, keys, _turn: turn })
    }
}

impl Settled<'_> {
    /// Gives a copy of the database its key.
    pub fn save_into(&self, folder: &Path) -> Result<()> {
        if self.keys.is_clear() {
            Ok(())
        } else {
            self.encryption.key_file.save(folder, &self.keys)
        }
    }

    /// Whether the other database's files could be this one's as they are.
    pub fn shares_key_with(&self, other: &Encryption) -> bool {
        let bytes = |keys: &Keys| keys.current.as_ref().map(|key| key.0);
        bytes(&self.keys) == bytes(&other.keys.read())
    }

    /// The clear form of a whole file.
    pub fn decrypt<'a>(&self, stored: &'a mut [u8]) -> Result<&'a [u8]> {
        let Some(key) = &self.keys.current else { return Ok(stored) };
        let unreadable = || damaged("rowgroup file");
        let (header, contents) =
            stored.split_at_mut_checked(HEADER_BYTES).ok_or_else(unreadable)?;
        key.open_file(header).ok_or_else(unreadable)?.apply(HEADER_BYTES as u64, contents);
        Ok(contents)
    }

    pub fn backup_key(&self) -> Option<BackupKey> {
        self.keys.current.clone().map(BackupKey)
    }
}

impl BackupKey {
    /// Under the server's key, in hexadecimal.
    pub fn wrap(&self, key_file: &KeyFile) -> Result<String> {
        key_file.seal(&hex::encode(self.0.0))
    }

    pub fn unwrap(wrapped: &str, key_file: &KeyFile) -> Result<Self> {
        let digits = key_file.unseal(wrapped).map_err(|_| {
            sql_error!(
                ConfigFileError,
                "the backup is encrypted under a key that this server lacks"
            )
            .hint("Add the lines of its server's key file to this one's (encryption.key_file).")
        })?;
        let key = hex::decode(digits).ok().and_then(|bytes| bytes.try_into().ok());
        Ok(Self(Key(key.ok_or_else(|| damaged("encryption key"))?)))
    }

    /// Makes it the key of the new database in this folder.
    pub fn save_into(&self, folder: &Path, key_file: &KeyFile) -> Result<()> {
        key_file.save(folder, &Keys { current: Some(self.0.clone()), ..Keys::default() })
    }

    pub fn seal(&self, clear: &[u8]) -> Vec<u8> {
        self.0.for_backups().seal(clear)
    }

    pub fn unseal(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        self.0.for_backups().unseal(sealed)
    }
}
