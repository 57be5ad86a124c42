//! Opening a database: reads the last committed version, and sweeps what it does not name.
//!
//! RocksDB has already replayed its log, and a commit is one batch, so there is nothing to redo or
//! undo. A crash leaves only litter: files and pages of transactions that never committed,
//! and temporary objects.

use std::collections::HashMap;
use std::sync::Arc;

use roaring::RoaringBitmap;
use rocksdb::WriteBatch;
use threescore_types::{ColumnBuilder, DISTRIBUTIONS, Result};

use crate::FailPoint;
use crate::catalog::{Catalog, Object, Oid, Partition, PartitionId};
use crate::database::Version;
use crate::format::records::{self, IndexRecord, Part, Space, damaged};
use crate::rows::{
    Contents, DeltaBlock, Files, Index, Layout, PageSet, RowId, RowgroupFile, RunId, StoredRun,
};
use crate::store::Store;

pub(crate) fn recover(store: &Store, files: &Files) -> Result<Version> {
    let mut litter = WriteBatch::default();
    let catalog = read_catalog(store, &mut litter)?;
    let mut version = Version { catalog: catalog.clone(), ..Version::default() };
    let mut runs = HashMap::new();

    let tables = catalog.objects().filter_map(|object| catalog.table(object.id()));
    let partitions: HashMap<_, _> =
        tables.flat_map(|it| &it.partitions).map(|it| (it.id, it)).collect();
    for id in store.children(&Space::Partitions.prefix())? {
        let id = PartitionId::from_be_bytes(id);
        let Some(partition) = partitions.get(&id) else {
            store.delete_prefix(&records::partition_prefix(id), &mut litter)?;
            continue;
        };
        let mut contents = Contents::default();
        read_files(store, files, id, &mut contents)?;
        read_deltastore(store, partition, &mut contents)?;
        runs.extend(contents.files().map(|run| (run.file.run, run.file.clone())));
        version.delta_bytes += contents.delta_bytes();
        version.partitions.insert(id, Arc::new(contents));
    }
    let positions: std::collections::HashSet<Oid> =
        catalog.sequences().map(|it| it.position_id()).collect();
    for id in store.children(&Space::Sequences.prefix())? {
        let id = Oid::from_be_bytes(id);
        if !positions.contains(&id) {
            litter.delete(Space::Sequences.key(id));
        }
    }
    FailPoint::RecoverySweep.pass();
    store.write(litter)?;
    read_indexes(files, &runs)?;
    files.sweep(&runs.into_keys().collect())?;
    Ok(version)
}

/// Gives each run its indexes, and removes the pages that belong to neither.
fn read_indexes(files: &Files, runs: &HashMap<RunId, Arc<RowgroupFile>>) -> Result<()> {
    let store = &files.store;
    for id in store.children(&Space::Pages.prefix())?.into_iter().map(u64::from_be_bytes) {
        if runs.contains_key(&id) {
            continue;
        }
        let record = store.get(&Space::Indexes.wide_key(id))?;
        let record =
            record.map(|it| records::from_json::<IndexRecord>(&it, "index")).transpose()?;
        // Unless it is handed on, dropping it removes the pages.
        let pages = PageSet::new(id, store);
        if let Some(record) = record
            && let Some(run) = runs.get(&record.run)
        {
            run.indexes.add(Index::open(record, pages));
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
    store.scan(&Space::Times.prefix(), |key, record| {
        let id = Oid::from_be_bytes(key.try_into().map_err(|_| damaged("key"))?);
        catalog.set_times(id, Some(records::from_binary(record, "catalog object")?));
        Ok(())
    })?;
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
        let file = files.open(run, records::from_binary(record, "rowgroup manifest")?);
        let deleted = |group| deletions.remove(&records::deletions_key(id, run, group));
        contents.add_run(StoredRun::new(file, deleted));
        Ok(())
    })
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
