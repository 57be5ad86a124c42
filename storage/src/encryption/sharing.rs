//! A database's rowgroup files on shared storage, under its keys.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use threescore_types::{Result, SqlError, sql_error};

use super::{DRAFT_SUFFIX, Encryption, HEADER_BYTES, Key};
use crate::format::directory::{self, file_error};
use crate::shared::{Lease, Pointer, SharedStorage, StoredFile};

/// A clear file in the form in which it is kept.
pub(crate) fn as_stored(mut bytes: Vec<u8>, key: Option<&Key>) -> Vec<u8> {
    if let Some((header, key)) = key.map(Key::new_file) {
        key.apply(HEADER_BYTES as u64, &mut bytes);
        bytes.splice(..0, header);
    }
    bytes
}

impl Encryption {
    /// Where a file is and its key, unless it is in the data directory.
    pub fn locate(&self, path: &Path) -> io::Result<Option<(Pointer, Option<Key>)>> {
        let keys = self.keys.read();
        let StoredFile::Shared(pointer, _) = self.stored(path)? else { return Ok(None) };
        let opens = |key: &&Key| key.open_file(&pointer.header).is_some();
        let key = keys.current.iter().chain(&keys.previous).find(opens).cloned();
        Ok(Some((pointer, key)))
    }

    /// Lets others write files, under the key given. `None` without shared storage.
    pub fn lease(&self) -> Result<Option<(Lease, Option<Key>)>> {
        let lease = self.shared.as_ref().map(SharedStorage::lease).transpose()?;
        Ok(lease.map(|lease| (lease, self.keys.read().current.clone())))
    }

    /// Points to a file that a compute node has written.
    pub fn adopt_file(&self, path: &Path, pointer: &Pointer) -> Result<()> {
        let shared = self.shared.as_ref().ok_or_else(|| SqlError::internal("nothing is shared"))?;
        shared.objects.read(&pointer.name(), 0..1).map_err(|error| {
            error.hint("Check that cluster.storage is the same place on every node.")
        })?;
        let keys = self.keys.read();
        if !keys.of(&pointer.header).is_ok_and(|(_, is_current)| is_current) {
            let message = "the database's encryption changed while the statement ran";
            return Err(sql_error!(SerializationFailure, "{message}").hint("Run it again."));
        }
        directory::write_durably(path, &pointer.to_bytes())
    }

    /// Moves a file to the data directory's own folder of shared storage, unless it is there. The caller
    /// keeps it from being removed meanwhile.
    pub fn share_file(&self, path: &Path) -> Result<()> {
        let Some(shared) = &self.shared else { return Ok(()) };
        let _turn = self.turn.lock();
        let read = || match self.stored(path)? {
            StoredFile::Shared(pointer, _) if shared.owns(&pointer) => Ok(None),
            file => {
                let mut bytes = vec![0; file.length()? as usize];
                file.read_exact_at(&mut bytes, 0).map(|()| Some(bytes))
            }
        };
        let bytes = match read() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            other => other.map_err(file_error("read", path))?,
        };
        // One that is cut short stays, for its readers to report.
        let Some(bytes) = bytes.filter(|bytes| bytes.len() > HEADER_BYTES) else { return Ok(()) };
        let lease = shared.lease()?;
        let pointer = Pointer::store(&*shared.objects, lease.prefix, bytes)?;
        let draft = path.with_extension(&DRAFT_SUFFIX[1..]);
        directory::write_durably(&draft, &pointer.to_bytes())?;
        fs::rename(&draft, path).map_err(file_error("replace", path))?;
        path.parent().map_or(Ok(()), directory::sync_folder)
    }
}
