//! Reading a backup.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rocksdb::WriteBatch;
use threescore_types::{Result, SqlState, sql_error};

use super::archive::{
    BackupPlace, Body, INDEX, Index, Piece, Transfer, checksum, damaged_file, unpack,
};
use super::chunks;
use super::principals::Renumbering;
use super::snapshot::{Draft, ROWGROUPS, STORE};
use crate::catalog::{External, ExternalDefinition, Object, Oid};
use crate::encryption::{BackupKey, Encryption};
use crate::format::directory;
use crate::format::records::{self, Space};
use crate::store::Store;
use crate::warehouse::{DatabaseInfo, Warehouse};

/// One whose index has been read.
pub struct Backup<'a> {
    place: &'a mut dyn BackupPlace,
    transfer: &'a Transfer,
    key: Option<BackupKey>,
    body: Body,
}

/// What the administrator must know of a restored database.
#[derive(Default)]
pub struct Restored {
    /// Logins and roles that this server had, and that now hold what their namesakes held.
    pub matched_logins: Vec<String>,
    /// Those that it lacked. They cannot log in.
    pub created_logins: Vec<String>,
    /// Credentials whose secrets are under a key that this server lacks.
    pub sealed_credentials: Vec<String>,
}

/// Hands over each piece in turn with its URL, once it has passed its checksum.
fn fetch<'a>(
    place: &mut dyn BackupPlace,
    pieces: impl Iterator<Item = &'a Piece>,
    transfer: &Transfer,
    mut take: impl FnMut(&[u8], &str) -> Result<()>,
) -> Result<()> {
    let (names, checksums): (Vec<_>, Vec<_>) = pieces.map(|it| (it.name(), &it.checksum)).unzip();
    let urls: Vec<_> = names.iter().map(|name| place.url(name)).collect();
    let mut expected = checksums.into_iter().zip(&urls);
    let read = place.read(&names, &mut |bytes| {
        let (wanted, url) = expected.next().ok_or_else(|| records::damaged("backup index"))?;
        if checksum(bytes) != *wanted {
            return Err(damaged_file(url, "It fails its checksum."));
        }
        for counter in [&transfer.done, &transfer.moved] {
            counter.fetch_add(bytes.len() as u64, Relaxed);
        }
        take(bytes, url)
    });
    read.map_err(|error| match error.state {
        SqlState::UndefinedFile => sql_error!(DataCorrupted, "the backup lacks a file: {error}"),
        _ => error,
    })
}

impl Backup<'_> {
    /// As it was when the backup was taken.
    pub fn database(&self) -> &DatabaseInfo {
        &self.body.database
    }

    /// Reads every piece, and checks it.
    pub fn verify(self) -> Result<()> {
        let pieces = self.body.items().flat_map(|item| &item.pieces);
        fetch(self.place, pieces, self.transfer, |_, _| Ok(()))
    }

    fn write_records(&mut self, store: &Store) -> Result<()> {
        let pieces = self.body.records.iter().flat_map(|item| &item.pieces);
        fetch(self.place, pieces, self.transfer, |bytes, url| {
            let batch = unpack(bytes, self.key.as_ref()).and_then(|it| chunks::to_batch(&it));
            store.write(batch.ok_or_else(|| damaged_file(url, "It holds no records."))?)
        })
    }

    fn write_rowgroups(&mut self, draft: &Draft) -> Result<()> {
        for (run, item) in &self.body.rowgroups {
            let path = draft.0.join(ROWGROUPS).join(format!("{run}.parquet"));
            directory::write_streamed(&path, |write| {
                fetch(self.place, item.pieces.iter(), self.transfer, |bytes, _| write(bytes))
            })?;
        }
        Ok(())
    }
}

impl Warehouse {
    pub fn open_backup<'a>(
        &self,
        place: &'a mut dyn BackupPlace,
        transfer: &'a Transfer,
    ) -> Result<Backup<'a>> {
        let Some(index) = Index::read(place)? else {
            return Err(sql_error!(UndefinedFile, "there is no backup at \"{}\"", place.url(""))
                .detail(format!("A backup has a file named {INDEX}.")));
        };
        let key = index.header.key.as_ref();
        let key = key.map(|it| BackupKey::unwrap(it, &self.resources.key_file)).transpose()?;
        let unreadable = || damaged_file(&place.url(INDEX), "Its list of files cannot be read.");
        let body = index.body(key.as_ref()).ok_or_else(unreadable)?;
        let pieces = body.items().flat_map(|item| &item.pieces);
        transfer.total.store(pieces.map(|piece| piece.bytes).sum(), Relaxed);
        Ok(Backup { place, transfer, key, body })
    }

    /// `heir` owns the database if its owner had been dropped.
    pub fn restore_backup(&self, mut backup: Backup, name: &str, heir: Oid) -> Result<Restored> {
        self.require_free(name)?;
        let (draft, key_file) = (Draft::new(&self.points.drafts)?, &self.resources.key_file);
        backup.key.iter().try_for_each(|key| key.save_into(&draft.0, key_file))?;
        let env = Encryption::open(&draft.0, key_file, None)?.env();
        let store = Store::open(&draft.0.join(STORE), &self.resources.stores, env, true)?;
        backup.write_records(&store)?;
        backup.write_rowgroups(&draft)?;

        let (mut restored, mut batch) = (Restored::default(), WriteBatch::default());
        let mut ids = Renumbering::new(self, &backup.body.logins, &mut restored)?;
        store.scan(&Space::Catalog.prefix(), |_, record| {
            let mut object: Object = records::from_json(record, "catalog object")?;
            ids.renumber_object(&mut object)?;
            if let Object::External(external) = &mut object {
                self.reseal(Arc::make_mut(external), &mut restored)?;
            }
            batch.put(Space::Catalog.key(object.id()), records::to_json(&object)?);
            Ok(())
        })?;
        store.write(batch)?;
        store.flush()?;
        drop(store);

        let mut info = DatabaseInfo { name: name.into(), ..backup.body.database };
        ids.renumber_database(&mut info)?;
        let draft = self.open_draft(draft, info.clone())?.close()?;
        self.require_free(name)?;
        ids.create_logins()?;
        if self.logins().get(info.owner).is_none() {
            info.owner = heir;
        }
        self.adopt(draft, info).map(|()| restored)
    }

    /// Puts a credential's secret under this server's key, if it has the one that it is under.
    fn reseal(&self, external: &mut External, restored: &mut Restored) -> Result<()> {
        if let ExternalDefinition::Credential { sealed_secret: Some(sealed), .. } =
            &mut external.definition
        {
            match self.unseal(sealed) {
                Ok(secret) => *sealed = self.seal(&secret)?,
                Err(_) => restored.sealed_credentials.push(external.name.clone()),
            }
        }
        Ok(())
    }
}
