//! Writing a backup.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use threescore_types::{Result, SqlState, datetime, sql_error};

use super::archive::{
    BackupPlace, Body, Header, INDEX, Index, Item, PIECES, Piece, Transfer, checksum, is_piece,
    pack,
};
use super::chunks::{self, PIECE_BYTES};
use super::principals;
use crate::encryption::BackupKey;
use crate::fail_point::FailPoint;
use crate::format::records;
use crate::rows::RowgroupFile;
use crate::warehouse::{DatabaseInfo, Warehouse};

struct Sender<'a> {
    place: &'a mut dyn BackupPlace,
    key: Option<&'a BackupKey>,
    /// What the place holds, by fingerprint.
    present: HashMap<String, Item>,
    transfer: &'a Transfer,
}

impl Sender<'_> {
    fn piece(&mut self, bytes: Vec<u8>) -> Result<Piece> {
        FailPoint::BackupPiece.hit()?;
        let piece = Piece { checksum: checksum(&bytes), bytes: bytes.len() as u64 };
        self.place.write(&piece.name(), bytes)?;
        self.transfer.moved.fetch_add(piece.bytes, Relaxed);
        Ok(piece)
    }

    /// Calls `send` unless the place already has what `identity` stands for.
    fn item(
        &mut self,
        identity: &[u8],
        bytes: u64,
        send: impl FnOnce(&mut Self) -> Result<Vec<Piece>>,
    ) -> Result<Item> {
        self.place.check_cancelled()?;
        let fingerprint = checksum(identity);
        let item = match self.present.get(&fingerprint) {
            Some(item) => item.clone(),
            None => Item { pieces: send(self)?, fingerprint: fingerprint.clone() },
        };
        self.present.insert(fingerprint, item.clone());
        self.transfer.done.fetch_add(bytes, Relaxed);
        Ok(item)
    }

    fn records(&mut self, chunk: &[u8]) -> Result<Item> {
        self.item(chunk, chunk.len() as u64, |it| Ok(vec![it.piece(pack(chunk, it.key)?)?]))
    }

    /// A manifest has the checksums of its file, so it tells the file without reading it.
    fn rowgroups(&mut self, file: &RowgroupFile) -> Result<Item> {
        self.item(&records::to_binary(&file.manifest)?, file.manifest.size_bytes, |sender| {
            // Damage must not replace a good backup.
            file.verify_extents()?;
            file.stored(PIECE_BYTES)?.map(|bytes| sender.piece(bytes?)).collect()
        })
    }
}

/// The last backup there, which must be of this database.
fn previous(place: &mut dyn BackupPlace, database: &DatabaseInfo) -> Result<Option<Index>> {
    match Index::read(place)? {
        Some(index) if index.header.source != (database.id, database.created) => {
            let url = place.url("");
            Err(sql_error!(DuplicateFile, "\"{url}\" holds the backup of another database")
                .hint("Choose another URL, or remove the files."))
        }
        index => Ok(index),
    }
}

impl Warehouse {
    /// When the database's backup in this place was taken, if it has one.
    pub fn backup_time(
        &self,
        database: &DatabaseInfo,
        place: &mut dyn BackupPlace,
    ) -> Result<Option<i64>> {
        Ok(previous(place, database)?.map(|index| index.header.taken))
    }

    /// Sends what the place lacks, or with `is_full` everything. No other backup may be writing there.
    pub fn back_up(
        &self,
        database: &DatabaseInfo,
        place: &mut dyn BackupPlace,
        is_full: bool,
        transfer: &Transfer,
    ) -> Result<()> {
        let (draft, info) = self.snapshot(database)?;
        let (taken, logins, snapshot) =
            (datetime::now(), self.logins(), self.open_draft(draft, info)?);
        let (info, opened) = (&snapshot.info, snapshot.connection.database());
        let (version, key) = (opened.latest(), opened.files.encryption.settled()?.backup_key());
        // A damaged partition looks empty, and must not replace a good backup.
        version.damaged.values().next().cloned().map_or(Ok(()), Err)?;
        let key = key.as_ref();
        let runs = version.partitions.values().flat_map(|contents| contents.files());
        let run_bytes: u64 = runs.map(|run| run.file.manifest.size_bytes).sum();
        transfer.total.store(run_bytes + version.delta_bytes as u64, Relaxed);

        let last = match previous(place, info) {
            Err(error) if error.state == SqlState::DataCorrupted && is_full => None,
            Err(error) if error.state == SqlState::DataCorrupted => {
                return Err(error.hint("Back up WITH (MODE = FULL), which replaces it."));
            }
            index => index?.filter(|_| !is_full).and_then(|index| index.body(key)),
        };
        let listed: HashMap<_, _> = place.list(PIECES)?.into_iter().collect();
        let is_listed = |piece: &Piece| listed.get(&piece.checksum) == Some(&piece.bytes);
        let whole = last.iter().flat_map(Body::items).filter(|it| it.pieces.iter().all(is_listed));
        let present = whole.map(|item| (item.fingerprint.clone(), item.clone())).collect();

        let mut sender = Sender { place, key, present, transfer };
        let mut body = Body {
            logins: principals::logins_of(&version.catalog, info, &logins)?,
            database: info.clone(),
            records: Vec::new(),
            rowgroups: BTreeMap::new(),
        };
        chunks::cut(&opened.store, |chunk| sender.records(chunk).map(|it| body.records.push(it)))?;
        for file in version.lasting_files() {
            body.rowgroups.insert(file.run, sender.rowgroups(file)?);
        }

        let wrapped = key.map(|key| key.wrap(&self.resources.key_file)).transpose()?;
        let header = Header { source: (info.id, info.created), taken, key: wrapped };
        let index = Index::encode(&header, &body, key)?;
        transfer.moved.fetch_add(index.len() as u64, Relaxed);
        FailPoint::BackupIndex.hit()?;
        place.commit(INDEX, index)?;

        let named: HashSet<_> = body.items().flat_map(|it| &it.pieces).map(Piece::name).collect();
        let pieces = listed.keys().filter(|it| is_piece(it)).map(|it| format!("{PIECES}/{it}"));
        let left_over: Vec<_> = pieces.filter(|name| !named.contains(name)).collect();
        FailPoint::BackupSweep.pass();
        if let Err(error) = place.remove(&left_over) {
            tracing::warn!(%error, "a backup's unused pieces stay until the next one");
        }
        Ok(())
    }
}
