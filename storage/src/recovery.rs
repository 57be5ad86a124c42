//! Opening a database: reads the last committed version, and sweeps what it does not name.
//!
//! RocksDB has already replayed its log, and a commit is one batch, so there is nothing to redo or
//! undo. A crash leaves only litter: files and pages of transactions that never committed,
//! and temporary objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use roaring::RoaringBitmap;
use rocksdb::WriteBatch;
use threescore_types::{ColumnBuilder, DISTRIBUTIONS, Result, SqlState, sql_error};

use crate::FailPoint;
use crate::catalog::{Catalog, Object, Oid, Partition, PartitionId};
use crate::database::Version;
use crate::format::records::{self, IndexRecord, Manifest, Part, Space, damaged};
use crate::rows::{
    Contents, DeltaBlock, Files, Index, Layout, PageSet, Piece, RowId, RowgroupFile, RunId,
    StoredRun,
};
use crate::store::Store;

pub(crate) fn recover(store: &Store, files: &Files) -> Result<Version> {
    let mut litter = WriteBatch::default();
    let version = read_version(store, files, &mut litter)?;
    version.damaged.values().for_each(|error| tracing::error!("{error}"));
    FailPoint::RecoverySweep.pass();
    // What a damaged partition names is unknown, so nothing is known to be litter.
    if version.damaged.is_empty()
        && let Err(error) = sweep(files, &version, litter)
    {
        tracing::warn!("what a crash left behind stays until the next start: {error}");
    }
    Ok(version)
}

/// Changes nothing. Damage that is confined to a partition is noted in the version.
pub(crate) fn read_version(
    store: &Store,
    files: &Files,
    litter: &mut WriteBatch,
) -> Result<Version> {
    let catalog = read_catalog(store, litter)?;
    let mut version = Version { catalog: catalog.clone(), ..Version::default() };
    for table in catalog.objects().filter_map(|object| catalog.table(object.id())) {
        for partition in &table.partitions {
            let mut contents = Contents::default();
            let read = read_files(store, files, partition.id, &mut contents)
                .and_then(|()| read_deltastore(store, partition, &mut contents));
            match read {
                Ok(()) if contents.rows == 0 => {}
                Ok(()) => {
                    version.delta_bytes += contents.delta_bytes();
                    version.partitions.insert(partition.id, Arc::new(contents));
                }
                Err(error) if error.state == SqlState::DataCorrupted => {
                    let error =
                        sql_error!(DataCorrupted, "table \"{}\" is damaged: {error}", table.name)
                            .hint("Restore it from a backup, or truncate it and load it again.");
                    version.damaged.insert(partition.id, error);
                }
                Err(error) => return Err(error),
            }
        }
    }
    // A run that lacks an index is scanned.
    unless_damaged(read_indexes(files, &runs_of(&version)))?;
    Ok(version)
}

/// For records that no answer depends on.
pub(crate) fn unless_damaged(read: Result<()>) -> Result<()> {
    match read {
        Err(error) if error.state == SqlState::DataCorrupted => {
            tracing::error!("{error}");
            Ok(())
        }
        other => other,
    }
}

fn runs_of(version: &Version) -> HashMap<RunId, Arc<RowgroupFile>> {
    let runs = version.partitions.values().flat_map(|contents| contents.files());
    runs.map(|run| (run.file.run, run.file.clone())).collect()
}

fn read_indexes(files: &Files, runs: &HashMap<RunId, Arc<RowgroupFile>>) -> Result<()> {
    files.store.scan(&Space::Indexes.prefix(), |key, record| {
        let id = u64::from_be_bytes(key.try_into().map_err(|_| damaged("key"))?);
        let record: IndexRecord = records::from_json(record, "index")?;
        if let Some(run) = runs.get(&record.run) {
            run.indexes.add(Index::open(record, PageSet::new(id, &files.store)));
        }
        Ok(())
    })
}

fn sweep(files: &Files, version: &Version, mut litter: WriteBatch) -> Result<()> {
    let (store, runs) = (&files.store, runs_of(version));
    // Files go first: they take no room to remove, and may make the room that the rest takes.
    files.sweep(&runs.keys().copied().collect())?;
    for id in store.children(&Space::Partitions.prefix())?.into_iter().map(u64::from_be_bytes) {
        if !version.partitions.contains_key(&id) {
            store.delete_prefix(&records::partition_prefix(id), &mut litter)?;
        }
    }
    let positions: HashSet<Oid> = version.catalog.sequences().map(|it| it.position_id()).collect();
    for id in store.children(&Space::Sequences.prefix())?.into_iter().map(Oid::from_be_bytes) {
        if !positions.contains(&id) {
            litter.delete(Space::Sequences.key(id));
        }
    }
    if !litter.is_empty() {
        store.write(litter)?;
    }
    let indexes = runs.values().flat_map(|run| run.indexes.all());
    let indexes: HashSet<_> = indexes.filter_map(|index| index.page_set()).collect();
    for id in store.children(&Space::Pages.prefix())?.into_iter().map(u64::from_be_bytes) {
        if !runs.contains_key(&id) && !indexes.contains(&id) {
            // Nothing names them, so they go as this is dropped.
            drop(PageSet::new(id, store));
        }
    }
    Ok(())
}

fn read_catalog(store: &Store, litter: &mut WriteBatch) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    store.scan(&Space::Catalog.prefix(), |_, record| {
        catalog.put(records::from_json(record, "catalog object")?);
        Ok(())
    })?;
    unless_damaged(store.scan(&Space::Times.prefix(), |key, record| {
        let id = Oid::from_be_bytes(key.try_into().map_err(|_| damaged("key"))?);
        catalog.set_times(id, Some(records::from_binary(record, "catalog object")?));
        Ok(())
    }))?;
    let temporary = catalog.objects().filter(|object| catalog.is_temporary(object));
    for id in temporary.map(Object::id).collect::<Vec<_>>() {
        catalog.remove(id);
        litter.delete(Space::Catalog.key(id));
        litter.delete(Space::Times.key(id));
    }
    Ok(catalog)
}

fn read_files(
    store: &Store,
    files: &Files,
    id: PartitionId,
    contents: &mut Contents,
) -> Result<()> {
    let mut deletions = HashMap::new();
    let prefix = Part::Deletions.prefix(id);
    store.scan(&prefix, |key, record| {
        let bitmap =
            RoaringBitmap::deserialize_from(record).map_err(|_| damaged("delete bitmap"))?;
        deletions.insert([&prefix, key].concat(), bitmap);
        Ok(())
    })?;
    store.scan(&Part::Files.prefix(id), |key, record| {
        let run = RunId::from_be_bytes(key.try_into().map_err(|_| damaged("key"))?);
        let manifest: Manifest = records::from_binary(record, "rowgroup manifest")?;
        if !manifest.is_consistent() {
            return Err(damaged("rowgroup manifest").detail(format!("It is that of run {run}.")));
        }
        let file = files.open(run, manifest);
        let deleted = |group| deletions.remove(&records::deletions_key(id, run, group));
        let stored = StoredRun::new(file, deleted);
        let overshoots = |piece: &Piece| {
            let last = piece.deleted.as_ref().and_then(|deleted| deleted.max());
            last.is_some_and(|last| last as usize >= piece.layout().rows())
        };
        if stored.pieces.iter().any(overshoots) {
            return Err(damaged("delete bitmap").detail(format!("It is one of run {run}.")));
        }
        contents.add_run(stored);
        Ok(())
    })?;
    match deletions.is_empty() {
        true => Ok(()),
        false => Err(sql_error!(DataCorrupted, "a delete bitmap belongs to no rowgroup")),
    }
}

fn read_deltastore(store: &Store, partition: &Partition, contents: &mut Contents) -> Result<()> {
    let fields = &**partition.fields();
    let mut builders: Vec<_> =
        fields.iter().map(|field| ColumnBuilder::new(&field.ty, 0)).collect();
    let mut counts = [0; DISTRIBUTIONS];
    let mut ids = Vec::new();
    let damaged = || damaged("deltastore row");
    store.scan(&Part::DeltaRows.prefix(partition.id), |key, mut record| {
        let (distribution, id) = key.split_first().ok_or_else(damaged)?;
        *counts.get_mut(usize::from(*distribution)).ok_or_else(damaged)? += 1;
        ids.push(RowId::from_be_bytes(id.try_into().map_err(|_| damaged())?));
        // A row may have fields that were dropped since, and lacks those that were added.
        let mut next = 0;
        while !record.is_empty() {
            let (id, value) = records::take_delta_field(&mut record).ok_or_else(damaged)?;
            if fields.get(next).is_some_and(|field| field.id == id) {
                builders[next].push_value(&value)?;
                next += 1;
            }
        }
        let mut added = builders.iter_mut().zip(fields).skip(next);
        added.try_for_each(|(builder, field)| builder.push_value(&field.fill))
    })?;
    if ids.is_empty() {
        return Ok(());
    }
    let arrays = builders.iter_mut().map(ColumnBuilder::finish).collect();
    contents.add_delta(DeltaBlock::new(Layout::from_counts(&counts), ids, fields, arrays), fields)
}
